//! A dead control plane, back with one command.

use std::fs;

use serde_json::json;

use crate::drills::{replace, tampered};
use crate::membership::{assert_is_steady, await_stage_of};
use crate::support::keys::age_key;
use crate::support::lab::{self, Lab, ON_NODE};
use crate::support::s3::{KEYS, S3};
use crate::support::witness::Witness;
use crate::support::{assert_says, image, printed, until};

/// Kills the command and the keeper at one of these stages, and runs the command again.
fn with_a_kill(lab: &Lab, node: &str, stages: &[&str], args: &[&str]) -> String {
    let command = [&["on", node, "env"], &KEYS[..], &[ON_NODE], args].concat();
    let mut first = lab.command(&command).spawn().unwrap();
    await_stage_of(&mut first, lab, node, stages);
    lab.shell(node, "pkill -KILL -f '^/(var/lib/etcd-warden|usr/local)/bin/etcd-warden (re|keeper)'");
    first.wait().unwrap();
    let again = lab.attempt(&command);
    assert!(again.status.success(), "{}", printed(&again));
    printed(&again)
}

/// The snapshot as a cluster on other addresses would have taken it.
fn with_other_members(snapshot: &[u8]) -> Vec<u8> {
    tampered(snapshot, |database| replace(database, "[\"https://10.77", "[\"https://10.97"))
}

/// Every node has rejoined, and nothing moves until someone says so.
pub fn assert_is_restored(lab: &Lab, old_cluster: u64) {
    // Old members that come back together serve until their keepers have read the record.
    until("every member is in the new cluster", || {
        lab.ids().iter().filter(|(_, cluster)| *cluster != old_cluster).count() == 3
    });
    lab.await_voters();
    let ids = lab.ids();
    assert!(ids.len() == 3 && ids.iter().all(|(_, cluster)| *cluster == ids[0].1), "{ids:x?}");
    until("every rebuild has ended", || lab.nodes().iter().all(|node| lab.journal(node)["rebuild"].is_null()));
    lab.nodes().iter().for_each(|node| assert_is_steady(lab, node));
    until("the operator sees all three", || lab.status()["healthy"] == "3/3");
    lab.await_status(&["Restored", "rollout resume"]);
}

#[test]
fn after_all_data_is_destroyed_one_restore_brings_three_members_back() {
    let mut lab = Lab::adopted();
    let s3 = S3::start(&lab);
    let [key, wrong_key] = ["key", "wrong-key"].map(age_key);
    lab.kubectl(&["create", "configmap", "before"]);
    lab.patch(json!({"backup": {"s3": s3.spec(), "ageRecipients": [key.recipient]}}));
    let url = format!("s3://backups/prod/{}", lab.ask_json(&["backup", "save"])["name"].as_str().unwrap());
    // The backup's spec and orders are older than the nodes'.
    let flag = lab.change();
    lab.rolls_out();
    let watched_from = lab.kubectl(&["create", "configmap", "after", "-o", "jsonpath={.metadata.resourceVersion}"]);
    let (old_cluster, etcds, endpoint) = (lab.ids()[0].1, lab.etcds(), s3.endpoint());
    let restore =
        |key| ["restore", &url, "--yes", "--identity", key, "--s3-endpoint", &endpoint, "--s3-ca", &s3.ca_file];

    let refusal = |args: &[&str]| printed(&lab.attempt(&[&["on", "cp1", "env"], &KEYS[..], &[ON_NODE], args].concat()));
    assert_says(&refusal(&restore(&key.file)), &["may still have quorum", "member stop --for-restore` on cp2 and cp3"]);
    assert_says(&refusal(&restore(&wrong_key.file)), &["error: ", "another key"]);
    let plain = lab::scratch("plain.db").display().to_string();
    lab.run(&["etcdctl", &format!("--endpoints=https://{}", lab.socket("cp1", 2379)), "snapshot", "save", &plain]);
    let whole = fs::read(&plain).unwrap();
    fs::write(&plain, &whole[..whole.len() - 4096]).unwrap();
    assert_says(&refusal(&["restore", &plain, "--yes"]), &["error: ", "cut short"]);
    fs::write(&plain, with_other_members(&whole)).unwrap();
    assert_says(&refusal(&["restore", &plain, "--yes"]), &["not of this cluster", "--allow-foreign"]);
    assert_eq!((lab.etcds(), lab.shell("cp1", "ls -A /var/lib/etcd | sed /aside/d")), (etcds, "member".into()));

    lab.nodes().iter().for_each(|node| lab.wipe(node));
    let said = with_a_kill(&lab, "cp1", &["stopping", "swapping", "starting"], &restore(&key.file));
    assert_says(&said, &["carrying on", "the new cluster is up"]);
    assert_is_restored(&lab, old_cluster);
    for node in lab.nodes() {
        let maps = lab.keys(&node, "/registry/configmaps/default/");
        assert!(
            maps.iter().any(|key| key.ends_with("/before")) && !maps.iter().any(|key| key.ends_with("/after")),
            "{maps:?}"
        );
        until("the node's API server is ready", || lab.is_api_ready(&node));
        let watch =
            format!("/api/v1/namespaces/default/configmaps?watch=1&timeoutSeconds=5&resourceVersion={watched_from}");
        assert_says(
            &lab.kubectl(&[&format!("--server=https://{}", lab.socket(&node, 6443)), "get", "--raw", &watch]),
            &["\"code\":410"],
        );
    }
    // An API server's cache can answer so by itself.
    let from_etcd = lab.attempt(&["etcdctl", "watch", "--prefix", "/registry/", &format!("--rev={watched_from}")]);
    assert_says(&printed(&from_etcd), &["required revision has been compacted"]);
    lab.assert_all_run(&flag);
    drop(s3);

    // Once someone has looked at the old spec, it rolls.
    lab.patch(json!({"backup": null}));
    lab.ask(&["rollout", "resume"]);
    lab.settle();
    assert!(lab.nodes().iter().all(|node| !lab.etcd_command(node).contains(&flag)));
    lab.use_api_of("cp1");
    lab.kubectl(&["delete", "configmap", "before"]);
}

