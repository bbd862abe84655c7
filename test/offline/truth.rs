//! Nothing is left out or called whole without cause, and nothing stops for what does not concern it.

use std::fs;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Instant;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::fake_api::{self, refusal};
use crate::{read, warden, works};

fn simulate(scenario: &str) -> String {
    works(&["simulate", "-"], scenario)
}

#[test]
fn a_snapshot_comes_before_the_first_restart_of_an_adoption() {
    let story = simulate("cluster: {adopted: false}");
    assert!(story.find("Backup (Upgrade) Succeeded").is_some_and(|at| Some(at) < story.find("order 1.1")), "{story}");
    assert_eq!(story.matches("asks for Backup").count(), 1, "{story}");
}

#[test]
fn going_back_to_an_older_original_takes_one_snapshot() {
    let story = simulate(&read("test/scenarios/restore-legacy-one-snapshot.yaml"));
    assert_eq!(story.matches("asks for Backup").count(), 1, "{story}");
}

#[test]
fn the_entry_of_a_node_that_has_left_stops_nothing() {
    assert!(simulate(&read("test/scenarios/departed-node.yaml")).contains("Complete"));
}

#[test]
fn a_healthy_adoption_or_join_gives_no_advice() {
    for story in ["cluster: {adopted: false}", "changes: [{do: kubeadmJoin}]"].map(simulate) {
        assert!(!story.contains("if that lasts") && !story.contains("remove"), "{story}");
    }
}

#[test]
fn a_description_that_cannot_be_read_is_named_and_fails_the_list() {
    let folder = tempfile::tempdir().unwrap();
    let good = read("test/golden/backup.v1.json");
    let name = serde_json::from_str::<Value>(&good).unwrap()["name"].as_str().unwrap().to_owned();
    fs::write(folder.path().join(format!("{name}.json")), &good).unwrap();
    fs::write(folder.path().join("etcd-torn.db.json"), &good[..40]).unwrap();
    let run = warden(&["backup", "list", "--from", folder.path().to_str().unwrap()], "");
    assert!(
        run.code == 1 && run.out.contains(&name) && run.err.contains("etcd-torn.db.json"),
        "{}{}",
        run.out,
        run.err
    );
}

#[test]
fn bytes_that_only_match_their_hash_are_no_snapshot() {
    let (file, body) = (tempfile::NamedTempFile::new().unwrap(), "consistent_index".repeat(1024));
    fs::write(&file, [body.as_bytes(), &Sha256::digest(&body)].concat()).unwrap();
    let run = warden(&["backup", "verify", file.path().to_str().unwrap()], "");
    assert!(run.code == 1 && run.err.contains("holds no etcd database"), "{}{}", run.out, run.err);
}

/// The kubeconfig of a cluster before adoption, whose server is still starting.
fn unadopted(mut refusals: u32, with_env: &'static [u32], ready: &'static str) -> tempfile::NamedTempFile {
    let mirror_pod = move |node: u32| {
        let text = read("test/fixtures/legacy/kubeadm.yaml").replace("192.0.2.11", &format!("192.0.2.2{node}"));
        let mut pod: Value = serde_saphyr::from_str(&text.replace("cp1", &format!("node{node}"))).unwrap();
        (pod["spec"]["nodeName"], pod["spec"]["dnsPolicy"]) = (format!("node{node}").into(), "ClusterFirst".into());
        pod["status"] = json!({"conditions": [{"type": "Ready", "status": if node == 2 { ready } else { "True" }}]});
        for probe in ["livenessProbe", "readinessProbe", "startupProbe"] {
            pod["spec"]["containers"][0][probe]["httpGet"]["port"] = 2381.into();
        }
        if with_env.contains(&node) {
            pod["spec"]["containers"][0]["env"] = json!([{"name": "GOGC", "value": "90"}]);
        }
        pod
    };
    fake_api::serve(move |path| match path {
        _ if refusals > 0 => {
            refusals -= 1;
            refusal(429, "storage is (re)initializing")
        }
        _ if path.contains("/pods") => (200, json!({"metadata": {}, "items": ([1, 2, 3].map(mirror_pod))})),
        _ => {
            (404, json!({"kind": "Status", "status": "Failure", "code": 404, "reason": "NotFound", "message": "none"}))
        }
    })
}

fn plan_of_adoption(refusals: u32, with_env: &'static [u32]) -> String {
    let kubeconfig = unadopted(refusals, with_env, "True");
    works(&["plan", "-f", "examples/adopt.yaml", "--kubeconfig", kubeconfig.path().to_str().unwrap()], "")
}

#[test]
fn a_pod_that_is_not_ready_blocks_the_plan_of_an_adoption() {
    let kubeconfig = unadopted(0, &[], "False");
    let run = warden(&["plan", "-f", "examples/adopt.yaml", "--kubeconfig", kubeconfig.path().to_str().unwrap()], "");
    assert!(run.code == 1 && run.out.contains("node2: its etcd pod is not Ready"), "{}{}", run.out, run.err);
}

#[test]
fn the_plan_of_an_adoption_shows_each_real_change_once_and_all_else_that_comes() {
    let plan = plan_of_adoption(0, &[]);
    for (phrase, count) in [
        ("- etcdctl", 1),
        ("WARDEN_STAMP", 1),
        ("+      failureThreshold: 3600", 1),
        (" restarts\n", 3),
        ("dnsPolicy", 0),
    ] {
        assert_eq!(plan.matches(phrase).count(), count, "{phrase}:\n{plan}");
    }
    for phrase in ["PodDisruptionBudget", "guard pod", "etcd-warden-keeper", "A snapshot is taken"] {
        assert!(plan.contains(phrase), "{phrase}:\n{plan}");
    }
}

#[test]
fn a_change_that_two_of_three_members_share_is_shown_once() {
    let plan = plan_of_adoption(0, &[2]);
    for (phrase, count) in
        [("- etcdctl", 1), ("On node1, node3, as here on node1", 1), ("+    env:", 1), ("WARDEN_STAMP", 2)]
    {
        assert_eq!(plan.matches(phrase).count(), count, "{phrase}:\n{plan}");
    }
}

#[test]
fn a_plan_outlasts_storage_that_is_starting() {
    assert!(plan_of_adoption(2, &[]).contains("Nothing blocks this"));
}

#[test]
fn a_watch_that_is_refused_waits_longer_each_time() {
    let (sender, lists) = mpsc::channel();
    let kubeconfig = fake_api::serve(move |path| {
        if path.contains("etcdclusters/cluster") {
            return (200, json!({"metadata": {"name": "cluster"}}));
        }
        if path.contains("etcdclusters?") {
            let _ = sender.send(Instant::now());
        }
        refusal(400, "no")
    });
    let mut command = Command::new(env!("CARGO_BIN_EXE_etcd-warden"));
    command.args(["rollout", "status", "--kubeconfig"]).arg(kubeconfig.path()).stderr(Stdio::null());
    let mut child = command.spawn().unwrap();
    let times: Vec<_> = lists.iter().take(4).collect();
    child.kill().and_then(|()| child.wait()).unwrap();
    // A slow machine only makes the waits longer.
    assert!((times[3] - times[1]).as_secs() >= 2, "{times:?}");
}
