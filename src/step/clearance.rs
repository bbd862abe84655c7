//! May this member be disturbed, now? Asked at the claim, and again in the turn that touches the manifest.

use std::collections::BTreeSet;

use super::observation::{Asked, Observation};
use super::reason::Reason;
use super::{Inbox, Turn, gate, handoff, moved, rebuild, rollback};
use crate::api::report::Verdict;
use crate::ids::Millis;
use crate::safety::{Condition, Doing, Stop, Unsafe, Voter, Voters, can_spare_one, may_stop};
use crate::settings::config::is_unit;
use crate::settings::upgrade;
use crate::settings::version::Version;
use crate::wire::journal::{Journal, Manifest, Member, Peer, Phase, Source, Step, Work};

/// An election or a slow disk can keep a sound member from serving for a few seconds.
pub const BROKEN_AFTER: Millis = 5_000;
/// The legacy etcd may take its whole grace period to stop, and only then does the standby start.
const SWITCHED_WITHIN: Millis = 45_000;

/// Consent lasts as long as the spec or the command that gives it. A command needs its own, though the way back from
/// any step may use either.
pub fn has_consent(journal: &Journal, step: &Step, inbox: &Inbox) -> bool {
    let by_spec = journal.terms.allow_downtime;
    let by_command = inbox.request.as_ref().is_some_and(|request| request.allow_downtime);
    match step.source {
        Source::Request { .. } if !step.is_disturbed() => by_command,
        // A keeper that has just started may have missed the end of it.
        Source::Order { .. } if !step.is_disturbed() => by_spec && inbox.orders.order.is_some(),
        Source::Order { .. } | Source::Request { .. } | Source::Probation => by_spec || by_command,
    }
}

pub fn two_manifests(seen: &Observation) -> Option<Reason> {
    let files: Vec<_> = seen.manifests.iter().map(|manifest| manifest.file.as_str()).collect();
    (files.len() > 1).then(|| Reason::TwoManifests(files.join(" and ")))
}

fn returned_legacy(member: &Member, seen: &Observation) -> Option<Reason> {
    let is_there = |file: &String| seen.manifests.iter().any(|manifest| manifest.file == *file);
    let (legacy, own) = (&member.original.file, &member.good.file);
    // A step replaces a manifest that is back alone, but never a unit.
    (member.can_wait && own != legacy && is_there(legacy) && (is_there(own) || is_unit(legacy)))
        .then(|| Reason::LegacyReturned(member.original_path.clone()))
}

/// What keeps a node from taking any step, whatever the order.
pub fn node_problem(member: &Member, seen: &Observation) -> Option<Reason> {
    if let Some(problem) = returned_legacy(member, seen).or_else(|| two_manifests(seen)) {
        return Some(problem);
    }
    if handoff::is_orphaned(member, seen) && seen.process.is_some() {
        return Some(Reason::StandbyOrphaned(member.original_path.clone()));
    }
    if rebuild::supplanting(member, seen).is_some() {
        return Some(Reason::Supplanted);
    }
    if let Some(own) = seen.survey.own.as_ref().filter(|_| member.identity.is_some() && member.answer(seen).is_none()) {
        return Some(Reason::ForeignMember(own.id.to_string(), own.cluster.to_string()));
    }
    match member.listing() {
        None if !member.roster.is_empty() => return Some(Reason::Removed),
        Some(listing) if listing.learner => return Some(Reason::Learner),
        None | Some(_) => {}
    }
    (!seen.has_data).then(|| no_data(member))
}

pub fn no_data(member: &Member) -> Reason {
    Reason::NoData(member.good.config.host_path_of("data-dir").unwrap_or_default())
}

