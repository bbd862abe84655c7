//! Brings the ledger up to date with the nodes' answers, and enters new orders in it.

use super::needs::Need;
use super::targets::Targets;
use super::{View, cluster_state, rollback};
use crate::api::cluster::{Answered, Bake, Ledger, OpenOrder, Setback};
use crate::api::member::{OrderId, Verb};
use crate::api::report::{Failure, Report, WayBack};
use crate::ids::{ClusterId, NodeName};

pub fn settle(view: &View, targets: &Targets, target_revision: Option<i64>) -> Ledger {
    let mut ledger = view.status.ledger.clone();
    let reports = || view.members.iter().filter_map(|(node, member)| Some((node, member.report.as_ref()?)));

    // A node that is ahead of the ledger has taken orders from an earlier EtcdCluster, or from this one before a restore.
    let newest = reports().map(|(_, report)| report.taken).max().unwrap_or_default();
    let created_cluster = cluster_state::lineage(view).map(|lineage| lineage.cluster.clone());
    let cluster = agreed_cluster(view).filter(|_| created_cluster.is_none() && ledger.created_cluster.is_none());
    let is_other_cluster = cluster.zip(ledger.cluster.as_ref()).is_some_and(|(now, before)| now != before);
    let is_recreated = created_cluster.is_some() && created_cluster != ledger.created_cluster || is_other_cluster;
    if ledger.last.epoch == 0 || newest > ledger.last || is_recreated {
        // The snapshot before a first upgrade holds no order yet. A new EtcdCluster has known no member at all, and
        // waits only for a restore that no order has followed.
        let knew_members = view.status.members.iter().any(|member| member.id.is_some());
        let is_fresh = is_recreated && (knew_members || newest.sequence == 0);
        let restored =
            ledger.restored || is_fresh || view.status.current_revision.is_some() || ledger.last.sequence > 0;
        let last = OrderId { epoch: newest.epoch.max(ledger.last.epoch) + 1, sequence: 0 };
        // Nodes may still hold orders of the old epoch, so each open one is withdrawn and answered.
        // After a restore none can take one, and a node that never comes back must not hold the slot.
        let unanswered: Vec<_> = ledger.open.into_keys().filter(|_| !is_recreated).collect();
        let (restored_at, created_cluster) =
            (restored.then(|| view.now.clone()), created_cluster.or(ledger.created_cluster));
        let (slot, proven) = (ledger.slot, ledger.proven);
        ledger =
            Ledger { last, rollout: last, restored, restored_at, created_cluster, slot, proven, ..Ledger::default() };
        unanswered.iter().for_each(|node| withdraw(&mut ledger, node));
    }
    ledger.cluster = cluster.cloned().or(ledger.cluster);
    ledger.restored &= view.steering.resumed_epoch != Some(ledger.last.epoch);
    let is_new_goal = view.steering.restore_legacy != view.status.observed_annotations.restore_legacy;
    if is_new_goal || target_revision != view.status.target_revision {
        ledger.failures.clear();
        ledger.rollout = ledger.last;
        ledger.failed_revision.take_if(|failed| Some(*failed) == target_revision);
    }

    let rollout = Some(ledger.rollout);
    let is_of_this_rollout = |way_back: &WayBack| way_back.rollout == rollout;
    for (node, report) in reports() {
        let is_news = |order: OrderId| ledger.answered.get(node).is_none_or(|answered| order > answered.order);
        // A step whose end never reached a full disk is gated again, and may fail after its order was answered.
        let is_late = |failure: &Failure| failure.rollout == rollout && rollout > ledger.failed_rollout;
        if let Some(failure) = report.failure.as_ref().filter(|failure| is_news(failure.order) || is_late(failure)) {
            let target = targets.nodes.get(node).map(|target| &target.stamp);
            let is_revert = failure.stamp == report.stamp && report.drift.is_some();
            // A `repair` since then may have changed the node's stamp, but not the revision.
            let is_revision = Some(failure.revision) == target_revision;
            // A restore keeps the revision's number, but a step that was under way before it is none of its own.
            let is_restore = || {
                let open = ledger.open.get(node).filter(|open| open.id == failure.order);
                failure.stamp.is_none() || open.is_some_and(|open| open.stamp.as_ref() == target)
            };
            let is_target = if view.steering.restore_legacy {
                is_restore()
            } else {
                failure.stamp.as_ref() == target || is_revision
            };
            if is_target || is_revert || targets.revision.is_err() {
                ledger.failures.insert(node.clone(), Setback::Step(failure.message.clone()));
            }
        }
        rollback::note(&mut ledger, targets, target_revision, node, report);
        let is_answered = ledger.open.get(node).is_some_and(|open| report.taken >= open.id && report.step.is_none());
        if is_answered && !report.keeper_down {
            let tried = ledger.open.remove(node).and_then(|open| open.stamp);
            // An order that was withdrawn too late has been carried out all the same.
            if report.stamp.is_some()
                && (report.stamp == tried || report.way_back.as_ref().is_some_and(is_of_this_rollout))
            {
                ledger.bake.get_or_insert(Bake { node: node.clone(), since: None });
            }
            ledger.answered.insert(node.clone(), Answered { order: report.taken, adoption: report.adoption.clone() });
        }
    }

    // Besides its answer, only its member's removal ends a node's order: never a timeout.
    let has_left = |node: &NodeName| match view.members.get(node) {
        Some(_) => cluster_state::is_removed(view, node),
        None => !view.nodes.contains_key(node),
    };
    // A replacement begins with a removal.
    let is_replacing = |open: &OpenOrder| {
        let mut open_tasks = view.tasks.values().filter(|task| !task.status.phase.is_final());
        open.verb == Verb::Replace && open_tasks.any(|task| Some(&task.uid) == open.task.as_ref())
    };
    ledger.open.retain(|node, open| !has_left(node) || is_replacing(open));
    // A revision that has failed must not go on to the next member because the first is gone.
    let is_outdated = |(node, report): (&NodeName, &Report)| {
        !has_left(node) && targets.nodes.get(node).is_none_or(|target| report.stamp.as_ref() != Some(&target.stamp))
    };
    let is_unfinished = reports().any(is_outdated) || rollback::has_target_failed(&ledger, target_revision);
    ledger.failures.retain(|node, why| !has_left(node) || is_unfinished && !why.is_drain());
    ledger.answered.retain(|node, _| !has_left(node));
    ledger.relapses.retain(|node, _| view.members.contains_key(node));
    // One snapshot serves a change of version, whatever else changes meanwhile. One that was undone begins anew.
    let has_arrived = |(node, report): (&NodeName, &Report)| {
        let target = targets.nodes.get(node).filter(|_| !has_left(node))?.config.version()?;
        Some(report.version == Some(target.to_string()))
    };
    if ledger.snapshot_for.is_some() && targets.revision.is_ok() {
        let is_halfway = [true, false].iter().all(|either| reports().any(|it| has_arrived(it) == Some(*either)));
        let goes_on = is_halfway || !ledger.open.is_empty();
        ledger.snapshot_for.take_if(|versions| *versions != targets.versions() || !goes_on);
    }
    ledger.slot = ledger.slot.filter(|holder| ledger.open.contains_key(holder));
    ledger
}

/// The one cluster that every node reports, of those that report one.
fn agreed_cluster(view: &View) -> Option<&ClusterId> {
    let mut ids = view.members.values().filter_map(|member| member.report.as_ref()?.cluster_id.as_ref());
    ids.next().filter(|first| ids.all(|id| id == *first))
}

/// Enters an order, in place of any that the node has not answered yet.
pub fn enter(ledger: &mut Ledger, need: &Need<'_>, fix: bool) {
    let Need { state, verb, stamp, task } = need.clone();
    ledger.last.sequence += 1;
    ledger.open.insert(state.node.clone(), OpenOrder { id: ledger.last, verb, stamp, fix, task, until: None });
}

pub fn withdraw(ledger: &mut Ledger, node: &NodeName) {
    ledger.last.sequence += 1;
    let open = OpenOrder { id: ledger.last, verb: Verb::Withdraw, stamp: None, fix: false, task: None, until: None };
    ledger.open.insert(node.clone(), open);
}
