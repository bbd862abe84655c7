//! Emptying a node before its step.

use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, ResourceExt};

use super::perform::Writer;
use crate::api::NAMESPACE;
use crate::api::failure::Failure;
use crate::ids::NodeName;

const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";
/// More names than this would not help anyone who reads the status.
const MAX_NAMED_PODS: usize = 10;
const PODS_PER_PAGE: u32 = 500;

#[derive(Debug, PartialEq)]
enum Treatment {
    PassOver,
    AwaitRemoval,
    Evict,
    /// No controller would replace it.
    Keep,
}

/// Like `kubectl drain`, this passes over static pods and those of DaemonSets.
fn treatment(pod: &Pod) -> Treatment {
    let controller = pod.owner_references().iter().find(|owner| owner.controller == Some(true));
    // The operator may have nowhere else to go, and then nobody would lift the cordon.
    let belongs_on_the_node = pod.namespace().as_deref() == Some(NAMESPACE)
        || pod.annotations().contains_key(MIRROR_ANNOTATION)
        || controller.is_some_and(|owner| owner.kind == "DaemonSet");
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    let has_ended = matches!(phase, Some("Succeeded" | "Failed"));
    let is_deleted = pod.metadata.deletion_timestamp.is_some();
    // An evicted pod ends first, and is removed later. The kubelet needs an API server for that, and a StatefulSet
    // starts no replacement before it.
    let is_left_to_finalizers = pod.metadata.deletion_grace_period_seconds == Some(0) && !pod.finalizers().is_empty();
    if belongs_on_the_node || has_ended && (!is_deleted || is_left_to_finalizers) {
        Treatment::PassOver
    } else if is_deleted {
        Treatment::AwaitRemoval
    } else if controller.is_some() {
        Treatment::Evict
    } else {
        Treatment::Keep
    }
}

impl Writer<'_> {
    /// In pages, as a node can keep thousands of pods that have ended, and each call has a deadline.
    async fn pods_on(&self, node: &NodeName) -> Result<Vec<Pod>, Failure> {
        let mut params = ListParams::default().fields(&format!("spec.nodeName={node}")).limit(PODS_PER_PAGE);
        let mut pods = Vec::new();
        loop {
            let page = self.connection.call(|client| async { Api::<Pod>::all(client).list(&params).await }).await?;
            pods.extend(page.items);
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(pods);
            }
        }
    }

    /// Asks each pod on the node to leave, and returns those that have not.
    pub async fn drain(&self, node: &NodeName) -> Result<Vec<String>, Failure> {
        let mut staying = Vec::new();
        for pod in self.pods_on(node).await? {
            let why = match treatment(&pod) {
                Treatment::PassOver => continue,
                Treatment::AwaitRemoval => "stopping",
                Treatment::Keep => "no controller would replace it",
                Treatment::Evict => match self.evict(&pod).await {
                    // Stale: it has gone since the list.
                    Ok(()) | Err(Failure::Stale(_)) => "stopping",
                    Err(Failure::Refused { code: 429, .. }) => "its disruption budget refuses",
                    Err(Failure::Refused { .. } | Failure::Unanswered(_)) => "its eviction is refused",
                },
            };
            staying.push(format!("{}/{} ({why})", pod.namespace().unwrap_or_default(), pod.name_any()));
        }
        if staying.len() > MAX_NAMED_PODS {
            let more = staying.split_off(MAX_NAMED_PODS).len();
            staying.push(format!("and {more} more"));
        }
        Ok(staying)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::Treatment::*;
    use super::*;

    fn of(phase: &str, metadata: Value) -> Treatment {
        treatment(&serde_json::from_value(json!({"metadata": metadata, "status": {"phase": phase}})).unwrap())
    }

    fn owned_by(kind: &str) -> Value {
        let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": "app", "uid": "1", "controller": true});
        json!({"namespace": "default", "ownerReferences": [owner]})
    }

    fn evicted(grace: u32, finalizers: &[&str]) -> Value {
        let mut metadata = owned_by("StatefulSet");
        metadata["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
        metadata["deletionGracePeriodSeconds"] = grace.into();
        metadata["finalizers"] = json!(finalizers);
        metadata
    }

    #[test]
    fn an_evicted_pod_holds_the_drain_until_the_kubelet_has_removed_it() {
        assert_eq!(of("Running", owned_by("StatefulSet")), Evict);
        for phase in ["Running", "Succeeded", "Failed"] {
            assert_eq!(of(phase, evicted(30, &[])), AwaitRemoval, "{phase}");
            assert_eq!(of(phase, evicted(30, &["example.com/hold"])), AwaitRemoval, "{phase}");
            assert_eq!(of(phase, evicted(0, &[])), AwaitRemoval, "{phase}");
        }
        assert_eq!(of("Running", evicted(0, &["example.com/hold"])), AwaitRemoval);
        assert_eq!(of("Succeeded", evicted(0, &["example.com/hold"])), PassOver);
    }

    #[test]
    fn a_drain_evicts_only_what_runs_and_would_be_replaced_elsewhere() {
        assert_eq!(of("Pending", owned_by("ReplicaSet")), Evict);
        assert_eq!(of("Running", json!({})), Keep);
        assert_eq!(of("Succeeded", owned_by("Job")), PassOver);
        assert_eq!(of("Failed", json!({})), PassOver);
        assert_eq!(of("Running", owned_by("DaemonSet")), PassOver);
        assert_eq!(of("Running", json!({"annotations": {MIRROR_ANNOTATION: "hash"}})), PassOver);
        assert_eq!(of("Running", json!({"namespace": NAMESPACE})), PassOver);
    }
}
