//! One member goes to another address that its node already has, and keeps its id and its data.

use super::course::{Course, unrest};
use super::{Context, Phase, Work};
use crate::api::member::Verb;
use crate::api::procedure::{DutyWork, Goal, Procedure};
use crate::api::task::EtcdTaskSpec;
use crate::plan::cluster_state::NodeState;
use crate::plan::needs::Situation;
use crate::settings::relocation::{self, Relocation};
use crate::settings::urls::Endpoint;

pub const COURSE: Course = Course {
    phases: &[
        Phase {
            name: "check that the node has the address, and that the others reach it",
            work: Work::Duty(check),
            is_done: |it, state| {
                it.is(|it| it.checked) || it.result(state, check(it, state)).is_some_and(String::is_empty)
            },
        },
        Phase {
            name: "add the address to the certificates, and restart the member on both",
            work: Work::Order(Verb::ListenOnBoth),
            is_done: |it, state| has_made(it, state, Verb::ListenOnBoth),
        },
        MOVE,
        Phase {
            name: "look for the old address in the node's other files",
            work: Work::Duty(search),
            is_done: |it, state| search(it, state).is_none() || it.result(state, search(it, state)).is_some(),
        },
    ],
    reversible: 2,
    way_back: &[Phase { name: "restart the member on its old address alone", ..MOVE }],
    review,
    conclusion: |it| {
        let found = it.situation.cluster.voters().find_map(|state| it.result(state, search(it, state)));
        format!("the member has moved. {}", found.cloned().unwrap_or_default()).trim_end().into()
    },
};

const MOVE: Phase = Phase {
    name: "update its peer URL, and restart it on the new address alone",
    work: Work::Order(Verb::Move),
    is_done: |it, state| has_made(it, state, Verb::Move),
};

impl Procedure {
    /// What an order with this verb is to do.
    pub fn relocation(&self, verb: Verb) -> Option<Relocation> {
        let Goal::MoveMember { from, to, .. } = self.goal else { return None };
        let (from, to) = if self.called_off.is_some() { (to, from) } else { (from, to) };
        matches!(verb, Verb::ListenOnBoth | Verb::Move).then_some(Relocation {
            from,
            to,
            keeps_old: verb != Verb::Move,
        })
    }
}

fn is_moving(context: &Context<'_>, state: &NodeState<'_>) -> bool {
    matches!(context.goal(), Some(Goal::MoveMember { node, .. }) if node == state.node)
}

fn has_made(context: &Context<'_>, state: &NodeState<'_>, verb: Verb) -> bool {
    let relocation = context.ledger.procedure.as_ref().and_then(|procedure| procedure.relocation(verb));
    let pair = relocation.zip(state.report.base.as_ref());
    !is_moving(context, state) || pair.is_some_and(|(relocation, base)| relocation.base(base) == *base)
}

fn check(context: &Context<'_>, _: &NodeState<'_>) -> Option<DutyWork> {
    let Goal::MoveMember { node, from, to } = context.goal()?.clone() else { return None };
    let base = context.situation.cluster.state(&node.0)?.report.base.as_ref()?;
    let port = Endpoint::list(&base.peer_urls.join(",")).first()?.port;
    Some(DutyWork::CheckAddress { member: node, from, to, port })
}

fn search(context: &Context<'_>, state: &NodeState<'_>) -> Option<DutyWork> {
    let Goal::MoveMember { from, .. } = *context.goal()? else { return None };
    is_moving(context, state).then_some(DutyWork::FindAddress { address: from })
}

fn review(context: &Context<'_>, _: &mut Goal) -> Option<String> {
    let mut voters: Vec<_> = context.situation.cluster.voters().collect();
    // A member that is only being replaced would otherwise be sent to its old address, where it may no longer listen.
    let is_at_rest = unrest(context.situation, context.ledger).is_none();
    // The node's own answer says more than a peer's, so that is waited for.
    voters.sort_by_key(|state| !is_moving(context, state));
    let Some(own) = voters.first().filter(|state| is_moving(context, state)) else {
        return (is_at_rest && !voters.is_empty()).then(|| "the node is no longer a member".into());
    };
    let Goal::MoveMember { from, to, .. } = *context.goal()? else { return None };
    let address = own.report.base.as_ref().and_then(|base| relocation::address_of(base).ok());
    if let Some(third) = address.filter(|address| is_at_rest && ![from, to].contains(address)) {
        return Some(format!("the member is at {third} now"));
    }
    context.outcome(own, check(context, own)).filter(|_| !context.is(|it| it.checked))?;
    voters.iter().find_map(|state| {
        let obstacle = context.result(state, check(context, state)).filter(|obstacle| !obstacle.is_empty())?;
        Some(format!("{}: {obstacle}", state.node))
    })
}

pub(super) fn goal(situation: &Situation<'_>, task: &EtcdTaskSpec) -> Result<Goal, String> {
    let (name, to) = (task.target.as_deref().unwrap_or_default(), task.address.as_deref().unwrap_or_default());
    let to = relocation::address(to)?;
    let state = situation.cluster.state(name).filter(|state| state.is_voter);
    let (state, base) = state
        .and_then(|state| Some((state, state.report.base.as_ref()?)))
        .ok_or_else(|| format!("no node {name} runs a member; `etcd-warden status` shows the nodes"))?;
    let from = relocation::address_of(base).map_err(|why| format!("{name}: {why}"))?;
    if from == to {
        return Err(format!("{name}: the member is at {to} already"));
    }
    if state.report.stamp.is_none() {
        return Err(format!(
            "{name}: the member still runs the manifest that it was found with; let the rollout end first"
        ));
    }
    let entry = serde_json::json!([situation.spec.node(state.node), &situation.spec.args]).to_string();
    if relocation::mentions(&entry, from) {
        return Err(format!(
            "spec.nodes[{name}] or spec.args names {from}, which would hold the member there; take that out first"
        ));
    }
    Ok(Goal::MoveMember { node: state.node.clone(), from, to })
}
