//! Watches a member for some time after its gate, and finds its revision failed if it fails by itself.

use super::exit::{Cause, says_removed};
use super::observation::Observation;
use super::{clearance, gate};
use crate::api::member::Terms;
use crate::api::report::Failure;
use crate::ids::Millis;
use crate::settings::config::MemberConfig;
use crate::wire::journal::{Journal, Manifest, Member, Probation, ProcessId, Source, Step};

/// The kubelet kills etcd once eight probes, 10 s apart, have failed.
const LIVENESS_FAILS_WITHIN: Millis = 60_000;

#[derive(Clone, Debug, Default)]
pub struct Memory {
    /// The member has served since the keeper started, and so since the node did.
    has_served: bool,
    /// A process that has finished starting, and since when it has failed its liveness probe.
    liveness: Option<(ProcessId, Option<Millis>)>,
    /// The last process that failed it for long enough to be killed has not been followed by a live one.
    has_failed_liveness: bool,
}

impl Probation {
    /// For the order that `step` has just carried out.
    pub fn after(step: &Step, member: &Member, seen: &Observation) -> Option<Box<Self>> {
        let Source::Order { id, revision, rollout, .. } = step.source else { return None };
        let last = member.probation.as_deref();
        let unproven = member.on_probation(seen.date);
        let is_restart = step.goal().is_some_and(|goal| {
            MemberConfig { restarted_at: member.good.config.restarted_at.clone(), ..goal.config.clone() }
                == member.good.config
        });
        let (previous, edited, earlier) = match last.filter(|last| last.has_failed).or(unproven.filter(|_| is_restart))
        {
            // Nothing goes back to a revision that has failed, or to the very settings that fail.
            Some(last) => (last.previous.clone(), last.edited.clone(), last.earlier.clone()),
            None => {
                let edited = Some(step.fallback.clone()).filter(|found| found.text != member.good.text);
                (member.good.clone(), edited, unproven.map(|last| last.flattened(seen.date)))
            }
        };
        let is_new = step.goal().is_some_and(|goal| *goal != previous && *goal != member.original);
        is_new.then(|| {
            let (judged, excused_in, has_failed) = (None, None, false);
            Self { order: id, revision, rollout, previous, edited, earlier, ends: 0, judged, excused_in, has_failed }
                .anew(step.terms, seen.date)
        })
    }

    /// What the member ran before the revision.
    pub fn found(&self) -> &Manifest {
        self.edited.as_ref().unwrap_or(&self.previous)
    }

    /// From a gate that the member has just passed.
    pub fn anew(self, terms: Terms, date: Millis) -> Box<Self> {
        let ends = date + u64::from(terms.probation_seconds) * 1000;
        Box::new(Self { ends, judged: None, excused_in: None, ..self })
    }

    /// With a way back that skips an earlier revision on probation, so that the journal does not grow.
    fn flattened(&self, date: Millis) -> Box<Self> {
        let oldest = self.earlier.as_deref().filter(|earlier| date < earlier.ends).unwrap_or(self);
        Box::new(Self {
            previous: oldest.previous.clone(),
            edited: oldest.edited.clone(),
            earlier: None,
            ..self.clone()
        })
    }
}

impl Member {
    /// The probation, until it ends.
    pub fn on_probation(&self, date: Millis) -> Option<&Probation> {
        self.probation.as_deref().filter(|probation| date < probation.ends)
    }
}

impl Memory {
    pub fn note(&mut self, serves: bool, seen: &Observation) {
        self.has_served |= serves;
        let Some((process, is_live)) = seen.process.as_ref().zip(seen.is_live) else { return };
        let known = self.liveness.take().filter(|(same, _)| *same == process.id);
        // While it loads, only the startup probe counts.
        if known.is_none() && !is_live && !serves {
            return;
        }
        let is_same = known.is_some();
        let since = (!is_live).then(|| known.and_then(|(_, since)| since).unwrap_or(seen.now));
        self.has_failed_liveness = match since {
            Some(since) => seen.now - since >= LIVENESS_FAILS_WITHIN,
            None => self.has_failed_liveness && !is_same && seen.exit.is_none(),
        };
        self.liveness = Some((process.id.clone(), since));
    }
}

/// The journal with the news, if the member has just ended or another node says that the revision has failed.
pub fn judge(journal: &Journal, seen: &Observation, memory: &Memory) -> Option<Journal> {
    let member = journal.member.as_ref()?;
    let probation = member.on_probation(seen.date)?;
    let with = |probation: Probation| Journal {
        member: Some(Member { probation: Some(Box::new(probation)), ..member.clone() }),
        ..journal.clone()
    };
    let is_own = member.good.is(seen.manifest());
    let Some(exit) = seen.exit.as_ref().filter(|exit| is_own && Some(&exit.id) != probation.judged.as_ref()) else {
        let has_heard = !probation.has_failed
            && !journal.is_disturbed()
            && seen.survey.witness_against(probation.rollout).is_some();
        return has_heard.then(|| with(Probation { has_failed: true, ..probation.clone() }));
    };
    let judged = Probation { judged: Some(exit.id.clone()), ..probation.clone() };
    // No manifest would have run.
    let is_unfit = seen.disk_fault.is_some() || seen.gone_address.is_some();
    if clearance::node_problem(member, seen).is_some() || is_unfit || says_removed(seen) {
        return Some(with(judged));
    }
    let cause = exit.cause(memory.has_failed_liveness);
    // After a reboot the node's address or a mount may come later than etcd.
    let is_early = cause == Cause::Itself && !memory.has_served;
    let has_excuse_left = probation.excused_in.as_ref() != Some(&seen.boot);
    if journal.is_disturbed() {
        // The step may have caused the signal, and the exit may be that of the edit which it replaces.
        if cause == Cause::Outside || journal.step().is_some_and(|step| gate::replaces_its_double(member, step)) {
            return Some(with(judged));
        }
        // An exit is blamed only once the step has ended, but by then nothing shows that it was early.
        if !(is_early && has_excuse_left) {
            return None;
        }
    }
    let mut message = exit.describe(cause, &member.good.config, seen);
    if cause == Cause::Outside || is_early {
        if has_excuse_left {
            return Some(with(Probation { excused_in: Some(seen.boot.clone()), ..judged }));
        }
        // A node that is shutting down starts no other.
        if cause == Cause::Outside && seen.process.is_none() {
            return None;
        }
        message = format!("for the second time, {message}");
    }
    let mut next = with(judged);
    fail(&mut next, format!("after its gate, {message}"));
    Some(next)
}

/// Counts the revision of the last good manifest as failed.
pub fn fail(journal: &mut Journal, message: String) {
    let Some(Member { probation: Some(probation), good, .. }) = &mut journal.member else { return };
    probation.has_failed = true;
    let Probation { order, revision, rollout, .. } = **probation;
    if journal.relapse.as_ref().is_none_or(|known| known.order != order) {
        journal.relapse = Some(Failure { order, revision, stamp: good.stamp.clone(), message, rollout });
    }
}
