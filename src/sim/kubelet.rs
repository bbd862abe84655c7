//! The kubelet and the etcd process that it runs, with the timings measured on the lab.

use std::ops::RangeInclusive;
use std::rc::Rc;

use super::authority::ApiServer;
use super::clock::{Actor, Clock, SECOND};
use super::membership::LOG_LOST;
use super::pod::{Flaw, Pod};
use super::site::{Process, Rule, Site, State};
use crate::ids::Millis;
use crate::step::observation::Exit;

const NOTICES_A_FILE: RangeInclusive<Millis> = 50..=400;
/// Open watch streams hold up a shutdown, unless the detour has taken them away.
const STOP_WITH_STREAMS: RangeInclusive<Millis> = 6_500..=7_500;
const STOP_WITHOUT_STREAMS: RangeInclusive<Millis> = 1_000..=2_000;
const CLEANS_UP: RangeInclusive<Millis> = 500..=2_000;
/// For a pod that arrives while its namesake is still stopping.
const PUT_BACK: Millis = 10 * SECOND;
/// The kubelet first deletes the mirror pod, through its own node's API server.
const MIRROR_POD_TIMEOUT: Millis = 30 * SECOND;
const STARTS_A_POD: RangeInclusive<Millis> = 500..=1_000;
const KUBELET_RESTARTS: RangeInclusive<Millis> = 2_000..=4_000;
const ETCD_LOADS: RangeInclusive<Millis> = 200..=400;
const FIRST_BACK_OFF: Millis = 10 * SECOND;
const SYSTEMD_RESTARTS_IN: Millis = 5 * SECOND;
const LONGEST_BACK_OFF: Millis = 300 * SECOND;

/// Load comes this often, to all members at once, and spares a process that is younger than `WARMS_UP`.
const LOAD_EVERY: Millis = 100 * SECOND;
const WARMS_UP: Millis = 25 * SECOND;
/// After this many the load stops, so that a run ends even where a member stays on such a pod.
const MOST_LATE_FAILURES: usize = 3;
const KILLED: i32 = 137;

#[derive(Default)]
pub struct Kubelet {
    pub is_stopped: bool,
    /// It probes, but starts and stops no etcd until it is restarted.
    pub is_stuck: bool,
    /// Of the present manifest's container, since it was written.
    pub starts: u32,
    /// The last of those that has ended.
    pub exit: Option<Exit>,
    /// The pod was admitted while it stood beside another, so only its container is left to start.
    pub has_sandbox: bool,
    /// It has heard that the file of the running etcd is gone, and will stop that even if the file is back by then.
    pub has_heard_of_removal: bool,
    lingers_until: Option<Millis>,
    pod: Option<Rc<Pod>>,
    looks_at: Option<Millis>,
    starts_at: Option<Millis>,
    back_off: Millis,
    is_put_back: bool,
    has_mirror_pod: bool,
    /// How much of the wait for the start is spent on a call to the API.
    hangs_for: Millis,
}

impl Kubelet {
    /// It has not yet finished with a pod whose manifest is gone or replaced.
    pub fn has_stale_pod(&self, manifest: Option<&Rc<Pod>>) -> bool {
        self.lingers_until.is_some() || self.pod.is_some() && self.pod.as_ref() != manifest
    }

    pub fn running(pod: Rc<Pod>) -> Self {
        Self { pod: Some(pod), starts: 1, has_mirror_pod: true, ..Self::default() }
    }
}

/// Clears a timer that has run out, and says so.
fn has_run_out(timer: &mut Option<Millis>, now: Millis) -> bool {
    timer.take_if(|time| *time <= now).is_some()
}

impl Site {
    pub fn is_syncing(&self, node: usize) -> bool {
        !self.machines[node].is_off && !self.machines[node].kubelet.is_stopped
    }

    pub fn write_manifest(&mut self, node: usize, pod: Option<Rc<Pod>>, clock: &mut Clock) {
        let machine = &mut self.machines[node];
        (machine.manifest, machine.last_error, machine.kubelet.starts) = (pod, None, 0);
        (machine.kubelet.has_sandbox, machine.kubelet.exit, machine.written_at) = (false, None, clock.now);
        machine.kubelet.looks_at.get_or_insert(clock.after(NOTICES_A_FILE));
        clock.wake_at(Actor::Kubelet(node), clock.now);
        self.has_changed = true;
    }

    pub fn power_off(&mut self, node: usize) {
        let machine = &mut self.machines[node];
        (machine.is_off, machine.process, machine.detour, machine.defragments_until) = (true, None, None, None);
        machine.kubelet = Kubelet::default();
        machine.boots += 1;
        (machine.pki.api_server, machine.addresses.rerouted) = (ApiServer::Restarting { until: 0 }, Vec::new());
        machine.rerun_waiter();
    }

