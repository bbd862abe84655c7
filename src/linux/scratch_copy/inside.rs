//! Inside a copy's containers. Each leaves the network, runs its program, and stops that when the copy ends.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader};
use std::net::Ipv4Addr;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream, UnixListener};

use super::folders::{DATA_ROOT, Folders, Mark, Order, Unfit};
use super::programs::{API_PORT, ETCD_PORT, ETCD_SOCKET, MANIFEST_MOUNT, Part, SNAPSHOT};
use super::{LOOK_EVERY, isolation, room};
use crate::backup::check_room;
use crate::linux::etcd_log;
use crate::node::disk;

const LOOK_AT_ROOM_EVERY: Duration = Duration::from_secs(1);
/// Go prints every stack after a panic.
const LAST_LINES: usize = 2_000;

pub async fn run(id: &str, part: Part) {
    let folders = &Folders::of(id);
    let ended = async {
        loop {
            folders.check()?;
            tokio::time::sleep(LOOK_EVERY).await;
        }
    };
    let outcome: Result<()> = tokio::select! {
        biased;
        outcome = ended => outcome,
        outcome = work(folders, part) => outcome,
    };
    outcome.inspect_err(|error| folders.end(error)).unwrap_or_default();
    if part == Part::Tools {
        folders.remove_data();
        until(|| folders.is_over()).await;
        folders.remove(MANIFEST_MOUNT.as_ref());
    }
}

