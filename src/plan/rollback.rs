//! Counts a rollout as failed, and finds the members that must go back from it.

use super::cluster_state::NodeState;
use super::needs::{Need, blockage};
use super::targets::Targets;
use crate::api::cluster::{Ledger, Setback};
use crate::api::member::{OrderId, Verb};
use crate::api::report::{Report, WayBack};
use crate::ids::NodeName;

/// Enters what one node says of revisions that have failed on it.
pub fn note(ledger: &mut Ledger, targets: &Targets, target_revision: Option<i64>, node: &NodeName, report: &Report) {
    let heard = report.way_back.iter().filter(|it| it.due).filter_map(|it| Some((it.rollout?, it.revision, true)));
    let seen = report.failed_rollouts().map(|(rollout, revision)| (rollout, revision, false));
    for (rollout, revision, is_hearsay) in seen.chain(heard) {
        if Some(rollout) > ledger.failed_rollout {
            // An earlier EtcdCluster numbered its revisions differently.
            ledger.failed_rollout = Some(rollout);
            ledger.failed_revision = (rollout.epoch == ledger.last.epoch).then_some(revision);
            // The node that it failed on may be unable to report.
            if is_hearsay && has_target_failed(ledger, target_revision) {
                ledger.failures.entry(node.clone()).or_insert(Setback::Hearsay);
            }
        }
    }
    note_relapse(ledger, targets, target_revision, node, report);
    if ledger.failures.values().any(|why| *why != Setback::Hearsay) {
        ledger.failures.retain(|_, why| *why != Setback::Hearsay);
    }
}

fn note_relapse(
    ledger: &mut Ledger,
    targets: &Targets,
    target_revision: Option<i64>,
    node: &NodeName,
    report: &Report,
) {
    let Some(relapse) = &report.relapse else { return };
    let is_news = ledger.relapses.insert(node.clone(), relapse.order) != Some(relapse.order);
    let is_target = targets.nodes.get(node).is_some_and(|target| relapse.stamp.as_ref() == Some(&target.stamp))
        || relapse.order.epoch == ledger.last.epoch && Some(relapse.revision) == target_revision;
    let is_latest = report.failure.as_ref().is_none_or(|failure| failure.order < relapse.order);
    if is_target && (is_news || is_latest && ledger.failures.contains_key(node)) {
        ledger.failures.insert(node.clone(), Setback::Step(relapse.message.clone()));
    }
}

/// Whether the target revision has failed on some member, so that none is to stay on it.
pub fn has_target_failed(ledger: &Ledger, target_revision: Option<i64>) -> bool {
    target_revision.is_some() && ledger.failed_revision == target_revision
}

fn is_due(way_back: &WayBack, ledger: &Ledger) -> bool {
    let has_failed = |rollout| {
        Some(rollout) == ledger.failed_rollout
            || rollout >= OrderId { sequence: 0, ..ledger.last } && Some(way_back.revision) == ledger.failed_revision
    };
    way_back.due || way_back.rollout.is_some_and(has_failed)
}

pub fn need<'a>(state: &'a NodeState<'a>, ledger: &Ledger) -> Option<Need<'a>> {
    let way_back = state.report.way_back.as_ref()?;
    // A node that joined after the rollout has its revision outside of it. One that has tried to go back has a relapse.
    let has_joined = way_back.foreign && way_back.rollout.is_none() && state.report.relapse.is_none();
    // Only a failure that is still entered keeps the revision from being ordered again.
    let has_failed = way_back.order.epoch == ledger.last.epoch
        && Some(way_back.revision) == ledger.failed_revision
        && !ledger.failures.is_empty();
    let is_due = is_due(way_back, ledger) || has_joined && has_failed;
    let is_free = !state.report.rebuilding && (blockage(state).is_none() || state.is_blind());
    (is_due && is_free).then_some(Need { state, verb: Verb::RollBack, stamp: None, task: None })
}

/// Whether the member's target is what it ran before its revision.
pub fn is_revert(state: &NodeState<'_>) -> bool {
    let pair = state.report.way_back.as_ref().zip(state.target).filter(|_| !state.is_updated());
    pair.is_some_and(|(way_back, target)| way_back.stamp.as_ref() == Some(&target.stamp))
}

/// The first revision has no spec before it, so any change may be meant to take it back.
pub fn may_be_revert(state: &NodeState<'_>) -> bool {
    is_revert(state) || !state.is_updated() && state.report.way_back.as_ref().is_some_and(|way_back| way_back.foreign)
}

/// Whether the member has gone back from this revision.
pub fn has_left(report: &Report, ledger: &Ledger, revision: i64) -> bool {
    let relapse = report.relapse.as_ref().filter(|relapse| relapse.revision == revision);
    let stays = report.way_back.as_ref().is_some_and(|way_back| way_back.revision == revision)
        || relapse.is_some_and(|relapse| relapse.stamp == report.stamp);
    (relapse.is_some() || ledger.failed_revision == Some(revision)) && !stays
}
