//! Steps that make room in the database, and leave the manifest alone.

use super::observation::{Answer, Chore, Detour, Millis};
use super::reason::Reason;
use super::{Action, Turn, switch};

/// A database that is within this share of its quota would raise the alarm again at once.
const HEADROOM_PERCENT: u64 = 2;
/// A keeper on a busy node may miss a question.
const QUOTAS_WITHIN: Millis = 15_000;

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
pub fn disarm(turn: &Turn<'_>, waited: Millis) -> Action {
    let survey = &turn.seen.survey;
    if !survey.alarms().contains("NOSPACE") {
        return turn.end(Ok("no NOSPACE alarm is raised".into()), |_| {});
    }
    let quota_of = |answer: &Answer| answer.quota.or_else(|| survey.news.get(&answer.id)?.quota);
    let (mut short, mut unknown) = (Vec::new(), Vec::new());
    for peer in &turn.member.roster {
        match survey.answers().find(|answer| answer.id == peer.id).map(|answer| (answer.db_size, quota_of(answer))) {
            Some((size, Some(quota))) if size < quota / 100 * (100 - HEADROOM_PERCENT) => {}
            Some((_, None)) => unknown.push(peer.label()),
            Some(_) | None => short.push(peer.label()),
        }
    }
    let message = match (&short[..], &unknown[..]) {
        ([], []) => return Action::Disarm,
        ([], _) if waited < QUOTAS_WITHIN => return Action::Wait(Reason::AskingForQuotas),
        ([], _) => format!(
            "NOSPACE stays raised, as neither etcd's metrics nor a keeper gives the quota of {}; open the keepers' \
             port between the nodes and run this again, or once every member has room, run `etcdctl alarm disarm`",
            unknown.join(", ")
        ),
        _ => format!(
            "NOSPACE stays raised until every member has room; run `etcd-warden repair` with \
             --set quota-backend-bytes=SIZE or --defrag on {}",
            short.join(", ")
        ),
    };
    turn.end(Ok(message), |_| {})
}
