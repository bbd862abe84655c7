//! Going back from a revision that has passed its gate: where to, and when the node does so by itself.

use super::observation::{ApiServer, Observation};
use super::reason::Reason;
use super::{Inbox, intake};
use crate::api::report::{Failure, WayBack};
use crate::ids::Millis;
use crate::safety::{Doing, can_spare_one};
use crate::settings::config::is_unit;
use crate::settings::flags::Flags;
use crate::settings::upgrade;
use crate::wire::journal::{Activity, Journal, Manifest, Member, Phase, Probation, Source, Step, Work};
use crate::wire::messages::News;

/// An operator that has the API answers a report within this, with the slot and the budget to offer.
const OPERATOR_ANSWERS_WITHIN: Millis = 10_000;
/// One that has taken this long may have died, with its promise still in the node's orders.
const OPERATOR_ORDERS_WITHIN: Millis = 300_000;
const QUOTA: &str = "quota-backend-bytes";

/// The manifest from before the member's revision, as far as the data and `repair --set` still allow it.
pub fn target(member: &Member, seen: &Observation) -> Result<Manifest, Reason> {
    let probation = member.probation.as_deref().ok_or(Reason::NoEarlierManifest)?;
    let (earlier, good) = (probation.found(), &member.good.config);
    if let Some(found) = &member.upgraded {
        return Err(Reason::NewerImage(found.config.image.clone()));
    }
    if is_unit(&earlier.file) {
        return Err(Reason::OwnedBySystemd(earlier.file.clone()));
    }
    let is_open = older_minor(member, earlier).is_none_or(|minor| {
        member.floor <= Some(minor) && seen.survey.peers.values().any(|it| it.version.minor == minor)
    });
    // The way back leads up if the revision had called an upgrade off, and the others may no longer allow that.
    let others: Vec<_> = seen.survey.peers.values().map(|peer| peer.version).collect();
    let upwards = good.version().zip(earlier.config.version()).filter(|(own, to)| own.minor < to.minor);
    let is_open = is_open && upwards.is_none_or(|(own, to)| upgrade::check(own, &others, member.floor, to).is_ok());
    let mut flags: Flags = member.overrides.clone();
    // The database may have grown into a quota that the revision raised.
    if earlier.config.quota() < seen.db_size.min(good.quota()) {
        flags.insert(QUOTA.into(), good.flag(QUOTA).unwrap_or("0").into());
    }
    let target = if is_open && earlier.config.has_flags(&flags) {
        earlier.clone()
    } else {
        let config = earlier.config.changed(if is_open { &earlier.config.image } else { &good.image }, &flags);
        config.and_then(Manifest::of).map_err(|invalid| Reason::Refused(invalid.to_string()))?
    };
    match target.text == member.good.text {
        true if is_open => Err(Reason::NoEarlierManifest),
        true => Err(Reason::PastReturn),
        false => Ok(target),
    }
}

/// `repair --undo` is typed on any node, and one that the last revision has left or never reached runs a sound one.
pub fn check_meant(journal: &Journal, member: &Member, named: Option<i64>, seen: &Observation) -> Result<(), Reason> {
    let probation = member.probation.as_deref().ok_or(Reason::NoEarlierManifest)?;
    if let Some(named) = named {
        return if named == probation.revision { Ok(()) } else { Err(Reason::OtherRevision(probation.revision)) };
    }
    // A rollout is named after the last order before it.
    let is_later = |news: &News| news.last_rollout >= Some(probation.order) && !probation.has_failed;
    let peer = member.roster.iter().find(|peer| seen.survey.news.get(&peer.id).is_some_and(is_later));
    let was_undone =
        journal.failure.as_ref().is_some_and(|failure| failure.order > probation.order) && !probation.has_failed;
    let later = match peer {
        _ if was_undone || is_later(&journal.news()) => "undone here already".to_owned(),
        Some(peer) if seen.survey.witness_against(seen.survey.news[&peer.id].last_rollout).is_some() => {
            format!("found to fail on member {}, which goes back by itself", peer.label())
        }
        Some(peer) => format!("given to member {}, so run the command there", peer.label()),
        None => return Ok(()),
    };
    Err(Reason::NotLastRevision(probation.revision, later))
}

/// The minor of `manifest`, if it is older than the member's. It opens the data only while some member still runs it.
fn older_minor(member: &Member, manifest: &Manifest) -> Option<u32> {
    let minor = manifest.config.version()?.minor;
    (minor < member.good.config.version()?.minor).then_some(minor)
}

/// The last member on the older minor must not be about to leave it.
pub fn check_minor(member: &Member, goal: &Manifest, seen: &Observation) -> Result<(), Reason> {
    let Some(minor) = older_minor(member, goal) else { return Ok(()) };
    let mut older = seen.survey.peers.values().filter(|peer| peer.version.minor == minor);
    if older.any(|peer| seen.survey.keeper_of(&peer.id) != Doing::Step) { Ok(()) } else { Err(Reason::WatchingPeers) }
}

/// A manifest that someone has edited or taken away is drift, and not the revision's.
fn is_possible(member: &Member, seen: &Observation) -> bool {
    member.good.is(seen.manifest()) && !member.is_held()
}