    pub fn kill_etcd(&mut self, node: usize, clock: &mut Clock) {
        self.end_etcd(node, (KILLED, false), clock);
    }

    fn end_etcd(&mut self, node: usize, (code, is_out_of_memory): (i32, bool), clock: &mut Clock) {
        let machine = &mut self.machines[node];
        let kubelet = &mut machine.kubelet;
        if let Some(process) = machine.process.as_ref().filter(|it| Some(&it.pod) == machine.manifest.as_ref()) {
            kubelet.exit = Some(Exit { id: process.started.to_string(), code: Some(code), is_out_of_memory });
        }
        (machine.defragments_until, kubelet.has_heard_of_removal) = (None, false);
        if machine.process.take().is_some() && kubelet.pod.is_some() {
            kubelet.starts_at = Some(clock.after(STARTS_A_POD) + kubelet.back_off);
            let is_service = kubelet.pod.as_ref().is_some_and(|pod| pod.is_service());
            kubelet.back_off = if is_service {
                SYSTEMD_RESTARTS_IN
            } else {
                (kubelet.back_off * 2).clamp(FIRST_BACK_OFF, LONGEST_BACK_OFF)
            };
        }
        clock.wake_at(Actor::Kubelet(node), clock.now);
        self.has_changed = true;
    }

    /// The new kubelet has no back-offs, and no API server to hang on.
    pub fn restart_kubelet(&mut self, node: usize, clock: &mut Clock) {
        let kubelet = &mut self.machines[node].kubelet;
        (kubelet.is_stuck, kubelet.has_heard_of_removal, kubelet.hangs_for) = (false, false, 0);
        (kubelet.starts_at, kubelet.back_off) = (kubelet.starts_at.map(|_| clock.after(KUBELET_RESTARTS)), 0);
        clock.wake_at(Actor::Kubelet(node), clock.now);
    }

    /// Its call to an API server that hangs fails, and it goes on.
    pub fn reset_kubelet_calls(&mut self, node: usize, clock: &mut Clock) {
        let kubelet = &mut self.machines[node].kubelet;
        let hangs_for = std::mem::take(&mut kubelet.hangs_for);
        if let Some(starts_at) = kubelet.starts_at.as_mut().filter(|_| hangs_for > 0) {
            *starts_at = (*starts_at - hangs_for).max(clock.after(STARTS_A_POD));
            clock.wake_at(Actor::Kubelet(node), clock.now);
        }
    }

    pub fn run_kubelet(&mut self, node: usize, clock: &mut Clock) {
        self.run_process(node, clock);
        self.run_trust(node, clock);
        self.migrate(node, clock);
        let (machine, now) = (&mut self.machines[node], clock.now);
        has_run_out(&mut machine.kubelet.looks_at, now);
        self.has_changed |= has_run_out(&mut machine.kubelet.lingers_until, now);
        self.has_changed |= has_run_out(&mut machine.defragments_until, now);
        self.has_changed |=
            machine.detour.take_if(|rule| matches!(rule, Rule::Orphaned { expires } if *expires <= now)).is_some();
        if machine.kubelet.looks_at.is_none() && !machine.kubelet.is_stuck && self.is_syncing(node) {
            self.stop_stale_pod(node, clock);
            self.admit_pod(node, clock);
            self.start_container(node, clock);
        }
        let machine = &self.machines[node];
        let process = machine.process.as_ref().and_then(|process| match process.state {
            State::Loading { until } | State::Stopping { until } => Some(until),
            State::Up => process.fails_at,
            State::LockedOut => None,
        });
        let rule = machine.detour.and_then(|rule| match rule {
            Rule::Orphaned { expires } => Some(expires),
            Rule::To(_) => None,
        });
        let Kubelet { looks_at, starts_at, lingers_until, .. } = machine.kubelet;
        let timers = [process, rule, looks_at, starts_at, lingers_until, machine.defragments_until];
        if let Some(next) = timers.into_iter().flatten().filter(|time| *time > now).min() {
            clock.wake_at(Actor::Kubelet(node), next);
        }
    }

