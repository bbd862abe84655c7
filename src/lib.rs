//! etcd-warden rolls etcd static-pod manifests across control-plane nodes, one at a time, behind a health gate.
#![allow(dead_code)]
mod ids;
mod legacy;
mod settings;
