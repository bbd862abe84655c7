//! The Kubernetes API: versioned objects, and watches that can be late, repeat themselves or lose events.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::rc::Rc;

use super::clock::{Actor, Clock, SECOND};
use super::drain::Cordon;
use super::guards::{Budget, GuardPod};
use super::scenario::Refused;
use super::site::Site;
use crate::api::cluster::Status;
use crate::api::member::EtcdMemberSpec;
use crate::api::report::Report;
use crate::api::revision::Revision;
use crate::ids::Millis;
use crate::plan::refusals::Kind;
use crate::plan::{BudgetView, Guard, TaskView};
use crate::settings::Invalid;
use crate::settings::spec::Spec;

const PROMPT: RangeInclusive<Millis> = 5..=30;
const LATE: RangeInclusive<Millis> = 5..=20 * SECOND;
const REPEATED: RangeInclusive<Millis> = 100..=40 * SECOND;
/// How long the node controller waits for a kubelet's heartbeat.
const NODE_GRACE: Millis = 50 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Cluster,
    Revisions,
    Tasks,
    Node(usize),
    Member(usize),
    Guard(usize),
    Budget,
}

impl Key {
    pub fn kind(self) -> Kind {
        match self {
            Self::Cluster => Kind::Cluster,
            Self::Revisions => Kind::Revisions,
            Self::Tasks => Kind::Tasks,
            Self::Node(_) => Kind::Nodes,
            Self::Member(_) => Kind::Members,
            Self::Guard(_) => Kind::Pods,
            Self::Budget => Kind::Budget,
        }
    }
}

/// The part of the EtcdCluster that the user writes.
#[derive(Clone)]
pub struct Wish {
    pub generation: i64,
    pub spec: Result<Spec, Invalid>,
    /// As it was written, which counts while `spec` has a mistake.
    pub written: Spec,
    pub paused: bool,
    pub restarted_at: Option<String>,
    pub resumed_epoch: Option<u32>,
    pub restore_legacy: bool,
    pub called_off: Option<String>,
}

#[derive(Clone)]
pub struct Member {
    pub spec: Rc<EtcdMemberSpec>,
    pub report: Option<Rc<Report>>,
    pub created: Millis,
}

#[derive(Clone)]
pub enum Object {
    Cluster(Rc<Wish>, Rc<Status>),
    Revisions(BTreeMap<String, i64>),
    Tasks(Rc<BTreeMap<String, TaskView>>),
    Node(usize, bool, Option<Cordon>),
    DeletedNode(usize),
    Guard(usize, Option<Guard>),
    Budget(Option<BudgetView>),
    Member(usize, Option<Member>),
}

/// An object as it was at one version.
#[derive(Clone)]
pub struct Snapshot {
    pub key: Key,
    pub version: u64,
    pub object: Object,
}

#[derive(Default)]
pub struct Weather {
    pub is_stale: bool,
    pub repeats: bool,
    pub drops: bool,
    pub times_out: bool,
    pub refuses: Option<Refused>,
}

pub struct Api {
    pub wish: Rc<Wish>,
    pub status: Rc<Status>,
    pub revisions: Rc<BTreeMap<String, (i64, Revision)>>,
    pub tasks: Rc<BTreeMap<String, TaskView>>,
    pub members: Vec<Option<Member>>,
    pub weather: Weather,
    pub guards: Vec<Option<GuardPod>>,
    pub budget: Option<Budget>,
    pub cordons: Vec<Option<Cordon>>,
    pub ready: Vec<bool>,
    pub deleted_nodes: Vec<usize>,
    silent_since: Vec<Option<Millis>>,
    versions: BTreeMap<Key, u64>,
    watches: Vec<Watch>,
}

struct Watch {
    client: Actor,
    in_flight: Vec<(Millis, Snapshot)>,
}

impl Api {
    pub fn new(nodes: usize, wish: Wish) -> Self {
        Self {
            wish: Rc::new(wish),
            status: Rc::default(),
            revisions: Rc::default(),
            deleted_nodes: Vec::new(),
            tasks: Rc::default(),
            members: vec![None; nodes],
            weather: Weather::default(),
            guards: (0..nodes).map(|_| None).collect(),
            budget: None,
            cordons: vec![None; nodes],
            ready: vec![true; nodes],
            silent_since: vec![None; nodes],
            versions: BTreeMap::new(),
            watches: Vec::new(),
        }
    }

    pub fn add_node(&mut self, clock: &mut Clock) {
        self.members.push(None);
        self.guards.push(None);
        self.cordons.push(None);
        self.ready.push(true);
        self.silent_since.push(None);
        self.publish(Key::Node(self.ready.len() - 1), clock);
    }

    pub fn version(&self, key: Key) -> u64 {
        self.versions.get(&key).copied().unwrap_or(0)
    }

