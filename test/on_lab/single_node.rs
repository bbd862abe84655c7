//! One member, and whether its API server is really ready.

use std::fs;

use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use crate::support::lab::{Lab, MANIFEST, is_hitless};
use crate::support::spec::FATAL_LOG;
use crate::support::witness::Witness;
use crate::support::{STOCK_ETCD, WARDEN, assert_says, printed, until};

const API_SERVER: &str = "etc/kubernetes/manifests/kube-apiserver.yaml";

/// The stock API server with one more flag.
fn write_api_server(lab: &Lab, stock: &str, flag: &str) {
    let draft = lab.file("cp1", "etc/kubernetes/draft.yaml");
    fs::write(&draft, stock.replace("    - kube-apiserver\n", &format!("    - kube-apiserver\n    - {flag}\n")))
        .unwrap();
    fs::rename(draft, lab.file("cp1", API_SERVER)).unwrap();
}

fn run_api_server(lab: &Lab, stock: &str, flag: &str) {
    write_api_server(lab, stock, flag);
    until("it runs", || {
        lab.attempt(&["on", "cp1", "pgrep", "-f", &format!("^kube-apiserver {flag}")]).status.success()
            && lab.is_api_ready("cp1")
    });
}

/// How long the API is away is measured by `make bench`.
#[test]
fn a_restart_and_a_rollback_of_the_only_member_fail_no_write() {
    if !is_hitless() {
        return;
    }
    let lab = Lab::up(&["--nodes", "1"]);
    lab.install();
    let (restarts, witness) = (lab.control_plane_restarts(), Witness::of_members_and_api(&lab));
    lab.apply(json!({"rollout": {"allowDowntime": true}}));
    lab.rolls_out();
    assert_eq!(lab.control_plane_restarts(), restarts);
    lab.patch(json!({"args": {"log-outputs": FATAL_LOG}}));
    lab.await_status(&["RevisionFailed: cp1", "back on its last good manifest"]);
    assert_eq!(witness.finish().api_failures(), []);
    assert!(!lab.has_detour_rule("cp1"));
}

#[test]
#[ignore = "slow: make soak"]
fn a_restore_does_not_succeed_while_the_api_server_cannot_read_secrets() {
    let lab = Lab::up(&["--nodes", "1"]);
    let stock = fs::read_to_string(lab.file("cp1", API_SERVER)).unwrap();
    let provider = json!({"secretbox": {"keys": [{"name": "k", "secret": "A".repeat(43) + "="}]}});
    let resources = json!([{"resources": ["secrets"], "providers": [provider, {"identity": {}}]}]);
    let config =
        json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration", "resources": resources});
    fs::write(lab.file("cp1", "etc/kubernetes/pki/encryption.json"), config.to_string()).unwrap();
    let encrypts = "--encryption-provider-config=/etc/kubernetes/pki/encryption.json";
    run_api_server(&lab, &stock, encrypts);
    lab.install();
    lab.apply(json!({"rollout": {"paused": true}}));
    lab.kubectl(&["create", "secret", "generic", "sealed", "--from-literal=a=b"]);
    let file = format!("/var/lib/etcd-warden/backups/{}", lab.ask_json(&["backup", "save"])["name"].as_str().unwrap());
    lab.kubectl(&["delete", "secret", "sealed"]);
    run_api_server(&lab, &stock, "--v=1");

    let restored = lab.warden_on("cp1", &["restore", &file, "--yes"]);
    assert_eq!(restored.status.code(), Some(1), "{}", printed(&restored));
    assert_says(
        &printed(&restored),
        &["WARNING: the snapshot holds values", "Do not restore again", "encryption file"],
    );
    write_api_server(&lab, &stock, "--encryption-provider-config=/missing");
    until("no API server runs", || !lab.attempt(&["on", "cp1", "pgrep", "-x", "kube-apiserver"]).status.success());
    let again = lab.warden_on("cp1", &["restore", &file, "--yes"]);
    assert_says(&printed(&again), &["error: etcd serves the new cluster, but", "Do not restore again"]);
    run_api_server(&lab, &stock, encrypts);
    assert_says(&lab.do_on("cp1", &["restore", &file, "--yes"]), &["done already", "has read all"]);
    lab.kubectl(&["get", "secret", "sealed"]);
}

