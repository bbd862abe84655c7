//! etcd-warden rolls etcd static-pod manifests across control-plane nodes, one at a time, behind a health gate.
//!
//! Its interfaces are the command line and the custom resources. This library only holds the program.

// Decisions: no I/O, clock or randomness.
mod api;
mod code;
mod ids;
mod legacy;
mod plan;
mod render;
mod safety;
mod settings;
mod sim;
mod step;
mod wire;

// Effects.
mod agent;
mod backup;
mod cli;
mod etcd;
mod keeper;
mod kube_api;
mod node;
mod operator;
mod pki;
mod serve;

pub use cli::main;
