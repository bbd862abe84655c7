//! A procedure is a list of phases, with a barrier across the cluster after each.
//!
//! The present phase is worked out from the reports, and never stored, so any operator finds the same one. What a node
//! has done must therefore stay done in all later phases.

mod address;
pub mod ca;
pub mod course;
pub mod downgrade;
pub mod handoff;
pub mod rollout;

use super::cluster_state::NodeState;
use super::needs::{Need, Situation};
use super::reason::Reason;
use crate::api::cluster::Ledger;
use crate::api::member::Verb;
use crate::api::procedure::DutyWork;

pub struct Context<'a> {
    pub situation: &'a Situation<'a>,
    pub ledger: &'a Ledger,
    /// What would be ordered next.
    pub next: Option<&'a Need<'a>>,
}

/// Says what is waited for, given the nodes that are behind. There is at least one.
pub type Wait = fn(&Context<'_>, &[&NodeState<'_>]) -> Reason;

#[derive(Clone, Copy)]
pub enum Work {
    /// The nodes do it side by side, and no member is disturbed meanwhile.
    OnEveryNode(Wait),
    /// Its result ages, so it is asked for last, when nothing else stands before the next restart.
    Once(Wait),
    /// For time to pass, or for someone to act.
    Await(Wait),
    /// One member at a time, under the slot, the budget and the gate.
    Restart,
    /// The same, for an order that brings no revision.
    Order(Verb),
    /// What each node is to do, if anything. No process stops.
    Duty(fn(&Context<'_>, &NodeState<'_>) -> Option<DutyWork>),
}

pub struct Phase {
    pub name: &'static str,
    pub work: Work,
    pub is_done: fn(&Context<'_>, &NodeState<'_>) -> bool,
}

/// The first phase that some voter has not done, and those voters. A stale report shows nothing to be done.
pub fn current<'p, 'a>(phases: &'p [Phase], context: &Context<'a>) -> Option<(&'p Phase, Vec<&'a NodeState<'a>>)> {
    phases.iter().find_map(|phase| {
        let is_behind = |state: &&NodeState<'_>| state.silent.is_some() || !(phase.is_done)(context, state);
        let behind: Vec<_> = context.situation.cluster.voters().filter(is_behind).collect();
        (!behind.is_empty()).then_some((phase, behind))
    })
}
