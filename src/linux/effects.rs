//! What the keeper can do to a real node.

use anyhow::{Context, Result};
use rustix::process::Signal;

use super::api_server::ApiServer;
use super::builder::Builder;
use super::detour::{Detour, closing};
use super::leadership::Transfer;
use super::process::Pid;
use super::{Node, kubelet_calls, kubelet_unit, node_jobs};
use crate::etcd::connections::etcd_at;
use crate::etcd::{EtcdClient, own_client};
use crate::keeper::host::Effect;
use crate::node::data::Data;
use crate::pki;
use crate::settings::config::MemberConfig;
use crate::step::observation::Background;
use crate::step::rebuild::Move;
use crate::wire::journal::{Member, Peer};

fn client(config: &MemberConfig) -> Result<EtcdClient> {
    own_client(config).context("the member has no client URL")
}

impl Node {
    pub(super) async fn carry_out(&mut self, effect: Effect<'_>) -> Result<()> {
        match effect {
            Effect::Save(journal) => self.store.save(journal)?,
            Effect::Stage(member, step, found) => self.manifests.prepare(member, step, found)?,
            Effect::ClearStaged => self.manifests.clear_staged(),
            Effect::Preserve(member, found) => self.manifests.preserve(member, found)?,
            Effect::Install(manifest) => self.manifests.install(manifest)?,
            Effect::Retire(file) => {
                self.manifests.retire(file)?;
                self.departure.note_retirement();
            }
            Effect::Preflight { config, journal, images, may_write } => match config.zip(journal.member.as_ref()) {
                Some((config, member)) => self.preflight_pod.start(config, (journal, member), images, may_write)?,
                None => self.preflight_pod.only_hold(images, may_write)?,
            },
            Effect::ForgetPreflight => self.preflight_pod.forget(),
            Effect::Signal { process, by_force } => {
                Pid(process.id.pid).signal(if by_force { Signal::KILL } else { Signal::TERM })
            }
            Effect::RestartKubelet { ends_api_server } => {
                ends_api_server.then(ApiServer::find).flatten().inspect(|api| api.kill());
                kubelet_unit::restart();
            }
            Effect::StopApiServer { config, by_force } => {
                let old = super::trust::old_cas(config, true).into_iter().filter(|old| !old.is_etcd);
                old.for_each(|old| old.pid.signal(if by_force { Signal::KILL } else { Signal::TERM }));
            }
            Effect::AddName(config, address) => {
                pki::names::add(config, address)?;
                self.files_have_changed();
            }
            Effect::UpdatePeerUrls { via, member, urls } => {
                etcd_at(via).context("the member has no client URL")?.update_peer_urls(member, urls).await?
            }
            Effect::Reroute(routes) => super::detour::reroute::set(routes)
                .context("--peer needs nftables and NET_ADMIN; without them, use `etcd-warden recover`")?,
            Effect::MoveLeader { config, to, holders: None, .. } => self.connections.move_leader(config, to).await?,
            Effect::MoveLeader { config, own, to, holders: Some(others) } => {
                let transfer = Transfer { config, own, to, others };
                transfer.under_hold(&self.status_port, &self.connections, &mut self.failed_transfers).await?;
            }
            Effect::Disarm(config) => client(config)?.disarm_nospace().await?,
            Effect::Defragment { config, compact_first } => {
                let (etcd, room) = (client(config)?, Data::of(config).room().unwrap_or(0));
                let task = tokio::spawn(async move { etcd.defragment(compact_first, room).await });
                self.defragmentation = (Some(task), Background::Running);
            }
            Effect::Rebuild { to_make, member, config, via } => self.make_move(to_make, member, config, via).await?,
            Effect::ClearWork(config) => {
                self.builder = None;
                Data::of(config).clear_work();
            }
            Effect::OpenDetour { to, config, must_close, lasts } => {
                self.detour = Some(Detour::open(to, config, must_close, lasts).await?);
            }
            Effect::KeepDetour { to, lasts } => {
                self.detour.as_mut().context("its relay has stopped")?.keep(to, lasts).await?;
            }
            Effect::SetLaggards { before, own } => self.detour.iter().for_each(|it| it.set_laggards(before, own)),
            Effect::DrainDetour => self.detour.as_mut().map_or(Ok(()), Detour::drain)?,
            Effect::CloseLoopback(config) => {
                closing::move_clients(config).await.context("cannot move the API server's connections")?;
            }
            Effect::CloseStreams(Some(config)) => self.ending_streams.keep_up(closing::end_streams(config.clone())),
            Effect::CloseStreams(None) => self.ending_streams.end(),
            Effect::ResetKubeletCalls(true) => self.resetting_kubelet.keep_up(kubelet_calls::keep_resetting()),
            Effect::ResetKubeletCalls(false) => self.resetting_kubelet.end(),
            Effect::WarmDatabase(_) if self.warming.as_ref().is_some_and(|work| !work.is_finished()) => {}
            Effect::WarmDatabase(config) => {
                let data = Data::of(config);
                self.warming = Some(tokio::task::spawn_blocking(move || data.read_through()));
            }
            Effect::StartJob(job, keys, config) => self.job = Some(node_jobs::start(job, keys, &self.name, config)?),
            Effect::KillJob => self.job.as_mut().map_or(Ok(()), std::process::Child::kill)?,
            Effect::Leave => self.preflight_pod.stop().and_then(|()| super::uninstall(&self.manifest_dir))?,
        }
        Ok(())
    }

    async fn make_move(
        &mut self,
        to_make: Move,
        member: &Member,
        config: &MemberConfig,
        via: Option<&Peer>,
    ) -> Result<()> {
        let own = client(config)?;
        let peer = via
            .and_then(Peer::endpoint)
            .map(|endpoint| EtcdClient { endpoint, ..own.clone() })
            .context("no other member serves");
        match to_make {
            Move::Build(build) => {
                tracing::info!(image = build.image, bump = build.bump, "making the new data");
                self.builder = Some(Builder::start(&self.manifest_dir, &build, config));
            }
            Move::Swap(token) => Data::of(config).swap(token.as_deref())?,
            Move::RemoveMember(id) => {
                peer?.remove_member(&id).await?;
                tracing::info!(%id, "removed a member");
            }
            Move::LiftAlarm(id) => peer?.lift_alarms(&id).await?,
            Move::AddLearner => {
                peer?.add_learner(config.identity().peer_urls).await?;
                tracing::info!("added this node as a learner");
            }
            Move::Promote => {
                peer?.promote(member.id().context("the member has no id")?).await?;
                tracing::info!("promoted");
            }
            Move::Announce(record) => {
                own.announce(&record).await?;
                tracing::info!(cluster = %record.lineage.cluster, "recorded the restore");
            }
        }
        Ok(())
    }
}
