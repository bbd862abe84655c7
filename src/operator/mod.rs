//! The operator: observes the API, asks the planner, and makes the one write that it returns.

mod guards;
mod hearing;
mod lease;
mod metrics;
mod perform;
mod setbacks;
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
pub use self::world::has_machine;
use self::world::{Snapshot, World};
use crate::api::revision::Revision;
use crate::kube_api::{Connection, Failure};
use crate::plan::targets::Targets;
use crate::plan::{self, Action, View, refusals};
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
        let (looked, seen) = (Instant::now(), world.snapshot());
        let has_no_cluster = world.clusters.objects().is_some_and(|all| all.is_empty());
        figures.send_modify(|figures| {
            let cluster = |view: &View| (view.status.clone(), view.backup().cloned().unwrap_or_default());
            let last_known = figures.cluster.take().filter(|_| !has_no_cluster);
            (figures.leads, figures.cluster) = (leads, seen.as_ref().map(|seen| cluster(&seen.view)).or(last_known));
            figures.checked = world.status_checked().filter(|_| seen.is_some()).unwrap_or(figures.checked);
        });
        let action = seen.as_ref().and_then(|seen| decide(seen, leads));
        let is_true = |seen: &Snapshot| {
            !seen.view.refusals.contains_key(refusals::STATUS) && action.as_ref().is_none_or(Action::follows_status)
        };
        if leads && (has_no_cluster || seen.as_ref().is_some_and(is_true)) {
            candidate.vouch_for_status();
        }
        let tidied = if leads && has_no_cluster { tidy(connection, &world).await } else { None };
        let failure = match (action.zip(seen.as_ref()), tidied) {
            (Some((action, seen)), _) => {
                write(&Writer { connection, world: &world, options, seen }, action, candidate, &changed).await
            }
            (None, Some(result)) => result.err(),
            (None, None) if seen.is_some() && world.setbacks.borrow_mut().forget_unwanted(looked) => None,
            (None, None) => {
                // Leases call for a turn only when one lapses or comes back.
                let has_other_silence = || match &seen {
                    Some(seen) => world.silent_agents(&seen.members).is_some_and(|silent| {
                        let known = seen.view.members.iter().filter(|(_, member)| member.silent_since.is_some());
                        !known.map(|(node, _)| &node.0).eq(silent.keys())
                    }),
                    None => !has_no_cluster && world.snapshot().is_some(),
                };
                let is_due = || {
                    leads != candidate.leads()
                        || looked.elapsed() >= TICK
                        || world.is_drain_due()
                        || world.setbacks.borrow().has_fallen_due(looked)
                };
                while !is_due() && timeout(IDLE, changed.notified()).await.is_err() && !has_other_silence() {}
                None
            }
        };
        if let Some(failure) = failure {
            figures.send_modify(|figures| figures.write_failures += u64::from(!matches!(failure, Failure::Stale(_))));
            tracing::warn!("{failure}");
        }
    }
}

/// Undoes one thing that a deleted EtcdCluster has left, if there is any.
async fn tidy(connection: &Connection, world: &World) -> Option<Result<(), Failure>> {
    let result = match world.forsaken_node() {
        Some(node) => guards::set_cordon(connection, world, &node, false).await,
        None => perform::replace_kubeadm_config(connection, world, &world.forsaken_kubeadm_config()?).await,
    };
    if result.is_err() {
        world.nodes.distrust();
        world.kubeadm.distrust();
        tokio::time::sleep(TICK).await;
    }
    Some(result)
}

/// What the planner would see now. `None` if it cannot all be read.
pub async fn look(connection: &Connection, node_selector: &str) -> Option<View> {
    let changed = Arc::new(Notify::new());
    let world = World::watch(connection, node_selector, &changed);
    let listed = async {
        loop {
            let _ = timeout(IDLE, changed.notified()).await;
            if let Some(seen) = world.snapshot() {
                return seen.view;
            }
        }
    };
    timeout(6 * TICK, listed).await.ok()
}

/// Makes one write, and returns its failure unless news explains that.
async fn write(writer: &Writer<'_>, action: Action, candidate: &Candidate, changed: &Notify) -> Option<Failure> {
    let (world, object) = (writer.world, action.object());
    let (is_status, events) = (object == refusals::STATUS, plan::events::of(&writer.seen.view, &action));
    let Err(failure) = writer.perform(action.clone()).await else {
        events.into_iter().for_each(|event| writer.announce(event));
        world.setbacks.borrow_mut().succeeded(&object);
        if is_status {
            candidate.vouch_for_status();
        }
        return None;
    };
    if matches!(failure, Failure::Stale(_)) && timeout(CATCH_UP, changed.notified()).await.is_ok() {
        return None;
    }
    // A write that was refused has changed nothing.
    if !matches!(failure, Failure::Refused { .. }) {
        world.distrust_after(&action);
    }
    let is_passed_over = world.setbacks.borrow_mut().failed(object, &failure);
    match is_passed_over {
        true if is_status => candidate.tell_of_refusal(&failure.to_string()),
        true => {}
        false => tokio::time::sleep(CATCH_UP).await,
    }
    Some(failure)
}

fn decide(seen: &Snapshot, leads: bool) -> Option<Action> {
    let (view, targets) = (&seen.view, &Targets::of(&seen.view));
    if !leads {
        return plan::plan_standing_by(view, targets);
    }
    damaged_revision(seen)
        .map(Action::PruneRevision)
        .filter(|prune| view.may(prune))
        .or_else(|| plan::plan(view, targets))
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
