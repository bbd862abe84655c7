//! One budget for drains and rollouts: the part of P1 that reaches beyond our own steps.

use super::{Checker, Edition};
use crate::sim::drain::Cordon;
use crate::sim::site::Site;

/// What the budget knows of one node.
#[derive(Default)]
pub struct Share {
    has_guard: bool,
    /// It has been without a guard since it last had a Ready one, so a new one has not given the budget back.
    is_spent: bool,
    /// We have changed its manifest, and its guard has not been Ready since. Undoing that needs no second eviction.
    is_in_step: bool,
    /// An order took its member down while that was healthy, and it has not served since.
    is_down_for_order: bool,
    /// The drainer has its permission, and has not used it yet.
    is_drained: bool,
    is_down_for_drainer: bool,
    /// Its tenants have left since our last step there.
    was_emptied: bool,
    /// It has been out of order by itself since then.
    pub was_in_doubt: bool,
}

impl Checker {
    /// Whether the budget exists, and every voter has had a guard under it. A drain before that is not covered.
    pub fn is_guarded(&self) -> bool {
        self.is_guarded
    }

    pub fn guard_changed(&mut self, node: usize, exists: bool, is_whole: bool) {
        self.nodes[node].share.has_guard = exists;
        self.nodes[node].share.is_spent |= !exists;
        self.is_guarded |= is_whole && self.is_managed;
    }

    pub fn guard_turned_ready(&mut self, node: usize) {
        let share = &mut self.nodes[node].share;
        (share.is_spent, share.is_in_step) = (false, false);
        // The step has ended, so from here on only its probation can call for going back.
        let past = &mut self.nodes[node];
        past.undoable.take_if(|_| past.pods.last().is_some_and(|pod| pod.flaw.is_none() || pod.fails_late()));
    }

    pub fn emptied(&mut self, node: usize) {
        self.nodes[node].share.was_emptied = true;
    }

    pub fn drained(&mut self, node: usize) {
        self.nodes[node].share.is_drained = self.is_guarded;
    }

    /// The user has given up the guards, and with them what they promise.
    pub fn unguard(&mut self) {
        self.is_guarded = false;
        self.nodes.iter_mut().for_each(|past| past.share.is_drained = false);
    }

    /// We are about to change a node's manifest. A command typed on the node has no API, and so no budget.
    pub fn spending(&mut self, site: &Site, node: usize, is_command: bool) {
        // No pod leaves a node that is out of order, so none may keep it from the settings that it had before.
        let past = &self.nodes[node];
        let has_run = |edition: &Edition| past.pods.iter().any(|pod| edition.is_met_by(pod, &past.repaired));
        let is_revert = self.restores_legacy || self.editions.last().is_some_and(has_run);
        self.spend(site, node, is_command, self.always_drains && !(past.share.was_in_doubt && is_revert));
    }

    /// A defragmentation spends the budget like a restart, but needs no drain.
    pub fn defragmenting(&mut self, site: &Site, node: usize, is_command: bool) {
        if !is_command {
            self.check_pause(site, node, true);
            self.spend(site, node, false, false);
        }
        self.disturbing(site, node);
    }

    fn spend(&mut self, site: &Site, node: usize, is_command: bool, needs_drain: bool) {
        let is_going_back = site.machines[node].manifest.as_ref().is_some_and(|pod| self.has_failed(node, pod));
        let serves = self.serves_throughout(site, node);
        let (name, share) = (&site.machines[node].name, &mut self.nodes[node].share);
        let is_first = !std::mem::replace(&mut share.is_in_step, true);
        // A node that goes back by itself has no API either.
        if !is_first || is_command || is_going_back || !serves || site.machines[node].is_doomed() {
            return;
        }
        self.check_window(site, node);
        let share = &mut self.nodes[node].share;
        (share.is_down_for_order, share.was_in_doubt) = (true, false);
        let (has_guard, was_emptied) = (share.has_guard && !share.is_spent, std::mem::take(&mut share.was_emptied));
        if has_guard && self.is_guarded {
            self.violated(format!("P1: the manifest of {name} was touched before its guard was evicted"));
        }
        if needs_drain && !was_emptied {
            self.violated(format!("P1: the manifest of {name} was touched before the node was drained"));
        }
        if let Some(other) = site.nodes().find(|other| *other != node && self.nodes[*other].share.is_drained) {
            let other = &site.machines[other].name;
            self.violated(format!("P1: {name} was disturbed while {other} was drained for a reboot"));
        }
    }

    pub fn drainer_reboots(&mut self, site: &Site, node: usize) {
        if !std::mem::take(&mut self.nodes[node].share.is_drained) || !site.serves(node) {
            return;
        }
        self.nodes[node].share.is_down_for_drainer = true;
        let is_down = |share: &Share| share.is_down_for_order || share.is_down_for_drainer;
        // After a restore, a node that has yet to join is no member of this cluster.
        let mut others = site.cluster_of(node).voters().filter(|other| *other != node);
        if let Some(other) = others.find(|other| is_down(&self.nodes[*other].share)) {
            let (name, other) = (&site.machines[node].name, &site.machines[other].name);
            self.violated(format!(
                "P1: the budget let {name} be rebooted while {other} was down for a step or a drain"
            ));
        }
    }

    pub(super) fn note_returns(&mut self, site: &Site) {
        for (node, past) in self.nodes.iter_mut().enumerate().filter(|(_, past)| !past.share.is_in_step) {
            past.share.was_in_doubt |= !site.is_api_ready(node) || !site.is_syncing(node);
        }
        for node in site.nodes().filter(|node| site.serves(*node) && !site.machines[*node].is_doomed()) {
            let past = &mut self.nodes[node];
            (past.share.is_down_for_order, past.share.is_down_for_drainer) = (false, false);
            past.is_down_for_owner = false;
        }
    }

    pub fn uncordoning(&mut self, site: &Site, node: usize, cordon: Option<Cordon>) {
        if cordon == Some(Cordon::Theirs) {
            self.violated(format!("P1: {} was uncordoned, though the cordon was not ours", site.machines[node].name));
        }
    }

    pub fn check_cordons(site: &Site, cordons: &[Option<Cordon>]) -> Result<(), String> {
        match cordons.iter().position(|cordon| *cordon == Some(Cordon::Ours)).filter(|_| site.takes_writes()) {
            Some(node) => Err(format!("P5: {} was left cordoned", site.machines[node].name)),
            None => Ok(()),
        }
    }
}
