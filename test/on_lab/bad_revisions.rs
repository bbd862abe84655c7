//! Revisions that pass preflight and fail on the node.

use serde_json::{Value, json};

use crate::support::lab::Lab;
use crate::support::witness::Witness;
use crate::support::{assert_says, printed};

/// Rolls a bad change, and checks that it reaches the first member only, is undone, and that `undo` restarts nothing.
#[track_caller]
fn is_undone(lab: &Lab, change: impl FnOnce(&str) -> Value, phrases: &[&str]) {
    let (first, etcds, witness) = (lab.rollout_order().remove(0), lab.etcds(), Witness::of_members(lab));
    let good = lab.status()["currentRevision"].to_string();
    let (manifest, command) = (lab.manifest(&first), lab.etcd_command(&first));
    lab.patch(change(&first));
    let verdict = lab.stops();
    assert_says(&verdict, &[&format!("RevisionFailed: {first}"), "back on its last good manifest"]);
    assert_says(&verdict, phrases);
    assert_eq!((lab.manifest(&first), lab.etcd_command(&first)), (manifest, command));
    assert!(!lab.has_detour_rule(&first));
    assert_eq!(
        lab.kubectl(&[
            "get",
            "etcdcluster",
            "cluster",
            "-o",
            r#"jsonpath={.status.conditions[?(@.type=="Degraded")].status}"#
        ]),
        "True"
    );

    let after = lab.etcds();
    assert_eq!(after.keys().filter(|node| after[*node] != etcds[*node]).collect::<Vec<_>>(), [&first]);
    assert_says(
        &printed(&lab.warden(&["rollout", "undo", "--to-revision", &good])),
        &["commit this", "kind: EtcdCluster"],
    );
    lab.settle();
    assert_eq!(lab.etcds(), after);
    assert!(witness.finish().outages().iter().all(|node| *node == first));
}

#[test]
fn a_revision_that_crashes_reaches_one_member_and_is_undone() {
    is_undone(
        &Lab::adopted(),
        |_| json!({"args": {"cipher-suites": "NOPE"}}),
        &["etcd exited", "cipher suite", "NOPE"],
    );
}

#[test]
fn a_revision_that_the_api_server_cannot_use_fails_on_the_first_node() {
    let lab = Lab::adopted();
    let without_loopback = |node: &String| json!({"name": node, "args": {"listen-client-urls": format!("https://{}", lab.socket(node, 2379))}});
    let nodes: Vec<_> = lab.nodes().iter().map(without_loopback).collect();
    // The plain path needs most of a minute to start any pod.
    let deadline = if crate::support::lab::is_hitless() { 20 } else { 120 };
    is_undone(
        &lab,
        |_| json!({"nodes": nodes, "rollout": {"deadlineSeconds": deadline}}),
        &["did not pass the gate", "API server"],
    );
    lab.patch(json!({"rollout": {"deadlineSeconds": null}}));
}
