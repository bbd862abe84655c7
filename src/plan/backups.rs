//! Which backup is due, whether an upgrade has its snapshot, and which backups on nodes may go.

use super::choose::Outlook;
use super::cluster_state::NodeState;
use super::reason::Reason;
use super::tasks::Tasks;
use super::{Action, TaskView, View, change_log, node_jobs};
use crate::api::backup::surplus;
use crate::api::seconds;
use crate::api::task::{EtcdTaskSpec, Job, Origin, Phase};

pub const SCHEDULED: &str = "scheduled-";
/// An upgrade that was held up for longer than this gets a new snapshot.
const FRESH_SECONDS: i64 = 3_600;
const RETRY_SECONDS: i64 = 60;
const LONGEST_RETRY_SECONDS: i64 = 3_600;
/// A node that is only rebooted is back within this, and its backups with it.
const MISSED_SECONDS: i64 = 300;

/// The tasks for one purpose: the first has its name, and later ones a number after that.
pub struct Tries<'a> {
    name: String,
    latest: Option<(u32, &'a TaskView)>,
}

impl<'a> Tries<'a> {
    pub fn of(view: &'a View, name: String) -> Self {
        let number = |task: &str| match task.strip_prefix(&name)? {
            "" => Some(1),
            rest => rest.strip_prefix('-')?.parse().ok(),
        };
        let latest = view.tasks.iter().filter_map(|(name, task)| Some((number(name)?, task))).max_by_key(|it| it.0);
        Self { name, latest }
    }

    pub fn latest(&self) -> Option<&'a TaskView> {
        self.latest.map(|(_, task)| task)
    }

    pub fn next(&self, spec: EtcdTaskSpec) -> Action {
        let name = self.latest.map_or_else(|| self.name.clone(), |(last, _)| format!("{}-{}", self.name, last + 1));
        Action::CreateTask(name, spec)
    }

    pub fn has_rested(&self, view: &View, seconds: i64) -> bool {
        self.latest.and_then(|(_, task)| task.status.finished_at.as_ref()).is_some_and(|time| view.age(time) >= seconds)
    }

    pub fn is(&self, phase: Phase) -> bool {
        self.latest.is_some_and(|(_, task)| task.status.phase == phase)
    }

    /// The first try, or another after a failure, with a wait that doubles.
    pub fn until_it_works(&self, view: &View, spec: EtcdTaskSpec) -> Option<Action> {
        let wait = |tries: u32| (RETRY_SECONDS << tries.saturating_sub(1).min(6)).min(LONGEST_RETRY_SECONDS);
        let is_due = self.latest.is_none_or(|(tries, _)| self.is(Phase::Failed) && self.has_rested(view, wait(tries)));
        is_due.then(|| self.next(spec))
    }
}

/// Names say what a task is for, so two operators cannot both ask for it.
pub fn due(tasks: &Tasks<'_, '_>, outlook: &Outlook) -> Option<Action> {
    let view = tasks.view;
    if !view.is_managed() || tasks.cluster.roster.is_empty() {
        return None;
    }
    let upgrade = for_upgrade(tasks);
    // It is taken beside preflight, which takes about as long.
    let is_wanted = outlook.is_upgrade_near && tasks.ledger.open.is_empty();
    let is_due = match upgrade.latest {
        None => is_wanted,
        Some(_) if upgrade.is(Phase::Failed) => is_wanted && upgrade.has_rested(view, RETRY_SECONDS),
        Some(_) => upgrade.has_rested(view, FRESH_SECONDS) && matches!(outlook.reason, Reason::Snapshot(_)),
    };
    if is_due {
        return Some(upgrade.next(EtcdTaskSpec::new(Job::Backup, None, Origin::Upgrade)));
    }
    let is_under_way = tasks.open().iter().any(|task| {
        task.spec.origin == Origin::Schedule && (task.status.node.is_none() || node_jobs::is_getting_on(view, task))
    });
    let wanted = scheduled(view).map(|(_, tries)| tries).into_iter().chain(for_the_missed(tasks));
    wanted
        .filter(|_| !is_under_way)
        .find_map(|tries| tries.until_it_works(view, EtcdTaskSpec::new(Job::Backup, None, Origin::Schedule)))
        .or_else(|| change_log::snapshot_due(tasks))
}

/// When a backup last fell due, and the tasks for that.
fn scheduled(view: &View) -> Option<(i64, Tries<'_>)> {
    let due = view.backup()?.last_due(view.seconds())?;
    Some((due, Tries::of(view, format!("{SCHEDULED}{due}"))))
}

pub fn is_owed(view: &View, last_success: Option<&str>) -> bool {
    scheduled(view)
        .is_some_and(|(due, tries)| !tries.is(Phase::Succeeded) && last_success.and_then(seconds) < Some(due))
}

/// For the newest backup, once it has gone with its node.
fn for_the_missed<'a>(tasks: &Tasks<'a, '_>) -> Option<Tries<'a>> {
    let (view, backup) = (tasks.view, &tasks.view.status.backup);
    let missed = backup.on_node.as_ref().filter(|it| it.taken_at > backup.last_success)?;
    let stays =
        tasks.cluster.guarded().any(|state| state.node.0 == missed.place && view.nodes.contains_key(state.node));
    let member = view.status.members.iter().find(|member| member.node.0 == missed.place);
    let is_long = member.and_then(|it| it.silent.as_ref()).is_some_and(|it| view.age(&it.since) >= MISSED_SECONDS);
    let taken_at = seconds(missed.taken_at.as_ref()?)?;
    (!stays || is_long).then(|| Tries::of(view, format!("in-place-of-{taken_at}")))
}

/// A snapshot counts only while no order has been given since it was asked for.
fn for_upgrade<'a>(tasks: &Tasks<'a, '_>) -> Tries<'a> {
    Tries::of(tasks.view, format!("upgrade-{}-{}", tasks.ledger.last.epoch, tasks.ledger.last.sequence))
}

/// Goes by the last try that has ended, under any name: an order that a failure lets through changes the name.
pub fn has_failed_before_upgrade(view: &View) -> bool {
    let ended = view.tasks.values().filter(|task| task.spec.origin == Origin::Upgrade && task.status.phase.is_final());
    let last = ended.max_by_key(|task| (&task.created, task.status.phase == Phase::Succeeded));
    last.is_some_and(|task| task.status.phase == Phase::Failed)
}

/// Says what the upgrade is waiting for, unless it has its snapshot.
pub fn before_upgrade(tasks: &Tasks<'_, '_>) -> Result<(), String> {
    let status = for_upgrade(tasks).latest().map(|task| &task.status);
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
pub fn discard(tasks: &Tasks<'_, '_>, state: &NodeState<'_>) -> Vec<String> {
    let Some(settings) = tasks.view.backup().filter(|_| !tasks.ledger.restored) else { return Vec::new() };
    let within_reach = tasks.cluster.voters().filter(|state| state.serves).flat_map(|state| &state.report.backups);
    let is_here = |name: &&String| state.report.backups.iter().any(|backup| backup.name == **name);
    let is_free = |name: &&String| tasks.open().iter().all(|task| task.spec.target.as_ref() != Some(name));
    let surplus = surplus(within_reach, &tasks.cluster.backup_owners(), settings.keep);
    surplus.into_iter().map(|backup| &backup.name).filter(is_here).filter(is_free).cloned().collect()
}
