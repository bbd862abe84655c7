//! The node's own record: enough to finish or undo a step with no API.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::follow::Kubeadm;
use super::moved::Moved;
use super::observation::{Answer, ManifestFile, Millis, News, Observation, ProcessId};
use super::probation::Probation;
use super::rebuild::{Rebuild, Record};
use crate::api::member::{Following, OrderId, Terms};
use crate::api::report::Failure;
use crate::api::task::Outcome;
use crate::ids::{ClusterId, MemberId, Stamp, is_default};
use crate::render;
use crate::settings::Invalid;
use crate::settings::base::Base;
use crate::settings::config::MemberConfig;
use crate::settings::flags::Flags;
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
    pub step: Option<Step>,
    pub failure: Option<Failure>,
    /// The last revision that failed after its gate.
    pub relapse: Option<Failure>,
    /// How the last command typed on the node ended.
    pub reply: Option<Reply>,
    /// Why the last step had no detour.
    pub plain_path: Option<String>,
    /// The keeper has left. What was done to the manifest after that is no drift, but the new original.
    pub released: bool,
    /// There is never a step beside it.
    pub rebuild: Option<Rebuild>,
    /// The restore that the member's cluster comes from.
    pub restoration: Option<Record>,
    /// How the last order that belonged to a task ended.
    pub outcome: Option<Outcome>,
    /// Until the operator has said, no certificate is renewed.
    pub certificates: Option<Certificates>,
    /// As the operator last said.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub follows: Option<Following>,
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
    pub held: bool,
    /// The hold ends by itself once another node has restored.
    #[serde(default, rename = "yields")]
    pub for_restore: bool,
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
    /// The manifest has been changed, by this step or by one that it took over from.
    pub disturbed: bool,
    /// It goes back to the manifest from before the last good one's revision.
    #[serde(default)]
    pub rolls_back: bool,
    /// It was turned around because another member failed, so the fallback is put back at once.
    #[serde(default)]
    pub called_off: bool,
    /// Why the step is being undone. `work` then installs the fallback.
    pub undoing: Option<String>,
    /// What to go back to.
    pub fallback: Manifest,
    /// How things stood before anything was disturbed.
    pub before: Before,
    /// What the present claim replaces.
    pub claim: Claim,
    /// How much of the deadline is used up.
    pub spent: Millis,
    /// The step that this fix took over from, until the fix has touched the manifest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interrupted: Option<Box<Step>>,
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

/// How far the node is into a step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Engagement {
    is_busy: bool,
    is_disturbed: bool,
}

impl Engagement {
    /// Whether other keepers must leave their members alone. A kubelet that is not syncing may yet act on a manifest
    /// that the step has changed. Such a step can go nowhere itself, so two never wait for each other.
    pub fn holds_back_peers(self, is_kubelet_syncing: bool) -> bool {
        self.is_busy || self.is_disturbed && !is_kubelet_syncing
    }

    pub fn is_in_step(self) -> bool {
        self.is_busy || self.is_disturbed
    }
}

impl Journal {
    /// Ends the step, and answers the command or task that asked for it.
    pub fn close_step(&mut self, result: Result<String, String>) {
        match self.step.take().map(|step| step.source) {
            Some(Source::Request { id, .. }) => self.reply = Some(Reply { request: id, result }),
            Some(Source::Order { task: Some(task), .. }) => self.outcome = Some(Outcome::of(&task, result)),
            Some(Source::Order { .. } | Source::Probation) | None => {}
        }
    }

    pub fn is_on_failed_revision(&self) -> bool {
        self.member.as_ref().and_then(|member| member.probation.as_ref()).is_some_and(|probation| probation.has_failed)
    }

    /// What the other keepers are told of this node's revisions.
    pub fn news(&self) -> News {
        let probation = self.member.as_ref().and_then(|member| member.probation.as_ref());
        let heard = probation.filter(|probation| probation.has_failed).and_then(|probation| probation.rollout);
        let failed = self.failure.iter().chain(&self.relapse).filter_map(|failure| failure.rollout).chain(heard);
        let begun = self.step.as_ref().filter(|step| step.disturbed).and_then(Step::rollout);
        let last_rollout = failed.clone().chain(begun).chain(probation.and_then(|probation| probation.rollout)).max();
        let quota = self.member.as_ref().map(|member| member.good.config.quota());
        News { failed_rollouts: failed.collect(), last_rollout, quota, ..News::default() }
    }

    /// Whether a rebuild is under way, or a step is past waiting.
    pub fn is_busy(&self) -> bool {
        self.rebuild.is_some() || self.step.as_ref().is_some_and(|step| step.phase != Phase::Waiting)
    }

    pub fn engagement(&self) -> Engagement {
        Engagement { is_busy: self.is_busy(), is_disturbed: self.step.as_ref().is_some_and(|step| step.disturbed) }
    }

