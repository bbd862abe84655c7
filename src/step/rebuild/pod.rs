//! Stops and starts the member's pod on a node whose kubelet may have no API.

use super::{Memory, Turn};
use crate::ids::Millis;
use crate::step::Action;
use crate::step::changeover::KUBELET_ACTS_WITHIN;
use crate::step::observation::{ApiServer, Asked, Observation};
use crate::step::reason::{NEW_DATA_GONE, Reason};
use crate::wire::journal::Manifest;
use crate::wire::rebuild::{Plan, Rebuild, Stage};

/// A container that the kubelet was just starting shows as a process within this.
const QUIET: Millis = 1_000;

/// `None` once there is no manifest and no process.
pub fn stop(turn: &Turn<'_>, memory: &mut Memory) -> Option<Action> {
    let seen = turn.seen;
    if let Some(found) = seen.manifest() {
        memory.waiting = None;
        let is_unheard = !seen.kubelet_syncing;
        return Some(if is_unheard {
            Action::Wait(Reason::KubeletNotSyncing)
        } else {
            Action::Retire(found.file.clone())
        });
    }
    if seen.process.is_none() {
        let waited = memory.waited("quiet", seen.now);
        return (waited < QUIET || seen.pod_lingers != Asked::Yes(false) && waited < KUBELET_ACTS_WITHIN)
            .then_some(Action::Wait(Reason::Stopping));
    }
    let limits = [KUBELET_ACTS_WITHIN, KUBELET_ACTS_WITHIN + turn.member.good.config.grace_seconds() * 1000];
    if limits.get(usize::from(memory.signals)).is_some_and(|limit| memory.waited("an exit", seen.now) >= *limit) {
        memory.signals += 1;
        return Some(Action::Terminate(memory.signals > 1));
    }
    Some(Action::Wait(Reason::Stopping))
}

/// `None` while `manifest` has a process.
pub fn start(turn: &Turn<'_>, manifest: &Manifest, memory: &mut Memory) -> Option<Action> {
    let seen = turn.seen;
    if !manifest.is(seen.manifest()) {
        let is_other_in_the_way = seen.process.is_some() || seen.manifest().is_some_and(|it| it.file != manifest.file);
        if let Some(action) = is_other_in_the_way.then(|| stop(turn, memory)).flatten() {
            return Some(action);
        }
        if !seen.kubelet_syncing {
            return Some(Action::Wait(Reason::KubeletNotSyncing));
        }
        (memory.waiting, memory.signals, memory.has_restarted_kubelet) = (None, 0, false);
        return Some(Action::Install(Box::new(manifest.clone())));
    }
    if seen.process.is_some() {
        return None;
    }
    let crash = crash(seen).map(|line| Reason::Crashed(line.clone(), remedy(turn.rebuild, seen)));
    let is_overdue = memory.waited("a start", seen.now) >= KUBELET_ACTS_WITHIN && seen.starts == Asked::Yes(0);
    restart_kubelet(seen, is_overdue, memory).or(Some(Action::Wait(crash.unwrap_or(Reason::Starting))))
}

/// The last error of an etcd that the kubelet has started from this manifest, while none runs.
pub fn crash(seen: &Observation) -> Option<&String> {
    seen.last_error.as_ref().filter(|_| seen.process.is_none() && seen.starts.is(|starts| *starts > 0))
}

fn remedy(rebuild: &Rebuild, seen: &Observation) -> &'static str {
    match (&rebuild.plan, &rebuild.stage) {
        (Plan::Create(_), Stage::Starting) if !seen.has_data => NEW_DATA_GONE,
        (Plan::Join, Stage::Seeding | Stage::Starting) => {
            "on the node, `etcd-warden repair --set` can change a flag, and `etcd-warden member replace --local` copies the data afresh"
        }
        _ => "`etcd-warden repair --set` can change a flag",
    }
}

/// Once a stage, and never while the node has a working API server: then the kubelet is only slow.
pub fn restart_kubelet(seen: &Observation, is_overdue: bool, memory: &mut Memory) -> Option<Action> {
    let is_due =
        is_overdue && seen.api_server != ApiServer::Ready && seen.kubelet_syncing && !memory.has_restarted_kubelet;
    memory.has_restarted_kubelet |= is_due;
    is_due.then_some(Action::RestartKubelet { ends_api_server: true })
}
