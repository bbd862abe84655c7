//! Before a minor upgrade: starts the new etcd on a scratch copy of the member's data, from a process of its own.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::node_jobs;
use super::scratch_copy::{Recipe, ScratchCopy, Unfit, step_back};
use crate::backup::check::Damaged;
use crate::backup::{Snapshot, wait};
use crate::node::data::Data;
use crate::node::{RUN_DIR, disk};
use crate::settings::config::MemberConfig;
use crate::step::preflight::DataVerdict;
use crate::wire::journal::Member;

const LONGEST: Duration = Duration::from_secs(1_800);
/// Each try takes a snapshot.
const REFUSAL_STANDS_FOR: Duration = Duration::from_secs(600);

#[derive(Serialize, Deserialize)]
struct Assignment {
    member: MemberConfig,
    image: String,
    tools_image: String,
}

pub struct DataTrial {
    image: String,
    child: Option<Child>,
    verdict: Option<(Instant, DataVerdict)>,
}

fn verdict_file() -> PathBuf {
    Path::new(RUN_DIR).join("data-trial.json")
}

impl DataTrial {
    pub fn start(image: &str, member: &Member) -> Result<Self> {
        let good = &member.good.config;
        // The old tools write the data as the member has it.
        let tools_image = if member.can_restore.get(&good.image) == Some(&false) { image } else { &good.image };
        let assignment = Assignment { member: good.clone(), image: image.into(), tools_image: tools_image.into() };
        let child = node_jobs::spawn("data-trial", &assignment, File::create(verdict_file())?)?;
        Ok(Self { image: image.into(), child: Some(child), verdict: None })
    }

    /// Whether it still has something to say of this image.
    pub fn is_for(&self, image: &str) -> bool {
        let is_old = matches!(&self.verdict, Some((at, DataVerdict::Refused(_))) if at.elapsed() >= REFUSAL_STANDS_FOR);
        self.image == image && !is_old
    }

    pub fn verdict(&mut self) -> Option<DataVerdict> {
        if let Some(exit) = self.child.as_mut().and_then(|child| child.try_wait().ok()?) {
            let told = disk::read_json(&verdict_file());
            let verdict = told.unwrap_or_else(|| DataVerdict::NotTried(format!("the trial ended with {exit}")));
            tracing::info!(image = self.image, ?verdict, "tried the new etcd on a copy of the data");
            (self.child, self.verdict) = (None, Some((Instant::now(), verdict)));
        }
        self.verdict.as_ref().map(|(_, verdict)| verdict.clone())
    }
}

impl Drop for DataTrial {
    fn drop(&mut self) {
        self.child.take().into_iter().for_each(node_jobs::end);
    }
}

/// Reads the assignment from standard input.
pub async fn work() -> Result<DataVerdict> {
    let assignment: Assignment = node_jobs::assignment()?;
    Ok(match crate::backup::blocking(move || try_out(&assignment)).await {
        Ok(()) => DataVerdict::Serves,
        Err(error) if error.is::<Unfit>() => DataVerdict::Refused(error.to_string()),
        Err(error) if error.is::<Damaged>() => {
            DataVerdict::Refused("the member's snapshot is damaged; run `etcd-warden member replace` for it".into())
        }
        Err(error) => DataVerdict::NotTried(format!("{error:#}")),
    })
}

fn try_out(Assignment { member, image, tools_image }: &Assignment) -> Result<()> {
    step_back();
    let size = Data::of(member).db_size();
    let recipe = Recipe { member, etcd_image: image, tools_image, api_server: None, size, limit: LONGEST };
    let copy = ScratchCopy::start(recipe, &|| {})?;
    let mut chunks = Snapshot::ask(member)?;
    let mut snapshot = copy.intake()?;
    chunks.try_for_each(|chunk| anyhow::Ok(snapshot.write_all(chunk?.as_ref())?))?;
    let (_, etcd) = copy.restore(snapshot, &|| {})?;
    let read = wait(async { tokio::time::timeout(LONGEST, crate::etcd::read_all(etcd)).await })?;
    copy.check().and(read)
}
