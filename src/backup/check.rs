//! Reads a snapshot to its end, and says whether it is whole and whose it is.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, ensure};
use regex::bytes::Regex;
use sha2::{Digest, Sha256};

use super::store::Stored;
use super::{database, seal};
use crate::api::backup::Description;
use crate::api::change_log::Moment;
use crate::api::task::Progress;

const HASH_BYTES: usize = 32;
const AGE_START: &[u8] = b"age-encryption.org/";
/// Longer than any text that `Facts` looks for.
const OVERLAP: usize = 1_024;

/// The backup itself is at fault, and not the way to it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Damaged(pub String);

pub type Identities = Vec<Box<dyn age::Identity + Send + Sync>>;

/// What a snapshot says of itself.
#[derive(Debug, Default)]
pub struct Facts {
    pub peer_urls: BTreeSet<String>,
    /// Of etcd 3.
    pub minor: Option<u32>,
    pub sha256: String,
    has_index: bool,
    head: Vec<u8>,
    window: Vec<u8>,
}

pub struct Verified {
    pub description: Option<Description>,
    /// `None` for an encrypted backup that was checked without its key.
    pub facts: Option<Facts>,
    /// Packed.
    pub kit: Option<Vec<u8>>,
    /// Where the change log has taken the snapshot.
    pub moment: Option<Moment>,
}

impl Verified {
    /// Fails if the snapshot was never seen.
    pub fn opened(&self) -> Result<&Facts> {
        self.facts.as_ref().context("the backup is encrypted; pass --identity")
    }

    /// The snapshot holds at least this. 0 if it is not known.
    pub fn revision(&self) -> i64 {
        self.moment.as_ref().map(|it| it.revision).or(self.description.as_ref().map(|it| it.revision)).unwrap_or(0)
    }

    pub fn describe(&self, place: &str) -> String {
        let mut text = format!("{place} {}", if self.facts.is_some() { "is whole" } else { "is as it was stored" });
        if let Some(it) = &self.description {
            text += &format!(
                ": revision {} of cluster {}, taken at {} by etcd {}",
                it.revision, it.cluster_id, it.taken_at, it.etcd_version
            );
        }
        text.extend(
            self.moment
                .as_ref()
                .map(|moment| format!("\nWith the change log, it is the cluster as it was at {moment}")),
        );
        text + if self.facts.is_none() { "; it is encrypted, and was not opened" } else { "" }
    }
}

/// Checks a backup or a plain snapshot, and writes the snapshot to `copy`. With a route, that is the one of its moment.
pub fn verify(
    mut stored: Stored,
    identities: &Identities,
    copy: &mut dyn Write,
    tell: &dyn Fn(Progress),
) -> Result<Verified> {
    let Some(route) = stored.route.take() else { return verify_as_stored(stored, identities, copy, tell) };
    let (mut snapshot, place) = (route.workplace.file(stored.snapshot_size())?, stored.place.clone());
    let mut verified = verify_as_stored(stored, identities, &mut snapshot, tell)?;
    verified.opened()?;
    let sha256 = route.follow(snapshot, identities, copy, tell).context(place)?;
    verified.facts = verified.facts.map(|facts| Facts { sha256, ..facts });
    Ok(Verified { moment: Some(route.moment), ..verified })
}

fn verify_as_stored(
    stored: Stored,
    identities: &Identities,
    copy: &mut dyn Write,
    tell: &dyn Fn(Progress),
) -> Result<Verified> {
    let (Stored { place, description, source, size, .. }, has_failed) = (stored, &Cell::new(false));
    let source = Told { source, has_failed, progress: Progress { done: 0, total: size }, tell };
    let check = || {
        let expected = description.as_ref();
        ensure!(
            expected.is_none_or(|it| it.size == size),
            Damaged("it is not of the size in its description; use another backup".into())
        );
        let mut stored = BufReader::with_capacity(1 << 20, Measured::new(source));
        let opened = match (stored.fill_buf()?.starts_with(AGE_START), identities.is_empty()) {
            (false, _) => Some(unpack(&mut stored, copy)?),
            (true, false) => Some(unpack(BufReader::new(decrypted(&mut stored, identities)?), copy)?),
            (true, true) => {
                ensure!(expected.is_some(), "it is encrypted and has no description; pass --identity");
                io::copy(&mut stored, &mut io::sink()).map(|_| None)?
            }
        };
        let (_, sha256) = stored.into_inner().measure();
        ensure!(
            expected.is_none_or(|it| it.sha256 == sha256),
            Damaged("it does not match the hash in its description; use another backup".into())
        );
        Ok(opened)
    };
    let blame = |error: anyhow::Error| match error.is::<Unreadable>() && !has_failed.get() {
        true => Damaged("it is cut short or damaged; use another backup".into()).into(),
        false => error,
    };
    let (facts, kit) = check().map_err(blame).context(place)?.unzip();
    Ok(Verified { description, facts, kit: kit.flatten(), moment: None })
}

/// From the source, from age or from zstd.
#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
struct Unreadable(anyhow::Error);

fn unreadable(error: impl Into<anyhow::Error>) -> Unreadable {
    Unreadable(error.into())
}

