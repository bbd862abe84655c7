//! The fast path under stress, and where it cannot be had.

use serde_json::json;

use crate::faults::await_phase;
use crate::support::lab::{Lab, is_hitless};
use crate::support::witness::Witness;
use crate::support::{assert_says, until};

#[test]
#[ignore = "slow: make soak"]
fn the_rule_expires_when_the_keeper_hangs_and_a_failing_peer_leaves_none() {
    if !is_hitless() {
        return;
    }
    let lab = Lab::adopted();
    let (order, witness) = (lab.rollout_order(), Witness::of_members(&lab));
    let flag = lab.change();

    await_phase(&lab, &order[0], "gating");
    assert!(lab.signal(&order[0], "-STOP", "keeper"));
    let rule = || lab.run(&["on", &order[0], "nft", "list", "table", "ip", "etcd-warden"]);
    assert_says(&rule(), &["ip daddr 127.0.0.1", "redirect to", "2379 timeout"]);
    until("the rule expires", || !rule().contains("2379 timeout"));
    let certificates = "--cacert ca.crt --cert peer.crt --key peer.key";
    let status =
        |endpoint: &str| format!("etcdctl {certificates} --endpoints https://{endpoint} endpoint status | cut -d, -f2");
    let own = status(&lab.socket(&order[0], 2379).to_string());
    let script = format!(
        "cd /etc/kubernetes/pki/etcd; id=$({own}); test -n \"$id\" -a \"$({})\" = \"$id\"",
        status("127.0.0.1:2379")
    );
    until("loopback leads to the local member", || {
        lab.attempt(&["on", &order[0], "sh", "-c", &script]).status.success()
    });
    assert!(lab.signal(&order[0], "-CONT", "keeper"));

    // The relay takes its peers in the order of their addresses.
    await_phase(&lab, &order[1], "retiring");
    let peer = lab.nodes().into_iter().find(|node| *node != order[1]).unwrap();
    lab.run(&["partition", &peer]);
    until("the member passes its gate without that peer", || lab.journal(&order[1])["step"].is_null());
    assert!(lab.etcd_command(&order[1]).contains(&flag) && !lab.has_detour_rule(&order[1]));
    lab.run(&["heal", &peer]);
    lab.settle();
    lab.assert_all_run(&flag);
    witness.finish();
}

#[test]
#[ignore = "slow: make soak"]
fn without_net_admin_the_plain_path_is_taken_and_the_status_says_why() {
    if !is_hitless() {
        return;
    }
    let lab = Lab::adopted();
    let set_agent_args = |args: &[&str]| {
        let patch = json!([{"op": "replace", "path": "/spec/template/spec/containers/0/args", "value": args}]);
        lab.kubectl(&["-n", "etcd-warden", "patch", "daemonset", "agent", "--type=json", "-p", &patch.to_string()]);
        lab.await_pods();
        let script = "grep CapEff /proc/$(pgrep -f '^/usr/local/bin/etcd-warden keeper')/status | cut -f2";
        let has_net_admin = |node: &String| {
            let mask = String::from_utf8(lab.attempt(&["on", node, "sh", "-c", script]).stdout).unwrap();
            u64::from_str_radix(mask.trim(), 16).ok().map(|mask| mask & 1 << 12 != 0)
        };
        until("the keepers are replaced", || {
            lab.nodes().iter().all(|node| has_net_admin(node) == Some(args.len() == 1))
        });
        lab.settle();
    };
    let etcds = lab.etcds();
    set_agent_args(&["agent", "--no-net-admin"]);
    assert_eq!(lab.etcds(), etcds, "a new keeper restarts no member");
    let (first, witness) = (lab.rollout_order().remove(0), Witness::of_members(&lab));
    lab.patch(json!({"nodes": [{"name": first, "args": {"max-wals": 6}}]}));
    lab.rolls_out();
    lab.await_status(&[&format!("Note on {first}: its last step had no detour: the keeper lacks NET_ADMIN")]);
    assert_eq!(witness.finish().outages(), [first.as_str()]);
    set_agent_args(&["agent"]);
}
