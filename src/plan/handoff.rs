//! Where a handoff from the legacy layout stands, and what each mode allows.

use super::View;
use super::cluster_state::{ClusterState, KnownHealth, NodeState};
use super::reason::Reason;
use crate::api::report::Original;
use crate::settings::config::is_unit;
use crate::settings::spec::{HandoffMode, Spec};

/// The layout that the member was found with, while it still runs from that and someone else wrote it.
pub fn legacy<'a>(state: &NodeState<'a>) -> Option<&'a Original> {
    state.report.original.as_ref().filter(|original| original.in_use && state.report.stamp.is_none())
}

/// Whether the operator must keep its hands off this member's manifest.
pub fn is_owned_elsewhere(spec: &Spec, state: &NodeState<'_>) -> bool {
    legacy(state).is_some_and(|legacy| spec.handoff.mode == HandoffMode::WaitForLegacy || is_unit(&legacy.path))
}

/// Why no member is given the target revision yet, if the handoff is why.
pub fn hold(view: &View, spec: &Spec, cluster: &ClusterState<'_>) -> Option<Reason> {
    let remaining: Vec<_> = cluster
        .voters()
        .filter(|state| is_owned_elsewhere(spec, state))
        .filter_map(|state| Some((state, legacy(state)?)))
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
    let is_cordoned = |state: &NodeState<'_>| view.nodes.get(state.node).is_some_and(|node| node.cordoned);
    let Some((next, original)) =
        waiting.iter().min_by_key(|(state, original)| (original.has_standby, !is_cordoned(state), state.is_leader()))
    else {
        let why = format!(
            "{} has the file name or pod name of our own manifest, so the two cannot stand side by side; set handoff.mode to Takeover",
            original.path
        );
        return Some(Reason::HandoffRefused(first.node.clone(), why));
    };
    let unhealthy = cluster.voters().find(|state| state.health != KnownHealth::Healthy || state.report.step.is_some());
    let cordoned = cluster.voters().find(|state| state.node != next.node && is_cordoned(state));
    Some(match (unhealthy, cordoned) {
        _ if !original.has_standby => Reason::AwaitingLegacy(
            next.node.clone(),
            "our pod is not in place yet; leave the legacy members as they are".into(),
        ),
        (Some(state), _) => {
            Reason::AwaitingLegacy(state.node.clone(), "the member is not healthy; no node may go until it is".into())
        }
        (None, Some(state)) => Reason::AwaitingLegacy(
            state.node.clone(),
            "the node is cordoned; no other may go until it is uncordoned".into(),
        ),
        (None, None) if cluster.unreported().is_some() => Reason::AwaitingLegacy(
            next.node.clone(),
            "some member has not reported; no node may go until all have".into(),
        ),
        (None, None) if cluster.roster.len() < 3 && !spec.rollout.allow_downtime => Reason::AwaitingLegacy(
            next.node.clone(),
            "its switch would stop the cluster; set rollout.allowDowntime to accept that".into(),
        ),
        (None, None) => {
            let how = if is_unit(&original.path) { "disable and stop" } else { "remove" };
            Reason::AwaitingLegacy(next.node.clone(), format!("this node may go next: {how} {}", original.path))
        }
    })
}
