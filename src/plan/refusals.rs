//! Writes that the API server keeps refusing. Each waits for its next try, and holds up no other.

use super::{Action, View};
use crate::ids::NodeName;

pub const STATUS: &str = "the status";

#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    /// The API server's answer, and the remedy.
    pub message: String,
    /// It is not yet time to try again.
    pub is_waiting: bool,
}

pub fn member(node: &NodeName) -> String {
    format!("the EtcdMember {node}")
}

/// The kinds of object that the operator watches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Cluster,
    Members,
    Tasks,
    Revisions,
    Nodes,
    Pods,
    Budget,
    Kubeadm,
    Leases,
}

impl Kind {
    pub const ALL: [Self; 9] = {
        use Kind::*;
        [Cluster, Members, Tasks, Revisions, Nodes, Pods, Budget, Kubeadm, Leases]
    };
}

impl Action {
    /// What it may have changed, or been refused for.
    pub fn kinds(&self) -> &'static [Kind] {
        match self {
            Self::SaveRevision { .. } | Self::PruneRevision(_) => &[Kind::Revisions],
            Self::WriteStatus(_) => &[Kind::Cluster],
            Self::CreateMember(_) | Self::WriteMember(..) | Self::DeleteMember(_) => &[Kind::Members],
            Self::SetBudget(_) | Self::CreateGuard(_) | Self::DeleteGuard(_) | Self::EvictGuard(_) => {
                &[Kind::Budget, Kind::Pods]
            }
            Self::Cordon(_) | Self::Uncordon(_) | Self::Drain(_) => &[Kind::Nodes],
            Self::WriteKubeadmConfig(_) => &[Kind::Kubeadm],
            Self::CreateTask(..) | Self::WriteTask(..) | Self::DeleteTask(_) => &[Kind::Tasks],
        }
    }

    /// Whether the planner gives it only once the status is as it should be, or cannot be written. A rollout is
    /// not complete before `kubeadm-config` is written.
    pub fn follows_status(&self) -> bool {
        matches!(
            self,
            Self::CreateMember(_)
                | Self::CreateGuard(_)
                | Self::CreateTask(..)
                | Self::WriteTask(..)
                | Self::WriteKubeadmConfig(_)
        )
    }

    /// What it writes. A refusal of one write stands for all with the same object.
    pub fn object(&self) -> String {
        match self {
            Self::SaveRevision { .. } => "a new ControllerRevision".into(),
            Self::PruneRevision(_) => "an old ControllerRevision".into(),
            Self::WriteStatus(_) => STATUS.into(),
            Self::CreateMember(node) | Self::WriteMember(node, _) | Self::DeleteMember(node) => member(node),
            Self::SetBudget(_) => "the PodDisruptionBudget".into(),
            Self::CreateGuard(node) | Self::DeleteGuard(node) | Self::EvictGuard(node) => {
                format!("the guard pod of {node}")
            }
            Self::Cordon(node) | Self::Uncordon(node) => format!("the Node {node}"),
            Self::Drain(node) => format!("the pods on {node}"),
            Self::WriteKubeadmConfig(_) => "the ConfigMap kubeadm-config".into(),
            Self::CreateTask(_, spec) => format!("a new EtcdTask for {:?}", spec.action),
            Self::WriteTask(name, _) => format!("the EtcdTask {name}"),
            Self::DeleteTask(_) => "an old EtcdTask".into(),
        }
    }
}

impl View {
    pub fn may(&self, action: &Action) -> bool {
        self.refusals.is_empty() || self.refusals.get(&action.object()).is_none_or(|refusal| !refusal.is_waiting)
    }

    pub(super) fn refusal_of(&self, object: &str) -> Option<String> {
        Some(format!("the API server does not let the operator write {object}: {}", self.refusals.get(object)?.message))
    }
}
