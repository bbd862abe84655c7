//! What the process of a node job does.

use std::cell::Cell;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use serde::{Deserialize, Serialize};

use super::drill::{Filled, Site};
use super::kubelet_config::KubeletConfig;
use super::{kit, node_jobs};
use crate::api::backup::{Description, newest_open};
use crate::api::drill::DrillSource;
use crate::api::member::NodeJob;
use crate::api::task::{Job, Origin, Outcome, Progress};
use crate::backup::check::{self, Damaged};
use crate::backup::store::{BackupStore, Listing, is_name};
use crate::backup::{self, Order};
use crate::etcd::membership::remove_silent;
use crate::ids::NodeName;
use crate::node::RUN_DIR;
use crate::node::data::Data;
use crate::settings::config::MemberConfig;
use crate::wire::keys::Keys;

/// A task's status must fit in the API.
const MAX_LISTED: usize = 400;
pub const MAX_FAULTS: usize = 10;
/// Each piece of news is two writes to the API.
const TELL_EVERY: Duration = Duration::from_secs(2);

pub fn progress_file() -> PathBuf {
    Path::new(RUN_DIR).join("node-job-progress.json")
}

#[derive(Serialize, Deserialize)]
pub struct Assignment {
    pub node_job: NodeJob,
    pub node: NodeName,
    pub config: MemberConfig,
    pub keys: Option<Keys>,
}

/// Reads the assignment from standard input.
pub async fn work() -> Result<Outcome> {
    let assignment: Assignment = node_jobs::assignment()?;
    let task = assignment.node_job.task.clone();
    let done = match assignment.node_job.job {
        Job::RemoveMember => remove_silent(&assignment.config, &assignment.node_job.target)
            .await
            .map(|done| (Ok(done.unwrap_or_else(|| "the member is gone already".into())), Vec::new())),
        _ => backup::blocking(move || on_backups(&assignment)).await,
    };
    Ok(match done {
        Ok((verdict, backups)) => Outcome { backups, ..Outcome::of(&task, verdict) },
        Err(error) => Outcome::of(&task, Err(format!("{error:#}"))),
    })
}

/// A verdict, and the backups that it is about.
type Findings = (Result<String, String>, Vec<Description>);

fn on_backups(assignment: &Assignment) -> Result<Findings> {
    let told = Cell::new(Instant::now());
    let tell = &|progress: Progress| {
        if told.get().elapsed() >= TELL_EVERY {
            told.set(Instant::now());
            let _ = std::fs::write(progress_file(), serde_json::to_vec(&progress).unwrap_or_default());
        }
    };
    let Assignment { node_job, node, config, keys } = assignment;
    let store = match &node_job.storage.s3 {
        Some(s3) => BackupStore::bucket(s3, &keys.clone().unwrap_or_default())?,
        None => BackupStore::Folder(node_job.storage.directory.clone().into()),
    };
    let order = || Order {
        node_job,
        node,
        config,
        eviction_threshold: match &store {
            BackupStore::Folder(folder) => KubeletConfig::read().eviction_threshold(folder),
            BackupStore::Bucket { .. } => 0,
        },
        kit: node_job.storage.kit.then(|| kit::gather(node_job, config)),
        tell,
    };
    let site = &Site { node, member: config, tell };
    match node_job.job {
        Job::Backup => {
            let (backup, warning) = backup::save(&order(), &store, &mut std::io::sink())?;
            let warning = warning.map(|why| format!("; older backups stay, as {why}")).unwrap_or_default();
            let lacks = backup.kit.iter().filter(|kit| !kit.lacks.is_empty());
            let lacks: String = lacks.map(|kit| format!("; its kit lacks {}", kit.lacks.join(", "))).collect();
            Ok((Ok(format!("saved {}{lacks}{warning}", store.place(&backup.name))), vec![backup]))
        }
        Job::ListBackups => {
            let Listing { backups: all, mut faults } = store.list()?;
            faults.truncate(MAX_FAULTS);
            let message = format!("{} holds {} backup(s)", store.place(""), all.len());
            let verdict = if faults.is_empty() { Ok(message) } else { Err(faults.join("\n")) };
            Ok((verdict, for_the_api(all)))
        }
        Job::VerifyBackup => verify(&store, &named(&store, &node_job.target)?, tell),
        Job::Drill if node_job.target.is_empty() && !node_job.storage.age_recipients.is_empty() => {
            let order = &order();
            match drill_before_sealing(site, order, &store) {
                Ok(backup) => Ok(verdict_of(backup, &store, config)),
                // With a backup in the outcome, no other node stores one more.
                Err(error) => Ok((Err(format!("{error:#}")), Vec::from_iter(named(&store, &order.name()?).ok()))),
            }
        }
        Job::Drill => {
            let newest = || {
                let newest = newest_open(&store.list()?.backups, &backup::owners(&node_job.cluster, config));
                newest.context("there is no backup to drill; run `etcd-warden backup save`")
            };
            let backup = named(&store, &if node_job.target.is_empty() { newest()? } else { node_job.target.clone() })?;
            site.drill_stored(store.fetch(&backup.name)?, &Vec::new())?
                .record_beside(&store, &backup)
                .map(|backup| verdict_of(backup, &store, config))
        }
        _ => bail!("{:?} is no work on backups", node_job.job),
    }
}

