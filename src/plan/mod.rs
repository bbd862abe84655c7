//! The planner: a pure function from what the API holds to the operator's next write.
//!
//! Every order is first entered in the ledger, which is part of the EtcdCluster's status and is changed only
//! by compare-and-swap. An operator with a stale view therefore fails before it has ordered anything.

mod choose;
mod ledger;
mod needs;
pub mod reason;
mod roll_call;
mod status;
pub mod targets;

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use self::roll_call::RollCall;
use self::targets::Targets;
use crate::api::cluster::{Ledger, Status};
use crate::api::member::{EtcdMemberSpec, Order, Terms};
use crate::api::report::Report;
use crate::api::revision::Revision;
use crate::ids::NodeName;
use crate::settings::Invalid;
use crate::settings::spec::Spec;

/// What the operator has read from the API.
#[derive(Clone, Debug)]
pub struct View {
    pub generation: i64,
    /// Normalized.
    pub spec: Result<Spec, Invalid>,
    /// From the annotations that the `rollout` commands set.
    pub paused: bool,
    pub restarted_at: Option<String>,
    pub resumed_epoch: Option<u32>,
    pub status: Status,
    /// The control-plane nodes.
    pub nodes: BTreeMap<NodeName, NodeView>,
    pub members: BTreeMap<NodeName, MemberView>,
    /// The number of each stored revision, by name.
    pub revisions: BTreeMap<String, i64>,
    /// Used only to date a condition that changes.
    pub now: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeView {
    pub ready: bool,
    /// Images that the kubelet cannot pull for preflight, with its reason.
    pub pull_errors: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct MemberView {
    pub spec: EtcdMemberSpec,
    pub report: Option<Report>,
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
}

/// The next write, or `None` when the API is as it should be. `targets` must be `Targets::of(view)`; it is
/// passed in because it is the costly part and changes rarely.
pub fn plan(view: &View, targets: &Targets) -> Option<Action> {
    let wanted = targets.revision.as_ref().ok();
    let stored = wanted.map(|revision| (revision, view.revisions.get(&revision.name())));
    let target_revision = match stored {
        Some((revision, None)) => {
            let known = view.revisions.values().chain(&view.status.target_revision);
            let number = known.max().map_or(1, |newest| newest + 1);
            return Some(Action::SaveRevision { revision: Box::new(revision.clone()), number });
        }
        Some((_, Some(number))) => Some(*number),
        None => view.status.target_revision,
    };

    let mut ledger = ledger::settle(view, targets, target_revision);
    let roll = RollCall::take(view, targets, &ledger);
    let outlook = choose::choose(view, &roll, &mut ledger, target_revision);
    let status = status::summarize(view, &roll, ledger, target_revision, &outlook);
    // Orders that the ledger already holds go out first: a changing report must not keep them waiting.
    let delivery = || deliver(view, &roll, &status.ledger, target_revision, &outlook.preflight);
    if status.ledger == view.status.ledger
        && let Some(action) = delivery()
    {
        return Some(action);
    }
    if status != view.status {
        return Some(Action::WriteStatus(Box::new(status)));
    }
    enrol(view, &roll).or_else(|| prune(view))
}

fn deliver(
    view: &View,
    roll: &RollCall<'_>,
    ledger: &Ledger,
    revision: Option<i64>,
    preflight: &BTreeSet<NodeName>,
) -> Option<Action> {
    let terms = view.spec.as_ref().map(|spec| Terms::from(&spec.rollout)).unwrap_or_default();
    let mut changes = roll.seats.iter().filter_map(|seat| {
        let current = &view.members.get(seat.node)?.spec;
        let grant =
            ledger.open.get(seat.node).filter(|grant| current.order.as_ref().is_none_or(|order| order.id < grant.id));
        let order = grant.map(|grant| Order {
            id: grant.id,
            verb: grant.verb,
            config: seat.target.filter(|target| grant.stamp.as_ref() == Some(&target.stamp)).map(|t| t.config.clone()),
            revision: revision.unwrap_or_default(),
            adoption: seat.report.adoption.clone(),
            mend: grant.mend,
            successors: roll
                .voters()
                .filter(|seat| seat.is_updated())
                .filter_map(|seat| seat.report.member_id.clone())
                .collect(),
            terms,
        });
        let has_order = order.is_some();
        let wanted = EtcdMemberSpec {
            preflight: seat.target.filter(|_| preflight.contains(seat.node)).map(|target| target.config.clone()),
            order: order.or_else(|| current.order.clone()),
            matched_overrides: seat.target.map(|target| target.matched_overrides.clone()).unwrap_or_default(),
        };
        (wanted != *current).then(|| (has_order, Action::WriteMember(seat.node.clone(), Box::new(wanted))))
    });
    let first = changes.next()?;
    Some(if first.0 { first.1 } else { changes.find(|(has_order, _)| *has_order).unwrap_or(first).1 })
}

/// Each control-plane node has an EtcdMember while the cluster is managed. Its agent installs the keeper for it.
fn enrol(view: &View, roll: &RollCall<'_>) -> Option<Action> {
    let is_managed = view.spec.as_ref().ok().is_none_or(Spec::is_managed);
    if !is_managed {
        let is_idle = |node: &&NodeName| !view.status.ledger.open.contains_key(*node);
        return view.members.keys().find(is_idle).cloned().map(Action::DeleteMember);
    }
    let missing = view.nodes.keys().find(|node| !view.members.contains_key(*node));
    let has_left = |seat: &&roll_call::Seat<'_>| !view.nodes.contains_key(seat.node) && !seat.is_voter;
    let left = || roll.seats.iter().find(has_left).map(|seat| Action::DeleteMember(seat.node.clone()));
    missing.cloned().map(Action::CreateMember).or_else(left)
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
