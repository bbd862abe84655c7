//! The keeper: the only code that touches etcd or its files. It observes, asks the step machine, and acts.

pub mod api_server;
mod builder;
mod clients;
mod detour;
pub mod doctor;
mod etcd_log;
mod exits;
mod findings;
mod housekeeping;
pub mod job_work;
mod kubelet;
pub mod kubelet_config;
mod kubelet_unit;
mod manifests;
mod metrics;
mod moves;
mod node_jobs;
mod observe;
mod perform;
mod preflight_pod;
pub mod process;
mod reading;
mod runtime;
mod scratch;
mod search;
mod socket;
pub mod stand_in;
mod status_port;
mod store;
pub mod tools;
pub mod trust;
mod v2_search;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::sync::watch;

use self::detour::Detour;
use self::detour::sockets::StreamCloser;
use self::housekeeping::Housekeeping;
use self::manifests::Manifests;
use self::metrics::Figures;
use self::node_jobs::{Delivery, NodeJobs};
use self::observe::Observer;
use self::perform::{Defrag, disk_fault};
use self::preflight_pod::PreflightPod;
use self::status_port::StatusPort;
use self::store::Store;
use crate::api::report::{Health, Report, Verdict};
use crate::ids::NodeName;
use crate::node::{RELEASED_FILE, RUN_DIR, SOCKET, STATE_DIR, disk};
use crate::render::own_pods::{KEEPER_FILE, TRIAL_FILE};
use crate::step::reason::Reason;
use crate::step::{self, Inbox, Memory};
use crate::wire::journal::Journal;
use crate::wire::messages::{KeeperStatus, REPEAT_EVERY};

/// While the member is down, each look that comes late adds to its downtime.
const PACE_DISTURBED: Duration = Duration::from_millis(50);
/// While others wait for this node's word.
const PACE_ALERT: Duration = Duration::from_millis(250);
/// At rest, and once a wait has turned out to be long.
const PACE_CALM: Duration = Duration::from_secs(2);
/// How long an unchanged report keeps a quick pace.
const HASTE_LASTS: Duration = Duration::from_secs(60);

pub struct Options {
    pub node: NodeName,
    pub manifest_dir: PathBuf,
    pub port: u16,
    /// What the agent knows this keeper's manifest by.
    pub build: String,
    /// It is no pod, and ends with the command that started it.
    pub stands_in: bool,
}

struct Keeper {
    build: String,
    manifest_dir: PathBuf,
    node_jobs: NodeJobs,
    keys: watch::Receiver<Delivery>,
    housekeeping: Housekeeping,
    observer: Observer,
    store: Store,
    journal: Journal,
    /// The journal in memory is ahead of the disk.
    is_unsaved: bool,
    memory: Memory,
    detour: Detour,
    closer: StreamCloser,
    defrag: Option<Defrag>,
    status: watch::Sender<Option<KeeperStatus>>,
    last_news: Instant,
    last_sent: Instant,
}

