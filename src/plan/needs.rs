//! What each member needs done, and what keeps the target revision from it.

use std::collections::BTreeSet;

use super::kubeadm::halfway;
use super::reason::Reason;
use super::roll_call::{RollCall, Seat, Standing};
use super::{View, handoff, rollback};
use crate::api::cluster::{Grant, Ledger, Setback};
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
    pub seat: &'a Seat<'a>,
    pub verb: Verb,
    pub stamp: Option<Stamp>,
    /// The uid of the task that asks for it.
    pub task: Option<String>,
}

impl Need<'_> {
    pub fn is_granted_by(&self, grant: &Grant) -> bool {
        grant.verb == self.verb && grant.stamp == self.stamp && grant.task == self.task
    }

    /// Whether it goes back from the member's revision, which may be why the member is doubted.
    pub fn is_way_back(&self) -> bool {
        self.verb == Verb::RollBack || self.verb == Verb::Apply && rollback::may_be_revert(self.seat)
    }
}

pub struct Situation<'a> {
    pub view: &'a View,
    pub roll: &'a RollCall<'a>,
    pub spec: &'a Spec,
}

impl<'a> Situation<'a> {
    /// What may be worked on, why the target revision may not if so, and where it should be tried.
    pub fn needs(&self, ledger: &Ledger) -> (Vec<Need<'a>>, Option<Reason>, BTreeSet<NodeName>) {
        if let Some(reason) = self.standstill(ledger) {
            // A pause keeps a revision from further members, and no member on one that has failed.
            let back =
                self.roll.voters().filter(|_| reason == Reason::Paused).filter_map(|seat| rollback::need(seat, ledger));
            return (back.collect(), Some(reason), BTreeSet::new());
        }
        let outdated: Vec<_> = self.roll.voters().filter(|seat| !seat.is_updated()).collect();
        let refusal = self.refusal(ledger, &outdated);
        let awaits_legacy = matches!(refusal, Some(Reason::AwaitingLegacy(..)));
        let needs_standby =
            |seat: &Seat<'_>| handoff::legacy(seat).is_some_and(|legacy| legacy.can_wait && !legacy.has_standby);
        let tried = outdated
            .iter()
            .filter(|seat| !seat.report.held && (refusal.is_none() || awaits_legacy && needs_standby(seat)));
        let preflight = tried.map(|seat| seat.node.clone()).collect();
        let need = |seat: &'a Seat<'a>| {
            if let Some(back) = rollback::need(seat, ledger) {
                return Some(back);
            }
            let drift = seat.report.drift.as_ref();
            let reverts = self.spec.drift_policy == DriftPolicy::Revert;
            // A manifest that was taken away is a member that someone has stopped.
            let is_stopped = seat.report.held || !reverts && drift.is_some_and(|drift| drift.missing);
            if is_stopped
                || seat.report.rebuilding
                || seat.awaits_edit()
                || blockage(seat).is_some() && !(seat.is_blind() && rollback::may_be_revert(seat))
                || handoff::is_owned_elsewhere(self.spec, seat)
            {
                return None;
            }
            let is_being_reinstated = ledger.open.get(seat.node).is_some_and(|grant| grant.verb == Verb::Reinstate);
            // A node that is putting its manifest back runs a trial of that, and so says nothing of the target's.
            let is_untried = is_being_reinstated && passed_preflight(seat).is_err();
            let may_apply = refusal.is_none()
                && !seat.is_updated()
                && self.failed_preflight(seat).is_none()
                && !is_untried
                && !halfway::is_awaited(self.roll, seat);
            if let Some(target) = seat.target.filter(|_| may_apply) {
                return Some(Need { seat, verb: Verb::Apply, stamp: Some(target.stamp.clone()), task: None });
            }

            let has_drifted = drift.is_some_and(|drift| drift.newer_image.is_none() || drift.missing)
                || is_being_reinstated && seat.report.step.is_some();
            let has_failed_before =
                seat.report.failure.as_ref().is_some_and(|failure| failure.stamp == seat.report.stamp)
                    && ledger.failures.contains_key(seat.node);
            let cannot_drain =
                seat.standing != Standing::Broken && ledger.failures.get(seat.node).is_some_and(Setback::is_drain);
            (reverts && has_drifted && !has_failed_before && !cannot_drain).then_some(Need {
                seat,
                verb: Verb::Reinstate,
                stamp: None,
                task: None,
            })
        };
        let needs: Vec<_> = self.roll.voters().filter_map(need).collect();
        let obstacle = self.obstacle(&outdated);
        let hold = if awaits_legacy { obstacle.or(refusal) } else { refusal.or(obstacle) };
        let is_reinstating = needs.iter().any(|need| need.verb == Verb::Reinstate);
        let drifted =
            || self.roll.voters().find(|seat| seat.report.drift.is_some() && !is_reinstating && needs.is_empty());
        let hold = hold.or_else(|| drifted().map(|seat| Reason::Drifted(seat.node.clone())));
        (needs, hold, preflight)
    }

