//! Brings each EtcdMember in line with the ledger.

use super::budget::Budget;
use super::choose::Outlook;
use super::cluster_state::{KnownHealth, NodeState};
use super::procedure::ca;
use super::tasks::Tasks;
use super::{Action, backups, change_log, kubeadm};
use crate::api::cluster::OpenOrder;
use crate::api::member::{Directions, EtcdMemberSpec, Order, Terms, Verb};
use crate::ids::MemberId;
use crate::settings::version::Version;

/// The next write: what an order needs first, then the order, then everything else that nodes are told.
pub fn next(budget: &Budget<'_>, revision: Option<i64>, outlook: &Outlook) -> Option<Action> {
    let mut lesser = None;
    let tasks = Tasks { view: budget.view, cluster: budget.cluster, ledger: &budget.view.status.ledger };
    let spec = budget.view.spec.as_ref().ok();
    for state in &budget.cluster.nodes {
        let Some(current) = budget.view.members.get(state.node).map(|member| &member.spec) else { continue };
        let open = budget.view.status.ledger.open.get(state.node);
        let open = open.filter(|open| !budget.is_delivered(state.node, open));
        let order = match open.map(|open| (open, budget.prerequisite(state.node, open))) {
            Some((_, Some(Ok(action)))) if budget.view.may(&action) => return Some(action),
            Some((open, None)) => Some(order(budget, state, open, revision)),
            Some((_, Some(_))) | None => None,
        };
        let is_cordoned = |state: &NodeState<'_>| {
            budget.view.nodes.get(state.node).is_some_and(|node| node.cordoned && !node.cordoned_by_us)
        };
        let rolls_back = outlook.rolls_back.contains(state.node);
        let has_order = order.is_some();
        let wanted = EtcdMemberSpec {
            preflight: state
                .target
                .filter(|_| outlook.preflight.contains(state.node))
                .map(|target| target.config.clone()),
            // Only once the status has stopped telling the legacy member's owner that it may go.
            dismiss_standby: budget.view.status.observed_annotations.restore_legacy,
            order: order.or_else(|| current.order.clone()),
            matched_overrides: state.target.map(|target| target.matched_overrides.clone()).unwrap_or_default(),
            hand_over_to: if is_cordoned(state) { successors(budget, |_| true) } else { Vec::new() },
            join_image: join_image(budget, state).filter(|image| may_have_to_join(state, image)),

            certificates: spec.map(|spec| spec.certificates).or(current.certificates),
            follows_kubeadm: match spec.filter(|_| budget.view.typo.is_none()) {
                Some(spec) => kubeadm::following(budget.view, spec, state.node),
                None => current.follows_kubeadm.clone(),
            },
            allow_downtime: spec.map(|spec| spec.rollout.allow_downtime).or(current.allow_downtime),
            duty: outlook.duties.as_ref().map_or(current.duty.as_ref(), |all| all.get(state.node)).cloned(),
            former_cas: ca::unknown_to(budget.cluster, state),
            rolls_back,
            awaits_drain: rolls_back
                && budget.cluster.voters().any(|other| other.node != state.node && is_cordoned(other)),
            ..with_node_job(&tasks, state, current)
        };
        if let Some(write) = write(&tasks, state, current, wanted) {
            if has_order {
                return Some(write);
            }
            lesser.get_or_insert(write);
        }
    }
    lesser
}

/// The next write that needs no ledger, for while that cannot be written.
pub fn node_jobs(tasks: &Tasks<'_, '_>) -> Option<Action> {
    tasks.cluster.nodes.iter().find_map(|state| {
        let current = &tasks.view.members.get(state.node)?.spec;
        write(tasks, state, current, with_node_job(tasks, state, current))
    })
}

fn with_node_job(tasks: &Tasks<'_, '_>, state: &NodeState<'_>, current: &EtcdMemberSpec) -> EtcdMemberSpec {
    let directory = tasks.view.backup().map(|backup| &backup.directory);
    EtcdMemberSpec {
        node_job: tasks.node_job_for(state),
        backup_directory: directory.or(current.backup_directory.as_ref()).cloned(),
        discard: backups::discard(tasks, state),
        change_log: change_log::order(tasks, state),
        ..current.clone()
    }
}

