//! The gate that a restarted member must pass, and what follows when it does not.

use super::exit::{Cause, with_log};
use super::observation::{Answer, Asked, Detour, Observation};
use super::probation::{self};
use super::reason::Reason;
use super::rollback_target::{Why, is_past_return, rollback_target};
use super::{Action, PhaseMemory, Turn, adopt, clients, moved, record, rollback};
use super::{authority, relocate};
use crate::api::report::Failure;
use crate::ids::Millis;
use crate::safety::quorum;
use crate::wire::journal::{Manifest, Member, Phase, Probation, ProcessId, Progress, Run, Source, Step, Work};

/// Members are asked at slightly different moments, so a busy leader is always a little ahead.
const CAUGHT_UP_WITHIN: u64 = 1_000;
/// While its API server hangs, the kubelet takes up to two minutes to start a pod.
const START_EXPECTED_WITHIN: Millis = 150_000;
/// A member that has read, written or applied nothing for this long is not merely slow.
const PROGRESS_WINDOW: Millis = 10_000;
/// Slowness excuses a member for this many deadlines, so that a busy loop cannot hold the slot for ever.
const PATIENCE: u64 = 12;
/// How much of the deadline a killed keeper may forget.
const CHECKPOINT_EVERY: Millis = 10_000;

/// Waiting does not fix a URL or a limit. This is for peers to hear of a new URL, and for a slow disk.
const CLIENTS_SERVED_WITHIN: Millis = 20_000;
/// A kubelet or runtime that has come back may stop the old process some seconds later, for a change that it saw.
const STAYS_FOR: Millis = 10_000;

const CHANGED: &str = "someone else changed the manifest in mid-step";

/// The conditions that concern the member alone. Yields the process that meets them.
pub fn check_member<'a>(turn: &Turn<'a>, goal: &Manifest) -> Result<&'a ProcessId, Reason> {
    let (seen, step) = (turn.seen, turn.step);
    let process = seen.process.as_ref().ok_or(Reason::Starting)?;
    if process.stamp != goal.stamp || Some(&process.id) == step.claim.process.as_ref() {
        return Err(Reason::Stopping);
    }
    let answered = seen.survey.own.as_ref().ok_or(Reason::Loading)?;
    let foreign = || Reason::ForeignMember(answered.id.to_string(), answered.cluster.to_string());
    let own = turn.member.answer(seen).ok_or_else(foreign)?;
    if !own.serves {
        return Err(Reason::Joining);
    }
    // An alarm outlasts the revision that raised it, so it cannot count against going back.
    let known = step.before.alarms.as_ref().filter(|_| step.goes_forward());
    if let Some(alarm) = known.and_then(|before| own.alarms.difference(before).next()) {
        return Err(Reason::NewAlarm(alarm.clone()));
    }
    if !is_caught_up(own, seen) {
        return Err(Reason::CatchingUp);
    }
    Ok(&process.id)
}

pub fn is_caught_up(own: &Answer, seen: &Observation) -> bool {
    seen.survey
        .answers()
        .filter(|answer| answer.is_leader)
        .all(|leader| leader.committed <= own.applied + CAUGHT_UP_WITHIN)
}

fn check_node<'a>(turn: &Turn<'a>, goal: &Manifest) -> Result<&'a ProcessId, Reason> {
    let process = check_member(turn, goal)?;
    if matches!(turn.seen.detour, Detour::Open | Detour::Draining) {
        return Err(Reason::ClosingDetour);
    }
    clients::check(turn, goal)?;
    if authority::awaits(turn, |trust| trust.stale_api_server.is_some()) {
        return Err(Reason::RestartingApiServer);
    }
    // After a failed revision the API server may be in a back-off of its own, which must not bar the way back.
    if turn.step.before.api_ready && turn.seen.api_ready != Asked::Yes(true) && !turn.step.rolls_back {
        return Err(Reason::ApiNotReady);
    }
    if is_kept(turn) && !turn.seen.kubelet_syncing {
        return Err(Reason::KubeletNotSyncing);
    }
    Ok(process)
}

