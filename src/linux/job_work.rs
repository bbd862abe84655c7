//! What the process of a node job does.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::kubelet_config::KubeletConfig;
use crate::api::backup::Description;
use crate::api::member::NodeJob;
use crate::api::task::{Job, Outcome, Progress};
use crate::backup::check::{self, Damaged};
use crate::backup::store::{BackupStore, Listing, NAME_START};
use crate::backup::{self, Order};
use crate::etcd::membership::remove_silent;
use crate::ids::NodeName;
use crate::node::RUN_DIR;
use crate::settings::config::MemberConfig;
use crate::wire::keys::Keys;

/// A task's status must fit in the API.
pub const MAX_LISTED: usize = 400;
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
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
    let assignment: Assignment = serde_json::from_reader(std::io::stdin())?;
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
    match node_job.job {
        Job::Backup => {
            let eviction_threshold = match &store {
                BackupStore::Folder(folder) => KubeletConfig::read().eviction_threshold(folder),
                BackupStore::Bucket { .. } => 0,
            };
            let (backup, warning) = backup::save(&Order { node_job, node, config, eviction_threshold, tell }, &store)?;
            let warning = warning.map(|why| format!("; older backups stay, as {why}")).unwrap_or_default();
            Ok((Ok(format!("saved {}{warning}", store.place(&backup.name))), vec![backup]))
        }
        Job::ListBackups => {
            let Listing { backups: mut all, mut faults } = store.list()?;
            faults.truncate(MAX_FAULTS);
            let message = format!("{} holds {} backup(s)", store.place(""), all.len());
            let verdict = if faults.is_empty() { Ok(message) } else { Err(faults.join("\n")) };
            Ok((verdict, all.split_off(all.len().saturating_sub(MAX_LISTED))))
        }
        Job::VerifyBackup => verify(&store, &node_job.target, tell),
        _ => bail!("{:?} is no work on backups", node_job.job),
    }
}

/// A damaged backup is marked, so that retention keeps a good one in its place.
fn verify(store: &BackupStore, name: &str, tell: &dyn Fn(Progress)) -> Result<Findings> {
    let is_name = name.starts_with(NAME_START) && !name.contains('/');
    let backup = is_name.then(|| store.description(name)).transpose()?.flatten().filter(|backup| backup.name == name);
    let backup = backup.with_context(|| format!("there is no backup {name}; `etcd-warden backup list` shows them"))?;
    let verified = check::verify(store, name, &Vec::new(), &mut std::io::sink(), tell);
    let damaged = verified.as_ref().map_or_else(|error| backup.damaged || error.is::<Damaged>(), |_| false);
    let marked = Description { damaged, ..backup.clone() };
    if marked != backup {
        store.describe(&marked)?;
    }
    let verdict = verified.map(|it| it.describe(&store.place(name))).map_err(|error| format!("{error:#}"));
    Ok((verdict, vec![marked]))
}
