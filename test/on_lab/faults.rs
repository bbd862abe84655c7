//! Kills, reboots and partitions in mid-rollout.

use std::fs;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use crate::support::lab::{Lab, MANIFEST, is_hitless};
use crate::support::witness::Witness;
use crate::support::{assert_says, poll, until};

const PHASES: [&str; 4] = ["waiting", "claimed", "retiring", "gating"];

/// The plain path has no moment without a manifest.
fn phases() -> Vec<&'static str> {
    PHASES.into_iter().filter(|phase| is_hitless() || *phase != "retiring").collect()
}

/// Returns as a node's step reaches a phase. Some last a few milliseconds, so a later one counts too.
#[track_caller]
pub fn await_phase(lab: &Lab, node: &str, phase: &str) {
    let rank = |phase: &str| PHASES.iter().position(|known| *known == phase);
    let reached = || lab.journal(node)["step"]["phase"].as_str().filter(|now| rank(now) >= rank(phase)).map(drop);
    poll(&format!("{node} is {phase}"), Duration::from_millis(1), reached);
}

/// The next node to begin a step for `flag`.
fn next_in_step(lab: &Lab, nodes: &[String], flag: &str) -> String {
    let is_in_step = |node: &&String| {
        lab.journal(node)["step"]["work"]["install"]["text"].as_str().is_some_and(|text| text.contains(flag))
    };
    poll("a step begins", Duration::from_millis(1), || nodes.iter().find(is_in_step).cloned())
}

/// Rolls revisions until each fault has struck one step, and checks that each rollout ends as an undisturbed one does.
fn strike_steps<F>(
    lab: &Lab,
    faults: &[(&str, F)],
    strike: impl Fn(&str, &F),
    check: impl Fn(crate::support::witness::Testimony),
) {
    for round in faults.chunks(3) {
        let (mut nodes, witness) = (lab.nodes(), Witness::of_members(lab));
        let flag = lab.change();
        for (phase, fault) in round {
            let node = next_in_step(lab, &nodes, &flag);
            await_phase(lab, &node, phase);
            strike(&node, fault);
            nodes.retain(|other| *other != node);
        }
        lab.settle();
        lab.assert_all_run(&flag);
        check(witness.finish());
    }
}

#[test]
#[ignore = "slow: make soak"]
fn kill_9_of_each_program_in_each_phase_changes_nothing() {
    let lab = Lab::adopted();
    let mut programs = ["keeper", "agent", "operator"];
    for phase in phases() {
        let nodes = lab.nodes();
        let kill = |node: &str, program: &&str| {
            let victims = nodes.iter().filter(|other| *program == "operator" || *other == node);
            assert!(victims.filter(|node| lab.signal(node, "-KILL", program)).count() > 0);
        };
        strike_steps(&lab, &programs.map(|program| (phase, program)), kill, |testimony| {
            testimony.assert_never_two_down();
            assert_eq!(
                testimony.outages().len(),
                3,
                "in {phase}, each member restarts once: {:?}",
                testimony.outages()
            );
        });
        // New pods have no crash back-off.
        lab.kubectl(&["-n", "etcd-warden", "delete", "pods", "-l", "app.kubernetes.io/component in (operator,agent)"]);
        lab.await_pods();
        programs.rotate_left(1);
    }
}

#[test]
#[ignore = "slow: make soak"]
fn a_reboot_in_each_phase_leaves_a_healthy_member_and_no_rule() {
    let lab = Lab::adopted();
    let faults: Vec<_> = phases().into_iter().map(|phase| (phase, ())).collect();
    strike_steps(
        &lab,
        &faults,
        |node, ()| drop(lab.run(&["reboot", node])),
        |testimony| testimony.assert_never_two_down(),
    );
}

#[test]
#[ignore = "slow: make soak"]
fn a_kubelet_that_hangs_on_mirror_pods_does_not_fail_a_plain_step() {
    let mut lab = Lab::adopted();
    lab.keep_to_itself();
    let order = lab.rollout_order();
    let node = &order[0];
    lab.use_api_of(&order[1]);
    // Ten calls of 34 s outlast the step's deadline.
    for number in 0..10 {
        let pod = json!({"apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": format!("extra-{number}"), "namespace": "default"},
            "spec": {"hostNetwork": true, "containers": [{"name": "app", "image": "registry.k8s.io/pause:3.10.1"}]},
        });
        lab.put(node, &format!("/etc/kubernetes/manifests/extra-{number}.yaml"), &pod.to_string());
    }
    until("they run", || lab.kubectl(&["get", "pods", "-n", "default"]).matches("Running").count() == 10);

    let began = Timestamp::now();
    lab.patch(json!({"rollout": {"hitless": false}, "nodes": [{"name": node, "args": {"max-wals": 17}}]}));
    await_phase(&lab, node, "gating");
    lab.shell(node, "rm /etc/kubernetes/manifests/extra-*.yaml");
    lab.rolls_out();
    assert_says(&lab.etcd_command(node), &["--max-wals=17"]);
    assert_says(&lab.log_since(node, "keeper", began).join("\n"), &["restarting the kubelet", "ends_api_server=true"]);
}