/// The journal with a step that goes back begun, dropped or aimed afresh, if that is called for.
pub fn tend(
    journal: &Journal,
    inbox: &Inbox,
    seen: &Observation,
    is_down: bool,
    failed_for: Option<Millis>,
    whole_for: Option<Millis>,
) -> Option<Journal> {
    let member = journal.member.as_ref()?;
    let has_operator = inbox.orders.rolls_back && !matches!(seen.api_server, ApiServer::Down | ApiServer::Unready);
    let lacks_consent = !can_spare_one(member.voters()) && !journal.terms.allow_downtime;
    let patience = match has_operator {
        true if inbox.orders.awaits_drain || lacks_consent => Millis::MAX,
        true => OPERATOR_ORDERS_WITHIN,
        false => OPERATOR_ANSWERS_WITHIN,
    };
    // While a member was down, the operator could order nothing.
    let has_had_its_turn = !has_operator || whole_for >= Some(OPERATOR_ANSWERS_WITHIN);
    let is_alone = failed_for.is_some_and(|time| is_down || time >= patience && has_had_its_turn);
    let is_due = is_alone && is_possible(member, seen) && !inbox.leave;
    // An order may wait for long, as for its image.
    let is_in_the_way = |step: &Step| {
        is_due
            && is_down
            && step.phase == Phase::Waiting
            && !step.is_disturbed()
            && !step.rolls_back
            && !step.is_local()
    };
    let Some(step) = journal.step().filter(|step| !is_in_the_way(step)) else {
        let work = Work::Install(Box::new(is_due.then(|| target(member, seen))?.ok()?));
        let mut next = journal.clone();
        intake::begin(&mut next, member, Source::Probation, work, journal.terms, true);
        return Some(next);
    };
    let is_open = step.phase == Phase::Waiting || step.phase == Phase::Claimed && is_possible(member, seen);
    if !step.rolls_back || step.is_undoing() || !is_open {
        return None;
    }
    let mut next = journal.clone();
    match target(member, seen) {
        Ok(_) if step.source == Source::Probation && !step.is_disturbed() && !is_due => next.activity = Activity::Idle,
        Ok(goal) if step.goal() == Some(&goal) => return None,
        Ok(goal) => {
            next.activity = Step { work: Work::Install(Box::new(goal)), phase: Phase::Waiting, ..step.clone() }.into()
        }
        Err(why) if step.is_disturbed() => {
            super::gate::turn_around(member, next.activity.step_mut()?, why.to_string(), false)
        }
        Err(why) => next.close_step(Err(why.to_string())),
    }
    Some(next)
}

/// Notes that `goal`, which a step that went back has brought through the gate, is what the member runs.
pub fn arrive(journal: &mut Journal, goal: &Manifest, date: Millis) {
    let Some(member) = &mut journal.member else { return };
    let Some(mut probation) = member.probation.take() else { return };
    let earlier = probation.found();
    let is_partial = goal.config.image != earlier.config.image;
    // A hand edit is drift again, as it was.
    member.good = if probation.edited.as_ref() == Some(goal) { probation.previous.clone() } else { goal.clone() };
    if let Some(relapse) = journal.relapse.as_mut().filter(|relapse| relapse.order == probation.order) {
        relapse.message += if is_partial {
            "; the old minor can no longer start, so the member runs its earlier settings on the new image"
        } else {
            "; the member is back on the manifest that it had before"
        };
    }
    // A member on the older minor may only have been out of reach.
    probation.has_failed = true;
    member.probation =
        if is_partial { Some(probation) } else { probation.earlier.map(|it| it.anew(journal.terms, date)) };
}

/// Notes that going back has failed. It is tried again only if the member fails again, or someone asks.
pub fn give_up(journal: &mut Journal, why: &str) {
    let Some(Member { probation: Some(probation), good, .. }) = &mut journal.member else { return };
    let (order, revision, stamp) = (probation.order, probation.revision, good.stamp.clone());
    let known = journal.relapse.take().filter(|relapse| relapse.order == order);
    let cause = known.as_ref().map_or("the revision failed on another node", |relapse| &relapse.message);
    let cause = cause.split(STAYS).next().unwrap_or_default();
    let rollout = probation.rollout.take().or(known.as_ref().and_then(|relapse| relapse.rollout));
    journal.relapse = Some(Failure { order, revision, stamp, message: format!("{cause}{STAYS}{why}{AGAIN}"), rollout });
    probation.has_failed = false;
}

const STAYS: &str = "; the member stays on it, since going back failed: ";
const AGAIN: &str = "; `etcd-warden repair --undo` on the node tries again";

/// For the report.
pub fn describe(journal: &Journal, member: &Member, seen: &Observation) -> (Option<Failure>, Option<WayBack>) {
    let mut relapse = journal.relapse.clone();
    let Some(probation) = member.probation.as_deref() else { return (relapse, None) };
    let is_going_back = journal.step().is_some_and(|step| step.rolls_back);
    let way_back = match target(member, seen) {
        Ok(goal) => {
            let Probation { order, revision, rollout, has_failed, .. } = *probation;
            let foreign = goal.stamp.is_none();
            Some(WayBack {
                stamp: goal.stamp.or_else(|| Some(goal.config.stamp())),
                foreign,
                revision,
                order,
                rollout,
                due: has_failed,
            })
        }
        Err(why) => {
            let is_stuck =
                |relapse: &&mut Failure| relapse.order == probation.order && relapse.stamp == member.good.stamp;
            relapse.iter_mut().filter(is_stuck).for_each(|relapse| relapse.message += &format!("; {why}"));
            None
        }
    };
    (relapse, way_back.filter(|_| is_going_back || is_possible(member, seen)))
}
