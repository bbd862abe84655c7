//! Which pod template a member gets, and what version 2 carries over.

use serde_json::{Value, json};

use crate::{cluster, documents, read, warden, works};

const ANNOTATION: &str = "kubeadm.kubernetes.io/etcd.advertise-client-urls";

/// kubeadm's manifest with RootlessControlPlane, and three advertised URLs.
fn rootless() -> String {
    let security = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    let urls = "https://127.0.0.1:2379,https://192.0.2.11:2379,https://cp1.example.com:2379";
    read("test/fixtures/legacy/kubeadm.yaml")
        .replace("    name: etcd\n", &format!("    name: etcd\n    securityContext: {security}\n"))
        .replace("--advertise-client-urls=https://192.0.2.11:2379", &format!("--advertise-client-urls={urls}"))
}

fn imported(manifest: &str) -> Value {
    let run = warden(&["import", "-"], manifest);
    assert_eq!((run.code, run.err.as_str()), (0, ""));
    documents(&run.out).remove(0)
}

fn rendered(cluster: &Value) -> String {
    works(&["render", "-f", "-"], &cluster.to_string())
}

fn pod(cluster: &Value) -> Value {
    documents(&rendered(cluster)).remove(0)
}

/// This file is never regenerated: other bytes would restart every member of every cluster.
#[test]
fn template_version_2_never_changes_its_output() {
    let manifests = works(&["render", "-f", "test/golden/second-template.yaml"], "");
    assert_eq!(manifests, read("test/golden/second-template.v2.yaml"));
}

#[test]
fn a_newly_adopted_member_keeps_kubeadms_one_url_its_port_and_its_dropped_capabilities() {
    let (before, after) = (documents(&rootless()).remove(0), pod(&imported(&rootless())));
    assert_eq!(after["metadata"]["annotations"][ANNOTATION], "https://192.0.2.11:2379");
    for field in ["ports", "securityContext"] {
        assert_eq!(after["spec"]["containers"][0][field], before["spec"]["containers"][0][field]);
    }
}

#[test]
fn the_named_port_follows_the_metrics_listener_and_ends_with_it() {
    let ports = |field: &str, value: Value| {
        let mut cluster = imported(&rootless());
        cluster["spec"][field] = value;
        pod(&cluster)["spec"]["containers"][0]["ports"].clone()
    };
    let moved = json!([{"name": "probe-port", "containerPort": 9000, "protocol": "TCP"}]);
    assert_eq!(ports("metrics", json!({"port": 9000})), moved);
    assert_eq!(ports("removeArgs", json!(["listen-metrics-urls"])), Value::Null);
}

#[test]
fn a_member_adopted_with_template_1_keeps_its_bytes_until_the_spec_asks_for_2() {
    let (mut pinned, mut earlier) = (imported(&rootless()), imported(&rootless()));
    pinned["spec"]["templateVersion"] = 1.into();
    let base = earlier["spec"]["nodes"][0]["base"].as_object_mut().unwrap();
    base.retain(|field, _| !["templateVersion", "ports", "user"].contains(&field.as_str()));
    // A build that knew only template 1 made this of the same manifest. It is never regenerated.
    let released = read("test/golden/rootless.v1.yaml");
    assert_eq!([rendered(&earlier), rendered(&pinned)], [released.as_str(); 2]);

    earlier["spec"]["templateVersion"] = 2.into();
    assert_eq!(pod(&earlier)["metadata"]["annotations"][ANNOTATION], "https://192.0.2.11:2379");
}

#[test]
fn a_manifest_of_either_template_is_adopted_afresh_with_the_same_bytes() {
    for manifest in [read("test/golden/rootless.v1.yaml"), rendered(&imported(&rootless()))] {
        assert_eq!(rendered(&imported(&manifest)), manifest);
    }
}

#[test]
fn a_base_that_the_kubelet_would_reject_names_its_field() {
    for (base, field) in [
        ("ports: {Probe_Port: 2381}", "base.ports.Probe_Port"),
        ("user: {privileged: true, allowPrivilegeEscalation: false}", "base.user.allowPrivilegeEscalation"),
        ("templateVersion: 3", "base.templateVersion"),
    ] {
        let run =
            warden(&["render", "-f", "-"], &format!("{}  - {{name: a, address: a, base: {{{base}}}}}", cluster(0)));
        assert!(run.code == 1 && run.err.contains(field), "{base}: {}", run.err);
    }
}
