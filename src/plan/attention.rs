//! What works now and will not for long.

use super::cluster_state::{ClusterState, NodeState};
use super::procedure::ca;
use super::{View, drills, kubeadm, node_jobs, window};
use crate::api::backup::left_behind;
use crate::api::cluster::BackupStatus;
use crate::api::cluster::Ledger;
use crate::api::procedure::Goal;
use crate::code::{Code, Notice};
use crate::safety::can_spare_one;
use crate::settings::nearest;

/// The most pressing first. A stale report warns of nothing.
pub fn all(view: &View, cluster: &ClusterState<'_>, ledger: &Ledger, backup: &BackupStatus) -> Vec<Notice> {
    let fresh = || cluster.voters().filter(|state| state.silent.is_none());
    let at =
        |state: &NodeState<'_>, reason: Code, message: &str| Notice::new(reason, format!("{}: {message}", state.node));
    let quotas = fresh().filter_map(|state| Some(at(state, Code::QuotaNear, &state.report.database?.warning()?)));
    // A procedure passes through states that would otherwise call for someone.
    let is_at_rest = ledger.procedure.is_none();
    let downgrades = fresh().filter(|_| is_at_rest).filter_map(|state| {
        let minor = state.report.older_minor.filter(|_| cluster.voters().all(|it| it.version() == state.version()))?;
        let remedy = "finish it with `etcd-warden rollout downgrade`, or end it with `etcdctl downgrade cancel`";
        Some(at(state, Code::DowngradeLeft, &format!("etcd has a downgrade to 3.{minor} enabled; {remedy}")))
    });
    let renews = ledger
        .procedure
        .as_ref()
        .is_some_and(|it| !matches!(it.goal, Goal::Downgrade { .. } | Goal::MoveMember { .. }));
    let lacks_consent =
        !can_spare_one(cluster.roster.len()) && view.spec.as_ref().is_ok_and(|it| !it.rollout.allow_downtime);
    let is_held = lacks_consent || view.steering.paused || window::parks_procedure(view, ledger);
    let certificates = fresh().filter(|_| !renews || is_held).filter_map(|state| {
        Some(at(state, Code::Certificate, state.report.certificates.iter().find_map(|it| it.warning.as_ref())?))
    });
    let failed = backup.failure.clone().filter(|_| view.is_managed()).map(|why| Notice::new(Code::BackupFailed, why));
    let moved = fresh().filter(|_| backup.failure.is_none()).filter_map(|state| {
        let (_, why) = node_jobs::last_failure(view, state.node)?;
        Some(at(state, Code::BackupMoved, &format!("its last backup failed, so other nodes are asked first: {why}")))
    });
    let unreadable =
        fresh().filter_map(|state| Some(at(state, Code::BackupUnreadable, state.report.backup_faults.first()?)));
    let retired =
        cluster.nodes.iter().filter(|state| !cluster.roster.is_empty() && !state.is_voter && !state.is_returning);
    let stranded = retired.filter_map(|state| left_behind(state.node, &state.report.backups));
    (quotas.chain(certificates).chain(failed).chain(moved).chain(unreadable))
        .chain(drills::warnings(backup).filter(|_| view.is_managed()))
        .chain(stranded.map(|message| Notice::new(Code::BackupsLeftBehind, message)))
        .chain(
            fresh().flat_map(|state| {
                state.report.warnings.iter().map(move |it| at(state, it.reason.clone(), &it.message))
            }),
        )
        .chain(downgrades.take(1))
        .chain(ca::warning(cluster).filter(|_| is_at_rest))
        .chain(kubeadm::warning(view, cluster))
        .chain(unknown_nodes(view))
        .collect()
}

/// An entry for a node that has left or has yet to join looks just like a mistake, so neither stops anything.
pub fn unknown_nodes(view: &View) -> impl Iterator<Item = Notice> {
    let entries = view.spec.iter().flat_map(|spec| spec.nodes.iter().map(move |entry| (spec, &entry.name)));
    let unknown = entries.filter(|(_, name)| !view.nodes.contains_key(*name) && !view.members.contains_key(*name));
    unknown.filter_map(|(spec, name)| {
        let unlisted = view.nodes.keys().filter(|node| spec.node(node).is_none()).map(|node| node.0.as_str());
        let meant = nearest(&name.0, unlisted)?;
        let message = format!(
            "spec.nodes[{name}] applies to no control-plane node; did you mean {meant}? If that node has left, take the entry out"
        );
        Some(Notice::new(Code::UnknownNode, message))
    })
}
