//! Commands typed on a node. They go through the keeper, and so through the same safety rules as an order.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::Signal;

use super::progress::Display;
use crate::linux::api_server::ApiServer;
use crate::linux::{self, trust};
use crate::settings::text::TextMap;
use crate::settings::validate::keyed_args;
use crate::wire::journal::{Journal, Member};
use crate::wire::messages::{Command, Request};

/// An API server may take a minute to stop, and the kubelet as long as for the keeper to start it again.
const API_SERVER_BACK_WITHIN: Duration = Duration::from_secs(420);
const RETRY: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  etcd-warden repair                                  put the last good manifest back, or restart a broken member
  etcd-warden repair --undo                           go back one revision, with no API
  etcd-warden repair --set quota-backend-bytes=8Gi    then the same on each other node, for NOSPACE
  etcd-warden repair --adopt                          after the member was moved by hand
  etcd-warden repair --defrag")]
pub struct RepairArgs {
    /// Run with this flag until the spec has it too
    #[arg(long, value_name = "FLAG=VALUE", value_parser = assignment, allow_hyphen_values = true)]
    set: Vec<(String, String)>,
    /// Defragment the database. Under NOSPACE its history is compacted first
    #[arg(long)]
    defrag: bool,
    /// Go back to the manifest from before the last revision, which then counts as failed
    #[arg(long, conflicts_with_all = ["set", "defrag", "forget"])]
    undo: bool,
    /// With --undo: go back from this revision, though it is not the last
    #[arg(long, value_name = "N", requires = "undo")]
    revision: Option<i64>,
    /// Forget what --set has set, so that the spec applies again
    #[arg(long, conflicts_with_all = ["set", "defrag"])]
    forget: bool,
    /// Take a member that was moved by hand, to another address or data directory, as it now is
    #[arg(long, conflicts_with_all = ["set", "defrag", "undo", "forget"])]
    adopt: bool,
    #[command(flatten)]
    consent: Consent,
}

/// What the user takes on, in place of a check.
#[derive(clap::Args, Default)]
pub struct Consent {
    /// Go ahead with one or two members, where that stops the cluster
    #[arg(long)]
    pub allow_downtime: bool,
    #[command(flatten)]
    pub peers: Peers,
}

#[derive(clap::Args, Default)]
pub struct Peers {
    /// Members that nobody is stopping, though their keepers cannot be asked
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    idle: Vec<String>,
}

impl Consent {
    /// Through the API, the spec gives consent.
    pub fn check_unused(&self) -> Result<()> {
        let remedy = "--allow-downtime and --idle are for --local; through the API, set rollout.allowDowntime";
        ensure!(!self.allow_downtime && self.peers.idle.is_empty(), remedy);
        Ok(())
    }
}

/// This node's journal, and the member in it.
pub fn adopted() -> Result<(Journal, Member)> {
    let journal = linux::stored_journal().map_err(|why| anyhow::anyhow!(why))?;
    let member =
        journal.member.clone().context("run this as root on a control-plane node that etcd-warden has adopted")?;
    Ok((journal, member))
}

fn assignment(text: &str) -> Result<(String, String), String> {
    let (flag, value) = text.split_once('=').ok_or("write FLAG=VALUE, as in quota-backend-bytes=8Gi")?;
    Ok((flag.to_owned(), value.to_owned()))
}

pub async fn repair(args: RepairArgs) -> Result<()> {
    let typed: TextMap = args.set.iter().map(|(flag, value)| (flag.clone(), value.as_str().into())).collect();
    if typed.len() < args.set.len() {
        bail!("--set names a flag twice; keep one");
    }
    let flags = keyed_args("--set ", &typed)?;
    if flags.is_empty() && !(args.defrag || args.undo || args.forget || args.adopt) {
        return restart_for_ca(&args.consent).await;
    }

    let commands = if args.forget {
        vec![Command::ForgetOverrides]
    } else if args.adopt {
        vec![Command::Adopt]
    } else if args.undo {
        vec![Command::Undo(args.revision)]
    } else {
        crate::keeper::command::repair(flags, args.defrag)
    };
    ask(commands, &args.consent).await
}

/// Plain `repair`, which also restarts whatever has an old CA.
pub async fn restart_for_ca(consent: &Consent) -> Result<()> {
    ask(crate::keeper::command::repair(Default::default(), false), consent).await?;
    renew_api_servers_ca(consent.allow_downtime).await
}

/// Restarts an API server that still has an old CA for etcd.
async fn renew_api_servers_ca(allow_downtime: bool) -> Result<()> {
    let Some(member) = linux::stored_journal().ok().and_then(|journal| journal.member) else { return Ok(()) };
    let is_old = trust::old_cas(&member.good.config, false).iter().any(|old| !old.is_etcd && old.fault().is_none());
    let Some(old) = ApiServer::find().filter(|_| is_old) else { return Ok(()) };
    let is_ready = old.readiness().await != Some(false);
    ensure!(
        allow_downtime || !is_ready || member.other_voters().next().is_some(),
        "the API server needs a restart for etcd's new CA, and may be the only one; pass --allow-downtime"
    );
    eprintln!("restarting the API server, which has etcd's old CA");
    old.pid().signal(if is_ready { Signal::TERM } else { Signal::KILL });
    let restarted = async {
        loop {
            tokio::time::sleep(RETRY).await;
            if let Some(new) = ApiServer::find().filter(|new| new.pid() != old.pid())
                && new.readiness().await != Some(false)
            {
                return;
            }
        }
    };
    let late = "the API server is not ready again; read its log, and check the kubelet";
    tokio::time::timeout(API_SERVER_BACK_WITHIN, restarted).await.ok().context(late)?;
    super::print("the API server is back, with the new CA\n")
}

/// Unique to one command on this node.
pub fn fresh_id() -> Result<String> {
    Ok(format!("{}-{}", std::process::id(), SystemTime::UNIX_EPOCH.elapsed()?.as_nanos()))
}

pub async fn ask(commands: Vec<Command>, consent: &Consent) -> Result<()> {
    for command in commands {
        let request = Request {
            id: fresh_id()?,
            command,
            allow_downtime: consent.allow_downtime,
            idle: consent.peers.idle.clone(),
        };
        super::print(&(send(&request).await? + "\n"))?;
    }
    Ok(())
}

pub async fn send(request: &Request) -> Result<String> {
    let display = Display::new();
    linux::terminal::send(request, |line| display.say(line)).await
}
