//! What must hold beside a legacy member's owner, and beside kubeadm.

use super::{Checker, Past};
use crate::settings::version::Version;
use crate::sim::membership::Role;
use crate::sim::pod::Pod;
use crate::sim::site::{Machine, Site};

impl Checker {
    pub fn joined(&mut self, machine: &Machine) {
        self.nodes.push(Past { pods: Vec::from_iter(machine.manifest.clone()), ..Past::default() });
        self.installs.push(0);
    }

    /// We are about to put a file beside the one that runs the member.
    pub fn installing_beside(&mut self, site: &Site, node: usize, pod: &std::rc::Rc<Pod>) {
        let machine = &site.machines[node];
        let waits = machine.manifest.as_ref().zip(pod.config.awaits.as_ref());
        if !waits.is_some_and(|(legacy, path)| path.ends_with(&legacy.file) && legacy.version == pod.version) {
            let name = &machine.name;
            self.violated(format!("P3: {name} was given a second etcd that does not wait, or is of another version"));
        }
        self.check_data(site, node, pod);
    }

    /// The owner does what the status says, so the status is to blame for what comes of it.
    pub fn owner_removes(&mut self, site: &Site, node: usize) {
        let (machine, name) = (&site.machines[node], &site.machines[node].name);
        if let Some(other) = site.nodes().find(|other| *other != node && self.nodes[*other].is_down_for_owner) {
            let other = &site.machines[other].name;
            self.violated(format!("P1: the status let {name} go before {other} was back"));
        }
        if machine.beside.is_none() && !self.nodes[node].was_touched_by_hand {
            self.violated(format!("P5: the status let {name} go with nothing standing by"));
        }
        let past = &mut self.nodes[node];
        (past.is_down_for_owner, past.is_ours) = (true, false);
    }

    pub fn upgraded_by_kubeadm(&mut self, node: usize, version: Version) {
        // Until a step of ours has held, the file is the base, over which a spec may lay any image.
        let past = &mut self.nodes[node];
        let mut since = self.editions.iter().skip(past.next_edition.saturating_sub(1));
        past.has_followed = past.follows_kubeadm && since.any(|edition| edition.revision.spec.image.is_none());
        past.kubeadm_version = Some(version)
            .filter(|_| !past.may_be_readopted && self.installs[node] > 0 && past.pods.last() != past.pods.first());
    }

    pub(super) fn check_downgrade(&mut self, site: &Site, node: usize, pod: &Pod) {
        let named = self.editions.last().and_then(|edition| edition.revision.spec.image.as_ref());
        let is_asked = (self.nodes[node].has_followed || self.asked.downgrade) && named == Some(&pod.config.image);
        if let Some(newer) = self.nodes[node].kubeadm_version.take().filter(|newer| *newer > pod.version && !is_asked) {
            let name = &site.machines[node].name;
            self.violated(format!("P6: kubeadm's {newer} on {name} was answered with {}", pod.version));
        }
    }

    pub fn legacy_restored(&mut self, site: &Site) {
        let is_original = |past: &Past, machine: &Machine| machine.manifest.as_ref() == past.pods.first();
        let mut nodes = self.nodes.iter().zip(&site.machines).filter(|(_, machine)| machine.role == Role::Voter);
        let missed = nodes
            .find(|(past, machine)| !past.was_touched_by_hand && !past.may_be_readopted && !is_original(past, machine));
        if let Some((_, machine)) = missed {
            self.violated(format!("P8: LegacyRestored, but {} does not have its original manifest", machine.name));
        }
    }
}
