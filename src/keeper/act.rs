//! Turns the step machine's one action into effects.

use std::sync::Arc;

use anyhow::{Context, Result};

use super::Keeper;
use super::host::At;
use super::host::{Effect, Host};
use crate::code::{Code, Notice};
use crate::ids::MemberId;
use crate::settings::config::MemberConfig;
use crate::step::Action;
use crate::step::observation::{Detour, Observation};
use crate::step::reason::Reason;
use crate::step::rebuild::Move;
use crate::wire::journal::{Journal, Member, Phase, Source, Step};

impl Keeper {
    pub(super) async fn act(&mut self, host: &mut impl Host, action: Action, seen: &Observation) -> Result<(), Notice> {
        let journal = &self.journal.clone();
        let live = || journal.live_config(seen.manifest()).ok_or_else(|| Reason::NoManifest.notice());
        // A command's step ends with the command, and any other may last for good.
        let may_wait = |step: &Step| !matches!(step.source, Source::Request { .. }) && !step.is_disturbed();
        let is_first_touch =
            matches!(action, Action::Retire(_) | Action::Install(_)) && journal.step().is_some_and(may_wait);
        let on_disk = match action {
            Action::Wait(_) | Action::Rest => Ok(()),
            Action::Record { journal, urgent } => self.record(host, journal.into(), urgent).await,
            Action::MoveClients => {
                tracing::info!("moving the API server to the detour");
                try_to(host, Effect::CloseLoopback(live()?)).await;
                Ok(())
            }
            Action::Retire(file) => {
                tracing::info!("retiring {file}");
                // A step has made its copy beforehand, and a rebuild is not held up for one.
                if let (Some(found), Some(member), Some(_)) = (seen.manifest(), &journal.member, journal.rebuild()) {
                    try_to(host, Effect::Preserve(member, found)).await;
                }
                host.perform(Effect::Retire(&file)).await
            }
            Action::Install(manifest) => {
                tracing::info!("installing {} with {}", manifest.file, manifest.config.image);
                host.perform(Effect::Install(&manifest)).await
            }
            Action::Terminate(by_force) => {
                tracing::warn!(by_force, "stopping etcd, which the kubelet has left running");
                let Some(process) = &seen.process else { return Ok(()) };
                host.perform(Effect::Signal { process, by_force }).await
            }
            Action::RestartKubelet { ends_api_server } => {
                tracing::warn!(ends_api_server, "restarting the kubelet, which does not start the pod");
                host.perform(Effect::RestartKubelet { ends_api_server }).await
            }
            Action::StopApiServer { by_force } => {
                tracing::info!(by_force, "stopping the API server, which has an old CA for etcd");
                host.perform(Effect::StopApiServer { config: live()?, by_force }).await
            }
            Action::AddName(address) => host.perform(Effect::AddName(live()?, address)).await,
            Action::UpdatePeerUrls(member, urls) => {
                tracing::info!(%member, ?urls, "updating the member list");
                let mut peers = journal.member.iter().flat_map(Member::other_voters);
                let via = match peers.find(|peer| seen.survey.peer_serves(&peer.id)) {
                    Some(peer) => At::Peer(peer, live()?),
                    None => At::Own(live()?),
                };
                return host
                    .perform(Effect::UpdatePeerUrls { via, member: &member, urls: &urls })
                    .await
                    .map_err(etcd_fault);
            }
            Action::Leave => host.perform(Effect::Leave).await,
            Action::Rebuild(to_make) => {
                let made = make_move(host, journal, to_make, seen).await;
                return made.map_err(|error| Reason::Refused(format!("{error:#}; trying again")).notice());
            }
            Action::MoveLeader(to) => {
                tracing::info!("moving leadership to {to}");
                return move_leader(host, journal, live()?, &to, seen).await.map_err(etcd_fault);
            }
            Action::Disarm => {
                tracing::info!("disarming NOSPACE");
                return host.perform(Effect::Disarm(live()?)).await.map_err(etcd_fault);
            }
            Action::Defragment => {
                tracing::info!("defragmenting");
                let (config, compact_first) = (live()?, seen.survey.alarms().contains("NOSPACE"));
                // The detour takes only new connections, and this member is not going to close the old ones.
                if seen.detour == Detour::Open {
                    try_to(host, Effect::CloseLoopback(config)).await;
                }
                host.perform(Effect::Defragment { config, compact_first }).await.map_err(etcd_fault)?;
                self.defragmenting = Some(journal.steps);
                Ok(())
            }
        };
        if let (Err(error), true) = (&on_disk, is_first_touch) {
            self.setback.note(journal.steps, format!("{error:#}"), host.now());
        }
        on_disk.map_err(|error| disk_fault(&error))
    }

