//! What etcd itself makes of its flags and its configuration file, and how much a layout may ask of the reader.

use super::*;

fn with_flags(flags: &[&str]) -> String {
    pod(json!({"args": flags}), json!({}))
}

fn configured(image: &str, lines: &str) -> Result<Member, Refusal> {
    let text = pod(json!({"image": image, "args": ["-config-file", "/data/c.yml"]}), json!({}));
    read_first(&[("/etcd.yaml", &text), ("/srv/etcd/c.yml", &format!("data-dir: /data\n{lines}"))], &Context::default())
}

#[test]
fn repeated_feature_gates_add_up() {
    let gates =
        ["--feature-gates=InitialCorruptCheck=true,LeaseCheckpoint=true", "-feature-gates", "LeaseCheckpoint=false"];
    let member = manageable(&[("/etcd.yaml", &with_flags(&gates).replace("3.5.30", "3.6.6"))], &Context::default());
    let config = resolve(&Spec::default(), &"cp1".into(), Some(&member.base)).unwrap();
    assert_eq!(config.flag("feature-gates"), Some("InitialCorruptCheck=true,LeaseCheckpoint=false"));
}

#[test]
fn one_dash_is_as_good_as_two() {
    assert_refused(&[("/etcd.env", "ETCD_DATA_DIR=/d\nETCD_OPTS=\"-name a\"")], "holds flags");
    let asks_version = pod(json!({"command": ["sh", "-c", "etcd -version"]}), json!({})).replace("kube-system", "any");
    assert!(!crate::legacy::is_etcd_pod(&asks_version));
}

#[test]
fn a_configuration_file_keeps_its_own_defaults() {
    let flag = |image, lines, flag| arg(&configured(image, lines).unwrap(), flag).map(str::to_owned);
    let retention = |image, lines| flag(image, lines, "auto-compaction-retention").unwrap();
    assert_eq!(retention("etcd:3.5.30", "auto-compaction-retention: 3"), "0");
    assert_eq!(retention("etcd:3.5.30", "auto-compaction-retention: 3\nauto-compaction-mode: periodic"), "3");
    assert_eq!(retention("etcd:3.6.6", "auto-compaction-retention: 3"), "3");
    assert!(configured("etcd:3.5.30", "auto-compaction-retention: 3h").unwrap_err().cause.contains("does not start"));
    let gateways = ["etcd:3.4.23", "etcd:3.5.30"].map(|image| flag(image, "", "enable-grpc-gateway"));
    assert_eq!(gateways, [Some("false".into()), None]);
}

#[test]
fn a_configuration_file_has_keys_and_numbers_of_its_own() {
    let lines = "Max-Wals: 010\nsnapshot-count: 1e4\nsocket-options: {reuse-port: yes}\npeer-crl-file: /data/crl";
    let member = configured("etcd:3.5.30", lines).unwrap();
    let flags = ["max-wals", "snapshot-count", "socket-reuse-port", "peer-crl-file"].map(|flag| arg(&member, flag));
    assert_eq!(flags, [Some("8"), Some("10000"), Some("true"), None]);
}

#[test]
fn what_could_not_start_is_refused_unless_it_runs() {
    for (flag, cause) in [
        ("--name=${MEMBER}", "placeholder in ${MEMBER}"),
        ("--initial-advertise-peer-urls=http://$ADDR:2380", "placeholder"),
        ("--listen-peer-urls=http://cp1.test:2380", "write an IP address"),
        ("--heartbeat-interval=500", "five times"),
        ("--quota-backend-bytes=8Gi", "no unit"),
    ] {
        let text = with_flags(&[flag]);
        assert_refused(&[("/etcd.yaml", &text)], cause);
        manageable(&[("/etcd.yaml", &text)], &running(&["etcd", "--data-dir=/data", flag], &[]));
    }
    let small = manageable(&[("/etcd.yaml", &with_flags(&["--max-request-bytes=2048"]))], &Context::default());
    assert_eq!(arg(&small, "max-request-bytes"), Some("2048"));
}

#[test]
fn a_mirror_pod_is_chosen_from_a_list_and_keeps_its_name() {
    let mirror = |node: &str| {
        let env = json!([{"name": "ETCD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}]);
        let mut pod: Value = serde_json::from_str(&pod(json!({"env": env}), json!({"nodeName": node}))).unwrap();
        pod["metadata"]["name"] = format!("etcd-{node}").into();
        pod["metadata"]["annotations"] = json!({"kubernetes.io/config.mirror": "abc"});
        pod
    };
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [mirror("cp1"), mirror("cp2")]}).to_string();
    let files = [("/pods.json", list.as_str())];
    assert_eq!(manageable(&files, &on_node("cp2")).base.name.unwrap(), "etcd-cp2");
    assert_refused(&files, "choose one with --node");
    assert!(read_first(&files, &on_node("cp3")).unwrap_err().cause.contains("no etcd pod of cp3"));
}

#[test]
fn a_pod_with_no_name_gives_no_member_one() {
    assert_refused(&[("/etcd.yaml", &KUBEADM.replace("\n  name: etcd\n", "\n"))], "metadata.name");
}

#[test]
fn a_small_file_cannot_ask_for_much_work() {
    let copies = (0..20).map(|n| json!({"name": format!("V{n}"), "value": "$(A)"}));
    let env: Vec<_> = [json!({"name": "A", "value": "x".repeat(10_000)})].into_iter().chain(copies).collect();
    let mounts: Vec<_> = (0..257).map(|n| json!({"name": "data", "mountPath": format!("/m{n}")})).collect();
    let unit = format!("[Service]\nExecStart=/bin/etcd\n{}", "EnvironmentFile=-/large\n".repeat(50));
    for (text, cause) in [
        (pod(json!({"env": env}), json!({})), "references expand to more than 128 KiB"),
        (pod(json!({"volumeMounts": mounts}), json!({})), "more than 256"),
        (unit, "more than 4 MiB"),
        (format!("#!/bin/sh\ncd /\n{}etcd", "cd deeper\n".repeat(1000)), "4096 bytes"),
        ("#!/bin/sh\n. /large\n. /large\n. /large\netcd".into(), "256 KiB"),
    ] {
        assert_refused(&[("/file", &text), ("/large", &"#".repeat(100_000))], cause);
    }
}
