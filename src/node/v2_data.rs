//! Finds data of etcd's v2 API in a member's files. etcd 3.6 exits on it, and few images have a tool that looks.

use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use prost::Message;
use serde_json::Value;

use super::disk;
use crate::step::preflight::V2Data;

const ENTRY_RECORD: i64 = 2;
const NORMAL_ENTRY: i32 = 0;
/// Larger than any request that etcd can be set to take.
const MAX_RECORD: u64 = 2 << 30;

// The fields of etcd's messages that are needed here, under their numbers.
#[derive(Message)]
struct SnapshotFile {
    #[prost(message, required, tag = "2")]
    snapshot: Snapshot,
}

#[derive(Message)]
struct Snapshot {
    /// The v2 store, as JSON.
    #[prost(bytes, tag = "1")]
    store: Vec<u8>,
}

#[derive(Message)]
struct Record {
    #[prost(int64, tag = "1")]
    kind: i64,
    #[prost(bytes, tag = "3")]
    data: Vec<u8>,
}

#[derive(Message)]
struct Entry {
    #[prost(int32, tag = "1")]
    kind: i32,
    #[prost(uint64, tag = "3")]
    index: u64,
    #[prost(bytes, tag = "4")]
    data: Vec<u8>,
}

/// A request of v2, or one of v3, whose second field is empty unless it wraps one of v2.
#[derive(Message)]
struct Request {
    #[prost(bytes, tag = "2")]
    method: Vec<u8>,
    #[prost(bytes, tag = "3")]
    path: Vec<u8>,
}

