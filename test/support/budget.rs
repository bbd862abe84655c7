//! The disruption budget, as an outsider sees it.

use std::time::{Duration, Instant};

use serde_json::json;

use super::lab::Lab;
use super::{printed, until};

/// Asks the Eviction API what it would do, and changes nothing.
pub fn may_evict(lab: &Lab, node: &str, through: &str) -> bool {
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": format!("guard-{node}")}, "deleteOptions": {"dryRun": ["All"]}});
    let (server, path) = (
        format!("https://{}", lab.socket(through, 6443)),
        format!("/api/v1/namespaces/etcd-warden/pods/guard-{node}/eviction"),
    );
    let output = lab.feed(&["kubectl", "-s", &server, "create", "--raw", &path, "-f", "-"], &eviction.to_string());
    assert!(output.status.success() || printed(&output).contains("disruption budget"), "{}", printed(&output));
    output.status.success()
}

pub fn await_open_budget(lab: &Lab) {
    let allowed = [
        "kubectl",
        "-n",
        "etcd-warden",
        "get",
        "pdb",
        "guards",
        "-o",
        "jsonpath={.status.currentHealthy} {.status.disruptionsAllowed}",
    ];
    until("the budget has room", || printed(&lab.attempt(&allowed)) == "3 1");
}

/// Cuts a node's power. Returns that node, another, and how long it took until the other could not be drained.
pub fn lose_a_node(lab: &Lab) -> (String, String, Duration) {
    // The worst node to lose is that of the operator which holds the Lease.
    let holder = lab.lease_holder();
    let dead = lab.kubectl(&["-n", "etcd-warden", "get", "pod", &holder, "-o", "jsonpath={.spec.nodeName}"]);
    let other = lab.nodes().into_iter().find(|node| *node != dead).unwrap();
    assert!(may_evict(lab, &other, &other));
    let died = Instant::now();
    lab.run(&["halt", &dead]);
    until("the budget is closed", || !may_evict(lab, &other, &other));
    (dead, other, died.elapsed())
}
