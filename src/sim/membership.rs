//! etcd's member list, and its rules for changing that. It refuses no removal, so that the checker sees each one.

use super::clock::{Clock, SECOND};
use std::net::IpAddr;

use super::network::url;
use super::pod::Pod;
use super::scenario::node_name;
use super::site::Site;
use crate::ids::{MemberId, Millis};
use crate::settings::relocation::addresses_in;
use crate::wire::journal::Peer;

/// For how long every voter must have been connected before a member can be added.
const HEALTH_INTERVAL: Millis = 5 * SECOND;

pub const LOG_LOST: &str = "panic: tocommit is out of range. Was the raft log corrupted, truncated, or lost?";

/// What a node's data makes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Voter,
    Learner,
    Removed,
}

pub struct Listing {
    pub node: usize,
    pub peer: Peer,
}

impl Listing {
    pub fn started(node: usize, id: MemberId, learner: bool, address: IpAddr) -> Self {
        let name = node_name(node);
        let (client_urls, peer_urls) = (url(address, 2379), url(address, 2380));
        Self { node, peer: Peer { id, name: name.0, client_urls, peer_urls, learner } }
    }
}

impl Site {
    pub fn fresh_id(&mut self, node: usize) -> MemberId {
        self.ids_given += 1;
        MemberId(format!("b{}{}", self.ids_given, node + 1))
    }

    pub fn add_learner(
        &mut self,
        generation: usize,
        node: usize,
        address: IpAddr,
        clock: &mut Clock,
    ) -> Result<(), &'static str> {
        let raft = self.cluster(generation);
        if raft.listings.iter().any(|listing| listing.peer.learner || listing.node == node) {
            return Err("too many learners, or the peer URLs exist");
        }
        if raft.whole_since.is_none_or(|since| clock.now < since + HEALTH_INTERVAL) {
            return Err("unhealthy cluster");
        }
        let peer = Peer { id: self.fresh_id(node), peer_urls: url(address, 2380), learner: true, ..Peer::default() };
        clock.log("etcd", format_args!("adds {} as a learner", node_name(node)));
        self.cluster_mut(generation).listings.push(Listing { node, peer });
        let machine = &mut self.machines[node];
        if machine.is_empty {
            machine.generation = generation;
        }
        self.has_changed = true;
        Ok(())
    }

    /// Why an etcd with no data cannot fetch any.
    pub fn refusal_to_seed(&self, node: usize, pod: &Pod) -> Option<&'static str> {
        let raft = self.cluster_of(node);
        let is_source = |other: usize| self.reaches(node, other) && self.serves_in(raft, other);
        let listed = pod.config.flag("initial-cluster").map_or(0, |list| list.split(',').count());
        match raft.listing(node) {
            _ if listed == 1 || !raft.voters().any(is_source) => Some("cannot fetch cluster info from peer urls"),
            Some(listing) if !listing.peer.name.is_empty() && !listing.peer.learner => {
                Some("member has already been bootstrapped")
            }
            Some(listing) if listed == raft.listings.len() => (!listing.peer.name.is_empty()).then_some(LOG_LOST),
            Some(_) | None => Some("member count is unequal"),
        }
    }

    /// An empty member has started, and gets its name and the data.
    pub fn seed(&mut self, node: usize) {
        let source = self.cluster_of(node).leader.map(|leader| &self.machines[leader]);
        let db_size = source.map_or(0, |source| source.db_size - source.db_free);
        let raft = self.cluster_mut(self.machines[node].generation);
        let Some(listing) = raft.listings.iter_mut().find(|listing| listing.node == node) else { return };
        let Some(address) = addresses_in(&listing.peer.peer_urls).next() else { return };
        *listing = Listing::started(node, listing.peer.id.clone(), true, address);
        let (id, machine) = (listing.peer.id.clone(), &mut self.machines[node]);
        (machine.id, machine.role, machine.is_empty) = (id, Role::Learner, false);
        (machine.db_size, machine.db_free, machine.migrates_at) = (db_size, 0, None);
    }

    pub fn promote(&mut self, node: usize) -> Result<(), &'static str> {
        let is_in_sync = self.machines[node].role == Role::Learner && self.follows(node);
        let leader = self.cluster_of(node).leader.filter(|_| is_in_sync).ok_or("the learner is not in sync")?;
        let (log, machine) = (self.machines[leader].log, &mut self.machines[node]);
        (machine.role, machine.log, self.has_changed) = (Role::Voter, log, true);
        let raft = self.cluster_mut(self.machines[node].generation);
        raft.listings
            .iter_mut()
            .filter(|listing| listing.node == node)
            .for_each(|listing| listing.peer.learner = false);
        Ok(())
    }

    pub fn remove_member(&mut self, generation: usize, node: usize, clock: &mut Clock) {
        clock.log("etcd", format_args!("removes the member of {}", node_name(node)));
        self.cluster_mut(generation).listings.retain(|listing| listing.node != node);
        if self.machines[node].generation == generation {
            self.machines[node].role = Role::Removed;
        }
        self.has_changed = true;
    }

    /// A removed member exits as soon as it hears of that.
    pub fn dismiss_the_removed(&mut self, clock: &mut Clock) {
        for node in self.nodes() {
            if matches!(self.machines[node].role, Role::Removed) && self.follows(node) {
                self.kill_etcd(node, clock);
            }
        }
    }
}
