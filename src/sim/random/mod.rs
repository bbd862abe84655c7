//! Draws a scenario from a seed.

mod calls;
mod late;
mod ordeal;
mod procedures;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::layout::Layout;
use super::pod::{FLAW_FLAG, Flaw};
use super::scenario::{Change, Cluster, Event, Fault, Moment, Scenario, image_of, node_name};
use crate::settings::spec::{DriftPolicy, HandoffMode, Rollout, Spec};
use crate::settings::text::TextMap;

/// Each may follow the one before it.
const VERSIONS: [&str; 6] = ["3.4.23", "3.5.16", "3.5.32", "3.6.5", "3.6.11", "3.7.1"];
const MOMENTS: [Moment; 6] =
    [Moment::Waiting, Moment::Claimed, Moment::Retiring, Moment::Gating, Moment::Gating, Moment::Undoing];

struct Draw {
    dice: ChaCha8Rng,
    members: usize,
    /// About how many seconds a rollout takes. Events crowd into that time, so that they meet.
    span: u32,
    version: usize,
    spec: Spec,
}

pub fn scenario(seed: u64) -> Scenario {
    let (mut scenario, mut draw) = up_to_the_gate(seed);
    // From a stream of its own, so that a seed keeps the rest of its story.
    draw.dice = ChaCha8Rng::seed_from_u64(seed);
    draw.dice.set_stream(2);
    draw.add_late_trouble(&mut scenario);
    draw.dice.set_stream(3);
    draw.add_failing_calls(&mut scenario);
    draw.dice.set_stream(4);
    draw.add_procedure(&mut scenario);
    scenario
}

/// The same story with no bake and no late trouble.
#[cfg(test)]
pub fn plain_scenario(seed: u64) -> Scenario {
    let mut scenario = up_to_the_gate(seed).0;
    late::set_bake(&mut scenario, 0);
    scenario
}

fn up_to_the_gate(seed: u64) -> (Scenario, Draw) {
    let mut dice = ChaCha8Rng::seed_from_u64(seed);
    // The world rolls the same seed's first stream.
    dice.set_stream(1);
    let mut draw = Draw { dice, members: 0, span: 0, version: 0, spec: Spec::default() };
    let cluster = draw.cluster();
    let mut times: Vec<_> = (0..draw.dice.random_range(0..=3)).map(|_| draw.time()).collect();
    times.sort_unstable();
    let mut changes: Vec<_> = times.into_iter().flat_map(|at| draw.changes(at)).collect();
    if cluster.spec.handoff.mode == HandoffMode::WaitForLegacy && !draw.one_in(8) {
        changes.push(Event { at: draw.time(), when: None, node: None, lasts: None, what: Change::RemoveLegacy });
    }
    let faults = (0..draw.dice.random_range(0..=5)).map(|_| draw.fault()).collect();
    let mut scenario = Scenario { random: true, cluster, changes, faults, ..Scenario::default() };
    if draw.one_in(3) {
        draw.add_ordeal(&mut scenario);
    }
    (scenario, draw)
}

impl Draw {
    fn one_in(&mut self, odds: u32) -> bool {
        self.dice.random_ratio(1, odds)
    }

