use super::*;
use crate::legacy::{import, is_etcd_pod};
use crate::settings::base::host_path;

fn member_of(text: &str) -> Member {
    manageable(&[("/etcd.yaml", text)], &Context::default())
}

fn with_flags(flags: &[&str]) -> String {
    pod(json!({"args": flags}), json!({}))
}

#[test]
fn a_stock_kubeadm_manifest_keeps_every_setting_and_needs_no_note() {
    let Member { base, notes } = member_of(KUBEADM);
    assert_eq!(notes, [""; 0]);
    assert!(base.pod_labels.is_empty() && base.pod_annotations.is_empty() && base.image_pull_policy.is_none());
    let command = resolve(&Spec::default(), &"cp1".into(), Some(&base)).unwrap().command();
    let filed = KUBEADM.lines().filter_map(|line| line.trim().strip_prefix("- ")).filter(|word| word.starts_with("--"));
    let lost: Vec<_> = filed.filter(|flag| !command.iter().any(|word| word == flag)).collect();
    assert_eq!(lost, ["--initial-cluster=cp1=https://192.0.2.11:2380,cp2=https://192.0.2.12:2380"]);
}

#[test]
fn our_own_marks_are_left_out_and_doubled_dollars_are_single() {
    let env =
        "    env:\n    - {name: WARDEN_STAMP, value: ab}\n    - {name: PRICE, value: $$(FIVE)$$$$}\n    name: etcd\n";
    let text = KUBEADM
        .replace("    name: etcd\n", env)
        .replace("annotations:\n", "annotations:\n    etcd-warden.io/stamp: ab\n");
    let mut expected = member_of(KUBEADM);
    expected.base.env.insert("PRICE".into(), "$(FIVE)$$".into());
    expected.base.template_version = None;
    assert_eq!(member_of(&text), expected);
}

#[test]
fn flags_are_read_in_every_form_that_go_takes() {
    let member =
        member_of(&with_flags(&["--name", "a", "-max-wals=3", "--enable-pprof", "--pre-vote=False", "--name=b"]));
    assert_eq!(member.base.name.as_deref(), Some("b"));
    assert_eq!(
        ["max-wals", "enable-pprof", "pre-vote"].map(|flag| arg(&member, flag).unwrap()),
        ["3", "true", "false"]
    );
    assert_noted(&member.notes, "--name is given more than once");
}

#[test]
fn a_command_line_that_etcd_would_reject_is_refused() {
    for (flags, cause) in [
        (&["--enable-pprof", "true"][..], "is not a flag"),
        (&["--name"], "has no value"),
        (&["--name a"], "is one argument"),
        (&["--max-wals=few"], "--max-wals"),
        (&["--name=$(WHO)"], "nothing defines $(WHO)"),
        (&["--listen-client-urls=https://127.0.0.1:2379"], "no certificate"),
        (&["--listen-peer-urls=nowhere"], "listenPeerUrls"),
        (&["--proxy=on"], "not a member"),
        (&["--trusted-ca-file=/etc/ca.pem"], "on no volume"),
    ] {
        assert_refused(&[("/etcd.yaml", &with_flags(flags))], cause);
    }
}

#[test]
fn what_is_left_out_takes_etcds_default_and_not_kubeadms() {
    let Member { base, notes } = member_of(&with_flags(&[]));
    assert_eq!((base.name.as_deref(), base.tls), (Some("default"), None));
    assert_eq!(
        (base.peer_urls, base.listen_client_urls),
        (vec!["http://localhost:2380".into()], vec!["http://localhost:2379".into()])
    );
    ["assumed etcd's default", "no TLS", "cannot grow"].iter().for_each(|part| assert_noted(&notes, part));
}

#[test]
fn variables_become_flags_unless_a_flag_shadows_them_or_etcd_ignores_them() {
    let pairs =
        [("N", "7"), ("ETCD_MAX_WALS", "$(N)"), ("ETCD_DATA_DIR", "/other"), ("ETCD_DEBUG", "true"), ("ETCD_CORS", "")];
    let member =
        member_of(&pod(json!({"env": pairs.map(|(name, value)| json!({"name": name, "value": value}))}), json!({})));
    assert_eq!(member.base.args, [("max-wals".to_owned(), "7".into())].into());
    assert_eq!(member.base.env, [("N".to_owned(), "7".into())].into());
    assert_noted(&member.notes, "both --data-dir and ETCD_DATA_DIR");
    assert_noted(&member.notes, "ETCD_DEBUG is not carried over");
}

