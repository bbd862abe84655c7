//! What the keeper can find out about a real node.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use futures::FutureExt;
use k8s_openapi::jiff::Timestamp;

use super::api_server::{ApiServer, EtcdAccess};
use super::builder::Builder;
use super::exits::Subject;
use super::process::{self, Pid};
use super::trust::OldCa;
use super::{Node, clients, findings, node_jobs, reading};
use crate::api::trust::Trust;
use crate::etcd::{ANSWER_WITHIN, http, tls};
use crate::ids::Stamp;
use crate::keeper::host::{Disk, Facts, Household, JobState};
use crate::keeper::port::Probes;
use crate::node::data::Data;
use crate::settings::config::MemberConfig;
use crate::settings::relocation::Relocation;
use crate::step::observation::{self, Background, Clients, Exit, Process};
use crate::step::preflight::Findings;
use crate::step::relocate::Place;
use crate::wire::journal::{ManifestFile, Member, Peer, Reading, Step};
use crate::wire::messages::News;

impl Facts for Node {
    fn boot(&self) -> String {
        self.boot.clone()
    }

    fn manifests(&mut self, good_file: Option<&str>) -> Result<Vec<ManifestFile>> {
        self.manifests.read(good_file)
    }

    fn unit(&self, path: &str) -> Option<ManifestFile> {
        reading::unit_as_manifest(path)
    }

    fn find_unit(&self) -> Option<Result<ManifestFile, String>> {
        reading::find_unit()
    }

    async fn read(&mut self, file: &str) -> Result<Reading, String> {
        reading::read(&self.name, &self.manifests.path(file), self.manifests.written_at(file)).await
    }

    fn lost_address(&self, config: &MemberConfig) -> Option<String> {
        findings::lost_address(config)
    }

    fn place(&self, config: &MemberConfig, relocation: Relocation) -> Place {
        super::address::place(config, relocation)
    }

    fn trust(&mut self, member: &Member, is_urgent: bool) -> Option<Trust> {
        self.lookout.trust(member, is_urgent)
    }

    fn disk(&self, config: &MemberConfig) -> Disk {
        let (data, missing_file) = (Data::of(config), findings::missing_file(config));
        Disk { has_data: data.has_log(), room: data.room(), db_size: data.db_size(), missing_file }
    }

    fn disk_fault(&self, config: &MemberConfig) -> Option<String> {
        Data::of(config).fault()
    }

    fn is_swapped(&self, config: &MemberConfig, token: Option<&str>) -> bool {
        Data::of(config).is_swapped(token)
    }

    fn process(&mut self, config: &MemberConfig) -> Option<Process> {
        self.tracker.find(&config.host_path_of("data-dir").unwrap_or_default(), &self.boot)
    }

    fn is_kubeadm_running(&self) -> bool {
        process::is_kubeadm_running()
    }

    fn is_waiter_running(&self) -> bool {
        process::named("etcd-warden")
            .into_iter()
            .map(Pid::command)
            .any(|it| it.get(1).is_some_and(|verb| verb == "wait"))
    }

    fn probes(&self) -> Probes {
        self.status_port.probes()
    }

    fn starts(&mut self, file: &str) -> (u32, Option<String>) {
        let Some(written) = self.manifests.written_at(file) else { return (0, None) };
        (self.starts.count(&self.name, written.max(self.booted_at)), self.starts.last_error())
    }

    async fn last_words(&mut self) -> Option<String> {
        self.starts.last_words().await
    }

    fn pod_lingers(&mut self, is_retiring: bool) -> bool {
        self.departure.lingers(&self.name, self.last_pod_uid.as_deref().filter(|_| is_retiring))
    }