/// Whether the process from before the step still runs, though its manifest has been away.
fn is_kept(turn: &Turn<'_>) -> bool {
    turn.step.is_disturbed()
        && turn.seen.process.as_ref().is_some_and(|it| Some(&it.id) == turn.step.before.process.as_ref())
}

/// `Gating`: passes the member, fails it, or waits.
pub fn watch(turn: &Turn<'_>, goal: &Manifest, memory: &mut PhaseMemory) -> Action {
    let (seen, step) = (turn.seen, turn.step);
    if seen.manifests.len() <= 1 && !goal.is(seen.manifest()) {
        if let Some(moved) = moved::obstacle(turn.member, seen, false) {
            let mut turned = step.clone();
            if !step.is_undoing() {
                turn_around(turn.member, &mut turned, CHANGED.into(), false);
            }
            return end_undone(&Turn { step: &turned, ..*turn }, &moved.to_string());
        }
        // Turning around would install the revision that has failed.
        if step.rolls_back && !step.is_undoing() {
            return turn.update(|next| next.phase = Phase::Waiting);
        }
        return fail(turn, CHANGED.into(), false);
    }
    // No manifest would have run.
    if step.rolls_back && !step.is_undoing() && !seen.has_data && turn.unhealthy_for.is_some() {
        return turn.update(|next| next.phase = Phase::Waiting);
    }
    let is_old_pods_exit = replaces_its_double(turn.member, step) || follows_its_removal(turn, goal);
    if !step.is_undoing() && !is_old_pods_exit && has_crashed(turn, goal, memory) {
        let exit = seen.exit.clone().unwrap_or_default();
        return fail(turn, exit.describe(exit.cause(false), &goal.config, seen), true);
    }
    let reason = match check_node(turn, goal) {
        Ok(process) => {
            let since = memory.passing_since.take().filter(|(same, _)| same == process).map_or(seen.now, |(_, at)| at);
            memory.passing_since = Some((process.clone(), since));
            let least = if is_kept(turn) { STAYS_FOR } else { 0 };
            if seen.now - since >= least.max(u64::from(step.terms.min_ready_seconds) * 1000) {
                return pass(turn, goal);
            }
            Reason::Settling
        }
        Err(reason) => {
            memory.passing_since = None;
            reason
        }
    };
    if reason == Reason::RestartingApiServer
        && let Some(action) = authority::stop_api_server(&mut memory.api_server_signalled, seen.now)
    {
        return action;
    }
    let fails_clients = matches!(reason, Reason::Unreached(_) | Reason::UnreachedBy(..) | Reason::LargeWrite(_));
    let failing_since = memory.failing_clients_since.take().unwrap_or(seen.now);
    if let Some(peer) = peer_at_fault(turn, &reason) {
        return Action::Wait(Reason::PeerAtFault(peer));
    }
    memory.failing_clients_since = fails_clients.then_some(failing_since);
    if fails_clients && seen.now - failing_since >= CLIENTS_SERVED_WITHIN {
        return fail(turn, format!("it did not pass the gate ({reason})"), true);
    }
    // A kubelet that comes back may yet stop the member, so an undo keeps its claim, and then starts its deadline anew.
    if !step.goes_forward() && !seen.kubelet_syncing && reason != Reason::Settling {
        memory.spent = 0;
        return if step.spent > 0 {
            turn.update(|next| next.spent = 0)
        } else {
            Action::Wait(Reason::KubeletNotSyncing)
        };
    }
    let is_unstarted = matches!(reason, Reason::Starting | Reason::Stopping) && seen.starts == Asked::Yes(0);
    let deadline = u64::from(step.terms.deadline_seconds) * 1000;
    if !is_making_progress(turn, &reason, memory) || turn.in_phase_for > deadline * PATIENCE {
        memory.spent += turn.elapsed;
    }
    let spent = step.spent + memory.spent;
    // A member that is settling gets to finish, or to stumble.
    if spent >= deadline && reason != Reason::Settling {
        let last = if is_unstarted { Reason::NeverStarted } else { reason };
        let cause = format!("it did not pass the gate in {} s ({last})", step.terms.deadline_seconds);
        return fail(turn, with_log(&cause, seen), !is_unstarted || seen.kubelet_syncing);
    }
    if memory.spent >= CHECKPOINT_EVERY {
        memory.spent = 0;
        return turn.update(|next| next.spent = spent);
    }
    Action::Wait(if is_unstarted && spent >= START_EXPECTED_WITHIN { Reason::NeverStarted } else { reason })
}

