//! The operator's real host: watches, writes, the Lease and the metrics.

mod drain;
mod guards;
mod lease;
mod metrics;
mod perform;
mod world;

use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use tokio::net::TcpListener;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

pub use self::lease::Candidate;
use self::metrics::Figures;
use self::perform::Writer;
pub use self::world::has_machine;
use self::world::{Snapshot, World};
use super::Connection;
use crate::api::failure::Failure;
use crate::api::freshness::OPERATOR_LEASE;
use crate::ids::{Millis, NodeName};
use crate::operator::hearing::{Hearing, Pulse};
use crate::operator::{self, Host, Sight};
use crate::plan::refusals::Kind;
use crate::plan::{self, Action, View};
use crate::serve;

pub const NODE_SELECTOR: &str = "node-role.kubernetes.io/control-plane";

pub struct Options {
    /// The name of this pod.
    pub pod: String,
    pub node_selector: String,
    pub keeper_port: u16,
}

const LISTED_WITHIN: Duration = Duration::from_secs(30);
/// Not every first list is announced.
const LOOK_EVERY: Duration = Duration::from_millis(500);

struct OperatorPod<'a> {
    connection: &'a Connection,
    candidate: &'a Candidate,
    options: &'a Options,
    began: Instant,
    changed: Arc<Notify>,
    world: World,
    seen: Option<Snapshot>,
    figures: watch::Sender<Figures>,
    /// Of the operator's own Lease.
    hearing: Hearing,
}

pub async fn run(connection: &Connection, candidate: &Candidate, options: &Options, port: TcpListener) {
    let (figures, shown) = watch::channel(Figures::default());
    serve::spawn(port, move |path, _| {
        std::future::ready(if path == "/metrics" { shown.borrow().sheet().into_answer() } else { serve::health(&path) })
    });
    let (changed, began, hearing) = (Arc::new(Notify::new()), Instant::now(), Hearing::default());
    let world = World::watch(connection, &options.node_selector, &changed);
    operator::run(&mut OperatorPod {
        connection,
        candidate,
        options,
        began,
        changed,
        world,
        seen: None,
        figures,
        hearing,
    })
    .await;
}

/// What the planner would see now. `None` if it cannot all be read.
pub async fn look(connection: &Connection, node_selector: &str) -> Option<View> {
    let changed = Arc::new(Notify::new());
    let world = World::watch(connection, node_selector, &changed);
    let listed = async {
        loop {
            let _ = timeout(LOOK_EVERY, changed.notified()).await;
            if let Some((seen, mut view)) = world.snapshot().filter(|(seen, _)| seen.cluster.is_some()) {
                Hearing::default().mark(&mut view, world.pulses(&seen), Timestamp::now().as_second());
                return view;
            }
        }
    };
    timeout(LISTED_WITHIN, listed).await.ok()
}

impl Host for OperatorPod<'_> {
    fn now(&self) -> Millis {
        self.began.elapsed().as_millis() as Millis
    }

    fn seconds(&self) -> i64 {
        Timestamp::now().as_second()
    }

    async fn sleep(&mut self, time: Millis) {
        tokio::time::sleep(Duration::from_millis(time)).await;
    }

    async fn pause(&mut self, time: Millis) -> bool {
        timeout(Duration::from_millis(time), self.changed.notified()).await.is_ok()
    }

    fn update(&mut self, view: &mut View) -> Sight {
        self.seen = self.world.snapshot().map(|(seen, now)| {
            *view = now;
            seen
        });
        let sight = self
            .seen
            .as_ref()
            .map_or(Sight::Partial, |it| if it.cluster.is_some() { Sight::Cluster } else { Sight::NoCluster });
        let (leads, now) = (self.leads(), self.seconds());
        self.figures.send_modify(|figures| {
            figures.leads = leads;
            match sight {
                Sight::Partial => {}
                Sight::NoCluster => figures.cluster = None,
                Sight::Cluster => {
                    figures.cluster = Some((view.status.clone(), view.backup().cloned().unwrap_or_default()));
                    let checked =
                        self.world.status_checked().map(|given| self.hearing.note(OPERATOR_LEASE, given, now));
                    figures.checked = checked.unwrap_or(figures.checked);
                }
            }
        });
        sight
    }

    fn pulses(&self) -> Vec<(NodeName, Pulse)> {
        self.seen.iter().flat_map(|seen| self.world.pulses(seen)).collect()
    }

    fn distrust(&mut self, kinds: &[Kind]) {
        kinds.iter().for_each(|kind| self.world.distrust(*kind));
    }

    async fn learn_servers(&mut self) {
        self.connection.learn_servers().await;
    }

    async fn write(&mut self, action: Action, view: &View) -> Result<Vec<String>, Failure> {
        let Some(seen) = &self.seen else { return Ok(Vec::new()) };
        let writer = Writer { connection: self.connection, world: &self.world, options: self.options, seen, view };
        let events = plan::events::of(view, &action);
        let written = writer.perform(action).await;
        match &written {
            Ok(_) => events.into_iter().for_each(|event| writer.announce(event)),
            Err(Failure::Stale(_)) => {}
            Err(_) => self.figures.send_modify(|figures| figures.write_failures += 1),
        }
        written
    }

    fn leads(&self) -> bool {
        self.candidate.leads()
    }

    fn vouch(&mut self, verdict: Result<(), String>) {
        match verdict {
            Ok(()) => self.candidate.vouch_for_status(),
            Err(why) => self.candidate.tell_of_refusal(&why),
        }
    }
}
