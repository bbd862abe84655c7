//! Clusters that need a lab of their own.

use std::fs;

use serde_json::json;

use crate::adoption::rolls_in_order;
use crate::faults::await_phase;
use crate::support::lab::{self, Lab, MANIFEST};
use crate::support::spec::FATAL_LOG;
use crate::support::witness::Witness;
use crate::support::{ROOT, WARDEN, assert_says, image, printed, tool, until};

#[test]
fn bootstrap_manifests_found_a_cluster_and_a_steady_one_never_does() {
    let lab = Lab::up(&["--bare"]);
    let (file, out) = (format!("{ROOT}/examples/cluster.yaml"), lab::scratch("rendered"));
    let render = |extra: &[&str]| {
        lab.run(&[&["inside", WARDEN, "render", "-f", &file, "--out", out.to_str().unwrap()], extra].concat())
    };
    let place = |node: &str| fs::rename(out.join(node).join("etcd.yaml"), lab.file(node, MANIFEST)).unwrap();
    render(&["--bootstrap", "--pki"]);
    // Neither the nodes nor their client keep any of kubeadm's certificates.
    let pki = |node: &str| out.join(node).join("root/etc/kubernetes/pki");
    for name in ["etcd/ca.crt", "apiserver-etcd-client.crt", "apiserver-etcd-client.key"] {
        fs::copy(pki("cp1").join(name), lab::dir().join("pki").join(name)).unwrap();
    }
    for node in ["cp1", "cp2", "cp3"] {
        fs::remove_dir_all(lab.file(node, "etc/kubernetes/pki")).unwrap();
        fs::rename(pki(node), lab.file(node, "etc/kubernetes/pki")).unwrap();
    }
    ["cp1", "cp2", "cp3"].into_iter().for_each(place);
    let endpoints = ["cp1", "cp2", "cp3"].map(|node| format!("https://{}", lab.socket(node, 2379))).join(",");
    until("all three are healthy", || {
        lab.attempt(&["etcdctl", "--endpoints", &endpoints, "endpoint", "health"]).status.success()
    });
    assert_eq!(lab.run(&["etcdctl", "--endpoints", &endpoints, "member", "list"]).matches("started").count(), 3);

    lab.run(&["halt", "cp1"]);
    fs::remove_dir_all(lab.file("cp1", "var/lib/etcd/member")).unwrap();
    render(&[]);
    place("cp1");
    lab.run(&["boot", "cp1"]);
    until("etcd refuses to start", || {
        lab.log("cp1", "etcd").iter().any(|line| line.contains("cannot fetch cluster info"))
    });
    assert!(!lab.file("cp1", "var/lib/etcd/member/wal").exists());
}

#[test]
#[ignore = "slow: make soak"]
fn an_ipv6_cluster_goes_from_3_4_to_3_5_and_the_way_back_is_refused() {
    let lab = Lab::up(&["--ipv6", "--etcd", "3.4.23"]).adopt();
    lab.run(&["load-etcd", "3.5.30"]);
    let began = k8s_openapi::jiff::Timestamp::now();
    rolls_in_order(&lab, || lab.patch(json!({"image": image("3.5.30")})));
    lab.assert_all_on("3.5.30");
    lab.assert_detours_since(began);
    lab.assert_no_call_met_a_stopping_etcd();
    let etcds = lab.etcds();
    assert!(lab.warden(&["rollout", "undo"]).status.success());
    assert_says(&lab.stops(), &["VersionRefused", "etcd has no downgrade to 3.4"]);
    assert_eq!(lab.etcds(), etcds);
}

#[test]
#[ignore = "slow: make soak"]
fn members_with_no_gateway_restart_with_no_failed_write() {
    let lab = Lab::up(&[]);
    lab.install();
    lab.apply(json!({"args": {"enable-grpc-gateway": false}}));
    lab.rolls_out();
    for _ in 0..2 {
        rolls_in_order(&lab, || drop(lab.change()));
    }
    lab.assert_no_call_met_a_stopping_etcd();
}

#[test]
#[ignore = "slow: make soak"]
fn a_single_member_is_rolled_back_with_the_api_down_and_across_a_reboot() {
    let lab = Lab::up(&["--nodes", "1"]);
    lab.install();
    let (original, etcd, witness) = (lab.manifest("cp1"), lab.etcd("cp1"), Witness::of_members(&lab));
    lab.apply(json!({"args": {"log-outputs": FATAL_LOG}}));
    lab.await_status(&["DowntimeNotAllowed", "allowDowntime"]);
    assert_says(&printed(&lab.warden_on("cp1", &["member", "stop"])), &["--allow-downtime"]);
    assert_eq!(lab.etcd("cp1"), etcd);

    let is_undone = |steps: u64| {
        until("the keeper has undone the step", || {
            lab.journal("cp1")["steps"].as_u64() >= Some(steps) && lab.journal("cp1")["step"].is_null()
        });
        assert_eq!(lab.manifest("cp1"), original);
        until("the API is back", || lab.is_api_ready("cp1"));
        lab.await_status(&["RevisionFailed: cp1", FATAL_LOG, "back on its last good manifest"]);
    };
    let steps = lab.journal("cp1")["steps"].as_u64().unwrap();
    lab.patch(json!({"rollout": {"allowDowntime": true}}));
    is_undone(steps + 1);

    assert!(lab.warden(&["rollout", "restart"]).status.success());
    await_phase(&lab, "cp1", "gating");
    lab.run(&["reboot", "cp1"]);
    is_undone(steps + 2);
    witness.finish();
}

#[test]
#[ignore = "slow: make soak"]
fn the_helm_chart_installs_upgrades_and_uninstalls_with_no_restart_of_etcd() {
    let lab = Lab::up(&[]);
    let (program, chart, etcds) = (tool("helm"), format!("{ROOT}/deploy/helm/etcd-warden"), lab.etcds());
    let helm = |args: &[&str]| lab.run(&[&["inside", &program, "-n", "etcd-warden"], args].concat());
    lab.load_image();
    lab.kubectl(&["create", "namespace", "etcd-warden"]);
    helm(&["install", "etcd-warden", &chart, "--take-ownership"]);
    lab.await_pods();
    assert_eq!(lab.etcds(), etcds);
    lab.apply(json!({}));
    lab.rolls_out();

    let etcds = lab.etcds();
    helm(&["upgrade", "etcd-warden", &chart, "--set", "log.format=json"]);
    lab.await_pods();
    until("each keeper is replaced", || {
        lab.nodes()
            .iter()
            .all(|node| lab.attempt(&["on", node, "pgrep", "-f", "^/usr.*keeper.*log-format=json"]).status.success())
    });
    lab.settle();
    let logs: Vec<_> = lab.nodes().iter().flat_map(|node| lab.log(node, "operator")).collect();
    assert!(logs.iter().any(|line| serde_json::from_str::<serde_json::Value>(line).is_ok_and(|entry| entry["message"].is_string())));
    helm(&["uninstall", "etcd-warden", "--wait"]);
    until("the agents are gone", || !lab.kubectl(&["-n", "etcd-warden", "get", "pods"]).contains("agent-"));
    assert_says(&lab.kubectl(&["get", "etcdclusters,etcdmembers"]), &["cluster", "cp3"]);
    assert_eq!(lab.etcds(), etcds);
}
