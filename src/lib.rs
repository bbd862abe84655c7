//! etcd-warden rolls etcd static-pod manifests across control-plane nodes, one at a time, behind a health gate.
//!
//! Its interfaces are the command line and the custom resources. This library only holds the program.

// Decisions: no I/O, clock or randomness.
mod api;
mod code;
mod ids;
mod legacy;
mod objects;
mod plan;
mod render;
mod safety;
mod settings;
mod step;
mod wire;

// The loops, each over a trait for its host, and the model that hosts them in a simulation.
mod agent;
mod keeper;
mod operator;
mod sim;

// Effects.
mod backup;
mod cli;
mod etcd;
mod kube_api;
mod linux;
mod node;
mod pki;
mod revive;
mod serve;
mod undelete;
mod usage;

pub use cli::main;
