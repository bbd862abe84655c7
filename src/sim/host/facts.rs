//! What a keeper can see of the ground truth.

use std::cell::Ref;
use std::collections::BTreeMap;

use anyhow::Result;
use futures::FutureExt;

use super::etcd::{TIMES_OUT, address};
use super::keeper::Node;
use crate::api::trust::Trust;
use crate::ids::{Millis, NodeName, Stamp};
use crate::keeper::host::{Disk, Facts, Household, JobState};
use crate::keeper::port::Probes;
use crate::keeper::survey;
use crate::settings::config::MemberConfig;
use crate::settings::relocation::Relocation;
use crate::settings::resolve::resolve;
use crate::settings::spec::Spec;
use crate::sim::network::Addresses;
use crate::sim::pod::{FLAW_FLAG, Flaw, Pod};
use crate::sim::site::{Machine, Rule, State};
use crate::sim::world::World;
use crate::step::observation::{ApiServer, Background, Clients, Exit, Process};
use crate::step::preflight::Findings;
use crate::step::relocate::Place;
use crate::wire::journal::{ManifestFile, Member, Peer, Phase, ProcessId, Reading, Step};
use crate::wire::messages::News;

const KEEPER_TIMES_OUT: Millis = 500;

impl Node<'_> {
    fn machine(&self) -> Ref<'_, Machine> {
        Ref::map(self.handle.world(), |world| &world.site.machines[self.node])
    }

    /// A machine that is up says at once that no keeper listens.
    async fn ask_port<T>(&self, peer: &Peer, question: impl FnOnce(&World, usize) -> Option<T>) -> Option<T> {
        let at = address(peer).filter(|at| self.handle.world().site.reaches(self.node, *at));
        let answer = at.map(|at| question(&self.handle.world(), at));
        self.reply(answer, KEEPER_TIMES_OUT).await?
    }

    async fn is_api_ready(&self) -> bool {
        let is_ready = self.handle.world().site.is_api_ready(self.node);
        self.reply(is_ready.then_some(()), TIMES_OUT).await.is_some()
    }

    fn has_preflight_answered(&self) -> bool {
        let world = self.handle.world();
        let (pod, probes) = (&world.keepers[self.node].preflight_pod, probes(&world, self.node));
        pod.as_ref().zip(probes.0).is_some_and(|((_, answers_at), (_, last_probe))| *answers_at <= last_probe)
    }
}

fn probes(world: &World, node: usize) -> Probes {
    let (machine, started) =
        (&world.site.machines[node], world.keepers[node].process.as_ref().map_or(0, |it| it.started));
    Probes(Some((machine.syncing_since.max(started), machine.syncing_until.unwrap_or(world.clock.now))))
}

fn listed(pod: &Pod) -> ManifestFile {
    ManifestFile {
        file: pod.file.clone(),
        text: pod.text.clone(),
        image: (!pod.is_service()).then(|| pod.config.image.clone()),
    }
}

