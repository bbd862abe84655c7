//! A CA that ends, and a CA that is replaced.

use std::fs;

use k8s_openapi::jiff::Timestamp;
use rcgen::KeyPair;
use serde_json::{Value, json};

use crate::judgement::{ca, write};
use crate::support::lab::{Lab, scratch};
use crate::support::procedures::second_address;
use crate::support::witness::Witness;
use crate::support::{assert_says, printed, until};

const PKI: &str = "/etc/kubernetes/pki";
const ADMIN: &str = "--kubeconfig=/etc/kubernetes/admin.conf";

fn now() -> i64 {
    Timestamp::now().as_second()
}

/// Gives every node the same CA with this end.
fn shorten(lab: &Lab, end: i64) {
    let brief = ca(&KeyPair::from_pem(&lab.pki("cp1", "etcd/ca.key")).unwrap(), end);
    lab.nodes().iter().for_each(|node| write(lab, node, "ca.crt", &brief));
}

/// etcd and the API server read the CA only as they start. The API server gets a new pod, since the kubelet would
/// hold back a second restart in the same one.
fn load_ca(lab: &Lab, node: &str) {
    let new_pod = "cd /etc/kubernetes/manifests && sed 's/^  annotations:$/&\\n    brief: ca/' kube-apiserver.yaml >.new \
        && grep -q brief .new && mv .new kube-apiserver.yaml";
    lab.shell(node, &format!("{new_pod} && pkill -KILL -x 'etcd|kube-apiserver'"));
}

/// Open connections outlive a CA, so all are closed.
fn assert_new_connections_work(lab: &Lab) {
    lab.run(&["etcdctl", "endpoint", "health"]);
    for node in lab.nodes() {
        let closed = lab.shell(&node, "ss -KtnH dport = :2379 or dport = :2380");
        assert_says(&closed, &["127.0.0.1:2379", ":2380"]);
    }
    lab.await_voters();
    lab.settle();
}

fn is_renewed_by_itself(reboot_at: Option<u64>) {
    let lab = Lab::up(&[]);
    lab.install();
    lab.apply(json!({"certificates": {"renew": false}}));
    lab.rolls_out();
    let (end, key) = (now() + 300, lab.pki("cp1", "etcd/ca.key"));
    shorten(&lab, end);
    lab.follow_certificates();
    lab.nodes().iter().for_each(|node| load_ca(&lab, node));
    lab.await_voters();
    lab.settle();
    lab.await_status(&["ca.crt ends at", "`etcd-warden certs renew-ca`"]);

    let witness = Witness::of_members(&lab);
    lab.with_reboot(reboot_at, || {
        // The window is closed for all but a minute of the year.
        lab.patch(json!({"certificates": null, "window": {"schedule": "0 0 29 2 *", "duration": "1m"}}));
        // The API servers restart meanwhile, and a question that reaches such a one fails.
        until("the renewal has ended", || {
            printed(&lab.attempt(&["kubectl", "get", "etcdtasks", "-o", "wide"])).contains("the CA is good until")
        });
    });
    println!("renewed with {} s to spare", end - now());
    assert!(now() < end, "the renewal took until after the CA's end");
    until("the old end has passed", || now() > end + 1);
    witness.finish().assert_never_two_down();
    assert_new_connections_work(&lab);
    assert_eq!(lab.pki("cp2", "etcd/ca.key"), key);
    assert!(!lab.ask(&["status"]).contains("Certificate: "));
}

#[test]
#[ignore = "slow: make soak"]
fn a_ca_that_ends_in_five_minutes_is_renewed_by_itself() {
    is_renewed_by_itself(None);
}

#[test]
#[ignore = "slow: make soak"]
fn a_ca_that_ends_in_five_minutes_is_renewed_by_itself_with_a_reboot() {
    is_renewed_by_itself(Some(2));
}

