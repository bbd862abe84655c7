//! Takes a procedure that a task has asked for from its beginning to its end, or back. One runs at a time.

use std::collections::BTreeMap;

use super::{Context, Phase, Work, address, ca, current, downgrade, handoff};
use crate::api::cluster::Ledger;
use crate::api::member::Verb;
use crate::api::procedure::{Duty, DutyWork, Goal, Procedure};
use crate::api::task::{EtcdTaskSpec, Job, Outcome};
use crate::code::Code;
use crate::ids::NodeName;
use crate::plan::budget::Budget;
use crate::plan::cluster_state::{KnownHealth, NodeState};
use crate::plan::needs::{Need, Situation};
use crate::plan::reason::Reason;
use crate::plan::rollback;
use crate::plan::tasks::Tasks;
use crate::plan::{View, window};
use crate::safety::can_spare_one;
use crate::settings::spec::DriftPolicy;

const BY_THE_USER: &str = "it was called off";

/// What one kind of procedure consists of.
pub struct Course {
    pub phases: &'static [Phase],
    /// How many of them can be called off.
    pub reversible: usize,
    pub way_back: &'static [Phase],
    /// Takes in what the nodes have answered, and says why the procedure cannot go on, if it cannot.
    pub review: fn(&Context<'_>, &mut Goal) -> Option<String>,
    pub conclusion: fn(&Context<'_>) -> String,
}

/// What the procedure wants of this turn.
#[derive(Default)]
pub struct Agenda<'a> {
    /// Which phase of which procedure this is.
    pub heading: Option<String>,
    pub wait: Option<Reason>,
    pub needs: Vec<Need<'a>>,
    /// `None` leaves each node the duty that it has.
    pub duties: Option<BTreeMap<NodeName, Duty>>,
    pub wants_snapshot: bool,
    /// The phase is a rollout of the spec, and says what that says.
    pub rolls: bool,
}

impl Goal {
    fn course(&self) -> &'static Course {
        match self {
            Self::Downgrade { .. } => &downgrade::COURSE,
            Self::RenewCa { .. } => &ca::RENEWAL,
            Self::RotateCa { .. } => &ca::ROTATION,
            Self::DropOldCa { .. } => &ca::DROPPING,
            Self::MoveMember { .. } => &address::COURSE,
        }
    }

    pub fn job(&self) -> Job {
        match self {
            Self::Downgrade { .. } => Job::Downgrade,
            Self::RenewCa { .. } => Job::RenewCa,
            Self::RotateCa { .. } => Job::RotateCa,
            Self::DropOldCa { .. } => Job::DropOldCa,
            Self::MoveMember { .. } => Job::MoveMember,
        }
    }

    pub fn title(&self) -> String {
        match self {
            Self::Downgrade { minor } => format!("the downgrade to 3.{minor}"),
            Self::RenewCa { .. } => "the renewal of the CA".into(),
            Self::RotateCa { .. } => "the rotation of the CA".into(),
            Self::DropOldCa { .. } => "dropping the old CA".into(),
            Self::MoveMember { node, from, to } => format!("the move of {node} from {from} to {to}"),
        }
    }

    pub fn phases(&self) -> Vec<&'static str> {
        self.course().phases.iter().map(|phase| phase.name).collect()
    }

    /// The number of the first phase that cannot be called off, from 1.
    pub fn point_of_no_return(&self) -> Option<usize> {
        Some(self.course().reversible + 1).filter(|number| *number <= self.course().phases.len())
    }
}

impl<'a> Context<'a> {
    pub(super) fn goal(&self) -> Option<&'a Goal> {
        Some(&self.ledger.procedure.as_ref()?.goal)
    }

    pub(super) fn is(&self, holds: fn(&Procedure) -> bool) -> bool {
        self.ledger.procedure.as_ref().is_some_and(holds)
    }

    fn duty(&self, state: &NodeState<'_>, work: DutyWork) -> Option<Duty> {
        Some(Duty {
            task: self.ledger.procedure.as_ref()?.task.clone(),
            cluster: state.report.cluster_id.clone()?,
            work,
        })
    }

    /// How this very work has ended on the node.
    pub(super) fn outcome<'s>(&self, state: &NodeState<'s>, work: Option<DutyWork>) -> Option<&'s Outcome> {
        let id = self.duty(state, work?)?.id();
        state.report.duty.as_ref().filter(|outcome| outcome.task == id)
    }

    pub(super) fn result<'s>(&self, state: &NodeState<'s>, work: Option<DutyWork>) -> Option<&'s String> {
        self.outcome(state, work).filter(|outcome| outcome.succeeded).map(|outcome| &outcome.message)
    }
}

