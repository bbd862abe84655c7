//! Chooses the next step: which node, with what order, or why none.

use super::procedure::{self, Context, Work, handoff, rollout};
use std::collections::{BTreeMap, BTreeSet};

use super::budget::Budget;
use super::cluster_state::{KnownHealth, NodeState};
use super::needs::{Need, Situation, blockage, passed_preflight};
use super::procedure::course::{self, Agenda};
use super::reason::Reason;
use super::tasks::Tasks;
use super::{backups, ledger, window};
use crate::api::advice;
use crate::api::cluster::Ledger;
use crate::api::member::Verb;
use crate::api::procedure::Duty;
use crate::api::report::Health;
use crate::code::Code;
use crate::ids::NodeName;
use crate::safety::{Unsafe, can_spare_one};

pub struct Outlook {
    pub reason: Reason,
    /// The nodes that should be trying their target.
    pub preflight: BTreeSet<NodeName>,
    /// The nodes that are to be ordered back from a failed revision.
    pub rolls_back: BTreeSet<NodeName>,
    /// Why what is needed next is not ordered.
    pub wait: Option<Reason>,
    /// Adoption or a version change is about to begin.
    pub is_upgrade_near: bool,

    /// The procedure and the phase that `reason` belongs to.
    pub heading: Option<String>,
    /// `None` leaves each node the duty that it has.
    pub duties: Option<BTreeMap<NodeName, Duty>>,
}

/// Enters in the ledger whatever is to be ordered or withdrawn now.
pub fn choose(budget: &Budget<'_>, ledger: &mut Ledger, revision: Option<i64>) -> Outlook {
    let Budget { view, cluster } = *budget;
    let of_revisions = ledger.open.iter().filter(|(_, open)| !open.verb.is_of_procedure());
    let failed_drains = of_revisions.filter_map(|(node, open)| Some((node.clone(), budget.drain_failure(node, open)?)));
    ledger.failures.extend(failed_drains);
    let situation = view.spec.as_ref().map(|spec| Situation { view, cluster, spec });
    if let Ok(situation) = &situation {
        ledger.may_go = handoff::permission(situation, ledger);
    }
    let agenda = situation.as_ref().map(|it| course::advance(it, budget, ledger)).unwrap_or_default();
    let (mut needs, hold, preflight) = match &situation {
        Ok(situation) => situation.needs(ledger),
        Err(invalid) => (Vec::new(), Some(Reason::InvalidSpec((*invalid).clone())), BTreeSet::new()),
    };
    let is_free = |need: &&Need<'_>| needs.iter().all(|other| other.state.node != need.state.node);
    let for_procedure: Vec<_> = agenda.needs.iter().filter(is_free).cloned().collect();
    needs.extend(for_procedure);
    let closed = window::closed_until(view).and_then(|opens| {
        let mut waiting = needs.extract_if(.., |need| window::applies_to(view, ledger, need)).collect::<Vec<_>>();
        Some(Reason::OutsideWindow(waiting.drain(..).next()?.state.node.clone(), opens))
    });
    // What stops only the revision is no news of a procedure, unless that waits for a preflight which it stops too.
    let is_unasked = matches!(&agenda.wait, Some(Reason::Preflight(node, _)) if !preflight.contains(node));
    let is_apart = ledger.procedure.is_some() && !agenda.rolls && !(is_unasked && hold.is_some());
    let hold = if is_apart { closed.or(agenda.wait.clone()) } else { hold.or(closed) };
    let is_upgrade_near = agenda.wants_snapshot
        || situation
            .as_ref()
            .is_ok_and(|situation| needs.iter().any(|need| rollout::needs_snapshot(situation, need, ledger)));
    let lacks_snapshot = is_upgrade_near && backups::has_failed_before_upgrade(view);
    // A revision whose preflight or snapshot has failed goes to no healthy member, so tasks need not wait for it.
    let is_held_up = |need: &Need<'_>| {
        (lacks_snapshot || matches!(hold, Some(Reason::PreflightFailed(..))))
            && need.verb == Verb::Apply
            && need.state.health == KnownHealth::Healthy
    };
    let is_busy = ledger.procedure.is_some() && !window::parks_procedure(view, ledger);
    let is_idle = needs.iter().all(is_held_up) && !is_busy && !matches!(hold, Some(Reason::Corrupt(_)));
    let for_tasks = Tasks { view, cluster, ledger }.needs(is_idle);
    needs.retain(|need| for_tasks.is_empty() || !is_held_up(need));
    needs.retain(|need| for_tasks.iter().all(|other| other.state.node != need.state.node));
    needs.extend(for_tasks);
    withdraw(budget, &needs, ledger);
    let going_back = needs.iter().filter(|need| need.verb == Verb::RollBack);
    let rolls_back: BTreeSet<_> = going_back.map(|need| need.state.node.clone()).collect();
    let wait = situation.ok().and_then(|situation| situation.order(budget, &needs, ledger).err());

    let under_way = ledger.open.first_key_value().map(|(node, open)| {
        if let Some(Err(wait)) = budget.prerequisite(node, open) {
            return wait;
        }
        let step = view.members.get(node).and_then(|member| member.report.as_ref()?.step.as_ref());
        let state = cluster.nodes.iter().find(|state| state.node == node);
        let is_silent =
            !view.nodes.get(node).is_some_and(|node| node.ready) || state.is_some_and(|state| state.silent.is_some());
        const SILENT: &str = "its step is open, but its node, agent or keeper is down";
        let remedy = state.map_or_else(|| "check the machine".into(), NodeState::remedy);
        let doing = match step {
            // A node is NotReady too while its API server cannot use its member, and its agent still reports then.
            Some(step) if is_silent => {
                format!("{SILENT}, and last said: {}; if that lasts, {remedy}", advice::after(&step.message, 0))
            }
            None if is_silent => format!("{SILENT}; if that lasts, {remedy}"),
            Some(step) => step.message.clone(),
            None => "handing the order to the keeper; if that lasts, check the node's agent".into(),
        };
        Reason::Rolling(node.clone(), doing)
    });
    // A step under way is shown to its end, so that whoever waits for the outcome gets all of it.
    // So is the way back from a failed revision.
    let going_on = under_way.clone().or(wait.clone().filter(|_| !rolls_back.is_empty()));
    let reason = going_on.or(hold.clone()).or(wait.clone()).unwrap_or_else(|| ending(budget, revision));
    let Agenda { heading, duties, wait: unrest, .. } = agenda;
    Outlook {
        reason,
        preflight,
        rolls_back,
        wait: under_way.or(wait).or(unrest).or(hold),
        is_upgrade_near,
        heading,
        duties,
    }
}

