//! The keeper: observes, asks the real step machine, and does what it says.

use std::rc::Rc;

use super::clock::{Actor, SECOND};
use super::command::Commands;
use super::moves::{Builder, Built};
use super::node_job::Run;
use super::observe::PreflightPod;
use super::pod::Pod;
use super::restore::Dump;
use super::scenario::Moment;
use super::site::Rule;
use super::world::World;
use crate::api::member::EtcdMemberSpec;
use crate::api::report::Report;
use crate::ids::{MemberId, Millis};
use crate::step::observation::{Detour, Observation};
use crate::step::reason::Reason;
use crate::step::{self, Action, Inbox, Memory};
use crate::wire::journal::{Journal, Manifest, Phase};
use crate::wire::rebuild::{Plan, Stage};

const RULE_EXPIRES_AFTER: Millis = 5 * SECOND;
const CALM_PACE: Millis = 2 * SECOND;
const DRAIN_TAKES: Millis = 300;
const DEFRAG_TAKES: Millis = 8 * SECOND;
const SIZE_AFTER_DEFRAG: u64 = 100 << 20;

/// What outlives the keeper's process.
#[derive(Default)]
pub struct Keeper {
    pub is_installed: bool,
    pub starts_at: Millis,
    pub stored: Rc<Journal>,
    pub is_journal_torn: bool,
    pub process: Option<Process>,
    pub preflight_pod: Option<PreflightPod>,
    pub commands: Commands,
    /// The copy of a snapshot that `restore` has verified.
    pub staged: Option<Rc<Dump>>,
    pub built: Option<Built>,
}

#[derive(Default)]
pub struct Process {
    pub journal: Rc<Journal>,
    pub inbox: Inbox,
    pub report: Option<Rc<Report>>,
    pub detour: Detour,
    /// The step for which a defragmentation was started.
    pub defragmenting: Option<u32>,
    pub node_job: Option<Run>,
    pub builder: Option<Builder>,
    orders: Option<Rc<EtcdMemberSpec>>,
    memory: Memory,
    drained_at: Millis,
}

impl Process {
    /// Says whether the inbox has changed.
    pub fn take_orders(&mut self, orders: Option<&Rc<EtcdMemberSpec>>) -> bool {
        let is_new =
            self.orders.as_ref().map(Rc::as_ptr) != orders.map(Rc::as_ptr) || self.inbox.leave != orders.is_none();
        if is_new {
            (self.orders, self.inbox.leave) = (orders.cloned(), orders.is_none());
            self.inbox.orders = orders.map(|orders| EtcdMemberSpec::clone(orders)).unwrap_or_default();
        }
        is_new
    }
}

impl Keeper {
    pub fn journal(&self) -> &Journal {
        self.process.as_ref().map_or(&self.stored, |process| &process.journal)
    }

    pub fn is_at(&self, moment: Moment) -> bool {
        let (step, rebuild) = (self.journal().step(), self.journal().rebuild());
        let is_in = |phase: Phase| step.as_ref().is_some_and(|step| step.phase == phase);
        match moment {
            Moment::Waiting => is_in(Phase::Waiting),
            Moment::Claimed => is_in(Phase::Claimed),
            Moment::Retiring => is_in(Phase::Retiring),
            Moment::Gating => is_in(Phase::Gating),
            Moment::Undoing => step.as_ref().is_some_and(|step| step.is_undoing()),
            Moment::GatingTheUndo => self.is_at(Moment::Undoing) && is_in(Phase::Gating),
            Moment::Rebuilding => rebuild.is_some(),
            Moment::Learning => rebuild.as_ref().is_some_and(|it| {
                it.plan == Plan::Join && matches!(it.stage, Stage::Seeding | Stage::Restarting | Stage::Starting)
            }),
        }
    }
}

impl World {
    pub fn kill_keeper(&mut self, node: usize, back_at: Millis) {
        let keeper = &mut self.keepers[node];
        if keeper.process.take().is_some_and(|process| process.journal != keeper.stored) {
            self.checker.record_lost(node);
        }
        keeper.starts_at = back_at;
        if let Some(rule @ Rule::To(_)) = &mut self.site.machines[node].detour {
            *rule = Rule::Orphaned { expires: self.clock.now + RULE_EXPIRES_AFTER };
            self.clock.wake_at(Actor::Kubelet(node), self.clock.now);
        }
        self.site.has_changed = true;
    }

    pub fn run_keeper(&mut self, node: usize) {
        self.start_keeper(node);
        let Some(mut process) = self.keepers[node].process.take() else { return };
        let action = if self.keepers[node].is_journal_torn {
            let problem = Some(Reason::JournalDamaged("it ends too early".into()).notice());
            self.publish_report(node, &mut process, Report { problem, ..Report::default() });
            Action::Rest
        } else {
            self.decide(node, &mut process)
        };
        self.keepers[node].process = Some(process);
        self.act(node, action);
    }

