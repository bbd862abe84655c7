//! `make bench`: kubeadm and etcd-warden on one lab, under one load. docs/performance.md gives the method.
#![allow(clippy::unwrap_used, reason = "a benchmark that cannot measure should stop")]

#[path = "../support/mod.rs"]
mod support;

mod rest;
mod rollout;

use std::process::ExitCode;

use support::lab::Lab;

/// Prints each figure beside its target, and remembers whether any was missed.
#[derive(Default)]
pub struct Targets {
    missed: bool,
}

impl Targets {
    pub fn check(&mut self, what: &str, figure: f64, target: &str, is_met: impl FnOnce(f64) -> bool) {
        let is_met = is_met(figure);
        self.missed |= !is_met;
        println!("{:<7}{what}: {figure:.2} ({target})", if is_met { "met" } else { "MISSED" });
    }
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values
        .get(values.len() / 2)
        .zip(values.get(values.len().saturating_sub(1) / 2))
        .map_or(f64::NAN, |(a, b)| (a + b) / 2.0)
}

fn main() -> ExitCode {
    let parts: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let wants = |part: &str| parts.is_empty() || parts.iter().any(|wanted| wanted == part);
    let mut targets = Targets::default();

    let lab = Lab::up(&[]);
    let baseline = wants("rollout").then(|| rollout::with_kubeadm(&lab));
    let lab = lab.adopt();
    if let Some(baseline) = &baseline {
        rollout::compare(&lab, baseline, &mut targets);
    }
    if wants("large") {
        rollout::with_large_database(&lab, &mut targets);
    }
    // Last, since it leaves the cluster without its controllers.
    if wants("rest") {
        rest::measure(&lab, &mut targets);
    }
    if targets.missed { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}
