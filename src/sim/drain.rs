//! Cordons, the pods that a drain moves, and someone else who drains and reboots nodes.

use std::ops::RangeInclusive;

use super::api::Key;
use super::clock::{Actor, SECOND};
use super::scenario::Fault;
use super::world::World;
use crate::ids::Millis;

const TENANT_STOPS: RangeInclusive<Millis> = SECOND..=4 * SECOND;
/// As `kubectl drain` does.
const RETRY: Millis = 5 * SECOND;
const GIVES_UP_AFTER: Millis = 200 * SECOND;
const UNTIL_REBOOT: RangeInclusive<Millis> = SECOND..=15 * SECOND;

/// Whose cordon a node has. Ours carries an annotation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cordon {
    Ours,
    Theirs,
}

/// One pod stands for all that a drain must move.
#[derive(Default)]
pub struct Tenant {
    pub is_stuck: bool,
    gone_at: Option<Millis>,
}

#[derive(Clone, Copy)]
pub struct Drainer {
    stage: Stage,
    acts_at: Millis,
    stays_off: Millis,
}

#[derive(Clone, Copy)]
enum Stage {
    Evicting { since: Millis },
    Rebooting,
    Booting,
    Uncordoning,
}

impl World {
    pub fn set_cordon(&mut self, node: usize, cordon: Option<Cordon>) {
        self.api.cordons[node] = cordon;
        if cordon.is_none() {
            self.site.machines[node].tenant.gone_at = None;
        }
        self.api.publish(Key::Node(node), &mut self.clock);
    }

    /// One round of our own drain. Returns the pods that stay.
    pub fn evict_tenants(&mut self, node: usize) -> Vec<String> {
        let (is_syncing, machine) = (self.site.is_syncing(node), &mut self.site.machines[node]);
        let why = match machine.tenant.gone_at {
            Some(time) if time <= self.clock.now && is_syncing => {
                self.checker.emptied(node);
                return Vec::new();
            }
            Some(_) => "stopping",
            None if machine.tenant.is_stuck => "its disruption budget refuses",
            None => {
                self.clock.log("operator", format_args!("evicts the tenants of {}", machine.name));
                machine.tenant.gone_at = Some(self.clock.after(TENANT_STOPS));
                "stopping"
            }
        };
        vec![format!("default/tenant ({why})")]
    }

    /// A cordon is one bit, so whoever borrows another's cannot keep it from being lifted.
    pub fn can_drain(&self, node: usize) -> bool {
        let is_there = !self.api.deleted_nodes.contains(&node);
        is_there && self.checker.is_guarded() && self.api.cordons[node].is_none() && self.site.takes_writes()
    }

    pub fn start_drain(&mut self, node: usize, stays_off: Millis) {
        let now = self.clock.now;
        self.set_cordon(node, Some(Cordon::Theirs));
        self.drainers.insert(node, Drainer { stage: Stage::Evicting { since: now }, acts_at: now, stays_off });
        self.clock.wake_in(Actor::Drainer(node), 5..=200);
    }

    pub fn run_drainer(&mut self, node: usize) {
        let (Some(drainer), now) = (self.drainers.get(&node).copied(), self.clock.now) else { return };
        let name = self.site.machines[node].name.clone();
        let (stage, acts_at) = match drainer.stage {
            stage if drainer.acts_at > now => (stage, drainer.acts_at),
            stage @ (Stage::Evicting { .. } | Stage::Uncordoning) if !self.site.takes_writes() => (stage, now + RETRY),
            Stage::Evicting { .. } if self.evict_guard(node) => {
                self.clock.log("drainer", format_args!("has drained {name}"));
                self.checker.drained(node);
                (Stage::Rebooting, self.clock.after(UNTIL_REBOOT))
            }
            Stage::Evicting { since } if now - since >= GIVES_UP_AFTER => (Stage::Uncordoning, now),
            stage @ Stage::Evicting { since } => {
                if now - since < RETRY {
                    self.clock.log("drainer", format_args!("the budget refuses to let the guard of {name} go"));
                }
                (stage, now + RETRY)
            }
            Stage::Rebooting => {
                self.checker.drainer_reboots(&self.site, node);
                self.inject(Fault::Reboot, node, Some(drainer.stays_off));
                self.site.has_changed = true;
                (Stage::Booting, now + drainer.stays_off)
            }
            Stage::Booting => (Stage::Uncordoning, now + RETRY),
            Stage::Uncordoning => {
                self.clock.log("drainer", format_args!("uncordons {name}"));
                self.drainers.remove(&node);
                self.last_activity = now;
                return self.set_cordon(node, None);
            }
        };
        self.drainers.insert(node, Drainer { stage, acts_at, ..drainer });
        self.clock.wake_at(Actor::Drainer(node), acts_at);
    }
}
