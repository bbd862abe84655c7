//! etcd's downgrade API: the cluster's version goes down, and then each member's data follows in its own time.

use std::ops::RangeInclusive;

use super::clock::{Actor, Clock, SECOND};
use super::site::Site;
use crate::ids::Millis;

const MIGRATES: RangeInclusive<Millis> = SECOND..=8 * SECOND;

impl Site {
    /// The oldest minor that opens the member's data.
    pub fn storage_minor(&self, node: usize) -> u32 {
        let machine = &self.machines[node];
        let has_newer_data = machine.migrates_at.is_some_and(|(generation, _)| generation == machine.generation);
        self.cluster_of(node).minor + u32::from(has_newer_data && !machine.is_empty)
    }

    pub fn set_downgrade(&mut self, node: usize, target: Option<u32>, clock: &mut Clock) -> Result<(), &'static str> {
        let (serves, raft) = (self.serves(node), self.cluster_mut(self.machines[node].generation));
        match target {
            _ if !serves => return Err("etcd did not answer"),
            _ if raft.downgrade.is_some() == target.is_some() => return Ok(()),
            Some(minor) if minor + 1 != raft.minor => return Err("invalid downgrade target version"),
            Some(minor) => clock.log("etcd", format_args!("enables a downgrade to 3.{minor}")),
            None => clock.log("etcd", "cancels the downgrade"),
        }
        (raft.downgrade, self.has_changed) = (target, true);
        Ok(())
    }

    /// The leader does this only while every member answers.
    pub fn follow_downgrade(&mut self, generation: usize, members: &[usize], clock: &mut Clock) {
        let raft = self.cluster(generation);
        let Some(target) = raft.downgrade.filter(|_| members.len() == raft.listings.len()) else { return };
        let has_arrived =
            |node: &usize| self.machines[*node].answering().is_some_and(|pod| pod.version.minor == target);
        if raft.minor > target {
            clock.log("etcd", format_args!("the cluster's version is down to 3.{target}"));
            self.cluster_mut(generation).minor = target;
            for &node in members {
                self.machines[node].migrates_at = Some((generation, clock.after(MIGRATES)));
                clock.wake_at(Actor::Kubelet(node), clock.now);
            }
        } else if members.iter().all(has_arrived) {
            clock.log("etcd", "ends the downgrade");
            self.cluster_mut(generation).downgrade = None;
        }
    }

    /// Only a running etcd rewrites its data.
    pub fn migrate(&mut self, node: usize, clock: &mut Clock) {
        let machine = &mut self.machines[node];
        match machine.migrates_at.filter(|_| machine.answering().is_some()) {
            Some((_, time)) if time <= clock.now => (machine.migrates_at, self.has_changed) = (None, true),
            Some((_, time)) => clock.wake_at(Actor::Kubelet(node), time),
            None => {}
        }
    }
}
