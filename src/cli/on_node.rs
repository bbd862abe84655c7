//! Commands typed on a node. They go through the keeper, and so through the same safety rules as an order.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, bail};

use crate::node::link::{Bulletin, Link, ToKeeper};
use crate::settings::text::TextMap;
use crate::settings::validate::keyed_args;
use crate::step::{Request, Task};

/// The kubelet starts a keeper that has died again within its back-off.
const KEEPER_BACK_WITHIN: Duration = Duration::from_secs(360);
const RETRY: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  etcd-warden repair                                  put the last good manifest back, or restart a broken member
  etcd-warden repair --undo                           go back one revision, with no API
  etcd-warden repair --set quota-backend-bytes=8Gi    then the same on each other node, for NOSPACE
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
    #[command(flatten)]
    downtime: Downtime,
}

#[derive(clap::Args)]
pub struct Downtime {
    /// Go ahead with one or two members, where that stops the cluster
    #[arg(long)]
    pub allow_downtime: bool,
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
    let restart = (!flags.is_empty() || !args.defrag).then_some(Task::Repair(flags));
    let tasks = if args.forget {
        vec![Task::ForgetOverrides]
    } else if args.undo {
        vec![Task::Undo(args.revision)]
    } else {
        restart.into_iter().chain(args.defrag.then_some(Task::Defragment)).chain([Task::Disarm]).collect()
    };
    ask(tasks, args.downtime.allow_downtime).await
}

/// Unique to one command on this node.
pub fn fresh_id() -> Result<String> {
    Ok(format!("{}-{}", std::process::id(), SystemTime::UNIX_EPOCH.elapsed()?.as_nanos()))
}

pub async fn ask(tasks: Vec<Task>, allow_downtime: bool) -> Result<()> {
    for task in tasks {
        super::print(&(send(&Request { id: fresh_id()?, task, allow_downtime }).await? + "\n"))?;
    }
    Ok(())
}

/// Returns the keeper's answer. A request that it has taken up before is only followed.
pub async fn send(request: &Request) -> Result<String> {
    let (mut link, mut last) = (connect().await?, String::new());
    loop {
        match await_reply(&mut link, request, &mut last).await {
            Ok(answer) => return answer.map_err(|why| anyhow!(why)),
            Err(_) => link = reconnect().await?,
        }
    }
}

async fn connect() -> Result<Link> {
    let is_restarting = |error: &anyhow::Error| {
        error.downcast_ref().is_some_and(|error: &std::io::Error| error.kind() == std::io::ErrorKind::ConnectionRefused)
    };
    match Link::to_keeper().await {
        Err(error) if is_restarting(&error) => {
            eprintln!("waiting for the kubelet to start the keeper again");
            reconnect().await
        }
        link => link.map_err(|error| {
            anyhow!("{error:#}; run this as root on an adopted node, and check that its kubelet is running")
        }),
    }
}

/// The outer error is a lost connection, and the inner one the keeper's refusal.
async fn await_reply(link: &mut Link, request: &Request, last: &mut String) -> Result<Result<String, String>> {
    link.send(&ToKeeper::Request(request.clone())).await?;
    loop {
        let Bulletin { node, report, reply, .. } = link.receive().await?;
        if let Some(reply) = reply.filter(|reply| reply.request == request.id) {
            return Ok(reply.result.map(|done| format!("{node}: {done}")).map_err(|why| format!("{node}: {why}")));
        }
        let problem = report.problem.map(|problem| problem.message);
        if let (None, Some(problem)) = (&report.base, &problem) {
            return Ok(Err(format!("{node}: {problem}")));
        }
        let doing = report.step.map(|step| step.message).filter(|message| !message.is_empty());
        if let Some(news) = doing.or(problem).filter(|news| news != last) {
            eprintln!("{node}: {news}");
            *last = news;
        }
    }
}

async fn reconnect() -> Result<Link> {
    let wait = async {
        loop {
            tokio::time::sleep(RETRY).await;
            if let Ok(link) = Link::to_keeper().await {
                return link;
            }
        }
    };
    let link = tokio::time::timeout(KEEPER_BACK_WITHIN, wait).await.ok();
    link.context("the keeper has stopped; when the kubelet starts it again, it finishes or undoes the step")
}
