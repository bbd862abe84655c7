//! Looks at the node, and asks only what the present phase needs.

use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;

use super::api_server::{ApiServer, EtcdAccess};
use super::builder::Builder;
use super::clients::Trier;
use super::exits::{Exits, Subject};
use super::kubelet::{Departure, Starts};
use super::manifests::Manifests;
use super::preflight_pod::PreflightPod;
use super::process::{self, Pid, Tracker};
use super::status_port::StatusPort;
use super::trust::OldCa;
use super::{findings, reading};
use crate::code::{Code, Notice};
use crate::etcd::survey::{self, Questions, Surveyor};
use crate::etcd::{ANSWER_WITHIN, http, tls};
use crate::ids::NodeName;
use crate::node::data::Data;
use crate::settings::config::{MemberConfig, is_unit};
use crate::step::observation::{self, Detour, Observation};
use crate::step::{self, Inbox};
use crate::wire::journal::{Journal, Member, Phase, ProcessId, Work};
use crate::wire::messages::Command;
use crate::wire::rebuild::{Rebuild, Stage};

/// An etcd that still runs this long after its manifest has gone may not be stopping at all.
const STOPS_WITHIN: Duration = Duration::from_secs(5);

pub struct Observer {
    pub node: NodeName,
    pub manifests: Manifests,
    pub preflight_pod: PreflightPod,
    pub status_port: StatusPort,
    pub builder: Option<Builder>,
    began: Instant,
    boot: String,
    booted_at: SystemTime,
    tracker: Tracker,
    surveyor: Surveyor,
    starts: Starts,
    departure: Departure,
    last_pod_uid: Option<String>,
    exits: Exits,
    /// The last exit whose log has been read to its end.
    heard_exit: Option<String>,
    trier: Trier,
    retiring_since: Option<Instant>,
    /// The process of a member on probation, whose exit calls for a turn at once.
    pub watched: Option<Pid>,
    /// The last step for which every member was dialled afresh.
    dialled_for: u32,
    /// The legacy process that the base is known to match.
    read_from: Option<ProcessId>,
}

impl Observer {
    pub fn new(node: NodeName, manifests: Manifests, preflight_pod: PreflightPod, status_port: StatusPort) -> Self {
        Self {
            node,
            manifests,
            preflight_pod,
            status_port,
            builder: None,
            began: Instant::now(),
            boot: process::boot(),
            booted_at: process::booted_at().unwrap_or(SystemTime::UNIX_EPOCH),
            tracker: Tracker::default(),
            surveyor: Surveyor::default(),
            starts: Starts::default(),
            departure: Departure::default(),
            last_pod_uid: None,
            exits: Exits::default(),
            heard_exit: None,
            trier: Trier::default(),
            retiring_since: None,
            watched: None,
            dialled_for: 0,
            read_from: None,
        }
    }

