//! Renewing etcd's CA, and replacing it. etcd and the API server read a CA file only as they start, and a certificate
//! at each handshake. A rotation is two procedures, since its user may need days between them.

use std::collections::BTreeSet;

use super::course::Course;
use super::{Context, Phase, Work};
use crate::api::member::Verb;
use crate::api::procedure::{DutyWork, Goal};
use crate::api::task::{EtcdTaskSpec, Job};
use crate::api::trust::{FormerCa, Trust, awaits_drop, is_half_way};
use crate::api::{seconds, time_of};
use crate::code::{Code, Notice};
use crate::plan::cluster_state::{ClusterState, NodeState};
use crate::plan::needs::Situation;
use crate::plan::{View, window};
use crate::settings::upkeep::Certificates;

/// With less than this left by the time the window opens, a renewal does not wait for it.
const ABOUT_TO_END_SECONDS: i64 = 7 * 86_400;

const RELOAD: Phase = Phase {
    name: "restart etcd and the API server, one node at a time",
    work: Work::Order(Verb::ReloadCa),
    is_done: |it, state| shows(state, |trust| !trust.is_stale() || trust.signs_with(new_key(it))),
};

pub const RENEWAL: Course = Course {
    phases: &[
        Phase {
            name: "sign the CA again on every node, with its own key",
            work: Work::Duty(|it, _| Some(DutyWork::RenewCa { until: until(it)?.clone() })),
            is_done: |it, state| shows(state, |trust| trust.end() >= until(it).and_then(|time| seconds(time))),
        },
        RELOAD,
    ],
    reversible: 2,
    way_back: &[],
    review: |_, _| None,
    conclusion: |it| format!("the CA is good until {}", until(it).cloned().unwrap_or_default()),
};

pub const ROTATION: Course = Course {
    phases: &[
        Phase {
            name: "make a key on every node to receive the new CA with",
            work: Work::Duty(|it, state| (!can_receive(it, state)).then_some(DutyWork::MakeRecipient {})),
            is_done: can_receive,
        },
        Phase {
            name: "generate the new CA on one node, unless it is your own",
            work: Work::Duty(generation),
            is_done: |it, _| !new_key(it).is_empty(),
        },
        Phase { name: "copy it to the other nodes, encrypted", work: Work::Duty(copying), is_done: holds_new },
        Phase {
            name: "add it to the CA file on every node",
            work: Work::Duty(|it, _| Some(DutyWork::TrustCas { keys: vec![new_key(it).into()] })),
            is_done: |it, state| shows(state, |trust| trust.trusts(new_key(it))),
        },
        RELOAD,
        Phase {
            name: "issue every certificate from it with a new key, one node at a time",
            work: Work::Duty(|it, state| {
                let next = it.situation.cluster.voters().find(|state| !is_reissued(it, state))?;
                (next.node == state.node).then(|| DutyWork::Reissue {
                    key: new_key(it).into(),
                    days: it.situation.spec.certificates.validity_days,
                })
            }),
            is_done: is_reissued,
        },
    ],
    reversible: 5,
    way_back: &[
        Phase {
            name: "take the new CA off every node",
            work: Work::Duty(|it, _| Some(DutyWork::ForgetNewCa { key: new_key(it).into() })),
            is_done: |it, state| it.result(state, Some(DutyWork::ForgetNewCa { key: new_key(it).into() })).is_some(),
        },
        RELOAD,
    ],
    review: review_rotation,
    conclusion: |it| format!("every certificate is from the new CA, {}; the old CA is still trusted", new_key(it)),
};

pub const DROPPING: Course = Course {
    phases: &[
        Phase {
            name: "take the old CA out of the CA file on every node",
            work: Work::Duty(|it, _| Some(DutyWork::DropCas { keys: old_keys(it).to_vec() })),
            is_done: |it, state| shows(state, |trust| old_keys(it).iter().all(|key| !trust.trusts(key))),
        },
        RELOAD,
    ],
    reversible: 2,
    way_back: &[
        Phase {
            name: "put the old CA back on every node",
            work: Work::Duty(|it, _| Some(DutyWork::TrustCas { keys: old_keys(it).to_vec() })),
            is_done: |it, state| it.result(state, Some(DutyWork::TrustCas { keys: old_keys(it).to_vec() })).is_some(),
        },
        RELOAD,
    ],
    review: |_, _| None,
    conclusion: |_| "the old CA is no longer trusted".into(),
};

