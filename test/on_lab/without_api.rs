//! What a node does when the API or the container runtime fails it.

use std::fs;
use std::time::Instant;

use serde_json::json;

use crate::support::lab::{Lab, MANIFEST};
use crate::support::witness::Witness;
use crate::support::{assert_says, printed, until};

#[test]
#[ignore = "slow: make soak"]
fn a_step_behind_a_hung_runtime_is_called_off_when_another_member_dies() {
    let lab = Lab::adopted();
    let (order, witness) = (lab.rollout_order(), Witness::of_members(&lab));
    let (node, other) = (&order[0], &order[1]);
    let (good, etcd) = (lab.manifest(node), lab.etcd(node));
    // A kubeadm holds the step, and a frozen kubelet then lets the runtime hang between the change and the stop.
    lab.shell(node, "cp /bin/sleep /run/kubeadm; setsid /run/kubeadm 600 >/dev/null 2>&1 &");
    let flag = lab.change();
    lab.await_status(&[&format!("{node}: kubeadm is running")]);
    let hang = format!(
        "cp /{MANIFEST} /run/good; pkill -STOP -x kubelet; pkill -x kubeadm
         timeout 30 sh -c 'while cmp -s /{MANIFEST} /run/good; do sleep .01; done'
         pkill -STOP -x containerd; pkill -CONT -x kubelet"
    );
    lab.shell(node, &hang);
    lab.run(&["halt", other]);
    until("the manifest is back", || lab.manifest(node) == good);
    let endpoint = format!("--endpoints=https://{}", lab.socket(node, 2379));
    let takes_writes =
        || lab.attempt(&["etcdctl", &endpoint, "--command-timeout=1s", "put", "/hung", "x"]).status.success();
    until("the old etcd keeps the quorum", takes_writes);
    assert_eq!(lab.etcd(node), etcd);

    let resumed = Instant::now();
    lab.shell(node, "pkill -CONT -x containerd");
    until("the step has ended", || lab.journal(node)["step"].is_null());
    until("there is a quorum without the other member", takes_writes);
    eprintln!("the step ended {:.1?} after the runtime went on", resumed.elapsed());
    assert_eq!(lab.manifest(node), good);
    lab.run(&["boot", other]);
    lab.settle();
    lab.assert_all_run(&flag);
    eprintln!("two members were down together for {:.1?}", witness.finish().two_down());
}

#[test]
#[ignore = "slow: make soak"]
fn of_two_members_a_fatal_edit_is_not_adopted_and_consent_does_not_last() {
    let lab = Lab::up(&["--nodes", "2"]);
    lab.install();
    let (original, witness) = (lab.manifest("cp2"), Witness::of_members(&lab));
    lab.apply(json!({"rollout": {"paused": true}}));
    until("cp2 is adopted", || lab.journal("cp2")["member"]["roster"][1].is_object());
    fs::write(lab.file("cp2", MANIFEST), original.replace("    - etcd\n", "    - etcd\n    - --auth-token=NOPE\n"))
        .unwrap();
    until("etcd exits on the edit", || lab.log("cp2", "etcd").iter().any(|line| line.contains("invalid auth options")));
    lab.do_on("cp2", &["repair"]);
    assert_eq!(lab.manifest("cp2"), original);

    until("the API is back", || lab.nodes().iter().all(|node| lab.is_api_ready(node)));
    lab.apply(json!({"rollout": {"allowDowntime": true}}));
    lab.settle();
    lab.apply(json!({}));
    let etcds = lab.etcds();
    assert_says(&printed(&lab.warden_on("cp1", &["member", "stop"])), &["stops the cluster", "--allow-downtime"]);
    until("the journals have dropped it", || {
        lab.nodes().iter().all(|node| lab.journal(node)["terms"]["allowDowntime"] == false)
    });
    assert_eq!(lab.etcds(), etcds);
    witness.finish();
}

#[test]
#[ignore = "slow: make soak"]
fn repair_works_on_a_node_that_has_had_no_api_since_it_booted() {
    let lab = Lab::up(&["--nodes", "1"]);
    lab.install();
    lab.apply(json!({"rollout": {"allowDowntime": true}}));
    lab.settle();
    let witness = Witness::of_members(&lab);
    lab.shell("cp1", "mv /etc/kubernetes/manifests/kube-apiserver.yaml /etc/kubernetes");
    lab.run(&["reboot", "cp1"]);
    lab.await_voters();
    until("the keeper runs", || {
        lab.attempt(&["on", "cp1", "test", "-S", "/run/etcd-warden/keeper.sock"]).status.success()
    });
    for count in [7, 8] {
        let began = Instant::now();
        lab.do_on("cp1", &["repair", "--allow-downtime", "--set", &format!("max-wals={count}")]);
        eprintln!("repair took {:.1?}", began.elapsed());
        assert_says(&lab.etcd_command("cp1"), &[&format!("--max-wals={count}")]);
    }
    witness.finish();
}
