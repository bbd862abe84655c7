//! How far a `revive` has got on this machine.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::plan::{Machine, Plan};
use crate::ids::digest;
use crate::node::{STATE_DIR, disk};

const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Stage {
    Begun,
    /// The node has its certificates, and etcd's manifest is held back.
    Prepared,
    /// The data is in place, and is never restored again.
    Restored,
    Finished,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    format_version: u32,
    /// As it was typed.
    pub backup: String,
    /// The SHA-256 of the plain snapshot.
    pub snapshot: String,
    pub machine: Machine,
    /// The files that the machine had, and keeps.
    pub kept: Vec<String>,
    /// It gives the cluster an id of its own.
    pub token: String,
    /// In Unix seconds. A Node that is older came out of the backup.
    pub began: i64,
    /// A key that kubeadm has made in this run, and its digest.
    pub own_key: Option<(PathBuf, String)>,
    /// The last `--image`.
    pub image: Option<String>,
    pub stage: Stage,
}

fn file() -> PathBuf {
    Path::new(STATE_DIR).join("revive.json")
}

impl Progress {
    pub fn new(backup: &str, snapshot: &str, plan: &Plan) -> Self {
        let (now, machine) = (Timestamp::now(), &plan.machine);
        Self {
            format_version: FORMAT_VERSION,
            backup: backup.into(),
            snapshot: snapshot.into(),
            machine: machine.clone(),
            kept: plan.kept.clone(),
            token: format!("warden-{}", digest(&(now.to_string(), machine))),
            began: now.as_second(),
            own_key: None,
            image: None,
            stage: Stage::Begun,
        }
    }

    pub fn load() -> Result<Option<Self>> {
        let Ok(bytes) = fs::read(file()) else { return Ok(None) };
        let read = || {
            let json: serde_json::Value = serde_json::from_slice(&bytes)?;
            ensure!(json["formatVersion"] == FORMAT_VERSION, "it is not of format 1");
            Ok(serde_json::from_value(json)?)
        };
        read().with_context(|| format!("{} cannot be read; use the etcd-warden that wrote it", file().display()))
    }

    /// Whether the machine, with these signs of a cluster, is as this run left it. It may have been reset since, and may
    /// have joined some cluster.
    pub fn fits(&self, signs: &[PathBuf]) -> bool {
        let has = |name: &str| signs.iter().any(|sign| sign.ends_with(name));
        match &self.own_key {
            Some((file, digest)) => disk::file_digest(file).is_ok_and(|found| found == *digest),
            None => !has("kube-apiserver.yaml") && (!has("kubelet.conf") || has("admin.conf")),
        }
    }

    pub fn reach(&mut self, stage: Stage) -> Result<()> {
        self.stage = stage;
        disk::make_private_dir(Path::new(STATE_DIR))?;
        disk::write_private(&file(), &serde_json::to_string_pretty(self)?)
    }
}
