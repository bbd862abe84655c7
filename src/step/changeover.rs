//! From the change of the manifest until the new process runs. The kubelet may take any time over that, so the step
//! is decided afresh at each turn, and a kubelet that does not act is helped.

use super::observation::{ApiServer, Asked, Process};
use super::reason::Reason;
use super::{Action, PhaseMemory, Turn, adopt, gate, outage};
use crate::ids::Millis;
use crate::safety::can_spare_one;
use crate::wire::journal::{Manifest, Peer, Phase, Step};

/// A kubelet that nothing holds up starts or signals a pod within a second or two.
pub const KUBELET_ACTS_WITHIN: Millis = 4_000;
/// Any kubelet that has reached the API is done with a stopped pod well within this.
const WEDGED_AFTER: Millis = 20_000;
/// With no detour, the pod starts after one or two calls that each hang for 34 s. But the kubelet's main loop makes
/// such a call for every static pod that has just been removed, again and again, and starts nothing meanwhile.
const STARVED_AFTER: Millis = 90_000;
/// Past its grace period and this, the old etcd is not being stopped at all.
pub const STOP_MARGIN: Millis = 10_000;

/// A member that answers may be without a leader for this long, and still be sound.
const ELECTED_WITHIN: Millis = 4_000;

/// The process that the step is to replace, while it runs.
fn old_process<'a>(turn: &Turn<'a>) -> Option<&'a Process> {
    turn.seen.process.as_ref().filter(|process| Some(&process.id) == turn.step.claim.process.as_ref())
}

/// What comes before the phase's own work, in `Retiring` and `Gating`.
pub fn tend(turn: &Turn<'_>, memory: &mut PhaseMemory) -> Option<Action> {
    let seen = turn.seen;
    memory.syncing_since = seen.kubelet_syncing.then(|| memory.syncing_since.unwrap_or(seen.now));
    let syncing_for = memory.syncing_since.map(|since| seen.now - since);
    let ailing = failed_peer(turn);
    memory.peer_ailing_since = ailing.and(memory.peer_ailing_since.or(Some(seen.now)));
    let is_lasting = memory.peer_ailing_since.is_some_and(|since| seen.now - since >= ELECTED_WITHIN);
    let failed = ailing.filter(|peer| is_lasting || !seen.survey.peers.contains_key(&peer.id));
    put_back(turn).or_else(|| reconsider(turn, failed)).or_else(|| match old_process(turn) {
        Some(old) => stop(turn, old, syncing_for?, memory),
        None => start(turn, syncing_for?, memory),
    })
}

/// P1 again, for a member that served: a voter that has failed since the claim.
fn failed_peer<'a>(turn: &Turn<'a>) -> Option<&'a Peer> {
    let (member, survey) = (turn.member, &turn.seen.survey);
    let is_precious = turn.step.claim.serving || old_process(turn).is_some() && turn.unhealthy_for.is_none();
    // Of two members, the other stops serving with this one.
    let is_pair = !can_spare_one(member.voters());
    let is_sound = |id| if is_pair { survey.peers.contains_key(id) } else { survey.peer_serves(id) };
    member
        .other_voters()
        .filter(|peer| is_precious && !is_sound(&peer.id))
        .min_by_key(|peer| survey.peers.contains_key(&peer.id))
}

fn reconsider(turn: &Turn<'_>, failed: Option<&Peer>) -> Option<Action> {
    let (seen, step) = (turn.seen, turn.step);
    let is_old_running = old_process(turn).is_some();
    let has_started = !is_old_running
        && (seen.process.is_some() || step.phase == Phase::Gating && seen.starts.is(|starts| *starts > 0));
    let is_as_left = seen.manifest().is_none() || step.goal().is_some_and(|goal| goal.is(seen.manifest()));
    // With no manifest at the claim, the member was being stopped already.
    let claimed = step.claim.manifest.as_ref().filter(|_| !step.is_called_off())?;
    if !step.goes_forward() && !is_as_left && seen.manifest() == Some(claimed) {
        return Some(turn.update(|next| next.phase = Phase::Waiting));
    }
    let peer = failed.filter(|_| is_as_left && !has_started && seen.manifest() != Some(claimed))?.label();
    if !step.goes_forward() {
        // Its goal is the safer one to start, so only a process that still answers is worth keeping.
        let running =
            if step.fallback.is(Some(claimed)) { step.fallback.clone() } else { adopt::as_found(turn.member, claimed) };
        return (is_old_running && seen.survey.own.is_some()).then(|| install(turn, &running));
    }
    let mut next = turn.journal.clone();
    let (Some(step), Some(member)) = (next.activity.step_mut(), &mut next.member) else { return None };
    if is_old_running || step.phase == Phase::Retiring {
        // The new minor has never started.
        member.floor = member.floor.min(step.fallback.config.version().map(|version| version.minor));
        step.claim.no_return = None;
    }
    gate::turn_around(member, step, format!("member {peer} failed meanwhile, so the step was called off"), true);
    (step.phase, step.claim.process) = (Phase::Retiring, None);
    Some(super::record(turn.journal, next))
}

