use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;

use proptest::prelude::*;
use prost::Message;
use sha2::{Digest, Sha256};

use super::block::{Block, Body, Change, Header};
use super::catalog::{Catalog, Segment, Timeline, to_make_room};
use super::files::Log;
use super::replay::position;
use super::route::{Archive, Workplace};
use super::target::Target;
use super::{Base, time_of};
use crate::api::backup::Description;
use crate::api::change_log::{Floor, spans};
use crate::backup::check::{Damaged, Identities};
use crate::backup::database;
use crate::backup::pages::Pages;
use crate::backup::store::BackupStore;
use crate::etcd::watch::KeyValue;

type State = BTreeMap<Vec<u8>, KeyValue>;

/// A model of etcd, in which revision N is written at second N.
struct History {
    /// By revision.
    writes: Vec<Vec<KeyValue>>,
    states: Vec<State>,
}

impl History {
    /// Each step writes some keys, with values of some size. Size 0 deletes.
    fn of(steps: &[BTreeMap<u16, usize>]) -> Self {
        let mut history = Self { writes: vec![Vec::new(); 2], states: vec![State::new(); 2] };
        for (mod_revision, step) in (2..).zip(steps) {
            let mut state = history.states.last().unwrap().clone();
            let mut write = |(key, size): (&u16, &usize)| {
                let (key, value) = (format!("/k/{key}").into_bytes(), vec![mod_revision as u8; *size].into());
                let entry = KeyValue { key: key.clone().into(), mod_revision, ..KeyValue::default() };
                let (create_revision, version) = match state.remove(&key) {
                    Some(_) if *size == 0 => return entry,
                    before => before.map_or((mod_revision, 1), |it| (it.create_revision, it.version + 1)),
                };
                let entry = KeyValue { create_revision, version, value, lease: *size as i64 % 3, ..entry };
                state.entry(key).or_insert(entry).clone()
            };
            history.writes.push(step.iter().map(&mut write).collect());
            history.states.push(state);
        }
        history
    }

    fn plain(last: i64) -> Self {
        Self::of(&Vec::from_iter((2..=last).map(|at| BTreeMap::from([(at as u16 % 3, 5)]))))
    }

    fn snapshot(&self, revision: i64, compacted: i64) -> File {
        let file = tempfile::tempfile().unwrap();
        let mut pages = Pages::new(&file);
        for (within, entry) in self.writes[..=revision as usize].iter().flat_map(|it| it.iter().enumerate()).rev() {
            let at =
                [position(entry.mod_revision, within as i64), b"t"[..entry.is_deletion().into()].to_vec()].concat();
            if entry.mod_revision > compacted || self.states[compacted as usize].get(&*entry.key) == Some(entry) {
                pages.prepend(at, entry.encode_to_vec()).unwrap();
            }
        }
        pages.close_bucket(b"key").unwrap();
        pages.prepend(b"finishedCompactRev".into(), position(compacted, 0)).unwrap();
        pages.close_bucket(b"meta").unwrap();
        pages.finish().unwrap();
        file
    }

    fn block(&self, first: i64, last: i64, recipients: &[String]) -> Block {
        let change = |entry: &KeyValue| Change { entry: entry.clone(), seen: entry.mod_revision * 1_000 };
        let changes = self.writes[first as usize..=last as usize].iter().flatten().map(change).collect();
        let header =
            Header { cluster: "c1".into(), first, last, from: first * 1_000, to: last * 1_000, ..Header::default() };
        Block::seal(header, &Body { changes, leases: [(1, 60)].into() }.encode_to_vec(), recipients).unwrap()
    }
}

fn segment(first: i64, last: i64) -> Segment {
    let timeline = Timeline { cluster: "c1".into(), owner: "us".into(), generation: 0 };
    Segment { timeline, first, last, from: first * 1_000, to: last * 1_000, writer: "a".into() }
}

fn backup(revision: i64) -> Description {
    let (name, taken_at) = (revision.to_string(), time_of(revision * 1_000));
    Description { name, cluster_id: "c1".into(), owner: "us".into(), revision, taken_at, ..Description::default() }
}

