//! Work that is asked for as an EtcdTask, and `defrag`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, ObjectMeta, PostParams};
use kube::{Api, Resource};
use tokio::sync::Notify;

use super::cluster::{self, Access};
use super::evidence::Evidence;
use super::progress::Display;
use crate::api::failure::Failure;
use crate::api::task::{EtcdTask, EtcdTaskSpec, Job, Origin, Phase, TaskStatus};
use crate::ids::digest;
use crate::kube_api::mirror::{Mirror, Selector};
use crate::kube_api::{self, Connection};

/// A task that has been still for this long may have no operator.
const STILL: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  etcd-warden defrag\n  etcd-warden defrag cp2")]
pub struct DefragArgs {
    /// Only this node's member
    node: Option<String>,
}

pub async fn defrag(args: DefragArgs, access: &Access) -> Result<()> {
    let status = run(&access.connect().await?, Job::Defragment, args.node).await?;
    let nodes: Vec<_> = status.done.iter().map(|node| node.0.as_str()).collect();
    super::print(&format!("defragmented {}\n", nodes.join(", ")))
}

/// Makes a task and follows it to its end. A task that fails is an error.
pub async fn run(connection: &Connection, action: Job, target: Option<String>) -> Result<TaskStatus> {
    let status = follow(connection, action, target).await?;
    if status.phase == Phase::Failed {
        bail!(status.message);
    }
    Ok(status)
}

/// The name is chosen here and not by the server, so that asking twice makes one task.
pub async fn create(connection: &Connection, spec: EtcdTaskSpec) -> Result<String> {
    let unique = digest(&(Timestamp::now().to_string(), std::process::id(), &spec));
    let name = format!("{:?}-{}", spec.action, &unique[..8]).to_lowercase();
    let owner = cluster::get(connection).await?.owner_ref(&kube_api::cluster_resource());
    let metadata = ObjectMeta {
        name: Some(name.clone()),
        owner_references: owner.map(|owner| vec![owner]),
        ..ObjectMeta::default()
    };
    let task = EtcdTask { metadata, spec, status: None };
    let write = |client| async {
        match Api::all(client).create(&PostParams::default(), &task).await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
            created => created.map(drop),
        }
    };
    match connection.ask(write).await {
        Err(Failure::Unanswered(why)) => {
            bail!("{why}. The task may exist all the same; see `kubectl get etcdtask {name}` before you ask again")
        }
        created => Ok(created.map(|()| name)?),
    }
}

pub async fn follow(connection: &Connection, action: Job, target: Option<String>) -> Result<TaskStatus> {
    let name = create(connection, EtcdTaskSpec::new(action, target, Origin::User)).await?;
    let is_query = action == Job::ListBackups;
    if !is_query {
        eprintln!(
            "the work goes on if you interrupt this; `kubectl delete etcdtask {name}` cancels what has not begun"
        );
    }
    watch(connection, &name, is_query).await
}

/// Shows a task until it ends. One that `is_query` is deleted then.
pub async fn watch(connection: &Connection, name: &str, is_query: bool) -> Result<TaskStatus> {
    let (changed, display) = (Arc::new(Notify::new()), Display::new());
    let tasks = Mirror::<EtcdTask>::start(connection, Api::all, Selector::named(name), &changed);
    let status = loop {
        if tokio::time::timeout(STILL, changed.notified()).await.is_err() {
            if Evidence::gather(connection).await.is_ok_and(|evidence| !evidence.is_fresh()) {
                display.say("the operator is silent, and the task waits for it; `etcd-warden status` says more");
            }
            continue;
        }
        let Some(mut objects) = tasks.objects() else { continue };
        let status = objects.remove(name).context("the task has been deleted")?.status.unwrap_or_default();
        if status.phase.is_final() {
            break status;
        }
        if !is_query {
            display.say(&status.message);
        }
        status.progress.into_iter().for_each(|progress| display.bytes(progress));
    };
    if is_query {
        let _ = connection
            .ask(|client| async { Api::<EtcdTask>::all(client).delete(name, &DeleteParams::default()).await })
            .await;
    }
    Ok(status)
}
