//! Preflight's pod: tries settings in their image, and keeps the images that a way back needs.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;

use super::data_trial::DataTrial;
use super::findings::Inspector;
use super::tools::{self, Job, Output, Pod};
use crate::code::{Code, Notice};
use crate::ids::Stamp;
use crate::render::own_pods::TOOLS_FILE;
use crate::settings::config::MemberConfig;
use crate::step::preflight::{self, DataVerdict, Findings};
use crate::step::restore_tools::{self, PROGRAMS};
use crate::wire::journal::{Journal, Member};

/// What an image refused is tried again, since the cause may be one that cannot be seen from here.
const FIRST_RETRY: Duration = Duration::from_secs(10);
const LONGEST_RETRY: Duration = Duration::from_secs(300);

pub struct PreflightPod {
    manifest_dir: PathBuf,
    pod: Option<Pod>,
    attempt: Option<Attempt>,
    data_trial: Option<DataTrial>,
    /// Why the trial could not be made.
    untried: Option<String>,
    pub inspector: Inspector,
}

/// What the pod was started for.
struct Attempt {
    stamp: Stamp,
    files: Vec<Option<(u64, SystemTime)>>,
    /// How many steps had begun.
    steps: u32,
    /// The last that a pod gave. They stand while a refusal is tried again.
    outputs: Option<Vec<Output>>,
    /// When the image was first seen to refuse in this pod.
    refused_at: Option<Instant>,
    retry_after: Duration,
}

/// Changes when a file that etcd reads does.
fn files_of(config: &MemberConfig) -> Vec<Option<(u64, SystemTime)>> {
    let files = config.file_flags().map(|(flag, _)| fs::metadata(config.host_path_of(flag)?).ok());
    files.map(|file| file.and_then(|file| Some((file.len(), file.modified().ok()?)))).collect()
}

fn holder(image: &str) -> Job {
    Job { image: image.into(), commands: restore_tools::probes(), ..Job::default() }
}

fn job(config: &MemberConfig, member: &Member) -> Job {
    // `--version` makes etcd parse every flag and exit before it opens anything.
    let etcd = config.command().into_iter().chain(["--version".to_owned()]).collect();
    Job {
        image: config.image.clone(),
        pull_policy: config.image_pull_policy,
        commands: [restore_tools::probes(), vec![etcd, vec!["etcdctl".into(), "version".into()]]].concat(),
        scratch: preflight::needs_scratch(config, member).then(|| config.clone()),
    }
}

impl PreflightPod {
    pub fn new(manifest_dir: &Path) -> Self {
        Self {
            manifest_dir: manifest_dir.to_owned(),
            pod: None,
            attempt: None,
            data_trial: None,
            untried: None,
            inspector: Inspector::default(),
        }
    }

    /// For when something else takes the pod's place.
    pub fn forget(&mut self) {
        (self.pod, self.attempt, self.data_trial, self.untried) = (None, None, None, None);
    }

    pub fn stop(&mut self) -> Result<()> {
        self.forget();
        if self.manifest_dir.join(TOOLS_FILE).exists() { tools::stop(&self.manifest_dir) } else { Ok(()) }
    }

    pub fn holds(&self, image: &str) -> bool {
        self.pod.as_ref().is_some_and(|pod| pod.holds(image))
    }

    fn is_started_with(&self, image: &str) -> bool {
        let is_listed = self.pod.as_ref().is_some_and(|pod| pod.jobs.iter().any(|job| job.image == image));
        is_listed && self.manifest_dir.join(TOOLS_FILE).exists()
    }

    /// Of each image in the pod that has answered, whether its tools can restore a snapshot.
    pub fn can_restore(&self) -> BTreeMap<String, bool> {
        let Some(pod) = &self.pod else { return BTreeMap::new() };
        let verdict = |(index, job): (usize, &Job)| {
            let answers: Vec<_> = pod.outputs(index)?.into_iter().map(|output| output.0).collect();
            Some((job.image.clone(), restore_tools::are_fit(&answers)?))
        };
        pod.jobs.iter().enumerate().filter_map(verdict).collect()
    }

