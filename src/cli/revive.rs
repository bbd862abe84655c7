//! `revive`: checks all that it is given, shows its plan, and asks.

use std::fs::File;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};

use super::confirm;
use super::past::{self, Finder, STAGING, To};
use super::progress::Display;
use super::storage::{Storage, identities};
use crate::backup::check::{self, Verified};
use crate::backup::contents::Contents;
use crate::backup::kit::{Kit, KitFile};
use crate::backup::{blocking, check_room};
use crate::node::data::ROOM_TO_START;
use crate::revive::plan::{Past, Plan};
use crate::revive::progress::{Progress, Stage};
use crate::revive::supplies::{self, Given};
use crate::revive::{self, machine};
use crate::settings::version::{Version, check_reference};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  etcd-warden revive s3://backups/prod/etcd-20270101T000000Z-cp2-5d41a2.db.zst.age --identity key.txt
  etcd-warden revive s3://backups/prod --to latest --identity key.txt
  etcd-warden revive snapshot.db --pki ./pki --encryption-config encryption.yaml")]
pub struct Args {
    /// A backup's file or s3:// URL, or a file from `etcdctl snapshot save`. With --to it may be the backups' folder
    backup: String,
    #[command(flatten)]
    to: To,
    /// The age key of an encrypted backup
    #[arg(short, long, value_name = "FILE")]
    identity: Option<PathBuf>,
    /// For a backup without a kit: a copy of a lost node's /etc/kubernetes/pki
    #[arg(long, value_name = "DIR")]
    pki: Option<PathBuf>,
    /// The API server's file for encryption at rest, where the kit or --pki lacks it
    #[arg(long, value_name = "FILE")]
    encryption_config: Option<PathBuf>,
    /// kubeadm's configuration, in place of the one in the backup
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The name of the new Node. The default is the host name
    #[arg(long)]
    name: Option<String>,
    /// The address of the new node. The default is that of its default route
    #[arg(long, value_name = "IP")]
    address: Option<IpAddr>,
    /// The container runtime's socket, unless it is the only one in a usual place
    #[arg(long, value_name = "PATH")]
    cri_socket: Option<String>,
    /// Run this etcd image, in place of the one that the members ran
    #[arg(long, value_name = "REF", value_parser = |image: &str| Version::of_image(image).map(|_| image.to_owned()))]
    image: Option<String>,
    /// An etcd image whose tools to use, where that image's own are missing or too old
    #[arg(long, value_name = "REF", value_parser = |image: &str| check_reference(image).map(|()| image.to_owned()))]
    tools_image: Option<String>,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    storage: Storage,
}

pub async fn run(args: Args) -> Result<()> {
    ensure!(rustix::process::geteuid().is_root(), "run this as root, on the new machine");
    let signs = machine::signs_of_a_cluster();
    let earlier = Progress::load()?.filter(|it| it.fits(&signs));
    if earlier.is_none() {
        machine::refuse_cluster(&signs)?;
    }
    let lock = File::create("/run/etcd-warden-revive.lock")?;
    lock.try_lock().ok().context("another `revive` is running on this machine; wait for it")?;

    let (place, snapshot, verified, contents) = fetch(&args).await?;
    let facts = verified.opened()?;
    let kit = verified.kit.as_deref().map(Kit::unpack).transpose().context("the backup's kit cannot be read")?;
    let given = Given {
        pki: args.pki.as_deref(),
        encryption: args.encryption_config.as_deref(),
        config: args.config.as_deref(),
    };
    let supplies = supplies::gather(kit, &contents, &given, &KitFile::read)?;
    let past = Past::of(&contents, facts, verified.description.as_ref(), &supplies.kit);
    let machine = match &earlier {
        Some(earlier) => carry_on(earlier, &args, &facts.sha256).map(|()| earlier.machine.clone())?,
        None => {
            let is_ipv6 = past.peers.first().is_some_and(|peer| peer.host.contains(':'));
            machine::identify(args.name, args.address, args.cri_socket, is_ipv6)?
        }
    };
    let image = args.image.or(earlier.as_ref().and_then(|earlier| earlier.image.clone()));
    let mut plan =
        Plan { tools_image: args.tools_image, ..Plan::new(supplies, &contents, past, machine, image.clone())? };
    eprintln!("{}", verified.describe(&place));
    let mut progress = match earlier {
        Some(earlier) => {
            machine::check_keys(&plan)?;
            if earlier.stage < Stage::Finished {
                machine::check_old_is_gone(&plan, earlier.stage == Stage::Restored).await?;
            }
            eprintln!("carrying on with what was begun");
            earlier
        }
        None => {
            plan.kept = machine::check(&plan, snapshot.metadata()?.len())?;
            machine::check_old_is_gone(&plan, false).await?;
            eprintln!("{}", plan.describe());
            ensure!(args.yes || confirm()?, "nothing was changed; answer yes, or pass --yes");
            // A time like 10m means another moment when it is typed again.
            let to = verified.moment.as_ref().map(|moment| format!(" --to {}", moment.revision)).unwrap_or_default();
            Progress::new(&format!("{place}{to}"), &facts.sha256, &plan)
        }
    };
    progress.image = image;
    plan.kept.clone_from(&progress.kept);
    let done = revive::carry_out(&plan, snapshot, progress, &super::print).await;
    let to = verified.moment.as_ref().map(|it| format!(" on {place} with --to {}", it.revision)).unwrap_or_default();
    done.map_err(|error| anyhow!("{error:#}. Then run the same command again{to}, and it carries on"))
}

/// The snapshot's file has no name, so no refusal or kill leaves it behind.
async fn fetch(args: &Args) -> Result<(String, File, Verified, Contents)> {
    let (keys, workplace) = (Arc::new(identities(args.identity.as_ref())?), past::workplace());
    let finder = Finder { storage: &args.storage, access: None, keys: keys.clone(), is_own: false, workplace };
    let stored = finder.fetch(Some(&args.backup), args.to.target).await?;
    eprintln!("verifying {}", stored.place);
    blocking(move || {
        let (place, display) = (stored.place.clone(), Display::new());
        check_room(Path::new(STAGING), stored.snapshot_size() + ROOM_TO_START)?;
        let mut snapshot = tempfile::tempfile_in(STAGING)?;
        let verified = check::verify(stored, &keys, &mut snapshot, &|progress| display.bytes(progress))?;
        verified.opened()?;
        let contents = Contents::read(&snapshot, &|| {}).with_context(|| place.clone())?;
        ensure!(contents.has_cluster, "{place} holds no Kubernetes cluster; use another backup");
        Ok((place, snapshot, verified, contents))
    })
    .await
}

fn carry_on(earlier: &Progress, args: &Args, snapshot: &str) -> Result<()> {
    let Progress { backup, machine, .. } = earlier;
    let is_same = earlier.snapshot == snapshot
        && args.name.as_ref().is_none_or(|name| *name == machine.name.0)
        && args.cri_socket.as_ref().is_none_or(|socket| machine.cri_socket.ends_with(socket))
        && args.address.is_none_or(|address| address == machine.address);
    ensure!(
        is_same,
        "this machine already holds a cluster: {backup} was revived here, as {} at {} with {}. Use those to carry on. To start anew, \
         copy away what you need, run `kubeadm reset`, and remove revive.json and journal.json from {}",
        machine.name,
        machine.address,
        machine.cri_socket,
        crate::node::STATE_DIR
    );
    Ok(())
}
