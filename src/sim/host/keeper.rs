//! The keeper's time, socket and port.

use std::cell::{Cell, Ref, RefMut};
use std::rc::Rc;

use anyhow::Result;

use super::Handle;
use crate::api::procedure::DutyWork;
use crate::api::report::{Database, Report};
use crate::ids::Millis;
use crate::keeper::host::{Effect, Etcd, Host};
use crate::keeper::mail::Mail;
use crate::keeper::port::Port;
use crate::keeper::{self, Options, PACE_CALM};
use crate::sim::clock::{Actor, SECOND};
use crate::sim::pod::Pod;
use crate::sim::processes::Process;
use crate::step::{Inbox, observation};
use crate::wire::journal::Member;
use crate::wire::journal::{Journal, Reading};
use crate::wire::messages::KeeperStatus;

pub struct Node<'a> {
    pub handle: Handle<'a>,
    pub node: usize,
    /// Of each question in this turn. A question that takes none is put beside the turns.
    pub latency: Cell<Option<Millis>>,
    /// The last manifest that was read, and what it gave.
    pub read: Option<(Rc<Pod>, Result<Reading, String>)>,
}

pub async fn run(handle: Handle<'_>, node: usize) {
    let mut host = Node { handle, node, latency: Some(1).into(), read: None };
    let (name, build) =
        (handle.world().site.machines[node].name.clone(), handle.world().keepers[node].installed.clone());
    let options = Options { node: name, build: build.unwrap_or_default(), stands_in: host.own().stands_in };
    let exit = keeper::run(&mut host, options).await.err().map(|why| why.to_string());
    let (now, mut world) = (handle.now(), handle.change());
    world.keepers[node].commands.stand_in_exit = Some(exit.unwrap_or_default());
    world.kill_keeper(node, now);
}

impl<'a> Node<'a> {
    pub fn own(&self) -> Ref<'a, Process> {
        Ref::map(self.handle.world(), |world| {
            world.keepers[self.node].process.as_ref().unwrap_or_else(|| unreachable!())
        })
    }

    pub fn own_mut(&self) -> RefMut<'a, Process> {
        let world = self.handle.world.borrow_mut();
        RefMut::map(world, |world| world.keepers[self.node].process.as_mut().unwrap_or_else(|| unreachable!()))
    }

    /// When work that runs beside the turns next ends, or did during this one.
    fn next_end(&self) -> Option<Millis> {
        let (own, preflight) =
            (self.own(), self.handle.world().keepers[self.node].preflight_pod.as_ref().map(|pod| pod.1));
        let ends = [
            preflight,
            own.drained_at,
            own.job.as_ref().and_then(|it| it.ends_at),
            own.builder.as_ref().map(|it| it.ends_at),
        ];
        ends.into_iter().flatten().filter(|end| *end > own.turn_began).min()
    }
}

