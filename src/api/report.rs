//! What a node says of itself. It holds nothing that changes while all is well, so it is rarely written.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::backup::Description;
use super::change_log::LogReport;
use super::member::OrderId;
use super::task::{Outcome, Progress};
use super::trust::Trust;
use crate::code::{Code, Notice};
use crate::ids::{ClusterId, MemberId, Stamp, is_default};
use crate::settings::base::Base;
use crate::settings::flags::Flags;

/// The node's report. Only the node's agent writes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Report {
    /// The keeper is not running, or has gone silent, so the rest is what it last heard.
    #[serde(skip_serializing_if = "is_default")]
    pub keeper_down: bool,
    /// What the member was adopted with.
    #[serde(skip_serializing_if = "is_default")]
    pub base: Option<Base>,
    /// Changes when the keeper adopts the member afresh, and so forgets which orders it has taken.
    #[serde(skip_serializing_if = "is_default")]
    pub adoption: Option<String>,
    /// The manifest or unit that the member was found with.
    #[serde(skip_serializing_if = "is_default")]
    pub original: Option<Original>,
    /// What adoption did not carry over, or had to assume.
    #[serde(skip_serializing_if = "is_default")]
    pub notes: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub member_id: Option<MemberId>,
    #[serde(skip_serializing_if = "is_default")]
    pub cluster_id: Option<ClusterId>,
    /// The health of the node's own member.
    #[serde(skip_serializing_if = "is_default")]
    pub health: Option<Health>,
    /// The version that runs, or that of the last good manifest while none does.
    #[serde(skip_serializing_if = "is_default")]
    pub version: Option<String>,
    /// Of the last good manifest.
    #[serde(skip_serializing_if = "is_default")]
    pub image: Option<String>,
    /// Every member as this node sees it.
    #[serde(skip_serializing_if = "is_default")]
    pub members: Vec<MemberView>,
    #[serde(skip_serializing_if = "is_default")]
    pub alarms: Vec<String>,
    /// The stamp of the last good manifest. The adopted one has none.
    #[serde(skip_serializing_if = "is_default")]
    pub stamp: Option<Stamp>,
    /// The newest order that the keeper has taken.
    pub taken: OrderId,
    /// What the step under way is doing or waiting for.
    #[serde(skip_serializing_if = "is_default")]
    pub step: Option<StepReport>,
    /// The last order that failed, until one succeeds.
    #[serde(skip_serializing_if = "is_default")]
    pub failure: Option<Failure>,
    #[serde(skip_serializing_if = "is_default")]
    pub preflight: Option<Preflight>,
    #[serde(skip_serializing_if = "is_default")]
    pub drift: Option<Drift>,
    /// What keeps this node from taking any step.
    #[serde(skip_serializing_if = "is_default")]
    pub problem: Option<Notice>,
    /// The last revision that failed here after its gate, until another passes.
    #[serde(skip_serializing_if = "is_default")]
    pub relapse: Option<Failure>,
    /// Set while the member can go back to the manifest that it had before its revision.
    #[serde(skip_serializing_if = "is_default")]
    pub way_back: Option<WayBack>,
    /// The minor of etcd 3 from which there is no way back.
    #[serde(skip_serializing_if = "is_default")]
    pub floor: Option<u32>,
    /// The older minor that etcd has made this member's data ready for.
    #[serde(skip_serializing_if = "is_default")]
    pub older_minor: Option<u32>,
    /// Flags set by `repair`, which hold until the spec matches.
    #[serde(skip_serializing_if = "is_default")]
    pub overrides: Flags,
    /// The member was stopped with `member stop`.
    #[serde(skip_serializing_if = "is_default")]
    pub held: bool,
    /// Why the last step could not send the API server to a peer.
    #[serde(skip_serializing_if = "is_default")]
    pub plain_path: Option<String>,
    /// The node is being given new data, and `step` says how far that has got.
    #[serde(skip_serializing_if = "is_default")]
    pub rebuilding: bool,
    /// The restore or recovery that this member's cluster comes from.
    #[serde(skip_serializing_if = "is_default")]
    pub lineage: Option<Lineage>,
    /// How the last order that belonged to a task ended.
    #[serde(skip_serializing_if = "is_default")]
    pub outcome: Option<Outcome>,
    /// How the last step of a procedure ended, unless it was called off or taken over.
    #[serde(skip_serializing_if = "is_default")]
    pub procedure_step: Option<Outcome>,
    /// How its duty ended.
    #[serde(skip_serializing_if = "is_default")]
    pub duty: Option<Outcome>,
    /// How the node job ended.
    #[serde(skip_serializing_if = "is_default", rename = "errand")]
    pub node_job: Option<Outcome>,
    /// How far it has got, while it runs.
    #[serde(skip_serializing_if = "is_default", rename = "errandProgress")]
    pub node_job_progress: Option<Progress>,
    /// The newest backups in the node's folder.
    #[serde(skip_serializing_if = "is_default")]
    pub backups: Vec<Description>,
    /// Why the folder, or descriptions in it, cannot be read.
    #[serde(skip_serializing_if = "is_default")]
    pub backup_faults: Vec<String>,
    /// The values of `owner` that mark a backup as this cluster's.
    #[serde(skip_serializing_if = "is_default")]
    pub backup_owners: Vec<String>,
    /// Set while the node writes the change log.
    #[serde(skip_serializing_if = "is_default")]
    pub change_log: Option<LogReport>,
    /// Renewed only after a change that matters, so that a cluster at rest writes nothing.
    #[serde(skip_serializing_if = "is_default")]
    pub database: Option<Database>,
    #[serde(skip_serializing_if = "is_default")]
    pub certificates: Vec<Certificate>,
    #[serde(skip_serializing_if = "is_default")]
    pub trust: Option<Trust>,
    /// The members that the alarm CORRUPT names.
    #[serde(skip_serializing_if = "is_default")]
    pub corrupt: Vec<MemberId>,
    /// What stops no step, and needs someone's attention.
    #[serde(skip_serializing_if = "is_default")]
    pub warnings: Vec<Notice>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Lineage {
    /// Newer than that of any order which the restoring node had taken.
    pub epoch: u32,
    pub cluster: ClusterId,
    pub replaces: Vec<ClusterId>,
}

