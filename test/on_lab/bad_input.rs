//! Mistakes that must be caught before any member is touched.

use serde_json::{Value, json};

use crate::support::lab::Lab;
use crate::support::{NEXT_ETCD, STOCK_ETCD, WARDEN, assert_says, image, printed};

#[test]
fn a_mistake_in_the_spec_touches_no_member() {
    let lab = Lab::adopted();
    let etcds = lab.etcds();
    let spec = lab.spec();
    lab.nodes().iter().for_each(|node| {
        drop(lab.shell(node, &format!("ctr -n k8s.io images tag --force {} {}", image(STOCK_ETCD), image("3.6.9"))))
    });
    let mistakes: [(Value, &[&str]); 8] = [
        (
            json!({"args": {"snapshot-cuont": 5}}),
            &["InvalidSpec", "spec.args.snapshot-cuont", "did you mean `snapshot-count`"],
        ),
        (json!({"args": {"max-wals": [1]}}), &["InvalidSpec", "spec.args.max-wals"]),
        (
            json!({"image": image("3.6.16"), "imagePullPolicy": "Never"}),
            &["PreflightFailed", "3.6.16", "cannot be pulled"],
        ),
        (json!({"image": image("3.6.15")}), &["PreflightFailed", "3.6.15", "cannot be pulled"]),
        (json!({"image": image("3.6.9")}), &["PreflightFailed", "reports 3.6.5"]),
        (json!({"args": {"max-wals": -1}}), &["InvalidSpec", "spec.args.max-wals", "etcd does not start"]),
        (json!({"args": {"quota-backend-bytes": "64Ki"}}), &["PreflightFailed", "below the database's size"]),
        (json!({"image": image("3.5.30")}), &["VersionRefused", "set spec.image to 3.5.32 or a later 3.5"]),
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

#[test]
fn a_dry_run_refuses_what_render_refuses_and_takes_what_it_takes() {
    let lab = Lab::adopted();
    let verdicts = |change: &Value| {
        let mut spec = json!({"image": image(NEXT_ETCD), "nodes": [{"name": "cp1", "address": "10.77.0.11"}]});
        spec.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
        let cluster = json!({"apiVersion": "etcd-warden.io/v1alpha1", "kind": "EtcdCluster", "metadata": {"name": "cluster"}, "spec": spec});
        let dry_run = ["kubectl", "apply", "--server-side", "--force-conflicts", "--dry-run=server", "-f", "-"];
        [&dry_run[..], &["inside", WARDEN, "render", "-f", "-"]].map(|command| lab.feed(command, &cluster.to_string()))
    };
    let volume =
        |name: &str, path: &str| json!({"extraVolumes": [{"name": name, "hostPath": path, "mountPath": "/x"}]});
    for mistake in [
        json!({"image": image("3.3.27")}),
        json!({"args": {"initial-cluster-token": "x"}}),
        json!({"args": {"quota-backend-bytes": "8 gigs"}}),
        json!({"args": {"grpc-keepalive-timeout": "20"}}),
        json!({"args": {"enable-pprof": "maybe"}}),
        json!({"removeArgs": ["data-dir"]}),
        json!({"env": {"ETCD_QUOTA_BACKEND_BYTES": "1"}}),
        json!({"resources": {"limits": {"memory": "2GB"}}}),
        json!({"podLabels": {"tier": "x"}}),
        json!({"podLabels": {"team": "a b"}}),
        volume("Logs", "/var/log"),
        volume("logs", "/var/../log"),
        json!({"nodes": [{"name": "CP1", "address": "10.77.0.11"}]}),
        json!({"nodes": [{"name": "cp1", "address": "10.77.0.11:2379"}]}),
        json!({"nodes": [{"name": "cp1", "address": "a"}, {"name": "cp2", "address": "a"}]}),
        json!({"backup": {"schedule": "hourly"}}),
        json!({"backup": {"directory": "backups"}}),
        json!({"backup": {"beforeUpgrade": "S3"}}),
        json!({"backup": {"ageRecipients": ["ssh-rsa AAAA"]}}),
        json!({"backup": {"s3": {"bucket": "s3://b", "secretName": "s3"}}}),
        json!({"backup": {"s3": {"bucket": "b", "endpoint": "s3.example.com", "secretName": "s3"}}}),
        json!({"certificates": {"validityDays": 30}}),
    ] {
        assert_eq!(verdicts(&mistake).map(|output| output.status.success()), [false, false], "{mistake}");
    }
    let sound = json!({
        "args": {"quota-backend-bytes": "8GiB", "snapshot-count": 5000, "max-wals": "0x10", "enable-pprof": "Yes", "strict-reconfig-check": true, "grpc-keepalive-timeout": "1m30s", "--LOG_LEVEL": "warn"},
        "env": {"GOGC": 90, "ETCD_UNSUPPORTED_ARCH": "arm64"},
        "resources": {"requests": {"cpu": 1, "memory": "1.5Gi"}},
        "podLabels": {"team": ""},
        "extraVolumes": [{"name": "logs", "hostPath": "/var/..log", "mountPath": "/x"}],
        "nodes": [{"name": "cp1.example.com", "address": "[fd00::1]"}, {"name": "cp2", "address": "CP2.example.com"}],
        "backup": {"schedule": "0 */6 * * MON-FRI", "beforeUpgrade": "S3", "s3": {"bucket": "b", "endpoint": "https://s3:9000", "secretName": "s3"}},
    });
    verdicts(&sound).iter().for_each(|output| assert!(output.status.success(), "{}", printed(output)));
}
