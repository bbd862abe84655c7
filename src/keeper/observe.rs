//! Looks at the node, and asks only what the present phase needs.

use std::fs;
use std::time::{Instant, SystemTime};

use anyhow::Result;
use rustix::fs::{StatVfs, StatVfsMountFlags};

use super::api_server::ApiServer;
use super::beacon::Beacon;
use super::kubelet::{Departure, Starts};
use super::manifests::Manifests;
use super::process::{self, Pid, Tracker};
use super::reading;
use super::trial::{self, Trial};
use crate::api::Notice;
use crate::etcd::survey::{Questions, Surveyor};
use crate::ids::NodeName;
use crate::settings::config::{MemberConfig, is_unit};
use crate::step::journal::{Journal, Member, Phase, Work};
use crate::step::observation::{Detour, Observation, ProcessId};
use crate::step::{self, Inbox};

/// etcd allocates a 64 MB log file as it starts, and would not come back without room for it.
const ROOM_TO_START: u64 = 128 << 20;

pub struct Observer {
    pub node: NodeName,
    pub manifests: Manifests,
    pub trial: Trial,
    pub beacon: Beacon,
    began: Instant,
    boot: String,
    booted_at: SystemTime,
    tracker: Tracker,
    surveyor: Surveyor,
    starts: Starts,
    departure: Departure,
    last_pod_uid: Option<String>,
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
            began: Instant::now(),
            boot: process::boot(),
            booted_at: process::booted_at().unwrap_or(SystemTime::UNIX_EPOCH),
            tracker: Tracker::default(),
            surveyor: Surveyor::default(),
            starts: Starts::default(),
            departure: Departure::default(),
            last_pod_uid: None,
            dialled_for: 0,
            read_from: None,
        }
    }

    pub async fn observe(&mut self, journal: &Journal, inbox: &Inbox, detour: Detour) -> Result<Observation> {
        let mut seen = Observation { boot: self.boot.clone(), detour, ..Observation::default() };
        self.list_manifests(journal, &mut seen)?;
        if let Some(found) = seen.manifest().filter(|_| step::needs_reading(journal, &seen.manifests)) {
            let (path, written) = (self.manifests.path(&found.file), self.manifests.written_at(&found.file));
            seen.reading = Some(reading::read(&self.node, &path, written).await);
        }
        if let Some(member) = &journal.member {
            self.try_settings(journal, inbox, member, &mut seen).await;
            self.look_at_step(journal, member, &mut seen);
            // Last, so that the answers are fresh when the decision is made.
            self.ask_around(journal, member, &mut seen).await;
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
        let log_dir =
            good.host_path_of("wal-dir").or_else(|| Some(format!("{}/member/wal", good.host_path_of("data-dir")?)));
        let mut logs = log_dir.into_iter().filter_map(|dir| fs::read_dir(dir).ok()).flatten().flatten();
        seen.has_data = logs.any(|log| log.path().extension().is_some_and(|extension| extension == "wal"));
        seen.missing_file = trial::missing_file(good);
        let Some(step) = &journal.step else { return self.manifests.clear_staged() };

        if step.moves_manifest() {
            let unprepared = self.manifests.prepare(member, step, seen.manifest()).err();
            seen.disk_fault = unprepared.map(|error| format!("{error:#}")).or_else(|| data_disk_fault(good));
        }
        match step.phase {
            Phase::Waiting | Phase::Claimed => seen.kubeadm_running = !process::named("kubeadm").is_empty(),
            Phase::Retiring => seen.pod_lingers = self.departure.lingers(&self.node, self.last_pod_uid.as_deref()),
            Phase::Gating => {
                if let Some(written) = seen.manifest().and_then(|manifest| self.manifests.written_at(&manifest.file)) {
                    seen.starts = self.starts.count(&self.node, written.max(self.booted_at));
                    seen.last_error = self.starts.last_error.clone();
                    seen.pod_lingers = seen.starts == 0 && self.departure.lingers(&self.node, None);
                }
            }
        }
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
        let questions = Questions {
            // A member that is stopping may hold a question for seconds.
            own: is_claiming || phase.is_none() || phase == Some(Phase::Gating) && before.is_some(),
            quotas: journal.step.as_ref().is_some_and(|step| step.work == Work::Disarm),
            diagnosis: phase.is_none() && before.is_some(),
        };
        let asks_api = before.is_some()
            && (is_claiming && journal.step.as_ref().is_some_and(|step| !step.disturbed && !step.before.api_ready)
                || phase == Some(Phase::Gating) && !matches!(seen.detour, Detour::Open | Detour::Draining));
        let api = async {
            if let Some(api) = asks_api.then(ApiServer::find).flatten() { api.is_ready_on(config).await } else { false }
        };
        let busy = async { if is_claiming { self.beacon.ask_peers(member).await } else { Default::default() } };
        let busy_first = async {
            // A peer that is no longer busy has finished its step, so its member's answer after this is not a last one.
            let busy = busy.await;
            (busy, self.surveyor.survey(member, config, questions).await)
        };
        let ((busy, survey), api_ready) = tokio::join!(busy_first, api);
        (seen.survey, seen.api_ready) = (survey, api_ready);
        [seen.survey.busy, seen.survey.silent] = busy;

        seen.process = self.tracker.find(&data_dir, &self.boot);
        if seen.process.as_ref().map(|process| &process.id) != before.as_ref().map(|process| &process.id) {
            // The answer may have come from either process.
            seen.survey.own = None;
        }
        if let Some(process) = seen.process.as_ref().filter(|_| phase.is_some()) {
            self.last_pod_uid = Pid(process.id.pid).pod_uid().or(self.last_pod_uid.take());
        }
    }
}

/// How much may be written beside the database without leaving etcd short.
pub fn room_beside_data(config: &MemberConfig) -> u64 {
    let disk = config.host_path_of("data-dir").and_then(|dir| rustix::fs::statvfs(dir.as_str()).ok());
    disk.map_or(0, |disk| free_bytes(&disk).saturating_sub(ROOM_TO_START))
}

fn free_bytes(disk: &StatVfs) -> u64 {
    disk.f_bavail.saturating_mul(disk.f_frsize)
}

fn data_disk_fault(config: &MemberConfig) -> Option<String> {
    ["data-dir", "wal-dir"].into_iter().filter_map(|flag| config.host_path_of(flag)).find_map(|dir| {
        let disk = rustix::fs::statvfs(dir.as_str()).ok()?;
        if disk.f_flag.contains(StatVfsMountFlags::RDONLY) {
            return Some(format!("{dir} is read-only"));
        }
        (free_bytes(&disk) < ROOM_TO_START).then(|| format!("{dir} has less than 128 MiB free"))
    })
}
