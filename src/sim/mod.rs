//! The simulator: our own loops, as they ship, on a seeded model of everything around them.
//!
//! `site`, `etcd` and `kubelet` are the ground truth. `host` answers the loops' calls from it, and `script` stands for
//! the user and for bad luck. `check` sees the ground truth and the status, and nothing else.

mod admin;
mod api;
mod authority;
mod check;
mod clock;
mod command;
mod downgrade;
mod drain;
mod etcd;
mod expect;
mod fault;
mod guards;
mod host;
mod kubelet;
mod layout;
mod leases;
mod membership;
mod moves;
mod neighbours;
mod network;
mod node_job;
mod perform;
mod pod;
mod procedures;
mod processes;
mod random;
mod restore;
mod run;
mod scenario;
mod script;
mod site;
mod tasks;
mod world;

#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::num::NonZero;
use std::ops::Range;

use self::run::Run;
pub use self::scenario::Scenario;
use self::world::World;

pub struct Outcome {
    pub timeline: String,
    pub failure: Option<Failure>,
}

/// A broken promise or an unmet expectation.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("seed {seed}: {message}")]
pub struct Failure {
    pub seed: u64,
    pub message: String,
}

/// Runs one seed. The same scenario and seed always give the same outcome.
pub fn run(scenario: &Scenario, seed: u64) -> Outcome {
    let (world, failure) = play(scenario, seed, true);
    Outcome { timeline: world.clock.into_timeline(), failure }
}

/// Runs many seeds on all cores, and returns those that fail, in order.
pub fn sweep(scenario: &Scenario, seeds: Range<u64>) -> Vec<Failure> {
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    let share = |core: usize| -> Vec<Failure> {
        seeds.clone().skip(core).step_by(cores).filter_map(|seed| play(scenario, seed, false).1).collect()
    };
    let mut failures: Vec<_> = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..cores).map(|core| scope.spawn(move || share(core))).collect();
        let results = workers.into_iter().map(|worker| worker.join());
        results.flat_map(|result| result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    });
    failures.sort_by_key(|failure| failure.seed);
    failures
}

fn play(scenario: &Scenario, seed: u64, with_timeline: bool) -> (World, Option<Failure>) {
    let drawn = scenario.random.then(|| random::scenario(seed));
    let scenario = drawn.as_ref().unwrap_or(scenario);
    let world = RefCell::new(World::new(&scenario.cluster, seed));
    let failure = Run::new(&world).play(scenario, with_timeline).err().map(|message| Failure { seed, message });
    (world.into_inner(), failure)
}
