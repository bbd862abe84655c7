//! Everything in one run, and the loop that gives each actor its turns.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::agent::Agent;
use super::api::{Api, Wish};
use super::check::Checker;
use super::clock::{Actor, Clock, SECOND};
use super::drain::Drainer;
use super::etcd::Raft;
use super::keeper::Keeper;
use super::leases::Leases;
use super::membership::Listing;
use super::neighbours::Neighbours;
use super::node_job::Backup;
use super::operator::Operator;
use super::pod::Pod;
use super::restore::Contents;
use super::scenario::{Cluster, Scenario};
use super::script::{Cue, Deed, describe};
use super::site::{Process, Site, State};
use crate::ids::Millis;

/// Longer than the kubelet's longest back-off: what has not stirred by then never will.
const SILENCE: Millis = 400 * SECOND;
/// A rollout makes about 40 writes a member. This many, with nothing new from outside, is a loop.
const WRITES_TO_CONVERGE: u32 = 3_000;
/// Each remedy may need the one before, and members are replaced one at a time.
const ROUNDS_OF_REPAIR: usize = 10;

pub struct World {
    pub clock: Clock,
    pub site: Site,
    pub api: Api,
    pub operators: [Operator; 2],
    pub agents: Vec<Agent>,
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
        let listings =
            machines.iter().enumerate().map(|(node, machine)| Listing::started(node, machine.id.clone(), false));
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
        };
        Self {
            clock: Clock::new(seed),
            checker: Checker::new(&site, &wish),
            api: Api::new(cluster.members, wish),
            operators: [Operator::new(Some(0)), Operator::new(None)],
            agents: site.nodes().map(|_| Agent::default()).collect(),
            keepers: site.nodes().map(|_| Keeper::default()).collect(),
            site,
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

    /// Plays the scenario until nothing more happens, fixes what is left broken, and judges both ends.
    pub fn play(&mut self, scenario: &Scenario, with_timeline: bool) -> Result<(), String> {
        let Cluster { members, version, spec, adopted, .. } = &scenario.cluster;
        self.settle();
        if *adopted {
            self.run_until_silent().map_err(|why| format!("during adoption: {why}"))?;
            self.site.move_leader(0, &mut self.clock);
            self.settle();
            self.run_until_silent()?;
        }
        self.begin(with_timeline);
        let state = if *adopted { "adopted" } else { "about to be adopted" };
        self.clock.log("start", format_args!("{members} member(s) on etcd {version}, {state} with {}", describe(spec)));
        self.load_script(scenario);
        self.run_until_silent()?;
        self.checker.at_rest(&self.site)?;
        let expected = self.check_expectations(scenario);
        self.cues.clear();
        self.traps.clear();
        for _ in 0..ROUNDS_OF_REPAIR {
            if self.administer() {
                // Nobody types twice in one second.
                self.clock.wake_at(Actor::Script, self.clock.now + SECOND);
                self.run_until_silent()?;
            }
        }
        Checker::check_cordons(&self.site, &self.api.cordons)?;
        self.checker.at_end(&self.site, &self.api.wish, &self.api.status)?;
        Checker::check_tasks(&self.site, &self.api.status, &self.api.tasks)?;
        self.clock.now = self.last_activity.max(self.last_change);
        self.clock.log("end", format_args!("{} healthy, {} updated", self.api.status.healthy, self.api.status.updated));
        expected
    }

    /// What is counted for the expectations starts here.
    fn begin(&mut self, with_timeline: bool) {
        self.clock.begin(with_timeline);
        (self.writes, self.site.raft.leader_changes, self.last_activity) = (0, 0, self.clock.now);
        self.site.machines.iter_mut().for_each(|machine| machine.longest_api_stall = 0);
        self.checker.installs.fill(0);
        self.site.fewest_up = self.site.machines.len();
    }

    fn run_until_silent(&mut self) -> Result<(), String> {
        let (mut cues, mut writes) = (self.cues.len(), self.writes);
        let mut busy_until = self.busy_until().max(self.clock.now);
        while let Some(actor) = self.clock.advance(busy_until + SILENCE) {
            self.check_status(self.clock.now);
            match actor {
                Actor::Script | Actor::Neighbours => {}
                Actor::Guards => self.run_guards(),
                Actor::Drainer(node) => self.run_drainer(node),
                Actor::Raft => self.site.run_raft(&mut self.clock),
                Actor::NodeController => self.api.run_node_controller(&self.site, &mut self.clock),
                Actor::Kubelet(node) => self.site.run_kubelet(node, &mut self.clock),
                Actor::Keeper(node) => self.run_keeper(node),
                Actor::Agent(node) => self.run_agent(node),
                Actor::Operator(replica) => self.run_operator(replica),
            }
            self.settle();
            self.run_script();
            self.run_neighbours();
            self.tend_leases();
            self.checker.verdict()?;
            busy_until = busy_until.max(self.busy_until());
            let is_fault_at_work = self.cues.iter().any(|cue| matches!(cue.deed, Deed::Heal(_)));
            if cues != self.cues.len() || is_fault_at_work {
                (cues, writes) = (self.cues.len(), self.writes);
            } else if self.writes - writes > WRITES_TO_CONVERGE {
                return Err(format!("P8: {WRITES_TO_CONVERGE} writes after the last change or fault, and no end"));
            }
        }
        if self.site.takes_writes() && self.would_rewrite_status(busy_until + SILENCE) {
            return Err("P8: with nothing new, the operator would write the status again".into());
        }
        self.check_status(busy_until + SILENCE);
        self.checker.verdict()
    }

    /// Until when something is known to be coming: a cue, a process that is back, a slow start that ends, or load.
    fn busy_until(&self) -> Millis {
        let loading = self.site.machines.iter().filter_map(|machine| match machine.process.as_ref()? {
            Process { state: State::Loading { until }, started, .. } if until - started > SECOND => Some(*until),
            Process { fails_at, .. } => *fails_at,
        });
        let restarts = self.keepers.iter().map(|keeper| keeper.starts_at).chain(self.operators[0].runs_from);
        let restarts = restarts.chain(self.agents.iter().map(|agent| agent.runs_from));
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
        (self.site.has_changed, self.last_change) = (false, self.clock.now);
        self.api.run_node_controller(&self.site, &mut self.clock);
        self.run_guards();
        let is_calm = self.site.nodes().all(|node| self.site.serves(node));
        for node in self.site.nodes() {
            let is_at_rest =
                is_calm && self.keepers[node].journal().step().is_none() && !self.keepers[node].journal().is_busy();
            self.clock.wake_in(Actor::Keeper(node), if is_at_rest { 50..=2 * SECOND } else { 50..=250 });
            self.clock.wake_in(Actor::Agent(node), 5..=100);
        }
        (0..self.operators.len()).for_each(|replica| self.clock.wake_in(Actor::Operator(replica), 5..=100));
    }
}
