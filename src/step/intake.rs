//! Takes up orders and commands, and decides when a new one may replace the step under way.

use std::collections::BTreeMap;

use super::observation::{Background, Observation};
use super::relocate;
use super::rollback_target::{Why, rollback_target};
use super::{Inbox, adopt, moved, rollback, switch};
use crate::api::member::{Order, Terms, Verb};
use crate::api::report::Failure;
use crate::api::seconds;
use crate::api::task::Outcome;
use crate::ids::Millis;
use crate::settings::config::MemberConfig;
use crate::settings::flags::Flags;
use crate::settings::resolve;
use crate::wire::journal::{
    Activity, Before, Claim, Journal, Manifest, Member, Phase, Probation, Progress, Purpose, Reply, Source, Step, Work,
};
use crate::wire::messages::{Command, Request};

/// A member that is restarting normally serves again well within this. After it, no gate may block a remedy.
const STUCK_AFTER: Millis = 15_000;

/// The journal after taking up what the inbox holds, if anything can be taken now.
pub fn take(journal: &Journal, inbox: &Inbox, seen: &Observation, unhealthy_for: Option<Millis>) -> Option<Journal> {
    let member = journal.member.as_ref()?;
    let step = journal.step();
    // A step whose own change has just reached the disk must note that first.
    if step.is_some_and(|step| switch::has_unrecorded_change(step, seen)) {
        return None;
    }
    if let Some(allow_downtime) = inbox.orders.allow_downtime.filter(|now| *now != journal.terms.allow_downtime) {
        return Some(Journal { terms: Terms { allow_downtime, ..journal.terms }, ..journal.clone() });
    }
    let is_loose = step.is_none_or(|step| !step.is_disturbed() && seen.defrag != Background::Running);
    let is_stuck = step.is_some_and(|step| step.goal().is_some() && step.phase != Phase::Retiring)
        && unhealthy_for.is_some_and(|time| time >= STUCK_AFTER);
    let asked_by = match step.map(|step| &step.source) {
        Some(Source::Request { id, .. }) => Some(id),
        Some(Source::Order { .. } | Source::Probation) | None => None,
    };

    let is_new = |request: &&Request| {
        asked_by != Some(&request.id) && journal.reply.as_ref().is_none_or(|reply| reply.request != request.id)
    };
    if let Some(request) = inbox.request.as_ref().filter(is_new) {
        let is_remedy =
            matches!(request.command, Command::Repair(_) | Command::Undo(_) | Command::Stop | Command::Move(..));
        return (is_loose || is_stuck && is_remedy).then(|| take_request(journal, member, request, seen));
    }
    let is_abandoned = asked_by.is_some() && inbox.request.is_none();
    let until = step.and_then(|step| seconds(step.until.as_ref()?)).filter(|_| unhealthy_for.is_none());
    let is_late = until.is_some_and(|until| until <= (seen.date / 1000).cast_signed());
    if step.is_some() && is_loose && (is_abandoned || is_late || inbox.leave && asked_by.is_none()) {
        return Some(journal.with(Activity::Idle));
    }
    let order = inbox.orders.order.as_ref().filter(|order| order.id > journal.taken && !inbox.leave)?;
    if adopt::is_edit_pending(journal, seen) {
        return None;
    }
    // A step that is going back may have put these very settings in place.
    let is_under_way = |goal: &Manifest| goal.is(seen.manifest()) && order.config.as_deref() == Some(&goal.config);
    let is_remedy = order.verb == Verb::Apply && order.fix && !step.and_then(Step::goal).is_some_and(is_under_way);
    let may_replace = is_loose || is_stuck && is_remedy;
    (may_replace && (asked_by.is_none() || is_abandoned)).then(|| take_order(journal, member, order, seen))
}