async fn until(holds: impl Fn() -> bool) {
    while !holds() {
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

/// Ends only with a failure.
async fn work(folders: &Folders, part: Part) -> Result<()> {
    ensure!(!folders.has(Mark::Began(part)), "a container of the scratch copy was killed");
    let order = &folders.order().context("the scratch copy has been closed")?;
    let door = match part {
        Part::Api => Some(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?),
        Part::Tools | Part::Etcd => None,
    };
    isolation::enter()?;
    super::step_back();
    folders.mark(Mark::Began(part))?;
    let after = async |mark: Mark| {
        until(|| folders.has(mark)).await;
        Program::start(folders, order, part)?.end().await
    };
    let serve = async |mark: Mark| after(mark).await.and(Err(anyhow!("a program of the scratch copy was stopped")));
    match (part, door) {
        (_, Some(door)) => {
            folders.set_port(door.local_addr()?.port())?;
            tokio::try_join!(serve(Mark::Serving), relay(async || Ok(door.accept().await?.0), API_PORT))
                .map(|((), ())| ())
        }
        (Part::Etcd, _) => {
            let door = UnixListener::bind(folders.run.join(ETCD_SOCKET))?;
            tokio::try_join!(serve(Mark::Restored), relay(async || Ok(door.accept().await?.0), ETCD_PORT)).map(drop)
        }
        _ => {
            let restore = async {
                after(Mark::Filled).await?;
                disk::remove(&folders.data.join(SNAPSHOT))?;
                folders.mark(Mark::Restored)
            };
            tokio::try_join!(restore, watch_room(order)).map(drop)
        }
    }
}

/// The node's own work comes first.
async fn watch_room(order: &Order) -> Result<()> {
    loop {
        check_room(DATA_ROOT.as_ref(), order.reserve)?;
        room::check_memory(0)?;
        tokio::time::sleep(LOOK_AT_ROOM_EVERY).await;
    }
}

/// From outside to a port in this container's network, and never the other way.
async fn relay<S: AsyncRead + AsyncWrite + Unpin + Send + 'static>(
    accept: impl AsyncFn() -> std::io::Result<S>,
    port: u16,
) -> Result<()> {
    loop {
        let Ok(mut outer) = accept().await else {
            tokio::time::sleep(LOOK_EVERY).await;
            continue;
        };
        tokio::spawn(async move {
            let mut inner = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
            inner.set_nodelay(true)?;
            tokio::io::copy_bidirectional_with_sizes(&mut outer, &mut inner, 1 << 16, 1 << 16).await
        });
    }
}

struct Program {
    name: String,
    child: Child,
}

impl Program {
    /// Under another name, so that nothing on the node takes it for the control plane's own.
    fn start(folders: &Folders, order: &Order, part: Part) -> Result<Self> {
        let commands = order.commands.get(&part).into_iter().flatten();
        let (program, command) = (commands
            .clone()
            .find_map(|command| Some((disk::find_program(&command[0])?, command))))
        .with_context(|| format!("the image has no {}", commands.map(|it| &*it[0]).collect::<Vec<_>>().join(" or ")))?;
        let name = format!("scratch-{part:?}").to_lowercase();
        let link = folders.run.join(&name);
        std::os::unix::fs::symlink(program, &link)?;
        let mut process = Command::new(link);
        process.arg0(name).args(&command[1..]).env("ETCDCTL_API", "3").stdout(Stdio::null()).stderr(Stdio::piped());
        let name = Path::new(&command[0]).file_name().unwrap_or_default().display().to_string();
        Ok(Self { name, child: process.spawn()? })
    }

    async fn end(mut self) -> Result<()> {
        let log = self.child.stderr.take().context("the program has no log")?;
        let last_lines = tokio::task::spawn_blocking(move || {
            let mut lines = VecDeque::new();
            for line in BufReader::new(log).split(b'\n').map_while(Result::ok) {
                lines.push_back(String::from_utf8_lossy(&line).chars().take(2_000).collect::<String>());
                lines.drain(..lines.len().saturating_sub(LAST_LINES));
            }
            lines
        });
        let lines = last_lines.await?;
        match self.child.wait()?.code() {
            Some(0) => Ok(()),
            code => Err(failure(&self.name, code, &Vec::from(lines))),
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.child.kill();
    }
}

/// A program that exits by itself blames the data, unless it names a lack of the node or of the image.
fn failure(program: &str, code: Option<i32>, lines: &[String]) -> anyhow::Error {
    const NOT_THE_DATA: [&str; 14] = [
        "no space left",
        "quota exceeded",
        "input/output error",
        "read-only file system",
        "cannot allocate memory",
        "out of memory",
        "too many open files",
        "unknown command",
        "unknown flag",
        "flag provided",
        // An API server that is starved gives up on its start.
        "deadline exceeded",
        "timed out",
        "PostStartHook",
        "allocation check",
    ];
    let lines = || lines.iter().map(String::as_str);
    let fatal = etcd_log::last_error(lines()).filter(|(gravity, _)| *gravity == etcd_log::FATAL).map(|(_, line)| line);
    let is_klogs = |line: &&str| line.starts_with('F') && line.get(1..5).is_some_and(|day| day.parse::<u16>().is_ok());
    let last = || lines().find(|line| line.starts_with("Error: ") || is_klogs(line)).or(lines().next_back());
    let line = fatal.as_deref().or_else(last).unwrap_or("it printed nothing");
    match code {
        None => anyhow!("the copy's {program} was killed; check the node's memory"),
        Some(_) if NOT_THE_DATA.iter().any(|words| line.contains(words)) => {
            anyhow!("the copy's {program} failed: {line:.300}")
        }
        Some(_) => Unfit(format!("{program} exits on it ({line:.300})")).into(),
    }
}

#[test]
fn only_an_exit_on_the_data_is_a_verdict() {
    let is_verdict = |code, line: &str| failure("etcd", code, &[line.into(), "goroutine 1".into()]).is::<Unfit>();
    assert!(is_verdict(Some(2), "panic: page 7 already freed"));
    assert!(!is_verdict(None, "panic: page 7 already freed"));
    assert!(!is_verdict(Some(1), "Error: write db: no space left on device"));
    assert!(!is_verdict(Some(255), r#"F0102 06:00:00.0 1 hooks.go:204] PostStartHook "rbac/bootstrap-roles" failed"#));
}
