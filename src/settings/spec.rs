//! The spec of an EtcdCluster.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::base::{Base, PullPolicy, Resources, Volume};
use super::text::{TextMap, quote_scalars};
use super::upkeep::{Backup, Certificates, Defrag, Membership};
use super::window::Window;
use super::{Invalid, yaml};
use crate::ids::{NodeName, is_default};

/// The etcd cluster as it should be. Every field is optional: an empty spec adopts the cluster as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Spec {
    /// The etcd image. Its tag must hold the version, and a digest may follow.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(length(max = 512), pattern(r"^[^\s@]+:v?[0-9]+\.[0-9]+\.[0-9]+[^\s@/]*(@sha(256|512):[0-9a-f]+)?$"))]
    pub image: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub image_pull_policy: Option<PullPolicy>,
    /// etcd flags by their own names, each a string, number or boolean.
    #[serde(skip_serializing_if = "is_default")]
    pub args: TextMap,
    /// Adopted flags to drop.
    #[serde(skip_serializing_if = "is_default")]
    pub remove_args: Vec<String>,
    /// Environment variables. Settings of etcd belong in `args`.
    #[serde(skip_serializing_if = "is_default")]
    pub env: TextMap,
    /// Adopted variables to drop.
    #[serde(skip_serializing_if = "is_default")]
    pub remove_env: Vec<String>,
    /// Requests and limits, merged over the adopted ones by name.
    #[serde(skip_serializing_if = "is_default")]
    pub resources: Resources,
    /// More of the node's files or folders to mount.
    #[serde(skip_serializing_if = "is_default")]
    pub extra_volumes: Vec<Volume>,
    #[serde(skip_serializing_if = "is_default")]
    pub pod_labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub pod_annotations: BTreeMap<String, String>,
    /// The version of the pod template. Left out, each member keeps the one that it was adopted with.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 1, max = 2))]
    pub template_version: Option<u32>,
    /// Where etcd serves metrics and health over plain HTTP. The probes follow it.
    #[serde(skip_serializing_if = "is_default")]
    pub metrics: Option<Metrics>,
    /// The readiness probe.
    #[serde(skip_serializing_if = "is_default")]
    pub probe: Probe,
    /// Settings for single nodes. Offline, this is also the list of members.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]), length(max = 7))]
    pub nodes: Vec<NodeSpec>,
    /// How revisions roll.
    #[serde(skip_serializing_if = "is_default")]
    pub rollout: Rollout,
    /// How members leave the layout that they were found with.
    #[serde(skip_serializing_if = "is_default")]
    pub handoff: Handoff,
    /// The pods through which drains and rollouts share one disruption budget.
    #[serde(skip_serializing_if = "is_default")]
    pub guard: Guard,
    /// Life beside kubeadm.
    #[serde(skip_serializing_if = "is_default")]
    pub kubeadm: Kubeadm,
    /// Snapshots: when, where to, and how many are kept.
    #[serde(skip_serializing_if = "is_default")]
    pub backup: Backup,
    /// Whether lost members are replaced without being asked.
    #[serde(skip_serializing_if = "is_default")]
    pub membership: Membership,
    /// When a member's database is defragmented without being asked.
    #[serde(skip_serializing_if = "is_default")]
    pub defrag: Defrag,
    /// The renewal of etcd's certificates.
    #[serde(skip_serializing_if = "is_default")]
    pub certificates: Certificates,
    /// Outside it, no healthy member is disturbed for a revision, for drift or for upkeep.
    #[serde(skip_serializing_if = "is_default")]
    pub window: Option<Window>,
    /// What to do about a manifest that is missing or was edited by hand.
    #[serde(skip_serializing_if = "is_default")]
    pub drift_policy: DriftPolicy,
    /// False releases the cluster: etcd runs on untouched, and the keepers leave. The default is true.
    #[serde(skip_serializing_if = "is_default")]
    pub managed: Option<bool>,
    /// How many revisions to keep, besides any more that are in use. The default is 10.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(min = 1, max = 1000))]
    pub revision_history_limit: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NodeSpec {
    /// The name of the Node.
    #[schemars(length(min = 1, max = 253))]
    pub name: NodeName,
    /// An IP address or DNS name, for the URLs that `base` leaves out. In a cluster it must be the member's own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub address: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub args: TextMap,
    #[serde(default, skip_serializing_if = "is_default")]
    pub remove_args: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: TextMap,
    #[serde(default, skip_serializing_if = "is_default")]
    pub remove_env: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub resources: Resources,
    /// Stands in for the recorded base. In a cluster it must keep the member's name, peer URLs and data.
    #[serde(default, skip_serializing_if = "is_default")]
    pub base: Base,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Metrics {
    pub listen: Listen,
    #[schemars(range(min = 1, max = 65535))]
    pub port: u16,
}

impl Default for Metrics {
    fn default() -> Self {
        Self { listen: Listen::Loopback, port: 2381 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Listen {
    Loopback,
    Node,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Probe {
    #[serde(rename = "type")]
    pub kind: ProbeKind,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ProbeKind {
    #[default]
    Etcdctl,
    Http,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.deadlineSeconds > self.minReadySeconds",
    "message": "deadlineSeconds must be greater than minReadySeconds"
}]))]
pub struct Rollout {
    /// Start no new step. A step under way is finished or undone.
    pub paused: bool,
    /// Pause once this many members run the target revision.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(range(max = 7))]
    pub canary: Option<u32>,
    /// How long a member must pass the gate, in one process.
    #[schemars(range(max = 86400))]
    pub min_ready_seconds: u32,
    /// How long a member has to pass the gate before it is rolled back.
    #[schemars(range(min = 1, max = 604800))]
    pub deadline_seconds: u32,
    /// How long the first member of a revision that has never run here serves before the next is touched.
    #[schemars(range(max = 604800))]
    pub bake_seconds: u32,
    /// For how long after its gate a member that fails by itself goes back. 0 turns that off.
    #[schemars(range(max = 604800))]
    pub probation_seconds: u32,
    /// Allow restarts that cost quorum, as any does with one or two members.
    pub allow_downtime: bool,
    /// While a member restarts, send its node's API server to a healthy peer, or with none make its requests wait. Hold writes while the leadership moves.
    pub hitless: bool,
    /// Cordon and drain a node before its member restarts.
    pub drain: bool,
    /// How long a drain may take before the rollout stops.
    #[schemars(range(min = 1, max = 604800))]
    pub drain_timeout_seconds: u32,
}

impl Default for Rollout {
    fn default() -> Self {
        Self {
            paused: false,
            canary: None,
            min_ready_seconds: 2,
            deadline_seconds: 300,
            bake_seconds: 60,
            probation_seconds: 1800,
            allow_downtime: false,
            hitless: true,
            drain: false,
            drain_timeout_seconds: 600,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DriftPolicy {
    #[default]
    Revert,
    Report,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Handoff {
    /// `Takeover` replaces the legacy manifest. `WaitForLegacy` stands by until its owner removes it.
    pub mode: HandoffMode,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum HandoffMode {
    #[default]
    Takeover,
    WaitForLegacy,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Guard {
    /// There are never guards with fewer than three members.
    pub enabled: bool,
}

impl Default for Guard {
    fn default() -> Self {
        Self { enabled: true }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Kubeadm {
    /// At the end of a rollout, write the image and flags to the ConfigMap `kubeadm-config`, for nodes that join later.
    pub sync_config: bool,
}

impl Default for Kubeadm {
    fn default() -> Self {
        Self { sync_config: true }
    }
}

impl Spec {
    /// Reads and checks a spec as the API server holds it.
    pub fn from_json(mut json: serde_json::Value) -> Result<Self, Invalid> {
        quote_scalars(&mut json);
        Self::with_known_fields(json)?.normalized()
    }

    /// A field from a later release's CRD must not be passed over, or dropped.
    fn with_known_fields(json: serde_json::Value) -> Result<Self, Invalid> {
        let mut unknown = None;
        let mut note = |path: serde_ignored::Path<'_>| unknown = Some(path.to_string().replace("?.", ""));
        let read = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(json, &mut note));
        let spec: Option<Self> = read.map_err(|error| {
            Invalid::new(format!("spec.{}", error.path()), yaml::explain(&error.inner().to_string()))
        })?;
        match unknown {
            Some(path) => Err(Invalid::new(format!("spec.{path}"), "this release has no such field; take it out")),
            None => Ok(spec.unwrap_or_default()),
        }
    }

    pub fn node(&self, name: &NodeName) -> Option<&NodeSpec> {
        self.nodes.iter().find(|node| node.name == *name)
    }

    pub fn is_managed(&self) -> bool {
        self.managed.unwrap_or(true)
    }

    pub fn history_limit(&self) -> usize {
        self.revision_history_limit.unwrap_or(10) as usize
    }

    /// The part that shapes manifests, which is what a revision records.
    pub fn pod_settings(&self) -> Self {
        self.with_policy_of(&Self::default())
    }

    /// These pod settings, with the fields that say how to roll them taken from `other`.
    pub fn with_policy_of(&self, other: &Self) -> Self {
        Self {
            rollout: other.rollout.clone(),
            handoff: other.handoff,
            guard: other.guard,
            kubeadm: other.kubeadm,
            backup: other.backup.clone(),
            membership: other.membership,
            defrag: other.defrag,
            certificates: other.certificates,
            window: other.window.clone(),
            drift_policy: other.drift_policy,
            managed: other.managed,
            revision_history_limit: other.revision_history_limit,
            ..self.clone()
        }
    }

    /// Reads a spec whose flags and variables may be wrong, for the sake of its other fields.
    pub fn policy_from_json(json: &serde_json::Value) -> Result<Self, Invalid> {
        let mut fields = json.as_object().cloned().unwrap_or_default();
        fields.retain(|field, _| !["args", "env", "resources", "nodes"].contains(&field.as_str()));
        Self::with_known_fields(fields.into())
    }
}
