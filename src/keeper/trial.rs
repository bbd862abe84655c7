//! Preflight's effects: gathers the findings that `step::preflight` judges.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::process;
use super::tools::{self, Job, Pod};
use crate::api::report::{Preflight, Verdict};
use crate::etcd::survey::own_door;
use crate::render::own_pods::TOOLS_FILE;
use crate::settings::base::{PathType, PullPolicy};
use crate::settings::config::MemberConfig;
use crate::step::preflight::{Findings, judge};
use crate::step::reason::Reason;

pub struct Trial {
    manifest_dir: PathBuf,
    pod: Option<Pod>,
    /// Asked once for each pod, since a refused login is logged by etcd.
    auth_enabled: bool,
}

/// A file that the kubelet or etcd would miss when starting with these settings.
pub fn missing_file(config: &MemberConfig) -> Option<String> {
    let must_exist = config.volumes.iter().filter(|volume| {
        volume.path_type.is_some_and(|kind| !matches!(kind, PathType::DirectoryOrCreate | PathType::FileOrCreate))
    });
    let files = config.file_flags().filter_map(|(flag, _)| config.host_path_of(flag));
    must_exist.map(|volume| volume.host_path.clone()).chain(files).find(|path| !Path::new(path).exists())
}

impl Trial {
    pub fn new(manifest_dir: &Path) -> Self {
        Self { manifest_dir: manifest_dir.to_owned(), pod: None, auth_enabled: false }
    }

    pub fn stop(&mut self) -> Result<()> {
        self.pod = None;
        if self.manifest_dir.join(TOOLS_FILE).exists() { tools::stop(&self.manifest_dir) } else { Ok(()) }
    }

    pub fn holds(&self, image: &str) -> bool {
        self.pod.as_ref().is_some_and(|pod| pod.holds(image))
    }

    /// Starts or continues the trial of `config`, and says how it stands. `old_image` is the one that a rollback needs.
    pub async fn run(
        &mut self,
        config: &MemberConfig,
        good: &MemberConfig,
        old_image: &str,
        kubelet_syncing: bool,
    ) -> Preflight {
        let obstacle = match self.ensure_pod(config, good, old_image, kubelet_syncing).await {
            Ok(Some(findings)) if findings.etcd.is_some() || kubelet_syncing => return judge(config, good, &findings),
            Ok(_) => (Verdict::Running, Reason::KubeletNotSyncing),
            Err(error) => (Verdict::Failed, Reason::DiskFault(format!("{error:#}"))),
        };
        Preflight { stamp: config.stamp(), verdict: obstacle.0, message: obstacle.1.to_string() }
    }

    async fn ensure_pod(
        &mut self,
        config: &MemberConfig,
        good: &MemberConfig,
        old_image: &str,
        may_write: bool,
    ) -> Result<Option<Findings>> {
        // `--version` makes etcd parse every flag and exit before it opens anything.
        let etcd = config.command().into_iter().chain(["--version".to_owned()]).collect();
        let commands = vec![etcd, vec!["etcdctl".into(), "version".into()]];
        let job = Job { image: config.image.clone(), pull_policy: config.image_pull_policy, commands };
        let fits = |pod: &Pod| pod.jobs.first() == Some(&job) && pod.jobs.iter().any(|job| job.image == old_image);
        if !self.pod.as_ref().is_some_and(fits) || !self.manifest_dir.join(TOOLS_FILE).exists() {
            self.pod = None;
            if !may_write {
                return Ok(None);
            }
            let hold = Job { image: old_image.into(), pull_policy: PullPolicy::IfNotPresent, commands: Vec::new() };
            let jobs = if old_image == config.image { vec![job] } else { vec![job, hold] };
            self.pod = Some(Pod::start(&self.manifest_dir, jobs, None)?);
            let leaves_3_4 = good.version().is_some_and(|old| old.minor == 4 && config.version() > Some(old));
            self.auth_enabled = match own_door(good).filter(|_| leaves_3_4) {
                Some(door) => door.has_auth_enabled().await,
                None => false,
            };
        }
        Ok(self.pod.as_ref().map(|pod| {
            let mut outputs = pod.outputs(0).unwrap_or_default().into_iter();
            let database = good.host_path_of("data-dir").and_then(|dir| fs::metadata(process::database(&dir)).ok());
            Findings {
                etcd: outputs.next().map(|output| output.0),
                has_etcdctl: outputs.next().is_some_and(|output| output.0.is_ok()),
                missing_file: missing_file(config),
                db_size: database.map_or(0, |file| file.len()),
                auth_enabled: self.auth_enabled,
                waited: pod.started.elapsed().as_millis() as u64,
            }
        }))
    }
}
