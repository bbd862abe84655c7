//! The systemd unit that runs the kubelet, and whether it brings back one that was killed.

use std::path::Path;

use rustix::process::Signal;

use super::process::{self, Pid};
use crate::legacy;
use crate::node::disk::Tree;

/// The values of `Restart=` that cover SIGKILL.
const AFTER_A_KILL: [&str; 4] = ["always", "on-failure", "on-abnormal", "on-abort"];

pub struct Unit {
    pub name: String,
    pub restart: String,
}

impl Unit {
    /// `None` if something else runs the kubelet.
    pub fn of(kubelet: Pid) -> Option<Self> {
        let name = kubelet.unit()?;
        Some(Self { restart: legacy::restart_policy(&Tree(Path::new("/")), &name)?, name })
    }

    pub fn outlives_a_kill(&self) -> bool {
        AFTER_A_KILL.contains(&self.restart.as_str())
    }
}

/// Containers are not affected. It is killed, since a clean exit may hang and is final under `Restart=on-failure`.
pub fn restart() {
    for kubelet in process::kubelets() {
        let Some(unit) = Unit::of(kubelet).filter(|unit| !unit.outlives_a_kill()) else {
            kubelet.signal(Signal::KILL);
            continue;
        };
        tokio::task::spawn_blocking(move || {
            let asked = std::process::Command::new("systemctl").args(["restart", "--no-block", &unit.name]).status();
            if !asked.as_ref().is_ok_and(|status| status.success()) {
                tracing::warn!("systemctl cannot restart {}: {asked:?}", unit.name);
            }
        });
    }
}