#[test]
fn a_field_reference_comes_from_the_node_or_the_process() {
    let env = json!([{"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}]);
    let text = pod(json!({"env": env, "args": ["--name=$(NODE)"]}), json!({}));
    let files = [("/etcd.yaml", text.as_str())];
    assert_refused(&files, "pass --node");
    let process = running(&["etcd", "--data-dir=/data", "--name=cp2"], &[("NODE", "cp2")]);
    assert_eq!(manageable(&files, &on_node("cp2")), manageable(&files, &process));
}

#[test]
fn the_running_process_wins_and_its_image_variables_stay_out() {
    let env = [("PATH", "/bin"), ("HOSTNAME", "cp1"), ("KUBERNETES_PORT", "443"), ("ETCD_PORT", "1"), ("GOGC", "50")];
    let process = running(&["etcd", "--data-dir=/data", "--max-wals=9"], &env);
    let member = manageable(&[("/etcd.yaml", &with_flags(&["--max-wals=3", "--enable-pprof"]))], &process);
    assert_eq!(member.base.args, [("max-wals".to_owned(), "9".into())].into());
    assert_eq!(member.base.env, [("GOGC".to_owned(), "50".into())].into());
    assert_noted(&member.notes, r#"--max-wals is "3" in the file but "9" in the running process"#);
    assert_noted(&member.notes, r#"--enable-pprof is "true" in the file but unset"#);
}

#[test]
fn the_deepest_mount_holds_the_data_and_sub_paths_are_folded_in() {
    let mounts =
        json!([{"name": "etcd-data", "mountPath": "/"}, {"name": "etcd-data", "mountPath": "/data", "subPath": "db"}]);
    let volumes = json!([{"name": "etcd-data", "hostPath": {"path": "/disk", "type": "Directory"}}]);
    let base = member_of(&pod(json!({"volumeMounts": mounts}), json!({"volumes": volumes}))).base;
    assert_eq!(host_path(&base.volumes, "/data").unwrap(), "/disk/db");
    assert_eq!((base.volumes[1].name.as_str(), base.volumes[1].path_type), ("etcd-data", None));
}

#[test]
fn data_that_would_go_with_the_pod_is_refused() {
    let volumes = json!({"volumes": [{"name": "data", "hostPath": {"path": "/srv"}}, {"name": "tmp", "emptyDir": {}}]});
    let mounted = |data: &str, tmp: &str| {
        let mounts = json!([{"name": "data", "mountPath": data}, {"name": "tmp", "mountPath": tmp}]);
        pod(json!({"volumeMounts": mounts}), volumes.clone())
    };
    for text in
        [mounted("/", "/data"), mounted("/data", "/data/member"), mounted("/a", "/b"), with_flags(&["--wal-dir=/wal"])]
    {
        assert_refused(&[("/etcd.yaml", &text)], "would destroy its data");
    }
    assert_refused(&[("/etcd.yaml", &pod(json!({"command": ["etcd"]}), json!({})))], "would be lost with the pod");
    assert_noted(&member_of(&mounted("/data", "/tmp")).notes, "the emptyDir volume `tmp` at /tmp is not carried over");
}

#[test]
fn another_managers_etcd_is_found_and_refused() {
    for command in
        [&["/runner", "/bin/etcd-manager"], &["etcd", "--config-file=/var/lib/rancher/rke2/server/db/etcd/config"]]
    {
        let text = pod(json!({"command": command}), json!({})).replace("kube-system", "other");
        assert!(is_etcd_pod(&text));
        assert_refused(&[("/etcd.yaml", &text)], "another manager owns this etcd");
    }
}

#[test]
fn an_old_or_unknown_version_is_read_with_a_note() {
    for (image, note) in [("etcd:3.2.1", "too old to manage"), ("etcd:latest", "set spec.image")] {
        let member = read_first(&[("/etcd.yaml", &pod(json!({"image": image}), json!({})))], &Context::default());
        assert_noted(&member.unwrap().notes, note);
    }
}

#[test]
fn fields_with_an_effect_are_carried_over_or_listed() {
    let security = json!({"runAsUser": 7, "readOnlyRootFilesystem": true});
    let container = json!({"securityContext": security, "resources": {"limits": {"cpu": 2}}, "tty": false});
    let spec = json!({"hostPID": "yes", "newField": 1, "securityContext": {"runAsUser": 1, "runAsGroup": 8}});
    let Member { base, notes } = member_of(&pod(container, spec).replace("\"yes\"", " yes"));
    assert_eq!((base.user.uid, base.user.gid, base.resources.limits["cpu"].0.as_str()), (Some(7), Some(8), "2"));
    ["spec.hostPID", "spec.newField", "readOnlyRootFilesystem"].iter().for_each(|part| assert_noted(&notes, part));
    assert!(!notes.concat().contains("tty"));
}

#[test]
fn named_ports_are_kept_unless_they_could_clash() {
    let ports = json!([
        {"name": "client", "containerPort": 2379}, {"containerPort": 2380},
        {"name": "metrics", "containerPort": 2381, "hostIP": "127.0.0.1"},
    ]);
    let text = pod(json!({"ports": ports}), json!({}));
    assert_eq!(member_of(&text).base.ports, [("client".into(), 2379)].into());
    assert_eq!(member_of(&text.replace("kube-system", "other")).base.ports, [].into());
}

#[test]
fn only_a_pod_that_runs_a_member_or_has_its_name_is_an_etcd_pod() {
    let named = |namespace: &str, command: &[&str]| {
        pod(json!({"command": command}), json!({})).replace("kube-system", namespace)
    };
    for command in [&["/bin/etcd"][..], &[], &["sh", "-c", "if up; then exec nice -n 5 etcd --name=$(id); fi"]] {
        assert!(is_etcd_pod(&named("any", command)), "{command:?}");
        assert!(!is_etcd_pod(&named("etcd-warden", command)));
    }
    for command in [
        &["kube-apiserver", "--etcd-servers=https://127.0.0.1:2379", "--cert-dir", "/pki/etcd"][..],
        &["etcd", "grpc-proxy", "start"],
        &["sh", "-c", "exec etcd \\\n grpc-proxy start"],
        &["sh", "-c", "echo 'saving (etcd is up)'; ls /var/lib/etcd; etcdctl snapshot save x"],
    ] {
        assert!(!is_etcd_pod(&named("any", command)), "{command:?}");
        assert!(is_etcd_pod(&named("kube-system", command)));
    }
    assert!(is_etcd_pod(OPENSHIFT[0].1));
    for broken in [
        "",
        "etcd",
        &KUBEADM.replace("kind: Pod", "kind: [Pod"),
        &KUBEADM.replace("hostNetwork: true", "hostNetwork: 7"),
    ] {
        assert!(!is_etcd_pod(broken));
    }
}

#[test]
fn a_manifest_with_a_repeated_key_is_found_and_refused() {
    let text = KUBEADM.replace("  hostNetwork: true\n", "  hostNetwork: true\n  hostNetwork: true\n");
    assert!(is_etcd_pod(&text));
    assert_refused(&[("/etcd.yaml", &text)], "`hostNetwork` is given twice");
}

#[test]
fn the_pod_is_found_among_several_documents() {
    let member = member_of(&format!("---\nkind: ConfigMap\n---\n{KUBEADM}---\n"));
    assert_eq!(member.base, member_of(KUBEADM).base);
    assert_noted(&member.notes, "the kubelet reads only the first");
    assert_refused(&[("/etcd.yaml", &format!("{KUBEADM}---\n{KUBEADM}"))], "several etcd pods");
}

#[test]
fn importing_a_folder_reads_the_file_that_the_kubelet_would() {
    let backup = KUBEADM.replace("--name=cp1", "--name=old");
    let files =
        [("/m/etcd.yaml", KUBEADM), ("/m/etcd.yaml.backup", &backup), ("/m/.etcd", OPENSHIFT[0].1), ("/m/x", "[")];
    let (spec, notes) = import(&Disk(&files), "/m", &Context::default()).unwrap();
    assert_eq!(spec.nodes[0].name.0, "old");
    assert_noted(&notes, "/m/etcd.yaml.backup is read and /m/etcd.yaml is not");
    assert_noted(&notes, "/m/x is passed over");
    let two = [("/m/a", KUBEADM), ("/m/b", OPENSHIFT[0].1)];
    assert!(import(&Disk(&two), "/m", &Context::default()).unwrap_err().cause.contains("both run etcd"));
}
