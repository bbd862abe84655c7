//! A log's files on a store.

use std::io::{BufReader, Write};
use std::ops::ControlFlow;

use anyhow::{Context, Result, anyhow, ensure};

use super::block::{Block, Body};
use super::catalog::{Catalog, Chain, Segment, Timeline};
use crate::backup::check::{Damaged, Identities};
use crate::backup::store::BackupStore;
use crate::node::disk;

/// Beside the backups, so that listing those does not list these.
const FOLDER: &str = "changes";
/// After the last stretch that is sent.
pub const SENT_ALL: &[u8] = b".";

#[derive(Clone)]
pub struct Log(pub BackupStore);

impl Log {
    pub fn beside(backups: &BackupStore) -> Self {
        Self(backups.below(FOLDER))
    }

    pub fn list(&self) -> Result<Vec<Segment>> {
        Ok(self.0.entries()?.iter().filter_map(|entry| Segment::parse(&entry.name)).collect())
    }

    pub fn catalog(&self, is_ours: impl Fn(&Timeline) -> bool) -> Result<Catalog> {
        Ok(Catalog::of(self.list()?.into_iter().filter(|segment| is_ours(&segment.timeline)).collect()))
    }

    /// Those that killed writers have left in a folder.
    pub fn remove_drafts(&self, before: i64) -> Result<()> {
        let BackupStore::Folder(folder) = &self.0 else { return Ok(()) };
        let is_left = |name: &&String| {
            let segment = name.strip_prefix('.').and_then(|name| Segment::parse(name.strip_suffix(".draft")?));
            segment.is_some_and(|segment| segment.to < before)
        };
        disk::names_in(folder).unwrap_or_default().iter().filter(is_left).try_for_each(|name| self.0.remove_file(name))
    }

    pub fn read(&self, segment: &Segment) -> Result<Vec<Block>> {
        let read = || {
            let (source, _) = self.0.open(&segment.to_string())?.context("it has just been removed; try again")?;
            let blocks = Block::read_all(BufReader::new(source))?;
            let follow = |next: i64, Block { header, .. }: &Block| {
                (header.first == next && header.cluster == segment.timeline.cluster).then_some(header.last + 1)
            };
            let is_whole = blocks.iter().try_fold(segment.first, follow) == Some(segment.last + 1);
            ensure!(is_whole, Damaged("it does not hold the revisions in its name".into()));
            Ok(blocks)
        };
        read().map_err(|error| self.blame(segment, error))
    }

    fn blame(&self, segment: &Segment, error: anyhow::Error) -> anyhow::Error {
        let place = self.0.place(&segment.to_string());
        match error.downcast::<Damaged>() {
            Ok(damage) => anyhow!(Damaged(format!(
                "{place}: {damage}; go to revision {} or before, or start from a later backup",
                segment.first - 1
            ))),
            Err(error) => error.context(place),
        }
    }

    /// Visits the revisions from `last` down to `first`, each once, and the newest block first.
    pub fn read_back(
        &self,
        chain: &Chain,
        (first, mut last): (i64, i64),
        keys: &Identities,
        mut visit: impl FnMut(&str, Body) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        for segment in chain.segments().iter().rev() {
            if segment.first > last || last < first {
                continue;
            }
            for block in self.read(segment)?.iter().rev() {
                if block.header.first > last || last < first {
                    continue;
                }
                let mut body = block.open(keys).map_err(|error| self.blame(segment, error))?;
                body.changes.retain(|change| (first..=last).contains(&change.entry.mod_revision));
                last = block.header.first - 1;
                if visit(&block.header.prefix, body)?.is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Writes the blocks that end at `since` or later, as they are stored, with an empty line after each stretch.
    pub fn send(&self, catalog: &Catalog, since: i64, target: &mut impl Write) -> Result<()> {
        for chain in catalog.chains.iter().filter(|chain| chain.end().to >= since) {
            for segment in chain.segments().iter().skip_while(|segment| segment.to < since) {
                self.read(segment)?.iter().try_for_each(|block| target.write_all(&block.bytes))?;
            }
            target.write_all(b"\n")?;
        }
        Ok(target.write_all(SENT_ALL)?)
    }
}