fn take_order(journal: &Journal, member: &Member, order: &Order, seen: &Observation) -> Journal {
    let mut next = Journal { taken: order.id, terms: order.terms, ..journal.clone() };
    let install = |manifest: Manifest| Work::Install(Box::new(manifest));
    let is_done = order.task.is_some() && journal.outcome.as_ref().map(|outcome| &outcome.task) == order.task.as_ref();
    let purpose = order.relocation.map(|relocation| Purpose::Move(relocation, BTreeMap::new()));
    let purpose = purpose.or((order.verb == Verb::ReloadCa).then_some(Purpose::ReloadCa));
    let work = match (order.verb, &order.config) {
        _ if member.is_held() || is_done || order.adoption.as_ref() != Some(&member.adoption) => None,
        (Verb::Withdraw | Verb::Replace, _) | (Verb::Apply, None) => None,
        (Verb::Defragment, _) => Some(Ok(Work::Defragment)),
        (Verb::RevertToLastGood | Verb::ReloadCa, _) => Some(Ok(install(member.good.clone()))),
        (Verb::ListenOnBoth | Verb::Move, _) => {
            order.relocation.map(|to| relocate::work(journal, member, to, &BTreeMap::new()))
        }
        // The node may have gone back by itself meanwhile.
        (Verb::RollBack, _) => {
            let probation = next.member.as_mut().and_then(|member| member.probation.as_mut());
            let is_outside = |it: &Probation| it.found().stamp.is_none() && journal.relapse.is_none();
            let failed = probation
                .filter(|it| it.has_failed || it.rollout == order.rollout && (it.rollout.is_some() || is_outside(it)));
            failed.and_then(|probation| {
                probation.has_failed = true;
                rollback::target(member, seen).ok().map(install).map(Ok)
            })
        }
        (Verb::RevertToOriginal, _) => Some(Ok(install(member.original.clone()))),
        // It was written before the operator heard of a repair, and would undo it.
        (Verb::Apply, Some(config)) if !config.has_flags(&member.overrides) => None,
        (Verb::Apply, Some(config)) if config.identity() != member.good.config.identity() => {
            Some(Err("it would change the member's name, peer URLs or data directory".to_owned()))
        }
        (Verb::Apply, Some(config)) => {
            Some(Manifest::of(MemberConfig::clone(config)).map(install).map_err(|invalid| invalid.to_string()))
        }
    };
    match work {
        Some(Ok(work)) => {
            let Order { id, revision, fix, successors, task, rollout, verb, .. } = order.clone();
            let source = Source::Order { id, revision, fix, successors, task, rollout };
            begin(&mut next, member, source, work, order.terms, verb == Verb::RollBack);
            next.activity
                .step_mut()
                .into_iter()
                .for_each(|step| (step.purpose, step.until) = (purpose.clone(), order.until.clone()));
        }
        refused => {
            if let (Some(Err(why)), Some(task), Some(_)) = (&refused, &order.task, &purpose) {
                next.procedure_step = Some(Outcome::of(task, Err(why.clone())));
            } else if let Some(Err(why)) = refused {
                let stamp = order.config.as_ref().map(|config| config.stamp());
                next.failure = Some(Failure {
                    order: order.id,
                    revision: order.revision,
                    stamp,
                    message: format!("the order was refused: {why}"),
                    rollout: None,
                });
            }
            if !next.is_disturbed() {
                next.activity = Activity::Idle;
            }
        }
    }
    next
}

