//! A rebuild as the journal holds it, and the record that a restore leaves in etcd.

use serde::{Deserialize, Serialize};

use super::journal::{Manifest, Peer};
use crate::api::report::Lineage;
use crate::ids::ClusterId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rebuild {
    pub asker: Asker,
    pub plan: Plan,
    pub stage: Stage,
    /// The manifest that the member ends up with.
    pub goal: Manifest,
    /// It was ordered for a broken member, and so holds neither the slot nor the budget.
    #[serde(default, rename = "isMend")]
    pub is_fix: bool,
    /// If it took over from a step that had changed the manifest, where that step would have gone back to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub way_back: Option<Box<Manifest>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Asker {
    Command(String),
    Task(String),
    /// A peer holds the record of a restore.
    Record,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Plan {
    #[serde(rename = "found")]
    Create(Box<NewCluster>),
    Join,
    /// Stop, whatever that costs, so that another node can restore.
    #[serde(rename = "yield")]
    StopForRestore,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    /// The old member leaves the cluster.
    Removing,
    /// The image's tools make the new data beside the old.
    Building,
    Stopping,
    /// The old data is moved aside, and any new data takes its place.
    Swapping,
    /// The node is added as a learner.
    Enrolling,
    /// A manifest that lists every member fetches the data.
    Seeding,
    /// That manifest makes way for the steady one, while the member has no vote to miss.
    Restarting,
    /// The steady manifest runs. The first member writes its record, and a learner is promoted.
    Starting,
    /// The node's API server comes back.
    Reviving,
    /// The rebuild is given up for this reason, and the old member starts again.
    Reverting(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NewCluster {
    /// Without one, the member's own database is the source.
    pub snapshot: Option<Snapshot>,
    /// Unique to one command. As the cluster token it gives the cluster an id of its own.
    pub token: String,
    /// etcd's image, in place of the last good one.
    pub image: Option<String>,
    pub tools_image: Option<String>,
    /// Members that someone has sworn to be down, though this node cannot tell.
    pub gone: Vec<String>,
}

/// A snapshot that has been verified and put where the tools will find it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    pub sha256: String,
    /// 0 if it is not known.
    pub revision: i64,
    pub minor: Option<u32>,
    /// If it is known to be an earlier form of this cluster.
    pub cluster: Option<ClusterId>,
}

pub const RECORD_VERSION: u32 = 1;

/// Stored in the new cluster itself, so only a holder of etcd's certificates can write or read it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub format_version: u32,
    pub lineage: Lineage,
    /// The image that the cluster was created on.
    pub image: String,
    /// The revision that it started from.
    pub revision: i64,
    /// The SHA-256 of the snapshot, if there was one.
    pub source: Option<String>,
    /// The members of the clusters that it replaces.
    pub former: Vec<Peer>,
}
