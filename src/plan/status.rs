//! The EtcdCluster's status, from the state of the cluster and the outlook.

use super::choose::Outlook;
use super::cluster_state::{ClusterState, KnownHealth, NodeState};
use super::reason::{Reason, Stage};
use super::{View, attention, history, last_backup, rollback};
use crate::api::advice;
use crate::api::cluster::{Condition, Ledger, MemberStatus, Status, UNKNOWN};
use crate::api::freshness::{Part, Silence};
use crate::code::{Code, Notice};
use crate::safety::quorum;

pub fn summarize(
    view: &View,
    cluster: &ClusterState<'_>,
    ledger: Ledger,
    target: Option<i64>,
    outlook: &Outlook,
) -> Status {
    let before = &view.status;
    let voters = cluster.roster.len();
    let healthy = cluster.healthy().count();
    let updated = cluster.voters().filter(|state| state.is_updated()).count();
    // The originals are no revision, and must not pass for the target having run.
    let is_complete = voters > 0 && updated == voters && ledger.open.is_empty() && !view.steering.restore_legacy;
    let (current, previous) = match (before.current_revision, before.previous_revision) {
        // `rollout undo` must not lead to a revision that has failed.
        (current @ Some(_), previous) if current == ledger.failed_revision => (previous, None),
        (current, _) if is_complete && current != target && !rollback::has_target_failed(&ledger, target) => {
            (target, current)
        }
        (current, previous) => (current, previous.filter(|_| previous != ledger.failed_revision)),
    };
    let (waiting_since, waited) = wait(view, outlook);
    let members = cluster.nodes.iter().map(|state| member(view, state, &ledger, [target, current], waited));
    let members: Vec<_> = members.collect();
    let backup = last_backup::status(view, cluster, &ledger);
    let mut progress = outlook.reason.notice();
    progress.message = outlook.headed(advice::after(&progress.message, waited));

    let stage = outlook.reason.stage();
    let refusals = view.refusals.keys().filter_map(|object| view.refusal_of(object));
    let silence = |state: &NodeState<'_>| members.iter().find(|it| it.node == *state.node)?.silent.as_ref();
    let troubles: Vec<_> = ((stage == Stage::Stopped).then(|| progress.clone()).into_iter())
        .chain(Reason::of_failures(&ledger).as_ref().map(Reason::notice))
        .chain(refusals.map(|message| Notice::new(Code::WriteRefused, message)))
        .chain(cluster.guarded().filter_map(|state| trouble(state, &ledger, silence(state))))
        .chain(last_backup::trouble(view, &backup))
        .collect();
    let attention = attention::all(view, cluster, &ledger, &backup);
    let conditions = conditions(view, cluster, (stage, progress), troubles.first(), attention.first());
    let mut warnings = Vec::new();
    for warning in troubles.into_iter().chain(attention) {
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }
    let is_meant = cluster.invalid.is_none();
    let known_updated = cluster.voters().filter(|state| state.is_updated() && state.silent.is_none()).count();
    Status {
        observed_generation: view.generation,
        observed_annotations: view.steering.clone(),
        current_revision: current,
        target_revision: target,
        previous_revision: previous,
        healthy: format!("{healthy}/{voters}"),
        updated: format!("{known_updated}/{voters}"),
        conditions,
        members,
        warnings,
        waiting_since,
        history: history::of(view, &ledger, [target, current], is_meant),
        change_cause: if is_meant { history::cause(view) } else { before.change_cause.clone() },
        backup,
        window: super::window::span(view),
        ledger,
    }
}

/// Since when, and for how many seconds, a wait that has advice to give has been the same.
fn wait(view: &View, outlook: &Outlook) -> (Option<String>, i64) {
    let message = outlook.headed(&outlook.reason.to_string());
    let wait = advice::after(&message, 0);
    if outlook.reason.stage() != Stage::Progressing {
        return (None, advice::LONG_SECONDS);
    }
    let is_same = view.status.condition("Progressing").is_some_and(|before| advice::after(&before.message, 0) == wait);
    let since = view.status.waiting_since.as_ref().filter(|_| is_same).unwrap_or(&view.now);
    ((wait != message).then(|| since.clone()), view.age(since))
}

fn conditions(
    view: &View,
    cluster: &ClusterState<'_>,
    (stage, progress): (Stage, Notice),
    trouble: Option<&Notice>,
    warning: Option<&Notice>,
) -> Vec<Condition> {
    let (voters, healthy) = (cluster.roster.len(), cluster.healthy().count());
    let broken = cluster.voters().filter(|state| state.health == KnownHealth::Broken).count();
    let is_available = healthy >= quorum(voters);
    let is_open = !is_available && (voters == 0 || voters - broken >= quorum(voters));
    let count = format!("{healthy} of {voters} voters are known to be healthy");
    let available = Notice::new(if is_available { Code::Quorum } else { Code::NoQuorumKnown }, count);
    let (is_known, is_stopped) = (stage != Stage::Unknown, stage == Stage::Stopped);
    let or_well = |notice: Option<&Notice>| notice.cloned().unwrap_or_else(|| Notice::new(Code::AsExpected, ""));
    let ready = trouble.filter(|_| matches!(stage, Stage::Done | Stage::Unknown)).unwrap_or(&progress).clone();
    let all = [
        ("Available", (!is_open).then_some(is_available), available),
        ("Progressing", is_known.then_some(stage == Stage::Progressing), progress.clone()),
        ("Degraded", Some(trouble.is_some()), or_well(trouble)),
        ("Ready", is_known.then_some(stage == Stage::Done && trouble.is_none()), ready),
        ("Stalled", Some(is_stopped), or_well(Some(&progress).filter(|_| is_stopped))),
        ("NeedsAttention", Some(warning.is_some()), or_well(warning)),
    ];
    let condition = |(kind, holds, notice): (&str, Option<bool>, Notice)| {
        let status = holds.map_or(UNKNOWN, |holds| if holds { "True" } else { "False" });
        let unchanged = view.status.condition(kind).filter(|before| before.status == status);
        Condition {
            kind: kind.into(),
            status: status.into(),
            reason: notice.reason,
            message: notice.message,
            observed_generation: view.generation,
            last_transition_time: unchanged.map_or(&view.now, |before| &before.last_transition_time).clone(),
        }
    };
    all.into_iter().map(condition).collect()
}