/// With blocks of up to three revisions.
fn archive(
    folder: &tempfile::TempDir,
    history: &History,
    files: &[(i64, i64)],
    backups: &[i64],
    recipients: &[String],
) -> Archive {
    let log = Log::beside(&BackupStore::Folder(folder.path().into()));
    for &(first, last) in files {
        let bytes = (first..=last).step_by(3).flat_map(|at| history.block(at, last.min(at + 2), recipients).bytes);
        log.0.put(&segment(first, last).to_string(), bytes.collect(), 0).unwrap();
    }
    let (catalog, workplace) = (log.catalog(|_| true).unwrap(), Workplace { folder: folder.path().into(), reserve: 0 });
    Archive { log, catalog, backups: backups.iter().copied().map(backup).collect(), workplace }
}

fn follow(archive: &Archive, target: Target, snapshot: File, keys: &Identities) -> anyhow::Result<File> {
    let (mut bytes, mut file) = (Vec::new(), tempfile::tempfile()?);
    let sha256 = archive.route(target, keys)?.1.follow(snapshot, keys, &mut bytes, &|_| {})?;
    let (database, hash) = bytes.split_at(bytes.len() - 32);
    assert_eq!((sha256, hash), (format!("{:x}", Sha256::digest(&bytes)), &Sha256::digest(database)[..]));
    file.write_all(&bytes)?;
    Ok(file)
}

/// With its revision.
fn state_of(snapshot: &File) -> (i64, State) {
    let (mut base, mut state) = (Base::open(snapshot).unwrap(), State::new());
    let once = base.read_back(|_, entry| {
        assert_eq!(state.insert(entry.key.to_vec(), entry), None);
        Ok(())
    });
    once.unwrap();
    (base.compacted, state)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_replay_gives_the_state_of_its_revision(
        steps in prop::collection::vec(prop::collection::btree_map(0..8_u16, prop_oneof![Just(0), 1..9_000_usize], 1..4), 40),
        (asked, late, compacted, target) in (2..30_i64, 0..5_i64, 1..35_i64, 2..=41_i64),
        overlap in 0..9_i64,
    ) {
        let (folder, history) = (tempfile::tempdir().unwrap(), History::of(&steps));
        let archive = archive(&folder, &history, &[(2, 12), (13 - overlap, 30), (20, 22), (31, 41)], &[asked], &[]);
        // A snapshot may be a little later than its description.
        let (compacted, target) = (compacted.min(asked + late), target.max(asked));
        match follow(&archive, Target::Revision(target), history.snapshot(asked + late, compacted), &Vec::new()) {
            Ok(replayed) => prop_assert!(state_of(&replayed) == (target, history.states[target as usize].clone())),
            Err(error) => prop_assert!(compacted > target, "{error:#}"),
        }
    }
}

#[test]
fn a_database_of_three_levels_reads_back_in_order() {
    let file = tempfile::tempfile().unwrap();
    let (mut pages, mut read) = (Pages::new(&file), Vec::new());
    (0..101_u8).rev().for_each(|key| pages.prepend(vec![key], vec![key; 40_000]).unwrap());
    [&b"full"[..], b"empty"].iter().for_each(|name| pages.close_bucket(name).unwrap());
    pages.finish().unwrap();
    let note = |bucket: &[u8], key: &[u8], value: &[u8]| {
        read.push((bucket.to_vec(), key[0], value[39_999]));
        Ok(())
    };
    database::walk(&file, note).unwrap();
    assert_eq!(read, Vec::from_iter((0..101).map(|key| (b"full".to_vec(), key, key))));
}

#[test]
fn every_lease_of_a_kept_key_exists_with_its_time_or_a_short_one() {
    let (folder, history) = (tempfile::tempdir().unwrap(), History::of(&[[(0, 3)].into(), [(1, 1), (2, 2)].into()]));
    let archive = archive(&folder, &history, &[(3, 3)], &[2], &[]);
    let (replayed, mut leases) =
        (follow(&archive, Target::Latest, history.snapshot(2, 1), &Vec::new()).unwrap(), Vec::new());
    let note = |bucket: &[u8], id: &[u8], lease: &[u8]| {
        leases.extend((bucket == b"lease").then(|| (id[7], lease.to_vec())));
        Ok(())
    };
    database::walk(&replayed, note).unwrap();
    assert_eq!(leases, [(1, vec![8, 1, 16, 60]), (2, vec![8, 2, 16, 0xac, 2])]);
}