    pub async fn observe(&mut self, journal: &Journal, inbox: &Inbox, detour: Detour) -> Result<Observation> {
        let date = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        let mut seen = Observation { boot: self.boot.clone(), date, detour, ..Observation::default() };
        self.list_manifests(journal, &mut seen)?;
        if let Some(found) =
            seen.manifest().filter(|_| journal.rebuild().is_none() && step::needs_reading(journal, &seen.manifests))
        {
            let (path, written) = (self.manifests.path(&found.file), self.manifests.written_at(&found.file));
            seen.reading = Some(reading::read(&self.node, &path, written).await);
        }
        if let Some(member) = &journal.member {
            if let Some(found) = seen.manifest().filter(|_| step::moved::is_edited(journal, &seen)) {
                let (path, written) = (self.manifests.path(&found.file), self.manifests.written_at(&found.file));
                seen.edit = match &seen.reading {
                    Some(reading) => reading.clone().ok(),
                    None => reading::read(&self.node, &path, written).await.ok(),
                };
                let keeps_it = |address: &String| {
                    seen.edit
                        .as_ref()
                        .is_some_and(|edit| findings::lost_address(&edit.config).as_ref() == Some(address))
                };
                seen.kubeadm_running = process::is_kubeadm_running();
                seen.lost_address = findings::lost_address(&member.good.config).filter(|address| !keeps_it(address));
            }
            match journal.rebuild() {
                Some(rebuild) => self.look_at_rebuild(rebuild, &mut seen).await,
                None => self.try_settings(journal, inbox, member, &mut seen).await,
            }
            self.look_at_step(journal, member, &mut seen);
            // Last, so that the answers are fresh when the decision is made.
            let refusing =
                async { if may_create(journal, inbox) { survey::refusing(member).await } else { Default::default() } };
            let is_enrolling = journal.rebuild().is_some_and(|rebuild| rebuild.stage == Stage::Enrolling);
            let alive = async { if is_enrolling { survey::alive_learners(member).await } else { Default::default() } };
            ((), seen.survey.refusing, seen.survey.alive) =
                tokio::join!(self.ask_around(journal, inbox, member, &mut seen), refusing, alive);
            self.look_for_exit(journal, member, &mut seen).await;
            self.preflight_pod.inspector.follow_memory(seen.process.as_ref());
            self.try_as_client(journal, member, &mut seen).await;
            self.follow_legacy(journal, member, &mut seen).await;
            let before = std::mem::take(&mut seen.manifests);
            self.list_manifests(journal, &mut seen)?;
            if seen.manifests != before {
                (seen.reading, seen.exit) = (None, None);
                // An edit that has come meanwhile must be read before anything may replace it.
                if step::moved::is_edited(journal, &seen) {
                    return Box::pin(self.observe(journal, inbox, seen.detour)).await;
                }
            }
        }
        seen.kubelet_syncing = self.status_port.is_kubelet_syncing() && !self.exits.is_runtime_stuck;
        seen.now = self.began.elapsed().as_millis() as u64;
        Ok(seen)
    }

    pub fn hang_up(&mut self) {
        self.surveyor.hang_up();
    }

    /// The member may well be serving its open connections, so this must keep it from being taken for broken.
    pub fn certificate_problem(&self, old_ca: Option<&OldCa>) -> Option<Notice> {
        let fault = self.surveyor.certificate_fault.as_ref()?;
        let now = k8s_openapi::jiff::Timestamp::now().as_second();
        let remedy = old_ca.map_or_else(|| "renew etcd's certificates".into(), |old| old.warning(now));
        let message = format!("no new connection to the member can be made ({fault}); {remedy}");
        Some(Notice { reason: Code::CertificateRefused, message })
    }

    /// Reads a legacy member again once for each of its processes, and looks for the waiter beside it.
    async fn follow_legacy(&mut self, journal: &Journal, member: &Member, seen: &mut Observation) {
        let is_waiter = |pid: &Pid| pid.command().get(1).is_some_and(|verb| verb == "wait");
        seen.standby_waits = seen.standby_installed && process::named("etcd-warden").iter().any(is_waiter);
        let process = seen.process.as_ref().filter(|process| process.stamp.is_none() && member.serves(seen));
        let unread = process.map(|process| process.id.clone()).filter(|id| Some(id) != self.read_from.as_ref());
        if let ([found], Some(process), None, true) =
            (&seen.manifests[..], unread, &seen.reading, step::follows_process(journal))
        {
            let (path, written) = (self.manifests.path(&found.file), self.manifests.written_at(&found.file));
            match reading::read(&self.node, &path, written).await {
                Ok(reading) if reading.base == member.base => self.read_from = Some(process),
                news => seen.reading = Some(news),
            }
        }
    }

    fn list_manifests(&mut self, journal: &Journal, seen: &mut Observation) -> Result<()> {
        seen.manifests = self.manifests.read(journal.member.as_ref().map(|member| member.good.file.as_str()))?;
        let Some(member) = &journal.member else {
            match seen.manifests.is_empty().then(reading::find_unit).flatten() {
                Some(Ok(unit)) => seen.manifests.push(unit),
                Some(Err(why)) => seen.reading = Some(Err(why)),
                None => {}
            }
            return Ok(());
        };
        if is_unit(&member.original.file) {
            seen.manifests.splice(..0, reading::unit_as_manifest(&member.original.file));
        }
        step::handoff::set_apart(member, seen);
        Ok(())
    }

