//! The EtcdCluster's status, from the roll call and the outlook.

use super::choose::Outlook;
use super::reason::{Reason, Stage};
use super::roll_call::{RollCall, Seat, Standing};
use super::{View, attention, backups, rollback};
use crate::api::cluster::{Condition, Ledger, MemberStatus, Status};
use crate::api::{Notice, UNDO_ON_A_NODE};

pub fn summarize(view: &View, roll: &RollCall<'_>, ledger: Ledger, target: Option<i64>, outlook: &Outlook) -> Status {
    let before = &view.status;
    let voters = roll.roster.len();
    let healthy = roll.healthy().count();
    let updated = roll.voters().filter(|seat| seat.is_updated()).count();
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
    let backup = backups::status(view, &ledger);
    let warning = attention::first(view, roll, &backup);
    Status {
        observed_generation: view.generation,
        observed_annotations: view.steering.clone(),
        current_revision: current,
        target_revision: target,
        previous_revision: previous,
        healthy: format!("{healthy}/{voters}"),
        updated: format!("{updated}/{voters}"),
        conditions: conditions(view, roll, &ledger, &outlook.reason, warning),
        backup,
        members: roll.seats.iter().map(|seat| member(seat, before, &ledger, [target, current])).collect(),
        ledger,
    }
}

fn notice(reason: &str, message: impl Into<String>) -> Notice {
    Notice { reason: reason.into(), message: message.into() }
}

fn conditions(
    view: &View,
    roll: &RollCall<'_>,
    ledger: &Ledger,
    reason: &Reason,
    warning: Option<Notice>,
) -> Vec<Condition> {
    let healthy = roll.healthy().count();
    let (stage, outlook) = (reason.stage(), Notice::of(reason));
    let count = format!("{healthy} of {} voters are known to be healthy", roll.roster.len());
    let is_available = healthy > roll.roster.len() / 2;
    let failure = Reason::of_failures(ledger);
    let trouble = match stage {
        Stage::Stopped => Some(outlook.clone()),
        Stage::Done | Stage::Paused | Stage::Progressing => {
            let refusal = view.refusal.as_ref().map(|why| {
                notice(
                    "WriteRefused",
                    format!("the API server refuses a write of the operator: {why}. {UNDO_ON_A_NODE}"),
                )
            });
            failure
                .as_ref()
                .map(Notice::of)
                .or(refusal)
                .or_else(|| roll.guarded().find_map(|seat| trouble(seat, ledger)))
        }
    };
    let is_ready = stage == Stage::Done && trouble.is_none();
    let all = [
        ("Available", is_available, notice(if is_available { "Quorum" } else { "NoQuorumKnown" }, count)),
        ("Progressing", stage == Stage::Progressing, outlook.clone()),
        ("Degraded", trouble.is_some(), trouble.clone().unwrap_or_else(|| notice("AsExpected", ""))),
        ("Ready", is_ready, trouble.filter(|_| stage == Stage::Done).unwrap_or_else(|| outlook.clone())),
        ("Stalled", stage == Stage::Stopped, if stage == Stage::Stopped { outlook } else { notice("AsExpected", "") }),
        ("NeedsAttention", warning.is_some(), warning.unwrap_or_else(|| notice("AsExpected", ""))),
    ];
    let condition = |(kind, holds, notice): (&str, bool, Notice)| {
        let status = if holds { "True" } else { "False" };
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

/// What is wrong with a member that is not in a step.
fn trouble(seat: &Seat<'_>, ledger: &Ledger) -> Option<Notice> {
    let (node, report) = (seat.node, seat.report);
    if seat.is_left_behind {
        let remedy = "it rejoins once its keeper runs and reaches a member; if the node is gone, delete its Node";
        return Some(notice("NotRejoined", format!("{node}: it has data from before the restore; {remedy}")));
    }
    if ledger.open.contains_key(node) || report.step.is_some() {
        return None;
    }
    if let Some(problem) = &report.problem {
        return Some(notice(&problem.reason, format!("{node}: {}", problem.message)));
    }
    if let Some(alarm) = report.alarms.first() {
        return Some(notice("Alarm", format!("{node}: etcd has raised {alarm}; see `etcd-warden repair --help`")));
    }
    let cause = match &seat.standing {
        Standing::Healthy => return None,
        Standing::Broken if report.held => "the member is stopped; run `etcd-warden member start` there".into(),
        Standing::Broken => "the member is not healthy; read its log, or run `etcd-warden repair` there".into(),
        Standing::Unknown(why) => format!("{why}; check the node"),
    };
    Some(notice("MemberUnhealthy", format!("{node}: {cause}")))
}

fn member(seat: &Seat<'_>, before: &Status, ledger: &Ledger, [target, current]: [Option<i64>; 2]) -> MemberStatus {
    let report = seat.report;
    let earlier = before.members.iter().find(|member| member.node == *seat.node).and_then(|member| member.revision);
    let earlier = match earlier {
        Some(failed) if rollback::has_left(report, ledger, failed) => current.filter(|current| *current != failed),
        earlier => earlier,
    };
    let role = match report.own_view() {
        _ if seat.is_left_behind => "None",
        Some(own) if own.learner => "Learner",
        Some(own) if own.leader => "Leader",
        Some(_) => "Follower",
        None => "None",
    };
    let (health, doubt) = match &seat.standing {
        Standing::Healthy => ("Healthy", None),
        Standing::Broken => ("Broken", None),
        Standing::Unknown(why) => ("Unknown", Some(why.clone())),
    };
    let overrides =
        report.overrides.iter().map(|(flag, value)| format!("`repair` set {flag}={value}, until the spec matches"));
    let notes = [
        doubt,
        report.problem.as_ref().map(|problem| problem.message.clone()),
        report.step.as_ref().filter(|_| report.rebuilding).map(|step| step.message.clone()),
        report.relapse.as_ref().map(|relapse| format!("revision {} failed: {}", relapse.revision, relapse.message)),
        report.held.then(|| "stopped by `member stop`".into()),
        report
            .drift
            .as_ref()
            .map(|drift| format!("the manifest {}", if drift.missing { "is missing" } else { "was edited" })),
        report.plain_path.as_ref().map(|why| format!("restarted without the detour: {why}")),
    ];
    MemberStatus {
        node: seat.node.clone(),
        id: report.member_id.clone(),
        role: role.into(),
        health: health.into(),
        version: report.version.clone(),
        revision: if seat.is_updated() {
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
    }
}
