//! The part of a `revive` that goes through the new API server.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::plan::Plan;
use super::progress::Progress;
use super::{KUBELET_HINT, until};
use crate::api::NAMESPACE;
use crate::api::cluster::NAME;
use crate::api::failure::Failure;
use crate::kube_api::operator::NODE_SELECTOR as CONTROL_PLANE;
use crate::kube_api::{self, Connection, census, kubeadm};
use crate::settings::yaml;

/// From this minor on, kubeadm keeps the runtime's socket on the node.
const SOCKET_ON_NODE_FROM: u32 = 34;
const OPERATOR: &str = "app.kubernetes.io/name=etcd-warden,app.kubernetes.io/component=operator";

pub struct Found {
    pub old_nodes: Vec<String>,
    /// Whether the old ones kept workloads off.
    has_taint: bool,
    pub has_operator: bool,
    /// Whether it has an EtcdCluster to manage.
    pub is_managed: bool,
}

pub async fn await_api(plan: &Plan) -> Result<Connection> {
    let connection = Connection::as_admin(&plan.api_server()).await?;
    let hint = match plan.encryption_file {
        Some(_) => {
            "read its log in /var/log/pods. If it cannot decrypt, start its KMS plugin, or run this again with the right --encryption-config"
        }
        None => "read its log in /var/log/pods, and the kubelet's",
    };
    let request = &http::Request::get("/readyz").body(Vec::new())?;
    let count = until("the API server", hint, async || {
        connection.call(|client| async move { client.request_text(request.clone()).await }).await?;
        Ok(census::read_secrets(&connection.client(), &|| {}).await?)
    });
    eprintln!("the API server is ready, and has read all {} Secret(s)", count.await?);
    Ok(connection)
}

pub async fn survey(connection: &Connection, plan: &Plan, progress: &Progress) -> Result<Found> {
    let params = &ListParams::default().labels(CONTROL_PLANE);
    let mut nodes = connection.ask(|client| async move { Api::<Node>::all(client).list(params).await }).await?.items;
    nodes.retain(|node| node.creation_timestamp().is_none_or(|time| time.0.as_second() < progress.began));
    let is_tainted =
        |node: &Node| node.spec.iter().flat_map(|it| it.taints.iter().flatten()).any(|it| it.key == CONTROL_PLANE);
    let params = &ListParams::default().labels(OPERATOR);
    let operators =
        connection.ask(|client| async move { Api::<Deployment>::namespaced(client, NAMESPACE).list(params).await });
    let cluster = match connection.ask(|client| async { kube_api::clusters(client).get(NAME).await }).await {
        Err(Failure::Stale(_)) => None,
        cluster => Some(cluster?),
    };
    Ok(Found {
        has_taint: nodes.is_empty() || nodes.iter().any(is_tainted),
        old_nodes: nodes.iter().map(ResourceExt::name_any).filter(|name| *name != plan.machine.name.0).collect(),
        has_operator: !operators.await?.items.is_empty(),
        is_managed: cluster.is_some_and(|cluster| cluster.data["spec"]["managed"] != false),
    })
}

async fn patch_node(connection: &Connection, name: &str, patch: &Value) -> Result<Node, Failure> {
    connection
        .ask(|client| async { Api::all(client).patch(name, &PatchParams::default(), &Patch::Merge(patch)).await })
        .await
}

/// Makes this node the control plane.
pub async fn take_over(connection: &Connection, plan: &Plan, found: &Found) -> Result<()> {
    for node in &found.old_nodes {
        // In the backup they are Ready, so the operator's new pods would be sent there.
        patch_node(connection, node, &json!({"spec": {"unschedulable": true}})).await?;
    }
    until("this machine's Node", KUBELET_HINT, async || label(connection, plan, found).await).await?;
    for node in &found.old_nodes {
        // `kubeadm join` finds the members by their mirror pods.
        for (namespace, labels) in [(NAMESPACE, OPERATOR), ("kube-system", "component=etcd")] {
            let params = &ListParams::default().labels(labels).fields(&format!("spec.nodeName={node}"));
            let at_once = &DeleteParams::default().grace_period(0);
            let delete = |client| async move {
                Api::<Pod>::namespaced(client, namespace).delete_collection(at_once, params).await
            };
            connection.ask(delete).await.with_context(|| format!("cannot delete the pods of {node}"))?;
        }
    }
    if let Some(mut stored) = kubeadm::get(connection).await?.filter(|_| !plan.additions.is_empty()) {
        stored.data.get_or_insert_default().insert(crate::plan::kubeadm::KEY.into(), yaml::to_string(&plan.config)?);
        let (name, params, stored) =
            (&stored.name_any(), &PatchParams::default(), &Patch::Merge(json!({"data": stored.data})));
        connection.ask(|client| async move { kubeadm::configs(client).patch(name, params, stored).await }).await?;
    }
    Ok(())
}

pub async fn await_warden(connection: &Connection, plan: &Plan, found: &Found) -> Result<()> {
    let endpoint = plan.endpoint.as_ref().map_or("its endpoint".into(), ToString::to_string);
    let hint = format!(
        "`kubectl -n etcd-warden get events --server {}` says why. The machine may lack its image. If a webhook refuses its \
         pods, make {endpoint} lead to this machine, so that the workers come back, or delete the webhook for now",
        plan.api_server()
    );
    let is_expected = found.has_operator && found.is_managed;
    if is_expected { until("etcd-warden", &hint, async || is_managed(connection, plan).await).await } else { Ok(()) }
}

async fn label(connection: &Connection, plan: &Plan, found: &Found) -> Result<()> {
    let name = &plan.machine.name.0;
    let node = connection.call(|client| async { Api::<Node>::all(client).get(name).await }).await?;
    let mut taints = json!(node.spec.and_then(|spec| spec.taints).unwrap_or_default());
    if let Some(taints) =
        taints.as_array_mut().filter(|all| found.has_taint && all.iter().all(|it| it["key"] != CONTROL_PLANE))
    {
        taints.push(json!({"key": CONTROL_PLANE, "effect": "NoSchedule"}));
    }
    let socket = Some(&plan.machine.cri_socket).filter(|_| plan.minor() < Some(SOCKET_ON_NODE_FROM));
    let metadata = json!({
        "resourceVersion": node.metadata.resource_version,
        "labels": {CONTROL_PLANE: "", "node.kubernetes.io/exclude-from-external-load-balancers": ""},
        "annotations": {"kubeadm.alpha.kubernetes.io/cri-socket": socket},
    });
    // A Node of this name may be in the backup, and have been cordoned then.
    patch_node(connection, name, &json!({"metadata": metadata, "spec": {"taints": taints, "unschedulable": null}}))
        .await?;
    Ok(())
}

/// Only an operator that has heard this node's keeper can know the new cluster.
async fn is_managed(connection: &Connection, plan: &Plan) -> Result<()> {
    let status =
        kube_api::status_of(&connection.call(|client| async { kube_api::clusters(client).get(NAME).await }).await?)?;
    let own = crate::linux::stored_journal().ok().and_then(|journal| journal.restoration).map(|it| it.lineage.cluster);
    ensure!(own.is_some() && status.ledger.created_cluster == own, "the operator has not heard of this node");
    let is_healthy = status.members.iter().any(|member| member.node == plan.machine.name && member.health == "Healthy");
    ensure!(is_healthy, "the operator does not know the member to be healthy");
    Ok(())
}
