//! The Events that a write to the API stands for.

use super::{Action, View};
use crate::api::backup::left_behind;
use crate::api::cluster::{Setback, Status};
use crate::api::member::Verb;
use crate::api::task::{Job, Phase};
use crate::code::Code;

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub is_warning: bool,
    pub reason: String,
    pub message: String,
}

fn event(is_warning: bool, reason: &str, message: String) -> Event {
    Event { is_warning, reason: reason.into(), message }
}

pub fn of(view: &View, action: &Action) -> Vec<Event> {
    match action {
        Action::WriteStatus(status) => of_status(&view.status, status),
        Action::WriteTask(name, status) if status.phase.is_final() => {
            let job = view.tasks.get(name).map(|task| task.spec.action);
            // A verdict gets its Event from the status, as does that of a drill which was typed on a node.
            let has_verdict = status.backups.iter().any(|backup| backup.drill.is_some());
            let job = job.filter(|job| *job != Job::ListBackups && (*job != Job::Drill || !has_verdict));
            let (has_failed, message) = (status.phase == Phase::Failed, format!("{name}: {}", status.message));
            let reason = |job| match job {
                Job::Drill => Code::DrillNotRun.to_string(),
                job => format!("{job:?}{:?}", status.phase),
            };
            Vec::from_iter(job.map(|job| event(has_failed, &reason(job), message)))
        }
        Action::DeleteMember(node) => {
            let report = view.members.get(node).and_then(|member| member.report.as_ref());
            let stays = report.and_then(|report| left_behind(node, &report.backups));
            Vec::from_iter(stays.map(|message| event(true, "BackupsLeftBehind", message)))
        }
        Action::WriteKubeadmConfig(next) => {
            let changes = view.kubeadm.as_ref().and_then(|config| config.describe(next));
            Vec::from_iter(changes.map(|it| event(false, "KubeadmConfigChanged", format!("etcd.local now has: {it}"))))
        }
        _ => Vec::new(),
    }
}

fn of_status(before: &Status, after: &Status) -> Vec<Event> {
    let mut events = Vec::new();
    let revision = after.target_revision.unwrap_or_default();
    for (node, open) in before.ledger.open.iter().filter(|(node, _)| !after.ledger.open.contains_key(*node)) {
        match after.ledger.failures.get(node) {
            Some(why) => events.push(event(true, "StepFailed", format!("{node}: {why}"))),
            None if open.verb == Verb::Withdraw => {}
            None => events.push(event(false, "StepFinished", format!("{node}: order {} has ended", open.id))),
        }
    }
    for (node, open) in after.ledger.open.iter().filter(|(_, open)| open.id > before.ledger.last) {
        let (reason, what) = match open.verb {
            Verb::Apply => ("StepStarted", format!("moves the member to revision {revision}")),
            Verb::RevertToLastGood | Verb::RevertToOriginal => {
                ("StepStarted", "puts the member's manifest back".into())
            }
            Verb::RollBack => ("StepStarted", "takes the member back from a failed revision".into()),
            Verb::Defragment => ("StepStarted", "defragments the member".into()),
            Verb::Replace => ("StepStarted", "replaces the member".into()),
            Verb::ReloadCa => ("StepStarted", "restarts the member and the API server, for the CA file".into()),
            Verb::ListenOnBoth => ("StepStarted", "has the member listen on its new address too".into()),
            Verb::Move => ("StepStarted", "leaves the member on one address".into()),
            Verb::Withdraw => ("StepWithdrawn", "withdraws the one before it".into()),
        };
        events.push(event(false, reason, format!("{node}: order {} {what}", open.id)));
    }
    for (node, order) in
        after.ledger.relapses.iter().filter(|(node, order)| before.ledger.relapses.get(*node) != Some(*order))
    {
        let why = after
            .ledger
            .failures
            .get(node)
            .map_or_else(|| format!("the revision of order {order} failed"), Setback::to_string);
        events.push(event(true, "ProbationFailed", format!("{node}: {why}")));
    }
    if after.current_revision != before.current_revision && after.current_revision == after.target_revision {
        events.push(event(false, "RolloutComplete", format!("every member runs revision {revision}")));
    }
    let [earlier, procedure] = [before, after].map(|status| status.ledger.procedure.as_ref());
    if let Some(begun) = procedure.filter(|it| earlier.is_none_or(|earlier| earlier.task != it.task)) {
        events.push(event(false, "ProcedureStarted", format!("{} has begun", begun.goal.title())));
    }
    if let Some(last) = after.backup.drill.last.as_ref().filter(|last| before.backup.drill.last.as_ref() != Some(last))
    {
        let message = format!("{}: {}", last.record.node, last.record.describe(&last.backup));
        events.push(event(!last.record.has_passed(), &format!("Drill{:?}", last.record.verdict), message));
    }
    for kind in ["Degraded", "NeedsAttention"] {
        let old = before.condition(kind).map_or(&Code::AsExpected, |old| &old.reason);
        let is_told = |code: &Code| matches!(code, Code::DrillFailed | Code::DrillNotRun);
        events.extend(after.condition(kind).filter(|new| new.reason != *old && !is_told(&new.reason)).map(|new| {
            match after.is(kind) {
                true => event(true, new.reason.name(), new.message.clone()),
                false => event(false, "Resolved", format!("{old} is over")),
            }
        }));
    }
    events
}
