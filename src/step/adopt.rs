//! Keeps the journal's picture of the member current. Nothing here touches the member.

use serde_json::Value;

use super::observation::{Observation, Survey};
use super::{Inbox, clearance, follow, handoff, moved, restore_tools};
use crate::ids::{Millis, Stamp, digest};
use crate::render::MANIFEST_FILE;
use crate::settings::config::STAMP_VARIABLE;
use crate::settings::version::Version;
use crate::settings::yaml;
use crate::wire::journal::{Identity, Journal, Manifest, ManifestFile, Member, Phase, Reading, Run};

/// While its API server hangs, the kubelet takes up to two minutes to replace a pod.
pub const EDIT_RUNS_WITHIN: Millis = 150_000;

/// Whether the manifest must be read as a legacy one: the base follows the file until the first step has changed it.
pub fn needs_reading(journal: &Journal, manifests: &[ManifestFile]) -> bool {
    let [manifest] = manifests else { return false };
    match &journal.member {
        None => true,
        Some(member) => {
            let follows_file =
                || journal.released || member.good == member.original && !is_held_upgrade(journal, member, manifest);
            journal.step().is_none() && !member.good.is(Some(manifest)) && follows_file()
        }
    }
}

/// A first step that failed leaves the base open to edits, but kubeadm's newer image is held as after any other step.
fn is_held_upgrade(journal: &Journal, member: &Member, manifest: &ManifestFile) -> bool {
    let version = manifest.image.as_deref().and_then(Version::in_tag);
    journal.failure.is_some() && !member.can_wait && version > member.good.config.version()
}

/// Whether a restart of the legacy member calls for a new reading: its settings may be in files that it only names.
pub fn follows_process(journal: &Journal) -> bool {
    journal.is_idle() && journal.member.as_ref().is_some_and(|member| member.good == member.original)
}

/// Once the member has answered, only a manifest on which it serves may become its base.
fn is_unproven(journal: &Journal, seen: &Observation) -> bool {
    let known = journal.member.as_ref().filter(|member| member.identity.is_some() && !journal.released);
    let runs = matches!(&seen.reading, Some(Ok(reading)) if reading.runs) && seen.kubelet_syncing;
    let serves = seen.survey.own.as_ref().is_some_and(|own| own.serves);
    known.is_some_and(|member| !member.good.is(seen.manifest())) && !(runs && serves)
}

/// Whether such an edit may yet turn out to serve. Until then it is no drift, and no order replaces it.
pub fn is_edit_pending(journal: &Journal, seen: &Observation) -> bool {
    let is_young = matches!(&seen.reading, Some(Ok(reading)) if reading.age < EDIT_RUNS_WITHIN);
    is_young && seen.exit.is_none() && is_unproven(journal, seen) || follow::is_pending(journal, seen)
}

/// The journal with the next piece of news in it, if there is any.
pub fn update(journal: &Journal, inbox: &Inbox, seen: &Observation) -> Option<Journal> {
    let member = match (first_reading(journal, inbox, seen), &journal.member) {
        (Some(read), _) => Some(read),
        (None, Some(_)) if journal.released && !inbox.leave && seen.reading.is_none() => journal.member.clone(),
        (None, Some(member)) if handoff::is_orphaned(member, seen) => {
            // Its file is gone, which lets the keeper find the unit. After `member stop`, the journal has the only copy.
            (seen.manifests.is_empty() && journal.step().is_none() && !member.is_held()).then_some(None)?
        }
        (None, Some(member)) if journal.step().is_none() && has_rejoined(member, &seen.survey) => None,
        (None, Some(member)) => {
            let news = refreshed(member, inbox, &seen.survey).or_else(|| moved::note(member, seen));
            Some(news.or_else(|| note_upgrade(journal, member, seen)).or_else(|| restore_tools::note(member, seen))?)
        }
        (None, None) => return None,
    };
    Some(Journal { member, released: journal.released && inbox.leave, ..journal.clone() })
}

fn first_reading(journal: &Journal, inbox: &Inbox, seen: &Observation) -> Option<Member> {
    let reading = seen.reading.as_ref()?.as_ref().ok().filter(|_| !is_unproven(journal, seen))?;
    // A keeper runs on a released node only for a command, and `repair` needs the last manifest that was good.
    let serves = reading.runs && seen.survey.own.as_ref().is_some_and(|own| own.serves);
    if journal.released && inbox.leave && journal.member.is_some() && !serves {
        return None;
    }
    let has_changed =
        |member: &Member| follows_process(journal) && member.good.is(seen.manifest()) && member.base != reading.base;
    if !needs_reading(journal, &seen.manifests) && !journal.member.as_ref().is_some_and(has_changed) {
        return None;
    }
    let read = as_read(journal.member.as_ref(), reading, seen.manifest()?, seen);
    let known = journal.member.as_ref().filter(|_| !journal.released);
    Some(Member { kubeadm: known.map(|member| member.kubeadm.clone()).unwrap_or_default(), ..read })
}

