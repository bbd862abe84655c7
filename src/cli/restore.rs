//! `restore` and `recover`. They check and ask; the keeper does the work, and finishes it whatever becomes of them.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::cluster::Access;
use super::on_node::{fresh_id, send};
use super::past::{Finder, To};
use super::progress::Display;
use super::storage::{Storage, identities};
use super::{api_check, confirm};
use crate::api::report::Health;
use crate::backup::change_log::route::Workplace;
use crate::backup::change_log::target::Target;
use crate::backup::check::{self, Facts, Verified};
use crate::backup::contents::Contents;
use crate::backup::{self, Draft, blocking};
use crate::linux::stored_journal;
use crate::node::data::{Data, ROOM_TO_START};
use crate::node::disk;
use crate::node::link::Link;
use crate::settings::version::{Version, check_reference};
use crate::wire::journal::{Journal, Member};
use crate::wire::messages::{Command, KeeperStatus, Request};
use crate::wire::rebuild::{Asker, NewCluster, Snapshot};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  etcd-warden restore /var/lib/etcd-warden/backups/etcd-20270101T000000Z-cp2-5d41a2.db.zst
  etcd-warden restore s3://backups/prod/etcd-20270101T000000Z-cp2-5d41a2.db.zst.age --identity key.txt --yes
  etcd-warden restore --to 10m")]
