//! EtcdMember: the operator's orders to one node. Its status is the node's report.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::change_log::LogOrder;
use super::procedure::Duty;
use super::report::Report;
use super::task::{Job, Origin};
use super::trust::FormerCa;
use crate::ids::{ClusterId, MemberId, is_default};
use crate::settings::config::MemberConfig;
use crate::settings::flags::Flags;
use crate::settings::relocation::Relocation;
use crate::settings::spec::Rollout;
use crate::settings::upkeep::{Backup, Certificates};

/// What the operator asks of one node. Only the operator writes it.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "etcd-warden.io", version = "v1alpha1", kind = "EtcdMember", status = "Report")]
#[kube(doc = "One control-plane node: the operator's orders, and the node's report.")]
#[serde(rename_all = "camelCase", default)]
pub struct EtcdMemberSpec {
    /// Settings to try without touching the member.
    #[serde(skip_serializing_if = "is_default")]
    pub preflight: Option<Arc<MemberConfig>>,
    /// The originals are being restored, so a pod that stands by for the legacy member must go.
    #[serde(skip_serializing_if = "is_default")]
    pub dismiss_standby: bool,
    /// The newest order. It stays here after it has been carried out.
    #[serde(skip_serializing_if = "is_default")]
    pub order: Option<Order>,
    /// Overrides from `repair` that the spec now has too, so that the node can forget them.
    #[serde(skip_serializing_if = "is_default")]
    pub matched_overrides: Flags,
    /// The node is cordoned: while its member leads, it hands over to one of these.
    #[serde(skip_serializing_if = "is_default")]
    pub hand_over_to: Vec<MemberId>,
    /// For a node that may have to become a member again: an image of the minor that the others run.
    #[serde(skip_serializing_if = "is_default")]
    pub join_image: Option<String>,
    /// Work for a task that leaves this node's member alone.
    #[serde(skip_serializing_if = "is_default", rename = "errand")]
    pub node_job: Option<NodeJob>,
    /// The folder whose backups the node reports.
    #[serde(skip_serializing_if = "is_default")]
    pub backup_directory: Option<String>,
    /// Backups in it that retention lets go.
    #[serde(skip_serializing_if = "is_default")]
    pub discard: Vec<String>,
    /// Set while `backup.changeLog` is on.
    #[serde(skip_serializing_if = "is_default")]
    pub change_log: Option<LogOrder>,
    /// The node records this, and follows it without the API.
    #[serde(skip_serializing_if = "is_default")]
    pub certificates: Option<Certificates>,
    /// `rollout.allowDowntime` as it is now. It outranks the terms of an earlier order.
    #[serde(skip_serializing_if = "is_default")]
    pub allow_downtime: Option<bool>,
    /// The operator will order this member back from a failed revision, so while it serves it waits for that.
    #[serde(skip_serializing_if = "is_default")]
    pub rolls_back: bool,
    /// Another node is cordoned and may be about to reboot, so that wait has no limit.
    #[serde(skip_serializing_if = "is_default")]
    pub awaits_drain: bool,
    /// The spec names no image, so a manifest from `kubeadm upgrade` is adopted. The node records this.
    #[serde(skip_serializing_if = "is_default")]
    pub follows_kubeadm: Option<Following>,
    /// Its share of the present phase of a procedure.
    #[serde(skip_serializing_if = "is_default")]
    pub duty: Option<Duty>,
    /// Those that other nodes know of and this one does not, so that it too recognises older backups.
    #[serde(skip_serializing_if = "is_default")]
    pub former_cas: Vec<FormerCa>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Following {
    /// The flags that kubeadm has from the spec, and that do not belong in the base.
    pub spec_flags: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeJob {
    /// The task's uid.
    pub task: String,
    pub job: Job,
    pub origin: Origin,
    /// When the task was made. A backup is named after that, so that doing the node job again makes no second one.
    pub asked_at: String,
    /// A keeper in another cluster, as after a restore, declines.
    pub cluster: ClusterId,
    /// The name of a backup, or the id of a member.
    #[serde(default, skip_serializing_if = "is_default")]
    pub target: String,
    /// With `s3` only if this node job is to use it.
    pub storage: Backup,
    /// kubeadm's ClusterConfiguration, for a kit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kubeadm: Option<String>,
}

impl NodeJob {
    /// Whether the agent must hand over what a Secret holds.
    pub fn has_secret(&self) -> bool {
        self.storage.s3.as_ref().is_some_and(|s3| !s3.secret_name.is_empty())
    }
}

/// What a node needs to join, though it has lost its journal or missed an upgrade.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Directions {
    pub cluster: ClusterId,
    pub client_urls: BTreeMap<MemberId, Vec<String>>,
    /// The target's image, if it has the minor that the others run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub image: Option<String>,
}

/// Orders compare by epoch, then sequence. A keeper takes only one that is newer than any it has taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct OrderId {
    pub epoch: u32,
    pub sequence: u32,
}

