//! What Kubernetes does with guard pods: their probes, the PodDisruptionBudget, and the Eviction API.

use std::ops::RangeInclusive;

use super::api::Key;
use super::clock::Actor;
use super::world::World;
use crate::ids::Millis;
use crate::plan::{BudgetView, Guard};

const NEXT_PROBE: RangeInclusive<Millis> = 100..=2_000;
/// After the node's 50 s of grace, which makes the 52 s that a dead node's guard stays Ready.
const MARKED_NOT_READY: RangeInclusive<Millis> = 2_000..=2_000;
const CONTROLLER_SYNCS: RangeInclusive<Millis> = 20..=100;

#[derive(Clone, Default)]
pub struct GuardPod {
    pub has_started: bool,
    pub is_ready: bool,
    changes_at: Option<Millis>,
}

#[derive(Clone, Default)]
pub struct Budget {
    pub min_available: u32,
    /// What the controller last counted. `None` until it has seen the present spec.
    healthy: Option<u32>,
    syncs_at: Option<Millis>,
}

impl GuardPod {
    pub fn view(&self) -> Guard {
        if self.is_ready { Guard::Ready } else { Guard::NotReady }
    }
}

impl Budget {
    pub fn new(min_available: u32) -> Self {
        Self { min_available, ..Self::default() }
    }

    pub fn view(&self) -> BudgetView {
        BudgetView { min_available: self.min_available, allows_one: self.healthy > Some(self.min_available) }
    }
}

impl World {
    pub fn run_guards(&mut self) {
        if self.site.takes_writes() {
            self.site.nodes().for_each(|node| self.probe_guard(node));
            self.sync_budget();
        }
    }

    fn passes_probe(&self, node: usize) -> bool {
        let asked = self.keepers[node].process.as_ref().zip(self.site.answer(node));
        asked.is_some_and(|(process, answer)| process.port.is_guard_ready(&answer))
    }

    /// A kubelet reports through its own node's API server, so a guard's status can outlive its member.
    fn probe_guard(&mut self, node: usize) {
        let is_heard = self.site.is_syncing(node) && self.site.is_api_ready(node);
        let (passes, is_node_ready) = (is_heard && self.passes_probe(node), self.api.ready[node]);
        let Some(guard) = &mut self.api.guards[node] else { return };
        let is_behind =
            if is_heard { !guard.has_started || guard.is_ready != passes } else { guard.is_ready && !is_node_ready };
        if !is_behind {
            guard.changes_at = None;
            return;
        }
        let delay = if is_heard { NEXT_PROBE } else { MARKED_NOT_READY };
        let due = *guard.changes_at.get_or_insert_with(|| self.clock.after(delay));
        if due > self.clock.now {
            return self.clock.wake_at(Actor::Guards, due);
        }
        (guard.has_started, guard.is_ready, guard.changes_at) = (true, passes, None);
        self.note_guard(node);
        if passes {
            self.checker.guard_turned_ready(node);
        }
        self.api.publish(Key::Guard(node), &mut self.clock);
    }

    fn sync_budget(&mut self) {
        let healthy = self.api.guards.iter().flatten().filter(|guard| guard.is_ready).count() as u32;
        let Some(budget) = self.api.budget.as_mut().filter(|budget| budget.healthy != Some(healthy)) else { return };
        let due = *budget.syncs_at.get_or_insert_with(|| self.clock.after(CONTROLLER_SYNCS));
        if due > self.clock.now {
            return self.clock.wake_at(Actor::Guards, due);
        }
        (budget.healthy, budget.syncs_at) = (Some(healthy), None);
        self.api.publish(Key::Budget, &mut self.clock);
    }

    pub fn set_guard(&mut self, node: usize, guard: Option<GuardPod>) {
        self.api.guards[node] = guard;
        self.note_guard(node);
        self.api.publish(Key::Guard(node), &mut self.clock);
        self.clock.wake_at(Actor::Guards, self.clock.now);
    }

    fn note_guard(&mut self, node: usize) {
        let has_started = |guard: &Option<GuardPod>| guard.as_ref().is_some_and(|guard| guard.has_started);
        let is_whole = self.api.budget.is_some() && self.api.guards.iter().all(has_started);
        self.checker.guard_changed(node, self.api.guards[node].is_some(), is_whole);
    }

    /// Says whether the guard is gone. A Pending pod needs no budget, and an unready one only a budget that is met.
    pub fn evict_guard(&mut self, node: usize) -> bool {
        let Some(guard) = &self.api.guards[node] else { return true };
        if let Some(budget) = self.api.budget.as_mut().filter(|_| guard.has_started) {
            let left = budget.healthy.and_then(|healthy| healthy.checked_sub(guard.is_ready.into()));
            if left < Some(budget.min_available) {
                return false;
            }
            budget.healthy = left;
            self.api.publish(Key::Budget, &mut self.clock);
        }
        self.set_guard(node, None);
        true
    }
}
