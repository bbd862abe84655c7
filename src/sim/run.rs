//! Gives each actor its turns, until nothing more happens.

use std::cell::RefCell;
use std::task::{Context, Waker};

use futures::future::LocalBoxFuture;

use super::check::Checker;
use super::clock::{Actor, SECOND};
use super::host::{self, Handle};
use super::processes::Life;
use super::scenario::{Cluster, Scenario};
use super::script::{Deed, describe};
use super::world::World;
use crate::ids::Millis;

/// Longer than the kubelet's longest back-off: what has not stirred by then never will.
const SILENCE: Millis = 400 * SECOND;
/// A rollout makes about 40 writes a member. This many, with nothing new from outside, is a loop.
const WRITES_TO_CONVERGE: u32 = 3_000;
/// So is this long, with however few writes.
const TIME_TO_CONVERGE: Millis = 6 * 3_600 * SECOND;
/// Each remedy may need the one before, and members are replaced one at a time.
const ROUNDS_OF_REPAIR: usize = 10;

pub struct Run<'a> {
    world: &'a RefCell<World>,
    processes: Vec<(Actor, Life, LocalBoxFuture<'a, ()>)>,
}

impl<'a> Run<'a> {
    pub fn new(world: &'a RefCell<World>) -> Self {
        Self { world, processes: Vec::new() }
    }

    fn with<T>(&self, work: impl FnOnce(&mut World) -> T) -> T {
        work(&mut self.world.borrow_mut())
    }

    /// Plays the scenario until nothing more happens, fixes what is left broken, and judges both ends.
    pub fn play(&mut self, scenario: &Scenario, with_timeline: bool) -> Result<(), String> {
        let Cluster { members, version, spec, adopted, .. } = &scenario.cluster;
        self.with(|world| {
            world.restart_operator(0, Some(0));
            world.site.nodes().for_each(|node| world.restart_agent(node, 0));
            world.settle();
        });
        if *adopted {
            self.run_until_silent().map_err(|why| format!("during adoption: {why}"))?;
            self.with(|world| world.site.move_leader(0, &mut world.clock));
            self.run_until_silent()?;
        }
        self.with(|world| {
            world.begin(with_timeline);
            let state = if *adopted { "adopted" } else { "about to be adopted" };
            world
                .clock
                .log("start", format_args!("{members} member(s) on etcd {version}, {state} with {}", describe(spec)));
            world.load_script(scenario);
        });
        self.run_until_silent()?;
        let expected = self.with(|world| {
            let expected = world.check_expectations(scenario);
            (world.cues, world.traps) = Default::default();
            world.checker.at_rest(&world.site).map(|()| expected)
        })?;
        for _ in 0..ROUNDS_OF_REPAIR {
            let last_activity = self.world.borrow().last_activity;
            if !self.with(World::administer) {
                self.world.borrow_mut().last_activity = last_activity;
                break;
            }
            self.run_until_silent()?;
        }
        self.with(|World { checker, site, api, clock, last_activity, last_change, .. }| {
            Checker::check_cordons(site, &api.cordons)?;
            checker.at_end(site, &api.wish, &api.status)?;
            checker.check_tasks(site, &api.status, api.tasks.values().map(|task| (&task.spec, &task.status)))?;
            clock.now = (*last_activity).max(*last_change).max(clock.origin);
            clock.log("end", format_args!("{} healthy, {} updated", api.status.healthy, api.status.updated));
            expected
        })
    }

    fn run_until_silent(&mut self) -> Result<(), String> {
        let (mut cues, mut writes, mut busy_until) = self.with(|world| {
            world.settle();
            (world.cues.len(), world.writes, world.busy_until().max(world.clock.now))
        });
        let mut since = busy_until;
        while let Some(actor) = self.with(|world| world.clock.advance(busy_until + SILENCE)) {
            if let Some(life) = self.with(|world| world.give_turn(actor)) {
                self.poll(actor, life);
            }
            let world = &mut *self.world.borrow_mut();
            world.settle();
            if !std::mem::take(&mut world.is_stirred) {
                continue;
            }
            world.run_script();
            world.run_neighbours();
            world.tend_leases();
            if world.checker.has_schedule() {
                let able: Vec<_> = world.site.nodes().map(|node| world.can_back_up(node)).collect();
                world.checker.check_backups(&world.site, &able);
            }
            world.checker.verdict()?;
            busy_until = busy_until.max(world.busy_until());
            let is_fault_at_work = world.cues.iter().any(|cue| matches!(cue.deed, Deed::Heal(_)));
            if cues != world.cues.len() || is_fault_at_work {
                (cues, writes, since) = (world.cues.len(), world.writes, world.clock.now);
            } else if world.writes - writes > WRITES_TO_CONVERGE {
                return Err(format!("P8: {WRITES_TO_CONVERGE} writes after the last change or fault, and no end"));
            } else if world.clock.now > since + TIME_TO_CONVERGE && world.next_cue().is_none() {
                return Err("P8: six hours after the last change or fault, and no end".into());
            }
        }
        self.with(|world| world.checker.verdict())
    }

    fn poll(&mut self, actor: Actor, life: Life) {
        self.processes.retain(|(other, its_life, _)| *other != actor || *its_life == life);
        let index = self.processes.iter().position(|(other, ..)| *other == actor).unwrap_or_else(|| {
            self.world.borrow_mut().is_stirred = true;
            self.processes.push((actor, life, host::start(Handle { world: self.world, me: actor })));
            self.processes.len() - 1
        });
        if self.processes[index].2.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready() {
            drop(self.processes.remove(index));
        }
    }
}

impl World {
    /// For one of our processes, returns the one that is to be polled.
    fn give_turn(&mut self, actor: Actor) -> Option<Life> {
        self.checker.now = self.clock.now;
        self.check_status(self.clock.now);
        match actor {
            Actor::Keeper(_) | Actor::Agent(_) | Actor::Command(_) | Actor::Operator(_) => return self.life_of(actor),
            Actor::Script | Actor::Neighbours => {}
            Actor::Guards => self.run_guards(),
            Actor::Drainer(node) => self.run_drainer(node),
            Actor::Raft => self.site.run_raft(&mut self.clock),
            Actor::NodeController => self.api.run_node_controller(&self.site, &mut self.clock),
            Actor::Kubelet(node) => self.site.run_kubelet(node, &mut self.clock),
        }
        self.is_stirred = true;
        None
    }
}
