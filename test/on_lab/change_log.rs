//! Undo: the change log, `--to`, `changes`, `undelete` and `usage`.

use std::collections::BTreeSet;
use std::fs;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use etcd_client::{PutOptions, Txn, TxnOp};
use k8s_openapi::jiff::Timestamp;
use rand::{Rng, SeedableRng};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::backups::tasks;
use crate::on_a_restore::assert_is_restored;
use crate::support::keys::age_key;
use crate::support::lab::{self, Lab, ON_NODE};
use crate::support::past::{State, with_etcd};
use crate::support::s3::S3;
use crate::support::witness::{etcd_client, inside};
use crate::support::{WARDEN, assert_says, printed, until};

const PASSWORD: &str = "correct-horse";
const WRITER: &str = "^/proc/self/exe change-log";

fn get(lab: &Lab, object: &str) -> Value {
    serde_json::from_str(&lab.kubectl(&["-n", "shop", "get", object, "-o", "json"])).unwrap()
}

fn in_shop(lab: &Lab, api: &str, kind: &str, name: &str, mut rest: Value) {
    (rest["apiVersion"], rest["kind"]) = (api.into(), kind.into());
    (rest["metadata"]["name"], rest["metadata"]["namespace"]) = (name.into(), "shop".into());
    // Each API server learns of a new kind in its own time.
    until(&format!("{kind} is created"), || {
        lab.feed(&["kubectl", "apply", "-f", "-"], &rest.to_string()).status.success()
    });
}

fn add_claim(lab: &Lab, name: &str, policy: &str) {
    let size = json!({"storage": "1Mi"});
    let spec = json!({"capacity": size, "accessModes": ["ReadWriteOnce"], "persistentVolumeReclaimPolicy": policy, "hostPath": {"path": format!("/tmp/{name}")}});
    lab.apply_object(json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}));
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": size}, "volumeName": name});
    in_shop(lab, "v1", "PersistentVolumeClaim", name, json!({"spec": spec}));
    until("the claim is bound", || get(lab, &format!("pvc/{name}"))["status"]["phase"] == "Bound");
}

fn open_shop(lab: &Lab) {
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}});
    let spec = json!({"group": "example.com", "scope": "Namespaced", "names": {"plural": "tills", "kind": "Till"}, "versions": [version]});
    lab.apply_object(json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "tills.example.com"}, "spec": spec}));
    lab.kubectl(&["create", "namespace", "shop"]);
    in_shop(lab, "example.com/v1", "Till", "front", json!({"spec": {"drawers": 1}}));
    let owner = json!({"apiVersion": "example.com/v1", "kind": "Till", "name": "front", "controller": true, "uid": get(lab, "till/front")["metadata"]["uid"]});
    in_shop(
        lab,
        "v1",
        "Secret",
        "login",
        json!({"metadata": {"ownerReferences": [owner]}, "stringData": {"password": PASSWORD}}),
    );
    in_shop(lab, "v1", "ConfigMap", "settings", json!({"data": {"price": "1"}}));
    in_shop(lab, "v1", "ServiceAccount", "default", json!({"imagePullSecrets": [{"name": "registry"}]}));
    in_shop(lab, "v1", "Service", "web", json!({"spec": {"selector": {"app": "web"}, "ports": [{"port": 80}]}}));
    add_claim(lab, "kept", "Retain");
    add_claim(lab, "lost", "Delete");
    let volumes = json!([{"name": "a", "configMap": {"name": "settings"}}, {"name": "b", "secret": {"secretName": "login"}}, {"name": "c", "persistentVolumeClaim": {"claimName": "kept"}}]);
    let mounts = ["a", "b", "c"].map(|name| json!({"name": name, "mountPath": format!("/{name}")}));
    let container = json!({"name": "web", "image": "registry.k8s.io/pause:3.10.1", "volumeMounts": mounts});
    let pod = json!({"tolerations": [{"operator": "Exists"}], "terminationGracePeriodSeconds": 1, "volumes": volumes, "containers": [container]});
    let spec = json!({"selector": {"matchLabels": {"app": "web"}}, "template": {"metadata": {"labels": {"app": "web"}}, "spec": pod}});
    in_shop(lab, "apps/v1", "Deployment", "web", json!({"spec": spec}));
}