    pub fn get(&self, key: Key) -> Snapshot {
        let object = match key {
            Key::Cluster => Object::Cluster(self.wish.clone(), self.status.clone()),
            Key::Revisions => {
                Object::Revisions(self.revisions.iter().map(|(name, (number, _))| (name.clone(), *number)).collect())
            }
            Key::Tasks => Object::Tasks(self.tasks.clone()),
            Key::Node(node) if self.deleted_nodes.contains(&node) => Object::DeletedNode(node),
            Key::Node(node) => Object::Node(node, self.ready[node], self.cordons[node]),
            Key::Guard(node) => Object::Guard(node, self.guards[node].as_ref().map(GuardPod::view)),
            Key::Budget => Object::Budget(self.budget.as_ref().map(Budget::view)),
            Key::Member(node) => Object::Member(node, self.members[node].clone()),
        };
        Snapshot { key, version: self.version(key), object }
    }

    /// Starts a client's watch afresh, with a list.
    pub fn list(&mut self, client: Actor) -> Vec<Snapshot> {
        self.unwatch(client);
        self.watches.push(Watch { client, in_flight: Vec::new() });
        self.keys().filter(|key| is_watched(client, *key)).map(|key| self.get(key)).collect()
    }

    pub fn keys(&self) -> impl Iterator<Item = Key> + use<> {
        let of_nodes = (0..self.members.len()).flat_map(|node| [Key::Node(node), Key::Member(node), Key::Guard(node)]);
        [Key::Cluster, Key::Revisions, Key::Tasks, Key::Budget].into_iter().chain(of_nodes)
    }

    /// When something next reaches a client. One without a watch gets its list at once.
    pub fn next_event(&self, client: Actor) -> Option<Millis> {
        let watch = self.watches.iter().find(|watch| watch.client == client);
        watch.map_or(Some(0), |watch| watch.in_flight.first().map(|(due, _)| *due))
    }

    pub fn unwatch(&mut self, client: Actor) {
        self.watches.retain(|watch| watch.client != client);
    }

    /// Ends every watch, as 410 Gone does.
    pub fn expire_watches(&mut self, clock: &mut Clock) {
        self.watches.drain(..).for_each(|watch| clock.wake_in(watch.client, PROMPT));
    }

    /// The events that have reached a client, after a list if it has no watch.
    pub fn receive(&mut self, client: Actor, clock: &mut Clock) -> Vec<Snapshot> {
        let Some(watch) = self.watches.iter_mut().find(|watch| watch.client == client) else {
            return self.list(client);
        };
        let arrived = watch.in_flight.partition_point(|(due, _)| *due <= clock.now);
        if let Some((due, _)) = watch.in_flight.get(arrived) {
            clock.wake_at(client, *due);
        }
        watch.in_flight.drain(..arrived).map(|(_, snapshot)| snapshot).collect()
    }

    /// Gives a changed object its next version, and tells its watchers.
    pub fn publish(&mut self, key: Key, clock: &mut Clock) {
        *self.versions.entry(key).or_default() += 1;
        let (snapshot, weather) = (self.get(key), &self.weather);
        for watch in self.watches.iter_mut().filter(|watch| is_watched(watch.client, key)) {
            if weather.drops && clock.one_in(2) {
                continue;
            }
            let earlier = watch.in_flight.iter().filter(|(_, sent)| sent.key == key).map(|(due, _)| *due);
            let in_order = earlier.max().filter(|_| !weather.repeats).unwrap_or(0);
            let first = clock.after(if weather.is_stale { LATE } else { PROMPT }).max(in_order);
            let again = (weather.repeats && clock.one_in(2)).then(|| clock.after(REPEATED));
            for due in [Some(first), again].into_iter().flatten() {
                let place = watch.in_flight.partition_point(|(other, _)| *other <= due);
                watch.in_flight.insert(place, (due, snapshot.clone()));
                clock.wake_at(watch.client, due);
            }
        }
    }

    /// A kubelet sends its heartbeat through its own node's API server.
    pub fn run_node_controller(&mut self, site: &Site, clock: &mut Clock) {
        for node in site.nodes() {
            let is_heard = site.is_syncing(node) && site.is_api_ready(node);
            self.silent_since[node] = (!is_heard).then(|| self.silent_since[node].unwrap_or(clock.now));
            let grace_ends = self.silent_since[node].map(|since| since + NODE_GRACE);
            if let Some(time) = grace_ends.filter(|time| *time > clock.now) {
                clock.wake_at(Actor::NodeController, time);
            } else if self.ready[node] != is_heard && site.takes_writes() {
                self.ready[node] = is_heard;
                self.publish(Key::Node(node), clock);
                clock.wake_at(Actor::Guards, clock.now);
            }
        }
    }
}

fn is_watched(client: Actor, key: Key) -> bool {
    if let Actor::Agent(node) = client { key == Key::Member(node) } else { true }
}
