//! `revive`: a whole control plane on a bare machine. Each stage can be done twice, so a second run carries on.

mod advice;
mod cluster;
mod kubeadm;
pub mod machine;
mod manifests;
pub mod plan;
pub mod progress;
pub mod supplies;

#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::io::Seek;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};

use self::kubeadm::Kubeadm;
use self::plan::Plan;
use self::progress::{Progress, Stage};
use crate::api::member::OrderId;
use crate::api::report::Lineage;
use crate::etcd::own_client;
use crate::legacy;
use crate::linux::api_server::ApiServer;
use crate::linux::builder::Builder;
use crate::linux::{self, tools};
use crate::node::data::Data;
use crate::node::disk::{self, Tree};
use crate::render::MANIFEST_FILE;
use crate::settings::base::PathType;
use crate::settings::config::MemberConfig;
use crate::settings::resolve::resolve;
use crate::settings::spec::Spec;
use crate::step::observation::Background;
use crate::step::rebuild::{BUMP, Build};
use crate::wire::journal::Journal;
use crate::wire::rebuild::{NewCluster, Record};

/// Enough to pull an image.
const STARTS_WITHIN: Duration = Duration::from_secs(600);
const HINT_AFTER: Duration = Duration::from_secs(60);
const LOOK_EVERY: Duration = Duration::from_millis(250);
const KUBELET_HINT: &str =
    "read the kubelet's log with `journalctl -u kubelet`, and check that the machine has the images";

