//! The operator: a view from watch caches, the real planner, and one write at a time.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::api::{Key, Object, Snapshot};
use super::clock::{Actor, Clock, SECOND, date_of};
use super::drain::Cordon;
use super::scenario::{node_index, node_name};
use super::world::World;
use crate::api::advice;
use crate::api::cluster::{OpenOrder, Status};
use crate::api::member::OrderId;
use crate::api::report::Report;
use crate::code::Code;
use crate::ids::{Millis, NodeName};
use crate::plan::targets::Targets;
use crate::plan::{Action, MemberView, NodeView, TaskView, View, plan, plan_standing_by};
use crate::settings::salvage;
use crate::settings::spec::Spec;

/// After this long a drain makes another round, and a refused eviction is tried again.
const ROUND: Millis = SECOND;
/// The real operator plans this often with no news. The model does so only while something is being timed.
const TICK: Millis = 5 * SECOND;

pub struct Operator {
    /// `None` for a replica that does not hold the Lease.
    pub runs_from: Option<Millis>,
    view: View,
    targets: Option<Targets>,
    viewed: BTreeMap<Key, u64>,
    /// The version of its own last write to each object. Its cache takes nothing older.
    written: BTreeMap<Key, u64>,
    has_news: bool,
    /// It has had a turn with nothing to write, since it started or the API came back.
    pub has_rested: bool,
    ticks_at: Option<Millis>,
    /// The node, order and time of the last round of a drain, and the pods that it left.
    round: Option<(usize, OrderId, Millis, Vec<String>)>,
}

impl Operator {
    pub fn new(runs_from: Option<Millis>) -> Self {
        let view = View::of(Spec::default());
        Self {
            runs_from,
            view,
            targets: None,
            viewed: BTreeMap::new(),
            written: BTreeMap::new(),
            has_news: false,
            has_rested: false,
            ticks_at: None,
            round: None,
        }
    }

    pub fn has_viewed(&self, key: Key, version: u64) -> bool {
        self.viewed.get(&key).copied().unwrap_or(0) == version
    }

    pub fn order_for(&self, node: &NodeName) -> Option<&OpenOrder> {
        self.view.status.ledger.open.get(node)
    }

    pub fn task(&self, name: &str) -> Option<&TaskView> {
        self.view.tasks.get(name)
    }

    /// A snapshot that is to be tried again, a bake, advice that is held back, or the grace period of `autoRepair`.
    fn is_timing(&self) -> bool {
        let status = &self.view.status;
        !status.ledger.down_since.is_empty()
            || status.ledger.bake.is_some()
            || status.waiting_since.is_some()
                && status.condition("Progressing").is_some_and(|it| advice::after(&it.message, 0) == it.message)
            || status.condition("Progressing").is_some_and(|it| it.reason == Code::Snapshot)
    }

    /// Adds to the view what no watch brings.
    fn complete_view(&mut self, clock: &Clock) {
        let view = &mut self.view;
        view.now = clock.date();
        view.nodes.values_mut().for_each(|node| node.undrained = None);
        if let Some((node, _, _, staying)) = self.round.as_ref().filter(|round| round.1 == view.status.ledger.last) {
            view.nodes.entry(node_name(*node)).and_modify(|node| node.undrained = Some(staying.clone()));
        }
    }

    fn see(&mut self, Snapshot { key, version, object }: Snapshot) {
        if self.written.get(&key).is_some_and(|own| version < *own) || self.viewed.insert(key, version) == Some(version)
        {
            return;
        }
        self.has_news = true;
        let view = &mut self.view;
        match object {
            Object::Cluster(wish, status) => {
                if view.generation != wish.generation || view.steering.restarted_at != wish.restarted_at {
                    view.generation = wish.generation;
                    (view.spec, view.typo) = match &wish.spec {
                        Ok(spec) => (Ok(spec.clone()), None),
                        Err(_) => salvage::read(&serde_json::json!(wish.written)),
                    };

                    (view.steering.restarted_at, self.targets) = (wish.restarted_at.clone(), None);
                }
                if std::mem::replace(&mut view.steering.restore_legacy, wish.restore_legacy) != wish.restore_legacy {
                    self.targets = None;
                }
                view.steering.resumed_epoch = wish.resumed_epoch;
                (view.steering.paused, view.status) = (wish.paused, Status::clone(&status));
            }
            Object::Revisions(revisions) => view.revisions = revisions,
            Object::Tasks(tasks) => view.tasks = Rc::unwrap_or_clone(tasks),
            Object::Node(node, ready, cordon) => {
                let (cordoned, cordoned_by_us) = (cordon.is_some(), cordon == Some(Cordon::Ours));
                view.nodes.insert(node_name(node), NodeView { ready, cordoned, cordoned_by_us, ..NodeView::default() });
            }
            Object::DeletedNode(node) => drop(view.nodes.remove(&node_name(node))),
            Object::Guard(node, Some(guard)) => drop(view.guards.insert(node_name(node), guard)),
            Object::Guard(node, None) => drop(view.guards.remove(&node_name(node))),
            Object::Budget(budget) => view.budget = budget,
            Object::Member(node, member) => {
                let name = node_name(node);
                let before = view.members.remove(&name).and_then(|member| member.report);
                let after = member.as_ref().and_then(|member| member.report.as_deref());
                if !before.as_ref().zip(after).is_some_and(|(old, new)| has_same_target(old, new)) {
                    self.targets = None;
                }
                if let Some(member) = &member {
                    view.members.insert(
                        name,
                        MemberView { spec: (*member.spec).clone(), report: after.cloned(), silent_since: None },
                    );
                }
            }
        }
    }
}