    async fn try_settings(&mut self, journal: &Journal, inbox: &Inbox, member: &Member, seen: &mut Observation) {
        let good = &member.good.config;
        let old_image = match journal.step().filter(|step| step.is_disturbed()) {
            Some(step) => step.fallback.config.image.clone(),
            None => seen.manifest().and_then(|manifest| manifest.image.clone()).unwrap_or_else(|| good.image.clone()),
        };
        let on_probation = step::preflight::image_to_hold(member, seen.date).filter(|_| !inbox.leave);
        let kubelet_syncing = self.status_port.is_kubelet_syncing();
        match step::preflight::wanted(journal, inbox) {
            Some(config) => {
                let images: Vec<_> = [&old_image].into_iter().chain(on_probation).collect();
                seen.preflight =
                    Some(self.preflight_pod.run(config, (journal, member), &images, kubelet_syncing).await);
            }
            None => {
                let untried = step::restore_tools::untried(member).filter(|_| !inbox.leave && journal.step().is_none());
                let images: Vec<_> = on_probation.into_iter().chain(untried).collect();
                self.preflight_pod
                    .only_hold(&images, kubelet_syncing)
                    .unwrap_or_else(|error| tracing::warn!("{error:#}"))
            }
        }
        seen.can_restore = self.preflight_pod.can_restore();
        seen.old_image_held = self.preflight_pod.holds(&old_image);
    }

    fn look_at_step(&mut self, journal: &Journal, member: &Member, seen: &mut Observation) {
        let good = &member.good.config;
        seen.has_data = Data::of(good).has_log();
        (seen.room, seen.db_size) = (Data::of(good).room(), Data::of(good).db_size());
        seen.missing_file = findings::missing_file(good);
        let Some(step) = journal.step() else { return self.manifests.clear_staged() };

        if step.moves_manifest() {
            let unprepared = self.manifests.prepare(member, step, seen.manifest()).err();
            seen.disk_fault = unprepared.map(|error| format!("{error:#}")).or_else(|| Data::of(good).fault());
        }
        match step.phase {
            Phase::Waiting | Phase::Claimed => seen.kubeadm_running = process::is_kubeadm_running(),
            Phase::Retiring => seen.pod_lingers = self.departure.lingers(&self.node, self.last_pod_uid.as_deref()),
            Phase::Gating => self.count_starts(seen),
        }
    }

    fn count_starts(&mut self, seen: &mut Observation) {
        if let Some(written) = seen.manifest().and_then(|manifest| self.manifests.written_at(&manifest.file)) {
            seen.starts = self.starts.count(&self.node, written.max(self.booted_at));
            seen.last_error = self.starts.last_error();
        }
    }

    async fn look_for_exit(&mut self, journal: &Journal, member: &Member, seen: &mut Observation) {
        let has_gone = self.exits.follow(seen.process.as_ref(), self.booted_at);
        let probation = member.on_probation(seen.date);
        self.watched = seen.process.as_ref().filter(|_| probation.is_some()).map(|process| Pid(process.id.pid));
        if journal.rebuild().is_some()
            || journal.step().is_none() && probation.is_none() && seen.reading.is_none() && seen.edit.is_none()
        {
            self.exits.is_runtime_stuck = false;
            return;
        }
        let ours = journal
            .step()
            .into_iter()
            .filter_map(|step| step.goal())
            .chain([&member.good])
            .find(|it| it.is(seen.manifest()));
        let written = seen.manifest().and_then(|manifest| self.manifests.written_at(&manifest.file));
        let stamp = ours.map(|manifest| manifest.stamp.as_ref());
        let subject = written.map(|written| Subject { written, booted: self.booted_at, stamp });
        seen.exit = self.exits.last(&self.node, subject, has_gone).await;

        let is_gating = journal.step().is_some_and(|step| step.phase == Phase::Gating);
        if is_gating && seen.process.is_none() && seen.exit.is_none() {
            seen.pod_lingers = self.departure.lingers(&self.node, None);
        }
        let is_news = seen.exit.as_ref().zip(probation).is_some_and(|(exit, it)| it.judged.as_ref() != Some(&exit.id));
        if is_news && !journal.is_disturbed() {
            self.count_starts(seen);
            seen.disk_fault = seen.disk_fault.take().or_else(|| Data::of(&member.good.config).fault());
        }
        // The log was read before the process was looked for, so the line with which etcd exited may have come since.
        let is_killed = seen.exit.as_ref().is_some_and(|exit| exit.is_out_of_memory);
        let exit = seen.exit.as_ref().map(|exit| exit.id.clone());
        let is_unheard = exit.is_some() && std::mem::replace(&mut self.heard_exit, exit.clone()) != exit;
        // The process may have come and gone since, without ever being seen.
        if is_gating && is_unheard {
            self.count_starts(seen);
        }
        if (is_gating || is_news) && seen.starts > 0 && (has_gone || is_unheard) && !is_killed {
            seen.last_error = self.starts.last_words().await;
        }
    }

