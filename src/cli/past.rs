//! Finds the change log, and the backup from which it leads to the moment in `--to`.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use indicatif::HumanDuration;

use super::backup_source::{self, Source, is_place};
use super::cluster::{self, Access};
use super::on_node::adopted;
use super::storage::{Storage, identities};
use crate::api::backup::Description;
use crate::backup::change_log::catalog::Timeline;
use crate::backup::change_log::files::Log;
use crate::backup::change_log::now;
use crate::backup::change_log::route::{Archive, Route, Workplace};
use crate::backup::change_log::target::{self, Target};
use crate::backup::check::Identities;
use crate::backup::store::{BackupStore, Stored, is_name};
use crate::backup::{self, blocking};
use crate::linux::change_log::Place;
use crate::linux::kubelet_config::KubeletConfig;
use crate::node::STATE_DIR;
use crate::node::data::{Data, ROOM_TO_START};
use crate::settings::config::MemberConfig;

/// On a disk, where /tmp may be in memory.
pub const STAGING: &str = "/var/lib";

/// A log that ends earlier than this is not up to date.
pub const BEHIND_MILLIS: i64 = 30_000;

#[derive(clap::Args)]
pub struct To {
    /// Go on through the change log: to a time like 10m, 14:05 or 2027-01-01T14:05:00Z, to a revision, or to latest
    #[arg(long = "to", id = "to", value_name = "MOMENT", value_parser = target::target)]
    pub target: Option<Target>,
}

/// Whether a log is of the cluster of this member, or of an earlier form of it.
pub fn owned_by(config: &MemberConfig) -> impl Fn(&Timeline) -> bool {
    let known = RefCell::new(BTreeMap::new());
    move |Timeline { cluster, owner, .. }| {
        known.borrow_mut().entry(cluster.clone()).or_insert_with(|| backup::owners(cluster, config)).contains(owner)
    }
}

pub fn workplace() -> Workplace {
    let Ok((_, member)) = adopted() else { return Workplace { folder: STAGING.into(), reserve: ROOM_TO_START } };
    let (config, folder) = (&member.good.config, Path::new(STATE_DIR));
    let threshold = KubeletConfig::read().eviction_threshold(folder);
    Workplace { folder: folder.into(), reserve: backup::reserve(config, folder, Data::of(config).db_size(), threshold) }
}

/// The backups' storage. A node knows where its log is, and needs the API only for keys that it is not given.
pub async fn own_store(storage: &Storage, access: &Access) -> Result<BackupStore> {
    let (directory, s3) = match Place::read().filter(|_| !access.is_given()) {
        Some(Place { directory, s3, .. }) => (directory, s3),
        None => {
            let settings = async { backup_source::settings(&access.connect_on_node().await?).await }.await;
            let settings = settings.context("without the API, name the backups' folder or s3:// URL")?;
            (settings.directory, settings.s3)
        }
    };
    let Some(s3) = s3 else { return Ok(BackupStore::Folder(directory.into())) };
    if let Some(store) = storage.known_bucket(&s3) {
        return store;
    }
    let keys = async { backup_source::keys(&access.connect_on_node().await?, &s3).await }.await;
    let remedy = || format!("without the API, export AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY for {}", s3.url());
    BackupStore::bucket(&s3, &keys.with_context(remedy)?)
}

/// How a command reaches the past.
pub struct Finder<'a> {
    pub storage: &'a Storage,
    /// `None` where there is no cluster to ask.
    pub access: Option<&'a Access>,
    pub keys: Arc<Identities>,
    /// Whether only what is marked as this node's cluster's counts.
    pub is_own: bool,
    pub workplace: Workplace,
}

/// A store with its log.
pub struct Shelf {
    store: BackupStore,
    pub archive: Arc<Archive>,
    /// The backup that the user has named.
    named: Option<Source>,
    /// The user has named that or the store, so no other backup counts.
    is_given: bool,
}

impl<'a> Finder<'a> {
    pub fn new(identity: Option<&PathBuf>, storage: &'a Storage, access: &'a Access) -> Result<Self> {
        Ok(Self {
            storage,
            access: Some(access),
            keys: identities(identity)?.into(),
            is_own: true,
            workplace: workplace(),
        })
    }

    fn access(&self) -> Result<&Access> {
        self.access.context("name the backups' folder, their s3:// URL, or one backup's file")
    }

    /// The backup that has been named, or with a target the one that leads there.
    pub async fn fetch(&self, named: Option<&str>, target: Option<Target>) -> Result<Stored> {
        let Some(target) = target else { return self.source(named.unwrap_or_default()).await?.fetch().await };
        let mut shelf = self.shelf(named).await?;
        let is_on_nodes = matches!(shelf.store, BackupStore::Folder(_));
        if target == Target::Latest && is_on_nodes {
            self.add_other_nodes(&mut shelf).await;
        }
        let route = async |archive: Arc<Archive>| {
            let keys = self.keys.clone();
            blocking(move || archive.route(target, &keys).map(|(base, route)| (base.name.clone(), route))).await
        };
        let found = match route(shelf.archive.clone()).await {
            Err(_) if self.add_other_nodes(&mut shelf).await => route(shelf.archive.clone()).await,
            found => found,
        };
        let start = || shelf.archive.start_of_span(target).map(|(base, route)| (base.name.clone(), route));
        let (name, route) = found.or_else(|error| start().ok_or(error))?;
        let age = now() / 1_000 - crate::api::seconds(&route.moment.time).unwrap_or(0);
        if target == Target::Latest && age * 1_000 > BEHIND_MILLIS {
            let age = HumanDuration(Duration::from_secs(age.unsigned_abs()));
            let others = ". Another node's log may reach further; run `etcd-warden backup list --from` on its folder";
            eprintln!(
                "warning: the latest moment here is {age} old, and later writes are not in it{}",
                if is_on_nodes { others } else { "" }
            );
        }
        self.fetch_from(&shelf, &name, Some(route)).await
    }

