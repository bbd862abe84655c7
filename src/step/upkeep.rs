//! Steps that make room in the database, and leave the manifest alone.

use super::observation::{Answer, Background, Detour};
use super::reason::Reason;
use super::{Action, Turn, record, switch};
use crate::ids::Millis;
use crate::wire::journal::Journal;

/// A database that is within this share of its quota would raise the alarm again at once.
const HEADROOM_PERCENT: u64 = 2;
/// On a busy node, a member or its keeper may miss a question.
const ANSWERS_WITHIN: Millis = 15_000;
/// Time for the keeper to try again after a slow handshake with the peers.
const DETOUR_WITHIN: Millis = 10_000;

/// A defragmentation blocks the member's reads, so it is cleared like a restart.
pub fn defragment(turn: &Turn<'_>) -> Action {
    let has_exited = turn.seen.process.as_ref().map(|process| &process.id) != turn.step.claim.process.as_ref();
    match &turn.seen.defrag {
        // The node may have its guard back, and the defragmentation may be what ended etcd.
        Background::NotStarted if has_exited => {
            let why = "etcd stopped before its defragmentation had ended; once the member is healthy, ask for it again";
            turn.end(Err(why.into()), |_| {})
        }
        Background::NotStarted => switch::make_way(turn).or_else(|| await_detour(turn)).unwrap_or(Action::Defragment),
        Background::Running => Action::Wait(Reason::Defragmenting),
        Background::Finished(_) if matches!(turn.seen.detour, Detour::Open | Detour::Draining) => {
            Action::Wait(Reason::ClosingDetour)
        }
        Background::Finished(result) => {
            turn.end(result.clone().map(|()| "the database is defragmented".into()), |_| {})
        }
    }
}

/// Unlike in a restart, a detour that opens late is of no use: the API server's connections stay where they are.
fn await_detour(turn: &Turn<'_>) -> Option<Action> {
    let plain_path = match &turn.seen.detour {
        Detour::Unavailable(_) if turn.no_detour_for < Some(DETOUR_WITHIN) => {
            return Some(Action::Wait(Reason::OpeningDetour));
        }
        Detour::Unavailable(why) => Some(why.clone()),
        Detour::Open => None,
        Detour::Closed | Detour::Draining => return None,
    };
    (plain_path != turn.journal.plain_path)
        .then(|| record(turn.journal, Journal { plain_path, ..turn.journal.clone() }))
}

/// Lifts NOSPACE, but only once every member has room.
pub fn disarm(turn: &Turn<'_>) -> Action {
    let survey = &turn.seen.survey;
    if survey.known_alarms().is_some_and(|alarms| !alarms.contains("NOSPACE")) {
        return turn.end(Ok("no NOSPACE alarm is raised".into()), |_| {});
    }
    let quota_of = |answer: &Answer| answer.quota.or_else(|| survey.news.get(&answer.id)?.quota);
    let (mut short, mut silent, mut unknown) = (Vec::new(), Vec::new(), Vec::new());
    for peer in &turn.member.roster {
        match survey.answers().find(|answer| answer.id == peer.id).map(|answer| (answer.db_size, quota_of(answer))) {
            Some((size, Some(quota))) if size < quota / 100 * (100 - HEADROOM_PERCENT) => {}
            Some((_, Some(_))) => short.push(peer.label()),
            Some((_, None)) => unknown.push(peer.label()),
            None => silent.push(peer.label()),
        }
    }
    let message = match (&short[..], &silent[..], &unknown[..]) {
        ([], [], []) => return Action::Disarm,
        ([], ..) if turn.in_phase_for < ANSWERS_WITHIN => {
            return Action::Wait(Reason::AskingForRoom([silent, unknown].concat().join(", ")));
        }
        ([], [], _) => format!(
            "NOSPACE stays raised, as neither etcd's metrics nor a keeper gives the quota of {}; open the keepers' \
             port between the nodes and run this again, or once every member has room, run `etcdctl alarm disarm`",
            unknown.join(", ")
        ),
        ([], ..) => format!(
            "NOSPACE is not lifted while there is no answer from {}; `etcd-warden doctor` there says why. Once every \
             member answers, run `etcd-warden repair` again",
            silent.join(", ")
        ),
        _ => format!(
            "NOSPACE stays raised until every member has room; run `etcd-warden repair` with \
             --set quota-backend-bytes=SIZE or --defrag on {}",
            short.join(", ")
        ),
    };
    turn.end(Ok(message), |_| {})
}
