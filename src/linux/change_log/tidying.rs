//! Beside the shipping, and never in its way: joins small files on the storage, and removes what retention lets go.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::shipper;
use super::spool::{BATCH_BYTES, Batch};
use super::writer::Writer;
use crate::api::change_log::Floor;
use crate::backup::change_log::catalog::{Segment, to_make_room};
use crate::backup::change_log::files::Log;
use crate::backup::change_log::now;
use crate::backup::store::BackupStore;
use crate::node::disk;

const JOIN_AFTER_MILLIS: i64 = 300_000;
const TURN_EVERY: Duration = Duration::from_secs(2);
/// At every turn while the log has no backup to go on from.
const LOOK_FOR_BACKUPS_EVERY: Duration = Duration::from_secs(30);
/// After an outage, another writer's spool may be about to fill a hole.
const HOLE_STANDS_AFTER: Duration = Duration::from_secs(20);
/// More than a log grows between two looks.
const HEADROOM: u64 = 256 << 20;
const TELL_OF_CUT_FOR: Duration = Duration::from_secs(86_400);
const PRUNE_EVERY: Duration = Duration::from_secs(300);

#[derive(Default)]
struct Rounds {
    looked: Option<Instant>,
    pruned: Option<Instant>,
    failure: Option<String>,
    cut_short: Option<Instant>,
    without_base_since: Option<Instant>,
    /// The files beside the log when its backups were last read.
    files: Vec<(String, u64)>,
}

pub fn tidy(writer: &Writer) -> Result<()> {
    let mut rounds = Rounds::default();
    loop {
        std::thread::sleep(TURN_EVERY);
        rounds.turn(writer)?;
    }
}

/// The small files hold the same, so a failure costs nothing but their number.
fn join_small_files(writer: &Writer) -> Result<()> {
    let is_due = |it: &Batch| it.size >= BATCH_BYTES || (now() - it.whole.from).abs() >= JOIN_AFTER_MILLIS;
    for batch in writer.sent.batches()?.iter().filter(|batch| is_due(batch)) {
        if batch.parts.len() > 1 {
            let _ = writer.sent.read(batch).and_then(|bytes| shipper::store(writer, &batch.whole, bytes));
        }
        let _ = writer.sent.remove(batch);
    }
    Ok(())
}

fn describe(error: anyhow::Error) -> String {
    format!("old files of the change log stay: {error:#}")
}

impl Rounds {
    fn turn(&mut self, writer: &Writer) -> Result<()> {
        let (has_stored, is_refused) = {
            let state = writer.state();
            (state.stored.is_some(), state.recorder_fault.is_some() || state.shipper_fault.is_some())
        };
        if has_stored {
            join_small_files(writer)?;
            if let Some(outcome) = self.make(writer).transpose() {
                self.failure = outcome.err().map(describe);
                self.judge_base(writer);
            }
        } else if is_refused {
            // On a full disk, a writer that has just started stores nothing until there is room.
            self.failure = self.make_room(writer).err().map(describe);
        }
        let cut = self.cut_short.filter(|at| at.elapsed() < TELL_OF_CUT_FOR).map(|_| {
            "the oldest part of the change log was removed to leave room for backups; make room in their folder, or lower spec.backup.keep".into()
        });
        writer.state().tidying_fault = self.failure.clone().or(cut);
        Ok(())
    }

    fn judge_base(&mut self, writer: &Writer) {
        let mut state = writer.state();
        let is_without = !state.has_base() && state.shipper_fault.is_none();
        self.without_base_since = is_without.then(|| self.without_base_since.unwrap_or_else(Instant::now));
        let own = state.own_stretch();
        let has_hole = own.is_some_and(|own| state.stretches.iter().any(|it| it.timeline == own.timeline && it != own));
        state.needs_base =
            self.without_base_since.is_some_and(|since| !has_hole || since.elapsed() >= HOLE_STANDS_AFTER);
    }

