//! The agent's watch, its socket and the keeper's manifest.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::Result;

use super::{API_ANSWERS, API_TIMES_OUT, Handle};
use crate::agent::{self, Heard, Host, IDLE, Member};
use crate::api::failure::Failure;
use crate::api::report::Report;
use crate::code::Notice;
use crate::ids::Millis;
use crate::sim::api::{Key, Object};
use crate::sim::clock::{Actor, SECOND};
use crate::sim::processes::Life;
use crate::wire::messages::ToKeeper;

/// A settled agent has no timer but its sweep.
const LONGEST_PAUSE: Millis = 100 * SECOND;

struct AgentPod<'a> {
    handle: Handle<'a>,
    node: usize,
    build: String,
    /// Its copy, with the version.
    member: Option<(u64, Option<Member>)>,
    /// That of its own last write. The copy takes nothing older.
    written: u64,
    link: Option<Life>,
    vouches: Option<u64>,
}

pub async fn run(handle: Handle<'_>, node: usize) {
    let build = handle.world().build.to_string();
    agent::run(&mut AgentPod { handle, node, build, member: None, written: 0, link: None, vouches: None }).await;
}

impl AgentPod<'_> {
    fn has_api(&self) -> bool {
        self.handle.world().site.is_connected(self.node) && self.handle.world().site.is_api_up()
    }
}

impl Host for AgentPod<'_> {
    fn now(&self) -> Millis {
        self.handle.now()
    }

    async fn pause(&mut self, time: Millis) -> Heard {
        let (handle, node, vouches) = (self.handle, self.node, self.vouches.take());
        if handle.world().agents[node].vouches != vouches {
            handle.change().agents[node].vouches = vouches;
        }
        let end = if time < IDLE { handle.thinned(time, LONGEST_PAUSE) } else { self.now() + LONGEST_PAUSE };
        let event = handle.world().api.next_event(handle.me).filter(|_| self.has_api());
        let has_news = handle.world().keepers[node].has_news_for_agent;
        handle.doze(if has_news { 0 } else { end.min(event.unwrap_or(end)) }.max(self.now() + 1)).await;

        let (now, keeper) = (self.now(), &mut handle.world.borrow_mut().keepers[node]);
        keeper.has_news_for_agent = false;
        match keeper.process.as_ref().filter(|process| Some(process.life) == self.link) {
            None => self.link.take().map_or(Heard::Nothing, |_| Heard::Closed),
            // A keeper in a pause stands for one that goes on repeating its status.
            Some(process) => process.status.clone().map_or(Heard::Nothing, |status| {
                Heard::Status(status, process.pace.map_or(process.turn_began, |_| now))
            }),
        }
    }

    fn member(&mut self) -> Option<Option<Member>> {
        if self.has_api() {
            let world = &mut *self.handle.world.borrow_mut();
            for snapshot in world.api.receive(self.handle.me, &mut world.clock) {
                if let (Object::Member(_, member), true) = (snapshot.object, snapshot.version >= self.written) {
                    self.member =
                        Some((snapshot.version, member.map(|it| Member { spec: it.spec, report: it.report })));
                }
            }
        }
        self.member.as_ref().map(|(_, member)| member.clone())
    }

    fn list_again(&mut self, is_distrusted: bool) {
        self.member.take_if(|_| is_distrusted);
        self.handle.world.borrow_mut().api.unwatch(self.handle.me);
    }

    async fn learn_servers(&mut self) {}

    async fn write_report(&mut self, report: Report) -> Result<(), Failure> {
        let (handle, key) = (self.handle, Key::Member(self.node));
        if !self.has_api() || !handle.world().site.takes_writes() {
            handle.wait(if self.has_api() { *API_ANSWERS.end() } else { API_TIMES_OUT }).await;
            return Err(Failure::Unanswered("no answer".into()));
        }
        let written = {
            let world = &mut *handle.change();
            let is_current = self.member.as_ref().is_some_and(|(version, _)| *version == world.api.version(key));
            let stored = world.api.members[self.node].as_mut().filter(|_| is_current);
            let copy = stored
                .map(|it| Member { spec: it.spec.clone(), report: Some(it.report.insert(Rc::new(report)).clone()) });
            copy.map(|copy| {
                world.api.publish(key, &mut world.clock);
                (self.written, self.member) = (world.api.version(key), Some((world.api.version(key), Some(copy))));
                world.count_write(handle.me, false);
            })
        };
        handle.wait_about(API_ANSWERS).await;
        written.ok_or(Failure::Stale("the object has been modified".into()))
    }

    fn vouch(&mut self, is_report_current: bool) {
        self.vouches = self.member.as_ref().filter(|_| is_report_current).map(|(version, _)| *version);
    }

    async fn read_secret(&mut self, _: &str) -> Result<BTreeMap<String, String>, Failure> {
        Ok(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"].map(|name| (name.into(), "key".into())).into())
    }

    async fn connect(&mut self) -> bool {
        let keeper = &mut self.handle.world.borrow_mut().keepers[self.node];
        self.link = keeper.process.as_ref().map(|process| process.life);
        keeper.has_news_for_agent |= self.link.is_some();
        self.link.is_some()
    }

    async fn send(&mut self, message: ToKeeper) -> bool {
        self.handle.world.borrow_mut().post(self.node, self.link, message, &mut false)
    }

    fn build(&self) -> &str {
        &self.build
    }

    fn has_keeper(&self) -> bool {
        self.handle.world().keepers[self.node].installed.is_some()
    }

    fn release_file(&self) -> Option<&'static str> {
        None
    }

    fn install(&mut self, _: Option<&str>, may_go: bool) -> Result<bool> {
        let is_current = self.handle.world().keepers[self.node].installed.as_ref() == Some(&self.build);
        if is_current || self.has_keeper() && !may_go {
            return Ok(is_current);
        }
        let (now, world) = (self.now(), &mut *self.handle.change());
        if world.keepers[self.node].installed.replace(self.build.clone()).is_some() {
            world.clock.log(&world.site.machines[self.node].name, "the agent replaces the keeper");
            world.kill_keeper(self.node, now + SECOND);
        }
        world.clock.wake_in(Actor::Keeper(self.node), 1..=5);
        Ok(true)
    }

    fn install_failure(&self) -> Option<Notice> {
        None
    }

    fn stand_down(&mut self) -> Result<()> {
        Ok(())
    }
}
