//! The main job: adopt a kubeadm cluster's etcd, and roll revisions across it.

use std::fs;

use serde_json::{Value, json};

use crate::support::lab::{Lab, MANIFEST, is_hitless, with_etcd};
use crate::support::witness::Witness;
use crate::support::{NEXT_ETCD, WARDEN, assert_says, image, printed, until};

#[track_caller]
pub fn rolls_in_order(lab: &Lab, change: impl FnOnce()) {
    let (order, witness) = (lab.rollout_order(), Witness::of_members_and_api(lab));
    change();
    lab.rolls_out();
    let testimony = witness.finish();
    testimony.assert_never_two_down();
    assert_eq!(testimony.outages(), order, "each member restarts once, and the leader last");
    assert_eq!(testimony.leader_changes(), 1);
    if is_hitless() {
        assert_eq!(testimony.api_failures(), []);
    }
}

fn api_servers(lab: &Lab) -> Vec<String> {
    lab.nodes().iter().map(|node| lab.shell(node, "pgrep -x kube-apiserver")).collect()
}

#[test]
fn an_empty_spec_adopts_and_then_an_image_and_a_flag_roll() {
    let mut lab = Lab::up(&[]);
    // One node differs from the others, as after years of edits by hand.
    lab.run(&["halt", "cp2"]);
    let edited = lab.manifest("cp2").replace("    - etcd\n", "    - etcd\n    - --max-txn-ops=256\n");
    fs::write(
        lab.file("cp2", MANIFEST),
        edited.replace("    name: etcd\n", "    name: etcd\n    env: [{name: GOGC, value: '90'}]\n"),
    )
    .unwrap();
    lab.run(&["boot", "cp2"]);
    until("cp2 is back", || lab.is_api_ready("cp2"));
    let (originals, etcds) = (["cp1", "cp2", "cp3"].map(|node| lab.manifest(node)), lab.etcds());

    assert_says(
        &lab.run(&["on", "cp2", WARDEN, "doctor"]),
        &["can be adopted from /etc/kubernetes/manifests/etcd.yaml"],
    );
    until("the mirror pods show that all three could be upgraded", || {
        let (goes_through, text) = crate::insight::plan(&lab, json!({"image": image(NEXT_ETCD)}));
        goes_through
            && text.contains("Not adopted yet")
            && text.contains("On cp1, cp3, as here")
            && text.matches("+    image: ").count() == 2
            && text.contains("\n3. cp")
    });
    lab.install();
    for node in lab.nodes() {
        assert_eq!(
            lab.shell(&node, "ls -A /var/lib/etcd-warden; ls -A /etc/kubernetes/manifests | sed -n /warden/p"),
            ""
        );
    }
    lab.apply(json!({"rollout": {"paused": true}}));
    until("all three are observed", || lab.status()["healthy"] == "3/3");
    assert_says(&lab.stops(), &["Paused"]);
    assert_eq!(lab.etcds(), etcds);

    let api_servers_before = api_servers(&lab);
    rolls_in_order(&lab, || lab.apply(json!({})));
    for (node, original) in lab.nodes().iter().zip(&originals) {
        assert_eq!(&fs::read_to_string(lab.file(node, "var/lib/etcd-warden/original/etcd.yaml")).unwrap(), original);
        assert_eq!(lab.etcd_command(node).contains("--max-txn-ops=256"), node == "cp2");
        assert_eq!(lab.shell(node, &with_etcd("cat /proc/$etcd/environ")).contains("GOGC=90"), node == "cp2");
    }
    rolls_in_order(&lab, || lab.patch(json!({"image": image(NEXT_ETCD)})));
    lab.assert_all_on(NEXT_ETCD);
    rolls_in_order(&lab, || lab.patch(json!({"args": {"quota-backend-bytes": "4Gi"}})));
    lab.assert_all_run("--quota-backend-bytes=4294967296");
    if is_hitless() {
        assert_eq!(api_servers(&lab), api_servers_before);
    }
    assert_eq!(lab.status()["currentRevision"], 3);
    assert_pods_become_ready(&lab);
    assert_render_gives_the_nodes_bytes(&lab);
    lab.share();
}

/// Only the kubelet can tell whether the probes work.
fn assert_pods_become_ready(lab: &Lab) {
    let columns = r#"jsonpath={range .items[*]}{.metadata.annotations.etcd-warden\.io/stamp} {.status.containerStatuses[0].ready}{"\n"}{end}"#;
    until("the etcd pods are Ready", || {
        let pods = lab.kubectl(&["-n", "kube-system", "get", "pods", "-l", "component=etcd", "-o", columns]);
        let ready = pods.lines().filter_map(|line| line.strip_suffix(" true")).filter(|stamp| !stamp.is_empty());
        ready.filter(|stamp| lab.nodes().iter().any(|node| lab.manifest(node).contains(stamp))).count() == 3
    });
}

fn assert_render_gives_the_nodes_bytes(lab: &Lab) {
    let get = |kind: &str, name: &str| {
        serde_json::from_str::<Value>(&lab.kubectl(&["get", kind, name, "-o", "json"])).unwrap()
    };
    let mut cluster = get("etcdcluster", "cluster");
    let entry = |node: &String| json!({"name": node, "base": get("etcdmember", node)["status"]["base"]});
    cluster["spec"]["nodes"] = lab.nodes().iter().map(entry).collect();
    for node in lab.nodes() {
        let rendered = lab.feed(&["inside", WARDEN, "render", "-f", "-", "--node", &node], &cluster.to_string());
        assert_eq!(printed(&rendered), lab.manifest(&node));
    }
}

