//! Gives a node new data: it creates a cluster from a snapshot or its own database, or joins one as a new member.
//!
//! A rebuild outranks steps. Like them it is in the journal before anything is touched, and each stage reads from the
//! node how far it got. Old data is moved aside and never deleted.

mod begin;
mod create;
mod join;
mod pod;
mod rehearsal;

pub use self::begin::supplanting;
pub use self::create::{BUMP, Build};
use super::changeover::KUBELET_ACTS_WITHIN;
use super::observation::{ApiServer, Detour, Observation};
use super::reason::Reason;
use super::rollback_target::{Why, rollback_target};
use super::{Action, Inbox};
use crate::api::task::Outcome;
use crate::ids::{MemberId, Millis, digest};
use crate::wire::journal::{Activity, Journal, Member, Reply, Run, Step};
use crate::wire::rebuild::{Asker, NewCluster, Plan, Rebuild, Record, Stage};

/// An API server that has etcd is ready well within this. One that is not may be waiting to dial again.
const API_READY_WITHIN: Millis = 30_000;
/// Past this the API server's trouble is not etcd's.
const API_PATIENCE: Millis = 150_000;

/// What only a rebuild does.
#[derive(Clone, Debug, PartialEq)]
pub enum Move {
    Build(Box<Build>),
    /// With the token of the data to put in place, if there is any.
    Swap(Option<String>),
    RemoveMember(MemberId),
    /// Disarm the CORRUPT that names this id.
    LiftAlarm(MemberId),
    AddLearner,
    Promote,
    Announce(Box<Record>),
}

#[derive(Clone, Debug, Default)]
pub struct Memory {
    key: Option<(u32, Stage)>,
    entered: Millis,
    /// Since when the stage has waited for what it now waits for.
    waiting: Option<(&'static str, Millis)>,
    signals: u8,
    has_restarted_kubelet: bool,
}

impl Memory {
    fn waited(&mut self, what: &'static str, now: Millis) -> Millis {
        self.waiting.take_if(|(before, _)| *before != what);
        now - self.waiting.get_or_insert((what, now)).1
    }
}

struct Turn<'a> {
    journal: &'a Journal,
    member: &'a Member,
    rebuild: &'a Rebuild,
    inbox: &'a Inbox,
    seen: &'a Observation,
}

/// The action, if a rebuild is under way or is to begin.
pub fn decide(journal: &Journal, inbox: &Inbox, seen: &Observation, memory: &mut Memory) -> Option<Action> {
    let member = journal.member.as_ref()?;
    if let Some(next) = begin::take(journal, member, inbox, seen) {
        return Some(record(next));
    }
    let rebuild = journal.rebuild()?;
    let key = Some((journal.steps, rebuild.stage.clone()));
    if memory.key != key {
        *memory = Memory { key, entered: seen.now, ..Memory::default() };
    }
    let turn = &Turn { journal, member, rebuild, inbox, seen };
    Some(match &rebuild.plan {
        Plan::Create(new_cluster) => create::advance(turn, new_cluster, memory),
        Plan::Join => join::advance(turn, memory),
        Plan::StopForRestore => pod::stop(turn, memory).unwrap_or_else(|| {
            let done = if member.roster.is_empty() {
                "the member is stopped until `etcd-warden member start`. This node has never seen a quorum, so run that after a restore too, and if it does not join then, `etcd-warden member replace`"
            } else {
                "the member is stopped until another node has restored, or until `etcd-warden member start`"
            };
            turn.end(Ok(done.into()), |member| member.run = Run::StoppedForRestore)
        }),
    })
}

/// Nothing may be touched that the journal on disk does not know of.
fn record(next: Journal) -> Action {
    Action::Record { journal: Box::new(next), urgent: false }
}

impl Rebuild {
    pub fn describe(&self) -> &'static str {
        match &self.plan {
            Plan::Create(_) => "creating the new cluster",
            Plan::Join => "joining as a new member",
            Plan::StopForRestore => "stopping for a restore",
        }
    }

    pub fn new_cluster(&self) -> Option<&NewCluster> {
        match &self.plan {
            Plan::Create(new_cluster) => Some(new_cluster),
            Plan::Join | Plan::StopForRestore => None,
        }
    }
}

impl Asker {
    fn answer(&self, journal: &mut Journal, result: Result<String, String>) {
        match self {
            Self::Command(id) => journal.reply = Some(Reply { request: id.clone(), result }),
            Self::Task(uid) => journal.outcome = Some(Outcome::of(uid, result)),
            Self::Record => {}
        }
    }
}

