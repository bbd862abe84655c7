//! What the process of an errand does.

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use crate::api::backup::Description;
use crate::api::member::Errand;
use crate::api::task::{Job, Outcome};
use crate::backup::check::{self, Damaged};
use crate::backup::shelf::{NAME_START, Shelf};
use crate::backup::{self, Order};
use crate::etcd::membership::remove_silent;
use crate::ids::NodeName;
use crate::node::keys::Keys;
use crate::settings::config::MemberConfig;

/// A task's status must fit in the API.
pub const MAX_LISTED: usize = 400;

#[derive(Serialize, Deserialize)]
pub struct Assignment {
    pub errand: Errand,
    pub node: NodeName,
    pub config: MemberConfig,
    pub keys: Option<Keys>,
}

/// Reads the assignment from standard input.
pub async fn work() -> Result<Outcome> {
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
    let assignment: Assignment = serde_json::from_reader(std::io::stdin())?;
    let task = assignment.errand.task.clone();
    let done = match assignment.errand.job {
        Job::RemoveMember => remove_silent(&assignment.config, &assignment.errand.target)
            .await
            .map(|done| (done.unwrap_or_else(|| "the member is gone already".into()), Vec::new())),
        Job::Backup | Job::ListBackups | Job::VerifyBackup | Job::Defragment | Job::ReplaceMember => {
            backup::blocking(move || on_shelf(&assignment)).await
        }
    };
    Ok(match done {
        Ok((message, backups)) => Outcome { backups, ..Outcome::of(&task, Ok(message)) },
        Err(error) => Outcome::of(&task, Err(format!("{error:#}"))),
    })
}

fn on_shelf(assignment: &Assignment) -> Result<(String, Vec<Description>)> {
    let Assignment { errand, node, config, keys } = assignment;
    let shelf = match errand.storage.s3.as_ref().zip(keys.as_ref()) {
        Some((s3, keys)) => Shelf::bucket(s3, keys)?,
        None => Shelf::Folder(errand.storage.directory.clone().into()),
    };
    match errand.job {
        Job::Backup => {
            let (backup, warning) = backup::save(&Order { errand, node, config }, &shelf)?;
            let warning = warning.map(|why| format!("; older backups stay, as {why}")).unwrap_or_default();
            Ok((format!("saved {}{warning}", shelf.place(&backup.name)), vec![backup]))
        }
        Job::ListBackups => {
            let mut all = shelf.list()?;
            let message = format!("{} holds {} backup(s)", shelf.place(""), all.len());
            Ok((message, all.split_off(all.len().saturating_sub(MAX_LISTED))))
        }
        Job::VerifyBackup => verify(&shelf, &errand.target),
        Job::Defragment | Job::ReplaceMember | Job::RemoveMember => bail!("{:?} is no work on backups", errand.job),
    }
}

/// A damaged backup is marked, so that retention keeps a good one in its place.
fn verify(shelf: &Shelf, name: &str) -> Result<(String, Vec<Description>)> {
    let is_name = name.starts_with(NAME_START) && !name.contains('/');
    let backup = is_name.then(|| shelf.description(name)).transpose()?.flatten().filter(|backup| backup.name == name);
    let backup = backup.with_context(|| format!("there is no backup {name}; `etcd-warden backup list` shows them"))?;
    let verified = check::verify(shelf, name, &Vec::new(), &mut std::io::sink());
    let damaged = verified.as_ref().map_or_else(|error| backup.damaged || error.is::<Damaged>(), |_| false);
    let marked = Description { damaged, ..backup.clone() };
    if marked != backup {
        shelf.describe(&marked)?;
    }
    Ok((verified?.describe(&shelf.place(name)), vec![marked]))
}