#[test]
#[ignore = "slow: make soak"]
fn canary_pause_pod_fields_and_a_change_in_mid_rollout_work() {
    let mut lab = Lab::adopted();
    let (order, etcds, witness) = (lab.rollout_order(), lab.etcds(), Witness::of_members(&lab));
    let odd = "on 0755 a: b {{x}} $(PATH) $$ \"q\" \\ é\nsecond line";
    lab.patch(json!({
        "rollout": {"canary": 1},
        "revisionHistoryLimit": 2,
        "env": {"ODD": odd, "MODE": "0755"},
        "args": {"host-whitelist": "$(PATH),{{x}},on"},
        "metrics": {"listen": "Node", "port": 2385},
        "probe": {"type": "Http"},
        "resources": {"requests": {"cpu": "110m"}},
        "extraVolumes": [{"name": "extra", "hostPath": "/var/log", "mountPath": "/extra", "readOnly": true}],
        "podLabels": {"team": "on"},
        "podAnnotations": {"example.com/note": odd},
    }));
    assert_says(&lab.stops(), &["CanaryReached"]);
    assert_eq!(lab.nodes().into_iter().filter(|node| lab.etcd(node) != etcds[node]).collect::<Vec<_>>(), order[..1]);
    let environment = lab.shell(&order[0], &with_etcd("cat /proc/$etcd/environ; ls /proc/$etcd/root/extra"));
    assert_says(&environment, &[&format!("\0ODD={odd}\0"), "\0MODE=0755\0", "kubelet.log"]);
    let metrics = format!("--listen-metrics-urls=http://{}", lab.socket(&order[0], 2385));
    assert_says(&lab.etcd_command(&order[0]), &["--host-whitelist=$(PATH),{{x}},on", &metrics]);

    assert!(lab.warden(&["rollout", "pause"]).status.success());
    lab.patch(json!({"rollout": {"canary": null}}));
    assert_says(&lab.stops(), &["Paused"]);
    assert_eq!(lab.etcd(&order[1]), etcds[&order[1]]);

    assert!(lab.warden(&["rollout", "resume"]).status.success());
    lab.use_api_of(&order[2]);
    until("the second member is in its step", || lab.journal(&order[1])["step"]["disturbed"] == true);
    let flag = lab.change();
    lab.rolls_out();
    lab.assert_all_run(&flag);
    let testimony = witness.finish();
    testimony.assert_never_two_down();
    assert_eq!(
        testimony.outages().iter().filter(|node| **node == order[2]).count(),
        1,
        "the leader skips the outdated revision"
    );
    assert_pods_become_ready(&lab);
    assert_eq!(lab.kubectl(&["-n", "kube-system", "get", "pods", "-l", "team=on", "-o", "name"]).lines().count(), 3);
    let revisions = || {
        lab.kubectl(&["-n", "etcd-warden", "get", "controllerrevisions", "-l", "etcd-warden.io/revision", "-o", "name"])
    };
    until("old revisions are pruned", || revisions().lines().count() == 2);
    lab.patch(json!({"revisionHistoryLimit": null}));
}

#[test]
fn neither_key_order_nor_a_restart_of_our_pods_restarts_a_member() {
    let lab = Lab::adopted();
    let (etcds, revision) = (lab.etcds(), lab.status()["targetRevision"].clone());
    let spec: Value = serde_json::from_str(&lab.spec()).unwrap();
    // The keys in reverse, and each flag in another spelling.
    let pairs = |value: &Value, spell: &dyn Fn(&str, &Value) -> String| {
        let pairs = value.as_object().into_iter().flatten().rev().map(|(key, value)| spell(key, value));
        format!("{{{}}}", pairs.collect::<Vec<_>>().join(", "))
    };
    let flag = |key: &str, value: &Value| format!("\"--{}\": {value}", key.to_uppercase());
    let field = |key: &str, value: &Value| {
        format!("\"{key}\": {}", if key == "args" { pairs(value, &flag) } else { value.to_string() })
    };
    lab.replace_spec(&pairs(&spec, &field));
    lab.rolls_out();

    let keepers = || {
        lab.nodes()
            .iter()
            .map(|node| printed(&lab.attempt(&["on", node, "pgrep", "-f", "etcd-warden keeper"])))
            .collect::<Vec<_>>()
    };
    let before = keepers();
    lab.nodes().iter().for_each(|node| assert!(lab.signal(node, "-TERM", "keeper")));
    lab.kubectl(&["-n", "etcd-warden", "delete", "pods", "-l", "app.kubernetes.io/component in (operator,agent)"]);
    lab.await_pods();
    until("the keepers are back", || {
        keepers().iter().zip(&before).all(|(now, before)| !now.is_empty() && now != before)
    });
    lab.replace_spec(&spec.to_string());
    lab.settle();
    assert_eq!((lab.etcds(), &lab.status()["targetRevision"]), (etcds, &revision));
}
