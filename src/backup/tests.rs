use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use age::secrecy::ExposeSecret;
use proptest::prelude::*;
use sha2::{Digest, Sha256};

use super::check::{Damaged, Identities, Trailer, Verified, verify};
use super::save::reserve;
use super::seal::{Sealed, Sealing};
use super::sink::Sink;
use super::store::{BackupStore, Stored};
use crate::api::backup::Description;
use crate::settings::resolve::resolve;
use crate::settings::spec::Spec;

const KIT: &[u8] = b"a kit";

fn snapshot() -> Vec<u8> {
    // Half of it does not compress.
    let mut bytes: Vec<u8> =
        (0..3_u32 << 14).flat_map(|index| [Sha256::digest(index.to_le_bytes()).into(), [7; 32]].concat()).collect();
    // Across the end of the reader's first chunk.
    let facts =
        br#"{"id":1,"peerURLs":["https://10.0.0.1:2380"],"name":"cp1"} clusterVersion3.4.0 clusterVersion3.5.0"#;
    bytes[(1 << 20) - 20..][..facts.len()].copy_from_slice(facts);
    let head = [&super::database::made::head(3 << 20)[..], b"consistent_index"].concat();
    bytes[..head.len()].copy_from_slice(&head);
    let hash = Sha256::digest(&bytes);
    [bytes, hash.to_vec()].concat()
}

fn save(folder: &Path, bytes: &[u8], recipients: &[String]) -> anyhow::Result<BackupStore> {
    let store = BackupStore::Folder(folder.into());
    let sealing = Sealing { recipients, kit: recipients.first().map(|_| KIT) };
    let Sealed { size, sha256, .. } =
        sealing.fill(bytes.chunks(32 << 10).map(Ok), Sink::create(&store, "etcd-1.db", 0, 0)?)?;
    store.describe(&Description {
        format_version: 2,
        name: "etcd-1.db".into(),
        size,
        sha256,
        ..Description::default()
    })?;
    Ok(store)
}

fn check(store: &BackupStore, identities: &Identities) -> anyhow::Result<(Verified, Vec<u8>)> {
    let mut copy = Vec::new();
    Ok((verify(store.fetch("etcd-1.db")?, identities, &mut copy, &|_| {})?, copy))
}

#[test]
fn a_backup_is_private_and_reads_back_with_its_facts() {
    let folder = tempfile::tempdir().unwrap();
    let store = save(&folder.path().join("new"), &snapshot(), &[]).unwrap();
    let (verified, copy) = check(&store, &Vec::new()).unwrap();
    let facts = verified.facts.unwrap();
    assert!(copy == snapshot());
    assert_eq!((Vec::from_iter(facts.peer_urls), facts.minor), (vec!["https://10.0.0.1:2380".to_owned()], Some(5)));
    for path in ["new", "new/etcd-1.db", "new/etcd-1.db.json"] {
        assert_eq!(fs::metadata(folder.path().join(path)).unwrap().permissions().mode() & 0o077, 0, "{path}");
    }
}

#[test]
fn a_stream_that_is_cut_short_or_a_full_disk_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    assert!(save(folder.path(), &snapshot()[..1 << 20], &[]).err().unwrap().is::<Damaged>());
    let full = Sink::create(&BackupStore::Folder(folder.path().into()), "etcd-1.db", 1, u64::MAX).err().unwrap();
    assert!(full.to_string().contains("make room"), "{full}");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn on_etcds_own_disk_a_backup_leaves_room_for_a_second_database() {
    let folder = tempfile::tempdir().unwrap();
    let node = serde_json::json!({"name": "cp1", "address": "10.0.0.1", "base": {"dataDir": folder.path()}});
    let text = serde_json::json!({"image": "etcd:3.5.30", "nodes": [node]}).to_string();
    let spec = crate::settings::yaml::parse::<Spec>(&text).unwrap().normalized().unwrap();
    let config = resolve(&spec, &"cp1".into(), None).unwrap();
    let kept_free = |place: &Path| reserve(&config, place, 1 << 30, 0) >> 20;
    assert_eq!(reserve(&config, folder.path(), 1 << 30, 4 << 30) >> 20, 4096 + 512);
    assert_eq!(kept_free(&folder.path().join("not/yet/there")), 1024 + 512);
    assert_eq!(kept_free(Path::new("/proc/backups")), 128);
}

