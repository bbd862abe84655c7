//! P4 after the gate: a revision that fails is undone everywhere, and a sound one nowhere.

use std::rc::Rc;

use super::Checker;
use crate::sim::pod::Pod;
use crate::sim::scenario::Fault;
use crate::sim::site::Site;

#[derive(Default)]
pub struct Probation {
    /// The member was given a revision, and has not gone back from it.
    pub has_way_back: bool,
    /// From outside, in this boot, since then.
    kills: u32,
    /// How many of the machine's late failures have been noted.
    noted: usize,
}

impl Probation {
    pub fn begin(&mut self) {
        (self.has_way_back, self.kills) = (true, 0);
    }
}

impl Checker {
    pub(super) fn note_failure(&mut self, node: usize) {
        let last = self.nodes[node].pods.last().filter(|pod| !self.failed.contains(pod));
        self.failed.extend(last.cloned());
    }

    /// One kill is not the revision's fault, and a reboot never is.
    pub(super) fn note_kill(&mut self, fault: Fault, node: usize) {
        let kills = &mut self.nodes[node].probation.kills;
        *kills = match fault {
            Fault::Reboot => 0,
            Fault::KillEtcd | Fault::LostDisk | Fault::WipeDisk => *kills + 1,
            _ => *kills,
        };
        if *kills > 1 {
            self.note_failure(node);
        }
    }

    pub(super) fn note_late_failures(&mut self, site: &Site) {
        for (past, machine) in self.nodes.iter_mut().zip(&site.machines) {
            let noted = std::mem::replace(&mut past.probation.noted, machine.late_failures.len());
            self.failed.extend(machine.late_failures[noted..].iter().cloned());
        }
    }

    /// Whether the revision of this pod has failed on some member, or may be failing its gate there.
    pub(super) fn has_failed(&self, node: usize, pod: &Rc<Pod>) -> bool {
        let is_upset = |past: &&super::Past| past.undoable.is_some_and(|upsets| upsets < self.upsets);
        let gating = self.nodes.iter().filter(is_upset).filter_map(|past| past.pods.last());
        let repaired = self.nodes.iter().flat_map(|past| past.repaired.iter().cloned()).collect();
        let is_of_same_edition = |other: &Rc<Pod>| {
            let mut editions = self.editions.iter().take(self.nodes[node].next_edition + 1);
            other == pod || editions.any(|it| it.is_met_by(pod, &repaired) && it.is_met_by(other, &repaired))
        };
        self.failed.iter().chain(gating).any(is_of_same_edition)
    }

    /// Whether the member must have left this pod once nothing more happens.
    pub(super) fn must_be_undone(&self, site: &Site, node: usize, pod: &Rc<Pod>) -> bool {
        let past = &self.nodes[node];
        if !pod.fails_late() {
            return pod.flaw.is_some() && !past.was_found_with(pod);
        }
        // Only the last revision has a way back, and only a keeper that was there throughout takes it.
        let is_only_one = |past: &super::Past| past.pods.iter().all(|other| other == pod || !other.fails_late());
        let is_watched = |node: usize| !self.nodes[node].may_be_readopted && self.times_set_aside(node) == 0;
        let has_failed_on = |at: usize| {
            let (past, machine) = (&self.nodes[at], &site.machines[at]);
            let is_like = |failed: &Rc<Pod>| failed.flaw == pod.flaw && !past.foreign.contains(failed);
            let has_one = past.pods.iter().filter(|pod| pod.fails_late()).count() == 1;
            is_watched(at) && has_one && machine.late_failures.iter().any(is_like)
        };
        let is_one_revision =
            self.editions.iter().filter(|edition| edition.flaw == pod.flaw).count() + self.returns_to_spec == 1;
        is_only_one(past)
            && is_watched(node)
            && (has_failed_on(node) || is_one_revision && site.remaining().any(has_failed_on))
    }
}
