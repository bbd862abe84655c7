//! The node's report, from its journal and what it sees.

use super::observation::{Answer, NOBODY, Observation};
use super::reason::Reason;
use super::{Action, adopt, clearance, follow, handoff, moved, restore_tools, rollback};
use crate::api::report::{Database, Drift, Health, MemberView, Original, Report, StepReport};
use crate::code::Notice;
use crate::wire::journal::{Journal, Member, Peer, Phase, Work};

/// The report to send along with `action`. Only a turn that waits or rests has one: the others are about to change it.
pub fn report(journal: &Journal, seen: &Observation, action: &Action) -> Option<Report> {
    let waiting_for = match action {
        // Another try is no progress until it has worked.
        Action::Wait(Reason::OpeningDetour | Reason::WatchingPeers)
            if let Some(setback) = seen.setback.as_ref().filter(|_| !journal.is_disturbed()) =>
        {
            Some(Reason::DiskFault(setback.error.clone()).notice())
        }
        Action::Wait(reason) => Some(reason.notice()),
        Action::Rest | Action::Leave => None,
        Action::Record { .. }
        | Action::MoveLeader(_)
        | Action::MoveClients
        | Action::Retire(_)
        | Action::Install(_)
        | Action::Terminate(_)
        | Action::RestartKubelet { .. }
        | Action::StopApiServer { .. }
        | Action::AddName(_)
        | Action::UpdatePeerUrls(..)
        | Action::Defragment
        | Action::Rebuild(_)
        | Action::Disarm => return None,
    };
    Some(describe(journal, seen, waiting_for))
}

pub fn describe(journal: &Journal, seen: &Observation, waiting_for: Option<Notice>) -> Report {
    let common = Report {
        taken: journal.taken,
        step: describe_work(journal, waiting_for),
        rebuilding: journal.rebuild().is_some(),
        lineage: journal.restoration.as_ref().map(|record| record.lineage.clone()),
        outcome: journal.outcome.clone(),
        procedure_step: journal.procedure_step.clone(),
        trust: seen.trust.clone(),
        failure: journal.failure.clone(),
        problem: problem(journal, seen).map(|problem| problem.notice()),
        plain_path: journal.plain_path.clone(),
        ..Report::default()
    };
    let Some(member) = &journal.member else { return common };
    let own = member.answer(seen);
    let is_untouched = !journal.is_disturbed()
        && (!member.is_held() || clearance::newer_image(member, seen).is_some())
        && member.standby.is_none()
        && !adopt::is_edit_pending(journal, seen)
        && journal.rebuild().is_none();
    let (relapse, way_back) = rollback::describe(journal, member, seen);
    let claimed_floor =
        journal.step().filter(|step| step.phase != Phase::Waiting).and_then(|step| step.claim.no_return);
    Report {
        base: Some(follow::base(member)),
        warnings: restore_tools::warning(member).into_iter().collect(),
        adoption: Some(member.adoption.clone()),
        original: Some(Original {
            path: member.original_path.clone(),
            in_use: member.good == member.original,
            can_wait: member.can_wait,
            has_standby: handoff::is_ready(member, seen),
            is_removed: seen.standby_installed && seen.manifests.is_empty(),
            followed_at: member.kubeadm.followed_at.clone(),
        }),
        notes: member.notes.clone(),
        member_id: member.id().cloned(),
        cluster_id: member.identity.as_ref().map(|identity| identity.cluster.clone()),
        health: Some(health(own)),
        version: own.map(|own| own.version).or(member.good.config.version()).map(|version| version.to_string()),
        image: Some(member.good.config.image.clone()),
        members: views(member, seen),
        alarms: seen.survey.alarms().into_iter().collect(),
        stamp: member.good.stamp.clone(),
        preflight: seen.preflight.clone(),
        drift: (is_untouched && !member.good.is(seen.manifest())).then(|| Drift {
            missing: seen.manifest().is_none(),
            newer_image: clearance::newer_image(member, seen).cloned(),
        }),
        relapse,
        way_back,
        floor: member.floor.max(claimed_floor),
        older_minor: super::downgrade::older_minor(member, seen),
        overrides: member.overrides.clone(),
        held: member.is_held(),
        corrupt: seen.survey.corrupt().into_iter().filter(|id| id.0 != NOBODY).collect(),
        database: own.map(|own| Database { size: own.db_size, used: own.db_used, quota: member.good.config.quota() }),
        ..common
    }
}

fn describe_work(journal: &Journal, waiting_for: Option<Notice>) -> Option<StepReport> {
    let Notice { reason, message } = waiting_for.unwrap_or_default();
    if let Some(rebuild) = journal.rebuild() {
        let message = format!("{}: {message}", rebuild.describe());
        return Some(StepReport { disturbed: true, undoing: false, reason, message });
    }
    let step = journal.step()?;
    let message = if !step.goes_forward() { format!("rolling back: {message}") } else { message };
    // A defragmentation cannot be called off either.
    let disturbed = step.is_disturbed() || step.work == Work::Defragment && step.phase == Phase::Claimed;
    Some(StepReport { disturbed, undoing: step.is_undoing(), reason, message })
}

fn problem(journal: &Journal, seen: &Observation) -> Option<Reason> {
    if journal.rebuild().is_some() {
        return None;
    }
    if let Some(Err(why)) = &seen.reading {
        return Some(Reason::CannotAdopt(why.clone()));
    }
    let Some(member) = &journal.member else {
        return Some(clearance::two_manifests(seen).unwrap_or(Reason::NoManifest));
    };
    let unidentified = || member.listing().is_none().then_some(Reason::NotIdentified);
    let missing_file = || seen.missing_file.clone().map(Reason::MissingFile);
    let is_followed = seen.reading.is_some() && seen.lost_address.is_none();
    (moved::obstacle(member, seen, false).filter(|_| !is_followed))
        .or_else(|| clearance::node_problem(member, seen))
        .or_else(|| adopt::is_edit_pending(journal, seen).then_some(Reason::EditUnproven))
        .or_else(|| seen.gone_address.clone().filter(|_| !journal.is_disturbed()).map(Reason::AddressLost))
        .or_else(unidentified)
        .or_else(missing_file)
        .or_else(|| seen.second_cluster.clone().map(Reason::SecondCluster))
}

fn health(answer: Option<&Answer>) -> Health {
    match answer {
        Some(answer) if answer.serves => Health::Healthy,
        Some(_) => Health::NotServing,
        None => Health::Unreachable,
    }
}

fn views(member: &Member, seen: &Observation) -> Vec<MemberView> {
    let view = |peer: &Peer| {
        let answer = if Some(&peer.id) == member.id() { member.answer(seen) } else { seen.survey.peers.get(&peer.id) };
        MemberView {
            id: peer.id.clone(),
            name: peer.name.clone(),
            health: health(answer),
            learner: peer.learner,
            leader: answer.is_some_and(|answer| answer.is_leader),
            peer_urls: if peer.name.is_empty() { peer.peer_urls.clone() } else { Vec::new() },
        }
    };
    member.roster.iter().map(view).collect()
}
