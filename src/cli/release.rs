//! `release`

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::cluster::{self, Access};
use super::diff;
use super::follow::follow;
use crate::api::backup::left_behind;
use crate::api::cluster::RESTORE_LEGACY_ANNOTATION;
use crate::code::Code;
use crate::kube_api::{Connection, kubeadm};
use crate::node::link::Link;
use crate::node::{MANIFEST_DIR, RELEASED_FILE, disk};
use crate::plan::kubeadm::{KubeadmConfig, pin_warning};
use crate::render::own_pods::{KEEPER_FILE, TOOLS_FILE};
use crate::settings::config::MemberConfig;
use crate::settings::resolve::lay_over;
use crate::settings::spec::Spec;
use crate::settings::version::Version;
use crate::wire::messages::KeeperStatus;

const LOOK_EVERY: Duration = Duration::from_millis(250);
const ANSWER_WITHIN: Duration = Duration::from_secs(30);
const KUBEADM_DROPS: &str = "before kubeadm next joins or upgrades a node, put any flag that etcd cannot do without, such as \
                             a larger quota, in etcd.local.extraArgs there";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  etcd-warden release
  etcd-warden release --restore-legacy")]
pub struct Args {
    /// First roll the manifests that the members were found with back in, one at a time
    #[arg(long)]
    restore_legacy: bool,
    /// With --restore-legacy: do not ask before settings are lowered or dropped
    #[arg(short, long, requires = "restore_legacy")]
    yes: bool,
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
    if let Some(procedure) = crate::kube_api::status_of(&cluster)?.ledger.procedure {
        anyhow::bail!(
            "{} is under way; wait for it, or call it off with its command's --cancel",
            procedure.goal.title()
        );
    }
    if args.restore_legacy {
        ensure!(
            cluster.data["spec"]["managed"] != false,
            "the cluster is released already; set spec.managed to true first"
        );
        let losses = losses(connection).await?;
        if !losses.is_empty() {
            eprintln!("The original manifests differ from what the members run:\n{losses}");
            ensure!(
                args.yes || super::confirm()?,
                "nothing was changed; answer yes, or pass --yes. A plain `release` keeps what runs"
            );
        }
        restore_legacy(connection).await?;
    }
    let reports = cluster::reports(connection).await?;
    let before = kubeadm_config(connection).await;
    let patch = json!({"metadata": {"annotations": {RESTORE_LEGACY_ANNOTATION: null}}, "spec": {"managed": false}});
    cluster::patch(connection, patch).await?;
    follow(connection, None).await?;
    // The agents must still be there when their EtcdMembers go, since that is what sends the keepers away.
    while !cluster::reports(connection).await?.is_empty() {
        tokio::time::sleep(LOOK_EVERY).await;
    }
    reports
        .iter()
        .filter_map(|(node, report)| left_behind(node, &report.backups))
        .for_each(|stays| eprintln!("{stays}"));
    let minor =
        reports.iter().filter_map(|(_, it)| it.version.as_ref()?.parse::<Version>().ok()).min().map(|it| it.minor);
    let config = kubeadm_config(connection).await;
    if let Some(changes) = before.zip(config.as_ref()).and_then(|(before, after)| before.describe(after)) {
        eprintln!("kubeadm-config now has: {changes}\n{KUBEADM_DROPS}");
    }
    config.and_then(|config| pin_warning(&config, minor)).inspect(|warning| eprintln!("{}", warning.message));
    eprintln!(
        "if the spec lives in Git, commit `managed: false`; uninstall once `kubectl -n etcd-warden get pods` shows no keeper"
    );
    Ok(())
}

/// A release goes ahead whether or not this user may read it.
async fn kubeadm_config(connection: &Connection) -> Option<KubeadmConfig> {
    kubeadm::config_in(&kubeadm::get(connection).await.ok()??)
}

/// What the members have that their originals lack, a line each.
async fn losses(connection: &Connection) -> Result<String> {
    let (revisions, mut nodes) = (cluster::revisions(connection).await?, BTreeMap::<_, Vec<_>>::new());
    for (node, report) in cluster::reports(connection).await? {
        let now = diff::running(&node, &report, revisions.iter().map(|(_, revision)| revision));
        let original = lay_over(&Spec::default(), &node, report.base.as_ref()).ok();
        let lost = now.zip(original).map(|(now, original)| lost(&now, &original)).unwrap_or_default();
        lost.into_iter().for_each(|line| nodes.entry(line).or_default().push(node.0.clone()));
    }
    Ok(nodes.into_iter().map(|(line, nodes)| format!("  {line} ({})\n", nodes.join(", "))).collect())
}

fn lost(now: &MemberConfig, original: &MemberConfig) -> Vec<String> {
    let settings = |it: &MemberConfig| {
        let volumes: BTreeMap<_, _> = it.volumes.iter().map(|volume| (&volume.name, &volume.host_path)).collect();
        diff::values(json!({
            "image": it.image, "args": it.flags, "env": it.env, "resources": it.resources, "volumes": volumes,
            "podLabels": it.pod_labels, "podAnnotations": it.pod_annotations,
        }))
    };
    let (now, original) = (settings(now), settings(original));
    let changed = now.iter().filter(|(path, value)| original.get(*path) != Some(value)).map(|(path, value)| {
        original
            .get(path)
            .map_or(format!("{path}={value} is dropped"), |old| format!("{path} goes from {value} back to {old}"))
    });
    let back = original.iter().filter(|(path, _)| !now.contains_key(*path));
    changed.chain(back.map(|(path, value)| format!("{path}={value} comes back"))).collect()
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
        let KeeperStatus { node, report, .. } =
            tokio::time::timeout(ANSWER_WITHIN, link.receive()).await.context("the keeper does not answer")??;
        ensure!(
            !report.held,
            "the member is stopped, and only the keeper can start it; run `etcd-warden member start` first"
        );
        if let Some(problem) = report.problem.filter(|problem| problem.reason == Code::JournalDamaged) {
            bail!(problem.message);
        }
        left_behind(&node, &report.backups).inspect(|stays| eprintln!("{stays}"));
    }
    disk::write_private(&marker, "While this file is here, etcd-warden leaves this node alone.\n")
        .context("run this as root on a node")?;
    eprintln!("waiting for the keeper to finish any step, and leave");
    // A running keeper first finishes or undoes its step, and then removes its own manifest.
    while keeper.exists() && Link::to_keeper().await.is_ok() {
        tokio::time::sleep(LOOK_EVERY).await;
    }
    ensure!(
        !crate::linux::is_needed(),
        "the keeper is down, and has a step to finish or a stopped member to start; check the kubelet, and run this again"
    );
    crate::linux::uninstall(manifest_dir)?;
    disk::remove(&manifest_dir.join(TOOLS_FILE))?;
    super::print(&format!(
        "this node is released, and etcd runs on; to have it managed again, remove {}\n",
        marker.display()
    ))
}
