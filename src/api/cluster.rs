//! EtcdCluster: what the user wants, and how far that has got.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::backup::KitState;
use super::change_log::LogStatus;
use super::drill::Drill;
use super::freshness::Silence;
use super::member::{OrderId, Verb};
use super::procedure::Procedure;
use super::report::Database;
use super::task::Outcome;
use crate::code::{Code, Notice};
use crate::ids::{ClusterId, MemberId, NodeName, Stamp, is_default};
use crate::settings::spec::Spec;
use crate::settings::upkeep::Backup;
use crate::settings::{Invalid, yaml};

pub const NAME: &str = "cluster";
pub const API_VERSION: &str = "etcd-warden.io/v1alpha1";
pub const KIND: &str = "EtcdCluster";
/// Of a condition, a member's health or its role.
pub const UNKNOWN: &str = "Unknown";
pub const CHANGE_CAUSE_ANNOTATION: &str = "kubernetes.io/change-cause";
/// `rollout pause` and `restart` use annotations, so that a spec kept in Git does not undo them.
pub const PAUSED_ANNOTATION: &str = "etcd-warden.io/paused";
pub const RESTART_ANNOTATION: &str = "etcd-warden.io/restarted-at";
/// The epoch in which someone confirmed that a restored spec is still what they want.
pub const RESUMED_ANNOTATION: &str = "etcd-warden.io/resumed-epoch";
/// Set by `release --restore-legacy` while the original manifests roll back in.
pub const RESTORE_LEGACY_ANNOTATION: &str = "etcd-warden.io/restore-legacy";

/// Set by `--cancel` to the uid of the task whose procedure is to be called off.
pub const CALLED_OFF_ANNOTATION: &str = "etcd-warden.io/called-off";

/// What the `rollout` commands ask for through annotations.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Steering {
    #[serde(skip_serializing_if = "is_default")]
    pub paused: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub restarted_at: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub resumed_epoch: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub restore_legacy: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub called_off: Option<String>,
}

impl Steering {
    pub fn of(annotations: &BTreeMap<String, String>) -> Self {
        Self {
            paused: annotations.get(PAUSED_ANNOTATION).is_some_and(|value| value != "false"),
            restore_legacy: annotations.get(RESTORE_LEGACY_ANNOTATION).is_some_and(|value| value == "true"),
            called_off: annotations.get(CALLED_OFF_ANNOTATION).cloned(),
            restarted_at: annotations.get(RESTART_ANNOTATION).cloned(),
            resumed_epoch: annotations.get(RESUMED_ANNOTATION).and_then(|epoch| epoch.parse().ok()),
        }
    }
}

/// The etcd cluster as it should be. Every field is optional: an empty spec adopts the cluster as it is.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(group = "etcd-warden.io", version = "v1alpha1", kind = "EtcdCluster", status = "Status")]
#[kube(doc = "The etcd of this Kubernetes cluster. Whoever can edit it is root on the control plane.")]
pub struct EtcdClusterSpec {
    #[serde(flatten)]
    spec: Spec,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    /// The generation that the conditions speak of; -1 until the operator has seen one.
    pub observed_generation: i64,
    /// The annotations that the conditions speak of, since a change to those raises no generation.
    #[serde(skip_serializing_if = "is_default")]
    pub observed_annotations: Steering,
    /// The revision that every member last ran.
    #[serde(skip_serializing_if = "is_default")]
    pub current_revision: Option<i64>,
    /// The revision of the spec.
    #[serde(skip_serializing_if = "is_default")]
    pub target_revision: Option<i64>,
    /// What every member ran before `currentRevision`.
    #[serde(skip_serializing_if = "is_default")]
    pub previous_revision: Option<i64>,
    /// How many voters are healthy, as in `3/3`.
    #[serde(skip_serializing_if = "is_default")]
    pub healthy: String,
    /// How many voters run the target revision.
    #[serde(skip_serializing_if = "is_default")]
    pub updated: String,
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    #[serde(skip_serializing_if = "is_default")]
    pub members: Vec<MemberStatus>,
    /// All that needs someone, of which a condition can name only the first.
    #[serde(skip_serializing_if = "is_default")]
    pub warnings: Vec<Notice>,
    /// Since when `Progressing` has told of the same wait. Advice is added once that is long.
    #[serde(skip_serializing_if = "is_default")]
    pub waiting_since: Option<String>,
    /// What became of the stored revisions.
    #[serde(skip_serializing_if = "is_default")]
    pub history: Vec<RevisionStatus>,
    /// The annotation `kubernetes.io/change-cause` as it was last seen.
    #[serde(skip_serializing_if = "is_default")]
    pub change_cause: Option<String>,
    /// How backups stand.
    #[serde(skip_serializing_if = "is_default")]
    pub backup: BackupStatus,
    /// When `spec.window` is open: this time, or else next time.
    #[serde(skip_serializing_if = "is_default")]
    pub window: Option<Span>,
    /// The operator's own record of orders. It is changed only by compare-and-swap.
    #[serde(skip_serializing_if = "is_default")]
    pub ledger: Ledger,
}

