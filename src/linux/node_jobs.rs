//! Runs a node job in a process of its own, so that a snapshot neither holds up the keeper's turns nor swells it.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::job_work::{Assignment, progress_file};
use crate::api::member::NodeJob;
use crate::ids::NodeName;
use crate::keeper::host::JobState;
use crate::node::{RUN_DIR, disk};
use crate::settings::config::MemberConfig;
use crate::wire::keys::Keys;

fn outcome_file() -> PathBuf {
    Path::new(RUN_DIR).join("node-job.json")
}

pub fn look(child: &mut Child) -> JobState {
    match child.try_wait() {
        Ok(Some(exit)) => JobState::Ended(disk::read_json(&outcome_file()).ok_or_else(|| exit.to_string())),
        Ok(None) | Err(_) => JobState::Running(disk::read_json(&progress_file())),
    }
}

pub fn start(node_job: &NodeJob, keys: Option<Keys>, node: &NodeName, config: &MemberConfig) -> Result<Child> {
    disk::remove(&progress_file())?;
    let assignment = Assignment { node_job: node_job.clone(), node: node.clone(), config: config.clone(), keys };
    spawn("node-job", &assignment, File::create(outcome_file())?)
}

/// Runs one of this program's hidden commands.
pub fn spawn(name: &str, assignment: &impl Serialize, outcome: File) -> Result<Child> {
    let mut command = Command::new("/proc/self/exe");
    // The image may name its own certificates, which are not the node's.
    command.env_remove("SSL_CERT_FILE");
    let mut child = command.arg(name).stdin(Stdio::piped()).stdout(outcome).spawn()?;
    // A child that has died reports that through its exit.
    let _ = child.stdin.take().map(|input| serde_json::to_writer(input, assignment));
    Ok(child)
}

pub fn end(mut child: Child) {
    let _ = child.kill();
    // It may be stuck on the disk.
    std::thread::spawn(move || child.wait());
}

/// The other side, which ends with the keeper.
pub fn assignment<T: DeserializeOwned>() -> Result<T> {
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
    Ok(serde_json::from_reader(std::io::stdin())?)
}
