//! What the operator watches, and the planner's view of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::apps::v1::ControllerRevision;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{ConfigMap, Node, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use k8s_openapi::jiff::Timestamp;
use kube::api::DynamicObject;
use kube::{Api, ResourceExt};
use tokio::sync::Notify;

use super::guards::{BUDGET, CORDON_ANNOTATION, guard_name, own};
use crate::api::cluster::{self, Steering};
use crate::api::member::EtcdMember;
use crate::api::task::EtcdTask;
use crate::api::{revision, time_of};
use crate::ids::NodeName;
use crate::kube_api::mirror::{Mirror, Selector};
use crate::kube_api::{self, Connection};

use crate::api::freshness::{OPERATOR_LEASE, VERSION_ANNOTATION, agent_lease, vouched_for};
use crate::api::revision::Revision;
use crate::operator::hearing::Pulse;
use crate::plan::kubeadm;
use crate::plan::refusals::Kind;
use crate::plan::{BudgetView, Guard, MemberView, NodeView, TaskView, View};
use crate::settings::salvage;

const PULL_ERRORS: [&str; 4] = ["ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"];

/// Every watch has a selector, so that the size of the cluster does not matter.
pub struct World {
    pub clusters: Mirror<DynamicObject>,
    pub members: Mirror<EtcdMember>,
    pub tasks: Mirror<EtcdTask>,
    pub revisions: Mirror<ControllerRevision>,
    pub nodes: Mirror<Node>,
    /// Guards, and the mirror pods of preflight.
    pub pods: Mirror<Pod>,
    pub budgets: Mirror<PodDisruptionBudget>,
    pub kubeadm: Mirror<ConfigMap>,
    leases: Mirror<Lease>,
}

/// The objects that one decision is made from, and that its write is compared against.
pub struct Snapshot {
    pub cluster: Option<DynamicObject>,
    pub members: BTreeMap<String, EtcdMember>,
    pub tasks: BTreeMap<String, EtcdTask>,
    pub revisions: BTreeMap<String, ControllerRevision>,
    pub nodes: BTreeMap<String, Node>,
    pub pods: BTreeMap<String, Pod>,
    pub budget: Option<PodDisruptionBudget>,
    pub kubeadm: Option<ConfigMap>,
}

impl World {
    pub fn watch(connection: &Connection, node_selector: &str, changed: &Arc<Notify>) -> Self {
        let labelled = |labels: &str| Selector { labels: Some(labels.into()), fields: None };
        Self {
            clusters: Mirror::start(connection, kube_api::clusters, Selector::default(), changed),
            members: Mirror::start(connection, Api::all, Selector::default(), changed),
            tasks: Mirror::start(connection, Api::all, Selector::default(), changed),
            revisions: Mirror::start(connection, own, labelled(revision::LABEL), changed),
            nodes: Mirror::start(connection, Api::all, labelled(node_selector), changed),
            pods: Mirror::start(connection, own, labelled("app.kubernetes.io/component in (guard,tools)"), changed),
            budgets: Mirror::start(connection, own, Selector::named(BUDGET), changed),
            kubeadm: Mirror::start(connection, kube_api::kubeadm::configs, Selector::named(kubeadm::NAME), changed),
            // A renewal is no news to plan for.
            leases: Mirror::start(connection, own, Selector::default(), &Arc::default()),
        }
    }

    pub fn distrust(&self, kind: Kind) {
        match kind {
            Kind::Cluster => self.clusters.distrust(),
            Kind::Members => self.members.distrust(),
            Kind::Tasks => self.tasks.distrust(),
            Kind::Revisions => self.revisions.distrust(),
            Kind::Nodes => self.nodes.distrust(),
            Kind::Pods => self.pods.distrust(),
            Kind::Budget => self.budgets.distrust(),
            Kind::Kubeadm => self.kubeadm.distrust(),
            Kind::Leases => self.leases.refresh(),
        }
    }

    /// When some operator last found the status to be true, in Unix seconds.
    pub fn status_checked(&self) -> Option<i64> {
        vouched_for(self.leases.objects()?.get(OPERATOR_LEASE)?)
    }

    pub fn pulses(&self, seen: &Snapshot) -> Vec<(NodeName, Pulse)> {
        let leases = self.leases.objects().unwrap_or_default();
        let number = |version: Option<&String>| version?.parse().ok();
        let pulse = |(name, member): (&String, &EtcdMember)| {
            let node = NodeName(name.clone());
            let lease = leases.get(&agent_lease(&node));
            let pulse = Pulse {
                created: member.creation_timestamp().map(|time| time.0.as_second()),
                version: number(member.metadata.resource_version.as_ref()),
                renewed: lease.and_then(vouched_for),
                vouched_version: lease.and_then(|lease| number(lease.annotations().get(VERSION_ANNOTATION))),
            };
            (node, pulse)
        };
        seen.members.iter().map(pulse).collect()
    }

