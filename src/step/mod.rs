//! The node's step machine: a pure function from the journal and what was just observed to the next action.
//!
//! A step goes `Waiting`, `Claimed`, `Retiring`, `Gating`. A failed one goes through the same phases again
//! towards the last good manifest. The journal is written before the manifest is touched, and each phase
//! reads from the disk how far it got, so the keeper may die between any two actions.

mod adopt;
pub mod authority;
mod changeover;
mod clearance;
pub mod clients;
mod downgrade;
mod exit;
pub mod follow;
mod gate;
pub mod handoff;
mod idle;
mod intake;
pub mod journal;
pub mod laggards;
pub mod moved;
pub mod observation;
pub mod outage;
pub mod preflight;
pub mod probation;
pub mod reason;
pub mod rebuild;
pub mod relocate;
pub mod report;
pub mod restore_tools;
mod rollback;
mod rollback_target;
pub mod scratch;
mod switch;
mod upkeep;

#[cfg(test)]
mod tests;

use self::laggards::Laggards;
use self::observation::{Detour, Observation};
use self::outage::Way;
use self::reason::Reason;
use self::rebuild::Move;
use crate::api::member::EtcdMemberSpec;
use crate::api::task::Outcome;
use crate::ids::{MemberId, Millis};
use crate::safety::Doing;
use crate::wire::journal::{Journal, Manifest, Member, Peer, Phase, ProcessId, Source, Step, Work};
use crate::wire::messages::Request;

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

impl Inbox {
    fn vouches_for(&self, peer: &Peer) -> bool {
        self.request.as_ref().is_some_and(|request| request.idle.contains(&peer.label()))
    }
}

/// The one thing to do now.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Store this journal. Unless it is `urgent`, nothing goes on until that has worked: an urgent one
    /// belongs to a member that is disturbed or on a failed revision, and a full disk must not stop its way back.
    Record {
        journal: Box<Journal>,
        urgent: bool,
    },
    MoveLeader(MemberId),
    /// Make the API server take the detour now, with the connections that it has open.
    MoveClients,
    /// Take the manifest of this name out of the kubelet's folder.
    Retire(String),
    Install(Box<Manifest>),
    /// Signal the etcd process, which a kubelet that has never reached the API leaves running. `true` kills it.
    Terminate(bool),
    /// The new kubelet has forgotten its back-offs, and the pods that it could not finish with. An API server hangs
    /// without etcd, and the kubelet with it.
    RestartKubelet {
        ends_api_server: bool,
    },
    /// Signal an API server that has an old CA for etcd.
    StopApiServer {
        by_force: bool,
    },
    /// Issue the member's certificates again, with this address too.
    AddName(std::net::IpAddr),
    UpdatePeerUrls(MemberId, Vec<String>),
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
    pub way: Way,
    pub laggards: Laggards,
    pub resets_kubelet_calls: bool,
    pub warms_database: bool,
}

/// Timers, which a restart of the keeper may forget: each then only makes it wait longer.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    last_tick: Option<Millis>,
    unhealthy_since: Option<Millis>,
    /// When, during this step, another keeper may last have touched its manifest.
    contested_at: Option<Millis>,
    /// Since when the member's revision is known to have failed.
    failed_since: Option<Millis>,
    /// Since when every voter has served, with no command at work here.
    whole_since: Option<Millis>,
    /// Since when this step has tried for a detour in vain. It outlasts a claim.
    no_detour_since: Option<Millis>,
    resets: outage::Resets,
    moved_off: outage::MovedOff,
    answering_peers: usize,
    laggards: laggards::Memory,
    mended_at: authority::Signalled,
    phase: PhaseMemory,
    probation: probation::Memory,
    rebuild: rebuild::Memory,
}

#[derive(Clone, Debug, Default)]
struct PhaseMemory {
    /// The step, direction and phase that the rest belongs to.
    key: Option<(u32, bool, Phase)>,
    entered: Millis,
    old_gone_at: Option<Millis>,
    syncing_since: Option<Millis>,
    unstarted_since: Option<Millis>,
    lingering_since: Option<Millis>,
    peer_ailing_since: Option<Millis>,
    /// How many of its two signals the old process has had.
    signals: u8,
    /// The step in which the kubelet left the old process running. It outlasts the phase.
    has_signalled_in: Option<u32>,
    /// Whether the API server went with the kubelet, once that has been restarted.
    kubelet_restart: Option<bool>,
    api_server_signalled: authority::Signalled,
    /// Since when the member has served, but not as its clients need.
    failing_clients_since: Option<Millis>,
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
    inbox: &'a Inbox,
    seen: &'a Observation,
    /// For how long the member has not served.
    unhealthy_for: Option<Millis>,
    /// The time since the last decision.
    elapsed: Millis,
    /// The time since the step entered its phase.
    in_phase_for: Millis,
    /// The time since `Memory::contested_at`.
    uncontested_for: Option<Millis>,
    /// The time since `Memory::no_detour_since`.
    no_detour_for: Option<Millis>,
    /// Whether a stop that costs the quorum is agreed to, now.
    has_consent: bool,
    /// Whether the API server has been moved off the etcd that runs.
    has_moved_clients: bool,
}

pub fn decide(journal: &Journal, inbox: &Inbox, seen: &Observation, memory: &mut Memory) -> Decision {
    memory.laggards.note(seen);
    let (action, way, laggards) = choose(journal, inbox, seen, memory);
    memory.moved_off.note(seen, &action);
    let way = memory.moved_off.amend(way, seen);
    let resets_kubelet_calls =
        memory.resets.decide(journal, seen, &action) || memory.moved_off.holds_up_kubelet(&way, seen);
    let warms_database = outage::warms_database(journal, seen, &mut memory.answering_peers);
    Decision { action, way, laggards, resets_kubelet_calls, warms_database }
}

