//! The writes that concern guards, their budget, and cordons.

use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{DeleteParams, EvictParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Client, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::perform::Writer;
use crate::api::failure::Failure;
use crate::api::{NAMESPACE, cluster};
use crate::ids::NodeName;
use crate::kube_api::{self};

pub const BUDGET: &str = "guards";
/// Set in the same write as our cordon, so that whoever holds the Lease later knows to lift it.
pub const CORDON_ANNOTATION: &str = "etcd-warden.io/cordoned";

/// One name a node: a second guard would count as a second healthy member.
pub fn guard_name(node: &NodeName) -> String {
    format!("guard-{node}")
}

pub fn own<K>(client: Client) -> Api<K>
where
    K: kube::Resource<Scope = k8s_openapi::NamespaceResourceScope, DynamicType = ()>,
{
    Api::namespaced(client, NAMESPACE)
}

fn labels() -> Value {
    json!({"app.kubernetes.io/name": "etcd-warden", "app.kubernetes.io/component": "guard"})
}

fn typed<K: DeserializeOwned>(object: Value) -> Result<K, Failure> {
    serde_json::from_value(object).map_err(|error| Failure::Refused { code: 400, message: error.to_string() })
}

fn only(pod: &Pod) -> DeleteParams {
    DeleteParams::default().preconditions(Preconditions { uid: pod.uid(), resource_version: None })
}

impl Writer<'_> {
    pub async fn set_budget(&self, min_available: Option<u32>) -> Result<(), Failure> {
        let present = self.seen.budget.as_ref();
        let Some(min_available) = min_available else { return self.delete(&self.world.budgets, own, present).await };
        tracing::info!("the budget now needs {min_available} guards");
        let mut metadata = self.owned(BUDGET.into());
        metadata.resource_version = present.and_then(ResourceExt::resource_version);
        // Only a number works for pods whose controller has no scale.
        let spec = json!({"minAvailable": min_available, "selector": {"matchLabels": labels()}});
        let budget: PodDisruptionBudget = typed(json!({"metadata": metadata, "spec": spec}))?;
        let write = |client| async {
            match present {
                Some(_) => own(client).replace(BUDGET, &PostParams::default(), &budget).await,
                None => own(client).create(&PostParams::default(), &budget).await,
            }
        };
        self.world.budgets.wrote(self.connection.call(write).await?);
        Ok(())
    }

    async fn is_cordoned_now(&self, node: &NodeName) -> Result<bool, Failure> {
        let node = self.connection.call(|client| async { Api::<Node>::all(client).get(&node.0).await }).await?;
        let is_cordoned = node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true));
        self.world.nodes.wrote(node);
        Ok(is_cordoned)
    }

    /// Whether another operator has given the node an order that this one has not seen.
    async fn has_new_order(&self, node: &NodeName) -> Result<bool, Failure> {
        let params = ListParams::default().fields(&format!("metadata.name={}", cluster::NAME));
        let listed = self.connection.call(|client| async { kube_api::clusters(client).list(&params).await }).await?;
        let Some(now) = listed.into_iter().next() else { return Ok(false) };
        let order = kube_api::status_of(&now).ok().and_then(|mut status| status.ledger.open.remove(node));
        self.world.clusters.wrote(now);
        Ok(order.is_some_and(|order| Some(&order) != self.view.status.ledger.open.get(node)))
    }

    /// A drain or a step that found no guard has spent no budget, and a guard that arrived after it would give the
    /// budget back. The cordon or the order comes first, so both are read afresh on both sides of the write.
    pub async fn create_guard(&self, node: &NodeName) -> Result<(), Failure> {
        let is_spent = async || Ok::<_, Failure>(self.is_cordoned_now(node).await? || self.has_new_order(node).await?);
        if is_spent().await? {
            return Ok(());
        }
        let pod = self.guard_pod(node).await?;
        let created: Pod =
            self.connection.call(|client| async { own(client).create(&PostParams::default(), &pod).await }).await?;
        self.world.pods.wrote(created.clone());
        if is_spent().await? { self.delete_guard(Some(&created)).await } else { Ok(()) }
    }

    /// The pod only sleeps, so it is never replaced for a new release. The keeper answers its probe.
    async fn guard_pod(&self, node: &NodeName) -> Result<Pod, Failure> {
        let operator = self.connection.call(|client| async { own::<Pod>(client).get(&self.options.pod).await }).await?;
        let operator = operator.spec.unwrap_or_default();
        let container = operator.containers.iter().find(|container| container.name == "operator");
        let mut metadata = json!(self.owned(guard_name(node)));
        metadata["labels"] = labels();
        // `kubectl drain` refuses a pod that has no controller.
        metadata["ownerReferences"][0]["controller"] = true.into();
        let probe = json!({"host": "127.0.0.1", "port": self.options.keeper_port, "path": "/member"});
        typed(json!({"metadata": metadata, "spec": {
            "nodeName": node,
            "hostNetwork": true,
            "priorityClassName": "system-node-critical",
            "tolerations": [{"operator": "Exists"}],
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            // With no grace period an evicted guard is gone at once, even from a dead node.
            "terminationGracePeriodSeconds": 0,
            "imagePullSecrets": operator.image_pull_secrets,
            "containers": [{
                "name": "guard",
                "image": container.and_then(|container| container.image.as_ref()),
                "imagePullPolicy": "IfNotPresent",
                "args": ["guard"],
                "resources": {"requests": {"cpu": "1m", "memory": "8Mi"}},
                "securityContext": container.and_then(|container| container.security_context.as_ref()),
                "readinessProbe": {"httpGet": probe, "periodSeconds": 2, "timeoutSeconds": 8, "failureThreshold": 1},
            }],
        }}))
    }

    pub async fn delete_guard(&self, pod: Option<&Pod>) -> Result<(), Failure> {
        let Some(pod) = pod else { return Ok(()) };
        self.connection.call(|client| async { own::<Pod>(client).delete(&pod.name_any(), &only(pod)).await }).await?;
        self.world.pods.deleted(pod);
        Ok(())
    }

    pub async fn evict_guard(&self, node: &NodeName) -> Result<(), Failure> {
        let Some(pod) = self.seen.pods.get(&guard_name(node)) else { return Ok(()) };
        match self.evict(pod).await {
            // The budget has refused: the view that showed room in it is behind.
            Err(Failure::Refused { code: 429, message }) => return Err(Failure::Stale(message)),
            evicted => evicted?,
        }
        tracing::info!("evicted the guard of {node}");
        self.world.pods.deleted(pod);
        Ok(())
    }

    pub async fn evict(&self, pod: &Pod) -> Result<(), Failure> {
        let (namespace, params) = (
            pod.namespace().unwrap_or_default(),
            EvictParams { delete_options: Some(only(pod)), ..EvictParams::default() },
        );
        let evict = |client| async { Api::<Pod>::namespaced(client, &namespace).evict(&pod.name_any(), &params).await };
        self.connection.call(evict).await.map(drop)
    }

    pub async fn set_cordon(&self, node: &NodeName, is_cordoned: bool) -> Result<(), Failure> {
        let Some(node) = self.seen.nodes.get(&node.0) else { return Ok(()) };
        let name = node.name_any();
        tracing::info!("{} {name}", if is_cordoned { "cordoning" } else { "uncordoning" });
        let annotations = json!({CORDON_ANNOTATION: is_cordoned.then_some("true")});
        let metadata = json!({"resourceVersion": node.resource_version(), "annotations": annotations});
        let patch = Patch::Merge(json!({"metadata": metadata, "spec": {"unschedulable": is_cordoned.then_some(true)}}));
        let write = |client| async { Api::<Node>::all(client).patch(&name, &PatchParams::default(), &patch).await };
        self.world.nodes.wrote(self.connection.call(write).await?);
        Ok(())
    }
}