#[test]
#[ignore = "slow: make soak"]
fn a_ca_that_has_ended_is_mended_from_the_nodes() {
    let lab = Lab::up(&[]).adopt();
    let witness = Witness::of_members(&lab);
    lab.nodes().iter().for_each(|node| drop(lab.run(&["halt", node])));
    shorten(&lab, now() - 3_600);
    lab.nodes().iter().for_each(|node| drop(lab.run(&["boot", node])));
    lab.settle();
    witness.finish();
    assert_says(&lab.do_on("cp2", &["certs", "renew-ca", "--local"]), &["the CA file is renewed"]);
}

fn all_signers(lab: &Lab) -> Vec<Value> {
    lab.ask_json(&["certs", "list"]).as_array().unwrap().iter().map(|node| node["signer"].clone()).collect()
}

/// Whether each member lets in a client with the certificate from before the rotation.
fn takes_old_client(lab: &Lab, trusted: &str) -> Vec<bool> {
    let [ca, cert, key] = ["trusted.crt", "old.crt", "old.key"].map(|name| scratch(name).display().to_string());
    fs::write(&ca, trusted).unwrap();
    let ask = |node: &String| {
        lab.curl(&[
            "--cacert",
            &ca,
            "--cert",
            &cert,
            "--key",
            &key,
            &format!("https://{}/version", lab.socket(node, 2379)),
        ])
    };
    lab.nodes().iter().map(|node| ask(node).is_some()).collect()
}

fn is_rotated(lab: &Lab, reboot_at: Option<u64>, rotate: impl FnOnce() -> String + Send) {
    lab.follow_certificates();
    let backup = lab.ask_json(&["backup", "save"]);
    let keys = || {
        ["etcd/ca", "etcd/server", "etcd/peer", "etcd/healthcheck-client", "apiserver-etcd-client"]
            .map(|stem| lab.pki("cp2", &format!("{stem}.key")))
    };
    let (old_keys, old_signer, old_ca) = (keys(), all_signers(lab).remove(0), lab.pki("cp1", "etcd/ca.crt"));
    for ending in ["crt", "key"] {
        fs::write(scratch(&format!("old.{ending}")), lab.pki("cp1", &format!("apiserver-etcd-client.{ending}")))
            .unwrap();
    }
    lab.shell("cp2", &format!("cp {PKI}/apiserver-etcd-client.crt {PKI}/etcd/monitoring.crt"));

    let witness = Witness::of_members(lab);
    let said = lab.with_reboot(reboot_at, rotate);
    assert_says(&said, &["cp2: /etc/kubernetes/pki/etcd/monitoring.crt is from the old CA"]);
    assert_eq!(takes_old_client(lab, &old_ca), [true; 3]);
    lab.await_status(&["OldCaTrusted"]);
    assert_says(&lab.ask(&["certs", "rotate-ca", "--drop-old", "--yes"]), &["no longer trusted"]);
    lab.settle();
    witness.finish().assert_never_two_down();

    assert_eq!(takes_old_client(lab, &lab.pki("cp1", "etcd/ca.crt")), [false; 3]);
    assert!(keys().iter().zip(&old_keys).all(|(new, old)| new != old));
    let signers = all_signers(lab);
    assert!(signers.iter().all(|signer| *signer == signers[0] && *signer != old_signer), "{signers:?}");
    let stored = lab.kubectl(&["get", "etcdclusters,etcdmembers,etcdtasks", "-o", "yaml"]);
    assert!(!stored.contains("PRIVATE KEY") && lab.shell("cp1", "ls -A /var/lib/etcd-warden/new-ca").is_empty());

    lab.shell("cp3", "kubeadm certs renew etcd-server && kubeadm certs renew apiserver-etcd-client");
    lab.run(&["join", "cp4"]);
    until("the new node is adopted", || lab.status()["updated"] == "4/4");
    lab.settle();
    lab.await_voters();

    // On the node that never had the old CA.
    let (from, name) = (backup["node"].as_str().unwrap(), backup["name"].as_str().unwrap());
    for entry in fs::read_dir(lab.file(from, "var/lib/etcd-warden/backups")).unwrap().flatten() {
        fs::copy(entry.path(), lab.file("cp4", "var/lib").join(entry.file_name())).ok();
    }
    let cluster = lab.ids()[0].1;
    ["cp1", "cp2", "cp3"].iter().for_each(|node| drop(lab.do_on(node, &["member", "stop", "--for-restore"])));
    lab.do_on("cp4", &["restore", &format!("/var/lib/{name}"), "--yes"]);
    lab.await_voters();
    assert_ne!(lab.ids()[0].1, cluster);
}