pub fn check(turn: &Turn<'_>) -> Result<(), Reason> {
    let (seen, step) = (turn.seen, turn.step);
    if let Some(returned) = returned_legacy(turn.member, seen) {
        return Err(returned);
    }
    let files = seen.manifests.iter().map(|manifest| &manifest.file).chain([&turn.member.good.file]);
    let mut files = files.chain(step.goal().map(|goal| &goal.file)).filter(|_| step.moves_manifest());
    if let Some(unit) = files.find(|file| is_unit(file)) {
        return Err(Reason::OwnedBySystemd(unit.clone()));
    }
    let is_command = matches!(step.source, Source::Request { .. });
    if let Some(moved) = moved::obstacle(turn.member, seen, is_command).filter(|_| !step.is_disturbed()) {
        return Err(moved);
    }
    if let Some(fault) = seen.wrong_ca.as_ref().filter(|_| !step.is_disturbed() && step.goal().is_some()) {
        return Err(Reason::WrongCa(fault.clone()));
    }
    // The standby is about to start, or to be retired. No other manifest may be written beside it.
    if turn.member.standby.is_some() && step.moves_manifest() {
        return Err(Reason::Stopping);
    }
    match node_problem(turn.member, seen) {
        // Going back is the remedy for a revision that answers as someone else, and stopping is always one.
        Some(Reason::ForeignMember(..)) if !step.goes_forward() => {}
        Some(Reason::ForeignMember(..) | Reason::Removed | Reason::NoData(_)) if step.work == Work::Stop => {}
        Some(problem) => return Err(problem),
        None => {}
    }
    if !step.is_undoing() {
        check_forward(turn)?;
    }
    if !seen.kubelet_syncing && step.work != Work::Defragment {
        return Err(Reason::KubeletNotSyncing);
    }
    match turn.unhealthy_for {
        None if seen.survey.roster.is_none() => Err(Reason::NotServing),
        None => check_stop(turn),
        // The operator took the member for healthy. It orders a fix once it knows better, which it may never do if
        // the revision has blinded this keeper.
        Some(_)
            if matches!(step.source, Source::Order { fix: false, .. }) && !step.is_disturbed() && !is_return(turn) =>
        {
            Err(Reason::NotServing)
        }
        Some(time) if is_switching(turn) && time < SWITCHED_WITHIN => Err(Reason::NotServing),
        Some(_) if step.work == Work::Defragment => Err(Reason::NotServing),
        Some(time) if seen.process.is_some() && time < BROKEN_AFTER => Err(Reason::NotServing),
        Some(_) => check_stop(turn),
    }
}

/// Whether the step leads to the manifest from before the member's revision.
fn is_return(turn: &Turn<'_>) -> bool {
    turn.step.rolls_back || turn.step.goal().is_some_and(|goal| *goal != turn.member.good && turn.member.has_run(goal))
}

fn check_stop(turn: &Turn<'_>) -> Result<(), Reason> {
    let (member, step) = (turn.member, turn.step);
    // Steps that begin on two nodes have no slot between them. Each keeper claims before it looks, so one sees the other.
    let is_command = matches!(step.source, Source::Request { .. }) && !step.is_undoing();
    let is_unguarded = is_command && can_spare_one(member.voters()) || step.source == Source::Probation;
    let own = Peer { id: member.id().cloned().unwrap_or_default(), ..Peer::default() };
    let stopping = Stopping { peer: &own, serves: turn.unhealthy_for.is_none(), how: Stop::Restart, is_unguarded };
    // An order comes through the API, so a quorum served just now.
    let has_served = matches!(step.source, Source::Order { .. }) && !step.is_disturbed();
    stopping.check(member, turn.inbox, turn.seen, has_served, turn.has_consent)
}

/// A stop of this node's member.
pub struct Stopping<'a> {
    pub peer: &'a Peer,
    pub serves: bool,
    pub how: Stop,
    /// It holds no slot, so every other keeper must say that it is in no step.
    pub is_unguarded: bool,
}

impl Stopping<'_> {
    pub fn check(
        &self,
        member: &Member,
        inbox: &Inbox,
        seen: &Observation,
        has_served: bool,
        consent: bool,
    ) -> Result<(), Reason> {
        // A restart by command is allowed under CORRUPT, and an order is refused before it comes to this.
        let corrupt = if self.how == Stop::Remove { seen.survey.corrupt() } else { BTreeSet::new() };
        let voter = |peer| {
            let Peer { id, learner, .. }: &Peer = peer;
            let is_own = *id == self.peer.id;
            let serves = if is_own { self.serves } else { seen.survey.peer_serves(id) };
            let condition = match serves {
                true if corrupt.contains(id) => Condition::Corrupt,
                true => Condition::Serving,
                false if is_own => Condition::Down { process_runs: seen.process.is_some() },
                false if corrupt.contains(id) => Condition::Corrupt,
                false => Condition::Unknown,
            };
            let doing = match seen.survey.keeper_of(id) {
                Doing::Unknown if !self.is_unguarded || inbox.vouches_for(peer) => Doing::Nothing,
                doing => doing,
            };
            Voter { key: peer, votes: !learner, condition, doing }
        };
        let all = member.roster.iter().filter(|peer| peer.id != self.peer.id).chain([self.peer]).map(voter).collect();
        may_stop(&Voters { all, has_served }, self.peer, self.how, consent).map_err(|why| match why {
            Unsafe::Downtime(voters) => Reason::DowntimeNotAllowed(voters),
            Unsafe::VoteNeeded => Reason::VoteNeeded,
            Unsafe::OnlyMember => Reason::OnlyMember,
            Unsafe::Corrupt(peer) => Reason::OtherCorrupt(peer.label()),
            Unsafe::Unhealthy(peer) => Reason::PeerUnhealthy(peer.label()),
            Unsafe::Silent(peer) => Reason::KeeperSilent(peer.label()),
            Unsafe::InStep(peer) => Reason::PeerBusy(peer.label()),
        })
    }
}

