//! `make bench`: kubeadm and etcd-warden on one lab, under one load. docs/performance.md gives the method.
#![allow(clippy::unwrap_used, reason = "a benchmark that cannot measure should stop")]

#[path = "../support/mod.rs"]
mod support;

mod change_log;
mod drill;
mod large;
mod rest;
mod rollout;
mod run;
mod upkeep;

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

/// `ROUNDS=2` is for a quick look.
pub fn rounds(usual: usize) -> usize {
    std::env::var("ROUNDS").map_or(usual, |rounds| rounds.parse().unwrap())
}

fn main() -> ExitCode {
    let parts: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let wants = |part: &str| parts.is_empty() || parts.iter().any(|wanted| wanted == part);
    let mut targets = Targets::default();

    if ["rollout", "upkeep", "log", "busy", "usage", "backup", "drill", "large", "revive"].into_iter().any(wants) {
        on_three_members(wants, &mut targets);
    }
    if wants("single") {
        rollout::on_one_member(&mut targets);
    }
    // It leaves the cluster without its controllers, and must not begin with a large database.
    if wants("rest") {
        rest::measure(&Lab::up(&[]).adopt(), &mut targets);
    }
    if targets.missed { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

fn on_three_members(wants: impl Fn(&str) -> bool + Copy, targets: &mut Targets) {
    let lab = Lab::up(&["--spare", "1"]);
    let baseline = wants("rollout").then(|| rollout::with_kubeadm(&lab));
    let lab = lab.adopt();
    if let Some(baseline) = &baseline {
        rollout::compare(&lab, baseline, targets);
    }
    if wants("upkeep") {
        upkeep::defrag(&lab, targets);
        upkeep::budget(&lab, targets);
        upkeep::restore(&lab);
    }
    if wants("log") {
        change_log::measure(&lab, targets);
    }
    if ["busy", "large", "backup", "drill", "usage"].into_iter().any(wants) {
        large::raise_quota(&lab);
        if wants("busy") {
            large::busy(&lab, targets);
        } else {
            large::fill(&lab);
        }
        large::compact(&lab);
    }
    if wants("usage") {
        change_log::usage(&lab, targets);
    }
    if wants("large") || wants("backup") {
        upkeep::backup(&lab, targets);
    }
    if wants("drill") {
        drill::drill(&lab, targets);
    }
    if wants("large") {
        large::roll(&lab, targets);
        upkeep::restore(&lab);
    }
    if wants("revive") {
        drill::revive(&lab, "cp4");
    }
}
