//! Everything at once, for a long time.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use crate::support::lab::Lab;
use crate::support::witness::Witness;
use crate::support::{NEXT_ETCD, STOCK_ETCD, WARDEN, image, printed, until};

/// Its programs are never killed, so that a leak has time to show.
const SPARED: &str = "cp3";
/// Allocators and the page cache settle in the first third of the run.
const MEMORY_MARGIN: f64 = 1.15;

/// Resident KiB, by program and process.
fn memory(lab: &Lab) -> BTreeMap<String, f64> {
    let script = "for role in operator agent keeper; do for pid in $(pgrep -f \"^/usr/local/bin/etcd-warden $role\"); do \
                  echo $role-$pid $(awk '/^VmRSS/ {print $2}' /proc/$pid/status); done; done";
    let parse = |line: &str| line.split_once(' ').map(|(name, size)| (name.to_owned(), size.parse().unwrap()));
    lab.shell(SPARED, script).lines().filter_map(parse).collect()
}

/// One fault at a time, until its node is back. The pauses spread the faults over the work; they wait for nothing.
fn strike(lab: &Lab, is_over: &AtomicBool) -> BTreeMap<&'static str, u32> {
    let (mut dice, mut counts) = (rand_chacha::ChaCha8Rng::seed_from_u64(1), BTreeMap::new());
    while !is_over.load(Ordering::SeqCst) {
        std::thread::sleep(Duration::from_secs(dice.random_range(10..50)));
        let node = ["cp1", "cp2"][dice.random_range(0..2)];
        let fault = ["keeper", "agent", "operator", "etcd", "reboot", "reboot", "partition"][dice.random_range(0..7)];
        let has_struck = match fault {
            "etcd" => lab.attempt(&["on", node, "pkill", "-KILL", "-x", "etcd"]).status.success(),
            "reboot" => lab.attempt(&["reboot", node]).status.success(),
            "partition" => {
                lab.run(&["partition", node]);
                std::thread::sleep(Duration::from_secs(dice.random_range(3..20)));
                lab.attempt(&["heal", node]).status.success()
            }
            program => lab.signal(node, "-KILL", program),
        };
        *counts.entry(fault).or_default() += u32::from(has_struck);
        until("the node is back", || lab.is_api_ready(node));
    }
    counts
}

/// Asks for one piece of work. A fault may fail it, and the next round asks again.
fn work(lab: &Lab, round: usize) -> (&'static str, bool) {
    let run = |args: &[&str]| lab.attempt(&[&["inside", "timeout", "600", WARDEN], args].concat());
    let patch = |spec: Value| {
        let patch = json!({"spec": spec}).to_string();
        until("the spec is changed", || {
            lab.attempt(&["kubectl", "patch", "etcdcluster", "cluster", "--type=merge", "-p", &patch]).status.success()
        });
    };
    let (kind, output) = match round % 4 {
        1 => ("backup", run(&["backup", "save"])),
        3 => ("defrag", run(&["defrag"])),
        _ => {
            patch(
                json!({"image": image([NEXT_ETCD, STOCK_ETCD][round / 4 % 2]), "args": {"snapshot-count": 30_000 + round}}),
            );
            ("rollout", run(&["rollout", "status"]))
        }
    };
    assert_ne!(output.status.code(), Some(124), "the {kind} hangs:\n{}", printed(&output));
    if !output.status.success() {
        eprintln!("a {kind} failed: {}", printed(&output).lines().last().unwrap_or_default());
    }
    (kind, output.status.success())
}

#[test]
#[ignore = "slow: make soak"]
fn rollouts_backups_and_defrags_under_random_faults_lose_nothing() {
    let length = Duration::from_secs(std::env::var("MINUTES").map_or(30, |minutes| minutes.parse().unwrap()) * 60);
    let lab = Lab::up(&[]).adopt();
    lab.patch(json!({"backup": {"schedule": "* * * * *", "keep": 3}}));
    let (witness, began, is_over) = (Witness::of_members(&lab), Instant::now(), AtomicBool::new(false));
    let (mut done, mut early) = (BTreeMap::<_, u32>::new(), None);
    let faults = std::thread::scope(|scope| {
        let striker = scope.spawn(|| strike(&lab, &is_over));
        let worker = scope.spawn(|| {
            for round in (0..).take_while(|_| began.elapsed() < length) {
                *done.entry(work(&lab, round)).or_default() += 1;
                early = early.take().or_else(|| (began.elapsed() > length / 3).then(|| memory(&lab)));
            }
        });
        let worked = worker.join();
        is_over.store(true, Ordering::SeqCst);
        worked.unwrap();
        striker.join().unwrap()
    });
    until("a last rollout goes through", || work(&lab, 1_000 + began.elapsed().as_secs() as usize * 4).1);
    lab.settle();
    let (late, testimony) = (memory(&lab), witness.finish());
    let writes: usize = testimony.nodes.values().map(|seen| seen.writes.len()).sum();
    println!(
        "\n{:.0?}; work and whether it succeeded: {done:?}; faults: {faults:?}; {writes} acknowledged writes",
        began.elapsed()
    );
    println!("resident KiB after a third: {early:?}; at the end: {late:?}");

    let json =
        |args: &[&str]| serde_json::from_str::<Value>(&lab.run(&[&["etcdctl", "-w", "json"], args].concat())).unwrap();
    let revision = json(&["put", "/soak", "over"])["header"]["revision"].to_string();
    lab.nodes().iter().for_each(|node| assert_eq!(lab.keys(node, "/soak").len(), 1));
    let hashes = json(&["endpoint", "hashkv", "--rev", &revision]);
    let hashes: Vec<_> =
        hashes.as_array().unwrap().iter().map(|member| member["HashKV"]["hash"].as_u64().unwrap()).collect();
    assert_eq!(hashes, [hashes[0]; 3]);
    assert!(["rollout", "backup", "defrag"].iter().all(|kind| done.contains_key(&(*kind, true))));
    let growth: Vec<_> =
        early.unwrap().into_iter().filter_map(|(process, size)| Some(late.get(&process)? / size)).collect();
    assert!(growth.len() >= 2 && growth.iter().all(|growth| *growth < MEMORY_MARGIN), "{growth:?}");
}