/// The files of one kind, oldest first, with the raft index that ends each name.
fn files(folder: &Path, extension: &str) -> Result<Vec<(u64, PathBuf)>> {
    let index = |name: &str| u64::from_str_radix(name.strip_suffix(extension)?.split_once('-')?.1, 16).ok();
    let names = disk::names_in(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    Ok(names.iter().filter_map(|name| Some((index(name)?, folder.join(name)))).collect())
}

/// Looks where a starting etcd does: in the newest raft snapshot, and in the log since.
pub fn find(snap_dir: &Path, wal_dir: &Path) -> Result<V2Data> {
    let (mut found, mut since) = (V2Data::default(), 0);
    if let Some((index, path)) = files(snap_dir, ".snap")?.pop() {
        let read = || anyhow::Ok(serde_json::from_slice(&SnapshotFile::decode(&*fs::read(&path)?)?.snapshot.store)?);
        (found.stored, since) =
            (stored_key(&read().with_context(|| format!("cannot read {}", path.display()))?), index);
    }
    let logs = files(wal_dir, ".wal")?;
    for (_, path) in &logs[logs.iter().rposition(|(first, _)| *first <= since).unwrap_or(0)..] {
        let log = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        found.logged = found.logged.max(logged_key(BufReader::new(log), since));
    }
    Ok(found)
}

/// `/0` holds the members, `/1` the keys, and `/2` folders for users and roles, which stay when they are empty.
fn stored_key(store: &Value) -> Option<String> {
    fn children(node: &Value) -> impl Iterator<Item = &Value> {
        node["Children"].as_object().into_iter().flat_map(|children| children.values())
    }
    let key = children(&store["Root"]).find_map(|top| match top["Path"].as_str() {
        Some("/0") => None,
        Some("/2") => children(top).find_map(|folder| children(folder).next()),
        _ => children(top).next(),
    });
    Some(as_typed(key?["Path"].as_str()?))
}

fn as_typed(path: &str) -> String {
    path.strip_prefix("/1").unwrap_or(path).escape_debug().to_string()
}

/// A request with a key says more than a health check, which has none.
fn logged_key(mut log: impl Read, since: u64) -> Option<String> {
    let entries = std::iter::from_fn(|| next_record(&mut log)).filter(|record| record.kind == ENTRY_RECORD);
    let entries = entries.filter_map(|record| Entry::decode(&*record.data).ok());
    let entries = entries.filter(|entry| entry.kind == NORMAL_ENTRY && entry.index > since);
    entries.filter_map(|entry| requested_key(&entry.data)).max()
}

/// The log ends in zeros, or in a record that is still being written.
fn next_record(log: &mut impl Read) -> Option<Record> {
    let mut head = [0; 8];
    log.read_exact(&mut head).ok()?;
    // The top byte counts the padding.
    let (length, padding) = (u64::from_le_bytes(head) << 8 >> 8, u64::from(head[7] & 7));
    let mut bytes = Vec::new();
    log.take(Some(length).filter(|it| (1..MAX_RECORD).contains(it))? + padding).read_to_end(&mut bytes).ok()?;
    Record::decode(bytes.get(..usize::try_from(length).ok()?)?).ok()
}

fn requested_key(data: &[u8]) -> Option<String> {
    let outer = Request::decode(data).ok().filter(|request| !request.method.is_empty())?;
    let is_bare = outer.method.iter().all(u8::is_ascii_uppercase);
    let request = if is_bare { outer } else { Request::decode(&*outer.method).ok()? };
    let path = String::from_utf8_lossy(&request.path);
    // Members still announce themselves and the cluster's version this way.
    let is_etcds_own = request.method == b"PUT" && path.starts_with("/0/");
    (!is_etcds_own).then(|| as_typed(&path))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn request(method: &[u8], path: &str) -> Vec<u8> {
        Request { method: method.into(), path: path.into() }.encode_to_vec()
    }

    fn log(requests: &[Vec<u8>]) -> Vec<u8> {
        let frame = |(data, index): (&Vec<u8>, u64)| {
            let data = Entry { kind: NORMAL_ENTRY, index, data: data.clone() }.encode_to_vec();
            let record = Record { kind: ENTRY_RECORD, data }.encode_to_vec();
            let padding = record.len().next_multiple_of(8) - record.len();
            let head = record.len() as u64 | if padding > 0 { (0x80 | padding as u64) << 56 } else { 0 };
            [&head.to_le_bytes()[..], &record, &vec![0; padding]].concat()
        };
        requests.iter().zip(1..).flat_map(frame).chain([0; 64]).collect()
    }

    #[test]
    fn only_a_users_request_since_the_snapshot_counts() {
        let own = [request(b"PUT", "/0/members/a1/attributes"), request(b"", "a range of v3"), Vec::new()];
        assert_eq!(logged_key(&*log(&own), 0), None);
        let health_check = request(b"QGET", "");
        assert_eq!(logged_key(&*log(std::slice::from_ref(&health_check)), 0).as_deref(), Some(""));
        assert_eq!(logged_key(&*log(&[health_check, request(b"PUT", "/1/a")]), 0).as_deref(), Some("/a"));
        for users in [request(b"DELETE", "/1/flannel"), request(&request(b"PUT", "/1/flannel"), "")] {
            let log = log(&[&own[..], &[users]].concat());
            assert_eq!(logged_key(&*log, 3).as_deref(), Some("/flannel"));
            assert_eq!(logged_key(&*log, 4), None);
            assert_eq!(logged_key(&log[..log.len() - 75], 0), None);
        }
    }

    #[test]
    fn empty_folders_for_users_are_no_data() {
        let store = |keys: Value, users: Value| {
            stored_key(&json!({"Root": {"Children": {
                "0": {"Path": "/0", "Children": {"members": {"Path": "/0/members"}}},
                "1": {"Path": "/1", "Children": keys},
                "2": {"Path": "/2", "Children": {"users": {"Path": "/2/users", "Children": users}}},
            }}}))
        };
        assert_eq!(store(json!({}), json!({})), None);
        assert_eq!(store(json!({"a": {"Path": "/1/a"}}), json!({})).as_deref(), Some("/a"));
        assert_eq!(store(json!(null), json!({"u": {"Path": "/2/users/u"}})).as_deref(), Some("/2/users/u"));
    }
}
