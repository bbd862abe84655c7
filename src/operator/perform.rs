//! Carries out the planner's one action.

use k8s_openapi::api::apps::v1::ControllerRevision;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::apimachinery::pkg::runtime::RawExtension;
use kube::api::{DeleteParams, PostParams, Preconditions};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;

use super::world::{Snapshot, World};
use crate::api::cluster::NAME;
use crate::api::member::{EtcdMember, EtcdMemberSpec};
use crate::api::{NAMESPACE, revision};
use crate::kube_api::mirror::Mirror;
use crate::kube_api::{self, Connection, Failure};
use crate::plan::Action;

fn revisions(client: Client) -> Api<ControllerRevision> {
    Api::namespaced(client, NAMESPACE)
}

pub async fn perform(
    connection: &Connection,
    world: &World,
    mut seen: Snapshot,
    action: Action,
) -> Result<(), Failure> {
    let post = &PostParams::default();
    // Deleting the EtcdCluster then removes what belongs to it, with no finalizer that could get stuck.
    let owner = seen.cluster.owner_ref(&kube_api::cluster_resource());
    let owned = |name: String| ObjectMeta {
        name: Some(name),
        owner_references: owner.clone().map(|owner| vec![owner]),
        ..ObjectMeta::default()
    };
    match action {
        Action::SaveRevision { revision, number } => {
            tracing::info!("saving revision {number}");
            let metadata = ObjectMeta {
                labels: Some([(revision::LABEL.into(), number.to_string())].into()),
                ..owned(revision.name())
            };
            let object = &ControllerRevision { metadata, revision: number, data: Some(RawExtension(json!(revision))) };
            world
                .revisions
                .wrote(connection.call(|client| async { revisions(client).create(post, object).await }).await?);
        }
        Action::WriteStatus(status) => {
            if let Some(news) =
                status.condition("Progressing").filter(|news| Some(*news) != seen.view.status.condition("Progressing"))
            {
                tracing::info!("{}: {}", news.reason, news.message);
            }
            seen.cluster.data["status"] = json!(status);
            let write = |client| async { kube_api::clusters(client).replace_status(NAME, post, &seen.cluster).await };
            world.clusters.wrote(connection.call(write).await?);
        }
        Action::CreateMember(node) => {
            let member = &EtcdMember { metadata: owned(node.0), spec: EtcdMemberSpec::default(), status: None };
            world.members.wrote(connection.call(|client| async { Api::all(client).create(post, member).await }).await?);
        }
        Action::WriteMember(node, spec) => {
            let Some(member) = seen.members.remove(&node.0) else { return Ok(()) };
            let member = &EtcdMember { spec: *spec, ..member };
            world.members.wrote(
                connection.call(|client| async { Api::all(client).replace(&node.0, post, member).await }).await?,
            );
        }
        Action::DeleteMember(node) => delete(connection, &world.members, Api::all, seen.members.get(&node.0)).await?,
        Action::PruneRevision(name) => {
            delete(connection, &world.revisions, revisions, seen.revisions.get(&name)).await?
        }
    }
    Ok(())
}

/// Deletes an object only as it was seen.
async fn delete<K>(
    connection: &Connection,
    mirror: &Mirror<K>,
    api: fn(Client) -> Api<K>,
    object: Option<&K>,
) -> Result<(), Failure>
where
    K: Resource + Clone + std::fmt::Debug + serde::de::DeserializeOwned + Send + Sync + 'static,
{
    let Some(object) = object else { return Ok(()) };
    let params = DeleteParams::default()
        .preconditions(Preconditions { resource_version: object.resource_version(), uid: object.uid() });
    connection.call(|client| async { api(client).delete(&object.name_any(), &params).await }).await?;
    mirror.deleted(object);
    Ok(())
}