#[test]
#[ignore = "slow: make soak"]
fn after_a_rotation_the_old_ca_is_refused_and_a_node_joins() {
    let lab = Lab::up(&["--spare", "1"]).adopt();
    lab.shell("cp3", &format!("mv {PKI}/etcd/ca.key {PKI}/away"));
    until("it is reported", || all_signers(&lab)[2].is_null());
    assert_says(&lab.refusal(&["certs", "rotate-ca"]), &["cp3: the key of", "Nothing was changed"]);
    lab.shell("cp3", &format!("mv {PKI}/away {PKI}/etcd/ca.key"));
    until("it is reported", || !all_signers(&lab)[2].is_null());

    let before = lab.pki("cp1", "etcd/ca.crt");
    std::thread::scope(|scope| {
        let command = scope.spawn(|| lab.refusal(&["certs", "rotate-ca"]));
        lab.await_status(&["phase 5 of 6"]);
        assert_says(&lab.ask(&["certs", "rotate-ca", "--cancel"]), &["called off"]);
        command.join().unwrap();
    });
    assert!(lab.nodes().iter().all(|node| lab.pki(node, "etcd/ca.crt") == before));
    is_rotated(&lab, None, || lab.ask(&["certs", "rotate-ca"]));
}

#[test]
#[ignore = "slow: make soak"]
fn after_a_rotation_to_the_users_own_ca_with_a_reboot() {
    let lab = Lab::up(&["--spare", "1"]).adopt();
    let key = KeyPair::generate().unwrap();
    lab.put("cp1", "/var/lib/own.crt", &ca(&key, now() + 999 * 86_400));
    lab.put("cp1", "/var/lib/own.key", &key.serialize_pem());
    let with = |cert: &str, key: &str| {
        printed(&lab.warden_on("cp1", &["certs", "rotate-ca", ADMIN, "--cert", cert, "--key", key]))
    };
    assert_says(&with("/var/lib/own.crt", &format!("{PKI}/etcd/ca.key")), &["is not the key of /var/lib/own.crt"]);
    assert_says(&with(&format!("{PKI}/etcd/peer.crt"), &format!("{PKI}/etcd/peer.key")), &["peer.crt is no CA"]);
    is_rotated(&lab, Some(2), || {
        // This may be the node that is rebooted, and the command with it.
        with("/var/lib/own.crt", "/var/lib/own.key");
        lab.await_status(&["OldCaTrusted"]);
        lab.ask(&["certs", "rotate-ca", "--drop-old", "--dry-run"])
    });
    assert_eq!(lab.pki("cp4", "etcd/ca.key"), key.serialize_pem());
}

#[test]
#[ignore = "slow: make soak"]
fn a_rotation_names_a_client_but_not_a_member_that_dials_from_another_address() {
    let lab = Lab::up(&[]).adopt();
    lab.follow_certificates();
    lab.run(&["addresses", "cp2", "both"]);
    lab.ask(&["member", "move", "cp2", &second_address("cp2")]);
    let witness = Witness::of_members(&lab);
    let said = lab.ask(&["certs", "rotate-ca"]);
    witness.finish();
    let clients: Vec<_> = said.lines().filter_map(|line| line.split_once(": a client at ")).collect();
    assert!(!clients.is_empty() && clients.iter().all(|(_, rest)| *rest == "10.77.0.1 is connected"), "{said}");
}
