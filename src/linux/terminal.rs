//! The keeper's socket, as a command finds it.

use std::io::ErrorKind;
use std::process::Child;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use super::stand_in;
use crate::ids::Millis;
use crate::keeper::command::{self, Terminal};
use crate::node::link::Link;
use crate::wire::messages::{KeeperStatus, Request, ToKeeper};

struct Shell<F> {
    link: Option<Link>,
    stand_in: Option<Child>,
    say: F,
}

/// Returns the keeper's answer, and meanwhile says what it waits for.
pub async fn send(request: &Request, say: impl Fn(&str)) -> Result<String> {
    command::send(&mut Shell { link: None, stand_in: None, say }, request).await
}

impl<F: Fn(&str)> Terminal for Shell<F> {
    fn now(&self) -> Millis {
        super::now()
    }

    async fn sleep(&mut self, time: Millis) {
        tokio::time::sleep(Duration::from_millis(time)).await;
    }

    async fn connect(&mut self) -> Result<bool> {
        let is_absent =
            |error: &std::io::Error| matches!(error.kind(), ErrorKind::ConnectionRefused | ErrorKind::NotFound);
        self.link = match Link::to_keeper().await {
            Err(error) if error.downcast_ref().is_some_and(is_absent) && rustix::process::geteuid().is_root() => None,
            link => Some(link.map_err(|error| anyhow!("{error:#}; run this as root on a control-plane node"))?),
        };
        Ok(self.link.is_some())
    }

    async fn send(&mut self, message: ToKeeper) -> Result<()> {
        self.link.as_mut().context("no keeper listens")?.send(&message).await
    }

    async fn receive(&mut self) -> Result<Rc<KeeperStatus>> {
        self.link.as_mut().context("no keeper listens")?.receive().await
    }

    fn is_keeper_installed(&self) -> bool {
        stand_in::is_keeper_installed()
    }

    fn start_stand_in(&mut self) -> Result<()> {
        self.stand_in = Some(stand_in::start()?);
        (self.say)(&format!("no keeper runs here, so one stands in until this is done; its log is {}", stand_in::LOG));
        Ok(())
    }

    fn stand_in_exit(&mut self) -> Option<String> {
        self.stand_in.as_mut()?.try_wait().ok()??;
        let log = std::fs::read_to_string(stand_in::LOG).unwrap_or_default();
        Some(log.lines().last().unwrap_or("it has exited").trim_start_matches("error: ").into())
    }

    fn say(&mut self, line: &str) {
        (self.say)(line);
    }
}
