//! The gate that a restarted member must pass, and what follows when it does not.

use super::journal::{Phase, Release, Source, Step, Work};
use super::observation::{Answer, Detour, Millis, Observation, ProcessId};
use super::reason::Reason;
use super::{Action, PhaseMemory, Turn, record};
use crate::api::report::Failure;
use crate::settings::flags::Flags;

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

/// The conditions that concern the member alone. Yields the process that meets them.
pub fn check_member<'a>(turn: &Turn<'a>, goal: &Release) -> Result<&'a ProcessId, Reason> {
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
    let known = step.before.alarms.as_ref().filter(|_| step.undoing.is_none());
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

fn check_node<'a>(turn: &Turn<'a>, goal: &Release) -> Result<&'a ProcessId, Reason> {
    let process = check_member(turn, goal)?;
    if matches!(turn.seen.detour, Detour::Open | Detour::Draining) {
        return Err(Reason::ClosingDetour);
    }
    if turn.step.before.api_ready && !turn.seen.api_ready {
        return Err(Reason::ApiNotReady);
    }
    Ok(process)
}

/// `Gating`: passes the member, fails it, or waits.
pub fn watch(turn: &Turn<'_>, goal: &Release, memory: &mut PhaseMemory) -> Action {
    let (seen, step) = (turn.seen, turn.step);
    if seen.manifests.len() <= 1 && !goal.is(seen.manifest()) {
        return fail(turn, "someone else changed the manifest in mid-step".into());
    }
    if step.undoing.is_none() && has_crashed(turn, goal, memory) {
        return fail(turn, "etcd exited".into());
    }
    let reason = match check_node(turn, goal) {
        Ok(process) => {
            let since = memory.passing_since.take().filter(|(same, _)| same == process).map_or(seen.now, |(_, at)| at);
            memory.passing_since = Some((process.clone(), since));
            if seen.now - since >= u64::from(step.terms.min_ready_seconds) * 1000 {
                return pass(turn, goal, process);
            }
            Reason::Settling
        }
        Err(reason) => {
            memory.passing_since = None;
            reason
        }
    };
    if let Some(peer) = peer_at_fault(turn, &reason) {
        return Action::Wait(Reason::PeerAtFault(peer));
    }
    // A kubelet that comes back may yet stop the member, so an undo keeps its claim, and then starts its deadline anew.
    if step.undoing.is_some() && !seen.kubelet_syncing && reason != Reason::Settling {
        memory.spent = 0;
        return if step.spent > 0 {
            turn.update(|next| next.spent = 0)
        } else {
            Action::Wait(Reason::KubeletNotSyncing)
        };
    }
    let is_unstarted = matches!(reason, Reason::Starting | Reason::Stopping) && seen.starts == 0;
    let deadline = u64::from(step.terms.deadline_seconds) * 1000;
    if !is_making_progress(turn, &reason, memory) || seen.now - memory.entered > deadline * PATIENCE {
        memory.spent += turn.elapsed;
    }
    let spent = step.spent + memory.spent;
    // A member that is settling gets to finish, or to stumble.
    if spent >= deadline && reason != Reason::Settling {
        let last = if is_unstarted { Reason::NeverStarted } else { reason };
        return fail(turn, format!("it did not pass the gate in {} s ({last})", step.terms.deadline_seconds));
    }
    if memory.spent >= CHECKPOINT_EVERY {
        memory.spent = 0;
        return turn.update(|next| next.spent = spent);
    }
    Action::Wait(if is_unstarted && spent >= START_EXPECTED_WITHIN { Reason::NeverStarted } else { reason })
}

/// The process that was seen is gone, or the kubelet had to start a second: a quick crash falls between two looks.
fn has_crashed(turn: &Turn<'_>, goal: &Release, memory: &mut PhaseMemory) -> bool {
    let process = turn.seen.process.as_ref().filter(|process| process.stamp == goal.stamp);
    let process = process.map(|process| &process.id).filter(|id| Some(*id) != turn.step.claim.process.as_ref());
    if memory.started.is_none() {
        memory.started = process.cloned();
    }
    turn.step.disturbed && turn.seen.starts > 1 || memory.started.as_ref() != process
}

