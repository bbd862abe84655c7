//! Steps that make room in the database, and leave the manifest alone.

use super::observation::{Answer, Chore, Detour};
use super::reason::Reason;
use super::{Action, Turn, switch};

/// A database that is within this share of its quota would raise the alarm again at once.
const HEADROOM_PERCENT: u64 = 2;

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
