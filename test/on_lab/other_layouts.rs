//! The handoff from legacy layouts and back, and life beside kubeadm. Each test makes a lab of its own.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::adoption::rolls_in_order;
use crate::faults::await_phase;
use crate::support::lab::{self, Lab, MANIFEST, ON_NODE};
use crate::support::spec::FATAL_LOG;
use crate::support::witness::Witness;
use crate::support::{ROOT, assert_says, image, printed, until};

const LEGACY: &str = "etc/kubernetes/manifests/etcd-member.yaml";
const LEGACY_IMAGE: &str = "registry.example/etcd:v3.4.23";

/// The folder of an etcd release's programs, which the lab has fetched.
fn programs(version: &str) -> String {
    let cache = std::env::var("XDG_CACHE_HOME").unwrap_or_else(|_| std::env::var("HOME").unwrap() + "/.cache");
    format!("{cache}/etcd-warden/etcd-{version}/bin")
}

fn put(lab: &Lab, node: &str, path: &str, text: &str) {
    let script = format!("mkdir -p $(dirname {path}); cat >{path}");
    assert!(lab.feed(&["on", node, "sh", "-ec", &script], text).status.success());
}

fn cut_power(lab: &Lab, while_off: impl Fn(&str)) {
    let nodes = lab.nodes();
    nodes.iter().for_each(|node| drop(lab.run(&["halt", node])));
    nodes.iter().for_each(|node| while_off(node));
    nodes.iter().for_each(|node| drop(lab.run(&["boot", node])));
}

fn await_api(lab: &Lab) {
    until("every API server is ready", || lab.nodes().iter().all(|node| lab.is_api_ready(node)));
}

/// Turns a kubeadm lab into the shape of OpenShift 4.3: a shell wrapper, files of variables, DNS names as peer URLs,
/// certificates under other names, and another pod name. Returns the manifest.
fn make_openshift_shaped(lab: &Lab) -> String {
    let (archive, bin) = (lab::scratch("legacy.tar"), programs("3.4.23"));
    let files = [
        "/bin/bash:/bin/sh".to_owned(),
        format!("{bin}/etcd:/usr/bin/etcd"),
        format!("{bin}/etcdctl:/usr/bin/etcdctl"),
    ];
    assert!(
        Command::new(format!("{ROOT}/scripts/mkimage"))
            .arg(&archive)
            .args([LEGACY_IMAGE, "-"])
            .args(files)
            .status()
            .unwrap()
            .success()
    );
    lab.run(&["load", archive.to_str().unwrap()]);
    for line in lab.run(&["etcdctl", "member", "list"]).lines() {
        let fields: Vec<_> = line.split(", ").collect();
        lab.run(&["etcdctl", "member", "update", fields[0], &format!("--peer-urls=https://{}:2380", fields[2])]);
    }
    for node in lab.nodes() {
        put(lab, &node, "/etc/etcd/etcd.conf", "#[member]\nETCD_QUOTA_BACKEND_BYTES=\"6442450944\"\n");
        let variables = format!("ETCD_DNS_NAME={node}\nETCD_IPV4_ADDRESS={}\n", lab.run(&["address", &node]));
        put(lab, &node, "/etc/etcd/discovered", &variables);
        let certificates = "/etc/kubernetes/static-pod-resources/etcd-member";
        let copy = format!(
            "for f in server.crt server.key peer.crt peer.key; do cp $f {certificates}/system:etcd-${{f%.*}}:{node}.${{f#*.}}; done"
        );
        lab.shell(
            &node,
            &format!("mkdir -p {certificates}; cd /etc/kubernetes/pki/etcd; cp ca.crt {certificates}; {copy}"),
        );
    }
    let manifest = fs::read_to_string(format!("{ROOT}/test/fixtures/etcd-member-on-lab.yaml")).unwrap();
    cut_power(lab, |node| {
        fs::remove_file(lab.file(node, MANIFEST)).unwrap();
        fs::write(lab.file(node, LEGACY), &manifest).unwrap();
    });
    await_api(lab);
    manifest
}

/// The node that the status says may go next.
fn next_to_go(lab: &Lab, gone: &[String]) -> String {
    crate::support::poll("a node may go", std::time::Duration::from_millis(250), || {
        let status = printed(&lab.warden(&["status"]));
        let node = status.split_once("AwaitingLegacy: ")?.1.split_once(": this node may go next")?.0.to_owned();
        (!gone.contains(&node)).then_some(node)
    })
}

