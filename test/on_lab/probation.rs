//! Revisions that pass the gate, and fail later.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use etcd_client::GetOptions;
use futures::future::join_all;
use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use crate::support::lab::{Lab, MANIFEST, with_etcd};
use crate::support::witness::{Witness, etcd_client, inside};
use crate::support::{assert_says, printed, until};

const DATA_MIB: u64 = 40;

fn manifests(lab: &Lab) -> BTreeMap<String, String> {
    lab.nodes().into_iter().map(|node| (node.clone(), lab.manifest(&node))).collect()
}

/// Stores the data, and returns a limit in MiB that only load takes a member past.
fn fill(lab: &Lab) -> u64 {
    let address = lab.socket("cp1", 2379);
    let work = inside(async move || {
        let mut client = etcd_client(address).await;
        let stored = client.get("/bulk/", Some(GetOptions::new().with_prefix().with_count_only())).await.unwrap();
        for key in stored.count() as u64..DATA_MIB * 8 {
            client.put(format!("/bulk/{key}"), vec![b'x'; 128 << 10], None).await.unwrap();
        }
    });
    work.join().unwrap();
    let peak =
        |node: &String| lab.shell(node, &with_etcd("awk '/VmHWM/ {print $2}' /proc/$etcd/status")).parse::<u64>();
    // Go lets the heap grow to twice what is in use, so a member may pass its peak with no load.
    2 * lab.nodes().iter().map(|node| peak(node).unwrap() >> 10).max().unwrap()
}

/// Lists the data on each of these members, by enough clients at once to need more than `limit`.
fn list(lab: &Lab, nodes: &[String], limit: u64) {
    let addresses: Vec<_> = nodes.iter().map(|node| lab.socket(node, 2379)).collect();
    let work = inside(async move || {
        let clients = join_all(addresses.into_iter().map(etcd_client)).await;
        let lists = clients.iter().flat_map(|client| (0..=limit / DATA_MIB).map(|_| client.kv_client()));
        let options = GetOptions::new().with_prefix().with_serializable();
        let list = async |kv: etcd_client::KvClient| {
            drop(kv.max_decoding_message_size(1 << 30).get("/bulk/", Some(options.clone())).await)
        };
        join_all(lists.map(list)).await;
    });
    work.join().unwrap();
}

fn limit_memory(lab: &Lab, limit: u64) {
    lab.patch(json!({"resources": {"limits": {"memory": format!("{limit}Mi")}}}));
}

/// Waits until every member is back by itself, and checks that taking the change back restarts none.
#[track_caller]
fn all_go_back(lab: &Lab, (spec, before): (&str, &BTreeMap<String, String>), phrases: &[&str]) {
    until("every member is back", || {
        manifests(lab) == *before && before.keys().all(|node| lab.journal(node)["step"].is_null())
    });
    until("every API server is ready", || before.keys().all(|node| lab.is_api_ready(node)));
    lab.await_status(&[&["RevisionFailed"], phrases].concat());
    eprintln!("{}", lab.ask(&["status"]));
    assert_says(&lab.stops(), &["RevisionFailed"]);
    let etcds = lab.etcds();
    lab.replace_spec(spec);
    lab.settle();
    assert_eq!((lab.etcds(), &manifests(lab)), (etcds, before));
}

fn stop_api_servers(lab: &Lab) {
    const STOP: &str =
        "mv /etc/kubernetes/manifests/kube-apiserver.yaml /etc/kubernetes; pkill -KILL -x kube-apiserver";
    for node in lab.nodes() {
        lab.shell(&node, STOP);
    }
}

fn start_api_servers(lab: &Lab) {
    for node in lab.nodes() {
        lab.shell(&node, "mv /etc/kubernetes/kube-apiserver.yaml /etc/kubernetes/manifests");
    }
}

fn killed(node: &String) -> String {
    format!("{node}: after its gate, etcd exited with code 137, killed for lack of memory")
}

fn a_limit_reaches_every_member_and_load_comes(after: Duration) {
    let lab = Lab::adopted();
    let (limit, spec, before, witness) = (fill(&lab), lab.spec(), manifests(&lab), Witness::of_members(&lab));
    limit_memory(&lab, limit);
    lab.rolls_out();
    let (etcds, ended) = (lab.etcds(), Instant::now());
    until("the load is due", || {
        assert_eq!(lab.etcds(), etcds);
        ended.elapsed() >= after
    });
    list(&lab, &lab.nodes(), limit);
    let phrases: Vec<_> = lab.nodes().iter().map(killed).collect();
    all_go_back(&lab, (&spec, &before), &phrases.iter().map(String::as_str).collect::<Vec<_>>());
    eprintln!("at {limit}Mi, two members were down together for {:.1?}", witness.finish().two_down());
}

