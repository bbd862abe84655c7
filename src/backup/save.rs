//! Streams a snapshot from a member to a store.

use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::jiff::Timestamp;
use tokio::time::timeout;

use super::check::{Measured, Trailer};
use super::sink::Sink;
use super::store::{BackupStore, NAME_START};
use super::{owners, wait};
use crate::api::backup::{Description, FORMAT_VERSION, surplus};
use crate::api::member::NodeJob;
use crate::api::task::Progress;
use crate::etcd::own_client;
use crate::ids::NodeName;
use crate::node::data::ROOM_TO_START;
use crate::node::disk;
use crate::settings::config::MemberConfig;
use crate::settings::upkeep;

/// A member sends its next 32 KiB at once, unless its disk has stalled.
const CHUNK_WITHIN: Duration = Duration::from_secs(60);
/// On etcd's own disk: room for its log to grow, besides a second copy of the database.
const ROOM_FOR_THE_LOG: u64 = 512 << 20;

pub struct Order<'a> {
    pub node_job: &'a NodeJob,
    pub node: &'a NodeName,
    pub config: &'a MemberConfig,
    /// The free bytes in the folder below which the kubelet evicts pods.
    pub eviction_threshold: u64,
    pub tell: &'a dyn Fn(Progress),
}

/// Returns the backup, and a warning if older ones could not be removed.
pub fn save(order: &Order<'_>, store: &BackupStore) -> Result<(Description, Option<String>)> {
    let Order { node_job, node, config, .. } = *order;
    let (owners, recipients) = (owners(&node_job.cluster, config), &node_job.storage.age_recipients);
    let time = node_job.asked_at.parse::<Timestamp>()?.strftime("%Y%m%dT%H%M%SZ");
    let (task, ending) = (crate::ids::digest(&node_job.task), if recipients.is_empty() { "" } else { ".age" });
    let name = format!("{NAME_START}{time}-{node}-{}.db{ending}", &task[..6]);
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
                origin: node_job.origin,
                encrypted: !recipients.is_empty(),
                ..Description::default()
            };
            let backup = take(order, store, blank)?;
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

fn take(order: &Order<'_>, store: &BackupStore, blank: Description) -> Result<Description> {
    let (config, recipients) = (order.config, &order.node_job.storage.age_recipients);
    let mut client = wait(own_client(config).context("the member has no client URL")?.client())?;
    let status =
        wait(async { timeout(CHUNK_WITHIN, client.status()).await }).context("the member does not answer")??;
    let header = status.header().context("the member does not say who it is")?;
    ensure!(format!("{:x}", header.cluster_id()) == blank.cluster_id.0, "the member is of another cluster");
    let mut stream =
        wait(async { timeout(CHUNK_WITHIN, client.snapshot()).await }).context("the member does not answer")??;
    let chunks = std::iter::from_fn(|| match wait(async { timeout(CHUNK_WITHIN, stream.message()).await }) {
        Ok(message) => message.context("the member broke the snapshot off").transpose().map(|it| it.map(Chunk)),
        Err(_) => Some(Err(anyhow::anyhow!("the member has stopped sending the snapshot"))),
    });
    let size = status.db_size().unsigned_abs();
    let mut done = 0;
    let chunks = chunks.inspect(|chunk| {
        done += chunk.as_ref().map_or(0, |chunk| chunk.as_ref().len() as u64);
        (order.tell)(Progress { done, total: size.max(done) });
    });
    let stored = Sink::create(store, &blank.name, size, reserve(config, store, size, order.eviction_threshold))
        .and_then(|sink| fill(chunks, sink, recipients));
    let (size, sha256) = stored.with_context(|| format!("cannot save {}", store.place(&blank.name)))?;
    Ok(Description { revision: header.revision(), etcd_version: status.version().into(), size, sha256, ..blank })
}

struct Chunk(etcd_client::SnapshotResponse);

impl AsRef<[u8]> for Chunk {
    fn as_ref(&self) -> &[u8] {
        self.0.blob()
    }
}

pub(super) fn reserve(config: &MemberConfig, store: &BackupStore, db_size: u64, eviction_threshold: u64) -> u64 {
    let BackupStore::Folder(folder) = store else { return 0 };
    let device = disk::device_of(folder);
    let mut own =
        ["data-dir", "wal-dir"].into_iter().filter_map(|flag| std::fs::metadata(config.host_path_of(flag)?).ok());
    let for_etcd =
        if own.any(|folder| Some(folder.dev()) == device) { db_size + ROOM_FOR_THE_LOG } else { ROOM_TO_START };
    // Whatever fills the disk must not be left a mere byte to go.
    if eviction_threshold == 0 { for_etcd } else { for_etcd.max(eviction_threshold + ROOM_FOR_THE_LOG) }
}

/// Returns the size and SHA-256 of what was stored. Nothing appears unless the snapshot matches its own hash.
pub(super) fn fill(
    chunks: impl Iterator<Item = Result<impl AsRef<[u8]>>>,
    mut sink: Sink,
    recipients: &[String],
) -> Result<(u64, String)> {
    let pour = |target: &mut dyn Write| {
        let mut trailer = Trailer::default();
        for chunk in chunks {
            let chunk = chunk?;
            trailer.write_all(chunk.as_ref())?;
            target.write_all(chunk.as_ref())?;
        }
        trailer.finish()
    };
    let stored = match recipients {
        [] => pour(&mut sink),
        _ => encrypted(&mut sink, recipients, |target| pour(target).map(drop)),
    };
    stored.and_then(|stored| sink.finish().map(|()| stored)).inspect_err(|_| sink.abandon())
}

fn encrypted(
    sink: &mut Sink,
    keys: &[String],
    pour: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<(u64, String)> {
    let encryptor = age::Encryptor::with_recipients(upkeep::recipients(keys)?.iter().map(AsRef::as_ref))?;
    let mut target = encryptor.wrap_output(Measured::new(sink))?;
    pour(&mut target)?;
    Ok(target.finish()?.measure())
}
