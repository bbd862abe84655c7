//! Which drill is due, and what the last ones have shown.

use super::backups::Tries;
use super::cluster_state::ClusterState;
use super::tasks::{Tasks, is_restored};
use super::{Action, TaskView, View};
use crate::api::backup::{Description, newest_to_drill};
use crate::api::cluster::{BackupStatus, DrillStatus, LastDrill, Ledger};
use crate::api::seconds;
use crate::api::task::{EtcdTaskSpec, Job, Origin};
use crate::code::{Code, Notice};

const DAY: i64 = 86_400;
/// A record from a node whose clock is further ahead would hide every later one.
const CLOCKS_WITHIN: i64 = 600;

/// The tasks of this day, in UTC.
fn todays(view: &View) -> Tries<'_> {
    Tries::of(view, format!("drill-{}", view.seconds() / DAY * DAY))
}

fn has_verdict(task: &TaskView) -> bool {
    task.status.backups.iter().any(|backup| backup.drill.is_some())
}

/// A verdict stands for its day, also a bad one: to try until some backup passes would hide it.
fn is_owed(view: &View, last: Option<&LastDrill>) -> bool {
    let is_todays = |last: &LastDrill| seconds(&last.record.at).is_some_and(|at| at / DAY >= view.seconds() / DAY);
    view.is_managed()
        && view.backup().is_some_and(|settings| settings.drills_daily())
        && !last.is_some_and(is_todays)
        && !todays(view).latest().is_some_and(has_verdict)
}

/// It waits for the backup that is due, and for the members to be at rest.
pub fn due(tasks: &Tasks<'_, '_>) -> Option<Action> {
    let (view, backup) = (tasks.view, &tasks.view.status.backup);
    let is_calm = tasks.ledger.open.is_empty()
        && tasks.ledger.procedure.is_none()
        && tasks.open().iter().all(|task| !matches!(task.spec.action, Job::Backup | Job::Drill));
    let settings = view.backup().filter(|_| is_calm && backup.last_success.is_some())?;
    let on_nodes = tasks.cluster.voters().filter(|state| state.serves).flat_map(|state| &state.report.backups);
    let target = newest_to_drill(settings, on_nodes, &tasks.cluster.backup_owners());
    let spec = EtcdTaskSpec::new(Job::Drill, target, Origin::Upkeep);
    // An encrypted drill stores a backup at each try, and a bucket may keep every one.
    let tries = Some(todays(view)).filter(|tries| tries.latest().is_none_or(|task| task.status.backups.is_empty()))?;
    tries.until_it_works(view, spec).filter(|_| is_owed(view, backup.drill.last.as_ref()))
}

pub fn status(view: &View, cluster: &ClusterState<'_>, ledger: &Ledger, has_backup: bool) -> DrillStatus {
    let (before, owners) = (&view.status.backup.drill, cluster.backup_owners());
    let tasks = || view.tasks.values().filter(|task| !is_restored(task, ledger));
    let on_nodes = cluster.nodes.iter().flat_map(|state| &state.report.backups);
    let record = |backup: &Description| {
        let record =
            backup.drill.as_ref().filter(|it| view.age(&it.at) > -CLOCKS_WITHIN && owners.contains(&backup.owner));
        Some(LastDrill { backup: backup.name.clone(), record: record?.summary() })
    };
    let seen = on_nodes.chain(tasks().flat_map(|task| &task.status.backups)).filter_map(record);
    let all: Vec<_> = seen.chain(before.last.clone()).collect();
    let passes = all.iter().filter(|it| it.record.has_passed()).map(|it| it.record.at.clone());
    let last_passed = passes.chain(before.last_passed.clone()).max();
    let last = all.into_iter().max_by(|a, b| (&a.record.at, &a.backup).cmp(&(&b.record.at, &b.backup)));
    let is_owed = has_backup && is_owed(view, last.as_ref());
    let ended = tasks().filter(|task| (task.spec.action, task.spec.origin) == (Job::Drill, Origin::Upkeep));
    let latest = ended.filter(|task| task.status.phase.is_final()).max_by_key(|task| &task.status.finished_at);
    let due_since = before.due_since.clone().filter(|_| last == before.last);
    DrillStatus {
        obstacle: latest.filter(|task| is_owed && !has_verdict(task)).map(|task| task.status.message.clone()),
        due_since: is_owed.then(|| due_since.unwrap_or_else(|| view.now.clone())),
        last,
        last_passed,
    }
}

pub fn warnings(backup: &BackupStatus) -> impl Iterator<Item = Notice> {
    let DrillStatus { last, obstacle, .. } = &backup.drill;
    let failed = last.iter().filter(|last| !last.record.has_passed()).map(|LastDrill { backup, record }| {
        let remedy = "Once that is put right, run `etcd-warden backup save` and `etcd-warden backup drill`";
        Notice::new(Code::DrillFailed, format!("{}: {}. {remedy}", record.node, record.describe(backup)))
    });
    failed.chain(obstacle.iter().map(|why| {
        let message = format!("the daily drill could not run: {why}. To go without, set spec.backup.drill to false");
        Notice::new(Code::DrillNotRun, message)
    }))
}
