//! What a node does with no step under way.

use super::observation::Observation;
use super::{Action, Inbox, record};
use crate::wire::journal::Journal;

/// Leaves a released node, or takes the leadership away from one that may be rebooted.
pub fn between_steps(journal: &Journal, inbox: &Inbox, seen: &Observation) -> Action {
    let Some(member) = &journal.member else { return if inbox.leave { Action::Leave } else { Action::Rest } };
    // Only the keeper can start a member that it has stopped.
    if inbox.leave && !member.is_held() {
        return if journal.released {
            Action::Leave
        } else {
            record(journal, Journal { released: true, ..journal.clone() })
        };
    }
    // All orders have a policy for certificates, so without one the operator has yet to be heard.
    let (certificates, follows) = (inbox.orders.certificates, &inbox.orders.follows_kubeadm);
    if certificates.is_some() && (certificates, follows) != (journal.certificates, &journal.follows) {
        return record(journal, Journal { certificates, follows: follows.clone(), ..journal.clone() });
    }
    let leads = member.answer(seen).is_some_and(|own| own.is_leader && own.serves);
    let successor = inbox.orders.hand_over_to.iter().find(|peer| leads && seen.survey.peer_serves(peer));
    successor.cloned().map_or(Action::Rest, Action::MoveLeader)
}
