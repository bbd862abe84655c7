//! `backup`

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::Serialize;

use super::backup_source::is_place;
use super::cluster::{self, Access};
use super::evidence::Evidence;
use super::output::{Output, or_dash, table};
use super::progress::Display;
use super::storage::{Storage, identities};
use super::{backup_get, drill, task};
use crate::api::backup::Description;
use crate::api::change_log::{Moment, Span, Stretch, spans};
use crate::api::freshness::Silence;
use crate::api::task::{Job, Phase};
use crate::backup::change_log::files::Log;
use crate::backup::store::Listing;
use crate::backup::{blocking, check};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Take a backup now, to where spec.backup says. Retention never removes it
    #[command(after_help = "Example:\n  etcd-warden backup save")]
    Save {
        #[command(flatten)]
        output: Output,
    },
    /// List the backups on the nodes and in the bucket
    #[command(after_help = "Examples:
  etcd-warden backup list
  etcd-warden backup list --from /var/lib/etcd-warden/backups
  etcd-warden backup list --from s3://backups/prod --s3-endpoint https://s3.example.com")]
    List {
        /// Read this folder or s3://BUCKET/PREFIX, with no API
        #[arg(long, value_name = "PLACE")]
        from: Option<String>,
        #[command(flatten)]
        output: Output,
        #[command(flatten)]
        storage: Storage,
    },
    /// Read a backup to its end, and check it against its hashes
    #[command(after_help = "Examples:
  etcd-warden backup verify etcd-20270101T000000Z-cp2-5d41a2.db.zst
  etcd-warden backup verify ./backup.db.zst.age --identity key.txt")]
    Verify {
        /// A name from `backup list`; or, with no API, a file or an s3:// URL
        backup: String,
        /// The age key, to open an encrypted file as well
        #[arg(short, long, value_name = "FILE")]
        identity: Option<PathBuf>,
        #[command(flatten)]
        storage: Storage,
    },
    /// Restore a backup into a scratch copy, read every object there, and record the verdict beside the backup
    Drill(drill::DrillArgs),
    /// On a node: restore a backup into a scratch copy, and print the path of a read-only kubeconfig for it
    Open(drill::OpenArgs),
    /// On a node: remove the scratch copies that `backup open` has made
    #[command(after_help = "Example:\n  etcd-warden backup close")]
    Close,
    /// Fetch a backup from its node or its bucket, and check it
    Get(backup_get::Args),
}

#[derive(Serialize)]
struct Listed {
    /// A node, a folder or a bucket.
    place: String,
    #[serde(flatten)]
    backup: Description,
    /// Set where it is not known to be there still.
    #[serde(skip_serializing_if = "Option::is_none")]
    silent: Option<Silence>,
    /// Set if the change log goes on from it.
    #[serde(skip_serializing_if = "Option::is_none", rename = "changeLog")]
    span: Option<Span>,
}

pub async fn run(command: Command, access: &Access) -> Result<()> {
    match command {
        Command::Save { output } => {
            let status = task::run(&access.connect().await?, Job::Backup, None).await?;
            output.print(&status.backups.first(), |_| format!("{}\n", status.message))
        }
        Command::Drill(args) => drill::drill(args, access).await,
        Command::Open(args) => drill::open(args, access).await,
        Command::Close => drill::close(),
        Command::Get(args) => backup_get::run(args, access).await,
        Command::List { from: None, output, .. } => list(access, &output).await,
        Command::List { from: Some(place), output, storage } => {
            ensure!(
                place.starts_with("s3://") || Path::new(&place).is_dir(),
                "{place} is no folder; write one, or s3://BUCKET/PREFIX"
            );
            let store = storage.store(&place)?;
            let list = move || Ok((store.list()?, Log::beside(&store).catalog(|_| true)?.stretches()));
            let (Listing { backups, faults }, stretches) = blocking(list).await?;
            let all =
                backups.into_iter().map(|backup| Listed { place: place.clone(), backup, silent: None, span: None });
            show(&output, all.collect(), &[(place, stretches)], &faults)
        }
        Command::Verify { backup, identity, storage } if is_place(&backup) => {
            let ((store, name), keys) = (storage.find(&backup)?, identities(identity.as_ref())?);
            let verified = blocking(move || {
                let display = Display::new();
                check::verify(store.fetch(&name)?, &keys, &mut std::io::sink(), &|progress| display.bytes(progress))
            })
            .await?;
            super::print(&(verified.describe(&backup) + "\n"))
        }
        Command::Verify { backup, identity, .. } => {
            ensure!(
                identity.is_none(),
                "the key is never sent to the cluster; with --identity, name a file or an s3:// URL"
            );
            super::print(&(task::run(&access.connect().await?, Job::VerifyBackup, Some(backup)).await?.message + "\n"))
        }
    }
}