impl Default for Status {
    fn default() -> Self {
        Self {
            observed_generation: -1,
            observed_annotations: Steering::default(),
            current_revision: None,
            target_revision: None,
            previous_revision: None,
            healthy: String::new(),
            updated: String::new(),
            conditions: Vec::new(),
            members: Vec::new(),
            warnings: Vec::new(),
            waiting_since: None,
            history: Vec::new(),
            change_cause: None,
            backup: BackupStatus::default(),
            window: None,
            ledger: Ledger::default(),
        }
    }
}

impl Status {
    /// The revision that `rollout undo` goes back to.
    pub fn undo_target(&self) -> Option<i64> {
        let is_complete = self.current_revision == self.target_revision && !self.is("Stalled");
        if is_complete { self.previous_revision } else { self.current_revision }
    }

    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }

    pub fn is(&self, kind: &str) -> bool {
        self.condition(kind).is_some_and(|condition| condition.status == "True")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    #[schemars(with = "String")]
    pub reason: Code,
    pub message: String,
    pub observed_generation: i64,
    pub last_transition_time: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct MemberStatus {
    pub node: NodeName,
    #[serde(skip_serializing_if = "is_default")]
    pub id: Option<MemberId>,
    /// Leader, Follower, Learner, None or Unknown.
    pub role: String,
    /// Healthy, Broken or Unknown.
    pub health: String,
    #[serde(skip_serializing_if = "is_default")]
    pub version: Option<String>,
    /// Unset while the member still runs the manifest that it was found with.
    #[serde(skip_serializing_if = "is_default")]
    pub revision: Option<i64>,
    /// Whatever else is worth knowing about this member now.
    #[serde(skip_serializing_if = "is_default")]
    pub notes: Vec<String>,
    /// When the first of its certificates ends.
    #[serde(skip_serializing_if = "is_default")]
    pub certificates_expire: Option<String>,
    /// Its database, in bytes.
    #[serde(skip_serializing_if = "is_default")]
    pub database: Option<Database>,
    /// Set while nothing fresh is known of it.
    #[serde(skip_serializing_if = "is_default")]
    pub silent: Option<Silence>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RevisionStatus {
    pub number: i64,
    pub outcome: RevisionOutcome,
    /// From the annotation `kubernetes.io/change-cause`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cause: Option<String>,
}

/// `Complete` has run on every member, and `Unfinished` has not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RevisionOutcome {
    Unfinished,
    Complete,
    Failed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct BackupStatus {
    /// When the newest backup that is known to exist was taken, not counting those before adoption or upgrades.
    #[serde(skip_serializing_if = "is_default")]
    pub last_success: Option<String>,
    /// The node or the bucket that has it.
    #[serde(skip_serializing_if = "is_default")]
    pub last_place: Option<String>,
    /// Since when the schedule has been owed a backup.
    #[serde(skip_serializing_if = "is_default")]
    pub due_since: Option<String>,
    /// Why the latest backup failed, if it did.
    #[serde(skip_serializing_if = "is_default")]
    pub failure: Option<String>,
    /// The last `spec.backup` that could be read. The schedule goes on with it.
    #[serde(skip_serializing_if = "is_default")]
    pub settings: Option<Backup>,
    /// What a task last saw in the bucket.
    #[serde(skip_serializing_if = "is_default")]
    pub in_bucket: Option<Sighting>,
    /// The newest backup on a node. If that node goes, another is taken.
    #[serde(skip_serializing_if = "is_default")]
    pub on_node: Option<Sighting>,
    /// What drills have shown.
    #[serde(skip_serializing_if = "is_default")]
    pub drill: DrillStatus,
    /// Set while `backup.changeLog` is on.
    #[serde(skip_serializing_if = "is_default")]
    pub change_log: Option<LogStatus>,
    /// Why the backups could not bring back a control plane whose machines are all lost.
    #[serde(skip_serializing_if = "is_default")]
    pub gaps: Vec<Notice>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct DrillStatus {
    /// The last drill that came to a verdict.
    #[serde(skip_serializing_if = "is_default")]
    pub last: Option<LastDrill>,
    /// When a drill last passed.
    #[serde(skip_serializing_if = "is_default")]
    pub last_passed: Option<String>,
    /// Since when the daily drill has been owed.
    #[serde(skip_serializing_if = "is_default")]
    pub due_since: Option<String>,
    /// Why it could not run.
    #[serde(skip_serializing_if = "is_default")]
    pub obstacle: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LastDrill {
    /// The backup's name.
    pub backup: String,
    /// What the drill found.
    pub record: Drill,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Sighting {
    pub place: String,
    /// When the newest good backup there was taken, if there is one.
    #[serde(skip_serializing_if = "is_default")]
    pub taken_at: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub seen_at: Option<String>,
    /// That backup's kit.
    #[serde(skip_serializing_if = "is_default")]
    pub kit: Option<KitState>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Ledger {
    /// The newest order id that was handed out.
    pub last: OrderId,
    /// The one node that may disturb a healthy member.
    #[serde(skip_serializing_if = "is_default")]
    pub slot: Option<NodeName>,
    /// Orders that their node has not answered yet.
    #[serde(skip_serializing_if = "is_default")]
    pub open: BTreeMap<NodeName, OpenOrder>,
    /// Each node's last answered order. A report from before it is stale.
    #[serde(skip_serializing_if = "is_default")]
    pub answered: BTreeMap<NodeName, Answered>,
    /// Why the target revision failed, by node. It is cleared when the target changes.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "BTreeMap<NodeName, String>")]
    pub failures: BTreeMap<NodeName, Setback>,
    /// Names the rollout of the target revision: the newest order id when that became the target.
    #[serde(skip_serializing_if = "is_default")]
    pub rollout: OrderId,
    /// The newest rollout that has failed. The members that it reached go back.
    #[serde(skip_serializing_if = "is_default")]
    pub failed_rollout: Option<OrderId>,
    /// Its revision, until that is the target anew.
    #[serde(skip_serializing_if = "is_default")]
    pub failed_revision: Option<i64>,
    /// For each node, the order of the last failure after a gate that has been counted.
    #[serde(skip_serializing_if = "is_default")]
    pub relapses: BTreeMap<NodeName, OrderId>,
    /// Digests of the settings that have run here without failing, oldest first. They need no bake.
    #[serde(skip_serializing_if = "is_default")]
    pub proven: Vec<String>,
    /// The first member of a target revision that is not among those.
    #[serde(skip_serializing_if = "is_default")]
    pub bake: Option<Bake>,
    /// A node had taken an order that this record did not know of, so the API was restored from a backup.
    #[serde(skip_serializing_if = "is_default")]
    pub restored: bool,
    /// When that was noticed. Tasks from before then came out of the backup.
    #[serde(skip_serializing_if = "is_default")]
    pub restored_at: Option<String>,
    /// The cluster that the last known restore created.
    #[serde(skip_serializing_if = "is_default", rename = "founded")]
    pub created_cluster: Option<ClusterId>,
    /// The cluster that the members were first seen in. It tells of a restore that has left no record.
    #[serde(skip_serializing_if = "is_default")]
    pub cluster: Option<ClusterId>,
    /// The versions to which a change is under way that began behind a snapshot.
    #[serde(skip_serializing_if = "is_default")]
    pub snapshot_for: Option<String>,
    /// Some step has waited for a snapshot, so adoption needs no other.
    #[serde(skip_serializing_if = "is_default")]
    pub has_snapshot: bool,
    /// For `autoRepair`: since when a majority has seen each member down.
    #[serde(skip_serializing_if = "is_default")]
    pub down_since: BTreeMap<MemberId, String>,
    /// In a handoff, the node whose legacy member the status last allowed to go.
    #[serde(skip_serializing_if = "is_default")]
    pub may_go: Option<Permission>,
    /// The procedure that a task has begun.
    #[serde(skip_serializing_if = "is_default")]
    pub procedure: Option<Procedure>,
    /// How the last one ended, or why it was refused.
    #[serde(skip_serializing_if = "is_default")]
    pub concluded: Option<Outcome>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Span {
    pub open: bool,
    pub opens_at: String,
    pub closes_at: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Permission {
    pub node: NodeName,
    /// When the status stopped saying so.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ended: Option<String>,
}

/// Why the target revision has stopped on a node. It is stored as its sentence, which only `from` reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(from = "String", into = "String")]
pub enum Setback {
    #[error("{0}")]
    Step(String),
    #[error("the drain did not finish {0}")]
    Drain(String),
    #[error("another member's keeper says that the revision has failed there")]
    Hearsay,
}

impl Setback {
    pub fn is_drain(&self) -> bool {
        matches!(self, Self::Drain(_))
    }
}

impl From<String> for Setback {
    fn from(text: String) -> Self {
        match text.strip_prefix(&Self::Drain(String::new()).to_string()) {
            Some(rest) => Self::Drain(rest.into()),
            None if text == Self::Hearsay.to_string() => Self::Hearsay,
            None => Self::Step(text),
        }
    }
}

impl From<Setback> for String {
    fn from(setback: Setback) -> Self {
        setback.to_string()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Bake {
    pub node: NodeName,
    /// Since when it has been healthy without a break.
    #[serde(default, skip_serializing_if = "is_default")]
    pub since: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Answered {
    pub order: OrderId,
    /// It tells a stale report from that of a keeper with a new journal.
    #[serde(default, skip_serializing_if = "is_default")]
    pub adoption: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OpenOrder {
    pub id: OrderId,
    pub verb: Verb,
    #[serde(default, skip_serializing_if = "is_default")]
    pub stamp: Option<Stamp>,
    #[serde(default, skip_serializing_if = "is_default", rename = "mend")]
    pub fix: bool,

    /// The uid of the task that it is for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub task: Option<String>,
    /// When the window that it depends on closes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub until: Option<String>,
}

/// An EtcdCluster as a user writes it in a file.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Document {
    pub api_version: String,
    pub kind: String,
    #[serde(default)]
    pub metadata: Metadata,
    #[serde(default)]
    pub spec: Option<Spec>,
    #[serde(default, skip_serializing, rename = "status")]
    _status: Option<IgnoredAny>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub annotations: BTreeMap<String, String>,
    #[serde(flatten, skip_serializing)]
    _rest: BTreeMap<String, IgnoredAny>,
}

impl Document {
    pub fn new(spec: Spec) -> Self {
        let metadata = Metadata { name: NAME.into(), ..Metadata::default() };
        Self { api_version: API_VERSION.into(), kind: KIND.into(), metadata, spec: Some(spec), _status: None }
    }

    /// Reads a file. Its spec is not normalized yet.
    pub fn parse(text: &str) -> Result<Self, String> {
        let document: Self = yaml::object(text, KIND)?;
        let expected = [
            ("apiVersion", &document.api_version, API_VERSION),
            ("kind", &document.kind, KIND),
            ("metadata.name", &document.metadata.name, NAME),
        ];
        if let Some((field, found, wanted)) = expected.into_iter().find(|(_, found, wanted)| found != wanted) {
            return Err(Invalid::new(field, format!("it is {found:?}; write {wanted}")).to_string());
        }
        Ok(document)
    }
}
