//! Mistakes that must be caught before any member is touched.

use serde_json::{Value, json};

use crate::support::lab::Lab;
use crate::support::{assert_says, image, printed};

#[test]
fn a_mistake_in_the_spec_touches_no_member() {
    let lab = Lab::adopted();
    let etcds = lab.etcds();
    let spec = lab.spec();
    lab.nodes().iter().for_each(|node| {
        drop(lab.shell(node, &format!("ctr -n k8s.io images tag --force {} {}", image("3.5.16"), image("3.5.21"))))
    });
    let mistakes: [(Value, &[&str]); 8] = [
        (
            json!({"args": {"snapshot-cuont": 5}}),
            &["InvalidSpec", "spec.args.snapshot-cuont", "did you mean `snapshot-count`"],
        ),
        (json!({"args": {"max-wals": [1]}}), &["InvalidSpec", "spec.args.max-wals"]),
        (
            json!({"image": image("3.5.29"), "imagePullPolicy": "Never"}),
            &["PreflightFailed", "3.5.29", "cannot be pulled"],
        ),
        (json!({"image": image("3.5.28")}), &["PreflightFailed", "3.5.28", "cannot be pulled"]),
        (json!({"image": image("3.5.21")}), &["PreflightFailed", "reports 3.5.16"]),
        (json!({"args": {"max-wals": -1}}), &["InvalidSpec", "spec.args.max-wals", "etcd does not start"]),
        (json!({"args": {"quota-backend-bytes": "64Ki"}}), &["PreflightFailed", "below the database's size"]),
        (json!({"image": image("3.7.1")}), &["VersionRefused", "3.6.11"]),
    ];
    for (mistake, phrases) in mistakes {
        lab.patch(mistake);
        assert_says(&lab.stops(), phrases);
        lab.replace_spec(&spec);
        lab.rolls_out();
    }
    let refused = [
        (json!({"args": {"data-dir": "/tmp"}}), "part the member from its data"),
        (json!({"image": "etcd:latest"}), "spec.image"),
        (json!({"nodes": [{"name": "cp1"}, {"name": "cp1"}]}), "Duplicate"),
        (json!({"rollout": {"minReadySeconds": 400}}), "must be greater than minReadySeconds"),
    ];
    for (mistake, phrase) in refused {
        let output = lab.attempt(&[
            "kubectl",
            "patch",
            "etcdcluster",
            "cluster",
            "--type=merge",
            "-p",
            &json!({"spec": mistake}).to_string(),
        ]);
        assert!(!output.status.success());
        assert_says(&printed(&output), &[phrase]);
    }
    let second = r#"{"apiVersion": "etcd-warden.io/v1alpha1", "kind": "EtcdCluster", "metadata": {"name": "other"}}"#;
    assert_says(&printed(&lab.feed(&["kubectl", "create", "-f", "-"], second)), &["name it `cluster`"]);
    assert_eq!(lab.etcds(), etcds);
}

#[test]
fn a_second_file_for_the_pod_stops_the_work_by_name() {
    let lab = Lab::adopted();
    let (etcds, last) = (lab.etcds(), &lab.rollout_order()[2]);
    // Removing either of two files makes the kubelet drop the pod, so it must never see the copy.
    lab.run(&["kubelet", "stop", last]);
    lab.shell(last, "cp /etc/kubernetes/manifests/etcd.yaml /etc/kubernetes/manifests/etcd.yaml.backup");
    lab.await_status(&["etcd.yaml.backup"]);
    lab.change();
    assert_says(&lab.stops(), &["NodeBlocked", last, "etcd.yaml and etcd.yaml.backup"]);

    lab.shell(last, "rm /etc/kubernetes/manifests/etcd.yaml.backup");
    lab.await_status(&[&format!("{last}: the kubelet is not syncing pods")]);
    assert!(lab.warden(&["rollout", "undo"]).status.success());
    lab.rolls_out();
    lab.run(&["kubelet", "start", last]);
    lab.settle();
    assert_eq!(lab.etcds(), etcds);
}