pub async fn run(options: Options) -> Result<()> {
    disk::make_private_dir(Path::new(RUN_DIR))?;
    let lock = File::create(Path::new(RUN_DIR).join("keeper.lock"))?;
    // An exit would earn the pod a back-off, which outlasts any stand-in.
    while lock.try_lock().is_err() {
        ensure!(!options.stands_in, "another keeper is running on this node");
        tokio::time::sleep(PACE_ALERT).await;
    }
    let (inbox_sender, mut inbox) = watch::channel(Inbox::default());
    let status = watch::Sender::new(None);
    let (key_sender, keys) = watch::channel(None);
    socket::serve(inbox_sender.clone(), key_sender, status.subscribe())?;
    let store = Store::new(Path::new(STATE_DIR));
    let status_port = StatusPort::serve(options.port, &store.load().unwrap_or_default())?;
    // On a starved node this takes longer than the liveness probe waits, so the port must answer meanwhile.
    if let Err(error) = tokio::task::spawn_blocking(tools::install_binary).await? {
        tracing::warn!("{error:#}");
    }

    if options.stands_in {
        tokio::spawn(stand_in::watch_kubelet(status_port.clone()));
    }
    let manifests = Manifests::new(&options.manifest_dir, Path::new(STATE_DIR));
    let mut keeper = Keeper {
        build: options.build,
        manifest_dir: options.manifest_dir.clone(),
        node_jobs: NodeJobs::default(),
        keys,
        housekeeping: Housekeeping::default(),
        observer: Observer::new(options.node, manifests, PreflightPod::new(&options.manifest_dir), status_port),
        store,
        journal: Journal::default(),
        is_unsaved: false,
        memory: Memory::default(),
        detour: Detour::new(),
        closer: StreamCloser::default(),
        defrag: None,
        status,
        last_news: Instant::now(),
        last_sent: Instant::now(),
    };
    keeper.load(options.stands_in).await?;
    let (mut was_calm, mut last_needed) = (false, Instant::now());
    loop {
        let mut asked = inbox.borrow_and_update().clone();
        asked.leave |= options.manifest_dir.join(RELEASED_FILE).exists();
        asked.leave |= options.stands_in && !options.manifest_dir.join(KEEPER_FILE).exists();
        let pause = keeper.turn(&asked).await;
        if asked.request.is_some() || keeper.journal.step().is_some() || keeper.journal.is_busy() || keeper.is_unsaved {
            last_needed = Instant::now();
        } else if options.stands_in
            && last_needed.elapsed() >= stand_in::STAYS_IDLE_FOR
            && inbox.borrow().request.is_none()
        {
            return disk::remove(Path::new(SOCKET));
        }
        if pause == PACE_CALM && !was_calm {
            return_free_memory();
        }
        was_calm = pause == PACE_CALM;
        let exit = async { keeper.observer.watched.take()?.exit().await };
        tokio::select! {
            _ = tokio::time::timeout(pause, inbox.changed()) => {}
            Some(()) = exit => {}
        }
    }
}

/// glibc would keep for good the megabytes that the relay needs for seconds.
#[allow(unsafe_code)]
fn return_free_memory() {
    #[cfg(target_env = "gnu")]
    {
        unsafe extern "C" {
            safe fn malloc_trim(pad: usize) -> std::ffi::c_int;
        }
        malloc_trim(0);
    }
}

/// Takes the keeper's pod and binaries off the node.
pub fn uninstall(manifest_dir: &Path) -> Result<()> {
    [TRIAL_FILE, KEEPER_FILE].into_iter().try_for_each(|file| disk::remove(&manifest_dir.join(file)))?;
    crate::node::remove_keeper_binaries(manifest_dir, None)
}

/// The journal as it is on disk, for commands typed on the node.
pub fn stored_journal() -> Result<Journal, String> {
    Store::new(Path::new(STATE_DIR)).load()
}

/// Whether this node's journal has, or may have, a step to finish or a stopped member to start.
pub fn is_needed() -> bool {
    stored_journal().ok().is_none_or(|journal| {
        journal.engagement().is_in_step() || journal.member.is_some_and(|member| member.is_held())
    })
}

impl Keeper {
    /// Without its journal the keeper cannot know what is safe, so it does nothing until that can be read.
    async fn load(&mut self, stands_in: bool) -> Result<()> {
        self.journal = loop {
            match self.store.load() {
                Ok(journal) => break journal,
                Err(why) if stands_in => return Err(Reason::JournalDamaged(why).into()),
                Err(why) => {
                    self.publish(Report { problem: Some(Reason::JournalDamaged(why).notice()), ..Report::default() })
                }
            }
            tokio::time::sleep(PACE_CALM).await;
        };
        self.observer.status_port.follow(&self.journal);
        Ok(())
    }

