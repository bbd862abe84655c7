//! Writes an etcd database, in the pages that `database` reads.

use std::fs::File;
use std::os::unix::fs::FileExt;

use anyhow::Result;

use super::database::{BRANCH, ELEMENT, LEAF, MAGIC, PAGE_HEADER, checksum};

const PAGE: usize = 4_096;
const META: u64 = 4;
/// A leaf runs on into further pages, so that little of the last is wasted and the file is no larger than etcd's own.
const LEAF_BYTES: usize = 8 * PAGE;
const FANOUT: usize = 100;
/// etcd stores no list of free pages either.
const NO_FREELIST: u64 = u64::MAX;
const IS_BUCKET: u32 = 1;

type Entry = (Vec<u8>, Vec<u8>);

pub struct Pages<'a> {
    file: &'a File,
    next: u64,
    /// Of the bucket that is being written, last first: the entries of its open leaf, and each leaf's first key and page.
    entries: Vec<Entry>,
    bytes: usize,
    leaves: Vec<(Vec<u8>, u64)>,
    buckets: Vec<Entry>,
}

impl<'a> Pages<'a> {
    pub fn new(file: &'a File) -> Self {
        Self { file, next: 2, entries: Vec::new(), bytes: 0, leaves: Vec::new(), buckets: Vec::new() }
    }

    pub fn length(&self) -> u64 {
        self.next * PAGE as u64
    }

    /// Each key must come before the one that was added last.
    pub fn prepend(&mut self, key: Vec<u8>, value: Vec<u8>) -> Result<()> {
        self.bytes += ELEMENT + key.len() + value.len();
        self.entries.push((key, value));
        if self.bytes >= LEAF_BYTES { self.close_leaf() } else { Ok(()) }
    }

    fn close_leaf(&mut self) -> Result<()> {
        let mut entries = std::mem::take(&mut self.entries);
        entries.reverse();
        let id = self.leaf(&entries, 0)?;
        self.leaves.push((entries.into_iter().next().unwrap_or_default().0, id));
        self.bytes = 0;
        Ok(())
    }

    /// Makes a bucket of all that has been added since the last.
    pub fn close_bucket(&mut self, name: &[u8]) -> Result<()> {
        if !self.entries.is_empty() || self.leaves.is_empty() {
            self.close_leaf()?;
        }
        let mut level = std::mem::take(&mut self.leaves);
        level.reverse();
        while level.len() > 1 {
            // Evenly, since bbolt panics on a branch with one child.
            let branches = level.len().div_ceil(FANOUT);
            let children = |index: usize| &level[index * level.len() / branches..(index + 1) * level.len() / branches];
            let above = (0..branches).map(children).map(|it| Ok((it[0].0.clone(), self.branch(it)?)));
            level = above.collect::<Result<_>>()?;
        }
        self.buckets.push((name.to_vec(), [level[0].1, 0].map(u64::to_le_bytes).concat()));
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        let mut buckets = std::mem::take(&mut self.buckets);
        buckets.sort();
        let root = self.leaf(&buckets, IS_BUCKET)?;
        for id in 0..2 {
            let fields = [MAGIC | 2 << 32, PAGE as u64, root, 0, NO_FREELIST, self.next, id];
            let meta = fields.map(u64::to_le_bytes).concat();
            let page = [&id.to_le_bytes()[..], &META.to_le_bytes(), &meta, &checksum(&meta).to_le_bytes()].concat();
            self.file.write_all_at(&page, id * PAGE as u64)?;
        }
        Ok(())
    }

    fn leaf(&mut self, entries: &[Entry], flags: u32) -> Result<u64> {
        let element = |offset: u32, (key, value): &Entry| {
            [flags, offset, key.len() as u32, value.len() as u32].map(u32::to_le_bytes).concat()
        };
        self.page(LEAF, entries, element, |(key, value)| [key, value])
    }

    fn branch(&mut self, children: &[(Vec<u8>, u64)]) -> Result<u64> {
        let element = |offset: u32, (key, id): &(Vec<u8>, u64)| {
            [u64::from(offset) | (key.len() as u64) << 32, *id].map(u64::to_le_bytes).concat()
        };
        self.page(BRANCH, children, element, |(key, _)| [key, &[]])
    }

    /// An element says how far behind itself its data begins.
    fn page<T>(
        &mut self,
        kind: u64,
        items: &[T],
        element: impl Fn(u32, &T) -> Vec<u8>,
        data: impl Fn(&T) -> [&[u8]; 2],
    ) -> Result<u64> {
        let mut page = vec![0; PAGE_HEADER + items.len() * ELEMENT];
        for (index, item) in items.iter().enumerate() {
            let (at, end) = (PAGE_HEADER + index * ELEMENT, page.len());
            page[at..at + ELEMENT].copy_from_slice(&element((end - at).try_into()?, item));
            data(item).iter().for_each(|part| page.extend_from_slice(part));
        }
        let (id, pages) = (self.next, page.len().div_ceil(PAGE));
        let header = [id, kind | (items.len() as u64) << 16 | (pages as u64 - 1) << 32];
        page[..PAGE_HEADER].copy_from_slice(&header.map(u64::to_le_bytes).concat());
        page.resize(pages * PAGE, 0);
        self.file.write_all_at(&page, self.length())?;
        self.next += pages as u64;
        Ok(id)
    }
}
