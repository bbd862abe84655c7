//! etcd-warden rolls etcd static-pod manifests across control-plane nodes, one at a time, behind a health gate.
#![allow(dead_code)]
mod api;
pub mod cli;
mod ids;
mod legacy;
mod plan;
mod render;
mod settings;
mod sim;
mod step;
