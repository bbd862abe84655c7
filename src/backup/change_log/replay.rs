//! Makes the database of one revision from a snapshot and the changes after it.
//!
//! etcd stores each write under its revision, so no etcd has to apply them. They are taken newest first, and only the
//! first that is seen of each key is kept. Memory and disk so grow with the live keys, and not with the log.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;

use anyhow::{Result, bail, ensure};
use prost::Message;
use sha2::{Digest, Sha256};

use super::block::Body;
use crate::backup::check::Damaged;
use crate::backup::database::{Database, Direction};
use crate::backup::pages::Pages;
use crate::etcd::watch::KeyValue;

const KEYS: &[u8] = b"key";
const META: &[u8] = b"meta";
const LEASES: &[u8] = b"lease";
const COMPACTIONS: [&[u8]; 2] = [b"finishedCompactRev", b"scheduledCompactRev"];
/// For a lease that had ended before the log could ask for it. Its keys must not stay for ever.
const UNKNOWN_LEASE_SECONDS: i64 = 300;

#[derive(Message)]
struct Lease {
    #[prost(int64, tag = "1")]
    id: i64,
    #[prost(int64, tag = "2")]
    seconds: i64,
}

type Bucket = BTreeMap<Vec<u8>, Vec<u8>>;

/// The key of an entry. The second number orders the writes of one transaction.
pub(super) fn position(revision: i64, within: i64) -> Vec<u8> {
    [&revision.to_be_bytes()[..], b"_", &within.to_be_bytes()].concat()
}

fn revision_in(position: &[u8]) -> i64 {
    position.first_chunk().map_or(0, |bytes| i64::from_be_bytes(*bytes))
}

/// A plain snapshot, with all but its keys read.
pub struct Base<'a> {
    database: Database<'a>,
    buckets: BTreeMap<Vec<u8>, Bucket>,
    /// It holds the state of this revision, and of each later one up to its own.
    pub compacted: i64,
}

impl<'a> Base<'a> {
    pub fn open(snapshot: &'a File) -> Result<Self> {
        let (mut database, mut buckets) = (Database::open(snapshot)?, BTreeMap::<_, Bucket>::new());
        for name in database.buckets().into_iter().filter(|name| name != KEYS) {
            let bucket = buckets.entry(name.clone()).or_default();
            database.walk(&name, Direction::Forward, &mut |key, value| {
                bucket.insert(key.to_vec(), value.to_vec());
                Ok(())
            })?;
        }
        let marks = COMPACTIONS.iter().filter_map(|mark| buckets.get(META)?.get(*mark));
        let compacted = marks.map(|mark| revision_in(mark)).max().unwrap_or(0);
        Ok(Self { database, buckets, compacted })
    }

    /// Newest first. A deletion gets its revision, which etcd does not store in it.
    pub fn read_back(&mut self, mut visit: impl FnMut(&[u8], KeyValue) -> Result<()>) -> Result<()> {
        self.database.walk(KEYS, Direction::Backward, &mut |position, entry| {
            let entry = KeyValue::decode(entry).map_err(|_| crate::backup::contents::damaged_entry())?;
            visit(position, KeyValue { mod_revision: revision_in(position), ..entry })
        })
    }
}

/// What the oldest change so far of a key says of the write before it.
#[derive(Clone, Copy, PartialEq)]
enum Before {
    /// With this `create_revision` and `version`.
    Write(i64, i64),
    AnyWrite,
    /// The snapshot's has been seen, and the rest is its history.
    Settled,
}

pub struct Replay<'a> {
    pages: Pages<'a>,
    /// By a hash of the key.
    keys: HashMap<[u8; 16], Before>,
    used_leases: BTreeSet<i64>,
    lease_seconds: BTreeMap<i64, i64>,
    /// Is told the length of the database as it grows.
    check_room: &'a dyn Fn(u64) -> Result<()>,
}

