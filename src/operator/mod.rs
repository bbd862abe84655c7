//! The operator: observes the API, asks the planner, and makes the one write that it returns.

mod guards;
mod lease;
mod metrics;
mod perform;
mod world;

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::apps::v1::ControllerRevision;
use kube::ResourceExt;
use tokio::net::TcpListener;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout};

pub use self::lease::Candidate;
use self::metrics::Figures;
use self::perform::Writer;
use self::world::{Snapshot, World};
use crate::api::revision::Revision;
use crate::kube_api::{Connection, Failure};
use crate::plan::targets::Targets;
use crate::plan::{self, Action, View};
use crate::serve;

pub const NODE_SELECTOR: &str = "node-role.kubernetes.io/control-plane";
/// Everything is listed and checked this often, in case an event was lost.
const SWEEP_EVERY: Duration = Duration::from_secs(300);
/// How soon a change of the Lease, or a due sweep or round of a drain, is noticed while nothing else happens.
const IDLE: Duration = Duration::from_millis(500);
/// Schedules, grace periods and retries are looked at this often.
const TICK: Duration = Duration::from_secs(5);
/// The event that explains a conflict arrives well within this.
const CATCH_UP: Duration = Duration::from_secs(1);

pub struct Options {
    /// The name of this pod.
    pub pod: String,
    pub node_selector: String,
    pub keeper_port: u16,
}

/// Every replica watches, since one without the Lease may still close the disruption budget.
pub async fn run(connection: &Connection, candidate: &Candidate, options: &Options, port: TcpListener) {
    let (figures, shown) = watch::channel(Figures::default());
    serve::spawn(port, move |path, _| {
        std::future::ready(if path == "/metrics" { shown.borrow().sheet().into_answer() } else { serve::health(&path) })
    });
    let changed = Arc::new(Notify::new());
    let world = World::watch(connection, &options.node_selector, &changed);
    let (mut leads, mut swept) = (false, Instant::now());
    loop {
        if leads != candidate.leads() || swept.elapsed() >= SWEEP_EVERY {
            if leads != candidate.leads() {
                leads = !leads;
                tracing::info!("{} the Lease", if leads { "holding" } else { "lost" });
            }
            swept = Instant::now();
            world.distrust();
            connection.learn_servers().await;
            continue;
        }
        let (seen, looked) = (world.snapshot(), Instant::now());
        figures.send_modify(|figures| {
            let cluster = |view: &View| (view.status.clone(), view.spec.clone().unwrap_or_default().backup);
            let last_known =
                figures.cluster.take().filter(|_| world.clusters.objects().is_none_or(|all| !all.is_empty()));
            (figures.leads, figures.cluster) = (leads, seen.as_ref().map(|seen| cluster(&seen.view)).or(last_known));
        });
        let next = seen.and_then(|seen| Some((decide(&seen, leads)?, seen)));
        let outcome = match (next, world.forsaken_node().filter(|_| leads)) {
            (Some((action, seen)), _) => {
                write(&Writer { connection, world: &world, options, seen: &seen }, action).await
            }
            (None, Some(node)) => guards::set_cordon(connection, &world, &node, false).await,
            // What was refused is no longer wanted.
            (None, None) if world.snapshot().is_some() && world.refusal.take().is_some() => continue,
            (None, None) => {
                let is_due = || leads != candidate.leads() || looked.elapsed() >= TICK || world.is_drain_due();
                while !is_due() && timeout(IDLE, changed.notified()).await.is_err() {}
                continue;
            }
        };
        match outcome {
            Ok(()) => {}
            Err(Failure::Stale(_)) if timeout(CATCH_UP, changed.notified()).await.is_ok() => {}
            Err(failure) => {
                figures
                    .send_modify(|figures| figures.write_failures += u64::from(!matches!(failure, Failure::Stale(_))));
                tracing::warn!("{failure}");
                world.distrust();
                tokio::time::sleep(CATCH_UP).await;
            }
        }
    }
}

/// What the planner would see now. `None` if it cannot all be read.
pub async fn look(connection: &Connection, node_selector: &str) -> Option<View> {
    let changed = Arc::new(Notify::new());
    let world = World::watch(connection, node_selector, &changed);
    loop {
        timeout(2 * TICK, changed.notified()).await.ok()?;
        if let Some(seen) = world.snapshot() {
            return Some(seen.view);
        }
    }
}

/// Remembers a refusal for the status, which would otherwise not show why nothing moves.
async fn write(writer: &Writer<'_>, action: Action) -> Result<(), Failure> {
    let is_status = matches!(action, Action::WriteStatus(_));
    let events = plan::events::of(&writer.seen.view, &action);
    let outcome = writer.perform(action).await;
    events.into_iter().filter(|_| outcome.is_ok()).for_each(|event| writer.announce(event));
    match &outcome {
        Ok(()) if !is_status => drop(writer.world.refusal.take()),
        Err(Failure::Refused { message, .. }) => drop(writer.world.refusal.replace(Some(message.clone()))),
        Ok(()) | Err(Failure::Stale(_) | Failure::Unanswered(_)) => {}
    }
    outcome
}

fn decide(seen: &Snapshot, leads: bool) -> Option<Action> {
    let (view, targets) = (&seen.view, &Targets::of(&seen.view));
    if !leads {
        return plan::plan_standing_by(view, targets);
    }
    damaged_revision(seen).map(Action::PruneRevision).or_else(|| plan::plan(view, targets))
}

/// A revision whose content is not what its name promises. Once it is gone, the planner saves it again if needed.
fn damaged_revision(seen: &Snapshot) -> Option<String> {
    let is_damaged = |object: &&ControllerRevision| {
        let content = object.data.as_ref().map(|data| serde_json::from_value::<Revision>(data.0.clone()));
        // One that cannot be read may come from a later release, and is left alone.
        content.is_none_or(|content| content.is_ok_and(|revision| revision.name() != object.name_any()))
    };
    seen.revisions.values().find(is_damaged).map(ResourceExt::name_any)
}
