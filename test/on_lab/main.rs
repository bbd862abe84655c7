//! Tests on real kubelets and real etcd. Run them with `make test-lab`.
//!
//! They run one at a time in the order of their names. The modules that share one three-node lab come first.
#![allow(clippy::unwrap_used, reason = "helpers of tests are tests too")]

#[path = "../support/mod.rs"]
mod support;

mod adoption;
mod backups;
mod backups_go_on;
mod bad_input;
mod bad_revisions;
mod change_log;
mod detour;
mod drills;
mod faults;
mod guards;
mod insight;
mod judgement;
mod kubeadm;
mod lifetime;

mod membership;
mod on_a_node;
mod on_a_restore;
mod other_layouts;
mod probation;
mod procedure_address;
mod procedure_ca;
mod procedure_downgrade;
mod recovery_page;
mod revival;
mod separate_clusters;
mod single_node;
mod soak;
mod strict_nodes;
mod unusual;
mod upgrade;
mod versions;
mod without_api;
