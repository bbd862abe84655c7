//! The way to a moment: a backup, and the part of the log that leads on from it.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use sha2::{Digest, Sha256};

use super::catalog::{Catalog, Chain};
use super::files::Log;
use super::replay::{Base, Replay};
use super::target::Target;
use super::time_of;
use crate::api::backup::Description;
use crate::api::change_log::{Moment, spans};
use crate::api::task::Progress;
use crate::backup::check::Identities;
use crate::backup::sink::{STRIDE, check_room};
use crate::node::disk;

/// The most that a log which is up to date can lack.
const LOSS_MILLIS: i64 = 5_000;
const MOST_NAMED: usize = 5;

/// Where a replay may put its files, which have no names.
#[derive(Clone)]
pub struct Workplace {
    pub folder: PathBuf,
    /// The bytes that must stay free.
    pub reserve: u64,
}

impl Workplace {
    pub fn file(&self, size: u64) -> Result<File> {
        disk::make_private_dir(&self.folder)?;
        check_room(&self.folder, size.saturating_add(self.reserve))?;
        tempfile::tempfile_in(&self.folder).with_context(|| format!("cannot write in {}", self.folder.display()))
    }
}

#[derive(Clone)]
pub struct Route {
    pub moment: Moment,
    /// The revision of the backup. With no log, it is the moment's own.
    pub from: i64,
    pub log: Option<(Log, Chain)>,
    pub workplace: Workplace,
}

/// A log, and the backups that it may go on from.
pub struct Archive {
    pub log: Log,
    pub catalog: Catalog,
    pub backups: Vec<Description>,
    pub workplace: Workplace,
}

