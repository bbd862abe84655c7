//! What each member needs done, and what keeps the target revision from it.

use std::collections::BTreeSet;

use super::cluster_state::{ClusterState, KnownHealth, NodeState, is_removed};
use super::kubeadm::halfway;
use super::procedure::handoff;
use super::procedure::{course, downgrade};
use super::reason::Reason;
use super::{View, rollback};
use crate::api::cluster::{Ledger, OpenOrder, Setback};
use crate::api::member::Verb;
use crate::api::report::Verdict;
use crate::code::Code;
use crate::ids::{NodeName, Stamp};
use crate::settings::spec::{DriftPolicy, Spec};
use crate::settings::upgrade;
use crate::settings::version::{self, Version};

/// Something that a member needs done.
#[derive(Clone)]
pub struct Need<'a> {
    pub state: &'a NodeState<'a>,
    pub verb: Verb,
    pub stamp: Option<Stamp>,
    /// The uid of the task that asks for it.
    pub task: Option<String>,
}

impl Need<'_> {
    pub fn is_covered_by(&self, open: &OpenOrder) -> bool {
        open.verb == self.verb && open.stamp == self.stamp && open.task == self.task
    }

    /// Whether it goes back from the member's revision, which may be why the member is doubted.
    pub fn is_way_back(&self) -> bool {
        self.verb == Verb::RollBack || self.verb == Verb::Apply && rollback::may_be_revert(self.state)
    }
}

pub struct Situation<'a> {
    pub view: &'a View,
    pub cluster: &'a ClusterState<'a>,
    pub spec: &'a Spec,
}

impl<'a> Situation<'a> {
    /// What may be worked on, why the target revision may not if so, and where it should be tried.
    pub fn needs(&self, ledger: &Ledger) -> (Vec<Need<'a>>, Option<Reason>, BTreeSet<NodeName>) {
        if let Some(reason) = self.standstill(ledger) {
            // A pause keeps a revision from further members, and no member on one that has failed.
            let back = self
                .cluster
                .voters()
                .filter(|_| reason == Reason::Paused)
                .filter_map(|state| rollback::need(state, ledger));
            return (back.collect(), Some(reason), BTreeSet::new());
        }
        let outdated: Vec<_> = self.cluster.voters().filter(|state| !state.is_updated()).collect();
        let refusal = self.refusal(ledger, &outdated);
        let awaits_legacy = matches!(refusal, Some(Reason::AwaitingLegacy(..)));
        let needs_standby =
            |state: &NodeState<'_>| handoff::legacy(state).is_some_and(|legacy| legacy.can_wait && !legacy.has_standby);
        let tried = outdated
            .iter()
            .filter(|state| !state.report.held && (refusal.is_none() || awaits_legacy && needs_standby(state)));
        let preflight = tried.map(|state| state.node.clone()).collect();
        let need = |state: &'a NodeState<'a>| {
            if let Some(back) = rollback::need(state, ledger) {
                return Some(back);
            }
            let drift = state.report.drift.as_ref();
            let reverts = self.spec.drift_policy == DriftPolicy::Revert;
            // A manifest that was taken away is a member that someone has stopped.
            let is_stopped = state.report.held || !reverts && drift.is_some_and(|drift| drift.missing);
            if is_stopped
                || state.report.rebuilding
                || state.awaits_edit()
                || blockage(state).is_some() && !(state.is_blind() && rollback::may_be_revert(state))
                || handoff::is_owned_elsewhere(self.spec, state)
            {
                return None;
            }
            let is_being_reverted = ledger.open.get(state.node).is_some_and(|open| open.verb == Verb::RevertToLastGood);
            // A node that is putting its manifest back runs a preflight of that, and so says nothing of the target's.
            let is_untried = is_being_reverted && passed_preflight(state).is_err();
            let may_apply = refusal.is_none()
                && !state.is_updated()
                && self.failed_preflight(state).is_none()
                && !is_untried
                && !halfway::is_awaited(self.cluster, state)
                && !course::holds(self.view, ledger, state);
            if let Some(target) = state.target.filter(|_| may_apply) {
                return Some(Need { state, verb: Verb::Apply, stamp: Some(target.stamp.clone()), task: None });
            }

            let has_drifted = drift.is_some_and(|drift| drift.newer_image.is_none() || drift.missing)
                || is_being_reverted && state.report.step.is_some();
            let has_failed_before =
                state.report.failure.as_ref().is_some_and(|failure| failure.stamp == state.report.stamp)
                    && ledger.failures.contains_key(state.node);
            let cannot_drain =
                state.health != KnownHealth::Broken && ledger.failures.get(state.node).is_some_and(Setback::is_drain);
            (reverts && has_drifted && !has_failed_before && !cannot_drain).then_some(Need {
                state,
                verb: Verb::RevertToLastGood,
                stamp: None,
                task: None,
            })
        };
        // One peer's old report may still list a member that has been removed.
        let needs: Vec<_> =
            self.cluster.voters().filter_map(need).filter(|need| !is_removed(self.view, need.state.node)).collect();
        let obstacle = self.obstacle(&outdated);
        let hold = if awaits_legacy { obstacle.or(refusal) } else { refusal.or(obstacle) };
        let is_reverting = needs.iter().any(|need| need.verb == Verb::RevertToLastGood);
        // Neither remedy that `Drifted` names would start a stopped member.
        let has_drifted = |state: &&NodeState<'_>| state.report.drift.is_some() && !state.report.held;
        let drifted = || self.cluster.voters().find(has_drifted).filter(|_| !is_reverting && needs.is_empty());
        let hold = hold.or_else(|| drifted().map(|state| Reason::Drifted(state.node.clone())));
        (needs, hold, preflight)
    }

