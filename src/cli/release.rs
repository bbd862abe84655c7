//! `release`

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use serde_json::json;

use super::cluster::{self, Access};
use super::rollout::follow;
use crate::api::cluster::RESTORE_LEGACY_ANNOTATION;

use crate::kube_api::Connection;
use crate::node::link::{Bulletin, Link};
use crate::node::{MANIFEST_DIR, RELEASED_FILE, disk};
use crate::render::own_pods::{KEEPER_FILE, TOOLS_FILE};

const LOOK_EVERY: Duration = Duration::from_millis(250);
const ANSWER_WITHIN: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  etcd-warden release
  etcd-warden release --restore-legacy")]
pub struct Args {
    /// First roll the manifests that the members were found with back in, one at a time
    #[arg(long)]
    restore_legacy: bool,
    /// On a node, with no API: make this node's keeper leave and stay away
    #[arg(long, conflicts_with = "restore_legacy")]
    local: bool,
    /// With --local: the kubelet's staticPodPath
    #[arg(long, default_value = MANIFEST_DIR, value_name = "DIR")]
    manifest_dir: PathBuf,
}

pub async fn run(args: Args, access: &Access) -> Result<()> {
    if args.local {
        return release_node(&args.manifest_dir).await;
    }
    let connection = &access.connect().await?;
    let cluster = cluster::get(connection).await?;
    if args.restore_legacy {
        ensure!(
            cluster.data["spec"]["managed"] != false,
            "the cluster is released already; set spec.managed to true first"
        );
        restore_legacy(connection).await?;
    }
    let patch = json!({"metadata": {"annotations": {RESTORE_LEGACY_ANNOTATION: null}}, "spec": {"managed": false}});
    cluster::patch(connection, patch).await?;
    follow(connection, None).await?;
    // The agents must still be there when their EtcdMembers go, since that is what sends the keepers away.
    while !cluster::reports(connection).await?.is_empty() {
        tokio::time::sleep(LOOK_EVERY).await;
    }
    eprintln!(
        "if the spec lives in Git, commit `managed: false`; uninstall once `kubectl -n etcd-warden get pods` shows no keeper"
    );
    Ok(())
}

async fn restore_legacy(connection: &Connection) -> Result<()> {
    let annotate = |value: Option<&str>| {
        cluster::patch(connection, json!({"metadata": {"annotations": {RESTORE_LEGACY_ANNOTATION: value}}}))
    };
    annotate(Some("true")).await?;
    let rolled = follow(connection, None).await;
    if rolled.is_err() {
        annotate(None).await?;
    }
    rolled.context("the cluster is not released, and goes back to its spec")
}

async fn release_node(manifest_dir: &Path) -> Result<()> {
    let (marker, keeper) = (manifest_dir.join(RELEASED_FILE), manifest_dir.join(KEEPER_FILE));
    if let Ok(mut link) = Link::to_keeper().await {
        let report = tokio::time::timeout(ANSWER_WITHIN, link.receive::<Bulletin>())
            .await
            .context("the keeper does not answer")??
            .report;
        ensure!(
            !report.held,
            "the member is stopped, and only the keeper can start it; run `etcd-warden member start` first"
        );
        if let Some(problem) = report.problem.filter(|problem| problem.reason == "JournalDamaged") {
            bail!(problem.message);
        }
    }
    disk::write_private(&marker, "While this file is here, etcd-warden leaves this node alone.\n")
        .context("run this as root on a node")?;
    eprintln!("waiting for the keeper to finish any step, and leave");
    // A running keeper first finishes or undoes its step, and then removes its own manifest.
    while keeper.exists() && Link::to_keeper().await.is_ok() {
        tokio::time::sleep(LOOK_EVERY).await;
    }
    ensure!(
        !crate::keeper::is_needed(),
        "the keeper is down, and has a step to finish or a stopped member to start; check the kubelet, and run this again"
    );
    disk::remove(&keeper)?;
    disk::remove(&manifest_dir.join(TOOLS_FILE))?;
    super::print(&format!(
        "this node is released, and etcd runs on; to have it managed again, remove {}\n",
        marker.display()
    ))
}