fn condition(lab: &Lab, kind: &str) -> Value {
    lab.status()["conditions"].as_array().unwrap().iter().find(|condition| condition["type"] == kind).unwrap()["status"]
        .clone()
}

#[test]
#[ignore = "slow: make soak"]
fn an_openshift_shaped_cluster_is_taken_over_given_back_and_waited_for() {
    let lab = Lab::up(&["--etcd", "3.4.23"]);
    let legacy = make_openshift_shaped(&lab);
    let legacy_on = |node: &str| fs::read_to_string(lab.file(node, LEGACY)).ok();
    let assert_all_legacy = || {
        lab.nodes()
            .iter()
            .for_each(|node| assert_eq!((legacy_on(node), lab.manifest(node)), (Some(legacy.clone()), String::new())))
    };
    lab.install();
    let witness = Witness::of_members(&lab);

    lab.apply(json!({"args": {"log-outputs": FATAL_LOG}}));
    assert_says(&lab.stops(), &["RevisionFailed", FATAL_LOG, "back on its last good manifest"]);
    assert_all_legacy();

    let second = lab.rollout_order().remove(1);
    lab.apply(json!({}));
    await_phase(&lab, &second, "retiring");
    cut_power(&lab, |_| {});
    lab.settle();
    for node in lab.nodes() {
        assert_eq!(legacy_on(&node), None);
        let flags = [
            &format!("--name=etcd-member-{node}"),
            &format!("--initial-advertise-peer-urls=https://{node}:2380"),
            "--quota-backend-bytes=6442450944",
        ];
        assert_says(&lab.etcd_command(&node), &flags);
    }
    lab.await_status(&["Note on cp1", "discovery"]);
    witness.finish();

    let witness = Witness::of_members(&lab);
    let released = lab.warden(&["release", "--restore-legacy", "--yes"]);
    assert!(released.status.success(), "{}", printed(&released));
    assert_all_legacy();
    until("the keepers have left", || {
        lab.nodes().iter().all(|node| !lab.shell(node, "ls /etc/kubernetes/manifests").contains("warden"))
    });

    let etcds = lab.etcds();
    lab.patch(json!({"managed": null, "image": image("3.5.30"), "handoff": {"mode": "WaitForLegacy"}}));
    let first = next_to_go(&lab, &[]);
    assert_eq!(
        (lab.etcds(), condition(&lab, "Progressing"), condition(&lab, "Degraded")),
        (etcds, "True".into(), "False".into())
    );
    let is_waiting = || lab.log(&first, "wait-for-legacy").iter().any(|line| line.contains("still in force"));
    until("our pod waits", is_waiting);
    let runs_legacy = || {
        !lab.etcd(&first).is_empty()
            && lab
                .attempt(&["on", &first, "sh", "-c", "grep -L WARDEN_STAMP /proc/$(pgrep -x etcd)/environ | grep ."])
                .status
                .success()
    };
    let crashed = lab.etcd(&first);
    lab.shell(&first, "pkill -KILL -x etcd");
    until("the legacy member is back after a crash", || lab.etcd(&first) != crashed && runs_legacy());
    lab.run(&["reboot", &first]);
    until("the legacy member is back after a reboot", || runs_legacy() && lab.is_api_ready(&first));
    assert_eq!(lab.status()["updated"], "0/3");

    let mut gone = Vec::new();
    while gone.len() < 3 {
        let node = next_to_go(&lab, &gone);
        assert!(
            lab.nodes().iter().all(|node| !lab.manifest(node).contains("3.5.30")),
            "the version changed in mid-handoff"
        );
        fs::remove_file(lab.file(&node, LEGACY)).unwrap();
        gone.push(node);
    }
    lab.settle();
    assert_eq!(lab.run(&["etcdctl", "endpoint", "status"]).matches("3.5.30").count(), 3);
    assert!(lab.nodes().iter().all(|node| !lab.manifest(node).contains("wait-for-legacy")));

    let etcd = lab.etcd(&first);
    fs::write(lab.file(&first, LEGACY), &legacy).unwrap();
    lab.await_status(&[&format!("{first}: the legacy /{LEGACY} is back")]);
    until("the legacy etcd has been turned away", || {
        lab.log(&first, "etcd-member").iter().any(|line| line.contains("address already in use"))
    });
    assert!(lab.etcd(&first).contains(&etcd));
    witness.finish().assert_never_two_down();
}

const UNIT: &str = "/etc/systemd/system/etcd.service";
const UNIT_LINK: &str = "/etc/systemd/system/multi-user.target.wants/etcd.service";

