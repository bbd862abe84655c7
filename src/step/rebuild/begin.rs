//! What may begin a rebuild: a command, an order to replace the member, or a peer's record of a restore.

use super::create::enter_epoch;
use super::{join, pod};
use crate::api::member::{Directions, Order, Verb};
use crate::safety::can_spare_one;
use crate::settings::config::{MemberConfig, is_unit};
use crate::settings::flags::Flags;
use crate::settings::resolve;
use crate::settings::version::Version;
use crate::step::observation::Observation;
use crate::step::reason::Reason;
use crate::step::rollback_target::{Why, rollback_target};
use crate::step::{Inbox, adopt, moved, switch};
use crate::wire::journal::{Identity, Journal, Manifest, Member, Peer, Run};
use crate::wire::messages::{Command, Request};
use crate::wire::rebuild::{Asker, NewCluster, Plan, Rebuild, Record, Stage};

const BUSY: &str = "the node is being given new data; wait for that to end";
const NEEDED_FOR_QUORUM: &str = "one of two members cannot be removed while it is down, and this one is being restarted; wait for that to end. If it stays down, run `etcd-warden doctor`";

pub fn take(journal: &Journal, member: &Member, inbox: &Inbox, seen: &Observation) -> Option<Journal> {
    if journal.step().is_some_and(|step| switch::has_unrecorded_change(step, seen)) {
        return None;
    }
    let is_new = |request: &&Request| {
        let is_running = journal.rebuild().is_some_and(|it| it.asker == Asker::Command(request.id.clone()));
        !is_running && journal.reply.as_ref().is_none_or(|reply| reply.request != request.id)
    };
    let request = inbox.request.as_ref().filter(is_new);
    let order = inbox.orders.order.as_ref().filter(|order| order.id > journal.taken && !inbox.leave);
    (follow_record(journal, member, request, seen))
        .or_else(|| take_request(journal, member, request?, inbox, seen))
        .or_else(|| take_order(journal, member, order?, seen))
        .or_else(|| follow_upgrade(journal, inbox, seen))
}

/// The record of a restore that has replaced this member's cluster, from a peer that serves the new one.
pub fn supplanting<'a>(member: &Member, seen: &'a Observation) -> Option<(&'a Record, &'a Vec<Peer>)> {
    let cluster = &member.identity.as_ref()?.cluster;
    let peers = seen.survey.strangers.iter().filter(|it| it.name.is_some() && it.answer.serves);
    peers.filter_map(|it| it.own_record().zip(it.roster.as_ref())).find(|(it, _)| it.lineage.replaces.contains(cluster))
}

fn follow_record(journal: &Journal, member: &Member, request: Option<&Request>, seen: &Observation) -> Option<Journal> {
    let (record, roster) = supplanting(member, seen)?;
    let starter = request.filter(|request| request.command == Command::Start).map(|request| request.id.clone());
    // A node that has made its own new cluster has data that no record speaks for.
    let is_committed = journal.rebuild().is_some_and(|it| match it.plan {
        Plan::Create(_) => matches!(it.stage, Stage::Swapping | Stage::Starting | Stage::Reviving),
        Plan::StopForRestore => true,
        Plan::Join => false,
    });
    // The hold lasts until `member start` has passed its gate, which it cannot in a cluster that has been replaced.
    let is_starting = starter.is_some() || journal.step().is_some_and(|step| step.goal().is_some());
    if is_committed || check_not_moved(member, seen).is_err() || member.run == Run::Stopped && !is_starting {
        return None;
    }
    let minor =
        seen.survey.strangers.iter().filter(|it| it.own_record().is_some()).map(|it| it.answer.version.minor).min();
    let has_own_image = member.good.config.version().map(|it| it.minor) == minor;
    let image = Some(&record.image).filter(|image| is_other_minor(member, image) && !has_own_image);
    let goal = goal(journal, member, image).ok()?;
    let mut next =
        begin(journal, member, starter.map_or(Asker::Record, Asker::Command), Plan::Join, Stage::Stopping, goal);
    let identity = Identity { member: member.id()?.clone(), cluster: record.lineage.cluster.clone() };
    enter_epoch(&mut next, record, identity, roster.clone());
    Some(next)
}

