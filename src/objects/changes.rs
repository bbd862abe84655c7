//! What a write did to an object, and which field manager made it.

use serde::Serialize;

use super::metadata::{Manager, Metadata};

/// An entry's time has whole seconds, and is set before the write goes through raft.
const SEEN_WITHIN_SECONDS: i64 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Verb {
    Created,
    Changed,
    /// Its deletion has been asked for, and waits for a finalizer or a grace period.
    Deleting,
    Deleted,
}

/// What must be remembered of an object to judge its next write.
#[derive(Clone, Default)]
pub struct Trace(Metadata);

impl Trace {
    pub fn of(value: &[u8]) -> Self {
        let metadata = Metadata::of(value).unwrap_or_default();
        let managers = metadata.managers.into_iter().map(|it| Manager { fields: Vec::new(), ..it }).collect();
        Self(Metadata { managers, ..metadata })
    }

    /// `version` is etcd's count of the key's writes.
    pub fn verb(&self, version: i64, before: Option<&Self>) -> Verb {
        match version {
            0 => Verb::Deleted,
            1 => Verb::Created,
            _ if self.0.is_terminating && before.is_none_or(|before| !before.0.is_terminating) => Verb::Deleting,
            _ => Verb::Changed,
        }
    }

    /// `None` where that is not known: a deletion or the removal of a field leaves no entry, and two managers may
    /// have written in one second. `seen` is in Unix seconds.
    pub fn writer(&self, version: i64, before: Option<&Self>, seen: i64) -> Option<&str> {
        let newest = self.0.managers.iter().map(|manager| manager.time).max()?;
        let latest = || self.0.managers.iter().filter(|manager| manager.time == newest);
        let news: Vec<_> = latest().filter(|it| before.is_some_and(|before| !before.0.managers.contains(it))).collect();
        let suspects = match self.verb(version, before) {
            Verb::Deleting | Verb::Deleted => return None,
            Verb::Created => latest().collect(),
            Verb::Changed if !news.is_empty() => news,
            Verb::Changed => {
                let within = if before.is_some() { 0 } else { SEEN_WITHIN_SECONDS };
                latest().filter(|_| (seen - newest).abs() <= within).collect()
            }
        };
        let name = &suspects.first()?.name;
        suspects.iter().all(|manager| manager.name == *name).then_some(name)
    }
}
