//! What a user can see: metrics, Events, history and plans.

use std::fs;
use std::time::Instant;

use serde_json::{Value, json};

use crate::support::lab::{self, Lab};
use crate::support::prometheus::Prometheus;
use crate::support::{ROOT, WARDEN, assert_says, printed, until};

pub fn plan(lab: &Lab, spec: Value) -> (bool, String) {
    let cluster = json!({"apiVersion": "etcd-warden.io/v1alpha1", "kind": "EtcdCluster", "metadata": {"name": "cluster"}, "spec": spec});
    let output = lab.feed(&["inside", WARDEN, "plan", "-f", "-"], &cluster.to_string());
    (output.status.success(), printed(&output))
}

#[test]
fn a_plan_foretells_the_rollout_and_history_and_events_record_it() {
    let lab = Lab::adopted();
    let (mut spec, order) = (serde_json::from_str::<Value>(&lab.spec()).unwrap(), lab.rollout_order());
    assert_eq!(plan(&lab, spec.clone()), (true, "No member would restart.\n".into()));
    spec["metrics"] = json!({"listen": "Node", "port": 2381});
    let (goes_through, text) = plan(&lab, spec.clone());
    assert!(goes_through, "{text}");
    assert_says(
        &text,
        &[
            &format!("1. {} restarts", order[0]),
            &format!("3. {} restarts", order[2]),
            &format!("+    - \"--listen-metrics-urls=http://{}", lab.socket(&order[0], 2381)),
        ],
    );
    spec["image"] = "registry.k8s.io/etcd:3.5.30-0".into();
    let (goes_through, text) = plan(&lab, spec);
    assert!(!goes_through && text.contains("Blocked by VersionRefused"), "{text}");

    lab.kubectl(&["delete", "events", "--field-selector=involvedObject.kind=EtcdCluster"]);
    lab.patch(json!({"metrics": {"listen": "Node", "port": 2381}}));
    lab.rolls_out();
    let last = lab.ask(&["history"]).lines().last().unwrap().to_owned();
    assert_says(&last, &["current", "metrics.port=2381"]);
    let number = last.split_whitespace().next().unwrap();
    assert_says(&lab.ask(&["history", "--revision", number]), &["kind: EtcdCluster", "port: 2381"]);
    let kubeconfig = lab::dir().join("admin.conf").display().to_string();
    let context = lab.kubectl(&["config", "current-context"]);
    let status_in = |context: &str| {
        let options = ["status", "-o", "yaml", "--kubeconfig", &kubeconfig, "--context", context];
        printed(&lab.attempt(&[&["inside", "env", "KUBECONFIG=/none", WARDEN], &options[..]].concat()))
    };
    assert_eq!(serde_saphyr::from_str::<Value>(&status_in(&context)).unwrap()["healthy"], "3/3");
    assert_says(&status_in("elsewhere"), &["error: ", "elsewhere"]);
    assert_says(&printed(&lab.warden(&["rollout", "undo", "--to-revision", "999"])), &["error: ", "999"]);
    until("each step has its Events", || {
        let events = lab.kubectl(&["get", "events", "--field-selector=involvedObject.kind=EtcdCluster"]);
        ["StepStarted", "StepFinished"].iter().all(|reason| events.matches(reason).count() >= 3)
            && events.contains("RolloutComplete")
    });
    assert_says(&lab.do_on("cp1", &["doctor"]), &["the node is adopted", "all 3 voter(s) serve", "disk speed"]);
}

