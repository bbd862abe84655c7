//! The agent: carries orders to the keeper and reports to the API, and installs the keeper.

use std::rc::Rc;

use super::api::{Key, Object};
use super::clock::Actor;
use super::world::World;
use crate::api::member::EtcdMemberSpec;
use crate::api::report::Report;
use crate::ids::Millis;

#[derive(Default)]
pub struct Agent {
    pub runs_from: Millis,
    /// `None` while the node has no EtcdMember.
    orders: Option<Rc<EtcdMemberSpec>>,
}

impl World {
    pub fn restart_agent(&mut self, node: usize, runs_from: Millis) {
        self.agents[node] = Agent { runs_from, orders: None };
        self.api.unwatch(Actor::Agent(node));
        self.clock.wake_at(Actor::Agent(node), runs_from);
    }

    pub fn run_agent(&mut self, node: usize) {
        let (me, agent) = (Actor::Agent(node), &mut self.agents[node]);
        if agent.runs_from > self.clock.now {
            return self.clock.wake_at(me, agent.runs_from);
        }
        if !self.site.is_connected(node) || !self.site.is_api_up() {
            return;
        }
        for snapshot in self.api.receive(me, &mut self.clock) {
            if let Object::Member(_, member) = snapshot.object {
                agent.orders = member.map(|member| member.spec);
            }
        }
        let keeper = &mut self.keepers[node];
        let is_installing = agent.orders.is_some() && !std::mem::replace(&mut keeper.is_installed, true);
        let has_news = keeper.process.as_mut().is_some_and(|process| process.take_orders(agent.orders.as_ref()));
        if is_installing || has_news {
            self.clock.wake_in(Actor::Keeper(node), 1..=5);
        }
        self.write_report(node);
    }

    /// Whether the API holds all that the agent has to say.
    pub fn has_reported(&self, node: usize) -> bool {
        let stored = self.api.members[node].as_ref().and_then(|member| member.report.as_ref());
        match &self.keepers[node].process {
            Some(process) => process.report.as_ref().map(Rc::as_ptr) == stored.map(Rc::as_ptr),
            None => stored.is_none_or(|report| report.keeper_down),
        }
    }

    fn write_report(&mut self, node: usize) {
        let Some(member) = self.api.members[node].as_mut().filter(|_| self.site.takes_writes()) else { return };
        let report = match (&self.keepers[node].process, &member.report) {
            (Some(process), _) => process.report.clone(),
            (None, Some(last)) if !last.keeper_down => {
                Some(Rc::new(Report { keeper_down: true, ..Report::clone(last) }))
            }
            (None, Some(_) | None) => None,
        };
        if report.is_some() && report.as_ref().map(Rc::as_ptr) != member.report.as_ref().map(Rc::as_ptr) {
            let has_changed = report != member.report;
            member.report = report;
            if has_changed {
                self.api.publish(Key::Member(node), &mut self.clock);
                self.count_write(Actor::Agent(node));
            }
        }
    }
}