    fn pick<T: Copy, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices[self.dice.random_range(0..N)]
    }

    fn time(&mut self) -> u32 {
        self.dice.random_range(0..=2 * self.span)
    }

    fn cluster(&mut self) -> Cluster {
        self.members = self.pick([1, 1, 2, 3, 3, 3, 3, 3, 3, 5]);
        self.version = self.dice.random_range(0..VERSIONS.len());
        let version = VERSIONS[self.version].into();
        self.spec.rollout = Rollout {
            hitless: !self.one_in(3),
            allow_downtime: self.members < 3 && !self.one_in(6),
            deadline_seconds: self.pick([90, 90, 120, 300]),
            min_ready_seconds: self.pick([0, 2, 2, 2, 10]),
            drain: self.one_in(6),
            drain_timeout_seconds: 200,
            ..Rollout::default()
        };
        self.span = self.members as u32 * if self.spec.rollout.hitless && self.members > 2 { 10 } else { 55 };
        self.spec.guard.enabled = !self.one_in(8);
        let layouts = self.layouts();
        if self.one_in(8) {
            self.spec.drift_policy = DriftPolicy::Report;
        }
        if self.one_in(2) {
            self.edit_spec();
        }
        Cluster { members: self.members, version, layouts, spec: self.spec.clone(), adopted: false }
    }

    fn layouts(&mut self) -> Vec<Layout> {
        const ALL: [Layout; 3] = [Layout::Kubeadm, Layout::Openshift, Layout::Service];
        let layouts = match self.dice.random_range(0..12) {
            0 | 1 => vec![Layout::Openshift],
            2 => vec![Layout::Service],
            3 => (0..self.members).map(|_| self.pick(ALL)).collect(),
            _ => return Vec::new(),
        };
        if self.one_in(2) || layouts.contains(&Layout::Service) && !self.one_in(4) {
            self.spec.handoff.mode = HandoffMode::WaitForLegacy;
        }
        layouts
    }

    fn edit_spec(&mut self) {
        self.spec.args.remove(FLAW_FLAG);
        self.spec.managed = self.one_in(30).then_some(false);
        self.spec.rollout.canary = self.one_in(12).then_some(1);
        if self.one_in(2) {
            self.version =
                self.version.saturating_add_signed(self.pick([1, 1, 1, 1, -1, -1, 2])).min(VERSIONS.len() - 1);
            self.spec.image = Some(image_of(VERSIONS[self.version]));
        } else {
            let count = self.pick(["5000", "10000", "20000"]);
            self.spec.args.insert("snapshot-count".into(), count.into());
        }
        if self.one_in(4) {
            let flaw = self.pick(Flaw::EARLY);
            self.spec.args.insert(FLAW_FLAG.into(), flaw.value().into());
        }
    }

    fn event<T>(&mut self, at: u32, what: T) -> Event<T> {
        let when = self.one_in(2).then(|| self.pick(MOMENTS));
        let node = (when.is_none() || self.one_in(2)).then(|| node_name(self.dice.random_range(0..self.members)));
        Event { at: if when.is_some() { at / 2 } else { at }, when, node, lasts: None, what }
    }

    fn changes(&mut self, at: u32) -> Vec<Event<Change>> {
        let (change, sequel) = match self.dice.random_range(0..18) {
            0 => (Change::Pause, Some(Change::Resume)),
            1 => (Change::Restart, None),
            2 | 3 => (Change::Undo, None),
            4 => (Change::Repair(TextMap::new()), None),
            5 => (Change::Repair(TextMap::from([("snapshot-count".into(), "5000".into())])), None),
            6 => (Change::Defrag, None),
            7 => (Change::MemberStop, Some(Change::MemberStart)),
            8 => (Change::RestoreLegacy, None),
            9 if self.members == 3 => (Change::KubeadmJoin, None),
            10 => (Change::BackupSave, None),
            11 => (Change::DefragAll, None),
            _ => {
                self.edit_spec();
                (Change::Apply(Box::new(self.spec.clone())), None)
            }
        };
        let first = self.event(at, change);
        let sequel =
            sequel.map(|what| Event { at: at + self.time(), when: None, node: first.node.clone(), lasts: None, what });
        std::iter::once(first).chain(sequel).collect()
    }

    fn fault(&mut self) -> Event<Fault> {
        let (write, flaw) = (self.dice.random_range(1..=60), self.pick(Flaw::EARLY));
        let fault = self.pick([
            Fault::CrashOperator,
            Fault::CrashAgent,
            Fault::CrashKeeper,
            Fault::CrashAfterWrite(write),
            Fault::RebootAfterWrite(write),
            Fault::Reboot,
            Fault::PowerCut,
            Fault::Partition,
            Fault::KillEtcd,
            Fault::SlowStart,
            Fault::BadRevision(flaw),
            Fault::LeaderChange,
            Fault::StaleEvents,
            Fault::RepeatedEvents,
            Fault::DroppedEvents,
            Fault::TimedOutWrites,
            Fault::TwoOperators,
            Fault::FullDisk,
            Fault::LostDisk,
            Fault::TornJournal,
            Fault::StopKubelet,
            Fault::EditManifest,
            Fault::BreakManifest,
            Fault::RemoveManifest,
            Fault::NoSpace,
            Fault::NoDetour,
            Fault::DetourPeerFails,
            Fault::Drain,
            Fault::Drain,
            Fault::Drain,
            Fault::Drain,
            Fault::StuckTenant,
            Fault::LegacyReturns,
            Fault::KubeadmUpgrade,
            Fault::FailingBackups,
            Fault::Fragmentation,
        ]);
        let (at, lasts) = (self.time(), self.pick([1, 3, 10, 30, 60, 150]));
        // Long enough, at times, for a drain to time out.
        let lasts = if fault == Fault::StuckTenant { 3 * lasts } else { lasts };
        Event { lasts: Some(lasts), ..self.event(at, fault) }
    }
}
