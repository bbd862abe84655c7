//! May this member be disturbed, now? Asked at the claim, and again in the turn that touches the manifest.

use super::journal::{Journal, Manifest, Member, Phase, Source, Step, Work};
use super::observation::{Millis, Observation};
use super::reason::Reason;
use super::{Inbox, Turn, gate, handoff, moved, rebuild, rollback};
use crate::api::report::Verdict;
use crate::settings::config::is_unit;
use crate::settings::upgrade;
use crate::settings::version::Version;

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
        Source::Request { .. } if !step.disturbed => by_command,
        Source::Order { .. } if !step.disturbed => by_spec,
        Source::Order { .. } | Source::Request { .. } | Source::Probation => by_spec || by_command,
    }
}

pub fn two_manifests(seen: &Observation) -> Option<Reason> {
    let files: Vec<_> = seen.manifests.iter().map(|manifest| manifest.file.as_str()).collect();
    (files.len() > 1).then(|| Reason::TwoManifests(files.join(" and ")))
}

/// What keeps a node from taking any step, whatever the order.
pub fn node_problem(member: &Member, seen: &Observation) -> Option<Reason> {
    let is_there = |file: &String| seen.manifests.iter().any(|manifest| manifest.file == *file);
    if member.can_wait
        && member.good.file != member.original.file
        && is_there(&member.original.file)
        && is_there(&member.good.file)
    {
        return Some(Reason::LegacyReturned(member.original_path.clone()));
    }
    if let Some(problem) = two_manifests(seen) {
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
    let files = seen.manifests.iter().map(|manifest| &manifest.file).chain([&turn.member.good.file]);
    let mut files = files.chain(step.goal().map(|goal| &goal.file)).filter(|_| step.moves_manifest());
    if let Some(unit) = files.find(|file| is_unit(file)) {
        return Err(Reason::OwnedBySystemd(unit.clone()));
    }
    let is_command = matches!(step.source, Source::Request { .. });
    if let Some(moved) = moved::obstacle(turn.member, seen, is_command).filter(|_| !step.disturbed) {
        return Err(moved);
    }
    if let Some(fault) = seen.wrong_ca.as_ref().filter(|_| !step.disturbed && step.goal().is_some()) {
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
    if step.undoing.is_none() {
        check_forward(turn)?;
    }
    if !seen.kubelet_syncing && step.work != Work::Defragment {
        return Err(Reason::KubeletNotSyncing);
    }
    match turn.unhealthy_for {
        None => check_peers(turn),
        // The operator took the member for healthy. It orders a fix once it knows better, which it may never do if
        // the revision has blinded this keeper.
        Some(_) if matches!(step.source, Source::Order { fix: false, .. }) && !step.disturbed && !is_return(turn) => {
            Err(Reason::NotServing)
        }
        Some(time) if is_switching(turn) && time < SWITCHED_WITHIN => Err(Reason::NotServing),
        Some(_) if step.work == Work::Defragment => Err(Reason::NotServing),
        Some(time) if seen.process.is_some() && time < BROKEN_AFTER => Err(Reason::NotServing),
        Some(_) => check_vote(turn),
    }
}

/// Whether the step leads to the manifest from before the member's revision.
fn is_return(turn: &Turn<'_>) -> bool {
    turn.step.rolls_back || turn.step.goal().is_some_and(|goal| *goal != turn.member.good && turn.member.has_run(goal))
}

/// P2, for a member that does not serve. Its process may still be voting, or it may be only this keeper that is blind.
fn check_vote(turn: &Turn<'_>) -> Result<(), Reason> {
    let (member, step) = (turn.member, turn.step);
    let serving = member.other_voters().filter(|peer| turn.seen.survey.peer_serves(&peer.id)).count();
    // An order comes through the API, so a quorum served just now.
    let has_quorum = serving > 0 || matches!(step.source, Source::Order { .. }) && !step.disturbed;
    let is_needed = turn.seen.process.is_some() && has_quorum && serving < member.quorum();
    if is_needed && !turn.has_consent { Err(Reason::VoteNeeded) } else { Ok(()) }
}

/// A member that is moving to its standby looks broken, and a fix would only stop it again.
fn is_switching(turn: &Turn<'_>) -> bool {
    turn.member.good.config.awaits.is_some() && !turn.step.disturbed && matches!(turn.step.source, Source::Order { .. })
}

fn check_forward(turn: &Turn<'_>) -> Result<(), Reason> {
    let (seen, serves) = (turn.seen, turn.unhealthy_for.is_none());
    if seen.kubeadm_running {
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
    if let Some(fault) = seen.disk_fault.as_ref().filter(|_| serves) {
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
    let stopped = member.upgraded.as_ref().filter(|_| member.held).map(|found| &found.config.image);
    let edited = newer_image(member, seen)
        .or(stopped)
        .filter(|image| !turn.step.disturbed && Version::in_tag(image) > Some(target));
    if let Some(image) = edited {
        return Err(Reason::NewerImage(image.clone()));
    }
    let others: Vec<_> = seen.survey.peers.values().map(|peer| peer.version).collect();
    upgrade::check(own, &others, member.floor, target).map_err(Reason::VersionRefused)
}

/// P1 and P2, for a member that serves.
fn check_peers(turn: &Turn<'_>) -> Result<(), Reason> {
    let (member, survey) = (turn.member, &turn.seen.survey);
    if survey.roster.is_none() {
        return Err(Reason::NotServing);
    }
    let voters = member.other_voters().count() + 1;
    if voters < 3 && !turn.has_consent {
        return Err(Reason::DowntimeNotAllowed(voters));
    }
    if let Some(peer) = member.other_voters().find(|peer| !survey.peer_serves(&peer.id)) {
        return Err(Reason::PeerUnhealthy(peer.label()));
    }
    // Steps that begin on two nodes have no slot between them. Each keeper claims before it looks, so one sees the other.
    let is_command = matches!(turn.step.source, Source::Request { .. }) && turn.step.undoing.is_none();
    // With fewer than three the cluster stops either way.
    let is_unguarded = is_command && voters >= 3 || turn.step.source == Source::Probation;
    let silent = member.other_voters().find(|peer| survey.silent.contains(&peer.id) && !turn.inbox.vouches_for(peer));
    if let Some(peer) = silent.filter(|_| is_unguarded) {
        return Err(Reason::KeeperSilent(peer.label()));
    }
    match member.roster.iter().filter(|peer| survey.busy.contains(&peer.id)).min_by_key(|peer| &peer.id) {
        Some(peer) => Err(Reason::PeerBusy(peer.label())),
        None => Ok(()),
    }
}

/// Of two keepers that claimed at once, the one with the lower member id keeps its claim.
pub fn keeps_claim(turn: &Turn<'_>, reason: &Reason) -> bool {
    matches!(reason, Reason::PeerBusy(_))
        && turn.step.phase == Phase::Claimed
        && turn.seen.survey.busy.iter().all(|peer| Some(peer) > turn.member.id())
}