#[test]
#[ignore = "slow: make soak"]
fn a_memory_limit_that_load_exceeds_is_undone_on_every_member() {
    a_limit_reaches_every_member_and_load_comes(Duration::ZERO);
}

#[test]
#[ignore = "slow: make soak"]
fn a_memory_limit_is_undone_also_two_minutes_after_its_rollout() {
    a_limit_reaches_every_member_and_load_comes(Duration::from_secs(120));
}

#[test]
#[ignore = "slow: make soak"]
fn a_memory_limit_that_fails_in_the_default_bake_reaches_one_member() {
    let lab = Lab::adopted();
    let (limit, spec, before, witness) = (fill(&lab), lab.spec(), manifests(&lab), Witness::of_members(&lab));
    let (order, etcds) = (lab.rollout_order(), lab.etcds());
    lab.patch(json!({"rollout": {"bakeSeconds": null}}));
    limit_memory(&lab, limit + 1);
    lab.await_status(&[&format!("Baking: {}", order[0])]);
    list(&lab, &order[..1], limit);
    all_go_back(&lab, (&spec, &before), &[&killed(&order[0])]);
    assert!(order[1..].iter().all(|node| lab.etcd(node) == etcds[node]));
    witness.finish().assert_never_two_down();
}

#[test]
#[ignore = "slow: make soak"]
fn a_reboot_or_one_kill_is_not_the_revisions_fault_but_a_failed_liveness_probe_is() {
    let lab = Lab::adopted();
    let (spec, before, witness) = (lab.spec(), manifests(&lab), Witness::of_members(&lab));
    let flag = lab.change();
    lab.rolls_out();
    let order = lab.rollout_order();
    lab.shell(&order[0], "pkill -KILL -x etcd");
    until("the exit is judged", || lab.journal(&order[0])["member"]["probation"]["judged"].is_string());
    lab.await_voters();
    lab.run(&["reboot", &order[0]]);
    lab.await_voters();
    lab.settle();
    lab.assert_all_run(&flag);

    lab.shell(&order[1], "pkill -STOP -x etcd");
    all_go_back(&lab, (&spec, &before), &[&format!("{}: after its gate", order[1]), "liveness probe"]);
    witness.finish().assert_never_two_down();
}

#[test]
#[ignore = "slow: make soak"]
fn repair_undo_on_one_node_takes_every_member_back_with_no_api() {
    let lab = Lab::adopted();
    let (spec, before, witness) = (lab.spec(), manifests(&lab), Witness::of_members(&lab));
    lab.change();
    lab.rolls_out();
    stop_api_servers(&lab);
    assert_says(&printed(&lab.warden(&["rollout", "undo"])), &["etcd-warden repair --undo"]);
    assert_says(&lab.do_on("cp1", &["repair", "--undo"]), &["the member is back from revision"]);
    until("the others follow", || manifests(&lab) == before);
    start_api_servers(&lab);
    all_go_back(&lab, (&spec, &before), &["cp1: someone ran `etcd-warden repair --undo`"]);
    witness.finish().assert_never_two_down();
}

#[test]
#[ignore = "slow: make soak"]
fn a_locked_manifest_keeps_no_other_member_from_going_back() {
    let lab = Lab::adopted();
    let (spec, before, witness) = (lab.spec(), manifests(&lab), Witness::of_members(&lab));
    lab.change();
    lab.rolls_out();
    stop_api_servers(&lab);
    // With both locked, it does not matter which claims first.
    let (locked, since) = (["cp2", "cp3"], Timestamp::now());
    locked.iter().for_each(|node| lab.lock_manifest(node));
    lab.do_on("cp1", &["repair", "--undo"]);
    let refusal = format!("cannot write /{MANIFEST}");
    let has_tried = |node: &&str| lab.log_since(node, "keeper", since).iter().any(|line| line.contains(&refusal));
    until("both have tried", || locked.iter().all(has_tried));
    for node in locked {
        lab.unlock_manifest(node);
        until("it is back", || lab.manifest(node) == before[node] && lab.journal(node)["step"].is_null());
    }
    start_api_servers(&lab);
    all_go_back(&lab, (&spec, &before), &[]);
    witness.finish().assert_never_two_down();
}