pub struct RestoreArgs {
    /// A backup's file or s3:// URL, or a file from `etcdctl snapshot save`. With --to it may be left out, or be the
    /// backups' folder
    #[arg(required_unless_present = "to")]
    snapshot: Option<String>,
    #[command(flatten)]
    to: To,
    /// The age key of an encrypted backup
    #[arg(short, long, value_name = "FILE")]
    identity: Option<PathBuf>,
    /// Run this etcd image, as when going back to before an upgrade
    #[arg(long, value_name = "REF", value_parser = |image: &str| Version::of_image(image).map(|_| image.to_owned()))]
    image: Option<String>,
    /// Take a snapshot of some other cluster, as onto rebuilt machines
    #[arg(long)]
    allow_foreign: bool,
    #[command(flatten)]
    common: RecoverArgs,
    #[command(flatten)]
    storage: Storage,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  etcd-warden recover --gone cp2,cp3")]
pub struct RecoverArgs {
    /// Members that do not answer, and that you know to be stopped or off
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    gone: Vec<String>,
    /// An etcd image whose tools to use, where the member's own are missing or too old
    #[arg(long, value_name = "REF", value_parser = |image: &str| check_reference(image).map(|()| image.to_owned()))]
    tools_image: Option<String>,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

fn own_member(journal: &Journal) -> Result<&Member> {
    let remedy = "this node has not been adopted; run this as root on one that has";
    journal.member.as_ref().filter(|_| !journal.released).context(remedy)
}

impl RecoverArgs {
    fn new_cluster(&self) -> Result<NewCluster> {
        let token = format!("warden-{}", fresh_id()?);
        Ok(NewCluster {
            token,
            gone: self.gone.clone(),
            tools_image: self.tools_image.clone(),
            ..NewCluster::default()
        })
    }
}

pub async fn recover(args: RecoverArgs) -> Result<()> {
    let journal = stored_journal().map_err(|why| anyhow!(why))?;
    own_member(&journal)?;
    create_cluster(&journal, args.new_cluster()?, args.yes).await
}

pub async fn restore(args: RestoreArgs, access: &Access) -> Result<()> {
    let journal = stored_journal().map_err(|why| anyhow!(why))?;
    let member = own_member(&journal)?;
    let mut new_cluster = NewCluster { image: args.image.clone(), ..args.common.new_cluster()? };
    let (data, keys) = (Data::of(&member.good.config), Arc::new(identities(args.identity.as_ref())?));
    // On a day like this, the margin for the kubelet must not stand in the way.
    let workplace = Workplace { folder: data.dir.clone(), reserve: ROOM_TO_START };
    let access = args.to.target.map(|_| access);
    let finder = Finder { storage: &args.storage, access, keys: keys.clone(), is_own: !args.allow_foreign, workplace };
    let stored = finder.fetch(args.snapshot.as_deref(), args.to.target).await?;
    let place = stored.place.clone();
    let copy = data.dir.join(Data::snapshot_file(&new_cluster.token));
    if journal.rebuild().is_none() {
        data.clear_work();
    }

    eprintln!("verifying {place}");
    let staged = copy.clone();
    let verified = blocking(move || {
        // The tools make a second copy.
        let place = stored.place.clone();
        let mut draft = Draft::create(&staged, stored.snapshot_size().saturating_mul(2), ROOM_TO_START)?;
        let display = Display::new();
        let verified = check::verify(stored, &keys, &mut draft, &|progress| display.bytes(progress))?;
        verified.opened()?;
        draft.finish()?;
        let contents = Contents::read(&std::fs::File::open(staged)?, &|| {}).context(place)?;
        Ok((verified, contents))
    });
    let outcome = async {
        let (verified, contents) = verified.await?;
        new_cluster.snapshot = Some(judge(&journal, member, &verified, args.allow_foreign)?);
        eprintln!("{}", verified.describe(&place));
        if let (Some(moment), Some(Target::Time(_) | Target::Latest)) = (&verified.moment, args.to.target) {
            eprintln!("If you have to run this again, pass --to {}, which stays the same moment.", moment.revision);
        }
        if !contents.encrypted_with.is_empty() && api_check::lacks_encryption() {
            eprintln!(
                "WARNING: the snapshot holds values that an API server has encrypted, and this node's has no --encryption-provider-config. Give it that file first."
            );
        }
        create_cluster(&stored_journal().map_err(|why| anyhow!(why))?, new_cluster.clone(), args.common.yes).await
    };
    let outcome = outcome.await;
    let is_in_use =
        stored_journal().ok().is_none_or(|now| now.rebuild().is_some_and(|it| it.new_cluster() == Some(&new_cluster)));
    if !is_in_use {
        let _ = disk::remove(&copy).map(|()| std::fs::remove_dir(data.work("")));
    }
    outcome
}

/// A description says whose a backup is. A plain snapshot has only its members' addresses to show.
fn judge(journal: &Journal, member: &Member, verified: &Verified, allow_foreign: bool) -> Result<Snapshot> {
    let Facts { peer_urls, minor, sha256, .. } = verified.opened()?;
    let (config, record) = (&member.good.config, journal.restoration.clone().unwrap_or_default());
    let lineage: Vec<_> = member.identity.iter().map(|it| &it.cluster).chain(&record.lineage.replaces).collect();
    let known_urls = member.roster.iter().chain(&record.former).flat_map(|peer| &peer.peer_urls).map(String::as_str);
    let known_urls: BTreeSet<_> = known_urls.chain(config.identity().peer_urls.split(',')).collect();
    let description = verified.description.as_ref();
    let doubt = match description.filter(|_| !lineage.is_empty()) {
        Some(it) if !lineage.contains(&&it.cluster_id) => {
            Some(format!("it is of the cluster {}, which this node was never in", it.cluster_id))
        }
        Some(it) if !backup::owners(&it.cluster_id, config).contains(&it.owner) => {
            Some("its cluster had another CA".into())
        }
        Some(_) => None,
        None => peer_urls
            .iter()
            .all(|url| !known_urls.contains(url.as_str()))
            .then(|| format!("its members were at {peer_urls:?}")),
    };
    if let Some(doubt) = doubt.as_ref().filter(|_| !allow_foreign) {
        bail!("this snapshot is not of this cluster: {doubt}. Choose another, or pass --allow-foreign");
    }
    Ok(Snapshot {
        sha256: sha256.clone(),
        revision: verified.revision(),
        minor: *minor,
        cluster: description.filter(|_| doubt.is_none()).map(|it| it.cluster_id.clone()),
    })
}

async fn create_cluster(journal: &Journal, new_cluster: NewCluster, is_confirmed: bool) -> Result<()> {
    let request = |id: String, command: Command| Request { id, command, allow_downtime: true, idle: Vec::new() };
    let source = |new_cluster: &NewCluster| new_cluster.snapshot.as_ref().map(|snapshot| snapshot.sha256.clone());
    let is_same = |it: &&NewCluster| {
        (source(it), &it.image, &it.tools_image) == (source(&new_cluster), &new_cluster.image, &new_cluster.tools_image)
    };
    let running = journal.rebuild().and_then(|it| Some((&it.asker, it.new_cluster().filter(is_same)?)));
    let request = match running {
        Some((Asker::Command(id), earlier)) => {
            eprintln!("carrying on with what was begun");
            request(id.clone(), Command::Create(Box::new(earlier.clone())))
        }
        Some(_) | None => {
            let was_done = journal.restoration.as_ref().is_some_and(|record| record.source == source(&new_cluster));
            if was_done && is_serving().await {
                let again = "to do it again, first run `etcd-warden member stop --for-restore` on each node";
                let seen = api_check::check().await?;
                return super::print(&format!("this has been done already, and the member serves; {again}\n{seen}\n"));
            }
            eprintln!("{}", send(&request(fresh_id()?, Command::Rehearse(Box::new(new_cluster.clone())))).await?);
            ensure!(is_confirmed || confirm()?, "nothing was changed; answer yes, or pass --yes");
            request(fresh_id()?, Command::Create(Box::new(new_cluster)))
        }
    };
    let done = send(&request).await?;
    super::print(&format!("{done}\n{}\n", api_check::check().await?))
}

async fn is_serving() -> bool {
    let report = async { anyhow::Ok(Link::to_keeper().await?.receive::<KeeperStatus>().await?.report) };
    report.await.is_ok_and(|report| report.health == Some(Health::Healthy))
}
