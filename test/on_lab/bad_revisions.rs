//! Revisions that preflight or the gate stops.

use serde_json::{Value, json};

use crate::support::lab::Lab;
use crate::support::spec::FATAL_LOG;
use crate::support::witness::Witness;
use crate::support::{Server, assert_says, printed, until};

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
        |_| json!({"args": {"log-outputs": FATAL_LOG}}),
        &["etcd exited with code 1", FATAL_LOG],
    );
}

fn without_loopback(lab: &Lab) -> Value {
    let entry = |node: &String| json!({"name": node, "args": {"listen-client-urls": format!("https://{}", lab.socket(node, 2379))}});
    json!({"nodes": lab.nodes().iter().map(entry).collect::<Vec<_>>()})
}

#[test]
fn a_revision_that_the_api_server_cannot_use_fails_on_the_first_node() {
    let lab = Lab::adopted();
    is_undone(&lab, |_| without_loopback(&lab), &["did not pass the gate", "https://127.0.0.1:2379", "API server"]);
}

#[test]
#[ignore = "slow: make soak"]
fn it_fails_there_too_while_that_api_server_is_down() {
    let mut lab = Lab::adopted();
    let (order, etcds, witness) = (lab.rollout_order(), lab.etcds(), Witness::of_members(&lab));
    let (first, good) = (&order[0], lab.manifest(&order[0]));
    lab.use_api_of(&order[2]);
    lab.shell(first, "mv /etc/kubernetes/manifests/kube-apiserver.yaml /etc/kubernetes; pkill -KILL -x kube-apiserver");
    lab.patch(without_loopback(&lab));
    lab.await_status(&[
        &format!("RevisionFailed: {first}"),
        "https://127.0.0.1:2379",
        "back on its last good manifest",
    ]);
    assert_eq!(lab.manifest(first), good);
    assert!(order[1..].iter().all(|node| lab.etcd(node) == etcds[node]));
    lab.patch(json!({"nodes": null}));
    lab.shell(first, "mv /etc/kubernetes/kube-apiserver.yaml /etc/kubernetes/manifests");
    lab.settle();
    witness.finish().assert_never_two_down();
}

#[test]
#[ignore = "slow: make soak"]
fn a_url_at_which_the_peers_do_not_reach_the_member_fails_its_gate() {
    let lab = Lab::adopted();
    let advertising =
        |node: &str, url: String| json!({"nodes": [{"name": node, "args": {"advertise-client-urls": url}}]});
    is_undone(
        &lab,
        |node| advertising(node, format!("https://{}", lab.socket(node, 2479))),
        &["does not answer at", ":2479"],
    );
    is_undone(&lab, |node| advertising(node, "https://127.0.0.1:2379".into()), &["cannot reach this one at"]);
}

#[test]
fn what_etcd_would_refuse_at_start_touches_no_member() {
    let lab = Lab::adopted();
    let (etcds, spec, witness) = (lab.etcds(), lab.spec(), Witness::of_members(&lab));
    let one_url = format!("https://{}", lab.socket("cp1", 2379));
    for (change, phrases) in [
        (json!({"args": {"auth-token": "NOPE"}}), ["PreflightFailed", "does not start with these settings"]),
        (json!({"args": {"log-outputs": "/nowhere/etcd.log"}}), ["PreflightFailed", "no folder /nowhere"]),
        (
            json!({"args": {"cert-file": "/etc/kubernetes/pki/etcd/ca.crt"}}),
            ["PreflightFailed", "private key does not match"],
        ),
        (
            json!({"resources": {"limits": {"memory": "16Mi"}, "requests": {"memory": "16Mi"}}}),
            ["PreflightFailed", "has needed"],
        ),
        (json!({"args": {"cipher-suites": "NOPE"}}), ["InvalidSpec", "NOPE"]),
        (json!({"args": {"max-request-bytes": 2048}}), ["InvalidSpec", "max-request-bytes"]),
        (json!({"args": {"advertise-client-urls": one_url}}), ["InvalidSpec", "advertise-client-urls"]),
    ] {
        lab.patch(change);
        assert_says(&lab.stops(), &phrases);
        lab.replace_spec(&spec);
    }
    assert_says(&printed(&lab.warden_on("cp1", &["repair", "--set", "max-request-bytes=2048"])), &["at least 1572864"]);
    lab.settle();
    assert_eq!(lab.etcds(), etcds);
    assert_eq!(witness.finish().outages(), [""; 0]);
}

#[test]
fn a_failed_preflight_ends_with_its_cause() {
    let lab = Lab::adopted();
    let (node, spec) = (lab.rollout_order().remove(0), lab.spec());
    let (etcd, list) = (lab.etcd(&node), "/etc/kubernetes/pki/etcd/other-ca.crt");
    let listen = "import socket, sys; held = socket.create_server(('127.0.0.1', 2481)); sys.stdin.read()";
    let mut rival = lab.command(&["on", &node, "python3", "-c", listen]);
    let mut rival = Server(rival.stdin(std::process::Stdio::piped()).spawn().unwrap());
    until("the port is taken", || lab.shell(&node, "ss -ltn").contains(":2481"));
    lab.shell(&node, &format!("printf -- '-----BEGIN CERTIFICATE-----\\nAAAA\\n-----END CERTIFICATE-----\\n' >{list}"));
    let args = json!({"listen-metrics-urls": "http://127.0.0.1:2481", "peer-trusted-ca-file": list});
    lab.patch(json!({"nodes": [{"name": node, "args": args}]}));
    lab.await_status(&["PreflightFailed", "127.0.0.1:2481", "another process listens there"]);
    drop(rival.0.stdin.take());
    lab.await_status(&["PreflightFailed", "does not start with these settings"]);
    assert_eq!(lab.etcd(&node), etcd);
    lab.shell(&node, &format!("cp /etc/kubernetes/pki/etcd/ca.crt {list}"));
    lab.settle();
    assert_says(&lab.etcd_command(&node), &[":2481"]);
    lab.replace_spec(&spec);
    lab.settle();
}
