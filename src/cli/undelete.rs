//! `undelete`

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::ApiResource;

use super::backup_source::own_member;
use super::cluster::Access;
use super::confirm;
use super::output::table;
use super::past::{Finder, To};
use super::storage::Storage;
use super::undelete_source::{find, name_of};
use crate::kube_api::kinds::{self, Kind};
use crate::kube_api::{ADMIN_CONF, Connection};
use crate::objects::address::Wanted;
use crate::undelete::object::Object;
use crate::undelete::plan::{self, Fate, Past, Step};
use crate::undelete::search::Search;
use crate::undelete::{create, reading};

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
    let (search, live) = look_up(&args, connection, &kinds::live(connection).await?).await?;
    let (source, past) = find(args.from.as_deref(), args.to.target, search, &finder, live.as_ref()).await?;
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
    let unread =
        past.unread.iter().find(|kind| past.objects[0].kind() == "namespaces" || *kind == past.objects[0].name());
    unread
        .map_or(Ok(()), |kind| bail!("the {kind} have not come back, since nothing could read them; create them anew"))
}

/// The past is this node's cluster's, so root's own kubeconfig must not lead to another.
async fn connect(access: &Access) -> Result<Connection> {
    match access.is_given() || !std::path::Path::new(ADMIN_CONF).exists() {
        true => access.connect().await,
        false => Access::admin().connect().await,
    }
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
    let live = reading::get(connection, &kind.versions[0], namespace, name).await?;
    let search = Search {
        wanted: args.object.of_kind(&kind.name),
        namespace: namespace.into(),
        doomed_at: None,
        exists: live.is_some(),
    };
    ensure!(
        live.as_ref().is_none_or(|live| !live.is_terminating()),
        "{} is still being deleted; run this again once it has gone. `kubectl get -o yaml` shows the finalizers that it waits for",
        name_of(&search)
    );
    Ok((search, live))
}

fn describe(steps: &[Step], past: &Past) -> String {
    let mut left = BTreeMap::<String, usize>::new();
    let mut row = |step: &Step| {
        let (action, why) = match &step.fate {
            Fate::Create { .. } => ("create", step.note.as_deref().unwrap_or_default()),
            Fate::Finish => ("finish", "an earlier run has created it"),
            Fate::Exists => ("keep", step.note.as_deref().unwrap_or("it exists, and is left as it is")),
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
