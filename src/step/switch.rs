//! From a waiting step to the new manifest on disk.

use super::authority;
use super::changeover::STOP_MARGIN;
use super::observation::{Asked, Detour, Observation};
use super::outage::{self, Way};
use super::reason::Reason;
use super::rollback_target::{Why, rollback_target};
use super::{Action, PhaseMemory, Turn, adopt, clearance, gate, record, rollback};
use crate::api::report::Verdict;
use crate::api::trust::Trust;
use crate::ids::{MemberId, Millis};
use crate::settings::flags::Flags;
use crate::settings::version::Version;
use crate::wire::journal::Peer;
use crate::wire::journal::{Before, Claim, Manifest, Phase, Progress, Run, Source, Step, Work};

/// The kubelet forgets a stopped pod within 2 s. If it shows no sign of that, its back-off is the lesser evil.
const LINGER_LIMIT: Millis = 5_000;
/// A keeper that dies just after changing its manifest shows no claim, and its member serves for this much longer.
pub const KUBELET_REACTS_WITHIN: Millis = 2_000;

/// `Waiting`: claims the member once it may be disturbed.
pub fn claim(turn: &Turn<'_>) -> Action {
    let (seen, step) = (turn.seen, turn.step);
    if let Some(action) = shortcut(turn) {
        return action;
    }
    if let Err(reason) = clearance::check(turn) {
        return refuse_or_wait(turn, reason);
    }
    let (process, serving) = (seen.process.as_ref(), turn.unhealthy_for.is_none());
    turn.update(|next| {
        next.phase = Phase::Claimed;
        if !step.is_disturbed() {
            let process = process.map(|process| process.id.clone());
            let unreached = seen.clients.as_ref().filter(|_| serving).map(|clients| clients.unreached.clone());
            next.before = Before {
                process,
                api_ready: seen.api_ready == Asked::Yes(true),
                alarms: seen.survey.known_alarms(),
                unreached,
            };
            next.fallback = rollback_target(turn.member, Why::Claim(seen));
        }
        next.claim = Claim {
            manifest: seen.manifest().cloned(),
            // The kubelet may never have stopped the original process; going back then needs no new one.
            process: process
                .map(|process| process.id.clone())
                .filter(|id| !step.is_undoing() || Some(id) != step.before.process.as_ref()),
            serving,
            no_return: step.claim.no_return.filter(|_| step.is_disturbed()).or_else(|| no_return(turn)),
        };
    })
}

/// Ends or skips what needs no disturbance.
fn shortcut(turn: &Turn<'_>) -> Option<Action> {
    let (seen, step) = (turn.seen, turn.step);
    let serves = turn.unhealthy_for.is_none();
    let goal = step.goal()?;
    // Only a restart makes etcd read its CA again.
    let is_stale =
        seen.has_old_ca && matches!(step.source, Source::Request { .. }) || authority::awaits(turn, Trust::is_stale);
    let needs_restart = is_stale && !step.is_disturbed();
    let runs_goal = seen.process.as_ref().is_some_and(|process| process.stamp == goal.stamp) && !needs_restart;
    if goal.is(seen.manifest()) && (serves && runs_goal || step.is_undoing()) {
        if !step.is_disturbed() && *goal == turn.member.good {
            return Some(gate::succeed(turn, goal));
        }
        return Some(turn.update(|next| {
            next.phase = Phase::Gating;
            (next.claim.process, next.claim.manifest) = (None, None);
            if let Progress::Changed { took_over } = &mut next.progress {
                *took_over = None;
            }
            if !step.is_disturbed() {
                next.before.alarms = seen.survey.known_alarms();
            }
        }));
    }
    if let Some(image) = upgraded_in_mid_step(turn, goal) {
        let resumed = if turn.member.is_held() { "the member is no longer stopped, but " } else { "" };
        return Some(turn.end(Err(format!("{resumed}{}", Reason::NewerImage(image))), |journal| {
            journal.member.iter_mut().for_each(|it| it.run = Run::Running);
        }));
    }
    let is_needless_fix = serves && matches!(step.source, Source::Order { fix: true, .. }) && !step.is_undoing();
    is_needless_fix.then(|| match step.took_over() {
        // The member was only slow, and that step's manifest may yet pass.
        Some(earlier) => resume(turn, earlier),
        None => give_up(turn, "the member serves, so it is not fixed".into()),
    })
}

