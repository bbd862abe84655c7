//! The static pods that etcd-warden runs for itself.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;
use serde_json::json;

use super::fill;
use crate::ids::NodeName;
use crate::settings::Invalid;
use crate::settings::base::{PullPolicy, Volume};

pub const KEEPER_FILE: &str = "etcd-warden-keeper.yaml";
pub const TRIAL_FILE: &str = "etcd-warden-trial.yaml";
/// Starts the name of a keeper's binary. The kubelet passes over a dot file.
pub const KEEPER_BINARY: &str = ".etcd-warden-keeper-";
pub const TOOLS_FILE: &str = "etcd-warden-tools.yaml";

pub struct KeeperPod<'a> {
    pub node: &'a NodeName,
    pub image: &'a str,
    /// Its path on the node, unless the image is our own.
    pub binary: Option<String>,
    /// Set for a pod that only shows that it starts.
    pub trial: Option<&'a str>,
    pub build: &'a str,
    pub manifest_dir: &'a str,
    pub port: u16,
    pub net_admin: bool,
    /// The agent's own `--log-level` and `--log-format`.
    pub logging: &'a [String],
}

pub fn keeper(pod: &KeeperPod<'_>) -> Result<String, Invalid> {
    let values = json!({
        "node": format!("--node={}", pod.node),
        "manifestDir": format!("--manifest-dir={}", pod.manifest_dir),
        "image": pod.image,
        "binary": pod.binary,
        "trial": pod.trial,
        "build": pod.build,
        "port": pod.port,
        "netAdmin": pod.net_admin,
        "logging": pod.logging,
    });
    fill("keeper", &values)
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolContainer<'a> {
    pub name: &'a str,
    pub image: &'a str,
    pub pull_policy: PullPolicy,
    /// The job's file, as the container sees it.
    pub job: String,
    /// At most one container of a pod starts a scratch member.
    pub scratch: Option<ScratchMounts>,
}

#[derive(Serialize)]
pub struct ScratchMounts {
    pub volumes: Vec<Volume>,
}

/// `id` goes into the name, since the kubelet holds a pod back while its namesake is stopping.
pub fn tools(
    id: &str,
    containers: &[ToolContainer<'_>],
    bin_dir: &str,
    jobs_dir: &Path,
    data_dir: Option<&Path>,
) -> Result<String, Invalid> {
    fill(
        "tools",
        &json!({"id": id, "containers": containers, "binDir": bin_dir, "jobsDir": jobs_dir, "dataDir": data_dir}),
    )
}

#[derive(Serialize)]
pub struct ScratchContainer {
    pub part: &'static str,
    pub image: String,
    pub volumes: Vec<Volume>,
}

pub fn scratch(id: &str, containers: &[ScratchContainer]) -> Result<String, Invalid> {
    let volumes: BTreeMap<_, _> = containers.iter().flat_map(|it| &it.volumes).map(|it| (&it.name, it)).collect();
    fill("scratch", &json!({"id": id, "containers": containers, "volumes": volumes}))
}
