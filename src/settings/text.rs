//! Values that stay as the user typed them.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

/// A string, number or boolean, kept as text: `0755`, `1.10` and `on` are not reinterpreted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct Text(pub String);

pub type TextMap = BTreeMap<String, Text>;

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Option::<String>::deserialize(deserializer)?;
        text.map(Self).ok_or_else(|| D::Error::custom("a key has no value; give it one, or \"\" for the empty text"))
    }
}

impl JsonSchema for Text {
    fn schema_name() -> Cow<'static, str> {
        "Text".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-preserve-unknown-fields": true})
    }
}

/// Turns the numbers and booleans of every `TextMap` into strings: unlike YAML, JSON is not read as text on request.
pub fn quote_scalars(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(quote_scalars),
        Value::Object(fields) => {
            for (key, field) in fields {
                match (key.as_str(), field) {
                    ("args" | "env" | "requests" | "limits", Value::Object(entries)) => {
                        for entry in entries.values_mut().filter(|entry| entry.is_number() || entry.is_boolean()) {
                            *entry = Value::String(entry.to_string());
                        }
                    }
                    (_, field) => quote_scalars(field),
                }
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => {}
    }
}

/// Reads a Kubernetes-style quantity such as `8Gi`, `500M`, `1.5` or `100m`. kube_quantity takes a bare `Gi` for 0.
pub fn quantity(text: &str) -> Option<f64> {
    const SUFFIXES: [(&str, f64); 11] = [
        ("Ki", 1024.0),
        ("Mi", 1_048_576.0),
        ("Gi", 1_073_741_824.0),
        ("Ti", 1_099_511_627_776.0),
        ("m", 1e-3),
        ("k", 1e3),
        ("M", 1e6),
        ("G", 1e9),
        ("T", 1e12),
        ("u", 1e-6),
        ("", 1.0),
    ];
    let (number, unit) = SUFFIXES.iter().find_map(|(suffix, unit)| Some((text.strip_suffix(suffix)?, unit)))?;
    let value = number.parse::<f64>().ok().filter(|value| value.is_finite() && value.is_sign_positive())?;
    Some(value * unit)
}
