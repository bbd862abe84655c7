//! Looks at the node, and asks only what the present phase needs.

use std::time::{Instant, SystemTime};

use anyhow::Result;

use super::api_server::ApiServer;
use super::beacon::Beacon;
use super::builder::Builder;
use super::kubelet::{Departure, Starts};
use super::manifests::Manifests;
use super::process::{self, Pid, Tracker};
use super::reading;
use super::trial::{self, Trial};
use crate::api::Notice;
use crate::etcd::survey::{self, Questions, Surveyor};
use crate::ids::NodeName;
use crate::node::data::Data;
use crate::settings::config::is_unit;
use crate::step::Task;
use crate::step::journal::{Journal, Member, Phase, Work};
use crate::step::observation::{self, Detour, Observation, ProcessId};
use crate::step::rebuild::{Rebuild, Stage};
use crate::step::{self, Inbox};

pub struct Observer {
    pub node: NodeName,
    pub manifests: Manifests,
    pub trial: Trial,
    pub beacon: Beacon,
    pub builder: Option<Builder>,
    began: Instant,
    boot: String,
    booted_at: SystemTime,
    tracker: Tracker,
    surveyor: Surveyor,
    starts: Starts,
    departure: Departure,
    last_pod_uid: Option<String>,
    last_process: Option<ProcessId>,
    /// The last step for which every member was dialled afresh.
    dialled_for: u32,
    /// The legacy process that the base is known to match.
    read_from: Option<ProcessId>,
}

impl Observer {
    pub fn new(node: NodeName, manifests: Manifests, trial: Trial, beacon: Beacon) -> Self {
        Self {
            node,
            manifests,
            trial,
            beacon,
            builder: None,
            began: Instant::now(),
            boot: process::boot(),
            booted_at: process::booted_at().unwrap_or(SystemTime::UNIX_EPOCH),
            tracker: Tracker::default(),
            surveyor: Surveyor::default(),
            starts: Starts::default(),
            departure: Departure::default(),
            last_pod_uid: None,
            last_process: None,
            dialled_for: 0,
            read_from: None,
        }
    }

    pub async fn observe(&mut self, journal: &Journal, inbox: &Inbox, detour: Detour) -> Result<Observation> {
        let mut seen = Observation { boot: self.boot.clone(), detour, ..Observation::default() };
        self.list_manifests(journal, &mut seen)?;
        if let Some(found) =
            seen.manifest().filter(|_| journal.rebuild.is_none() && step::needs_reading(journal, &seen.manifests))
        {
            let (path, written) = (self.manifests.path(&found.file), self.manifests.written_at(&found.file));
            seen.reading = Some(reading::read(&self.node, &path, written).await);
        }
        if let Some(member) = &journal.member {
            match &journal.rebuild {
                Some(rebuild) => self.look_at_rebuild(rebuild, &mut seen).await,
                None => self.try_settings(journal, inbox, member, &mut seen).await,
            }
            self.look_at_step(journal, member, &mut seen);
            // Last, so that the answers are fresh when the decision is made.
            let refusing =
                async { if may_found(journal, inbox) { survey::refusing(member).await } else { Default::default() } };
            seen.survey.refusing = tokio::join!(self.ask_around(journal, member, &mut seen), refusing).1;
            self.hear_last_words(journal, &mut seen).await;
            self.follow_legacy(journal, member, &mut seen).await;
            let before = std::mem::take(&mut seen.manifests);
            self.list_manifests(journal, &mut seen)?;
            seen.reading = seen.reading.filter(|_| seen.manifests == before);
        }
        seen.kubelet_syncing = self.beacon.is_kubelet_syncing();
        seen.now = self.began.elapsed().as_millis() as u64;
        Ok(seen)
    }

    /// The member may well be serving its open connections, so this must keep it from being taken for broken.
    pub fn certificate_problem(&self) -> Option<Notice> {
        let fault = self.surveyor.certificate_fault.as_ref()?;
        let message = format!("no new connection to the member can be made ({fault}); renew etcd's certificates");
        Some(Notice { reason: "CertificateRefused".into(), message })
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
        let old_image = match journal.step.as_ref().filter(|step| step.disturbed) {
            Some(step) => step.fallback.config.image.clone(),
            None => seen.manifest().and_then(|manifest| manifest.image.clone()).unwrap_or_else(|| good.image.clone()),
        };
        match step::preflight::wanted(journal, inbox) {
            Some(config) => {
                seen.preflight = Some(self.trial.run(config, good, &old_image, self.beacon.is_kubelet_syncing()).await)
            }
            None => self.trial.stop().unwrap_or_else(|error| tracing::warn!("{error:#}")),
        }
        seen.old_image_held = self.trial.holds(&old_image);
    }

    fn look_at_step(&mut self, journal: &Journal, member: &Member, seen: &mut Observation) {
        let good = &member.good.config;
        seen.has_data = Data::of(good).has_log();
        seen.room = Data::of(good).room();
        seen.missing_file = trial::missing_file(good);
        let Some(step) = &journal.step else { return self.manifests.clear_staged() };

        if step.moves_manifest() {
            let unprepared = self.manifests.prepare(member, step, seen.manifest()).err();
            seen.disk_fault = unprepared.map(|error| format!("{error:#}")).or_else(|| Data::of(good).fault());
        }
        match step.phase {
            Phase::Waiting | Phase::Claimed => seen.kubeadm_running = !process::named("kubeadm").is_empty(),
            Phase::Retiring => seen.pod_lingers = self.departure.lingers(&self.node, self.last_pod_uid.as_deref()),
            Phase::Gating => self.count_starts(seen),
        }
    }

