//! The objects that etcd-warden keeps in the Kubernetes API.

pub mod cluster;
pub mod crd;
pub mod member;
pub mod report;
pub mod revision;

use std::fmt::{Debug, Display};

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
    /// Takes the word from the name of an enum's variant.
    pub fn of(reason: &(impl Debug + Display)) -> Self {
        let word = format!("{reason:?}").chars().take_while(char::is_ascii_alphanumeric).collect();
        Self { reason: word, message: reason.to_string() }
    }
}