fn await_pod(lab: &Lab) {
    until("the pod runs", || get(lab, "deployment/web")["status"]["readyReplicas"] == 1);
}

fn edit(lab: &Lab, price: &str) {
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings", "namespace": "shop"}, "data": {"price": price}});
    let apply = ["kubectl", "apply", "--server-side", "--force-conflicts", "--field-manager=pricing", "-f", "-"];
    assert!(lab.feed(&apply, &object.to_string()).status.success());
}

#[test]
fn a_namespace_that_was_edited_deleted_and_compacted_away_comes_back_with_one_command() {
    let lab = Lab::adopted();
    open_shop(&lab);
    lab.patch(json!({"backup": {"changeLog": {"enabled": true}}}));
    lab.await_log(3);
    assert_says(&lab.ask(&["backup", "list"]), &["these spans", "now"]);
    await_pod(&lab);
    edit(&lab, "2");
    lab.kubectl(&["-n", "shop", "patch", "till/front", "--type=merge", "-p", r#"{"spec": {"drawers": 2}}"#]);
    let (address, secret) =
        (get(&lab, "service/web")["spec"]["clusterIP"].take(), get(&lab, "secret/login")["data"].take());
    lab.kubectl(&["delete", "namespace", "shop"]);
    lab.kubectl(&["create", "configmap", "later"]);
    let changes = || lab.ask(&["changes", "--since", "10m", "-n", "shop"]);
    let has = |text: &str, words: &[&str]| text.lines().any(|line| words.iter().all(|word| line.contains(word)));
    until("the log has the deletion", || has(&changes(), &["Deleted", "namespaces/shop"]));
    let (all, one) = (changes(), lab.do_on("cp2", &["changes", "cm/settings", "-n", "shop"]));
    assert!(has(&all, &["Deleting", "namespaces/shop"]) && !all.contains("events/") && !all.contains("later"), "{all}");
    assert!(has(&one, &["Changed", "configmaps/settings", "pricing"]) && !one.contains("login"), "{one}");
    lab.compact("cp1");

    // The backup is on another node.
    let backups = lab.ask_json(&["backup", "list"]);
    let node =
        &lab.nodes().into_iter().find(|node| backups.as_array().unwrap().last().unwrap()["node"] != *node).unwrap();
    let said = lab.do_on(node, &["undelete", "namespace/shop", "--yes"]);
    eprintln!("{said}");
    assert_says(&said, &["in the change log", "Left to their controllers", "1 pods"]);
    assert!(has(&said, &["persistentvolumeclaims/lost", "DATA CANNOT COME BACK"]), "{said}");
    assert!(!said.contains(PASSWORD) && !said.contains(secret["password"].as_str().unwrap()), "{said}");
    await_pod(&lab);
    let (till, login) = (get(&lab, "till/front"), get(&lab, "secret/login"));
    assert_eq!((&get(&lab, "cm/settings")["data"]["price"], &till["spec"]["drawers"]), (&json!("2"), &json!(2)));
    assert_eq!((&login["data"], &login["metadata"]["ownerReferences"][0]["uid"]), (&secret, &till["metadata"]["uid"]));
    assert_eq!(get(&lab, "service/web")["spec"]["clusterIP"], address);
    assert_eq!(get(&lab, "sa/default")["imagePullSecrets"][0]["name"], "registry");
    assert_eq!(get(&lab, "pv/kept")["spec"]["claimRef"]["uid"], get(&lab, "pvc/kept")["metadata"]["uid"]);
    let shop =
        lab.kubectl(&["-n", "shop", "get", "ns/shop", "cm/settings", "deploy/web", "-oyaml", "--show-managed-fields"]);
    assert!(shop.contains("manager: pricing") && !shop.contains("etcd-warden"), "{shop}");

    lab.patch(json!({"backup": null}));
    lab.kubectl(&["delete", "--wait=false", "cm/later", "namespace/shop", "crd/tills.example.com", "pv/kept"]);
}

#[test]
#[ignore = "slow: make soak"]
fn without_a_log_undelete_uses_etcds_history_and_then_a_backup_and_overwrites_nothing() {
    let lab = Lab::up(&["--nodes", "1"]);
    lab.encrypt_secrets();
    lab.install();
    lab.apply(json!({"rollout": {"allowDowntime": true}}));
    lab.rolls_out();
    open_shop(&lab);
    lab.ask(&["backup", "save"]);
    let undelete = |args: &[&str]| printed(&lab.warden_on("cp1", &[&["undelete"], args].concat()));
    assert_says(&undelete(&["cm/settings"]), &["pass -n"]);
    assert_says(&undelete(&["ns/shop"]), &["exists, and no deletion of it is known"]);
    assert_says(&undelete(&["-n", "shop", "cm/typo"]), &["configmaps/typo of the namespace shop is not in"]);

    // What an object owned comes back with it, though that is encrypted.
    lab.kubectl(&["-n", "shop", "delete", "till/front", "--cascade=foreground"]);
    until("its Secret has gone", || !lab.kubectl(&["-n", "shop", "get", "secrets"]).contains("login"));
    assert_says(
        &undelete(&["-n", "shop", "till/front"]),
        &["From etcd's own history", "secrets/login", "nothing was changed"],
    );
    assert_says(&undelete(&["-n", "shop", "till/front", "--yes"]), &["created 2 object(s)"]);
    assert_eq!(
        get(&lab, "secret/login")["metadata"]["ownerReferences"][0]["uid"],
        get(&lab, "till/front")["metadata"]["uid"]
    );
    lab.kubectl(&["delete", "crd/tills.example.com"]);
    assert_says(&undelete(&["crd/tills.example.com", "--yes"]), &["tills.example.com/front", "created "]);
    assert_eq!(get(&lab, "till/front")["spec"]["drawers"], 1);

    let address = get(&lab, "service/web")["spec"]["clusterIP"].take();
    lab.kubectl(&["delete", "namespace/shop", "pv/kept"]);
    lab.kubectl(&["create", "service", "clusterip", "rival", "--tcp=80", "--clusterip", address.as_str().unwrap()]);
    lab.compact("cp1");
    let said = undelete(&["namespace/shop", "--yes"]);
    assert_says(
        &said,
        &[
            "what changed after",
            "cluster IP is taken",
            "`etcd-warden undelete persistentvolume/kept`",
            "it waits for persistentvolumeclaims/kept",
            "3 object(s) have not come back",
        ],
    );
    edit(&lab, "3");
    assert_says(&undelete(&["persistentvolume/kept", "--yes"]), &["created 1 object(s)"]);
    assert_says(&undelete(&["namespace/shop", "--yes"]), &["bound again", "created 3 object(s)"]);
    await_pod(&lab);
    assert_eq!(get(&lab, "cm/settings")["data"]["price"], "3");
}

#[test]
fn usage_names_the_field_manager_that_filled_the_database() {
    let lab = Lab::adopted();
    lab.kubectl(&["create", "namespace", "hoard"]);
    let map = |index: usize| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("map-{index}")}, "data": {"blob": "x".repeat(900_000)}});
    let maps = json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter((0..12).map(map))}).to_string();
    assert!(
        lab.feed(&["kubectl", "-n", "hoard", "create", "--field-manager=hoarder", "-f", "-"], &maps).status.success()
    );
    // It writes last, and owns more fields.
    lab.kubectl(&["-n", "hoard", "label", "configmaps", "--all", "a=1", "b=2", "c=3"]);
    let usage = lab.ask_json(&["usage", "--for", "3s"]);
    for (list, name) in [("managers", "hoarder"), ("namespaces", "hoard"), ("resources", "configmaps")] {
        let (first, filled) = (&usage[list][0], 12.0 * 900_000.0);
        assert!(first["name"] == name && (first["bytes"].as_f64().unwrap() / filled - 1.0).abs() < 0.05, "{first}");
        eprintln!("{first}");
    }
    assert_ne!(usage["member"], lab.leader());
    let leases = usage["resources"].as_array().unwrap().iter().find(|it| it["name"] == "leases").unwrap();
    assert!(leases["writesPerSecond"].as_f64().unwrap() > 0.0, "{leases}");
    assert_says(&lab.do_on("cp1", &["usage", "--for", "1s"]), &["hoarder", "History and overhead", "Growth: "]);
    lab.kubectl(&["-n", "hoard", "delete", "--wait=false", "configmaps", "--all"]);
    lab.kubectl(&["delete", "--wait=false", "namespace", "hoard"]);
}