fn take_request(
    journal: &Journal,
    member: &Member,
    request: &Request,
    inbox: &Inbox,
    seen: &Observation,
) -> Option<Journal> {
    // What is news must be noted first: peers, or the node could follow no restore, and a newer image.
    if journal.rebuild().is_none() && adopt::update(journal, inbox, seen).is_some() {
        return None;
    }
    let asker = Asker::Command(request.id.clone());
    let begin = |plan, stage, goal| begin(journal, member, asker.clone(), plan, stage, goal);
    let answer = |result| answered(journal.clone(), &asker, result);
    // The orders may be old, so their image counts only if it has the minor that the others run now.
    let join_image = inbox.orders.join_image.as_ref().filter(|image| {
        Version::in_tag(image).is_some_and(|it| Some(it.minor) == join::missed_minor(&member.good, seen))
    });
    let checked = |new_cluster: &NewCluster| {
        check_not_moved(member, seen)?;
        // A minor that someone else has moved to may have written the data.
        let upgraded = member.upgraded.as_ref().map(|found| &found.config.image);
        let image = new_cluster.image.as_ref().or(upgraded.filter(|image| is_other_minor(member, image)));
        let goal = goal(journal, member, image)?;
        Ok((new_cluster.rehearse(member, &goal, seen)?, goal))
    };
    let next = match (&request.command, journal.rebuild()) {
        (Command::Rehearse(new_cluster), _) => checked(new_cluster).map(|(text, _)| answer(Ok(text))),
        (Command::Create(new_cluster), _) => checked(new_cluster)
            .map(|(_, goal)| begin(Plan::Create(new_cluster.clone()), new_cluster.first_stage(), goal)),
        (
            Command::StopForRestore,
            Some(Rebuild { plan: Plan::Join, stage: Stage::Stopping | Stage::Swapping | Stage::Enrolling, .. }),
        ) => {
            if seen.process.is_some() || seen.manifest().is_some() {
                return None;
            }
            Ok(answer(Ok("the old member has stopped already, and the node follows any restore".into())))
        }
        (Command::StopForRestore, _) => check_not_moved(member, seen)
            .and_then(|()| goal(journal, member, None))
            .map(|goal| begin(Plan::StopForRestore, Stage::Stopping, goal)),
        // It was stopped in the middle of its own join, which only a join can finish.
        (Command::Start, None)
            if member.run == Run::StoppedForRestore && member.listing().is_some_and(|own| own.learner) =>
        {
            replace(journal, member, seen, asker.clone(), join_image, None)
        }
        (Command::Replace, None) => replace(journal, member, seen, asker.clone(), join_image, None),
        (Command::Replace, Some(Rebuild { plan: Plan::Join, stage: Stage::Seeding | Stage::Starting, .. }))
            if pod::crash(seen).is_some() =>
        {
            replace(journal, member, seen, asker.clone(), join_image, None)
        }
        (Command::Repair(flags), Some(rebuild)) if !flags.is_empty() => with_flags(journal, rebuild, flags)
            .map(|next| answered(next, &asker, Ok("the new member gets these flags".into()))),
        (Command::Disarm, Some(_)) => Ok(answer(Ok("the node goes on getting its new data".into()))),
        (_, Some(_)) => Err(BUSY.into()),
        (_, None) => return None,
    };
    Some(next.unwrap_or_else(|why| answer(Err(why))))
}

