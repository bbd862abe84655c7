//! The operator: a view from watch caches, the real planner, and one write at a time.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::api::{Key, Member, Object, Snapshot};
use super::clock::{Actor, Millis, SECOND};
use super::scenario::node_name;
use super::world::World;
use crate::api::cluster::Status;
use crate::api::member::EtcdMemberSpec;
use crate::ids::NodeName;
use crate::plan::targets::Targets;
use crate::plan::{Action, MemberView, NodeView, View, plan};
use crate::settings::spec::Spec;

pub struct Operator {
    /// `None` for a replica that does not hold the Lease.
    pub runs_from: Option<Millis>,
    view: View,
    targets: Option<Targets>,
    viewed: BTreeMap<Key, u64>,
    /// The version of its own last write to each object. Its cache takes nothing older.
    written: BTreeMap<Key, u64>,
    has_news: bool,
}

impl Operator {
    pub fn new(runs_from: Option<Millis>) -> Self {
        let view = View {
            generation: 0,
            spec: Ok(Spec::default()),
            steering: Default::default(),
            guards: BTreeMap::new(),
            budget: None,
            kubeadm: None,
            status: Status::default(),
            nodes: BTreeMap::new(),
            members: BTreeMap::new(),
            revisions: BTreeMap::new(),
            now: String::new(),
        };
        Self { runs_from, view, targets: None, viewed: BTreeMap::new(), written: BTreeMap::new(), has_news: false }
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
                    (view.generation, view.spec) = (wish.generation, wish.spec.clone());
                    view.spec.iter_mut().for_each(|spec| spec.guard.enabled = false);
                    (view.steering.restarted_at, self.targets) = (wish.restarted_at.clone(), None);
                }
                (view.steering.paused, view.status) = (wish.paused, Status::clone(&status));
            }
            Object::Revisions(revisions) => view.revisions = revisions,
            Object::Node(node, ready) => {
                view.nodes.insert(node_name(node), NodeView { ready, ..NodeView::default() });
            }
            Object::Member(node, member) => {
                let name = node_name(node);
                let before = view.members.remove(&name).and_then(|member| member.report);
                let after = member.as_ref().and_then(|member| member.report.as_deref());
                if before.as_ref().map(|old| (&old.base, &old.overrides))
                    != after.map(|new| (&new.base, &new.overrides))
                {
                    self.targets = None;
                }
                if let Some(member) = &member {
                    view.members.insert(name, MemberView { spec: (*member.spec).clone(), report: after.cloned() });
                }
            }
        }
    }
}

impl World {
    pub fn restart_operator(&mut self, replica: usize, runs_from: Option<Millis>) {
        self.operators[replica] = Operator::new(runs_from);
        self.api.unwatch(Actor::Operator(replica));
        self.clock.wake_at(Actor::Operator(replica), self.clock.now);
    }

    pub fn run_operator(&mut self, replica: usize) {
        let (me, operator) = (Actor::Operator(replica), &mut self.operators[replica]);
        match operator.runs_from {
            Some(time) if time > self.clock.now => return self.clock.wake_at(me, time),
            Some(_) if self.site.is_api_up() => {}
            Some(_) | None => return,
        }
        self.api.receive(me, &mut self.clock).into_iter().for_each(|snapshot| operator.see(snapshot));
        if !operator.has_news || !self.site.takes_writes() {
            return;
        }
        operator.view.now = self.clock.now.to_string();
        let targets = operator.targets.get_or_insert_with(|| Targets::of(&operator.view));
        let Some(action) = plan(&operator.view, targets) else {
            operator.has_news = false;
            return;
        };
        let (key, has_happened) = self.perform(replica, action);
        let operator = &mut self.operators[replica];
        if has_happened && self.api.weather.times_out && self.clock.one_in(2) {
            self.clock.wake_in(me, SECOND..=2 * SECOND);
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

    /// Returns the object that was written to, and whether the API took the write.
    fn perform(&mut self, replica: usize, action: Action) -> (Key, bool) {
        let index = |name: &NodeName| self.site.machines.iter().position(|machine| machine.name == *name).unwrap_or(0);
        let is_current = |key: Key| self.operators[replica].viewed.get(&key) == Some(&self.api.version(key));
        let (key, is_taken) = match &action {
            Action::SaveRevision { revision, .. } => {
                (Key::Revisions, !self.api.revisions.contains_key(&revision.name()))
            }
            Action::PruneRevision(name) => (Key::Revisions, self.api.revisions.contains_key(name)),
            Action::WriteStatus(_) => (Key::Cluster, is_current(Key::Cluster)),
            Action::CreateMember(name) => (Key::Member(index(name)), self.api.members[index(name)].is_none()),
            Action::DeleteMember(name) => (Key::Member(index(name)), self.api.members[index(name)].is_some()),
            Action::WriteMember(name, _) => (Key::Member(index(name)), is_current(Key::Member(index(name)))),
            _ => (Key::Cluster, false),
        };
        if !is_taken {
            return (key, false);
        }
        match action {
            Action::SaveRevision { revision, number } => {
                self.clock.log("operator", format_args!("saves revision {number}"));
                self.api.revisions.insert(revision.name(), (number, *revision));
            }
            Action::PruneRevision(name) => drop(self.api.revisions.remove(&name)),
            Action::WriteStatus(status) => self.write_status(*status),
            Action::CreateMember(name) => {
                self.api.members[index(&name)] = Some(Member { spec: Rc::default(), report: None })
            }
            Action::DeleteMember(name) => self.api.members[index(&name)] = None,
            Action::WriteMember(name, spec) => self.write_orders(index(&name), *spec),
            _ => {}
        }
        self.api.publish(key, &mut self.clock);
        (key, true)
    }

    fn write_status(&mut self, status: Status) {
        let before = self.api.status.condition("Progressing");
        let is_new = |reason: &str| reason != "Rolling" && before.is_none_or(|before| before.reason != reason);
        if let Some(now) = status.condition("Progressing").filter(|now| is_new(&now.reason)) {
            self.clock.log("status", format_args!("{}: {}", now.reason, now.message));
        }
        self.checker.status_written(&self.site, &status);
        self.api.status = Rc::new(status);
    }

    fn write_orders(&mut self, node: usize, spec: EtcdMemberSpec) {
        let Some(member) = &mut self.api.members[node] else { return };
        if let Some(order) =
            spec.order.as_ref().filter(|order| member.spec.order.as_ref().is_none_or(|old| old.id != order.id))
        {
            let (name, mend) = (&self.site.machines[node].name, if order.mend { ", to mend it" } else { "" });
            self.clock.log("operator", format_args!("order {} to {name}: {:?}{mend}", order.id, order.verb));
        }
        member.spec = Rc::new(spec);
    }
}
