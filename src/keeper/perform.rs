//! Carries out the step machine's one action, and keeps the detour as it asks.

use anyhow::Result;
use futures::FutureExt;
use rustix::process::Signal;
use tokio::task::JoinHandle;

use super::api_server::ApiServer;
use super::detour::sockets;
use super::process::Pid;
use super::{Keeper, kubelet_unit};
use crate::code::{Code, Notice};
use crate::etcd::EtcdClient;
use crate::etcd::survey::own_client;
use crate::ids::MemberId;
use crate::node::data::Data;
use crate::step::Action;
use crate::step::observation::{Background, Detour, Observation};
use crate::step::reason::Reason;
use crate::wire::journal::{Journal, Peer, Phase, Work};

/// A defragmentation, which runs beside the keeper's turns.
pub struct Defrag {
    step: u32,
    task: JoinHandle<Result<()>>,
    state: Background,
}

impl Keeper {
    pub(super) async fn perform(&mut self, action: Action, seen: &Observation) -> Result<(), Notice> {
        let manifests = &self.observer.manifests;
        let on_disk = match action {
            Action::Wait(_) | Action::Rest => Ok(()),
            Action::Record { journal, urgent } => self.record(*journal, urgent),
            Action::Retire(file) => {
                tracing::info!("retiring {file}");
                // A step has made its copy beforehand, and a rebuild is not held up for one.
                let found =
                    seen.manifest().zip(self.journal.member.as_ref()).filter(|_| self.journal.rebuild().is_some());
                if let Some(Err(error)) = found.map(|(found, member)| manifests.preserve(member, found)) {
                    tracing::warn!("{error:#}");
                }
                manifests.retire(&file)
            }
            Action::Rebuild(to_make) => {
                return self
                    .make_move(to_make, seen)
                    .await
                    .map_err(|error| Reason::Refused(format!("{error:#}; trying again")).notice());
            }
            Action::Install(manifest) => {
                tracing::info!("installing {} with {}", manifest.file, manifest.config.image);
                manifests.install(&manifest)
            }
            Action::Terminate(by_force) => {
                tracing::warn!(by_force, "stopping etcd, which the kubelet has left running");
                let signal = if by_force { Signal::KILL } else { Signal::TERM };
                seen.process.iter().for_each(|process| Pid(process.id.pid).signal(signal));
                Ok(())
            }
            Action::RestartKubelet { ends_api_server } => {
                tracing::warn!(ends_api_server, "restarting the kubelet, which does not start the pod");
                ends_api_server.then(ApiServer::find).flatten().inspect(|api| api.kill());
                kubelet_unit::restart();
                Ok(())
            }
            Action::Leave => self.observer.preflight_pod.stop().and_then(|()| super::uninstall(&self.manifest_dir)),
            Action::MoveLeader(to) => {
                tracing::info!("moving leadership to {to}");
                return self.etcd(seen)?.move_leader(&to).await.map_err(|error| etcd_fault(&error));
            }
            Action::Disarm => {
                tracing::info!("disarming NOSPACE");
                return self.etcd(seen)?.disarm_nospace().await.map_err(|error| etcd_fault(&error));
            }
            Action::Defragment => {
                tracing::info!("defragmenting");
                let (etcd, is_full) = (self.etcd(seen)?, seen.survey.alarms().contains("NOSPACE"));
                let room =
                    self.journal.live_config(seen.manifest()).and_then(|config| Data::of(config).room()).unwrap_or(0);
                // The detour takes only new connections, and this member is not going to close the old ones.
                if let Some(Err(error)) =
                    (seen.detour == Detour::Open).then(|| sockets::close_loopback(&self.ports("listen-client-urls")))
                {
                    tracing::warn!("cannot move the API server's connections: {error}");
                }
                let task = tokio::spawn(async move { etcd.defragment(is_full, room).await });
                self.defrag = Some(Defrag { step: self.journal.steps, task, state: Background::Running });
                Ok(())
            }
        };
        on_disk.map_err(|error| disk_fault(&error))
    }