    fn start_keeper(&mut self, node: usize) {
        let keeper = &mut self.keepers[node];
        if keeper.process.is_some() || !keeper.is_installed || !self.site.is_syncing(node) {
            return;
        }
        if keeper.starts_at > self.clock.now {
            return self.clock.wake_at(Actor::Keeper(node), keeper.starts_at);
        }
        keeper.process = Some(Process { journal: keeper.stored.clone(), ..Process::default() });
        self.site.has_changed = true;
    }

    fn decide(&mut self, node: usize, process: &mut Process) -> Action {
        let is_disk_full = self.site.machines[node].is_disk_full;
        if !is_disk_full {
            self.keepers[node].stored = process.journal.clone();
        }
        process.inbox.request = self.current_command(node, &process.journal);
        self.checker.keeper_is_told(node, &process.inbox);
        self.tend_node_job(node, process);
        self.tend_builder(node, process);
        let seen = self.observe(node, process);
        let decision = step::decide(&process.journal, &process.inbox, &seen, &mut process.memory);
        self.set_detour(node, process, &decision.detour);
        let (action, report) = match decision.action {
            Action::Record { urgent: false, .. } if is_disk_full => {
                (Action::Rest, Some(disk_fault(&process.journal, &seen)))
            }
            action => {
                let report = step::report::report(&process.journal, &seen, &action);
                (action, report)
            }
        };
        // The real keeper also looks with no news, and these wait only for time to pass.
        if process.journal.is_on_failed_revision() || seen.reading.is_some() {
            self.clock.wake_at(Actor::Keeper(node), self.clock.now + CALM_PACE);
        }
        if let Some(report) = report {
            self.publish_report(node, process, report);
        }
        action
    }

    fn publish_report(&mut self, node: usize, process: &mut Process, mut report: Report) {
        self.add_node_job_news(node, process, &mut report);
        report.database = report.database.or(process.report.as_ref().and_then(|told| told.database));
        if process.report.as_deref() != Some(&report) {
            process.report = Some(Rc::new(report));
            self.clock.wake_in(Actor::Agent(node), 5..=30);
        }
    }

    fn set_detour(&mut self, node: usize, process: &mut Process, peers: &[MemberId]) {
        let peers: Vec<_> = peers.iter().filter_map(|id| self.site.index_of(id)).collect();
        let (machine, now) = (&mut self.site.machines[node], self.clock.now);
        let relayed = machine.detour.filter(|rule| matches!(rule, Rule::To(_)));
        let (state, rule) = match (peers.first(), &process.detour) {
            (Some(_), _) if machine.lacks_nftables && relayed.is_none() => {
                (Detour::Unavailable("the node has no nftables".into()), machine.detour)
            }
            (Some(first), _) => {
                let kept = peers.iter().map(|peer| Rule::To(*peer)).find(|rule| Some(*rule) == relayed);
                (Detour::Open, kept.or(Some(Rule::To(*first))))
            }
            (None, Detour::Open) => {
                process.drained_at = now + DRAIN_TAKES;
                (Detour::Draining, machine.detour)
            }
            (None, Detour::Draining) if now < process.drained_at => (Detour::Draining, machine.detour),
            (None, Detour::Draining | Detour::Closed | Detour::Unavailable(_)) => {
                (Detour::Closed, machine.detour.filter(|_| relayed.is_none()))
            }
        };
        if state != process.detour || state == Detour::Draining {
            self.clock.wake_in(Actor::Keeper(node), 50..=250);
        }
        process.detour = state;
        if std::mem::replace(&mut machine.detour, rule) != rule {
            let name = &self.site.machines[node].name;
            match rule {
                Some(Rule::To(peer)) => {
                    self.clock.log(name, format_args!("detour to {}", self.site.machines[peer].name))
                }
                Some(Rule::Orphaned { .. }) | None => self.clock.log(name, "detour closed"),
            }
            self.site.has_changed = true;
        }
    }