/// In bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Database {
    pub size: u64,
    pub used: u64,
    pub quota: u64,
}

impl Database {
    /// From four fifths of the quota there is still time to act through the API.
    pub fn warning(self) -> Option<String> {
        let [size, used, quota] = [self.size, self.used, self.quota].map(|bytes| bytes >> 20);
        let remedy = if used < quota / 2 { "run `etcd-warden defrag`" } else { "raise args.quota-backend-bytes" };
        (self.size >= self.quota / 5 * 4)
            .then(|| format!("the database has {size} MiB of its quota of {quota}, and {used} are in use; {remedy}"))
    }

    /// Whether `self` may go on standing for `now`.
    pub fn is_close_to(self, now: Self) -> bool {
        let margin = (now.size / 20).max(8 << 20);
        self.quota == now.quota && self.size.abs_diff(now.size) < margin && self.used.abs_diff(now.used) < 4 * margin
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Certificate {
    pub file: String,
    /// Empty if the file cannot be read. Of a CA, the earliest among the file and what its users have loaded.
    pub not_after: String,
    /// The CA that has signed it, unless it is a file of CAs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub issuer: Option<String>,
    /// What someone must do about it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub warning: Option<String>,
}

/// `Healthy` serves a linearizable read, `NotServing` answers but cannot, and `Unreachable` does not answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Health {
    Healthy,
    NotServing,
    Unreachable,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MemberView {
    pub id: MemberId,
    pub name: String,
    pub health: Health,
    #[serde(default, skip_serializing_if = "is_default")]
    pub learner: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub leader: bool,
    /// Only for a member that has not started, and so has no name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub peer_urls: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StepReport {
    /// The manifest has been changed, so the step must be finished or undone.
    pub disturbed: bool,
    pub undoing: bool,
    #[schemars(with = "String")]
    pub reason: Code,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub order: OrderId,
    /// The revision that was the target.
    pub revision: i64,
    /// What the order would have run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stamp: Option<Stamp>,
    pub message: String,
    /// The rollout that has failed with it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rollout: Option<OrderId>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct WayBack {
    /// Of the settings to go back to.
    #[serde(skip_serializing_if = "is_default")]
    pub stamp: Option<Stamp>,
    /// Someone else wrote that manifest, so no earlier spec gave it.
    #[serde(skip_serializing_if = "is_default")]
    pub foreign: bool,
    /// The revision that brought the present one.
    pub revision: i64,
    /// The order that brought it.
    pub order: OrderId,
    /// Its rollout.
    #[serde(skip_serializing_if = "is_default")]
    pub rollout: Option<OrderId>,
    /// The node knows that the present one has failed.
    #[serde(skip_serializing_if = "is_default")]
    pub due: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Preflight {
    pub stamp: Stamp,
    pub verdict: Verdict,
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Verdict {
    Running,
    Passed,
    Failed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Original {
    pub path: String,
    /// It is still the last good one.
    pub in_use: bool,
    /// Neither its file nor its pod has the name of ours.
    pub can_wait: bool,
    /// Our pod is waiting beside it, with the same settings.
    pub has_standby: bool,
    /// Its owner has removed or disabled it, and our pod has yet to take over.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_removed: bool,
    /// When it was taken from `kubeadm upgrade`, if that wrote it after the member was adopted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub followed_at: Option<String>,
}

/// The manifest on the node is not the last good one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Drift {
    pub missing: bool,
    /// The image in the edited manifest, if it is newer than the last good one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub newer_image: Option<String>,
}

impl Report {
    /// The failures of whole rollouts that this node has seen.
    pub fn failed_rollouts(&self) -> impl Iterator<Item = (OrderId, i64)> {
        self.failure.iter().chain(&self.relapse).filter_map(|failure| Some((failure.rollout?, failure.revision)))
    }

    pub fn view_of(&self, id: &MemberId) -> Option<&MemberView> {
        self.members.iter().find(|member| member.id == *id)
    }

    pub fn own_view(&self) -> Option<&MemberView> {
        self.view_of(self.member_id.as_ref()?)
    }
}
