//! While the spec names no image, `kubeadm upgrade` moves etcd, and its manifest becomes the member's new base.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::adopt::{self, EDIT_RUNS_WITHIN};
use super::journal::{Journal, Member, Phase};
use super::moved;
use super::observation::{Manifest, Observation};
use crate::ids::digest;
use crate::settings::base::Base;
use crate::settings::config::STAMP_VARIABLE;
use crate::settings::flags::{self, Flags};
use crate::settings::version::Version;

/// What kubeadm has done to the member.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Kubeadm {
    /// The digest of a manifest that appeared while it ran.
    wrote: Option<String>,
    /// The original is from an upgrade, and not what the member was found with.
    pub is_followed: bool,
    /// Flags that the original has only because the spec does, by key, with what the base had before.
    spec_flags: BTreeMap<String, Option<String>>,
}

/// The base that the spec is laid over: without the spec's own flags, which could otherwise never be dropped.
pub fn base(member: &Member) -> Base {
    let before = &member.kubeadm.spec_flags;
    let Some(mut args) = keyed(&member.base).filter(|_| !before.is_empty()) else { return member.base.clone() };
    args.retain(|key, _| !before.contains_key(key));
    args.extend(before.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?))));
    let args = flags::as_typed(args).into_iter().map(|(key, value)| (key, value.as_str().into())).collect();
    Base { args, ..member.base.clone() }
}

fn keyed(base: &Base) -> Option<Flags> {
    flags::keyed(base.args.iter().map(|(name, value)| (name.as_str(), value.0.as_str()))).ok()
}

/// A manifest that was written anew, for no older version. An edit of ours keeps the stamp, and is drift.
fn foreign<'a>(journal: &Journal, member: &Member, seen: &'a Observation) -> Option<&'a Manifest> {
    let is_open = journal.follows.is_some() && !member.can_wait && !member.held && seen.reading.is_none();
    let found = seen.manifest().filter(|_| is_open && seen.edit.is_some() && moved::change(member, seen).is_none())?;
    let is_older = version(found) < member.good.config.version();
    (found.file == member.good.file && !found.text.contains(STAMP_VARIABLE) && !is_older).then_some(found)
}

fn version(manifest: &Manifest) -> Option<Version> {
    Version::in_tag(manifest.image.as_ref()?)
}

/// A keeper that was down has not seen kubeadm, but a newer image speaks for itself.
fn is_kubeadms(member: &Member, found: &Manifest) -> bool {
    member.kubeadm.wrote == Some(digest(&found.text)) || version(found) > member.good.config.version()
}

/// Whether the manifest may yet be followed. Until then it is no drift.
pub fn is_pending(journal: &Journal, seen: &Observation) -> bool {
    let Some(member) = &journal.member else { return false };
    let is_young = seen.edit.as_ref().is_some_and(|edit| edit.age < EDIT_RUNS_WITHIN) && seen.exit.is_none();
    foreign(journal, member, seen).is_some_and(|found| seen.kubeadm_running || is_young && is_kubeadms(member, found))
}

/// The journal with kubeadm's manifest noted or adopted. For as long as kubeadm runs, it may put ours back.
pub fn update(journal: &Journal, seen: &Observation) -> Option<Journal> {
    let member = journal.member.as_ref()?;
    let (found, edit) = (foreign(journal, member, seen)?, seen.edit.as_ref()?);
    if seen.kubeadm_running {
        let kubeadm = Kubeadm { wrote: Some(digest(&found.text)), ..member.kubeadm.clone() };
        let is_news = kubeadm != member.kubeadm;
        return is_news.then(|| Journal { member: Some(Member { kubeadm, ..member.clone() }), ..journal.clone() });
    }
    let is_new_process = edit.runs && seen.process.as_ref().is_some_and(|process| process.stamp.is_none());
    let serves = member.answer(seen).is_some_and(|own| own.serves && Some(own.version) == version(found));
    let is_free = journal.step.as_ref().is_none_or(|it| it.phase == Phase::Waiting && !it.disturbed && !it.is_local());
    if !(is_kubeadms(member, found) && is_new_process && serves && is_free) {
        return None;
    }
    let (before, now) = (keyed(&base(member)).unwrap_or_default(), keyed(&edit.base).unwrap_or_default());
    let spec_flags = journal.follows.iter().flat_map(|following| &following.spec_flags);
    let spec_flags: BTreeMap<_, _> = spec_flags.map(|key| (key.clone(), before.get(key).cloned())).collect();
    let lost = before.iter().filter(|(key, _)| !now.contains_key(*key) && !spec_flags.contains_key(*key));
    let mut followed = Member {
        // Orders that were written for the old base are declined.
        adoption: digest(&(&member.adoption, &found.text)),
        overrides: member.overrides.clone(),
        ..adopt::as_read(Some(member), edit, found, seen)
    };
    followed.notes.extend(
        lost.map(|(key, value)| format!("kubeadm's upgrade dropped {key}={value}; to keep it, put it in spec.args")),
    );
    followed.kubeadm = Kubeadm { wrote: None, is_followed: true, spec_flags };
    let step = journal.step.clone().filter(|step| !step.moves_manifest());
    Some(Journal { member: Some(followed), step, ..journal.clone() })
}