    async fn record(&mut self, host: &mut impl Host, journal: Arc<Journal>, urgent: bool) -> Result<()> {
        self.is_unsaved = match host.perform(Effect::Save(&journal)).await {
            Ok(()) => false,
            Err(error) if urgent => {
                tracing::warn!("going on without the journal: {error:#}");
                true
            }
            Err(error) => return Err(error),
        };
        log_change(&self.journal, &journal);
        let [before, after] = [&self.journal, &journal].map(|it| it.rebuild().filter(|it| it.new_cluster().is_some()));
        if let Some(ended) = before.filter(|_| after.is_none()) {
            try_to(host, Effect::ClearWork(&ended.goal.config)).await;
        }
        self.port.follow(&journal);
        host.show(&self.port);
        self.journal = journal;
        Ok(())
    }

    /// Only of a process that is being replaced, and so has been asked to stop.
    pub(super) async fn close_streams(&self, host: &mut impl Host, seen: &Observation, has_retired: bool) {
        let Some(member) = &self.journal.member else { return };
        let is_stopping = seen.process.as_ref().is_some_and(|process| match self.journal.step() {
            Some(step) => {
                let is_replaced = step.claim.process.as_ref() == Some(&process.id);
                let is_touched = has_retired || matches!(step.phase, Phase::Retiring | Phase::Gating);
                step.terms.hitless && is_touched && is_replaced
            }
            None => self.journal.rebuild().is_some() && seen.manifest().is_none(),
        });
        try_to(host, Effect::CloseStreams(is_stopping.then_some(&member.good.config))).await;
    }
}

/// For an effect that nothing depends on.
pub async fn try_to(host: &mut impl Host, effect: Effect<'_>) {
    if let Err(error) = host.perform(effect).await {
        tracing::warn!("{error:#}");
    }
}

async fn move_leader(
    host: &mut impl Host,
    journal: &Journal,
    config: &MemberConfig,
    to: &MemberId,
    seen: &Observation,
) -> Result<()> {
    let member = journal.member.as_ref().context("there is no member")?;
    let to = member.roster.iter().find(|peer| peer.id == *to);
    let (own, to) = member.id().zip(to).context("the successor is no member")?;
    // A keeper that is silent would use up the others' holds.
    let answering: Vec<_> = member.other_voters().filter(|peer| seen.survey.has_heard_keeper(&peer.id)).collect();
    host.perform(Effect::MoveLeader { config, own, to, holders: journal.is_hitless().then_some(&answering) }).await
}

async fn make_move(host: &mut impl Host, journal: &Journal, to_make: Move, seen: &Observation) -> Result<()> {
    let (rebuild, member) = journal.rebuild().zip(journal.member.as_ref()).context("nothing is being rebuilt")?;
    // The leader judges whether a learner has caught up.
    let serving = member.other_voters().filter(|peer| seen.survey.peer_serves(&peer.id));
    let via = serving.max_by_key(|peer| seen.survey.peers.get(&peer.id).map(|answer| answer.is_leader));
    host.perform(Effect::Rebuild { to_make, member, config: &rebuild.goal.config, via }).await
}

fn log_change(before: &Journal, after: &Journal) {
    let [old, new] = [before, after].map(|it| it.step().map(|step| (step.number, step.phase, step.undoing())));
    match new {
        _ if new == old => {}
        Some((number, phase, None)) => tracing::info!("step {number}: {phase:?}"),
        Some((number, phase, Some(cause))) => tracing::warn!("step {number}: {phase:?}, undoing because {cause}"),
        None => tracing::info!("step {}: ended", after.steps),
    }
    let [old, new] = [before, after].map(|it| it.rebuild().map(|rebuild| (rebuild.describe(), &rebuild.stage)));
    match new {
        _ if new == old => {}
        Some((plan, stage)) => tracing::info!(step = after.steps, ?stage, "{plan}"),
        None => tracing::info!(step = after.steps, "the rebuild has ended"),
    }
}

pub fn disk_fault(error: &anyhow::Error) -> Notice {
    Reason::DiskFault(format!("{error:#}")).notice()
}

fn etcd_fault(error: anyhow::Error) -> Notice {
    Notice::new(Code::EtcdRefused, format!("{error:#}; trying again, and etcd's log says more"))
}
