//! One piece of work under load, and what the clients notice of it.

use std::time::{Duration, Instant, SystemTime};

use k8s_openapi::jiff::Timestamp;

use crate::support::lab::Lab;
use crate::support::witness::Witness;
use crate::{Targets, median};

/// The load runs on for this long, so that a request which hangs until etcd's 7 s timeout is counted.
const AFTERMATH: Duration = Duration::from_secs(8);
const NOTABLE: Duration = Duration::from_millis(800);
const QUIET_FOR: Duration = Duration::from_secs(20);
/// Each phase of a step, and the line of the keeper's log that ends it.
const PHASES: [(&str, &str); 6] = [
    ("checks, leadership and detour", "retiring "),
    ("the old pod stops", "installing "),
    ("the kubelet starts the new pod", "waiting for etcd to"),
    ("etcd joins", "bringing the API server back"),
    ("the API server comes back", "waiting for minReadySeconds"),
    ("minReadySeconds", ": ended"),
];

pub struct Run {
    pub from_apply: f64,
    pub from_disturbance: f64,
    pub member_down: f64,
    pub two_down: f64,
    pub api_stall: f64,
    pub api_failures: usize,
    pub restarts: u64,
    /// Of the API writes, up to the end of the work.
    latencies: Vec<Duration>,
}

pub fn measure(lab: &Lab, name: &str, roll: impl FnOnce()) -> Run {
    let (restarts, witness) = (lab.control_plane_restarts(), Witness::of_members_and_api(lab));
    let (began, began_at) = (Instant::now(), SystemTime::now());
    roll();
    let ended = Instant::now();
    std::thread::sleep(AFTERMATH);
    let testimony = witness.finish();
    // Ours is disturbed from the moment its manifest is touched, which is before any client can tell.
    let touched = lines_since(lab, began_at)
        .into_iter()
        .flatten()
        .filter(|(_, line)| line.contains("retiring "))
        .map(|(at, _)| at)
        .reduce(f64::min);
    let first_outage = testimony.timeline().first().map_or(0.0, |outage| (outage.0 - began).as_secs_f64());
    let run = Run {
        from_apply: (ended - began).as_secs_f64(),
        from_disturbance: (ended - began).as_secs_f64() - touched.unwrap_or(first_outage),
        member_down: testimony.member_down().as_secs_f64(),
        two_down: testimony.two_down().as_secs_f64(),
        api_stall: testimony.api_stall().as_secs_f64(),
        api_failures: testimony.api_failures().len(),
        restarts: lab.control_plane_restarts() - restarts,
        latencies: testimony.api_latencies(ended),
    };
    let writes: usize = testimony.nodes.values().map(|seen| seen.api_writes.len()).sum();
    println!(
        "{name:<12} {:>6.1} s from apply, {:>6.1} s from the first disturbance; member down {:>5.1} s; API stall {:>5.2} s; \
         {} of {writes} API writes failed; {} control-plane restarts; {} leader changes",
        run.from_apply,
        run.from_disturbance,
        run.member_down,
        run.api_stall,
        run.api_failures,
        run.restarts,
        testimony.leader_changes(),
    );
    for (node, (at, error)) in testimony.api_failures().into_iter().take(6) {
        println!("{:12} {node} at {:.3}: {error:.160}", "", Timestamp::try_from(*at).unwrap());
    }
    for (node, seen) in &testimony.nodes {
        for (at, latency) in seen.api_latencies.iter().filter(|(_, latency)| *latency > NOTABLE).take(6) {
            let at = Timestamp::try_from(SystemTime::now() - at.elapsed()).unwrap();
            println!("{:12} {node} at {at:.3}: a write took {latency:.2?}", "");
        }
    }
    run
}

/// Prints the latency of API writes in these runs, beside that of a cluster in which nothing else happens.
pub fn print_latencies(lab: &Lab, series: &[(&str, &[Run])]) {
    let witness = Witness::of_members_and_api(lab);
    std::thread::sleep(QUIET_FOR);
    let figures = |mut all: Vec<Duration>| {
        all.sort();
        [all[all.len() * 99 / 100], all[all.len() - 1]].map(|latency| latency.as_secs_f64() * 1000.0)
    };
    let [quiet_p99, quiet_worst] = figures(witness.finish().api_latencies(Instant::now()));
    println!("API write latency, quiet: p99 {quiet_p99:.0} ms, worst {quiet_worst:.0} ms");
    for (name, runs) in series {
        let [p99, worst] = figures(runs.iter().flat_map(|run| run.latencies.clone()).collect());
        let ratios = format!("{:.1} and {:.1} times the quiet", p99 / quiet_p99, worst / quiet_worst);
        println!("API write latency, {name}: p99 {p99:.0} ms, worst {worst:.0} ms; {ratios}");
    }
}

pub fn worst_stall(runs: &[Run]) -> f64 {
    runs.iter().map(|run| run.api_stall).fold(0.0, f64::max)
}

/// What no run may do at all.
pub fn check_harmless(runs: &[Run], targets: &mut Targets) {
    let mut none = |what: &str, figure: fn(&Run) -> f64| {
        targets.check(&format!("{what} in {} runs", runs.len()), runs.iter().map(figure).sum(), "none", |it| it == 0.0);
    };
    none("failed API writes", |run| run.api_failures as f64);
    none("control-plane restarts", |run| run.restarts as f64);
    none("seconds with two members down", |run| run.two_down);
}

/// Each keeper's log lines, with the seconds since `began`.
fn lines_since(lab: &Lab, began: SystemTime) -> Vec<Vec<(f64, String)>> {
    let timed = |line: String| {
        let at: Timestamp = line.split(' ').next()?.parse().ok()?;
        Some((SystemTime::from(at).duration_since(began).ok()?.as_secs_f64(), line))
    };
    lab.nodes().iter().map(|node| lab.log(node, "keeper").into_iter().filter_map(timed).collect()).collect()
}

pub fn print_phases(lab: &Lab, began: SystemTime) {
    let mut lengths = PHASES.map(|_| Vec::new());
    for lines in lines_since(lab, began) {
        let (mut last, mut next_phase) = (0.0, PHASES.len());
        for (at, line) in lines {
            if line.ends_with(": Waiting") {
                (last, next_phase) = (at, 0);
            } else if let Some(phase) = (next_phase..PHASES.len()).find(|phase| line.contains(PHASES[*phase].1)) {
                lengths[phase].push(at - last);
                (last, next_phase) = (at, phase + 1);
            }
        }
    }
    println!("\nA step by phase (medians):");
    for ((phase, _), lengths) in PHASES.iter().zip(lengths) {
        println!("  {:>5.2} s  {phase}", median(lengths));
    }
}