    async fn last_exit(
        &mut self,
        file: Option<&str>,
        stamp: Option<Option<&Stamp>>,
        has_gone: bool,
    ) -> Result<Option<Exit>> {
        let written = file.and_then(|file| self.manifests.written_at(file));
        let subject = written.map(|written| Subject { written, booted: self.booted_at, stamp });
        let exit = self.exits.last(&self.name, subject, has_gone).await;
        ensure!(!self.exits.is_runtime_stuck, "the container runtime does not answer");
        Ok(exit)
    }

    async fn ask_keeper(&self, peer: &Peer) -> Option<bool> {
        Some(self.status_port.ask(peer, "/step").await? == "busy")
    }

    async fn ask_for_news(&self, peer: &Peer) -> Option<News> {
        serde_json::from_str(&self.status_port.ask(peer, "/news").await?).ok()
    }

    async fn api_server(&self, asks: bool) -> observation::ApiServer {
        use observation::ApiServer::{Absent, Down, Ready, Unready};
        match ApiServer::find() {
            Some(api) if asks => {
                api.readiness().await.map_or(Absent, |is_ready| if is_ready { Ready } else { Unready })
            }
            Some(_) => Unready,
            None if self.manifests.api_server().is_some() => Down,
            None => Absent,
        }
    }

    async fn is_api_ready_on(&self, config: &MemberConfig) -> bool {
        let Some(api) = ApiServer::find() else { return false };
        api.is_ready_on(config).await
    }

    /// Asks what the kubelet's liveness probe asks.
    async fn is_live(&self, config: &MemberConfig) -> Option<bool> {
        Some(match config.liveness_probe()? {
            (url, Some(path)) => http::get(&url, path, tls::unverified, ANSWER_WITHIN).await.is_ok_and(|it| it.0 < 400),
            (url, None) => matches!(tokio::time::timeout(ANSWER_WITHIN, http::dial(&url)).await, Ok(Ok(_))),
        })
    }

    async fn try_as_client(&self, member: &Member, step: &Step, live: &MemberConfig) -> Clients {
        clients::try_member(member, step, live, EtcdAccess::find(self.manifests.api_server())).await
    }

    async fn findings(
        &mut self,
        config: &MemberConfig,
        member: &Member,
        is_disturbed: bool,
        is_syncing: bool,
    ) -> Option<Findings> {
        self.preflight_pod.findings(config, member, is_disturbed, is_syncing).await
    }

    fn holds_image(&self, image: &str) -> bool {
        self.preflight_pod.holds(image)
    }

    fn can_restore(&self) -> BTreeMap<String, bool> {
        self.preflight_pod.can_restore()
    }

    fn tools(&mut self, token: &str, config: &MemberConfig) -> (Background, bool) {
        Builder::look(self.builder.as_ref(), token, config)
    }

    fn defragmentation(&mut self) -> Background {
        if let Some(joined) = self.defragmentation.0.as_mut().and_then(FutureExt::now_or_never) {
            let result = joined.map_err(anyhow::Error::from).flatten();
            self.defragmentation = (None, Background::Finished(result.map_err(|error| format!("{error:#}"))));
        }
        self.defragmentation.1.clone()
    }

    fn job(&mut self) -> JobState {
        self.job.as_mut().map_or(JobState::Running(None), node_jobs::look)
    }

    fn is_relaying(&mut self) -> bool {
        self.detour.take_if(|detour| detour.has_ended());
        self.detour.is_some()
    }

    fn has_laggards(&self) -> bool {
        self.detour.as_ref().is_some_and(super::Detour::has_laggards)
    }

    fn household(&self, process: Option<&Process>) -> Household {
        let old_cas = &self.housekeeping.old_cas;
        let own = old_cas.iter().find(|old| process.is_some_and(|process| process.id.pid == old.pid.0));
        Household {
            old_ca: own.map(|old| old.warning(Timestamp::now().as_second())),
            wrong_ca: own.and_then(|_| old_cas.iter().find_map(OldCa::fault)),
            second_cluster: self.housekeeping.second_cluster.clone(),
            is_listing: self.housekeeping.is_listing(),
        }
    }
}