/// A step that is called off waits for nothing: if the kubelet has not noticed yet, the old etcd runs on.
fn put_back(turn: &Turn<'_>) -> Option<Action> {
    let (seen, step) = (turn.seen, turn.step);
    let goal = step
        .goal()
        .filter(|goal| step.is_called_off() && step.phase == Phase::Retiring && !goal.is(seen.manifest()))?;
    // An edit keeps the stamp.
    let is_double = seen.manifest().is_some_and(|found| adopt::as_found(turn.member, found).stamp == goal.stamp);
    let is_new = |it: &&Process| (it.stamp != goal.stamp || is_double) && Some(&it.id) != step.before.process.as_ref();
    Some(if seen.process.as_ref().filter(is_new).is_some() {
        // The kubelet was quicker. The member may now be what the quorum rests on, so it goes back like any other.
        turn.update(|next| gate::turn_around(turn.member, next, step.undoing().unwrap_or_default().into(), false))
    } else if !seen.has_data {
        Action::Wait(super::clearance::no_data(turn.member))
    } else if seen.process.is_none() && !seen.kubelet_syncing {
        Action::Wait(Reason::KubeletNotSyncing)
    } else {
        install(turn, goal)
    })
}

fn install(turn: &Turn<'_>, manifest: &Manifest) -> Action {
    match turn.seen.manifest().filter(|found| found.file != manifest.file) {
        Some(other) => Action::Retire(other.file.clone()),
        None => Action::Install(Box::new(manifest.clone())),
    }
}

/// A kubelet that has not reached the API since it started stops no pod.
fn stop(turn: &Turn<'_>, old: &Process, syncing_for: Millis, memory: &mut PhaseMemory) -> Option<Action> {
    let (seen, step) = (turn.seen, turn.step);
    let config = &step.fallback.config;
    // An etcd for whose stop calls are held closes its listeners at once.
    let falls_silent_within =
        if outage::holds_for_stop(turn) { KUBELET_ACTS_WITHIN } else { (config.listener_stop_seconds() + 3) * 1000 };
    let is_left_running = syncing_for >= falls_silent_within && seen.survey.own.is_some();
    let is_as_left = seen.manifest().is_none() || step.goal().is_some_and(|goal| goal.is(seen.manifest()));
    if is_left_running && is_unnoticed(turn, old) {
        return Some(turn.update(|next| next.claim.process = None));
    }
    let signals =
        if syncing_for >= config.grace_seconds() * 1000 + STOP_MARGIN { 2 } else { u8::from(is_left_running) };
    let is_due = signals > memory.signals && is_as_left && failed_peer(turn).is_none();
    is_due.then(|| {
        (memory.signals, memory.has_signalled_in) = (signals, Some(step.number));
        Action::Terminate(signals > 1)
    })
}

/// The manifest was taken away and is back, and the kubelet saw neither.
fn is_unnoticed(turn: &Turn<'_>, old: &Process) -> bool {
    let is_known = |goal: &Manifest| turn.step.is_undoing() || turn.member.has_run(goal);
    let is_same = |goal: &Manifest| goal.is(turn.seen.manifest()) && goal.stamp == old.stamp && is_known(goal);
    turn.step.claim.manifest.is_none() && turn.unhealthy_for.is_none() && turn.step.goal().is_some_and(is_same)
}

/// Restarts a kubelet that is not going to start the pod: once a phase, and again if it takes ending the API server.
fn start(turn: &Turn<'_>, syncing_for: Millis, memory: &mut PhaseMemory) -> Option<Action> {
    let (seen, step) = (turn.seen, turn.step);
    // The count of starts may include a last one of the pod that is being replaced.
    let is_unstarted = step.phase == Phase::Gating && seen.process.is_none() && seen.exit.is_none();
    memory.unstarted_since = is_unstarted.then(|| memory.unstarted_since.unwrap_or(seen.now));
    // The new pod looks the same for the moment before it starts.
    memory.lingering_since =
        (is_unstarted && seen.pod_lingers == Asked::Yes(true)).then(|| memory.lingering_since.unwrap_or(seen.now));
    let waited = |since: Option<Millis>| since.map_or(0, |since| syncing_for.min(seen.now - since));
    // With no quorum the node's API server hangs, and any kubelet with it.
    let is_hung = !seen.survey.answers().any(|answer| answer.serves);
    let is_stuck = is_hung && !is_agreed_downtime(turn, step) || memory.has_signalled_in == Some(step.number);
    let is_starved = seen.api_server == ApiServer::Unready && waited(memory.unstarted_since) >= STARVED_AFTER;
    let is_due = is_starved
        || is_stuck && waited(memory.unstarted_since) >= KUBELET_ACTS_WITHIN
        || waited(memory.lingering_since) >= WEDGED_AFTER;
    let is_untried = memory.kubelet_restart.is_none_or(|has_ended_api_server| is_starved && !has_ended_api_server);
    (is_due && is_untried)
        .then(|| Action::RestartKubelet { ends_api_server: *memory.kubelet_restart.insert(is_hung || is_starved) })
}

/// With one or two members every restart stops the cluster, and the kubelet gets over that by itself.
fn is_agreed_downtime(turn: &Turn<'_>, step: &Step) -> bool {
    let has_rebooted = step.before.process.as_ref().is_none_or(|process| process.boot != turn.seen.boot);
    !can_spare_one(turn.member.voters()) && step.claim.serving && step.goes_forward() && !has_rebooted
}
