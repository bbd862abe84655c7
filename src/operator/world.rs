//! What the operator watches, and the planner's view of it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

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
use super::hearing::Hearing;
use super::setbacks::Setbacks;
use crate::api::cluster::{self, Steering};
use crate::api::member::{EtcdMember, OrderId};
use crate::api::task::EtcdTask;
use crate::api::{revision, time_of};
use crate::ids::NodeName;
use crate::kube_api::mirror::{Mirror, Selector};
use crate::kube_api::{self, Connection};

use crate::plan::kubeadm;
use crate::plan::{Action, BudgetView, Guard, MemberView, NodeView, TaskView, View};
use crate::settings::salvage;

const PULL_ERRORS: [&str; 4] = ["ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"];

/// After this long a drain makes another round.
const DRAIN_ROUND: Duration = Duration::from_secs(1);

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
    hearing: RefCell<Hearing>,
    drain: RefCell<Option<DrainRound>>,
    pub setbacks: RefCell<Setbacks>,
}

/// Other pods are not watched, so a drain looks at its one node in rounds.
struct DrainRound {
    node: NodeName,
    order: OrderId,
    at: Instant,
    staying: Vec<String>,
}

/// The objects that one decision is made from, and that its write is compared against.
pub struct Snapshot {
    pub cluster: DynamicObject,
    pub members: BTreeMap<String, EtcdMember>,
    pub tasks: BTreeMap<String, EtcdTask>,
    pub revisions: BTreeMap<String, ControllerRevision>,
    pub nodes: BTreeMap<String, Node>,
    pub pods: BTreeMap<String, Pod>,
    pub budget: Option<PodDisruptionBudget>,
    pub kubeadm: Option<ConfigMap>,
    pub view: View,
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
            hearing: RefCell::default(),
            drain: RefCell::default(),
            setbacks: RefCell::default(),
        }
    }

    /// Decides nothing more until everything has been listed again.
    pub fn distrust(&self) {
        self.clusters.distrust();
        self.members.distrust();
        self.tasks.distrust();
        self.revisions.distrust();
        self.nodes.distrust();
        self.pods.distrust();
        self.budgets.distrust();
        self.kubeadm.distrust();
        self.leases.refresh();
    }

    /// The same for what one write may have changed, or been refused for.
    pub fn distrust_after(&self, action: &Action) {
        match action {
            Action::SaveRevision { .. } | Action::PruneRevision(_) => self.revisions.distrust(),
            Action::WriteStatus(_) => self.clusters.distrust(),
            Action::CreateMember(_) | Action::WriteMember(..) | Action::DeleteMember(_) => self.members.distrust(),
            Action::SetBudget(_) | Action::CreateGuard(_) | Action::DeleteGuard(_) | Action::EvictGuard(_) => {
                self.budgets.distrust();
                self.pods.distrust();
            }
            Action::Cordon(_) | Action::Uncordon(_) | Action::Drain(_) => self.nodes.distrust(),
            Action::WriteKubeadmConfig(_) => self.kubeadm.distrust(),
            Action::CreateTask(..) | Action::WriteTask(..) | Action::DeleteTask(_) => self.tasks.distrust(),
        }
    }

    /// When some operator last found the status to be true, in Unix seconds.
    pub fn status_checked(&self) -> Option<i64> {
        self.hearing.borrow_mut().operator(&self.leases.objects()?, Timestamp::now().as_second())
    }

    /// The members whose agents are silent, and since when.
    pub fn silent_agents(&self, members: &BTreeMap<String, EtcdMember>) -> Option<BTreeMap<String, i64>> {
        let (leases, now, mut hearing) =
            (self.leases.objects()?, Timestamp::now().as_second(), self.hearing.borrow_mut());
        let silent =
            members.iter().filter_map(|(name, it)| Some((name.clone(), hearing.silent_since(&leases, it, now)?)));
        Some(silent.collect())
    }

    pub fn drained(&self, node: NodeName, order: OrderId, staying: Vec<String>) {
        self.drain.replace(Some(DrainRound { node, order, at: Instant::now(), staying }));
    }

    /// Whether a drain's last round has just gone out of date.
    pub fn is_drain_due(&self) -> bool {
        self.drain.borrow_mut().take_if(|round| round.at.elapsed() >= DRAIN_ROUND).is_some()
    }

    /// A node that we cordoned for an EtcdCluster which has been deleted since.
    pub fn forsaken_node(&self) -> Option<Node> {
        self.clusters.objects().filter(BTreeMap::is_empty)?;
        self.nodes.objects()?.into_values().find(|node| node.annotations().contains_key(CORDON_ANNOTATION))
    }

    /// kubeadm's configuration without what we wrote there for an EtcdCluster which has been deleted since.
    pub fn forsaken_kubeadm_config(&self) -> Option<ConfigMap> {
        self.clusters.objects().filter(BTreeMap::is_empty)?;
        self.nodes.objects().filter(|nodes| !nodes.values().any(has_machine))?;
        let object = self.kubeadm.objects()?.remove(kubeadm::NAME)?;
        let config = kube_api::kubeadm::config_in(&object)?;
        let given_back = config.given_back().filter(|next| config.describe(next).is_some())?;
        Some(kube_api::kubeadm::with_config(object, given_back))
    }

    /// `None` until everything has been listed, and while there is no EtcdCluster.
    pub fn snapshot(&self) -> Option<Snapshot> {
        let cluster = self
            .clusters
            .objects()?
            .remove(cluster::NAME)
            .filter(|cluster| cluster.metadata.deletion_timestamp.is_none())?;
        let (members, revisions) = (self.members.objects()?, self.revisions.objects()?);
        let (nodes, pods, tasks) = (self.nodes.objects()?, self.pods.objects()?, self.tasks.objects()?);
        let budget = self.budgets.objects()?.remove(BUDGET);
        // Its right may have been taken away, and all else must go on without it.
        let kubeadm = self.kubeadm.last_known()?.remove(kubeadm::NAME);
        let status = kube_api::status_of(&cluster);
        // Starting from an empty ledger would free the slot.
        let status =
            status.inspect_err(|error| tracing::error!("the EtcdCluster's status cannot be read: {error}")).ok()?;
        let silent = self.silent_agents(&members)?;
        let member = |member: &EtcdMember| MemberView {
            spec: member.spec.clone(),
            report: member.status.clone(),
            silent_since: silent.get(&member.name_any()).copied().map(time_of),
        };
        let (spec, typo) = salvage::read(&cluster.data["spec"]);
        let mut view = View {
            generation: cluster.metadata.generation.unwrap_or(0),
            spec,
            typo,
            change_cause: cluster.annotations().get(cluster::CHANGE_CAUSE_ANNOTATION).cloned(),
            steering: Steering::of(cluster.annotations()),
            status,
            nodes: nodes.iter().map(|(name, node)| (name.as_str().into(), node_view(node, &pods))).collect(),
            members: members.iter().map(|(name, object)| (name.as_str().into(), member(object))).collect(),
            revisions: revisions.iter().map(|(name, revision)| (name.clone(), revision.revision)).collect(),
            tasks: tasks.iter().map(|(name, task)| (name.clone(), task_view(task))).collect(),
            guards: pods.values().filter_map(guard).collect(),
            budget: budget.as_ref().map(budget_view),
            kubeadm: kubeadm.as_ref().and_then(kube_api::kubeadm::config_in),
            refusals: self.setbacks.borrow().refusals(),
            now: time_of(Timestamp::now().as_second()),
        };
        if let Some(round) = self.drain.borrow().as_ref().filter(|round| round.order == view.status.ledger.last) {
            view.nodes.entry(round.node.clone()).and_modify(|node| node.undrained = Some(round.staying.clone()));
        }
        Some(Snapshot { cluster, members, tasks, revisions, nodes, pods, budget, kubeadm, view })
    }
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
