//! What the keeper hears and says. An agent or a peer may be a release ahead of it, so only add to these.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::journal::Reply;
use super::keys::Keys;
use super::rebuild::NewCluster;
use crate::api::member::{EtcdMemberSpec, OrderId};
use crate::api::report::Report;
use crate::ids::{MemberId, Millis, NodeName};
use crate::settings::flags::Flags;
use crate::settings::relocation::Relocation;

pub const REPEAT_EVERY: Millis = 5_000;

/// Longer than a turn in which every question to etcd runs out of time.
pub const KEEPER_SILENT_AFTER: Millis = 30_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ToKeeper {
    Orders(Box<EtcdMemberSpec>),
    Leave,
    /// Stands for as long as the connection does.
    Request(Request),
    /// The keys for the node job of this task, or why there are none. The keeper stores them nowhere.
    Keys(String, Result<Keys, String>),
    /// The same for the change log, with the name of their Secret.
    LogKeys(String, Result<Keys, String>),
}

/// Sent on connecting, whenever it changes, and after `REPEAT_EVERY` to show that the keeper still looks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct KeeperStatus {
    pub node: NodeName,
    pub build: String,
    pub report: Report,
    pub reply: Option<Reply>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    /// Unique to one command, so that asking again after a lost connection repeats nothing.
    pub id: String,
    #[serde(rename = "task")]
    pub command: Command,
    pub allow_downtime: bool,
    /// The members that nobody is stopping, by the user's word, though their keepers cannot say so.
    #[serde(default)]
    pub idle: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Command {
    /// Run the last good settings with these keyed flags laid over them.
    Repair(Flags),
    /// Go back to the manifest from before the last revision, or from before this one if the node runs it.
    Undo(Option<i64>),
    /// Take a member that was moved by hand as it now is.
    Adopt,
    ForgetOverrides,
    Defragment,
    Disarm,
    Stop,
    Start,
    /// Stop, though that costs the quorum, and rejoin once another node has restored.
    #[serde(rename = "yield")]
    StopForRestore,
    /// Only say what `Create` would do.
    Rehearse(Box<NewCluster>),
    #[serde(rename = "found")]
    Create(Box<NewCluster>),
    Replace,
    /// With the new addresses of other members that have moved too, by their names.
    Move(Relocation, BTreeMap<String, IpAddr>),
}

/// What one keeper tells the others.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct News {
    pub failed_rollouts: BTreeSet<OrderId>,
    /// The newest that has reached its member.
    pub last_rollout: Option<OrderId>,
    /// The URL at which it last reached each other member.
    pub reaches: BTreeMap<MemberId, String>,
    /// That of its last good manifest, for peers that cannot reach the member's metrics.
    pub quota: Option<u64>,
}
