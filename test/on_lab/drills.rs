//! Backups that are restored into a scratch copy.

use std::fs;
use std::net::TcpListener;
use std::process::Command;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::keys::{ENCRYPTION_FILE, age_key, encryption};
use crate::support::lab::{self, Lab, ON_NODE};
use crate::support::s3::S3;
use crate::support::witness::inside;
use crate::support::{assert_says, image, printed, tool, until};

const FOLDER: &str = "var/lib/etcd-warden/backups";
/// The cluster's own webhooks are on a closed port, so that only a changed snapshot names the trap.
const CLOSED: &str = "10.77.0.1:9443";
const TRAP: &str = "10.77.0.1:9444";

fn add_webhook(lab: &Lab, place: &str) {
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"], "operations": ["*"]});
    let hook = json!({"name": "all.example.com", "clientConfig": {"url": format!("https://{place}/")}, "rules": [rule],
        "failurePolicy": "Ignore", "timeoutSeconds": 1, "sideEffects": "None", "admissionReviewVersions": ["v1"]});
    lab.apply_object(json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": {"name": "drill"}, "webhooks": [hook]}),
    );
}

/// A backup with an admission webhook, a conversion webhook and an extension server, which the cluster then forgets.
fn backup_with_webhooks(lab: &Lab) -> Value {
    let version = |name: &str| json!({"name": name, "served": true, "storage": name == "v2", "schema": {"openAPIV3Schema": {"type": "object"}}});
    let webhook = json!({"clientConfig": {"url": format!("https://{CLOSED}/")}, "conversionReviewVersions": ["v1"]});
    let spec = json!({"group": "example.com", "scope": "Cluster", "names": {"plural": "widgets", "kind": "Widget"},
        "versions": [version("v1"), version("v2")], "conversion": {"strategy": "Webhook", "webhook": webhook}});
    lab.apply_object(json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "widgets.example.com"}, "spec": spec}),
    );
    // Each API server learns of a new kind in its own time.
    let widget = json!({"apiVersion": "example.com/v2", "kind": "Widget", "metadata": {"name": "one"}}).to_string();
    let path = "/registry/example.com/widgets/one";
    lab.run(&["etcdctl", "put", path, &widget]);
    let spec = json!({"group": "metrics.example.com", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1,
        "insecureSkipTLSVerify": true, "service": {"namespace": "default", "name": "metrics"}});
    lab.apply_object(json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "v1.metrics.example.com"}, "spec": spec}),
    );
    lab.kubectl(&["create", "configmap", "past", "--from-literal=was=here"]);
    lab.kubectl(&["wait", "--for=condition=Established", "crd/widgets.example.com"]);
    until("the kind is registered", || {
        lab.attempt(&["kubectl", "get", "apiservice", "v1.example.com", "v2.example.com"]).status.success()
    });
    add_webhook(lab, CLOSED);
    let backup = lab.ask_json(&["backup", "save"]);
    lab.run(&["etcdctl", "del", path]);
    let objects = [
        "validatingwebhookconfiguration/drill",
        "apiservice/v1.metrics.example.com",
        "crd/widgets.example.com",
        "cm/past",
    ];
    lab.kubectl(&[&["delete", "--wait=false"], &objects[..]].concat());
    backup
}

/// The database of a plain snapshot, changed, with a fresh hash.
pub fn tampered(snapshot: &[u8], change: impl FnOnce(&mut [u8])) -> Vec<u8> {
    let mut database = snapshot[..snapshot.len() - 32].to_vec();
    change(&mut database);
    let hash = Sha256::digest(&database);
    [database, hash.to_vec()].concat()
}

/// Those with one key that every cluster has, since any others may be free.
pub fn zero_pages(database: &mut [u8]) {
    let holds = |at: &usize| database[*at..].starts_with(b"/registry/namespaces/kube-system");
    let pages: Vec<_> = (0..database.len()).filter(holds).map(|at| at / 4096).collect();
    assert!(!pages.is_empty());
    pages.into_iter().for_each(|page| database[page * 4096..][..4096].fill(0));
}

pub fn replace(database: &mut [u8], old: &str, new: &str) {
    let places: Vec<_> = (0..database.len()).filter(|at| database[*at..].starts_with(old.as_bytes())).collect();
    assert!(!places.is_empty());
    places.into_iter().for_each(|at| database[at..][..new.len()].copy_from_slice(new.as_bytes()));
}

