//! What works now and will not for long.

use super::roll_call::{RollCall, Seat};
use super::{View, errands, kubeadm};
use crate::api::backup::left_behind;
use crate::api::cluster::BackupStatus;
use crate::code::{Code, Notice};
use crate::settings::nearest;

/// The most pressing first. A stale report warns of nothing.
pub fn all(view: &View, roll: &RollCall<'_>, backup: &BackupStatus) -> Vec<Notice> {
    let fresh = || roll.voters().filter(|seat| seat.silent.is_none());
    let at = |seat: &Seat<'_>, reason: Code, message: &str| Notice::new(reason, format!("{}: {message}", seat.node));
    let quotas = fresh().filter_map(|seat| Some(at(seat, Code::QuotaNear, &seat.report.database?.warning()?)));
    let certificates = fresh().filter_map(|seat| {
        Some(at(seat, Code::Certificate, seat.report.certificates.iter().find_map(|it| it.warning.as_ref())?))
    });
    let failed = backup.failure.clone().filter(|_| view.is_managed()).map(|why| Notice::new(Code::BackupFailed, why));
    let moved = fresh().filter(|_| backup.failure.is_none()).filter_map(|seat| {
        let (_, why) = errands::last_failure(view, seat.node)?;
        Some(at(seat, Code::BackupMoved, &format!("its last backup failed, so other nodes are asked first: {why}")))
    });
    let unreadable =
        fresh().filter_map(|seat| Some(at(seat, Code::BackupUnreadable, seat.report.backup_faults.first()?)));
    let retired = roll.seats.iter().filter(|seat| !roll.roster.is_empty() && !seat.is_voter && !seat.is_returning);
    let stranded = retired.filter_map(|seat| left_behind(seat.node, &seat.report.backups));
    (quotas.chain(certificates).chain(failed).chain(moved).chain(unreadable))
        .chain(stranded.map(|message| Notice::new(Code::BackupsLeftBehind, message)))
        .chain(
            fresh()
                .flat_map(|seat| seat.report.warnings.iter().map(move |it| at(seat, it.reason.clone(), &it.message))),
        )
        .chain(kubeadm::warning(view, roll))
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