/// The member with this manifest as its original.
pub fn as_read(known: Option<&Member>, reading: &Reading, manifest: &ManifestFile, seen: &Observation) -> Member {
    let pod = yaml::parse(&manifest.text).unwrap_or_default();
    let original = Manifest {
        file: manifest.file.clone(),
        text: manifest.text.clone(),
        stamp: stamp_in(&pod),
        config: reading.config.clone(),
    };
    Member {
        adoption: known.map_or_else(|| digest(&(&seen.boot, seen.now)), |member| member.adoption.clone()),
        base: reading.base.clone(),
        notes: reading.notes.clone(),
        original_path: reading.path.clone(),
        can_wait: manifest.file != MANIFEST_FILE && !has_our_name(&pod),
        standby: known.and_then(|member| member.standby.clone()),
        good: original.clone(),
        upgraded: None,
        moved: None,
        moved_from: known.and_then(|member| member.moved_from),
        original,
        identity: known.and_then(|member| member.identity.clone()),
        roster: known.map(|member| member.roster.clone()).unwrap_or_default(),
        probation: None,
        floor: known.and_then(|member| member.floor),
        overrides: Default::default(),
        run: Run::Running,
        kubeadm: Default::default(),
        can_restore: known.map(|member| member.can_restore.clone()).unwrap_or_default(),
    }
}

fn has_our_name(pod: &Value) -> bool {
    pod["metadata"]["name"] == "etcd" && pod["metadata"]["namespace"] == "kube-system"
}

/// The stamp in a manifest that an earlier installation, or `render`, wrote.
fn stamp_in(pod: &Value) -> Option<Stamp> {
    let env = pod.pointer("/spec/containers/0/env")?.as_array()?;
    let variable = env.iter().find(|variable| variable["name"] == STAMP_VARIABLE)?;
    variable["value"].as_str().map(Into::into)
}

/// The node was reset and joined the same cluster again, as a new member.
fn has_rejoined(member: &Member, survey: &Survey) -> bool {
    let (Some(identity), Some(own), Some(roster)) = (&member.identity, &survey.own, &survey.roster) else {
        return false;
    };
    own.cluster == identity.cluster && own.id != identity.member && roster.iter().all(|peer| peer.id != identity.member)
}

fn refreshed(member: &Member, inbox: &Inbox, survey: &Survey) -> Option<Member> {
    if let (None, Some(own)) = (&member.identity, &survey.own) {
        let identity = Some(Identity { member: own.id.clone(), cluster: own.cluster.clone() });
        return Some(Member { identity, ..member.clone() });
    }
    if let Some(roster) = survey.roster.as_ref().filter(|roster| member.identity.is_some() && **roster != member.roster)
    {
        return Some(Member { roster: roster.clone(), ..member.clone() });
    }
    let is_matched = |key: &String, value: &String| inbox.orders.matched_overrides.get(key) == Some(value);
    member.overrides.iter().any(|(key, value)| is_matched(key, value)).then(|| {
        let mut next = member.clone();
        next.overrides.retain(|key, value| !is_matched(key, value));
        next
    })
}

/// A manifest that someone else has written, as something to go back to.
pub fn as_found(member: &Member, found: &ManifestFile) -> Manifest {
    let mut config = member.good.config.clone();
    config.image = found.image.clone().unwrap_or(config.image);
    let stamp = stamp_in(&yaml::parse(&found.text).unwrap_or_default());
    Manifest { file: found.file.clone(), text: found.text.clone(), stamp, config }
}

fn note_upgrade(journal: &Journal, member: &Member, seen: &Observation) -> Option<Member> {
    let is_untouched = journal.rebuild().is_none()
        && journal.step().is_none_or(|step| step.phase == Phase::Waiting && !step.is_disturbed());
    if is_untouched && seen.manifests.is_empty() && !member.is_held() {
        return member.upgraded.as_ref().map(|_| Member { upgraded: None, ..member.clone() });
    }
    let found = seen.manifest().filter(|_| is_untouched)?;
    let is_newer = clearance::newer_image(member, seen).is_some();
    let is_noted = member.upgraded.as_ref().map_or(!is_newer, |noted| is_newer && noted.is(Some(found)));
    (!is_noted).then(|| Member { upgraded: is_newer.then(|| as_found(member, found)), ..member.clone() })
}