    /// What stops all work, putting a manifest back included.
    pub(super) fn standstill(&self, ledger: &Ledger) -> Option<Reason> {
        let mut clusters = self
            .cluster
            .nodes
            .iter()
            .filter(|state| !state.is_left_behind)
            .filter_map(|state| Some((state.node, state.report.cluster_id.as_ref()?)));
        let first = clusters.next();
        let has_work = self.cluster.roster.is_empty()
            || self.cluster.voters().any(|state| !state.is_updated() || state.report.drift.is_some());
        if !self.spec.is_managed() {
            Some(Reason::Released)
        } else if let Some(((one, _), (other, _))) =
            first.zip(clusters.find(|(_, id)| Some(*id) != first.map(|(_, id)| id)))
        {
            Some(Reason::ForeignCluster(one.clone(), other.clone()))
        } else if let Some(state) =
            self.cluster.voters().find(|state| state.report.alarms.iter().any(|it| it == "CORRUPT"))
        {
            let named: Vec<_> = state.report.corrupt.iter().map(|id| self.cluster.label(id)).collect();
            Some(Reason::Corrupt(if named.is_empty() {
                "a member that it does not name".into()
            } else {
                named.join(", ")
            }))
        } else if self.cluster.roster.is_empty() {
            let blocked = self.cluster.nodes.iter().find_map(blockage);
            Some(self.cluster.invalid.cloned().map(Reason::InvalidSpec).or(blocked).unwrap_or(Reason::Discovering))
        } else if ledger.restored || has_work && (self.view.steering.paused || self.spec.rollout.paused) {
            let pause = if ledger.restored { Reason::Restored } else { Reason::Paused };
            Some(self.cluster.invalid.cloned().map_or(pause, Reason::InvalidSpec))
        } else {
            None
        }
    }