/// Puts a snapshot on the backup's node as an uncompressed backup of format 1, and returns its name.
fn plant(lab: &Lab, like: &Value, label: &str, snapshot: &[u8]) -> String {
    let (name, mut description) = (format!("etcd-{label}.db"), like.clone());
    let file = lab.file(like["node"].as_str().unwrap(), &format!("{FOLDER}/{name}"));
    description.as_object_mut().unwrap().remove("snapshotSize");
    (description["formatVersion"], description["name"], description["size"]) =
        (1.into(), json!(name), snapshot.len().into());
    description["sha256"] = format!("{:x}", Sha256::digest(snapshot)).into();
    fs::write(&file, snapshot).unwrap();
    fs::write(file.with_extension("db.json"), description.to_string()).unwrap();
    name
}

fn plain(lab: &Lab, backup: &Value) -> Vec<u8> {
    let (name, out) = (backup["name"].as_str().unwrap(), lab::scratch(""));
    assert_says(&lab.ask(&["backup", "get", name, "--out", out.to_str().unwrap()]), &["is whole"]);
    let output = Command::new(tool("zstd")).arg("-dc").arg(out.join(name)).output().unwrap();
    assert!(output.status.success(), "{}", printed(&output));
    let file = out.join(name.trim_end_matches(".zst"));
    let get = ["backup", "get", name, "--plain", "--out", file.to_str().unwrap()];
    lab.ask(&get);
    assert_says(&printed(&lab.warden(&get)), &["error: ", "exists"]);
    assert!(fs::read(&file).unwrap() == output.stdout);
    output.stdout
}

fn leftovers(lab: &Lab, node: &str) -> String {
    lab.shell(node, "set +e; ls /etc/kubernetes/manifests | grep scratch; pgrep -l ^scratch-; find /run/etcd-warden/scratch /var/lib/etcd-warden/scratch -mindepth 1; true")
}

fn await_no_copy(lab: &Lab, node: &str) {
    until("the scratch copy is gone", || leftovers(lab, node).is_empty());
}

fn open(lab: &Lab, node: &str, args: &[&str]) -> String {
    lab.run(&[&["on", node, ON_NODE, "backup", "open"], args].concat())
}

#[test]
fn a_drill_passes_a_good_backup_fails_one_with_zeroed_pages_and_calls_no_webhook() {
    let lab = Lab::adopted();
    let (backup, etcds) = (backup_with_webhooks(&lab), lab.etcds());
    let (node, snapshot) = (backup["node"].as_str().unwrap(), plain(&lab, &backup));
    let zeroed = plant(&lab, &backup, "zeroed", &tampered(&snapshot, zero_pages));
    let good = plant(&lab, &backup, "good", &tampered(&snapshot, |database| replace(database, CLOSED, TRAP)));
    let trap = inside(async || TcpListener::bind(TRAP).unwrap()).join().unwrap();
    trap.set_nonblocking(true).unwrap();

    let path = format!("/{FOLDER}/{zeroed}");
    assert_says(&lab.do_on(node, &["backup", "verify", &path]), &["is whole"]);
    assert_says(
        &printed(&lab.warden_on(node, &["backup", "drill", &path])),
        &["error: ", "failed its drill", "damaged"],
    );
    lab.await_status(&["DrillFailed", &zeroed]);
    assert_says(
        &printed(&lab.warden_on(node, &["restore", &path, "--yes"])),
        &["error: ", "of its database is damaged"],
    );

    let drill = lab.ask_json(&["backup", "drill", &good])["drill"].take();
    assert_eq!(
        (&drill["verdict"], &drill["source"], &drill["secretRead"]),
        (&json!("Passed"), &json!("Stored"), &json!(true))
    );
    assert_eq!((&drill["counts"]["nodes"], &drill["counts"]["widgets.example.com"]), (&json!(3), &json!(1)), "{drill}");
    assert_eq!(drill["skipped"], json!(["metrics.example.com"]));
    let beside = fs::read(lab.file(node, &format!("{FOLDER}/{good}.json"))).unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&beside).unwrap()["drill"], drill);
    lab.await_status(&[&format!("{good} passed its drill"), "kept on the nodes only", "has no kit"]);
    assert_says(&lab.ask(&["backup", "list"]), &["DAMAGED", "Failed 2", "Passed 2"]);
    until("both have an Event", || {
        let events = lab.kubectl(&["get", "events"]);
        events.contains("DrillFailed") && events.contains("DrillPassed")
    });

    let kubeconfig = format!("--kubeconfig={}", open(&lab, node, &[&good]));
    let kubectl = |args: &[&str]| printed(&lab.attempt(&[&["on", node, "kubectl", &kubeconfig], args].concat()));
    assert_eq!(lab.run(&["on", node, "kubectl", &kubeconfig, "get", "cm", "past", "-ojsonpath={.data.was}"]), "here");
    assert_says(&kubectl(&["delete", "cm", "past"]), &["Forbidden"]);
    assert_says(&kubectl(&["get", "--raw", "/apis/example.com/v1/widgets"]), &[TRAP, "network is unreachable"]);
    let server = kubectl(&["config", "view", "-ojsonpath={.clusters[0].cluster.server}"]);
    let as_admin =
        ["on", node, "kubectl", "--kubeconfig=/etc/kubernetes/admin.conf", "--insecure-skip-tls-verify", "-s", &server];
    assert_says(
        &printed(&lab.attempt(&[&as_admin[..], &["get", "--raw", "/version"]].concat())),
        &["You must be logged in"],
    );
    assert!(server.starts_with("https://127.0.0.1:"));
    assert_eq!(lab.shell(node, "stat -c %a /run/etcd-warden/scratch/* /var/lib/etcd-warden/scratch/*"), "700\n700");
    assert!(trap.accept().is_err());
    lab.do_on(node, &["backup", "close"]);
    await_no_copy(&lab, node);
    assert_eq!(lab.etcds(), etcds);

    // An API server that has a network does fall into it.
    add_webhook(&lab, TRAP);
    until("the live cluster calls the webhook", || trap.accept().is_ok());
    drop(trap);
    lab.kubectl(&["delete", "validatingwebhookconfiguration/drill"]);
    lab.shell(node, &format!("rm /{FOLDER}/{good}* /{FOLDER}/{zeroed}*"));
}