#[test]
fn damage_is_found_with_or_without_the_description_or_the_key() {
    let key = age::pq::Identity::generate();
    let recipients = [key.to_public().to_string()];
    let keys: Identities = vec![Box::new(key)];
    for recipients in [&[][..], &recipients] {
        let folder = tempfile::tempdir().unwrap();
        let (store, path) = (save(folder.path(), &snapshot(), recipients).unwrap(), folder.path().join("etcd-1.db"));
        let (verified, copy) = check(&store, &keys).unwrap();
        assert!(copy == snapshot() && verified.kit.as_deref() == recipients.first().map(|_| KIT));
        let whole = fs::read(&path).unwrap();
        assert_eq!(zstd::decode_all(&whole[..]).is_ok(), recipients.is_empty());
        assert!(whole.len() < 2 << 20 && !whole.windows(KIT.len()).any(|bytes| bytes == KIT));
        let mut flipped = whole.clone();
        flipped[1 << 20] ^= 1;
        fs::write(&path, &flipped).unwrap();
        assert!(check(&store, &Vec::new()).err().unwrap().is::<Damaged>());
        fs::write(&path, &whole[..whole.len() - 1]).unwrap();
        assert!(store.list().unwrap().backups[0].damaged);
        fs::remove_file(folder.path().join("etcd-1.db.json")).unwrap();
        for bytes in [&flipped[..], &whole[..whole.len() - 512], &[]] {
            fs::write(&path, bytes).unwrap();
            assert!(check(&store, &keys).err().unwrap().is::<Damaged>());
        }
    }
}

#[test]
fn a_wrong_key_is_not_taken_for_damage() {
    let folder = tempfile::tempdir().unwrap();
    let store = save(folder.path(), &snapshot(), &[age::pq::Identity::generate().to_public().to_string()]).unwrap();
    let error = check(&store, &vec![Box::new(age::pq::Identity::generate())]).err().unwrap();
    assert!(!error.is::<Damaged>() && format!("{error:#}").contains("another key"), "{error:#}");
    assert!(check(&store, &Vec::new()).unwrap().0.facts.is_none());
}

#[test]
#[allow(deprecated, reason = "Debian's age has only classic keys")]
fn the_standard_programs_make_a_plain_snapshot_of_a_sealed_backup_and_that_still_opens() {
    let (folder, key) = (tempfile::tempdir().unwrap(), age::x25519::Identity::generate());
    let store = save(folder.path(), &snapshot(), &[key.to_public().to_string()]).unwrap();
    fs::write(folder.path().join("key.txt"), key.to_string().expose_secret()).unwrap();
    let script = r#"set -o pipefail; age=$("$0" age) zstd=$("$0" zstd)
        "$age" -d -i key.txt etcd-1.db | "$zstd" -d >plain.db; "$age" -i key.txt -e plain.db >plain.db.age
        "$age" -d -i key.txt etcd-1.db | tail -c +9 >rest"#;
    let mut shell = std::process::Command::new("bash");
    shell.args(["-ec", script, concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/tool")]).current_dir(folder.path());
    assert!(shell.status().unwrap().success() && fs::read(folder.path().join("plain.db")).unwrap() == snapshot());
    assert!(fs::read(folder.path().join("rest")).unwrap().starts_with(KIT));
    // Backups of format 1 are like these two.
    let keys: Identities = vec![Box::new(key)];
    for name in ["plain.db", "plain.db.age"] {
        let mut copy = Vec::new();
        assert!(
            verify(store.fetch(name).unwrap(), &keys, &mut copy, &|_| {}).unwrap().kit.is_none() && copy == snapshot()
        );
    }
}

#[test]
fn a_download_that_breaks_off_is_not_taken_for_damage() {
    let folder = tempfile::tempdir().unwrap();
    let stored = save(folder.path(), &snapshot(), &[]).unwrap().fetch("etcd-1.db").unwrap();
    // Reading a folder fails.
    let source = Box::new(stored.source.take(1 << 20).chain(fs::File::open(folder.path()).unwrap()));
    let error = verify(Stored { source, ..stored }, &Vec::new(), &mut Vec::new(), &|_| {}).err().unwrap();
    assert!(!error.is::<Damaged>(), "{error:#}");
}

/// A keeper on the lab wrote this file. It is never regenerated: every later release must read it.
#[test]
fn a_description_of_format_1_opens_whole() {
    let text = include_str!("../../test/golden/backup.v1.json");
    let read: Description = serde_json::from_str(text).unwrap();
    assert_eq!(serde_json::to_value(read).unwrap(), serde_json::from_str::<serde_json::Value>(text).unwrap());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_trailer_does_not_depend_on_how_the_stream_is_cut(cuts in prop::collection::vec(0..80_usize, 0..40)) {
        let body: Vec<u8> = (0..1024_u32).map(|index| (index % 251) as u8).collect();
        let whole = [&body[..], &Sha256::digest(&body)[..]].concat();
        let (mut trailer, mut rest) = (Trailer::default(), &whole[..]);
        for cut in cuts.into_iter().chain([usize::MAX]) {
            let (chunk, after) = rest.split_at(cut.min(rest.len()));
            trailer.write_all(chunk).unwrap();
            rest = after;
        }
        prop_assert_eq!(trailer.finish().unwrap(), (1056, format!("{:x}", Sha256::digest(&whole))));
    }
}