/// What is on the nodes is shown even when the bucket cannot be read.
async fn list(access: &Access, output: &Output) -> Result<()> {
    let connection = &access.connect().await?;
    let evidence = Evidence::gather(connection).await?;
    let cluster = cluster::get(connection).await?;
    let status = evidence.status_of(&cluster)?;
    let (mut all, mut faults, mut logs) = (Vec::new(), Vec::new(), Vec::new());
    let bucket = status.backup.settings.as_ref().and_then(|settings| settings.s3.as_ref()).map(|s3| s3.url());
    for (node, report) in cluster::reports(connection).await? {
        let silent = status.members.iter().find(|member| member.node == node).and_then(|member| member.silent.clone());
        all.extend(report.backups.into_iter().map(|backup| Listed {
            place: node.0.clone(),
            backup,
            silent: silent.clone(),
            span: None,
        }));
        // What a silent node last said may no longer reach the present.
        let log = report.change_log.filter(|_| silent.is_none()).map(|log| log.stretches);
        logs.extend(log.map(|stretches| (bucket.clone().unwrap_or(node.0.clone()), stretches)));
        faults.extend(report.backup_faults.iter().map(|fault| format!("{node}: {fault}")));
    }
    // Several nodes may speak of the one log in a bucket.
    logs.sort_by_key(|(_, stretches)| stretches.iter().all(|stretch| stretch.last.is_some()));
    logs.dedup_by(|a, b| a.0 == b.0);
    match bucket {
        Some(place) if !evidence.is_fresh() => {
            faults.push(format!("the operator is silent; list the bucket with `--from {place}`"))
        }
        Some(place) => match task::follow(connection, Job::ListBackups, None).await {
            Ok(listed) => {
                all.extend(listed.backups.into_iter().map(|backup| Listed {
                    place: place.clone(),
                    backup,
                    silent: None,
                    span: None,
                }));
                faults.extend((listed.phase == Phase::Failed).then_some(listed.message));
            }
            Err(error) => faults.push(format!("{error:#}")),
        },
        None => {}
    }
    all.sort_by(|a, b| a.backup.taken_at.cmp(&b.backup.taken_at));
    show(output, all, &logs, &faults)
}

/// `logs` has the stretches in each place.
fn show(output: &Output, mut all: Vec<Listed>, logs: &[(String, Vec<Stretch>)], faults: &[String]) -> Result<()> {
    for listed in &mut all {
        let own = logs.iter().flat_map(|(_, stretches)| spans(stretches, [&listed.backup]));
        listed.span = own.max_by_key(|span| span.to.as_ref().map_or(i64::MAX, |to| to.revision));
    }
    output.print(&all, |all| describe(all) + &describe_spans(all, logs))?;
    ensure!(faults.is_empty(), "the list is not complete:\n{}", faults.join("\n"));
    Ok(())
}

fn describe_spans(all: &[Listed], logs: &[(String, Vec<Stretch>)]) -> String {
    let in_place = |(place, stretches): &(String, Vec<Stretch>)| {
        let row = |Span { cluster, from, to }: Span| {
            [place.clone(), cluster.0, from.to_string(), to.map_or("now".into(), |to: Moment| to.to_string())]
        };
        spans(stretches, all.iter().map(|it| &it.backup)).into_iter().map(row).collect::<Vec<_>>()
    };
    match logs.iter().flat_map(in_place).collect::<Vec<_>>() {
        _ if logs.iter().all(|(_, stretches)| stretches.is_empty()) => String::new(),
        rows if rows.is_empty() => "\nThe change log goes on from none of these.\n".into(),
        rows => format!(
            "\nWith --to, any moment in these spans can be restored:\n{}",
            table(["LOG", "CLUSTER", "FROM", "TO"], rows)
        ),
    }
}

fn describe(all: &[Listed]) -> String {
    let rows = all.iter().map(|Listed { place, backup: it, silent, .. }| {
        let doubt =
            silent.as_ref().map(|it| format!(" (Unknown: {} silent since {})", it.part, it.since)).unwrap_or_default();
        let origin = format!("{:?}{}", it.origin, if it.damaged { ", DAMAGED" } else { "" });
        let size = format!("{} MiB", it.size.div_ceil(1 << 20));
        [
            it.name.clone(),
            format!("{place}{doubt}"),
            it.cluster_id.0.clone(),
            it.revision.to_string(),
            it.etcd_version.clone(),
            size,
            origin,
            it.kit.as_ref().map_or("-", |kit| if kit.lacks.is_empty() { "Yes" } else { "Partial" }).into(),
            or_dash(it.drill.as_ref().map(|drill| format!("{:?} {}", drill.verdict, drill.at))),
        ]
    });
    table(["NAME", "PLACE", "CLUSTER", "REVISION", "ETCD", "SIZE", "ORIGIN", "KIT", "DRILL"], rows)
}
