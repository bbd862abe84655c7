//! Runs an errand in a process of its own, so that a snapshot neither holds up the keeper's turns nor swells it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::api::backup::Description;
use crate::api::member::Errand;
use crate::api::task::{Job, Outcome};
use crate::backup::check::{self, Damaged};
use crate::backup::shelf::{Keys, NAME_START, Shelf};
use crate::backup::{self, Order};
use crate::etcd::Door;
use crate::etcd::survey::{self, Surveyor, own_door, peer_endpoint};
use crate::ids::NodeName;
use crate::node::RUN_DIR;
use crate::settings::config::MemberConfig;
use crate::step::journal::Member;

/// A task's status must fit in the API.
pub const MAX_LISTED: usize = 400;

/// The keys that the agent last sent, with the uid of their task.
pub type Delivery = Option<(String, Result<Keys, String>)>;

#[derive(Serialize, Deserialize)]
struct Assignment {
    errand: Errand,
    node: NodeName,
    config: MemberConfig,
    keys: Option<Keys>,
}

#[derive(Default)]
pub struct Errands {
    running: Option<(String, Child)>,
    pub outcome: Option<Outcome>,
}

fn outcome_file() -> PathBuf {
    Path::new(RUN_DIR).join("errand.json")
}

impl Errands {
    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    /// Starts, ends or calls off the errand. Says whether one has just ended.
    pub fn tend(&mut self, wanted: Option<&Errand>, keys: &Delivery, node: &NodeName, member: &Member) -> bool {
        let is_wanted = |task: &String| wanted.is_some_and(|errand| errand.task == *task);
        self.outcome.take_if(|outcome| !is_wanted(&outcome.task));
        if let Some((task, child)) = &mut self.running {
            if !is_wanted(task) {
                let _ = child.kill();
            }
            let Ok(Some(exit)) = child.try_wait() else { return false };
            let told = fs::read(outcome_file()).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
            let outcome: Outcome =
                told.unwrap_or_else(|| Outcome::of(task, Err(format!("the work ended with {exit}; ask again"))));
            tracing::info!(task, succeeded = outcome.succeeded, "{}", outcome.message);
            (self.outcome, self.running) = (is_wanted(task).then_some(outcome), None);
            return true;
        }
        let Some(errand) = wanted.filter(|_| self.outcome.is_none()) else { return false };
        let keys = match keys.as_ref().filter(|(task, _)| *task == errand.task) {
            _ if errand.storage.s3.is_none() => Ok(None),
            Some((_, keys)) => keys.clone().map(Some).map_err(|why| anyhow!(why)),
            None => return false,
        };
        match keys.and_then(|keys| start(errand, keys, node, member)) {
            Ok(child) => self.running = Some((errand.task.clone(), child)),
            Err(error) => self.outcome = Some(Outcome::of(&errand.task, Err(format!("{error:#}")))),
        }
        false
    }
}

fn start(errand: &Errand, keys: Option<Keys>, node: &NodeName, member: &Member) -> Result<Child> {
    let is_ours = member.identity.as_ref().is_some_and(|identity| identity.cluster == errand.cluster);
    ensure!(is_ours, "it was asked of the cluster from before a restore; ask again");
    let mut command = Command::new("/proc/self/exe");
    let mut child = command.arg("errand").stdin(Stdio::piped()).stdout(File::create(outcome_file())?).spawn()?;
    let assignment =
        Assignment { errand: errand.clone(), node: node.clone(), config: member.good.config.clone(), keys };
    // A child that has died reports that through its exit.
    let _ = child.stdin.take().map(|input| serde_json::to_writer(input, &assignment));
    Ok(child)
}

/// The other side: reads the assignment from standard input.
pub async fn work() -> Result<Outcome> {
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
    let assignment: Assignment = serde_json::from_reader(std::io::stdin())?;
    let task = assignment.errand.task.clone();
    let done = match assignment.errand.job {
        Job::RemoveMember => remove_member(&assignment.config, &assignment.errand.target)
            .await
            .map(|done| (done.unwrap_or_else(|| "the member is gone already".into()), Vec::new())),
        _ => backup::blocking(move || on_shelf(&assignment)).await,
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

/// Removing a member that is down never costs a cluster its quorum. `None` if there is no such member.
pub async fn remove_member(config: &MemberConfig, member: &str) -> Result<Option<String>> {
    let door = own_door(config).context("the member has no client URL")?;
    let roster = survey::roster(door.client().await?).await.context("the member does not list the others")?;
    let Some(gone) = roster.iter().find(|peer| peer.id.0 == member || peer.name == member) else { return Ok(None) };
    let name = gone.label();
    if let Some(endpoint) = peer_endpoint(gone) {
        let answer = Surveyor::default().ask_one(Door { endpoint, ..door.clone() }).await;
        let remedy = "run `etcd-warden member stop` there first, or use `member replace`";
        ensure!(
            answer.is_none_or(|answer| answer.id != gone.id),
            "{name} still answers, so it is not removed; {remedy}"
        );
    }
    door.remove_member(&gone.id).await?;
    Ok(Some(format!("{name} is no longer a member")))
}
