//! Runs a node job in a process of its own, so that a snapshot neither holds up the keeper's turns nor swells it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Result, anyhow, ensure};

use super::job_work::{Assignment, progress_file};
use crate::api::member::NodeJob;
use crate::api::task::{Outcome, Progress};
use crate::ids::NodeName;
use crate::node::{RUN_DIR, disk};
use crate::wire::journal::Member;
use crate::wire::keys::Keys;

/// The keys that the agent last sent, with the uid of their task.
pub type Delivery = Option<(String, Result<Keys, String>)>;

#[derive(Default)]
pub struct NodeJobs {
    running: Option<(String, Child)>,
    pub outcome: Option<Outcome>,
    pub progress: Option<Progress>,
}

fn outcome_file() -> PathBuf {
    Path::new(RUN_DIR).join("node-job.json")
}

impl NodeJobs {
    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    /// Starts, ends or calls off the node job. Says whether one has just ended.
    pub fn tend(&mut self, wanted: Option<&NodeJob>, keys: &Delivery, node: &NodeName, member: &Member) -> bool {
        let is_wanted = |task: &String| wanted.is_some_and(|node_job| node_job.task == *task);
        self.outcome.take_if(|outcome| !is_wanted(&outcome.task));
        if let Some((task, child)) = &mut self.running {
            let told = fs::read(progress_file()).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
            self.progress = told.or(self.progress).filter(|_| is_wanted(task));
            if !is_wanted(task) {
                let _ = child.kill();
            }
            let Ok(Some(exit)) = child.try_wait() else { return false };
            let told = fs::read(outcome_file()).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
            let outcome: Outcome =
                told.unwrap_or_else(|| Outcome::of(task, Err(format!("the work ended with {exit}; ask again"))));
            tracing::info!(task, succeeded = outcome.succeeded, "{}", outcome.message);
            (self.outcome, self.running, self.progress) = (is_wanted(task).then_some(outcome), None, None);
            return true;
        }
        let Some(node_job) = wanted.filter(|_| self.outcome.is_none()) else { return false };
        let keys = match keys.as_ref().filter(|(task, _)| *task == node_job.task) {
            _ if !node_job.has_secret() => Ok(None),
            Some((_, keys)) => keys.clone().map(Some).map_err(|why| anyhow!(why)),
            None => return false,
        };
        match keys.and_then(|keys| start(node_job, keys, node, member)) {
            Ok(child) => self.running = Some((node_job.task.clone(), child)),
            Err(error) => self.outcome = Some(Outcome::of(&node_job.task, Err(format!("{error:#}")))),
        }
        false
    }
}

fn start(node_job: &NodeJob, keys: Option<Keys>, node: &NodeName, member: &Member) -> Result<Child> {
    let is_ours = member.identity.as_ref().is_some_and(|identity| identity.cluster == node_job.cluster);
    ensure!(is_ours, "it was asked of the cluster from before a restore; ask again");
    disk::remove(&progress_file())?;
    let mut command = Command::new("/proc/self/exe");
    // The image may name its own certificates, which are not the node's.
    command.env_remove("SSL_CERT_FILE");
    let mut child = command.arg("node-job").stdin(Stdio::piped()).stdout(File::create(outcome_file())?).spawn()?;
    let assignment =
        Assignment { node_job: node_job.clone(), node: node.clone(), config: member.good.config.clone(), keys };
    // A child that has died reports that through its exit.
    let _ = child.stdin.take().map(|input| serde_json::to_writer(input, &assignment));
    Ok(child)
}
