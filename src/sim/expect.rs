//! Holds the end of a run against what its scenario expects.

use std::fmt::Debug;

use super::authority::FIRST_CA;
use super::clock::SECOND;
use super::network::{first_address, other_address};
use super::scenario::Scenario;
use super::world::World;
use crate::ids::Millis;

const YEAR: Millis = 365 * 86_400 * SECOND;

fn expect<T: Debug>(
    field: &str,
    wanted: Option<T>,
    found: impl Debug,
    holds: impl FnOnce(&T) -> bool,
) -> Result<(), String> {
    wanted
        .filter(|wanted| !holds(wanted))
        .map_or(Ok(()), |wanted| Err(format!("expect.{field}: wanted {wanted:?}, found {found:?}")))
}

impl World {
    pub fn check_expectations(&self, scenario: &Scenario) -> Result<(), String> {
        let (wanted, site) = (&scenario.expect, &self.site);
        // A story whose fault never struck proves nothing.
        if let Some(cue) = self.cues.first().filter(|_| !scenario.random) {
            return Err(format!("{}: its moment never came", cue.field));
        }
        let condition = self.api.status.condition("Progressing");
        let (reason, message) = condition.map_or(("", ""), |condition| (condition.reason.name(), &condition.message));
        expect("reason", wanted.reason.as_deref(), (reason, message), |wanted| *wanted == reason)?;
        expect("message", wanted.message.as_deref(), message, |part| message.contains(part))?;

        let versions = site.remaining().map(|node| site.machines[node].answering().map(|pod| pod.version.to_string()));
        let versions: Vec<_> = versions.map(|version| version.unwrap_or_else(|| "none".into())).collect();
        expect("version", wanted.version.as_ref(), &versions, |wanted| versions.iter().all(|found| found == *wanted))?;
        let healthy = site.nodes().filter(|node| site.serves_in(&site.raft, *node)).count();
        expect("healthy", wanted.healthy, healthy, |wanted| *wanted == healthy)?;
        for (machine, count) in site.machines.iter().zip(&self.checker.installs) {
            let field = format!("installs.{}", machine.name);
            expect(&field, wanted.installs.get(&machine.name), count, |wanted| *wanted == count)?;
        }
        for (node, machine) in site.machines.iter().enumerate() {
            let (field, count) = (format!("setAside.{}", machine.name), self.checker.times_set_aside(node));
            expect(&field, wanted.set_aside.get(&machine.name), count, |wanted| **wanted == count)?;
        }
        expect("restores", wanted.restores, site.former.len(), |wanted| *wanted == site.former.len())?;
        let ending = self.api.status.ledger.concluded.as_ref().map_or("", |outcome| &outcome.message);
        expect("procedure", wanted.procedure.as_deref(), ending, |part| ending.contains(part))?;
        let machines = || site.remaining().map(|node| &site.machines[node]);
        let bundles = machines().flat_map(|it| {
            it.process.iter().map(|it| &it.loaded).chain(it.pki.loaded_by_api_server()).chain([&it.pki.file])
        });
        let lasting: Vec<_> =
            bundles.map(|bundle| bundle.iter().filter(|ca| ca.1 > self.clock.now + YEAR).count()).collect();
        expect("cas", wanted.cas, &lasting, |wanted| lasting.iter().all(|count| count == wanted))?;
        let issuers: Vec<_> = machines().map(|machine| &machine.pki.issuer).collect();
        expect("rotated", wanted.rotated, &issuers, |wanted| issuers.iter().all(|it| (*it != FIRST_CA) == *wanted))?;
        let has_moved = |node: &usize| {
            let second = other_address(first_address(*node));
            site.listed_address(*node) == Some(second)
                && site.machines[*node].answering().is_some_and(|pod| pod.listens_on == [second])
        };
        let moved: Vec<_> = site.remaining().filter(has_moved).map(|node| site.machines[node].name.clone()).collect();
        expect("moved", wanted.moved.as_ref(), &moved, |wanted| **wanted == moved)?;
        expect("minUp", wanted.min_up, site.fewest_up, |least| site.fewest_up >= *least)?;
        let changes = site.raft.leader_changes;
        expect("maxLeaderChanges", wanted.max_leader_changes, changes, |most| changes <= *most)?;
        let stall = |machine: &super::site::Machine| {
            machine.longest_api_stall.max(machine.api_stalled_since.map_or(0, |since| self.clock.now - since))
        };
        let stall = site.machines.iter().map(stall).max().unwrap_or(0);
        let found = format_args!("{stall} ms");
        expect("maxApiStallSeconds", wanted.max_api_stall_seconds, found, |most| stall <= Millis::from(*most) * SECOND)
    }
}