/// What a task would set out to do now, or why it is refused.
pub fn goal_of(situation: &Situation<'_>, ledger: &Ledger, task: &EtcdTaskSpec) -> Result<Goal, String> {
    let goal = match task.action {
        Job::Downgrade => downgrade::goal(situation, ledger),
        Job::MoveMember => address::goal(situation, task),
        _ => ca::goal(situation, task),
    }?;
    let is_outdated = |state: &&NodeState<'_>| {
        state.report.warnings.iter().any(|it| [Code::KeeperNotInstalled, Code::KeeperDoesNotStart].contains(&it.reason))
    };
    if let Some(state) = situation.cluster.voters().find(is_outdated) {
        return Err(format!("{}: its keeper is not of this release; `etcd-warden status` says why", state.node));
    }
    let is_restarted = |state: &&NodeState<'_>| !matches!(&goal, Goal::MoveMember { node, .. } if node != state.node);
    for state in situation.cluster.voters().filter(is_restarted) {
        if handoff::is_owned_elsewhere(situation.spec, state) {
            return Err(format!("{}: the member still has its legacy owner; finish the handoff first", state.node));
        }
        if state.report.drift.is_some() {
            return Err(format!(
                "{}: its manifest was edited, and a restart would undo that; put the edit in the spec",
                state.node
            ));
        }
    }
    // A renewed file is of use even while its restarts wait.
    let voters = situation.cluster.roster.len();
    let lacks_consent = !can_spare_one(voters) && !situation.spec.rollout.allow_downtime && task.action != Job::RenewCa;
    if lacks_consent { Err(Reason::DowntimeNotAllowed(voters).to_string()) } else { Ok(goal) }
}

/// Whether the procedure keeps the target revision from this member. Fixing and undoing go on.
pub fn holds(view: &View, ledger: &Ledger, state: &NodeState<'_>) -> bool {
    let is_sound = state.health != KnownHealth::Broken;
    ledger.procedure.as_ref().is_some_and(|procedure| match procedure.goal {
        Goal::Downgrade { minor } if procedure.called_off.is_none() => downgrade::holds(procedure, minor, state),
        // It may wait for the window for days, and has no phase that a restart could upset.
        Goal::RenewCa { .. } if window::is_undo(view, state) => false,
        _ => is_sound && !(rollback::is_revert(state) || state.is_doubted && rollback::may_be_revert(state)),
    })
}

/// Why no phase may begin now. Only a cluster that is whole and at rest has reports to go by.
pub fn unrest(situation: &Situation<'_>, ledger: &Ledger) -> Option<Reason> {
    let cluster = situation.cluster;
    let rolling = |node: &NodeName, why: &str| Reason::Rolling(node.clone(), why.into());
    let has_learner = |state: &&NodeState<'_>| state.report.members.iter().any(|member| member.learner);
    halt(situation, ledger)
        .or_else(|| situation.member_without_node())
        .or_else(|| situation.check_cluster(cluster.voters().next()?.node, false, true).err())
        .or_else(|| ledger.open.keys().next().map(|node| rolling(node, "waiting for its step to end")))
        .or_else(|| {
            let why = "waiting for it to join again; if that lasts, check its machine. Only if that is gone for good, delete its Node";
            cluster.guarded().find(|state| !state.is_voter).map(|state| rolling(state.node, why))
        })
        .or_else(|| {
            let why = "it lists a learner, which must join first; if that lasts, `etcd-warden member list` names it";
            cluster.voters().find(has_learner).map(|state| rolling(state.node, why))
        })
}

fn halt(situation: &Situation<'_>, ledger: &Ledger) -> Option<Reason> {
    let is_paused = situation.view.steering.paused || situation.spec.rollout.paused;
    situation.standstill(ledger).or(is_paused.then_some(Reason::Paused))
}

