//! Backups while other things are wrong.

use std::fs;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::backups::tasks;
use crate::support::lab::Lab;
use crate::support::prometheus::Prometheus;
use crate::support::{ROOT, Server, assert_says, poll, printed, until};

const FOLDER: &str = "/var/lib/etcd-warden/backups";

/// Waits for a scheduled backup that is asked for from now on, and returns its node.
fn next_backup(lab: &Lab, cause: &str) -> String {
    let (before, began): (Vec<_>, _) =
        (tasks(lab).iter().map(|task| task["metadata"]["name"].clone()).collect(), Instant::now());
    let is_next = |task: &Value| task["status"]["phase"] == "Succeeded" && !before.contains(&task["metadata"]["name"]);
    let task =
        poll(&format!("a backup comes {cause}"), Duration::from_secs(2), || tasks(lab).into_iter().find(is_next));
    let (node, name) =
        (task["status"]["node"].as_str().unwrap(), task["status"]["backups"][0]["name"].as_str().unwrap());
    lab.shell(node, &format!("test -s {FOLDER}/{name}"));
    eprintln!("{cause}, the next backup came after {:.0?}", began.elapsed());
    node.into()
}

fn patch(lab: &Lab, object: &str, operation: Value) {
    lab.kubectl(&["-n", "etcd-warden", "patch", object, "--type=json", "-p", &json!([operation]).to_string()]);
}