/// Moves a member to a host process with a user of its own. The lab has no systemd, so a loop stands in for
/// `Restart=always`, until /run/etcd.stop appears.
fn make_host_service(lab: &Lab, node: &str) {
    let (address, pki, etcd) = (lab.run(&["address", node]), "/etc/ssl/etcd", "/var/lib/bin/etcd");
    let variables = format!(
        "ETCD_NAME=etcd{}\nETCD_DATA_DIR=/var/lib/etcd\nETCD_PROXY=off\nETCD_ELECTION_TIMEOUT=1500\n\
         ETCD_INITIAL_ADVERTISE_PEER_URLS=https://{address}:2380\nETCD_LISTEN_PEER_URLS=https://{address}:2380\n\
         ETCD_ADVERTISE_CLIENT_URLS=https://{address}:2379\nETCD_LISTEN_CLIENT_URLS=https://{address}:2379,https://127.0.0.1:2379\n\
         ETCD_TRUSTED_CA_FILE={pki}/ca.crt\nETCD_CERT_FILE={pki}/server.crt\nETCD_KEY_FILE={pki}/server.key\nETCD_CLIENT_CERT_AUTH=true\n\
         ETCD_PEER_TRUSTED_CA_FILE={pki}/ca.crt\nETCD_PEER_CERT_FILE={pki}/peer.crt\nETCD_PEER_KEY_FILE={pki}/peer.key\n\
         ETCD_PEER_CLIENT_CERT_AUTH=True\n\n# CLI settings\nETCDCTL_ENDPOINTS=https://127.0.0.1:2379\n",
        &node[2..]
    );
    put(lab, node, "/etc/etcd.env", &variables);
    put(
        lab,
        node,
        UNIT,
        &format!("[Service]\nUser=998\nEnvironmentFile=/etc/etcd.env\nExecStart={etcd}\nRestart=always\n"),
    );
    let set_up = format!(
        "mkdir -p /var/lib/bin $(dirname {UNIT_LINK}); ln -s {UNIT} {UNIT_LINK}; cp -L {}/etcd {etcd}; \
         cp -r /etc/kubernetes/pki/etcd {pki}; chown -R 998:998 {pki} /var/lib/etcd",
        programs("3.5.16")
    );
    let run = format!(
        "set -a; . /etc/etcd.env; until test -e /run/etcd.stop; do setpriv --reuid 998 --regid 998 --clear-groups {etcd}; sleep 1; done"
    );
    lab.shell(node, &format!("{set_up}; setsid -f sh -c '{run}' >/var/log/etcd.log 2>&1 </dev/null"));
}

#[test]
#[ignore = "slow: make soak"]
fn a_half_moved_cluster_with_host_services_is_handed_over() {
    let lab = Lab::up(&[]);
    cut_power(&lab, |node| {
        if node != "cp3" {
            fs::remove_file(lab.file(node, MANIFEST)).unwrap();
        }
    });
    ["cp1", "cp2"].into_iter().for_each(|node| make_host_service(&lab, node));
    await_api(&lab);
    lab.install();
    let (etcds, witness) = (lab.etcds(), Witness::of_members(&lab));
    lab.apply(json!({}));
    lab.await_status(&["HandoffRefused: cp1: systemd runs this member", "WaitForLegacy"]);
    assert_says(&printed(&lab.warden_on("cp1", &["member", "stop"])), &["use systemctl"]);
    assert_eq!(lab.etcds(), etcds);

    lab.patch(json!({"handoff": {"mode": "WaitForLegacy"}}));
    let mut gone = Vec::new();
    while gone.len() < 2 {
        let node = next_to_go(&lab, &gone);
        until("our pod waits", || !lab.log(&node, "wait-for-legacy").is_empty());
        let crashed = lab.etcd(&node);
        lab.shell(&node, "pkill -KILL -x etcd");
        until("the service is back", || {
            ![String::new(), crashed.clone()].contains(&lab.etcd(&node)) && lab.status()["healthy"] == "3/3"
        });
        assert_eq!(lab.etcd_command(&node).trim(), "/var/lib/bin/etcd");
        // Disabled is not enough while the old process has the data.
        lab.shell(&node, &format!("rm {UNIT_LINK}"));
        until("our pod waits for the data", || {
            lab.log(&node, "wait-for-legacy").iter().any(|line| line.contains("still has"))
        });
        lab.shell(&node, "touch /run/etcd.stop; pkill -x etcd");
        until("our pod runs", || lab.etcd_command(&node).contains("--election-timeout=1500"));
        assert_eq!(lab.shell(&node, "stat -c %u /proc/$(pgrep -x etcd)"), "998");
        gone.push(node);
    }
    lab.await_status(&["HandoffRefused: cp3", "cannot stand side by side", "Takeover"]);
    lab.patch(json!({"handoff": null}));
    lab.settle();
    assert_says(&lab.etcd_command("cp2"), &["--name=etcd2"]);
    assert!(
        lab.nodes()
            .iter()
            .all(|node| lab.manifest(node).contains("WARDEN_STAMP") && !lab.manifest(node).contains("wait-for-legacy"))
    );
    witness.finish().assert_never_two_down();
}

