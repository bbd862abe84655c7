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

/// Why the edit must stay. One that has yet to run is given time, unless someone `is_asking` on the node.
pub fn obstacle(member: &Member, seen: &Observation, is_asking: bool) -> Option<Reason> {
    let may_work = seen.edit.as_ref().is_some_and(|edit| {
        edit.runs && member.answer(seen).is_some() || !is_asking && edit.age < EDIT_RUNS_WITHIN && seen.exit.is_none()
    });
    change(member, seen).filter(|_| may_work || seen.lost_address.is_some()).map(Reason::Moved)
}

/// `repair --adopt`: the member as it now is.
pub fn adopt(member: &Member, seen: &Observation) -> Result<Member, String> {
    change(member, seen)
        .ok_or("the member has not been moved, so nothing was changed; other settings belong in the spec")?;
    let serving = seen.edit.as_ref().zip(seen.manifest()).filter(|(edit, _)| edit.runs && member.serves(seen));
    let (edit, found) =
        serving.ok_or("etcd does not serve on the edited manifest yet; read its log, and run this again")?;
    // Orders that were written for the old manifest are declined.
    Ok(Member { adoption: digest(&(&member.adoption, &found.text)), ..adopt::as_read(Some(member), edit, found, seen) })
}