    /// What stops all work, putting a manifest back included.
    fn standstill(&self, ledger: &Ledger) -> Option<Reason> {
        let mut clusters = self
            .roll
            .seats
            .iter()
            .filter(|seat| !seat.is_left_behind)
            .filter_map(|seat| Some((seat.node, seat.report.cluster_id.as_ref()?)));
        let first = clusters.next();
        let has_work = self.roll.roster.is_empty()
            || self.roll.voters().any(|seat| !seat.is_updated() || seat.report.drift.is_some());
        if !self.spec.is_managed() {
            Some(Reason::Released)
        } else if let Some(((one, _), (other, _))) =
            first.zip(clusters.find(|(_, id)| Some(*id) != first.map(|(_, id)| id)))
        {
            Some(Reason::ForeignCluster(one.clone(), other.clone()))
        } else if let Some(seat) = self.roll.voters().find(|seat| seat.report.alarms.iter().any(|it| it == "CORRUPT")) {
            let named: Vec<_> = seat.report.corrupt.iter().map(|id| self.roll.label(id)).collect();
            Some(Reason::Corrupt(if named.is_empty() {
                "a member that it does not name".into()
            } else {
                named.join(", ")
            }))
        } else if self.roll.roster.is_empty() {
            let blocked = self.roll.seats.iter().find_map(blockage);
            Some(self.roll.invalid.cloned().map(Reason::InvalidSpec).or(blocked).unwrap_or(Reason::Discovering))
        } else if ledger.restored || has_work && (self.view.steering.paused || self.spec.rollout.paused) {
            let pause = if ledger.restored { Reason::Restored } else { Reason::Paused };
            Some(self.roll.invalid.cloned().map_or(pause, Reason::InvalidSpec))
        } else {
            None
        }
    }

    /// Why the target revision goes to no further member.
    fn refusal(&self, ledger: &Ledger, outdated: &[&Seat<'_>]) -> Option<Reason> {
        if let Some(invalid) = self.roll.invalid {
            return Some(Reason::InvalidSpec(invalid.clone()));
        }
        if let Some(reason) = Reason::of_failures(ledger) {
            return Some(reason);
        }
        let judged = || self.roll.voters().filter(|seat| !halfway::is_awaited(self.roll, seat));
        if let Some(reason) = halfway::hold(self.view, self.spec, self.roll)
            .or_else(|| judged().find_map(|seat| self.version_refusal(seat)))
        {
            return Some(reason);
        }
        if let Some(reason) =
            handoff::hold(self.view, self.spec, self.roll).filter(|_| !self.view.steering.restore_legacy)
        {
            return Some(reason);
        }
        outdated.first()?;
        let count = self.roll.voters().filter(|seat| seat.is_updated()).count();

        self.spec
            .rollout
            .canary
            .filter(|canary| count >= *canary as usize && !self.view.steering.restore_legacy)
            .map(|_| Reason::CanaryReached(count))
    }

    fn version_refusal(&self, seat: &Seat<'_>) -> Option<Reason> {
        let target = seat.target?.config.version()?;
        let newer = seat.report.drift.as_ref().and_then(|drift| drift.newer_image.as_ref());
        if let Some(image) = newer.filter(|image| Version::in_tag(image) > Some(target)) {
            return Some(Reason::NewerImageHeld(seat.node.clone(), image.clone()));
        }
        let others: Vec<_> = self.roll.voters().filter_map(Seat::version).collect();
        let floor = self.roll.voters().filter_map(|seat| seat.report.floor).max();
        let refusal = upgrade::check(seat.version()?, &others, floor, target).err()?;
        Some(Reason::VersionRefused(seat.node.clone(), refusal))
    }

    /// What keeps healthy members from being disturbed for the target, while a broken one may still be mended.
    fn obstacle(&self, outdated: &[&Seat<'_>]) -> Option<Reason> {
        let failed = || outdated.iter().find_map(|seat| self.failed_preflight(seat));
        // A node that cannot say which member it runs may be the one that is missing.
        let mut seats = self.roll.seats.iter().filter(|seat| seat.is_voter || self.roll.unseated().is_some());
        seats.find_map(blockage).or_else(failed)
    }

    fn failed_preflight(&self, seat: &Seat<'_>) -> Option<Reason> {
        let target = seat.target?;
        let trial = seat.report.preflight.as_ref().filter(|trial| trial.stamp == target.stamp)?;
        let pull_error = || self.view.nodes.get(seat.node)?.pull_errors.get(&target.config.image);
        let message = match trial.verdict {
            Verdict::Passed => return None,
            Verdict::Failed => trial.message.clone(),
            Verdict::Running => {
                let (image, why) = (&target.config.image, pull_error()?);
                format!("{image} cannot be pulled ({why}); {}", version::remedy_for_pull(image))
            }
        };
        Some(Reason::PreflightFailed(seat.node.clone(), message))
    }
}

/// A problem on a node that no order can mend.
pub fn blockage(seat: &Seat<'_>) -> Option<Reason> {
    use Code::{EditUnproven, Learner, MissingFile, NoManifest, NotIdentified, Removed, SecondCluster};
    const PASSING: [Code; 7] = [EditUnproven, SecondCluster, NoManifest, NotIdentified, Learner, Removed, MissingFile];
    let problem = seat.report.problem.as_ref().filter(|problem| !PASSING.contains(&problem.reason))?;
    Some(Reason::NodeBlocked(seat.node.clone(), problem.message.clone()))
}

pub fn passed_preflight(seat: &Seat<'_>) -> Result<(), Reason> {
    let trial =
        seat.report.preflight.as_ref().filter(|trial| seat.target.is_some_and(|target| target.stamp == trial.stamp));
    match trial {
        Some(trial) if trial.verdict == Verdict::Passed => Ok(()),
        Some(trial) => Err(Reason::Preflight(seat.node.clone(), trial.message.clone())),
        None => Err(Reason::Preflight(
            seat.node.clone(),
            "waiting for preflight to start; if that lasts, check the node's agent".into(),
        )),
    }
}
