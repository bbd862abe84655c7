//! The planner: a pure function from what the API holds to the operator's next write.
//!
//! Every order is first entered in the ledger, which is part of the EtcdCluster's status and is changed only
//! by compare-and-swap. An operator with a stale view therefore fails before it has ordered anything.

mod attention;
mod backups;
mod bake;
mod budget;
mod change_log;
mod choose;
mod cluster_state;
mod deliver;
mod drills;
pub mod events;
pub mod forecast;
mod history;
pub mod kubeadm;
mod last_backup;
mod ledger;
mod needs;
mod node_jobs;
mod procedure;
pub mod reason;
pub mod refusals;
mod rollback;
mod status;
pub mod targets;
mod tasks;
mod upkeep;
pub mod window;

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use self::budget::Budget;
use self::cluster_state::ClusterState;
use self::kubeadm::KubeadmConfig;
use self::reason::{Reason, Stage};
use self::refusals::Refusal;
use self::targets::Targets;
use self::tasks::Tasks;
use crate::api::cluster::{Ledger, Status, Steering};
use crate::api::member::EtcdMemberSpec;
use crate::api::report::Report;
use crate::api::revision::Revision;
use crate::api::task::{EtcdTaskSpec, Job, TaskStatus};
use crate::ids::NodeName;
use crate::settings::Invalid;
use crate::settings::salvage::Typo;
use crate::settings::spec::Spec;
use crate::settings::upkeep::Backup;

/// What the operator has read from the API.
#[derive(Clone, Debug)]
pub struct View {
    pub generation: i64,
    /// Normalized.
    pub spec: Result<Spec, Invalid>,
    /// With one, `spec` has at most the sections that shape no manifest.
    pub typo: Option<Typo>,
    pub steering: Steering,
    pub change_cause: Option<String>,
    pub status: Status,
    /// The control-plane nodes.
    pub nodes: BTreeMap<NodeName, NodeView>,
    pub members: BTreeMap<NodeName, MemberView>,
    /// The number of each stored revision, by name.
    pub revisions: BTreeMap<String, i64>,
    /// Those whose content is not what their name promises. Once one is gone, it is saved again if it is needed.
    pub damaged_revisions: Vec<String>,
    pub tasks: BTreeMap<String, TaskView>,
    pub guards: BTreeMap<NodeName, Guard>,
    pub budget: Option<BudgetView>,
    pub kubeadm: Option<KubeadmConfig>,
    /// The writes that the API server keeps refusing, by `Action::object`.
    pub refusals: BTreeMap<String, Refusal>,
    /// In RFC 3339. It dates conditions, and times drains and tasks.
    pub now: String,
}

impl View {
    /// A spec that cannot be read releases nothing.
    fn is_managed(&self) -> bool {
        self.spec.as_ref().ok().is_none_or(Spec::is_managed)
    }

    /// A cluster with this spec and nothing else yet.
    pub fn of(spec: Spec) -> Self {
        Self {
            generation: 0,
            spec: Ok(spec),
            typo: None,
            steering: Steering::default(),
            change_cause: None,
            status: Status::default(),
            nodes: BTreeMap::new(),
            members: BTreeMap::new(),
            revisions: BTreeMap::new(),
            damaged_revisions: Vec::new(),
            tasks: BTreeMap::new(),
            guards: BTreeMap::new(),
            budget: None,
            kubeadm: None,
            refusals: BTreeMap::new(),
            now: String::new(),
        }
    }

    /// `spec.backup`, or while that cannot be read the last one that could.
    pub fn backup(&self) -> Option<&Backup> {
        let own = match &self.typo {
            Some(typo) => typo.backup.as_ref(),
            None => self.spec.as_ref().ok().map(|spec| &spec.backup),
        };
        own.or(self.status.backup.settings.as_ref())
    }

    fn seconds(&self) -> i64 {
        crate::api::seconds(&self.now).unwrap_or(0)
    }

    /// The seconds since a time in RFC 3339.
    fn age(&self, time: &str) -> i64 {
        self.seconds() - crate::api::seconds(time).unwrap_or(0)
    }