fn take_order(journal: &Journal, member: &Member, order: &Order, seen: &Observation) -> Option<Journal> {
    let is_step_precious = journal.is_busy() && member.serves(seen);
    if journal.rebuild().is_none() && (order.verb != Verb::Replace || is_step_precious) {
        return None;
    }
    let taken = Journal { taken: order.id, terms: order.terms, ..journal.clone() };
    // A procedure has one task for all its orders, so an answer would end the later ones too.
    let task = order.task.clone().filter(|_| !order.verb.is_of_procedure());
    let Some(asker) = task.map(Asker::Task) else { return Some(taken) };
    let is_repeated = journal.rebuild().is_some_and(|rebuild| rebuild.asker == asker)
        || journal.outcome.as_ref().is_some_and(|outcome| Some(&outcome.task) == order.task.as_ref());
    let is_outdated = order.adoption.as_ref() != Some(&member.adoption) || order.fix && member.serves(seen);
    let next = match journal.rebuild() {
        _ if is_repeated || is_outdated => return Some(taken),
        Some(_) => Err(BUSY.to_owned()),
        None if member.is_held() => {
            Err("the member was stopped by `member stop`; run `member replace --local` there".into())
        }
        None => {
            let directions = order.directions.as_ref();
            replace(&taken, member, seen, asker.clone(), directions.and_then(|it| it.image.as_ref()), directions)
        }
    };
    Some(match next {
        Ok(next) => next.with(Rebuild { is_fix: order.fix, ..next.rebuild()?.clone() }),
        Err(why) => answered(taken, &asker, Err(why)),
    })
}

fn answered(mut journal: Journal, asker: &Asker, result: Result<String, String>) -> Journal {
    asker.answer(&mut journal, result);
    journal
}

fn replace(
    journal: &Journal,
    member: &Member,
    seen: &Observation,
    asker: Asker,
    image: Option<&String>,
    directions: Option<&Directions>,
) -> Result<Journal, String> {
    check_not_moved(member, seen)?;
    let goal = goal(journal, member, image.filter(|image| is_other_minor(member, image)))?;
    check_can_join(&goal, seen)?;
    if member.votes() && member.other_voters().next().is_none() {
        return Err(Reason::OnlyMember.to_string());
    }
    let is_restarting = journal.is_disturbed() && !member.serves(seen);
    if is_restarting && member.votes() && !can_spare_one(member.voters()) {
        return Err(NEEDED_FOR_QUORUM.into());
    }
    let mut next = begin(journal, member, asker, Plan::Join, Stage::Removing, goal);
    let Some(member) = next.member.as_mut().filter(|member| member.identity.is_none() || member.roster.is_empty())
    else {
        return Ok(next);
    };
    let directions = directions.ok_or("this node knows of no cluster; run `member replace` through the API")?;
    member.identity = Some(Identity { member: Default::default(), cluster: directions.cluster.clone() });
    let peer = |(id, client_urls)| Peer { id, client_urls, ..Peer::default() };
    member.roster = directions.client_urls.clone().into_iter().map(peer).collect();
    Ok(next)
}

/// New data would be started from the last good manifest.
fn check_not_moved(member: &Member, seen: &Observation) -> Result<(), String> {
    moved::obstacle(member, seen, true).map_or(Ok(()), |moved| Err(moved.to_string()))
}

fn is_other_minor(member: &Member, image: &str) -> bool {
    Version::in_tag(image).map(|it| it.minor) != member.good.config.version().map(|it| it.minor)
}

/// A member is removed only if its node can come back.
fn check_can_join(goal: &Manifest, seen: &Observation) -> Result<(), String> {
    let size = seen.survey.peers.values().map(|peer| peer.db_size).max().unwrap_or(0);
    if let Some(path) = &seen.missing_file {
        Err(Reason::MissingFile(path.clone()).to_string())
    } else if let Some(room) = seen.room.filter(|room| *room < size) {
        Err(format!(
            "the old data is kept, so etcd's disk needs {} MiB more room; make that",
            ((size - room) >> 20) + 1
        ))
    } else if let Some(minor) = join::missed_minor(goal, seen) {
        Err(format!("{}, and ask through the API", Reason::MissedUpgrade(minor, goal.config.image.clone())))
    } else {
        Ok(())
    }
}

