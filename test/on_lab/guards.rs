//! One disruption budget for drains, reboots and rollouts.

use std::time::Duration;

use serde_json::{Value, json};

use crate::faults::await_phase;
use crate::support::budget::{await_open_budget, lose_a_node, may_evict};
use crate::support::lab::Lab;
use crate::support::witness::Witness;
use crate::support::{assert_says, printed, until};

fn guards(lab: &Lab) -> String {
    lab.kubectl(&["-n", "etcd-warden", "get", "pods,pdb", "-o", "name"])
        .lines()
        .filter(|name| name.contains("guard"))
        .collect::<Vec<_>>()
        .join(" ")
}

fn drain(lab: &Lab, node: &str, timeout: &str) -> Result<(), String> {
    let output = lab.attempt(&["kubectl", "drain", node, "--ignore-daemonsets", "--timeout", timeout]);
    if output.status.success() { Ok(()) } else { Err(printed(&output)) }
}

#[test]
fn a_drained_node_holds_the_budget_and_so_does_a_step() {
    let lab = Lab::adopted();
    await_open_budget(&lab);
    let (order, etcds, witness) = (lab.rollout_order(), lab.etcds(), Witness::of_members(&lab));
    let (leader, other) = (&order[2], &order[0]);
    // Raft may drop a write while leadership moves, so the evictions come after that.
    lab.kubectl(&["cordon", leader]);
    until("leadership has left the cordoned node", || lab.leader() != *leader);
    drain(&lab, leader, "2m").unwrap();
    assert_says(&drain(&lab, other, "2s").unwrap_err(), &["would violate the pod's disruption budget"]);
    lab.kubectl(&["uncordon", other]);

    let flag = lab.change();
    lab.await_status(&[&format!("BudgetHeld: {leader} holds the disruption budget: it is cordoned")]);
    assert_says(&lab.etcd_command(leader), &[&flag]);
    assert_eq!(
        lab.nodes().into_iter().filter(|node| lab.etcd(node) != etcds[node]).collect::<Vec<_>>(),
        [leader.as_str()]
    );

    let next = lab.rollout_order().into_iter().find(|node| node != leader).unwrap();
    lab.kubectl(&["uncordon", leader]);
    await_phase(&lab, &next, "claimed");
    while !lab.journal(&next)["step"].is_null() {
        let is_allowed = may_evict(&lab, leader, leader);
        assert!(!is_allowed || lab.journal(&next)["step"].is_null(), "the budget had room during a step");
    }
    lab.settle();
    lab.assert_all_run(&flag);
    witness.finish().assert_never_two_down();

    lab.patch(json!({"guard": {"enabled": false}}));
    until("the guards are gone", || guards(&lab).is_empty());
    lab.patch(json!({"guard": null}));
    await_open_budget(&lab);
}

#[test]
#[ignore = "slow: make soak"]
fn a_dead_node_closes_the_budget_while_its_guard_still_looks_ready() {
    let lab = Lab::adopted();
    lab.await_pods();
    await_open_budget(&lab);
    let (dead, other, _) = lose_a_node(&lab);
    let server = format!("https://{}", lab.socket(&other, 6443));
    let readiness = r#"jsonpath={.status.conditions[?(@.type=="Ready")].status}"#;
    assert_eq!(
        lab.kubectl(&["-s", &server, "-n", "etcd-warden", "get", "pod", &format!("guard-{dead}"), "-o", readiness]),
        "True"
    );
    lab.run(&["boot", &dead]);
    lab.settle();
    await_open_budget(&lab);
}

/// `ROUNDS=20` in the soak.
#[test]
#[ignore = "slow: make soak"]
fn drains_and_reboots_that_race_with_rollouts_never_have_two_members_down() {
    let lab = Lab::adopted();
    let rounds = std::env::var("ROUNDS").map_or(2, |rounds| rounds.parse().unwrap());
    let witness = Witness::of_members(&lab);
    for round in 0..rounds {
        let node = &lab.nodes()[round % 3];
        let flag = lab.change();
        // Each round meets the rollout at another point. This staggers the two; it waits for nothing.
        std::thread::sleep(Duration::from_millis(round as u64 * 2_700 % 19_000));
        drain(&lab, node, "7m").unwrap();
        lab.run(&["reboot", node]);
        until("the node is back", || lab.is_api_ready(node));
        // This node holds the budget, so its own step may begin now.
        let calm = format!("--server=https://{}", lab.socket(&lab.nodes()[(round + 1) % 3], 6443));
        lab.kubectl(&[&calm, "uncordon", node]);
        lab.settle();
        lab.assert_all_run(&flag);
    }
    witness.finish().assert_never_two_down();
}

