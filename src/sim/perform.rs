//! What the API does with each of the operator's writes.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::api::{Key, Member};
use super::clock::Actor;
use super::drain::Cordon;
use super::guards::{Budget, GuardPod};
use super::scenario::{Refused, node_index};
use super::tasks::describe;
use super::world::World;
use crate::api::cluster::{Condition, Status};
use crate::api::member::EtcdMemberSpec;
use crate::code::Code;
use crate::plan::refusals::Kind;
use crate::plan::{Action, View};

impl World {
    /// The write is against the view, whose objects have those versions. Returns the object that was written to, and
    /// whether the API took the write.
    pub fn perform(&mut self, (view, viewed): (&View, &BTreeMap<Key, u64>), action: Action) -> (Key, bool) {
        let index = node_index;
        let is_current = |key: Key| viewed.get(&key).copied().unwrap_or(0) == self.api.version(key);
        let has_new_order = |name| {
            self.api.status.ledger.open.get(name).is_some_and(|order| Some(order) != view.status.ledger.open.get(name))
        };
        let (key, is_taken) = match &action {
            Action::SaveRevision { revision, .. } => {
                (Key::Revisions, !self.api.revisions.contains_key(&revision.name()))
            }
            Action::PruneRevision(name) => (Key::Revisions, self.api.revisions.contains_key(name)),
            Action::WriteStatus(_) => (Key::Cluster, is_current(Key::Cluster)),
            Action::CreateMember(name) => (Key::Member(index(name)), self.api.members[index(name)].is_none()),
            Action::DeleteMember(name) => (Key::Member(index(name)), self.api.members[index(name)].is_some()),
            Action::WriteMember(name, _) => (Key::Member(index(name)), is_current(Key::Member(index(name)))),
            Action::SetBudget(_) => (Key::Budget, is_current(Key::Budget)),
            Action::CreateGuard(name) if self.api.cordons[index(name)].is_some() => (Key::Node(index(name)), false),
            Action::CreateGuard(name) if has_new_order(name) => (Key::Cluster, false),
            Action::CreateGuard(name) => (Key::Guard(index(name)), self.api.guards[index(name)].is_none()),
            Action::DeleteGuard(name) | Action::EvictGuard(name) => {
                (Key::Guard(index(name)), self.api.guards[index(name)].is_some())
            }
            Action::Cordon(name) | Action::Uncordon(name) => {
                (Key::Node(index(name)), is_current(Key::Node(index(name))))
            }
            Action::CreateTask(name, _) => (Key::Tasks, !self.api.tasks.contains_key(name)),
            Action::WriteTask(name, _) => (Key::Tasks, view.tasks.get(name) == self.api.tasks.get(name)),
            Action::DeleteTask(name) => (Key::Tasks, self.api.tasks.contains_key(name)),
            // A drain is no single write, and the model has no kubeadm-config.
            Action::Drain(_) | Action::WriteKubeadmConfig(_) => (Key::Cluster, false),
        };
        if !is_taken {
            return (key, false);
        }
        match action {
            Action::SaveRevision { revision, number } => {
                self.clock.log("operator", format_args!("saves revision {number}"));
                Rc::make_mut(&mut self.api.revisions).insert(revision.name(), (number, *revision));
            }
            Action::PruneRevision(name) => drop(Rc::make_mut(&mut self.api.revisions).remove(&name)),
            Action::WriteStatus(status) => self.write_status(*status),
            Action::CreateMember(name) => {
                self.api.members[index(&name)] =
                    Some(Member { spec: Rc::default(), report: None, created: self.clock.now })
            }
            Action::DeleteMember(name) => self.api.members[index(&name)] = None,
            Action::WriteMember(name, spec) => self.write_orders(index(&name), *spec),
            Action::SetBudget(min_available) => self.write_budget(min_available),
            Action::CreateGuard(name) => self.set_guard(index(&name), Some(GuardPod::default())),
            Action::DeleteGuard(name) => self.set_guard(index(&name), None),
            Action::EvictGuard(name) => {
                if !self.evict_guard(index(&name)) {
                    return (Key::Budget, false);
                }
                self.clock.log("operator", format_args!("evicts the guard of {name}"));
            }
            Action::Cordon(name) => {
                self.clock.log("operator", format_args!("cordons {name}"));
                self.set_cordon(index(&name), Some(Cordon::Ours));
            }
            Action::Uncordon(name) => {
                let node = index(&name);
                self.clock.log("operator", format_args!("uncordons {name}"));
                self.checker.uncordoning(&self.site, node, self.api.cordons[node]);
                self.set_cordon(node, None);
            }
            Action::CreateTask(name, spec) => {
                self.clock.log("operator", format_args!("asks for {}", describe(&spec)));
                self.create_task(name, spec);
            }
            Action::WriteTask(name, status) => self.write_task(&name, *status),
            Action::DeleteTask(name) => drop(Rc::make_mut(&mut self.api.tasks).remove(&name)),
            Action::Drain(_) | Action::WriteKubeadmConfig(_) => {}
        }
        if !matches!(key, Key::Guard(_) | Key::Node(_)) {
            self.api.publish(key, &mut self.clock);
        }
        (key, true)
    }

    fn write_budget(&mut self, min_available: Option<u32>) {
        match min_available {
            Some(count) => self.clock.log("operator", format_args!("the budget needs {count} guards")),
            None => self.clock.log("operator", "deletes the budget"),
        }
        self.api.budget = min_available.map(Budget::new);
        self.clock.wake_at(Actor::Guards, self.clock.now);
    }

    fn write_status(&mut self, status: Status) {
        let before = self.api.status.condition("Progressing");
        let is_new = |now: &&Condition| match &now.reason {
            _ if phase(&now.message).is_some() && phase(&now.message) != before.and_then(|it| phase(&it.message)) => {
                true
            }
            Code::Rolling | Code::BudgetClosed | Code::Procedure => false,

            Code::AwaitingLegacy => before.is_none_or(|before| before.message != now.message),
            reason => before.is_none_or(|before| before.reason != *reason),
        };
        if let Some(now) = status.condition("Progressing").filter(is_new) {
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
            let (name, fix) = (&self.site.machines[node].name, if order.fix { ", to fix it" } else { "" });
            self.clock.log("operator", format_args!("order {} to {name}: {:?}{fix}", order.id, order.verb));
        }
        member.spec = Rc::new(spec);
    }
}

/// What a message says of a procedure and its phase.
fn phase(message: &str) -> Option<&str> {
    Some(message.split_once("): ")?.0).filter(|heading| heading.contains(", phase "))
}

impl Refused {
    pub fn covers(self, action: &Action) -> bool {
        let kind = match self {
            Self::Status => Kind::Cluster,
            Self::Revisions => Kind::Revisions,
            Self::Nodes => Kind::Nodes,
            Self::Guards => {
                return matches!(action, Action::CreateGuard(_) | Action::DeleteGuard(_) | Action::EvictGuard(_));
            }
        };
        action.kinds().contains(&kind)
    }
}