#[test]
#[ignore = "slow: make soak"]
fn a_scratch_copy_goes_after_its_limit_a_kill_or_a_reboot_and_needs_room() {
    let lab = Lab::adopted();
    lab.kubectl(&["create", "configmap", "garbled", "--from-literal=a=b"]);
    let backup = lab.ask_json(&["backup", "save"]);
    lab.kubectl(&["delete", "configmap", "garbled"]);
    let (node, name) = (backup["node"].as_str().unwrap(), backup["name"].as_str().unwrap());
    // Whole pages, and an object that cannot be decoded: its name is said to be longer than it is.
    let garbled = tampered(&plain(&lab, &backup), |database| replace(database, "\n\x07garbled", "\x0f\x07garbled"));
    let garbled = format!("/{FOLDER}/{}", plant(&lab, &backup, "garbled", &garbled));
    assert_says(
        &printed(&lab.warden_on(node, &["backup", "drill", &garbled])),
        &["failed its drill", "configmaps cannot be read"],
    );
    lab.shell(node, &format!("rm {garbled}*"));

    // With the keeper frozen, the pod alone must clean up.
    let without_keeper = |end: &dyn Fn()| {
        assert!(lab.signal(node, "-STOP", "keeper"));
        end();
        await_no_copy(&lab, node);
        lab.signal(node, "-CONT", "keeper");
    };
    let mut killed =
        lab.command(&["on", node, ON_NODE, "backup", "drill", &format!("/{FOLDER}/{name}")]).spawn().unwrap();
    until("its etcd runs", || leftovers(&lab, node).contains(" scratch-etcd"));
    without_keeper(&|| drop(lab.shell(node, "pkill -KILL -f '^/var/lib/etcd-warden/bin/etcd-warden backup drill'")));
    assert!(!killed.wait().unwrap().success());
    open(&lab, node, &[name]);
    assert_eq!(lab.shell(node, "ps -o ni= -p $(pgrep -x scratch-api)").trim(), "19");
    without_keeper(&|| drop(lab.shell(node, "pkill -KILL -x scratch-etcd")));
    open(&lab, node, &[name, "--for", "90s"]);
    await_no_copy(&lab, node);
    let other = lab.nodes().into_iter().find(|other| other != node).unwrap();
    open(&lab, &other, &[name]);
    lab.run(&["reboot", &other]);
    await_no_copy(&lab, &other);
    lab.settle();

    lab.shell(node, "mount -t tmpfs -o size=64m tmpfs /var/lib/etcd-warden/scratch");
    assert_says(&printed(&lab.warden(&["backup", "drill", name])), &["error: ", "MiB free", "make room"]);
    assert_eq!(leftovers(&lab, node), "");
    lab.shell(node, "umount /var/lib/etcd-warden/scratch");
    assert_says(&lab.ask(&["backup", "drill"]), &["passed its drill"]);
}

