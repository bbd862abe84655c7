//! Which nodes write the change log, and when it needs a snapshot to go on from.

use super::backups::Tries;
use super::cluster_state::{ClusterState, NodeState};
use super::tasks::Tasks;
use super::{Action, View, node_jobs};
use crate::api::change_log::{Floor, LogOrder, LogReport, LogStatus, Stretch};
use crate::api::task::{EtcdTaskSpec, Job, Origin, Phase};
use crate::settings::upkeep::Backup;

/// A node on which the log keeps breaking off must not have the cluster take snapshots all the time.
const MOST_AN_HOUR: usize = 4;
/// A writer sees a new backup in the bucket well within this.
const SEEN_WITHIN_SECONDS: i64 = 600;

fn settings(view: &View) -> Option<&Backup> {
    view.backup().filter(|settings| settings.change_log.enabled && view.is_managed())
}

/// The report of a node that has been told to write, to the present storage.
fn report_of<'a>(view: &View, state: &NodeState<'a>) -> Option<&'a LogReport> {
    state.report.change_log.as_ref().filter(|_| is_told(view, state))
}

fn is_told(view: &View, state: &NodeState<'_>) -> bool {
    let order = view.members.get(state.node).and_then(|member| member.spec.change_log.as_ref());
    order.zip(settings(view)).is_some_and(|(order, settings)| order.writes && order.s3 == settings.s3)
}

/// The nodes whose log reaches the present.
fn current<'a>(view: &View, cluster: &'a ClusterState<'a>) -> impl Iterator<Item = (&'a NodeState<'a>, &'a Stretch)> {
    // A writer whose own member is down reads from another. Only peers notice at once that its machine has died.
    let lives = |state: &&NodeState<'_>| state.silent.is_none() && (state.serves || state.report.step.is_some());
    let open = |state: &'a NodeState<'a>| {
        let stretch = report_of(view, state)?.open()?;
        (state.report.cluster_id.as_ref() == Some(&stretch.cluster)).then_some((state, stretch))
    };
    cluster.voters().filter(lives).filter_map(open)
}

/// For a bucket one node is enough. While it cannot keep up, others are added, and none is let go before its spool is empty.
fn writes_to_bucket(view: &View, cluster: &ClusterState<'_>, state: &NodeState<'_>) -> bool {
    let has_fault = |state: &NodeState<'_>| report_of(view, state).is_some_and(|report| report.fault.is_some());
    // One in a step may be dead, and would then be waited for.
    if let Some((first, _)) = current(view, cluster).find(|(state, _)| state.serves) {
        return first.node == state.node || has_fault(state);
    }
    let serving = || cluster.voters().filter(|state| state.serves);
    let is_starting = serving().any(|state| is_told(view, state) && !has_fault(state));
    let next = serving().filter(|state| !is_told(view, state)).min_by_key(|state| state.is_leader());
    is_told(view, state) || !is_starting && next.is_some_and(|next| next.node == state.node)
}

/// In a folder every node keeps a log, since a restore without the API can read no other node's.
pub fn order(tasks: &Tasks<'_, '_>, state: &NodeState<'_>) -> Option<LogOrder> {
    let (view, cluster) = (tasks.view, tasks.cluster);
    let Backup { directory, s3, age_recipients, keep, .. } = settings(view)?.clone();
    let writes = (state.is_voter || state.is_returning) && (s3.is_none() || writes_to_bucket(view, cluster, state));
    let owners = cluster.backup_owners();
    let backups = cluster.voters().flat_map(|state| &state.report.backups).filter(|it| owners.contains(&it.owner));
    let floor = state.report.cluster_id.as_ref().filter(|_| s3.is_none()).and_then(|id| Floor::of(id, backups, keep));
    Some(LogOrder { writes, directory, s3, age_recipients, keep, floor })
}

/// Whether this node's log goes on from some backup.
fn has_base(view: &View, cluster: &ClusterState<'_>, state: &NodeState<'_>, open: &Stretch) -> bool {
    if settings(view).is_some_and(|settings| settings.s3.is_some()) {
        return report_of(view, state).is_some_and(|report| report.has_base);
    }
    let (owners, holders) = (cluster.backup_owners(), cluster.voters().filter(|state| state.silent.is_none()));
    holders.flat_map(|state| &state.report.backups).any(|it| owners.contains(&it.owner) && open.covers(it))
}

/// After a gap, nothing later can be restored until there is a new snapshot.
pub fn snapshot_due(tasks: &Tasks<'_, '_>) -> Option<Action> {
    let (view, cluster) = (tasks.view, tasks.cluster);
    let is_in_folders = settings(view)?.s3.is_none();
    let is_under_way = tasks.open().iter().any(|task| {
        task.spec.action == Job::Backup && (task.status.node.is_none() || node_jobs::is_getting_on(view, task))
    });
    // One snapshot serves all that begin together. A writer that is slow to start has a fault within seconds.
    let is_starting = |state: &NodeState<'_>| {
        state.serves
            && is_in_folders
            && report_of(view, state).is_none_or(|it| it.fault.is_none() && it.open().is_none())
    };
    let taken =
        view.tasks.values().filter(|it| it.spec.origin == Origin::ChangeLog && it.status.phase == Phase::Succeeded);
    if is_under_way
        || cluster.voters().any(is_starting)
        || taken.filter(|it| view.age(&it.created) < 3_600).count() >= MOST_AN_HOUR
    {
        return None;
    }
    let lacking = current(view, cluster).filter(|(state, open)| !has_base(view, cluster, state, open));
    let start = lacking.map(|(_, open)| open.first.revision).max()?;
    let (tries, spec) =
        (Tries::of(view, format!("change-log-{start}")), EtcdTaskSpec::new(Job::Backup, None, Origin::ChangeLog));
    match tries.is(Phase::Succeeded) {
        true => tries.has_rested(view, SEEN_WITHIN_SECONDS).then(|| tries.next(spec)),
        false => tries.until_it_works(view, spec),
    }
}

pub fn status(view: &View, cluster: &ClusterState<'_>) -> Option<LogStatus> {
    settings(view).map(|_| LogStatus {
        writers: current(view, cluster).map(|(state, _)| state.node.0.clone()).collect(),
        restorable: current(view, cluster).any(|(state, open)| has_base(view, cluster, state, open)),
    })
}
