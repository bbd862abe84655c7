//! The Leases. One is renewed for as long as its holder can do that, so only the moment at which that ends is kept.

use super::clock::{Actor, SECOND};
use super::world::World;
use crate::api::freshness::{AGENT_SILENT_AFTER, OPERATOR_SILENT_AFTER, is_fresh};
use crate::ids::Millis;
use crate::operator::hearing::Pulse;

/// For a time, `None` stands for "just now".
#[derive(Default)]
pub struct Leases {
    /// Each agent's last renewal, and the version of the report that it names.
    agents: Vec<(Option<Millis>, Option<u64>)>,
    /// When an operator last found the status to be true.
    pub checked: Option<Millis>,
    pub unwritable_since: Option<Millis>,
    last_turn: Millis,
}

fn seconds(time: Millis) -> i64 {
    (time / SECOND).cast_signed()
}

impl World {
    pub fn pulse(&self, node: usize) -> Pulse {
        let (renewed, vouched_version) = self.leases.agents.get(node).copied().unwrap_or_default();
        let created = self.api.members[node].as_ref().map(|member| seconds(member.created));
        let renewed = vouched_version.map(|_| seconds(renewed.unwrap_or(self.clock.now)));
        Pulse { created, renewed, vouched_version, version: None }
    }

    pub fn next_lapse(&self) -> Option<Millis> {
        let lapses = self.leases.agents.iter().filter_map(|(renewed, _)| *renewed);
        lapses
            .map(|last| last + (AGENT_SILENT_AFTER.unsigned_abs() + 1) * SECOND)
            .filter(|time| *time > self.clock.now)
            .min()
    }

    /// After every turn.
    pub fn tend_leases(&mut self) {
        let (now, takes_writes, leases) = (self.clock.now, self.site.takes_writes(), &mut self.leases);
        leases.last_turn = now;
        leases.unwritable_since = (!takes_writes).then(|| leases.unwritable_since.unwrap_or(now));
        leases.agents.resize(self.agents.len(), Default::default());
        for (node, (agent, (renewed, version))) in self.agents.iter().zip(&mut leases.agents).enumerate() {
            let can_write = takes_writes && agent.runs_from <= Some(now) && self.site.is_connected(node);
            let renews = agent.vouches.filter(|_| can_write);
            if renews.is_some() != renewed.is_none() {
                (0..self.operators.len()).for_each(|replica| self.clock.wake_in(Actor::Operator(replica), 1..=500));
            }
            (*renewed, *version) = (renews.is_none().then(|| renewed.unwrap_or(now)), renews.or(*version));
            self.checker.note_evidence(&self.site, node, can_write && self.keepers[node].process.is_some());
        }
        self.operators.iter_mut().for_each(|operator| operator.vouches = operator.vouches.filter(|_| takes_writes));
        let is_checked = self.operators.iter().any(|operator| operator.vouches.is_some());
        leases.checked = (!is_checked).then(|| leases.checked.unwrap_or(now));
    }

    /// Holds what `status` would have printed, from the last turn up to `now`, against the truth.
    pub fn check_status(&mut self, now: Millis) {
        let until = match self.leases.checked.filter(|checked| !is_fresh(seconds(*checked), seconds(now))) {
            Some(checked) => checked + OPERATOR_SILENT_AFTER.unsigned_abs() * SECOND,
            None => now,
        };
        if self.leases.last_turn <= until && self.checker.has_old_evidence(until) && self.site.is_api_up() {
            self.checker.check_shown(&self.site, &self.api.status, until);
        }
    }

    /// Whether the node could take and store a backup that the operator asked for.
    pub fn can_back_up(&self, node: usize) -> bool {
        let (site, keeper, now) = (&self.site, &self.keepers[node], Some(self.clock.now));
        let machine = &site.machines[node];
        let can_store = !machine.is_disk_full && !machine.do_jobs_hang && !site.do_backups_fail;
        // Beside a standby that it has no record of, a keeper cannot tell which member is the node's.
        let is_lost = keeper.is_journal_torn || machine.beside.is_some() && self.checker.may_be_readopted(node);
        let is_run = keeper.process.is_some() && !is_lost && self.agents[node].runs_from <= now;
        can_store
            && is_run
            && self.operators[0].runs_from <= now
            && site.takes_writes()
            && site.serves_in(&site.raft, node)
    }
}