/// The newest, and without their long parts.
pub fn for_the_api(mut all: Vec<Description>) -> Vec<Description> {
    all.split_off(all.len().saturating_sub(MAX_LISTED)).into_iter().map(Description::summary).collect()
}

fn named(store: &BackupStore, name: &str) -> Result<Description> {
    let backup = is_name(name).then(|| store.description(name)).transpose()?.flatten();
    backup
        .filter(|it| it.name == name)
        .with_context(|| format!("there is no backup {name}; `etcd-warden backup list` shows them"))
}

/// A damaged backup is marked, so that retention keeps a good one in its place. A drill sees damage that this cannot.
fn verify(store: &BackupStore, backup: &Description, tell: &dyn Fn(Progress)) -> Result<Findings> {
    let verified =
        store.fetch(&backup.name).and_then(|stored| check::verify(stored, &Vec::new(), &mut std::io::sink(), tell));
    let marked = store.amend(backup, |it| {
        it.damaged = verified.as_ref().map_or_else(|error| it.damaged || error.is::<Damaged>(), |_| false);
    })?;
    let verdict = verified.map(|it| it.describe(&store.place(&backup.name))).map_err(|error| format!("{error:#}"));
    Ok((verdict, vec![marked.summary()]))
}

/// No node has the key to a sealed backup, so one stream goes both to the store and to the scratch copy.
fn drill_before_sealing(site: &Site<'_>, order: &Order<'_>, store: &BackupStore) -> Result<Description> {
    let name = order.name()?;
    match store.description(&name)? {
        Some(earlier) if earlier.drill.is_some() => return Ok(earlier),
        Some(_) => store.remove(&name)?,
        None => {}
    }
    let fill = |snapshot: &mut dyn Write| {
        // What a broken stream leaves is no backup, and gets no verdict.
        let (backup, _) = backup::save(order, store, snapshot).map_err(|error| anyhow!("{error:#}"))?;
        Ok(Filled { revision: backup.revision, kit: order.kit.clone().and_then(|(packed, _)| packed) })
    };
    let drilled = site.drill(DrillSource::BeforeSealing, Data::of(site.member).db_size(), fill)?;
    drilled.record_beside(store, &named(store, &name)?)
}

/// After a failure, the operator must also learn which backup is now the newest good one.
fn verdict_of(backup: Description, store: &BackupStore, config: &MemberConfig) -> Findings {
    let text = backup.drill.as_ref().map(|drill| drill.describe(&backup.name)).unwrap_or_default();
    if backup.is_good() {
        return (Ok(text), vec![backup]);
    }
    let (owners, all) = (backup::owners(&backup.cluster_id, config), store.list().unwrap_or_default().backups);
    let next = all.into_iter().rfind(|it| it.is_good() && it.origin != Origin::Upgrade && owners.contains(&it.owner));
    (Err(text), [backup].into_iter().chain(next.map(Description::summary)).collect())
}
