//! Blocks on the node's own disk, on their way to the storage. The watch so never waits for the storage, and never has
//! to start from far behind, which stalls a member.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::backup::change_log::block::Block;
use crate::backup::change_log::catalog::{Segment, Timeline};
use crate::backup::change_log::files::Log;
use crate::backup::check::Damaged;
use crate::backup::check_room;
use crate::backup::store::BackupStore;
use crate::node::disk;

pub const ROOT: &str = "/var/lib/etcd-warden/spool";
/// Of one file on the storage, which is held in memory.
pub const BATCH_BYTES: u64 = 2 << 20;

pub fn clear() {
    let _ = fs::remove_dir_all(ROOT);
}

/// One folder of files.
#[derive(Clone)]
pub struct Tray(PathBuf);

/// Blocks that follow each other.
pub struct Batch {
    pub whole: Segment,
    pub parts: Vec<Segment>,
    pub size: u64,
}

impl Tray {
    pub fn open(root: &Path, name: &str) -> Result<Self> {
        disk::make_private_dir(&root.join(name)).map(|()| Self(root.join(name)))
    }

    fn path(&self, segment: &Segment) -> PathBuf {
        self.0.join(segment.to_string())
    }

    pub fn add(&self, segment: &Segment, block: &Block, reserve: u64) -> Result<()> {
        check_room(&self.0, reserve.saturating_add(block.bytes.len() as u64))?;
        self.write(".added", segment, &block.bytes)
    }

    /// Makes one file of many, so that a long outage does not make a long list.
    pub fn join(&self, batch: &Batch) -> Result<()> {
        self.write(".joined", &batch.whole, &self.read(batch)?).and_then(|()| self.remove(batch))
    }

    /// It is not synced, since etcd needs that disk. What a crash tears fails its hash.
    fn write(&self, draft: &str, segment: &Segment, bytes: &[u8]) -> Result<()> {
        let draft = self.0.join(draft);
        let file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&draft);
        let written = file.and_then(|mut file| file.write_all(bytes));
        written.and_then(|()| fs::rename(draft, self.path(segment))).with_context(|| format!("cannot write in {ROOT}"))
    }

    /// Oldest first.
    pub fn batches(&self) -> Result<Vec<Batch>> {
        let entries = BackupStore::Folder(self.0.clone()).entries()?;
        let mut files: Vec<_> = entries.iter().filter_map(|it| Some((Segment::parse(&it.name)?, it.size))).collect();
        files.sort_by_key(|(segment, _)| (segment.timeline.clone(), segment.first));
        let mut batches = Vec::<Batch>::new();
        for (segment, size) in files {
            match batches.last_mut().filter(|it| it.size < BATCH_BYTES && it.whole.is_followed_by(&segment)) {
                Some(batch) => {
                    (batch.whole, batch.size) = (batch.whole.join(&segment), batch.size + size);
                    batch.parts.push(segment);
                }
                None => batches.push(Batch { whole: segment.clone(), parts: vec![segment], size }),
            }
        }
        batches.sort_by_key(|batch| batch.whole.from);
        Ok(batches)
    }

    /// A damaged block is dropped, which leaves a gap that everyone can see.
    pub fn read(&self, batch: &Batch) -> Result<Vec<u8>> {
        let (log, mut bytes) = (Log(BackupStore::Folder(self.0.clone())), Vec::with_capacity(batch.size.try_into()?));
        for part in &batch.parts {
            let blocks = log.read(part).inspect_err(|error| {
                let _ = error.is::<Damaged>().then(|| fs::remove_file(self.path(part)));
            })?;
            blocks.iter().for_each(|block| bytes.extend_from_slice(&block.bytes));
        }
        Ok(bytes)
    }

    pub fn remove(&self, batch: &Batch) -> Result<()> {
        Ok(batch.parts.iter().try_for_each(|part| fs::remove_file(self.path(part)))?)
    }

    /// Under the timeline that they were stored with.
    pub fn hand_to(&self, other: &Self, batch: &Batch, timeline: &Timeline) -> Result<()> {
        let stored = |part: &Segment| other.path(&Segment { timeline: timeline.clone(), ..part.clone() });
        Ok(batch.parts.iter().try_for_each(|part| fs::rename(self.path(part), stored(part)))?)
    }
}

#[test]
fn joined_blocks_stay_as_they_were_and_a_torn_one_is_dropped() {
    use crate::backup::change_log::block::Header;
    let folder = tempfile::tempdir().unwrap();
    let tray = Tray::open(folder.path(), "unsent").unwrap();
    for revision in [1, 2, 3, 5, 6] {
        let block = Block::seal(Header { first: revision, last: revision, ..Header::default() }, b"", &[]).unwrap();
        tray.add(&Segment::of(Timeline::default(), &block.header, "a"), &block, 0).unwrap();
    }
    let (before, shape) = (tray.batches().unwrap(), |it: &Batch| (it.whole.first, it.whole.last, it.parts.len()));
    let bytes = tray.read(&before[0]).unwrap();
    tray.join(&before[0]).unwrap();
    fs::write(tray.path(&before[1].parts[0]), "").unwrap();
    assert!(tray.read(&before[1]).is_err());
    let after = tray.batches().unwrap();
    assert_eq!(
        (Vec::from_iter(after.iter().map(shape)), tray.read(&after[0]).unwrap()),
        (vec![(1, 3, 1), (6, 6, 1)], bytes)
    );
}
