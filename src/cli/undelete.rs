//! `undelete`

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::ApiResource;

use super::backup_source::own_member;
use super::cluster::Access;
use super::confirm;
use super::output::table;
use super::past::{Finder, To};
use super::progress::Display;
use super::storage::Storage;
use crate::api::change_log::Moment;
use crate::backup::store::Stored;
use crate::backup::{blocking, wait};
use crate::kube_api::kinds::{self, Kind};
use crate::kube_api::{ADMIN_CONF, Connection};
use crate::linux::drill::Site;
use crate::objects::address::Wanted;
use crate::undelete::object::{Object, text};
use crate::undelete::plan::{self, Fate, Past, Step};
use crate::undelete::search::Search;
use crate::undelete::{create, reading};

const COPY_LASTS: Duration = Duration::from_secs(2 * 3_600);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  etcd-warden undelete namespace/shop
  etcd-warden undelete -n shop configmap/settings --yes
  etcd-warden undelete namespace/shop --to 14:05 --identity key.txt")]
pub struct Args {
    /// What was deleted. All that went with it comes back too
    #[arg(value_name = "KIND/NAME")]
    object: Wanted,
    #[arg(short, long)]
    namespace: Option<String>,
    /// Take it from this backup: a name from `backup list`, a file or an s3:// URL
    #[arg(long, value_name = "BACKUP")]
    from: Option<String>,
    #[command(flatten)]
    to: To,
    /// The age key of encrypted backups and their log
    #[arg(short, long, value_name = "FILE")]
    identity: Option<PathBuf>,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    storage: Storage,
}

pub async fn run(args: Args, access: &Access) -> Result<()> {
    own_member()?;
    let finder = Finder::new(args.identity.as_ref(), &args.storage, access)?;
    let connection = &connect(access).await?;
    let (mut search, live) = look_up(&args, connection, &kinds::live(connection).await?).await?;
    let (source, past) = loop {
        let stored = match (&args.from, args.to.target) {
            (None, None) => locate(&search, &finder, live.as_ref()).await?,
            (from, to) => finder.fetch(from.as_deref(), to).await?,
        };
        let (source, has_route) = (stored.to_string().trim_end_matches(',').to_owned(), stored.route.is_some());
        let remedy = "check the name and -n, or pass --from with an earlier backup, or --to with an earlier time";
        let past = read(stored, &search, &finder).await?;
        let past = past.with_context(|| format!("{} is not in {source}; {remedy}", name_of(&search)))?;
        if !past.objects[0].is_terminating() {
            break (source, past);
        }
        let can_go_back = has_route && args.to.target.is_none();
        ensure!(can_go_back, "{} is already being deleted in {source}; {remedy}", name_of(&search));
        search.doomed_at = Some(text(&past.objects[0].body, "/metadata/resourceVersion").parse()?);
    };
    let present = reading::present(connection, &kinds::live(connection).await?, &past).await?;
    let steps = plan::plan(&past, &present);
    eprint!("From {source}:\n{}", describe(&steps, &past));
    let count = |fits: fn(&Fate) -> bool| steps.iter().filter(|step| fits(&step.fate)).count();
    let mut blocked = count(|fate| matches!(fate, Fate::Blocked(_)));
    if count(|fate| matches!(fate, Fate::Create { .. } | Fate::Finish)) == 0 {
        super::print("there is nothing to create\n")?;
    } else {
        ensure!(args.yes || confirm()?, "nothing was changed; answer yes, or pass --yes");
        let done = create::carry_out(connection, &steps, &present).await;
        done.notes.iter().chain(&done.failures).for_each(|line| eprintln!("{line}"));
        super::print(&format!("created {} object(s)\n", done.created))?;
        blocked += done.failures.len();
    }
    ensure!(
        blocked == 0,
        "{blocked} object(s) have not come back, for the reasons above; put those right, and run this again"
    );
    Ok(())
}

/// The past is this node's cluster's, so root's own kubeconfig must not lead to another.
async fn connect(access: &Access) -> Result<Connection> {
    match access.is_given() || !std::path::Path::new(ADMIN_CONF).exists() {
        true => access.connect().await,
        false => Access::admin().connect().await,
    }
}

fn name_of(search: &Search) -> String {
    let within =
        if search.namespace.is_empty() { String::new() } else { format!(" of the namespace {}", search.namespace) };
    format!("{}/{}{within}", search.wanted.kind, search.wanted.name.as_deref().unwrap_or_default())
}

