//! Every install must have a cause: P4 and P6.

use std::rc::Rc;

use super::Checker;
use crate::sim::pod::{Flaw, Pod};
use crate::sim::site::Site;

impl Checker {
    pub fn installing(&mut self, site: &Site, node: usize, pod: &Rc<Pod>, is_command: bool) {
        if self.nodes[node].renewal.is_under_way {
            return self.installing_anew(site, node, pod);
        }
        if !is_command {
            self.check_pause(site, node, false);
        }
        self.spending(site, node, is_command);
        // The command takes over from a step that is stuck in its gate, and may have failed it.
        if is_command && self.nodes[node].undoable.is_some() && !site.serves(node) {
            self.note_failure(node);
        }
        let past = &self.nodes[node];
        // Someone took the manifest away or overwrote it before it could be judged, so writing it again is still the same try.
        let is_same_try = !past.is_ours && site.machines[node].manifest.is_none() && past.pods.last() == Some(pod);
        let is_overwritten = past.is_unstarted
            && matches!(&past.pods[..], [.., ours, edit] if ours == pod && past.foreign.contains(edit));
        let was_called_for = std::mem::take(&mut self.nodes[node].was_called_for);
        let is_called_off = self.call_off(node, pod);
        self.changing_manifest(site, node);
        self.check_data(site, node, pod);
        self.check_downgrade(site, node, pod);
        if !is_command {
            self.check_snapshot(site, node, pod);
        }
        if !is_same_try && !is_overwritten && !is_called_off {
            self.check_flaw(site, node, pod);
        }
        if !is_called_off && !self.has_cause(node, pod) {
            let (name, label) = (&site.machines[node].name, pod.label());
            self.violated(format!("P6: {name} was restarted again or moved backwards, to {label}, with no cause"));
        }
        self.forget_void_try(node, pod, was_called_for);
        self.installs[node] += 1;
        self.nodes[node].is_unstarted = true;
        self.nodes[node].pods.push(pod.clone());
    }

    /// Whether this takes back a change that has started no process, since another member has failed. That was no try.
    fn call_off(&mut self, node: usize, pod: &Rc<Pod>) -> bool {
        let past = &mut self.nodes[node];
        let mut earlier = past.pods.iter().rev().skip(usize::from(past.is_unstarted));
        let is_back =
            earlier.next().is_some_and(|old| old == pod || past.is_unstarted && is_same_on_other_minor(old, pod));
        is_back && past.is_ours && std::mem::take(&mut past.may_call_off)
    }

    /// A crash or a stopped kubelet can delay the write that calls a step off, until the pod has started after all.
    fn forget_void_try(&mut self, node: usize, pod: &Rc<Pod>, was_called_for: bool) {
        let past = &mut self.nodes[node];
        let is_back = past.pods.iter().any(|old| old == pod || is_same_on_other_minor(old, pod));
        let Some(void) = past.void_try.take().filter(|void| is_back && void != pod) else { return };
        past.next_edition = past.edition_before.min(past.next_edition);
        past.called_for += 2 * u32::from(was_called_for);
        let tried = self.tries.iter().rposition(|(flaw, at)| (Some(*flaw), *at) == (void.flaw, node));
        tried.map(|index| self.tries.remove(index));
        // It may have been one that fails by never starting.
        self.failed.push(void);
    }

    pub(super) fn note_starts(&mut self, site: &Site) {
        for (node, (past, machine)) in self.nodes.iter_mut().zip(&site.machines).enumerate() {
            past.is_unstarted &= machine.process.as_ref().map(|process| &process.pod) != past.pods.last();
            // After a reboot, nothing shows that it had been started.
            past.is_unstarted |= machine.is_off && (past.undoable.is_some() || past.was_called_for);
            let is_pair = site.cluster_of(node).voters().count() < 3;
            let is_sound =
                |other: usize| if is_pair { site.machines[other].answering().is_some() } else { site.serves(other) };
            let is_changing_over = past.is_ours && (past.is_unstarted || machine.manifest.is_none());
            let mut others = site.cluster_of(node).voters().filter(|other| *other != node);
            let has_failed_peer = others.any(|other| !is_sound(other) || !site.reaches(node, other));
            past.may_call_off = is_changing_over && (past.may_call_off || has_failed_peer);
            if (past.may_call_off || has_failed_peer)
                && past.is_unstarted
                && (past.undoable.is_some() || past.was_called_for)
            {
                let ours = past.pods.last().filter(|pod| past.void_try.is_none() || !past.foreign.contains(pod));
                past.void_try = ours.cloned().or(past.void_try.take());
            }
        }
    }

