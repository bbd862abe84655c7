//! The keeper: the only code that touches etcd or its files. It observes, asks the step machine, and acts.

mod api_server;
mod beacon;
mod detour;
mod kubelet;
mod manifests;
mod observe;
mod process;
mod reading;
mod socket;
mod store;
pub mod tools;
mod trial;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use futures::FutureExt;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use self::beacon::Beacon;
use self::detour::Detour;
use self::detour::sockets::StreamCloser;
use self::manifests::Manifests;
use self::observe::Observer;
use self::store::Store;
use self::trial::Trial;
use crate::api::Notice;
use crate::api::report::{Health, Report, Verdict};
use crate::etcd::Door;
use crate::etcd::survey::{own_door, peer_endpoint};
use crate::ids::{MemberId, NodeName};
use crate::node::link::Bulletin;
use crate::node::{RELEASED_FILE, RUN_DIR, STATE_DIR, disk};
use crate::render::own_pods::KEEPER_FILE;
use crate::step::journal::{Journal, Phase};
use crate::step::observation::{Chore, Observation};
use crate::step::reason::Reason;
use crate::step::{self, Action, Inbox, Memory};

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
}

struct Keeper {
    build: String,
    observer: Observer,
    store: Store,
    journal: Journal,
    /// The journal in memory is ahead of the disk.
    is_unsaved: bool,
    memory: Memory,
    detour: Detour,
    closer: StreamCloser,
    defrag: Option<Defrag>,
    /// The number of the step.
    kubelet_restarted_in: u32,
    bulletin: watch::Sender<Option<Bulletin>>,
    last_news: tokio::time::Instant,
}

/// A defragmentation, which runs beside the keeper's turns.
struct Defrag {
    step: u32,
    task: JoinHandle<Result<()>>,
    state: Chore,
}

pub async fn run(options: Options) -> Result<()> {
    disk::make_private_dir(Path::new(RUN_DIR))?;
    let lock = File::create(Path::new(RUN_DIR).join("keeper.lock"))?;
    lock.try_lock().context("another keeper is running on this node")?;
    let (inbox_sender, mut inbox) = watch::channel(Inbox::default());
    let bulletin = watch::Sender::new(None);
    socket::serve(inbox_sender.clone(), bulletin.subscribe())?;
    let store = Store::new(Path::new(STATE_DIR));
    let beacon = Beacon::serve(options.port, &store.load().unwrap_or_default()).await?;
    if let Err(error) = tools::install_binary() {
        tracing::warn!("{error:#}");
    }

    let manifests = Manifests::new(&options.manifest_dir, Path::new(STATE_DIR));
    let mut keeper = Keeper {
        build: options.build,
        observer: Observer::new(options.node, manifests, Trial::new(&options.manifest_dir), beacon),
        store,
        journal: Journal::default(),
        is_unsaved: false,
        memory: Memory::default(),
        detour: Detour::new(),
        closer: StreamCloser::default(),
        defrag: None,
        kubelet_restarted_in: 0,
        bulletin,
        last_news: tokio::time::Instant::now(),
    };
    keeper.load().await;
    loop {
        let mut asked = inbox.borrow_and_update().clone();
        asked.leave |= options.manifest_dir.join(RELEASED_FILE).exists();
        let pause = keeper.turn(&asked).await;
        let _ = tokio::time::timeout(pause, inbox.changed()).await;
    }
}

/// Whether this node's journal has, or may have, a step to finish or a stopped member to start.
pub fn is_needed() -> bool {
    Store::new(Path::new(STATE_DIR)).load().ok().is_none_or(|journal| {
        journal.is_busy()
            || journal.step.is_some_and(|step| step.disturbed)
            || journal.member.is_some_and(|member| member.held)
    })
}

impl Keeper {
    /// Without its journal the keeper cannot know what is safe, so it does nothing until that can be read.
    async fn load(&mut self) {
        self.journal = loop {
            match self.store.load() {
                Ok(journal) => break journal,
                Err(why) => self
                    .publish(Report { problem: Some(Notice::of(&Reason::JournalDamaged(why))), ..Report::default() }),
            }
            tokio::time::sleep(PACE_CALM).await;
        };
        self.observer.beacon.follow(&self.journal);
    }