#[test]
fn with_drain_the_order_is_cordon_evictions_manifest_gate_uncordon() {
    let mut lab = Lab::adopted();
    // An entry that an earlier test has left would make the change below restart a second member.
    lab.patch(json!({"nodes": null}));
    lab.settle();
    let order = lab.rollout_order();
    let node = order[0].clone();
    lab.use_api_of(&order[1]);
    let pod = json!({"metadata": {"labels": {"app": "tenant"}}, "spec": {
        "nodeSelector": {"kubernetes.io/hostname": node}, "hostNetwork": true,
        "containers": [{"name": "app", "image": "registry.k8s.io/pause:3.10.1"}],
    }});
    let (name, selector) = (json!({"name": "tenant"}), json!({"matchLabels": {"app": "tenant"}}));
    let items = json!([
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": name, "spec": {"selector": selector, "template": pod}},
        {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": name, "spec": {"selector": selector, "minAvailable": 1}},
    ]);
    assert!(
        lab.feed(
            &["kubectl", "apply", "-f", "-"],
            &json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()
        )
        .status
        .success()
    );
    lab.kubectl(&["rollout", "status", "deployment/tenant", "--timeout=5m"]);
    let is_cordoned = || lab.kubectl(&["get", "node", &node, "-o", "jsonpath={.spec.unschedulable}"]) == "true";
    let change = |wals: u32, timeout: u32| {
        lab.patch(json!({"rollout": {"drain": true, "drainTimeoutSeconds": timeout}, "nodes": [{"name": node, "args": {"max-wals": wals}}]}));
    };

    let etcds = lab.etcds();
    change(8, 5);
    assert_says(&lab.stops(), &["the drain did not finish in 5 s", "default/tenant-", "its disruption budget refuses"]);
    until("the node is uncordoned", || !is_cordoned());
    assert_eq!(lab.etcds(), etcds);

    // Each look is taken in the reverse of the expected order, so a later event is never seen without the earlier ones.
    lab.kubectl(&["delete", "pdb", "tenant"]);
    let tenant =
        lab.kubectl(&["get", "pods", "-l", "app=tenant", "--field-selector=status.phase=Running", "-o", "name"]);
    let (manifest, mut seen) = (lab.manifest(&node), Vec::new());
    change(9, 300);
    until("the step is over", || {
        let has_passed = || lab.journal(&node)["member"]["good"]["text"].as_str().unwrap().contains("--max-wals=9");
        let was_uncordoned = seen.contains(&"cordon") && !is_cordoned();
        let looks = [
            ("uncordon", was_uncordoned),
            ("gate", has_passed()),
            ("manifest", lab.manifest(&node) != manifest),
            ("evictions", lab.kubectl(&["get", &tenant, "--ignore-not-found"]).is_empty()),
            ("cordon", was_uncordoned || is_cordoned()),
        ];
        for (event, _) in looks.into_iter().rev().filter(|(_, has_happened)| *has_happened) {
            seen.extend((!seen.contains(&event)).then_some(event));
        }
        was_uncordoned
    });
    assert_eq!(seen, ["cordon", "evictions", "manifest", "gate", "uncordon"]);
    lab.kubectl(&["delete", "deployment", "tenant"]);
    lab.patch(json!({"rollout": {"drain": null}}));
}

#[test]
fn an_agent_can_write_only_its_own_report() {
    let lab = Lab::adopted();
    let pods = [
        "-n",
        "etcd-warden",
        "get",
        "pods",
        "-l",
        "app.kubernetes.io/component=agent",
        "--field-selector=spec.nodeName=cp1",
    ];
    let pod = lab.kubectl(&[&pods[..], &["-o", "jsonpath={.items[0].metadata.name}"]].concat());
    let token = lab.kubectl(&[
        "-n",
        "etcd-warden",
        "create",
        "token",
        "agent",
        "--bound-object-kind=Pod",
        "--bound-object-name",
        &pod,
    ]);
    let (server, ca) = (format!("https://{}", lab.socket("cp1", 6443)), crate::support::lab::dir().join("pki/ca.crt"));
    let write = |object: &str, subresource: &str| {
        let path = format!("/apis/etcd-warden.io/v1alpha1/{object}");
        let body: Value = serde_json::from_str(&lab.kubectl(&["get", "--raw", &path])).unwrap();
        let as_agent = [
            "kubectl",
            "--kubeconfig=/dev/null",
            "-s",
            &server,
            "--certificate-authority",
            ca.to_str().unwrap(),
            "--token",
            &token,
        ];
        let path = format!("{path}{subresource}?dryRun=All");
        printed(&lab.feed(
            &[&as_agent[..], &["replace", "--raw", &path, "-f", "-", "--validate=false"]].concat(),
            &body.to_string(),
        ))
    };
    assert_says(&write("etcdmembers/cp1", "/status"), &[r#""kind":"EtcdMember""#]);
    assert_says(&write("etcdmembers/cp2", "/status"), &["an agent may write only its own node's report"]);
    for (object, subresource) in
        [("etcdmembers/cp1", ""), ("etcdclusters/cluster", ""), ("etcdclusters/cluster", "/status")]
    {
        assert_says(&write(object, subresource), &["cannot update resource"]);
    }
}