    async fn source(&self, backup: &str) -> Result<Source> {
        match self.access {
            Some(access) => Source::find(backup, self.storage, access).await,
            None => self.storage.find(backup).map(|(store, name)| Source::Store(store, name)),
        }
    }

    /// `named` is a folder or a bucket's, or one backup.
    pub async fn shelf(&self, named: Option<&str>) -> Result<Shelf> {
        let is_backup = |text: &&str| {
            let name = text.rsplit('/').next().unwrap_or_default();
            !Path::new(text).is_dir() && (!text.starts_with("s3://") || is_name(name) && name.contains(".db"))
        };
        let source = match named.filter(is_backup) {
            Some(backup) => Some(self.source(backup).await?),
            None => None,
        };
        let store = match (&source, named) {
            (Some(Source::Store(store, _)), _) if self.access.is_none() || has_log(store).await => store.clone(),
            (None, Some(place)) => self.storage.store(place)?,
            (_, Some(backup)) if is_place(backup) && Place::read().is_none() => self.storage.find(backup)?.0,
            _ => own_store(self.storage, self.access()?).await?,
        };
        let is_elsewhere = named.is_none() && matches!(store, BackupStore::Folder(_)) && adopted().is_err();
        ensure!(!is_elsewhere, "the change log is kept on the nodes; run this as root on one");
        let base = match &source {
            Some(source) => Some(source.description().await?),
            None => None,
        };
        let config = adopted().ok().filter(|_| self.is_own).map(|(_, member)| member.good.config);
        let (log, listed, workplace) = (Log::beside(&store), store.clone(), self.workplace.clone());
        let archive = blocking(move || {
            let is_ours = config.as_ref().map(owned_by);
            let is_ours = |timeline: &Timeline| is_ours.as_ref().is_none_or(|is_ours| is_ours(timeline));
            let is_meant =
                |it: &Timeline| base.as_ref().is_none_or(|base| base.cluster_id == it.cluster) && is_ours(it);
            let catalog = log.catalog(is_meant)?;
            if let Some([one, other]) = catalog.rivals().filter(|_| base.is_none() && config.is_none()) {
                let place = listed.place("");
                bail!(
                    "{place} has the logs of two clusters, {one} and {other}; name a backup of the one that you mean"
                );
            }
            let marked =
                |it: &Description| Timeline { cluster: it.cluster_id.clone(), owner: it.owner.clone(), generation: 0 };
            let backups = match base {
                // Whoever names a backup may know better than its last drill.
                Some(base) => vec![Description { damaged: false, drill: None, ..base }],
                None => listed.list()?.backups.into_iter().filter(|it| is_ours(&marked(it))).collect(),
            };
            Ok(Archive { log, catalog, backups, workplace })
        });
        Ok(Shelf { store, archive: archive.await?.into(), named: source, is_given: named.is_some() })
    }

    /// Backups that stay on nodes are spread over them. Says whether there are more now.
    pub async fn add_other_nodes(&self, shelf: &mut Shelf) -> bool {
        let Some(access) = self.access.filter(|_| !shelf.is_given) else { return false };
        let reports = async { cluster::reports(&access.connect_on_node().await?).await };
        let (Archive { log, catalog, backups, workplace }, before) = (&*shelf.archive, shelf.archive.backups.len());
        let mut backups = backups.clone();
        for (_, report) in reports.await.unwrap_or_default() {
            let is_new = |it: &&Description| report.backup_owners.contains(&it.owner) && !shelf.has(&it.name);
            backups.extend(report.backups.iter().filter(is_new).cloned());
        }
        backups.sort_by(|a, b| a.taken_at.cmp(&b.taken_at));
        shelf.archive =
            Archive { log: log.clone(), catalog: catalog.clone(), backups, workplace: workplace.clone() }.into();
        shelf.archive.backups.len() > before
    }

    pub async fn fetch_from(&self, shelf: &Shelf, name: &str, route: Option<Route>) -> Result<Stored> {
        let stored = match &shelf.named {
            Some(source) => source.fetch().await?,
            None => match Source::Store(shelf.store.clone(), name.into()).fetch().await {
                Err(error) if self.access.is_some() => self.source(name).await.map_err(|_| error)?.fetch().await?,
                fetched => fetched?,
            },
        };
        Ok(Stored { route, ..stored })
    }
}

impl Shelf {
    fn has(&self, name: &str) -> bool {
        self.archive.backups.iter().any(|backup| backup.name == name)
    }
}

async fn has_log(store: &BackupStore) -> bool {
    let log = Log::beside(store);
    blocking(move || log.list()).await.is_ok_and(|files| !files.is_empty())
}

impl Source {
    async fn description(&self) -> Result<Description> {
        let (store, name) = match self {
            Self::Node { backup, .. } => return Ok(*backup.clone()),
            Self::Store(store, name) => (store.clone(), name.clone()),
        };
        blocking(move || match store.fetch(&name)? {
            Stored { description: Some(description), .. } => Ok(description),
            Stored { place, .. } => bail!(
                "{place} has no description beside it, so no change log is known to go on from it; leave out --to"
            ),
        })
        .await
    }
}
