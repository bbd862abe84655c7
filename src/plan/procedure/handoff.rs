//! Where a handoff from the legacy layout stands, and what each mode allows.

use super::{Context, Phase, Work, current};
use crate::api::cluster::Ledger;
use crate::api::cluster::Permission;
use crate::api::report::Original;
use crate::ids::NodeName;
use crate::plan::cluster_state::{KnownHealth, NodeState};
use crate::plan::needs::Situation;
use crate::plan::reason::Reason;
use crate::safety::Unsafe;
use crate::settings::config::is_unit;
use crate::settings::spec::{HandoffMode, Spec};

pub const HASTEN: &str = "if that lasts, stop the legacy etcd there, or restart the kubelet";
const NOT_HEALTHY: &str = "the member is not healthy; no node may go until it is";
const UNREPORTED: &str = "some member has not reported; no node may go until all have";

/// The layout that the member was found with, while it still runs from that and someone else wrote it.
pub fn legacy<'a>(state: &NodeState<'a>) -> Option<&'a Original> {
    state.report.original.as_ref().filter(|original| original.in_use && state.report.stamp.is_none())
}

/// The legacy member may run on, but the kubelet can stop it at any moment.
pub fn is_being_taken_over(state: &NodeState<'_>) -> bool {
    legacy(state).is_some_and(|legacy| legacy.is_removed)
}

/// Whether the operator must keep its hands off this member's manifest.
pub fn is_owned_elsewhere(spec: &Spec, state: &NodeState<'_>) -> bool {
    legacy(state).is_some_and(|legacy| spec.handoff.mode == HandoffMode::WaitForLegacy || is_unit(&legacy.path))
}

/// In seconds. A removal stops the member, and that is reported, well within this.
const SHOWS_WITHIN: i64 = 15;

const PHASES: [Phase; 2] = [
    Phase {
        name: "our pod stands by on every node",
        work: Work::OnEveryNode(for_standbys),
        is_done: |it, state| waiting(it, state).is_none_or(|legacy| legacy.has_standby),
    },
    Phase {
        name: "the owner removes the legacy members",
        work: Work::Await(for_the_owner),
        is_done: |it, state| waiting(it, state).is_none(),
    },
];

/// The legacy layout of a member beside which our pod can wait.
fn waiting<'a>(context: &Context<'_>, state: &NodeState<'a>) -> Option<&'a Original> {
    legacy(state).filter(|legacy| legacy.can_wait && is_owned_elsewhere(context.situation.spec, state))
}

/// Why no member is given the target revision yet, if the handoff is why.
pub fn hold(situation: &Situation<'_>, ledger: &Ledger) -> Option<Reason> {
    let (spec, voters) = (situation.spec, || situation.cluster.voters());
    let first = voters().find(|state| is_owned_elsewhere(spec, state))?;
    let (path, context) = (&legacy(first)?.path, &Context { situation, ledger, next: None });
    let why = if spec.handoff.mode == HandoffMode::Takeover {
        format!(
            "systemd runs this member from {path}, and only its owner can stop that; set handoff.mode to WaitForLegacy"
        )
    } else if voters().all(|state| waiting(context, state).is_none()) {
        format!(
            "{path} has the file name or pod name of our own manifest, so the two cannot stand side by side; set handoff.mode to Takeover"
        )
    } else {
        let (phase, behind) = current(&PHASES, context)?;
        let (Work::OnEveryNode(wait) | Work::Await(wait)) = phase.work else { return None };
        return Some(wait(context, &behind));
    };
    Some(Reason::HandoffRefused(first.node.clone(), why))
}

fn is_cordoned(context: &Context<'_>, state: &NodeState<'_>) -> bool {
    context.situation.view.nodes.get(state.node).is_some_and(|node| node.cordoned)
}

/// A cordoned node may be about to reboot, so it is the only one that may go.
fn rank(context: &Context<'_>, state: &NodeState<'_>) -> (bool, bool) {
    (!is_cordoned(context, state), state.is_leader())
}