impl Facts for Node<'_> {
    fn boot(&self) -> String {
        self.machine().boots.to_string()
    }

    fn manifests(&mut self, _: Option<&str>) -> Result<Vec<ManifestFile>> {
        let mut manifests: Vec<_> =
            self.machine().files().filter(|pod| !pod.is_service()).map(|pod| listed(pod)).collect();
        manifests.sort_by(|a, b| a.file.cmp(&b.file));
        Ok(manifests)
    }

    fn unit(&self, path: &str) -> Option<ManifestFile> {
        self.machine().files().find(|pod| pod.file == path).map(|pod| listed(pod))
    }

    fn find_unit(&self) -> Option<Result<ManifestFile, String>> {
        let machine = self.machine();
        machine.files().find(|pod| pod.is_service() && machine.process.is_some()).map(|pod| Ok(listed(pod)))
    }

    async fn read(&mut self, file: &str) -> Result<Reading, String> {
        let world = self.handle.world();
        let machine = &world.site.machines[self.node];
        let pod = machine.files().find(|pod| pod.file == file).ok_or("the file has gone")?;
        if pod.is_service() && machine.answering().is_none() {
            return Err("the etcd on the host does not say its version; check that it serves".into());
        }
        self.read.take_if(|(same, _)| same != pod);
        let reading = self.read.get_or_insert_with(|| (pod.clone(), read(pod, &machine.name))).1.clone()?;
        let runs = machine.process.as_ref().is_some_and(|process| process.pod == *pod);
        Ok(Reading { runs, age: world.clock.now - machine.written_at, ..reading })
    }

    fn lost_address(&self, config: &MemberConfig) -> Option<String> {
        self.handle.world().site.has_moves.then_some(())?;
        let mut listeners = config.listeners().filter(|url| url.is_routable()).filter_map(|url| url.ip());
        listeners.find(|address| !self.machine().addresses.held.contains(address)).map(|address| address.to_string())
    }

    fn place(&self, _: &MemberConfig, Relocation { from, to, .. }: Relocation) -> Place {
        let Addresses { held, names, .. } = &self.machine().addresses;
        let fault = (!held.contains(&to)).then(|| format!("the node does not have the address {to}; add it first"));
        Place { fault, has_old_address: from != to && held.contains(&from), lacks_name: !names.contains(&to) }
    }

    fn trust(&mut self, _: &Member, _: bool) -> Option<Trust> {
        Some(self.machine().trust())
    }

    fn disk(&self, _: &MemberConfig) -> Disk {
        Disk { has_data: self.machine().has_data(), room: None, db_size: self.machine().db_size, missing_file: None }
    }

    fn disk_fault(&self, _: &MemberConfig) -> Option<String> {
        self.machine().is_disk_full.then(|| "the disk is full".into())
    }

    fn is_swapped(&self, _: &MemberConfig, token: Option<&str>) -> bool {
        self.handle.world().is_swapped(self.node, token)
    }

    fn process(&mut self, _: &MemberConfig) -> Option<Process> {
        self.machine().process.as_ref().map(|process| Process {
            id: ProcessId { boot: self.boot(), pid: 100, started: process.started },
            stamp: process.pod.stamp.clone(),
            work: if matches!(process.state, State::Loading { .. }) { self.handle.now() - process.started } else { 0 },
        })
    }

    fn is_kubeadm_running(&self) -> bool {
        self.machine().is_kubeadm_running
    }

    fn is_waiter_running(&self) -> bool {
        self.handle.world().site.is_syncing(self.node)
    }

    fn probes(&self) -> Probes {
        probes(&self.handle.world(), self.node)
    }

    fn starts(&mut self, _: &str) -> (u32, Option<String>) {
        (self.machine().kubelet.starts, self.machine().last_error.map(Into::into))
    }

    async fn last_words(&mut self) -> Option<String> {
        self.machine().last_error.map(Into::into)
    }

    fn pod_lingers(&mut self, _: bool) -> bool {
        self.machine().kubelet.has_stale_pod(self.machine().manifest.as_ref())
    }

    async fn last_exit(&mut self, _: Option<&str>, _: Option<Option<&Stamp>>, _: bool) -> Result<Option<Exit>> {
        Ok(self.machine().kubelet.exit.clone())
    }

    async fn ask_keeper(&self, peer: &Peer) -> Option<bool> {
        self.ask_port(peer, |world, at| {
            let (port, has_kubeadm) =
                (&world.keepers[at].process.as_ref()?.port, world.site.machines[at].is_kubeadm_running);
            Some(port.holds_back_peers(probes(world, at), world.clock.now, has_kubeadm))
        })
        .await
    }

    async fn ask_for_news(&self, peer: &Peer) -> Option<News> {
        self.ask_port(peer, |world, at| Some(world.keepers[at].process.as_ref()?.port.news.clone())).await
    }

    async fn api_server(&self, asks: bool) -> ApiServer {
        if asks && self.is_api_ready().await { ApiServer::Ready } else { ApiServer::Unready }
    }

    async fn is_api_ready_on(&self, _: &MemberConfig) -> bool {
        self.is_api_ready().await
    }

    async fn is_live(&self, _: &MemberConfig) -> Option<bool> {
        Some(self.machine().answering().is_some())
    }

    async fn try_as_client(&self, _: &Member, step: &Step, _: &MemberConfig) -> Clients {
        let is_usable = self.machine().answering().is_some_and(|pod| pod.flaw != Some(Flaw::Unusable));
        let unreached = (!is_usable).then(|| "https://127.0.0.1:2379".to_owned()).into_iter().collect();
        Clients { unreached, large_write: (step.phase == Phase::Gating).then_some(Ok(())) }
    }

    async fn findings(&mut self, config: &MemberConfig, _: &Member, _: bool, is_syncing: bool) -> Option<Findings> {
        let etcd = self.has_preflight_answered().then(|| try_flags(config));
        (etcd.is_some() || is_syncing).then(|| Findings {
            etcd,
            has_etcdctl: true,
            taken_port: self.lost_address(config).map(|address| (address, "the node has no such address".into())),
            db_size: self.machine().db_size,
            auth_enabled: Some(false),
            v2_data: Some(Ok(Default::default())),
            data: Some(crate::step::preflight::DataVerdict::Serves),
            ..Findings::default()
        })
    }

    fn holds_image(&self, _: &str) -> bool {
        self.has_preflight_answered()
    }

    fn can_restore(&self) -> BTreeMap<String, bool> {
        BTreeMap::new()
    }

    fn tools(&mut self, token: &str, _: &MemberConfig) -> (Background, bool) {
        (self.handle.world.borrow_mut().tools(self.node, token), true)
    }

    fn defragmentation(&mut self) -> Background {
        self.machine().defragments_until.map_or(Background::Finished(Ok(())), |_| Background::Running)
    }

    fn job(&mut self) -> JobState {
        self.handle.change().job(self.node)
    }

    fn is_relaying(&mut self) -> bool {
        let now = self.handle.now();
        if self.own_mut().drained_at.take_if(|time| *time <= now).is_some() {
            self.handle.change().set_detour(self.node, None);
        }
        matches!(self.machine().detour, Some(Rule::To(_)))
    }

    /// The model has no watches.
    fn has_laggards(&self) -> bool {
        false
    }

    fn household(&self, _: Option<&Process>) -> Household {
        let (journal, latency) = (self.own().port.journal.clone(), self.latency.take());
        let second_cluster = survey::second_cluster(self, &journal).now_or_never().flatten();
        self.latency.set(latency);
        Household { second_cluster, ..Household::default() }
    }
}

/// `etcd FLAGS --version`.
fn try_flags(config: &MemberConfig) -> Result<String, String> {
    if Flaw::named(config.flag(FLAW_FLAG)) == Some(Flaw::FailsPreflight) {
        return Err(format!("invalid value for flag -{FLAW_FLAG}"));
    }
    config.version().map(|version| format!("etcd Version: {version}")).ok_or_else(|| "no such file".into())
}

fn read(pod: &Pod, node: &NodeName) -> Result<Reading, String> {
    let path = if pod.is_service() { pod.file.clone() } else { format!("/etc/kubernetes/manifests/{}", pod.file) };
    let base = pod.base(node);
    let config = resolve(&Spec::default(), node, Some(&base)).map_err(|invalid| invalid.to_string())?;
    Ok(Reading { path, base, notes: Vec::new(), config, runs: false, age: 0 })
}
