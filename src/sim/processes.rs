//! Our own processes: when they start and die, and what the others can see of each.

use std::rc::Rc;
use std::sync::Arc;

use super::clock::{Actor, SECOND};
use super::command::Commands;
use super::moves::{Builder, Built};
use super::node_job::Job;
use super::restore::Dump;
use super::scenario::Moment;
use super::site::Rule;
use super::world::World;
use crate::ids::Millis;
use crate::keeper::mail::Mail;
use crate::keeper::port::Port;
use crate::settings::config::MemberConfig;
use crate::wire::journal::{Journal, Phase};
use crate::wire::messages::{KeeperStatus, ToKeeper};
use crate::wire::rebuild::{Plan, Stage};

pub const RULE_EXPIRES_AFTER: Millis = 5 * SECOND;

/// Tells one run of a process from every other.
pub type Life = u32;

/// What outlives the keeper's process.
#[derive(Default)]
pub struct Keeper {
    /// The build that its manifest names.
    pub installed: Option<String>,
    pub starts_at: Millis,
    pub stored: Arc<Journal>,
    pub is_journal_torn: bool,
    pub process: Option<Process>,
    /// The settings that it tries, and when it has.
    pub preflight_pod: Option<(MemberConfig, Millis)>,
    /// Its socket has something that the agent has yet to read.
    pub has_news_for_agent: bool,
    pub commands: Commands,
    /// The copy of a snapshot that `restore` has verified.
    pub staged: Option<Rc<Dump>>,
    pub built: Option<Built>,
}

#[derive(Default)]
pub struct Process {
    pub life: Life,
    pub stands_in: bool,
    pub started: Millis,
    pub port: Port,
    /// It goes on without its journal.
    pub is_ahead_of_disk: bool,
    pub mail: Mail,
    pub has_mail: bool,
    /// The mail of its present turn has a command's request.
    pub is_commanded: bool,
    pub status: Option<Rc<KeeperStatus>>,
    /// The pause that it is in.
    pub pace: Option<Millis>,
    pub turn_began: Millis,
    /// For how long into a turn the detour's rule stands.
    pub rule_lasts: Millis,
    pub drained_at: Option<Millis>,
    pub job: Option<Job>,
    pub builder: Option<Builder>,
}

/// An agent, or a replica of the operator.
#[derive(Default)]
pub struct Pod {
    pub runs_from: Option<Millis>,
    pub life: Life,
    /// Its last turn vouched for the report, in this version, or for the status.
    pub vouches: Option<u64>,
}

impl Keeper {
    pub fn journal(&self) -> &Journal {
        self.process.as_ref().map_or(&self.stored, |process| &process.port.journal)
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
    pub fn new_life(&mut self) -> Life {
        self.lives += 1;
        self.lives
    }

    /// Of the actor's process, which is started if it is due.
    pub fn life_of(&mut self, actor: Actor) -> Option<Life> {
        let now = self.clock.now;
        let (pod, may_run) = match actor {
            Actor::Keeper(node) => return self.start_keeper(node),
            Actor::Command(node) => return self.keepers[node].commands.life(),
            Actor::Agent(node) => (&self.agents[node], !self.site.machines[node].is_off),
            // While the Lease's holder runs, it makes the same write as the replica that stands by.
            Actor::Operator(replica) if self.operators[replica].runs_from.is_none() => {
                let stands_in = self.operators[0].runs_from > Some(now);
                if !stands_in {
                    self.api.unwatch(actor);
                }
                return stands_in.then_some(self.operators[0].life);
            }
            Actor::Operator(replica) => (&self.operators[replica], true),
            _ => return None,
        };
        let from = pod.runs_from?;
        if from > now {
            self.clock.wake_at(actor, from);
        }
        (may_run && from <= now).then_some(pod.life)
    }

    fn start_keeper(&mut self, node: usize) -> Option<Life> {
        let keeper = &self.keepers[node];
        if keeper.process.is_none() && keeper.installed.is_some() && self.site.is_syncing(node) {
            match keeper.starts_at > self.clock.now {
                true => self.clock.wake_at(Actor::Keeper(node), keeper.starts_at),
                false => self.spawn_keeper(node, false),
            }
        }
        self.keepers[node].process.as_ref().map(|process| process.life)
    }

    pub fn spawn_keeper(&mut self, node: usize, stands_in: bool) {
        let (life, started, mut port) = (self.new_life(), self.clock.now, Port::default());
        port.follow(&self.keepers[node].stored);
        self.keepers[node].process =
            Some(Process { life, stands_in, started, turn_began: started, port, ..Process::default() });
        self.clock.wake_in(Actor::Keeper(node), 1..=5);
        self.clock.wake_in(Actor::Agent(node), 5..=500);
        self.site.has_changed = true;
    }

    pub fn kill_keeper(&mut self, node: usize, back_at: Millis) {
        let keeper = &mut self.keepers[node];
        if keeper.process.take().is_some_and(|process| process.is_ahead_of_disk) {
            self.checker.record_lost(node);
        }
        (keeper.starts_at, keeper.has_news_for_agent) = (back_at, true);
        if let Some(rule @ Rule::To(_)) = &mut self.site.machines[node].detour {
            *rule = Rule::Orphaned { expires: self.clock.now + RULE_EXPIRES_AFTER };
            self.clock.wake_at(Actor::Kubelet(node), self.clock.now);
        }
        [Actor::Keeper, Actor::Agent, Actor::Command]
            .into_iter()
            .for_each(|actor| self.clock.wake_in(actor(node), 1..=5));
        self.site.has_changed = true;
    }

    pub fn restart_agent(&mut self, node: usize, runs_from: Millis) {
        self.agents[node] = Pod { runs_from: Some(runs_from), life: self.new_life(), vouches: None };
        self.api.unwatch(Actor::Agent(node));
        self.clock.wake_at(Actor::Agent(node), runs_from);
    }

    /// `None` is for a replica that does not hold the Lease.
    pub fn restart_operator(&mut self, replica: usize, runs_from: Option<Millis>) {
        self.operators[replica] = Pod { runs_from, life: self.new_life(), vouches: None };
        self.api.unwatch(Actor::Operator(replica));
        (0..self.operators.len()).for_each(|replica| self.clock.wake_at(Actor::Operator(replica), self.clock.now));
    }

    /// Says whether the keeper to which `link` leads is still there.
    pub fn post(&mut self, node: usize, link: Option<Life>, message: ToKeeper, has_request: &mut bool) -> bool {
        let Some(process) = self.keepers[node].process.as_mut().filter(|process| Some(process.life) == link) else {
            return false;
        };
        process.mail.take(message, has_request);
        self.ring(node);
        true
    }

    pub fn ring(&mut self, node: usize) {
        self.keepers[node].process.iter_mut().for_each(|process| process.has_mail = true);
        self.clock.wake_in(Actor::Keeper(node), 1..=5);
    }

    /// Something has happened that keepers find at their next turn.
    pub fn stir_keepers(&mut self) {
        self.last_change = self.clock.now;
        for (node, keeper) in self.keepers.iter().enumerate() {
            match &keeper.process {
                Some(Process { pace: Some(pace), .. }) => self.clock.wake_in(Actor::Keeper(node), 1..=(*pace).max(1)),
                Some(_) => {}
                None => self.clock.wake_in(Actor::Keeper(node), 50..=250),
            }
        }
    }
}
