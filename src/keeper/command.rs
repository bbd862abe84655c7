//! A command typed on a node: it finds the keeper or has one stand in, and follows its request to the reply.

use std::rc::Rc;

use anyhow::{Result, anyhow, bail, ensure};

use crate::api::advice;
use crate::ids::Millis;
use crate::settings::flags::Flags;
use crate::wire::messages::{Command, KeeperStatus, Request, ToKeeper};

/// The kubelet starts a keeper that has died again within its back-off.
const KEEPER_BACK_WITHIN: Millis = 360_000;
/// The first two back-offs of the kubelet. After that, a command does not wait for it.
const KEEPER_DUE_WITHIN: Millis = 30_000;
const RETRY: Millis = 250;

pub trait Terminal {
    fn now(&self) -> Millis;
    async fn sleep(&mut self, time: Millis);
    /// `false` if no keeper listens. The socket's file may have outlived it.
    async fn connect(&mut self) -> Result<bool>;
    async fn send(&mut self, message: ToKeeper) -> Result<()>;
    async fn receive(&mut self) -> Result<Rc<KeeperStatus>>;
    /// Whether the kubelet is meant to run a keeper.
    fn is_keeper_installed(&self) -> bool;
    fn start_stand_in(&mut self) -> Result<()>;
    /// Its last words, once it has exited.
    fn stand_in_exit(&mut self) -> Option<String>;
    fn say(&mut self, line: &str);
}

/// What `repair` asks for, in turn.
pub fn repair(flags: Flags, defragments: bool) -> Vec<Command> {
    let restart = (!flags.is_empty() || !defragments).then_some(Command::Repair(flags));
    restart.into_iter().chain(defragments.then_some(Command::Defragment)).chain([Command::Disarm]).collect()
}

/// Returns the keeper's answer. A request that it has taken up before is only followed.
pub async fn send(terminal: &mut impl Terminal, request: &Request) -> Result<String> {
    connect(terminal).await?;
    loop {
        match await_reply(terminal, request).await {
            Ok(answer) => return answer.map_err(|why| anyhow!(why)),
            Err(_) if terminal.is_keeper_installed() => ensure!(
                await_keeper(terminal, KEEPER_BACK_WITHIN).await,
                "the keeper has stopped; run this again, which finishes or undoes the step"
            ),
            Err(_) => connect(terminal).await?,
        }
    }
}

async fn connect(terminal: &mut impl Terminal) -> Result<()> {
    if terminal.connect().await? {
        return Ok(());
    }
    if terminal.is_keeper_installed() {
        terminal.say("waiting for the kubelet to start the keeper again");
        if await_keeper(terminal, KEEPER_DUE_WITHIN).await {
            return Ok(());
        }
    }
    terminal.start_stand_in()?;
    loop {
        let exit = terminal.stand_in_exit();
        if await_keeper(terminal, 4 * RETRY).await {
            return Ok(());
        }
        if let Some(why) = exit {
            bail!(why);
        }
    }
}

/// The outer error is a lost connection, and the inner one the keeper's refusal.
async fn await_reply(terminal: &mut impl Terminal, request: &Request) -> Result<Result<String, String>> {
    let mut waiting = (String::new(), terminal.now());
    terminal.send(ToKeeper::Request(request.clone())).await?;
    loop {
        let KeeperStatus { node, report, reply, .. } = &*terminal.receive().await?;
        if let Some(reply) = reply.as_ref().filter(|reply| reply.request == request.id) {
            return Ok(reply
                .result
                .as_ref()
                .map(|done| format!("{node}: {done}"))
                .map_err(|why| format!("{node}: {why}")));
        }
        let problem = report.problem.as_ref().map(|problem| &problem.message);
        if let (None, Some(problem)) = (&report.base, problem) {
            return Ok(Err(format!("{node}: {problem}")));
        }
        let doing = report.step.as_ref().map(|step| &step.message).filter(|message| !message.is_empty());
        if let Some(news) = doing.or(problem) {
            if *news != waiting.0 {
                waiting = (news.clone(), terminal.now());
            }
            let waited = ((terminal.now() - waiting.1) / 1_000).cast_signed();
            terminal.say(&format!("{node}: {}", advice::after(&waiting.0, waited)));
        }
    }
}

async fn await_keeper(terminal: &mut impl Terminal, limit: Millis) -> bool {
    let began = terminal.now();
    while terminal.now() - began < limit {
        terminal.sleep(RETRY).await;
        if matches!(terminal.connect().await, Ok(true)) {
            return true;
        }
    }
    false
}
