//! The node's step machine: a pure function from the journal and what was just observed to the next action.
//!
//! A step goes `Waiting`, `Claimed`, `Retiring`, `Gating`. A failed one goes through the same phases again
//! towards the last good manifest. The journal is written before the manifest is touched, and each phase
//! reads from the disk how far it got, so the keeper may die between any two actions.

mod adopt;
mod clearance;
mod gate;
pub mod handoff;
mod idle;
mod intake;
pub mod journal;
pub mod observation;
pub mod preflight;
pub mod reason;
pub mod rebuild;
pub mod report;
mod switch;
mod upkeep;

#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use self::journal::{Journal, Member, Phase, Release, Source, Step, Work};
use self::observation::{Millis, Observation, ProcessId};
use self::reason::Reason;
use self::rebuild::{Founding, Move};
use crate::api::member::EtcdMemberSpec;
use crate::ids::MemberId;
use crate::settings::flags::Flags;

pub use self::adopt::{follows_process, needs_reading};

/// What the keeper has been asked to do. None of it is stored until the machine takes it up.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inbox {
    /// From the operator, through the agent.
    pub orders: EtcdMemberSpec,
    /// From a command typed on the node, for as long as that command runs.
    pub request: Option<Request>,
    /// The cluster is released: leave once no step is under way.
    pub leave: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    /// Unique to one command, so that asking again after a lost connection repeats nothing.
    pub id: String,
    pub task: Task,
    pub allow_downtime: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Task {
    /// Run the last good settings with these keyed flags laid over them.
    Repair(Flags),
    ForgetOverrides,
    Defragment,
    Disarm,
    Stop,
    Start,
    /// Stop, though that costs the quorum, and rejoin once another node has restored.
    Yield,
    /// Only say what `Found` would do.
    Rehearse(Box<Founding>),
    Found(Box<Founding>),
    Replace,
}

/// The one thing to do now.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Store this journal. Unless it is `urgent`, nothing goes on until that has worked: an urgent one
    /// belongs to a step that has already disturbed the member, and a full disk must not stop its undoing.
    Record {
        journal: Box<Journal>,
        urgent: bool,
    },
    MoveLeader(MemberId),
    /// Take the manifest of this name out of the kubelet's folder.
    Retire(String),
    Install(Box<Release>),
    Defragment,
    Disarm,
    /// Remove the keeper's own manifest.
    Leave,
    Rebuild(Move),
    Wait(Reason),
    Rest,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    pub action: Action,
    /// The healthy peers to which the node's API server may be sent. Empty ends the detour.
    pub detour: Vec<MemberId>,
}

/// Timers, which a restart of the keeper may forget: each then only makes it wait longer.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    last_tick: Option<Millis>,
    unhealthy_since: Option<Millis>,
    /// When, during this step, another keeper may last have touched its manifest.
    contested_at: Option<Millis>,
    phase: PhaseMemory,
    rebuild: rebuild::Memory,
}

#[derive(Clone, Debug, Default)]
struct PhaseMemory {
    /// The step, direction and phase that the rest belongs to.
    key: Option<(u32, bool, Phase)>,
    entered: Millis,
    old_gone_at: Option<Millis>,
    started: Option<ProcessId>,
    passing_since: Option<(ProcessId, Millis)>,
    /// Deadline spent, and not yet in the journal.
    spent: Millis,
    /// A counter of the starting member's work, and when it last rose.
    progress: (u64, Millis),
}

/// Everything that a decision inside a step is made from.
struct Turn<'a> {
    journal: &'a Journal,
    member: &'a Member,
    step: &'a Step,
    seen: &'a Observation,
    /// For how long the member has not served.
    unhealthy_for: Option<Millis>,
    /// The time since the last decision.
    elapsed: Millis,
    /// The time since `Memory::contested_at`.
    uncontested_for: Option<Millis>,
}

