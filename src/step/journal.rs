//! What the journal says.

use super::observation::{Answer, Observation};
use crate::api::member::OrderId;
use crate::api::report::Failure;
use crate::api::task::Outcome;
use crate::ids::MemberId;
use crate::render;
use crate::settings::Invalid;
use crate::settings::config::MemberConfig;
use crate::settings::urls::Endpoint;
use crate::wire::journal::{
    Activity, Before, Claim, Journal, Manifest, ManifestFile, Member, Peer, Phase, Progress, Reply, Run, Source, Step,
    Work,
};
use crate::wire::messages::News;
use crate::wire::rebuild::Rebuild;

impl Activity {
    pub fn step_mut(&mut self) -> Option<&mut Step> {
        if let Self::Step(step) = self { Some(step) } else { None }
    }
}

impl From<Step> for Activity {
    fn from(step: Step) -> Self {
        Self::Step(step.into())
    }
}

impl From<Rebuild> for Activity {
    fn from(rebuild: Rebuild) -> Self {
        Self::Rebuild(rebuild.into())
    }
}

impl Journal {
    pub fn step(&self) -> Option<&Step> {
        if let Activity::Step(step) = &self.activity { Some(step) } else { None }
    }

    pub fn rebuild(&self) -> Option<&Rebuild> {
        if let Activity::Rebuild(rebuild) = &self.activity { Some(rebuild) } else { None }
    }

    pub fn with(&self, activity: impl Into<Activity>) -> Self {
        Self { activity: activity.into(), ..self.clone() }
    }

    pub fn is_idle(&self) -> bool {
        matches!(self.activity, Activity::Idle)
    }

    /// Whether a step has changed the manifest.
    pub fn is_disturbed(&self) -> bool {
        self.step().is_some_and(Step::is_disturbed)
    }

    /// Ends the step, and answers the command or task that asked for it.
    pub fn close_step(&mut self, result: Result<String, String>) {
        let Some(Step { source, purpose, .. }) = self.step().cloned() else { return };
        self.activity = Activity::Idle;
        match source {
            Source::Request { id, .. } => self.reply = Some(Reply { request: id, result }),
            Source::Order { task: Some(task), .. } if purpose.is_none() => {
                self.outcome = Some(Outcome::of(&task, result))
            }
            Source::Order { .. } | Source::Probation => {}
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
        let begun = self.step().filter(|step| step.is_disturbed()).and_then(Step::rollout);
        let last_rollout = failed.clone().chain(begun).chain(probation.and_then(|probation| probation.rollout)).max();
        let quota = self.member.as_ref().map(|member| member.good.config.quota());
        News { failed_rollouts: failed.collect(), last_rollout, quota, ..News::default() }
    }

    /// Whether a rebuild is under way, or a step is past waiting.
    pub fn is_busy(&self) -> bool {
        self.rebuild().is_some() || self.step().is_some_and(|step| step.phase != Phase::Waiting)
    }

    pub fn is_in_step(&self) -> bool {
        self.is_busy() || self.is_disturbed()
    }

    /// The settings with which the member can be reached now.
    pub fn live_config(&self, manifest: Option<&ManifestFile>) -> Option<&MemberConfig> {
        let goal = self.step().and_then(Step::goal).filter(|goal| goal.is(manifest));
        goal.or(self.member.as_ref().map(|member| &member.good)).map(|manifest| &manifest.config)
    }

    pub fn is_hitless(&self) -> bool {
        self.step().map_or(self.terms.hitless, |step| step.terms.hitless)
    }
}

impl Member {
    pub fn is_held(&self) -> bool {
        self.run != Run::Running
    }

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

    /// With this one.
    pub fn voters(&self) -> usize {
        self.other_voters().count() + 1
    }

    pub fn votes(&self) -> bool {
        self.listing().is_some_and(|listing| !listing.learner)
    }

    pub fn listing(&self) -> Option<&Peer> {
        self.roster.iter().find(|peer| Some(&peer.id) == self.id())
    }
}

impl Peer {
    /// A loopback URL would lead to this node, not to the peer.
    pub fn endpoint(&self) -> Option<Endpoint> {
        Endpoint::list(&self.client_urls.join(",")).into_iter().find(Endpoint::is_routable)
    }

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
    pub fn is_disturbed(&self) -> bool {
        !matches!(self.progress, Progress::Untouched)
    }

    /// Why the step is being undone.
    pub fn undoing(&self) -> Option<&str> {
        if let Progress::Undoing { cause, .. } = &self.progress { Some(cause) } else { None }
    }

    pub fn is_undoing(&self) -> bool {
        self.undoing().is_some()
    }

    pub fn is_called_off(&self) -> bool {
        matches!(self.progress, Progress::Undoing { called_off: true, .. })
    }

    pub fn took_over(&self) -> Option<&Step> {
        if let Progress::Changed { took_over } = &self.progress { took_over.as_deref() } else { None }
    }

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
            progress: Progress::Undoing { cause: cause.into(), called_off: false },
            rolls_back: false,
            fallback: manifest.clone(),
            before: Before::default(),
            claim: Claim::default(),
            spent: 0,
            purpose: None,
            until: None,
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
        self.failure(message).filter(|_| matches!(self.progress, Progress::Changed { .. }))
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
        !self.is_undoing() && !self.rolls_back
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
