//! Life beside kubeadm.

use std::fs;

use serde_json::{Value, json};

use crate::adoption::rolls_in_order;
use crate::insight::plan;
use crate::support::lab::{Lab, ON_NODE};
use crate::support::witness::Witness;
use crate::support::{NEXT_ETCD, ROOT, STOCK_ETCD, assert_says, image, printed, until};
use crate::versions::v2;

fn write_config(lab: &Lab, change: impl FnOnce(&mut Value), annotations: Value) {
    let mut config = lab.kubeadm_config();
    change(&mut config["etcd"]["local"]);
    let patch = json!({"metadata": {"annotations": annotations}, "data": {"ClusterConfiguration": config.to_string()}});
    lab.kubectl(&[
        "-n",
        "kube-system",
        "patch",
        "configmap",
        "kubeadm-config",
        "--type=merge",
        "-p",
        &patch.to_string(),
    ]);
}

fn upgrade_node(lab: &Lab, node: &str, flag: &str) {
    lab.run(&["on", node, "kubeadm", "upgrade", "node", "phase", "control-plane", "--certificate-renewal=false", flag]);
}

fn await_all_updated(lab: &Lab) {
    let count = lab.nodes().len();
    until("every member is adopted", || {
        lab.status()["updated"] == format!("{count}/{count}")
            && lab.nodes().iter().all(|node| lab.manifest(node).contains("WARDEN_STAMP"))
    });
    lab.settle();
}

#[test]
fn after_adoption_and_release_kubeadm_config_means_what_it_meant() {
    let lab = Lab::adopted();
    let (found, spec) = (lab.kubeadm_config_as_found(), lab.spec());
    let mut wanted: Value = serde_json::from_str(&spec).unwrap();
    wanted["args"]["feature-gates"] = "LeaseCheckpoint=true".into();
    let gates = "--feature-gates=InitialCorruptCheck=true,LeaseCheckpoint=true";
    assert_says(&plan(&lab, wanted.clone()).1, &["In the ConfigMap kubeadm-config", gates]);
    lab.replace_spec(&wanted.to_string());
    lab.rolls_out();
    assert_ne!(lab.kubeadm_config(), found);
    until("an Event tells of it", || {
        lab.kubectl(&["get", "events", "--field-selector=reason=KubeadmConfigChanged"]).contains(gates)
    });

    let etcds = lab.etcds();
    let released = lab.warden(&["release"]);
    assert!(released.status.success(), "{}", printed(&released));
    assert_says(&printed(&released), &["no --feature-gates", "etcd.local.extraArgs"]);
    assert_eq!(lab.kubeadm_config(), found);
    assert!(!lab.kubectl(&["-n", "kube-system", "get", "cm/kubeadm-config", "-oyaml"]).contains("etcd-warden"));
    until("the keepers have left", || {
        lab.nodes().iter().all(|node| !lab.shell(node, "ls -A /etc/kubernetes/manifests").contains("warden"))
    });
    lab.patch(json!({"managed": null}));
    await_all_updated(&lab);
    assert_eq!(lab.etcds(), etcds);
}

