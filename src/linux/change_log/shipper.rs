//! Moves blocks from the spool to the storage.

use std::collections::BTreeMap;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use anyhow::Result;

use super::spool::{BATCH_BYTES, Batch};
use super::writer::Writer;
use crate::backup::change_log::catalog::{Catalog, Segment, Timeline};
use crate::backup::change_log::files::Log;
use crate::backup::store::BackupStore;

const RETRY: Duration = Duration::from_millis(500);
const MOST_PARTS: usize = 8;
/// While the storage is down, the oldest blocks beyond this are dropped.
const SPOOL_BYTES: u64 = 1 << 30;

/// Until the recorder has ended.
pub fn ship(writer: &Writer, woken: &Receiver<()>) -> Result<()> {
    loop {
        let fault = ship_all(writer).err().map(|error| format!("{error:#}"));
        writer.state().shipper_fault.clone_from(&fault);
        match fault {
            Some(_) => {
                let is_due =
                    |batch: &&Batch| batch.parts.len() >= if batch.size < BATCH_BYTES { MOST_PARTS } else { 2 };
                writer.unsent.batches()?.iter().filter(is_due).for_each(|batch| drop(writer.unsent.join(batch)));
                std::thread::sleep(RETRY);
            }
            None => woken.recv()?,
        }
    }
}

fn ship_all(writer: &Writer) -> Result<()> {
    let (mut batches, cluster) = (writer.unsent.batches()?, &writer.assignment.cluster);
    while batches.iter().map(|batch| batch.size).sum::<u64>() > SPOOL_BYTES {
        writer.unsent.remove(&batches.remove(0))?;
    }
    if writer.state().found_end.is_none() {
        let end = list(writer)?.end_of(cluster).cloned();
        writer.state().found_end = Some(end);
    }
    for batch in &batches {
        writer.state().unsent_since = Some(batch.whole.from);
        let timeline = timeline_for(&batch.whole.timeline, &writer.state().stretches);
        let segment = Segment { timeline, ..batch.whole.clone() };
        store(writer, &segment, writer.unsent.read(batch)?)?;
        match batch.size < BATCH_BYTES / 2 {
            true => writer.unsent.hand_to(&writer.sent, batch, &segment.timeline)?,
            false => writer.unsent.remove(batch)?,
        }
        let (mut state, place) = (writer.state(), |it: &Segment| (it.timeline.generation, it.last));
        (state.stretches, state.unlisted) = (with(&state.stretches, &segment), with(&state.unlisted, &segment));
        if segment.timeline.cluster == *cluster && state.stored.as_ref().is_none_or(|it| place(it) < place(&segment)) {
            state.stored = Some(segment);
        }
    }
    // Under the lock, so that a block which is added meanwhile is not taken for sent.
    let mut state = writer.state();
    state.unsent_since = writer.unsent.batches()?.first().map(|batch| batch.whole.from);
    Ok(())
}

fn with(stretches: &[Segment], more: &Segment) -> Vec<Segment> {
    Catalog::of(stretches.iter().chain([more]).cloned().collect()).wholes()
}

/// A recorder that began while the storage was down did not know which timeline that has.
fn timeline_for(own: &Timeline, stretches: &[Segment]) -> Timeline {
    let stored = stretches.iter().map(|it| &it.timeline).filter(|it| it.cluster == own.cluster);
    stored.max_by_key(|it| it.generation).filter(|it| it.generation >= own.generation).unwrap_or(own).clone()
}

pub fn store(writer: &Writer, segment: &Segment, bytes: Vec<u8>) -> Result<()> {
    let reserve = match &writer.store {
        BackupStore::Folder(folder) => writer.reserve(folder),
        BackupStore::Bucket { .. } => 0,
    };
    Log::beside(&writer.store).0.put(&segment.to_string(), bytes, reserve)
}

/// Without the files of other clusters.
pub fn list(writer: &Writer) -> Result<Catalog> {
    writer.state().unlisted.clear();
    let (mut segments, mut owners) = (Log::beside(&writer.store).list()?, BTreeMap::new());
    segments.retain(|Segment { timeline, .. }| {
        owners
            .entry(timeline.cluster.clone())
            .or_insert_with(|| writer.owners(&timeline.cluster))
            .contains(&timeline.owner)
    });
    let (catalog, mut state) = (Catalog::of(segments), writer.state());
    state.stretches = state.unlisted.iter().fold(catalog.wholes(), |all, more| with(&all, more));
    Ok(catalog)
}
