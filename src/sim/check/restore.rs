//! What must hold before and after a new cluster is created.

use std::collections::{BTreeMap, BTreeSet};

use super::Checker;
use crate::sim::api::Wish;
use crate::sim::membership::Role;
use crate::sim::site::Site;

#[derive(Default)]
pub struct Restores {
    /// Each `restore` or `recover` that was typed and has not created anything, by its token.
    confirmed: BTreeMap<String, Confirmation>,
    /// The nodes where a command allows the member to be stopped whatever that costs.
    pub may_stop: BTreeSet<usize>,
    /// No `rollout resume` has followed the last restore.
    is_paused: bool,
    /// `defrag` has.
    may_defragment: bool,
}

struct Confirmation {
    node: usize,
    is_recovery: bool,
    /// The cluster has had a leader ever since, and nobody swore otherwise.
    is_needless: bool,
}

impl Restores {
    pub fn stopped(&mut self, node: usize) {
        self.may_stop.remove(&node);
    }
}

impl Checker {
    pub fn stop_for_restore_typed(&mut self, node: usize) {
        self.restores.may_stop.insert(node);
        self.touched_by_hand(node);
    }

    pub fn restore_typed(&mut self, site: &Site, node: usize, token: &str, is_recovery: bool, swears: bool) {
        let is_needless = site.is_current(node) && site.raft.leader.is_some() && !swears;
        self.restores.confirmed.insert(token.into(), Confirmation { node, is_recovery, is_needless });
        self.restores.may_stop.insert(node);
        // One that turns back starts the old member again.
        self.nodes[node].call_for_install();
        self.upsets += 1;
    }

    pub(super) fn note_quorum(&mut self, site: &Site) {
        self.restores.confirmed.values_mut().for_each(|it| it.is_needless &= site.raft.leader.is_some());
    }

    /// A newer cluster holds a record of its own that names this node's.
    pub(super) fn is_supplanted(site: &Site, node: usize) -> bool {
        let own = site.cluster_of(node);
        (own.generation + 1..=site.raft.generation).map(|generation| site.cluster(generation)).any(|newer| {
            newer
                .record
                .as_ref()
                .is_some_and(|it| it.lineage.cluster == newer.id && it.lineage.replaces.contains(&own.id))
        })
    }

    pub(super) fn may_stop_for_new_data(&self, site: &Site, node: usize) -> bool {
        self.nodes[node].renewal.is_under_way
            || self.restores.may_stop.contains(&node)
            || Self::is_supplanted(site, node)
    }

    /// The node's data is about to give way to a database that ends at the index `log`.
    pub fn new_cluster(&mut self, site: &Site, node: usize, token: &str, log: u64) {
        let (machine, name) = (&site.machines[node], &site.machines[node].name);
        match self.restores.confirmed.remove(token).filter(|it| it.node == node) {
            None => self.violated(format!("P3: {name} created a cluster that nobody had confirmed")),
            Some(it) if it.is_needless => {
                self.violated(format!("P3: {name} created a cluster while the old one had quorum"))
            }
            Some(it) if it.is_recovery && log < machine.log => {
                self.violated(format!("P3: the recovery lost writes that {name} had applied"));
            }
            Some(_) => {}
        }
        // A keeper that has never heard from its member knows no cluster that a record could name.
        self.nodes.iter_mut().for_each(|past| past.may_be_readopted |= !past.has_been_seen);
        self.begin_renewal(site, node);
    }

    /// The API is that of a snapshot again.
    pub fn rewound(&mut self, wish: &Wish) {
        (self.restores.is_paused, self.restores.may_defragment) = (true, false);
        self.returns_to_spec += 1;
        self.wished(wish);
    }

    pub fn resumed(&mut self) {
        self.restores.is_paused = false;
    }

    pub fn defrag_asked(&mut self) {
        self.restores.may_defragment = true;
    }

    /// An order is about to disturb a member. One that is left behind may still be finishing its step.
    pub(super) fn check_pause(&mut self, site: &Site, node: usize, is_defrag: bool) {
        let is_asked = if is_defrag { self.restores.may_defragment } else { self.nodes[node].was_touched_by_hand };
        let is_going_back = self.nodes[node].pods.last().is_some_and(|pod| self.has_failed(node, pod));
        if self.restores.is_paused && (is_defrag || !is_going_back) && site.is_current(node) && !is_asked {
            let name = &site.machines[node].name;
            self.violated(format!("P6: {name} was disturbed after a restore, before `rollout resume`"));
        }
    }

    /// A learner that kubeadm has not promoted is not ours to bring up. Only a command brings back a member whose disk
    /// went missing under a `recover`.
    pub(super) fn is_stranded(&self, site: &Site, node: usize) -> bool {
        let past = &self.nodes[node];
        let was_joining = site.machines[node].role == Role::Learner && past.pods.len() == 1;
        was_joining || past.renewal.has_lost_data && self.restores.confirmed.values().any(|it| it.node == node)
    }

    /// Unless someone has stopped it or taken its journal, an old member follows the record by itself.
    pub(super) fn check_rejoined(&self, site: &Site, node: usize) -> Result<(), String> {
        let (machine, past) = (&site.machines[node], &self.nodes[node]);
        let is_excused = past.may_be_readopted
            || self.is_stranded(site, node)
            || (past.is_stopped_by_hand || past.was_touched_by_hand && !self.restores.may_stop.contains(&node))
                && !site.follows(node);
        if !site.is_current(node) && machine.has_data() && site.raft.leader.is_some() && !is_excused {
            return Err(format!("P5: {} was left in the cluster from before the restore", machine.name));
        }
        Ok(())
    }
}
