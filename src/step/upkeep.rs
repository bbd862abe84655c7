//! Work that leaves the manifest alone.

use super::journal::Journal;
use super::observation::{Answer, Chore, Detour, Observation};
use super::reason::Reason;
use super::{Action, Inbox, Turn, record, switch};

/// A database that is within this share of its quota would raise the alarm again at once.
const HEADROOM_PERCENT: u64 = 2;

/// With no step under way: leaves a released node, or takes the leadership away from one that may be rebooted.
pub fn between_steps(journal: &Journal, inbox: &Inbox, seen: &Observation) -> Action {
    let Some(member) = &journal.member else { return if inbox.leave { Action::Leave } else { Action::Rest } };
    // Only the keeper can start a member that it has stopped.
    if inbox.leave && !member.held {
        return if journal.released {
            Action::Leave
        } else {
            record(journal, Journal { released: true, ..journal.clone() })
        };
    }
    if inbox.orders.certificates.is_some_and(|policy| Some(policy) != journal.certificates) {
        return record(journal, Journal { certificates: inbox.orders.certificates, ..journal.clone() });
    }
    let leads = member.answer(seen).is_some_and(|own| own.is_leader && own.serves);
    let successor = inbox.orders.hand_over_to.iter().find(|peer| leads && seen.survey.peer_serves(peer));
    successor.cloned().map_or(Action::Rest, Action::MoveLeader)
}

/// A defragmentation blocks the member's reads, so it is cleared like a restart.
pub fn defragment(turn: &Turn<'_>) -> Action {
    match &turn.seen.defrag {
        Chore::NotStarted => switch::make_way(turn).unwrap_or(Action::Defragment),
        Chore::Running => Action::Wait(Reason::Defragmenting),
        Chore::Finished(_) if matches!(turn.seen.detour, Detour::Open | Detour::Draining) => {
            Action::Wait(Reason::ClosingDetour)
        }
        Chore::Finished(result) => turn.end(result.clone().map(|()| "the database is defragmented".into()), |_| {}),
    }
}

/// Lifts NOSPACE, but only once every member has room.
pub fn disarm(turn: &Turn<'_>) -> Action {
    let survey = &turn.seen.survey;
    if !survey.alarms().contains("NOSPACE") {
        return turn.end(Ok("no NOSPACE alarm is raised".into()), |_| {});
    }
    let has_room =
        |answer: &Answer| answer.quota.is_some_and(|quota| answer.db_size < quota / 100 * (100 - HEADROOM_PERCENT));
    let roster = turn.member.roster.iter();
    let short = roster.filter(|peer| !survey.answers().any(|answer| answer.id == peer.id && has_room(answer)));
    let short: Vec<_> = short.map(|peer| peer.label()).collect();
    if short.is_empty() {
        return Action::Disarm;
    }
    let message = format!(
        "NOSPACE stays raised until every member has room; run `etcd-warden repair` with \
         --set quota-backend-bytes=SIZE or --defrag on {}",
        short.join(", ")
    );
    turn.end(Ok(message), |_| {})
}
