//! A member that someone has moved by hand: to another address, name or data directory. The last good manifest would
//! stop it, or start it on old data, so nothing puts that back.

use super::adopt::{self, EDIT_RUNS_WITHIN};
use super::journal::{Journal, Member};
use super::observation::Observation;
use super::reason::Reason;
use crate::ids::digest;
use crate::settings::config::is_unit;

/// Whether the manifest is someone else's doing, so that it must be read.
pub fn is_edited(journal: &Journal, seen: &Observation) -> bool {
    let (Some(member), [found]) = (&journal.member, &seen.manifests[..]) else { return false };
    let is_ours =
        journal.step.as_ref().is_some_and(|it| it.disturbed || it.goal().is_some_and(|goal| goal.is(Some(found))));
    journal.rebuild.is_none() && !is_ours && !member.good.is(Some(found)) && !is_unit(&found.file)
}

/// What the edit has changed that cannot be changed back.
pub fn change(member: &Member, seen: &Observation) -> Option<String> {
    if let Some(address) = &seen.lost_address {
        return Some(format!("the node no longer has the address {address}"));
    }
    let (old, new) = (member.good.config.identity(), seen.edit.as_ref()?.config.identity());
    let parts = [
        ("peer URLs", old.peer_urls != new.peer_urls),
        ("name", old.name != new.name),
        ("data directory", (old.data_dir, old.wal_dir) != (new.data_dir, new.wal_dir)),
    ];
    parts.into_iter().find(|(_, differs)| *differs).map(|(part, _)| format!("it changes the member's {part}"))
}

fn answers(member: &Member, seen: &Observation) -> bool {
    seen.edit.as_ref().is_some_and(|edit| edit.runs) && member.answer(seen).is_some()
}

/// The member with a move noted or forgotten. Once it has run on the edit, its old data is behind for good, whatever
/// becomes of that process or that file. Only an edit that moves it back ends that.
pub fn note(member: &Member, seen: &Observation) -> Option<Member> {
    let moved = match change(member, seen) {
        Some(cause) if answers(member, seen) => Some(cause),
        None if seen.edit.is_some() || member.good.is(seen.manifest()) => None,
        Some(_) | None => member.moved.clone(),
    };
    (moved != member.moved).then(|| Member { moved, ..member.clone() })
}

/// Why the edit must stay. One that has yet to run is given time, unless someone `is_asking` on the node.
pub fn obstacle(member: &Member, seen: &Observation, is_asking: bool) -> Option<Reason> {
    let is_young = seen.edit.as_ref().is_some_and(|edit| edit.age < EDIT_RUNS_WITHIN) && seen.exit.is_none();
    let stays = answers(member, seen) || seen.lost_address.is_some() || is_young && !is_asking;
    change(member, seen).filter(|_| stays).or_else(|| member.moved.clone()).map(Reason::Moved)
}

/// `repair --adopt`: the member as it now is. It need not serve, since its peers may have moved too.
pub fn adopt(member: &Member, seen: &Observation) -> Result<Member, String> {
    let Some((edit, found)) =
        seen.edit.as_ref().zip(seen.manifest()).filter(|_| obstacle(member, seen, true).is_some())
    else {
        return Err(match (&member.moved, change(member, seen)) {
            (Some(_), _) => "the edited manifest is gone or cannot be read; put it back, and run this again",
            (None, Some(_)) => "etcd has not answered on the edited manifest; read its log, and run this again",
            (None, None) => "the member has not been moved, so nothing was changed; other settings belong in the spec",
        }
        .into());
    };
    // Orders that were written for the old manifest are declined.
    Ok(Member { adoption: digest(&(&member.adoption, &found.text)), ..adopt::as_read(Some(member), edit, found, seen) })
}
