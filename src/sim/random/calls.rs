//! Adds to a drawn scenario a backup schedule, and calls that are slow or fail.

use super::Draw;
use crate::sim::scenario::{Change, Event, Fault, Refused, Scenario};

impl Draw {
    pub(super) fn add_failing_calls(&mut self, scenario: &mut Scenario) {
        if self.one_in(10) {
            scenario.cluster.spec.backup.schedule = Some("*/3 * * * *".into());
            for event in &mut scenario.changes {
                if let Change::Apply(spec) = &mut event.what {
                    spec.backup = scenario.cluster.spec.backup.clone();
                }
            }
        }
        for _ in 0..self.pick([0, 0, 1, 1, 2]) {
            let refused = self.pick([Refused::Status, Refused::Revisions, Refused::Guards, Refused::Nodes]);
            let fault = self.pick([
                Fault::RefusedWrites(refused),
                Fault::FailingEffects,
                Fault::HungJobs,
                Fault::StuckKubelet,
                Fault::SlowDisk,
                Fault::CrashAgent,
                Fault::NewBuild,
            ]);
            let (at, lasts) = (self.time(), if fault == Fault::NewBuild { 1 } else { self.pick([10, 60, 150, 900]) });
            scenario.faults.push(Event { lasts: Some(lasts), ..self.event(at, fault) });
        }
    }
}
