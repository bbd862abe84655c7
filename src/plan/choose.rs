//! Chooses the next step: which node, with what order, or why none.

use std::collections::BTreeSet;

use super::reason::Reason;
use super::roll_call::{RollCall, Seat, Standing};
use super::{View, ledger};
use crate::api::cluster::{Grant, Ledger};
use crate::api::member::Verb;
use crate::api::report::Verdict;
use crate::ids::{NodeName, Stamp};
use crate::settings::spec::{DriftPolicy, Spec};
use crate::settings::upgrade;
use crate::settings::version::Version;

pub struct Outlook {
    pub reason: Reason,
    /// The nodes that should be trying their target.
    pub preflight: BTreeSet<NodeName>,
}

/// Something that a member needs done.
struct Need<'a> {
    seat: &'a Seat<'a>,
    verb: Verb,
    stamp: Option<Stamp>,
}

impl Need<'_> {
    fn is_granted_by(&self, grant: &Grant) -> bool {
        grant.verb == self.verb && grant.stamp == self.stamp
    }
}

struct Situation<'a> {
    view: &'a View,
    roll: &'a RollCall<'a>,
    spec: &'a Spec,
    revision: Option<i64>,
}

/// Enters in the ledger whatever is to be ordered or withdrawn now.
pub fn choose(view: &View, roll: &RollCall<'_>, ledger: &mut Ledger, revision: Option<i64>) -> Outlook {
    let situation = view.spec.as_ref().map(|spec| Situation { view, roll, spec, revision });
    let (needs, hold, preflight) = match &situation {
        Ok(situation) => situation.needs(ledger),
        Err(invalid) => (Vec::new(), Some(Reason::InvalidSpec((*invalid).clone())), BTreeSet::new()),
    };
    withdraw(roll, &needs, ledger, view.spec.as_ref().is_ok_and(|spec| spec.rollout.allow_downtime));
    let wait = situation.ok().and_then(|situation| situation.order(&needs, ledger).err());

    let under_way = ledger.open.keys().next().map(|node| {
        let step = view.members.get(node).and_then(|member| member.report.as_ref()?.step.as_ref());
        let seat = roll.seats.iter().find(|seat| seat.node == node);
        let is_silent =
            !view.nodes.get(node).is_some_and(|node| node.ready) || seat.is_some_and(|seat| seat.report.keeper_down);
        let doing = match step {
            _ if is_silent => {
                "its step is open, but the node or its keeper is down; bring it back, or remove its member"
            }
            Some(step) => &step.message,
            None => "handing the order to the keeper; if that lasts, check the node's agent",
        };
        Reason::Rolling(node.clone(), doing.to_owned())
    });
    // A step under way is shown to its end, so that whoever waits for the outcome gets all of it.
    let reason = under_way.or(hold).or(wait).unwrap_or_else(|| Reason::Complete(revision.unwrap_or_default()));
    Outlook { reason, preflight }
}

/// Takes back each order that is no longer wanted. A keeper that has already disturbed its member carries on.
fn withdraw(roll: &RollCall<'_>, needs: &[Need<'_>], ledger: &mut Ledger, allow_downtime: bool) {
    let has_broken_member = roll.voters().any(|seat| seat.standing == Standing::Broken);
    for (node, grant) in ledger.open.clone().into_iter().filter(|(_, grant)| grant.verb != Verb::Withdraw) {
        let report = roll.seats.iter().find(|seat| *seat.node == node).map(|seat| seat.report);
        let step = report.filter(|report| report.taken == grant.id).and_then(|report| report.step.as_ref());
        if step.is_some_and(|step| step.disturbed) {
            continue;
        }
        let is_wanted = needs.iter().any(|need| *need.seat.node == node && need.is_granted_by(&grant));
        // A broken member goes first, and its mend must not wait behind an order that waits for it.
        let is_in_the_way =
            !grant.mend && (step.is_some() && has_broken_member || roll.roster.len() < 3 && !allow_downtime);
        if !is_wanted || is_in_the_way {
            ledger::enter(ledger, &node, Verb::Withdraw, None, false);
        }
    }
}

