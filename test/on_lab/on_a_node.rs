//! Commands typed on a node, and faults of its disk.

use std::fs;

use serde_json::json;

use crate::support::lab::Lab;
use crate::support::witness::Witness;
use crate::support::{assert_says, printed, until};

#[test]
fn with_one_member_stopped_a_new_revision_disturbs_neither_of_the_others() {
    let mut lab = Lab::adopted();
    let (order, witness) = (lab.rollout_order(), Witness::of_members(&lab));
    lab.use_api_of(&order[2]);
    assert_says(&lab.do_on(&order[1], &["member", "stop"]), &["the member is stopped"]);
    let etcds = lab.etcds();
    assert_eq!(etcds[&order[1]], "");
    let flag = lab.change();
    lab.await_status(&[&format!("MemberUnhealthy: {}: the member is stopped", order[1]), "member start"]);
    until("preflight has passed", || {
        lab.kubectl(&["get", "etcdmember", &order[0], "-o", "jsonpath={.status.preflight.verdict}"]) == "Passed"
    });

    // A command on another node obeys the same rule.
    let began = k8s_openapi::jiff::Timestamp::now();
    let mut second = lab.command(&["on", &order[0], crate::support::lab::ON_NODE, "member", "stop"]).spawn().unwrap();
    until("the second stop waits", || {
        lab.log_since(&order[0], "keeper", began).iter().any(|line| line.contains("is not healthy"))
    });
    lab.shell(&order[0], "pkill -TERM -f '^/var/lib/etcd-warden/bin/etcd-warden member'");
    second.wait().unwrap();
    until("the interrupted command is dropped", || lab.journal(&order[0])["step"].is_null());
    assert_eq!(lab.etcds(), etcds);

    lab.do_on(&order[1], &["member", "start"]);
    lab.settle();
    lab.assert_all_run(&flag);
    witness.finish().assert_never_two_down();
}

#[test]
#[ignore = "slow: make soak"]
fn a_cluster_under_nospace_is_fixed_with_repair() {
    let lab = Lab::adopted();
    lab.patch(json!({"args": {"quota-backend-bytes": "96Mi"}}));
    lab.rolls_out();
    let witness = Witness::of_members(&lab);
    let (value, mut count) = ("x".repeat(1 << 20), 0);
    while !printed(&lab.feed(&["etcdctl", "put", &format!("/fill/{count}")], &value))
        .contains("database space exceeded")
    {
        count += 1;
        assert!(count < 500, "the quota was never reached");
    }
    assert_says(&printed(&lab.attempt(&["kubectl", "create", "configmap", "refused"])), &["database space exceeded"]);

    for (index, node) in lab.rollout_order().iter().enumerate() {
        let output = lab.do_on(node, &["repair", "--set", "quota-backend-bytes=1Gi"]);
        assert_eq!(output.contains("NOSPACE stays raised"), index < 2, "{output}");
    }
    assert_eq!(lab.run(&["etcdctl", "alarm", "list"]), "");
    lab.settle();
    witness.finish().assert_never_two_down();
    lab.await_status(&["Note on cp1: `repair` set quota-backend-bytes=1073741824"]);
    lab.patch(json!({"rollout": {"paused": true}}));
    lab.await_status(&["Note on cp2: `repair` set"]);
    lab.do_on("cp2", &["repair", "--forget"]);
    until("cp2 has forgotten", || !lab.ask(&["status"]).contains("Note on cp2"));
    let etcds = lab.etcds();
    lab.patch(json!({"args": {"quota-backend-bytes": "1Gi"}, "rollout": {"paused": null}}));
    lab.rolls_out();
    until("the overrides are forgotten", || !printed(&lab.warden(&["status"])).contains("`repair` set"));

    let deleted: serde_json::Value =
        serde_json::from_str(&lab.run(&["etcdctl", "del", "--prefix", "/fill/", "-w", "json"])).unwrap();
    lab.run(&["etcdctl", "compact", "--physical", &deleted["header"]["revision"].to_string()]);
    for node in lab.nodes() {
        lab.do_on(&node, &["repair", "--defrag"]);
        assert!(fs::metadata(lab.file(&node, "var/lib/etcd/member/snap/db")).unwrap().len() < 48 << 20);
    }
    assert_eq!(lab.etcds(), etcds);
}

#[test]
fn a_full_disk_or_a_torn_journal_leaves_the_member_alone() {
    let lab = Lab::adopted();
    let (etcds, node) = (lab.etcds(), lab.rollout_order().remove(0));
    for (options, cause) in [("size=4k", "No space left"), ("ro", "Read-only file system")] {
        lab.shell(&node, &format!("mount -t tmpfs -o {options} tmpfs /var/lib/etcd-warden"));
        lab.change();
        assert_says(&lab.stops(), &[&node, cause, "the member is left alone"]);
        assert!(lab.warden(&["rollout", "undo"]).status.success());
        lab.rolls_out();
        lab.shell(&node, "umount /var/lib/etcd-warden");
    }

    let path = lab.file(&node, "var/lib/etcd-warden/journal.json");
    let whole = fs::read(&path).unwrap();
    fs::write(&path, &whole[..whole.len() / 2]).unwrap();
    assert!(lab.signal(&node, "-KILL", "keeper"));
    lab.await_status(&[&node, "the journal cannot be read", "move the file away"]);
    assert_says(&printed(&lab.warden_on(&node, &["repair"])), &["the journal cannot be read"]);
    fs::remove_file(&path).unwrap();
    until("the node is adopted afresh", || lab.journal(&node)["member"]["identity"].is_object());
    lab.settle();
    assert_eq!(lab.etcds(), etcds);
}
