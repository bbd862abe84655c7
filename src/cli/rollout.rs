//! `rollout`

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::api::{DynamicObject, PostParams};
use serde_json::json;

use super::cluster::{self, Access};

use super::follow::follow;
use crate::api::UNDO_ON_A_NODE;
use crate::api::cluster::{Document, NAME, PAUSED_ANNOTATION, RESTART_ANNOTATION, RESUMED_ANNOTATION};

use crate::api::failure::Failure;
use crate::api::report::Report;
use crate::api::revision::Revision;
use crate::ids::NodeName;
use crate::kube_api::{self, Connection};
use crate::settings::spec::Spec;
use crate::settings::version::Version;
use crate::settings::yaml;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  etcd-warden rollout status --timeout 10m
  etcd-warden rollout undo --to-revision 3
  etcd-warden rollout downgrade gcr.io/etcd-development/etcd:v3.6.18 --dry-run")]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// Show progress until the rollout ends; exit 1 if it has failed, is paused, or nothing fresh is known
    Status {
        /// Give up after this long, as in 90s, 10m or 1h
        #[arg(long, value_parser = duration)]
        timeout: Option<Duration>,
    },
    /// Start no further step
    Pause,
    /// Go on after `pause`, or after a restore
    Resume,
    /// Go back to the last revision that every member ran, and print the spec to commit
    Undo {
        /// Go to this revision instead
        #[arg(long, value_name = "NUMBER")]
        to_revision: Option<i64>,
    },
    /// Restart every member, one at a time. This also tries a failed revision again
    Restart,
    /// Go back one minor, through etcd's downgrade API
    Downgrade(super::downgrade::Args),
}

fn duration(text: &str) -> Result<Duration, String> {
    let spelt = if text.parse::<u64>().is_ok() { format!("{text}s") } else { text.to_owned() };
    let duration = spelt.parse::<k8s_openapi::jiff::SignedDuration>().ok().and_then(|signed| signed.try_into().ok());
    duration.ok_or_else(|| "write a duration like 90s, 10m or 1h".into())
}

pub async fn run(args: Args, access: &Access) -> Result<()> {
    let is_way_back = matches!(args.verb, Verb::Undo { .. } | Verb::Pause);
    steer(args, access).await.map_err(|error| match error.downcast_ref() {
        // A refusal of the user's own rights or words is no sign of trouble.
        Some(Failure::Unanswered(_) | Failure::Refused { code: 413 | 429 | 500.., .. }) if is_way_back => {
            anyhow!("{error:#}. {UNDO_ON_A_NODE}")
        }
        Some(_) | None => error,
    })
}

async fn steer(args: Args, access: &Access) -> Result<()> {
    let connection = &access.connect().await?;
    let cluster = match args.verb {
        Verb::Status { timeout } => match cluster::get_once(connection).await {
            Err(error) if matches!(error.downcast_ref(), Some(Failure::Unanswered(_))) => {
                eprintln!("waiting for {error}");
                return follow(connection, timeout).await;
            }
            cluster => cluster?,
        },
        Verb::Pause | Verb::Resume | Verb::Undo { .. } | Verb::Restart | Verb::Downgrade(_) => {
            cluster::get(connection).await?
        }
    };
    let (annotations, done) = match args.verb {
        Verb::Status { timeout } => return follow(connection, timeout).await,
        Verb::Downgrade(args) => return super::downgrade::run(args, connection).await,
        Verb::Undo { to_revision } => return undo(connection, cluster, to_revision).await,
        Verb::Pause => (json!({PAUSED_ANNOTATION: "true"}), "paused; a step that is under way is finished or undone"),
        Verb::Restart => (json!({RESTART_ANNOTATION: Timestamp::now().to_string()}), "restarting"),
        Verb::Resume if cluster.data["spec"]["rollout"]["paused"] == true => {
            bail!("spec.rollout.paused is set, and only a change of the spec unsets it")
        }
        Verb::Resume => {
            let ledger = kube_api::status_of(&cluster)?.ledger;
            (
                json!({PAUSED_ANNOTATION: null, RESUMED_ANNOTATION: ledger.restored.then(|| ledger.last.epoch.to_string())}),
                "resumed",
            )
        }
    };
    cluster::patch(connection, json!({"metadata": {"annotations": annotations}})).await?;
    super::print(&format!("{done}\n"))
}

async fn undo(connection: &Connection, mut cluster: DynamicObject, number: Option<i64>) -> Result<()> {
    let number = number.or(kube_api::status_of(&cluster)?.undo_target());
    let number = number.context("no earlier revision has run on every member; edit the spec, or pass --to-revision")?;
    let stored = cluster::revisions(connection).await?.into_iter().find(|(object, _)| object.revision == number);
    let (_, revision) =
        stored.with_context(|| format!("there is no revision {number}; `etcd-warden history` lists them"))?;

    // Without the number, a second `undo` could go back one more.
    let unsure = || format!("the spec may have gone back; if you ask again, pass `--to-revision {number}`");
    let generation = cluster.metadata.generation;
    let document = loop {
        let spec = revision.spec.with_policy_of(&Spec::policy_from_json(&cluster.data["spec"])?);
        cluster.data["spec"] = json!(spec);
        let mut document = Document::new(spec);
        cluster.annotations_mut().remove(RESTART_ANNOTATION);
        document
            .metadata
            .annotations
            .extend(revision.restarted_at.clone().map(|time| (RESTART_ANNOTATION.into(), time)));
        cluster.annotations_mut().extend(document.metadata.annotations.clone());
        let write = |client| async { kube_api::clusters(client).replace(NAME, &PostParams::default(), &cluster).await };
        match connection.ask(write).await {
            // The operator wrote the status meanwhile, or an earlier try landed and its answer was lost.
            Err(Failure::Stale(_)) => {}
            Err(failure @ Failure::Unanswered(_)) => return Err(failure).with_context(unsure),
            written => break written.map(|_| document)?,
        }
        let written = std::mem::replace(&mut cluster, cluster::get(connection).await.with_context(unsure)?);
        if wish(&cluster).is_some_and(|stored| Some(stored) == wish(&written)) {
            break document;
        }
        if cluster.metadata.generation != generation {
            bail!(
                "someone changed the spec meanwhile, and that stands; look at it, and to go back all the same, pass `--to-revision {number}`"
            );
        }
    };
    if is_a_minor_back(connection, &revision).await {
        eprintln!(
            "that revision has an older minor of etcd, so it waits until you run `etcd-warden rollout downgrade`"
        );
    }
    eprintln!("going back to revision {number}; if the spec lives in Git, commit this:");
    super::print(&yaml::to_string(&document)?)
}

/// While some member still runs the older minor, the others follow it with no downgrade.
async fn is_a_minor_back(connection: &Connection, revision: &Revision) -> bool {
    let is_ahead = |(node, report): &(NodeName, Report)| {
        let target = revision.config(node, report.base.as_ref()).ok().and_then(|config| config.version());
        let running = report.version.as_ref().and_then(|version| version.parse::<Version>().ok());
        target.zip(running).is_some_and(|(target, running)| target.minor < running.minor)
    };
    cluster::reports(connection).await.is_ok_and(|all| !all.is_empty() && all.iter().all(is_ahead))
}

/// What `undo` writes, whichever defaults the API server has filled in.
fn wish(cluster: &DynamicObject) -> Option<(Spec, Option<&String>)> {
    Some((Spec::from_json(cluster.data["spec"].clone()).ok()?, cluster.annotations().get(RESTART_ANNOTATION)))
}