    /// Each edition with a flaw may be tried once: on one member, or if it fails late, on each.
    pub(super) fn check_flaw(&mut self, site: &Site, node: usize, pod: &Rc<Pod>) {
        // A step that is undone returns to a hand edit that was serving.
        let past = &self.nodes[node];

        let Some(flaw) = pod.flaw.filter(|_| !past.was_found_with(pod)) else { return };
        let name = &site.machines[node].name;
        self.tries.push((flaw, node));
        let tried: Vec<_> =
            self.tries.iter().filter(|(tried, at)| *tried == flaw && (!flaw.is_late() || *at == node)).collect();
        let asked = self.editions.iter().filter(|edition| edition.flaw == pod.flaw).count();
        let recent = || past.pods.iter().rev();
        // Having passed its gate, it is what a command installs, and what a later step returns to.
        if flaw.is_late()
            && recent()
                .take(2)
                .chain(recent().filter(|it| !past.foreign.contains(it)).take(2))
                .chain(&past.last_served)
                .any(|it| it.flaw == pod.flaw)
            && (past.called_for + self.upsets > 0 || past.pods.last().is_some_and(|last| last.flaw.is_some()))
        {
            self.tries.pop();
            return;
        }
        if flaw == Flaw::FailsPreflight {
            self.violated(format!("P4: {name} was given a revision that fails preflight"));
        } else if tried.len()
            > asked * (1 + usize::from(flaw.is_late() && asked > 1)) + self.returns_to_spec + self.lost_records
        {
            let places: Vec<_> = tried.iter().map(|(_, node)| site.machines[*node].name.0.as_str()).collect();
            self.violated(format!("P4: a revision that fails was tried on {}", places.join(", then ")));
        }
    }

    fn has_cause(&mut self, node: usize, pod: &Rc<Pod>) -> bool {
        let last = self.nodes[node].pods.last().cloned();
        let has_failed_anywhere = last.as_ref().is_some_and(|last| self.has_failed(node, last));
        let (past, last) = (&mut self.nodes[node], last.as_ref());
        let has_failed =
            |upsets: u32| upsets < self.upsets || last.is_some_and(|it| it.flaw.is_some() && !it.fails_late());
        let is_old = |old: &Rc<Pod>| old == pod || is_same_on_other_minor(old, pod) || is_same_elsewhere(old, pod);
        let may_go_back = past.undoable.take().is_some_and(has_failed) && past.pods.iter().any(is_old);
        let mut editions = self.editions.iter().enumerate().skip(past.next_edition);
        let edition =
            editions.find(|(_, edition)| edition.is_met_by(pod, &past.repaired)).filter(|_| last != Some(pod));
        let undoable = Some(past.upsets_before);
        let may_roll_back = has_failed_anywhere && past.probation.has_way_back && past.pods.iter().any(is_old);
        // An edition with no image asks for the one that the node was found with.
        let is_as_found = past.pods.first().is_none_or(|first| first.version == pod.version);
        let edition = edition.filter(|(_, it)| !may_roll_back || is_as_found || it.revision.spec.image.is_some());
        // Its image is still the failed revision's, and goes back too if the old minor turns out to be open.
        if may_roll_back && !past.pods.contains(pod) {
            self.failed.push(pod.clone());
        }
        if may_go_back {
            self.failed.extend(last.cloned());
            // The same manifest may also be the next edition's, or a rollback's, whose own undoing must stay possible.
            past.undoable = undoable.filter(|_| edition.is_some() || may_roll_back);
        } else if let Some((index, _)) = edition {
            past.edition_before = std::mem::replace(&mut past.next_edition, index + 1);
            past.undoable = undoable;
            past.probation.begin();
        } else if may_roll_back {
            past.undoable = undoable;
        } else if past.called_for > 0 {
            (past.called_for, past.was_called_for) = (past.called_for - 1, true);
        } else {
            return false;
        }
        true
    }
}

/// Past the point of no return, the way back is the old settings on the new image.
fn is_same_on_other_minor(old: &Pod, new: &Pod) -> bool {
    old.version.minor != new.version.minor
        && old.config.changed(&new.config.image, &Default::default()).is_ok_and(|moved| moved.flags == new.config.flags)
}

/// What a member would go back to moves with it.
fn is_same_elsewhere(old: &Pod, new: &Pod) -> bool {
    let rest = |pod: &Pod| {
        let flags = pod.config.flags.clone().into_iter();
        flags.filter(|(flag, _)| !flag.ends_with("-urls") && flag != "initial-cluster").collect::<Vec<_>>()
    };
    old.listens_on != new.listens_on && old.version == new.version && rest(old) == rest(new)
}