#[test]
#[ignore = "slow: make soak"]
fn beside_us_kubeadm_takes_a_cluster_from_1_33_and_3_5_to_1_34_and_3_6() {
    let lab = Lab::up(&["--kubernetes", "1.33.4", "--nodes", "2", "--spare", "2"]);
    lab.install();
    // kubeadm 1.34 sets the second itself, under another name, and etcd exits on both together.
    let args = json!({"max-wals": 4, "watch-progress-notify-interval": "7s"});
    lab.apply(json!({"args": args, "rollout": {"allowDowntime": true}}));
    lab.settle();
    assert_says(&lab.kubeadm_config().to_string(), &["max-wals"]);
    assert_eq!(lab.kubeadm_config()["etcd"]["local"]["imageTag"], Value::Null);
    let witness = Witness::of_members(&lab);
    lab.run(&["join", "cp3"]);
    await_all_updated(&lab);
    lab.patch(json!({"rollout": {"allowDowntime": null}}));
    lab.assert_all_on("3.5.21");
    witness.finish();

    let witness = Witness::of_members(&lab);
    lab.run(&["install-kubernetes", "1.34.3"]);
    let offline = [
        "--skip-phases=addon/coredns",
        "--ignore-preflight-errors=CoreDNSUnsupportedPlugins,CoreDNSMigration,ImagePull",
    ];
    let upgrade = |node: &str, args: &[&str]| {
        lab.run(&[&["on", node, "kubeadm", "upgrade"], args, &offline].concat());
    };
    upgrade("cp1", &["apply", "v1.34.3", "--yes"]);
    lab.await_status(&["KubeadmHalfway: cp1", "not cp2 and cp3", "kubeadm upgrade node", "3.5.32 or a later 3.5"]);
    ["cp2", "cp3"].iter().for_each(|node| upgrade(node, &["node"]));
    await_all_updated(&lab);
    witness.finish().assert_never_two_down();

    // The new kubelet starts every static pod anew, at a time of its own choosing.
    let witness = Witness::of_members(&lab);
    for node in lab.nodes() {
        lab.shell(&node, "systemctl restart kubelet");
        until("the new kubelet reports", || {
            printed(&lab.attempt(&["kubectl", "get", "node", &node])).contains("v1.34.3")
        });
        lab.await_voters();
    }
    lab.settle();
    lab.run(&["join", "cp4"]);
    await_all_updated(&lab);
    witness.finish();
    lab.assert_all_on(STOCK_ETCD);
    assert_eq!(lab.kubectl(&["get", "nodes"]).matches("v1.34.3").count(), 4);
    for flag in ["--feature-gates=InitialCorruptCheck=true", "--watch-progress-notify-interval=7s", "--max-wals=4"] {
        lab.assert_all_run(flag);
    }

    // kubeadm's manifests had this flag only from the spec.
    lab.patch(json!({"args": null}));
    lab.settle();
    assert!(["cp1", "cp2"].iter().all(|node| !lab.etcd_command(node).contains("max-wals")));
    assert_eq!(lab.kubeadm_config()["etcd"], lab.kubeadm_config_as_found()["etcd"]);
}

#[test]
#[ignore = "slow: make soak"]
fn beside_us_an_old_pin_is_removed_and_the_spec_finishes_what_kubeadm_began() {
    let lab = Lab::up(&["--etcd", "3.5.21"]);
    lab.run(&["load-etcd", "3.5.37"]);
    // As the first release left it, for an empty spec.
    write_config(
        &lab,
        |local| local["imageRepository"] = "registry.k8s.io".into(),
        json!({"etcd-warden.io/extra-args": ""}),
    );
    let lab = lab.adopt();
    lab.await_status(&["kubeadm-config pins etcd to 3.5.21-0", "`etcd-warden unpin`"]);
    assert_says(&lab.ask(&["unpin"]), &["no imageTag"]);
    assert_eq!(lab.kubeadm_config()["etcd"]["local"], json!({"dataDir": "/var/lib/etcd"}));
    until("the warning has gone", || !lab.ask(&["status"]).contains("unpin"));

    let witness = Witness::of_members(&lab);
    upgrade_node(&lab, "cp1", "--etcd-upgrade=true");
    let ways_out =
        ["KubeadmHalfway: cp1", &format!("3.5.32 or a later 3.5, and once they run that, to {}", image(STOCK_ETCD))];
    lab.await_status(&ways_out);
    lab.patch(json!({"image": image(STOCK_ETCD)}));
    lab.await_status(&ways_out);
    for version in ["3.5.37", STOCK_ETCD] {
        lab.patch(json!({"image": image(version)}));
        lab.rolls_out();
        lab.assert_all_on(version);
    }
    witness.finish().assert_never_two_down();

    // Deleting the EtcdCluster is a release too. Under Cluster API nothing is written.
    let tag = || lab.kubeadm_config()["etcd"]["local"]["imageTag"].take();
    until("the spec's image is pinned", || tag() == "3.6.5-0");
    lab.kubectl(&["delete", "etcdcluster", "cluster"]);
    until("the pin is taken back", || tag().is_null());
    lab.kubectl(&["annotate", "node", "cp1", "cluster.x-k8s.io/machine=cp1"]);
    let spec = json!({"image": image(NEXT_ETCD)});
    assert!(!printed_plan(&lab, &spec).contains("kubeadm-config"));
    lab.apply(spec);
    lab.settle();
    assert_eq!(tag(), Value::Null);
}