fn resume(turn: &Turn<'_>, earlier: &Step) -> Action {
    let mut next = turn.journal.with(Step { terms: turn.step.terms, ..earlier.clone() });
    // Its command was told that the fix had taken over.
    next.reply.take_if(|reply| matches!(&earlier.source, Source::Request { id, .. } if *id == reply.request));
    record(turn.journal, next)
}

/// Whoever has laid a newer etcd over this step's manifest, or in a stopped member's place, may have changed the data.
fn upgraded_in_mid_step(turn: &Turn<'_>, goal: &Manifest) -> Option<String> {
    let is_ours_to_start = turn.step.is_disturbed() || turn.member.is_held();
    let found = turn.seen.manifest().filter(|found| is_ours_to_start && !turn.member.original.is(Some(found)))?;
    let is_newer = found.image.as_deref().and_then(Version::in_tag) > goal.config.version();
    found.image.clone().filter(|_| is_newer && adopt::as_found(turn.member, found).stamp.is_none())
}

/// A command is told at once of what waiting cannot cure. An order waits, and the operator shows why.
fn refuse_or_wait(turn: &Turn<'_>, reason: Reason) -> Action {
    let has_failed_preflight = turn.seen.preflight.as_ref().is_some_and(|preflight| {
        preflight.verdict == Verdict::Failed
            && turn.step.goal().is_some_and(|goal| goal.config.stamp() == preflight.stamp)
    });
    let is_final = matches!(reason, Reason::Preflight(_)) && has_failed_preflight
        || matches!(
            reason,
            Reason::DowntimeNotAllowed(_)
                | Reason::VersionRefused(_)
                | Reason::NewerImage(_)
                | Reason::NoData(_)
                | Reason::Moved(_)
                | Reason::WrongCa(_)
                | Reason::Removed
                | Reason::OwnedBySystemd(_)
                | Reason::LegacyReturned(_)
                | Reason::StandbyOrphaned(_)
                | Reason::TwoManifests(_)
        );
    let is_command = matches!(turn.step.source, Source::Request { .. });
    if turn.step.rolls_back && !turn.step.is_undoing() && !is_command && !turn.step.is_disturbed() {
        let is_refused = matches!(reason, Reason::Preflight(_)) && has_failed_preflight;
        return if is_refused {
            turn.end(Err(reason.to_string()), |journal| rollback::give_up(journal, &reason.to_string()))
        } else {
            Action::Wait(reason)
        };
    }
    // Its consent may come yet, and on anything else the operator calls the procedure off.
    let is_of_procedure = turn.step.purpose.is_some() && !matches!(reason, Reason::DowntimeNotAllowed(_));
    // Nothing but waiting can follow a way back that has begun.
    let is_final = is_final && (is_command || !turn.step.rolls_back);
    if is_final && !turn.step.is_undoing() && (is_command || turn.step.is_disturbed() || is_of_procedure) {
        return give_up(turn, reason.to_string());
    }
    Action::Wait(reason)
}

/// Drops a step that has changed nothing. If it took over from one that had, that change is undone.
pub(super) fn give_up(turn: &Turn<'_>, why: String) -> Action {
    if turn.step.is_disturbed() { gate::undo(turn, why, None) } else { turn.end(Err(why), |_| {}) }
}

/// Unless another voter is seen on an older minor, this member may be the last to leave it.
fn no_return(turn: &Turn<'_>) -> Option<u32> {
    let target = turn.step.goal()?.config.version()?.minor;
    let is_older = |id: &MemberId| turn.seen.survey.peers.get(id).is_some_and(|peer| peer.version.minor < target);
    let is_upgrade = turn.member.good.config.version()?.minor < target;
    (is_upgrade && !turn.member.other_voters().any(|peer| is_older(&peer.id))).then_some(target)
}

