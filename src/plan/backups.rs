//! Which backup is due, whether an upgrade has its snapshot, and which backups on nodes may go.

use super::choose::Outlook;
use super::reason::Reason;
use super::roll_call::Seat;
use super::tasks::{Tasks, is_restored};
use super::{Action, TaskView, View};
use crate::api::backup::surplus;
use crate::api::cluster::{BackupStatus, Ledger};
use crate::api::task::{EtcdTaskSpec, Job, Origin, Phase};

/// An upgrade that was held up for longer than this gets a new snapshot.
const FRESH_SECONDS: i64 = 3_600;
const RETRY_SECONDS: i64 = 60;

fn create(name: String, origin: Origin) -> Action {
    Action::CreateTask(name, EtcdTaskSpec { action: Job::Backup, target: None, origin })
}

/// Names say what a task is for, so two operators cannot both ask for it.
pub fn due(tasks: &Tasks<'_, '_>, outlook: &Outlook) -> Option<Action> {
    let view = tasks.view;
    let spec = view.spec.as_ref().ok().filter(|spec| spec.is_managed() && !tasks.roll.roster.is_empty())?;
    let (prefix, latest) = latest_for_upgrade(tasks);
    let attempt = match latest {
        // It is taken beside preflight, which takes about as long.
        None => (outlook.is_upgrade_near && tasks.ledger.open.is_empty()).then_some(1),
        Some((attempt, task)) => {
            let wait = if task.status.phase == Phase::Succeeded { FRESH_SECONDS } else { RETRY_SECONDS };
            let is_spent = task.status.finished_at.as_ref().is_some_and(|time| view.age(time) >= wait);
            (is_spent && matches!(outlook.reason, Reason::Snapshot(_))).then_some(attempt + 1)
        }
    };
    if let Some(attempt) = attempt {
        return Some(create(format!("{prefix}{attempt}"), Origin::Upgrade));
    }
    let name = format!("scheduled-{}", spec.backup.last_due(view.seconds())?);
    let is_under_way = tasks.open().iter().any(|task| task.spec.origin == Origin::Schedule);
    (!is_under_way && !view.tasks.contains_key(&name)).then(|| create(name, Origin::Schedule))
}

/// A snapshot counts only while no order has been given since it was asked for.
fn latest_for_upgrade<'a>(tasks: &Tasks<'a, '_>) -> (String, Option<(u32, &'a TaskView)>) {
    let prefix = format!("upgrade-{}-{}-", tasks.ledger.last.epoch, tasks.ledger.last.sequence);
    let attempts =
        tasks.view.tasks.iter().filter_map(|(name, task)| Some((name.strip_prefix(&prefix)?.parse().ok()?, task)));
    let latest = attempts.max_by_key(|(attempt, _)| *attempt);
    (prefix, latest)
}

/// Says what the upgrade is waiting for, unless it has its snapshot.
pub fn before_upgrade(tasks: &Tasks<'_, '_>) -> Result<(), String> {
    let status = latest_for_upgrade(tasks).1.map(|(_, task)| &task.status);
    let is_fresh = |time: &String| tasks.view.age(time) < FRESH_SECONDS;
    match status {
        Some(status) if status.phase == Phase::Succeeded && status.finished_at.as_ref().is_some_and(is_fresh) => Ok(()),
        Some(status) if status.phase == Phase::Failed => Err(format!(
            "{}. It is tried again each minute; set backup.beforeUpgrade to Skip to go without",
            status.message
        )),
        Some(status) if status.phase == Phase::Running => Err(status.message.clone()),
        Some(_) | None => Err("it is about to be taken; `kubectl get etcdtasks` shows it".into()),
    }
}

/// Backups on a node that may be gone do not count as kept.
pub fn discard(tasks: &Tasks<'_, '_>, seat: &Seat<'_>) -> Vec<String> {
    let (Ok(spec), Some(owner)) = (&tasks.view.spec, &seat.report.backup_owner) else { return Vec::new() };
    if tasks.ledger.restored {
        return Vec::new();
    }
    let within_reach = tasks.roll.healthy().flat_map(|seat| &seat.report.backups);
    let is_here = |name: &&String| seat.report.backups.iter().any(|backup| backup.name == **name);
    surplus(within_reach, owner, spec.backup.keep)
        .into_iter()
        .map(|backup| &backup.name)
        .filter(is_here)
        .cloned()
        .collect()
}

pub fn status(view: &View, ledger: &Ledger) -> BackupStatus {
    let finished = || {
        let backups =
            view.tasks.values().filter(|task| task.spec.action == Job::Backup && task.spec.origin != Origin::Upgrade);
        backups.filter(|task| task.status.phase.is_final() && !is_restored(task, ledger)).map(|task| &task.status)
    };
    let successes = finished().filter(|status| status.phase == Phase::Succeeded).map(|status| &status.finished_at);
    let latest = finished().max_by_key(|status| &status.finished_at);
    BackupStatus {
        last_success: successes.chain([&view.status.backup.last_success]).max().cloned().flatten(),
        failure: latest.filter(|status| status.phase == Phase::Failed).map(|status| status.message.clone()),
    }
}