#[test]
#[ignore = "slow: make soak"]
fn beside_us_etcd_is_handed_back_to_kubeadm_after_a_warning_of_v2_data() {
    let lab = Lab::up(&["--etcd", "3.5.21"]);
    lab.run(&["load-etcd", "3.5.37"]);
    lab.install();
    lab.apply(json!({"image": image("3.5.37"), "args": {"enable-v2": true, "snapshot-count": 500}}));
    lab.settle();
    let tag = || lab.kubeadm_config()["etcd"]["local"]["imageTag"].take();
    until("the spec's image is pinned", || tag() == "3.5.37-0");
    assert_says(&lab.ask(&["unpin"]), &["stays pinned to spec.image", "pause"]);
    v2(&lab, "PUT");

    let (etcds, witness) = (lab.etcds(), Witness::of_members(&lab));
    lab.ask(&["rollout", "pause"]);
    lab.patch(json!({"image": null, "args": {"enable-v2": null}}));
    lab.await_status(&["`kubeadm upgrade` to Kubernetes 1.34 would fail here", "/flannel"]);
    v2(&lab, "DELETE");
    until("the warning and the pin have gone", || !lab.ask(&["status"]).contains("would fail") && tag().is_null());
    assert_eq!(lab.etcds(), etcds);

    lab.nodes().iter().for_each(|node| upgrade_node(&lab, node, "--etcd-upgrade=true"));
    lab.ask(&["rollout", "resume"]);
    await_all_updated(&lab);
    lab.assert_all_on(STOCK_ETCD);
    lab.assert_all_run("--snapshot-count=500");
    witness.finish().assert_never_two_down();
}

fn printed_plan(lab: &Lab, spec: &Value) -> String {
    let (_, text) = plan(lab, spec.clone());
    assert_says(&text, &["restarts"]);
    text
}

#[test]
#[ignore = "slow: make soak"]
fn beside_us_a_newer_image_than_the_specs_is_held_and_nodes_join_and_reset() {
    let mut lab = Lab::up(&["--spare", "1"]);
    lab.install();
    rolls_in_order(&lab, || lab.apply(json!({"image": image(STOCK_ETCD), "args": {"max-wals": 4}})));
    let witness = Witness::of_members(&lab);
    let config = || lab.kubectl(&["-n", "kube-system", "get", "configmap", "kubeadm-config", "-o", "yaml"]);
    assert_says(&config(), &["max-wals"]);
    let etcds = lab.etcds();
    upgrade_node(&lab, "cp1", "--etcd-upgrade=false");
    assert_eq!(lab.etcds(), etcds);

    lab.patch(json!({"kubeadm": {"syncConfig": false}}));
    lab.rolls_out();
    assert!(lab.feed(&["kubectl", "replace", "-f", "-"], &config().replace(STOCK_ETCD, NEXT_ETCD)).status.success());
    let follower = lab.rollout_order().remove(0);
    upgrade_node(&lab, &follower, "--etcd-upgrade=true");
    lab.await_status(&[&format!("NewerImageHeld: {follower}"), &format!("set spec.image to {}", image(NEXT_ETCD))]);
    assert!(lab.manifest(&follower).contains(NEXT_ETCD) && !lab.manifest(&follower).contains("WARDEN_STAMP"));
    lab.patch(json!({"image": image(NEXT_ETCD), "kubeadm": null}));
    lab.settle();
    witness.finish().assert_never_two_down();

    let (etcds, witness) = (lab.etcds(), Witness::of_members(&lab));
    lab.run(&["join", "cp4"]);
    until("the new member is adopted", || lab.status()["updated"] == "4/4");
    lab.settle();
    assert_says(
        &fs::read_to_string(lab.file("cp4", "var/lib/etcd-warden/original/etcd.yaml")).unwrap(),
        &[NEXT_ETCD, "--max-wals=4"],
    );
    lab.use_api_of("cp1");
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
    lab.apply(json!({"image": image(NEXT_ETCD), "args": {"max-wals": 4}}));
    until("all three are adopted again", || lab.status()["updated"] == "3/3");
    assert!(etcds.iter().all(|(node, etcd)| lab.etcd(node) == *etcd));
    witness.finish().assert_never_two_down();
}