#[test]
#[ignore = "slow: make soak"]
fn sealed_backups_are_drilled_daily_before_sealing_or_with_their_key() {
    let mut lab = Lab::adopted();
    lab.keep_to_itself();
    lab.encrypt_secrets();
    lab.kubectl(&["create", "secret", "generic", "sealed", "--from-literal=a=b"]);
    let (s3, key, wrong) = (S3::start(&lab), age_key("key"), age_key("wrong"));
    lab.patch(
        json!({"backup": {"s3": s3.spec(), "ageRecipients": [key.recipient], "kit": true, "schedule": "@yearly"}}),
    );
    // A drill of an earlier test would count for today.
    if lab.status()["backup"]["drill"]["last"].is_object() {
        lab.ask(&["backup", "drill"]);
    }
    lab.await_status(&["before it was sealed", "a Secret was read"]);
    assert!(!lab.ask(&["status"]).contains("If every machine is lost"));
    assert_eq!(lab.status()["backup"]["drill"]["last"]["record"]["kitFits"], true);

    let name = lab.ask_json(&["backup", "save"])["name"].as_str().unwrap().to_owned();
    assert_says(&printed(&lab.warden(&["backup", "drill", &name])), &["error: ", "--identity"]);
    let drill = |key: &str| printed(&lab.warden_on("cp1", &["backup", "drill", &name, "--identity", key]));
    assert_says(&drill(&wrong.file), &["error: ", "another key"]);
    lab.shell("cp1", &format!("mv {ENCRYPTION_FILE} /var/lib/enc.yaml"));
    assert_says(&drill(&key.file), &["error: ", ENCRYPTION_FILE, "copy it from another node"]);
    let record = || {
        lab.ask_json(&["backup", "list"]).as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()["drill"]
            .clone()
    };
    assert_eq!((record(), leftovers(&lab, "cp1")), (Value::Null, String::new()));
    lab.put("cp1", ENCRYPTION_FILE, &encryption("second", 'B'));
    assert_says(&drill(&key.file), &["failed its drill", "secretbox:first"]);
    lab.put("cp1", ENCRYPTION_FILE, &encryption("first", 'B'));
    assert_says(&drill(&key.file), &["failed its drill", "secretbox:first"]);
    lab.shell("cp1", &format!("mv /var/lib/enc.yaml {ENCRYPTION_FILE}"));
    assert_says(&drill(&key.file), &["passed its drill", "opened with its key"]);
    lab.await_status(&["opened with its key"]);
    assert_eq!(record()["source"], "Identity");
}

#[test]
#[ignore = "slow: make soak"]
fn the_new_minor_is_tried_on_a_copy_of_the_data_before_any_member_restarts() {
    let lab = Lab::up(&["--etcd", "3.5.37"]).adopt();
    // An etcd that is fine on no data, and exits on any that has been restored.
    let (script, programs) = (lab::scratch("etcd"), lab::programs("3.6.18"));
    let refusal = "case \"$*\" in */etcd-warden/scratch/*) echo 'panic: unknown bucket' >&2; exit 2 ;; esac";
    fs::write(&script, format!("#!/bin/sh\n{refusal}\nexec /real/etcd \"$@\"\n")).unwrap();
    fs::set_permissions(&script, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let files = [
        format!("{}:/usr/local/bin/etcd", script.display()),
        format!("{programs}/etcd:/real/etcd"),
        format!("{programs}/etcdctl:/usr/local/bin/etcdctl"),
        "/bin/dash:/bin/sh".into(),
    ];
    let picky = "localhost/picky/etcd:3.6.18";
    lab.run(&["load", &lab::make_image(picky, "-", &files.each_ref().map(String::as_str))]);
    let etcds = lab.etcds();
    lab.patch(json!({"image": picky}));
    assert_says(&lab.stops(), &["does not start on a copy of the member's data", "unknown bucket"]);
    assert_eq!(lab.etcds(), etcds);

    lab.patch(json!({"image": image("3.6.18")}));
    lab.rolls_out();
    lab.assert_all_on("3.6.18");
    for node in lab.nodes() {
        let log = lab.log(&node, "keeper").join("\n");
        assert_eq!(log.matches("verdict=Serves").count(), 1, "{log}");
        await_no_copy(&lab, &node);
    }
}
