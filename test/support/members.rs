//! Asking etcd itself, and tampering with it.

use std::fs;
use std::time::Duration;

use serde_json::Value;

use super::lab::Lab;
use super::witness::{etcd_client, inside};
use super::{poll, printed, until};

impl Lab {
    pub fn leader(&self) -> String {
        poll("there is a leader", Duration::from_millis(250), || {
            let statuses: Value =
                serde_json::from_slice(&self.attempt(&["etcdctl", "endpoint", "status", "-w", "json"]).stdout).ok()?;
            let leader =
                statuses.as_array()?.iter().find(|it| it["Status"]["leader"] == it["Status"]["header"]["member_id"])?;
            self.nodes()
                .into_iter()
                .find(|node| leader["Endpoint"].as_str().unwrap().contains(&self.run(&["address", node])))
        })
    }

    #[track_caller]
    pub fn assert_all_on(&self, version: &str) {
        let statuses: Value =
            serde_json::from_str(&self.run(&["etcdctl", "endpoint", "status", "-w", "json"])).unwrap();
        let versions: Vec<_> = statuses.as_array().unwrap().iter().map(|it| &it["Status"]["version"]).collect();
        assert_eq!(versions, vec![version; self.nodes().len()]);
    }

    /// The nodes in the order in which a rollout takes them.
    pub fn rollout_order(&self) -> Vec<String> {
        let (leader, mut nodes) = (self.leader(), self.nodes());
        nodes.sort_by_key(|node| *node == leader);
        nodes
    }

    /// What one member holds under a prefix.
    pub fn keys(&self, node: &str, prefix: &str) -> Vec<String> {
        let endpoint = format!("--endpoints=https://{}", self.socket(node, 2379));
        self.run(&["etcdctl", &endpoint, "get", "--prefix", "--keys-only", prefix])
            .split_whitespace()
            .map(str::to_owned)
            .collect()
    }

    /// Leaves about this many MiB unused in each member's file.
    pub fn fragment(&self, mebibytes: usize) {
        let address = self.socket("cp1", 2379);
        let work = inside(async move || {
            let mut client = etcd_client(address).await;
            for _ in 0..mebibytes * 4 {
                client.put("/fragment", vec![b'x'; 256 << 10], None).await.unwrap();
            }
            let revision = client.delete("/fragment", None).await.unwrap().header().unwrap().revision();
            client.compact(revision, Some(etcd_client::CompactionOptions::new().with_physical())).await.unwrap();
        });
        work.join().unwrap();
    }

    /// In MiB.
    pub fn database_sizes(&self) -> Vec<u64> {
        self.nodes()
            .iter()
            .map(|node| fs::metadata(self.file(node, "var/lib/etcd/member/snap/db")).unwrap().len() >> 20)
            .collect()
    }

    /// Destroys a member's data under it.
    pub fn wipe(&self, node: &str) {
        self.shell(node, "pkill -STOP -x etcd; rm -rf /var/lib/etcd/*; pkill -KILL -x etcd");
    }

    /// The member id and the cluster id of each member that answers.
    pub fn ids(&self) -> Vec<(u64, u64)> {
        let statuses: Value =
            serde_json::from_slice(&self.attempt(&["etcdctl", "endpoint", "status", "-w", "json"]).stdout)
                .unwrap_or_default();
        let id = |it: &Value, name: &str| it["Status"]["header"][name].as_u64().unwrap();
        statuses.as_array().into_iter().flatten().map(|it| (id(it, "member_id"), id(it, "cluster_id"))).collect()
    }

    /// Waits until etcd itself lists every node as a voter, and each serves.
    #[track_caller]
    pub fn await_voters(&self) {
        until("every node votes and serves", || {
            let members = printed(&self.attempt(&["etcdctl", "--command-timeout=2s", "member", "list"]));
            members.lines().filter(|line| line.ends_with("false")).count() == self.nodes().len()
                && self.attempt(&["etcdctl", "--command-timeout=2s", "endpoint", "health"]).status.success()
        });
    }
}