#[test]
fn a_moment_is_reached_from_the_newest_backup_before_it_and_never_across_a_gap() {
    let (folder, history) = (tempfile::tempdir().unwrap(), History::plain(60));
    let mut archive = archive(&folder, &history, &[(5, 20), (41, 50), (51, 60)], &[2, 4, 10, 45], &[]);
    let way = |archive: &Archive, target| {
        archive
            .route(target, &Vec::new())
            .map(|(base, route)| (base.revision, route.moment.revision))
            .map_err(|it| it.to_string())
    };
    let reached =
        [Target::Revision(4), Target::Revision(9), Target::Time(12_999), Target::Time(24_000), Target::Latest];
    assert_eq!(reached.map(|target| way(&archive, target).unwrap()), [(4, 4), (4, 9), (10, 12), (10, 20), (45, 60)]);
    let start = |time| archive.start_of_span(Target::Time(time)).map(|(_, route)| route.moment.revision);
    assert_eq!([2_000, 4_000, 4_500, 10_000, 45_000].map(start), [None, Some(4), None, None, Some(45)]);
    for target in [3, 21, 44].map(Target::Revision).into_iter().chain([2_000, 3_999, 30_000, 70_000].map(Target::Time))
    {
        assert!(way(&archive, target).unwrap_err().contains("(revision 4) to 1970-01-01T00:00:20Z (revision 20)"));
    }
    archive.backups[3].damaged = true;
    assert!(way(&archive, Target::Latest).unwrap_err().contains("the end of the change log"));
    archive.backups.push(backup(70));
    assert_eq!(way(&archive, Target::Latest), Ok((70, 70)));
}

#[test]
fn a_snapshot_of_another_history_is_refused() {
    let (folder, other) = (tempfile::tempdir().unwrap(), History::of(&vec![[(0, 5)].into(); 9]));
    let archive = archive(&folder, &History::plain(20), &[(11, 20)], &[10], &[]);
    for snapshot in [other.snapshot(10, 1), History::plain(20).snapshot(9, 1)] {
        let refusal = follow(&archive, Target::Latest, snapshot, &Vec::new()).unwrap_err();
        assert!(refusal.to_string().contains("does not go on from this backup"), "{refusal}");
    }
}

#[test]
fn any_changed_byte_or_cut_is_damage_that_names_the_last_good_revision() {
    let (folder, history) = (tempfile::tempdir().unwrap(), History::plain(9));
    let archive = archive(&folder, &history, &[(3, 4), (5, 9)], &[2], &[]);
    let file = archive.log.0.place(&segment(5, 9).to_string());
    let whole = fs::read(&file).unwrap();
    let flipped = (0..whole.len()).map(|at| [&whole[..at], &[whole[at] ^ 1], &whole[at + 1..]].concat());
    for bytes in flipped.chain((0..whole.len()).map(|at| whole[..at].to_vec())) {
        fs::write(&file, bytes).unwrap();
        let error = archive.log.read(&segment(5, 9)).err().unwrap();
        assert!(error.is::<Damaged>() && error.to_string().contains("go to revision 4"), "{error:#}");
    }
}

#[test]
fn an_encrypted_log_opens_only_with_its_key() {
    let (folder, history, key) = (tempfile::tempdir().unwrap(), History::plain(9), age::pq::Identity::generate());
    let archive = archive(&folder, &history, &[(3, 9)], &[2], &[key.to_public().to_string()]);
    let with = |keys: Identities| {
        follow(&archive, Target::Latest, history.snapshot(2, 1), &keys).map_err(|it| format!("{it:#}"))
    };
    assert!(with(Vec::new()).unwrap_err().contains("pass --identity"));
    assert!(with(vec![Box::new(age::pq::Identity::generate())]).unwrap_err().contains("another key"));
    assert!(state_of(&with(vec![Box::new(key)]).unwrap()) == (9, history.states[9].clone()));
}