pub fn decide(journal: &Journal, inbox: &Inbox, seen: &Observation, memory: &mut Memory) -> Decision {
    let elapsed = memory.last_tick.replace(seen.now).map_or(0, |last| seen.now.saturating_sub(last));
    let serves = journal.member.as_ref().is_some_and(|member| member.serves(seen));
    memory.unhealthy_since = if serves { None } else { memory.unhealthy_since.or(Some(seen.now)) };
    let unhealthy_for = memory.unhealthy_since.map(|since| seen.now - since);

    let key = journal.step.as_ref().map(|step| (step.number, step.undoing.is_some(), step.phase));
    // A command holds no slot, so it must allow for a step that it has not seen.
    let is_command = journal.step.as_ref().is_some_and(|step| matches!(step.source, Source::Request { .. }));
    let is_contested = !seen.survey.busy.is_empty() || is_command && memory.phase.key != key;
    memory.contested_at = is_contested.then_some(seen.now).or(memory.contested_at).filter(|_| key.is_some());
    let uncontested_for = memory.contested_at.map(|since| seen.now - since);
    if memory.phase.key != key {
        memory.phase = PhaseMemory { key, entered: seen.now, ..PhaseMemory::default() };
    }

    if let Some(action) = rebuild::decide(journal, inbox, seen, &mut memory.rebuild) {
        return Decision { action, detour: rebuild::detour_peers(journal, seen) };
    }
    let turn = journal.member.as_ref().zip(journal.step.as_ref());
    let turn = turn.map(|(member, step)| Turn { journal, member, step, seen, unhealthy_for, elapsed, uncontested_for });
    let action = (adopt::update(journal, inbox, seen).map(|next| record(journal, next)))
        .or_else(|| handoff::tend(journal, inbox, seen))
        .or_else(|| intake::take(journal, inbox, seen, unhealthy_for).map(|next| record(journal, next)))
        .or_else(|| turn.as_ref().map(|turn| advance(turn, &mut memory.phase)))
        .unwrap_or_else(|| idle::between_steps(journal, inbox, seen));
    Decision { action, detour: turn.as_ref().map(switch::detour_peers).unwrap_or_default() }
}

/// Whether only a restart of the kubelet can get this step's pod started. A kubelet that has not reached the API since
/// it started never unmounts a stopped pod's volumes, and so never starts its namesake, which the API is waiting for.
pub fn is_kubelet_wedged(journal: &Journal, seen: &Observation, memory: &Memory) -> bool {
    /// Any other kubelet is done with a stopped pod within seconds.
    const WEDGED_AFTER: Millis = 20_000;
    let Some(step) = journal.step.as_ref().filter(|step| step.phase == Phase::Gating) else { return false };
    let has_run_this_boot = step.before.process.as_ref().is_some_and(|process| process.boot == seen.boot);
    let is_stuck = seen.process.is_none() && seen.starts == 0 && seen.pod_lingers;
    let is_api_possible = seen.survey.answers().any(|answer| answer.serves);
    is_stuck && !has_run_this_boot && !is_api_possible && seen.now - memory.phase.entered >= WEDGED_AFTER
}

fn advance(turn: &Turn<'_>, memory: &mut PhaseMemory) -> Action {
    match (&turn.step.work, turn.step.phase) {
        (Work::Disarm, _) => upkeep::disarm(turn),
        (Work::Install(_) | Work::Stop | Work::Defragment, Phase::Waiting) => switch::claim(turn),
        (Work::Defragment, Phase::Claimed | Phase::Retiring | Phase::Gating) => upkeep::defragment(turn),
        (Work::Install(_) | Work::Stop, Phase::Claimed) => switch::disturb(turn),
        (Work::Install(_), Phase::Retiring) | (Work::Stop, Phase::Retiring | Phase::Gating) => {
            switch::await_retirement(turn, memory)
        }
        (Work::Install(goal), Phase::Gating) => gate::watch(turn, goal, memory),
    }
}

fn record(current: &Journal, next: Journal) -> Action {
    let urgent = [current, &next].iter().any(|journal| journal.step.as_ref().is_some_and(|step| step.disturbed));
    Action::Record { journal: Box::new(next), urgent }
}

impl Turn<'_> {
    /// Records a change to the step.
    fn update(&self, change: impl FnOnce(&mut Step)) -> Action {
        let mut next = self.journal.clone();
        next.step.as_mut().map(change);
        record(self.journal, next)
    }

    /// Ends the step, with the answer that a command waiting for it prints.
    fn end(&self, result: Result<String, String>, change: impl FnOnce(&mut Journal)) -> Action {
        let mut next = self.journal.clone();
        next.close_step(result);
        change(&mut next);
        record(self.journal, next)
    }
}
