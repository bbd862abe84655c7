//! What must hold at every moment: P1, P2, P3 and P10.

use super::Checker;
use crate::api::cluster::Status;
use crate::api::member::EtcdMemberSpec;
use crate::ids::Millis;
use crate::settings::config::Identity;
use crate::sim::clock::SECOND;
use crate::sim::etcd::Raft;
use crate::sim::membership::Role;
use crate::sim::pod::Pod;
use crate::sim::site::{Site, State};
use crate::wire::messages::{Command, Request};
use std::rc::Rc;

/// A message that names no node must at least tell the reader to do one of these.
const REMEDIES: [&str; 8] = ["run `", "set ", "`kubectl", "check ", "raise ", "replace ", "write ", "use "];

/// Who allows downtime on a node, by the last that its keeper has been told.
#[derive(Default)]
pub struct Consent {
    by_spec: bool,
    by_command: bool,
}

/// "Just now" is since the keeper began its present look, and never longer ago than this.
const JUST_NOW: Millis = 5 * SECOND;

/// When a member served, and when its keeper last began to look.
#[derive(Default)]
pub struct Service {
    since: Option<Millis>,
    until: Millis,
    looked: Millis,
    /// The count of upsets then.
    upsets_seen: u32,
    /// When it was last told to stop for new data, which waits for no peer.
    stopped_for_data: Option<Millis>,
}

impl Checker {
    pub fn keeper_looks(&mut self, node: usize) {
        let service = &mut self.nodes[node].service;
        (service.looked, service.upsets_seen) = (self.now, self.upsets);
    }

    fn just_now(&self, node: usize) -> Millis {
        self.nodes[node].service.looked.max(self.now.saturating_sub(JUST_NOW))
    }

    /// Whether its keeper could only have found the member serving.
    pub(super) fn serves_throughout(&self, site: &Site, node: usize) -> bool {
        site.serves(node) && self.nodes[node].service.since.is_some_and(|since| since <= self.just_now(node))
    }

    /// Whether `other` serves, or did so when the keeper of `node` asked.
    pub(super) fn has_just_served(&self, site: &Site, raft: &Raft, other: usize, node: usize) -> bool {
        let has_served = self.nodes[other].service.until > self.just_now(node);
        site.serves_in(raft, other) || has_served && site.machines[other].generation == raft.generation
    }

    pub fn detour_lapsed(&mut self, site: &Site, node: usize) {
        let name = &site.machines[node].name;
        self.violated(format!("P5: the detour on {name} ended in mid-step, though its keeper runs"));
    }

    pub fn keeper_is_told(&mut self, node: usize, orders: &EtcdMemberSpec, request: Option<&Request>) {
        let past = &mut self.nodes[node];
        past.consent = Consent {
            by_spec: orders.allow_downtime.unwrap_or(past.consent.by_spec),
            by_command: request.is_some_and(|request| request.allow_downtime),
        };
        past.has_had_keeper = true;
        if orders.certificates.is_some() {
            past.follows_kubeadm = orders.follows_kubeadm.is_some();
        }
        match request.map(|request| &request.command) {
            Some(Command::Undo(_)) => {
                let ours = past.pods.iter().rfind(|pod| !past.foreign.contains(pod));
                self.failed.extend(ours.filter(|pod| !self.failed.contains(pod)).cloned());
            }
            // Either may have waited its turn behind a rebuild.
            Some(Command::Stop) => (past.was_touched_by_hand, past.is_stopped_by_hand) = (true, true),
            Some(Command::StopForRestore) => {
                (past.was_touched_by_hand, past.is_stopped_by_hand) = (true, false);
                self.restores.may_stop.insert(node);
            }
            Some(Command::Start) => past.is_stopped_by_hand = false,
            Some(_) | None => {}
        }
    }

    /// We are about to signal a process that the kubelet has left running.
    pub fn terminating(&mut self, site: &Site, node: usize) {
        let is_locked_out = site.machines[node].process.as_ref().is_some_and(|it| it.state == State::LockedOut);
        if !site.machines[node].is_doomed() && !is_locked_out && !self.may_stop_for_new_data(site, node) {
            self.violated(format!(
                "P1: the etcd on {} was ended, though it runs its manifest",
                site.machines[node].name
            ));
        }
    }

    pub fn retiring(&mut self, site: &Site, node: usize, is_command: bool) {
        if self.may_stop_for_new_data(site, node) {
            (self.nodes[node].is_ours, self.nodes[node].service.stopped_for_data) = (true, Some(self.now));
            return;
        }
        if !is_command {
            self.check_pause(site, node, false);
        }
        self.spending(site, node, is_command);
        self.changing_manifest(site, node);
    }

