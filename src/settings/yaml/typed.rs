//! Reads a document into one of our types. Text stays as it was typed, and a field that is null is left out.
//!
//! An unknown field is refused here and not by the types, which must take one from a later release's agent or journal.

use serde::de::value::{Error, MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, Error as _, IntoDeserializer, Visitor};
use serde_path_to_error::{Path, Segment};

use super::explain;
use super::node::{Entry, Node};

pub fn read<T: DeserializeOwned>(document: &Node) -> Result<T, String> {
    serde_path_to_error::deserialize(document).map_err(|error| {
        explain(&match last_entry(document, error.path()) {
            Some(Entry { line, column, .. }) => format!("{error} at line {line} column {column}"),
            None => error.inner().to_string(),
        })
    })
}

fn last_entry<'a>(mut node: &'a Node, path: &Path) -> Option<&'a Entry> {
    let mut last = None;
    for segment in path {
        match (segment, node) {
            (Segment::Seq { index }, Node::List(items)) => node = items.get(*index)?,
            (Segment::Map { key } | Segment::Enum { variant: key }, _) => {
                let Some(entry) = node.entry(key) else { break };
                (last, node) = (Some(entry), &entry.node);
            }
            _ => break,
        }
    }
    last
}

impl Node {
    fn pairs(&self) -> impl Iterator<Item = (&str, &Self)> {
        let entries = if let Self::Map(entries) = self { Some(entries) } else { None };
        entries.into_iter().flatten().map(|(key, entry)| (key.as_str(), &entry.node))
    }
}

impl IntoDeserializer<'_, Error> for &Node {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// Stands for the value of an unknown field, so that the error has that field's path.
struct Unknown<'a> {
    name: &'a str,
    fields: &'static [&'static str],
}

impl IntoDeserializer<'_, Error> for Unknown<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Unknown<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        Err(Error::unknown_field(self.name, self.fields))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

impl<'de> Deserializer<'de> for &Node {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Node::Null => visitor.visit_unit(),
            Node::Text(text) => visitor.visit_str(text),
            Node::Bare { value, .. } => value.clone().deserialize_any(visitor).map_err(Error::custom),
            Node::List(items) => SeqDeserializer::new(items.iter()).deserialize_any(visitor),
            Node::Map(_) => visitor.visit_map(MapDeserializer::new(self.pairs())),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Node::Bare { text, .. } => visitor.visit_str(text),
            Node::Null => visitor.visit_str(""),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if matches!(self, Node::Null) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_struct("", &[], visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let is_unknown = |(key, _): &(&str, &Node)| !fields.is_empty() && !fields.contains(key);
        if let Some((name, _)) = self.pairs().find(is_unknown) {
            return visitor.visit_map(MapDeserializer::new(std::iter::once((name, Unknown { name, fields }))));
        }
        // The API server drops such a field.
        let is_given = |(key, node): &(&str, &Node)| !(matches!(node, Node::Null) && fields.contains(key));
        match self {
            Node::Null | Node::Map(_) => visitor.visit_map(MapDeserializer::new(self.pairs().filter(is_given))),
            // serde would take the items for the fields, in their order.
            Node::List(_) => Err(Error::custom("this is a list; write `key: value` lines with no dash in front")),
            Node::Text(_) | Node::Bare { .. } => self.deserialize_any(visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        match self {
            Node::Text(name) | Node::Bare { text: name, .. } => visitor.visit_enum(name.as_str().into_deserializer()),
            Node::Map(entries) if entries.len() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(MapDeserializer::new(self.pairs())))
            }
            Node::Null | Node::List(_) | Node::Map(_) => Err(Error::custom("write one name, or a map with one key")),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char bytes byte_buf unit unit_struct seq tuple
        tuple_struct identifier ignored_any
    }
}