#[test]
#[ignore = "slow: make soak"]
fn a_partitioned_or_dead_follower_halts_the_rollout_until_it_is_back() {
    let lab = Lab::adopted();
    let (order, etcds, witness) = (lab.rollout_order(), lab.etcds(), Witness::of_members(&lab));
    let (began, flag) = (Timestamp::now(), lab.change());
    until("the first member settles", || {
        lab.log_since(&order[0], "keeper", began).iter().any(|line| line.contains("minReadySeconds"))
    });
    lab.run(&["partition", &order[1]]);
    until("the first member has passed", || lab.journal(&order[0])["step"].is_null());
    lab.await_status(&["Unknown", &order[1], "check the machine"]);
    let first = lab.etcd(&order[0]);
    assert_eq!(lab.etcd(&order[2]), etcds[&order[2]]);

    lab.run(&["halt", &order[1]]);
    lab.run(&["heal", &order[1]]);
    assert_eq!((lab.etcd(&order[0]), &lab.etcd(&order[2])), (first, &etcds[&order[2]]));
    lab.run(&["boot", &order[1]]);
    lab.settle();
    lab.assert_all_run(&flag);
    witness.finish();
}

#[test]
#[ignore = "slow: make soak"]
fn a_real_410_after_compaction_is_survived() {
    // On a shared lab, the API servers' back-offs could outlast the time until a sweep.
    let lab = Lab::up(&[]).adopt();
    // A write or a sweep may make a program list again before its watch is refused. A new standby has neither to do.
    let no_probe = json!([{"op": "remove", "path": "/spec/template/spec/containers/0/livenessProbe"}]).to_string();
    lab.kubectl(&["-n", "etcd-warden", "patch", "deployment/operator", "--type=json", "-p", &no_probe]);
    lab.await_pods();
    let standby = poll("a new operator holds the Lease", Duration::from_millis(200), || {
        let selector = format!("--field-selector=metadata.name!={}", lab.lease_holder());
        let operators = ["-n", "etcd-warden", "get", "pods", "-l", "app.kubernetes.io/component=operator", &selector];
        let nodes = lab.kubectl(&[&operators[..], &["-o", "jsonpath={.items[*].spec.nodeName}"]].concat());
        Some(nodes).filter(|nodes| !nodes.contains(' '))
    });
    lab.settle();
    let node = lab.rollout_order().remove(0);
    assert!(lab.signal(&node, "-STOP", "agent") && lab.signal(&standby, "-STOP", "operator"));
    let began = Timestamp::now();
    // The restarts can outlast the agent's Lease, and the status then says only that it is silent.
    lab.patch(json!({"nodes": [{"name": node, "args": {"max-wals": 6}}]}));
    lab.await_status(&[&format!("{node}: waiting for preflight to start")]);
    // A restarted API server has no history, and etcd none after the compaction.
    for node in lab.nodes() {
        let old = lab.shell(&node, "pgrep -x kube-apiserver");
        lab.shell(&node, &format!("kill -KILL {old}"));
        until("the API server is back", || lab.is_api_ready(&node));
        // It fills a custom resource's cache at the first request, and until then answers a watch with 429.
        let server = format!("--server=https://{}", lab.socket(&node, 6443));
        let watch = "/apis/etcd-warden.io/v1alpha1/etcdmembers?watch=1&timeoutSeconds=1&resourceVersion=0";
        until("it serves watches", || lab.attempt(&["kubectl", &server, "get", "--raw", watch]).status.success());
    }
    let put: serde_json::Value =
        serde_json::from_str(&lab.run(&["etcdctl", "put", "/compact", "x", "-w", "json"])).unwrap();
    lab.run(&["etcdctl", "compact", &put["header"]["revision"].to_string()]);
    lab.patch(json!({"nodes": [{"name": node, "args": {"max-wals": 7}}]}));
    assert!(lab.signal(&node, "-CONT", "agent") && lab.signal(&standby, "-CONT", "operator"));
    lab.rolls_out();
    assert_says(&lab.etcd_command(&node), &["--max-wals=7"]);
    until("a watch is refused", || lab.log_since(&standby, "operator", began).join("\n").contains("410 Gone"));
}

#[test]
#[ignore = "slow: make soak"]
fn an_edit_made_while_the_operator_was_off_is_reverted_and_kept() {
    let lab = Lab::adopted();
    let (node, witness) = (lab.rollout_order().remove(0), Witness::of_members(&lab));
    let scale =
        |replicas: &str| lab.kubectl(&["-n", "etcd-warden", "scale", "deployment/operator", "--replicas", replicas]);
    lab.patch(json!({"driftPolicy": "Report"}));
    scale("0");
    lab.kubectl(&["-n", "etcd-warden", "wait", "--for=delete", "pods", "-l", "app.kubernetes.io/component=operator"]);
    let good = lab.manifest(&node);
    let edited = good.replace("    - \"etcd\"\n", "    - \"etcd\"\n    - --max-snapshots=9\n");
    lab.run(&["halt", &node]);
    fs::write(lab.file(&node, MANIFEST), &edited).unwrap();
    lab.run(&["boot", &node]);
    until("the edit runs", || lab.etcd_command(&node).contains("--max-snapshots=9") && lab.is_api_ready(&node));

    scale("2");
    lab.await_status(&[&format!("Drifted: {node}")]);
    assert_eq!(lab.manifest(&node), edited);
    lab.patch(json!({"driftPolicy": null}));
    lab.settle();
    assert_eq!(lab.manifest(&node), good);
    assert!(!lab.etcd_command(&node).contains("--max-snapshots=9"));
    let mut aside = fs::read_dir(lab.file(&node, "var/lib/etcd-warden/aside")).unwrap();
    assert!(aside.any(|file| fs::read_to_string(file.unwrap().path()).unwrap() == edited));

    let command = lab.etcd_command(&node);
    fs::remove_file(lab.file(&node, MANIFEST)).unwrap();
    until("the missing manifest is put back", || lab.manifest(&node) == good && lab.journal(&node)["step"].is_null());
    lab.settle();
    assert_eq!(lab.etcd_command(&node), command);
    witness.finish().assert_never_two_down();
}