/// The peer whose trouble, not this revision, keeps the running member from passing.
fn peer_at_fault(turn: &Turn<'_>, reason: &Reason) -> Option<String> {
    let (member, survey) = (turn.member, &turn.seen.survey);
    let silent = member.other_voters().find(|peer| !survey.peers.contains_key(&peer.id));
    let answering = member.other_voters().filter(|peer| survey.peers.contains_key(&peer.id)).count() + 1;
    let culprit = if matches!(reason, Reason::Loading | Reason::Joining) {
        silent.filter(|_| answering < member.quorum())
    } else if matches!(reason, Reason::CatchingUp | Reason::ApiNotReady) {
        member.other_voters().find(|peer| !survey.peer_serves(&peer.id))
    } else {
        None
    };
    culprit.map(|peer| peer.label())
}

/// A large database takes long to load and a long log to apply: neither is a failure while it moves.
fn is_making_progress(turn: &Turn<'_>, reason: &Reason, memory: &mut PhaseMemory) -> bool {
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

fn pass(turn: &Turn<'_>, goal: &Release, process: &ProcessId) -> Action {
    match &turn.step.undoing {
        None => succeed(turn, goal, Some(process)),
        Some(_) if is_past_return(turn.step, &turn.member.good) => end_undone(
            turn,
            "the old minor can no longer start, so the member runs its last good settings on the new image",
        ),
        Some(_) => end_undone(turn, "the member is back on its last good manifest"),
    }
}

/// Ends a step whose goal is now the last good manifest.
pub fn succeed(turn: &Turn<'_>, goal: &Release, process: Option<&ProcessId>) -> Action {
    let source = turn.step.source.clone();
    turn.end(Ok("the member is healthy".into()), |journal| {
        let Some(member) = &mut journal.member else { return };
        (member.held, member.yields) = (false, false);
        // A command keeps to an image that someone else has moved to. That stays drift, so the operator holds for it.
        let is_command = matches!(source, Source::Request { .. });
        match member.upgraded.as_mut().filter(|found| is_command && found.config.image == goal.config.image) {
            Some(found) => *found = goal.clone(),
            None => (member.good, member.upgraded) = (goal.clone(), None),
        }
        match source {
            Source::Order { revision, .. } => {
                journal.failure = None;
                member.gated = process.map(|process| (process.clone(), revision)).or(member.gated.take());
            }
            Source::Request { overrides, .. } => {
                member.overrides.extend(overrides);
                member.gated = None;
            }
        }
    })
}

fn fail(turn: &Turn<'_>, cause: String) -> Action {
    let with_log = |text: &str| match &turn.seen.last_error {
        Some(line) => format!("{text}; its last error: {line}"),
        None => text.to_owned(),
    };
    match turn.step.undoing {
        None => undo(turn, with_log(&cause), true),
        Some(_) => end_undone(
            turn,
            &with_log(&format!("going back did not help, so run `etcd-warden repair` on the node: {cause}")),
        ),
    }
}

/// Turns the step around. `is_failure` says that the goal was tried, so that it must not be ordered again.
pub fn undo(turn: &Turn<'_>, cause: String, is_failure: bool) -> Action {
    let mut next = turn.journal.clone();
    next.failure = turn.step.failure(&cause).filter(|_| is_failure).or(next.failure);
    if let Some(step) = &mut next.step {
        step.work = Work::Install(Box::new(way_back(step, &step.fallback)));
        (step.undoing, step.phase, step.disturbed, step.spent) = (Some(cause), Phase::Waiting, true, 0);
        step.interrupted = None;
    }
    record(turn.journal, next)
}

fn is_past_return(step: &Step, from: &Release) -> bool {
    step.disturbed && step.claim.no_return > from.config.version().map(|version| version.minor)
}

/// `release`, or past the point of no return its settings on the step's image.
pub fn way_back(step: &Step, release: &Release) -> Release {
    match step.goal().filter(|_| is_past_return(step, release)) {
        Some(goal) => {
            let moved = release.config.changed(&goal.config.image, &Flags::new()).and_then(Release::of);
            moved.unwrap_or_else(|_| goal.clone())
        }
        None => release.clone(),
    }
}

fn end_undone(turn: &Turn<'_>, outcome: &str) -> Action {
    let step = turn.step;
    let message = format!("{}; {outcome}", step.undoing.as_deref().unwrap_or_default());
    turn.end(Err(message.clone()), |journal| {
        let is_own = |failure: &&mut Failure| matches!(step.source, Source::Order { id, .. } if id == failure.order);
        if let Some(failure) = journal.failure.as_mut().filter(is_own) {
            failure.message = message;
        }
        let (Some(member), Some(goal)) = (&mut journal.member, step.goal()) else { return };
        (member.gated, member.held) = (None, false);
        if member.is_past_return() {
            member.good = goal.clone();
        }
    })
}