/// Spells out what was typed, and returns what has that name now.
async fn look_up(args: &Args, connection: &Connection, kinds: &[Kind]) -> Result<(Search, Option<Object>)> {
    let typed = &args.object.kind;
    let name = args.object.name.as_ref().with_context(|| format!("name one object, as in {typed}/NAME"))?;
    let kind = kinds::find(kinds, &args.object).with_context(|| {
        format!("the API has no kind {typed}; see `kubectl api-resources`. If its definition was deleted, undelete crd/PLURAL.GROUP")
    })?;
    let namespace = match &args.namespace {
        _ if !kind.is_namespaced => "",
        namespace => namespace.as_ref().with_context(|| format!("{} are in namespaces; pass -n", kind.name))?,
    };
    if kind.is_namespaced {
        let home = reading::get(connection, &ApiResource::erase::<Namespace>(&()), "", namespace).await?;
        ensure!(
            home.is_some_and(|home| !home.is_terminating()),
            "the namespace {namespace} does not exist, or is being deleted; create it, or run `etcd-warden undelete namespace/{namespace}`"
        );
    }
    let wanted = Wanted { kind: kind.name.clone(), name: Some(name.clone()) };
    let search = Search { wanted, namespace: namespace.into(), doomed_at: None };
    let live = reading::get(connection, &kind.versions[0], namespace, name).await?;
    ensure!(
        live.as_ref().is_none_or(|live| !live.is_terminating()),
        "{} is still being deleted; run this again once it has gone. `kubectl get -o yaml` shows the finalizers that it waits for",
        name_of(&search)
    );
    Ok((search, live))
}

/// etcd's own history comes first, since it is never behind and needs no key.
async fn locate(search: &Search, finder: &Finder<'_>, live: Option<&Object>) -> Result<Stored> {
    eprintln!("looking for the deletion in etcd's own history");
    let (sought, member, workplace) = (search.clone(), own_member()?.1, finder.workplace.clone());
    match blocking(move || sought.in_history(&member, &workplace)).await {
        Ok(Some(stored)) => return Ok(stored),
        Ok(None) => {}
        Err(error) => eprintln!("warning: that cannot be read: {error:#}"),
    }
    let mut shelf = finder.shelf(None).await?;
    for (age, chain) in shelf.archive.catalog.chains.clone().into_iter().rev().enumerate() {
        eprintln!("looking in the change log, back to {}", chain.stretch().first);
        let (sought, archive, keys, read) = (search.clone(), shelf.archive.clone(), finder.keys.clone(), chain.clone());
        let Some(moment): Option<Moment> = blocking(move || sought.in_log(&archive, &read, &keys)).await? else {
            continue;
        };
        if shelf.archive.route_to(&chain, moment.clone()).is_none() {
            finder.add_other_nodes(&mut shelf).await;
        }
        let Some((base, route)) = shelf.archive.route_to(&chain, moment) else { break };
        if age > 0 {
            eprintln!(
                "warning: the log has a gap after this. If it was made and deleted again then, pass --from with a backup"
            );
        }
        return finder.fetch_from(&shelf, &base.name, Some(route)).await;
    }
    // All that has been deleted from it on purpose since the backup would come back.
    if live.is_some_and(|live| live.mark().is_none()) {
        bail!(
            "{} exists, and no deletion of it is known; to add what it lacks from a backup, pass --from",
            name_of(search)
        );
    }
    finder.add_other_nodes(&mut shelf).await;
    let newest = shelf.archive.backups.iter().rfind(|backup| backup.is_good());
    let newest =
        newest.context("no deletion of it is known, and there is no backup; pass --from with a snapshot's file")?;
    eprintln!(
        "warning: the moment before its deletion is out of reach, so what changed after {} is lost",
        newest.taken_at
    );
    finder.fetch_from(&shelf, &newest.name, None).await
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

fn describe(steps: &[Step], past: &Past) -> String {
    let mut left = BTreeMap::<String, usize>::new();
    let mut row = |step: &Step| {
        let (action, why) = match &step.fate {
            Fate::Create { .. } => ("create", step.note.as_deref().unwrap_or_default()),
            Fate::Finish => ("finish", "an earlier run has created it"),
            Fate::Exists => ("keep", "it exists, and is left as it is"),
            Fate::Skipped(why) => ("skip", *why),
            Fate::Blocked(why) => ("CANNOT", why.as_str()),
            Fate::LeftToController => {
                *left.entry(step.object.kind()).or_default() += 1;
                return None;
            }
        };
        Some([
            action.into(),
            super::output::or_dash(Some(step.object.namespace()).filter(|it| !it.is_empty())),
            step.object.to_string(),
            why.into(),
        ])
    };
    let mut text = table(["ACTION", "NAMESPACE", "OBJECT", "NOTE"], steps.iter().filter_map(&mut row));
    let left: Vec<_> = left.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
    if !left.is_empty() {
        text += &format!("Left to their controllers, which make them again: {}\n", left.join(", "));
    }
    if !past.unread.is_empty() {
        text += &format!(
            "CANNOT be read without their conversion webhook, so none comes back: {}\n",
            past.unread.join(", ")
        );
    }
    text + "Events, logs, status and what a controller kept outside the cluster do not come back.\n"
}
