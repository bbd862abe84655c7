//! Kubernetes objects as etcd holds them: what can be told from a key and a value, with no API server.

pub mod address;
pub mod changes;
pub mod metadata;
pub mod shares;

#[cfg(test)]
pub mod tests;