/// The cluster may have moved to a later minor while this node was away.
fn follow_upgrade(journal: &Journal, inbox: &Inbox, seen: &Observation) -> Option<Journal> {
    let rebuild = journal.rebuild().filter(|it| it.stage == Stage::Enrolling)?;
    let minor = join::missed_minor(&rebuild.goal, seen)?;
    let image =
        inbox.orders.join_image.as_ref().filter(|it| Version::in_tag(it).is_some_and(|it| it.minor == minor))?;
    let goal = rebuild.goal.config.changed(image, &Flags::new()).and_then(Manifest::of).ok()?;
    Some(with_goal(journal, rebuild, goal, &Flags::new()))
}

fn with_goal(journal: &Journal, rebuild: &Rebuild, goal: Manifest, overrides: &Flags) -> Journal {
    let mut next = journal.with(Rebuild { goal: goal.clone(), ..rebuild.clone() });
    if let Some(member) = &mut next.member {
        member.good = goal;
        member.overrides.extend(overrides.clone());
    }
    next
}

/// A flag that keeps the new member from starting must not keep it from being fixed.
fn with_flags(journal: &Journal, rebuild: &Rebuild, flags: &Flags) -> Result<Journal, String> {
    let config = &rebuild.goal.config;
    let config = config.changed(&config.image, flags).and_then(|new| resolve::check_change(config, &new).map(|()| new));
    let goal = config.and_then(Manifest::of).map_err(|invalid| invalid.to_string())?;
    let is_learner = journal.member.as_ref().and_then(Member::listing).is_some_and(|own| own.learner);
    let stage = match &rebuild.stage {
        Stage::Seeding | Stage::Starting => rebuild.stage.clone(),
        // It may have been promoted unseen, and then the quorum that its removal waits for needs it.
        Stage::Removing if is_learner => Stage::Starting,
        _ => return Err(BUSY.into()),
    };
    let mut next = with_goal(journal, &Rebuild { stage, ..rebuild.clone() }, goal, flags);
    // Before the swap, a hold may still be on it.
    next.member.iter_mut().for_each(|member| member.run = Run::Running);
    Ok(next)
}

/// The last good settings in a manifest of ours, which can never create a cluster on the empty directory.
fn goal(journal: &Journal, member: &Member, image: Option<&String>) -> Result<Manifest, String> {
    if is_unit(&member.good.file) {
        return Err(Reason::OwnedBySystemd(member.good.file.clone()).to_string());
    }
    if member.standby.is_some() {
        return Err(format!(
            "{} still has its owner, who would start it again; finish the handoff first",
            member.original_path
        ));
    }
    let good = MemberConfig { awaits: None, ..rollback_target(member, Why::Repair(journal.step())).config };
    let config = match image {
        Some(image) => good.changed(image, &Flags::new()),
        None => Ok(good),
    };
    config.and_then(Manifest::of).map_err(|invalid| invalid.to_string())
}

fn begin(journal: &Journal, member: &Member, asker: Asker, plan: Plan, stage: Stage, goal: Manifest) -> Journal {
    const OUTRANKED: &str = "a restore or a replacement has taken over";
    let mut next = journal.clone();
    // A `member start` that has put the manifest back has ended the hold, though its gate is cut short.
    let is_started = journal.step().is_some_and(|step| step.is_disturbed() && step.goal().is_some());
    let run = if is_started { Run::Running } else { member.run };
    next.member = Some(Member { good: rollback_target(member, Why::Repair(journal.step())), run, ..member.clone() });
    next.failure = journal.step().and_then(|step| step.cut_short(OUTRANKED)).or(next.failure);
    next.close_step(Err(OUTRANKED.into()));
    let way_back = (journal.step().filter(|step| step.is_disturbed()))
        .map(|step| Box::new(rollback_target(member, Why::Undo(step))))
        .or_else(|| journal.rebuild()?.way_back.clone());
    next.activity = Rebuild { asker, plan, stage, goal, is_fix: false, way_back }.into();
    if let Some(earlier) = journal.rebuild() {
        earlier.asker.answer(&mut next, Err(OUTRANKED.into()));
    }
    next.steps += 1;
    next
}