    /// `None` until everything has been listed, and while the EtcdCluster is being deleted.
    pub fn snapshot(&self) -> Option<(Snapshot, View)> {
        let cluster = self.clusters.objects()?.remove(cluster::NAME);
        let none = DynamicObject::new(cluster::NAME, &kube_api::cluster_resource());
        let object = Some(cluster.as_ref().unwrap_or(&none)).filter(|it| it.metadata.deletion_timestamp.is_none())?;
        self.leases.objects()?;
        let (members, revisions) = (self.members.objects()?, self.revisions.objects()?);
        let (nodes, pods, tasks) = (self.nodes.objects()?, self.pods.objects()?, self.tasks.objects()?);
        let budget = self.budgets.objects()?.remove(BUDGET);
        // Its right may have been taken away, and all else must go on without it.
        let kubeadm = self.kubeadm.last_known()?.remove(kubeadm::NAME);
        let status = kube_api::status_of(object);
        // Starting from an empty ledger would free the slot.
        let status =
            status.inspect_err(|error| tracing::error!("the EtcdCluster's status cannot be read: {error}")).ok()?;

        let member = |member: &EtcdMember| MemberView {
            spec: member.spec.clone(),
            report: member.status.clone(),
            silent_since: None,
        };
        let (spec, typo) = salvage::read(&object.data["spec"]);
        let view = View {
            generation: object.metadata.generation.unwrap_or(0),
            spec,
            typo,
            change_cause: object.annotations().get(cluster::CHANGE_CAUSE_ANNOTATION).cloned(),
            steering: Steering::of(object.annotations()),
            status,
            nodes: nodes.iter().map(|(name, node)| (name.as_str().into(), node_view(node, &pods))).collect(),
            members: members.iter().map(|(name, object)| (name.as_str().into(), member(object))).collect(),
            revisions: revisions.iter().map(|(name, revision)| (name.clone(), revision.revision)).collect(),
            tasks: tasks.iter().map(|(name, task)| (name.clone(), task_view(task))).collect(),
            guards: pods.values().filter_map(guard).collect(),
            budget: budget.as_ref().map(budget_view),
            kubeadm: kubeadm.as_ref().and_then(kube_api::kubeadm::config_in),
            damaged_revisions: revisions.values().filter(|it| is_damaged(it)).map(ResourceExt::name_any).collect(),
            refusals: BTreeMap::new(),
            now: time_of(Timestamp::now().as_second()),
        };
        Some((Snapshot { cluster, members, tasks, revisions, nodes, pods, budget, kubeadm }, view))
    }
}

fn is_damaged(object: &ControllerRevision) -> bool {
    let content = object.data.as_ref().map(|data| serde_json::from_value::<Revision>(data.0.clone()));
    // One that cannot be read may come from a later release, and is left alone.
    content.is_none_or(|content| content.is_ok_and(|revision| revision.name() != object.name_any()))
}

fn task_view(task: &EtcdTask) -> TaskView {
    TaskView {
        uid: task.uid().unwrap_or_default(),
        created: time_of(task.creation_timestamp().map_or(0, |time| time.0.as_second())),
        spec: task.spec.clone(),
        status: task.status.clone().unwrap_or_default(),
    }
}

fn guard(pod: &Pod) -> Option<(NodeName, Guard)> {
    let node = NodeName(pod.spec.as_ref()?.node_name.clone()?);
    let status = pod.status.clone().unwrap_or_default();
    let is_ready =
        status.conditions.iter().flatten().any(|condition| condition.type_ == "Ready" && condition.status == "True");
    let guard = match status.phase.as_deref() {
        _ if pod.name_any() != guard_name(&node) => return None,
        // A drain may have given it a grace period, and its name is taken until it is gone.
        _ if pod.metadata.deletion_timestamp.is_some() => Guard::Leaving,
        Some("Failed" | "Succeeded") => Guard::Ended,
        _ if is_ready => Guard::Ready,
        _ => Guard::NotReady,
    };
    Some((node, guard))
}

fn budget_view(budget: &PodDisruptionBudget) -> BudgetView {
    let min_available = match budget.spec.as_ref().and_then(|spec| spec.min_available.as_ref()) {
        Some(IntOrString::Int(count)) => count.unsigned_abs(),
        Some(IntOrString::String(_)) | None => 0,
    };
    let status = budget.status.as_ref().filter(|status| status.observed_generation >= budget.metadata.generation);
    BudgetView { min_available, allows_one: status.is_some_and(|status| status.disruptions_allowed > 0) }
}

/// Whether Cluster API manages the node.
pub fn has_machine(node: &Node) -> bool {
    node.annotations().contains_key("cluster.x-k8s.io/machine")
}

fn node_view(node: &Node, tool_pods: &BTreeMap<String, Pod>) -> NodeView {
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let on_node =
        tool_pods.values().filter(|pod| pod.spec.as_ref().is_some_and(|spec| spec.node_name == node.metadata.name));
    NodeView {
        ready: conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True"),
        pull_errors: on_node.filter_map(pull_error).collect(),
        cordoned: node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true)),
        cordoned_by_us: node.annotations().contains_key(CORDON_ANNOTATION),
        undrained: None,
        drained_for: 0,
        has_machine: has_machine(node),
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
