//! A block: some whole revisions, compressed and encrypted. It is a line of JSON, a body, and the SHA-256 of both.
//! A file is any number of blocks, so files can be joined without the key.

use std::collections::BTreeMap;
use std::io::{BufRead, Read, Write};

use anyhow::{Context, Result, ensure};
use prost::Message;
use prost::bytes::Bytes;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::backup::check::{self, Damaged, Identities};
use crate::backup::seal::{self, LEVEL};
use crate::etcd::watch::KeyValue;
use crate::ids::ClusterId;

pub const FORMAT_VERSION: u32 = 1;
const LONGEST_HEADER: u64 = 8_192;
const HASH_BYTES: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Header {
    pub format_version: u32,
    pub cluster: ClusterId,
    /// Its revisions.
    pub first: i64,
    pub last: i64,
    /// The earliest and the latest time at which one was seen, in Unix milliseconds.
    pub from: i64,
    pub to: i64,
    /// The API server's `--etcd-prefix`.
    pub prefix: String,
    pub encrypted: bool,
    /// Of the body.
    pub size: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Change {
    #[prost(message, required, tag = "1")]
    pub entry: KeyValue,
    /// In Unix milliseconds.
    #[prost(int64, tag = "2")]
    pub seen: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Body {
    #[prost(message, repeated, tag = "1")]
    pub changes: Vec<Change>,
    /// The seconds that each lease in it was granted for, where etcd still knew.
    #[prost(btree_map = "int64, int64", tag = "2")]
    pub leases: BTreeMap<i64, i64>,
}

pub struct Block {
    pub header: Header,
    /// As it is stored.
    pub bytes: Vec<u8>,
}

fn damage() -> Damaged {
    Damaged("it is cut short or damaged".into())
}

impl Block {
    /// `plain` is an encoded `Body`.
    pub fn seal(header: Header, plain: &[u8], recipients: &[String]) -> Result<Self> {
        let mut body = zstd::bulk::compress(plain, LEVEL)?;
        if !recipients.is_empty() {
            let mut sealed = seal::encryptor(recipients)?.wrap_output(Vec::new())?;
            sealed.write_all(&body)?;
            body = sealed.finish()?;
        }
        let (encrypted, size) = (!recipients.is_empty(), body.len() as u64);
        let header = Header { format_version: FORMAT_VERSION, encrypted, size, ..header };
        let mut bytes = [serde_json::to_vec(&header)?, vec![b'\n'], body].concat();
        bytes.extend(Sha256::digest(&bytes));
        Ok(Self { header, bytes })
    }

    /// The next one, checked against its hash. `None` at the end, or at an empty line.
    pub fn read(source: &mut impl BufRead) -> Result<Option<Self>> {
        let mut bytes = Vec::new();
        source.take(LONGEST_HEADER).read_until(b'\n', &mut bytes)?;
        if bytes.is_empty() || bytes == b"\n" {
            return Ok(None);
        }
        let header: Header = serde_json::from_slice(&bytes).map_err(|_| damage())?;
        let rest = header.size.saturating_add(HASH_BYTES as u64);
        ensure!(source.take(rest).read_to_end(&mut bytes)? as u64 == rest, damage());
        let (hashed, hash) = bytes.split_at(bytes.len() - HASH_BYTES);
        ensure!(Sha256::digest(hashed)[..] == *hash, damage());
        ensure!(header.format_version == FORMAT_VERSION, "it is of a later format; use a later etcd-warden");
        Ok(Some(Self { header, bytes }))
    }

    pub fn read_all(mut source: impl BufRead) -> Result<Vec<Self>> {
        std::iter::from_fn(|| Self::read(&mut source).transpose()).collect()
    }

    pub fn open(&self, keys: &Identities) -> Result<Body> {
        let (Header { first, last, encrypted, size, .. }, end) = (self.header.clone(), self.bytes.len() - HASH_BYTES);
        let stored = &self.bytes[end - usize::try_from(size)?..end];
        ensure!(!encrypted || !keys.is_empty(), "the change log is encrypted; pass --identity");
        let plain =
            if encrypted { zstd::decode_all(check::decrypted(stored, keys)?) } else { zstd::decode_all(stored) };
        let body = Body::decode(Bytes::from(plain.ok().context(damage())?)).ok().context(damage())?;
        let mut revisions: Vec<_> = body.changes.iter().map(|change| change.entry.mod_revision).collect();
        revisions.dedup();
        ensure!(revisions.into_iter().eq(first..=last), damage());
        Ok(body)
    }
}