#[test]
#[ignore = "slow: make soak"]
fn kubeadm_upgrades_joins_and_resets_beside_us_and_release_leaves_etcd_alone() {
    let lab = Lab::up(&["--spare", "1"]);
    lab.install();
    rolls_in_order(&lab, || lab.apply(json!({"image": image("3.5.16"), "args": {"max-wals": 4}})));
    let witness = Witness::of_members(&lab);
    let config = || lab.kubectl(&["-n", "kube-system", "get", "configmap", "kubeadm-config", "-o", "yaml"]);
    until("kubeadm-config has the flag", || config().contains("max-wals"));
    let upgrade = |node: &str, flag: &str| {
        lab.run(&[
            "on",
            node,
            "kubeadm",
            "upgrade",
            "node",
            "phase",
            "control-plane",
            "--certificate-renewal=false",
            flag,
        ])
    };
    let etcds = lab.etcds();
    upgrade("cp1", "--etcd-upgrade=false");
    assert_eq!(lab.etcds(), etcds);

    lab.patch(json!({"kubeadm": {"syncConfig": false}}));
    lab.rolls_out();
    assert!(lab.feed(&["kubectl", "replace", "-f", "-"], &config().replace("3.5.16-0", "3.5.30-0")).status.success());
    let follower = lab.rollout_order().remove(0);
    upgrade(&follower, "--etcd-upgrade=true");
    lab.await_status(&[&format!("NewerImageHeld: {follower}"), &format!("set spec.image to {}", image("3.5.30"))]);
    assert!(lab.manifest(&follower).contains("3.5.30") && !lab.manifest(&follower).contains("WARDEN_STAMP"));
    lab.patch(json!({"image": image("3.5.30"), "kubeadm": null}));
    lab.settle();
    witness.finish().assert_never_two_down();

    let (etcds, witness) = (lab.etcds(), Witness::of_members(&lab));
    lab.run(&["join", "cp4"]);
    until("the new member is adopted", || lab.status()["updated"] == "4/4");
    lab.settle();
    assert_says(
        &fs::read_to_string(lab.file("cp4", "var/lib/etcd-warden/original/etcd.yaml")).unwrap(),
        &["3.5.30", "--max-wals=4"],
    );
    lab.run(&["on", "cp4", "kubeadm", "reset", "phase", "remove-etcd-member"]);
    lab.run(&["on", "cp4", "kubeadm", "reset", "--force"]);
    lab.kubectl(&["delete", "node", "cp4", "--wait=false"]);
    until("the member is forgotten", || {
        lab.status()["updated"] == "3/3" && lab.status()["members"].as_array().unwrap().len() == 3
    });
    assert_eq!(lab.manifest("cp4"), "");

    let has_keeper = |node: &str| lab.file(node, "etc/kubernetes/manifests/etcd-warden-keeper.yaml").exists();
    lab.run(&["on", "cp1", ON_NODE, "release", "--local"]);
    lab.await_status(&["cp1", "release --local"]);
    assert!(!has_keeper("cp1"));
    lab.kubectl(&["delete", "etcdcluster", "cluster"]);
    until("the keepers have left", || !has_keeper("cp2") && !has_keeper("cp3"));
    until("the guards have left", || !lab.kubectl(&["-n", "etcd-warden", "get", "pods,pdb"]).contains("guard"));

    // A new installation finds its own manifests, even on a node that has lost its journal.
    lab.kubectl(&["delete", "-k", &format!("{ROOT}/deploy")]);
    lab.shell("cp1", "rm /etc/kubernetes/manifests/.etcd-warden-released /var/lib/etcd-warden/journal.json");
    lab.install();
    lab.apply(json!({"image": image("3.5.30"), "args": {"max-wals": 4}}));
    until("all three are adopted again", || lab.status()["updated"] == "3/3");
    assert!(etcds.iter().all(|(node, etcd)| lab.etcd(node) == *etcd));
    witness.finish().assert_never_two_down();
}
