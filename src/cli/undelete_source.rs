//! Where `undelete` finds the past: in etcd's own history, in the change log, or in a backup.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail};

use super::backup_source::own_member;
use super::past::{BEHIND_MILLIS, Finder, Shelf};
use super::progress::Display;
use crate::api::backup::Description;
use crate::api::change_log::Moment;
use crate::backup::change_log::catalog::Chain;
use crate::backup::change_log::route::Route;
use crate::backup::change_log::target::Target;
use crate::backup::change_log::{now, time_of};
use crate::backup::store::Stored;
use crate::backup::{blocking, wait};
use crate::linux::drill::Site;
use crate::undelete::object::{Object, text};
use crate::undelete::plan::Past;
use crate::undelete::reading;
use crate::undelete::search::Search;

const COPY_LASTS: Duration = Duration::from_secs(2 * 3_600);

pub fn name_of(search: &Search) -> String {
    let within =
        if search.namespace.is_empty() { String::new() } else { format!(" of the namespace {}", search.namespace) };
    format!("{}/{}{within}", search.wanted.kind, search.wanted.name.as_deref().unwrap_or_default())
}

/// Where it was read, and the object with all that went with it.
pub async fn find(
    from: Option<&str>,
    to: Option<Target>,
    mut search: Search,
    finder: &Finder<'_>,
    live: Option<&Object>,
) -> Result<(String, Past)> {
    const REMEDY: &str = "check the name and -n, or pass --from with an earlier backup, or --to with an earlier time";
    let mut candidates = match (from, to) {
        (None, None) => locate(&search, finder, live).await?,
        (from, to) => vec![Candidate::Ready(finder.fetch(from, to).await?.into())],
    };
    loop {
        let stored = candidates.remove(0).fetch(finder).await?;
        let (source, has_route) = (stored.to_string().trim_end_matches(',').to_owned(), stored.route.is_some());
        match read(stored, &search, finder).await? {
            Some(past) if !past.objects[0].is_terminating() => return Ok((source, past)),
            Some(past) if has_route && to.is_none() => {
                search.doomed_at = Some(text(&past.objects[0].body, "/metadata/resourceVersion").parse()?);
                candidates = locate(&search, finder, live).await?;
            }
            _ if !candidates.is_empty() => eprintln!("it is not there"),
            Some(_) => bail!("{} is already being deleted in {source}; {REMEDY}", name_of(&search)),
            None => bail!("{} is not in {source}; {REMEDY}", name_of(&search)),
        }
    }
}

enum Candidate {
    Ready(Box<Stored>),
    OnShelf { shelf: Rc<Shelf>, backup: String, route: Option<Box<Route>>, warning: Option<String> },
}

impl Candidate {
    async fn fetch(self, finder: &Finder<'_>) -> Result<Stored> {
        match self {
            Self::Ready(stored) => Ok(*stored),
            Self::OnShelf { shelf, backup, route, warning } => {
                warning.inspect(|warning| eprintln!("warning: {warning}"));
                finder.fetch_from(&shelf, &backup, route.map(|route| *route)).await
            }
        }
    }
}

/// The last deletion that the log has, with the end of its stretch.
async fn in_log(search: &Search, finder: &Finder<'_>, shelf: &Shelf) -> Result<Option<(Chain, Moment)>> {
    for chain in shelf.archive.catalog.chains.iter().rev() {
        eprintln!("looking in the change log, back to {}", chain.stretch().first);
        let (sought, archive, keys, read) = (search.clone(), shelf.archive.clone(), finder.keys.clone(), chain.clone());
        match blocking(move || sought.in_log(&archive, &read, &keys)).await? {
            (Some(moment), _) => return Ok(Some((chain.clone(), moment))),
            (None, trail) if trail.is_outdated => break,
            (None, _) => {}
        }
    }
    Ok(None)
}

/// At least one, and the newest first. etcd's own history is never behind, and needs no key.
async fn locate(search: &Search, finder: &Finder<'_>, live: Option<&Object>) -> Result<Vec<Candidate>> {
    eprintln!("looking for the deletion in etcd's own history");
    let (sought, member, workplace) = (search.clone(), own_member()?.1, finder.workplace.clone());
    match blocking(move || sought.in_history(&member, &workplace)).await {
        Ok(Some(stored)) => return Ok(vec![Candidate::Ready(stored.into())]),
        Ok(None) => {}
        Err(error) => eprintln!("warning: that cannot be read: {error:#}"),
    }
    let mut shelf = finder.shelf(None).await?;
    finder.add_other_nodes(&mut shelf).await;
    let (logged, shelf) = (in_log(search, finder, &shelf).await?, Rc::new(shelf));
    let on_shelf = |backup: &Description, route: Option<Route>, warning: Option<String>| Candidate::OnShelf {
        shelf: shelf.clone(),
        backup: backup.name.clone(),
        route: route.map(Box::new),
        warning,
    };
    let in_log = logged.and_then(|(chain, moment)| {
        let ((base, route), end) = (shelf.archive.route_to(&chain, moment)?, chain.end().to + BEHIND_MILLIS);
        let warning =
            format!("the log breaks off at {}, so a later deletion would not be in it", time_of(chain.end().to));
        Some((time_of(end), on_shelf(base, Some(route), (end < now()).then_some(warning))))
    });
    // All that has been deleted from it on purpose since the backup would come back.
    let is_in_use = live.is_some_and(|live| live.mark().is_none());
    let is_newer = |backup: &&Description| !is_in_use && in_log.as_ref().is_none_or(|(end, _)| backup.taken_at > *end);
    let in_backup = shelf.archive.backups.iter().rfind(|backup| backup.is_good()).filter(is_newer).map(|it| {
        let warning =
            format!("the moment before its deletion is not known, so what changed after {} is lost", it.taken_at);
        on_shelf(it, None, Some(warning))
    });
    let candidates: Vec<_> = in_backup.into_iter().chain(in_log.map(|(_, candidate)| candidate)).collect();
    let name = name_of(search);
    match (candidates.is_empty(), is_in_use) {
        (true, true) => {
            bail!("{name} exists, and no deletion of it is known; to add what it lacks from a backup, pass --from")
        }
        (true, false) => {
            bail!("no deletion of {name} is known, and there is no backup; pass --from with a snapshot's file")
        }
        (false, _) => Ok(candidates),
    }
}

async fn read(stored: Stored, search: &Search, finder: &Finder<'_>) -> Result<Option<Past>> {
    eprintln!("restoring {stored} into a scratch copy");
    let ((node, member), search, keys) = (own_member()?, search.clone(), finder.keys.clone());
    blocking(move || {
        let display = Display::new();
        let (_copy, client) =
            Site { node: &node, member: &member, tell: &|it| display.bytes(it) }.open(stored, &keys, COPY_LASTS)?;
        wait(reading::past(&client, &search.wanted, &search.namespace))
    })
    .await
}
