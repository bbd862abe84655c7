//! The change log: every revision of etcd, in files beside the backups, and the way from a backup to any of them.

pub mod block;
pub mod catalog;
pub mod files;
mod replay;
pub mod route;
pub mod target;

#[cfg(test)]
mod tests;

pub use self::replay::Base;

/// Unix milliseconds.
pub fn now() -> i64 {
    k8s_openapi::jiff::Timestamp::now().as_millisecond()
}

/// In RFC 3339, to the second.
pub fn time_of(millis: i64) -> String {
    crate::api::time_of(millis.div_euclid(1_000))
}