    /// P13: a log that held the room for the next backup could never be let go.
    fn make_room(&mut self, writer: &Writer) -> Result<()> {
        let (BackupStore::Folder(folder), log) = (&writer.store, Log::beside(&writer.store)) else { return Ok(()) };
        let shortage = (writer.reserve(folder) + HEADROOM).saturating_sub(disk::free_bytes(folder)?);
        if shortage == 0 {
            return Ok(());
        }
        let (files, cluster) = (log.0.entries()?, &writer.assignment.cluster);
        let owners = writer.owners(cluster);
        let files = files.iter().filter_map(|file| Some((Segment::parse(&file.name)?, file.size)));
        for segment in
            to_make_room(files.filter(|(it, _)| owners.contains(&it.timeline.owner)).collect(), shortage, now())
        {
            (self.cut_short, self.pruned) = (Some(Instant::now()), None);
            log.0.remove_file(&segment.to_string())?;
        }
        Ok(())
    }

    /// `None` if none was due.
    fn make(&mut self, writer: &Writer) -> Result<Option<()>> {
        let is_past = |last: Option<Instant>, every: Duration| last.is_none_or(|last| last.elapsed() >= every);
        let (order, cluster) = (&writer.assignment.order, &writer.assignment.cluster);
        let lacks_base = order.s3.is_some() && !writer.state().has_base();
        if !lacks_base && !is_past(self.looked, LOOK_FOR_BACKUPS_EVERY) {
            return Ok(None);
        }
        self.looked = Some(Instant::now());
        self.make_room(writer)?;
        let files: Vec<_> = writer.store.entries()?.into_iter().map(|it| (it.name, it.size)).collect();
        let has_failed = self.failure.is_some();
        let is_in_doubt = has_failed || lacks_base && !writer.state().needs_base;
        if files == self.files && !is_past(self.pruned, PRUNE_EVERY) && !is_in_doubt {
            return Ok(None);
        }
        let mut floor = order.floor.clone();
        if order.s3.is_some() {
            let (listing, owners) = (writer.store.list()?, writer.owners(cluster));
            let backups: Vec<_> = listing.backups.into_iter().filter(|it| owners.contains(&it.owner)).collect();
            floor = Floor::of(cluster, &backups, order.keep);
            writer.state().backups = backups.into_iter().map(|backup| backup.summary()).collect();
        }
        (self.files, self.pruned) = (files, self.looked);
        let (catalog, log) = (shipper::list(writer)?, Log::beside(&writer.store));
        log.remove_drafts(now() - PRUNE_EVERY.as_millis() as i64)?;
        catalog.surplus(floor.as_ref(), now()).iter().try_for_each(|it| log.0.remove_file(&it.to_string())).map(Some)
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::path::Path;

    use super::*;
    use crate::api::change_log::LogOrder;
    use crate::backup::change_log::catalog::Timeline;
    use crate::linux::change_log::writer::Assignment;

    #[test]
    fn a_writer_that_starts_on_a_full_disk_makes_room() {
        let (root, config) = crate::pki::tests::node_at(now() / 1000);
        let folder = root.path().join("backups");
        let order = LogOrder { directory: folder.to_str().unwrap().into(), ..LogOrder::default() };
        // Both files are holes. The next backup would need more room than there is, and the old file holds it.
        let free = disk::free_bytes(root.path()).unwrap();
        let hole = |path: &Path, size| {
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            File::create(path).unwrap().set_len(size).unwrap();
        };
        hole(&Path::new(&config.host_path_of("data-dir").unwrap()).join("member/snap/db"), free);
        let (node, cluster) = ("cp1".into(), "c1".into());
        let assignment = Assignment { node, order, keys: Default::default(), cluster, config, members: Vec::new() };
        let writer = Writer::open(assignment, &root.path().join("spool"), Default::default()).unwrap();
        let cluster = writer.assignment.cluster.clone();
        let timeline = Timeline { owner: writer.owners(&cluster).remove(0), cluster, generation: 0 };
        let BackupStore::Folder(log) = Log::beside(&writer.store).0 else { unreachable!() };
        let old = log.join(Segment { timeline, first: 1, last: 9, from: 1, to: 2, writer: "w".into() }.to_string());
        hole(&old, 4 << 40);

        let mut rounds = Rounds::default();
        rounds.turn(&writer).unwrap();
        assert!(old.exists(), "nothing has been refused yet");
        // The spool is on the same disk, and refuses first.
        writer.state().recorder_fault = Some("no room".into());
        rounds.turn(&writer).unwrap();
        assert!(!old.exists() && writer.state().tidying_fault.as_ref().unwrap().contains("oldest part"));
    }
}
