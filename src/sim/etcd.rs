//! etcd as a cluster: quorum, leadership, the cluster's version, the alarm, and a client that keeps writing.

use super::clock::{Actor, Clock};
use super::membership::{LOG_LOST, Listing, Role};
use super::pod::{Flaw, Pod};
use super::site::Site;
use crate::ids::{ClusterId, Millis};
use crate::step::observation::Answer;
use crate::wire::rebuild::Record;

/// One to two election timeouts.
const ELECTION: std::ops::RangeInclusive<Millis> = 1_000..=2_000;

#[derive(Default)]
pub struct Raft {
    /// How many clusters were created before this one.
    pub generation: usize,
    pub id: ClusterId,
    pub listings: Vec<Listing>,
    pub leader: Option<usize>,
    pub leader_changes: u32,
    election_ends: Option<Millis>,
    /// Since when every voter has been connected.
    pub whole_since: Option<Millis>,
    /// The index of the last write that the client was told had succeeded.
    pub acknowledged: u64,
    /// The minor that every member has reached. An older etcd no longer opens the data.
    pub minor: u32,
    /// The minor to which a downgrade is enabled.
    pub downgrade: Option<u32>,
    pub is_out_of_space: bool,
    /// Its own, or one that came along in a snapshot.
    pub record: Option<Record>,
}

impl Raft {
    pub fn new(generation: usize, minor: u32, listings: Vec<Listing>) -> Self {
        Self { generation, id: ClusterId(format!("c{}", generation + 1)), listings, minor, ..Self::default() }
    }

    pub fn voters(&self) -> impl Iterator<Item = usize> {
        self.listings.iter().filter(|listing| !listing.peer.learner).map(|listing| listing.node)
    }

    pub fn quorum(&self) -> usize {
        self.voters().count() / 2 + 1
    }

    pub fn listing(&self, node: usize) -> Option<&Listing> {
        self.listings.iter().find(|listing| listing.node == node)
    }
}

impl Site {
    pub fn cluster(&self, generation: usize) -> &Raft {
        self.former.get(generation).unwrap_or(&self.raft)
    }

    pub fn cluster_mut(&mut self, generation: usize) -> &mut Raft {
        self.former.get_mut(generation).unwrap_or(&mut self.raft)
    }

    pub fn cluster_of(&self, node: usize) -> &Raft {
        self.cluster(self.machines[node].generation)
    }

    /// The node is not left behind in a cluster that a restore has replaced.
    pub fn is_current(&self, node: usize) -> bool {
        self.machines[node].generation == self.raft.generation
    }

    /// The member takes part in its cluster, with or without a vote.
    pub fn follows(&self, node: usize) -> bool {
        self.is_connected(node)
            && self.machines[node].answering().is_some_and(|pod| pod.flaw != Some(Flaw::NeverServes))
            && self.is_linked(node)
    }

    pub fn votes(&self, node: usize) -> bool {
        matches!(self.machines[node].role, Role::Voter) && self.follows(node)
    }

    /// Whether the member would serve a linearizable read.
    pub fn serves(&self, node: usize) -> bool {
        self.cluster_of(node).leader.is_some() && self.votes(node) && self.machines[node].defragments_until.is_none()
    }

    /// What the member says of itself.
    pub fn answer(&self, node: usize) -> Option<Answer> {
        let (machine, raft) = (&self.machines[node], self.cluster_of(node));
        machine.answering().map(|pod| Answer {
            id: machine.id.clone(),
            cluster: raft.id.clone(),
            version: pod.version,
            storage: (pod.version.minor >= 6).then(|| self.storage_minor(node)),
            downgrade: raft.downgrade.filter(|_| pod.version.minor >= 6),
            serves: self.serves(node),
            is_leader: raft.leader == Some(node),
            committed: machine.log,
            applied: machine.log,
            db_size: machine.db_size,
            db_used: machine.db_size - machine.db_free,
            revision: machine.log as i64,
            corrupt: Default::default(),
            quota: None,
            alarms: raft.is_out_of_space.then(|| "NOSPACE".to_owned()).into_iter().collect(),
        })
    }

    pub fn serves_in(&self, raft: &Raft, node: usize) -> bool {
        self.machines[node].generation == raft.generation && self.serves(node)
    }