fn conclude(ledger: &mut Ledger, result: Result<String, String>) {
    ledger.concluded = ledger.procedure.take().map(|procedure| Outcome::of(&procedure.task, result));
}

/// Enters the oldest task that asks for a procedure, or its refusal. Returns what that waits for.
fn begin(situation: &Situation<'_>, ledger: &mut Ledger) -> Option<Reason> {
    let mut tasks = Tasks { view: situation.view, cluster: situation.cluster, ledger }.open();
    tasks.retain(|task| task.spec.action.is_procedure());
    // The ledger keeps one outcome, which its task must have first.
    let is_recorded = tasks.iter().all(|task| ledger.concluded.as_ref().is_none_or(|it| it.task != task.uid));
    let task = tasks.first().filter(|_| is_recorded)?;
    if situation.view.steering.called_off.as_ref() == Some(&task.uid) {
        ledger.concluded = Some(Outcome::of(&task.uid, Err(format!("{BY_THE_USER} before it began"))));
        return None;
    }
    if let Some(wait) = unrest(situation, ledger) {
        return Some(wait);
    }
    match goal_of(situation, ledger, &task.spec) {
        Ok(goal) => {
            let (task, origin) = (task.uid.clone(), task.spec.origin);
            ledger.procedure =
                Some(Procedure { task, origin, goal, checked: false, committed: false, called_off: None });
        }
        Err(why) => ledger.concluded = Some(Outcome::of(&task.uid, Err(why))),
    }
    None
}

/// What the orders of a procedure have in place of a task's uid. A failure on the way out says nothing of the way back.
fn order_task(procedure: &Procedure) -> String {
    format!("{}{}", procedure.task, if procedure.called_off.is_some() { "/back" } else { "" })
}

fn failed_step(budget: &Budget<'_>, ledger: &Ledger, procedure: &Procedure) -> Option<String> {
    let order_task = order_task(procedure);
    budget.cluster.voters().find_map(|state| {
        let open = ledger.open.get(state.node).filter(|open| open.task.as_ref() == Some(&order_task));
        let failure = state.report.procedure_step.as_ref().filter(|it| it.task == order_task && !it.succeeded);
        let why =
            failure.map(|it| it.message.clone()).or_else(|| Some(budget.drain_failure(state.node, open?)?.to_string()));
        Some(format!("{}: {}", state.node, why?))
    })
}

/// Calls the procedure off, or ends it where that is too late.
fn review(situation: &Situation<'_>, budget: &Budget<'_>, ledger: &mut Ledger) {
    let Some(mut procedure) = ledger.procedure.clone() else { return };
    let left = format!("{} has stopped half way, with a cluster that works", procedure.goal.title());
    if !situation.spec.is_managed() {
        return conclude(ledger, Err(format!("the cluster was released, and {left}")));
    }
    match (failed_step(budget, ledger, &procedure), &procedure.called_off) {
        (Some(why), Some(cause)) => return conclude(ledger, Err(format!("{cause}. Going back has failed too: {why}"))),
        (Some(why), None) if procedure.committed => {
            return conclude(ledger, Err(format!("{why}. So {left}; remove the cause, and run the command again")));
        }
        (None, Some(_)) => {}
        (failure, None) => {
            let is_asked = !procedure.committed && situation.view.steering.called_off.as_ref() == Some(&procedure.task);
            let cause =
                (procedure.goal.course().review)(&Context { situation, ledger, next: None }, &mut procedure.goal);
            procedure.called_off = failure.or(cause).or(is_asked.then(|| BY_THE_USER.into()));
        }
    }
    ledger.procedure = Some(procedure);
}

