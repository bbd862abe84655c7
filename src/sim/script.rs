//! Plays a scenario's events at their moments, and makes the user's changes.

use std::rc::Rc;

use super::api::{Key, Wish};
use super::clock::{Actor, SECOND};
use super::scenario::{Change, Event, Fault, Moment, Scenario};
use super::world::World;
use crate::api::task::Job;
use crate::ids::{Millis, NodeName};
use crate::settings::spec::Spec;
use crate::settings::validate::keyed_args;
use crate::wire::messages::Command;

#[derive(Clone)]
pub enum Deed {
    Change(Change),
    Fault(Fault, Option<Millis>),
    Heal(Fault),
}

pub struct Cue {
    /// Where the scenario file has it.
    pub field: String,
    pub at: Millis,
    pub when: Option<Moment>,
    pub node: Option<usize>,
    pub deed: Deed,
}

impl World {
    pub fn load_script(&mut self, scenario: &Scenario) {
        let changes = scenario.changes.iter().enumerate();
        let changes =
            changes.map(|(n, event)| self.cue(format!("changes[{n}]"), event, Deed::Change(event.what.clone())));
        let faults = scenario.faults.iter().enumerate().map(|(n, event)| {
            let lasts = event.lasts.map(|seconds| Millis::from(seconds) * SECOND);
            self.cue(format!("faults[{n}]"), event, Deed::Fault(event.what, lasts))
        });
        self.cues = changes.chain(faults).collect();
        self.clock.wake_at(Actor::Script, self.clock.now);
    }

    fn cue<T>(&self, field: String, event: &Event<T>, deed: Deed) -> Cue {
        let index = |name: &NodeName| self.site.machines.iter().position(|machine| machine.name == *name);
        let at = self.clock.now + Millis::from(event.at) * SECOND;
        Cue { field, at, when: event.when, node: event.node.as_ref().and_then(index), deed }
    }

    /// Runs after every turn, so that a cue catches a moment however short it is.
    pub fn run_script(&mut self) {
        while let Some((index, node)) = self.cues.iter().enumerate().find_map(|(n, cue)| Some((n, self.stage_of(cue)?)))
        {
            match self.cues.remove(index).deed {
                Deed::Change(change) => self.change(change, node),
                // Setting a trap stirs nobody, so that the run is the undisturbed one until it springs.
                Deed::Fault(trap @ (Fault::CrashAfterWrite(_) | Fault::RebootAfterWrite(_)), _) => {
                    self.inject(trap, node, None);
                    continue;
                }
                Deed::Fault(fault, lasts) => self.inject(fault, node, lasts),
                Deed::Heal(fault) => self.heal(fault, node),
            }
            self.last_activity = self.clock.now;
            self.site.has_changed = true;
            self.settle();
        }
        if let Some(next) = self.next_cue() {
            self.clock.wake_at(Actor::Script, next);
        }
    }

    pub fn next_cue(&self) -> Option<Millis> {
        self.cues.iter().map(|cue| cue.at).filter(|at| *at > self.clock.now).min()
    }

    /// The node on which a cue is to be played now, if it is.
    fn stage_of(&self, cue: &Cue) -> Option<usize> {
        if cue.at > self.clock.now {
            return None;
        }
        let stepping = match cue.when {
            Some(moment) => self.keepers.iter().position(|keeper| keeper.is_at(moment))?,
            None => 0,
        };
        let node = cue.node.unwrap_or(stepping);
        let is_possible = match &cue.deed {
            Deed::Change(
                Change::Apply(_)
                | Change::Pause
                | Change::Resume
                | Change::Restart
                | Change::Undo
                | Change::BackupSave
                | Change::DefragAll
                | Change::MemberReplace
                | Change::MemberRemove
                | Change::DeleteNode
                | Change::Downgrade(_)
                | Change::RenewCa
                | Change::RotateCa
                | Change::DropOldCa
                | Change::MemberMove,
            ) => self.site.takes_writes(),
            Deed::Change(Change::Cancel) => self.site.takes_writes() && self.api.status.ledger.procedure.is_some(),
            Deed::Change(
                Change::Repair(_)
                | Change::RepairUndo
                | Change::PlainMemberStop
                | Change::Defrag
                | Change::MemberStop
                | Change::MemberStart
                | Change::MemberReplaceLocal
                | Change::MemberMoveLocal
                | Change::StopForRestore
                | Change::Recover(_),
            ) => self.keepers[node].process.is_some() || self.is_released(node),
            Deed::Change(Change::Restore(_)) => self.keepers[node].process.is_some() && !self.backups.is_empty(),
            Deed::Change(Change::RemoveLegacy) => true,
            Deed::Change(Change::RestoreLegacy) => {
                self.site.takes_writes() && self.api.wish.spec.as_ref().is_ok_and(Spec::is_managed)
            }
            Deed::Change(Change::KubeadmJoin) => self.can_join(),
            Deed::Fault(fault, _) => self.can_strike(*fault, node),
            Deed::Heal(_) => true,
        };
        is_possible.then_some(node)
    }

