//! Who may lose a membership or have their data set aside, and what a new member may run.

use std::rc::Rc;

use super::Checker;
use crate::sim::etcd::Raft;
use crate::sim::membership::Listing;
use crate::sim::pod::Pod;
use crate::sim::site::Site;

/// What has been asked and done about one node's membership.
#[derive(Default)]
pub struct Renewal {
    /// It has given up its member with good cause, and the new one does not serve yet.
    pub is_under_way: bool,
    /// With its membership has gone what it had to report, and its data is not set aside yet.
    has_left: bool,
    pub has_lost_data: bool,
    /// For each `member replace` that is still to be used, the generation of the cluster at the time.
    replacements: Vec<usize>,
    /// One of them was typed on the node, where there is no budget.
    is_local: bool,
    /// The generation that `member remove` was asked of.
    removal: Option<usize>,
    is_node_deleted: bool,
    times_set_aside: u32,
}

impl Checker {
    pub fn replacement_asked(&mut self, site: &Site, node: usize, is_local: bool) {
        let renewal = &mut self.nodes[node].renewal;
        renewal.replacements.push(site.raft.generation);
        renewal.is_local |= is_local;
        self.upsets += 1;
    }

    pub fn removal_asked(&mut self, site: &Site, node: usize) {
        self.nodes[node].renewal.removal = Some(site.raft.generation);
        self.touched_by_hand(node);
    }

    pub fn node_deleted(&mut self, node: usize) {
        self.nodes[node].renewal.is_node_deleted = true;
    }

    pub fn times_set_aside(&self, node: usize) -> u32 {
        self.nodes[node].renewal.times_set_aside
    }

    /// Uses up one request. What was asked before a restore does not count after it.
    fn may_replace(&mut self, node: usize, generation: usize) -> bool {
        let renewal = &mut self.nodes[node].renewal;
        renewal.is_under_way
            || renewal.replacements.pop_if(|asked_of| *asked_of >= generation).is_some()
            || self.may_repair && renewal.has_lost_data
    }

    /// The keeper of `by` is about to remove a member.
    pub fn removing(&mut self, site: &Site, raft: &Raft, listing: &Listing, by: usize) {
        let (node, name) = (listing.node, &site.machines[listing.node].name);
        let renewal = &self.nodes[node].renewal;
        let is_wanted = if by == node {
            self.may_replace(node, raft.generation)
        } else {
            renewal.removal == Some(raft.generation)
                || self.may_repair && renewal.is_node_deleted
                || renewal.is_under_way && listing.peer.learner && raft.generation > 0
        };
        if !is_wanted {
            self.violated(format!("P3: the member of {name} was removed, though nobody had asked for that"));
        }
        let others = || raft.voters().filter(|other| *other != node);
        let up = others().filter(|other| site.machines[*other].generation == raft.generation && site.votes(*other));
        if up.count() <= others().count() / 2 {
            self.violated(format!("P2: removing {name} costs the quorum"));
        }
        if site.serves_in(raft, node) && self.serves_throughout(site, node) {
            if let Some(other) = others().find(|other| !self.has_just_served(site, raft, *other, by)) {
                self.violated(format!("P1: {name} was removed while {} was not healthy", site.machines[other].name));
            }
            self.spending(site, node, self.nodes[node].renewal.is_local);
        }
        if by == node && !std::mem::replace(&mut self.nodes[node].renewal.is_under_way, true) {
            self.nodes[node].renewal.has_left = true;
            self.lost_records += 1;
        }
        if by != node || self.nodes[node].renewal.is_local {
            self.nodes[node].share = Default::default();
        }
        self.upsets += 1;
    }

    /// With nothing to put in its place.
    pub fn setting_aside(&mut self, site: &Site, node: usize) {
        let (machine, raft) = (&site.machines[node], site.cluster_of(node));
        let has_vote = machine.has_data() && raft.voters().any(|voter| voter == node);
        if !Self::is_supplanted(site, node) && (has_vote || !self.may_replace(node, raft.generation)) {
            let name = &machine.name;
            self.violated(format!(
                "P3: the data of {name} was set aside with no record of a restore and no replacement"
            ));
        }
        self.begin_renewal(site, node);
    }

    pub(super) fn begin_renewal(&mut self, site: &Site, node: usize) {
        if self.nodes[node].undoable.is_some() {
            self.note_failure(node);
        }
        let (machine, past) = (&site.machines[node], &mut self.nodes[node]);
        past.renewal.times_set_aside += u32::from(machine.has_data());
        (past.renewal.is_under_way, past.renewal.has_lost_data, past.was_touched_by_hand) = (true, false, false);
        // A step may have been cut short, and its verdict with it.
        (past.next_edition, past.undoable, past.kubeadm_version) = (past.next_edition.saturating_sub(1), None, None);
        self.lost_records += usize::from(!std::mem::take(&mut past.renewal.has_left));
        self.restores.stopped(node);
        if machine.process.is_some() {
            self.violated(format!("P3: the data of {} was moved under a running etcd", machine.name));
        }
    }

    pub(super) fn installing_anew(&mut self, site: &Site, node: usize, pod: &Rc<Pod>) {
        let machine = &site.machines[node];
        let could_create = pod.config.flag("initial-cluster-state") != Some("existing");
        let could_vote = site.cluster_of(node).voters().any(|voter| voter == node) && !is_steady(pod);
        if machine.is_empty && (could_create || could_vote) {
            self.violated(format!(
                "P3: {} was given a manifest that lets it create a cluster or vote with no data",
                machine.name
            ));
        }
        self.check_data(site, node, pod);
        self.check_flaw(site, node, pod);
        self.installs[node] += 1;
        self.nodes[node].pods.push(pod.clone());
        self.nodes[node].is_ours = true;
    }

    pub(super) fn note_renewals(&mut self, site: &Site) {
        for (node, past) in self.nodes.iter_mut().enumerate() {
            past.renewal.is_under_way = past.renewal.is_under_way && !site.serves(node);
        }
    }

    /// A new member cannot join while another is down, or is learning.
    pub(super) fn waits_for_a_peer(&self, site: &Site, node: usize) -> bool {
        let is_in_the_way = |listing: &Listing| listing.node != node && !site.serves_in(&site.raft, listing.node);
        self.nodes[node].renewal.is_under_way && site.raft.listings.iter().any(is_in_the_way)
    }

    pub(super) fn check_roster(site: &Site) -> Result<(), String> {
        let is_settled = |listing: &&Listing| {
            site.serves(listing.node) && site.machines[listing.node].manifest.as_deref().is_some_and(is_steady)
        };
        match site.raft.listings.iter().find(|listing| !is_settled(listing)) {
            Some(listing) => {
                Err(format!("P5: {} was left half joined or half removed", site.machines[listing.node].name))
            }
            None => Ok(()),
        }
    }
}

/// It lists only its own member.
fn is_steady(pod: &Pod) -> bool {
    pod.config.flag("initial-cluster").is_none_or(|list| !list.contains(','))
}