/// The last voter on the older minor may be removed in mid-step, which closes the way back to it too.
pub fn note_no_return(turn: &Turn<'_>) -> Option<Action> {
    let (seen, step) = (turn.seen, turn.step);
    let minor = turn.member.answer(seen).filter(|_| step.is_disturbed() && step.goal().is_some())?.version.minor;
    let is_open = step.claim.no_return < Some(minor) && step.fallback.config.version()?.minor < minor;
    let has_left = |peer: &Peer| seen.survey.peers.get(&peer.id).is_some_and(|answer| answer.version.minor >= minor);
    let image = seen.manifest().filter(|_| is_open && turn.member.other_voters().all(has_left))?.image.as_ref();
    let image = image.filter(|image| Version::in_tag(image).is_some_and(|version| version.minor == minor))?;
    let mut next = turn.journal.clone();
    let (step, member) = next.activity.step_mut().zip(next.member.as_mut())?;
    (step.claim.no_return, member.floor) = (Some(minor), member.floor.max(Some(minor)));
    if step.is_undoing() {
        let moved = step.fallback.config.changed(image, &Flags::new()).and_then(Manifest::of).ok()?;
        (step.work, step.phase) = (Work::Install(moved.into()), Phase::Waiting);
    }
    Some(record(turn.journal, next))
}

/// Whether the manifest has moved on since the claim in the way that the step itself moves it.
pub fn has_unrecorded_change(step: &Step, seen: &Observation) -> bool {
    step.phase == Phase::Claimed
        && step.work != Work::Defragment
        && seen.manifest() != step.claim.manifest.as_ref()
        && (seen.manifest().is_none() || step.goal().is_some_and(|goal| goal.is(seen.manifest())))
}

/// `Claimed`: asks everything afresh, and in the same turn touches the manifest.
pub fn disturb(turn: &Turn<'_>) -> Action {
    let (seen, step) = (turn.seen, turn.step);
    if has_unrecorded_change(step, seen) {
        return enter(turn, if seen.manifest().is_none() { Phase::Retiring } else { Phase::Gating });
    }
    let is_needless_fix = turn.unhealthy_for.is_none() && matches!(step.source, Source::Order { fix: true, .. });
    // The gate compares with how things stood at the claim, so that must still be how they stand.
    let has_news = !step.is_disturbed()
        && (seen.survey.known_alarms() != step.before.alarms
            || seen.api_ready == Asked::Yes(true) && !step.before.api_ready && turn.unhealthy_for.is_none());
    let has_started = seen.process.is_some() && step.claim.process.is_none();
    let has_recovered = turn.unhealthy_for.is_none() && !step.claim.serving;
    let is_outdated = has_news || has_recovered || (is_needless_fix || has_started) && !step.is_undoing();
    if seen.manifest() != step.claim.manifest.as_ref() || is_outdated {
        return turn.update(|next| next.phase = Phase::Waiting);
    }
    if let Some(action) = make_way(turn) {
        return action;
    }
    match (step.goal(), seen.manifest()) {
        (Some(goal), Some(found)) if !retires_first(turn, goal, &found.file) => Action::Install(Box::new(goal.clone())),
        (Some(goal), None) => Action::Install(Box::new(goal.clone())),
        (Some(_) | None, Some(_)) if outage::must_move_clients(turn) => Action::MoveClients,
        (Some(_) | None, Some(found)) => Action::Retire(found.file.clone()),
        (None, None) => enter(turn, Phase::Retiring),
    }
}

/// What must happen before a claimed member is disturbed: nothing, if it is cleared, does not lead and has its detour.
pub fn make_way(turn: &Turn<'_>) -> Option<Action> {
    match clearance::check(turn) {
        Err(reason) if clearance::keeps_claim(turn, &reason) => Some(Action::Wait(reason)),
        Err(_) => Some(turn.update(|next| next.phase = Phase::Waiting)),
        Ok(())
            if turn.unhealthy_for.is_none()
                && turn.uncontested_for.is_some_and(|time| time < KUBELET_REACTS_WITHIN) =>
        {
            Some(Action::Wait(Reason::WatchingPeers))
        }
        Ok(()) => successor(turn).map(Action::MoveLeader).or_else(|| {
            let is_closed = matches!(turn.seen.detour, Detour::Closed | Detour::Draining);
            let wait = Action::Wait(Reason::OpeningDetour);
            (is_closed && outage::way_in_step(turn, &wait) != Way::Direct).then_some(wait)
        }),
    }
}

