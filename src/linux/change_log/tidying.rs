//! Beside the shipping, and never in its way: joins small files on the storage, and removes what retention lets go.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::shipper;
use super::spool::{BATCH_BYTES, Batch};
use super::writer::Writer;
use crate::api::change_log::Floor;
use crate::backup::change_log::files::Log;
use crate::backup::change_log::now;

const JOIN_AFTER_MILLIS: i64 = 300_000;
const TURN_EVERY: Duration = Duration::from_secs(2);
/// At every turn while the log has no backup to go on from.
const LOOK_FOR_BACKUPS_EVERY: Duration = Duration::from_secs(30);
const PRUNE_EVERY: Duration = Duration::from_secs(300);

#[derive(Default)]
struct Rounds {
    looked: Option<Instant>,
    pruned: Option<Instant>,
    /// The files beside the log when its backups were last read.
    files: Vec<(String, u64)>,
}

pub fn tidy(writer: &Writer) -> Result<()> {
    let mut rounds = Rounds::default();
    loop {
        std::thread::sleep(TURN_EVERY);
        if writer.state().stored.is_none() {
            continue;
        }
        // The small files hold the same, so a failure costs nothing but their number.
        let is_due = |it: &Batch| it.size >= BATCH_BYTES || (now() - it.whole.from).abs() >= JOIN_AFTER_MILLIS;
        for batch in writer.sent.batches()?.iter().filter(|batch| is_due(batch)) {
            if batch.parts.len() > 1 {
                let _ = writer.sent.read(batch).and_then(|bytes| shipper::store(writer, &batch.whole, bytes));
            }
            let _ = writer.sent.remove(batch);
        }
        if let Some(outcome) = rounds.make(writer).transpose() {
            writer.state().tidying_fault = outcome.err().map(|error| format!("{error:#}"));
        }
    }
}

impl Rounds {
    /// `None` if none was due.
    fn make(&mut self, writer: &Writer) -> Result<Option<()>> {
        let is_past = |last: Option<Instant>, every: Duration| last.is_none_or(|last| last.elapsed() >= every);
        let (order, cluster) = (&writer.assignment.order, &writer.assignment.cluster);
        let lacks_base = order.s3.is_some() && writer.state().base().is_none();
        if !lacks_base && !is_past(self.looked, LOOK_FOR_BACKUPS_EVERY) {
            return Ok(None);
        }
        self.looked = Some(Instant::now());
        let files: Vec<_> = writer.store.entries()?.into_iter().map(|it| (it.name, it.size)).collect();
        if files == self.files && !is_past(self.pruned, PRUNE_EVERY) && writer.state().tidying_fault.is_none() {
            return Ok(None);
        }
        let mut floor = order.floor.clone();
        if order.s3.is_some() {
            let (listing, owners) = (writer.store.list()?, writer.owners(cluster));
            let backups: Vec<_> = listing.backups.into_iter().filter(|it| owners.contains(&it.owner)).collect();
            floor = Floor::of(cluster, &backups);
            writer.state().backups = backups.into_iter().map(|backup| backup.summary()).collect();
        }
        (self.files, self.pruned) = (files, self.looked);
        let (catalog, log) = (shipper::list(writer)?, Log::beside(&writer.store));
        log.remove_drafts(now() - PRUNE_EVERY.as_millis() as i64)?;
        catalog.surplus(floor.as_ref(), now()).iter().try_for_each(|it| log.0.remove_file(&it.to_string())).map(Some)
    }
}
