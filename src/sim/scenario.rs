//! A scenario file: a cluster, what is done to it, and what should come of that.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::layout::Layout;
use super::pod::Flaw;
use crate::ids::NodeName;
use crate::settings::spec::Spec;
use crate::settings::text::TextMap;
use crate::settings::validate::keyed_args;
use crate::settings::version::Version;
use crate::settings::yaml;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Scenario {
    /// The seed picks the cluster, the changes and the faults.
    pub(super) random: bool,
    pub(super) cluster: Cluster,
    pub(super) changes: Vec<Event<Change>>,
    pub(super) faults: Vec<Event<Fault>>,
    pub(super) expect: Expectations,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Cluster {
    /// The nodes are cp1, cp2 and so on. cp1 leads at first.
    pub members: usize,
    pub version: String,
    /// Of cp1, cp2 and so on. The last one stands for the remaining nodes too.
    pub layouts: Vec<Layout>,
    pub spec: Spec,
    /// The story begins once `spec` has been rolled out. Otherwise it begins as the EtcdCluster is created.
    pub adopted: bool,
}

impl Default for Cluster {
    fn default() -> Self {
        Self { members: 3, version: "3.5.16".into(), layouts: Vec::new(), spec: Spec::default(), adopted: true }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, bound = "T: Deserialize<'de>")]
pub struct Event<T> {
    /// In seconds. With `when`, the earliest time.
    #[serde(default)]
    pub at: u32,
    pub when: Option<Moment>,
    /// Left out, it is the node whose step `when` waited for, or else cp1.
    pub node: Option<NodeName>,
    /// For how many seconds a fault lasts.
    #[serde(rename = "for")]
    pub lasts: Option<u32>,
    #[serde(rename = "do")]
    pub what: T,
}

/// A point that a step on some node has reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Moment {
    Waiting,
    Claimed,
    Retiring,
    Gating,
    Undoing,
    /// The undo has come to its gate.
    GatingTheUndo,
    /// Any part of a restore, a recovery or a replacement.
    Rebuilding,
    /// The node has been added as a learner.
    Learning,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum Change {
    /// Replaces the whole spec.
    Apply(Box<Spec>),
    Pause,
    Resume,
    Restart,
    Undo,
    Repair(TextMap),
    RepairUndo,
    Defrag,
    MemberStop,
    /// Without `--allow-downtime`, however few the members are.
    PlainMemberStop,
    MemberStart,
    /// From now on, the legacy members' owner removes each one when the status says that it may go.
    RemoveLegacy,
    RestoreLegacy,
    KubeadmJoin,
    BackupSave,
    /// `defrag`, through the API.
    DefragAll,
    MemberReplace,
    MemberReplaceLocal,
    MemberRemove,
    DeleteNode,
    StopForRestore,
    /// From the newest backup.
    Restore(RestoreOptions),
    Recover(RestoreOptions),
    /// `rollout downgrade`, to this version.
    Downgrade(String),
    RenewCa,
    RotateCa,
    DropOldCa,
    /// The node gets its other address too, and its member is moved there.
    MemberMove,
    MemberMoveLocal,
    /// `--cancel`, for the procedure that is under way.
    Cancel,
}

/// The options of `restore` and `recover`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct RestoreOptions {
    pub gone: Vec<String>,
    pub image: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum Fault {
    CrashOperator,
    CrashAgent,
    CrashKeeper,
    /// Whichever of our processes makes the write with this number dies right after it.
    CrashAfterWrite(u32),
    /// The same, but the writer's node goes down with it.
    RebootAfterWrite(u32),
    Reboot,
    PowerCut,
    Partition,
    KillEtcd,
    SlowStart,
    BadRevision(Flaw),
    LeaderChange,
    StaleEvents,
    RepeatedEvents,
    DroppedEvents,
    TimedOutWrites,
    TwoOperators,
    FullDisk,
    LostDisk,
    TornJournal,
    StopKubelet,
    EditManifest,
    BreakManifest,
    RemoveManifest,
    NoSpace,
    NoDetour,
    DetourPeerFails,
    /// Someone cordons the node, evicts its guard, reboots it and uncordons it.
    Drain,
    StuckTenant,
    LegacyReturns,
    KubeadmUpgrade,
    FailingBackups,
    /// Every database is mostly unused space.
    Fragmentation,
    /// The data is gone for good.
    WipeDisk,
    /// The node is off for good.
    LoseNode,
    RefusedWrites(Refused),
    /// Half of what the keeper does to manifests and to etcd fails.
    FailingEffects,
    HungJobs,
    StuckKubelet,
    SlowDisk,
    /// Every agent restarts, as another build of etcd-warden.
    NewBuild,
    /// The CA has only this many seconds left.
    CaEndsIn(u32),
    LoseCaKey,
    /// The node has its other address in place of its own.
    Readdress,
}

/// What the API server does not let the operator write.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Refused {
    Status,
    Revisions,
    Guards,
    Nodes,
}