fn successor(turn: &Turn<'_>) -> Option<MemberId> {
    turn.member.answer(turn.seen).filter(|own| own.is_leader && own.serves)?;
    let updated = match &turn.step.source {
        Source::Order { successors, .. } => successors.as_slice(),
        Source::Request { .. } | Source::Probation => &[],
    };
    let healthy = turn.member.other_voters().filter(|peer| turn.seen.survey.peer_serves(&peer.id));
    healthy.min_by_key(|peer| !updated.contains(&peer.id)).map(|peer| peer.id.clone())
}

/// A pod that arrives while its namesake is stopping is put back by 10 s, so the fast path leaves a gap.
/// So must a step that the kubelet might not take for a change, or that changes the file's name.
fn retires_first(turn: &Turn<'_>, goal: &Manifest, found_file: &str) -> bool {
    let process = turn.seen.process.as_ref();
    let is_original = process.is_some() && turn.step.claim.process.is_none();
    let looks_unchanged = goal.is(turn.seen.manifest()) || process.is_some_and(|process| process.stamp == goal.stamp);
    found_file != goal.file || !is_original && (looks_unchanged || turn.seen.detour == Detour::Open)
}

fn enter(turn: &Turn<'_>, phase: Phase) -> Action {
    let mut next = turn.journal.clone();
    if let (Some(step), Some(member)) = (next.activity.step_mut(), &mut next.member) {
        if step.phase == Phase::Claimed && step.goal().is_some() {
            next.plain_path = match &turn.seen.detour {
                Detour::Unavailable(why) => Some(why.clone()),
                Detour::Closed | Detour::Open | Detour::Draining => None,
            };
        }
        step.phase = phase;
        if !step.is_undoing() {
            step.progress = Progress::Changed { took_over: None };
        }
        if phase == Phase::Gating {
            member.floor = member.floor.max(step.claim.no_return);
            member.upgraded.take_if(|found| found.config.version().map(|it| it.minor) < member.floor);
        }
    }
    record(turn.journal, next)
}

/// `Retiring`: installs the new manifest once the kubelet has finished with the old pod.
pub fn await_retirement(turn: &Turn<'_>, memory: &mut PhaseMemory) -> Action {
    let seen = turn.seen;
    let Some(goal) = turn.step.goal() else { return await_stop(turn) };
    if seen.manifest().is_some() {
        return enter(turn, Phase::Gating);
    }
    let is_done = if seen.process.is_some() {
        turn.in_phase_for >= turn.step.fallback.config.grace_seconds() * 1000 + 2 * STOP_MARGIN
    } else {
        let gone_at = *memory.old_gone_at.get_or_insert(seen.now);
        seen.pod_lingers == Asked::Yes(false) || seen.now - gone_at >= LINGER_LIMIT
    };
    if !seen.kubelet_syncing {
        return Action::Wait(Reason::KubeletNotSyncing);
    }
    if !seen.has_data {
        return Action::Wait(clearance::no_data(turn.member));
    }
    if is_done { Action::Install(Box::new(goal.clone())) } else { Action::Wait(Reason::Stopping) }
}

fn await_stop(turn: &Turn<'_>) -> Action {
    if turn.seen.manifest().is_some() {
        return turn.end(Err("someone put a manifest back while the member was stopping".into()), |_| {});
    }
    if turn.seen.process.is_some() {
        return Action::Wait(if turn.seen.kubelet_syncing { Reason::Stopping } else { Reason::KubeletNotSyncing });
    }
    turn.end(Ok("the member is stopped, and stays so until `etcd-warden member start`".into()), |journal| {
        if let Some(member) = &mut journal.member {
            member.run = Run::Stopped;
            if member.is_past_return() {
                member.good = turn.step.fallback.clone();
            }
        }
    })
}
