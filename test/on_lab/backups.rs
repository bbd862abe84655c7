//! Backups to S3 and to the nodes.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::lab::Lab;
use crate::support::s3::{KEYS, S3};
use crate::support::{assert_says, poll, printed, until};

const FOLDER: &str = "var/lib/etcd-warden/backups";
const EVERY_FIVE_SECONDS: &str = "*/5 * * * * *";

pub fn tasks(lab: &Lab) -> Vec<Value> {
    serde_json::from_value(
        serde_json::from_str::<Value>(&lab.kubectl(&["get", "etcdtasks", "-o", "json"])).unwrap()["items"].take(),
    )
    .unwrap()
}

/// Lets the schedule make four more backups, ends it, and returns the names of all that it made, oldest first.
fn run_schedule(lab: &Lab) -> Vec<String> {
    let saved = || {
        let is_saved = |task: &Value| task["spec"]["origin"] == "Schedule" && task["status"]["phase"] == "Succeeded";
        let names = tasks(lab)
            .into_iter()
            .filter(is_saved)
            .map(|task| task["status"]["backups"][0]["name"].as_str().unwrap().to_owned());
        names.collect::<Vec<_>>()
    };
    let before = saved().len();
    lab.patch(json!({"backup": {"schedule": EVERY_FIVE_SECONDS, "keep": 2, "drill": false}}));
    until("four scheduled backups are saved", || saved().len() >= before + 4);
    lab.patch(json!({"backup": {"schedule": null}}));
    lab.rolls_out();
    until("no task is left", || tasks(lab).iter().all(|task| task["status"]["finishedAt"].is_string()));
    saved()
}

#[test]
#[ignore = "slow: make soak"]
fn a_schedule_keeps_exactly_its_count_in_s3_beside_another_clusters_objects() {
    let lab = Lab::adopted();
    let s3 = S3::start(&lab);
    lab.patch(json!({"backup": {"s3": s3.spec()}}));
    let mut twin = lab.ask_json(&["backup", "save"]);
    let asked_for = twin["name"].as_str().unwrap().to_owned();
    assert_ne!(twin["node"], lab.leader());
    assert_says(&lab.ask(&["backup", "verify", &asked_for]), &["is whole"]);
    // A cluster with the same addresses has the same id.
    let theirs = "etcd-20200101T000000Z-cp1-000000.db";
    (twin["name"], twin["owner"], twin["origin"], twin["revision"]) =
        (theirs.into(), "other".into(), "Schedule".into(), 1.into());
    s3.put(&format!("prod/{theirs}.json"), &twin.to_string());
    [&format!("prod/{theirs}"), "prod/notes.txt", "prod/deeper/etcd-1.db", "staging/etcd-1.db"]
        .iter()
        .for_each(|key| s3.put(key, "x"));
    let mut expected = s3.keys();

    // The keeper is killed while its upload hangs.
    s3.signal(Signal::STOP);
    lab.patch(json!({"backup": {"schedule": EVERY_FIVE_SECONDS, "keep": 2, "drill": false}}));
    let is_uploading =
        |node: &String| lab.attempt(&["on", node, "pgrep", "-f", "^/proc/self/exe node-job"]).status.success();
    let node = poll("a backup is under way", std::time::Duration::from_millis(100), || {
        lab.nodes().into_iter().find(is_uploading)
    });
    assert!(lab.signal(&node, "-KILL", "keeper"));
    s3.signal(Signal::CONT);
    let saved = run_schedule(&lab);
    expected
        .extend(saved[saved.len() - 2..].iter().flat_map(|name| [format!("prod/{name}"), format!("prod/{name}.json")]));
    let sorted = |mut keys: Vec<String>| {
        keys.sort();
        keys
    };
    assert_eq!(sorted(s3.keys()), sorted(expected.clone()));
    assert_eq!(lab.ask(&["backup", "list"]).matches("s3://backups/prod").count(), 4);

    lab.patch(json!({"image": lab.other_image(), "backup": {"beforeUpgrade": "S3"}}));
    lab.rolls_out();
    assert_eq!(s3.keys().len(), expected.len() + 2);
    let expected = s3.keys();

    let refusal = || printed(&lab.warden(&["backup", "save"]));
    s3.set_secret("AWS_SECRET_ACCESS_KEY=wrong");
    assert_says(&refusal(), &["error: ", "check the bucket, the keys"]);
    s3.set_secret(KEYS[1]);
    lab.patch(json!({"backup": {"s3": {"endpoint": "https://10.77.0.1:1"}}}));
    assert_says(&refusal(), &["error: ", "refused", "that it is up"]);
    lab.await_status(&["BackupFailed"]);
    assert_eq!(sorted(s3.keys()), sorted(expected));
    lab.patch(json!({"backup": null}));
    lab.kubectl(&["delete", "etcdtasks", "--all"]);
}

#[test]
fn backups_on_nodes_are_counted_together_and_an_upgrade_waits_for_its_snapshot() {
    let lab = Lab::adopted();
    let saved = run_schedule(&lab);
    let on_nodes = || {
        let files =
            lab.nodes().into_iter().filter_map(|node| fs::read_dir(lab.file(&node, FOLDER)).ok()).flatten().flatten();
        let mut files: Vec<_> =
            files.filter(|file| saved.iter().any(|name| file.file_name() == name.as_str())).collect();
        files.sort_by_key(|file| file.file_name());
        files
    };
    until("two are left", || on_nodes().len() == 2);
    let (kept, newest) = (on_nodes(), saved.last().unwrap());
    assert!(kept[0].file_name() == saved[saved.len() - 2].as_str() && kept[1].file_name() == newest.as_str());
    assert_ne!(kept[0].path().parent(), kept[1].path().parent());
    let mut bytes = fs::read(kept[1].path()).unwrap();
    bytes[9_000] ^= 1;
    fs::write(kept[1].path(), bytes).unwrap();
    assert_says(&printed(&lab.warden(&["backup", "verify", newest])), &["error: ", "use another"]);
    until("it is listed as damaged", || lab.ask(&["backup", "list"]).contains("DAMAGED"));

    let etcds = lab.etcds();
    lab.nodes().iter().for_each(|node| {
        drop(lab.shell(node, "mkdir -p /var/lib/small; mount -t tmpfs -o size=8m tmpfs /var/lib/small"))
    });
    lab.patch(json!({"image": lab.other_image(), "backup": {"directory": "/var/lib/small"}}));
    let no_room =
        ["Snapshot: the first restart waits for a snapshot", "MiB free", "make room", "tried again each minute"];
    lab.await_status(&no_room);
    assert_says(&lab.ask(&["defrag"]), &["defragmented cp"]);
    lab.await_status(&no_room);
    assert_eq!(lab.etcds(), etcds);
    lab.nodes().iter().for_each(|node| assert_eq!(lab.shell(node, "ls -A /var/lib/small; umount /var/lib/small"), ""));
    lab.ask(&["rollout", "undo"]);
    lab.patch(json!({"backup": null}));
    lab.kubectl(&["delete", "etcdtasks", "--all"]);
}