/// Transactions that write, delete and lease keys, until etcd is gone. Each leaves a key of its own.
struct Load {
    acknowledged: Arc<Mutex<Vec<(Instant, String)>>>,
    stop: tokio::sync::oneshot::Sender<()>,
}

impl Load {
    fn start(lab: &Lab, node: &str) -> Self {
        let (address, (stop, stopped)) = (lab.socket(node, 2379), tokio::sync::oneshot::channel::<()>());
        let (acknowledged, mut random) = (Arc::<Mutex<Vec<_>>>::default(), rand_chacha::ChaCha8Rng::seed_from_u64(1));
        let told = acknowledged.clone();
        inside(async move || {
            let mut client = etcd_client(address).await;
            let write = async {
                for count in 0.. {
                    let (key, slot) =
                        (format!("/load/done/{count}"), format!("/load/slot/{}", random.random_range(0..50)));
                    let lease =
                        if count % 50 == 0 { client.lease_grant(3, None).await.map_or(0, |it| it.id()) } else { 0 };
                    let other = match random.random_range(0..4) {
                        0 => TxnOp::delete(slot, None),
                        _ => TxnOp::put(
                            slot,
                            vec![random.random(); random.random_range(0..9_000)],
                            Some(PutOptions::new().with_lease(lease)),
                        ),
                    };
                    if client.txn(Txn::new().and_then([TxnOp::put(key.clone(), "", None), other])).await.is_ok() {
                        told.lock().unwrap().push((Instant::now(), key));
                    }
                    tokio::time::sleep(Duration::from_millis(5)).await;
                }
            };
            tokio::select! { () = write => {}, _ = stopped => {} }
        });
        Self { acknowledged, stop }
    }

