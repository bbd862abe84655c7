//! The model as the host of our loops. Each process is one future, which the clock polls and a crash drops.

mod agent;
mod effects;
mod etcd;
mod facts;
mod keeper;
mod operator;
mod terminal;

use std::cell::{Ref, RefCell, RefMut};
use std::future::poll_fn;
use std::ops::RangeInclusive;
use std::task::Poll;

use futures::FutureExt;
use futures::future::LocalBoxFuture;

use super::clock::{Actor, SECOND};
use super::world::World;
use crate::ids::Millis;

const API_ANSWERS: RangeInclusive<Millis> = 5..=30;
const API_TIMES_OUT: Millis = 5 * SECOND;

/// One process's way to the world.
#[derive(Clone, Copy)]
pub struct Handle<'a> {
    pub world: &'a RefCell<World>,
    pub me: Actor,
}

pub fn start(handle: Handle<'_>) -> LocalBoxFuture<'_, ()> {
    match handle.me {
        Actor::Keeper(node) => keeper::run(handle, node).boxed_local(),
        Actor::Agent(node) => agent::run(handle, node).boxed_local(),
        Actor::Command(node) => terminal::run(handle, node).boxed_local(),
        Actor::Operator(replica) => operator::run(handle, replica).boxed_local(),
        _ => std::future::pending().boxed_local(),
    }
}

impl<'a> Handle<'a> {
    fn world(self) -> Ref<'a, World> {
        self.world.borrow()
    }

    /// For whatever others may notice.
    fn change(self) -> RefMut<'a, World> {
        let mut world = self.world.borrow_mut();
        world.is_stirred = true;
        world
    }

    fn now(self) -> Millis {
        self.world().clock.now
    }

    /// It always gives others a turn, so a process that has been killed gets no further.
    async fn wait(self, time: Millis) {
        let until = self.now() + time.max(1);
        poll_fn(|_| {
            let clock = &mut self.world.borrow_mut().clock;
            if clock.now >= until {
                return Poll::Ready(());
            }
            clock.wake_at(self.me, until);
            Poll::Pending
        })
        .await;
    }

    async fn wait_about(self, time: RangeInclusive<Millis>) {
        let until = self.world.borrow_mut().clock.after(time);
        self.wait(until - self.now()).await;
    }

    /// Until something wakes the process, or `latest`.
    async fn doze(self, latest: Millis) {
        self.world.borrow_mut().clock.wake_at(self.me, latest);
        futures::pending!();
    }

    /// When a pause ends. Turns that follow no change repeat each other, so the longer that has been, the fewer are played.
    fn thinned(self, time: Millis, longest: Millis) -> Millis {
        let world = self.world();
        let quiet = world.clock.now - world.last_change.max(world.last_activity).min(world.clock.now);
        world.clock.now + (quiet / 2).clamp(time.max(500), longest)
    }
}