    async fn try_as_client(&mut self, journal: &Journal, member: &Member, seen: &mut Observation) {
        let (Some(step), Some(process)) = (journal.step(), &seen.process) else { return };
        let is_due = match step.phase {
            Phase::Waiting => !step.is_disturbed(),
            Phase::Gating => step.goal().is_some_and(|goal| goal.stamp == process.stamp),
            Phase::Claimed | Phase::Retiring => false,
        };
        let is_direct = !matches!(seen.detour, Detour::Open | Detour::Draining);
        if is_due && is_direct && member.serves(seen) && step::clients::are_checked(member, step) {
            let live = journal.live_config(seen.manifest()).unwrap_or(&member.good.config);
            let api_server = || EtcdAccess::find(self.manifests.api_server());
            seen.clients = Some(self.trier.try_member((member, step), (&process.id, live), api_server).await);
        }
    }

    async fn look_at_rebuild(&mut self, rebuild: &Rebuild, seen: &mut Observation) {
        self.preflight_pod.forget();
        let (config, token) =
            (&rebuild.goal.config, rebuild.new_cluster().map(|new_cluster| new_cluster.token.as_str()));
        if let Some(token) = token.filter(|_| rebuild.stage == Stage::Building) {
            (seen.tools, seen.tools_started) = Builder::look(self.builder.as_ref(), token, config);
        }
        seen.is_swapped = Data::of(config).is_swapped(token);
        // An API server without etcd takes seconds to answer, and these stages do not care.
        let is_idle = matches!(
            rebuild.stage,
            Stage::Removing | Stage::Stopping | Stage::Swapping | Stage::Enrolling | Stage::Restarting
        );
        seen.api_server = api_server_state(&self.manifests, !is_idle).await;
        self.count_starts(seen);
        seen.pod_lingers = seen.starts == 0 && self.departure.lingers(&self.node, None);
    }