/// With nothing under way and nothing waited for, the work is done only if every voter shows it.
fn ending(budget: &Budget<'_>, revision: Option<i64>) -> Reason {
    // A legacy member that is down may have just been removed by its owner, and a restore ends in a release.
    let restores = budget.view.steering.restore_legacy;
    // One in a step may be leaving its original behind, and a standby may have taken over since it was reported.
    let has_standby =
        |state: &NodeState<'_>| state.report.original.as_ref().is_some_and(|original| original.has_standby);
    let is_unsettled = |state: &NodeState<'_>| {
        state.health != KnownHealth::Healthy || state.report.step.is_some() || has_standby(state)
    };
    // A member that is joining may have become a voter meanwhile.
    let silent = budget.cluster.guarded().filter(|state| !state.is_left_behind).find_map(|state| match &state.health {
        KnownHealth::Unknown(why) if state.silent.is_some() => {
            Some(Reason::Unconfirmed(state.node.clone(), why.clone(), state.remedy()))
        }
        KnownHealth::Unknown(_) | KnownHealth::Healthy | KnownHealth::Broken => None,
    });
    match budget.cluster.voters().find(|state| !state.is_updated() || restores && is_unsettled(state)) {
        Some(state) if restores && has_standby(state) => Reason::AwaitingLegacy(
            state.node.clone(),
            "our pod stands by for as long as the legacy member is removed or disabled; put that back".into(),
        ),
        Some(state) => Reason::NotUpdated(state.node.clone()),
        None if restores => silent.unwrap_or(Reason::LegacyRestored),
        None => silent.unwrap_or(Reason::Complete(revision.unwrap_or_default())),
    }
}

/// Takes back each order that is no longer wanted. A keeper that has already disturbed its member carries on.
fn withdraw(budget: &Budget<'_>, needs: &[Need<'_>], ledger: &mut Ledger) {
    let cluster = budget.cluster;
    let allow_downtime = budget.view.spec.as_ref().is_ok_and(|spec| spec.rollout.allow_downtime);
    for (node, open) in ledger.open.clone().into_iter().filter(|(_, open)| open.verb != Verb::Withdraw) {
        let report = cluster.nodes.iter().find(|state| *state.node == node).map(|state| state.report);
        let step = report.filter(|report| report.taken == open.id).and_then(|report| report.step.as_ref());
        if step.is_some_and(|step| step.disturbed) {
            continue;
        }
        // A rollout is named after the last order before it. If that order went out under this name, the next might share it.
        let is_of_earlier_rollout =
            open.verb == Verb::Apply && open.id <= ledger.rollout && !budget.is_delivered(&node, &open);
        let is_wanted =
            !is_of_earlier_rollout && needs.iter().any(|need| *need.state.node == node && need.is_covered_by(&open));
        // A broken member goes first, and its fix must not wait behind an order that waits for it. Nor may a
        // node stay without its guard while a peer is down, or a drain of it would cost nothing.
        let is_sick = |state: &NodeState<'_>| {
            state.health == KnownHealth::Broken || *state.node != node && state.health != KnownHealth::Healthy
        };
        let is_in_the_way = !open.fix
            && (step.is_some() && cluster.voters().any(is_sick)
                || !can_spare_one(cluster.roster.len()) && !allow_downtime);
        // A drain that got to the budget first may need the slot for its own node.
        let is_outrun = matches!(budget.prerequisite(&node, &open), Some(Err(Reason::BudgetHeld(..))));
        if !is_wanted || is_in_the_way || is_outrun {
            ledger::withdraw(ledger, &node);
        }
    }
}