fn write(
    tasks: &Tasks<'_, '_>,
    state: &NodeState<'_>,
    current: &EtcdMemberSpec,
    wanted: EtcdMemberSpec,
) -> Option<Action> {
    let write = (wanted != *current).then(|| Action::WriteMember(state.node.clone(), Box::new(wanted)));
    write.filter(|write| tasks.view.may(write))
}

fn order(budget: &Budget<'_>, state: &NodeState<'_>, open: &OpenOrder, revision: Option<i64>) -> Order {
    let target = state.target.filter(|target| open.stamp.as_ref() == Some(&target.stamp));
    let status = &budget.view.status;
    let rollout = match open.verb {
        Verb::RollBack => state.report.way_back.as_ref().and_then(|way_back| way_back.rollout),
        // What every member has run already is not taken from them because one node fails on it.
        Verb::Apply if status.current_revision != revision => Some(status.ledger.rollout),
        _ => None,
    };
    Order {
        id: open.id,
        rollout,
        verb: if target.is_some_and(|target| target.is_original) { Verb::RevertToOriginal } else { open.verb },
        config: target.map(|target| target.config.clone()),
        revision: revision.unwrap_or_default(),
        adoption: state.report.adoption.clone(),
        fix: open.fix,
        successors: successors(budget, |state| state.is_updated()),
        terms: budget.view.spec.as_ref().map(|spec| Terms::from(&spec.rollout)).unwrap_or_default(),
        task: open.task.clone(),
        relocation: status.ledger.procedure.as_ref().and_then(|procedure| procedure.relocation(open.verb)),
        until: open.until.clone(),
        directions: (open.verb == Verb::Replace).then(|| directions(budget, state)).flatten(),
    }
}

fn directions(budget: &Budget<'_>, state: &NodeState<'_>) -> Option<Directions> {
    let others = || budget.cluster.healthy().filter(|other| other.node != state.node).map(|other| other.report);
    let urls = others().filter_map(|other| Some((other.member_id.clone()?, other.base.as_ref()?.client_urls.clone())));
    let cluster = others().next()?.cluster_id.clone()?;
    Some(Directions { cluster, client_urls: urls.collect(), image: join_image(budget, state) })
}

/// The API may take no write by the time that a member which is behind has to be replaced.
fn may_have_to_join(state: &NodeState<'_>, image: &str) -> bool {
    let is_behind = state.version().zip(Version::in_tag(image)).is_some_and(|(own, others)| own.minor < others.minor);
    state.is_returning || state.is_wiped() || is_behind
}

/// The node's target image, or else another node's target or present one, if it has the minor that the others run.
fn join_image(budget: &Budget<'_>, state: &NodeState<'_>) -> Option<String> {
    let others = || budget.cluster.healthy().filter(|other| other.node != state.node);
    let minor = others().filter_map(NodeState::version).min()?.minor;
    let targets = state.target.into_iter().chain(others().filter_map(|other| other.target));
    let present = others().filter_map(|other| other.report.image.as_ref());
    let mut images = targets.map(|target| &target.config.image).chain(present);
    images.find(|image| Version::in_tag(image).is_some_and(|it| it.minor == minor)).cloned()
}

/// The members that may take the leadership, updated ones first. A cordoned node may be about to reboot.
fn successors(budget: &Budget<'_>, fits: impl Fn(&NodeState<'_>) -> bool) -> Vec<MemberId> {
    let stays = |state: &&NodeState<'_>| budget.view.nodes.get(state.node).is_some_and(|node| !node.cordoned);
    let mut nodes: Vec<_> = budget
        .cluster
        .voters()
        .filter(stays)
        .filter(|state| fits(state) && state.health != KnownHealth::Broken)
        .collect();
    nodes.sort_by_key(|state| !state.is_updated());
    nodes.into_iter().filter_map(|state| state.report.member_id.clone()).collect()
}
