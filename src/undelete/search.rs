//! Finds the last revision before an object's deletion began, in writes that come newest first.

use std::fs::File;
use std::io::{Seek, Write};
use std::ops::ControlFlow;

use anyhow::Result;

use crate::api::change_log::Moment;
use crate::backup::Snapshot;
use crate::backup::change_log::catalog::Chain;
use crate::backup::change_log::route::{Archive, Route, Workplace};
use crate::backup::change_log::{Base, time_of};
use crate::backup::check::Identities;
use crate::backup::store::Stored;
use crate::etcd::watch::KeyValue;
use crate::linux::api_server;
use crate::objects::address::{Address, Wanted};
use crate::objects::metadata::Metadata;
use crate::settings::config::MemberConfig;

#[derive(Clone)]
pub struct Search {
    pub wanted: Wanted,
    pub namespace: String,
    /// A write that is known to be part of the deletion. An encrypted value does not show that.
    pub doomed_at: Option<i64>,
    /// Something has its name now.
    pub exists: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct Trail {
    /// The oldest write so far that is part of the deletion.
    pub began: Option<i64>,
    /// The write before it has been seen.
    pub is_complete: bool,
    /// It lives at the end of these writes and does not now, so its last deletion is not among them.
    pub is_outdated: bool,
}

impl Search {
    pub fn see(&self, trail: &mut Trail, prefix: &str, entry: &KeyValue) {
        let is_meant = |it: Address| it.namespace == self.namespace && self.wanted.matches(&it);
        let counts = !trail.is_complete
            && self.doomed_at.is_none_or(|at| entry.mod_revision <= at)
            && self.wanted.name.as_ref().is_some_and(|name| entry.key.ends_with(name.as_bytes()))
            && Address::of(&entry.key, prefix).is_some_and(is_meant);
        if !counts {
            return;
        }
        let is_doomed = entry.is_deletion()
            || self.doomed_at == Some(entry.mod_revision)
            || Metadata::of(&entry.value).is_some_and(|metadata| metadata.is_terminating);
        match is_doomed {
            true => trail.began = Some(entry.mod_revision),
            // One of the same name may have been made since.
            false if trail.began.is_none() && self.exists => {}
            false => (trail.is_complete, trail.is_outdated) = (true, trail.began.is_none()),
        }
    }

    /// The write before the deletion may be older than the log, and then the backup has it.
    pub fn in_log(&self, archive: &Archive, chain: &Chain, keys: &Identities) -> Result<(Option<Moment>, Trail)> {
        let (mut trail, mut moment) = (Trail::default(), None);
        archive.log.read_back(chain, (1, self.doomed_at.unwrap_or(i64::MAX)), keys, |prefix, body| {
            for change in body.changes.iter().rev() {
                self.see(&mut trail, prefix, &change.entry);
                if trail.began == Some(change.entry.mod_revision) {
                    moment = Some(Moment { revision: change.entry.mod_revision - 1, time: time_of(change.seen) });
                }
            }
            Ok(if trail.is_complete { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok((moment, trail))
    }

    /// A snapshot holds what etcd has not compacted yet. A watch from that far back would stall the member.
    pub fn in_history(&self, member: &MemberConfig, workplace: &Workplace) -> Result<Option<Stored>> {
        let mut chunks = Snapshot::ask(member)?;
        let mut snapshot: File = workplace.file(chunks.size)?;
        chunks.try_for_each(|chunk| anyhow::Ok(snapshot.write_all(chunk?.as_ref())?))?;
        let (mut base, mut trail, prefix) = (Base::open(&snapshot)?, Trail::default(), api_server::prefix());
        base.read_back(|_, entry| {
            self.see(&mut trail, &prefix, &entry);
            Ok(())
        })?;
        let Some(began) = trail.began.filter(|began| trail.is_complete && *began > base.compacted) else {
            return Ok(None);
        };
        let moment = Moment { revision: began - 1, time: String::new() };
        let route = Route { from: moment.revision, moment, log: None, workplace: workplace.clone() };
        let size = snapshot.stream_position()?;
        snapshot.rewind()?;
        let place = "etcd's own history".into();
        Ok(Some(Stored { place, description: None, source: Box::new(snapshot), size, route: Some(route) }))
    }
}