/// Waits until `look` has found something. Its error says what it has seen instead.
async fn until<T>(what: &str, hint: &str, mut look: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let (began, mut has_hinted) = (Instant::now(), false);
    eprintln!("waiting for {what}");
    loop {
        let seen = match look().await {
            Ok(found) => return Ok(found),
            Err(error) => format!("{error:#}"),
        };
        if began.elapsed() >= STARTS_WITHIN {
            bail!("gave up waiting for {what} ({seen:.300}); {hint}");
        }
        if began.elapsed() >= HINT_AFTER && !std::mem::replace(&mut has_hinted, true) {
            eprintln!("still waiting for {what} ({seen:.300}); {hint}");
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

/// `advise` gets what the user is to do next.
pub async fn carry_out(
    plan: &Plan,
    snapshot: File,
    mut progress: Progress,
    advise: &dyn Fn(&str) -> Result<()>,
) -> Result<()> {
    progress.reach(progress.stage)?;
    let kubeadm = &Kubeadm::prepare(plan)?;
    if progress.stage < Stage::Finished {
        write_files(plan)?;
    }
    if progress.stage < Stage::Prepared {
        eprintln!("making this node's certificates");
        kubeadm.make_own_files(plan)?;
        // On an empty directory, this manifest would create an empty cluster.
        disk::rename(&plan.manifest_dir().join(MANIFEST_FILE), &held_back(plan))?;
        let key = Path::new(&plan.kit.pki_dir()).join("etcd/peer.key");
        progress.own_key = Some((key.clone(), disk::file_digest(&key)?));
        progress.reach(Stage::Prepared)?;
    }
    if let Some(image) = progress.image.as_ref().filter(|_| progress.stage < Stage::Finished) {
        [held_back(plan), plan.manifest_dir().join(MANIFEST_FILE)]
            .iter()
            .try_for_each(|file| manifests::set_image(file, image))?;
    }
    if progress.stage < Stage::Restored {
        kubeadm.start_kubelet(plan)?;
        restore(plan, snapshot, &progress.token).await?;
        progress.reach(Stage::Restored)?;
    }
    if progress.stage < Stage::Finished {
        start_etcd(plan, &progress).await?;
        manifests::install(plan, kubeadm)?;
    }
    let connection = cluster::await_api(plan).await?;
    let found = cluster::survey(&connection, plan, &progress).await?;
    let mut runs = Ok(());
    if progress.stage < Stage::Finished {
        cluster::take_over(&connection, plan, &found).await?;
        kubeadm.finalize_kubelet(plan).await?;
        runs = cluster::await_warden(&connection, plan, &found).await.and_then(|()| progress.reach(Stage::Finished));
    }
    // Our pods may wait for a webhook on the workers, and those for the advice.
    advise(&advice::next_steps(plan, &found, runs.is_ok(), &kubeadm.invite(plan)?)).and(runs)
}

fn held_back(plan: &Plan) -> PathBuf {
    plan.manifest_dir().join(".etcd-warden-revive-etcd.yaml")
}

fn write_files(plan: &Plan) -> Result<()> {
    for (path, file) in plan.kit.files.iter().filter(|(path, _)| !plan.kept.contains(path)) {
        let (path, is_encryption) = (Path::new(path), Some(path) == plan.encryption_file.as_ref());
        if fs::read(path).is_ok_and(|found| found == file.bytes) {
            continue;
        }
        let folder = path.parent().unwrap_or(path);
        let made = fs::DirBuilder::new().recursive(true).mode(0o755).create(folder);
        made.with_context(|| format!("cannot create {}", folder.display()))?;
        disk::write(path, &file.bytes[..], file.mode)?;
        std::os::unix::fs::chown(path, Some(file.owner.0), Some(file.owner.1))?;
        // An earlier run may have started it with the wrong keys.
        ApiServer::find().filter(|_| is_encryption).inspect(|api| api.kill());
    }
    // The kubelet starts no pod without these, such as the place of an audit log.
    for volume in plan.api_server.volumes.iter().filter(|volume| !Path::new(&volume.host_path).exists()) {
        let path = Path::new(&volume.host_path);
        match volume.path_type {
            Some(PathType::Directory) => disk::make_private_dir(path)?,
            Some(PathType::File | PathType::FileOrCreate) => {
                disk::make_private_dir(path.parent().unwrap_or(path))?;
                disk::write_private(path, "")?;
            }
            _ => {}
        }
    }
    Ok(())
}

fn member(plan: &Plan, manifest: &Path) -> Result<MemberConfig> {
    let context = legacy::Context { node: Some(plan.machine.name.clone()), running: None };
    let read = legacy::read(&Tree(Path::new("/")), &manifest.to_string_lossy(), &context)?;
    Ok(resolve(&Spec::default(), &plan.machine.name, Some(&read.base))?)
}

async fn restore(plan: &Plan, mut snapshot: File, token: &str) -> Result<()> {
    let config = &member(plan, &held_back(plan))?;
    let data = Data::of(config);
    if !data.is_built(token) {
        disk::make_private_dir(&data.work(""))?;
        snapshot.rewind()?;
        disk::write(&data.dir.join(Data::snapshot_file(token)), snapshot, 0o600)?;
        let new_cluster =
            NewCluster { snapshot: Some(Default::default()), token: token.into(), ..NewCluster::default() };
        let image = plan.tools_image.clone().unwrap_or_else(|| config.image.clone());
        let builder = Builder::start(&plan.manifest_dir(), &Build { image, new_cluster, bump: BUMP }, config);
        let made = until("etcd's tools to restore the snapshot", KUBELET_HINT, async || {
            match Builder::look(Some(&builder), token, config) {
                (Background::Finished(made), _) => Ok(made),
                (_, true) => bail!("they are at work"),
                (_, false) => bail!("their pod has not started"),
            }
        });
        made.await?.map_err(|why| anyhow!(why))?;
    }
    data.swap(Some(token))
}

/// The record comes before the API server, so that the operator never sees the new cluster without it.
async fn start_etcd(plan: &Plan, progress: &Progress) -> Result<()> {
    let manifest = plan.manifest_dir().join(MANIFEST_FILE);
    if held_back(plan).exists() {
        tools::stop(&plan.manifest_dir())?;
        Data::of(&member(plan, &held_back(plan))?).clear_work();
        disk::rename(&held_back(plan), &manifest)?;
    }
    let config = member(plan, &manifest)?;
    let etcd = own_client(&config).context("kubeadm has given etcd no client URL")?;
    let serves = async || etcd.ask().await.filter(|answer| answer.serves).context("it does not serve");
    let answer = until("etcd", KUBELET_HINT, serves).await?;
    let journal = linux::stored_journal().map_err(|why| anyhow!(why))?;
    if journal.restoration.is_some() {
        return Ok(());
    }
    let epoch = plan.past.epoch + 1;
    let record = Record {
        format_version: crate::wire::rebuild::RECORD_VERSION,
        lineage: Lineage { epoch, cluster: answer.cluster, replaces: plan.past.clusters.iter().cloned().collect() },
        image: config.image,
        revision: answer.revision,
        source: Some(progress.snapshot.clone()),
        former: Vec::new(),
    };
    etcd.announce(&record).await?;
    linux::store_journal(&Journal { taken: OrderId { epoch, sequence: 0 }, restoration: Some(record), ..journal })
}
