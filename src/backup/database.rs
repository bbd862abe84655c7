//! The pages of an etcd database. A hash shows only that they are as they were sent, and not that they make a tree.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;

use anyhow::{Result, ensure};

use super::check::Damaged;

/// bbolt's. A database begins with two pages that each hold a `Meta`.
pub const MAGIC: u64 = 0xED0C_DAED;
pub const PAGE_HEADER: usize = 16;
const CHECKED_BYTES: usize = 56;
/// What `length_in` must be given.
pub const HEAD_BYTES: usize = PAGE_HEADER + CHECKED_BYTES + 8;
pub const ELEMENT: usize = 16;
pub const BRANCH: u64 = 1;
pub const LEAF: u64 = 2;
/// A bucket's value begins with its root page, and if that is 0 goes on with the page itself.
const BUCKET_HEADER: usize = 16;
/// Far more than the largest write that etcd is advised to take, times the keys that a leaf must hold.
const LARGEST_PAGE: u64 = 256 << 20;

struct Meta {
    page_size: u64,
    root: u64,
    pages: u64,
}

fn number(bytes: &[u8], at: usize, length: usize) -> Option<u64> {
    Some(bytes.get(at..at + length)?.iter().rfold(0, |sum, byte| sum << 8 | u64::from(*byte)))
}

/// etcd writes both pages of a snapshot afresh, so the first will do.
fn meta_in(head: &[u8]) -> Option<Meta> {
    let meta = head.get(PAGE_HEADER..HEAD_BYTES)?;
    let is_meta = number(meta, 0, 4)? == MAGIC && number(meta, CHECKED_BYTES, 8)? == checksum(&meta[..CHECKED_BYTES]);
    Some(Meta { page_size: number(meta, 8, 4)?, root: number(meta, 16, 8)?, pages: number(meta, 40, 8)? })
        .filter(|meta| is_meta && meta.page_size >= HEAD_BYTES as u64)
}

/// The length of the database that begins like this.
pub fn length_in(head: &[u8]) -> Option<u64> {
    meta_in(head).map(|meta| meta.page_size.saturating_mul(meta.pages))
}

/// FNV-1a.
pub fn checksum(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |sum, byte| (sum ^ u64::from(*byte)).wrapping_mul(0x0100_0000_01b3))
}

/// Takes a key and its value.
type Visit<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> Result<()>;

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Forward,
    Backward,
}

pub struct Database<'a> {
    file: &'a File,
    meta: Meta,
    /// A page that is reached twice would lead round in a circle. So each bucket can be walked once.
    is_reached: Vec<bool>,
    buckets: BTreeMap<Vec<u8>, Vec<u8>>,
}

/// Visits each bucket's entries in their order, with the bucket's name.
pub fn walk(file: &File, mut visit: impl FnMut(&[u8], &[u8], &[u8]) -> Result<()>) -> Result<()> {
    let mut database = Database::open(file)?;
    let names = database.buckets();
    names.iter().try_for_each(|name| database.walk(name, Direction::Forward, &mut |key, value| visit(name, key, value)))
}

fn damage(page: u64) -> Damaged {
    Damaged(format!("it matches its hash, but page {page} of its database is damaged; use another backup"))
}

impl<'a> Database<'a> {
    pub fn open(file: &'a File) -> Result<Self> {
        let (mut head, length) = ([0; HEAD_BYTES], file.metadata()?.len());
        file.read_exact_at(&mut head, 0)?;
        let meta = meta_in(&head).filter(|_| length_in(&head) <= Some(length)).ok_or_else(|| damage(0))?;
        let (root, mut buckets) = (meta.root, BTreeMap::new());
        let mut database =
            Self { file, is_reached: vec![false; meta.pages.try_into()?], meta, buckets: BTreeMap::new() };
        database.descend(root, Direction::Forward, &mut |name, bucket| {
            buckets.insert(name.to_vec(), bucket.to_vec());
            Ok(())
        })?;
        Ok(Self { buckets, ..database })
    }

    pub fn buckets(&self) -> Vec<Vec<u8>> {
        self.buckets.keys().cloned().collect()
    }

    pub fn walk(&mut self, bucket: &[u8], direction: Direction, visit: Visit<'_>) -> Result<()> {
        let (Some(bucket), root) = (self.buckets.get(bucket), self.meta.root) else { return Ok(()) };
        match number(bucket, 0, 8).ok_or_else(|| damage(root))? {
            0 => visit_leaf(bucket.get(BUCKET_HEADER..).unwrap_or_default(), root, direction, visit),
            root => self.descend(root, direction, visit),
        }
    }

