//! `backup drill`, `backup open` and `backup close`

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::backup_source::{self, Source, is_place, own_member};
use super::cluster::Access;
use super::in_keeper::heard_reports;
use super::output::{Output, table};
use super::past::{Finder, To};
use super::progress::Display;
use super::storage::{Storage, identities};
use super::task;
use crate::api::backup::{Description, newest_to_drill};
use crate::api::change_log::Moment;
use crate::api::drill::Drill;
use crate::api::task::Job;
use crate::backup::store::BackupStore;
use crate::backup::{blocking, owners};
use crate::linux::drill::Site;
use crate::linux::kubelet_config::KubeletConfig;
use crate::linux::scratch_copy;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  etcd-warden backup drill
  etcd-warden backup drill etcd-20270101T000000Z-cp2-5d41a2.db.zst -o json
  etcd-warden backup drill etcd-20270101T000000Z-cp2-5d41a2.db.zst.age --identity key.txt
  etcd-warden backup drill --to latest")]
pub struct DrillArgs {
    /// A name from `backup list`; or, on a node, a file or an s3:// URL. The default is the newest, or with
    /// ageRecipients a new one, before it is sealed
    backup: Option<String>,
    #[command(flatten)]
    to: To,
    /// On a node: the age key of an encrypted backup
    #[arg(short, long, value_name = "FILE")]
    identity: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    storage: Storage,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  etcd-warden backup open etcd-20270101T000000Z-cp2-5d41a2.db.zst --for 30m
  etcd-warden backup open --to 14:05")]
pub struct OpenArgs {
    /// A name from `backup list`, a file or an s3:// URL. With --to it may be left out
    #[arg(required_unless_present = "to")]
    backup: Option<String>,
    #[command(flatten)]
    to: To,
    /// The age key of an encrypted backup
    #[arg(short, long, value_name = "FILE")]
    identity: Option<PathBuf>,
    /// After how long the copy is removed, counted from now
    #[arg(long = "for", value_name = "TIME", default_value = "1h", value_parser = limit)]
    limit: Duration,
    #[command(flatten)]
    storage: Storage,
}

pub fn limit(text: &str) -> Result<Duration, &'static str> {
    let limit = text.parse::<SignedDuration>().ok().filter(|it| (1..=24 * 3_600).contains(&it.as_secs()));
    limit.map(SignedDuration::unsigned_abs).ok_or("write a time like 30m or 2h, up to 24h")
}

/// For an auditor: the record, and what it is of.
#[derive(Serialize)]
struct Report {
    backup: String,
    /// A plain snapshot has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<Description>,
    /// Where the change log took it.
    #[serde(skip_serializing_if = "Option::is_none")]
    moment: Option<Moment>,
    drill: Drill,
}

pub async fn drill(args: DrillArgs, access: &Access) -> Result<()> {
    let mut report = match &args.backup {
        _ if args.to.target.is_some() => at_a_moment(&args, access).await?,
        None if args.identity.is_some() => bail!("--identity needs a backup's name, or --to"),
        Some(backup) if is_place(backup) || args.identity.is_some() => on_this_node(backup, &args, access).await?,
        backup => through_the_api(backup.clone(), access).await?,
    };
    report.description.iter_mut().for_each(|it| it.drill = None);
    let Report { backup, drill, moment, .. } = &report;
    let what = moment.as_ref().map_or(backup.clone(), |moment| format!("{backup}, with the change log to {moment},"));
    let verdict = format!("{}: {}", drill.node, drill.describe(&what));
    args.output.print(&report, |_| if drill.has_passed() { describe(drill, &verdict) } else { String::new() })?;
    ensure!(drill.has_passed(), verdict);
    Ok(())
}

fn describe(drill: &Drill, verdict: &str) -> String {
    let counts = table(["KIND", "OBJECTS"], drill.counts.iter().map(|(kind, count)| [kind.clone(), count.to_string()]));
    let skipped = (!drill.skipped.is_empty()).then(|| {
        format!("Not listed, since a scratch copy calls no webhook or extension server: {}\n", drill.skipped.join(", "))
    });
    format!("{counts}{}{verdict}\n", skipped.unwrap_or_default())
}