    fn run_process(&mut self, node: usize, clock: &mut Clock) {
        let error = self.machines[node].process.as_ref().and_then(|process| self.fatal_error(node, &process.pod));
        let machine = &mut self.machines[node];
        let Some(process) = &mut machine.process else { return };
        match (process.state, error) {
            (State::Loading { until }, Some(error)) if until <= clock.now => {
                clock.log(&machine.name, format_args!("etcd exits: {error}"));
                machine.last_error = Some(error);
                if error == LOG_LOST {
                    (machine.is_empty, machine.has_blank_log) = (false, true);
                }
                self.end_etcd(node, (1, false), clock);
            }
            (State::Up, _) if process.fails_at.is_some_and(|time| time <= clock.now) => {
                let is_killed = process.pod.flaw == Some(Flaw::FailsLate);
                clock.log(&machine.name, if is_killed { "etcd is killed for memory" } else { "etcd panics" });
                machine.late_failures.push(process.pod.clone());
                machine.last_error = (!is_killed).then_some("panic: under load");
                self.end_etcd(node, if is_killed { (KILLED, true) } else { (2, false) }, clock);
            }
            (State::Loading { until }, None) if until <= clock.now => {
                clock.log(&machine.name, format_args!("etcd {} is up", process.pod.version));
                (process.state, self.has_changed) = (State::Up, true);
                if machine.is_empty {
                    self.seed(node);
                }
            }
            (State::Stopping { until }, _) if until <= clock.now => {
                // The file is back, and nothing tells this container from one that it started.
                if process.pod.stamp.is_some() && Some(&process.pod) == machine.manifest.as_ref() {
                    machine.kubelet.exit =
                        Some(Exit { id: process.started.to_string(), code: Some(0), is_out_of_memory: false });
                }
                (machine.process, self.has_changed) = (None, true);
                machine.kubelet.lingers_until = Some(clock.after(CLEANS_UP));
            }
            (State::Loading { .. } | State::Up | State::LockedOut | State::Stopping { .. }, _) => {}
        }
    }

    fn stop_stale_pod(&mut self, node: usize, clock: &mut Clock) {
        let machine = &mut self.machines[node];
        let kubelet = &mut machine.kubelet;
        let was_removed = std::mem::take(&mut kubelet.has_heard_of_removal);
        if kubelet.pod.is_none() || kubelet.pod == machine.manifest && !was_removed {
            return;
        }
        (kubelet.pod, kubelet.starts_at, kubelet.back_off, self.has_changed) = (None, None, 0, true);
        match &mut machine.process {
            Some(process) => {
                clock.log(&machine.name, "the kubelet stops etcd");
                let has_streams = machine.detour.is_none() && process.state == State::Up;
                let until = clock.after(if has_streams { STOP_WITH_STREAMS } else { STOP_WITHOUT_STREAMS });
                process.state = State::Stopping { until };
            }
            None => kubelet.lingers_until = Some(clock.after(CLEANS_UP)),
        }
    }

    fn admit_pod(&mut self, node: usize, clock: &mut Clock) {
        let (is_api_ready, machine) = (self.is_api_ready(node), &mut self.machines[node]);
        let kubelet = &mut machine.kubelet;
        let Some(pod) = machine.manifest.as_ref().filter(|_| kubelet.pod.is_none()) else { return };
        if machine.process.is_some() || kubelet.lingers_until.is_some() {
            kubelet.is_put_back = true;
            return;
        }
        let put_back = if std::mem::take(&mut kubelet.is_put_back) { PUT_BACK } else { 0 };
        let stall = if kubelet.has_mirror_pod && !is_api_ready { MIRROR_POD_TIMEOUT } else { 0 };
        let delay = if std::mem::take(&mut kubelet.has_sandbox) { 0 } else { put_back + stall };
        kubelet.hangs_for = stall.min(delay);
        kubelet.starts_at = (pod.flaw != Some(Flaw::NeverStarts)).then(|| clock.after(STARTS_A_POD) + delay);
        (kubelet.pod, kubelet.has_mirror_pod) = (Some(pod.clone()), true);
    }

    fn start_container(&mut self, node: usize, clock: &mut Clock) {
        let machine = &mut self.machines[node];
        let kubelet = &mut machine.kubelet;
        if let (true, Some(pod)) = (has_run_out(&mut kubelet.starts_at, clock.now), &kubelet.pod) {
            let until = clock.after(ETCD_LOADS) + std::mem::take(&mut machine.slow_start);
            let fails = match pod.flaw {
                Some(Flaw::FailsLateOnOne) => *self.weak_node.get_or_insert(node) == node,
                flaw => flaw == Some(Flaw::FailsLate),
            };
            let fails =
                fails && machine.late_failures.iter().filter(|failed| *failed == pod).count() < MOST_LATE_FAILURES;
            let fails_at = fails.then(|| clock.origin + (until + WARMS_UP - clock.origin).next_multiple_of(LOAD_EVERY));
            machine.process = Some(Process {
                pod: pod.clone(),
                started: clock.now,
                state: State::Loading { until },
                loaded: machine.pki.file.clone(),
                fails_at,
            });
            (kubelet.starts, kubelet.hangs_for) = (kubelet.starts + 1, 0);
            self.has_changed = true;
        }
    }
}
