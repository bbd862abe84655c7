//! How long a rollout takes, and what clients notice of it.

use std::process::Command;
use std::time::{Duration, Instant, SystemTime};

use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::lab::Lab;
use crate::support::witness::{Witness, etcd_client, inside};
use crate::support::{NEXT_ETCD, ROOT, printed, until};
use crate::{Targets, median};

const ROLLOUTS: usize = 5;
/// The load runs on for this long, so that a request which hangs until etcd's 7 s timeout is counted.
pub const AFTERMATH: Duration = Duration::from_secs(8);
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
    from_apply: f64,
    from_disturbance: f64,
    member_down: f64,
    two_down: f64,
    api_stall: f64,
    api_failures: usize,
    restarts: u64,
}

/// Restarts so far of the API servers, schedulers and controller managers: the kubelet numbers their logs.
fn control_plane_restarts(lab: &Lab) -> u64 {
    let newest = "for c in /var/log/pods/kube-system_kube-*/*; do ls $c | sort -n | tail -n 1 | cut -d. -f1; done";
    lab.nodes()
        .iter()
        .map(|node| lab.shell(node, newest).lines().filter_map(|count| count.parse::<u64>().ok()).sum::<u64>())
        .sum()
}

fn measure(lab: &Lab, name: &str, roll: impl FnOnce()) -> Run {
    let (restarts, witness) = (control_plane_restarts(lab), Witness::of_members_and_api(lab));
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
    let first_outage = (testimony.timeline()[0].0 - began).as_secs_f64();
    let run = Run {
        from_apply: (ended - began).as_secs_f64(),
        from_disturbance: (ended - began).as_secs_f64() - touched.unwrap_or(first_outage),
        member_down: testimony.member_down().as_secs_f64(),
        two_down: testimony.two_down().as_secs_f64(),
        api_stall: testimony.api_stall().as_secs_f64(),
        api_failures: testimony.api_failures().len(),
        restarts: control_plane_restarts(lab) - restarts,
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
    run
}

pub fn with_kubeadm(lab: &Lab) -> Run {
    let run = measure(lab, "kubeadm", || {
        let output = Command::new(format!("{ROOT}/test/lab/roll-with-kubeadm")).arg(NEXT_ETCD).output().unwrap();
        assert!(output.status.success(), "{}", printed(&output));
    });
    let is_running =
        |node: &String, name: &str| lab.attempt(&["on", node, "pgrep", "-f", &format!("^{name}")]).status.success();
    let is_whole = |node: &String| is_running(node, "kube-scheduler") && is_running(node, "kube-controller-manager");
    until("the control plane has recovered from kubeadm", || lab.nodes().iter().all(is_whole));
    run
}

fn roll_ours(lab: &Lab, name: &str) -> Run {
    lab.settle();
    let next = lab.other_image();
    measure(lab, name, || {
        lab.patch(json!({"image": next}));
        lab.rolls_out();
    })
}

/// Each keeper's log lines, with the seconds since `began`.
fn lines_since(lab: &Lab, began: SystemTime) -> Vec<Vec<(f64, String)>> {
    let timed = |line: String| {
        let at: Timestamp = line.split(' ').next()?.parse().ok()?;
        Some((SystemTime::from(at).duration_since(began).ok()?.as_secs_f64(), line))
    };
    lab.nodes().iter().map(|node| lab.log(node, "keeper").into_iter().filter_map(timed).collect()).collect()
}

fn print_phases(lab: &Lab, began: SystemTime) {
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

pub fn compare(lab: &Lab, kubeadm: &Run, targets: &mut Targets) {
    let began = SystemTime::now();
    let runs: Vec<_> = (1..=ROLLOUTS).map(|number| roll_ours(lab, &format!("ours {number}"))).collect();
    print_phases(lab, began);
    let ours = |figure: fn(&Run) -> f64| median(runs.iter().map(figure));
    println!(
        "  {:>5.2} s  before the first step, mostly preflight\n",
        ours(|run| run.from_apply - run.from_disturbance)
    );
    let ratio = |figure: fn(&Run) -> f64| figure(kubeadm) / ours(figure);
    targets.check("times faster from the first disturbance", ratio(|run| run.from_disturbance), "at least 10", |it| {
        it >= 10.0
    });
    targets.check("times faster from kubectl apply", ratio(|run| run.from_apply), "at least 8", |it| it >= 8.0);
    targets.check("times less time with a member down", ratio(|run| run.member_down), "at least 8", |it| it >= 8.0);
    targets.check("longest API stall in seconds", ours(|run| run.api_stall), "under 1", |it| it < 1.0);
    targets.check(
        "control-plane restarts in all runs",
        runs.iter().map(|run| run.restarts as f64).sum(),
        "none",
        |it| it == 0.0,
    );
    targets.check("seconds with two members down", runs.iter().map(|run| run.two_down).sum(), "none", |it| it == 0.0);
    let failures = || runs.iter().map(|run| run.api_failures);
    let worst_stall = runs.iter().map(|run| run.api_stall).fold(0.0, f64::max);
    println!(
        "failed API writes: {} in all, {} in the worst run; worst API stall {worst_stall:.2} s\n",
        failures().sum::<usize>(),
        failures().max().unwrap()
    );
}

pub fn grow_database(lab: &Lab) {
    lab.patch(json!({"args": {"quota-backend-bytes": "4Gi"}}));
    lab.rolls_out();
    let address = lab.socket("cp1", 2379);
    let size = inside(async move || {
        let mut client = etcd_client(address).await;
        let mut count = 0;
        while client.status().await.unwrap().db_size() < 1_000_000_000 {
            count += 1;
            futures::future::join_all((0..32).map(|index| {
                let mut client = client.kv_client();
                let name = format!("large-{count}-{index}");
                async move { client.put(format!("/registry/events/default/{name}"), event(&name), None).await.unwrap() }
            }))
            .await;
        }
        // As the API server would within ten minutes. A watch that resumes from before all this stalls its member.
        let status = client.status().await.unwrap();
        let physical = etcd_client::CompactionOptions::new().with_physical();
        client.compact(status.header().unwrap().revision(), Some(physical)).await.unwrap();
        status.db_size()
    });
    println!("With a database of {} MB:", size.join().unwrap() / 1_000_000);
}

pub fn once_more(lab: &Lab, targets: &mut Targets) {
    let began = SystemTime::now();
    let run = roll_ours(lab, "ours, large");
    print_phases(lab, began);
    targets.check("seconds with two members down", run.two_down, "none", |it| it == 0.0);
}

/// About 32 KiB, of which a quarter is digests, so that it does not compress to nothing. No API server caches Events.
fn event(name: &str) -> String {
    let line = |index: usize| {
        let digest = Sha256::digest(format!("{name}/{index}"));
        format!(
            "step {index} of {name}: the container image registry.example.com/team/app@sha256:{digest:x} is already present on the machine and was not pulled again, since the pull policy of the pod is IfNotPresent. "
        )
    };
    let message: String = (0..128).map(line).collect();
    json!({"apiVersion": "v1", "kind": "Event", "metadata": {"name": name, "namespace": "default"}, "message": message})
        .to_string()
}
