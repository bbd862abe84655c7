//! Commands typed on a node. They go through the keeper, and so through the same safety rules as an order.

use std::io::ErrorKind;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::process::Signal;

use super::progress::Display;
use crate::api::advice;
use crate::keeper::api_server::ApiServer;
use crate::keeper::{self, stand_in, trust};
use crate::node::link::Link;
use crate::settings::text::TextMap;
use crate::settings::validate::keyed_args;
use crate::wire::messages::{Command, KeeperStatus, Request, ToKeeper};

/// The kubelet starts a keeper that has died again within its back-off.
const KEEPER_BACK_WITHIN: Duration = Duration::from_secs(360);
/// The first two back-offs of the kubelet. After that, a command does not wait for it.
const KEEPER_DUE_WITHIN: Duration = Duration::from_secs(30);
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
    let is_plain = flags.is_empty() && !(args.defrag || args.undo || args.forget || args.adopt);
    let restart = (!flags.is_empty() || !args.defrag).then_some(Command::Repair(flags));
    let commands = if args.forget {
        vec![Command::ForgetOverrides]
    } else if args.adopt {
        vec![Command::Adopt]
    } else if args.undo {
        vec![Command::Undo(args.revision)]
    } else {
        restart.into_iter().chain(args.defrag.then_some(Command::Defragment)).chain([Command::Disarm]).collect()
    };
    ask(commands, &args.consent).await?;
    if is_plain { renew_api_servers_ca(args.consent.allow_downtime).await } else { Ok(()) }
}

/// Restarts an API server that still has an old CA for etcd.
async fn renew_api_servers_ca(allow_downtime: bool) -> Result<()> {
    let Some(member) = keeper::stored_journal().ok().and_then(|journal| journal.member) else { return Ok(()) };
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

/// Returns the keeper's answer. A request that it has taken up before is only followed.
pub async fn send(request: &Request) -> Result<String> {
    let (mut link, display) = (connect().await?, Display::new());
    loop {
        match await_reply(&mut link, request, &display).await {
            Ok(answer) => return answer.map_err(|why| anyhow!(why)),
            Err(_) if stand_in::is_keeper_installed() => {
                let stopped = "the keeper has stopped; run this again, which finishes or undoes the step";
                link = await_keeper(KEEPER_BACK_WITHIN).await.context(stopped)?;
            }
            Err(_) => link = connect().await?,
        }
    }
}

async fn connect() -> Result<Link> {
    let is_absent = |error: &std::io::Error| matches!(error.kind(), ErrorKind::ConnectionRefused | ErrorKind::NotFound);
    match Link::to_keeper().await {
        Err(error) if error.downcast_ref().is_some_and(is_absent) && rustix::process::geteuid().is_root() => {}
        link => return link.map_err(|error| anyhow!("{error:#}; run this as root on a control-plane node")),
    }
    if stand_in::is_keeper_installed() {
        eprintln!("waiting for the kubelet to start the keeper again");
        if let Some(link) = await_keeper(KEEPER_DUE_WITHIN).await {
            return Ok(link);
        }
    }
    let mut keeper = stand_in::start()?;
    eprintln!("no keeper runs here, so one stands in until this is done; its log is {}", stand_in::LOG);
    loop {
        let has_exited = keeper.try_wait()?.is_some();
        if let Some(link) = await_keeper(4 * RETRY).await {
            return Ok(link);
        }
        let log = std::fs::read_to_string(stand_in::LOG).unwrap_or_default();
        ensure!(!has_exited, "{}", log.lines().last().unwrap_or("it has exited").trim_start_matches("error: "));
    }
}

/// The outer error is a lost connection, and the inner one the keeper's refusal.
async fn await_reply(link: &mut Link, request: &Request, display: &Display) -> Result<Result<String, String>> {
    let mut waiting = (String::new(), Instant::now());
    link.send(&ToKeeper::Request(request.clone())).await?;
    loop {
        let KeeperStatus { node, report, reply, .. } = link.receive().await?;
        if let Some(reply) = reply.filter(|reply| reply.request == request.id) {
            return Ok(reply.result.map(|done| format!("{node}: {done}")).map_err(|why| format!("{node}: {why}")));
        }
        let problem = report.problem.map(|problem| problem.message);
        if let (None, Some(problem)) = (&report.base, &problem) {
            return Ok(Err(format!("{node}: {problem}")));
        }
        let doing = report.step.map(|step| step.message).filter(|message| !message.is_empty());
        if let Some(news) = doing.or(problem) {
            if news != waiting.0 {
                waiting = (news, Instant::now());
            }
            display.say(&format!("{node}: {}", advice::after(&waiting.0, waiting.1.elapsed().as_secs().cast_signed())));
        }
    }
}

async fn await_keeper(limit: Duration) -> Option<Link> {
    let wait = async {
        loop {
            tokio::time::sleep(RETRY).await;
            if let Ok(link) = Link::to_keeper().await {
                return link;
            }
        }
    };
    tokio::time::timeout(limit, wait).await.ok()
}
