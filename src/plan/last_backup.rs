//! The newest backup that is known to exist, and whether the schedule is being kept.

use super::cluster_state::{self, ClusterState, NodeState};
use super::tasks::is_restored;
use super::{TaskView, View, backups, change_log, drills, node_jobs};
use crate::api::backup::Description;
use crate::api::cluster::{BackupStatus, Ledger, Sighting};
use crate::api::task::{Job, Origin, Phase};
use crate::code::{Code, Notice};
use crate::settings::upkeep::Backup;

/// A backup that has not begun by then is not merely waiting for its turn.
const OVERDUE_SECONDS: i64 = 120;

pub fn status(view: &View, cluster: &ClusterState<'_>, ledger: &Ledger) -> BackupStatus {
    let (before, settings) = (&view.status.backup, view.backup());
    let owners = cluster.backup_owners();
    let replaced = cluster_state::lineage(view).map_or(&[][..], |lineage| &lineage.replaces);
    let counts = |it: &Description| {
        it.is_good()
            && it.origin != Origin::Upgrade
            && (owners.contains(&it.owner) || replaced.contains(&it.cluster_id))
    };
    let bucket = settings.and_then(|settings| settings.s3.as_ref());
    let in_bucket = bucket.and_then(|s3| in_bucket(view, ledger, s3.url(), &counts));
    let newest_on = |state: &NodeState<'_>| {
        let newest = state.report.backups.iter().filter(|it| counts(it)).max_by_key(|it| &it.taken_at)?;
        Some(sighting(&state.node.0, Some(newest), None))
    };
    let holders = || cluster.guarded().filter(|state| state.silent.is_none() && view.nodes.contains_key(state.node));
    let on_node = holders().filter_map(newest_on).max_by(|a, b| a.taken_at.cmp(&b.taken_at));
    let last = in_bucket.iter().chain(&on_node).filter(|it| it.taken_at.is_some()).max_by_key(|it| &it.taken_at);
    let last_success = last.and_then(|last| last.taken_at.clone());
    // One that someone has deleted from a node that stays is not missed.
    let missed = before.on_node.clone().filter(|it| {
        view.is_managed() && it.taken_at > last_success && holders().all(|state| state.node.0 != it.place)
    });

    let finished = view.tasks.values().filter(|task| {
        let is_backup = task.spec.action == Job::Backup && task.spec.origin != Origin::Upgrade;
        is_backup && task.status.phase.is_final() && !is_restored(task, ledger)
    });
    let latest = finished.map(|task| &task.status).max_by_key(|status| &status.finished_at);
    let is_owed = view.is_managed() && backups::is_owed(view, last_success.as_deref());
    let due_since = before.due_since.clone().filter(|_| last_success <= before.last_success);
    BackupStatus {
        drill: drills::status(view, cluster, ledger, last_success.is_some()),
        change_log: change_log::status(view, cluster),
        gaps: gaps(settings, in_bucket.as_ref().filter(|it| it.taken_at.is_some()), on_node.as_ref()),
        last_place: last.map(|last| last.place.clone()),
        last_success,
        due_since: is_owed.then(|| due_since.unwrap_or_else(|| view.now.clone())),
        failure: latest.filter(|status| status.phase == Phase::Failed).map(|status| status.message.clone()),
        settings: settings.cloned(),
        in_bucket,
        on_node: missed.or(on_node),
    }
}

fn sighting(place: &str, newest: Option<&Description>, seen_at: Option<String>) -> Sighting {
    let (taken_at, kit) = (newest.map(|it| it.taken_at.clone()), newest.and_then(|it| it.kit.clone()));
    Sighting { place: place.into(), taken_at, seen_at, kit }
}

/// Goes by the newest backup that exists, and not by what the spec says of the next one.
fn gaps(settings: Option<&Backup>, in_bucket: Option<&Sighting>, on_node: Option<&Sighting>) -> Vec<Notice> {
    const SAVE: &str = "run `etcd-warden backup save`";
    let Some(newest) = in_bucket.or(on_node) else { return Vec::new() };
    let place = in_bucket.is_none().then(|| {
        let remedy = if settings.is_some_and(|it| it.s3.is_some()) { SAVE } else { "set spec.backup.s3" };
        Notice::new(Code::BackupsOnNodesOnly, format!("the backups are kept on the nodes only; {remedy}"))
    });
    let kit = match &newest.kit {
        Some(kit) if kit.lacks.is_empty() => None,
        Some(kit) => Some(format!("the newest backup's kit lacks {}; keep a copy elsewhere", kit.lacks.join(", "))),
        None if settings.is_some_and(|it| it.kit) => Some(format!("the newest backup has no kit; {SAVE}")),
        None => Some("the newest backup has no kit; set spec.backup.kit and ageRecipients".into()),
    };
    place.into_iter().chain(kit.map(|message| Notice::new(Code::NoKit, message))).collect()
}

/// Only a task can look into the bucket.
fn in_bucket(view: &View, ledger: &Ledger, place: String, counts: &impl Fn(&Description) -> bool) -> Option<Sighting> {
    let before = &view.status.backup;
    // A stored status that names no place has the time of the last backup that went where the spec said.
    let unplaced = before.last_success.clone().filter(|_| before.last_place.is_none());
    let unplaced = unplaced.map(|time| Sighting {
        place: place.clone(),
        taken_at: Some(time.clone()),
        seen_at: Some(time),
        kit: None,
    });
    let mut known = before.in_bucket.clone().filter(|it| it.place == place).or(unplaced);
    let is_news = |task: &&TaskView| {
        let is_later = known.as_ref().is_none_or(|known| task.status.finished_at >= known.seen_at);
        task.status.bucket.as_ref() == Some(&place) && is_later && !is_restored(task, ledger)
    };
    let mut news: Vec<_> = view.tasks.values().filter(is_news).collect();
    news.sort_by_key(|task| (&task.status.finished_at, &task.created));
    for TaskView { spec, status, .. } in news {
        let was = known.as_ref().and_then(|known| known.taken_at.clone());
        let found = status.backups.iter().filter(|it| counts(it)).max_by_key(|it| &it.taken_at);
        let newest = match spec.action {
            Job::ListBackups if status.phase == Phase::Succeeded || !status.backups.is_empty() => found,
            _ if status.backups.iter().any(|it| !it.is_good() && Some(&it.taken_at) == was.as_ref()) => found,
            _ if found.is_some_and(|it| Some(&it.taken_at) >= was.as_ref()) => found,
            _ => continue,
        };
        known = Some(sighting(&place, newest, status.finished_at.clone()));
    }
    known
}

/// Why the schedule is not being kept.
pub fn trouble(view: &View, status: &BackupStatus) -> Option<Notice> {
    let since = status.due_since.as_ref()?;
    if let Some(why) = &status.failure {
        return Some(Notice::new(Code::BackupFailed, why));
    }
    let mut open = view.tasks.values().filter(|task| task.spec.action == Job::Backup && !task.status.phase.is_final());
    let is_overdue = view.age(since) >= OVERDUE_SECONDS && !open.any(|task| node_jobs::is_getting_on(view, task));
    let message = format!("a scheduled backup has been due since {since}; `kubectl get etcdtasks -o wide` says why");
    is_overdue.then(|| Notice::new(Code::BackupOverdue, message))
}
