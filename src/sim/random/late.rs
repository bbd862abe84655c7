//! Adds to a drawn scenario a bake, and what may happen after a gate.

use rand::Rng;

use super::Draw;
use crate::sim::pod::Flaw;
use crate::sim::scenario::{Change, Event, Fault, Scenario, node_name};

pub fn set_bake(scenario: &mut Scenario, seconds: u32) {
    scenario.cluster.spec.rollout.bake_seconds = seconds;
    for event in &mut scenario.changes {
        if let Change::Apply(spec) = &mut event.what {
            spec.rollout.bake_seconds = seconds;
        }
    }
}

impl Draw {
    pub(super) fn add_late_trouble(&mut self, scenario: &mut Scenario) {
        let (bake, takes_consent_back) = (self.pick([0, 0, 0, 20, 60]), self.one_in(4));
        set_bake(scenario, bake);
        for event in &mut scenario.changes {
            if let Change::Apply(spec) = &mut event.what {
                spec.rollout.allow_downtime &= !takes_consent_back;
            }
        }
        if self.one_in(4) {
            let (at, what) = (self.span + self.time(), Fault::BadRevision(self.pick(Flaw::LATE)));
            scenario.faults.push(Event { at, when: None, node: None, lasts: None, what });
        }
        if self.one_in(10) {
            let (at, node) = (self.span + self.time(), node_name(self.dice.random_range(0..self.members)));
            scenario.changes.push(Event { at, when: None, node: Some(node), lasts: None, what: Change::RepairUndo });
        }
    }
}