    fn await_more(&self) {
        let count = || self.acknowledged.lock().unwrap().len();
        let before = count();
        until("more is written", || count() > before + 300);
    }
}

#[test]
#[ignore = "slow: make soak"]
fn any_revision_is_restored_exactly_across_kills_and_an_outage_and_the_last_seconds_survive_the_loss_of_all_data() {
    let lab = Lab::adopted();
    let (s3, key) = (S3::start(&lab), age_key("log-key"));
    lab.patch(json!({"backup": {"s3": s3.spec(), "ageRecipients": [key.recipient], "changeLog": {"enabled": true}}}));
    let writer = &lab.await_log(1)[0];
    let other = &lab.nodes().into_iter().find(|node| node != writer).unwrap();
    let in_bucket = || {
        Vec::from_iter(
            lab.ask_json(&["backup", "list"])
                .as_array()
                .unwrap()
                .iter()
                .filter(|it| it["place"] == "s3://backups/prod")
                .cloned(),
        )
    };
    let backups = in_bucket().len();
    let (load, seed) = (Load::start(&lab, other), Timestamp::now().as_second().unsigned_abs());
    let (mut random, mut samples) = (rand_chacha::ChaCha8Rng::seed_from_u64(seed), Vec::<(i64, State)>::new());
    // The API server leaves at least five minutes of history.
    let mut sample_across = |event: &dyn Fn()| {
        let first = lab.revision(other);
        event();
        load.await_more();
        let revisions = [(); 3].map(|()| random.random_range(first..=lab.revision(other)));
        samples.extend(revisions.map(|revision| (revision, lab.state_at(other, revision))));
    };
    sample_across(&|| drop(lab.shell(writer, &format!("pkill -KILL -f '{WRITER}'"))));
    sample_across(&|| {
        lab.run(&["halt", writer]);
        until("another node has taken over", || {
            lab.status()["backup"]["changeLog"]["writers"][0].as_str().is_some_and(|it| it != writer)
        });
    });
    lab.run(&["boot", writer]);
    lab.settle();
    let heir = &lab.await_log(1)[0];
    sample_across(&|| {
        s3.signal(Signal::STOP);
        lab.await_status(&["ChangeLogBehind", "Change log: not up to date"]);
        lab.shell(heir, &format!("pkill -KILL -f '{WRITER}'"));
    });
    // Only the spools have these now.
    load.await_more();
    lab.compact(other);
    s3.signal(Signal::CONT);
    let end = lab.revision(other);
    samples.push((end, lab.state_at(other, end)));
    lab.await_log(1);

    let (environment, file) = (s3.environment(), lab::scratch("moment.db").display().to_string());
    let environment: Vec<_> = environment.iter().map(String::as_str).collect();
    let fetch = |to: &str| {
        let _ = fs::remove_file(&file);
        let command =
            [WARDEN, "backup", "get", "s3://backups/prod", "--to", to, "--identity", &key.file, "--out", &file];
        lab.attempt(&[&["inside", "env"], &environment[..], &command].concat())
    };
    until("the log has caught up", || fetch(&end.to_string()).status.success());
    for (revision, state) in &samples {
        let fetched = fetch(&revision.to_string());
        assert!(fetched.status.success(), "{}", printed(&fetched));
        assert!(lab.state_of(&file) == (*revision, state.clone()), "revision {revision} differs");
        eprintln!("revision {revision} has the same {} keys", state.len());
    }
    assert_eq!(in_bucket().len(), backups, "a gap would have started a snapshot");

    // A time leads to the last write before it.
    let create = |name: &str| lab.kubectl(&["create", "configmap", name]);
    create("early");
    until("the log has it", || lab.ask(&["changes", "cm/early", "--identity", &key.file]).contains("Created"));
    let between = Timestamp::now().to_string();
    create("late");
    until("the log has it", || lab.ask(&["changes", "cm/late", "--identity", &key.file]).contains("Created"));
    let opened = lab.run(&["on", other, ON_NODE, "backup", "open", "--to", &between, "--identity", &key.file]);
    let maps = lab.run(&["on", other, "kubectl", "--kubeconfig", &opened, "get", "configmaps"]);
    assert!(maps.contains("early") && !maps.contains("late"), "{maps}");
    lab.do_on(other, &["backup", "close"]);
    assert_says(&printed(&lab.warden_on(other, &["backup", "drill", "--to", "latest"])), &["encrypted", "--identity"]);
    assert_says(
        &lab.do_on(other, &["backup", "drill", "--to", "latest", "-i", &key.file]),
        &["with the change log to", "passed"],
    );

    // A gap is shown, and starts a snapshot.
    lab.patch(json!({"backup": {"changeLog": {"enabled": false}}}));
    until("nobody writes", || {
        lab.nodes().iter().all(|node| !lab.attempt(&["on", node, "pgrep", "-f", WRITER]).status.success())
    });
    let in_gap = lab.revision(other);
    load.await_more();
    lab.compact(other);
    lab.patch(json!({"backup": {"changeLog": {"enabled": true}}}));
    lab.await_log(1);
    let ends: Vec<_> = in_bucket().iter().map(|it| it["changeLog"]["to"]["revision"].as_i64()).collect();
    assert!(matches!(ends[..], [.., Some(end), None] if end < in_gap), "{ends:?}");
    assert_says(&printed(&fetch(&in_gap.to_string())), &["error: ", "one of these spans"]);
    assert_says(&printed(&lab.warden(&["changes", "--identity", &key.file])), &["the log has a gap"]);

    with_etcd(lab.socket(other, 2379), async |mut client| {
        let lease = client.lease_grant(45, None).await.unwrap().id();
        client.put("/load/leased", "", Some(PutOptions::new().with_lease(lease))).await.unwrap();
    });
    let (old_cluster, leased) = (lab.ids()[0].1, Instant::now());
    until("the load has gone on for longer than may be lost", || {
        load.acknowledged.lock().unwrap().last().unwrap().0 > leased + Duration::from_secs(8)
    });
    // Nothing that is on a node may be stored any more.
    let writer = &lab.await_log(1)[0];
    lab.shell(writer, &format!("pkill -STOP -f '{WRITER}'; rm -r /var/lib/etcd-warden/spool"));
    lab.nodes().iter().for_each(|node| lab.wipe(node));
    lab.shell(writer, &format!("pkill -KILL -f '{WRITER}'"));
    drop(load.stop);
    let restored = lab.attempt(
        &[&["on", other, "env"], &environment[..], &[ON_NODE, "restore", "--to", "latest", "--yes", "-i", &key.file]]
            .concat(),
    );
    assert!(restored.status.success(), "{}", printed(&restored));
    eprintln!("{}", printed(&restored));
    let (kept, acknowledged) = (BTreeSet::from_iter(lab.keys(other, "/load/")), load.acknowledged.lock().unwrap());
    let first_lost = acknowledged.iter().find(|(_, key)| !kept.contains(key));
    let loss = first_lost.map_or(Duration::ZERO, |(at, _)| acknowledged.last().unwrap().0 - *at);
    eprintln!("of {} writes, those of the last {loss:.1?} were lost", acknowledged.len());
    assert!(loss < Duration::from_secs(5) && kept.contains("/load/leased"));
    assert_is_restored(&lab, old_cluster);
    until("the leased key has expired", || lab.keys(other, "/load/leased").is_empty());
    // The new cluster gets a log of its own.
    lab.await_log(1);
    lab.patch(json!({"backup": null}));
    lab.ask(&["rollout", "resume"]);
    lab.settle();
    lab.run(&["etcdctl", "del", "--prefix", "/load/"]);
    lab.kubectl(&["delete", "configmap", "early", "late"]);
}