    fn is_ready(&self, node: &NodeName) -> bool {
        self.nodes.get(node).is_some_and(|node| node.ready)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct TaskView {
    pub uid: String,
    pub created: String,
    pub spec: EtcdTaskSpec,
    pub status: TaskStatus,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeView {
    pub ready: bool,
    /// Images that the kubelet cannot pull for preflight, with its reason.
    pub pull_errors: BTreeMap<String, String>,
    pub cordoned: bool,
    pub cordoned_by_us: bool,
    /// Cluster API manages the node, and so its membership.
    pub has_machine: bool,
    /// The pods that the latest round of a drain left, if one was made just now for the present order.
    pub undrained: Option<Vec<String>>,
    /// The seconds since this operator's first round. No wait before that counts against the pods.
    pub drained_for: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guard {
    Absent,
    Ready,
    NotReady,
    /// It has been evicted or deleted, and no longer counts for the budget.
    Leaving,
    /// Its node shut down under it, and it will not run again.
    Ended,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BudgetView {
    pub min_available: u32,
    /// Its status is current, and has room for an eviction.
    pub allows_one: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct MemberView {
    pub spec: EtcdMemberSpec,
    pub report: Option<Report>,
    /// Set once the agent's Lease has lapsed, to when it was last renewed.
    pub silent_since: Option<String>,
}

/// One write to the API.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    SaveRevision {
        revision: Box<Revision>,
        number: i64,
    },
    /// Must fail unless the EtcdCluster is still as it was viewed.
    WriteStatus(Box<Status>),
    CreateMember(NodeName),
    /// Must fail unless the EtcdMember is still as it was viewed.
    WriteMember(NodeName, Box<EtcdMemberSpec>),
    DeleteMember(NodeName),
    PruneRevision(String),
    /// `None` deletes the PodDisruptionBudget.
    SetBudget(Option<u32>),
    /// Must do nothing if the node turns out to be cordoned.
    CreateGuard(NodeName),
    DeleteGuard(NodeName),
    /// Through the Eviction API, which the budget may refuse.
    EvictGuard(NodeName),
    Cordon(NodeName),
    Uncordon(NodeName),
    /// One round of evictions.
    Drain(NodeName),
    WriteKubeadmConfig(KubeadmConfig),
    /// Must fail if a task of this name exists.
    CreateTask(String, EtcdTaskSpec),
    /// Must fail unless the EtcdTask is still as it was viewed.
    WriteTask(String, Box<TaskStatus>),
    DeleteTask(String),
}

/// The next write, or `None` when the API is as it should be. `targets` must be `Targets::of(view)`; it is
/// passed in because it is the costly part and changes rarely.
pub fn plan(view: &View, targets: &Targets) -> Option<Action> {
    if let Some(prune) = view.damaged_revisions.first().cloned().map(Action::PruneRevision).filter(|it| view.may(it)) {
        return Some(prune);
    }
    let wanted =
        targets.revision.as_ref().ok().map(|revision| (revision, view.revisions.get(&revision.name()).copied()));
    let Some((revision, None)) = wanted else {
        return plan_towards(
            view,
            targets,
            wanted.and_then(|(_, number)| number).or(view.status.target_revision),
            None,
        );
    };
    let number = view.revisions.values().chain(&view.status.target_revision).max().map_or(1, |newest| newest + 1);
    let save = Action::SaveRevision { revision: Box::new(revision.clone()), number };
    if view.may(&save) {
        return Some(save);
    }
    // Like a spec with a mistake, a revision that is not stored goes to no member, and holds up nothing else.
    let unsaved = Targets { revision: Err(Invalid::new("spec", "it is not stored")), nodes: BTreeMap::new() };
    plan_towards(view, &unsaved, view.status.target_revision, view.refusal_of(&save.object()))
}

fn plan_towards(view: &View, targets: &Targets, revision: Option<i64>, unsaved: Option<String>) -> Option<Action> {
    let may = |action: &Action| view.may(action);
    let mut ledger = ledger::settle(view, targets, revision);
    let cluster = ClusterState::take(view, targets, &ledger);
    let budget = Budget { view, cluster: &cluster };
    if let Some(action) = budget.tighten().filter(may) {
        return Some(action);
    }
    upkeep::note_the_fallen(view, &cluster, &mut ledger);
    bake::tend(view, &cluster, &mut ledger, revision);
    let mut outlook = choose::choose(&budget, &mut ledger, revision);
    if let Some(why) = unsaved.filter(|_| matches!(outlook.reason, Reason::InvalidSpec(_))) {
        outlook.reason = Reason::WriteRefused(why);
    }
    let tasks = Tasks { view, cluster: &cluster, ledger: &view.status.ledger };
    let status = status::summarize(view, &cluster, ledger, revision, &outlook);
    // Orders that the ledger already holds go out first: a changing report must not keep them waiting.
    let is_entered = status.ledger == view.status.ledger;
    if let Some(delivery) = is_entered.then(|| deliver::next(&budget, revision, &outlook)).flatten() {
        return Some(delivery);
    }
    let on_tasks = || tasks.advance(Some(&outlook)).or_else(|| backups::due(&tasks, &outlook).filter(may));
    let on_kubeadm = |status| kubeadm::next(view, &cluster, status).map(Action::WriteKubeadmConfig).filter(may);
    if status != view.status {
        // After a restore, the stored ledger cannot tell which tasks came out of the backup. A backup does no harm either way.
        let is_same_epoch = status.ledger.last.epoch == view.status.ledger.last.epoch;
        let without_status = || {
            deliver::node_jobs(&tasks)
                .or_else(on_tasks)
                .or_else(|| budget.upkeep(&view.status.ledger))
                .or_else(|| tasks.prune().filter(may))
        };
        let only_backups = || {
            let mut view = view.clone();
            view.tasks.retain(|_, task| task.spec.action == Job::Backup);
            let ledger = &Ledger { restored: true, ..view.status.ledger.clone() };
            let tasks = &Tasks { view: &view, cluster: &cluster, ledger };
            deliver::node_jobs(tasks)
                .or_else(|| tasks.advance(None))
                .or_else(|| backups::due(tasks, &outlook).filter(may))
        };
        // Whoever waits for the end of a rollout may start kubeadm at once. That write may hang, so tasks go first.
        let is_ending = outlook.reason.stage() == Stage::Done
            && status.condition("Progressing") != view.status.condition("Progressing");
        if let Some(write) = is_ending.then(|| on_kubeadm(&status)).flatten() {
            return is_same_epoch.then(without_status).flatten().or(Some(write));
        }
        let write = Some(Action::WriteStatus(Box::new(status))).filter(may);
        return write.or_else(|| if is_same_epoch { without_status() } else { only_backups() });
    }
    // `release` ends when the EtcdMembers have gone, so kubeadm's configuration is given back before.
    on_tasks()
        .or_else(|| on_kubeadm(&view.status))
        .or_else(|| enrol(view, &cluster))
        .or_else(|| budget.upkeep(&view.status.ledger))
        .or_else(|| prune(view).filter(may))
        .or_else(|| upkeep::due(&tasks, &outlook.reason).filter(may))
        .or_else(|| drills::due(&tasks).filter(may))
        .or_else(|| tasks.prune().filter(may))
}

/// The one write that a replica without the Lease makes: the holder may be on the node that has just died.
pub fn plan_standing_by(view: &View, targets: &Targets) -> Option<Action> {
    Budget { view, cluster: &ClusterState::take(view, targets, &view.status.ledger) }
        .tighten()
        .filter(|action| view.may(action))
}

/// With no EtcdCluster: the next write that undoes what a deleted one has left.
pub fn leftovers(view: &View) -> Option<Action> {
    let cordoned =
        view.nodes.iter().filter(|(_, node)| node.cordoned_by_us).map(|(name, _)| Action::Uncordon(name.clone()));
    let config = view.kubeadm.as_ref().filter(|_| !view.nodes.values().any(|node| node.has_machine));
    let given_back = config.and_then(|config| config.given_back().filter(|next| config.describe(next).is_some()));
    cordoned.chain(given_back.map(Action::WriteKubeadmConfig)).find(|action| view.may(action))
}

/// Each control-plane node has an EtcdMember while the cluster is managed. Its agent installs the keeper for it.
fn enrol(view: &View, cluster: &ClusterState<'_>) -> Option<Action> {
    let may = |action: &Action| view.may(action);
    if !view.is_managed() {
        let is_idle = |node: &&NodeName| !view.status.ledger.open.contains_key(*node);
        return view.members.keys().filter(is_idle).cloned().map(Action::DeleteMember).find(may);
    }
    let missing = view.nodes.keys().filter(|node| !view.members.contains_key(*node));
    let left = cluster.nodes.iter().filter(|state| !view.nodes.contains_key(state.node) && !state.is_voter);
    missing
        .cloned()
        .map(Action::CreateMember)
        .chain(left.map(|state| Action::DeleteMember(state.node.clone())))
        .find(may)
}

fn prune(view: &View) -> Option<Action> {
    let status = &view.status;
    let limit = view.spec.as_ref().ok()?.history_limit();
    let running = status.members.iter().map(|member| member.revision);
    let in_use: BTreeSet<_> = running.chain([status.current_revision, status.target_revision]).flatten().collect();
    let unused = view.revisions.iter().filter(|(_, number)| !in_use.contains(number));
    let oldest = unused.min_by_key(|(_, number)| (Some(**number) == status.previous_revision, **number))?;
    (view.revisions.len() > limit).then(|| Action::PruneRevision(oldest.0.clone()))
}
