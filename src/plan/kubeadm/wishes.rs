//! What of a spec goes into `kubeadm-config`, so that `kubeadm join` starts a member like the others.

use super::config::{FLAG, Local, REPOSITORY, Settings, TAG, text_of};
use crate::settings::flags::{self, Flags, GATES_FLAG};
use crate::settings::spec::Spec;
use crate::settings::version::MINORS;

/// kubeadm sets these itself, in the spelling of 3.5 or of 3.6. Both spellings together are fatal.
const CORRUPT_CHECK: &str = "initial-corrupt-check";
const OWN_KEYS: [&str; 3] = [CORRUPT_CHECK, "watch-progress-notify-interval", GATES_FLAG];
/// The first Kubernetes whose kubeadm knows the spelling of 3.6.
const KNOWS_GATES_FROM: u32 = 34;

/// `minor` is the one that the members run. A flag that is left out reaches a new member when that is adopted.
pub fn of(local: &Local, spec: &Spec, minor: u32) -> Option<Settings> {
    let mut ours = Settings::new();
    if let Some((repository, tag)) = spec.image.as_deref().and_then(repository_and_tag) {
        ours.insert(TAG.into(), vec![tag.into()]);
        if text_of(&local.theirs, REPOSITORY).as_deref().or(local.common_repository()) != Some(repository) {
            ours.insert(REPOSITORY.into(), vec![repository.into()]);
        }
    }
    // With no pin, the next `kubeadm upgrade` may give these flags to the next minor.
    let next = if ours.contains_key(TAG) { minor } else { (minor + 1).min(*MINORS.end()) };
    let spells_alike = if minor >= 6 { local.kubernetes_minor() >= Some(KNOWS_GATES_FROM) } else { next == minor };
    let is_safe = |name: &str, value: &str| {
        flags::is_taken(name, next) && !needs_a_mount(name, value) && (spells_alike || !is_kubeadms(name))
    };

    let is_removed = |key: &str| spec.remove_args.iter().any(|removed| flags::is_covered_by(key, removed));
    let set = flags::keyed_text(&spec.args).ok()?;
    let mut spelt = flags::spell(&set, minor).ok()?;
    if spelt.contains_key(GATES_FLAG) {
        // An entry replaces the whole flag, so it repeats the gates that would be there without it.
        let theirs = text_of(&local.theirs, &format!("{FLAG}{GATES_FLAG}"));
        let mut gates = match &theirs {
            Some(gates) => flags::keyed([(GATES_FLAG, gates.as_str())]).ok()?,
            None => Flags::from([(CORRUPT_CHECK.into(), "true".into())]),
        };
        gates.retain(|key, _| !is_removed(key));
        gates.extend(set);
        spelt = flags::spell(&gates, minor).ok()?;
    }
    spelt.retain(|name, value| is_safe(name, value));

    let written = flags::keyed(spelt.iter().map(|(name, value)| (name.as_str(), value.as_str()))).ok()?;
    let is_displaced = |name: &&String| {
        let key = name.strip_prefix(FLAG).and_then(flags::known_key);
        key.is_some_and(|key| written.contains_key(&key) || is_removed(&key))
    };
    ours.extend(local.theirs.keys().filter(is_displaced).map(|name| (name.clone(), Vec::new())));
    ours.extend(spelt.into_iter().map(|(name, value)| (format!("{FLAG}{name}"), vec![value.into()])));
    Some(ours)
}

fn is_kubeadms(flag: &str) -> bool {
    flags::known_key(flag).is_some_and(|key| OWN_KEYS.contains(&key.as_str()))
}

/// Whether etcd of this minor takes the flag, whichever kubeadm writes the rest.
pub fn suits_any(flag: &str, minor: u32) -> bool {
    flags::is_taken(flag, minor) && !is_kubeadms(flag)
}

/// kubeadm's pod has only its own two mounts, and would not find a path elsewhere. etcd exits if it is to rotate a log
/// that is no file.
fn needs_a_mount(flag: &str, value: &str) -> bool {
    let is_path = |part: &&str| flag.ends_with("-file") || part.starts_with('/');
    let mut paths = value.split([',', '=']).filter(is_path);
    flag == "enable-log-rotation" || paths.any(|path| !path.starts_with("/etc/kubernetes/pki/etcd/"))
}

/// kubeadm can only name an image that is called `etcd`, and by its tag.
pub fn repository_and_tag(image: &str) -> Option<(&str, &str)> {
    image.split('@').next()?.rsplit_once("/etcd:")
}