    /// The settings with which the member can be reached now.
    pub fn live_config(&self, manifest: Option<&ManifestFile>) -> Option<&MemberConfig> {
        let goal = self.step.as_ref().and_then(Step::goal).filter(|goal| goal.is(manifest));
        goal.or(self.member.as_ref().map(|member| &member.good)).map(|manifest| &manifest.config)
    }
}

impl Member {
    pub fn id(&self) -> Option<&MemberId> {
        self.identity.as_ref().map(|identity| &identity.member)
    }

    /// The answer from the node's own address, if it is this member's.
    pub fn answer<'a>(&self, seen: &'a Observation) -> Option<&'a Answer> {
        let identity = self.identity.as_ref()?;
        seen.survey.own.as_ref().filter(|own| own.id == identity.member && own.cluster == identity.cluster)
    }

    pub fn serves(&self, seen: &Observation) -> bool {
        self.answer(seen).is_some_and(|own| own.serves)
    }

    /// Whether the data may no longer open in the last good manifest's etcd.
    pub fn is_past_return(&self) -> bool {
        self.floor > self.good.config.version().map(|version| version.minor)
    }

    /// Whether the member has run this manifest before: it is the last good one, or the one from before that.
    pub fn has_run(&self, manifest: &Manifest) -> bool {
        *manifest == self.good || self.probation.as_ref().is_some_and(|probation| probation.previous == *manifest)
    }

    pub fn other_voters(&self) -> impl Iterator<Item = &Peer> {
        self.roster.iter().filter(|peer| !peer.learner && Some(&peer.id) != self.id())
    }

    pub fn quorum(&self) -> usize {
        self.other_voters().count().div_ceil(2) + 1
    }

    pub fn votes(&self) -> bool {
        self.listing().is_some_and(|listing| !listing.learner)
    }

    pub fn listing(&self) -> Option<&Peer> {
        self.roster.iter().find(|peer| Some(&peer.id) == self.id())
    }
}

impl Peer {
    pub fn label(&self) -> String {
        if self.name.is_empty() { self.id.to_string() } else { self.name.clone() }
    }
}

impl Manifest {
    pub fn of(config: MemberConfig) -> Result<Self, Invalid> {
        let text = render::manifest(&config)?;
        Ok(Self { file: render::MANIFEST_FILE.into(), text, stamp: Some(config.stamp()), config })
    }

    pub fn is(&self, manifest: Option<&ManifestFile>) -> bool {
        manifest.is_some_and(|manifest| manifest.file == self.file && manifest.text == self.text)
    }
}

impl Step {
    /// A step that nobody has asked for or waits for, and that only goes back.
    pub fn back_to(manifest: &Manifest, journal: &Journal, cause: &str) -> Self {
        Self {
            number: journal.steps,
            source: Source::Order {
                id: OrderId::default(),
                revision: 0,
                fix: false,
                successors: Vec::new(),
                task: None,
                rollout: None,
            },
            work: Work::Install(Box::new(manifest.clone())),
            terms: journal.terms,
            phase: Phase::Waiting,
            disturbed: true,
            rolls_back: false,
            called_off: false,
            undoing: Some(cause.into()),
            fallback: manifest.clone(),
            before: Before::default(),
            claim: Claim::default(),
            spent: 0,
            interrupted: None,
        }
    }

    /// The record of an order whose goal was tried in vain. A command gets a reply instead.
    pub fn failure(&self, message: &str) -> Option<Failure> {
        let (Source::Order { id, revision, task: None, .. }, false) = (&self.source, self.rolls_back) else {
            return None;
        };
        let stamp = self.goal().and_then(|goal| goal.stamp.clone());
        Some(Failure { order: *id, revision: *revision, stamp, message: message.into(), rollout: None })
    }

    /// A revision that had its try and did not pass must not be ordered again by itself.
    pub fn cut_short(&self, message: &str) -> Option<Failure> {
        self.failure(message).filter(|_| self.disturbed && self.undoing.is_none())
    }

    pub fn rollout(&self) -> Option<OrderId> {
        match self.source {
            Source::Order { rollout, .. } => rollout.filter(|_| !self.rolls_back),
            Source::Request { .. } | Source::Probation => None,
        }
    }

    /// Whether it began on the node, where there is no slot.
    pub fn is_local(&self) -> bool {
        !matches!(self.source, Source::Order { .. })
    }

    /// Whether it installs something that the member is to stay on, as against going back.
    pub fn goes_forward(&self) -> bool {
        self.undoing.is_none() && !self.rolls_back
    }

    pub fn moves_manifest(&self) -> bool {
        matches!(self.work, Work::Install(_) | Work::Stop)
    }

    pub fn goal(&self) -> Option<&Manifest> {
        match &self.work {
            Work::Install(goal) => Some(goal),
            Work::Stop | Work::Defragment | Work::Disarm => None,
        }
    }
}