impl Turn<'_> {
    fn at(&self, stage: Stage) -> Journal {
        self.journal.with(Rebuild { stage, ..self.rebuild.clone() })
    }

    fn enter(&self, stage: Stage, change: impl FnOnce(&mut Member)) -> Action {
        let mut next = self.at(stage);
        next.member.as_mut().map(change);
        record(next)
    }

    fn end(&self, result: Result<String, String>, change: impl FnOnce(&mut Member)) -> Action {
        let mut next = self.journal.with(Activity::Idle);
        self.rebuild.asker.answer(&mut next, result);
        next.member.as_mut().map(change);
        record(next)
    }

    /// `Swapping`. From here on no order that was written for the old member can move the new one.
    fn swap(&self, token: Option<String>, then: Stage, memory: &mut Memory) -> Action {
        if self.seen.manifest().is_some() || self.seen.process.is_some() {
            return pod::stop(self, memory).unwrap_or(Action::Wait(Reason::Stopping));
        }
        if !self.seen.is_swapped {
            return Action::Rebuild(Move::Swap(token));
        }
        self.enter(then, |member| {
            member.adoption = digest(&(&member.adoption, self.journal.steps));
            (member.good, member.floor, member.probation) = (self.rebuild.goal.clone(), None, None);
            (member.run, member.upgraded) = (Run::Running, None);
        })
    }

    /// `Reverting`: the member was stopped for nothing, or was in a step that this rebuild took over from.
    fn revert(&self, why: &str, memory: &mut Memory) -> Action {
        let (member, seen, old) = (self.member, self.seen, &rollback_target(self.member, Why::CallOff(self.rebuild)));
        let is_running = member.serves(seen) || old.is(seen.manifest()) && seen.starts.is(|starts| *starts > 0);
        let is_down = !member.is_held() && !is_running;
        let starting = (is_down && seen.has_data).then(|| pod::start(self, old, memory));
        let mut refusal = format!("{}. No data was changed.", why.trim_end_matches('.'));
        if is_down && !seen.has_data && seen.manifest().is_none() {
            // Only a hold keeps a newer image in mind while its manifest is away.
            let (run, command) = if member.upgraded.is_some() {
                (Run::StoppedForRestore, "member start")
            } else {
                (member.run, "repair")
            };
            refusal += &format!(
                " The member stays stopped, as its data directory is empty; once that is back, run `etcd-warden {command}`."
            );
            return self.end(Err(refusal), |member| member.run = run);
        }
        starting.flatten().unwrap_or_else(|| self.call_off(Some(refusal)))
    }

    /// Ends a rebuild that has changed no data. A step that it cut short is undone, since no gate has passed it.
    fn call_off(&self, refusal: Option<String>) -> Action {
        let mut next = self.journal.with(Activity::Idle);
        if let Some(refusal) = refusal {
            self.rebuild.asker.answer(&mut next, Err(refusal));
        }
        let (old, found) = (&rollback_target(self.member, Why::CallOff(self.rebuild)), self.seen.manifest());
        let is_back = old.is(found) && self.seen.process.as_ref().is_none_or(|process| process.stamp == old.stamp);
        if self.rebuild.way_back.is_some() && !self.member.is_held() && found.is_some() && !is_back {
            next.steps += 1;
            next.activity = Step::back_to(old, &next, "its step was cut short").into();
        }
        record(next)
    }

    /// `Reviving`: the kubelet may be holding a crashed API server back for five minutes.
    fn revive(&self, done: &str, memory: &mut Memory) -> Action {
        let seen = self.seen;
        let is_overdue = match seen.api_server {
            _ if matches!(seen.detour, Detour::Open | Detour::Draining) => return Action::Wait(Reason::ClosingDetour),
            ApiServer::Absent | ApiServer::Ready => return self.end(Ok(done.into()), |_| {}),
            _ if seen.now - memory.entered >= API_PATIENCE && self.rebuild.new_cluster().is_some() => {
                let why = "etcd serves the new cluster, but this node's API server is not ready. Do not restore again: read that server's log. If the cluster encrypts Secrets, the server needs the encryption file with the keys of that time";
                return self.end(Err(why.into()), |_| {});
            }
            _ if seen.now - memory.entered >= API_PATIENCE => {
                return self
                    .end(Ok(format!("{done}; this node's API server is not ready, and its log says why")), |_| {});
            }
            ApiServer::Down => memory.waited("a process", seen.now) >= KUBELET_ACTS_WITHIN,
            ApiServer::Unready => memory.waited("readiness", seen.now) >= API_READY_WITHIN,
        };
        pod::restart_kubelet(seen, is_overdue, memory).unwrap_or(Action::Wait(Reason::ApiNotReady))
    }
}
