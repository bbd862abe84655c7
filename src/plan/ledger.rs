//! Brings the ledger up to date with the nodes' answers, and enters new orders in it.

use super::View;
use super::targets::Targets;
use crate::api::cluster::{Grant, Ledger};
use crate::api::member::{OrderId, Verb};
use crate::api::report::{Health, Report};
use crate::ids::{NodeName, Stamp};

pub fn settle(view: &View, targets: &Targets, target_revision: Option<i64>) -> Ledger {
    let mut ledger = view.status.ledger.clone();
    let reports = || view.members.iter().filter_map(|(node, member)| Some((node, member.report.as_ref()?)));

    // A node that is ahead of the ledger has taken orders from an earlier EtcdCluster, or from this one before a restore.
    let newest = reports().map(|(_, report)| report.taken).max().unwrap_or_default();
    if ledger.last.epoch == 0 || newest > ledger.last {
        let restored = ledger.restored || view.status.current_revision.is_some() || ledger.last.sequence > 0;
        let last = OrderId { epoch: newest.epoch.max(ledger.last.epoch) + 1, sequence: 0 };
        // Nodes may still hold orders of the old epoch, so each open one is withdrawn and answered.
        let unanswered: Vec<_> = ledger.open.into_keys().collect();
        ledger = Ledger { last, restored, slot: ledger.slot, ..Ledger::default() };
        unanswered.iter().for_each(|node| enter(&mut ledger, node, Verb::Withdraw, None, false));
    }
    ledger.restored &= view.steering.resumed_epoch != Some(ledger.last.epoch);
    let is_new_goal = view.steering.restore_legacy != view.status.observed_annotations.restore_legacy;
    if is_new_goal || target_revision != view.status.target_revision {
        ledger.failures.clear();
    }

    for (node, report) in reports() {
        let is_news = |order: OrderId| ledger.answered.get(node).is_none_or(|answered| order > *answered);
        if let Some(failure) = report.failure.as_ref().filter(|failure| is_news(failure.order)) {
            let target = targets.nodes.get(node).map(|target| &target.stamp);
            let is_reinstatement = failure.stamp == report.stamp && report.drift.is_some();
            // A `repair` since then may have changed the node's stamp, but not the revision.
            let is_revision = Some(failure.revision) == target_revision;
            // A restore keeps the revision's number, but a step that was under way before it is none of its own.
            let is_restore = || {
                let grant = ledger.open.get(node).filter(|grant| grant.id == failure.order);
                failure.stamp.is_none() || grant.is_some_and(|grant| grant.stamp.as_ref() == target)
            };
            let is_target = if view.steering.restore_legacy {
                is_restore()
            } else {
                failure.stamp.as_ref() == target || is_revision
            };
            if is_target || is_reinstatement || targets.revision.is_err() {
                ledger.failures.insert(node.clone(), failure.message.clone());
            }
        }
        let is_answered = ledger.open.get(node).is_some_and(|grant| report.taken >= grant.id && report.step.is_none());
        if is_answered && !report.keeper_down {
            ledger.open.remove(node);
            ledger.answered.insert(node.clone(), report.taken);
        }
    }

    // Besides its answer, only its member's removal ends a node's order: never a timeout.
    let witnesses = || reports().map(|(_, report)| report).filter(|report| report.health == Some(Health::Healthy));
    let is_removed = |report: &Report| {
        let id = report.member_id.as_ref();
        id.is_some_and(|id| witnesses().any(|witness| !witness.members.is_empty() && witness.view_of(id).is_none()))
    };
    let has_left = |node: &NodeName| match view.members.get(node) {
        Some(member) => member.report.as_ref().is_some_and(is_removed),
        None => !view.nodes.contains_key(node),
    };
    ledger.open.retain(|node, _| !has_left(node));
    ledger.failures.retain(|node, _| !has_left(node));
    ledger.answered.retain(|node, _| !has_left(node));
    ledger.slot = ledger.slot.filter(|holder| ledger.open.contains_key(holder));
    ledger
}

/// Enters an order, in place of any that the node has not answered yet.
pub fn enter(ledger: &mut Ledger, node: &NodeName, verb: Verb, stamp: Option<Stamp>, mend: bool) {
    ledger.last.sequence += 1;
    ledger.open.insert(node.clone(), Grant { id: ledger.last, verb, stamp, mend, since: None });
}