#[test]
#[ignore = "slow: make soak"]
fn a_backup_a_minute_keeps_coming_whatever_else_is_wrong() {
    let lab = Lab::adopted();
    let (spec, order, prometheus) = (lab.spec(), lab.rollout_order(), Prometheus::start(&lab, "prometheus-backups"));
    let selector = "/spec/template/spec/nodeSelector/agent";
    lab.kubectl(&["label", "nodes", "--all", "agent=on"]);
    patch(&lab, "daemonset/agent", json!({"op": "add", "path": selector, "value": "on"}));
    lab.await_pods();
    lab.patch(json!({"backup": {"schedule": "* * * * *", "drill": false}}));

    let last = next_backup(&lab, "with nothing wrong");
    let (hung, full) = if last == order[0] { (&order[1], &order[0]) } else { (&order[0], &order[1]) };
    let catch = "until pkill -STOP -f '^/proc/self/exe node-job'; do :; done";
    let mut catcher = Server(lab.command(&["on", hung, "sh", "-c", catch]).spawn().unwrap());
    until("a job hangs", || catcher.0.try_wait().unwrap().is_some());
    assert_ne!(&next_backup(&lab, "with a job that hangs"), hung);
    // Until that job has been done elsewhere, the next fault can leave only `hung` free, and a success clears its warning.
    lab.await_status(&["got no further in 120 s"]);
    assert_ne!(&next_backup(&lab, "with that job given up"), hung);
    let has_ended = |task: &Value| matches!(task["status"]["phase"].as_str(), Some("Succeeded" | "Failed"));
    until("no job is under way", || tasks(&lab).iter().all(has_ended));

    lab.shell(full, &format!("mount -t tmpfs -o size=1m tmpfs {FOLDER}"));
    assert_ne!(&next_backup(&lab, "with a follower that cannot store it"), full);
    until("both failures show", || {
        let said = lab.ask(&["status"]);
        said.contains("got no further in 120 s") && said.contains("make room")
    });
    lab.shell(full, &format!("umount {FOLDER}"));

    lab.patch(json!({"args": {"snapshot-cuont": 5}}));
    lab.await_status(&["InvalidSpec"]);
    next_backup(&lab, "with a typo in the spec");
    assert!(prometheus.value("max(etcd_warden_backup_overdue_seconds)").is_some());

    patch(&lab, "role/operator", json!({"op": "replace", "path": "/rules/0/verbs", "value": ["list", "watch"]}));
    lab.patch(json!({"args": {"snapshot-cuont": null, "max-snapshots": 9}}));
    lab.await_status(&["WriteRefused", "a new ControllerRevision"]);
    next_backup(&lab, "with the revision refused");
    patch(
        &lab,
        "clusterrole/etcd-warden-operator",
        json!({"op": "replace", "path": "/rules/1/verbs", "value": ["get"]}),
    );
    lab.patch(json!({"args": {"max-snapshots": null}}));
    let last = next_backup(&lab, "with the status refused");
    until("that shows too", || printed(&lab.warden(&["status"])).contains("has not been able to write the status"));
    lab.kubectl(&["apply", "-f", &format!("{ROOT}/deploy/rbac.yaml")]);

    lab.kubectl(&["label", "node", &last, "agent-"]);
    until("its agent is gone", || !lab.attempt(&["on", &last, "pgrep", "-f", "etcd-warden agent"]).status.success());
    assert_ne!(next_backup(&lab, "with an agent gone"), last);
    lab.await_status(&["AgentSilent", "Unknown (agent silent for "]);
    assert_eq!(lab.warden(&["rollout", "status", "--timeout", "2s"]).status.code(), Some(1));

    let began = Instant::now();
    lab.kubectl(&["label", "nodes", "--all", "agent-"]);
    let condition = |kind: &str| {
        lab.kubectl(&[
            "get",
            "etcdcluster/cluster",
            &format!("-ojsonpath={{.status.conditions[?(@.type=='{kind}')].status}}"),
        ])
    };
    until("no member is known", || lab.status()["healthy"] == "0/3");
    assert_eq!(["Available", "Ready", "Degraded"].map(condition), ["Unknown", "Unknown", "True"]);
    eprintln!("the loss of all agents was in the conditions after {:.0?}", began.elapsed());
    until("it fires", || {
        prometheus.value(r#"count(ALERTS{alertname="EtcdWardenAgentSilent", alertstate="firing"})"#) == Some(3.0)
    });
    eprintln!("and fired its alert for all three after {:.0?}", began.elapsed());

    patch(&lab, "daemonset/agent", json!({"op": "remove", "path": selector}));
    next_backup(&lab, "with the agents back");
    lab.replace_spec(&spec);
    lab.kubectl(&["delete", "etcdtasks", "--all"]);
    lab.settle();
}

#[test]
#[ignore = "slow: make soak"]
fn when_the_newest_backup_goes_with_its_node_another_is_taken() {
    let lab = Lab::adopted();
    let saved = lab.ask_json(&["backup", "save"]);
    let (node, name) = (saved["node"].as_str().unwrap(), saved["name"].as_str().unwrap());
    lab.do_on(node, &["member", "stop"]);
    assert_says(&lab.ask(&["member", "remove", node]), &[&format!("stay on {node}"), name, "unencrypted"]);
    until("the last backup is a later one, on another node", || {
        let backup = lab.status()["backup"].take();
        backup["lastSuccess"].as_str() > saved["takenAt"].as_str() && backup["lastPlace"] != node
    });
    lab.await_status(&["BackupsLeftBehind"]);
    lab.do_on(node, &["member", "replace", "--local"]);
    lab.await_voters();
    lab.settle();
}

#[test]
#[ignore = "slow: make soak"]
fn a_backup_keeps_clear_of_the_kubelets_eviction_threshold() {
    let lab = Lab::adopted();
    // The kubelets read this only as they start, so nothing is evicted.
    let set = |from: &str, to: &str| {
        for file in lab.nodes().iter().map(|node| lab.file(node, "var/lib/kubelet/config.yaml")) {
            let text = fs::read_to_string(&file).unwrap();
            fs::write(file, text.replace(&format!("nodefs.available: {from}"), &format!("nodefs.available: {to}")))
                .unwrap();
        }
    };
    set("0%", "99.9%");
    let refused = printed(&lab.warden(&["backup", "save"]));
    set("99.9%", "0%");
    assert_says(&refused, &["error: ", "cp1: ", "cp2: ", "cp3: ", "the kubelet; make room"]);
    lab.ask(&["backup", "save"]);
    lab.kubectl(&["delete", "etcdtasks", "--all"]);
}
