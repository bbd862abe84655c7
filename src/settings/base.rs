//! A member as it was adopted.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::text::TextMap;
use crate::ids::is_default;

/// What a member was adopted with. Paths are as etcd sees them, in its container.
/// What is left out takes kubeadm's value, derived from the node's name and address.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Base {
    /// The member's name in etcd.
    #[serde(skip_serializing_if = "is_default")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub image: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub image_pull_policy: Option<PullPolicy>,
    #[serde(skip_serializing_if = "is_default")]
    pub data_dir: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub wal_dir: Option<String>,
    /// The URLs at which other members reach this one.
    #[serde(skip_serializing_if = "is_default")]
    pub peer_urls: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub listen_peer_urls: Vec<String>,
    /// The URLs at which clients reach this member.
    #[serde(skip_serializing_if = "is_default")]
    pub client_urls: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub listen_client_urls: Vec<String>,
    /// The certificate served to clients.
    #[serde(skip_serializing_if = "is_default")]
    pub tls: Option<Tls>,
    /// The certificate used between members.
    #[serde(skip_serializing_if = "is_default")]
    pub peer_tls: Option<Tls>,
    /// Every other flag.
    #[serde(skip_serializing_if = "is_default")]
    pub args: TextMap,
    #[serde(skip_serializing_if = "is_default")]
    pub env: TextMap,
    #[serde(skip_serializing_if = "is_default")]
    pub volumes: Vec<Volume>,
    #[serde(skip_serializing_if = "is_default")]
    pub resources: Resources,
    #[serde(skip_serializing_if = "is_default")]
    pub user: User,
    #[serde(skip_serializing_if = "is_default")]
    pub pod_labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub pod_annotations: BTreeMap<String, String>,
    /// The pod's named TCP ports. From template 2 on, those on which etcd listens are declared.
    #[serde(skip_serializing_if = "is_default")]
    pub ports: BTreeMap<String, u16>,
    /// The version of the pod template, unless the spec has one. Left out it is 1.
    #[serde(skip_serializing_if = "is_default")]
    pub template_version: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tls {
    pub cert: String,
    pub key: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ca: Option<String>,
}

/// A file or folder of the node, mounted into etcd's container.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Volume {
    pub name: String,
    pub host_path: String,
    pub mount_path: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub read_only: bool,
    /// What the kubelet checks or creates, as in a pod's `hostPath`.
    #[serde(default, rename = "pathType", skip_serializing_if = "is_default")]
    pub path_type: Option<PathType>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PathType {
    DirectoryOrCreate,
    Directory,
    FileOrCreate,
    File,
    Socket,
    CharDevice,
    BlockDevice,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PullPolicy {
    #[default]
    IfNotPresent,
    Always,
    Never,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Resources {
    #[serde(skip_serializing_if = "is_default")]
    pub requests: TextMap,
    #[serde(skip_serializing_if = "is_default")]
    pub limits: TextMap,
}

/// Whom etcd runs as. Left out, the image decides.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct User {
    #[serde(skip_serializing_if = "is_default")]
    pub uid: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub gid: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub privileged: bool,
    /// The SELinux type of the pod.
    #[serde(rename = "seLinuxType", skip_serializing_if = "is_default")]
    pub se_linux_type: Option<String>,
    /// As in a container's `securityContext`. From template 2 on.
    #[serde(rename = "allowPrivilegeEscalation", skip_serializing_if = "is_default")]
    pub allow_privilege_escalation: Option<bool>,
    /// As in a container's `securityContext`. From template 2 on.
    #[serde(skip_serializing_if = "is_default")]
    pub capabilities: Capabilities,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Capabilities {
    #[serde(skip_serializing_if = "is_default")]
    pub add: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub drop: Vec<String>,
}

/// Where a path in the container is on the node. The deepest mount wins, as it does in the kernel.
pub fn host_path(volumes: &[Volume], path: &str) -> Option<String> {
    let path = std::path::Path::new(path);
    if path.components().any(|part| part == std::path::Component::ParentDir) {
        return None;
    }
    let mounts = volumes.iter().filter_map(|volume| Some((volume, path.strip_prefix(&volume.mount_path).ok()?)));
    let (volume, rest) = mounts.min_by_key(|(_, rest)| rest.components().count())?;
    let on_host: std::path::PathBuf = std::path::Path::new(&volume.host_path).join(rest).components().collect();
    on_host.to_str().map(str::to_owned)
}
