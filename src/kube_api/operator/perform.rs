//! Carries out the planner's one action.

use std::fmt::Debug;

use k8s_openapi::api::apps::v1::ControllerRevision;
use k8s_openapi::api::core::v1::{self};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use k8s_openapi::apimachinery::pkg::runtime::RawExtension;
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, PostParams, Preconditions};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::json;

use super::Options;
use super::guards::{guard_name, own};
use super::world::{Snapshot, World};
use crate::api::cluster::{NAME, Status};
use crate::api::failure::Failure;
use crate::api::member::{EtcdMember, EtcdMemberSpec};
use crate::api::revision::{self, Revision};
use crate::api::task::{EtcdTask, EtcdTaskSpec, TaskStatus};
use crate::ids::NodeName;
use crate::kube_api::mirror::Mirror;
use crate::kube_api::{self, Connection};
use crate::plan::events::Event;
use crate::plan::kubeadm::{self, KubeadmConfig};
use crate::plan::{Action, View};

/// Writes against the objects as they were seen.
pub struct Writer<'a> {
    pub connection: &'a Connection,
    pub world: &'a World,
    pub options: &'a Options,
    pub seen: &'a Snapshot,
    pub view: &'a View,
}

impl Writer<'_> {
    /// Returns the pods that a drain has left.
    pub async fn perform(&self, action: Action) -> Result<Vec<String>, Failure> {
        let (world, seen) = (self.world, self.seen);
        let written = match action {
            Action::SaveRevision { revision, number } => self.save_revision(&revision, number).await,
            Action::PruneRevision(name) => self.delete(&world.revisions, own, seen.revisions.get(&name)).await,
            Action::WriteStatus(status) => self.write_status(&status).await,
            Action::CreateMember(node) => self.write_member(&node, EtcdMemberSpec::default()).await,
            Action::WriteMember(node, spec) => self.write_member(&node, *spec).await,
            Action::DeleteMember(node) => self.delete(&world.members, Api::all, seen.members.get(&node.0)).await,
            Action::SetBudget(min_available) => self.set_budget(min_available).await,
            Action::CreateGuard(node) => self.create_guard(&node).await,
            Action::DeleteGuard(node) => self.delete_guard(seen.pods.get(&guard_name(&node))).await,
            Action::EvictGuard(node) => self.evict_guard(&node).await,
            Action::Cordon(node) => self.set_cordon(&node, true).await,
            Action::Uncordon(node) => self.set_cordon(&node, false).await,
            Action::Drain(node) => return self.drain(&node).await,
            Action::WriteKubeadmConfig(config) => self.write_kubeadm_config(config).await,
            Action::CreateTask(name, spec) => self.create_task(name, spec).await,
            Action::WriteTask(name, status) => self.write_task(&name, *status).await,
            Action::DeleteTask(name) => self.delete(&world.tasks, Api::all, seen.tasks.get(&name)).await,
        };
        written.map(|()| Vec::new())
    }

    /// Deleting the EtcdCluster then removes the object, with no finalizer that could get stuck.
    pub fn owned(&self, name: String) -> ObjectMeta {
        let owner = self.seen.cluster.as_ref().and_then(|cluster| cluster.owner_ref(&kube_api::cluster_resource()));
        ObjectMeta { name: Some(name), owner_references: owner.map(|owner| vec![owner]), ..ObjectMeta::default() }
    }

    async fn save_revision(&self, revision: &Revision, number: i64) -> Result<(), Failure> {
        tracing::info!("saving revision {number}");
        let labels = Some([(revision::LABEL.into(), number.to_string())].into());
        let metadata = ObjectMeta { labels, ..self.owned(revision.name()) };
        let object = ControllerRevision { metadata, revision: number, data: Some(RawExtension(json!(revision))) };
        let write = |client| async { own(client).create(&PostParams::default(), &object).await };
        self.world.revisions.wrote(self.connection.call(write).await?);
        Ok(())
    }

    async fn write_status(&self, status: &Status) -> Result<(), Failure> {
        let before = self.view.status.condition("Progressing");
        if let Some(news) = status.condition("Progressing").filter(|news| Some(*news) != before) {
            tracing::info!(reason = news.reason.name(), revision = status.target_revision, "{}", news.message);
        }
        let Some(mut cluster) = self.seen.cluster.clone() else { return Ok(()) };
        cluster.data["status"] = json!(status);
        let write =
            |client| async { kube_api::clusters(client).replace_status(NAME, &PostParams::default(), &cluster).await };
        self.world.clusters.wrote(self.connection.call(write).await?);
        Ok(())
    }

    async fn write_member(&self, node: &NodeName, spec: EtcdMemberSpec) -> Result<(), Failure> {
        let write = |client| async {
            let (members, params) = (Api::all(client), PostParams::default());
            match self.seen.members.get(&node.0) {
                Some(member) => members.replace(&node.0, &params, &EtcdMember { spec, ..member.clone() }).await,
                None => {
                    members
                        .create(&params, &EtcdMember { metadata: self.owned(node.0.clone()), spec, status: None })
                        .await
                }
            }
        };
        self.world.members.wrote(self.connection.call(write).await?);
        Ok(())
    }

    async fn create_task(&self, name: String, spec: EtcdTaskSpec) -> Result<(), Failure> {
        tracing::info!(task = name, "asking for {:?}", spec.action);
        let task = EtcdTask { metadata: self.owned(name), spec, status: None };
        let write = |client| async { Api::all(client).create(&PostParams::default(), &task).await };
        self.world.tasks.wrote(self.connection.call(write).await?);
        Ok(())
    }

    async fn write_task(&self, name: &str, status: TaskStatus) -> Result<(), Failure> {
        let Some(task) = self.seen.tasks.get(name) else { return Ok(()) };
        let task = EtcdTask { status: Some(status), ..task.clone() };
        let write =
            |client| async { Api::<EtcdTask>::all(client).replace_status(name, &PostParams::default(), &task).await };
        self.world.tasks.wrote(self.connection.call(write).await?);
        Ok(())
    }

    /// Nothing waits for an Event, and one that is lost is not sent again.
    pub fn announce(&self, event: Event) {
        let Some(cluster) = &self.seen.cluster else { return };
        let now = Some(Time(Timestamp::now()));
        let object = v1::Event {
            metadata: ObjectMeta { generate_name: Some("etcdcluster.".into()), ..ObjectMeta::default() },
            involved_object: cluster.object_ref(&kube_api::cluster_resource()),
            type_: Some(if event.is_warning { "Warning" } else { "Normal" }.into()),
            reason: Some(event.reason),
            message: Some(event.message),
            source: Some(v1::EventSource { component: Some("etcd-warden".into()), host: None }),
            first_timestamp: now.clone(),
            last_timestamp: now,
            count: Some(1),
            ..v1::Event::default()
        };
        let connection = self.connection.clone();
        tokio::spawn(async move {
            let write =
                |client| async { Api::namespaced(client, "default").create(&PostParams::default(), &object).await };
            if let Err(failure) = connection.call(write).await {
                tracing::debug!("cannot write an Event: {failure}");
            }
        });
    }

    async fn write_kubeadm_config(&self, config: KubeadmConfig) -> Result<(), Failure> {
        let Some(object) = self.seen.kubeadm.clone() else { return Ok(()) };
        let object = &kube_api::kubeadm::with_config(object, config);
        tracing::info!("changing kubeadm-config");
        let write = |client| async {
            kube_api::kubeadm::configs(client).replace(kubeadm::NAME, &PostParams::default(), object).await
        };
        let stored = self.connection.call(write).await?;
        let configs = [object, &stored].map(kube_api::kubeadm::config_in);
        self.world.kubeadm.wrote(stored);
        // The planner would ask for the same write again, for ever.
        if let [Some(sent), Some(stored)] = configs
            && let Some(change) = sent.alteration_in(&stored)
        {
            return Err(Failure::Refused {
                code: 422,
                message: format!("it was changed on its way in, to have {change}"),
            });
        }
        Ok(())
    }

    /// Deletes an object only as it was seen.
    pub async fn delete<K>(
        &self,
        mirror: &Mirror<K>,
        api: fn(Client) -> Api<K>,
        object: Option<&K>,
    ) -> Result<(), Failure>
    where
        K: Resource + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
    {
        let Some(object) = object else { return Ok(()) };
        let params = DeleteParams::default()
            .preconditions(Preconditions { resource_version: object.resource_version(), uid: object.uid() });
        self.connection.call(|client| async { api(client).delete(&object.name_any(), &params).await }).await?;
        mirror.deleted(object);
        Ok(())
    }
}
