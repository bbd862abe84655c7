//! Adds to a drawn scenario a change of membership, or the loss and return of the whole cluster.

use rand::Rng;

use super::Draw;
use crate::settings::upkeep::Membership;
use crate::sim::scenario::{Change, Event, Fault, Moment, RestoreOptions, Scenario, node_name};

fn on<T>(node: usize, at: u32, what: T) -> Event<T> {
    Event { at, when: None, node: Some(node_name(node)), lasts: None, what }
}

/// A rebuild needs a keeper, and a member that neither systemd nor another owner runs.
pub(super) fn is_fit(scenario: &Scenario) -> bool {
    let releases = |event: &Event<Change>| {
        matches!(&event.what, Change::Apply(spec) if !spec.is_managed()) || matches!(event.what, Change::RestoreLegacy)
    };
    scenario.cluster.layouts.is_empty() && scenario.cluster.spec.is_managed() && !scenario.changes.iter().any(releases)
}

impl Draw {
    pub(super) fn add_ordeal(&mut self, scenario: &mut Scenario) {
        if !is_fit(scenario) {
            return;
        }
        let (node, at) = (self.dice.random_range(0..self.members), 10 + self.time());
        let (later, others) = (at + self.time(), (0..self.members).filter(|other| *other != node));
        let Scenario { cluster, changes, faults, .. } = scenario;
        match self.dice.random_range(0..8) {
            0 => changes.push(on(node, at, Change::MemberReplace)),
            1 => changes.push(on(node, at, Change::MemberReplaceLocal)),
            2 | 3 if self.members >= 3 => {
                let is_wiped = !self.one_in(3);
                faults.push(on(node, at, if is_wiped { Fault::WipeDisk } else { Fault::LoseNode }));
                let repairs = self.one_in(2);
                cluster.spec.membership = Membership { auto_repair: repairs, grace_seconds: 20 };
                for event in changes.iter_mut() {
                    if let Change::Apply(spec) = &mut event.what {
                        spec.membership = cluster.spec.membership;
                    }
                }
                match (is_wiped, repairs) {
                    (true, true) => {}
                    (true, false) => changes.push(on(node, later, Change::MemberReplace)),
                    (false, true) => changes.push(on(node, later, Change::DeleteNode)),
                    (false, false) => changes.push(on(node, later, Change::MemberRemove)),
                }
            }
            4 | 5 => {
                let lasts = Some(self.pick([20, 60, 150]));
                faults.extend(others.clone().map(|other| Event { lasts, ..on(other, at, Fault::Reboot) }));
                let gone = others.map(|other| node_name(other).0).collect();
                changes.push(on(node, at + 5, Change::Recover(RestoreOptions { gone, image: None })));
                changes.push(on(node, later + 60, Change::Resume));
            }
            _ => {
                changes.push(on(node, self.dice.random_range(0..at), Change::BackupSave));
                changes.extend(others.filter(|_| !self.one_in(5)).map(|other| on(other, at, Change::StopForRestore)));
                changes.push(on(node, at + 15, Change::Restore(RestoreOptions::default())));
                changes.push(on(node, later + 60, Change::Resume));
            }
        }
        // Half of the other faults aim at it.
        for fault in faults.iter_mut().filter(|fault| fault.when.is_some()) {
            if self.one_in(2) {
                fault.when = Some(self.pick([Moment::Rebuilding, Moment::Learning]));
            }
        }
    }
}
