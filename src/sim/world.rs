//! Everything in one run.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::api::{Api, Wish};
use super::check::Checker;
use super::clock::{Actor, Clock, SECOND};
use super::drain::Drainer;
use super::etcd::Raft;
use super::leases::Leases;
use super::membership::Listing;
use super::neighbours::Neighbours;
use super::node_job::Backup;
use super::pod::Pod;
use super::processes::{self, Keeper, Life};
use super::restore::Contents;
use super::scenario::Cluster;
use super::script::Cue;
use super::site::{Process, Site, State};
use crate::ids::Millis;

pub struct World {
    pub clock: Clock,
    pub site: Site,
    pub api: Api,
    pub operators: [processes::Pod; 2],
    pub agents: Vec<processes::Pod>,
    pub lives: Life,
    /// Of etcd-warden, as the agents run it.
    pub build: u32,
    /// A process has done something since the others last had their look.
    pub is_stirred: bool,
    /// Whether the API took reads and writes, and whom it could be reached from, at the last change.
    api_state: (bool, bool, Vec<bool>),
    pub leases: Leases,
    pub keepers: Vec<Keeper>,
    pub drainers: BTreeMap<usize, Drainer>,
    pub neighbours: Neighbours,
    pub checker: Checker,
    pub cues: Vec<Cue>,
    /// Oldest first.
    pub backups: Vec<Backup>,
    /// For each node that does not serve, the API as its data has it.
    pub left_with: BTreeMap<usize, Rc<Contents>>,
    /// Manifests that a keeper found or wrote, and may put back.
    pub known_pods: Vec<Rc<Pod>>,
    /// By our processes, to the API, a disk or etcd.
    pub writes: u32,
    /// The writes after which the writer dies, and whether its node does too.
    pub traps: Vec<(u32, bool)>,
    /// The last write or cue.
    pub last_activity: Millis,
    /// The last change to the ground truth.
    pub last_change: Millis,
}

impl World {
    pub fn new(cluster: &Cluster, seed: u64) -> Self {
        let layout = |node: usize| cluster.layouts.get(node).or(cluster.layouts.last()).copied().unwrap_or_default();
        let machines: Vec<_> = (0..cluster.members).map(|node| layout(node).machine(node, &cluster.version)).collect();
        let known_pods: Vec<_> = machines.iter().filter_map(|machine| machine.manifest.clone()).collect();
        let listings = machines.iter().enumerate().map(|(node, machine)| {
            Listing::started(node, machine.id.clone(), false, super::network::first_address(node))
        });
        let mut raft = Raft::new(0, known_pods.first().map_or(0, |pod| pod.version.minor), listings.collect());
        raft.leader = Some(0);
        let site = Site { machines, raft, fewest_up: cluster.members, has_changed: true, ..Site::default() };
        let wish = Wish {
            generation: 1,
            spec: cluster.spec.clone().normalized(),
            written: cluster.spec.clone(),
            paused: false,
            restarted_at: None,
            resumed_epoch: None,
            restore_legacy: false,
            called_off: None,
        };
        Self {
            clock: Clock::new(seed),
            checker: Checker::new(&site, &wish),
            api: Api::new(cluster.members, wish),
            operators: Default::default(),
            agents: site.nodes().map(|_| Default::default()).collect(),
            keepers: site.nodes().map(|_| Keeper::default()).collect(),
            site,
            lives: 0,
            build: 0,
            is_stirred: false,
            api_state: Default::default(),
            leases: Leases::default(),
            drainers: BTreeMap::new(),
            neighbours: Neighbours::default(),
            cues: Vec::new(),
            backups: Vec::new(),
            left_with: BTreeMap::new(),
            known_pods,
            writes: 0,
            traps: Vec::new(),
            last_activity: 0,
            last_change: 0,
        }
    }

    /// What is counted for the expectations starts here.
    pub fn begin(&mut self, with_timeline: bool) {
        self.clock.begin(with_timeline);
        (self.writes, self.site.raft.leader_changes, self.last_activity) = (0, 0, self.clock.now);
        self.site.machines.iter_mut().for_each(|machine| machine.longest_api_stall = 0);
        self.checker.installs.fill(0);
        self.site.fewest_up = self.site.machines.len();
    }

    /// Until when something is known to be coming: a cue, a process that is back, a slow start that ends, or load.
    pub fn busy_until(&self) -> Millis {
        let loading = self.site.machines.iter().filter_map(|machine| match machine.process.as_ref()? {
            Process { state: State::Loading { until }, started, .. } if until - started > SECOND => Some(*until),
            Process { fails_at, .. } => fails_at.filter(|_| machine.has_data()),
        });
        let restarts = self.keepers.iter().map(|keeper| keeper.starts_at).chain(self.operators[0].runs_from);
        let restarts = restarts.chain(self.agents.iter().filter_map(|agent| agent.runs_from));
        loading.chain(restarts).chain(self.next_cue()).fold(self.last_activity, Millis::max)
    }

    /// Lets a change to the ground truth take effect, and wakes those who poll it at their next tick.
    pub fn settle(&mut self) {
        if !self.site.has_changed {
            return;
        }
        self.site.run_raft(&mut self.clock);
        self.site.measure(self.clock.now);
        self.checker.site_changed(&self.site);
        self.note_who_falls_behind();
        (self.site.has_changed, self.is_stirred) = (false, true);
        self.api.run_node_controller(&self.site, &mut self.clock);
        self.run_guards();
        self.stir_keepers();
        let reach = self.site.nodes().map(|node| self.site.is_connected(node)).collect();
        let api_state = (self.site.is_api_up(), self.site.takes_writes(), reach);
        if self.api_state != api_state {
            self.api_state = api_state;
            let pods = self.site.nodes().map(Actor::Agent).chain((0..self.operators.len()).map(Actor::Operator));
            pods.for_each(|pod| self.clock.wake_in(pod, 5..=100));
        }
    }
}