impl Situation<'_> {
    /// Orders what can be ordered now, or says what is waited for. `Ok` with no order means that nothing is needed.
    fn order(&self, budget: &Budget<'_>, needs: &[Need<'_>], ledger: &mut Ledger) -> Result<(), Reason> {
        if let Some(need) = needs.iter().find(|need| self.may_fix(need, ledger)) {
            ledger::enter(ledger, need, true);
            return Ok(());
        }
        self.member_without_node().map_or(Ok(()), Err)?;
        let next = needs.iter().min_by_key(|need| {
            let (is_sound, is_undrained, leads) = budget.rank(need.state);
            let is_suspect = need.state.is_doubted && need.is_way_back();
            let can_wait = !matches!(need.verb, Verb::RevertToLastGood | Verb::Replace | Verb::RollBack);
            (is_sound, !is_suspect, is_undrained, can_wait, leads)
        });
        let unfinished = self.cluster.voters().find(|state| !state.is_updated() || state.awaits_edit());
        let Some(who) = next.map(|need| need.state).or(unfinished) else { return Ok(()) };
        let is_way_back = next.is_some_and(Need::is_way_back);
        self.check_cluster(who.node, is_way_back, true)?;
        let Some(next) = next.filter(|_| ledger.open.is_empty()) else { return Ok(()) };
        let context = Context { situation: self, ledger, next: Some(next) };
        let phase = procedure::current(&rollout::PHASES, &context).filter(|_| next.verb == Verb::Apply);
        let once = match phase.map(|(phase, behind)| (phase.work, behind)) {
            Some((Work::OnEveryNode(wait) | Work::Await(wait), behind)) => return Err(wait(&context, &behind)),
            Some((Work::Once(wait), behind)) => Some(wait(&context, &behind)),
            Some((Work::Restart | Work::Order(_) | Work::Duty(_), _)) | None => None,
        };
        // Consent is asked for only once nothing else is wrong.
        self.check_cluster(who.node, is_way_back, self.spec.rollout.allow_downtime)?;
        budget.check(next.state.node)?;
        let tasks = Tasks { view: self.view, cluster: self.cluster, ledger };
        if tasks.is_backing_up(next.state.node) {
            return Err(Reason::Rolling(next.state.node.clone(), "waiting for its backup to finish".into()));
        }
        once.map_or(Ok(()), Err)?;
        if rollout::needs_snapshot(self, next, ledger) {
            ledger.has_snapshot = true;
            if rollout::changes_version(next.state) {
                ledger.snapshot_for = Some(self.cluster.versions.clone());
            }
        }
        ledger::enter(ledger, next, false);

        ledger.slot = Some(next.state.node.clone());
        let until =
            window::span(self.view).filter(|_| window::applies_to(self.view, ledger, next)).map(|it| it.closes_at);
        ledger.open.entry(next.state.node.clone()).and_modify(|open| open.until = until);
        Ok(())
    }

    pub(super) fn member_without_node(&self) -> Option<Reason> {
        let member = self.cluster.unreported()?;
        let label = self.cluster.label(&member.id);
        // An id alone says nothing of where to look.
        const PLACE: &str = "; `kubectl -n etcd-warden get pods` shows each node's agent and keeper";
        let place = if label == member.id.0 { PLACE } else { "" };
        Some(Reason::MemberWithoutNode(label, place))
    }

    /// A broken member needs no slot, but a revision that no member has proved goes to one at a time.
    fn may_fix(&self, need: &Need<'_>, ledger: &Ledger) -> bool {
        let state = need.state;
        let own = ledger.open.get(state.node);
        if need.verb == Verb::Replace {
            // One at a time, but a node that has died in mid-replacement holds up no other.
            let is_at_it = |other: &NodeState<'_>| {
                let waits_for_us = other.report.step.as_ref().is_some_and(|step| step.reason == Code::JoinBlocked);
                other.report.rebuilding && self.view.is_ready(other.node) && !waits_for_us
            };
            let is_free = !self.cluster.nodes.iter().any(|other| other.node != state.node && is_at_it(other));
            let is_down = state.report.health != Some(Health::Healthy) || !state.is_voter;
            return is_down && is_free && own.is_none_or(|open| !need.is_covered_by(open));
        }
        // A member that is being defragmented, or restarted for a procedure, only looks broken.
        let is_no_fix = |verb: Verb| verb == Verb::Defragment || verb.is_of_procedure();
        if is_no_fix(need.verb)
            || own.is_some_and(|open| is_no_fix(open.verb))
                && state.report.step.as_ref().is_some_and(|step| step.disturbed)
        {
            return false;
        }
        if state.health != KnownHealth::Broken || own.is_some_and(|open| need.is_covered_by(open)) {
            return false;
        }
        if matches!(need.verb, Verb::RevertToLastGood | Verb::RollBack) {
            return own.is_none() && state.report.step.is_none();
        }
        // A step whose order was withdrawn too late may be running this very target.
        let is_trying = own.is_some_and(|open| open.verb == Verb::Withdraw)
            && state.report.step.as_ref().is_none_or(|step| !step.undoing);
        let is_proved = self.cluster.voters().any(NodeState::is_updated);
        let is_alone = ledger.open.keys().all(|node| node == state.node);
        // A new minor is started only from a healthy cluster.
        let target = state.target.and_then(|target| target.config.version()).map(|version| version.minor);
        let is_minor_in_use =
            self.cluster.voters().filter_map(NodeState::version).any(|version| Some(version.minor) >= target);
        !is_trying && passed_preflight(state).is_ok() && (is_proved || is_alone) && is_minor_in_use
    }

    /// No doubt about the member that is `going_back` holds that up, since its revision may be the cause.
    pub(super) fn check_cluster(&self, who: &NodeName, going_back: bool, allows_downtime: bool) -> Result<(), Reason> {
        let is_joining = |state: &&NodeState<'_>| state.report.rebuilding && self.view.is_ready(state.node);
        if let Some(state) = self.cluster.nodes.iter().find(is_joining) {
            return Err(Reason::Rolling(state.node.clone(), "it is joining as a new member".into()));
        }
        let is_going_back = |state: &NodeState<'_>| going_back && state.node == who;
        let verdict = |state: &NodeState<'_>| match state.report.step {
            _ if state.report.held => Some(false),
            None if state.is_doubted && is_going_back(state) => Some(true),
            _ => state.awaits_edit().then_some(false),
        };
        match self.cluster.may_restart(who, verdict, allows_downtime) {
            Ok(()) => {}
            Err(Unsafe::Unhealthy(node)) => return Err(self.cluster.state(&node.0).map_or(Reason::Discovering, unfit)),
            Err(_) => return Err(Reason::DowntimeNotAllowed(self.cluster.roster.len())),
        }
        // After the check of health, since the remedy stops a member.
        if let Some(state) = self.cluster.voters().find(|it| it.node != who && handoff::is_being_taken_over(it)) {
            return Err(Reason::MemberUnhealthy(
                state.node.clone(),
                "our pod is taking over".into(),
                handoff::HASTEN.into(),
            ));
        }
        let mut others = self.cluster.voters().filter(|state| !(state.is_blind() && is_going_back(state)));
        others.find_map(blockage).map_or(Ok(()), Err)
    }
}

