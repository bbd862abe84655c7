//! What the operator watches, and the planner's view of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::apps::v1::ControllerRevision;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::jiff::Timestamp;
use kube::api::DynamicObject;
use kube::{Api, ResourceExt};
use tokio::sync::Notify;

use crate::api::cluster::{self, Steering};
use crate::api::member::EtcdMember;
use crate::api::{NAMESPACE, revision};
use crate::kube_api::mirror::{Mirror, Selector};
use crate::kube_api::{self, Connection};
use crate::plan::{MemberView, NodeView, View};
use crate::settings::spec::Spec;

const PULL_ERRORS: [&str; 4] = ["ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"];

/// Every watch has a selector, so that the size of the cluster does not matter.
pub struct World {
    pub clusters: Mirror<DynamicObject>,
    pub members: Mirror<EtcdMember>,
    pub revisions: Mirror<ControllerRevision>,
    nodes: Mirror<Node>,
    pods: Mirror<Pod>,
}

/// The objects that one decision is made from, and that its write is compared against.
pub struct Snapshot {
    pub cluster: DynamicObject,
    pub members: BTreeMap<String, EtcdMember>,
    pub revisions: BTreeMap<String, ControllerRevision>,
    pub view: View,
}

impl World {
    pub fn watch(connection: &Connection, node_selector: &str, changed: &Arc<Notify>) -> Self {
        let labelled = |labels: &str| Selector { labels: Some(labels.into()), fields: None };
        let tools = labelled("app.kubernetes.io/component=tools");
        Self {
            clusters: Mirror::start(connection, kube_api::clusters, Selector::default(), changed),
            members: Mirror::start(connection, Api::all, Selector::default(), changed),
            revisions: Mirror::start(
                connection,
                |client| Api::namespaced(client, NAMESPACE),
                labelled(revision::LABEL),
                changed,
            ),
            nodes: Mirror::start(connection, Api::all, labelled(node_selector), changed),
            pods: Mirror::start(connection, |client| Api::namespaced(client, NAMESPACE), tools, changed),
        }
    }

    pub fn refresh(&self) {
        self.clusters.refresh();
        self.members.refresh();
        self.revisions.refresh();
        self.nodes.refresh();
        self.pods.refresh();
    }

    pub fn distrust(&self) {
        self.clusters.distrust();
        self.members.distrust();
        self.revisions.distrust();
    }

    /// `None` until everything has been listed, and while there is no EtcdCluster.
    pub fn snapshot(&self) -> Option<Snapshot> {
        let cluster = self
            .clusters
            .objects()?
            .remove(cluster::NAME)
            .filter(|cluster| cluster.metadata.deletion_timestamp.is_none())?;
        let (members, revisions) = (self.members.objects()?, self.revisions.objects()?);
        let (nodes, pods) = (self.nodes.objects()?, self.pods.objects()?);
        let status = kube_api::status_of(&cluster);
        // Starting from an empty ledger would free the slot.
        let status =
            status.inspect_err(|error| tracing::error!("the EtcdCluster's status cannot be read: {error}")).ok()?;
        let Steering { paused, restarted_at, resumed_epoch } = Steering::of(cluster.annotations());
        let member = |member: &EtcdMember| MemberView { spec: member.spec.clone(), report: member.status.clone() };
        let view = View {
            generation: cluster.metadata.generation.unwrap_or(0),
            spec: Spec::from_json(cluster.data["spec"].clone()),
            paused,
            restarted_at,
            resumed_epoch,
            status,
            nodes: nodes.iter().map(|(name, node)| (name.as_str().into(), node_view(node, &pods))).collect(),
            members: members.iter().map(|(name, object)| (name.as_str().into(), member(object))).collect(),
            revisions: revisions.iter().map(|(name, revision)| (name.clone(), revision.revision)).collect(),
            now: Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string(),
        };
        Some(Snapshot { cluster, members, revisions, view })
    }
}

fn node_view(node: &Node, tool_pods: &BTreeMap<String, Pod>) -> NodeView {
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let on_node =
        tool_pods.values().filter(|pod| pod.spec.as_ref().is_some_and(|spec| spec.node_name == node.metadata.name));
    NodeView {
        ready: conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True"),
        pull_errors: on_node.filter_map(pull_error).collect(),
    }
}

/// Only a hint, which comes sooner than the keeper's patience runs out. A mirror pod never makes preflight pass.
fn pull_error(pod: &Pod) -> Option<(String, String)> {
    let container = pod.spec.as_ref()?.containers.first()?;
    let status =
        pod.status.as_ref()?.container_statuses.as_ref()?.iter().find(|status| status.name == container.name)?;
    let reason =
        status.state.as_ref()?.waiting.as_ref()?.reason.as_deref().filter(|reason| PULL_ERRORS.contains(reason))?;
    // The kubelet goes back and forth between these two, and the status should not.
    Some((container.image.clone()?, reason.replace("ImagePullBackOff", "ErrImagePull")))
}