impl<'a> Situation<'a> {
    /// What may be worked on, why the target revision may not if so, and where it should be tried.
    fn needs(&self, ledger: &Ledger) -> (Vec<Need<'a>>, Option<Reason>, BTreeSet<NodeName>) {
        if let Some(reason) = self.standstill(ledger) {
            return (Vec::new(), Some(reason), BTreeSet::new());
        }
        let outdated: Vec<_> = self.roll.voters().filter(|seat| !seat.is_updated()).collect();
        let refusal = self.refusal(ledger, &outdated);
        let tried = outdated.iter().filter(|seat| refusal.is_none() && !seat.report.held);
        let preflight = tried.map(|seat| seat.node.clone()).collect();
        let need = |seat: &'a Seat<'a>| {
            let drift = seat.report.drift.as_ref();
            let reverts = self.spec.drift_policy == DriftPolicy::Revert;
            // A manifest that was taken away is a member that someone has stopped.
            if seat.report.held || blockage(seat).is_some() || !reverts && drift.is_some_and(|drift| drift.missing) {
                return None;
            }
            let may_apply = refusal.is_none() && !seat.is_updated() && self.failed_preflight(seat).is_none();
            if let Some(target) = seat.target.filter(|_| may_apply) {
                return Some(Need { seat, verb: Verb::Apply, stamp: Some(target.stamp.clone()) });
            }
            let is_being_reinstated = ledger.open.get(seat.node).is_some_and(|grant| grant.verb == Verb::Reinstate);
            let has_drifted = drift.is_some_and(|drift| drift.newer_image.is_none() || drift.missing)
                || is_being_reinstated && seat.report.step.is_some();
            let has_failed_before =
                seat.report.failure.as_ref().is_some_and(|failure| failure.stamp == seat.report.stamp)
                    && ledger.failures.contains_key(seat.node);
            (reverts && has_drifted && !has_failed_before).then_some(Need { seat, verb: Verb::Reinstate, stamp: None })
        };
        let needs: Vec<_> = self.roll.voters().filter_map(need).collect();
        let hold = refusal.or_else(|| self.obstacle(&outdated));
        let is_reinstating = needs.iter().any(|need| need.verb == Verb::Reinstate);
        let drifted =
            || self.roll.voters().find(|seat| seat.report.drift.is_some() && !is_reinstating && needs.is_empty());
        let hold = hold.or_else(|| drifted().map(|seat| Reason::Drifted(seat.node.clone())));
        (needs, hold, preflight)
    }

