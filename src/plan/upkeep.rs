//! The tasks that the operator asks for by itself: repairs of membership, defragmentation, and the renewal of the CA.

use super::cluster_state::ClusterState;
use super::procedure::ca;
use super::reason::Reason;
use super::tasks::Tasks;
use super::window;
use super::{Action, View, backups};
use crate::api::cluster::Ledger;
use crate::api::report::Database;
use crate::api::task::{EtcdTaskSpec, Job, Origin};
use crate::safety::can_spare_one;
use crate::settings::spec::Spec;
use crate::settings::upkeep::Defrag;

/// What did not help is not tried again sooner.
const RESPITE_SECONDS: i64 = 3_600;

/// Times how long a majority has seen each voter down. A learner may be another tool's, and is never timed.
pub fn note_the_fallen(view: &View, cluster: &ClusterState<'_>, ledger: &mut Ledger) {
    let repairs = view.spec.as_ref().is_ok_and(|spec| spec.membership.auto_repair);
    let tasks = Tasks { view, cluster, ledger };
    let fallen = cluster.roster.iter().filter(|member| repairs && tasks.is_seen_down(member));
    let since =
        fallen.map(|member| (member.id.clone(), ledger.down_since.get(&member.id).unwrap_or(&view.now).clone()));
    ledger.down_since = since.collect();
}

pub fn due(tasks: &Tasks<'_, '_>, reason: &Reason) -> Option<Action> {
    let view = tasks.view;
    let spec = view.spec.as_ref().ok().filter(|spec| spec.is_managed())?;
    let is_paused = spec.rollout.paused || view.steering.paused || tasks.ledger.restored;
    if is_paused || matches!(reason, Reason::Corrupt(_) | Reason::ForeignCluster(..)) {
        return None;
    }
    // A revision that has stopped is in nobody's way.
    let is_idle = matches!(
        reason,
        Reason::Complete(_)
            | Reason::InvalidSpec(_)
            | Reason::WriteRefused(_)
            | Reason::VersionRefused(..)
            | Reason::PreflightFailed(..)
            | Reason::RevisionFailed(_)
            | Reason::NewerImageHeld(..)
            | Reason::HandoffRefused(..)
            | Reason::CanaryReached(_)
    ) || matches!(reason, Reason::Snapshot(_)) && backups::has_failed_before_upgrade(view);
    let is_settled = tasks.open().iter().all(|task| task.spec.action.is_node_job())
        && is_idle
        && tasks.ledger.open.is_empty()
        && window::closed_until(view).is_none()
        && tasks.cluster.healthy().count() == tasks.cluster.strength();
    let wishes = repairs(tasks, spec).into_iter().chain(fragmented(tasks, spec).into_iter().filter(|_| is_settled));
    let renewal = ca::is_renewal_due(view, tasks.cluster, spec.certificates).then_some((Job::RenewCa, None));
    let wishes = wishes.map(|(action, target)| (action, Some(target))).chain(renewal);
    let mut wishes = wishes.map(|(action, target)| EtcdTaskSpec::new(action, target, Origin::Upkeep));
    let is_recent = |wish: &EtcdTaskSpec| {
        let mut alike =
            view.tasks.values().filter(|task| (task.spec.action, &task.spec.target) == (wish.action, &wish.target));
        alike.any(|task| {
            !task.status.phase.is_final()
                || task.spec.origin == Origin::Upkeep && view.age(&task.created) < RESPITE_SECONDS
        })
    };
    let wish = wishes.find(|wish| !is_recent(wish))?;
    let name =
        format!("{:?}-{}-{}", wish.action, crate::ids::digest(&wish), view.seconds() / RESPITE_SECONDS).to_lowercase();
    (!view.tasks.contains_key(&name)).then_some(Action::CreateTask(name, wish))
}

/// Only lost data and lost nodes: a member that is down for any other cause would come back no better.
fn repairs(tasks: &Tasks<'_, '_>, spec: &Spec) -> Vec<(Job, String)> {
    let Tasks { view, cluster, ledger } = *tasks;
    if view.nodes.values().any(|node| node.has_machine) {
        return Vec::new();
    }
    let overdue =
        ledger.down_since.iter().filter(|(_, since)| view.age(since) >= i64::from(spec.membership.grace_seconds));
    let remedies = overdue.filter_map(|(id, _)| {
        let state = cluster.nodes.iter().find(|state| state.report.member_id.as_ref() == Some(id))?;
        if !view.nodes.contains_key(state.node) {
            return Some((Job::RemoveMember, id.0.clone()));
        }
        (state.is_wiped() && !state.report.held && state.silent.is_none())
            .then(|| (Job::ReplaceMember, state.node.0.clone()))
    });
    remedies.collect()
}

/// Followers first, so that leadership moves once.
fn fragmented(tasks: &Tasks<'_, '_>, spec: &Spec) -> Vec<(Job, String)> {
    let is_due = |database: Database| can_spare_one(tasks.cluster.roster.len()) && is_past(spec.defrag, database);
    let mut nodes: Vec<_> = tasks.cluster.healthy().filter(|state| state.report.database.is_some_and(is_due)).collect();
    nodes.sort_by_key(|state| state.is_leader());
    nodes.into_iter().map(|state| (Job::Defragment, state.node.0.clone())).collect()
}

fn is_past(defrag: Defrag, database: Database) -> bool {
    let free = database.size.saturating_sub(database.used);
    defrag.enabled
        && free >= u64::from(defrag.min_free_mib) << 20
        && free.saturating_mul(100) >= database.size.saturating_mul(defrag.min_free_percent.into())
}