    /// Returns how long to pause before the next turn.
    async fn turn(&mut self, inbox: &Inbox) -> Duration {
        self.is_unsaved = self.is_unsaved && self.store.save(&self.journal).is_err();
        let mut seen = match self.observer.observe(&self.journal, inbox, self.detour.observe()).await {
            Ok(seen) => seen,
            Err(error) => {
                let last = self.bulletin.borrow().clone().unwrap_or_default().report;
                self.publish(Report { problem: Some(disk_fault(&error)), ..last });
                return PACE_CALM;
            }
        };
        seen.defrag = self.defrag_state();
        let decision = step::decide(&self.journal, inbox, &seen, &mut self.memory);
        self.unwedge_kubelet(&seen);
        let report = step::report::report(&self.journal, &seen, &decision.action);
        let outcome = self.perform(decision.action, &seen).await;
        let has_steered = self.steer(&decision.detour, &seen).await;
        self.close_streams(&seen);
        match (outcome, report) {
            (Err(problem), _) => {
                self.publish(Report { problem: Some(problem), ..step::report::describe(&self.journal, &seen, None) });
                PACE_CALM
            }
            (Ok(()), Some(mut report)) if !has_steered => {
                report.problem = report.problem.or_else(|| self.observer.certificate_problem());
                let pace = self.pace(&report);
                self.publish(report);
                pace
            }
            (Ok(()), _) => Duration::ZERO,
        }
    }

