//! Whose bytes an object's are. Each large part goes to the manager that owns it, so that one who adds a label is not
//! blamed for the data.

use std::collections::BTreeMap;

use prost::Message;
use serde_json::Value;

use super::metadata::{self, Manager, Metadata, Object};

pub const ENCRYPTED: &str = "(encrypted)";
pub const UNKNOWN: &str = "(unknown)";

/// A path into the object, and the bytes there.
type Part = (Vec<String>, u64);

/// By convention these are the second and third field of a kind that has a spec.
#[derive(Message)]
struct WithSpec {
    #[prost(bytes, tag = "2")]
    spec: Vec<u8>,
    #[prost(bytes, tag = "3")]
    status: Vec<u8>,
}

/// A ConfigMap, or a Secret, whose third field is its type.
#[derive(Message)]
pub(super) struct WithData {
    #[prost(btree_map = "string, bytes", tag = "2")]
    pub data: BTreeMap<String, Vec<u8>>,
}

#[derive(Message)]
struct WithBinaryData {
    #[prost(btree_map = "string, bytes", tag = "3")]
    data: BTreeMap<String, Vec<u8>>,
}

fn part(path: &[&str], bytes: usize) -> Part {
    (path.iter().map(|step| format!("f:{step}")).collect(), bytes as u64)
}

fn parts_in_protobuf(value: &[u8]) -> Option<Vec<Part>> {
    let envelope = metadata::envelope(value)?;
    let object = &*envelope.object;
    let entries = |path: &[&str], map: BTreeMap<String, Vec<u8>>| -> Vec<Part> {
        map.iter().map(|(key, value)| part(&[path, &[key]].concat(), key.len() + value.len())).collect()
    };
    let mut parts = entries(&["metadata", "annotations"], Object::decode(object).ok()?.metadata.annotations);
    match envelope.type_meta.kind.as_str() {
        "Secret" => parts.extend(entries(&["data"], WithData::decode(object).ok()?.data)),
        "ConfigMap" => {
            parts.extend(entries(&["data"], WithData::decode(object).ok()?.data));
            parts.extend(entries(&["binaryData"], WithBinaryData::decode(object).ok()?.data));
        }
        _ => {
            let both = WithSpec::decode(object).unwrap_or_default();
            parts.extend([part(&["spec"], both.spec.len()), part(&["status"], both.status.len())]);
        }
    }
    Some(parts)
}

fn parts_in_json(value: &[u8]) -> Vec<Part> {
    let object: Value = serde_json::from_slice(value).unwrap_or_default();
    let entries = |path: &[&str], value: &Value| -> Vec<Part> {
        let Some(map) = value.as_object() else { return vec![part(path, value.to_string().len())] };
        map.iter().map(|(key, value)| part(&[path, &[key]].concat(), key.len() + value.to_string().len())).collect()
    };
    let fields = object.as_object().into_iter().flatten().filter(|(field, _)| *field != "metadata");
    let annotations = entries(&["metadata", "annotations"], &object["metadata"]["annotations"]);
    fields.flat_map(|(field, value)| entries(&[field], value)).chain(annotations).collect()
}

/// The managers of a value, and how many of `total` bytes are each one's.
pub fn of(value: &[u8], total: u64) -> BTreeMap<String, u64> {
    let managers = Metadata::of(value).unwrap_or_default().managers;
    let Some(first) = managers.first() else {
        return [(if metadata::is_encrypted(value) { ENCRYPTED } else { UNKNOWN }.into(), total)].into();
    };
    let mut shares = BTreeMap::<String, u64>::new();
    if managers.iter().any(|manager| manager.name != first.name) {
        let fields = |manager: &Manager| serde_json::from_slice(&manager.fields).unwrap_or_default();
        let owned: Vec<Value> = managers.iter().map(fields).collect();
        for (path, bytes) in parts_in_protobuf(value).unwrap_or_else(|| parts_in_json(value)) {
            let claim = |fields: &Value| Some(path.iter().try_fold(fields, |at, step| at.get(step))?.to_string().len());
            let claims = managers.iter().zip(&owned).filter_map(|(manager, fields)| Some((claim(fields)?, manager)));
            if let Some((_, owner)) = claims.max_by_key(|(claim, _)| *claim) {
                *shares.entry(owner.name.clone()).or_default() += bytes;
            }
        }
    }
    // The key and the rest of the metadata go with the largest share.
    let largest = shares.iter().max_by_key(|(_, bytes)| **bytes).map(|(name, _)| name);
    let most_fields = managers.iter().max_by_key(|manager| manager.fields.len()).unwrap_or(first);
    let (largest, rest) = (largest.unwrap_or(&most_fields.name).clone(), total.saturating_sub(shares.values().sum()));
    *shares.entry(largest).or_default() += rest;
    shares
}
