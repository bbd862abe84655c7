//! `simulate`: rehearses a rollout offline.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, anyhow};

use crate::settings::yaml::MAX_BYTES;
use crate::sim::{self, Scenario};

/// More failures than this are counted, not listed.
const FAILURES_SHOWN: usize = 20;

/// Rehearse a rollout against a model of the cluster, in virtual time
#[derive(Debug, clap::Args)]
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

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let path = args.scenario.display();
    let scenario = read(&args.scenario).with_context(|| format!("cannot use {path}"))?;
    let mut out = std::io::stdout().lock();
    let failures = match args.seeds {
        None => {
            let outcome = sim::run(&scenario, args.seed);
            write!(out, "{}", outcome.timeline)?;
            Vec::from_iter(outcome.failure)
        }
        Some(count) => {
            let end = args.seed.checked_add(count).context("--seed plus --seeds is too large")?;
            let failures = sim::sweep(&scenario, args.seed..end);
            writeln!(out, "{count} seeds, {} failed", failures.len())?;
            failures
        }
    };
    for failure in failures.iter().take(FAILURES_SHOWN) {
        writeln!(out, "{failure}\n  replay: etcd-warden simulate {path} --seed {}", failure.seed)?;
    }
    Ok(if failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn read(path: &Path) -> anyhow::Result<Scenario> {
    let mut text = String::new();
    std::fs::File::open(path)?.take(MAX_BYTES as u64 + 1).read_to_string(&mut text)?;
    Scenario::parse(&text).map_err(|why| anyhow!(why))
}
