//! `simulate`: rehearses a rollout offline.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};

use super::print;
use super::render::read_input;
use crate::sim::{self, Scenario};

/// More failures than this are counted, not listed.
const FAILURES_SHOWN: usize = 20;

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  etcd-warden simulate test/scenarios/upgrade-fast.yaml --seeds 100")]
pub struct Args {
    /// A YAML file with a cluster, changes, faults and expectations
    scenario: PathBuf,
    /// The seed, or the first of several
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Run this many seeds on all cores, and print only those that fail
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u64).range(1..))]
    seeds: Option<u64>,
}

pub fn run(args: &Args) -> Result<()> {
    let (text, name) = read_input(&args.scenario)?;
    let scenario = Scenario::parse(&text).map_err(|why| anyhow!("{name}: {why}"))?;
    let (failures, summary) = match args.seeds {
        None => {
            let outcome = sim::run(&scenario, args.seed);
            (Vec::from_iter(outcome.failure), outcome.timeline.to_string())
        }
        Some(count) => {
            let end = args.seed.checked_add(count).context("--seed plus --seeds is too large")?;
            let failures = sim::sweep(&scenario, args.seed..end);
            let summary = format!("{count} seeds, {} failed\n", failures.len());
            (failures, summary)
        }
    };
    let path = args.scenario.display();
    let replays = failures
        .iter()
        .take(FAILURES_SHOWN)
        .map(|failure| format!("{failure}\n  replay: etcd-warden simulate {path} --seed {}\n", failure.seed));
    let printed = print(&(summary + &replays.collect::<String>()));
    ensure!(failures.is_empty(), "a promise was broken, or an expectation not met");
    printed
}