/// Brings the ledger's procedure up to date, and says what it wants now.
pub fn advance<'a>(situation: &Situation<'a>, budget: &Budget<'_>, ledger: &mut Ledger) -> Agenda<'a> {
    let wait = ledger.procedure.is_none().then(|| begin(situation, ledger)).flatten();
    review(situation, budget, ledger);
    let idle = Agenda { wait, duties: Some(BTreeMap::new()), ..Agenda::default() };
    let Some(mut procedure) = ledger.procedure.clone() else { return idle };
    let (course, is_going_back) = (procedure.goal.course(), procedure.called_off.is_some());
    let (phases, unrest) = (if is_going_back { course.way_back } else { course.phases }, unrest(situation, ledger));
    let title = format!("{}{}", if is_going_back { "calling off " } else { "" }, procedure.goal.title());
    let context = Context { situation, ledger, next: None };
    let found = current(phases, &context).filter(|_| situation.cluster.voters().all(|state| state.silent.is_none()));
    let Some((phase, behind)) = found else {
        if unrest.is_some() {
            return Agenda { heading: Some(title), wait: unrest, ..Agenda::default() };
        }
        let result = match procedure.called_off {
            None => Ok((course.conclusion)(&context)),
            Some(cause) if cause == BY_THE_USER => Err(cause),
            Some(cause) => Err(format!("{} was called off: {cause}", procedure.goal.title())),
        };
        conclude(ledger, result);
        return idle;
    };
    let index = phases.iter().position(|it| std::ptr::eq(it, phase)).unwrap_or(0);
    let heading = Some(format!("{title}, phase {} of {} ({})", index + 1, phases.len(), phase.name));
    procedure.checked |= !is_going_back && index > 0;
    procedure.committed |= !is_going_back && index >= course.reversible && unrest.is_none();
    let may_go =
        halt(situation, ledger).is_none() && (is_going_back || index < course.reversible || procedure.committed);
    let agenda = match (phase.work, unrest) {
        // A keeper repeats no duty that it still has, and a member that goes back needs the earlier phase again.
        (Work::Restart, _) if may_go => Agenda { rolls: true, duties: Some(BTreeMap::new()), ..Agenda::default() },
        (Work::Order(verb), wait) if may_go => {
            let keeps_edits = situation.spec.drift_policy == DriftPolicy::Report;
            let (edited, rest): (Vec<&&NodeState<'_>>, Vec<_>) = behind
                .iter()
                .partition(|state| keeps_edits && state.report.drift.is_some() && state.report.step.is_none());
            let needs = rest.iter().filter_map(|state| need(situation, state.node, verb, &procedure)).collect();

            let wait = wait.or(edited.first().map(|state| Reason::Drifted(state.node.clone())));
            Agenda { needs, wait, ..Agenda::default() }
        }
        (Work::Duty(work), None) => on_duty(&context, work, &behind),
        (Work::Once(wait), None) => {
            Agenda { wait: Some(wait(&context, &behind)), wants_snapshot: true, ..Agenda::default() }
        }
        (Work::OnEveryNode(wait) | Work::Await(wait), None) => {
            Agenda { wait: Some(wait(&context, &behind)), ..Agenda::default() }
        }
        (_, wait) => Agenda { wait, ..Agenda::default() },
    };
    ledger.procedure = Some(procedure);
    Agenda { heading, ..agenda }
}

/// A broken member needs a fix, and nothing else.
fn need<'a>(situation: &Situation<'a>, node: &NodeName, verb: Verb, procedure: &Procedure) -> Option<Need<'a>> {
    let state = situation.cluster.state(&node.0).filter(|state| state.health != KnownHealth::Broken)?;
    Some(Need { state, verb, stamp: None, task: Some(order_task(procedure)) })
}

fn on_duty<'a>(
    context: &Context<'_>,
    work: fn(&Context<'_>, &NodeState<'_>) -> Option<DutyWork>,
    behind: &[&NodeState<'_>],
) -> Agenda<'a> {
    let voters = || context.situation.cluster.voters();
    let duties = voters().filter_map(|state| Some((state.node.clone(), context.duty(state, work(context, state)?)?)));
    let failure = voters().find_map(|state| {
        let outcome = context.outcome(state, work(context, state)).filter(|outcome| !outcome.succeeded)?;
        Some(Reason::Procedure(state.node.clone(), format!("{}; this is tried again", outcome.message)))
    });
    let at_work = "waiting for its keeper; if that lasts, run `etcd-warden doctor` there";
    let wait = failure.unwrap_or_else(|| Reason::Procedure(behind[0].node.clone(), at_work.into()));
    Agenda { wait: Some(wait), duties: Some(duties.collect()), ..Agenda::default() }
}