#[test]
fn prometheus_finds_and_scrapes_every_documented_metric() {
    let lab = Lab::adopted();
    // Drains may have left both operators on one node, where they are one target. A new one goes to another node.
    let standby = format!("--field-selector=metadata.name!={}", lab.lease_holder());
    lab.kubectl(&["-n", "etcd-warden", "delete", "pods", "-l", "app.kubernetes.io/component=operator", &standby]);
    lab.await_pods();
    lab.patch(json!({"metrics": {"listen": "Node", "port": 2381}, "backup": {"schedule": "@yearly", "changeLog": {"enabled": true}}}));
    lab.rolls_out();
    let prometheus = Prometheus::start(&lab, "prometheus");
    let value = |query: &str| prometheus.value(query);
    for (query, wanted) in [
        (r#"sum(up{service="etcd"})"#, 3.0),
        (r#"sum(up{service="operator"})"#, 2.0),
        ("sum(etcd_server_has_leader)", 3.0),
        ("sum(etcd_warden_keeper_member_serving)", 3.0),
        ("sum(etcd_warden_operator_leader)", 1.0),
        (r#"min(etcd_warden_members{state="healthy"})"#, 3.0),
        ("count(histogram_quantile(0.99, etcd_warden_wal_fsync_duration_seconds_bucket) > 0)", 3.0),
        ("sum(etcd_warden_leader_changes_total) - sum(etcd_server_leader_changes_seen_total)", 0.0),
        ("count(etcd_warden_certificate_expiry_timestamp_seconds > time())", 15.0),
    ] {
        until(&format!("{query} is {wanted}"), || value(query) == Some(wanted));
    }
    let docs = fs::read_to_string(format!("{ROOT}/docs/monitoring.md")).unwrap();
    let words = docs.split(|c: char| !c.is_ascii_lowercase() && c != '_');
    for metric in words.filter(|word| {
        word.starts_with("etcd_warden_")
            && !["etcd_warden_", "etcd_warden_keeper_problem", "etcd_warden_member_silent_seconds"].contains(word)
    }) {
        until(&format!("{metric} is scraped"), || value(metric).is_some());
    }
    lab.patch(json!({"backup": null}));
}

#[test]
fn with_no_operator_nothing_is_shown_as_the_present() {
    let lab = Lab::adopted();
    let scale = |count: &str| lab.kubectl(&["-n", "etcd-warden", "scale", "deployment/operator", "--replicas", count]);
    let (spec, began) = (serde_json::from_str::<Value>(&lab.spec()).unwrap(), Instant::now());
    scale("0");
    lab.await_status(&["OperatorSilent", "Unknown (operator silent for "]);
    eprintln!("`status` said so after {:.1?}", began.elapsed());

    assert!(lab.status()["conditions"].as_array().unwrap().iter().all(|condition| condition["status"] == "Unknown"));
    for said in [lab.ask(&["status"]), lab.ask(&["member", "list"])] {
        assert!(!said.contains("Healthy") && said.matches("operator silent for").count() == 3, "{said}");
    }
    let followed = lab.warden(&["rollout", "status", "--timeout", "2s"]);
    assert_eq!(followed.status.code(), Some(1));
    assert_says(&printed(&followed), &["the operator has been silent since"]);
    let (goes_through, text) = plan(&lab, spec);
    assert!(!goes_through && text.contains("Blocked by OperatorSilent"), "{text}");

    scale("2");
    lab.await_pods();
    lab.settle();
}

#[test]
#[ignore = "slow: make soak"]
fn history_marks_a_failed_revision_and_compares_with_what_has_run() {
    let lab = Lab::adopted();
    let spec = lab.spec();
    lab.patch(json!({"args": {"log-outputs": crate::support::spec::FATAL_LOG}}));
    lab.kubectl(&["annotate", "--overwrite", "etcdcluster/cluster", "kubernetes.io/change-cause=log to a file"]);
    assert_says(&lab.stops(), &["RevisionFailed"]);
    lab.replace_spec(&spec);
    lab.kubectl(&["annotate", "etcdcluster/cluster", "kubernetes.io/change-cause-"]);
    lab.change();
    lab.settle();
    let history = lab.ask(&["history"]);
    let [last, failed] = history.lines().rev().take(2).collect::<Vec<_>>()[..] else { panic!("{history}") };
    assert_says(failed, &["failed", "args.log-outputs=", "log to a file"]);
    assert!(last.contains("current") && !last.contains("log"), "{history}");
}
