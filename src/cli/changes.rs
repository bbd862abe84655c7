//! `changes`

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::cluster::Access;
use super::in_keeper::{self, Work};
use super::on_node::adopted;
use super::output::{Output, or_dash};
use super::past::{BEHIND_MILLIS, own_store, owned_by};
use super::storage::{Storage, identities};
use crate::api::change_log::Moment;
use crate::api::report::Report;
use crate::backup::blocking;
use crate::backup::change_log::block::{Block, Change};
use crate::backup::change_log::catalog::Timeline;
use crate::backup::change_log::files::{Log, SENT_ALL};
use crate::backup::change_log::{now, target, time_of};
use crate::backup::check::Identities;
use crate::backup::store::BackupStore;
use crate::kube_api::kinds;
use crate::objects::address::{Address, Wanted};
use crate::objects::changes::{Trace, Verb};

const OFF: &str = "there is no change log; set spec.backup.changeLog.enabled, and it records from then on";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  etcd-warden changes --since 15m -n shop
  etcd-warden changes -n shop deployment/web
  etcd-warden changes events --since 14:05 --from s3://backups/prod --identity key.txt")]
pub struct Args {
    /// Only this kind, or this object
    #[arg(value_name = "KIND[/NAME]")]
    object: Option<Wanted>,
    /// A time like 10m, 14:05 or 2027-01-01T14:05:00Z
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = target::time)]
    since: i64,
    /// Only this namespace and what is in it
    #[arg(short, long)]
    namespace: Option<String>,
    /// Show Leases and Events too
    #[arg(long)]
    all: bool,
    /// Read the log in this folder of backups, or s3://BUCKET/PREFIX, with no API
    #[arg(long, value_name = "PLACE")]
    from: Option<String>,
    /// The age key of an encrypted log
    #[arg(short, long, value_name = "FILE")]
    identity: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    storage: Storage,
}

#[derive(Serialize)]
struct Line {
    time: String,
    revision: i64,
    change: Verb,
    #[serde(flatten)]
    address: Address,
    #[serde(skip_serializing_if = "Option::is_none")]
    manager: Option<String>,
}

pub async fn run(mut args: Args, access: &Access) -> Result<()> {
    let keys = identities(args.identity.as_ref())?;
    let source = source(&args, access).await?;
    if let Some(wanted) = args.object.as_mut().filter(|_| args.from.is_none())
        && let Ok(connection) = access.connect_on_node().await
        && let Ok(kinds) = kinds::live(&connection).await
    {
        match kinds::find(&kinds, wanted) {
            Some(kind) => *wanted = wanted.of_kind(&kind.name),
            None => eprintln!("note: the API has no kind {} now", wanted.kind),
        }
    }
    blocking(move || {
        let mut lines = Vec::new();
        if args.output.is_for_a_reader() {
            super::print(&row(["TIME", "REVISION", "CHANGE", "NAMESPACE", "OBJECT", "FIELD MANAGER"]))?;
        }
        // An hour of a large cluster is not held in memory for a reader.
        read(BufReader::new(source), &args, &keys, |line| match args.output.is_for_a_reader() {
            true => super::print(&line.describe()),
            false => {
                lines.push(line);
                Ok(())
            }
        })?;
        args.output.print(&lines, |_| String::new())
    })
    .await
}

fn row([time, revision, change, namespace, object, manager]: [&str; 6]) -> String {
    format!("{time:20}   {revision:10}   {change:8}   {namespace:16}   {object:48}   {manager}\n")
}

impl Line {
    fn describe(&self) -> String {
        let Self { time, revision, change, address, manager } = self;
        let namespace = or_dash(Some(address.namespace.escape_debug()).filter(|_| !address.namespace.is_empty()));
        let manager = or_dash(manager.as_deref().map(str::escape_debug));
        row([time, &revision.to_string(), &format!("{change:?}"), &namespace, &address.to_string(), &manager])
    }
}

