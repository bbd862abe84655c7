//! Reads and writes the YAML that users handle, within limits that make hostile files fail fast.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;
use serde::de::{DeserializeOwned, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::nearest;

/// The API server stores no object much larger.
pub const MAX_BYTES: usize = 1 << 20;
/// The scanner is quadratic in the depth of brackets.
const MAX_BRACKET_DEPTH: usize = 512;
/// Room for honest use of aliases.
const MAX_EXPANDED_BYTES: usize = 4 * MAX_BYTES;

/// The non-empty documents of a file, each checked for size, duplicate keys and alias bombs.
pub fn documents(text: &str) -> Result<Vec<serde_yaml::Deserializer<'_>>, String> {
    if text.len() > MAX_BYTES {
        return Err("the file is larger than 1 MiB; is it the right file?".into());
    }
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let mut depth = 0_usize;
    for byte in text.bytes() {
        match byte {
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > MAX_BRACKET_DEPTH {
            return Err("brackets are nested too deeply; is it the right file?".into());
        }
    }
    let budget = Cell::new(MAX_EXPANDED_BYTES);
    let mut has_content = Vec::new();
    for document in serde_yaml::Deserializer::from_str(text) {
        has_content.push(Measure(&budget).deserialize(document).map_err(|error| explain(&error.to_string()))?);
    }
    let documents = serde_yaml::Deserializer::from_str(text).zip(has_content);
    Ok(documents.filter_map(|(document, has_content)| has_content.then_some(document)).collect())
}

/// Reads a file of exactly one document. Errors name the field, the line and the likely remedy.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let mut documents = documents(text)?;
    match (documents.pop(), documents.len()) {
        (Some(document), 0) => T::deserialize(document).map_err(|error| explain(&error.to_string())),
        (Some(_), more) => Err(format!("the file holds {} documents; give it one", more + 1)),
        (None, _) => Err("the file is empty".into()),
    }
}

/// Adds a remedy to a parser's message.
pub fn explain(message: &str) -> String {
    const HINTS: [(&str, &str); 3] = [
        ("repetition limit", "aliases expand too far; write the values out"),
        ("cannot start any token", "indent with spaces and not tabs, and leave out any ``` fence"),
        (
            "mapping values are not allowed",
            "look there or above for a key that no plain space follows, or quote the value",
        ),
    ];
    if let Some((_, hint)) = HINTS.iter().find(|(symptom, _)| message.contains(symptom)) {
        return format!("{message}: {hint}");
    }
    let suggestion = message.split_once("unknown field `").or_else(|| message.split_once("unknown variant `"));
    let suggestion = suggestion.and_then(|(_, rest)| {
        let mut quoted = rest.split('`').step_by(2);
        nearest(quoted.next()?, quoted)
    });
    suggestion.map_or_else(|| message.to_owned(), |name| format!("{message}; did you mean `{name}`?"))
}

/// Writes YAML that Kubernetes' YAML 1.1 reader takes as meant, which the serializer's bare `on` and `1_000` are not.
pub fn to_string<T: Serialize>(value: &T) -> Result<String, serde_json::Error> {
    let mut out = String::new();
    write_block(&serde_json::to_value(value)?, 0, false, &mut out);
    Ok(out)
}

/// `hanging` says that a list's dash has already indented the first line.
fn write_block(value: &Value, indent: usize, hanging: bool, out: &mut String) {
    let margin = |index: usize| " ".repeat(if hanging && index == 0 { 0 } else { indent });
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            for (index, (key, field)) in fields.iter().enumerate() {
                out.push_str(&format!("{}{}:", margin(index), scalar(key)));
                match field {
                    Value::Object(inner) if !inner.is_empty() => {
                        out.push('\n');
                        write_block(field, indent + 2, false, out);
                    }
                    Value::Array(inner) if !inner.is_empty() => {
                        out.push('\n');
                        write_block(field, indent, false, out);
                    }
                    _ => {
                        out.push(' ');
                        write_block(field, indent, true, out);
                    }
                }
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                out.push_str(&format!("{}- ", margin(index)));
                write_block(item, indent + 2, true, out);
            }
        }
        Value::String(text) => out.push_str(&format!("{}\n", scalar(text))),
        other => out.push_str(&format!("{other}\n")),
    }
}

fn scalar(text: &str) -> String {
    const KEYWORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:=,@".contains(c))
        && !text.ends_with(':')
        && !KEYWORDS.contains(&text.to_lowercase().as_str());
    if is_plain { text.to_owned() } else { quote(text) }
}

/// A double-quoted scalar in ASCII, which every YAML reader takes for exactly `text`.
pub fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            '\n' => quoted.push_str("\\n"),
            ' '..='~' => quoted.push(c),
            '\0'..='\u{ffff}' => quoted.push_str(&format!("\\u{:04x}", u32::from(c))),
            _ => quoted.push_str(&format!("\\U{:08x}", u32::from(c))),
        }
    }
    quoted.push('"');
    quoted
}

/// Walks a document with its aliases expanded, spending a budget. Yields whether there was any content.
#[derive(Clone, Copy)]
struct Measure<'a>(&'a Cell<usize>);

impl Measure<'_> {
    fn spend<E: Error>(self, bytes: usize) -> Result<bool, E> {
        let left = self.0.get().checked_sub(bytes + 2);
        self.0.set(left.ok_or_else(|| E::custom("aliases expand too far; write the values out"))?);
        Ok(true)
    }
}

impl<'de> DeserializeSeed<'de> for Measure<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<bool, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! visit_small {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E: Error>(self, _: $type) -> Result<bool, E> {
            self.spend(0)
        }
    )*};
}

impl<'de> Visitor<'de> for Measure<'_> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("YAML without tags (quote a value that starts with `!`)")
    }

    visit_small!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128, visit_f64: f64);

    fn visit_str<E: Error>(self, text: &str) -> Result<bool, E> {
        self.spend(text.len())
    }

    fn visit_unit<E: Error>(self) -> Result<bool, E> {
        self.spend(0).map(|_| false)
    }

    fn visit_none<E: Error>(self) -> Result<bool, E> {
        self.visit_unit()
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<bool, A::Error> {
        while items.next_element_seed(self)?.is_some() {}
        self.spend(0)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<bool, A::Error> {
        let mut keys = BTreeSet::new();
        while let Some(key) = entries.next_key::<String>()? {
            self.spend(key.len())?;
            if let Some(key) = keys.replace(key) {
                return Err(A::Error::custom(format!("the key `{key}` is given twice; keep one")));
            }
            entries.next_value_seed(self)?;
        }
        self.spend(0)
    }
}