    fn act(&mut self, node: usize, action: Action) {
        let me = Actor::Keeper(node);
        match action {
            Action::Rest => return,
            Action::Rebuild(to_make) => {
                if self.make_move(node, to_make).is_err() {
                    return self.act(node, Action::Wait(Reason::Joining));
                }
            }
            // The longer nothing has happened, the fewer of the real keeper's ticks are worth modelling.
            Action::Wait(_) => {
                let gap = ((self.clock.now - self.last_change) / 2).clamp(500, 5 * SECOND);
                return self.clock.wake_in(me, gap..=gap);
            }
            Action::Record { journal, .. } => self.record(node, *journal),
            Action::MoveLeader(to) => {
                if let Some(to) = self.site.index_of(&to) {
                    self.site.move_leader(to, &mut self.clock);
                }
            }
            Action::Retire(file) if self.site.machines[node].is_second(&file) => {
                self.clock.log(&self.site.machines[node].name, "the keeper retires the standby");
                self.site.remove_file(node, &file, &mut self.clock);
            }
            Action::Retire(file) => {
                self.clock.log(&self.site.machines[node].name, "the keeper retires the manifest");
                self.checker.retiring(&self.site, node, self.keepers[node].commands.is_running());
                self.site.remove_file(node, &file, &mut self.clock);
            }
            Action::Install(manifest) => self.install(node, *manifest),
            Action::Terminate(_) => {
                self.clock.log(&self.site.machines[node].name, "the keeper ends etcd");
                self.checker.terminating(&self.site, node);
                self.site.kill_etcd(node, &mut self.clock);
            }
            Action::RestartKubelet { .. } => {
                self.clock.log(&self.site.machines[node].name, "the keeper restarts the kubelet");
                self.site.restart_kubelet(node, &mut self.clock);
            }
            Action::Defragment => self.defragment(node),
            Action::Disarm => {
                self.clock.log(&self.site.machines[node].name, "the keeper disarms NOSPACE");
                self.site.cluster_mut(self.site.machines[node].generation).is_out_of_space = false;
                self.site.has_changed = true;
            }
            Action::Leave => {
                self.clock.log(&self.site.machines[node].name, "the keeper leaves");
                self.kill_keeper(node, self.clock.now + SECOND);
                (self.keepers[node].is_installed, self.keepers[node].preflight_pod) = (false, None);
            }
        }
        self.clock.wake_in(me, 2..=20);
        self.count_write(me);
    }

    fn record(&mut self, node: usize, journal: Journal) {
        let (keeper, machine) = (&mut self.keepers[node], &self.site.machines[node]);
        let Some(process) = &mut keeper.process else { return };
        let before = std::mem::replace(&mut process.journal, Rc::new(journal));
        let after = process.journal.clone();
        if !machine.is_disk_full {
            keeper.stored = after.clone();
        }
        match (before.step(), after.step()) {
            (Some(old), Some(new)) if !old.is_undoing() => {
                new.undoing()
                    .iter()
                    .for_each(|why| self.clock.log(&machine.name, format_args!("the keeper turns back: {why}")));
            }
            (Some(old), None) if old.is_disturbed() => self.clock.log(&machine.name, "the step ends"),
            (Some(_) | None, _) => {}
        }
        self.clock.wake_at(Actor::Guards, self.clock.now);
        if before.rebuild().is_some() && after.rebuild().is_none() {
            self.clock.log(&machine.name, "the rebuild ends");
        }
        if let Some(relapse) = after.relapse.as_ref().filter(|_| before.relapse.is_none()) {
            self.clock.log(&machine.name, format_args!("the revision has failed: {}", relapse.message));
        }
        if before.news().failed_rollouts != after.news().failed_rollouts {
            self.site.nodes().for_each(|other| self.clock.wake_in(Actor::Keeper(other), 50..=CALM_PACE));
        }
        if before.is_busy() != after.is_busy() {
            for other in self.site.nodes().filter(|other| self.keepers[*other].journal().step().is_some()) {
                self.clock.wake_in(Actor::Keeper(other), 50..=250);
            }
        }
    }

    fn install(&mut self, node: usize, manifest: Manifest) {
        // The text decides what runs. The settings beside it are only the keeper's reading of a text that it did not write.
        let known = self.known_pods.iter().find(|pod| pod.text == manifest.text).cloned();
        let pod = known.unwrap_or_else(|| {
            let pod = Rc::new(Pod::new(&manifest.file, manifest.text, manifest.config, manifest.stamp));
            self.known_pods.push(pod.clone());
            pod
        });
        self.clock.log(&self.site.machines[node].name, format_args!("the keeper installs {}", pod.label()));
        if self.site.machines[node].is_second(&pod.file) {
            self.checker.installing_beside(&self.site, node, &pod);
        } else {
            self.checker.installing(&self.site, node, &pod, self.keepers[node].commands.is_running());
        }
        self.site.put_file(node, pod, &mut self.clock);
    }

    fn defragment(&mut self, node: usize) {
        self.checker.defragmenting(&self.site, node, self.keepers[node].commands.is_running());
        let machine = &mut self.site.machines[node];
        self.clock.log(&machine.name, "the keeper defragments");
        (machine.defragments_until, machine.db_size) = (Some(self.clock.now + DEFRAG_TAKES), SIZE_AFTER_DEFRAG);
        machine.db_free = 0;
        if let Some(process) = &mut self.keepers[node].process {
            process.defragmenting = Some(process.journal.steps);
        }
        self.clock.wake_at(Actor::Kubelet(node), self.clock.now);
        self.site.has_changed = true;
    }
}

fn disk_fault(journal: &Journal, seen: &Observation) -> Report {
    let problem = Reason::DiskFault("the journal cannot be written".into());
    Report { problem: Some(problem.notice()), ..step::report::describe(journal, seen, Some(&problem)) }
}