/// Why a member keeps the others from being disturbed.
fn unfit(state: &NodeState<'_>) -> Reason {
    let wait = |cause: &str, remedy: &str| Reason::MemberUnhealthy(state.node.clone(), cause.into(), remedy.into());
    match (&state.report.step, &state.health) {
        _ if state.report.held => wait("the member is stopped", "run `etcd-warden member start` there"),
        (None, _) if state.awaits_edit() => {
            Reason::Rolling(state.node.clone(), "waiting for etcd to serve on its edited manifest".into())
        }
        (_, KnownHealth::Unknown(why)) if state.is_doubted && state.report.way_back.is_some() => {
            wait(why, "if that lasts, check the node. If its revision is the cause, run `etcd-warden rollout undo`")
        }
        (_, KnownHealth::Unknown(why)) => wait(why, &format!("if that lasts, {}", state.remedy())),
        (Some(step), _) => Reason::Rolling(state.node.clone(), step.message.clone()),
        (None, _) => wait("the member is not healthy", "if that lasts, run `etcd-warden doctor` there"),
    }
}

impl Outlook {
    /// A message, after the phase that it belongs to.
    pub fn headed(&self, message: &str) -> String {
        self.heading.as_ref().map_or_else(|| message.to_owned(), |heading| format!("{heading}: {message}"))
    }
}
