//! What waits for `spec.window`.

use super::cluster_state::{KnownHealth, NodeState};
use super::needs::Need;
use super::procedure::ca;
use super::{View, rollback};
use crate::api::cluster::{Ledger, Span};
use crate::api::member::Verb;
use crate::api::procedure::Goal;
use crate::api::task::Origin;
use crate::api::time_of;

pub fn span(view: &View) -> Option<Span> {
    let (opens, closes) = view.spec.as_ref().ok()?.window.as_ref()?.span(view.seconds()).ok()?;
    Some(Span { open: opens <= view.seconds(), opens_at: time_of(opens), closes_at: time_of(closes) })
}

/// When it opens, while it is closed.
pub fn closed_until(view: &View) -> Option<String> {
    span(view).filter(|span| !span.open).map(|span| span.opens_at)
}

pub fn is_undo(view: &View, state: &NodeState<'_>) -> bool {
    let running = view.status.members.iter().find(|it| it.node == *state.node).and_then(|it| it.revision);
    view.status.target_revision < running || rollback::is_revert(state)
}

/// Whether an automatic renewal of the CA is waiting for the window, which must hold up nothing else.
pub fn parks_procedure(view: &View, ledger: &Ledger) -> bool {
    let mut open = view.tasks.values().filter(|task| !task.status.phase.is_final());
    // A user's procedure that waits its turn must not wait for the window as well.
    let is_awaited = open.any(|task| task.spec.action.is_procedure() && task.spec.origin == Origin::User);
    let is_automatic = ledger.procedure.as_ref().is_some_and(|it| it.origin == Origin::Upkeep);
    is_automatic && closed_until(view).is_some() && !is_awaited && !ca::is_about_to_end(view)
}

/// Whether this is something that we start by ourselves, and that can wait.
pub fn applies_to(view: &View, ledger: &Ledger, need: &Need<'_>) -> bool {
    let (state, procedure) = (need.state, ledger.procedure.as_ref());
    let can_wait = match need.verb {
        Verb::Apply => {
            let is_undo = is_undo(view, state) || state.is_doubted && need.is_way_back();
            let is_downgrade = procedure.is_some_and(|it| matches!(it.goal, Goal::Downgrade { .. }));
            !(is_undo || is_downgrade || view.steering.restore_legacy)
        }
        Verb::RevertToLastGood => true,
        Verb::Defragment => {
            view.tasks.values().any(|task| Some(&task.uid) == need.task.as_ref() && task.spec.origin == Origin::Upkeep)
        }
        Verb::ReloadCa => parks_procedure(view, ledger),
        Verb::RevertToOriginal | Verb::RollBack | Verb::Replace | Verb::Withdraw | Verb::ListenOnBoth | Verb::Move => {
            false
        }
    };
    can_wait && state.health != KnownHealth::Broken
}