fn has_same_target(old: &Report, new: &Report) -> bool {
    (&old.base, &old.overrides, &old.original, old.stamp.is_some())
        == (&new.base, &new.overrides, &new.original, new.stamp.is_some())
}

impl World {
    pub fn restart_operator(&mut self, replica: usize, runs_from: Option<Millis>) {
        self.operators[replica] = Operator::new(runs_from);
        self.api.unwatch(Actor::Operator(replica));
        self.clock.wake_at(Actor::Operator(replica), self.clock.now);
    }

    /// The real operator also looks at intervals. Whether a look at `time`, with no news, would rewrite the status.
    pub fn would_rewrite_status(&self, time: Millis) -> bool {
        let at_rest = |it: &&Operator| it.runs_from.is_some() && it.has_rested && !it.has_news;
        self.operators.iter().filter(at_rest).any(|operator| {
            let view = View { now: date_of(time), ..operator.view.clone() };
            matches!(plan(&view, &Targets::of(&view)), Some(Action::WriteStatus(_)))
        })
    }

    pub fn run_operator(&mut self, replica: usize) {
        // While the Lease's holder runs, it makes the same write as the replica that stands by.
        let stands_in = self.operators[0].runs_from.is_some_and(|time| time > self.clock.now);
        let (me, operator) = (Actor::Operator(replica), &mut self.operators[replica]);
        match operator.runs_from {
            Some(time) if time > self.clock.now => return self.clock.wake_at(me, time),
            Some(_) if self.site.is_api_up() => {}
            None if stands_in && self.site.is_api_up() => {}
            None => return self.api.unwatch(me),
            Some(_) => return,
        }
        self.api.receive(me, &mut self.clock).into_iter().for_each(|snapshot| operator.see(snapshot));
        operator.has_news |= operator.round.take_if(|round| round.2 + ROUND <= self.clock.now).is_some();
        operator.round.iter().for_each(|round| self.clock.wake_at(me, round.2 + ROUND));
        operator.has_news |= operator.ticks_at.take_if(|time| *time <= self.clock.now).is_some();
        operator.ticks_at.iter().for_each(|time| self.clock.wake_at(me, *time));
        for (name, member) in &mut operator.view.members {
            let since = self.leases.silent_since(replica, node_index(name), self.clock.now).map(date_of);
            operator.has_news |= std::mem::replace(&mut member.silent_since, since.clone()) != since;
        }
        operator.has_news |= !operator.has_rested;
        if !operator.has_news || !self.site.takes_writes() {
            return;
        }
        operator.complete_view(&self.clock);
        let targets = operator.targets.get_or_insert_with(|| Targets::of(&operator.view));
        let decide = if operator.runs_from.is_some() { plan } else { plan_standing_by };
        let Some(action) = decide(&operator.view, targets) else {
            (operator.has_news, operator.has_rested) = (false, true);
            if operator.is_timing() {
                self.clock.wake_at(me, *operator.ticks_at.get_or_insert(self.clock.now + TICK));
            }
            return;
        };
        if let Action::Drain(name) = &action {
            let (node, order) = (node_index(name), operator.view.status.ledger.last);
            self.operators[replica].round = Some((node, order, self.clock.now, self.evict_tenants(node)));
            return self.clock.wake_in(me, 5..=30);
        }
        let is_eviction = matches!(action, Action::EvictGuard(_));
        let (key, has_happened) = self.perform(replica, action);
        let operator = &mut self.operators[replica];
        if has_happened && self.api.weather.times_out && self.clock.one_in(2) {
            // After a write that went unanswered, the operator lists everything again.
            if matches!(key, Key::Guard(_)) {
                self.api.unwatch(me);
            }
            self.clock.wake_in(me, SECOND..=2 * SECOND);
        } else if is_eviction && !has_happened {
            self.api.unwatch(me);
            self.clock.wake_in(me, ROUND..=ROUND);
        } else {
            // A write answers with the object, and a conflict is followed by a fresh read.
            operator.see(self.api.get(key));
            operator.written.insert(key, self.api.version(key));
            self.clock.wake_in(me, 5..=30);
        }
        if has_happened {
            self.count_write(me);
        }
    }
}
