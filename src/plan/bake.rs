//! The wait after the first member of a revision that has never run here.

use super::cluster_state::{ClusterState, KnownHealth, NodeState};
use super::{View, rollback};
use crate::api::cluster::Ledger;
use crate::ids::digest;

/// More than the revisions that are kept by default.
const MOST_PROVEN: usize = 16;

/// Times the bake, and remembers the settings that have got through one. A restart changes no setting.
pub fn tend(view: &View, cluster: &ClusterState<'_>, ledger: &mut Ledger, revision: Option<i64>) {
    let Some(spec) = view.spec.as_ref().ok().filter(|_| cluster.invalid.is_none()) else { return };
    let (settings, status) = (digest(&spec.pod_settings()), &view.status);
    let first = ledger.bake.take().and_then(|bake| Some((cluster.state(&bake.node.0)?, bake)));
    if rollback::has_target_failed(ledger, revision) {
        return ledger.proven.retain(|proven| *proven != settings);
    }
    if view.steering.restore_legacy || ledger.proven.contains(&settings) {
        return;
    }
    ledger.bake = first.filter(|(state, _)| state.is_voter && state.is_updated()).map(|(state, mut bake)| {
        let serves = state.health == KnownHealth::Healthy && state.report.step.is_none();
        bake.since = serves.then(|| bake.since.unwrap_or_else(|| view.now.clone()));
        bake
    });
    // Times are whole seconds, so only a greater age is sure to be enough.
    let seconds = i64::from(spec.rollout.bake_seconds);
    let is_baked = ledger
        .bake
        .as_ref()
        .is_some_and(|bake| seconds == 0 || bake.since.as_ref().is_some_and(|since| view.age(since) > seconds));
    let has_run = [status.current_revision, status.previous_revision].contains(&revision)
        || !cluster.roster.is_empty() && cluster.unreported().is_none() && cluster.voters().all(NodeState::is_updated);
    if is_baked || has_run {
        ledger.bake = None;
        ledger.proven.push(settings);
        ledger.proven.drain(..ledger.proven.len().saturating_sub(MOST_PROVEN));
    }
}