/// An edit keeps the stamp, so a last start of its pod passes for a crash of the good manifest. Only the deadline judges
/// such a step.
pub fn replaces_its_double(member: &Member, step: &Step) -> bool {
    let good = &member.good;
    let edit = step.claim.manifest.as_ref().filter(|found| step.goal() == Some(good) && found.text != good.text);
    edit.is_some_and(|edit| adopt::as_found(member, edit).stamp == good.stamp)
}

/// The kubelet may stop the pod of a removed manifest only when that is back. So a signal is no crash there.
fn follows_its_removal(turn: &Turn<'_>, goal: &Manifest) -> bool {
    let is_put_back = turn.step.claim.manifest.is_none() && *goal == turn.member.good;
    is_put_back && turn.seen.exit.as_ref().is_none_or(|exit| exit.cause(false) == Cause::Outside)
}

/// The process that was seen is gone, or the kubelet had to start a second: a quick crash falls between two looks.
fn has_crashed(turn: &Turn<'_>, goal: &Manifest, memory: &mut PhaseMemory) -> bool {
    let process = turn.seen.process.as_ref().filter(|process| process.stamp == goal.stamp);
    let process = process.map(|process| &process.id).filter(|id| Some(*id) != turn.step.claim.process.as_ref());
    if memory.started.is_none() {
        memory.started = process.cloned();
    }
    turn.step.is_disturbed() && (turn.seen.starts.is(|starts| *starts > 1) || turn.seen.exit.is_some())
        || memory.started.as_ref() != process
}

/// The peer whose trouble, not this revision, keeps the running member from passing.
fn peer_at_fault(turn: &Turn<'_>, reason: &Reason) -> Option<String> {
    let (member, survey) = (turn.member, &turn.seen.survey);
    let silent = member.other_voters().find(|peer| !survey.peers.contains_key(&peer.id));
    let answering = member.other_voters().filter(|peer| survey.peers.contains_key(&peer.id)).count() + 1;
    let culprit = if matches!(reason, Reason::Loading | Reason::Joining) {
        silent.filter(|_| answering < quorum(member.voters()))
    } else if matches!(reason, Reason::CatchingUp | Reason::ApiNotReady | Reason::LargeWrite(_)) {
        member.other_voters().find(|peer| !survey.peer_serves(&peer.id))
    } else {
        None
    };
    culprit.map(|peer| peer.label())
}

/// A large database takes long to load and a long log to apply: neither is a failure while it moves.
fn is_making_progress(turn: &Turn<'_>, reason: &Reason, memory: &mut PhaseMemory) -> bool {
    // They have a limit of their own.
    if turn.seen.has_laggards && matches!(reason, Reason::Loading | Reason::Joining | Reason::ClosingDetour) {
        return true;
    }
    if !matches!(reason, Reason::Loading | Reason::Joining | Reason::CatchingUp) {
        return false;
    }
    let seen = turn.seen;
    let work = seen.process.as_ref().map(|process| process.work);
    let mark = seen.survey.own.as_ref().map(|own| own.applied).or(work).unwrap_or(0);
    if mark != memory.progress.0 {
        memory.progress = (mark, seen.now);
    }
    mark > 0 && seen.now - memory.progress.1 < PROGRESS_WINDOW
}

fn pass(turn: &Turn<'_>, goal: &Manifest) -> Action {
    match turn.step.undoing() {
        None if turn.step.rolls_back => end_rolled_back(turn, goal),
        None => succeed(turn, goal),
        Some(_) if is_past_return(turn.step, &turn.member.good) => end_undone(
            turn,
            "the old minor can no longer start, so the member runs its last good settings on the new image",
        ),
        Some(_) => end_undone(turn, "the member is back on its last good manifest"),
    }
}