#[test]
fn a_block_of_format_1_is_read_and_a_later_one_is_named() {
    let read = |version: u32| {
        let entry = b"\x0a\x01k\x10\x05\x18\x07\x20\x02\x2a\x01v\x30\x09";
        let body =
            zstd::encode_all(&[&b"\x0a\x12\x0a\x0e"[..], entry, b"\x10\x64\x12\x04\x08\x09\x10\x3c"].concat()[..], 1)?;
        let header = format!(
            r#"{{"formatVersion":{version},"cluster":"c1","first":7,"last":7,"from":100,"to":100,"prefix":"/registry","encrypted":false,"size":{}}}"#,
            body.len()
        );
        let bytes = [header.as_bytes(), b"\n", &body].concat();
        Block::read(&mut &[&bytes, &Sha256::digest(&bytes)[..]].concat()[..])?.unwrap().open(&Vec::new())
    };
    let entry =
        KeyValue { key: "k".into(), create_revision: 5, mod_revision: 7, version: 2, value: "v".into(), lease: 9 };
    assert_eq!(read(1).unwrap(), Body { changes: vec![Change { entry, seen: 100 }], leases: [(9, 60)].into() });
    assert!(read(2).unwrap_err().to_string().contains("later etcd-warden"));
    assert_eq!(Segment::parse("c1-us-0-000000000003-000000000009-3000-9000-a.changes"), Some(segment(3, 9)));
}

#[test]
fn retention_leaves_all_that_the_oldest_backup_needs_and_other_clusters_alone() {
    let theirs = Segment { timeline: Timeline { cluster: "c0".into(), ..segment(1, 1).timeline }, ..segment(2, 3) };
    let own = [(2, 9), (10, 19), (12, 14), (20, 29), (20, 21), (22, 29)].map(|(first, last)| segment(first, last));
    let catalog = Catalog::of(own.into_iter().chain([theirs]).collect());
    let gone = |revision: i64, second: i64, now: i64| {
        let floor = Floor { cluster: "c1".into(), revision, taken_at: time_of(second * 1_000) };
        Vec::from_iter(catalog.surplus(Some(&floor), now).iter().map(|it| (it.first, it.last)))
    };
    assert_eq!(gone(15, 15, 30_000), [(12, 14), (2, 9)]);
    assert_eq!([gone(5, 99, 30_000), gone(99, 5, 30_000)], [[]; 2]);
    assert_eq!(gone(2, 2, 925_000), [(12, 14), (20, 21)]);
}

#[test]
fn a_twin_with_the_same_id_has_spans_of_its_own() {
    let twin = Segment { timeline: Timeline { owner: "twin".into(), ..segment(1, 1).timeline }, ..segment(2, 40) };
    let stretches = Catalog::of(vec![segment(2, 20), twin]).stretches();
    let ends = |owner: &str| {
        let spans = spans(&stretches, [&Description { owner: owner.into(), ..backup(5) }]);
        Vec::from_iter(spans.into_iter().map(|span| span.to.unwrap().revision))
    };
    assert_eq!([ends("us"), ends("twin")], [[20], [40]]);
}

#[test]
fn after_a_restore_by_hand_each_history_keeps_to_its_own_backups() {
    let timeline = Timeline { generation: 1, ..segment(1, 1).timeline };
    let catalog =
        Catalog::of(vec![segment(2, 500), Segment { timeline, from: 900_000, to: 1_500_000, ..segment(100, 700) }]);
    let covers = |backup: Description| Vec::from_iter(catalog.stretches().iter().map(|it| it.covers(&backup)));
    assert_eq!(
        [covers(backup(300)), covers(Description { revision: 300, ..backup(1_100) })],
        [[true, false], [false, true]]
    );
    assert_eq!(catalog.rivals(), None);
}

#[test]
fn logs_that_were_written_side_by_side_are_of_two_clusters() {
    let other = |first, last| Segment {
        timeline: Timeline { cluster: "c2".into(), owner: "them".into(), generation: 0 },
        ..segment(first, last)
    };
    let rivals = |first| Catalog::of(vec![segment(2, 500), other(first, 900)]).rivals();
    assert_eq!([rivals(490), rivals(100)], [None, Some(["c1".into(), "c2".into()])]);
}

#[test]
fn the_oldest_files_make_room_unless_that_would_not_help() {
    let files = [(30, 39), (10, 19), (20, 29), (40, 49)].map(|(first, last)| (segment(first, last), 10));
    let gone = |shortage| Vec::from_iter(to_make_room(files.to_vec(), shortage, 3_640_000).iter().map(|it| it.first));
    assert_eq!([gone(10), gone(11), gone(30), gone(31)], [vec![10], vec![10, 20], vec![10, 20, 30], vec![]]);
}