async fn through_the_api(name: Option<String>, access: &Access) -> Result<Report> {
    let connection = &access.connect().await?;
    let (settings, reports) = (backup_source::settings(connection).await?, heard_reports(connection).await?);
    let reports = || reports.iter().map(|(_, report)| report);
    let owners: Vec<_> = reports().flat_map(|report| report.backup_owners.clone()).collect();
    let name = name.or_else(|| newest_to_drill(&settings, reports().flat_map(|report| &report.backups), &owners));
    let status = task::follow(connection, Job::Drill, name).await?;
    let drilled = status.backups.into_iter().find_map(|it| Some((it.name.clone(), it.drill.clone()?, it)));
    let (backup, drill, description) = drilled.context(status.message)?;
    Ok(Report { backup, description: Some(description), moment: None, drill })
}

async fn on_this_node(backup: &str, args: &DrillArgs, access: &Access) -> Result<Report> {
    let ((node, member), keys) = (own_member()?, identities(args.identity.as_ref())?);
    let source = Source::find(backup, &args.storage, access).await?;
    let (store, name) = match &source {
        Source::Store(store, name) => (store.clone(), name.clone()),
        Source::Node { node, .. } => bail!("{backup} is on {node}, where its record belongs; run this there"),
    };
    let (stored, is_in_bucket) = (source.fetch().await?, matches!(store, BackupStore::Bucket { .. }));
    eprintln!("restoring {} into a scratch copy", stored.place);
    let report = blocking(move || {
        let (description, display) = (stored.description.clone(), Display::new());
        let drilled =
            Site { node: &node, member: &member, tell: &|it| display.bytes(it) }.drill_stored(stored, &keys)?;
        // Another cluster's backup may need keys that this one lacks, and a renamed file speaks for no backup.
        let is_ours = |it: &&Description| it.name == name && owners(&it.cluster_id, &member).contains(&it.owner);
        if let Some(Err(error)) = description.as_ref().filter(is_ours).map(|it| drilled.record_beside(&store, it)) {
            eprintln!("warning: the record is not stored beside the backup: {error:#}");
        }
        Ok(Report { backup: name, description, moment: None, drill: drilled.record })
    });
    let report = report.await?;
    if is_in_bucket && let Ok(connection) = access.connect_on_node().await {
        // Only a task can show the operator what is in the bucket.
        let spec = crate::api::task::EtcdTaskSpec::new(Job::ListBackups, None, Default::default());
        let _ = task::create(&connection, spec).await;
    }
    Ok(report)
}

/// The record is not stored, since a failure may be the log's and not the backup's.
async fn at_a_moment(args: &DrillArgs, access: &Access) -> Result<Report> {
    let ((node, member), finder) = (own_member()?, Finder::new(args.identity.as_ref(), &args.storage, access)?);
    let (stored, keys) = (finder.fetch(args.backup.as_deref(), args.to.target).await?, finder.keys);
    eprintln!("restoring {stored} into a scratch copy");
    blocking(move || {
        let (description, moment) = (stored.description.clone(), stored.route.as_ref().map(|it| it.moment.clone()));
        let (backup, display) = (description.as_ref().map(|it| it.name.clone()).unwrap_or_default(), Display::new());
        let site = Site { node: &node, member: &member, tell: &|it| display.bytes(it) };
        Ok(Report { backup, description, moment, drill: site.drill_stored(stored, &keys)?.record })
    })
    .await
}

pub async fn open(args: OpenArgs, access: &Access) -> Result<()> {
    let ((node, member), finder) = (own_member()?, Finder::new(args.identity.as_ref(), &args.storage, access)?);
    let (stored, keys) = (finder.fetch(args.backup.as_deref(), args.to.target).await?, finder.keys);
    eprintln!("restoring {stored} into a scratch copy");
    let until = crate::api::time_of((Timestamp::now() + args.limit).as_second());
    let kubeconfig = blocking(move || {
        let display = Display::new();
        Site { node: &node, member: &member, tell: &|it| display.bytes(it) }.open(stored, &keys, args.limit)?.0.keep()
    });
    let kubeconfig = kubeconfig.await?;
    eprintln!(
        "the copy is read-only, and lasts until {until} or `etcd-warden backup close`; pass this to kubectl --kubeconfig:"
    );
    super::print(&format!("{}\n", kubeconfig.display()))
}

pub fn close() -> Result<()> {
    ensure!(rustix::process::geteuid().is_root(), "run this as root on the node where the backup is open");
    super::print(&format!("closed {} scratch copies\n", scratch_copy::close_all(&KubeletConfig::read().manifest_dir())))
}