/// Ends a step whose goal is now the last good manifest.
pub fn succeed(turn: &Turn<'_>, goal: &Manifest) -> Action {
    let source = turn.step.source.clone();
    turn.end(Ok("the member is healthy".into()), |journal| {
        let Some(member) = &mut journal.member else { return };
        member.run = Run::Running;
        // A command keeps to an image that someone else has moved to. That stays drift, so the operator holds for it.
        let is_command = matches!(source, Source::Request { .. });
        match member.upgraded.as_mut().filter(|found| is_command && found.config.image == goal.config.image) {
            Some(found) => *found = goal.clone(),
            None => (member.good, member.upgraded) = (goal.clone(), None),
        }
        // The member serves on it, so its data opens there.
        member.floor = member.floor.min(goal.config.version().map(|version| version.minor));
        if let Some((relocation, _)) = turn.step.relocation() {
            relocate::arrive(member, relocation);
        }
        match source {
            Source::Order { .. } if turn.step.purpose.is_some() => {}
            Source::Order { .. } if *goal != turn.member.good => {
                member.probation = Probation::after(turn.step, turn.member, turn.seen);
                (journal.failure, journal.relapse) = (None, None);
            }
            Source::Order { .. } => journal.failure = None,
            Source::Request { overrides, .. } => member.overrides.extend(overrides),
            Source::Probation => {}
        }
    })
}

fn end_rolled_back(turn: &Turn<'_>, goal: &Manifest) -> Action {
    let revision = turn.member.probation.as_ref().map_or(0, |probation| probation.revision);
    let done = format!(
        "the member is back from revision {revision}, which now counts as failed; change the spec once the API takes writes"
    );
    turn.end(Ok(done), |journal| {
        if matches!(turn.step.source, Source::Request { .. }) {
            probation::fail(journal, "someone ran `etcd-warden repair --undo`".into());
        }
        rollback::arrive(journal, goal, turn.seen.date);
    })
}

/// `is_revision_at_fault` says that the other members which the rollout has reached are to go back too.
fn fail(turn: &Turn<'_>, cause: String, is_revision_at_fault: bool) -> Action {
    if turn.step.is_undoing() {
        return end_undone(turn, &format!("going back did not help, so run `etcd-warden doctor` on the node: {cause}"));
    }
    let is_new = turn.step.goal().is_some_and(|goal| *goal != turn.member.good && *goal != turn.member.original);
    // With no data, no manifest would have run.
    let rollout = turn.step.rollout().filter(|_| is_revision_at_fault && is_new && turn.seen.has_data);
    let failure = turn.step.failure(&cause).map(|failure| Failure { rollout, ..failure });
    undo(turn, cause, failure)
}

/// Turns the step around. With a `failure`, the goal was tried and must not be ordered again.
pub fn undo(turn: &Turn<'_>, cause: String, failure: Option<Failure>) -> Action {
    let mut next = turn.journal.clone();
    next.failure = failure.or(next.failure);
    next.activity.step_mut().into_iter().for_each(|step| turn_around(turn.member, step, cause.clone(), false));
    record(turn.journal, next)
}

pub fn turn_around(member: &Member, step: &mut Step, cause: String, called_off: bool) {
    step.work = Work::Install(Box::new(rollback_target(member, Why::Undo(step))));
    (step.progress, step.phase, step.spent) = (Progress::Undoing { cause, called_off }, Phase::Waiting, 0);
}

fn end_undone(turn: &Turn<'_>, outcome: &str) -> Action {
    let step = turn.step;
    let message = format!("{}; {outcome}", step.undoing().unwrap_or_default());
    turn.end(Err(message.clone()), |journal| {
        let is_own = |failure: &&mut Failure| matches!(step.source, Source::Order { id, .. } if id == failure.order);
        if let Some(failure) = journal.failure.as_mut().filter(is_own) {
            failure.message = message;
        }
        if step.rolls_back {
            rollback::give_up(journal, step.undoing().unwrap_or_default());
        }
        let (Some(member), Some(goal)) = (&mut journal.member, step.goal()) else { return };
        member.run = Run::Running;
        if member.is_past_return() {
            member.good = goal.clone();
        }
    })
}
