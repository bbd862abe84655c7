//! Nodes that are set up in less common ways.

use serde_json::json;

use crate::support::lab::{Lab, MANIFEST};
use crate::support::{WARDEN, assert_says, image, printed, until};

const ANNOTATION: &str = r"{.metadata.annotations.kubeadm\.kubernetes\.io/etcd\.advertise-client-urls}";

/// On 3.5, whose status has no quota, and with HTTP on loopback alone, so that only the keepers can tell each other.
#[test]
#[ignore = "slow: make soak"]
fn members_with_two_client_urls_and_http_apart_suit_kubeadm_and_get_out_of_nospace() {
    let lab = Lab::up(&["--etcd", "3.5.30"]).adopt();
    let url = |node: &str| format!("https://{}:2379", lab.run(&["address", node]));
    let entry = |node: &String| json!({"name": node, "args": {"advertise-client-urls": format!("https://127.0.0.1:2379,{}", url(node))}});
    let args = json!({"listen-client-http-urls": "https://127.0.0.1:2385", "quota-backend-bytes": "96Mi"});
    let nodes: Vec<_> = lab.nodes().iter().map(entry).collect();
    lab.patch(json!({"image": image("3.5.30"), "args": args, "nodes": nodes}));
    lab.rolls_out();
    for node in lab.nodes() {
        let path =
            format!("-ojsonpath={ANNOTATION} {{.spec.containers[0].ports[0].name}} {{.spec.containers[0].command}}");
        until("the mirror pod has one URL and kubeadm's port", || {
            let pod =
                printed(&lab.attempt(&["kubectl", "-n", "kube-system", "get", &format!("pod/etcd-{node}"), &path]));
            pod.starts_with(&format!("{} probe-port ", url(&node))) && pod.contains("listen-client-http-urls")
        });
    }

    let value = "x".repeat(1 << 20);
    let is_full = |count: u32| {
        printed(&lab.feed(&["etcdctl", "put", &format!("/fill/{count}")], &value)).contains("database space exceeded")
    };
    assert!((0..500).any(is_full), "the quota was never reached");
    for (index, node) in lab.rollout_order().iter().enumerate() {
        let output = lab.do_on(node, &["repair", "--set", "quota-backend-bytes=1Gi"]);
        if index < 2 {
            assert_says(&output, &["NOSPACE stays raised until every member has room"]);
        }
    }
    assert_eq!(lab.run(&["etcdctl", "alarm", "list"]), "");
}

#[test]
#[ignore = "slow: make soak"]
fn a_node_with_an_events_cluster_and_unusual_name_services_is_read_rightly() {
    let lab = Lab::up(&["--nodes", "1"]);
    let command = lab.shell("cp1", r"tr '\0' ' ' </proc/$(pgrep -x etcd)/cmdline");
    lab.shell(
        "cp1",
        &format!("mkdir -p /var/lib/bin; cp /proc/$(pgrep -x etcd)/exe /var/lib/bin/etcd; rm /{MANIFEST}"),
    );
    until("the pod's etcd has stopped", || lab.etcd("cp1").is_empty());
    let events = "--data-dir=/var/lib/etcd-events --listen-peer-urls=http://127.0.0.1:2382 \
                  --listen-client-urls=http://127.0.0.1:2383 --advertise-client-urls=http://127.0.0.1:2383";
    for (unit, flags) in [("etcd-events", events), ("etcd", command.split_once(' ').unwrap().1)] {
        let text = format!("[Service]\nExecStart=/var/lib/bin/etcd {flags}\n[Install]\nWantedBy=multi-user.target\n");
        let script = format!("cat >/etc/systemd/system/{unit}.service; systemctl enable {unit}");
        assert!(lab.feed(&["on", "cp1", "sh", "-ec", &script], &text).status.success());
    }
    let doctor_says =
        |part: &str| until(part, || printed(&lab.attempt(&["on", "cp1", WARDEN, "doctor"])).contains(part));
    lab.shell("cp1", "systemctl start etcd-events");
    doctor_says("the etcd of etcd.service, which does not run");
    lab.shell("cp1", "systemctl start etcd");
    doctor_says("can be adopted from /etc/systemd/system/etcd.service");

    // The events member is no bucket, so its 404 shows that the name was resolved.
    let list = format!(
        "mount --bind /run/nsswitch.conf /etc/nsswitch.conf; env -i AWS_ACCESS_KEY_ID=a AWS_SECRET_ACCESS_KEY=b \
         {WARDEN} backup list --from s3://b --s3-endpoint http://localhost:2383"
    );
    lab.shell("cp1", "echo 'hosts: absent' >/run/nsswitch.conf");
    assert_says(&printed(&lab.attempt(&["on", "cp1", "unshare", "--mount", "sh", "-ec", &list])), &["404"]);
}
