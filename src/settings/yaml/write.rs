//! Writes YAML that Kubernetes' YAML 1.1 reader takes as meant: `on` and `1_000` are quoted.
//! serde-saphyr's writer leaves `8Gi` and `--x=1` bare, so what is printed and stored would change its bytes.

use serde::Serialize;
use serde_json::Value;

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