    fn record(&mut self, journal: Journal, urgent: bool) -> Result<()> {
        let saved = self.store.save(&journal);
        self.is_unsaved = match saved {
            Ok(()) => false,
            Err(error) if urgent => {
                tracing::warn!("going on without the journal: {error:#}");
                true
            }
            Err(error) => return Err(error),
        };
        let phase =
            |journal: &Journal| journal.step().map(|step| (step.number, step.phase, step.undoing().map(str::to_owned)));
        match phase(&journal).filter(|_| phase(&journal) != phase(&self.journal)) {
            Some((number, phase, None)) => tracing::info!("step {number}: {phase:?}"),
            Some((number, phase, Some(cause))) => tracing::warn!("step {number}: {phase:?}, undoing because {cause}"),
            None if journal.step().is_none() && self.journal.step().is_some() => {
                tracing::info!("step {}: ended", journal.steps)
            }
            None => {}
        }
        let stage = |journal: &Journal| journal.rebuild().map(|it| (it.describe(), it.stage.clone()));
        match stage(&journal) {
            same if same == stage(&self.journal) => {}
            Some((plan, stage)) => tracing::info!(step = journal.steps, ?stage, "{plan}"),
            None => tracing::info!(step = journal.steps, "the rebuild has ended"),
        }
        if let Some(ended) = self.journal.rebuild().filter(|it| {
            it.new_cluster().is_some() && journal.rebuild().is_none_or(|next| next.new_cluster().is_none())
        }) {
            self.observer.builder = None;
            Data::of(&ended.goal.config).clear_work();
        }
        self.observer.status_port.follow(&journal);
        self.journal = journal;
        Ok(())
    }

    fn etcd(&self, seen: &Observation) -> Result<EtcdClient, Notice> {
        let etcd = self.journal.live_config(seen.manifest()).and_then(own_client);
        etcd.ok_or_else(|| etcd_fault(&anyhow::anyhow!("the member has no client URL")))
    }

    pub(super) fn defrag_state(&mut self) -> Background {
        let Some(defrag) = self.defrag.as_mut().filter(|defrag| defrag.step == self.journal.steps) else {
            return Background::NotStarted;
        };
        if defrag.state == Background::Running
            && let Some(joined) = (&mut defrag.task).now_or_never()
        {
            let result = joined.map_err(anyhow::Error::from).flatten();
            defrag.state = Background::Finished(result.map_err(|error| format!("{error:#}")));
        }
        defrag.state.clone()
    }

    pub(super) async fn steer(&mut self, peers: &[MemberId], seen: &Observation) -> bool {
        let roster = self.journal.member.iter().flat_map(|member| &member.roster);
        let peers: Vec<_> = roster.filter(|peer| peers.contains(&peer.id)).filter_map(Peer::endpoint).collect();
        let good = self.journal.member.as_ref().map(|member| &member.good.config);
        let is_probed_apart = |config: &_| own_client(config).is_some_and(|etcd| etcd.endpoint.is_routable());
        // The detour is vetted with the settings that are known to work, unless the new ones rule it out.
        let config = self.journal.live_config(seen.manifest()).filter(|live| !is_probed_apart(live)).or(good);
        // A member that is being defragmented closes no connection, so the detour alone would move none.
        let must_close = self.journal.step().is_some_and(|step| step.work == Work::Defragment);
        self.detour.steer(&peers, config, must_close).await
    }

    fn ports(&self, flag: &str) -> Vec<u16> {
        self.journal.member.iter().flat_map(|member| member.good.config.endpoints(flag)).map(|url| url.port).collect()
    }

    /// Only of a process that is being replaced, and so has been asked to stop.
    pub(super) fn close_streams(&mut self, seen: &Observation) {
        let Some(process) = &seen.process else { return };
        let is_stopping = match self.journal.step() {
            Some(step) => {
                let is_replaced = step.claim.process.as_ref() == Some(&process.id);
                step.terms.hitless && matches!(step.phase, Phase::Retiring | Phase::Gating) && is_replaced
            }
            None => self.journal.rebuild().is_some() && seen.manifest().is_none(),
        };
        // etcd closes its peer listener last, once raft has stopped, and then waits a second for those streams too.
        let ports = [self.ports("listen-client-urls"), self.ports("listen-peer-urls")].concat();
        if let Some(Err(error)) = is_stopping.then(|| self.closer.close_drained(&ports)) {
            tracing::debug!("cannot close etcd's streams: {error}");
        }
    }
}

pub fn disk_fault(error: &anyhow::Error) -> Notice {
    Reason::DiskFault(format!("{error:#}")).notice()
}

fn etcd_fault(error: &anyhow::Error) -> Notice {
    Notice { reason: Code::EtcdRefused, message: format!("{error:#}; trying again, and etcd's log says more") }
}