fn take_request(journal: &Journal, member: &Member, request: &Request, seen: &Observation) -> Journal {
    let mut next = journal.clone();
    let reply = |result| Some(Reply { request: request.id.clone(), result });
    let install = |why| Ok(Work::Install(Box::new(rollback_target(member, why))));
    let revert = || install(Why::Repair(journal.step()));
    let is_trying_revision = journal.step().is_some_and(|step| step.is_disturbed() && !step.rolls_back);
    let (work, overrides) = match &request.command {
        Command::ForgetOverrides => {
            next.member = Some(Member { overrides: Flags::new(), ..member.clone() });
            next.reply = reply(Ok("the overrides are forgotten; the operator will roll the spec's values".into()));
            return next;
        }
        Command::Adopt => {
            let adopted = moved::adopt(member, seen);
            next.reply = reply(adopted.as_ref().map(|(_, done)| (*done).into()).map_err(|why| (*why).into()));
            return match adopted {
                Ok((adopted, _)) => Journal { member: Some(adopted), activity: Activity::Idle, ..next },
                Err(_) => next,
            };
        }
        Command::Repair(_) | Command::Undo(_) | Command::Defragment | Command::Move(..) if member.is_held() => {
            (Err("the member was stopped by `member stop`; run `etcd-warden member start` first".into()), Flags::new())
        }
        Command::Repair(flags) if flags.is_empty() && member.upgraded.is_none() => (revert(), Flags::new()),
        Command::Repair(flags) => (repaired(journal, member, flags), flags.clone()),
        // The revision that is stuck in its gate is the one to go back from.
        Command::Undo(_) if is_trying_revision => (revert(), Flags::new()),
        Command::Undo(named) => {
            let target =
                rollback::check_meant(journal, member, *named, seen).and_then(|()| rollback::target(member, seen));
            let target = target.map_err(|why| why.to_string());
            (target.map(|goal| Work::Install(Box::new(goal))), Flags::new())
        }
        Command::Start => (install(Why::Start(journal.step())), Flags::new()),
        Command::Stop => (Ok(Work::Stop), Flags::new()),
        Command::Move(relocation, peers) => (
            relocate::check_peers(member, peers, seen)
                .and_then(|()| relocate::work(journal, member, *relocation, peers)),
            Flags::new(),
        ),
        Command::Defragment => (Ok(Work::Defragment), Flags::new()),
        Command::Disarm => (Ok(Work::Disarm), Flags::new()),
        Command::StopForRestore | Command::Rehearse(_) | Command::Create(_) | Command::Replace => {
            (Err("the node has no member yet".into()), Flags::new())
        }
    };
    match work {
        Ok(work) => {
            let failure = journal
                .step()
                .and_then(|step| step.cut_short("the member was not serving, and a command on the node took over"));
            next.failure = failure.or(next.failure);
            let source = Source::Request { id: request.id.clone(), overrides };
            let rolls_back = matches!(request.command, Command::Undo(_)) && !is_trying_revision;
            begin(&mut next, member, source, work, journal.terms, rolls_back);
            if let (Command::Move(relocation, peers), Some(step)) = (&request.command, next.activity.step_mut()) {
                step.purpose = Some(Purpose::Move(*relocation, peers.clone()));
            }
        }
        Err(why) => next.reply = reply(Err(why)),
    }
    next
}

fn repaired(journal: &Journal, member: &Member, flags: &Flags) -> Result<Work, String> {
    let good = rollback_target(member, Why::Repair(journal.step()));
    let image = &member.upgraded.as_ref().unwrap_or(&good).config.image;
    let config = good.config.changed(image, flags).map_err(|invalid| invalid.to_string())?;
    resolve::check_change(&good.config, &config).map_err(|invalid| invalid.to_string())?;
    Ok(Work::Install(Box::new(Manifest::of(config).map_err(|invalid| invalid.to_string())?)))
}

/// A step that takes over from one that has disturbed the member inherits its duty to put things back.
pub fn begin(journal: &mut Journal, member: &Member, source: Source, work: Work, terms: Terms, rolls_back: bool) {
    let inherited = journal.step().filter(|step| step.is_disturbed()).cloned();
    let is_fix = matches!(source, Source::Order { fix: true, .. });
    let took_over = inherited.as_ref().filter(|_| is_fix).map(|step| step.took_over().unwrap_or(step).clone().into());
    journal.close_step(Err("another command or order has taken over".into()));
    journal.steps += 1;
    journal.activity = Activity::from(Step {
        number: journal.steps,
        source,
        work,
        terms,
        phase: Phase::Waiting,
        progress: if inherited.is_some() { Progress::Changed { took_over } } else { Progress::Untouched },
        rolls_back,
        fallback: inherited
            .as_ref()
            .map_or_else(|| member.good.clone(), |step| rollback_target(member, Why::Undo(step))),
        before: inherited.map_or_else(Before::default, |step| step.before),
        claim: Claim::default(),
        spent: 0,
        purpose: None,
        until: None,
    });
}
