//! Changing the EtcdCluster, and following what comes of it.

use std::env;
use std::process::Output;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

use super::lab::{Lab, is_hitless};
use super::{NEXT_ETCD, PATIENCE, STOCK_ETCD, image, printed, until};

/// A log that is a folder. Preflight, which logs elsewhere, passes it, and the member exits on it.
pub const FATAL_LOG: &str = "/var/lib/etcd/member";

static CHANGES: AtomicU32 = AtomicU32::new(0);

impl Lab {
    /// With no bake, unless the spec has one.
    pub fn apply(&self, mut spec: Value) {
        if spec["rollout"]["bakeSeconds"].is_null() {
            spec["rollout"]["bakeSeconds"] = 0.into();
        }
        if !is_hitless() {
            spec["rollout"]["hitless"] = false.into();
        }
        let cluster = json!({"apiVersion": "etcd-warden.io/v1alpha1", "kind": "EtcdCluster", "metadata": {"name": "cluster"}, "spec": spec});
        self.apply_object(cluster);
    }

    #[track_caller]
    pub fn apply_object(&self, object: Value) {
        let output = self.feed(&["kubectl", "apply", "-f", "-"], &object.to_string());
        assert!(output.status.success(), "{}", printed(&output));
    }

    #[track_caller]
    pub fn patch(&self, spec: Value) {
        self.kubectl(&["patch", "etcdcluster", "cluster", "--type=merge", "-p", &json!({"spec": spec}).to_string()]);
    }

    pub fn spec(&self) -> String {
        self.kubectl(&["get", "etcdcluster", "cluster", "-o", "jsonpath={.spec}"])
    }

    /// Takes JSON as text, so that its keys keep their order.
    #[track_caller]
    pub fn replace_spec(&self, spec: &str) {
        let patch = format!(r#"[{{"op": "replace", "path": "/spec", "value": {spec}}}]"#);
        self.kubectl(&["patch", "etcdcluster", "cluster", "--type=json", "-p", &patch]);
    }

    /// Makes a harmless new revision, and returns the flag that shows it.
    pub fn change(&self) -> String {
        let value = 20_000 + CHANGES.fetch_add(1, Ordering::SeqCst);
        self.patch(json!({"args": {"snapshot-count": value}}));
        format!("--snapshot-count={value}")
    }

    /// The image of the patch release that the members do not run.
    pub fn other_image(&self) -> String {
        image(if self.status()["members"][0]["version"] == NEXT_ETCD { STOCK_ETCD } else { NEXT_ETCD })
    }

    /// The operator's pod that holds the Lease.
    pub fn lease_holder(&self) -> String {
        self.kubectl(&["-n", "etcd-warden", "get", "lease/etcd-warden-operator", "-ojsonpath={.spec.holderIdentity}"])
    }

    pub fn status(&self) -> Value {
        serde_json::from_slice(&self.warden(&["status", "-o", "json"]).stdout).unwrap_or_default()
    }

    /// Waits until `status` prints all of these.
    #[track_caller]
    pub fn await_status(&self, phrases: &[&str]) {
        let mut last = String::new();
        until(&format!("the status says {phrases:?}"), || {
            let text = printed(&self.warden(&["status"]));
            if text != last && env::var_os("VERBOSE").is_some() {
                eprintln!("{text}");
            }
            last = text;
            !last.contains("has not seen the latest spec") && phrases.iter().all(|phrase| last.contains(phrase))
        });
    }

    fn rollout(&self) -> Output {
        self.warden(&["rollout", "status", "--timeout", &(2 * PATIENCE.as_secs()).to_string()])
    }

    #[track_caller]
    pub fn rolls_out(&self) {
        let output = self.rollout();
        assert!(output.status.success(), "the rollout failed:\n{}", printed(&output));
    }

    /// Waits for a rollout that must stop, and returns what the command printed last.
    #[track_caller]
    pub fn stops(&self) -> String {
        let output = self.rollout();
        assert_eq!(output.status.code(), Some(1), "the rollout did not stop:\n{}", printed(&output));
        printed(&output).lines().last().unwrap().to_owned()
    }

    /// Waits until nothing is left to do, and every API server answers.
    #[track_caller]
    pub fn settle(&self) {
        until("every API server is ready", || self.nodes().iter().all(|node| self.is_api_ready(node)));
        let is_ready = |condition: &Value| condition["type"] == "Ready" && condition["status"] == "True";
        until("the EtcdCluster is Ready", || {
            self.status()["conditions"].as_array().is_some_and(|all| all.iter().any(is_ready))
        });
        self.rolls_out();
    }
}
