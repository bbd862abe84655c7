//! While the spec names no image, `kubeadm upgrade` moves etcd, and its manifest becomes the member's new base.

use std::collections::BTreeMap;

use super::adopt::{self, EDIT_RUNS_WITHIN};
use super::moved;
use super::observation::{Asked, Observation};
use crate::api::time_of;
use crate::ids::digest;
use crate::settings::base::{Base, Volume};
use crate::settings::config::{MemberConfig, STAMP_VARIABLE};
use crate::settings::flags::{self, Flags, keyed_text};
use crate::settings::version::Version;
use crate::wire::journal::{Activity, Journal, Kubeadm, ManifestFile, Member, Phase, Step};

/// The base that the spec is laid over. It lacks the spec's own flags, which could otherwise never be dropped. It keeps
/// what kubeadm never knew of, such as a quota that was edited in before adoption.
pub fn base(member: &Member) -> Base {
    let (Kubeadm { before, spec_flags, .. }, mut base) = (&member.kubeadm, member.base.clone());
    let (Some(before), Ok(mut args)) = (before, keyed_text(&base.args)) else { return base };
    args.retain(|key, _| !spec_flags.contains(key));
    let minor = base.image.as_deref().and_then(Version::in_tag).map_or(0, |version| version.minor);
    let is_taken = |flag: &(String, String)| flags::spell(&Flags::from([flag.clone()]), minor).is_ok();
    let args = over(&args, &keyed_text(&before.args).unwrap_or_default().into_iter().filter(is_taken).collect());
    base.args = flags::as_typed(args).into_iter().map(|(key, value)| (key, value.as_str().into())).collect();
    base.env = over(&base.env, &before.env);
    base.pod_labels = over(&base.pod_labels, &before.pod_labels);
    base.pod_annotations = over(&base.pod_annotations, &before.pod_annotations);
    // kubeadm always writes its small requests, and a patch of the user's is the only source of limits.
    if base.resources.limits.is_empty() {
        base.resources.requests = over(&before.resources.requests, &base.resources.requests);
        base.resources.limits = before.resources.limits.clone();
    }
    let is_missing =
        |old: &&Volume| member.base.volumes.iter().all(|new| new.name != old.name && new.mount_path != old.mount_path);
    base.volumes.extend(before.volumes.iter().filter(is_missing).cloned());
    Base { template_version: before.template_version, ..base }
}

fn over<T: Clone>(upper: &BTreeMap<String, T>, lower: &BTreeMap<String, T>) -> BTreeMap<String, T> {
    lower.clone().into_iter().chain(upper.clone()).collect()
}

/// A manifest that was written anew, for no older version. An edit of ours keeps the stamp, and is drift.
fn foreign<'a>(journal: &Journal, member: &Member, seen: &'a Observation) -> Option<&'a ManifestFile> {
    let is_open = journal.follows.is_some() && !member.can_wait && !member.is_held() && seen.reading.is_none();
    let found = seen.manifest().filter(|_| is_open && seen.edit.is_some() && moved::change(member, seen).is_none())?;
    let is_older = version(found) < member.good.config.version();
    (found.file == member.good.file && !found.text.contains(STAMP_VARIABLE) && !is_older).then_some(found)
}

fn version(manifest: &ManifestFile) -> Option<Version> {
    Version::in_tag(manifest.image.as_ref()?)
}

/// A keeper that was down has not seen kubeadm, but a newer image speaks for itself.
fn is_kubeadms(member: &Member, found: &ManifestFile) -> bool {
    member.kubeadm.wrote == Some(digest(&found.text)) || version(found) > member.good.config.version()
}

/// The member's settings, if kubeadm may take it from 3.5 to 3.6, with no preflight of ours.
pub fn awaits_3_6(journal: &Journal) -> Option<&MemberConfig> {
    let config = &journal.member.as_ref()?.good.config;
    (journal.follows.is_some() && config.version()?.minor == 5).then_some(config)
}

/// Whether the manifest may yet be followed. Until then it is no drift.
pub fn is_pending(journal: &Journal, seen: &Observation) -> bool {
    let Some(member) = &journal.member else { return false };
    let is_young = seen.edit.as_ref().is_some_and(|edit| edit.age < EDIT_RUNS_WITHIN) && seen.exit.is_none();
    foreign(journal, member, seen)
        .is_some_and(|found| seen.kubeadm_running != Asked::Yes(false) || is_young && is_kubeadms(member, found))
}

/// The journal with kubeadm's manifest noted or adopted. For as long as kubeadm runs, it may put ours back.
pub fn update(journal: &Journal, seen: &Observation) -> Option<Journal> {
    let member = journal.member.as_ref()?;
    let (found, edit) = (foreign(journal, member, seen)?, seen.edit.as_ref()?);
    if seen.kubeadm_running != Asked::Yes(false) {
        let kubeadm = Kubeadm { wrote: Some(digest(&found.text)), ..member.kubeadm.clone() };
        let is_news = kubeadm != member.kubeadm;
        return is_news.then(|| Journal { member: Some(Member { kubeadm, ..member.clone() }), ..journal.clone() });
    }
    let is_new_process = edit.runs && seen.process.as_ref().is_some_and(|process| process.stamp.is_none());
    let serves = member.answer(seen).is_some_and(|own| own.serves && Some(own.version) == version(found));
    let is_free = journal.step().is_none_or(|it| it.phase == Phase::Waiting && !it.is_disturbed() && !it.is_local());
    if !(is_kubeadms(member, found) && is_new_process && serves && is_free) {
        return None;
    }
    let spec_flags = journal.follows.clone().unwrap_or_default().spec_flags;
    let followed_at = Some(time_of((seen.date / 1000).cast_signed()));
    let old = base(member);
    let mut followed = Member {
        // Orders that were written for the old base are declined.
        adoption: digest(&(&member.adoption, &found.text)),
        overrides: member.overrides.clone(),
        kubeadm: Kubeadm { wrote: None, before: Some(old.clone().into()), spec_flags, followed_at },
        ..adopt::as_read(Some(member), edit, found, seen)
    };
    followed.notes.extend(notes(&old, &edit.base, &base(&followed)));
    let is_dropped = journal.step().is_some_and(Step::moves_manifest);
    let activity = if is_dropped { Activity::Idle } else { journal.activity.clone() };
    Some(Journal { member: Some(followed), activity, ..journal.clone() })
}

/// Where the new base differs from the old one, or from kubeadm's manifest.
fn notes(old: &Base, kubeadms: &Base, new: &Base) -> Vec<String> {
    let [old, kubeadms, new] = [old, kubeadms, new].map(|base| keyed_text(&base.args).unwrap_or_default());
    let note = |(key, is): (&String, &String)| match old.get(key)? {
        _ if !kubeadms.contains_key(key) => {
            Some(format!("{key} is kept, though kubeadm's upgrade left it out; removeArgs drops it"))
        }
        was if was != is => {
            Some(format!("kubeadm's upgrade changed {key} from {was} to {is}; spec.args outranks both"))
        }
        _ => None,
    };
    new.iter().filter_map(note).collect()
}