    /// Why an etcd started from this pod exits.
    pub fn fatal_error(&self, node: usize, pod: &Pod) -> Option<&'static str> {
        let (machine, minor) = (&self.machines[node], self.cluster_of(node).minor);
        if matches!(pod.flaw, Some(Flaw::Crashes | Flaw::FailsPreflight)) {
            Some("auth: invalid auth options")
        } else if machine.is_data_lost {
            Some("member has already been bootstrapped")
        } else if machine.lacks_address_of(pod).is_some() {
            Some("bind: cannot assign requested address")
        } else if pod.version.minor < self.storage_minor(node) {
            Some("cluster cannot be downgraded")
        } else if pod.version.minor > minor + 1 {
            Some("the cluster's version is too low")
        } else if machine.is_empty {
            self.refusal_to_seed(node, pod)
        } else if machine.has_blank_log {
            Some(LOG_LOST)
        } else {
            (machine.role == Role::Removed && self.is_connected(node))
                .then_some("the member has been permanently removed")
        }
    }

    pub fn move_leader(&mut self, to: usize, clock: &mut Clock) {
        if self.votes(to) && self.cluster_of(to).leader != Some(to) {
            clock.log(self.speaker(self.machines[to].generation), format_args!("{} leads", self.machines[to].name));
            self.has_changed = true;
            let raft = self.cluster_mut(self.machines[to].generation);
            (raft.leader, raft.election_ends) = (Some(to), None);
            raft.leader_changes += 1;
        }
    }

    fn speaker(&self, generation: usize) -> &'static str {
        if generation == self.raft.generation { "etcd" } else { "old etcd" }
    }

    /// Brings each cluster into line with its members.
    pub fn run_raft(&mut self, clock: &mut Clock) {
        self.dismiss_the_removed(clock);
        (0..=self.raft.generation).for_each(|generation| self.run_cluster(generation, clock));
    }

    fn run_cluster(&mut self, generation: usize, clock: &mut Clock) {
        let is_in = |node: &usize| self.machines[*node].generation == generation && self.votes(*node);
        let (voters, speaker): (Vec<_>, _) = (self.nodes().filter(is_in).collect(), self.speaker(generation));
        let raft = self.cluster_mut(generation);
        let size = raft.voters().count();
        let has_quorum = voters.len() > size / 2;
        raft.whole_since = (voters.len() == size).then(|| raft.whole_since.unwrap_or(clock.now));
        raft.election_ends.take_if(|_| !has_quorum);
        if raft.leader.take_if(|leader| !has_quorum || !voters.contains(leader)).is_some() {
            clock.log(speaker, if has_quorum { "the leader is lost" } else { "the quorum is lost" });
            self.has_changed = true;
        }
        if has_quorum && self.cluster(generation).leader.is_none() {
            self.elect(generation, &voters, clock);
        }
        if let Some(leader) = self.cluster(generation).leader {
            self.replicate(leader, voters, clock);
        }
    }

    fn elect(&mut self, generation: usize, voters: &[usize], clock: &mut Clock) {
        let ends = *self.cluster_mut(generation).election_ends.get_or_insert_with(|| clock.after(ELECTION));
        if clock.now < ends {
            return clock.wake_at(Actor::Raft, ends);
        }
        let longest = voters.iter().map(|node| self.machines[*node].log).max();
        let fit: Vec<_> = voters.iter().copied().filter(|node| Some(self.machines[*node].log) == longest).collect();
        if let Some(winner) = clock.pick(&fit) {
            self.move_leader(winner, clock);
        }
    }

    fn replicate(&mut self, leader: usize, mut members: Vec<usize>, clock: &mut Clock) {
        let generation = self.machines[leader].generation;
        members.extend(self.nodes().filter(|node| {
            let machine = &self.machines[*node];
            matches!(machine.role, Role::Learner) && machine.generation == generation && self.follows(*node)
        }));
        let is_over = members.iter().any(|node| {
            let machine = &self.machines[*node];
            machine.answering().is_some_and(|pod| machine.db_size > pod.quota)
        });
        let minor = members.iter().filter_map(|node| Some(self.machines[*node].answering()?.version.minor)).min();
        let (log, speaker) = (self.machines[leader].log, self.speaker(generation));
        let raft = self.cluster_mut(generation);
        let raises_alarm = is_over && !std::mem::replace(&mut raft.is_out_of_space, true);
        if raises_alarm {
            clock.log(speaker, "raises NOSPACE");
        }
        let index = log + u64::from(!raft.is_out_of_space);
        raft.acknowledged = raft.acknowledged.max(index);
        if let Some(minor) = minor
            .filter(|minor| members.len() == raft.listings.len() && *minor > raft.minor && raft.downgrade.is_none())
        {
            clock.log(speaker, format_args!("the cluster's version is now 3.{minor}: there is no way back"));
            raft.minor = minor;
            members.iter().for_each(|node| self.machines[*node].migrates_at = None);
        }
        members.iter().for_each(|node| self.machines[*node].log = index);
        self.has_changed |= raises_alarm;
        self.follow_downgrade(generation, &members, clock);
        self.publish_client_urls(generation, &members);
    }
}
