//! Others who work on etcd: the legacy members' owner, kubeadm, and the command `release --restore-legacy`.

use std::ops::RangeInclusive;

use super::clock::{Actor, SECOND};
use super::layout::Layout;
use super::membership::{Listing, Role};
use super::network::first_address;
use super::scenario::Refused;
use super::site::Machine;
use super::world::World;
use crate::code::Code;
use crate::ids::Millis;
use crate::settings::version::Version;

const OWNER_REACTS: RangeInclusive<Millis> = 2 * SECOND..=10 * SECOND;
const LEARNER_CATCHES_UP: Millis = 10 * SECOND;

#[derive(Default)]
pub struct Neighbours {
    pub is_owner_at_work: bool,
    owner_acts_at: Option<Millis>,
    /// kubeadm's, and when it has caught up.
    pub learner: Option<(usize, Millis)>,
}

impl World {
    /// Runs after every turn: each of them watches the status or etcd.
    pub fn run_neighbours(&mut self) {
        self.run_owner();
        self.promote_learner();
        self.follow_restore();
    }

    /// The owner knows only what the status says, and does not go by one that cannot be kept current.
    fn run_owner(&mut self) {
        if !self.neighbours.is_owner_at_work {
            return;
        }
        let message = self.api.status.condition("Progressing").map_or("", |condition| &condition.message);
        let named = message.split_once(": this node may go next").map(|(name, _)| name);
        let node = self.site.machines.iter().position(|machine| Some(machine.name.0.as_str()) == named);
        let file = node.and_then(|node| Some(self.site.machines[node].legacy_file()?.file.clone()));
        let Some((node, file)) = node
            .filter(|node| {
                self.site.is_connected(*node)
                    && self.site.takes_writes()
                    && self.api.weather.refuses != Some(Refused::Status)
            })
            .zip(file)
        else {
            self.neighbours.owner_acts_at = None;
            return;
        };
        let due = *self.neighbours.owner_acts_at.get_or_insert_with(|| self.clock.after(OWNER_REACTS));
        if due > self.clock.now {
            return self.clock.wake_at(Actor::Neighbours, due);
        }
        self.clock.log("owner", format_args!("removes {file} on {}", self.site.machines[node].name));
        self.checker.owner_removes(&self.site, node);
        self.site.remove_file(node, &file, &mut self.clock);
        (self.neighbours.owner_acts_at, self.last_activity) = (None, self.clock.now);
        self.settle();
    }

    /// kubeadm checks etcd's health first, and etcd takes one learner at a time.
    pub fn can_join(&self) -> bool {
        self.site.takes_writes() && self.site.nodes().all(|node| self.site.serves_in(&self.site.raft, node))
    }

    pub fn join(&mut self) {
        let versions = self.site.machines.iter().filter_map(|machine| Some(machine.answering()?.version));
        let (node, version) = (self.site.machines.len(), versions.min().unwrap_or(Version::v3(0, 0)));
        let mut machine = Machine {
            role: Role::Learner,
            pki: self.site.machines[0].pki.copied(),
            generation: self.site.raft.generation,
            ..Layout::Kubeadm.machine(node, &version.to_string())
        };
        machine.process.iter_mut().for_each(|process| process.loaded = machine.pki.file.clone());
        self.clock.log("kubeadm", format_args!("joins {} as a learner", machine.name));
        self.known_pods.extend(machine.manifest.clone());
        self.checker.joined(&machine);
        self.site.raft.listings.push(Listing::started(node, machine.id.clone(), true, first_address(node)));
        self.site.machines.push(machine);
        self.agents.push(Default::default());
        self.restart_agent(node, self.clock.now);
        self.keepers.push(Default::default());
        self.api.add_node(&mut self.clock);
        self.neighbours.learner = Some((node, self.clock.now + LEARNER_CATCHES_UP));
    }

    fn promote_learner(&mut self) {
        // Its `kubeadm join` ended with the cluster that it was joining.
        self.neighbours.learner.take_if(|(node, _)| !self.site.is_current(*node));
        let Some((node, promotes_at)) = self.neighbours.learner else { return };
        if promotes_at > self.clock.now {
            return self.clock.wake_at(Actor::Neighbours, promotes_at);
        }
        if self.site.promote(node).is_err() {
            return;
        }
        self.neighbours.learner = None;
        self.clock.log("kubeadm", format_args!("promotes {}", self.site.machines[node].name));
        self.last_activity = self.clock.now;
        self.settle();
    }

    /// `kubeadm upgrade` writes its own manifest, with the next patch release.
    pub fn upgrade_by_kubeadm(&mut self, node: usize) {
        let Some(old) = self.site.machines[node].manifest.as_ref().map(|pod| pod.version) else { return };
        // Its user has told it of a move.
        let address = self.site.listed_address(node).unwrap_or(first_address(node));
        let pod = Layout::Kubeadm.pod(node, &Version::v3(old.minor, old.patch + 1).to_string(), address);
        self.checker.upgraded_by_kubeadm(node, pod.version);
        self.known_pods.push(pod.clone());
        self.site.put_file(node, pod, &mut self.clock);
    }

    /// The command releases the cluster once the originals are back, and takes its annotation away if they cannot be.
    fn follow_restore(&mut self) {
        let (wish, status) = (&self.api.wish, &self.api.status);
        let is_seen = status.observed_annotations.restore_legacy && status.observed_generation == wish.generation;
        if !wish.restore_legacy || !is_seen || status.is("Progressing") || !self.site.takes_writes() {
            return;
        }
        if status.condition("Progressing").is_some_and(|condition| condition.reason == Code::LegacyRestored) {
            self.checker.legacy_restored(&self.site);
            self.edit_wish("the command releases the cluster", |wish| {
                wish.spec.iter_mut().for_each(|spec| spec.managed = Some(false));
                (wish.restore_legacy, wish.generation) = (false, wish.generation + 1);
            });
        } else {
            self.edit_wish("the command fails, and the spec holds again", |wish| wish.restore_legacy = false);
        }
    }
}