#[test]
#[ignore = "slow: make soak"]
fn retention_lets_the_log_go_and_revive_brings_back_what_was_written_after_the_last_backup() {
    let lab = Lab::up(&["--nodes", "1", "--spare", "1"]);
    lab.install();
    let (s3, key) = (S3::start(&lab), age_key("key"));
    let backup = json!({"s3": s3.spec(), "ageRecipients": [key.recipient], "kit": true, "keep": 2, "drill": false, "changeLog": {"enabled": true}});
    lab.apply(json!({"rollout": {"allowDowntime": true}, "backup": backup}));
    lab.rolls_out();
    lab.await_log(1);
    let first = s3.keys().into_iter().find(|key| key.ends_with(".changes")).unwrap();
    lab.patch(json!({"backup": {"schedule": "*/10 * * * * *"}}));
    until("the oldest file has gone", || !s3.keys().contains(&first));
    lab.patch(json!({"backup": {"schedule": null}}));
    lab.rolls_out();
    until("no backup is under way", || tasks(&lab).iter().all(|task| task["status"]["finishedAt"].is_string()));
    let backups = lab.ask_json(&["backup", "list"]);
    let scheduled = backups.as_array().unwrap().iter().filter(|it| it["origin"] == "Schedule");
    assert_eq!(Vec::from_iter(scheduled.map(|it| it["changeLog"].get("to"))), [Some(&Value::Null); 2]);

    lab.kubectl(&["create", "configmap", "last"]);
    until("the log has it", || lab.ask(&["changes", "cm/last", "--identity", &key.file]).contains("Created"));
    lab.lose_for_good(&["cp1"]);
    let environment = s3.environment();
    let revive = [WARDEN, "revive", "s3://backups/prod", "--to", "latest", "--identity", &key.file, "--yes"];
    lab.run(&[&["on", "cp2", "env"], &Vec::from_iter(environment.iter().map(String::as_str))[..], &revive].concat());
    let server = format!("--server=https://{}", lab.socket("cp2", 6443));
    lab.kubectl(&[&server, "get", "configmap", "last"]);
}