impl fmt::Display for OrderId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.epoch, self.sequence)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Order {
    pub id: OrderId,
    pub verb: Verb,
    /// For `Apply`: the settings to run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub config: Option<Arc<MemberConfig>>,
    /// The number of the revision that was the target.
    pub revision: i64,
    /// The rollout that it is part of. If one member fails, all that the same rollout has reached go back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rollout: Option<OrderId>,
    /// As the node reported it. A keeper that has adopted afresh declines the order, which it may have run before.
    #[serde(default, skip_serializing_if = "is_default")]
    pub adoption: Option<String>,
    /// The order is for a broken member and holds no slot: a member that serves declines it.
    #[serde(default, skip_serializing_if = "is_default", rename = "mend")]
    pub fix: bool,
    /// The updated members, to one of which a leader hands over.
    #[serde(default, skip_serializing_if = "is_default")]
    pub successors: Vec<MemberId>,
    pub terms: Terms,
    /// For an order of a task or of its procedure: the uid of the task.
    #[serde(default, skip_serializing_if = "is_default")]
    pub task: Option<String>,
    /// For `Replace`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub directions: Option<Directions>,
    /// For `ListenOnBoth` and `Move`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub relocation: Option<Relocation>,
    /// After this time it no longer disturbs a member that serves.
    #[serde(default, skip_serializing_if = "is_default")]
    pub until: Option<String>,
}

/// `Apply` runs new settings, `Reinstate` puts the last good manifest back, `Restore` the original one, and
/// `Withdraw` cancels an earlier order that has disturbed nothing yet. `Replace` makes the node a new member.
/// `RollBack` goes back to the manifest from before a failed revision. `ReloadCa` restarts etcd and the API server.
/// `ListenOnBoth` and `Move` are the two restarts of a change of address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Verb {
    Apply,
    #[serde(rename = "Reinstate")]
    RevertToLastGood,
    #[serde(rename = "Restore")]
    RevertToOriginal,
    Withdraw,
    Defragment,
    Replace,
    RollBack,
    ReloadCa,
    ListenOnBoth,
    Move,
}

impl Verb {
    pub fn is_of_procedure(self) -> bool {
        matches!(self, Self::ReloadCa | Self::ListenOnBoth | Self::Move)
    }
}

/// The part of `spec.rollout` that a node needs to finish or undo a step alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Terms {
    pub min_ready_seconds: u32,
    pub deadline_seconds: u32,
    /// An operator that gives none would order a failed revision again, so its orders have no probation.
    #[serde(default)]
    pub probation_seconds: u32,
    pub allow_downtime: bool,
    pub hitless: bool,
}

impl From<&Rollout> for Terms {
    fn from(rollout: &Rollout) -> Self {
        let Rollout { min_ready_seconds, deadline_seconds, probation_seconds, allow_downtime, hitless, .. } = *rollout;
        Self { min_ready_seconds, deadline_seconds, probation_seconds, allow_downtime, hitless }
    }
}

impl Default for Terms {
    fn default() -> Self {
        Self::from(&Rollout::default())
    }
}
