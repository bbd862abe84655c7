//! A member goes to another address: ahead of its node, or after it.

use serde_json::json;

use crate::support::lab::Lab;
use crate::support::procedures::second_address;
use crate::support::witness::Witness;
use crate::support::{assert_says, printed, until};

fn assert_is_at_second(lab: &Lab, node: &str) {
    let to = second_address(node);
    let members = lab.run(&["etcdctl", &format!("--endpoints=https://{to}:2379"), "member", "list"]);
    assert_says(&members, &[&format!("{node}, https://{to}:2380, https://{to}:2379, false")]);
    assert!(!lab.etcd_command(node).contains(&format!("10.77.0.1{}", &node[2..])), "{}", lab.etcd_command(node));
}

/// Changes the files that the command has listed, as it says.
fn follow_advice(lab: &Lab, node: &str, from: &str, said: &str) {
    let (to, listed) = (second_address(node), said.lines().filter_map(|line| line.strip_prefix("  /")));
    let (certificates, files): (Vec<_>, Vec<_>) = listed.partition(|line| line.contains("apiserver.crt"));
    assert!(certificates.len() == 1 && files.contains(&"etc/kubernetes/manifests/kube-apiserver.yaml"), "{said}");
    let anew =
        format!("--apiserver-advertise-address {to} --control-plane-endpoint 10.77.0.1 --kubernetes-version 1.34.3");
    lab.shell(node, &format!("mv /etc/kubernetes/pki/apiserver.crt /etc/kubernetes/pki/apiserver.key /var/lib; kubeadm init phase certs apiserver {anew}"));
    for file in files {
        lab.shell(node, &format!("sed 's/{from}/{to}/g' /{file} >/var/lib/edited; cat /var/lib/edited >/{file}"));
    }
    lab.shell(node, "systemctl restart kubelet");
}

fn a_follower_and_the_leader_move(lab: &Lab, reboot_at: Option<u64>) {
    lab.nodes().iter().for_each(|node| drop(lab.run(&["addresses", node, "first"])));
    let witness = Witness::of_members(lab);
    for is_leader in [false, true] {
        let leader = lab.leader();
        let unmoved = |node: &&String| !lab.etcd_command(node).contains(&second_address(node));
        let nodes = lab.nodes();
        let node = nodes.iter().filter(unmoved).find(|node| (**node == leader) == is_leader).unwrap();
        let (to, etcds) = (second_address(node), lab.etcds());
        assert_says(
            &lab.refusal(&["member", "move", node, &to]),
            &[&format!("{node}: the node does not have the address {to}")],
        );
        assert_eq!(lab.etcds(), etcds);

        lab.run(&["addresses", node, "both"]);
        let said = lab.with_reboot(reboot_at, || lab.ask(&["member", "move", node, &to]));
        assert_says(&said, &["the member has moved", "kube-apiserver.yaml", "/etc/default/kubelet"]);
        assert_is_at_second(lab, node);
        // What the operator renders for it now is what it runs.
        let etcds = lab.etcds();
        lab.settle();
        assert_eq!(lab.etcds(), etcds);
    }
    witness.finish().assert_never_two_down();
}

#[test]
fn a_follower_and_the_leader_move_under_load() {
    let mut lab = Lab::adopted();
    lab.keep_to_itself();
    a_follower_and_the_leader_move(&lab, None);

    let (etcds, closed) = (lab.etcds(), json!({"schedule": "0 0 29 2 *", "duration": "1m", "timeZone": "Asia/Tokyo"}));
    lab.patch(json!({"window": closed}));
    let flag = lab.change();
    assert_says(&lab.stops(), &["OutsideWindow", "-02-28T15:00:00Z"]);
    lab.await_status(&["Window: opens at"]);
    assert_eq!(lab.etcds(), etcds);
    lab.patch(json!({"window": {"schedule": "@hourly", "duration": "2h"}}));
    lab.rolls_out();
    lab.assert_all_run(&flag);
}

#[test]
#[ignore = "slow: make soak"]
fn a_follower_and_the_leader_move_with_a_reboot() {
    a_follower_and_the_leader_move(&Lab::up(&[]).adopt(), Some(2));
}

fn a_single_node_follows_its_address(reboot_at: Option<u64>) {
    let lab = Lab::up(&["--nodes", "1"]);
    lab.install();
    lab.apply(json!({"rollout": {"allowDowntime": true}}));
    lab.settle();
    lab.run(&["addresses", "cp1", "first"]);
    let (witness, from, to) = (Witness::of_members(&lab), lab.run(&["address", "cp1"]), second_address("cp1"));
    lab.run(&["addresses", "cp1", "second"]);
    lab.run(&["reboot", "cp1"]);
    let advice = format!("run `etcd-warden member move --local {to}`");
    until("doctor has it", || printed(&lab.warden_on("cp1", &["doctor"])).contains(&advice));
    assert!(!printed(&lab.warden_on("cp1", &["doctor"])).contains("recover"));

    let command = || lab.warden_on("cp1", &["member", "move", "--local", &to]);
    let mut output = lab.with_reboot(reboot_at, command);
    if reboot_at.is_some() {
        output = command();
    }
    assert!(output.status.success(), "{}", printed(&output));
    assert_is_at_second(&lab, "cp1");
    follow_advice(&lab, "cp1", &from, &printed(&output));
    lab.settle();
    witness.finish();
}

#[test]
#[ignore = "slow: make soak"]
fn a_single_node_moves_after_its_address_has_changed() {
    a_single_node_follows_its_address(None);
}

#[test]
#[ignore = "slow: make soak"]
fn a_single_node_moves_after_its_address_has_changed_with_a_reboot() {
    a_single_node_follows_its_address(Some(1));
}

#[test]
#[ignore = "slow: make soak"]
fn every_node_moves_after_the_fact_and_keeps_its_id() {
    let lab = Lab::up(&[]).adopt();
    let (nodes, old) = (lab.nodes(), lab.nodes().iter().map(|node| lab.run(&["address", node])).collect::<Vec<_>>());
    nodes.iter().for_each(|node| drop(lab.run(&["addresses", node, "first"])));
    let witness = Witness::of_members(&lab);
    nodes.iter().for_each(|node| drop(lab.run(&["halt", node])));
    nodes.iter().for_each(|node| drop(lab.run(&["addresses", node, "second"])));
    nodes.iter().for_each(|node| drop(lab.run(&["boot", node])));
    let command = |node: &str| {
        let peers: Vec<_> =
            nodes.iter().filter(|it| *it != node).map(|it| format!("{it}={}", second_address(it))).collect();
        lab.do_on(node, &["member", "move", "--local", &second_address(node), "--peer", &peers.join(",")])
    };
    let mut said = std::thread::scope(|scope| {
        [scope.spawn(|| command("cp1")), scope.spawn(|| command("cp2"))].map(|it| it.join().unwrap()).to_vec()
    });
    said.push(command("cp3"));
    for ((node, from), said) in nodes.iter().zip(&old).zip(&said) {
        assert_is_at_second(&lab, node);
        assert!(!lab.has_detour_rule(node));
        follow_advice(&lab, node, from, said);
    }
    lab.settle();
    witness.finish();
}
