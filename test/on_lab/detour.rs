//! The fast path under stress, and where it cannot be had.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::faults::await_phase;
use crate::support::lab::{Lab, is_hitless};
use crate::support::witness::{Witness, inside};
use crate::support::{assert_says, poll, until};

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

    // Until the new etcd runs, a failing peer calls the step off.
    await_phase(&lab, &order[1], "retiring");
    let signal_etcd = |signal: &str| {
        lab.attempt(&["on", &order[1], "pkill", signal, "-f", &format!("^etcd .*{flag}")]).status.success()
    };
    poll("the new etcd is frozen", Duration::from_millis(1), || signal_etcd("-STOP").then_some(()));
    until("its API server is sent to a peer", || lab.has_detour_rule(&order[1]));
    // The relay takes its peers in the order of their addresses.
    let peer = lab.nodes().into_iter().find(|node| *node != order[1]).unwrap();
    lab.run(&["partition", &peer]);
    assert!(signal_etcd("-CONT"));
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

#[test]
fn only_a_members_keeper_gets_a_hold_and_it_ends_without_any_keeper() {
    let lab = Lab::adopted();
    let (roster, since) = (lab.journal("cp1")["member"]["roster"].clone(), Timestamp::now());
    let cp2 = roster.as_array().unwrap().iter().find(|peer| peer["name"] == "cp2").unwrap()["id"].as_str().unwrap();
    let ring = |id: &str| lab.curl(&[&format!("http://{}/hold/{id}", lab.socket("cp1", 2391))]).unwrap();
    assert_eq!([ring(cp2), ring("1234"), ring("")], ["not held"; 3]);
    assert!(!lab.log_since("cp1", "keeper", since).join("\n").contains("holding writes"));

    // The test answers in place of cp2's keeper, and never says that it has finished.
    let keeper = lab.socket("cp2", 2391);
    let listening = std::sync::mpsc::channel();
    let asker = inside(async move || {
        let listener = tokio::net::TcpListener::bind("10.77.0.1:2391").await.unwrap();
        listening.0.send(()).unwrap();
        loop {
            let mut stream = BufReader::new(listener.accept().await.unwrap().0);
            let mut head = String::new();
            while stream.read_line(&mut head).await.unwrap() > 2 {}
            stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 3\r\n\r\nyes").await.unwrap();
            if head.contains("/wants-hold") {
                return;
            }
        }
    });
    listening.1.recv().unwrap();
    let redirect = format!("ip daddr {} tcp dport {} dnat to 10.77.0.1", keeper.ip(), keeper.port());
    lab.shell(
        "cp1",
        &format!("nft 'table ip test {{ chain out {{ type nat hook output priority 0; {redirect}; }}; }}'"),
    );
    let witness = Witness::of_members_and_api(&lab);
    assert_eq!(ring(cp2), "held");
    assert!(lab.signal("cp1", "-STOP", "keeper"));
    asker.join().unwrap();
    let testimony = witness.finish();
    assert!(lab.signal("cp1", "-CONT", "keeper"));
    lab.shell("cp1", "nft delete table ip test");
    assert_eq!(testimony.api_failures(), []);
    let was_sent_again = |(_, latency): &(_, Duration)| *latency >= Duration::from_millis(200);
    assert!(testimony.nodes["cp1"].api_latencies.iter().any(was_sent_again));
    until("the hold's table is gone", || !lab.has_detour_rule("cp1"));
}

#[test]
#[ignore = "slow: make soak"]
fn two_members_restart_with_no_failed_write() {
    if !is_hitless() {
        return;
    }
    let lab = Lab::up(&["--nodes", "2"]);
    lab.install();
    let (restarts, witness) = (lab.control_plane_restarts(), Witness::of_members_and_api(&lab));
    lab.apply(json!({"rollout": {"allowDowntime": true}}));
    lab.rolls_out();
    let testimony = witness.finish();
    println!("the API was away for {:.1?}", testimony.api_stall());
    assert_eq!((testimony.api_failures(), lab.control_plane_restarts()), (Vec::new(), restarts));
}
