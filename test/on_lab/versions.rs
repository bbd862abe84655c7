//! Each release of etcd, Kubernetes and containerd that the docs claim.

use serde_json::json;

use crate::adoption::rolls_in_order;
use crate::on_a_restore::{assert_is_restored, recover_on_cp1};
use crate::support::lab::{self, Lab};
use crate::support::witness::Witness;
use crate::support::{NEXT_ETCD, STOCK_ETCD, assert_no_warning, assert_says, image, printed, until};

/// Defragmentation, replacement, recovery, backup and restore, each under load.
fn day_two(lab: &Lab, version: &str) {
    let (witness, old_ids) = (Witness::of_members(lab), lab.ids());
    lab.fragment(32);
    lab.ask(&["defrag"]);
    assert!(lab.database_sizes().iter().all(|size| *size < 32), "{:?}", lab.database_sizes());
    lab.ask(&["member", "replace", "cp3"]);
    lab.settle();
    assert_eq!(witness.finish_unchecked().lost_writes, [""; 0]);
    assert_eq!(lab.ids().iter().filter(|id| old_ids.contains(id)).count(), 2);

    recover_on_cp1(lab);

    let (witness, old_cluster) = (Witness::of_members(lab), lab.ids()[0].1);
    let before = lab.keys("cp1", "/witness/");
    let backup = lab.ask_json(&["backup", "save"]);
    let (node, name) = (backup["node"].as_str().unwrap(), backup["name"].as_str().unwrap());
    assert_eq!(backup["etcdVersion"], version);
    lab.nodes().iter().for_each(|node| lab.wipe(node));
    drop(witness);
    lab.do_on(node, &["restore", &format!("/var/lib/etcd-warden/backups/{name}"), "--yes"]);
    assert_is_restored(lab, old_cluster);
    for node in lab.nodes() {
        let after = lab.keys(&node, "/witness/");
        assert!(!before.is_empty() && before.iter().all(|key| after.contains(key)));
    }
    lab.assert_all_on(version);
}

/// A request to etcd's v2 API.
pub fn v2(lab: &Lab, method: &str) {
    let pki = |file: &str| lab::dir().join("pki").join(file).display().to_string();
    let (ca, cert, key) = (pki("etcd/ca.crt"), pki("apiserver-etcd-client.crt"), pki("apiserver-etcd-client.key"));
    let url = format!("https://{}/v2/keys/flannel?value=1", lab.socket("cp1", 2379));
    lab.curl(&["--cacert", &ca, "--cert", &cert, "--key", &key, "-X", method, &url]).unwrap();
}

#[test]
#[ignore = "slow: make soak"]
fn a_cluster_goes_from_3_4_to_3_7_and_v2_data_stops_it_before_any_harm() {
    let lab = Lab::up(&["--etcd", "3.4.23"]).adopt();
    ["3.5.37", "3.7.5"].iter().for_each(|version| drop(lab.run(&["load-etcd", version])));
    lab.await_status(&["3.4.23-0 has no tool that can restore"]);
    let witness = Witness::of_members(&lab);
    let on_5 = |count: u32| json!({"image": image("3.5.37"), "args": {"enable-v2": true, "snapshot-count": count}});
    let to_6 = || json!({"image": image(NEXT_ETCD), "args": {"enable-v2": null}});

    rolls_in_order(&lab, || lab.patch(on_5(1_000_000)));
    lab.assert_all_on("3.5.37");
    until("the warning has gone", || !lab.ask(&["status"]).contains("no tool"));
    v2(&lab, "PUT");
    let etcds = lab.etcds();
    lab.patch(to_6());
    assert_says(&lab.stops(), &["PreflightFailed", "the v2 request for /flannel", "snapshot-count"]);
    assert_eq!(lab.etcds(), etcds);

    rolls_in_order(&lab, || lab.patch(on_5(500)));
    let etcds = lab.etcds();
    lab.patch(to_6());
    lab.await_status(&["PreflightFailed", "data of the v2 API, such as /flannel"]);
    assert_eq!(lab.etcds(), etcds);
    v2(&lab, "DELETE");
    until("all three are updated", || lab.status()["updated"] == "3/3");
    lab.settle();
    lab.assert_all_on(NEXT_ETCD);

    rolls_in_order(&lab, || lab.patch(json!({"image": image("3.7.5")})));
    lab.assert_all_on("3.7.5");
    witness.finish().assert_never_two_down();
    day_two(&lab, "3.7.5");
}