#[test]
#[ignore = "slow: make soak"]
fn after_two_nodes_are_lost_recover_keeps_every_applied_write_and_they_rejoin() {
    recover_on_cp1(&Lab::adopted());
}

pub fn recover_on_cp1(lab: &Lab) {
    let (old_cluster, witness) = (lab.ids()[0].1, Witness::of_members(lab));
    ["cp2", "cp3"].iter().for_each(|node| drop(lab.run(&["halt", node])));
    let endpoint = format!("--endpoints=https://{}", lab.socket("cp1", 2379));
    let applied = lab.run(&["etcdctl", &endpoint, "get", "--consistency=s", "--prefix", "--keys-only", "/witness/"]);
    until("cp1 has lost its quorum", || printed(&lab.warden_on("cp1", &["doctor"])).contains("no member serves"));
    assert_says(
        &printed(&lab.warden_on("cp1", &["recover", "--yes"])),
        &["no answer from cp2 and cp3", "--gone cp2,cp3"],
    );
    assert_says(
        &printed(&lab.warden_on("cp1", &["recover", "--gone", "cp2,cp3"])),
        &["Type yes", "nothing was changed"],
    );

    with_a_kill(lab, "cp1", &["building"], &["recover", "--gone", "cp2,cp3", "--yes"]);
    assert!(lab.is_api_ready("cp1"));
    let kept = lab.keys("cp1", "/witness/");
    assert!(!applied.is_empty() && applied.split_whitespace().all(|key| kept.iter().any(|kept| kept == key)));

    // Together they have the old cluster's quorum.
    ["cp2", "cp3"].iter().for_each(|node| drop(lab.run(&["boot", node])));
    assert_is_restored(lab, old_cluster);
    drop(witness);
    for node in lab.nodes() {
        assert_says(&lab.shell(&node, "ls /var/lib/etcd/etcd-warden-aside-*/member/snap"), &["db"]);
    }
    lab.ask(&["rollout", "resume"]);
    lab.settle();
}

#[test]
#[ignore = "slow: make soak"]
fn the_snapshot_from_before_an_upgrade_takes_a_running_cluster_back_to_3_4() {
    let lab = Lab::up(&["--etcd", "3.4.23"]).adopt();
    lab.run(&["load-etcd", "3.5.30"]);
    lab.patch(json!({"image": image("3.5.30")}));
    lab.rolls_out();
    let (backup, old_cluster) = (lab.ask_json(&["backup", "list"])[0].take(), lab.ids()[0].1);
    assert_eq!((&backup["origin"], &backup["etcdVersion"]), (&json!("Upgrade"), &json!("3.4.23")));
    let (node, old, tools) = (backup["node"].as_str().unwrap(), image("3.4.23"), image("3.5.30"));
    // Without its description it is a plain snapshot.
    lab.shell(node, &format!("cp /var/lib/etcd-warden/backups/{} /var/lib/plain.db", backup["name"].as_str().unwrap()));
    for other in lab.nodes().iter().filter(|other| *other != node) {
        lab.do_on(other, &["member", "stop", "--for-restore"]);
    }
    let restore = ["restore", "/var/lib/plain.db", "--yes", "--image", &old];
    assert_says(&printed(&lab.warden_on(node, &restore)), &["has no tool that can restore", "--tools-image"]);
    lab.do_on(node, &[&restore[..], &["--tools-image", &tools]].concat());
    assert_is_restored(&lab, old_cluster);
    lab.assert_all_on("3.4.23");
}

#[test]
#[ignore = "slow: make soak"]
fn a_plain_snapshot_of_another_cluster_is_restored_when_that_is_allowed() {
    let lab = Lab::adopted();
    let (old_cluster, plain) = (lab.ids()[0].1, lab::scratch("foreign.db").display().to_string());
    lab.run(&["etcdctl", "put", "/foreign/before", "1"]);
    lab.run(&["etcdctl", &format!("--endpoints=https://{}", lab.socket("cp1", 2379)), "snapshot", "save", &plain]);
    fs::write(&plain, with_other_members(&fs::read(&plain).unwrap())).unwrap();
    lab.run(&["etcdctl", "put", "/foreign/after", "1"]);
    lab.nodes().iter().for_each(|node| lab.wipe(node));
    assert_says(&printed(&lab.warden_on("cp1", &["restore", &plain, "--yes"])), &["not of this cluster"]);
    lab.do_on("cp1", &["restore", &plain, "--yes", "--allow-foreign"]);
    assert_is_restored(&lab, old_cluster);
    lab.nodes().iter().for_each(|node| assert_eq!(lab.keys(node, "/foreign/"), ["/foreign/before"]));
    lab.ask(&["rollout", "resume"]);
    lab.settle();
}
