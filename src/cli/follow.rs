//! Follows a rollout to its end. Only fresh evidence ends it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use kube::ResourceExt;
use kube::api::DynamicObject;
use tokio::sync::Notify;

use super::evidence::Evidence;
use super::progress::Display;
use super::{cluster, status};
use crate::api::cluster::{NAME, Status, Steering, UNKNOWN};
use crate::api::failure::Failure;
use crate::api::task::Progress;
use crate::code::Code;
use crate::kube_api::mirror::{Mirror, Selector};
use crate::kube_api::{self, Connection};

const LOOK_EVERY: Duration = Duration::from_secs(3);
/// With no timeout given. It allows for an operator or an agent that is coming back after an outage.
const SILENCE_LIMIT: Duration = Duration::from_secs(60);
const ENDS: [Code; 3] = [Code::Complete, Code::Released, Code::LegacyRestored];

/// The API may be away for a while in mid-rollout; the watch waits that out.
pub async fn follow(connection: &Connection, timeout: Option<Duration>) -> Result<()> {
    let changed = Arc::new(Notify::new());
    let clusters = Mirror::start(connection, kube_api::clusters, Selector::default(), &changed);
    let (display, mut line, mut silent_since) = (Display::new(), "waiting for the API".to_owned(), None);
    let progress = async {
        loop {
            let _ = tokio::time::timeout(LOOK_EVERY, changed.notified()).await;
            let evidence = match Evidence::gather(connection).await {
                Err(error) if !matches!(error.downcast_ref(), Some(Failure::Refused { code: 403, .. })) => {
                    (line, silent_since) = ("waiting for the API".into(), None);
                    display.rollout("", Progress::default(), &line);
                    continue;
                }
                evidence => evidence?,
            };
            let Some(mut objects) = clusters.objects() else { continue };
            let cluster = objects.remove(NAME).context(cluster::NO_CLUSTER)?;
            let status = evidence.status_of(&cluster)?;
            let state =
                status.condition("Progressing").filter(|_| is_current(&status, &cluster) || !evidence.is_fresh());
            match state.filter(|state| state.status == "False") {
                // A watch can be behind without knowing it.
                Some(_) if !is_latest(connection, &cluster).await => continue,
                Some(state) if ENDS.contains(&state.reason) => return Ok((state.message.clone(), status)),
                Some(state) => bail!("{}: {}", state.reason, state.message),
                None => {}
            }
            line = state.map_or("waiting for the operator".into(), |state| state.message.clone());
            display.rollout(&status::members(&status, &evidence), updated(&status), &line);
            let is_silent = !evidence.is_fresh() || state.is_some_and(|state| state.status == UNKNOWN);
            silent_since = is_silent.then(|| silent_since.unwrap_or_else(Instant::now));
            if timeout.is_none() && silent_since.is_some_and(|since| since.elapsed() >= SILENCE_LIMIT) {
                bail!("{}: {line}", state.map_or(&Code::OperatorSilent, |state| &state.reason));
            }
        }
    };
    let ended = tokio::time::timeout(timeout.unwrap_or(Duration::MAX), progress).await;
    drop(display);
    let (message, status) = ended.ok().with_context(|| format!("the rollout has not ended in time: {line}"))??;
    if let Some(trouble) = status.condition("Degraded").filter(|_| status.is("Degraded")) {
        eprintln!("warning: {}", trouble.message);
    }
    super::print(&format!("{message}\n"))
}

async fn is_latest(connection: &Connection, seen: &DynamicObject) -> bool {
    cluster::get(connection).await.is_ok_and(|now| now.resource_version() == seen.resource_version())
}

fn updated(status: &Status) -> Progress {
    let (done, total) = status.updated.split_once('/').unwrap_or_default();
    Progress { done: done.parse().unwrap_or(0), total: total.parse().unwrap_or(0) }
}

/// Annotations do not raise the generation, so the status echoes them.
fn is_current(status: &Status, cluster: &DynamicObject) -> bool {
    Some(status.observed_generation) == cluster.metadata.generation
        && status.observed_annotations == Steering::of(cluster.annotations())
}
