//! A member that someone has moved by hand: to another address, name or data directory. The last good manifest would
//! stop it, or start it on old data, so nothing puts that back.

use super::adopt::{self, EDIT_RUNS_WITHIN};
use super::observation::Observation;
use super::reason::Reason;
use crate::ids::digest;
use crate::settings::config::{MemberConfig, is_unit};
use crate::settings::urls::Endpoint;
use crate::wire::journal::{Journal, Member, Moved, Phase, Step};

/// Whether the manifest is someone else's doing, so that it must be read.
pub fn is_edited(journal: &Journal, seen: &Observation) -> bool {
    let (Some(member), [found]) = (&journal.member, &seen.manifests[..]) else { return false };
    // Before its gate, a step may still find the manifest of the one that it undoes.
    let has_written = |step: &Step| {
        step.is_disturbed() && step.phase != Phase::Gating || step.goal().is_some_and(|goal| goal.is(Some(found)))
    };
    let is_ours = journal.step().is_some_and(has_written);
    journal.rebuild().is_none() && !is_ours && !member.good.is(Some(found)) && !is_unit(&found.file)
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

/// Whether the other members now reach it elsewhere, as when kubeadm writes its manifest in the middle of a move.
pub fn has_other_client_url(member: &Member, edit: &MemberConfig) -> bool {
    let (good, flag) = (&member.good.config, "advertise-client-urls");
    // Behind a wildcard or a name, the URL may be another member's.
    let is_own = |url: &Endpoint| url.is_routable() && edit.endpoints("listen-client-urls").contains(url);
    let url = edit.probe_endpoint().filter(is_own);
    url.is_some() && url != good.probe_endpoint() && edit.flag(flag) != good.flag(flag)
}

fn answers(member: &Member, seen: &Observation) -> bool {
    seen.edit.as_ref().is_some_and(|edit| edit.runs) && member.answer(seen).is_some()
}

/// The member with a move noted or forgotten. Once it has run on the edit, its old data is behind for good, whatever
/// becomes of that process or that file. Only an edit that moves it back ends that.
pub fn note(member: &Member, seen: &Observation) -> Option<Member> {
    let is_noted = member.moved.as_ref().is_some_and(|moved| Some(&moved.manifest) == seen.manifest());
    let moved = match change(member, seen) {
        Some(cause) if answers(member, seen) && !is_noted => {
            Some(Box::new(Moved { cause, manifest: seen.manifest()?.clone(), reading: seen.edit.clone()? }))
        }
        None if seen.edit.is_some() || member.good.is(seen.manifest()) => None,
        Some(_) | None => member.moved.clone(),
    };
    (moved != member.moved).then(|| Member { moved, ..member.clone() })
}

/// Why the edit must stay. One that has yet to run is given time, unless someone `is_asking` on the node.
pub fn obstacle(member: &Member, seen: &Observation, is_asking: bool) -> Option<Reason> {
    let is_young = seen.edit.as_ref().is_some_and(|edit| edit.age < EDIT_RUNS_WITHIN) && seen.exit.is_none();
    let stays = answers(member, seen) || seen.lost_address.is_some() || is_young && !is_asking;
    change(member, seen).filter(|_| stays).or_else(|| Some(member.moved.as_ref()?.cause.clone())).map(Reason::Moved)
}

/// `repair --adopt`: the member on the last edit that it has run on, and what to say of that. It need not serve, since
/// its peers may have moved too.
pub fn adopt(member: &Member, seen: &Observation) -> Result<(Member, &'static str), &'static str> {
    let present = seen.edit.as_ref().zip(seen.manifest());
    let (reading, manifest, done) = match (member.moved.as_deref(), present) {
        (Some(moved), _) if Some(&moved.manifest) == seen.manifest() => (
            &moved.reading,
            &moved.manifest,
            "the member is adopted as it now is; the operator restarts it once, on the spec's settings",
        ),
        (Some(moved), _) => (
            &moved.reading,
            &moved.manifest,
            "the last edit on which etcd answered is adopted, but the manifest has changed since; run `etcd-warden repair` to put that edit back",
        ),
        // The last good manifest cannot work either, and `restore` and `recover` need the new address.
        (None, Some((edit, found))) if seen.lost_address.is_some() => (
            edit,
            found,
            "the edit is adopted for its address, though etcd has not answered on it; if it does not start, run `etcd-warden doctor`",
        ),
        (None, _) if change(member, seen).is_some() => {
            return Err("etcd has not answered on the edited manifest; read its log, and run this again");
        }
        (None, _) => {
            return Err("the member has not been moved, so nothing was changed; other settings belong in the spec");
        }
    };
    // Orders that were written for the old manifest are declined.
    let adoption = digest(&(&member.adoption, &manifest.text));
    Ok((Member { adoption, ..adopt::as_read(Some(member), reading, manifest, seen) }, done))
}