    /// What stops all work, putting a manifest back included.
    fn standstill(&self, ledger: &Ledger) -> Option<Reason> {
        let mut clusters =
            self.roll.seats.iter().filter_map(|seat| Some((seat.node, seat.report.cluster_id.as_ref()?)));
        let first = clusters.next();
        let has_work = self.roll.roster.is_empty()
            || self.roll.voters().any(|seat| !seat.is_updated() || seat.report.drift.is_some());
        if !self.spec.is_managed() {
            Some(Reason::Released)
        } else if let Some(((one, _), (other, _))) =
            first.zip(clusters.find(|(_, id)| Some(*id) != first.map(|(_, id)| id)))
        {
            Some(Reason::ForeignCluster(one.clone(), other.clone()))
        } else if self.roll.voters().any(|seat| seat.report.alarms.iter().any(|alarm| alarm == "CORRUPT")) {
            Some(Reason::Corrupt)
        } else if self.roll.roster.is_empty() {
            let blocked = self.roll.seats.iter().find_map(blockage);
            Some(self.roll.invalid.cloned().map(Reason::InvalidSpec).or(blocked).unwrap_or(Reason::Discovering))
        } else if has_work && (ledger.restored || self.view.paused || self.spec.rollout.paused) {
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
        if let Some((node, message)) = ledger.failures.iter().next() {
            return Some(Reason::RevisionFailed(node.clone(), message.clone()));
        }
        if let Some(reason) = self.roll.voters().find_map(|seat| self.version_refusal(seat)) {
            return Some(reason);
        }
        outdated.first()?;
        let updated = || self.roll.voters().filter(|seat| seat.is_updated());
        if let Some(seat) =
            updated().find(|seat| seat.report.relapsed.is_some() && seat.report.relapsed == self.revision)
        {
            return Some(Reason::MemberRelapsed(seat.node.clone()));
        }
        let count = updated().count();
        self.spec.rollout.canary.filter(|canary| count >= *canary as usize).map(|_| Reason::CanaryReached(count))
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
        self.roll.voters().find_map(blockage).or_else(failed)
    }

    fn failed_preflight(&self, seat: &Seat<'_>) -> Option<Reason> {
        let target = seat.target?;
        let trial = seat.report.preflight.as_ref().filter(|trial| trial.stamp == target.stamp)?;
        let pull_error = || self.view.nodes.get(seat.node)?.pull_errors.get(&target.config.image);
        let message = match trial.verdict {
            Verdict::Passed => return None,
            Verdict::Failed => trial.message.clone(),
            Verdict::Running => {
                format!(
                    "{} cannot be pulled ({}); correct spec.image, or load it on the node",
                    target.config.image,
                    pull_error()?
                )
            }
        };
        Some(Reason::PreflightFailed(seat.node.clone(), message))
    }

    /// Orders what can be ordered now, or says what is waited for. `Ok` with no order means that nothing is needed.
    fn order(&self, needs: &[Need<'_>], ledger: &mut Ledger) -> Result<(), Reason> {
        if let Some(need) = needs.iter().find(|need| self.may_mend(need, ledger)) {
            ledger::enter(ledger, need.seat.node, need.verb, need.stamp.clone(), true);
            return Ok(());
        }
        if let Some(member) = self.roll.unseated() {
            let label = if member.name.is_empty() { member.id.to_string() } else { member.name.clone() };
            return Err(Reason::MemberWithoutNode(label));
        }
        // Followers first, so that leadership moves only once, and to an updated member.
        let next = needs.iter().min_by_key(|need| (need.verb != Verb::Reinstate, need.seat.is_leader()));
        let is_unfinished = self.roll.voters().any(|seat| !seat.is_updated());
        if next.is_none() && !is_unfinished {
            return Ok(());
        }
        self.check_cluster()?;
        let Some(next) = next.filter(|_| ledger.open.is_empty()) else { return Ok(()) };
        if next.verb == Verb::Apply {
            self.roll.voters().filter(|seat| !seat.is_updated()).try_for_each(passed_preflight)?;
        }
        if self.roll.roster.len() < 3 && !self.spec.rollout.allow_downtime {
            return Err(Reason::DowntimeNotAllowed(self.roll.roster.len()));
        }
        ledger::enter(ledger, next.seat.node, next.verb, next.stamp.clone(), false);
        ledger.slot = Some(next.seat.node.clone());
        Ok(())
    }

    /// A broken member needs no slot, but a revision that no member has proved goes to one at a time.
    fn may_mend(&self, need: &Need<'_>, ledger: &Ledger) -> bool {
        let seat = need.seat;
        let own = ledger.open.get(seat.node);
        if seat.standing != Standing::Broken || own.is_some_and(|grant| need.is_granted_by(grant)) {
            return false;
        }
        if need.verb == Verb::Reinstate {
            return own.is_none() && seat.report.step.is_none();
        }
        // A step whose order was withdrawn too late may be running this very target.
        let is_trying = own.is_some_and(|grant| grant.verb == Verb::Withdraw)
            && seat.report.step.as_ref().is_none_or(|step| !step.undoing);
        let is_proved = self.roll.voters().any(Seat::is_updated);
        let is_alone = ledger.open.keys().all(|node| node == seat.node);
        // A new minor is started only from a healthy cluster.
        let target = seat.target.and_then(|target| target.config.version()).map(|version| version.minor);
        let is_minor_in_use = self.roll.voters().filter_map(Seat::version).any(|version| Some(version.minor) >= target);
        !is_trying && passed_preflight(seat).is_ok() && (is_proved || is_alone) && is_minor_in_use
    }

    /// P1, as far as reports can tell. The keeper asks every member again.
    fn check_cluster(&self) -> Result<(), Reason> {
        for seat in self.roll.voters() {
            let wait = |cause: &str, remedy| Err(Reason::MemberUnhealthy(seat.node.clone(), cause.to_owned(), remedy));
            match (&seat.report.step, &seat.standing) {
                _ if seat.report.held => return wait("the member is stopped", "run `etcd-warden member start` there"),
                (_, Standing::Unknown(why)) => return wait(why, "bring the node back, or remove its member"),
                (Some(step), _) => return Err(Reason::Rolling(seat.node.clone(), step.message.clone())),
                (None, Standing::Broken) => {
                    return wait("the member is not healthy", "bring it back, or run `etcd-warden repair` there");
                }
                (None, Standing::Healthy) => {}
            }
        }
        self.roll.voters().find_map(blockage).map_or(Ok(()), Err)
    }
}

/// A problem on a node that no order can mend.
fn blockage(seat: &Seat<'_>) -> Option<Reason> {
    const PASSING: [&str; 5] = ["NoManifest", "NotIdentified", "Learner", "Removed", "MissingFile"];
    let problem = seat.report.problem.as_ref().filter(|problem| !PASSING.contains(&problem.reason.as_str()))?;
    Some(Reason::NodeBlocked(seat.node.clone(), problem.message.clone()))
}

fn passed_preflight(seat: &Seat<'_>) -> Result<(), Reason> {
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