pub(super) fn decrypted<'a>(stored: impl BufRead + 'a, identities: &Identities) -> Result<impl Read + 'a> {
    let opened = age::Decryptor::new_buffered(stored)
        .and_then(|decryptor| decryptor.decrypt(identities.iter().map(|key| key.as_ref() as &dyn age::Identity)));
    opened.map_err(|error| match error {
        age::DecryptError::NoMatchingKeys => anyhow!("it was encrypted to another key; pass that one with --identity"),
        error => unreadable(error).into(),
    })
}

fn unpack(mut opened: impl BufRead, copy: &mut dyn Write) -> Result<(Facts, Option<Vec<u8>>)> {
    let kit = seal::take_kit(&mut opened).map_err(unreadable)?;
    let mut start = Vec::new();
    opened.by_ref().take(seal::ZSTD_START.len() as u64).read_to_end(&mut start).map_err(unreadable)?;
    let mut whole = start.as_slice().chain(opened);
    let facts = match start == seal::ZSTD_START {
        true => read(&mut zstd::Decoder::with_buffer(whole)?, copy),
        false => read(&mut whole, copy),
    };
    Ok((facts?, kit))
}

fn read(snapshot: &mut dyn Read, copy: &mut dyn Write) -> Result<Facts> {
    let (mut trailer, mut facts, mut buffer) = (Trailer::default(), Facts::default(), vec![0; 1 << 20]);
    loop {
        let length = snapshot.read(&mut buffer).map_err(unreadable)?;
        if length == 0 {
            let (size, sha256) = trailer.finish()?;
            let is_etcds = facts.has_index && database::length_in(&facts.head).is_some_and(|length| length <= size);
            ensure!(is_etcds, Damaged("it matches its hash, but holds no etcd database; use another".into()));
            return Ok(Facts { sha256, ..facts });
        }
        let chunk = &buffer[..length];
        trailer.write_all(chunk)?;
        facts.note(chunk);
        copy.write_all(chunk)?;
    }
}

impl Facts {
    /// The database keeps its members as JSON, and its version right behind that key's name.
    fn note(&mut self, chunk: &[u8]) {
        static FACT: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
            Regex::new(
                r#"(?-u)"peerURLs":\["(https?://[!#-~]{1,300})"|clusterVersion3\.([0-9]{1,2})\.0|(consistent_index)"#,
            )
        });
        self.head.extend(chunk.iter().take(database::HEAD_BYTES - self.head.len()));
        self.window.drain(..self.window.len().saturating_sub(OVERLAP));
        self.window.extend_from_slice(chunk);
        for found in FACT.iter().flat_map(|pattern| pattern.captures_iter(&self.window)) {
            let text = |group| found.get(group).map(|text| String::from_utf8_lossy(text.as_bytes()).into_owned());
            self.peer_urls.extend(text(1));
            self.has_index |= found.get(3).is_some();
            // Freed pages may still hold an older one.
            self.minor = self.minor.max(text(2).and_then(|minor| minor.parse().ok()));
        }
    }
}

/// A snapshot ends with the SHA-256 of all that came before.
#[derive(Default)]
pub struct Trailer {
    hasher: Sha256,
    tail: Vec<u8>,
    size: u64,
}

impl Trailer {
    /// The size and SHA-256 of the whole.
    pub fn finish(mut self) -> Result<(u64, String)> {
        let is_whole =
            self.size > 512 && self.size % 512 == HASH_BYTES as u64 && self.hasher.clone().finalize()[..] == self.tail;
        ensure!(
            is_whole,
            Damaged(
                "it does not end with its own hash, so it is cut short, damaged or no etcd snapshot; use another"
                    .into()
            )
        );
        self.hasher.update(&self.tail);
        Ok((self.size, format!("{:x}", self.hasher.finalize())))
    }
}

impl Write for Trailer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (body, end) = bytes.split_at(bytes.len().saturating_sub(HASH_BYTES));
        self.tail.extend_from_slice(end);
        let passed = self.tail.len().saturating_sub(HASH_BYTES);
        self.hasher.update(self.tail.drain(..passed));
        self.hasher.update(body);
        self.size += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Told<'a> {
    source: Box<dyn Read + Send>,
    /// Tells a fault of the way to a backup from one of its content.
    has_failed: &'a Cell<bool>,
    progress: Progress,
    tell: &'a dyn Fn(Progress),
}

impl Read for Told<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(buffer).inspect_err(|_| self.has_failed.set(true))?;
        self.progress.done += length as u64;
        (self.tell)(self.progress);
        Ok(length)
    }
}

/// Counts and hashes what passes through.
pub struct Measured<T> {
    inner: T,
    hasher: Sha256,
    size: u64,
}

impl<T> Measured<T> {
    pub fn new(inner: T) -> Self {
        Self { inner, hasher: Sha256::new(), size: 0 }
    }

    pub fn measure(self) -> (u64, String) {
        (self.size, format!("{:x}", self.hasher.finalize()))
    }

    fn pass(&mut self, bytes: &[u8]) -> usize {
        self.hasher.update(bytes);
        self.size += bytes.len() as u64;
        bytes.len()
    }
}

impl<T: Read> Read for Measured<T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).map(|length| self.pass(&buffer[..length]))
    }
}

impl<T: Write> Write for Measured<T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner.write(bytes).map(|length| self.pass(&bytes[..length]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
