//! The objects that etcd-warden keeps in the Kubernetes API.

pub mod advice;
pub mod backup;
pub mod change_log;
pub mod cluster;
pub mod crd;
pub mod drill;
pub mod failure;
pub mod freshness;
pub mod member;
pub mod procedure;
pub mod reference;
pub mod report;
pub mod revision;
pub mod task;
pub mod trust;
mod validation;

use k8s_openapi::jiff::Timestamp;

pub const NAMESPACE: &str = "etcd-warden";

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