/// What `Log::send` writes: from here, or from a node that has the log in its folder.
async fn source(args: &Args, access: &Access) -> Result<Box<dyn Read + Send>> {
    let (since, mut owners) = (args.since, Vec::new());
    let config = adopted().ok().filter(|_| args.from.is_none() && !access.is_given()).map(|(_, it)| it.good.config);
    let store = match &args.from {
        Some(place) => args.storage.store(place)?,
        None => own_store(&args.storage, access).await?,
    };
    if args.from.is_none() && config.is_none() {
        let connection = &access.connect().await?;
        let reports = in_keeper::heard_reports(connection).await?;
        let start = |report: &Report| Some(report.change_log.as_ref()?.open().map_or(i64::MAX, |it| it.first.revision));
        if let BackupStore::Folder(folder) = store {
            let longest = reports.iter().filter_map(|(node, report)| Some((start(report)?, node))).min();
            return Ok(Box::new(
                in_keeper::run(connection, longest.context(OFF)?.1, &Work::Changes { folder, since }).await?,
            ));
        }
        for (_, report) in reports {
            owners.extend(report.change_log.into_iter().flat_map(|log| log.stretches).map(|stretch| stretch.owner));
            owners.extend(report.backup_owners);
        }
    }
    let (log, (reader, mut writer)) = (Log::beside(&store), std::io::pipe()?);
    let listed = log.clone();
    let catalog = blocking(move || {
        let is_owned = config.as_ref().map(owned_by);
        listed.catalog(|it: &Timeline| {
            is_owned.as_ref().map_or(owners.is_empty() || owners.contains(&it.owner), |is| is(it))
        })
    });
    let catalog = catalog.await?;
    ensure!(!catalog.chains.is_empty(), "{}: {OFF}", log.0.place(""));
    tokio::task::spawn_blocking(move || {
        let sent = log.send(&catalog, since, &mut writer);
        let is_news = |error: &anyhow::Error| !error.is::<std::io::Error>() || error.chain().count() > 1;
        sent.err().filter(is_news).inspect(|error| eprintln!("error: {error:#}"));
    });
    Ok(Box::new(reader))
}

impl Args {
    fn wants(&self, address: &Address) -> bool {
        self.namespace.as_ref().is_none_or(|namespace| namespace == address.home())
            && self.object.as_ref().map_or(self.all || !address.is_chatter(), |wanted| wanted.matches(address))
    }
}

/// What the log lacks is said on standard error.
fn read(
    mut source: impl BufRead,
    args: &Args,
    keys: &Identities,
    mut show: impl FnMut(Line) -> Result<()>,
) -> Result<()> {
    let (mut traces, mut end, mut is_in_stretch) = (HashMap::<Address, Trace>::new(), None::<(i64, i64)>, false);
    let moment = |(revision, seen): (i64, i64)| Moment { revision, time: time_of(seen) };
    while source.fill_buf()? != SENT_ALL {
        ensure!(!source.fill_buf()?.is_empty(), "the list is not complete, since the log could not be read to its end");
        let Some(block) = Block::read(&mut source)? else {
            (is_in_stretch, traces) = (false, HashMap::new());
            continue;
        };
        let (header, start) = (&block.header, moment((block.header.first, block.header.from)));
        let done = end.filter(|_| is_in_stretch).map_or(0, |(revision, _)| revision);
        match end.filter(|_| !is_in_stretch) {
            Some(end) => eprintln!("warning: the log has a gap between {} and {start}", moment(end)),
            None if end.is_none() && header.from > args.since + BEHIND_MILLIS => {
                eprintln!("note: the log has nothing before {start}")
            }
            None => {}
        }
        (end, is_in_stretch) = (Some((header.last.max(done), header.to)), true);
        for Change { entry, seen } in block.open(keys)?.changes.into_iter().filter(|it| it.entry.mod_revision > done) {
            let Some(address) = Address::of(&entry.key, &header.prefix).filter(|it| args.wants(it)) else { continue };
            let (before, trace) = (traces.remove(&address), Trace::of(&entry.value));
            let change = trace.verb(entry.version, before.as_ref());
            let manager = trace.writer(entry.version, before.as_ref(), seen.div_euclid(1_000)).map(Into::into);
            traces.extend((!entry.is_deletion()).then(|| (address.clone(), trace)));
            if seen >= args.since {
                show(Line { time: time_of(seen), revision: entry.mod_revision, change, address, manager })?;
            }
        }
    }
    match end {
        Some(end) if end.1 < now() - BEHIND_MILLIS => eprintln!("warning: the log ends at {}", moment(end)),
        Some(_) => {}
        None => eprintln!("warning: the log has nothing since {}", time_of(args.since)),
    }
    Ok(())
}
