//! Commands that run on a node, one after another.

use std::rc::Rc;

use anyhow::{Result, ensure};
use futures::future::{Either, select};

use super::Handle;
use crate::ids::Millis;
use crate::keeper::command::{self, Terminal};
use crate::sim::clock::SECOND;
use crate::sim::processes::Life;
use crate::wire::messages::{KeeperStatus, ToKeeper};

/// After this, whoever typed the command presses Ctrl-C.
const PATIENCE: Millis = 240 * SECOND;

struct Shell<'a> {
    handle: Handle<'a>,
    node: usize,
    link: Option<Life>,
    heard: Option<Rc<KeeperStatus>>,
}

pub async fn run(handle: Handle<'_>, node: usize) {
    let requests = handle.world().keepers[node].commands.requests();
    for request in requests {
        let shell = &mut Shell { handle, node, link: None, heard: None };
        let answer = match select(Box::pin(command::send(shell, &request)), Box::pin(handle.wait(PATIENCE))).await {
            Either::Left((answer, _)) => Some(answer),
            Either::Right(_) => None,
        };
        if !handle.change().hang_up(node, &request, answer) {
            break;
        }
    }
    handle.change().end_command(node);
}

impl Terminal for Shell<'_> {
    fn now(&self) -> Millis {
        self.handle.now()
    }

    async fn sleep(&mut self, time: Millis) {
        self.handle.wait(time).await;
    }

    async fn connect(&mut self) -> Result<bool> {
        (self.link, self.heard) =
            (self.handle.world().keepers[self.node].process.as_ref().map(|process| process.life), None);
        Ok(self.link.is_some())
    }

    async fn send(&mut self, message: ToKeeper) -> Result<()> {
        ensure!(self.handle.change().post(self.node, self.link, message, &mut false), "the connection was closed");
        Ok(())
    }

    async fn receive(&mut self) -> Result<Rc<KeeperStatus>> {
        loop {
            let keeper =
                self.handle.world().keepers[self.node].process.as_ref().map(|it| (Some(it.life), it.status.clone()));
            let (life, status) = keeper.unwrap_or_default();
            ensure!(life == self.link, "the connection was closed");
            if let Some(status) =
                status.filter(|status| self.heard.as_ref().is_none_or(|heard| !Rc::ptr_eq(heard, status)))
            {
                return Ok(self.heard.insert(status).clone());
            }
            futures::pending!();
        }
    }

    fn is_keeper_installed(&self) -> bool {
        self.handle.world().keepers[self.node].installed.is_some()
    }

    fn start_stand_in(&mut self) -> Result<()> {
        let world = &mut *self.handle.change();
        ensure!(world.site.is_syncing(self.node), "no keeper answers, and no kubelet is running");
        if world.keepers[self.node].process.is_none() {
            world.clock.log(&world.site.machines[self.node].name, "a keeper stands in");
            world.keepers[self.node].commands.stand_in_exit = None;
            world.spawn_keeper(self.node, true);
        }
        Ok(())
    }

    fn stand_in_exit(&mut self) -> Option<String> {
        let keeper = &self.handle.world().keepers[self.node];
        keeper.process.is_none().then(|| keeper.commands.stand_in_exit.clone().unwrap_or("it has exited".into()))
    }

    fn say(&mut self, _: &str) {}
}