    fn count_starts(&mut self, seen: &mut Observation) {
        if let Some(written) = seen.manifest().and_then(|manifest| self.manifests.written_at(&manifest.file)) {
            seen.starts = self.starts.count(&self.node, written.max(self.booted_at));
            seen.last_error = self.starts.last_error();
        }
        seen.pod_lingers = seen.starts == 0 && self.departure.lingers(&self.node, None);
    }

    /// The log was read before the process was looked for, so the line with which etcd exited may have come since.
    async fn hear_last_words(&mut self, journal: &Journal, seen: &mut Observation) {
        let earlier = std::mem::replace(&mut self.last_process, seen.process.as_ref().map(|it| it.id.clone()));
        let is_gating = journal.step.as_ref().is_some_and(|step| step.phase == Phase::Gating);
        if is_gating && seen.starts > 0 && earlier.is_some() && earlier != self.last_process {
            seen.last_error = self.starts.last_words().await;
        }
    }

    async fn look_at_rebuild(&mut self, rebuild: &Rebuild, seen: &mut Observation) {
        let (config, token) = (&rebuild.goal.config, rebuild.founding().map(|founding| founding.token.as_str()));
        if let Some(token) = token.filter(|_| rebuild.stage == Stage::Building) {
            (seen.tools, seen.tools_started) = Builder::look(self.builder.as_ref(), token, config);
        }
        seen.is_swapped = Data::of(config).is_swapped(token);
        // An API server without etcd takes seconds to answer, and these stages do not care.
        seen.api_server = match ApiServer::find() {
            Some(_)
                if matches!(
                    rebuild.stage,
                    Stage::Removing | Stage::Stopping | Stage::Swapping | Stage::Enrolling | Stage::Restarting
                ) =>
            {
                observation::ApiServer::Unready
            }
            Some(api) if api.is_ready().await => observation::ApiServer::Ready,
            Some(_) => observation::ApiServer::Unready,
            None if self.manifests.has_api_server() => observation::ApiServer::Down,
            None => observation::ApiServer::Absent,
        };
        self.count_starts(seen);
    }

    async fn ask_around(&mut self, journal: &Journal, member: &Member, seen: &mut Observation) {
        let config = journal.live_config(seen.manifest()).unwrap_or(&member.good.config);
        let data_dir = config.host_path_of("data-dir").unwrap_or_default();
        let before = self.tracker.find(&data_dir, &self.boot);
        let phase = journal.step.as_ref().map(|step| step.phase);
        let is_claiming = matches!(phase, Some(Phase::Waiting | Phase::Claimed));
        if is_claiming && std::mem::replace(&mut self.dialled_for, journal.steps) != journal.steps {
            self.surveyor.hang_up();
        }
        let former = journal.restoration.as_ref().map_or(&[][..], |record| &record.former);
        let questions = Questions {
            // A member that is stopping may hold a question for seconds.
            own: is_claiming
                || phase.is_none() && (journal.rebuild.is_none() || seen.manifest().is_some())
                || phase == Some(Phase::Gating) && before.is_some(),
            quotas: journal.step.as_ref().is_some_and(|step| step.work == Work::Disarm),
            diagnosis: phase.is_none() && journal.rebuild.is_none() && before.is_some(),
            founding: journal.rebuild.as_ref().is_some_and(|rebuild| rebuild.founding().is_some()),
        };
        let asks_api = before.is_some()
            && (is_claiming && journal.step.as_ref().is_some_and(|step| !step.disturbed && !step.before.api_ready)
                || phase == Some(Phase::Gating) && !matches!(seen.detour, Detour::Open | Detour::Draining));
        let api = async {
            if let Some(api) = asks_api.then(ApiServer::find).flatten() { api.is_ready_on(config).await } else { false }
        };
        let asks_keepers = is_claiming
            || journal.rebuild.as_ref().is_some_and(|it| matches!(it.stage, Stage::Removing | Stage::Enrolling));
        let busy = async { if asks_keepers { self.beacon.ask_peers(member).await } else { Default::default() } };
        let busy_first = async {
            // A peer that is no longer busy has finished its step, so its member's answer after this is not a last one.
            let busy = busy.await;
            (busy, self.surveyor.survey(member, config, former, questions).await)
        };
        let ((busy, survey), api_ready) = tokio::join!(busy_first, api);
        (seen.survey, seen.api_ready) = (survey, api_ready);
        [seen.survey.busy, seen.survey.silent] = busy;

        seen.process = self.tracker.find(&data_dir, &self.boot);
        if seen.process.as_ref().map(|process| &process.id) != before.as_ref().map(|process| &process.id) {
            // The answer may have come from either process.
            seen.survey.own = None;
            seen.survey.strangers.retain(|stranger| stranger.name.is_some());
        }
        if let Some(process) = seen.process.as_ref().filter(|_| phase.is_some()) {
            self.last_pod_uid = Pid(process.id.pid).pod_uid().or(self.last_pod_uid.take());
        }
    }
}

/// Whether it must be known which members are down for certain.
fn may_found(journal: &Journal, inbox: &Inbox) -> bool {
    let is_asked =
        inbox.request.as_ref().is_some_and(|request| matches!(request.task, Task::Rehearse(_) | Task::Found(_)));
    is_asked
        || journal
            .rebuild
            .as_ref()
            .is_some_and(|it| it.founding().is_some() && matches!(it.stage, Stage::Building | Stage::Stopping))
}
