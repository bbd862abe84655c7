//! The node's own record: enough to finish or undo a step with no API.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::fields::{ActivityFields, ProgressFields, RunFields};
use super::rebuild::{Rebuild, Record};
use crate::api::member::{Following, OrderId, Terms};
use crate::api::report::Failure;
use crate::api::task::Outcome;
use crate::ids::{ClusterId, MemberId, Millis, Stamp, is_default};
use crate::settings::base::Base;
use crate::settings::config::MemberConfig;
use crate::settings::flags::Flags;
use crate::settings::relocation::Relocation;
use crate::settings::upkeep::Certificates;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Journal {
    pub member: Option<Member>,
    /// The newest order that was taken up.
    pub taken: OrderId,
    /// The terms of that order, with `allow_downtime` as the spec has it now. Commands follow the rest of them.
    pub terms: Terms,
    /// How many steps have begun.
    pub steps: u32,
    #[serde(flatten)]
    pub activity: Activity,
    pub failure: Option<Failure>,
    /// The last revision that failed after its gate.
    pub relapse: Option<Failure>,
    /// How the last command typed on the node ended.
    pub reply: Option<Reply>,
    /// Why the last step had no detour.
    pub plain_path: Option<String>,
    /// The keeper has left. What was done to the manifest after that is no drift, but the new original.
    pub released: bool,

    /// The restore that the member's cluster comes from.
    pub restoration: Option<Record>,
    /// How the last order that belonged to a task ended.
    pub outcome: Option<Outcome>,
    /// How the last order of a procedure ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub procedure_step: Option<Outcome>,
    /// Until the operator has said, no certificate is renewed.
    pub certificates: Option<Certificates>,
    /// As the operator last said.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub follows: Option<Following>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "ActivityFields", into = "ActivityFields")]
pub enum Activity {
    #[default]
    Idle,
    Step(Box<Step>),
    Rebuild(Box<Rebuild>),
}

/// Whether the member is meant to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "RunFields", into = "RunFields")]
pub enum Run {
    Running,
    Stopped,
    /// This ends by itself once another node has restored.
    StoppedForRestore,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "ProgressFields", into = "ProgressFields")]