fn shows(state: &NodeState<'_>, holds: impl FnOnce(&Trust) -> bool) -> bool {
    state.report.trust.as_ref().is_some_and(holds)
}

fn until<'a>(context: &Context<'a>) -> Option<&'a String> {
    if let Goal::RenewCa { until } = context.goal()? { Some(until) } else { None }
}

fn new_key<'a>(context: &Context<'a>) -> &'a str {
    if let Some(Goal::RotateCa { key }) = context.goal() { key } else { "" }
}

fn old_keys<'a>(context: &Context<'a>) -> &'a [String] {
    if let Some(Goal::DropOldCa { keys }) = context.goal() { keys } else { &[] }
}

fn holds_new(context: &Context<'_>, state: &NodeState<'_>) -> bool {
    shows(state, |trust| trust.holds(new_key(context)))
}

fn can_receive(context: &Context<'_>, state: &NodeState<'_>) -> bool {
    holds_new(context, state) || shows(state, |trust| trust.recipient.is_some())
}

fn is_reissued(context: &Context<'_>, state: &NodeState<'_>) -> bool {
    shows(state, |trust| trust.signs_with(new_key(context)) && trust.staged.is_empty())
}

fn generation(context: &Context<'_>, state: &NodeState<'_>) -> Option<DutyWork> {
    let (situation, task) = (context.situation, &context.ledger.procedure.as_ref()?.task);
    // From a time that does not move, or the duty would be a new one at each turn.
    let asked = situation.view.tasks.values().find(|it| it.uid == *task).and_then(|task| seconds(&task.created));
    let from = asked.unwrap_or(situation.view.seconds() / 86_400 * 86_400);
    let until = time_of(from + situation.spec.certificates.ca_life());
    (situation.cluster.voters().next()?.node == state.node).then_some(DutyWork::GenerateCa { until })
}

/// One node seals it for all. The others come to hold it one by one, which must not change that node's duty.
fn copying(context: &Context<'_>, state: &NodeState<'_>) -> Option<DutyWork> {
    let voters = || context.situation.cluster.voters();
    let recipients = voters().filter_map(|state| state.report.trust.as_ref()?.recipient.clone()).collect();
    let seal = Some(DutyWork::SealCa { key: new_key(context).into(), recipients });
    let has_sealed = voters().find(|state| context.result(state, seal.clone()).is_some());
    let source = has_sealed.or_else(|| voters().find(|state| holds_new(context, state)))?;
    match holds_new(context, state) {
        true => seal.filter(|_| source.node == state.node),
        false => Some(DutyWork::ReceiveCa { sealed: context.result(source, seal)?.clone() }),
    }
}

fn review_rotation(context: &Context<'_>, goal: &mut Goal) -> Option<String> {
    let mut voters = context.situation.cluster.voters();
    if new_key(context).is_empty() {
        let key = voters.find_map(|state| context.result(state, generation(context, state)))?;
        *goal = Goal::RotateCa { key: key.clone() };
        return None;
    }
    // A report may be older than the one that told of the key, but then it is not that of a cluster at rest.
    let is_lost = super::course::unrest(context.situation, context.ledger).is_none()
        && !voters.any(|state| holds_new(context, state));
    (is_lost && !context.is(|it| it.committed)).then(|| "no node has the new CA any more; run the command again".into())
}

