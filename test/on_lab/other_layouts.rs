//! The handoff from legacy layouts and back, and life beside kubeadm. Each test makes a lab of its own.

use std::fs;

use serde_json::{Value, json};

use crate::faults::await_phase;
use crate::support::lab::{self, Lab, MANIFEST, programs, with_etcd};
use crate::support::spec::FATAL_LOG;
use crate::support::witness::Witness;
use crate::support::{ROOT, STOCK_ETCD, assert_says, image, printed, until};

const LEGACY: &str = "etc/kubernetes/manifests/etcd-member.yaml";
const LEGACY_IMAGE: &str = "registry.example/etcd:v3.4.23";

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
    let bin = programs("3.4.23");
    let files = ["/bin/bash:/bin/sh", &format!("{bin}/etcd:/usr/bin/etcd"), &format!("{bin}/etcdctl:/usr/bin/etcdctl")];
    lab.run(&["load", &lab::make_image(LEGACY_IMAGE, "-", &files)]);
    for line in lab.run(&["etcdctl", "member", "list"]).lines() {
        let fields: Vec<_> = line.split(", ").collect();
        lab.run(&["etcdctl", "member", "update", fields[0], &format!("--peer-urls=https://{}:2380", fields[2])]);
    }
    for node in lab.nodes() {
        lab.put(&node, "/etc/etcd/etcd.conf", "#[member]\nETCD_QUOTA_BACKEND_BYTES=\"6442450944\"\n");
        let variables = format!("ETCD_DNS_NAME={node}\nETCD_IPV4_ADDRESS={}\n", lab.run(&["address", &node]));
        lab.put(&node, "/etc/etcd/discovered", &variables);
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
    lab.run(&["load-etcd", "3.5.30"]);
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
                .attempt(&["on", &first, "sh", "-c", &with_etcd("grep -L WARDEN_STAMP /proc/$etcd/environ | grep .")])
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
    lab.assert_all_on("3.5.30");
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

/// Moves a member to a systemd service with a user of its own.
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
    lab.put(node, "/etc/etcd.env", &variables);
    let rest = "RestartSec=1\nStandardOutput=append:/var/log/etcd.log\n[Install]\nWantedBy=multi-user.target\n";
    lab.put(
        node,
        UNIT,
        &format!("[Service]\nUser=etcd-lab\nEnvironmentFile=/etc/etcd.env\nExecStart={etcd}\nRestart=always\n{rest}"),
    );
    let set_up = format!(
        "echo etcd-lab:x:64000:64000::/:/bin/false >>/etc/passwd; mkdir -p /var/lib/bin; cp -L {}/etcd {etcd}; \
         cp -r /etc/kubernetes/pki/etcd {pki}; chown -R 64000:64000 {pki} /var/lib/etcd; systemctl enable --now etcd",
        programs(STOCK_ETCD)
    );
    lab.shell(node, &set_up);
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
        lab.shell(&node, "systemctl disable etcd");
        until("our pod waits for the data", || {
            lab.log(&node, "wait-for-legacy").iter().any(|line| line.contains("still has"))
        });
        lab.shell(&node, "systemctl stop etcd");
        until("our pod runs", || lab.etcd_command(&node).contains("--election-timeout=1500"));
        assert_eq!(lab.shell(&node, &with_etcd("stat -c %u /proc/$etcd")), "64000");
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
