//! The real node, as the host of the keeper, the agent and a command.

pub mod address;
pub mod agent;
pub mod api_server;
pub mod authority;
pub mod builder;
pub mod change_log;
mod chore;
mod clients;
pub mod data_trial;
mod detour;
pub mod doctor;
pub mod drill;
mod duties;
mod effects;
mod etcd_log;
mod exits;
mod facts;
pub mod findings;
pub mod footprint;
pub mod growth;
mod housekeeping;
pub mod job_work;
mod kit;
mod kubelet;
mod kubelet_calls;
pub mod kubelet_config;
mod kubelet_unit;
mod leadership;
mod manifests;
mod metrics;
mod node_jobs;
mod preflight_pod;
pub mod process;
mod reading;
mod runtime;
mod scratch;
pub mod scratch_copy;
mod search;
mod socket;
pub mod stand_in;
mod status_port;
mod store;
pub mod terminal;
pub mod tools;
pub mod trust;
mod v2_search;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use tokio::sync::watch;
use tokio::task::{JoinHandle, LocalSet};

use self::builder::Builder;
use self::change_log::ChangeLog;
use self::chore::Chore;
use self::detour::Detour;
use self::exits::Exits;
use self::housekeeping::Housekeeping;
use self::kubelet::{Departure, Starts};
use self::manifests::Manifests;
use self::metrics::Figures;
use self::preflight_pod::PreflightPod;
use self::process::{Pid, Tracker};
use self::status_port::StatusPort;
use self::store::Store;
use crate::api::procedure::DutyWork;
use crate::api::report::{Database, Report};
use crate::api::trust::FormerCa;
use crate::etcd::connections::Connections;
use crate::ids::{Millis, NodeName};
use crate::keeper;
use crate::keeper::host::{Effect, Etcd, Host};
use crate::keeper::mail::Mail;
use crate::keeper::port::Port;
use crate::node::{RELEASED_FILE, RUN_DIR, SOCKET, STATE_DIR, disk};
use crate::render::own_pods::{KEEPER_FILE, TRIAL_FILE};
use crate::step::Inbox;
use crate::step::observation::{Background, Process};
use crate::wire::journal::Journal;
use crate::wire::journal::Member;
use crate::wire::messages::KeeperStatus;

const LOCK_RETRY: Duration = Duration::from_millis(250);

struct Node {
    name: NodeName,
    manifest_dir: PathBuf,
    boot: String,
    booted_at: SystemTime,
    mail: watch::Receiver<Mail>,
    has_mail: bool,
    status: watch::Sender<Option<KeeperStatus>>,
    status_port: StatusPort,
    store: Store,
    manifests: Manifests,
    connections: Connections,
    tracker: Tracker,
    last_pod_uid: Option<String>,
    /// The process whose exit calls for a turn at once.
    watched: Option<Pid>,
    starts: Starts,
    departure: Departure,
    exits: Exits,
    housekeeping: Housekeeping,
    change_log: ChangeLog,
    growth: growth::Recorder,
    lookout: authority::Lookout,
    /// The former CAs in the last orders.
    learnt: Vec<FormerCa>,
    preflight_pod: PreflightPod,
    builder: Option<Builder>,
    defragmentation: (Option<JoinHandle<Result<()>>>, Background),
    job: Option<std::process::Child>,
    detour: Option<Detour>,
    warming: Option<JoinHandle<std::io::Result<u64>>>,
    ending_streams: Chore,
    resetting_kubelet: Chore,
    failed_transfers: Vec<tokio::time::Instant>,
}

/// On a clock that only runs forward.
pub fn now() -> Millis {
    static BEGAN: LazyLock<Instant> = LazyLock::new(Instant::now);
    BEGAN.elapsed().as_millis() as Millis
}

pub async fn run_keeper(options: keeper::Options, manifest_dir: PathBuf, port: u16) -> Result<()> {
    disk::make_private_dir(Path::new(RUN_DIR))?;
    let lock = File::create(Path::new(RUN_DIR).join("keeper.lock"))?;
    // An exit would earn the pod a back-off, which outlasts any stand-in.
    while lock.try_lock().is_err() {
        ensure!(!options.stands_in, "another keeper is running on this node");
        tokio::time::sleep(LOCK_RETRY).await;
    }
    let (mailbox, mail) = watch::channel(Mail::default());
    let status = watch::Sender::new(None);
    socket::serve(mailbox, status.subscribe())?;
    let store = Store::new(Path::new(STATE_DIR));
    let status_port = StatusPort::serve(port, store.load().unwrap_or_default())?;
    // On a starved node this takes longer than the liveness probe waits, so the port must answer meanwhile.
    if let Err(error) = tokio::task::spawn_blocking(tools::install_binary).await? {
        tracing::warn!("{error:#}");
    }
    if options.stands_in {
        tokio::spawn(stand_in::watch_kubelet(status_port.clone()));
    }
    detour::remove_leftovers();
    detour::reroute::set(&[])?;
    let mut node = Node {
        name: options.node.clone(),
        manifests: Manifests::new(&manifest_dir, Path::new(STATE_DIR)),
        preflight_pod: PreflightPod::new(&manifest_dir),
        manifest_dir,
        boot: process::boot(),
        booted_at: process::booted_at().unwrap_or(SystemTime::UNIX_EPOCH),
        mail,
        has_mail: false,
        status,
        status_port,
        store,
        connections: Connections::default(),
        tracker: Tracker::default(),
        last_pod_uid: None,
        watched: None,
        starts: Starts::default(),
        departure: Departure::default(),
        exits: Exits::default(),
        housekeeping: Housekeeping::default(),
        change_log: ChangeLog::default(),
        growth: Default::default(),
        lookout: Default::default(),
        learnt: Vec::new(),
        builder: None,
        defragmentation: Default::default(),
        job: None,
        detour: None,
        warming: None,
        ending_streams: Chore::default(),
        resetting_kubelet: Chore::default(),
        failed_transfers: Vec::new(),
    };
    LocalSet::new().run_until(keeper::run(&mut node, options)).await?;
    disk::remove(Path::new(SOCKET))
}

