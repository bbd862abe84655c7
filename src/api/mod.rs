//! The objects that etcd-warden keeps in the Kubernetes API.

pub mod advice;
pub mod backup;
pub mod cluster;
pub mod crd;
pub mod freshness;
pub mod member;
pub mod reference;
pub mod report;
pub mod revision;
pub mod task;
mod validation;

use std::fmt::{Debug, Display};

use k8s_openapi::jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const NAMESPACE: &str = "etcd-warden";

/// A typed reason as it is shown: a word for programs, and a sentence that names the node, the cause and the remedy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Notice {
    pub reason: String,
    pub message: String,
}

impl Notice {
    pub fn new(reason: &str, message: impl Into<String>) -> Self {
        Self { reason: reason.into(), message: message.into() }
    }
    /// Takes the word from the name of an enum's variant.
    pub fn of(reason: &(impl Debug + Display)) -> Self {
        let word = format!("{reason:?}").chars().take_while(char::is_ascii_alphanumeric).collect();
        Self { reason: word, message: reason.to_string() }
    }
}

/// A time in RFC 3339 as Unix seconds.
pub fn seconds(time: &str) -> Option<i64> {
    Some(time.parse::<Timestamp>().ok()?.as_second())
}

/// Unix seconds in RFC 3339.
pub fn time_of(seconds: i64) -> String {
    Timestamp::from_second(seconds).unwrap_or_default().to_string()
}

/// For wherever the API cannot take a change.
pub const UNDO_ON_A_NODE: &str =
    "If the last revision is the cause, `etcd-warden repair --undo` on a node that runs it goes back without the API";
