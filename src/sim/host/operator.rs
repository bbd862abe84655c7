//! The operator's watches, writes and Lease.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::{API_ANSWERS, API_TIMES_OUT, Handle};
use crate::api::cluster::Status;
use crate::api::failure::Failure;
use crate::ids::{Millis, NodeName};
use crate::operator::hearing::Pulse;
use crate::operator::{self, Host, Sight};
use crate::plan::refusals::Kind;
use crate::plan::{Action, MemberView, NodeView, View};
use crate::settings::salvage;
use crate::sim::api::{Key, Object, Snapshot};
use crate::sim::clock::SECOND;
use crate::sim::drain::Cordon;
use crate::sim::scenario::{node_index, node_name};

const LONGEST_PAUSE: Millis = 30 * SECOND;
/// A holder that cannot renew the Lease stops acting after this.
const TENURE: Millis = 10 * SECOND;

struct OperatorPod<'a> {
    handle: Handle<'a>,
    replica: usize,
    /// What has come since the view was last updated.
    arrived: Vec<Snapshot>,
    /// The version of each object in the view.
    viewed: BTreeMap<Key, u64>,
    /// That of its own last write or read. The copy takes nothing older.
    floor: BTreeMap<Key, u64>,
    distrusted: Vec<Kind>,
}

pub async fn run(handle: Handle<'_>, replica: usize) {
    let (arrived, viewed, floor) = Default::default();
    operator::run(&mut OperatorPod { handle, replica, arrived, viewed, floor, distrusted: Kind::ALL.into() }).await;
}

impl OperatorPod<'_> {
    /// Says whether there is news.
    fn receive(&mut self) -> bool {
        let world = &mut *self.handle.world.borrow_mut();
        if !world.site.is_api_up() {
            return !self.arrived.is_empty();
        }
        let is_news = |it: &Snapshot| {
            self.floor.get(&it.key) <= Some(&it.version) && self.viewed.get(&it.key) != Some(&it.version)
        };
        self.arrived.extend(world.api.receive(self.handle.me, &mut world.clock).into_iter().filter(is_news));
        let listed = std::mem::take(&mut self.distrusted);
        for key in world.api.keys().filter(|key| listed.contains(&key.kind())) {
            self.floor.insert(key, world.api.version(key));
            self.arrived.push(world.api.get(key));
        }
        !self.arrived.is_empty() || !listed.is_empty()
    }
}

fn see(view: &mut View, object: Object) {
    match object {
        Object::Cluster(wish, status) => {
            if view.generation != wish.generation {
                (view.spec, view.typo) = match &wish.spec {
                    Ok(spec) => (Ok(spec.clone()), None),
                    Err(_) => salvage::read(&serde_json::json!(wish.written)),
                };
            }
            let steering = &mut view.steering;
            (steering.paused, steering.restore_legacy) = (wish.paused, wish.restore_legacy);
            (steering.restarted_at, steering.resumed_epoch) = (wish.restarted_at.clone(), wish.resumed_epoch);
            steering.called_off.clone_from(&wish.called_off);
            (view.generation, view.status) = (wish.generation, Status::clone(&status));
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
        Object::Member(node, None) => drop(view.members.remove(&node_name(node))),
        Object::Member(node, Some(member)) => {
            let viewed: &mut MemberView = view.members.entry(node_name(node)).or_default();
            if viewed.spec != *member.spec {
                viewed.spec = Rc::unwrap_or_clone(member.spec);
            }
            if viewed.report.as_ref() != member.report.as_deref() {
                viewed.report = member.report.map(Rc::unwrap_or_clone);
            }
        }
    }
}

impl Host for OperatorPod<'_> {
    fn now(&self) -> Millis {
        self.handle.now()
    }

    fn seconds(&self) -> i64 {
        (self.now() / SECOND).cast_signed()
    }

    async fn sleep(&mut self, time: Millis) {
        self.handle.wait(time).await;
    }

    async fn pause(&mut self, time: Millis) -> bool {
        if self.receive() {
            return true;
        }
        let longest = if self.handle.world().api.status.ledger.bake.is_some() { 5 * SECOND } else { LONGEST_PAUSE };
        let (end, lapse) = (self.handle.thinned(time, longest), self.handle.world().next_lapse());
        self.handle.doze(lapse.map_or(end, |lapse| lapse.min(end))).await;
        self.receive()
    }

    fn update(&mut self, view: &mut View) -> Sight {
        self.receive();
        for Snapshot { key, version, object } in self.arrived.drain(..) {
            if self.floor.get(&key) <= Some(&version) && self.viewed.insert(key, version) != Some(version) {
                see(view, object);
            }
        }
        view.now = self.handle.world().clock.date();
        self.handle.change().operators[self.replica].vouches = None;
        if self.distrusted.is_empty() { Sight::Cluster } else { Sight::Partial }
    }

    fn pulses(&self) -> Vec<(NodeName, Pulse)> {
        let world = self.handle.world();
        let pulse = |node| Pulse { version: self.viewed.get(&Key::Member(node)).copied(), ..world.pulse(node) };
        world.site.machines.iter().enumerate().map(|(node, machine)| (machine.name.clone(), pulse(node))).collect()
    }

    fn distrust(&mut self, kinds: &[Kind]) {
        self.distrusted.extend(kinds);
    }

    async fn learn_servers(&mut self) {
        self.handle.wait_about(API_ANSWERS).await;
    }

    async fn write(&mut self, action: Action, view: &View) -> Result<Vec<String>, Failure> {
        let handle = self.handle;
        handle.wait_about(API_ANSWERS).await;
        if !handle.world().site.takes_writes() {
            let is_hung = !handle.world().site.is_api_up();
            handle.wait(if is_hung { API_TIMES_OUT } else { 0 }).await;
            return Err(Failure::Unanswered("the API server does not answer".into()));
        }
        let written = {
            let world = &mut *handle.change();
            if world.api.weather.refuses.is_some_and(|refused| refused.covers(&action)) {
                return Err(Failure::Refused { code: 403, message: "an admission rule denies it".into() });
            }
            if let Action::Drain(node) = &action {
                return Ok(world.evict_tenants(node_index(node)));
            }
            let is_progress = matches!(&action, Action::WriteStatus(status) if status.ledger != view.status.ledger);
            let is_read_first = matches!(action, Action::CreateGuard(_));
            let (key, has_happened) = world.perform((view, &self.viewed), action);
            let is_unanswered = has_happened && world.api.weather.times_out && world.clock.one_in(2);
            if has_happened {
                world.count_write(handle.me, is_progress);
            }
            if is_unanswered {
                Err(Failure::Unanswered("no answer in time".into()))
            } else if has_happened || is_read_first && key.kind() != Kind::Pods {
                self.floor.insert(key, world.api.version(key));
                self.arrived.push(world.api.get(key));
                Ok(Vec::new())
            } else {
                Err(Failure::Stale("the object has been modified".into()))
            }
        };
        handle.wait(if matches!(written, Err(Failure::Unanswered(_))) { API_TIMES_OUT } else { 0 }).await;
        written
    }

    fn leads(&self) -> bool {
        let world = self.handle.world();
        let can_renew = world.leases.unwritable_since.is_none_or(|since| world.clock.now < since + TENURE);
        world.operators[self.replica].runs_from.is_some() && can_renew
    }

    fn vouch(&mut self, verdict: Result<(), String>) {
        self.handle.change().operators[self.replica].vouches = verdict.ok().map(|()| 0);
    }
}