    /// With no settings to try, the pod stays only for images that must be kept, or whose tools are unknown.
    pub fn only_hold(&mut self, images: &[&String], kubelet_syncing: bool) -> Result<()> {
        if images.is_empty() {
            return self.stop();
        }
        (self.attempt, self.data_trial, self.untried) = (None, None, None);
        if !images.iter().all(|image| self.is_started_with(image)) && kubelet_syncing {
            self.pod = Some(Pod::start(&self.manifest_dir, images.iter().map(|image| holder(image)).collect(), None)?);
        }
        Ok(())
    }

    pub async fn findings(
        &mut self,
        config: &MemberConfig,
        member: &Member,
        is_disturbed: bool,
        is_syncing: bool,
    ) -> Option<Findings> {
        let (attempt, pod) =
            self.attempt.as_mut().filter(|it| it.outputs.is_some() || is_syncing).zip(self.pod.as_ref())?;
        let on_node = self.inspector.inspect(config, member, is_disturbed).await;
        let data = self.data_trial.as_mut().and_then(DataTrial::verdict);
        self.untried = if let Some(DataVerdict::NotTried(why)) = &data { Some(why.clone()) } else { None };
        // By then the data may be the new version's own.
        let data = if is_disturbed { Some(DataVerdict::Serves) } else { data };
        Some(attempt.findings(pod, config, Findings { data, ..on_node }))
    }

    pub fn warning(&self) -> Option<Notice> {
        let message = format!("the new etcd was not tried on a copy of the data: {}", self.untried.as_ref()?);
        Some(Notice::new(Code::DataNotTried, message))
    }

    /// Starts or continues the preflight of `config`.
    pub fn start(
        &mut self,
        config: &MemberConfig,
        (journal, member): (&Journal, &Member),
        images: &[&String],
        may_write: bool,
    ) -> Result<()> {
        let (stamp, files, steps) = (config.stamp(), files_of(config), journal.steps);
        // In mid-step the pod's work is to hold the old image.
        let is_settled = journal.is_busy();
        let is_whole = images.iter().all(|image| self.is_started_with(image));
        // A command is owed a fresh answer.
        let is_outdated = |it: &Attempt| it.files != files || it.refused_at.is_some() && it.steps != steps;
        self.attempt.take_if(|it| it.stamp != stamp || !is_whole || !is_settled && is_outdated(it));
        let is_due = |it: &Attempt| !is_settled && it.refused_at.is_some_and(|at| at.elapsed() >= it.retry_after);
        let minds_data = preflight::minds_data(config, member) && !journal.is_disturbed();
        self.data_trial.take_if(|trial| !minds_data || !trial.is_for(&config.image));
        // The image is on the node by then, and takes the settings.
        let has_passed = self.attempt.as_ref().is_some_and(|it| it.outputs.is_some() && it.refused_at.is_none());
        if minds_data && has_passed && may_write && self.data_trial.is_none() {
            self.data_trial = Some(DataTrial::start(&config.image, member)?);
        }
        if !may_write || !self.attempt.as_ref().is_none_or(is_due) {
            return Ok(());
        }
        let mut jobs = vec![job(config, member)];
        for image in images {
            if jobs.iter().all(|job| job.image != **image) {
                jobs.push(holder(image));
            }
        }
        let earlier = self.attempt.take();
        if earlier.is_none() {
            self.inspector.forget();
        }
        self.pod = None;
        self.pod = Some(Pod::start(&self.manifest_dir, jobs, None)?);
        let retry_after = earlier.as_ref().map_or(FIRST_RETRY, |it| (it.retry_after * 2).min(LONGEST_RETRY));
        let outputs = earlier.and_then(|earlier| earlier.outputs);
        self.attempt = Some(Attempt { stamp, files, steps, outputs, refused_at: None, retry_after });
        Ok(())
    }
}

impl Attempt {
    fn findings(&mut self, pod: &Pod, config: &MemberConfig, on_node: Findings) -> Findings {
        let fresh = pod.outputs(0);
        let has_answered = fresh.is_some();
        self.outputs = fresh.or(self.outputs.take());
        let output = |index: usize| Some(self.outputs.as_ref()?.get(PROGRAMS.len() + index)?.0.clone());
        let findings = Findings {
            etcd: output(0),
            has_etcdctl: output(1).is_some_and(|output| output.is_ok()),
            refusal: output(2).and_then(Result::err),
            waited: pod.started.elapsed().as_millis() as u64,
            ..on_node
        };
        if has_answered && preflight::image_fault(config, &findings).is_some() {
            self.refused_at.get_or_insert_with(Instant::now);
        }
        findings
    }
}