    async fn perform(&mut self, action: Action, seen: &Observation) -> Result<(), Notice> {
        let manifests = &self.observer.manifests;
        let on_disk = match action {
            Action::Wait(_) | Action::Rest => Ok(()),
            Action::Record { journal, urgent } => self.record(*journal, urgent),
            Action::Retire(file) => {
                tracing::info!("retiring {file}");
                manifests.retire(&file)
            }
            Action::Install(release) => {
                tracing::info!("installing {} with {}", release.file, release.config.image);
                manifests.install(&release)
            }
            Action::Leave => self.observer.trial.stop().and_then(|()| self.observer.manifests.retire(KEEPER_FILE)),
            Action::MoveLeader(to) => {
                tracing::info!("moving leadership to {to}");
                return self.door(seen)?.move_leader(&to).await.map_err(|error| etcd_fault(&error));
            }
            Action::Disarm => {
                tracing::info!("disarming NOSPACE");
                return self.door(seen)?.disarm_nospace().await.map_err(|error| etcd_fault(&error));
            }
            Action::Defragment => {
                tracing::info!("defragmenting");
                let (door, is_full) = (self.door(seen)?, seen.survey.alarms().contains("NOSPACE"));
                let room = self.journal.live_config(seen.manifest()).map_or(0, observe::room_beside_data);
                let task = tokio::spawn(async move { door.defragment(is_full, room).await });
                self.defrag = Some(Defrag { step: self.journal.steps, task, state: Chore::Running });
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
            |journal: &Journal| journal.step.as_ref().map(|step| (step.number, step.phase, step.undoing.clone()));
        match phase(&journal).filter(|_| phase(&journal) != phase(&self.journal)) {
            Some((number, phase, None)) => tracing::info!("step {number}: {phase:?}"),
            Some((number, phase, Some(cause))) => tracing::warn!("step {number}: {phase:?}, undoing because {cause}"),
            None if journal.step.is_none() && self.journal.step.is_some() => {
                tracing::info!("step {}: ended", journal.steps)
            }
            None => {}
        }
        self.observer.beacon.follow(&journal);
        self.journal = journal;
        Ok(())
    }

    fn door(&self, seen: &Observation) -> Result<Door, Notice> {
        let door = self.journal.live_config(seen.manifest()).and_then(own_door);
        door.ok_or_else(|| etcd_fault(&anyhow::anyhow!("the member has no client URL")))
    }

    fn defrag_state(&mut self) -> Chore {
        let Some(defrag) = self.defrag.as_mut().filter(|defrag| defrag.step == self.journal.steps) else {
            return Chore::NotStarted;
        };
        if defrag.state == Chore::Running
            && let Some(joined) = (&mut defrag.task).now_or_never()
        {
            let result = joined.map_err(anyhow::Error::from).flatten();
            defrag.state = Chore::Finished(result.map_err(|error| format!("{error:#}")));
        }
        defrag.state.clone()
    }

    async fn steer(&mut self, peers: &[MemberId], seen: &Observation) -> bool {
        let roster = self.journal.member.iter().flat_map(|member| &member.roster);
        let peers: Vec<_> = roster.filter(|peer| peers.contains(&peer.id)).filter_map(peer_endpoint).collect();
        let good = self.journal.member.as_ref().map(|member| &member.good.config);
        let is_probed_apart = |config: &_| own_door(config).is_some_and(|door| door.endpoint.is_routable());
        // The detour is vetted with the settings that are known to work, unless the new ones rule it out.
        let config = self.journal.live_config(seen.manifest()).filter(|live| !is_probed_apart(live)).or(good);
        self.detour.steer(&peers, config).await
    }

    /// Its service manager starts it again, and running containers are not affected. Once a step is enough.
    fn unwedge_kubelet(&mut self, seen: &Observation) {
        if self.kubelet_restarted_in != self.journal.steps && step::is_kubelet_wedged(&self.journal, seen, &self.memory)
        {
            tracing::warn!("restarting the kubelet, which cannot finish with the old etcd pod while the API is down");
            self.kubelet_restarted_in = self.journal.steps;
            process::named("kubelet")
                .into_iter()
                .filter(|pid| pid.is_on_node_network())
                .for_each(process::Pid::terminate);
        }
    }

    /// Only of the process that the step replaces, which the kubelet has asked to stop.
    fn close_streams(&mut self, seen: &Observation) {
        let (Some(step), Some(member), Some(process)) = (&self.journal.step, &self.journal.member, &seen.process)
        else {
            return;
        };
        let is_stopping =
            matches!(step.phase, Phase::Retiring | Phase::Gating) && step.claim.process.as_ref() == Some(&process.id);
        if step.terms.hitless && is_stopping {
            let ports: Vec<_> = member.good.config.endpoints("listen-client-urls").iter().map(|url| url.port).collect();
            if let Err(error) = self.closer.close_drained(&ports) {
                tracing::debug!("cannot close etcd's streams: {error}");
            }
        }
    }

    fn pace(&self, report: &Report) -> Duration {
        let is_hasty = self.last_news.elapsed() < HASTE_LASTS;
        let is_alert = report.step.is_some()
            || report.preflight.as_ref().is_some_and(|trial| trial.verdict == Verdict::Running)
            || report.members.iter().any(|member| member.health != Health::Healthy);
        match (self.journal.is_busy(), is_hasty) {
            (true, true) => PACE_DISTURBED,
            (true, false) => PACE_ALERT,
            (false, true) if is_alert => PACE_ALERT,
            (false, _) => PACE_CALM,
        }
    }

    fn publish(&mut self, report: Report) {
        let next = Some(Bulletin {
            build: self.build.clone(),
            node: self.observer.node.clone(),
            report,
            reply: self.journal.reply.clone(),
        });
        let saying = |bulletin: &Option<Bulletin>| {
            let report = &bulletin.as_ref()?.report;
            report
                .problem
                .as_ref()
                .map(|problem| &problem.message)
                .or(report.step.as_ref().map(|step| &step.message))
                .cloned()
        };
        if *self.bulletin.borrow() != next {
            if let Some(message) =
                saying(&next).filter(|message| Some(message) != saying(&self.bulletin.borrow()).as_ref())
            {
                tracing::info!("{message}");
            }
            self.last_news = tokio::time::Instant::now();
            self.bulletin.send_replace(next);
        }
    }
}

fn disk_fault(error: &anyhow::Error) -> Notice {
    Notice::of(&Reason::DiskFault(format!("{error:#}")))
}

fn etcd_fault(error: &anyhow::Error) -> Notice {
    Notice { reason: "EtcdRefused".into(), message: format!("{error:#}; trying again, and etcd's log says more") }
}
