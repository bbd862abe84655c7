//! etcd as a cluster: quorum, leadership, the cluster's version, the alarm, and a client that keeps writing.

use super::clock::{Actor, Clock, Millis};
use super::pod::{Flaw, Pod};
use super::site::Site;

/// One to two election timeouts.
const ELECTION: std::ops::RangeInclusive<Millis> = 1_000..=2_000;

#[derive(Default)]
pub struct Raft {
    pub leader: Option<usize>,
    pub leader_changes: u32,
    election_ends: Option<Millis>,
    /// The index of the last write that the client was told had succeeded.
    pub acknowledged: u64,
    /// The minor that every member has reached. An older etcd no longer opens the data.
    pub minor: u32,
    pub is_out_of_space: bool,
}

impl Raft {
    pub fn new(minor: u32) -> Self {
        Self { leader: Some(0), minor, ..Self::default() }
    }
}

impl Site {
    pub fn votes(&self, node: usize) -> bool {
        let is_sound = |pod: &std::rc::Rc<Pod>| pod.flaw != Some(Flaw::NeverServes);
        self.is_connected(node)
            && !self.machines[node].is_learner
            && self.machines[node].answering().is_some_and(is_sound)
    }

    /// Whether the member would serve a linearizable read.
    pub fn serves(&self, node: usize) -> bool {
        self.raft.leader.is_some() && self.votes(node) && self.machines[node].defragments_until.is_none()
    }

    pub fn quorum(&self) -> usize {
        self.voters().count() / 2 + 1
    }

    /// Why an etcd started from this pod exits.
    pub fn fatal_error(&self, node: usize, pod: &Pod) -> Option<&'static str> {
        if matches!(pod.flaw, Some(Flaw::Crashes | Flaw::FailsPreflight)) {
            Some("unexpected TLS cipher suite")
        } else if self.machines[node].is_data_lost {
            Some("member has already been bootstrapped")
        } else if pod.version.minor < self.raft.minor {
            Some("cluster cannot be downgraded")
        } else {
            (pod.version.minor > self.raft.minor + 1).then_some("the cluster's version is too low")
        }
    }

    pub fn move_leader(&mut self, to: usize, clock: &mut Clock) {
        if self.votes(to) && self.raft.leader != Some(to) {
            clock.log("etcd", format_args!("{} leads", self.machines[to].name));
            (self.raft.leader, self.raft.election_ends, self.has_changed) = (Some(to), None, true);
            self.raft.leader_changes += 1;
        }
    }

    /// Brings the cluster into line with its members.
    pub fn run_raft(&mut self, clock: &mut Clock) {
        let voters: Vec<_> = self.nodes().filter(|node| self.votes(*node)).collect();
        let has_quorum = voters.len() >= self.quorum();
        if self.raft.leader.is_some_and(|leader| !has_quorum || !voters.contains(&leader)) {
            clock.log("etcd", if has_quorum { "the leader is lost" } else { "the quorum is lost" });
            (self.raft.leader, self.has_changed) = (None, true);
        }
        if !has_quorum {
            self.raft.election_ends = None;
        } else if self.raft.leader.is_none() {
            self.elect(&voters, clock);
        }
        if let Some(leader) = self.raft.leader {
            self.replicate(leader, &voters, clock);
        }
    }

    fn elect(&mut self, voters: &[usize], clock: &mut Clock) {
        let ends = *self.raft.election_ends.get_or_insert_with(|| clock.after(ELECTION));
        if clock.now < ends {
            return clock.wake_at(Actor::Raft, ends);
        }
        let longest = voters.iter().map(|node| self.machines[*node].log).max();
        let fit: Vec<_> = voters.iter().copied().filter(|node| Some(self.machines[*node].log) == longest).collect();
        if let Some(winner) = clock.pick(&fit) {
            self.move_leader(winner, clock);
        }
    }

    fn replicate(&mut self, leader: usize, voters: &[usize], clock: &mut Clock) {
        let is_over = |node: &usize| {
            let machine = &self.machines[*node];
            machine.answering().is_some_and(|pod| machine.db_size > pod.quota)
        };
        if !self.raft.is_out_of_space && voters.iter().any(is_over) {
            clock.log("etcd", "raises NOSPACE");
            (self.raft.is_out_of_space, self.has_changed) = (true, true);
        }
        let index = self.machines[leader].log + u64::from(!self.raft.is_out_of_space);
        voters.iter().for_each(|node| self.machines[*node].log = index);
        self.raft.acknowledged = self.raft.acknowledged.max(index);

        let minors = voters.iter().filter_map(|node| Some(self.machines[*node].answering()?.version.minor));
        if let Some(minor) =
            minors.min().filter(|minor| voters.len() == self.machines.len() && *minor > self.raft.minor)
        {
            clock.log("etcd", format_args!("the cluster's version is now 3.{minor}: there is no way back"));
            self.raft.minor = minor;
        }
    }
}
