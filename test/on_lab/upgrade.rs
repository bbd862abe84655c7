//! From the last release of etcd-warden to this one.

use std::process::{Command, Stdio};

use serde_json::json;

use crate::faults::await_phase;
use crate::support::lab::{Lab, make_image};
use crate::support::witness::Witness;
use crate::support::{ROOT, assert_says, until};

const LAST_RELEASE: &str = "e88418c";

/// A lab that the last release has adopted, and that release's binary.
fn on_the_last_release() -> (Lab, String) {
    let built = Command::new(format!("{ROOT}/test/build-release")).arg(LAST_RELEASE).stderr(Stdio::inherit()).output();
    let tree = String::from_utf8(built.unwrap().stdout).unwrap().trim().to_owned();
    let (lab, old, place) = (Lab::up(&[]), format!("{tree}/etcd-warden"), "/usr/local/bin/etcd-warden");
    lab.run(&["load", &make_image("localhost/etcd-warden:dev", place, &[&format!("{old}:{place}")])]);
    lab.kubectl(&["apply", "-k", &format!("{tree}/deploy")]);
    lab.await_pods();
    lab.kubectl(&["apply", "-f", &format!("{tree}/examples/adopt.yaml")]);
    lab.run(&["inside", &old, "rollout", "status", "--timeout", "10m"]);
    (lab, old)
}

fn upgrade(lab: &Lab) {
    lab.load_image();
    lab.kubectl(&["apply", "-k", &format!("{ROOT}/deploy")]);
    lab.kubectl(&["-n", "etcd-warden", "rollout", "restart", "daemonset/agent", "deployment/operator"]);
    lab.await_pods();
}

/// Only this release runs the keeper from a binary in the manifest folder.
fn await_new_keepers(lab: &Lab) {
    const RUNS: &str = r"cd /etc/kubernetes/manifests && ! test -e etcd-warden-trial.yaml &&
        grep -qF /.etcd-warden-keeper- etcd-warden-keeper.yaml &&
        pgrep -f -- $(grep -o -- '--build=[0-9a-f]*' etcd-warden-keeper.yaml)";
    let has_one = |node: &String| lab.attempt(&["on", node, "sh", "-c", RUNS]).status.success();
    until("every keeper is new", || lab.nodes().iter().all(has_one));
    lab.settle();
}

fn revisions(lab: &Lab) -> String {
    let fields = "-ojsonpath={range .items[*]}{.metadata.name} {.revision} {.data}{'\\n'}{end}";
    lab.kubectl(&["-n", "etcd-warden", "get", "controllerrevisions", "-l", "etcd-warden.io/revision", fields])
}

#[test]
#[ignore = "slow: make soak"]
fn an_upgrade_restarts_no_member_and_keeps_all_that_was_stored() {
    let (lab, old) = on_the_last_release();
    lab.patch(json!({"args": {"snapshot-count": "20000"}, "rollout": {"minReadySeconds": 1}}));
    lab.run(&["inside", &old, "rollout", "status", "--timeout", "10m"]);
    let backup: serde_json::Value =
        serde_json::from_str(&lab.run(&["inside", &old, "backup", "save", "-o", "json"])).unwrap();
    let stored = || {
        let member = |node: &String| {
            ["adoption", "original", "good", "identity"].map(|it| lab.journal(node)["member"][it].take())
        };
        let spec = lab.kubectl(&["get", "etcdcluster", "cluster", "-ojsonpath={.spec.args} {.status.currentRevision}"]);
        (lab.etcds(), revisions(&lab), spec, lab.nodes().iter().map(member).collect::<Vec<_>>())
    };
    let before = stored();
    assert_eq!(before.1.lines().count(), 2);

    upgrade(&lab);
    await_new_keepers(&lab);
    assert_eq!(stored(), before);
    let name = backup["name"].as_str().unwrap();
    assert_says(&lab.ask(&["backup", "list"]), &[name]);
    lab.ask(&["backup", "verify", name]);

    lab.ask(&["rollout", "undo"]);
    lab.settle();
    assert!(lab.nodes().iter().all(|node| !lab.etcd_command(node).contains("snapshot-count=20000")));
    assert_eq!(revisions(&lab), before.1);
}

#[test]
#[ignore = "slow: make soak"]
fn an_upgrade_in_mid_step_adds_no_restart() {
    let (lab, _) = on_the_last_release();
    let witness = Witness::of_members(&lab);
    lab.patch(
        json!({"args": {"snapshot-count": "20000"}, "rollout": {"minReadySeconds": 150, "deadlineSeconds": 600}}),
    );
    let is_new = |node: &String| lab.etcd_command(node).contains("snapshot-count=20000");
    until("a member runs the revision", || lab.nodes().iter().any(is_new));
    let node = lab.nodes().into_iter().find(is_new).unwrap();
    await_phase(&lab, &node, "gating");
    let process = lab.etcd(&node);

    upgrade(&lab);
    assert_eq!(lab.journal(&node)["step"]["phase"], "gating", "the step ended before the upgrade did");
    lab.patch(json!({"rollout": {"minReadySeconds": 1, "bakeSeconds": 0}}));
    await_new_keepers(&lab);
    lab.assert_all_run("snapshot-count=20000");
    assert_eq!(lab.etcd(&node), process);
    let testimony = witness.finish();
    testimony.assert_never_two_down();
    assert_eq!(testimony.outages().len(), 3, "{:?}", testimony.outages());
}