pub(super) fn goal(situation: &Situation<'_>, task: &EtcdTaskSpec) -> Result<Goal, String> {
    if task.action != Job::RenewCa && situation.view.nodes.values().any(|node| node.has_machine) {
        return Err("Cluster API owns etcd's CA, and gives new machines the one in its Secret; use `etcd-warden certs renew-ca`".into());
    }
    let mut all = Vec::new();
    for state in situation.cluster.voters() {
        let unknown = "its keeper reports no CA for etcd; `etcd-warden doctor` there checks the files";
        let trust = state.report.trust.as_ref().ok_or_else(|| format!("{}: {unknown}", state.node))?;
        let obstacle = if task.action == Job::RenewCa { &trust.cannot_renew } else { &trust.cannot_rotate };
        obstacle.as_ref().map_or(Ok(()), |why| Err(format!("{}: {why}", state.node)))?;
        all.push(trust);
    }
    match (task.action, &task.target) {
        (Job::RenewCa, _) => {
            let until = situation.view.seconds() + situation.spec.certificates.ca_life();
            Ok(Goal::RenewCa { until: time_of(all.iter().filter_map(|trust| trust.end()).fold(until, i64::max)) })
        }
        (Job::RotateCa, _) if awaits_drop(&all) => Err(
            "the CA from before the last rotation is still trusted; first run `etcd-warden certs rotate-ca --drop-old`"
                .into(),
        ),
        (Job::RotateCa, Some(key)) if all.iter().all(|trust| trust.signs_with(key)) => {
            Err("that CA has etcd's present key; to keep the key, use `etcd-warden certs renew-ca`".into())
        }
        (Job::RotateCa, Some(key)) if !all.iter().any(|trust| trust.holds(key)) => {
            Err(format!("no node has the CA {key}; run `etcd-warden certs rotate-ca --cert` on one"))
        }
        (Job::RotateCa, key) => Ok(Goal::RotateCa { key: key.clone().unwrap_or_default() }),
        _ => dropping(&all),
    }
}

fn dropping(all: &[&Trust]) -> Result<Goal, String> {
    if is_half_way(all) {
        return Err("a rotation has stopped half way; run `etcd-warden certs rotate-ca` again first".into());
    }
    let keys: BTreeSet<_> = all.iter().flat_map(|trust| trust.replaced()).cloned().collect();
    if keys.is_empty() && !all.iter().any(|trust| trust.is_stale()) {
        return Err("no CA that `etcd-warden certs rotate-ca` has replaced is still trusted".into());
    }
    Ok(Goal::DropOldCa { keys: keys.into_iter().collect() })
}

fn first_end(view: &View) -> Option<i64> {
    view.members.values().filter_map(|member| member.report.as_ref()?.trust.as_ref()?.end_in_use()).min()
}

pub fn is_about_to_end(view: &View) -> bool {
    let next_chance = window::closed_until(view).and_then(|time| seconds(&time)).unwrap_or(view.seconds());
    first_end(view).is_some_and(|end| end < next_chance + ABOUT_TO_END_SECONDS)
}

/// Whether the operator is to ask for a renewal now.
pub fn is_renewal_due(view: &View, cluster: &ClusterState<'_>, policy: Certificates) -> bool {
    let is_near = |state: &NodeState<'_>| {
        shows(state, |trust| trust.end_in_use().is_some_and(|end| end - view.seconds() < policy.ca_lead()))
    };
    policy.renew
        && cluster.voters().any(is_near)
        && cluster.voters().all(|state| shows(state, |trust| trust.cannot_renew.is_none()))
        && (window::closed_until(view).is_none() || is_about_to_end(view))
}

/// Those that other nodes know of and this one does not.
pub fn unknown_to(cluster: &ClusterState<'_>, state: &NodeState<'_>) -> Vec<FormerCa> {
    let known = cluster.voters().filter_map(|other| other.report.trust.as_ref()).flat_map(|trust| &trust.former);
    let unknown: BTreeSet<_> = known.filter(|former| shows(state, |own| !own.former.contains(former))).collect();
    unknown.into_iter().cloned().collect()
}

pub fn warning(cluster: &ClusterState<'_>) -> Option<Notice> {
    let state =
        cluster.voters().find(|state| state.silent.is_none() && shows(state, |it| it.replaced().next().is_some()))?;
    let remedy = "`etcd-warden certs rotate-ca --drop-old` says what may still use it, and asks";
    Some(Notice::new(
        Code::OldCaTrusted,
        format!("{}: the CA from before the rotation is still trusted; {remedy}", state.node),
    ))
}
