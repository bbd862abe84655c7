//! What a backup, a defragmentation, a node's death and a restore cost.

use std::fs;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::run::{check_harmless, measure, print_latencies, worst_stall};
use crate::support::budget::{await_open_budget, lose_a_node};
use crate::support::lab::{self, Lab, ON_NODE};
use crate::support::{WARDEN, printed, until};
use crate::{Targets, median, rounds};

const PAIRS: usize = 3;

/// The peak resident MiB of a running node job together with its keeper. The lab's processes show in the host's /proc.
fn node_job_memory() -> Option<f64> {
    let field = |pid: &str, name: &str| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse::<f64>().ok())
    };
    let mut pids = fs::read_dir("/proc").ok()?.flatten().map(|entry| entry.file_name().into_string().unwrap());
    let job = pids
        .find(|pid| fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line == b"/proc/self/exe\0node-job\0"))?;
    Some((field(&job, "VmHWM:")? + field(&field(&job, "PPid:")?.to_string(), "VmRSS:")?) / 1024.0)
}

/// Ours is timed from the command to its answer, so the operator's and the agent's part counts.
pub fn backup(lab: &Lab, targets: &mut Targets) {
    let file = lab::scratch("etcdctl.db").display().to_string();
    let endpoint = format!("--endpoints=https://{}", lab.socket(&lab.rollout_order()[0], 2379));
    let (mut theirs, mut ours, mut peak) = (Vec::new(), Vec::new(), f64::NAN);
    for _ in 0..PAIRS {
        let began = Instant::now();
        lab.run(&["etcdctl", &endpoint, "snapshot", "save", &file]);
        theirs.push(began.elapsed().as_secs_f64());
        fs::remove_file(&file).unwrap();

        let began = Instant::now();
        let mut saving = lab.command(&["inside", WARDEN, "backup", "save"]).spawn().unwrap();
        while saving.try_wait().unwrap().is_none() {
            peak = peak.max(node_job_memory().unwrap_or(f64::NAN));
            std::thread::sleep(Duration::from_millis(100));
        }
        ours.push(began.elapsed().as_secs_f64());
        let output = saving.wait_with_output().unwrap();
        assert!(output.status.success(), "{}", printed(&output));
    }
    let newest = lab.ask_json(&["backup", "list"]).as_array().unwrap().last().unwrap().clone();
    println!("a snapshot of {} bytes is stored in {}", newest["snapshotSize"], newest["size"]);
    println!("etcdctl snapshot save: {theirs:.1?} s; backup save: {ours:.1?} s");
    targets.check("a backup's time against etcdctl's", median(ours) / median(theirs), "at most 1.2", |it| it <= 1.2);
    targets.check("resident MiB of the backup and its keeper", peak, "under 64", |it| it < 64.0);
}

pub fn defrag(lab: &Lab, targets: &mut Targets) {
    lab.patch(json!({"defrag": {"enabled": false}}));
    let round = |number| {
        lab.fragment(128);
        lab.settle();
        let before = lab.database_sizes();
        let run = measure(lab, &format!("defrag {number}"), || drop(lab.ask(&["defrag"])));
        println!("{:12} {before:?} to {:?} MiB", "", lab.database_sizes());
        run
    };
    let runs: Vec<_> = (1..=rounds(10)).map(round).collect();
    print_latencies(lab, &[("defrag", &runs)]);
    println!("three members are defragmented in {:.1} s", median(runs.iter().map(|run| run.from_apply)));
    targets.check("worst API stall in seconds", worst_stall(&runs), "at most 1", |it| it <= 1.0);
    check_harmless(&runs, targets);
}

pub fn budget(lab: &Lab, targets: &mut Targets) {
    await_open_budget(lab);
    let (dead, _, took) = lose_a_node(lab);
    targets.check("seconds from a node's death to a closed budget", took.as_secs_f64(), "at most 5", |it| it <= 5.0);
    lab.run(&["boot", &dead]);
    lab.settle();
}

pub fn restore(lab: &Lab) {
    let backup = lab.ask_json(&["backup", "save"]);
    let (node, name) = (backup["node"].as_str().unwrap(), backup["name"].as_str().unwrap());
    lab.nodes().iter().for_each(|node| lab.wipe(node));
    let (began, file) = (Instant::now(), format!("/var/lib/etcd-warden/backups/{name}"));
    lab.run(&["on", node, ON_NODE, "restore", "--yes", &file]);
    let server = format!("--server=https://{}", lab.socket(node, 6443));
    until("the API takes a write", || {
        lab.attempt(&["kubectl", &server, "annotate", "--overwrite", "namespace", "default", "at=restore"])
            .status
            .success()
    });
    let api = began.elapsed();
    lab.await_voters();
    println!(
        "restore of {} MB: {api:.1?} to a working API, {:.1?} to three members\n",
        backup["snapshotSize"].as_u64().unwrap() / 1_000_000,
        began.elapsed()
    );
    lab.await_status(&["Restored"]);
    lab.ask(&["rollout", "resume"]);
    lab.settle();
    // The backup's own task came back unfinished, and so has failed.
    lab.kubectl(&["delete", "etcdtasks", "--all"]);
}
