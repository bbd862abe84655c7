//! What a node says of itself. It holds nothing that changes while all is well, so it is rarely written.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Notice;
use super::member::OrderId;
use crate::ids::{ClusterId, MemberId, Stamp, is_default};
use crate::settings::base::Base;
use crate::settings::flags::Flags;

/// The node's report. Only the node's agent writes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Report {
    /// The agent cannot reach the keeper, so the rest is what it last heard.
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
    /// The revision whose gate the member passed, if its process has died since.
    #[serde(skip_serializing_if = "is_default")]
    pub relapsed: Option<i64>,
    /// The minor of etcd 3 from which there is no way back.
    #[serde(skip_serializing_if = "is_default")]
    pub floor: Option<u32>,
    /// Flags set by `repair`, which hold until the spec matches.
    #[serde(skip_serializing_if = "is_default")]
    pub overrides: Flags,
    /// The member was stopped with `member stop`.
    #[serde(skip_serializing_if = "is_default")]
    pub held: bool,
    /// Why the last step could not send the API server to a peer.
    #[serde(skip_serializing_if = "is_default")]
    pub plain_path: Option<String>,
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
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StepReport {
    /// The manifest has been changed, so the step must be finished or undone.
    pub disturbed: bool,
    pub undoing: bool,
    pub reason: String,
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Original {
    pub path: String,
    /// It is still the last good one.
    pub in_use: bool,
    /// Neither its file nor its pod has the name of ours.
    pub can_wait: bool,
    /// Our pod is waiting beside it, with the same settings.
    pub has_standby: bool,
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
    pub fn view_of(&self, id: &MemberId) -> Option<&MemberView> {
        self.members.iter().find(|member| member.id == *id)
    }

    pub fn own_view(&self) -> Option<&MemberView> {
        self.view_of(self.member_id.as_ref()?)
    }
}