    /// Returns how long to pause before the next turn.
    async fn turn(&mut self, inbox: &Inbox) -> Duration {
        self.is_unsaved = self.is_unsaved && self.store.save(&self.journal).is_err();
        let has_news = self.journal.member.as_ref().is_some_and(|member| {
            self.node_jobs.tend(inbox.orders.node_job.as_ref(), &self.keys.borrow(), &self.observer.node, member)
        });
        if self.housekeeping.make(&self.journal, inbox, has_news).await
            && self.housekeeping.doubts_connections()
            && !self.journal.is_busy()
        {
            self.observer.hang_up();
        }
        let mut seen = match self.observer.observe(&self.journal, inbox, self.detour.observe()).await {
            Ok(seen) => seen,
            Err(error) => {
                let last = self.status.borrow().clone().unwrap_or_default().report;
                self.publish(Report { problem: Some(disk_fault(&error)), health: None, ..last });
                return PACE_CALM;
            }
        };
        seen.defrag = self.defrag_state();
        let old_ca = self
            .housekeeping
            .old_cas
            .iter()
            .find(|old| seen.process.as_ref().is_some_and(|it| it.id.pid == old.pid.0))
            .cloned();
        seen.has_old_ca = old_ca.is_some();
        seen.wrong_ca = self.housekeeping.old_cas.iter().filter(|_| seen.has_old_ca).find_map(trust::OldCa::fault);
        seen.second_cluster = self.housekeeping.second_cluster.clone();
        let decision = step::decide(&self.journal, inbox, &seen, &mut self.memory);
        let report = step::report::report(&self.journal, &seen, &decision.action);
        let outcome = self.perform(decision.action, &seen).await;
        let has_steered = self.steer(&decision.detour, &seen).await;
        self.close_streams(&seen);
        match (outcome, report) {
            // etcd refuses a change of membership for a few seconds after the one before.
            (Err(problem), _) if self.journal.rebuild().is_some() => {
                let waiting = Reason::Refused(problem.message);
                self.publish(step::report::describe(&self.journal, &seen, Some(&waiting)));
                PACE_ALERT
            }
            (Err(problem), _) => {
                self.publish(Report { problem: Some(problem), ..step::report::describe(&self.journal, &seen, None) });
                PACE_CALM
            }
            (Ok(()), Some(mut report)) if !has_steered => {
                report.problem = report.problem.or_else(|| self.observer.certificate_problem(old_ca.as_ref()));
                let pace = self.pace(&report);
                self.publish(report);
                pace
            }
            (Ok(()), _) => Duration::ZERO,
        }
    }

    fn pace(&self, report: &Report) -> Duration {
        let is_hasty = self.last_news.elapsed() < HASTE_LASTS;
        let is_alert = report.step.is_some()
            || self.node_jobs.is_running()
            || self.housekeeping.is_listing()
            || report.preflight.as_ref().is_some_and(|preflight| preflight.verdict == Verdict::Running)
            || report.members.iter().any(|member| member.health != Health::Healthy);
        match (self.journal.is_busy(), is_hasty) {
            (true, true) => PACE_DISTURBED,
            (true, false) => PACE_ALERT,
            (false, true) if is_alert => PACE_ALERT,
            (false, _) => PACE_CALM,
        }
    }

    fn publish(&mut self, mut report: Report) {
        self.housekeeping.add_to(&mut report);
        (report.node_job, report.node_job_progress) = (self.node_jobs.outcome.clone(), self.node_jobs.progress);
        let (node, steps, database) = (self.observer.node.clone(), self.journal.steps, report.database);
        let told = self.status.borrow().as_ref().and_then(|status| status.report.database);
        report.database = told.filter(|told| database.is_none_or(|now| told.is_close_to(now))).or(database);
        self.observer.status_port.show(Figures {
            node,
            steps,
            report: report.clone(),
            database,
            looked: Some(Instant::now()),
        });
        let next = Some(KeeperStatus {
            build: self.build.clone(),
            node: self.observer.node.clone(),
            report,
            reply: self.journal.reply.clone(),
        });
        let saying = |status: &Option<KeeperStatus>| {
            let report = &status.as_ref()?.report;
            report
                .problem
                .as_ref()
                .map(|problem| &problem.message)
                .or(report.step.as_ref().map(|step| &step.message))
                .cloned()
        };
        if *self.status.borrow() != next {
            if let Some(message) =
                saying(&next).filter(|message| Some(message) != saying(&self.status.borrow()).as_ref())
            {
                tracing::info!("{message}");
            }
            self.last_news = Instant::now();
        }
        if *self.status.borrow() != next || self.last_sent.elapsed() >= Duration::from_millis(REPEAT_EVERY) {
            self.last_sent = Instant::now();
            self.status.send_replace(next);
        }
    }
}
