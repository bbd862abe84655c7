//! What is stored on a node or in etcd, or sent between its processes. Names and meanings here are frozen.

mod fields;
pub mod journal;
pub mod keys;
pub mod messages;
pub mod rebuild;
#[cfg(test)]
mod tests;
