//! The Leases. One is renewed for as long as its holder can do that, so only the moment at which that ends is kept.

use super::api::Key;

use super::clock::{Actor, SECOND};
use super::world::World;
use crate::api::freshness::{AGENT_SILENT_AFTER, OPERATOR_SILENT_AFTER};
use crate::ids::Millis;

/// `None` stands for "just now".
#[derive(Default)]
pub struct Leases {
    /// The last renewal by each agent that each operator knows of.
    agents: [Vec<Option<Millis>>; 2],
    /// When an operator last found the status to be true.
    pub checked: Option<Millis>,
    last_turn: Millis,
}

impl Leases {
    pub fn silent_since(&self, replica: usize, node: usize, now: Millis) -> Option<Millis> {
        self.agents[replica].get(node).copied().flatten().filter(|last| now >= lapses_at(*last))
    }
}

fn lapses_at(renewed: Millis) -> Millis {
    renewed + AGENT_SILENT_AFTER.unsigned_abs() * SECOND
}

impl World {
    fn can_renew(&self, node: usize) -> bool {
        self.agents[node].runs_from <= self.clock.now && self.site.is_connected(node)
    }

    /// After every turn.
    pub fn tend_leases(&mut self) {
        let (now, takes_writes) = (self.clock.now, self.site.takes_writes());
        let mut is_checked = false;
        self.leases.last_turn = now;
        self.operators.iter_mut().for_each(|operator| operator.has_rested &= takes_writes);
        for (replica, operator) in self.operators.iter().enumerate() {
            self.leases.agents[replica].resize(self.site.machines.len(), None);
            let is_running = operator.runs_from.is_some_and(|time| time <= now);
            for node in self.site.nodes() {
                // A Lease counts for no older copy of the report than its own.
                let key = Key::Member(node);
                let is_seen = !is_running || operator.has_viewed(key, self.api.version(key));
                let is_heard = takes_writes && self.can_renew(node) && self.has_reported(node) && is_seen;
                let last = &mut self.leases.agents[replica][node];
                let was_silent = last.is_some_and(|last| now >= lapses_at(last));
                *last = (!is_heard).then(|| last.unwrap_or(now));
                let next =
                    last.map_or(was_silent.then_some(now), |last| Some(lapses_at(last)).filter(|time| *time > now));
                next.filter(|_| is_running)
                    .into_iter()
                    .for_each(|time| self.clock.wake_at(Actor::Operator(replica), time));
            }
            is_checked |= is_running && operator.has_rested;
        }
        self.leases.checked = (!is_checked).then(|| self.leases.checked.unwrap_or(now));
        let speakers: Vec<_> = self
            .site
            .nodes()
            .map(|node| takes_writes && self.can_renew(node) && self.keepers[node].process.is_some())
            .collect();
        self.checker.note_evidence(&self.site, &speakers, now);
    }

    /// Holds what `status` would have printed, from the last turn up to `now`, against the truth.
    pub fn check_status(&mut self, now: Millis) {
        let until =
            self.leases.checked.map_or(now, |last| now.min(last + OPERATOR_SILENT_AFTER.unsigned_abs() * SECOND));
        if self.site.is_api_up() && self.leases.last_turn <= until {
            self.checker.check_shown(&self.site, &self.api.status, until);
        }
    }
}