    /// Why the target revision goes to no further member.
    fn refusal(&self, ledger: &Ledger, outdated: &[&NodeState<'_>]) -> Option<Reason> {
        if let Some(invalid) = self.cluster.invalid {
            return Some(Reason::InvalidSpec(invalid.clone()));
        }
        if let Some(reason) = Reason::of_failures(ledger) {
            return Some(reason);
        }
        let judged = || self.cluster.voters().filter(|state| !halfway::is_awaited(self.cluster, state));
        if let Some(reason) = halfway::hold(self.view, self.spec, self.cluster)
            .or_else(|| judged().find_map(|state| self.version_refusal(ledger, state)))
        {
            return Some(reason);
        }
        if let Some(reason) = handoff::hold(self, ledger).filter(|_| !self.view.steering.restore_legacy) {
            return Some(reason);
        }
        outdated.first()?;
        let count = self.cluster.voters().filter(|state| state.is_updated()).count();

        self.spec
            .rollout
            .canary
            .filter(|canary| count >= *canary as usize && !self.view.steering.restore_legacy)
            .map(|_| Reason::CanaryReached(count))
    }

    fn version_refusal(&self, ledger: &Ledger, state: &NodeState<'_>) -> Option<Reason> {
        let target = state.target?.config.version()?;
        let newer = state.report.drift.as_ref().and_then(|drift| drift.newer_image.as_ref());
        if let Some(image) = newer.filter(|image| Version::in_tag(image) > Some(target)) {
            return Some(Reason::NewerImageHeld(state.node.clone(), image.clone()));
        }
        if downgrade::under_way(ledger) == Some(target.minor) {
            return None;
        }
        let others: Vec<_> = self.cluster.voters().filter_map(NodeState::version).collect();
        let floor = self.cluster.voters().filter_map(|state| state.report.floor).max();
        let refusal = upgrade::check(state.version()?, &others, floor, target).err()?;
        Some(Reason::VersionRefused(state.node.clone(), refusal))
    }

    /// What keeps healthy members from being disturbed for the target, while a broken one may still be fixed.
    fn obstacle(&self, outdated: &[&NodeState<'_>]) -> Option<Reason> {
        let failed = || outdated.iter().find_map(|state| self.failed_preflight(state));
        // A node that cannot say which member it runs may be the one that is missing.
        let mut nodes = self.cluster.nodes.iter().filter(|state| state.is_voter || self.cluster.unreported().is_some());
        nodes.find_map(blockage).or_else(failed)
    }

    pub(super) fn failed_preflight(&self, state: &NodeState<'_>) -> Option<Reason> {
        let target = state.target?;
        let preflight = state.report.preflight.as_ref().filter(|preflight| preflight.stamp == target.stamp)?;
        let pull_error = || self.view.nodes.get(state.node)?.pull_errors.get(&target.config.image);
        let message = match preflight.verdict {
            Verdict::Passed => return None,
            Verdict::Failed => preflight.message.clone(),
            Verdict::Running => {
                let (image, why) = (&target.config.image, pull_error()?);
                format!("{image} cannot be pulled ({why}); {}", version::remedy_for_pull(image))
            }
        };
        Some(Reason::PreflightFailed(state.node.clone(), message))
    }
}

/// A problem on a node that no order can fix.
pub fn blockage(state: &NodeState<'_>) -> Option<Reason> {
    use Code::{AddressLost, EditUnproven, Learner, MissingFile, NoManifest, NotIdentified, Removed, SecondCluster};
    const PASSING: [Code; 8] =
        [AddressLost, EditUnproven, SecondCluster, NoManifest, NotIdentified, Learner, Removed, MissingFile];
    let problem = state.report.problem.as_ref().filter(|problem| !PASSING.contains(&problem.reason))?;
    Some(Reason::NodeBlocked(state.node.clone(), problem.message.clone()))
}

pub fn passed_preflight(state: &NodeState<'_>) -> Result<(), Reason> {
    let preflight = state
        .report
        .preflight
        .as_ref()
        .filter(|preflight| state.target.is_some_and(|target| target.stamp == preflight.stamp));
    match preflight {
        Some(preflight) if preflight.verdict == Verdict::Passed => Ok(()),
        Some(preflight) => Err(Reason::Preflight(state.node.clone(), preflight.message.clone())),
        None => Err(Reason::Preflight(
            state.node.clone(),
            "waiting for preflight to start; if that lasts, check the node's agent".into(),
        )),
    }
}
