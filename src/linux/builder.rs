//! Has an etcd image's own tools make a new cluster's data, in a folder beside the old.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};

use super::tools::{Job, Output, Pod};
use crate::node::data::{DATABASE, Data, WORK_DIR};
use crate::node::disk;
use crate::settings::config::MemberConfig;
use crate::step::observation::Background;
use crate::step::rebuild::Build;
use crate::step::restore_tools::{PROGRAMS, remedy};

const MOUNT: &str = "/warden/data";

pub struct Builder {
    token: String,
    image: String,
    /// Each run has a folder of its own, since the pod of a keeper that was killed may still be writing.
    folder: PathBuf,
    pod: Result<Pod, String>,
}

impl Builder {
    pub fn start(manifest_dir: &Path, build: &Build, config: &MemberConfig) -> Self {
        let (data, token) = (Data::of(config), build.new_cluster.token.clone());
        let run = format!("run-{}", k8s_openapi::jiff::Timestamp::now().as_millisecond());
        let pod = launch(manifest_dir, build, config, &run).map_err(|error| format!("{error:#}"));
        Self { token, image: build.image.clone(), folder: data.work(&run), pod }
    }

    /// How the data for `token` stands, and whether the tools have started.
    pub fn look(builder: Option<&Self>, token: &str, config: &MemberConfig) -> (Background, bool) {
        let data = Data::of(config);
        match builder.filter(|builder| builder.token == token).map(|builder| (builder, &builder.pod)) {
            _ if data.is_built(token) => (Background::Finished(Ok(())), true),
            None => (Background::NotStarted, false),
            Some((_, Err(why))) => (Background::Finished(Err(why.clone())), false),
            Some((builder, Ok(pod))) => match pod.outputs(0) {
                None => (Background::Running, pod.holds(&builder.image)),
                Some(outputs) => {
                    let made =
                        judge(&builder.image, config, outputs).and_then(|()| data.accept(&builder.folder, token));
                    (Background::Finished(made.map_err(|error| format!("{error:#}"))), true)
                }
            },
        }
    }
}

fn launch(manifest_dir: &Path, build: &Build, config: &MemberConfig, run: &str) -> Result<Pod> {
    let (data, new_cluster) = (Data::of(config), &build.new_cluster);
    disk::make_private_dir(&data.work(""))?;
    for earlier in disk::names_in(&data.work(""))?.iter().filter(|name| name.starts_with("run-")) {
        let _ = fs::remove_dir_all(data.work(earlier));
    }
    let source = if new_cluster.snapshot.is_some() { Data::snapshot_file(&new_cluster.token) } else { DATABASE.into() };
    let size = fs::metadata(data.dir.join(&source)).map_err(|error| anyhow!("cannot read {source}: {error}"))?.len();
    let room = data.room().unwrap_or(0);
    ensure!(
        size < room,
        "{} needs {} MiB more room; make that, and run this again",
        data.dir.display(),
        ((size - room) >> 20) + 1
    );

    let identity = config.identity();
    let members: Vec<_> = identity.peer_urls.split(',').map(|url| format!("{}={url}", identity.name)).collect();
    let arguments = [
        "snapshot".to_owned(),
        "restore".into(),
        format!("{MOUNT}/{source}"),
        format!("--data-dir={MOUNT}/{WORK_DIR}/{run}"),
        format!("--name={}", identity.name),
        format!("--initial-cluster={}", members.join(",")),
        format!("--initial-advertise-peer-urls={}", identity.peer_urls),
        format!("--initial-cluster-token={}", new_cluster.token),
        format!("--skip-hash-check={}", new_cluster.snapshot.is_none()),
        format!("--bump-revision={}", build.bump),
        "--mark-compacted".into(),
    ];
    // Neither writes to a folder that the other has used.
    let commands = PROGRAMS.map(|tool| [tool.to_owned()].into_iter().chain(arguments.clone()).collect());
    let job = Job { image: build.image.clone(), commands: commands.into(), ..Job::default() };
    Pod::start(manifest_dir, vec![job], Some(&data.dir))
}

fn judge(image: &str, config: &MemberConfig, outputs: Vec<Output>) -> Result<()> {
    let Some(Output(Err(text))) = outputs
        .iter()
        .find(|Output(it)| !it.as_ref().is_err_and(|text| text.starts_with("cannot run")))
        .or(outputs.first())
    else {
        return Ok(());
    };
    let is_unfit = ["cannot run", "unknown flag", "unknown command"].iter().any(|words| text.contains(words));
    ensure!(!is_unfit, "the tools in {image} are missing or too old; {}", remedy(config));
    let line = text.lines().find(|line| line.starts_with("Error") || line.starts_with("panic")).or(text.lines().last());
    Err(anyhow!("the tools in {image} failed: {:.300}", line.unwrap_or("they printed nothing")))
}
