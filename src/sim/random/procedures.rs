//! Adds to a drawn scenario a downgrade, a change of CA or a move, and a window.

use rand::Rng;

use super::Draw;
use crate::settings::window::Window;
use crate::sim::scenario::{Change, Event, Fault, Scenario, node_name};

/// From the version at each place in `VERSIONS`, where there is a way down.
const OLDER: [&str; 6] = ["3.4.23", "3.4.23", "3.4.23", "3.5.32", "3.5.32", "3.6.11"];

impl Draw {
    pub(super) fn add_procedure(&mut self, scenario: &mut Scenario) {
        if self.one_in(20) {
            let schedule = self.pick(["0 0 * * *", "2 0 * * *", "4 0 * * *"]).into();
            let window = Window { schedule, duration: self.pick(["1m", "3m"]).into(), time_zone: None };
            scenario.cluster.spec.window = Some(window);
            for event in &mut scenario.changes {
                if let Change::Apply(spec) = &mut event.what {
                    spec.window.clone_from(&scenario.cluster.spec.window);
                }
            }
        }
        if !self.one_in(3) {
            return;
        }
        // Adoption comes first, and most of the faults are to meet the procedure.
        let (at, node) = (self.span + self.time() / 2, Some(node_name(self.dice.random_range(0..self.members))));
        scenario.faults.iter_mut().filter(|fault| fault.at % 3 > 0).for_each(|fault| fault.at += at);
        let change = |at, what| Event { at, when: None, node: node.clone(), lasts: None, what };
        let fault = |what| Event { at, when: None, node: node.clone(), lasts: None, what };
        let is_ours = super::ordeal::is_fit(scenario);
        match self.dice.random_range(0..10) {
            0..=2 => scenario.changes.push(change(at, Change::Downgrade(OLDER[self.version].into()))),
            3 => scenario.changes.push(change(at, Change::RenewCa)),
            4 => scenario.faults.push(fault(Fault::CaEndsIn(30 * 86_400))),
            7 if is_ours => scenario.changes.push(change(at, Change::MemberMoveLocal)),
            8 | 9 if is_ours => scenario.changes.push(change(at, Change::MemberMove)),
            _ => scenario.changes.extend([change(at, Change::RotateCa), change(at + self.time(), Change::DropOldCa)]),
        }
        if self.one_in(4) {
            scenario.changes.push(change(at + self.time() / 4, Change::Cancel));
        }
    }
}