    /// We are about to change a node's manifest.
    pub fn changing_manifest(&mut self, site: &Site, node: usize) {
        self.disturbing(site, node);
        // Nobody can tell a pod that a stuck kubelet leaves unstarted from one that never starts.
        let is_overdue = self.now >= site.machines[node].written_at + self.deadline;
        if site.machines[node].kubelet.is_stuck && self.nodes[node].is_unstarted && is_overdue {
            self.note_failure(node);
        }
        let serves = self.serves_throughout(site, node);
        let versions = self.nodes.iter().filter_map(|past| Some(past.pods.last()?.version)).collect();
        let (machine, past) = (&site.machines[node], &mut self.nodes[node]);
        let is_continuing = past.is_ours && (machine.manifest.is_none() || machine.is_doomed());
        past.is_ours = true;
        if !is_continuing {
            (past.was_serving, past.versions_before) = (serves && !machine.is_doomed(), versions);
            past.found_pending = machine.manifest.clone().filter(|_| machine.is_doomed());
            let is_first = past.was_serving && machine.answering().is_some_and(|pod| pod.flaw.is_none());
            // While the last step can still be undone, what it left behind is still the way back.
            let is_first = is_first && (past.undoable.is_none() || past.left_behind.is_none());
            past.left_behind = machine.answering().map(|pod| pod.version).filter(|_| is_first).or(past.left_behind);

            // A fault that is still at work can fail the step as well as a new one can.
            let is_upset = site.machines.iter().any(|machine| {
                machine.is_off
                    || machine.is_partitioned
                    || !machine.has_data()
                    || machine.kubelet.is_stopped
                    || machine.kubelet.is_stuck
            });
            let is_upset = is_upset || site.raft.is_out_of_space && !site.serves(node);
            past.upsets_before = self.upsets.saturating_sub(u32::from(is_upset)).min(past.service.upsets_seen);
        }
    }

    /// We are about to stop or block a node's member.
    pub fn disturbing(&mut self, site: &Site, node: usize) {
        let (machine, name) = (&site.machines[node], &site.machines[node].name);
        let is_condemned = |other: usize| {
            let (past, machine) = (&self.nodes[other], &site.machines[other]);
            past.is_ours
                && past.service.stopped_for_data < Some(self.just_now(node))
                && machine.is_doomed()
                && (machine.manifest.is_none() || machine.manifest != past.found_pending)
        };
        let raft = site.cluster_of(node);
        let unfit = raft
            .voters()
            .find(|other| *other != node && (!self.has_just_served(site, raft, *other, node) || is_condemned(*other)));
        if machine.role == Role::Learner {
            return self.violated(format!("P1: {name} was disturbed while it was a learner"));
        }
        // A member whose manifest is already gone or replaced will be stopped whatever we do now.
        if !self.serves_throughout(site, node) || machine.is_doomed() {
            return;
        }
        if let Some(other) = unfit {
            let other = &site.machines[other].name;
            self.violated(format!("P1: {name} was disturbed while {other} was not healthy, or about to be stopped"));
        }
        let consent = &self.nodes[node].consent;
        let is_allowed = consent.by_command || consent.by_spec;
        if raft.voters().count() - 1 < raft.quorum() && !is_allowed {
            self.violated(format!("P2: disturbing {name} costs the quorum, and downtime was not allowed"));
        }
    }

    pub(super) fn check_data(&mut self, site: &Site, node: usize, pod: &Rc<Pod>) {
        let (machine, minor) = (&site.machines[node], site.cluster_of(node).minor);
        let name = &machine.name;
        if !machine.has_data() && !self.nodes[node].renewal.is_under_way {
            self.violated(format!("P3: a manifest was installed over the empty data directory of {name}"));
        }
        if !(site.storage_minor(node)..=minor + 1).contains(&pod.version.minor) {
            self.violated(format!("P3: {name} was given etcd {}, which cannot open data of 3.{minor}", pod.version));
        }
        self.check_address(site, node, pod);
        let is_other = |first: &Rc<Pod>| {
            let (old, new) = (first.config.identity(), pod.config.identity());
            let peer_urls = if self.asked.moves.contains(&node) { old.peer_urls } else { new.peer_urls };
            old != Identity { peer_urls, ..new }
        };
        if self.nodes[node].pods.first().is_some_and(is_other) {
            self.violated(format!("P3: {name} was given another name or data directory"));
        }
    }

    pub fn site_changed(&mut self, site: &Site) {
        for (past, machine) in self.nodes.iter_mut().zip(&site.machines).filter(|(past, _)| !past.is_ours) {
            if let Some(pod) = machine.manifest.as_ref().filter(|pod| past.pods.last() != Some(pod)) {
                past.pods.push(pod.clone());
                past.foreign.push(pod.clone());
            }
        }
        for (node, (past, machine)) in self.nodes.iter_mut().zip(&site.machines).enumerate() {
            let service = &mut past.service;
            service.until = service.since.map_or(service.until, |_| self.now);
            service.since = site.serves(node).then(|| service.since.unwrap_or(self.now));
            past.last_served = machine.answering().cloned().or(past.last_served.take());
            past.has_been_seen |= past.has_had_keeper && machine.answering().is_some();
        }
        self.note_returns(site);
        self.note_starts(site);
        self.note_late_failures(site);
        self.note_renewals(site);
        self.note_quorum(site);
        let copies = site.raft.voters().filter(|node| site.machines[*node].log >= site.raft.acknowledged).count();
        if copies < site.raft.quorum() {
            self.violated(format!("P3: only {copies} member(s) hold the last acknowledged write"));
        }
    }

    pub fn status_written(&mut self, site: &Site, status: &Status) {
        let waits = status
            .condition("Progressing")
            .filter(|now| !["Complete", "Released", "LegacyRestored"].contains(&now.reason.name()));
        let trouble = status.condition("Degraded").filter(|degraded| degraded.status == "True");
        for condition in waits.into_iter().chain(trouble) {
            let message = condition.message.trim_end();
            let names_node = site.machines.iter().any(|machine| message.contains(&machine.name.0));
            let is_helpful = names_node
                || condition.reason.name() == "InvalidSpec"
                || REMEDIES.iter().any(|remedy| message.contains(remedy));
            if !is_helpful || message.ends_with(':') {
                self.violated(format!("P10: {} lacks a node, a cause or a remedy: {message:?}", condition.reason));
            }
        }
    }
}
