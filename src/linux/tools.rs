//! Runs an image's own programs through a static pod, which needs no API and pulls as the kubelet would for etcd.
//!
//! The pod's containers run this binary, mounted from the node, since etcd's images have no shell. Each runs its
//! job, writes what came of it, and then stays, holding a lock: a running container keeps its image on the node.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::time::{Instant, SystemTime};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::node::{RUN_DIR, disk};
use crate::render::BIN_DIR;
use crate::render::own_pods::{self, ScratchMounts, TOOLS_FILE, ToolContainer};
use crate::settings::base::PullPolicy;
use crate::settings::config::MemberConfig;
use crate::step::scratch;

/// An error message is one line, and etcd follows it with pages of usage.
const MAX_OUTPUT_CHARS: usize = 8_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub image: String,
    pub pull_policy: PullPolicy,
    pub commands: Vec<Vec<String>>,
    /// Settings to start a scratch member with, after the commands. Its refusal is one more output.
    pub scratch: Option<MemberConfig>,
}

/// What a command printed: `Ok` if it exited with 0.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Output(pub Result<String, String>);

/// A tools pod that has been handed to the kubelet.
pub struct Pod {
    id: String,
    pub jobs: Vec<Job>,
    pub started: Instant,
}

fn jobs_dir() -> PathBuf {
    Path::new(RUN_DIR).join("jobs")
}

pub fn install_binary() -> Result<()> {
    let (folder, own) = (Path::new(BIN_DIR), Path::new("/proc/self/exe"));
    let binary = folder.join("etcd-warden");
    // Reading the whole binary twice would hold up every preflight.
    static IS_CHECKED: Mutex<bool> = Mutex::new(false);
    let mut is_checked = IS_CHECKED.lock().unwrap_or_else(PoisonError::into_inner);
    if !binary.exists() || !*is_checked && !disk::are_alike(&binary, own).unwrap_or(false) {
        disk::make_private_dir(folder)?;
        disk::write(&binary, File::open(own)?, 0o755)?;
    }
    *is_checked = true;
    Ok(())
}

/// Removes the pod, and what it left.
pub fn stop(manifest_dir: &Path) -> Result<()> {
    disk::remove(&manifest_dir.join(TOOLS_FILE))?;
    disk::names_in(&jobs_dir()).unwrap_or_default().iter().try_for_each(|name| disk::remove(&jobs_dir().join(name)))
}

impl Pod {
    /// `data_dir` is mounted at /warden/data.
    pub fn start(manifest_dir: &Path, jobs: Vec<Job>, data_dir: Option<&Path>) -> Result<Self> {
        install_binary()?;
        stop(manifest_dir)?;
        disk::make_private_dir(&jobs_dir())?;
        let id = format!("{:x}", SystemTime::UNIX_EPOCH.elapsed()?.as_millis());
        let names: Vec<_> = (0..jobs.len()).map(|index| format!("job-{index}")).collect();
        let mut containers = Vec::new();
        for (index, (job, name)) in jobs.iter().zip(&names).enumerate() {
            let file = format!("{id}-{index}.job");
            disk::write_private(&jobs_dir().join(&file), &serde_json::to_string(job)?)?;
            containers.push(ToolContainer {
                name,
                image: &job.image,
                pull_policy: job.pull_policy,
                job: format!("/warden/jobs/{file}"),
                scratch: job.scratch.as_ref().map(|config| ScratchMounts { volumes: scratch::volumes(config) }),
            });
        }
        let manifest = own_pods::tools(&id, &containers, BIN_DIR, &jobs_dir(), data_dir)?;
        disk::write_private(&manifest_dir.join(TOOLS_FILE), &manifest)?;
        Ok(Self { id, jobs, started: Instant::now() })
    }

    fn file(&self, index: usize, extension: &str) -> PathBuf {
        jobs_dir().join(format!("{}-{index}.{extension}", self.id))
    }

    /// What each command of a job printed, once all have run.
    pub fn outputs(&self, index: usize) -> Option<Vec<Output>> {
        disk::read_json(&self.file(index, "out"))
    }

    /// Whether a container of this image is running now.
    pub fn holds(&self, image: &str) -> bool {
        let is_locked = |index| File::open(self.file(index, "job")).is_ok_and(|job| job.try_lock_shared().is_err());
        self.jobs.iter().enumerate().any(|(index, job)| job.image == image && is_locked(index))
    }
}

/// The other side, inside the container. The lock lasts as long as the returned file.
pub async fn work(job: &Path) -> Result<File> {
    let file = File::open(job).with_context(|| format!("cannot open {}", job.display()))?;
    file.lock()?;
    let Job { commands, scratch, .. } = serde_json::from_reader(&file)?;
    let mut outputs: Vec<_> =
        commands.iter().filter_map(|command| command.split_first()).map(|(program, args)| run(program, args)).collect();
    if let Some(config) = scratch {
        outputs.push(Output(match super::scratch::refusal(&config).await {
            Ok(refusal) => refusal.map_or(Ok(String::new()), Err),
            // Not the settings' fault, and the gate still stands.
            Err(error) => Ok(format!("no scratch member could be started: {error:#}")),
        }));
    }
    disk::write_private(&job.with_extension("out"), &serde_json::to_string(&outputs)?)?;
    Ok(file)
}

fn run(program: &str, args: &[String]) -> Output {
    Output(match Command::new(program).args(args).output() {
        Err(error) => Err(format!("cannot run {program}: {error}")),
        Ok(output) => {
            let printed = [output.stderr, output.stdout].concat();
            let text = String::from_utf8_lossy(&printed).chars().take(MAX_OUTPUT_CHARS).collect();
            if output.status.success() { Ok(text) } else { Err(text) }
        }
    })
}
