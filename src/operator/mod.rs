//! The operator: observes the API, asks the planner, and makes the one write that it returns.

mod lease;
mod perform;
mod world;

use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

pub use self::lease::Candidate;
use self::world::{Snapshot, World};
use crate::api::revision::Revision;
use crate::kube_api::{Connection, Failure};
use crate::plan::targets::Targets;
use crate::plan::{self, Action};

/// Everything is listed and checked this often, in case an event was lost.
const SWEEP_EVERY: Duration = Duration::from_secs(300);
/// How soon a lost Lease or a due sweep is noticed while nothing happens.
const IDLE: Duration = Duration::from_secs(5);
/// The event that explains a conflict arrives well within this.
const CATCH_UP: Duration = Duration::from_secs(1);

/// Each term of office starts from fresh lists.
pub async fn run(connection: &Connection, candidate: &Candidate, node_selector: &str) {
    loop {
        candidate.elected().await;
        tracing::info!("holding the Lease");
        lead(connection, candidate, node_selector).await;
        tracing::info!("lost the Lease");
    }
}

async fn lead(connection: &Connection, candidate: &Candidate, node_selector: &str) {
    let changed = Arc::new(Notify::new());
    let world = World::watch(connection, node_selector, &changed);
    let mut swept = Instant::now();
    while candidate.leads() {
        let next = world.snapshot().and_then(|seen| Some((decide(&seen)?, seen)));
        if let Some((action, seen)) = next {
            match perform::perform(connection, &world, seen, action).await {
                Ok(()) => {}
                Err(Failure::Stale(_)) if timeout(CATCH_UP, changed.notified()).await.is_ok() => {}
                Err(failure) => {
                    tracing::warn!("{failure}");
                    world.distrust();
                    tokio::time::sleep(CATCH_UP).await;
                }
            }
            continue;
        }
        while candidate.leads() && timeout(IDLE, changed.notified()).await.is_err() {
            if swept.elapsed() >= SWEEP_EVERY {
                swept = Instant::now();
                world.refresh();
                connection.learn_servers().await;
            }
        }
    }
}

fn decide(seen: &Snapshot) -> Option<Action> {
    damaged_revision(seen).map(Action::PruneRevision).or_else(|| plan::plan(&seen.view, &Targets::of(&seen.view)))
}

/// A revision whose content is not what its name promises. Once it is gone, the planner saves it again if needed.
fn damaged_revision(seen: &Snapshot) -> Option<String> {
    let is_damaged = |object: &&k8s_openapi::api::apps::v1::ControllerRevision| {
        let content = object.data.as_ref().map(|data| serde_json::from_value::<Revision>(data.0.clone()));
        // One that cannot be read may come from a later release, and is left alone.
        content.is_none_or(|content| content.is_ok_and(|revision| revision.name() != object.name_any()))
    };
    seen.revisions.values().find(is_damaged).map(ResourceExt::name_any)
}