    fn descend(&mut self, root: u64, direction: Direction, visit: Visit<'_>) -> Result<()> {
        let mut rest = vec![root];
        while let Some(id) = rest.pop() {
            let page = self.page(id)?;
            if number(&page, 8, 2) != Some(BRANCH) {
                visit_leaf(&page, id, direction, visit)?;
                continue;
            }
            for at in elements(&page, direction).rev() {
                rest.push(number(&page, at + 8, 8).ok_or_else(|| damage(id))?);
            }
        }
        Ok(())
    }

    /// With the pages that it overflows into.
    fn page(&mut self, id: u64) -> Result<Vec<u8>> {
        let is_reached = self.is_reached.get_mut(usize::try_from(id)?).ok_or_else(|| damage(id))?;
        ensure!(!std::mem::replace(is_reached, true), damage(id));
        let (size, mut header) = (self.meta.page_size, [0; PAGE_HEADER]);
        self.file.read_exact_at(&mut header, id * size)?;
        let pages = 1 + number(&header, 12, 4).unwrap_or_default();
        ensure!(
            number(&header, 0, 8) == Some(id) && id + pages <= self.meta.pages && pages * size <= LARGEST_PAGE,
            damage(id)
        );
        let mut page = vec![0; (pages * size).try_into()?];
        self.file.read_exact_at(&mut page, id * size)?;
        Ok(page)
    }
}

/// Where each of a page's elements begins.
fn elements(page: &[u8], direction: Direction) -> impl DoubleEndedIterator<Item = usize> + use<> {
    let count = number(page, 10, 2).unwrap_or_default() as usize;
    let indexes = (0..count).map(move |index| if direction == Direction::Forward { index } else { count - 1 - index });
    indexes.map(|index| PAGE_HEADER + index * ELEMENT)
}

fn visit_leaf(page: &[u8], id: u64, direction: Direction, visit: Visit<'_>) -> Result<()> {
    ensure!(number(page, 8, 2) == Some(LEAF), damage(id));
    let entry = |at: usize| {
        let [offset, key, value] = [4, 8, 12].map(|field| number(page, at + field, 4).map(|it| it as usize));
        page.get(at + offset?..)?.get(..key? + value?)?.split_at_checked(key?)
    };
    elements(page, direction).try_for_each(|at| {
        let (key, value) = entry(at).ok_or_else(|| damage(id))?;
        visit(key, value)
    })
}

#[cfg(test)]
pub mod made {
    use super::*;

    pub fn head(length: u64) -> Vec<u8> {
        let meta = [MAGIC | 2 << 32, 4096, 2, 0, 0, length / 4096, 1].map(u64::to_le_bytes).concat();
        [&[0; PAGE_HEADER][..], &meta, &checksum(&meta).to_le_bytes()].concat()
    }

    fn page(id: u64, kind: u64, count: usize, body: &[u8]) -> Vec<u8> {
        let mut page = [&id.to_le_bytes()[..], &(kind | (count as u64) << 16).to_le_bytes(), body].concat();
        page.resize(4096, 0);
        page
    }

    fn leaf(id: u64, key: &[u8], value: &[u8]) -> Vec<u8> {
        let element = [0, ELEMENT, key.len(), value.len()].map(|it| (it as u32).to_le_bytes()).concat();
        page(id, LEAF, 1, &[&element, key, value].concat())
    }

    /// The bucket `key`, with its branch on page 3, and from page 4 on a leaf for each entry.
    pub fn database(entries: &[(Vec<u8>, Vec<u8>)]) -> Vec<u8> {
        let ids = 4..4 + entries.len() as u64;
        let mut bytes = head(ids.end * 4096);
        bytes.resize(2 * 4096, 0);
        bytes.extend(leaf(2, b"key", &[3_u64, 0].map(u64::to_le_bytes).concat()));
        let branch: Vec<_> = ids.clone().flat_map(|id| [0, id].map(u64::to_le_bytes).concat()).collect();
        bytes.extend(page(3, BRANCH, entries.len(), &branch));
        bytes.extend(ids.zip(entries).flat_map(|(id, (key, value))| leaf(id, key, value)));
        bytes
    }
}
