//! Members that are replaced and removed.

use std::io::read_to_string;
use std::process::Child;
use std::time::Duration;

use etcd_client::{AlarmAction, AlarmOptions, AlarmType};
use serde_json::json;

use crate::support::lab::Lab;
use crate::support::witness::{Witness, etcd_client, inside};
use crate::support::{WARDEN, assert_says, poll, printed, until};

/// A stage can be over in a few milliseconds.
const LOOK_EVERY: Duration = Duration::from_millis(2);

fn is_at(lab: &Lab, node: &str, stages: &[&str]) -> bool {
    lab.journal(node)["rebuild"]["stage"].as_str().is_some_and(|stage| stages.contains(&stage))
}

/// Returns as a node's rebuild is at one of these stages.
#[track_caller]
fn await_stage(lab: &Lab, node: &str, stages: &[&str]) {
    poll(&format!("{node} is at {stages:?}"), LOOK_EVERY, || is_at(lab, node, stages).then_some(()));
}

/// The same for a rebuild that `command` asks for. If that ends first, what it said is the failure.
#[track_caller]
pub fn await_stage_of(command: &mut Child, lab: &Lab, node: &str, stages: &[&str]) {
    poll(&format!("{node} is at {stages:?}"), LOOK_EVERY, || {
        if command.try_wait().unwrap().is_some() {
            panic!("the command ended before {stages:?}: {}", read_to_string(command.stderr.take().unwrap()).unwrap());
        }
        is_at(lab, node, stages).then_some(())
    });
}

#[track_caller]
pub fn assert_is_steady(lab: &Lab, node: &str) {
    let own = format!("--initial-cluster={node}=https://{} ", lab.socket(node, 2380));
    assert_says(&lab.etcd_command(node), &[&own, "--initial-cluster-state=existing"]);
    assert!(!lab.has_detour_rule(node));
}

#[test]
fn a_wiped_member_creates_no_cluster_and_is_replaced_across_a_kill() {
    let mut lab = Lab::adopted();
    let (order, before, witness) = (lab.rollout_order(), lab.ids(), Witness::of_members(&lab));
    let (node, etcds) = (&order[0], lab.etcds());
    lab.use_api_of(&order[2]);
    assert_says(&printed(&lab.warden(&["member", "remove", node])), &["still answers"]);
    lab.wipe(node);
    // The load balancer has yet to notice, and hands each third command to the API server that now hangs.
    let asking = [(); 6].map(|()| lab.command(&["inside", WARDEN, "member", "list"]).spawn().unwrap());
    for answer in asking.map(|command| command.wait_with_output().unwrap()) {
        assert!(answer.status.success(), "{}", printed(&answer));
    }
    until("etcd refuses to start", || {
        lab.log(node, "etcd").iter().any(|line| line.contains("cannot fetch cluster info"))
    });
    assert!(!lab.file(node, "var/lib/etcd/member/wal").exists());
    assert_says(&printed(&lab.warden_on(node, &["doctor"])), &["is empty", "member replace", "check(s) failed"]);
    lab.await_status(&["is empty", "member replace"]);
    assert_says(&printed(&lab.warden_on(&order[2], &["member", "remove", "--local", &order[1]])), &["still answers"]);

    let mut replacing = lab.command(&["inside", WARDEN, "member", "replace", node]).spawn().unwrap();
    await_stage_of(&mut replacing, &lab, node, &["seeding", "restarting"]);
    assert!(lab.signal(node, "-KILL", "keeper"));
    let budget = lab.kubectl(&["-n", "etcd-warden", "get", "pdb", "guards", "-o", "jsonpath={.spec.minAvailable}"]);
    assert!(budget.parse::<u32>().unwrap() >= 2, "two members of three must not be drained");
    until("the node votes", || lab.journal(node)["rebuild"].is_null());
    assert_says(&printed(&replacing.wait_with_output().unwrap()), &["is a new member, and votes"]);
    lab.settle();
    assert_is_steady(&lab, node);

    let (testimony, after) = (witness.finish_unchecked(), lab.ids());
    assert_eq!(testimony.lost_writes, [""; 0]);
    assert!(after.iter().all(|(_, cluster)| *cluster == before[0].1));
    assert_eq!((after.len(), after.iter().filter(|ids| before.contains(ids)).count()), (3, 2));
    assert!(order[1..].iter().all(|other| lab.etcd(other) == etcds[other]));
    assert_eq!(lab.ask_json(&["member", "list"]).as_array().unwrap().len(), 3);
}