    fn is_released(&self, node: usize) -> bool {
        let keeper = &self.keepers[node];
        keeper.installed.is_none() && keeper.stored.released && self.site.is_syncing(node)
    }

    pub fn change(&mut self, change: Change, node: usize) {
        match change {
            Change::Apply(spec) => self.apply(*spec),
            Change::Pause => self.edit_wish("rollout pause", |wish| wish.paused = true),
            Change::Resume => self.resume(),
            Change::Restart => {
                let now = self.clock.now.to_string();
                self.edit_wish("rollout restart", |wish| wish.restarted_at = Some(now));
            }
            Change::Undo => self.undo(),
            Change::RemoveLegacy => self.neighbours.is_owner_at_work = true,
            Change::RestoreLegacy => self.edit_wish("release --restore-legacy", |wish| wish.restore_legacy = true),
            Change::KubeadmJoin => self.join(),
            Change::MemberReplace => {
                self.checker.replacement_asked(&self.site, node, false);
                self.ask_for("member replace", Job::ReplaceMember, Some(node));
            }
            Change::MemberRemove => {
                self.checker.removal_asked(&self.site, node);
                self.ask_for("member remove", Job::RemoveMember, Some(node));
            }
            Change::DeleteNode => self.delete_node(node),
            Change::Downgrade(version) => self.downgrade(&version),
            Change::RenewCa => self.ask_for("certs renew-ca", Job::RenewCa, None),
            Change::RotateCa => self.ask_for("certs rotate-ca", Job::RotateCa, None),
            Change::DropOldCa => self.ask_for("certs rotate-ca --drop-old", Job::DropOldCa, None),
            Change::MemberMove => self.move_member(node),
            Change::MemberMoveLocal => self.move_locally(node),
            Change::Cancel => self.call_off(),
            Change::MemberReplaceLocal => self.type_command(node, Command::Replace),
            Change::StopForRestore => self.type_command(node, Command::StopForRestore),
            Change::Restore(options) => self.type_restore(node, options, true),
            Change::Recover(options) => self.type_restore(node, options, false),
            Change::BackupSave => self.ask_for("backup save", Job::Backup, None),
            Change::DefragAll => self.ask_for("defrag", Job::Defragment, None),
            Change::Repair(args) => self.type_command(node, Command::Repair(keyed_args("", &args).unwrap_or_default())),
            Change::RepairUndo => self.type_command(node, Command::Undo(None)),
            Change::PlainMemberStop => self.type_as_given(node, Command::Stop, false),
            Change::Defrag => self.type_command(node, Command::Defragment),
            Change::MemberStop => self.type_command(node, Command::Stop),
            Change::MemberStart => self.type_command(node, Command::Start),
        }
    }

    fn resume(&mut self) {
        let ledger = &self.api.status.ledger;
        let epoch = ledger.restored.then_some(ledger.last.epoch);
        self.edit_wish("rollout resume", |wish| (wish.paused, wish.resumed_epoch) = (false, epoch));
        if epoch.is_some() {
            self.checker.resumed();
        }
    }

    fn delete_node(&mut self, node: usize) {
        self.clock.log("user", format_args!("deletes the Node {}", self.site.machines[node].name));
        self.api.deleted_nodes.push(node);
        self.checker.node_deleted(node);
        self.set_cordon(node, None);
        self.set_guard(node, None);
    }

    pub fn apply(&mut self, spec: Spec) {
        let words = format!("applies {}", describe(&spec));
        self.edit_wish(&words, |wish| {
            (wish.spec, wish.written, wish.generation) = (spec.clone().normalized(), spec, wish.generation + 1)
        });
    }

    fn undo(&mut self) {
        let number = self.api.status.undo_target();
        let Some((_, revision)) = self.api.revisions.values().find(|(stored, _)| Some(*stored) == number).cloned()
        else {
            return self.clock.log("user", "rollout undo finds no earlier revision");
        };
        self.edit_wish("rollout undo", |wish| {
            wish.spec = Ok(revision.spec.with_policy_of(&wish.spec.clone().unwrap_or_default()));
            (wish.restarted_at, wish.generation) = (revision.restarted_at, wish.generation + 1);
        });
    }

    pub fn edit_wish(&mut self, words: &str, edit: impl FnOnce(&mut Wish)) {
        self.clock.log("user", words);
        edit(Rc::make_mut(&mut self.api.wish));
        self.checker.wished(&self.api.wish);
        self.api.publish(Key::Cluster, &mut self.clock);
    }
}

/// A spec on one line, without its defaults.
pub fn describe(spec: &Spec) -> String {
    let mut json = serde_json::to_value(spec).unwrap_or_default();
    let defaults = serde_json::to_value(Spec::default().rollout).unwrap_or_default();
    if let Some(rollout) = json.get_mut("rollout").and_then(|rollout| rollout.as_object_mut()) {
        rollout.retain(|field, value| defaults[field] != *value);
    }
    json.to_string().replace('"', "").replace(',', ", ")
}