#[test]
#[ignore = "slow: make soak"]
fn an_api_server_that_refuses_strangers_is_not_taken_for_ready() {
    let lab = Lab::up(&["--nodes", "1"]);
    run_api_server(&lab, &fs::read_to_string(lab.file("cp1", API_SERVER)).unwrap(), "--anonymous-auth=false");
    let doctor = || printed(&lab.attempt(&["on", "cp1", WARDEN, "doctor"]));
    until("it is ready", || doctor().contains("it is ready"));
    lab.shell("cp1", "pkill -STOP -x etcd");
    until("it is not", || !lab.is_api_ready("cp1"));
    assert_says(&doctor(), &["it is not ready"]);
}

fn restarts_with_no_failed_write(nodes: &str, version: &str, args: serde_json::Value) {
    let lab = Lab::up(&["--nodes", nodes, "--etcd", version]);
    lab.install();
    let (restarts, witness) = (lab.control_plane_restarts(), Witness::of_members_and_api(&lab));
    lab.apply(json!({"args": args, "rollout": {"allowDowntime": true}}));
    lab.rolls_out();
    for _ in 0..5 {
        lab.change();
        lab.rolls_out();
    }
    assert_eq!(witness.finish().api_failures(), []);
    assert_eq!(lab.control_plane_restarts(), restarts);
    lab.assert_no_call_met_a_stopping_etcd();
}

#[test]
#[ignore = "slow: make soak"]
fn an_etcd_that_stops_abruptly_as_it_is_old_fails_no_write() {
    restarts_with_no_failed_write("1", "3.4.23", json!({}));
}

#[test]
#[ignore = "slow: make soak"]
fn an_etcd_that_stops_abruptly_as_it_has_no_gateway_fails_no_write() {
    restarts_with_no_failed_write("1", STOCK_ETCD, json!({"enable-grpc-gateway": false}));
}

#[test]
#[ignore = "slow: make soak"]
fn an_etcd_that_stops_abruptly_as_one_of_two_fails_no_write() {
    restarts_with_no_failed_write("2", "3.5.16", json!({}));
}

#[test]
#[ignore = "slow: make soak"]
fn an_etcd_that_stops_abruptly_serves_on_while_its_manifest_cannot_be_removed() {
    let lab = Lab::up(&["--nodes", "1", "--etcd", "3.5.16"]);
    lab.install();
    lab.apply(json!({"rollout": {"allowDowntime": true}}));
    lab.rolls_out();
    lab.lock_manifest("cp1");
    let (etcd, since, witness) = (lab.etcd("cp1"), Timestamp::now(), Witness::of_members_and_api(&lab));
    let count = |part: &str| lab.log_since("cp1", "keeper", since).iter().filter(|line| line.contains(part)).count();
    lab.change();
    until("the keeper has tried three times", || count("retiring") >= 3);
    until("it has given up its claim", || lab.journal("cp1").to_string().contains(r#""phase":"waiting""#));
    lab.await_status(&["cannot remove", MANIFEST]);
    lab.kubectl(&["create", "configmap", "meanwhile", "--request-timeout=5s"]);
    assert_eq!((lab.etcd("cp1"), count(": ended")), (etcd, 0));
    lab.unlock_manifest("cp1");
    lab.rolls_out();
    assert_eq!(witness.finish().api_failures(), []);
}

/// Dials etcd from a fixed port. Once that connection is closed it dials again from the same, and says who has accepted.
const DIALS_TWICE: &str = r#"
import socket, subprocess
dial = lambda: socket.create_connection(("127.0.0.1", 2379), source_address=("127.0.0.1", 23456))
with dial() as first:
    try: first.recv(1)
    except OSError: pass
with dial():
    print(subprocess.check_output("ss -Htn state established dport = :23456", shell=True, text=True))
"#;

#[test]
#[ignore = "slow: make soak"]
fn a_client_that_dials_again_from_the_same_port_takes_the_detour() {
    let lab = Lab::up(&["--nodes", "1", "--etcd", "3.5.16"]);
    lab.install();
    let client = lab.command(&["on", "cp1", "python3", "-c", DIALS_TWICE]).spawn().unwrap();
    until("it has dialled", || lab.shell("cp1", "ss -Htn state established").contains(":23456"));
    lab.apply(json!({"rollout": {"allowDowntime": true}}));
    lab.rolls_out();
    let accepted = printed(&client.wait_with_output().unwrap());
    assert!(accepted.contains(":23456") && !accepted.contains(":2379"), "{accepted}");
}