/// How things stand once nothing more happens by itself.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Expectations {
    /// The reason of the condition Progressing.
    pub reason: Option<String>,
    /// Part of its message.
    pub message: Option<String>,
    /// What every member runs.
    pub version: Option<String>,
    /// How many members serve.
    pub healthy: Option<usize>,
    /// How many manifests we installed on each node that is named.
    pub installs: BTreeMap<NodeName, u32>,
    /// The fewest members that may be up at any moment.
    pub min_up: Option<usize>,
    /// How often we set data aside on each node that is named.
    pub set_aside: BTreeMap<NodeName, u32>,
    /// How many clusters were created.
    pub restores: Option<usize>,
    /// Part of the message with which the last procedure ended.
    pub procedure: Option<String>,
    /// How many CAs every file and every process trusts, each for more than a year.
    pub cas: Option<usize>,
    /// Whether every certificate is from another CA than at first.
    pub rotated: Option<bool>,
    /// The nodes whose member is listed at its second address, and listens only there.
    pub moved: Option<Vec<NodeName>>,
    pub max_leader_changes: Option<u32>,
    /// The longest that any API server may be without its etcd.
    pub max_api_stall_seconds: Option<u32>,
}

pub fn node_name(index: usize) -> NodeName {
    NodeName(format!("cp{}", index + 1))
}

pub fn node_index(name: &NodeName) -> usize {
    name.0.trim_start_matches("cp").parse::<usize>().map_or(0, |number| number.saturating_sub(1))
}

pub fn image_of(version: &str) -> String {
    format!("registry.k8s.io/etcd:{version}-0")
}

impl Scenario {
    /// Errors name the field.
    pub fn parse(text: &str) -> Result<Self, String> {
        let scenario: Self = yaml::parse(text)?;
        scenario.validate()?;
        Ok(scenario)
    }

    fn validate(&self) -> Result<(), String> {
        let members = self.cluster.members;
        if !(1..=7).contains(&members) {
            return Err(format!("cluster.members: it is {members}; write a number from 1 to 7"));
        }
        self.cluster.version.parse::<Version>().map_err(|why| format!("cluster.version: {why}"))?;
        Version::of_image(&image_of(&self.cluster.version)).map_err(|why| format!("cluster.version: {why}"))?;
        if self.cluster.layouts.len() > members {
            return Err(format!("cluster.layouts: there are only {members} member(s); list no more than that"));
        }
        let has_story = self.cluster != Cluster::default() || !self.changes.is_empty() || !self.faults.is_empty();
        if self.random && (has_story || self.expect != Expectations::default()) {
            return Err("random: the seed picks everything; take the other fields out".into());
        }
        let check_node = |field: String, node: Option<&NodeName>| match node {
            Some(node) if (0..members).all(|index| node_name(index) != *node) => {
                Err(format!("{field}: there is no node {node}; the nodes are cp1 to cp{members}"))
            }
            Some(_) | None => Ok(()),
        };
        for (index, change) in self.changes.iter().enumerate() {
            check_node(format!("changes[{index}].node"), change.node.as_ref())?;
            if change.lasts.is_some() {
                return Err(format!("changes[{index}].for: only a fault lasts; take it out"));
            }
            if let Change::Downgrade(version) = &change.what {
                version.parse::<Version>().map_err(|why| format!("changes[{index}].do.downgrade: {why}"))?;
            }
            if let Change::Repair(flags) = &change.what {
                keyed_args(&format!("changes[{index}].do.repair"), flags).map_err(|invalid| invalid.to_string())?;
            }
        }
        for (index, fault) in self.faults.iter().enumerate() {
            check_node(format!("faults[{index}].node"), fault.node.as_ref())?;
        }
        self.expect.set_aside.keys().try_for_each(|node| check_node("expect.setAside".into(), Some(node)))?;
        self.expect.installs.keys().try_for_each(|node| check_node("expect.installs".into(), Some(node)))
    }
}