impl Archive {
    fn bases<'a>(&'a self, chain: &Chain) -> impl Iterator<Item = &'a Description> + use<'a> {
        let (stretch, all) = (chain.stretch(), self.catalog.stretches());
        self.backups.iter().filter(move |backup| stretch.goes_on_from(backup, &all))
    }

    /// From the newest backup that is not past the moment.
    pub fn route_to(&self, chain: &Chain, moment: Moment) -> Option<(&Description, Route)> {
        let base = self.bases(chain).filter(|it| it.revision <= moment.revision).max_by_key(|it| it.revision)?;
        let log = Some((self.log.clone(), chain.clone()));
        Some((base, Route { moment, from: base.revision, log, workplace: self.workplace.clone() }))
    }

    pub fn route(&self, target: Target, keys: &Identities) -> Result<(&Description, Route)> {
        let Some(newest) = self.catalog.chains.last() else {
            bail!("{} holds no change log of this cluster; name a backup, and leave out --to", self.log.0.place(""));
        };
        let holds = |chain: &&Chain| match target {
            Target::Latest => *chain == newest,
            Target::Revision(revision) => (chain.start().first - 1..=chain.end().last).contains(&revision),
            Target::Time(time) => (chain.start().from..=chain.end().to + LOSS_MILLIS).contains(&time),
        };
        let end = newest.stretch().last.unwrap_or_default();
        let owner = &newest.end().timeline.owner;
        let is_later = |it: &&Description| {
            it.is_good() && it.owner == *owner && it.taken_at > end.time && it.revision > end.revision
        };
        if let Some(later) = self.backups.iter().rfind(is_later).filter(|_| target == Target::Latest) {
            let (moment, workplace) = (Moment::of(later), self.workplace.clone());
            return Ok((later, Route { from: moment.revision, moment, log: None, workplace }));
        }
        for chain in self.catalog.chains.iter().rev().filter(holds).filter(|it| self.bases(it).next().is_some()) {
            if let Some(route) = self.moment_in(chain, target, keys)?.and_then(|it| self.route_to(chain, it)) {
                return Ok(route);
            }
        }
        Err(self.out_of_reach(target, &end))
    }

    /// A span is shown from the second in which its backup was taken, and that second may begin before the backup.
    /// This is for when no `route` leads there.
    pub fn start_of_span(&self, target: Target) -> Option<(&Description, Route)> {
        self.catalog.chains.iter().rev().find_map(|chain| {
            let first = self.bases(chain).min_by_key(|base| base.revision)?;
            let is_meant = matches!(target, Target::Time(time) if time % 1_000 == 0 && time_of(time) == first.taken_at);
            self.route_to(chain, Moment::of(first)).filter(|_| is_meant)
        })
    }

    /// The last revision that was seen by that time. All before it were written by then too.
    fn moment_in(&self, chain: &Chain, target: Target, keys: &Identities) -> Result<Option<Moment>> {
        let last = match target {
            Target::Latest => return Ok(chain.stretch().last),
            Target::Revision(revision) if revision < chain.start().first => {
                return Ok(self.bases(chain).find(|base| base.revision == revision).map(Moment::of));
            }
            Target::Revision(revision) => revision,
            Target::Time(time) => chain.segments().iter().rfind(|it| it.from <= time).map_or(0, |it| it.last),
        };
        let mut moment = None;
        self.log.read_back(chain, (1, last), keys, |_, body| {
            let found = body.changes.iter().rfind(|change| !matches!(target, Target::Time(time) if change.seen > time));
            moment = found.map(|change| Moment { revision: change.entry.mod_revision, time: time_of(change.seen) });
            Ok(if moment.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(moment)
    }

    fn out_of_reach(&self, target: Target, end: &Moment) -> anyhow::Error {
        let wanted = match target {
            Target::Latest => format!("the end of the change log, {end}"),
            Target::Revision(revision) => format!("revision {revision}"),
            Target::Time(time) => time_of(time),
        };
        let spans = spans(&self.catalog.stretches(), &self.backups);
        let named = spans.iter().rev().take(MOST_NAMED);
        let named: String =
            named.map(|it| format!("\n  {} to {}", it.from, it.to.clone().unwrap_or_default())).collect();
        let remedy = match named.is_empty() {
            true => "Name a backup that it goes on from, or name any backup and leave out --to".into(),
            false => format!("Name another backup, or pass --to with a moment in one of these spans:{named}"),
        };
        anyhow!("no backup at hand and the change log in {} lead to {wanted}. {remedy}", self.log.0.place(""))
    }
}

impl Route {
    /// Writes the plain snapshot of the moment, and returns its SHA-256.
    pub fn follow(
        &self,
        snapshot: File,
        keys: &Identities,
        copy: &mut dyn Write,
        tell: &dyn Fn(Progress),
    ) -> Result<String> {
        let (base, revision) = (Base::open(&snapshot)?, self.moment.revision);
        let (mut database, checked) = (self.workplace.file(0)?, Cell::new(0));
        ensure!(base.compacted <= revision, "it no longer holds revision {revision}; name an earlier backup");
        let check_room = |length: u64| match length >= checked.get() + STRIDE {
            true => {
                checked.set(length);
                Ok(check_room(&self.workplace.folder, self.workplace.reserve)?)
            }
            false => Ok(()),
        };
        let (mut replay, cut) = (Replay::new(&database, &check_room), self.from.max(base.compacted));
        if let Some((log, chain)) = &self.log {
            log.read_back(chain, (cut + 1, revision), keys, |_, body| {
                tell(Progress::default());
                replay.take(&body).map(ControlFlow::Continue)
            })?;
        }
        replay.finish(base, cut, revision)?;
        drop(snapshot);
        Ok(with_hash(&mut database, copy)?)
    }
}

/// As etcd ends a snapshot.
fn with_hash(database: &mut File, copy: &mut dyn Write) -> io::Result<String> {
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 1 << 20]);
    while let length @ 1.. = database.read(&mut buffer)? {
        hasher.update(&buffer[..length]);
        copy.write_all(&buffer[..length])?;
    }
    let hash = hasher.clone().finalize();
    copy.write_all(&hash)?;
    Ok(format!("{:x}", hasher.chain_update(hash).finalize()))
}
