//! The metadata of a stored object, in protobuf or in JSON.

use std::collections::BTreeMap;

use prost::Message;
use serde::Deserialize;
use serde_json::Value;

const PROTOBUF_START: &[u8] = b"k8s\0";
const ENCRYPTED_START: &[u8] = b"k8s:enc:";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Metadata {
    /// It has a `deletionTimestamp`.
    pub is_terminating: bool,
    pub managers: Vec<Manager>,
}

/// An entry of `managedFields`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Manager {
    pub name: String,
    pub subresource: String,
    /// Of its last change, in Unix seconds.
    pub time: i64,
    /// In JSON.
    pub fields: Vec<u8>,
}

#[derive(Message)]
pub(super) struct Envelope {
    #[prost(message, required, tag = "1")]
    pub type_meta: TypeMeta,
    #[prost(bytes, tag = "2")]
    pub object: Vec<u8>,
}

#[derive(Message)]
pub(super) struct TypeMeta {
    #[prost(string, tag = "2")]
    pub kind: String,
}

#[derive(Message)]
pub(super) struct Object {
    #[prost(message, required, tag = "1")]
    pub metadata: ObjectMeta,
}

#[derive(Message)]
pub(super) struct ObjectMeta {
    #[prost(message, optional, tag = "9")]
    pub deletion_timestamp: Option<Time>,
    #[prost(btree_map = "string, bytes", tag = "12")]
    pub annotations: BTreeMap<String, Vec<u8>>,
    #[prost(message, repeated, tag = "17")]
    pub managed_fields: Vec<Entry>,
}

#[derive(Message)]
pub(super) struct Time {
    #[prost(int64, tag = "1")]
    pub seconds: i64,
}

#[derive(Message)]
pub(super) struct Entry {
    #[prost(string, tag = "1")]
    pub manager: String,
    #[prost(message, required, tag = "4")]
    pub time: Time,
    #[prost(message, required, tag = "7")]
    pub fields: Fields,
    #[prost(string, tag = "8")]
    pub subresource: String,
}

#[derive(Message)]
pub(super) struct Fields {
    #[prost(bytes, tag = "1")]
    pub raw: Vec<u8>,
}

#[derive(Deserialize)]
struct InJson {
    metadata: Value,
}

pub fn is_encrypted(value: &[u8]) -> bool {
    value.starts_with(ENCRYPTED_START)
}

pub(super) fn envelope(value: &[u8]) -> Option<Envelope> {
    Envelope::decode(value.strip_prefix(PROTOBUF_START)?).ok()
}

impl Metadata {
    /// `None` for a value that is encrypted, or is no object.
    pub fn of(value: &[u8]) -> Option<Self> {
        let Some(envelope) = envelope(value) else { return Self::in_json(value) };
        let metadata = Object::decode(&*envelope.object).ok()?.metadata;
        let manager = |it: Entry| Manager {
            name: it.manager,
            subresource: it.subresource,
            time: it.time.seconds,
            fields: it.fields.raw,
        };
        let managers = metadata.managed_fields.into_iter().map(manager).collect();
        Some(Self { is_terminating: metadata.deletion_timestamp.is_some(), managers })
    }

    fn in_json(value: &[u8]) -> Option<Self> {
        let metadata = serde_json::from_slice::<InJson>(value).ok()?.metadata;
        let manager = |entry: &Value| {
            let text = |field: &str| entry[field].as_str().unwrap_or_default().to_owned();
            let (time, fields) =
                (crate::api::seconds(&text("time")).unwrap_or(0), entry["fieldsV1"].to_string().into());
            Manager { name: text("manager"), subresource: text("subresource"), time, fields }
        };
        let managers = metadata["managedFields"].as_array().into_iter().flatten().map(manager).collect();
        Some(Self { is_terminating: metadata["deletionTimestamp"].is_string(), managers })
    }
}