impl Node {
    fn files_have_changed(&mut self) {
        self.lookout.forget();
        self.housekeeping.hasten();
    }
}

impl Host for Node {
    fn now(&self) -> Millis {
        now()
    }

    fn date(&self) -> Millis {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as Millis
    }

    async fn pause(&mut self, time: Millis) {
        self.connections.close_unused();
        self.status_port.holder.clear_expired();
        let watched = self.watched.take();
        tokio::select! {
            changed = tokio::time::timeout(Duration::from_millis(time), self.mail.changed()) => self.has_mail |= changed.is_ok(),
            Some(()) = async { watched?.exit().await } => {}
        }
    }

    fn follow(&mut self, process: Option<&Process>, is_in_step: bool, is_watched: bool) {
        let pid = process.map(|process| Pid(process.id.pid));
        self.exits.follow(process, self.booted_at);
        self.preflight_pod.inspector.follow_memory(process);
        self.departure.follow(process.is_some(), Instant::now());
        self.watched = pid.filter(|_| is_watched);
        self.last_pod_uid = pid.filter(|_| is_in_step).and_then(Pid::pod_uid).or(self.last_pod_uid.take());
    }

    fn etcd(&self) -> &impl Etcd {
        &self.connections
    }

    async fn perform(&mut self, effect: Effect<'_>) -> Result<()> {
        self.carry_out(effect).await
    }

    async fn do_duty(&mut self, work: &DutyWork, member: &Member) -> Result<String> {
        // What each process has loaded can be told only while the file is as it was.
        trust::old_cas(&member.good.config, true);
        let done = duties::carry_out(work, &self.name, member).await;
        self.files_have_changed();
        done
    }

    fn load(&self) -> Result<Journal, String> {
        self.store.load()
    }

    fn mail(&mut self) -> Option<Mail> {
        let mail = self.mail.borrow_and_update();
        (std::mem::take(&mut self.has_mail) || mail.has_changed()).then(|| mail.clone())
    }

    fn has_request(&self) -> bool {
        self.mail.borrow().inbox.request.is_some()
    }

    fn is_released(&self) -> bool {
        self.manifest_dir.join(RELEASED_FILE).exists()
    }

    fn is_installed(&self) -> bool {
        self.manifest_dir.join(KEEPER_FILE).exists()
    }

    async fn keep_house(&mut self, journal: &Journal, inbox: &Inbox, has_news: bool) -> bool {
        let news = Some(&inbox.orders.former_cas).filter(|news| !news.is_empty() && **news != self.learnt);
        if let Some((news, member)) = news.zip(journal.member.as_ref()) {
            match authority::pki_of(&member.good.config).and_then(|pki| pki.learn(news)) {
                Ok(()) => self.files_have_changed(),
                Err(error) => tracing::warn!("{error:#}"),
            }
        }
        self.learnt.clone_from(&inbox.orders.former_cas);
        self.change_log.tend(&self.name, journal, &inbox.orders, &self.mail.borrow().log_keys);
        let has_made_round = self.housekeeping.make(journal, inbox, has_news).await;
        if has_made_round {
            let folder = self.manifest_dir.clone();
            tokio::task::spawn_blocking(move || scratch_copy::sweep(&folder));
        }
        has_made_round && self.housekeeping.doubts_connections()
    }

    fn add_household(&self, report: &mut Report) {
        self.housekeeping.add_to(report);
        self.change_log.add_to(report);
        report.warnings.extend(self.preflight_pod.warning());
    }

    fn show(&mut self, port: &Port) {
        self.status_port.show(port.clone());
    }

    fn measure(&mut self, steps: u32, report: &Report, database: Option<Database>) {
        let (node, report) = (self.name.clone(), report.clone());
        let (change_log_lag, looked) = (self.change_log.lag_seconds(), Some(Instant::now()));
        database.inspect(|database| self.growth.note(database.used));
        self.status_port.measure(Figures { node, steps, report, database, change_log_lag, looked });
    }

    fn publish(&mut self, status: &Rc<KeeperStatus>) {
        self.status.send_replace(Some(KeeperStatus::clone(status)));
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

/// For a node that has no keeper yet.
pub fn store_journal(journal: &Journal) -> Result<()> {
    Store::new(Path::new(STATE_DIR)).save(journal)
}

/// Whether this node's journal has, or may have, a step to finish or a stopped member to start.
pub fn is_needed() -> bool {
    stored_journal()
        .ok()
        .is_none_or(|journal| journal.is_in_step() || journal.member.is_some_and(|member| member.is_held()))
}