#[test]
#[ignore = "slow: make soak"]
fn day_two_works_on_3_6_with_kubelets_that_restart_only_on_failure() {
    let lab = Lab::up(&[]).adopt();
    for node in lab.nodes() {
        lab.set_restart_policy(&node, "on-failure");
        assert_says(&lab.do_on(&node, &["doctor"]), &["Restart=on-failure"]);
    }
    day_two(&lab, STOCK_ETCD);
}

/// After the fourth crash the kubelet waits 40 s, which only its restart cuts short.
fn hold_api_server_back(lab: &Lab, node: &str) {
    let signal = |name: &str| lab.attempt(&["on", node, "pkill", name, "-x", "kube-apiserver"]).status.success();
    for _ in 0..4 {
        until("an API server is killed", || signal("-KILL"));
        until("it has ended", || !signal("-0"));
    }
}

#[test]
#[ignore = "slow: make soak"]
fn a_restore_brings_the_kubelet_back_whatever_its_restart_policy() {
    let lab = Lab::up(&["--nodes", "1"]);
    lab.install();
    lab.apply(json!({"rollout": {"allowDowntime": true}}));
    lab.settle();
    let kubelet = || lab.shell("cp1", "systemctl show -P MainPID kubelet");
    for (policy, finding) in [("on-failure", "with Restart=on-failure"), ("no", "set Restart=always")] {
        lab.set_restart_policy("cp1", policy);
        assert_says(&printed(&lab.warden_on("cp1", &["doctor"])), &[finding]);
        lab.run(&["etcdctl", "put", "/kept", policy]);
        let (name, before) = (lab.ask_json(&["backup", "save"])["name"].take(), kubelet());
        lab.wipe("cp1");
        hold_api_server_back(&lab, "cp1");
        lab.do_on("cp1", &["restore", &format!("/var/lib/etcd-warden/backups/{}", name.as_str().unwrap()), "--yes"]);
        assert_eq!(lab.run(&["etcdctl", "get", "/kept", "--print-value-only"]), policy);
        assert!(![before, "0".into()].contains(&kubelet()), "the kubelet was not restarted, or stayed down");
        lab.await_status(&["Restored"]);
        lab.ask(&["rollout", "resume"]);
        lab.settle();
    }
}

fn adopts_upgrades_and_goes_back(options: &[&str], next: &str, node_says: &str) {
    let lab = Lab::up(options);
    assert_says(&lab.kubectl(&["get", "nodes", "-o", "wide"]), &[node_says]);
    lab.run(&["load-etcd", next]);
    lab.install();
    rolls_in_order(&lab, || lab.apply(json!({})));
    rolls_in_order(&lab, || lab.patch(json!({"image": image(next), "args": {"max-wals": 4}})));
    lab.assert_all_on(next);
    assert_says(&lab.kubeadm_config().to_string(), &["max-wals"]);
    assert_no_warning(&lab.do_on("cp1", &["doctor"]));
    let witness = Witness::of_members(&lab);
    lab.patch(json!({"args": {"log-outputs": crate::support::spec::FATAL_LOG}}));
    assert_says(&lab.stops(), &["RevisionFailed", "back on its last good manifest"]);
    witness.finish().assert_never_two_down();
}

#[test]
#[ignore = "slow: make soak"]
fn kubernetes_1_30_is_adopted_upgraded_and_rolled_back() {
    adopts_upgrades_and_goes_back(&["--kubernetes", "1.30.3"], "3.5.37", "v1.30.3");
}

#[test]
#[ignore = "slow: make soak"]
fn containerd_2_is_adopted_upgraded_and_rolled_back() {
    adopts_upgrades_and_goes_back(&["--containerd", "2"], NEXT_ETCD, "containerd://2.");
}