pub enum Progress {
    Untouched,
    /// The manifest has been changed. A fix keeps the step that it `took_over` from until it has changed that itself.
    Changed {
        took_over: Option<Box<Step>>,
    },
    /// The step installs its fallback, and does so at once if it was `called_off` because another member failed.
    Undoing {
        cause: String,
        called_off: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    /// When the member was adopted. It tells this journal from one that was lost.
    pub adoption: String,
    pub base: Base,
    pub notes: Vec<String>,
    /// The manifest that the member was found with.
    pub original: Manifest,
    /// Where that is on the node.
    pub original_path: String,
    /// Our manifest could stand beside the original.
    pub can_wait: bool,
    /// Our manifest, while it waits for the original to be removed.
    pub standby: Option<Manifest>,
    /// The last manifest that passed the gate; at first, the original.
    pub good: Manifest,
    /// A manifest that someone else has moved to a newer image. `member start` puts it back, and `repair` keeps to
    /// its image.
    pub upgraded: Option<Manifest>,
    /// The last edit that has moved the member, and on which it has run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved: Option<Box<Moved>>,
    /// Where it was before its last move.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved_from: Option<IpAddr>,
    /// Known once the member has answered.
    pub identity: Option<Identity>,
    /// The member list as last seen, so that peers can be asked while this member is down.
    pub roster: Vec<Peer>,
    /// Of the revision that brought the last good manifest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probation: Option<Box<Probation>>,
    /// The minor from which there is no way back.
    pub floor: Option<u32>,
    pub overrides: Flags,
    #[serde(flatten)]
    pub run: Run,
    #[serde(default, skip_serializing_if = "is_default")]
    pub kubeadm: Kubeadm,
    /// Of the images that have been tried here and still matter, whether their tools can restore a snapshot.
    #[serde(default, skip_serializing_if = "is_default")]
    pub can_restore: BTreeMap<String, bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub member: MemberId,
    pub cluster: ClusterId,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Peer {
    pub id: MemberId,
    /// Empty until the member has first started.
    pub name: String,
    pub client_urls: Vec<String>,
    #[serde(default)]
    pub peer_urls: Vec<String>,
    pub learner: bool,
}

/// A manifest that can be installed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub file: String,
    pub text: String,
    /// What its process carries. A manifest that someone else wrote may give it none.
    pub stamp: Option<Stamp>,
    /// How to reach the member. Of a manifest that someone else wrote, this is our reading.
    pub config: MemberConfig,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    pub number: u32,
    pub source: Source,
    pub work: Work,
    pub terms: Terms,
    pub phase: Phase,
    #[serde(flatten)]
    pub progress: Progress,
    /// It goes back to the manifest from before the last good one's revision.
    #[serde(default)]
    pub rolls_back: bool,

    /// What to go back to.
    pub fallback: Manifest,
    /// How things stood before anything was disturbed.
    pub before: Before,
    /// What the present claim replaces.
    pub claim: Claim,
    /// How much of the deadline is used up.
    pub spent: Millis,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub purpose: Option<Purpose>,
    /// When the window closes that it must begin in, in RFC 3339.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<String>,
}

/// What a restart is for that brings no revision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Purpose {
    ReloadCa,
    /// With the new addresses of other members that have moved too, by their names.
    Move(Relocation, BTreeMap<String, IpAddr>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Source {
    Order {
        id: OrderId,
        revision: i64,
        #[serde(rename = "mend")]
        fix: bool,
        successors: Vec<MemberId>,
        task: Option<String>,
        #[serde(default)]
        rollout: Option<OrderId>,
    },
    Request {
        id: String,
        overrides: Flags,
    },
    /// The node goes back from a failed revision by itself.
    Probation,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Work {
    Install(Box<Manifest>),
    Stop,
    Defragment,
    Disarm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Phase {
    /// For the conditions under which the member may be disturbed.
    Waiting,
    /// Other keepers can see the claim. Leadership moves and the detour opens.
    Claimed,
    /// There is no manifest while the old pod stops.
    Retiring,
    Gating,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Before {
    pub process: Option<ProcessId>,
    pub api_ready: bool,
    /// Unknown if no member answered.
    pub alarms: Option<BTreeSet<String>>,
    /// The URLs at which clients could not reach the member. Unknown if it did not serve.
    #[serde(default)]
    pub unreached: Option<BTreeSet<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Claim {
    pub manifest: Option<ManifestFile>,
    /// This process cannot pass the gate, whatever its stamp.
    pub process: Option<ProcessId>,
    /// The member served, so the step goes on only while every other voter does.
    #[serde(default)]
    pub serving: bool,
    /// This may be the last member to start on this minor, after which the old one no longer opens the data.
    pub no_return: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub request: String,
    pub result: Result<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ManifestFile {
    pub file: String,
    pub text: String,
    pub image: Option<String>,
}

/// A legacy manifest, understood.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub path: String,
    pub base: Base,
    pub notes: Vec<String>,
    /// The base with nothing laid over it.
    pub config: MemberConfig,
    /// An etcd runs that is not about to be replaced for this file.
    #[serde(skip)]
    pub runs: bool,
    /// The time since the file was written.
    #[serde(skip)]
    pub age: Millis,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessId {
    pub boot: String,
    pub pid: u32,
    /// Clock ticks from boot to its start, since pids are used again.
    pub started: u64,
}

/// It is kept after `ends`, since `repair --undo` and a failure on another node still need the way back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Probation {
    pub order: OrderId,
    pub revision: i64,
    pub rollout: Option<OrderId>,
    /// The last good manifest before this revision.
    pub previous: Manifest,
    /// A hand edit of that, if the member was serving on one.
    pub edited: Option<Manifest>,
    /// The probation of `previous`, if this revision cut it short. It begins anew when the member goes back.
    pub earlier: Option<Box<Probation>>,
    /// As `Observation::date`.
    pub ends: Millis,
    /// The last exit that has been judged.
    pub judged: Option<String>,
    /// The boot in which one exit has been excused.
    pub excused_in: Option<String>,
    /// The revision has failed, here or on another node, so the member is to go back.
    pub has_failed: bool,
}

/// What kubeadm has done to the member.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Kubeadm {
    /// The digest of a manifest that appeared while it ran.
    pub wrote: Option<String>,
    /// Set once the original is from an upgrade: the base until then.
    pub before: Option<Box<Base>>,
    /// The keys of flags that the original has from the spec.
    pub spec_flags: Vec<String>,
    pub followed_at: Option<String>,
}

/// It is kept whole, since the file may be lost before anyone has adopted it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Moved {
    pub cause: String,
    pub manifest: ManifestFile,
    pub reading: Reading,
}