fn for_standbys(context: &Context<'_>, behind: &[&NodeState<'_>]) -> Reason {
    let lacks_one = |state: &&&NodeState<'_>| waiting(context, state).is_some_and(|legacy| !legacy.has_standby);
    match behind.iter().filter(lacks_one).min_by_key(|state| rank(context, state)) {
        Some(state) => Reason::AwaitingLegacy(
            state.node.clone(),
            "our pod is not in place yet; leave the legacy members as they are".into(),
        ),
        None => for_the_owner(context, behind),
    }
}

fn for_the_owner(context: &Context<'_>, behind: &[&NodeState<'_>]) -> Reason {
    let (node, why) = match (next_to_go(context, behind), &context.ledger.may_go) {
        (Err(wait), _) => wait,
        (Ok((next, _)), Some(last)) if last.node != *next => {
            (&last.node, "making sure that it has not just been removed; no node may go meanwhile".into())
        }
        (Ok((next, path)), _) if is_unit(path) => (next, format!("this node may go next: disable and stop {path}")),
        (Ok((next, path)), _) => (next, format!("this node may go next: remove {path}")),
    };
    Reason::AwaitingLegacy(node.clone(), why)
}

/// The node with its legacy layout's path, or else the node that is waited for and why.
fn next_to_go<'a>(
    context: &Context<'a>,
    behind: &[&'a NodeState<'a>],
) -> Result<(&'a NodeName, &'a str), (&'a NodeName, String)> {
    let (cluster, spec) = (context.situation.cluster, context.situation.spec);
    let next = behind.iter().copied().min_by_key(|state| rank(context, state)).unwrap_or(behind[0]);
    let may_go = |allows_downtime| cluster.may_restart(next.node, |_| None, allows_downtime);
    let cordoned = cluster.voters().find(|state| state.node != next.node && is_cordoned(context, state));
    if let Some(state) = cluster.voters().find(|state| is_being_taken_over(state)) {
        let is_ailing = |other: &&NodeState<'_>| other.node != state.node && other.health != KnownHealth::Healthy;
        return Err(match cluster.voters().find(is_ailing) {
            Some(other) => (other.node, NOT_HEALTHY.into()),
            None if cluster.unreported().is_some() => (state.node, UNREPORTED.into()),
            None => (state.node, format!("our pod is taking over; no node may go until it serves; {HASTEN}")),
        });
    }
    let (node, why) = match (may_go(true), cordoned, legacy(next).filter(|_| cluster.unreported().is_none())) {
        (Err(Unsafe::Unhealthy(node)), ..) => (node, NOT_HEALTHY),
        (_, Some(state), _) => (state.node, "the node is cordoned; no other may go until it is uncordoned"),
        (.., None) => (next.node, UNREPORTED),
        (.., Some(legacy)) if may_go(spec.rollout.allow_downtime).is_ok() => return Ok((next.node, &legacy.path)),
        (.., Some(_)) => (next.node, "its switch would stop the cluster; set rollout.allowDowntime to accept that"),
    };
    Err((node, why.into()))
}

/// Passes the permission to go on to another node only once reports would show that the last one has used it.
pub fn permission(situation: &Situation<'_>, ledger: &Ledger) -> Option<Permission> {
    let (view, context) = (situation.view, &Context { situation, ledger, next: None });
    let behind = current(&PHASES, context).filter(|(phase, _)| matches!(phase.work, Work::Await(_)));
    let next = behind.and_then(|(_, behind)| next_to_go(context, &behind).ok()).map(|(node, _)| node);
    let is_open = |last: &&Permission| {
        let waits = situation.cluster.state(&last.node.0).is_some_and(|state| waiting(context, state).is_some());
        waits && Some(&last.node) != next && last.ended.as_ref().is_none_or(|ended| view.age(ended) < SHOWS_WITHIN)
    };
    match ledger.may_go.as_ref().filter(is_open) {
        Some(last) => Some(Permission { ended: last.ended.clone().or_else(|| Some(view.now.clone())), ..last.clone() }),
        None => next.map(|node| Permission { node: node.clone(), ended: None }),
    }
}
