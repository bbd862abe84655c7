//! Streams a snapshot from a member to a store.

use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use k8s_openapi::jiff::Timestamp;

use super::owners;
use super::seal::Sealing;
use super::sink::Sink;
use super::snapshot::Snapshot;
use super::store::{BackupStore, NAME_START};
use crate::api::backup::{Description, FORMAT_VERSION, KitState, surplus};
use crate::api::member::NodeJob;
use crate::api::task::{Job, Origin, Progress};
use crate::ids::NodeName;
use crate::node::data::ROOM_TO_START;
use crate::node::disk;
use crate::settings::config::MemberConfig;

/// On etcd's own disk: room for its log to grow, besides a second copy of the database.
const ROOM_FOR_THE_LOG: u64 = 512 << 20;

pub struct Order<'a> {
    pub node_job: &'a NodeJob,
    pub node: &'a NodeName,
    pub config: &'a MemberConfig,
    /// The free bytes in the folder below which the kubelet evicts pods.
    pub eviction_threshold: u64,
    /// Packed, unless that failed.
    pub kit: Option<(Option<Vec<u8>>, KitState)>,
    pub tell: &'a dyn Fn(Progress),
}

impl Order<'_> {
    fn sealing(&self) -> Sealing<'_> {
        let kit = self.kit.as_ref().and_then(|(packed, _)| packed.as_deref());
        Sealing { recipients: &self.node_job.storage.age_recipients, kit }
    }

    /// The same each time that the node job is done.
    pub fn name(&self) -> Result<String> {
        let time = self.node_job.asked_at.parse::<Timestamp>()?.strftime("%Y%m%dT%H%M%SZ");
        let task = crate::ids::digest(&self.node_job.task);
        Ok(format!("{NAME_START}{time}-{}-{}{}", self.node, &task[..6], self.sealing().ending()))
    }
}

/// Returns the backup, and a warning if older ones could not be removed. A new snapshot also goes to `copy`.
pub fn save(order: &Order<'_>, store: &BackupStore, copy: &mut dyn Write) -> Result<(Description, Option<String>)> {
    let Order { node_job, node, config, .. } = *order;
    let (owners, name) = (owners(&node_job.cluster, config), order.name()?);
    let backup = match store.description(&name)? {
        Some(earlier) => earlier,
        None => {
            store.tidy(node)?;
            let blank = Description {
                format_version: FORMAT_VERSION,
                name,
                cluster_id: node_job.cluster.clone(),
                owner: owners[0].clone(),
                taken_at: crate::api::time_of(Timestamp::now().as_second()),
                node: node.clone(),
                origin: if node_job.job == Job::Drill { Origin::Upkeep } else { node_job.origin },
                encrypted: !node_job.storage.age_recipients.is_empty(),
                kit: order.kit.as_ref().map(|(_, state)| state.clone()),
                ..Description::default()
            };
            let backup = take(order, store, blank, copy)?;
            store.describe(&backup).inspect_err(|_| drop(store.remove(&backup.name)))?;
            backup
        }
    };
    // Backups in folders are counted across nodes, by the operator.
    let pruned = matches!(store, BackupStore::Bucket { .. }).then(|| prune(store, &owners, node_job.storage.keep));
    Ok((backup, pruned.and_then(Result::err).map(|error| format!("{error:#}"))))
}

fn prune(store: &BackupStore, owners: &[String], keep: u32) -> Result<()> {
    surplus(&store.list()?.backups, owners, keep).iter().try_for_each(|backup| store.remove(&backup.name))
}

fn take(order: &Order<'_>, store: &BackupStore, blank: Description, copy: &mut dyn Write) -> Result<Description> {
    let mut snapshot = Snapshot::ask(order.config)?;
    ensure!(snapshot.cluster == blank.cluster_id, "the member is of another cluster");
    let (size, mut done) = (snapshot.size, 0);
    let chunks = snapshot.by_ref().map(|chunk| {
        let chunk = chunk?;
        copy.write_all(chunk.as_ref())?;
        done += chunk.as_ref().len() as u64;
        (order.tell)(Progress { done, total: size.max(done) });
        Ok(chunk)
    });
    let reserve = match store {
        BackupStore::Folder(folder) => reserve(order.config, folder, size, order.eviction_threshold),
        BackupStore::Bucket { .. } => 0,
    };
    // How well it compresses is not known yet, so the room is checked as it is written.
    let sealed = Sink::create(store, &blank.name, 0, reserve).and_then(|sink| order.sealing().fill(chunks, sink));
    let sealed = sealed.with_context(|| format!("cannot save {}", store.place(&blank.name)))?;
    Ok(Description {
        revision: snapshot.revision,
        etcd_version: snapshot.version,
        size: sealed.size,
        sha256: sealed.sha256,
        snapshot_size: Some(sealed.snapshot_size),
        ..blank
    })
}

/// The bytes that must stay free in a folder of this member's node.
pub fn reserve(config: &MemberConfig, folder: &Path, db_size: u64, eviction_threshold: u64) -> u64 {
    let device = disk::device_of(folder);
    let mut own =
        ["data-dir", "wal-dir"].into_iter().filter_map(|flag| std::fs::metadata(config.host_path_of(flag)?).ok());
    let for_etcd =
        if own.any(|folder| Some(folder.dev()) == device) { db_size + ROOM_FOR_THE_LOG } else { ROOM_TO_START };
    // Whatever fills the disk must not be left a mere byte to go.
    if eviction_threshold == 0 { for_etcd } else { for_etcd.max(eviction_threshold + ROOM_FOR_THE_LOG) }
}