/// What is wrong with a member that is not in a step, or of which nothing is heard.
fn trouble(state: &NodeState<'_>, ledger: &Ledger, silence: Option<&Silence>) -> Option<Notice> {
    let (node, report) = (state.node, state.report);
    let notice = |reason: Code, message: &str| Some(Notice::new(reason, format!("{node}: {message}")));
    if state.is_left_behind {
        let remedy = "it rejoins once its keeper runs and reaches a member. Only if the machine is gone for good, delete its Node";
        return notice(Code::NotRejoined, &format!("it has data from before the restore; {remedy}"));
    }
    if let Some(Silence { part: Part::Agent, since }) = silence {
        return notice(Code::AgentSilent, &format!("its agent has been silent since {since}; {}", state.remedy()));
    }
    if ledger.open.contains_key(node) || report.step.is_some() {
        return None;
    }
    if let Some(problem) = &report.problem {
        return notice(problem.reason.clone(), &problem.message);
    }
    if let Some(alarm) = report.alarms.first() {
        return notice(Code::Alarm, &format!("etcd has raised {alarm}; run `etcd-warden doctor` there"));
    }
    let cause = match (&state.health, silence) {
        (KnownHealth::Healthy, _) => return None,
        (KnownHealth::Broken, _) if report.held => "the member is stopped; run `etcd-warden member start` there".into(),
        (KnownHealth::Broken, _) => "the member is not healthy; run `etcd-warden doctor` there".into(),
        (KnownHealth::Unknown(why), Some(it)) => {
            format!("{why}, and has been silent since {}; {}", it.since, state.remedy())
        }
        (KnownHealth::Unknown(why), None) => format!("{why}; check the node"),
    };
    notice(Code::MemberUnhealthy, &cause)
}

fn member(
    view: &View,
    state: &NodeState<'_>,
    ledger: &Ledger,
    [target, current]: [Option<i64>; 2],
    waited: i64,
) -> MemberStatus {
    let report = state.report;
    let before = view.status.members.iter().find(|member| member.node == *state.node);
    let silent = state.silent.map(|part| {
        let known = before.and_then(|before| before.silent.as_ref()).filter(|known| known.part == part);
        let last_heard = view.members.get(state.node).and_then(|member| member.silent_since.as_ref());
        Silence { part, since: known.map(|known| &known.since).or(last_heard).unwrap_or(&view.now).clone() }
    });
    let earlier = match before.and_then(|before| before.revision) {
        Some(failed) if rollback::has_left(report, ledger, failed) => current.filter(|current| *current != failed),
        earlier => earlier,
    };
    let role = match report.own_view() {
        _ if state.is_left_behind => "None",
        _ if state.silent.is_some() => UNKNOWN,
        Some(own) if own.learner => "Learner",
        Some(own) if own.leader => "Leader",
        Some(_) => "Follower",
        None => "None",
    };
    let (health, doubt) = match &state.health {
        KnownHealth::Healthy => ("Healthy", None),
        KnownHealth::Broken => ("Broken", None),
        KnownHealth::Unknown(why) => (UNKNOWN, Some(why.clone())),
    };
    let overrides =
        report.overrides.iter().map(|(flag, value)| format!("`repair` set {flag}={value}, until the spec matches"));
    let notes = [
        doubt,
        report.problem.as_ref().map(|problem| problem.message.clone()),
        report.step.as_ref().filter(|_| report.rebuilding).map(|step| advice::after(&step.message, waited).into()),
        report.relapse.as_ref().map(|relapse| format!("revision {} failed: {}", relapse.revision, relapse.message)),
        report.held.then(|| "stopped by `member stop`".into()),
        report
            .drift
            .as_ref()
            .map(|drift| format!("the manifest {}", if drift.missing { "is missing" } else { "was edited" })),
        report.plain_path.as_ref().map(|why| format!("its last step had no detour: {why}")),
    ];
    MemberStatus {
        node: state.node.clone(),
        id: report.member_id.clone(),
        role: role.into(),
        health: health.into(),
        version: report.version.clone(),
        revision: if state.is_updated() {
            target
        } else {
            earlier.filter(|_| report.stamp.is_some() || report.base.is_none())
        },
        notes: notes.into_iter().flatten().chain(overrides).chain(report.notes.iter().cloned()).collect(),
        certificates_expire: report
            .certificates
            .iter()
            .map(|it| &it.not_after)
            .filter(|end| !end.is_empty())
            .min()
            .cloned(),
        database: report.database,
        silent,
    }
}