/// A member that is moving to its standby looks broken, and a fix would only stop it again.
fn is_switching(turn: &Turn<'_>) -> bool {
    turn.member.good.config.awaits.is_some()
        && !turn.step.is_disturbed()
        && matches!(turn.step.source, Source::Order { .. })
}

fn check_forward(turn: &Turn<'_>) -> Result<(), Reason> {
    let (seen, serves) = (turn.seen, turn.unhealthy_for.is_none());
    if seen.kubeadm_running != Asked::Yes(false) {
        return Err(Reason::KubeadmRunning);
    }
    if seen.survey.alarms().contains("CORRUPT") && !matches!(turn.step.source, Source::Request { .. }) {
        return Err(Reason::Corrupt);
    }
    // Before 3.4.38, 3.5.23 and 3.6.5 this can corrupt the member.
    if turn.step.work == Work::Defragment && turn.member.answer(seen).is_some_and(|own| !gate::is_caught_up(own, seen))
    {
        return Err(Reason::CatchingUp);
    }
    let Some(goal) = turn.step.goal() else { return Ok(()) };
    if let Some(id) = seen.survey.witness_against(turn.step.rollout()).filter(|_| !turn.member.has_run(goal)) {
        let peer = turn.member.roster.iter().find(|peer| peer.id == *id);
        return Err(Reason::FailedElsewhere(peer.map_or_else(|| id.to_string(), |peer| peer.label())));
    }
    if turn.step.rolls_back {
        rollback::check_minor(turn.member, goal, seen)?;
        if !serves {
            return Ok(());
        }
    }
    let setback = seen.setback.as_ref().filter(|setback| !setback.is_over).map(|setback| &setback.error);
    if let Some(fault) = seen.disk_fault.as_ref().or(setback).filter(|_| serves) {
        return Err(Reason::DiskFault(fault.clone()));
    }
    // A missing manifest that is put back as it was needs no preflight, and its member should not wait for one.
    if seen.manifest().is_none() && turn.member.upgraded.as_ref() == Some(goal) {
        return Ok(());
    }
    check_version(turn, goal)?;
    if seen.manifest().is_none() && *goal == turn.member.good {
        return Ok(());
    }
    match seen.preflight.as_ref().filter(|preflight| preflight.stamp == goal.config.stamp()) {
        Some(preflight) if preflight.verdict == Verdict::Passed => {}
        Some(preflight) => return Err(Reason::Preflight(preflight.message.clone())),
        None => return Err(Reason::Preflight("it is about to start".into())),
    }
    if serves && !seen.old_image_held {
        return Err(Reason::OldImageNotHeld(
            seen.manifest()
                .and_then(|found| found.image.clone())
                .unwrap_or_else(|| turn.member.good.config.image.clone()),
        ));
    }
    Ok(())
}

/// The image of a manifest that someone else has moved ahead of the last good one.
pub fn newer_image<'a>(member: &Member, seen: &'a Observation) -> Option<&'a String> {
    seen.manifest()?.image.as_ref().filter(|image| Version::in_tag(image) > member.good.config.version())
}

fn check_version(turn: &Turn<'_>, goal: &Manifest) -> Result<(), Reason> {
    let (member, seen) = (turn.member, turn.seen);
    let last = member.upgraded.as_ref().filter(|found| found.config.image == goal.config.image).unwrap_or(&member.good);
    let own = member.answer(seen).map(|own| own.version).or(last.config.version());
    let (Some(own), Some(target)) = (own, goal.config.version()) else { return Ok(()) };
    let stopped = member.upgraded.as_ref().filter(|_| member.is_held()).map(|found| &found.config.image);
    let edited = newer_image(member, seen)
        .or(stopped)
        .filter(|image| !turn.step.is_disturbed() && Version::in_tag(image) > Some(target));
    if let Some(image) = edited {
        return Err(Reason::NewerImage(image.clone()));
    }
    if super::downgrade::older_minor(member, seen) == Some(target.minor) {
        return upgrade::check_release(target).map_err(Reason::VersionRefused);
    }
    let others: Vec<_> = seen.survey.peers.values().map(|peer| peer.version).collect();
    upgrade::check(own, &others, member.floor, target).map_err(Reason::VersionRefused)
}

/// Of two keepers that claimed at once, the one with the lower member id keeps its claim.
pub fn keeps_claim(turn: &Turn<'_>, reason: &Reason) -> bool {
    matches!(reason, Reason::PeerBusy(_))
        && turn.step.phase == Phase::Claimed
        && turn
            .seen
            .survey
            .keepers
            .is(|all| all.iter().all(|(id, it)| *it != Doing::Step || Some(id) > turn.member.id()))
}
