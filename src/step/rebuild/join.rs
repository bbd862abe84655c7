//! A node becomes a new member: remove, add as a learner, catch up, promote.

use super::{Memory, Move, Turn, pod};
use crate::ids::{MemberId, Millis};
use crate::safety::{Doing, Stop};
use crate::settings::config::MemberConfig;
use crate::step::Action;
use crate::step::clearance::Stopping;
use crate::step::exit::{says_log_lost, says_removed};
use crate::step::gate::is_caught_up;
use crate::step::observation::{Detour, NOBODY, Observation};
use crate::step::reason::Reason;
use crate::step::switch::KUBELET_REACTS_WITHIN;
use crate::wire::journal::{Manifest, Member, Peer};
use crate::wire::rebuild::{Asker, Stage};

/// An election, or another keeper's claim that is given up, is over within this.
const REMOVAL_PATIENCE: Millis = 15_000;
/// A machine that is only rebooting is back within this.
const JOINER_SILENT_FOR: Millis = 60_000;

pub fn advance(turn: &Turn<'_>, memory: &mut Memory) -> Action {
    let (member, seen, goal) = (turn.member, turn.seen, &turn.rebuild.goal);
    let stage = &turn.rebuild.stage;
    if let Some(roster) = seen.survey.roster.as_ref().filter(|roster| **roster != member.roster) {
        return turn.enter(stage.clone(), |member| member.roster = roster.clone());
    }
    let is_enrolled = matches!(stage, Stage::Seeding | Stage::Restarting | Stage::Starting);
    let has_lost_data = !seen.has_data && *stage != Stage::Seeding || seen.process.is_none() && says_log_lost(seen);
    if is_enrolled && (member.listing().is_none() || has_lost_data) {
        return turn.enter(Stage::Stopping, |_| {});
    }
    let next = |stage: Stage| turn.enter(stage, |_| {});
    let has_caught_up = member.answer(seen).is_some_and(|own| is_caught_up(own, seen)) && seen.survey.roster.is_some();
    let waiting = Action::Wait(if member.answer(seen).is_some() { Reason::CatchingUp } else { Reason::Loading });
    match stage {
        // The removal may have gone through unanswered, as the quorum went.
        Stage::Removing | Stage::Reverting(_) if says_removed(seen) && member.answer(seen).is_none() => {
            next(Stage::Stopping)
        }
        Stage::Removing => remove(turn, memory),
        Stage::Reverting(why) => turn.revert(why, memory),
        Stage::Stopping | Stage::Building => pod::stop(turn, memory).unwrap_or_else(|| next(Stage::Swapping)),
        Stage::Swapping => turn.swap(None, Stage::Enrolling, memory),
        Stage::Enrolling => enrol(turn, memory),
        Stage::Seeding if has_caught_up && seen.has_data => next(Stage::Restarting),
        Stage::Seeding => pod::start(turn, &seed(member, goal), memory).unwrap_or(waiting),
        Stage::Restarting => pod::stop(turn, memory).unwrap_or_else(|| next(Stage::Starting)),
        Stage::Starting => pod::start(turn, goal, memory).unwrap_or_else(|| match member.listing() {
            _ if member.serves(seen) => next(Stage::Reviving),
            _ if !has_caught_up => waiting,
            Some(listing) if listing.learner => Action::Rebuild(Move::Promote),
            Some(_) | None => Action::Wait(Reason::Joining),
        }),
        Stage::Reviving => turn.revive("the node is a new member, and votes", memory),
    }
}

/// The member that has this node's peer URL, whatever its id.
fn own_entry<'a>(member: &'a Member, config: &MemberConfig) -> Option<&'a Peer> {
    let is_own = |url: &String| config.identity().peer_urls.split(',').any(|own| own == url);
    member.roster.iter().find(|peer| peer.peer_urls.iter().any(is_own) || Some(&peer.id) == member.id())
}

/// Until the old member has left, nothing has changed, and a refusal is still possible.
fn remove(turn: &Turn<'_>, memory: &mut Memory) -> Action {
    let waited = turn.seen.now - memory.entered;
    let entry = own_entry(turn.member, &turn.rebuild.goal.config);
    // The task gets no answer, so the operator orders it again as for a healthy member.
    if turn.rebuild.is_fix && entry.is_some() && turn.member.serves(turn.seen) {
        return turn.call_off(None);
    }
    // Nobody would promote a learner whose join was given up.
    let gives_up = waited >= REMOVAL_PATIENCE && !entry.is_some_and(|entry| entry.learner);
    match entry
        .map_or(Ok(()), |entry| check_removal(turn, entry))
        .and(turn.seen.survey.roster.as_ref().ok_or(Reason::NoQuorum))
    {
        Err(reason) if gives_up => turn.enter(Stage::Reverting(reason.to_string()), |_| {}),
        Err(reason) => Action::Wait(reason),
        Ok(_) => match (entry, turn.member.answer(turn.seen).filter(|own| own.serves)) {
            (None, _) => turn.enter(Stage::Stopping, |_| {}),
            (Some(_), Some(_)) if waited < KUBELET_REACTS_WITHIN => Action::Wait(Reason::WatchingPeers),
            (Some(_), Some(_)) if turn.journal.terms.hitless && turn.seen.detour == Detour::Closed => {
                Action::Wait(Reason::OpeningDetour)
            }
            (Some(entry), own) => {
                match turn.member.other_voters().next().filter(|_| own.is_some_and(|own| own.is_leader)) {
                    Some(successor) => Action::MoveLeader(successor.id.clone()),
                    None => Action::Rebuild(Move::RemoveMember(entry.id.clone())),
                }
            }
        },
    }
}