#[test]
#[ignore = "slow: make soak"]
fn a_new_member_that_is_wiped_before_it_votes_is_added_afresh() {
    let mut lab = Lab::adopted();
    let order = lab.rollout_order();
    let node = &order[0];
    lab.use_api_of(&order[2]);
    let mut replacing = lab.command(&["inside", WARDEN, "member", "replace", node]).spawn().unwrap();
    await_stage_of(&mut replacing, &lab, node, &["seeding"]);
    poll("the manifest is in place", LOOK_EVERY, || (!lab.manifest(node).is_empty()).then_some(()));
    // The stage would be over in a second.
    assert!(lab.signal(node, "-STOP", "keeper"));
    until("the learner has started", || {
        let members = printed(&lab.attempt(&["etcdctl", "--command-timeout=2s", "member", "list"]));
        members.lines().any(|line| line.contains(&format!(", started, {node},")) && line.ends_with("true"))
    });
    assert!(is_at(&lab, node, &["seeding"]));
    lab.wipe(node);
    until("etcd panics", || lab.log(node, "etcd").iter().any(|line| line.starts_with("panic: tocommit")));
    assert!(lab.signal(node, "-CONT", "keeper"));

    until("the node votes", || lab.journal(node)["rebuild"].is_null());
    assert_says(&printed(&replacing.wait_with_output().unwrap()), &["is a new member, and votes"]);
    lab.await_voters();
    lab.settle();
    assert_is_steady(&lab, node);
}

#[test]
#[ignore = "slow: make soak"]
fn corrupt_stops_all_work_names_the_member_and_is_fixed_on_its_node() {
    let lab = Lab::adopted();
    lab.patch(json!({"args": {"initial-corrupt-check": false}}));
    lab.rolls_out();
    // One value changes on the member's disk, as through a failing one.
    lab.run(&["etcdctl", "put", "/canary", "as-it-was-written"]);
    lab.do_on("cp2", &["member", "stop"]);
    lab.shell("cp2", "LC_ALL=C sed -i s/as-it-was-written/as-it-has-decayed/g /var/lib/etcd/member/snap/db");

    lab.do_on("cp2", &["member", "start"]);
    lab.settle();
    // etcd's periodic check raises it so, without an id.
    let (address, etcds) = (lab.socket("cp1", 2379), lab.etcds());
    let raise = inside(async move || {
        etcd_client(address)
            .await
            .alarm(AlarmAction::Activate, AlarmType::Corrupt, Some(AlarmOptions::new()))
            .await
            .unwrap();
    });
    raise.join().unwrap();
    until("the member is named", || printed(&lab.warden_on("cp1", &["doctor"])).contains("CORRUPT names [cp2]"));
    assert_says(
        &printed(&lab.warden_on("cp3", &["member", "replace", "--local"])),
        &["the corrupt member is cp2", "No data was changed"],
    );
    assert_eq!(lab.etcds(), etcds);
    lab.do_on("cp2", &["member", "replace", "--local"]);
    assert_eq!(lab.run(&["etcdctl", "alarm", "list"]), "");
    assert_says(&lab.shell("cp2", "ls /var/lib/etcd/etcd-warden-aside-*/member/snap"), &["db"]);
    lab.settle();
}

#[test]
#[ignore = "slow: make soak"]
fn auto_repair_replaces_a_wiped_member_and_a_dead_node_is_removed_in_mid_step() {
    let mut lab = Lab::up(&[]).adopt();
    lab.patch(json!({"membership": {"autoRepair": true, "graceSeconds": 5}}));
    let (order, before) = (lab.rollout_order(), lab.ids());
    lab.use_api_of(&order[2]);
    lab.wipe(&order[1]);
    await_stage(&lab, &order[1], &["seeding", "restarting", "starting"]);
    lab.await_voters();
    lab.settle();
    assert_eq!(lab.ids().iter().filter(|ids| before.contains(ids)).count(), 2);

    // The node dies holding the slot.
    lab.change();
    crate::faults::await_phase(&lab, &order[0], "gating");
    lab.run(&["halt", &order[0]]);
    until("the API answers", || lab.status()["members"].is_array());
    assert_says(&lab.ask(&["member", "remove", &order[0]]), &["no longer a member"]);
    lab.kubectl(&["delete", "node", &order[0]]);
    lab.await_status(&["DowntimeNotAllowed"]);
    assert_eq!(lab.ask_json(&["member", "list"]).as_array().unwrap().len(), 2);
    assert_says(&printed(&lab.warden_on(&order[2], &["member", "remove", "--local", &order[0]])), &["is no member"]);
}
