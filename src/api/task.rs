//! EtcdTask: one-off work, asked for by a command or by the operator itself.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::backup::Description;
use crate::ids::{MemberId, NodeName, is_default};

/// What is to be done. It cannot be changed; deleting the task cancels what has not begun.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "etcd-warden.io", version = "v1alpha1", kind = "EtcdTask", status = "TaskStatus")]
#[kube(doc = "One-off work on the etcd of this cluster, such as a backup.")]
#[serde(rename_all = "camelCase")]
pub struct EtcdTaskSpec {
    /// The kind of work.
    pub action: Job,
    /// For ReplaceMember the node, and for Defragment one node in place of all. For RemoveMember a node, or a
    /// member's name or id. For VerifyBackup the backup's name, and for Drill one in place of the newest.
    /// For MoveMember the node. For RotateCa the
    /// fingerprint of a CA that `certs rotate-ca --cert` has left on a node, in place of a generated one.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 512))]
    pub target: Option<String>,
    /// For MoveMember: the new IP address.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 64))]
    pub address: Option<String>,
    /// Who asked. Retention never removes a backup that a User asked for.
    #[serde(default)]
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Job {
    Backup,
    ListBackups,
    VerifyBackup,
    Defragment,
    ReplaceMember,
    RemoveMember,
    Downgrade,
    RenewCa,
    RotateCa,
    DropOldCa,
    MoveMember,
    Drill,
}

impl Job {
    /// A node job leaves the member of the node that runs it alone, and so needs no order.
    pub fn is_node_job(self) -> bool {
        matches!(self, Self::Backup | Self::ListBackups | Self::VerifyBackup | Self::Drill | Self::RemoveMember)
    }

    pub fn is_procedure(self) -> bool {
        !self.is_node_job() && !matches!(self, Self::Defragment | Self::ReplaceMember)
    }
}

impl EtcdTaskSpec {
    pub fn new(action: Job, target: Option<String>, origin: Origin) -> Self {
        Self { action, target, address: None, origin }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Origin {
    #[default]
    User,
    Schedule,
    Upgrade,
    Upkeep,
    ChangeLog,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct TaskStatus {
    /// How far the task has got.
    pub phase: Phase,
    /// What it is waiting for, or how it ended.
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
    /// The node that is doing the work.
    #[serde(skip_serializing_if = "is_default")]
    pub node: Option<NodeName>,
    /// The member that is being replaced.
    #[serde(skip_serializing_if = "is_default")]
    pub member: Option<MemberId>,
    /// The nodes that have been defragmented.
    #[serde(skip_serializing_if = "is_default")]
    pub done: Vec<NodeName>,
    /// The backups that were saved, listed, verified or drilled.
    #[serde(skip_serializing_if = "is_default")]
    pub backups: Vec<Description>,
    /// The bucket that was used, if any.
    #[serde(skip_serializing_if = "is_default")]
    pub bucket: Option<String>,
    /// Why it failed on each node that has been tried.
    #[serde(skip_serializing_if = "is_default")]
    pub failures: BTreeMap<NodeName, String>,
    /// How far the node has got.
    #[serde(skip_serializing_if = "is_default")]
    pub progress: Option<Progress>,
    /// When the node was given the work.
    #[serde(skip_serializing_if = "is_default")]
    pub started_at: Option<String>,
    /// When it last got further.
    #[serde(skip_serializing_if = "is_default")]
    pub active_at: Option<String>,
    /// When it ended.
    #[serde(skip_serializing_if = "is_default")]
    pub finished_at: Option<String>,
}

/// In bytes. Work that has no size has a `total` of 0, and counts only to show that it goes on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Progress {
    pub done: u64,
    pub total: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
}

impl Phase {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed)
    }
}

/// How a node's share of a task ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Outcome {
    /// The task's uid.
    pub task: String,
    pub succeeded: bool,
    pub message: String,
    #[serde(skip_serializing_if = "is_default")]
    pub backups: Vec<Description>,
}

impl Outcome {
    pub fn of(task: &str, result: Result<String, String>) -> Self {
        let succeeded = result.is_ok();
        let (Ok(message) | Err(message)) = result;
        Self { task: task.into(), succeeded, message, backups: Vec::new() }
    }
}