fn check_removal(turn: &Turn<'_>, entry: &Peer) -> Result<(), Reason> {
    let (seen, serves) = (turn.seen, turn.member.serves(turn.seen));
    // A process whose manifest is gone is not asked, and may serve until the kubelet stops it.
    let may_serve = serves || seen.process.is_some() && seen.manifest().is_none();
    let is_unguarded = serves && matches!(turn.rebuild.asker, Asker::Command(_));
    let stopping = Stopping { peer: entry, serves: may_serve, how: Stop::Remove, is_unguarded };
    stopping.check(turn.member, turn.inbox, seen, false, false)
}

/// The minor that the others run, if `goal` is too old to join them.
pub fn missed_minor(goal: &Manifest, seen: &Observation) -> Option<u32> {
    let oldest = seen.survey.peers.values().map(|peer| peer.version.minor).min();
    oldest.filter(|minor| goal.config.version().is_some_and(|own| own.minor < *minor))
}

fn enrol(turn: &Turn<'_>, memory: &mut Memory) -> Action {
    let (member, survey) = (turn.member, &turn.seen.survey);
    if survey.roster.is_none() {
        return Action::Wait(Reason::NoQuorum);
    }
    if let Some(minor) = missed_minor(&turn.rebuild.goal, turn.seen) {
        return Action::Wait(Reason::MissedUpgrade(minor, turn.rebuild.goal.config.image.clone()));
    }
    // The alarm outlives the member that it names. One that names none is over when those that remain agree.
    let is_over = |id: &MemberId| Some(id) == member.id() || id.0 == NOBODY && survey.hashes_agree;
    let lifted = survey.corrupt().into_iter().find(is_over);
    match own_entry(member, &turn.rebuild.goal.config) {
        // It has never started, so it has promised nothing that this empty node could break. Ours may have, unnamed.
        Some(entry) if entry.learner && entry.name.is_empty() && Some(&entry.id) != member.id() => {
            turn.enter(Stage::Seeding, |member| {
                member.identity.iter_mut().for_each(|identity| identity.member = entry.id.clone());
            })
        }
        Some(entry) => match check_removal(turn, entry) {
            Ok(()) => Action::Rebuild(Move::RemoveMember(entry.id.clone())),
            Err(reason) => Action::Wait(reason),
        },

        None if lifted.is_some() => Action::Rebuild(Move::LiftAlarm(lifted.unwrap_or_default())),
        None => match (
            member.roster.iter().find(|peer| peer.learner),
            member.other_voters().find(|peer| !survey.peers.contains_key(&peer.id)),
        ) {
            (Some(learner), _) => await_turn(turn, learner, memory),
            (None, Some(silent)) => Action::Wait(Reason::JoinBlocked(silent.label())),
            (None, None) => Action::Rebuild(Move::AddLearner),
        },
    }
}

/// etcd takes one learner at a time. Only one that this same restore made is ever removed, once its node has died.
fn await_turn(turn: &Turn<'_>, learner: &Peer, memory: &mut Memory) -> Action {
    let survey = &turn.seen.survey;
    let former = turn.journal.restoration.iter().flat_map(|record| &record.former);
    let is_ours =
        turn.rebuild.asker == Asker::Record && former.into_iter().any(|peer| peer.peer_urls == learner.peer_urls);
    // A firewall silences a keeper too, and an etcd that is still fetching the data answers nobody.
    let is_dead = survey.keeper_of(&learner.id) == Doing::Unknown
        && !survey.peers.contains_key(&learner.id)
        && survey.alive.is(|alive| !alive.contains(&learner.id));
    if memory.waited(if is_ours && is_dead { "a dead joiner" } else { "a learner" }, turn.seen.now) >= JOINER_SILENT_FOR
        && is_ours
        && is_dead
    {
        return Action::Rebuild(Move::RemoveMember(learner.id.clone()));
    }
    Action::Wait(Reason::OtherLearner(learner.label()))
}

/// etcd starts an empty member only from a list of all the members.
fn seed(member: &Member, goal: &Manifest) -> Manifest {
    let entries = member.roster.iter().flat_map(|peer| {
        let name = if Some(&peer.id) == member.id() { goal.config.identity().name } else { peer.id.0.as_str() };
        peer.peer_urls.iter().map(move |url| format!("{name}={url}"))
    });
    // The roster is sorted by name, and the member gets its name as it starts.
    let mut entries: Vec<_> = entries.collect();
    entries.sort();
    let mut config = goal.config.clone();
    config.flags.insert("initial-cluster".into(), entries.join(","));
    Manifest::of(config).unwrap_or_else(|_| goal.clone())
}
