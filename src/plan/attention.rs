//! What works now and will not for long.

use super::View;
use super::roll_call::{RollCall, Seat};
use crate::api::Notice;
use crate::api::cluster::BackupStatus;

pub fn first(view: &View, roll: &RollCall<'_>, backup: &BackupStatus) -> Option<Notice> {
    let notice = |reason: &str, message: String| Notice { reason: reason.into(), message };
    let quota =
        |seat: &Seat<'_>| Some(notice("QuotaNear", format!("{}: {}", seat.node, seat.report.database?.warning()?)));
    let certificate = |seat: &Seat<'_>| {
        let warning = seat.report.certificates.iter().find_map(|certificate| certificate.warning.as_ref())?;
        Some(notice("Certificate", format!("{}: {warning}", seat.node)))
    };
    let failed_backup = || backup.failure.clone().filter(|_| view.is_managed()).map(|why| notice("BackupFailed", why));
    roll.voters().find_map(quota).or_else(|| roll.voters().find_map(certificate)).or_else(failed_backup)
}