    async fn ask_around(&mut self, journal: &Journal, inbox: &Inbox, member: &Member, seen: &mut Observation) {
        // An edit may have moved the member's address or its certificates.
        let moved = seen.edit.iter().filter(|_| step::moved::change(member, seen).is_some());
        let edit = seen
            .reading
            .iter()
            .flatten()
            .chain(moved)
            .find(|reading| reading.runs)
            .map(|reading| reading.config.clone());
        let config = edit.as_ref().or(journal.live_config(seen.manifest())).unwrap_or(&member.good.config);
        let data_dir = config.host_path_of("data-dir").unwrap_or_default();
        let before = self.tracker.find(&data_dir, &self.boot);
        let phase = journal.step().map(|step| step.phase);
        let is_claiming = matches!(phase, Some(Phase::Waiting | Phase::Claimed));
        if is_claiming && std::mem::replace(&mut self.dialled_for, journal.steps) != journal.steps {
            self.surveyor.hang_up();
        }
        self.retiring_since =
            (phase == Some(Phase::Retiring)).then(|| self.retiring_since.unwrap_or_else(Instant::now));
        let is_left_running = self.retiring_since.is_some_and(|since| since.elapsed() >= STOPS_WITHIN);
        let former = journal.restoration.as_ref().map_or(&[][..], |record| &record.former);
        let questions = Questions {
            // A member that is stopping may hold a question for seconds.
            own: is_claiming
                || phase.is_none() && (journal.rebuild().is_none() || seen.manifest().is_some())
                || (phase == Some(Phase::Gating) || is_left_running) && before.is_some(),
            quotas: journal.step().is_some_and(|step| step.work == Work::Disarm),
            diagnosis: phase.is_none() && journal.rebuild().is_none() && before.is_some(),
            new_cluster: journal.rebuild().is_some_and(|rebuild| rebuild.new_cluster().is_some()),
        };
        let asks_api = before.is_some()
            && (is_claiming && journal.step().is_some_and(|step| !step.is_disturbed() && !step.before.api_ready)
                || phase == Some(Phase::Gating) && !matches!(seen.detour, Detour::Open | Detour::Draining));
        let api = async {
            if let Some(api) = asks_api.then(ApiServer::find).flatten() { api.is_ready_on(config).await } else { false }
        };
        let asks_keepers =
            is_claiming || journal.rebuild().is_some_and(|it| matches!(it.stage, Stage::Removing | Stage::Enrolling));
        let busy = async { if asks_keepers { self.status_port.ask_peers(member).await } else { Default::default() } };
        let is_untouched = journal.rebuild().is_none() && !journal.is_disturbed();
        let is_on_probation = is_untouched && member.on_probation(seen.date).is_some();
        let is_moving = config.flag("advertise-client-urls") != member.good.config.flag("advertise-client-urls");
        let is_undo_asked = inbox.request.as_ref().is_some_and(|request| matches!(request.command, Command::Undo(_)));
        let asks_for_news = is_claiming || is_on_probation || is_moving || is_undo_asked;
        let news =
            async { if asks_for_news { self.status_port.ask_for_news(member).await } else { Default::default() } };
        let is_live = async { if is_on_probation && before.is_some() { is_live(config).await } else { None } };
        let waits_to_go_back = is_untouched && journal.is_on_failed_revision() && before.is_some();
        let api_server =
            async { if waits_to_go_back { api_server_state(&self.manifests, true).await } else { seen.api_server } };
        let busy_first = async {
            // A peer that is no longer busy has finished its step, so its member's answer after this is not a last one.
            let busy = busy.await;
            (busy, self.surveyor.survey(member, config, former, questions).await)
        };
        let ((busy, survey), api_ready, news, is_live, api_server) =
            tokio::join!(busy_first, api, news, is_live, api_server);
        self.status_port.tell_whom_it_reaches(member, &survey);
        (seen.survey, seen.api_ready, seen.is_live, seen.api_server) = (survey, api_ready, is_live, api_server);
        seen.survey.news = news;
        [seen.survey.busy, seen.survey.silent] = busy;

        seen.process = self.tracker.find(&data_dir, &self.boot);
        if seen.process.as_ref().map(|process| &process.id) != before.as_ref().map(|process| &process.id) {
            // The answer may have come from either process.
            (seen.survey.own, seen.is_live) = (None, None);
            seen.survey.strangers.retain(|stranger| stranger.name.is_some());
        }
        if let Some(process) = seen.process.as_ref().filter(|_| phase.is_some()) {
            self.last_pod_uid = Pid(process.id.pid).pod_uid().or(self.last_pod_uid.take());
        }
    }
}

async fn api_server_state(manifests: &Manifests, asks: bool) -> observation::ApiServer {
    match ApiServer::find() {
        Some(api) if asks => match api.readiness().await {
            Some(true) => observation::ApiServer::Ready,
            Some(false) => observation::ApiServer::Unready,
            None => observation::ApiServer::Absent,
        },
        Some(_) => observation::ApiServer::Unready,
        None if manifests.api_server().is_some() => observation::ApiServer::Down,
        None => observation::ApiServer::Absent,
    }
}

/// Asks what the kubelet's liveness probe asks.
async fn is_live(config: &MemberConfig) -> Option<bool> {
    Some(match config.liveness_probe()? {
        (url, Some(path)) => http::get(&url, path, tls::unverified, ANSWER_WITHIN).await.is_ok_and(|it| it.0 < 400),
        (url, None) => matches!(tokio::time::timeout(ANSWER_WITHIN, http::dial(&url)).await, Ok(Ok(_))),
    })
}

/// Whether it must be known which members are down for certain.
fn may_create(journal: &Journal, inbox: &Inbox) -> bool {
    let is_asked = inbox
        .request
        .as_ref()
        .is_some_and(|request| matches!(request.command, Command::Rehearse(_) | Command::Create(_)));
    is_asked
        || journal
            .rebuild()
            .is_some_and(|it| it.new_cluster().is_some() && matches!(it.stage, Stage::Building | Stage::Stopping))
}