fn id_of(key: &[u8]) -> [u8; 16] {
    Sha256::digest(key).first_chunk().copied().unwrap_or_default()
}

fn misfit() -> Damaged {
    Damaged("the change log does not go on from this backup, as after a restore by hand; name another backup".into())
}

/// Whether the write is the last of its key, and so part of the state.
fn is_last(before: Option<Before>, entry: &KeyValue) -> Result<bool> {
    match before {
        None => Ok(!entry.is_deletion()),
        Some(Before::Settled) => Ok(false),
        Some(Before::AnyWrite) if !entry.is_deletion() => Ok(false),
        Some(before) if before == Before::Write(entry.create_revision, entry.version) => Ok(false),
        Some(_) => bail!(misfit()),
    }
}

impl<'a> Replay<'a> {
    pub fn new(target: &'a File, check_room: &'a dyn Fn(u64) -> Result<()>) -> Self {
        let (used_leases, lease_seconds) = Default::default();
        Self { pages: Pages::new(target), keys: HashMap::new(), used_leases, lease_seconds, check_room }
    }

    fn keep(&mut self, position: Vec<u8>, entry: &KeyValue) -> Result<()> {
        self.used_leases.extend(Some(entry.lease).filter(|lease| *lease != 0));
        self.pages.prepend(position, entry.encode_to_vec())?;
        (self.check_room)(self.pages.length())
    }

    /// The block before the one that was taken last.
    pub fn take(&mut self, body: &Body) -> Result<()> {
        let revisions = body.changes.chunk_by(|a, b| a.entry.mod_revision == b.entry.mod_revision);
        for (within, change) in revisions.rev().flat_map(|changes| changes.iter().enumerate().rev()) {
            let (entry, id) = (&change.entry, id_of(&change.entry.key));
            let before = match entry.version {
                0 => self.keys.insert(id, Before::AnyWrite),
                1 => self.keys.remove(&id),
                version => self.keys.insert(id, Before::Write(entry.create_revision, version - 1)),
            };
            if is_last(before, entry)? {
                self.keep(position(entry.mod_revision, within.try_into()?), entry)?;
            }
        }
        self.lease_seconds.extend(body.leases.iter().filter(|(id, _)| self.used_leases.contains(id)));
        Ok(())
    }

    /// The snapshot counts up to `cut`, and the changes that were taken lead from there to `revision`.
    pub fn finish(mut self, mut base: Base<'_>, cut: i64, revision: i64) -> Result<()> {
        let mut reached = base.compacted.max(1);
        base.read_back(|position, entry| {
            reached = reached.max(entry.mod_revision);
            // An entry without a key is how a restore raises the revision.
            let counts = entry.mod_revision <= cut && !entry.key.is_empty();
            match counts && is_last(self.keys.insert(id_of(&entry.key), Before::Settled), &entry)? {
                true => self.keep(position.to_vec(), &entry),
                false => Ok(()),
            }
        })?;
        ensure!(reached >= cut && self.keys.values().all(|before| *before == Before::Settled), misfit());
        self.pages.close_bucket(KEYS)?;

        // No history is left, and etcd takes its revision from these where the last write was a deletion.
        let marks = COMPACTIONS.map(|mark| (mark.to_vec(), position(revision, 0)));
        base.buckets.entry(META.into()).or_default().extend(marks);
        let leases = base.buckets.entry(LEASES.into()).or_default();
        for id in self.used_leases {
            let seconds = self.lease_seconds.get(&id).copied().unwrap_or(UNKNOWN_LEASE_SECONDS);
            leases.entry(id.to_be_bytes().into()).or_insert_with(|| Lease { id, seconds }.encode_to_vec());
        }
        for (name, bucket) in base.buckets {
            bucket.into_iter().rev().try_for_each(|(key, value)| self.pages.prepend(key, value))?;
            self.pages.close_bucket(&name)?;
        }
        self.pages.finish()
    }
}