impl Host for Node<'_> {
    fn now(&self) -> Millis {
        self.handle.now()
    }

    fn date(&self) -> Millis {
        self.handle.now()
    }

    async fn pause(&mut self, time: Millis) {
        let (now, has_changed) = (self.now(), self.handle.world().last_change >= self.own().turn_began);
        let end = match time {
            _ if self.own().has_mail => now,
            _ if time == 0 || has_changed => now + time,
            _ => self.handle.thinned(time, if time < PACE_CALM { 5 * SECOND } else { 60 * SECOND }),
        };
        // A duty that has failed is tried again.
        let has_failed =
            self.own().status.as_ref().is_some_and(|it| it.report.duty.as_ref().is_some_and(|it| !it.succeeded));
        let end = self.next_end().into_iter().chain(has_failed.then_some(now + 5 * SECOND)).fold(end, Millis::min);
        self.own_mut().pace = Some(time);
        self.handle.doze(end.max(now + 1)).await;

        let (now, world) = (self.now(), &mut *self.handle.world.borrow_mut());
        self.latency.set(Some(world.clock.after(1..=15) - now));
        world.checker.keeper_looks(self.node);
        world.keepers[self.node].process.iter_mut().for_each(|own| (own.pace, own.turn_began) = (None, now));
    }

    fn follow(&mut self, _: Option<&observation::Process>, _: bool, _: bool) {}

    fn etcd(&self) -> &impl Etcd {
        self
    }

    async fn perform(&mut self, effect: Effect<'_>) -> Result<()> {
        self.carry_out(effect).await
    }

    async fn do_duty(&mut self, work: &DutyWork, _: &Member) -> Result<String> {
        let done = {
            let world = &mut *self.handle.change();
            let fails = world.site.machines[self.node].do_effects_fail && world.clock.one_in(2);
            let done = if fails { Err("an error of the node") } else { world.do_duty(self.node, work) };
            if done.is_ok() {
                world.count_write(Actor::Keeper(self.node), true);
            }
            done
        };
        self.handle.wait_about(5..=500).await;
        done.map_err(|why| anyhow::anyhow!(why))
    }

    fn load(&self) -> Result<Journal, String> {
        let keeper = &self.handle.world().keepers[self.node];
        if keeper.is_journal_torn { Err("it ends too early".into()) } else { Ok(Journal::clone(&keeper.stored)) }
    }

    fn mail(&mut self) -> Option<Mail> {
        let world = &mut *self.handle.world.borrow_mut();
        let own = world.keepers[self.node].process.as_mut()?;
        world.checker.keeper_is_told(self.node, &own.mail.inbox.orders, own.mail.inbox.request.as_ref());
        own.is_commanded = own.mail.inbox.request.is_some();
        std::mem::take(&mut own.has_mail).then(|| own.mail.clone())
    }

    fn has_request(&self) -> bool {
        self.own().mail.inbox.request.is_some()
    }

    fn is_released(&self) -> bool {
        false
    }

    fn is_installed(&self) -> bool {
        self.handle.world().keepers[self.node].installed.is_some()
    }

    async fn keep_house(&mut self, _: &Journal, inbox: &Inbox, _: bool) -> bool {
        let world = &mut *self.handle.world.borrow_mut();
        world.discard_backups(self.node, &inbox.orders.discard);
        world.site.machines[self.node].pki.learn(&inbox.orders.former_cas);
        false
    }

    fn add_household(&self, report: &mut Report) {
        let world = self.handle.world();
        report.backups =
            world.backups.iter().filter(|it| it.node == self.node).map(|it| it.description.clone()).collect();
        report.backup_owners = report.cluster_id.iter().map(|id| id.0.clone()).collect();
    }

    fn show(&mut self, port: &Port) {
        let before = std::mem::replace(&mut self.own_mut().port, port.clone());
        let is_ahead = port.journal != self.handle.world().keepers[self.node].stored;
        self.own_mut().is_ahead_of_disk = is_ahead;
        let (old, new, world) = (&before.journal, &port.journal, &mut *self.handle.change());
        let mut log = |what: std::fmt::Arguments<'_>| world.clock.log(&world.site.machines[self.node].name, what);
        match (old.step(), new.step().map(|step| step.undoing())) {
            (Some(old), Some(Some(why))) if !old.is_undoing() => log(format_args!("the keeper turns back: {why}")),
            (Some(old), None) if old.is_disturbed() => log(format_args!("the step ends")),
            _ => {}
        }
        if old.rebuild().is_some() && new.rebuild().is_none() {
            log(format_args!("the rebuild ends"));
        }
        if let Some(relapse) = new.relapse.as_ref().filter(|_| old.relapse.is_none()) {
            log(format_args!("the revision has failed: {}", relapse.message));
        }
        let [before_id, after_id] = [old, new].map(|it| it.member.as_ref().and_then(|member| member.id()));
        if old.is_in_step() != new.is_in_step() || before_id != after_id {
            world.clock.wake_at(Actor::Guards, world.clock.now);
        }
        if old.is_busy() != new.is_busy() || before.news.failed_rollouts != port.news.failed_rollouts {
            world.stir_keepers();
        }
    }

    fn measure(&mut self, _: u32, _: &Report, _: Option<Database>) {}

    fn publish(&mut self, status: &Rc<KeeperStatus>) {
        if self.own_mut().status.replace(status.clone()).is_none_or(|last| !Rc::ptr_eq(&last, status)) {
            let world = &mut *self.handle.world.borrow_mut();
            world.keepers[self.node].has_news_for_agent = true;
            world.clock.wake_in(Actor::Agent(self.node), 1..=5);
            if world.keepers[self.node].commands.is_running() {
                world.clock.wake_in(Actor::Command(self.node), 1..=5);
            }
        }
    }
}