fn choose(journal: &Journal, inbox: &Inbox, seen: &Observation, memory: &mut Memory) -> (Action, Way, Laggards) {
    let elapsed = memory.last_tick.replace(seen.now).map_or(0, |last| seen.now.saturating_sub(last));
    let serves = journal.member.as_ref().is_some_and(|member| member.serves(seen));
    memory.unhealthy_since = if serves { None } else { memory.unhealthy_since.or(Some(seen.now)) };
    let unhealthy_for = memory.unhealthy_since.map(|since| seen.now - since);

    let key = journal.step().map(|step| (step.number, step.is_undoing(), step.phase));
    // A step that holds no slot must allow for one that it has not seen.
    let is_local = journal.step().is_some_and(Step::is_local);
    let is_contested =
        seen.survey.keepers.is(|all| all.values().any(|it| *it == Doing::Step)) || is_local && memory.phase.key != key;
    memory.contested_at = is_contested.then_some(seen.now).or(memory.contested_at).filter(|_| key.is_some());
    let uncontested_for = memory.contested_at.map(|since| seen.now - since);
    memory.no_detour_since = match seen.detour {
        Detour::Unavailable(_) => memory.no_detour_since.or(Some(seen.now)),
        Detour::Closed | Detour::Draining => memory.no_detour_since.filter(|_| key.is_some()),
        Detour::Open => None,
    };
    let no_detour_for = memory.no_detour_since.map(|since| seen.now - since);
    if memory.phase.key != key {
        let has_signalled_in = memory.phase.has_signalled_in;
        memory.phase = PhaseMemory { key, entered: seen.now, has_signalled_in, ..PhaseMemory::default() };
    }
    let in_phase_for = seen.now - memory.phase.entered;
    memory.probation.note(serves, seen);
    memory.failed_since = journal.is_on_failed_revision().then(|| memory.failed_since.unwrap_or(seen.now));
    let failed_for = memory.failed_since.map(|since| seen.now - since);
    let is_whole = serves
        && journal.step().is_none_or(|step| !matches!(step.source, Source::Request { .. }))
        && journal.member.iter().flat_map(Member::other_voters).all(|peer| seen.survey.peer_serves(&peer.id));
    memory.whole_since = is_whole.then(|| memory.whole_since.unwrap_or(seen.now));
    let whole_for = memory.whole_since.map(|since| seen.now - since);
    let is_down = unhealthy_for.is_some_and(|time| seen.process.is_none() || time >= clearance::BROKEN_AFTER);

    if let Some(action) = authority::mend(journal, inbox, seen, unhealthy_for, &mut memory.mended_at) {
        return (action, Way::Direct, Laggards::default());
    }
    let turn = journal.member.as_ref().zip(journal.step());
    let turn = turn.map(|(member, step)| {
        let has_consent = clearance::has_consent(journal, step, inbox);
        Turn {
            journal,
            member,
            step,
            inbox,
            seen,
            unhealthy_for,
            elapsed,
            in_phase_for,
            uncontested_for,
            no_detour_for,
            has_consent,
            has_moved_clients: memory.moved_off.is_running(seen),
        }
    });
    let action = rebuild::decide(journal, inbox, seen, &mut memory.rebuild)
        .or_else(|| {
            adopt::update(journal, inbox, seen)
                .or_else(|| follow::update(journal, seen))
                .map(|next| record(journal, next))
        })
        .or_else(|| handoff::tend(journal, inbox, seen))
        .or_else(|| {
            let next = probation::judge(journal, seen, &memory.probation)
                .or_else(|| intake::take(journal, inbox, seen, unhealthy_for))
                .or_else(|| rollback::tend(journal, inbox, seen, is_down, failed_for, whole_for));
            next.map(|next| record(journal, next))
        })
        .or_else(|| turn.as_ref().map(|turn| advance(turn, &mut memory.phase)))
        .unwrap_or_else(|| idle::between_steps(journal, inbox, seen));
    let (way, laggards) = match &turn {
        Some(turn) => (outage::way_in_step(turn, &action), memory.laggards.decide(turn)),
        None => (outage::way_in_rebuild(journal, seen, &action), Laggards::default()),
    };
    (action, way, laggards)
}

fn advance(turn: &Turn<'_>, memory: &mut PhaseMemory) -> Action {
    let is_changing_over = turn.step.moves_manifest() && matches!(turn.step.phase, Phase::Retiring | Phase::Gating);
    let first = switch::note_no_return(turn).or_else(|| is_changing_over.then(|| changeover::tend(turn, memory))?);
    if let Some(action) = first.or_else(|| relocate::tend(turn)) {
        return action;
    }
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
    let is_pressing = |journal: &&Journal| {
        journal
            .step()
            .map_or(journal.is_on_failed_revision(), |step| step.is_disturbed() || step.source == Source::Probation)
    };
    let urgent = [current, &next].iter().any(is_pressing);
    Action::Record { journal: Box::new(next), urgent }
}

impl Turn<'_> {
    /// Records a change to the step.
    fn update(&self, change: impl FnOnce(&mut Step)) -> Action {
        let mut next = self.journal.clone();
        next.activity.step_mut().map(change);
        record(self.journal, next)
    }

    /// Ends the step, with the answer that a command waiting for it prints.
    fn end(&self, result: Result<String, String>, change: impl FnOnce(&mut Journal)) -> Action {
        let mut next = self.journal.clone();
        if let Source::Order { task: Some(task), .. } = &self.step.source
            && self.step.purpose.is_some()
            && !self.step.is_called_off()
        {
            next.procedure_step = Some(Outcome::of(task, result.clone()));
        }
        next.close_step(result);
        change(&mut next);
        record(self.journal, next)
    }
}
