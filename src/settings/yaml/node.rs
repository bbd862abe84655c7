//! A document as kubectl sees it, which also remembers how each number and boolean was typed.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::{Location, Spanned};

pub enum Node {
    Null,
    Text(String),
    /// A number or a boolean, unless text is asked for.
    Bare {
        value: Value,
        text: String,
    },
    List(Vec<Node>),
    Map(BTreeMap<String, Entry>),
}

pub struct Entry {
    pub node: Node,
    /// Of the key.
    pub line: u64,
    pub column: u64,
}

/// What a key that is given twice in one map means.
#[derive(Clone, Copy, PartialEq)]
pub enum Repeats {
    Refused,
    LastCounts,
}

impl Node {
    /// `typed` is the part of `file` that was read as `parsed`.
    pub fn of(parsed: Parsed, typed: &str, file: &str, repeats: Repeats) -> Result<Self, String> {
        let inner = |it: Spanned<Parsed>| Self::of(it.value, text_at(file, it.defined), file, repeats);
        Ok(match parsed {
            Parsed::Null => Self::Null,
            Parsed::Text(text) => Self::Text(text),
            // Go takes `1e999` and `oN` for text.
            Parsed::Bare(Value::Null) => Self::Text(typed.to_owned()),
            Parsed::Bare(Value::Bool(_)) if has_odd_capitals(typed) => Self::Text(typed.to_owned()),
            Parsed::Bare(value) => Self::Bare { value, text: typed.to_owned() },
            Parsed::List(items) => Self::List(items.into_iter().map(inner).collect::<Result<_, _>>()?),
            Parsed::Map(pairs) => {
                let (mut entries, mut own_keys) = (BTreeMap::new(), BTreeSet::new());
                for (key, value) in pairs {
                    let (line, column, node) = (key.referenced.line(), key.referenced.column(), inner(value)?);
                    if text_at(file, key.defined) == "<<" {
                        merge(&mut entries, node).ok_or_else(|| {
                            format!("`<<` at line {line} column {column} needs a map or a list of maps")
                        })?;
                    } else if own_keys.insert(key.value.clone()) || repeats == Repeats::LastCounts {
                        entries.insert(key.value, Entry { node, line, column });
                    } else {
                        let key = key.value;
                        return Err(format!(
                            "the key `{key}` is given twice, at line {line} column {column}; keep one"
                        ));
                    }
                }
                Self::Map(entries)
            }
        })
    }

    pub fn entry(&self, key: &str) -> Option<&Entry> {
        if let Self::Map(entries) = self { entries.get(key) } else { None }
    }

    pub fn kind(&self) -> Option<&str> {
        if let Self::Text(kind) = &self.entry("kind")?.node { Some(kind) } else { None }
    }

    pub fn is_list(&self) -> bool {
        self.kind().is_some_and(|kind| kind.ends_with("List")) && self.entry("items").is_some()
    }

    /// The items of a List, or else the document itself.
    pub fn objects(self) -> Vec<Self> {
        let is_list = self.is_list();
        let item_kind = self.kind().and_then(|kind| kind.strip_suffix("List")).unwrap_or_default().to_owned();
        let mut list = match self {
            Self::Map(entries) if is_list => entries,
            other => return vec![other],
        };
        let Some(Entry { node: Self::List(mut items), line, column }) = list.remove("items") else { return Vec::new() };
        let version = match list.remove("apiVersion").map(|entry| entry.node) {
            Some(Self::Text(version)) => version,
            _ => String::new(),
        };
        // The API server leaves these two out of the items of a PodList. No name of a type is longer than a DNS name.
        let shared = [("apiVersion", version), ("kind", item_kind)];
        for (key, text) in shared.iter().filter(|(_, text)| (1..=253).contains(&text.len())) {
            for item in &mut items {
                if let Self::Map(entries) = item {
                    entries.entry((*key).into()).or_insert_with(|| Entry {
                        node: Self::Text(text.clone()),
                        line,
                        column,
                    });
                }
            }
        }
        items.into_iter().flat_map(Self::objects).collect()
    }
}

/// As in kubectl, what is merged replaces the keys above it, and the first of a list is the strongest.
fn merge(entries: &mut BTreeMap<String, Entry>, merged: Node) -> Option<()> {
    let maps = if let Node::List(maps) = merged { maps } else { vec![merged] };
    for map in maps.into_iter().rev() {
        let Node::Map(more) = map else { return None };
        entries.extend(more);
    }
    Some(())
}

fn text_at(file: &str, place: Location) -> &str {
    let bytes = || {
        let start = usize::try_from(place.span().byte_offset()?).ok()?;
        file.get(start..)?.get(..usize::try_from(place.span().byte_len()?).ok()?)
    };
    bytes().unwrap_or_default()
}

fn has_odd_capitals(word: &str) -> bool {
    word.contains(char::is_lowercase) && word.chars().skip(1).any(char::is_uppercase)
}

/// What the parser gives, with aliases expanded.
pub enum Parsed {
    Null,
    Text(String),
    /// Null stands for a number that JSON cannot hold.
    Bare(Value),
    List(Vec<Spanned<Parsed>>),
    Map(Vec<(Spanned<String>, Spanned<Parsed>)>),
}

impl<'de> Deserialize<'de> for Parsed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue)
    }
}

struct AnyValue;

impl<'de> Visitor<'de> for AnyValue {
    type Value = Parsed;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    fn visit_unit<E: Error>(self) -> Result<Parsed, E> {
        Ok(Parsed::Null)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Parsed, E> {
        Ok(Parsed::Text(text.to_owned()))
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Parsed, E> {
        Ok(Parsed::Bare(value.into()))
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Parsed, E> {
        Ok(Parsed::Bare(value.into()))
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Parsed, E> {
        Ok(Parsed::Bare(value.into()))
    }

    /// kubectl sends `1e3` and `1.0` as whole numbers.
    fn visit_f64<E: Error>(self, value: f64) -> Result<Parsed, E> {
        Ok(Parsed::Bare(value.to_string().parse::<i64>().map_or(value.into(), Value::from)))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Parsed, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Parsed::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut pairs: A) -> Result<Parsed, A::Error> {
        std::iter::from_fn(|| pairs.next_entry().transpose()).collect::<Result<_, _>>().map(Parsed::Map)
    }
}
