//! Where a handoff from the legacy layout stands, and what each mode allows.

use super::View;
use super::reason::Reason;
use super::roll_call::{RollCall, Seat, Standing};
use crate::api::report::Original;
use crate::settings::config::is_unit;
use crate::settings::spec::{HandoffMode, Spec};

/// The layout that the member was found with, while it still runs from that and someone else wrote it.
pub fn legacy<'a>(seat: &Seat<'a>) -> Option<&'a Original> {
    seat.report.original.as_ref().filter(|original| original.in_use && seat.report.stamp.is_none())
}

/// Whether the operator must keep its hands off this member's manifest.
pub fn is_owned_elsewhere(spec: &Spec, seat: &Seat<'_>) -> bool {
    legacy(seat).is_some_and(|legacy| spec.handoff.mode == HandoffMode::WaitForLegacy || is_unit(&legacy.path))
}

/// Why no member is given the target revision yet, if the handoff is why.
pub fn hold(view: &View, spec: &Spec, roll: &RollCall<'_>) -> Option<Reason> {
    let remaining: Vec<_> = roll
        .voters()
        .filter(|seat| is_owned_elsewhere(spec, seat))
        .filter_map(|seat| Some((seat, legacy(seat)?)))
        .collect();
    let (first, original) = remaining.first()?;
    if spec.handoff.mode == HandoffMode::Takeover {
        let why = format!(
            "systemd runs this member from {}, and only its owner can stop that; set handoff.mode to WaitForLegacy",
            original.path
        );
        return Some(Reason::HandoffRefused(first.node.clone(), why));
    }
    let waiting: Vec<_> = remaining.iter().filter(|(_, original)| original.can_wait).collect();
    // A cordoned node may be about to reboot, so it is the only one that may go.
    let is_cordoned = |seat: &Seat<'_>| view.nodes.get(seat.node).is_some_and(|node| node.cordoned);
    let Some((next, original)) =
        waiting.iter().min_by_key(|(seat, original)| (original.has_standby, !is_cordoned(seat), seat.is_leader()))
    else {
        let why = format!(
            "{} has the file name or pod name of our own manifest, so the two cannot stand side by side; set handoff.mode to Takeover",
            original.path
        );
        return Some(Reason::HandoffRefused(first.node.clone(), why));
    };
    let unhealthy = roll.voters().find(|seat| seat.standing != Standing::Healthy || seat.report.step.is_some());
    let cordoned = roll.voters().find(|seat| seat.node != next.node && is_cordoned(seat));
    Some(match (unhealthy, cordoned) {
        _ if !original.has_standby => Reason::AwaitingLegacy(
            next.node.clone(),
            "our pod is not in place yet; leave the legacy members as they are".into(),
        ),
        (Some(seat), _) => {
            Reason::AwaitingLegacy(seat.node.clone(), "the member is not healthy; no node may go until it is".into())
        }
        (None, Some(seat)) => Reason::AwaitingLegacy(
            seat.node.clone(),
            "the node is cordoned; no other may go until it is uncordoned".into(),
        ),
        (None, None) if roll.unseated().is_some() => Reason::AwaitingLegacy(
            next.node.clone(),
            "some member has not reported; no node may go until all have".into(),
        ),
        (None, None) if roll.roster.len() < 3 && !spec.rollout.allow_downtime => Reason::AwaitingLegacy(
            next.node.clone(),
            "its switch would stop the cluster; set rollout.allowDowntime to accept that".into(),
        ),
        (None, None) => {
            let how = if is_unit(&original.path) { "disable and stop" } else { "remove" };
            Reason::AwaitingLegacy(next.node.clone(), format!("this node may go next: {how} {}", original.path))
        }
    })
}
