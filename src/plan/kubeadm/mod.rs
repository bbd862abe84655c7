//! Life beside kubeadm.

mod config;
pub(super) mod halfway;
mod wishes;

#[cfg(test)]
mod tests;

pub use self::config::{KEY, KubeadmConfig, NAME};
use self::config::{Local, REPOSITORY, Settings, TAG, text_of};
use super::View;
use super::cluster_state::{ClusterState, NodeState};
use crate::api::cluster::Status;
use crate::api::member::Following;
use crate::code::{Code, Notice};
use crate::ids::{NodeName, is_default};
use crate::settings::flags;
use crate::settings::spec::Spec;
use crate::settings::version::Version;

/// The first Kubernetes whose kubeadm writes the flags of 3.6 whatever the tag.
const ONLY_3_6_FROM: u32 = 36;

/// Cluster API writes `etcd.local` itself, in each of its rollouts.
fn outside_cluster_api(view: &View) -> Option<&KubeadmConfig> {
    view.kubeadm.as_ref().filter(|_| view.nodes.values().all(|node| !node.has_machine))
}

fn writable(view: &View) -> Option<(&KubeadmConfig, &Spec)> {
    let spec = view.spec.as_ref().ok().filter(|spec| spec.kubeadm.sync_config && view.typo.is_none())?;
    outside_cluster_api(view).zip(Some(spec))
}

/// The next change to `kubeadm-config`. Only what every member runs is handed on to nodes that join, but what the spec
/// has dropped goes at once: a pin could otherwise outlast a rollout that only kubeadm can finish.
pub(super) fn next(view: &View, cluster: &ClusterState<'_>, status: &Status) -> Option<KubeadmConfig> {
    let (config, spec) = writable(view)?;
    if !spec.is_managed() || cluster.voters().all(NodeState::is_updated) {
        return after_rollout(view, cluster, status.target_revision);
    }
    let (mut local, minor) = (config.local()?, cluster.voters().filter_map(NodeState::version).min()?.minor);
    // A revision that fails in its probation has been written already.
    if let Some(earlier) = local.undo(status.ledger.failed_revision) {
        return local.with(&taken_back(&local, earlier, minor));
    }
    let wishes = wishes::of(&local, spec, minor).filter(|_| cluster.invalid.is_none())?;
    let mut ours = local.ours.clone();
    ours.retain(|name, _| wishes.contains_key(name) || !name.starts_with(config::FLAG) && wishes.contains_key(TAG));
    local.with(&ours).filter(|_| ours != local.ours)
}

/// Our settings from before a failed revision. Members do not go back from a new minor, so neither does the image.
fn taken_back(local: &Local, mut earlier: Settings, minor: u32) -> Settings {
    if joins_on(local, &earlier).is_some_and(|joins_on| joins_on < minor) {
        earlier.retain(|name, _| name.strip_prefix(config::FLAG).is_some_and(|flag| wishes::suits_any(flag, minor)));
        earlier.extend([TAG, REPOSITORY].iter().filter_map(|it| Some((it.to_string(), local.ours.get(*it)?.clone()))));
    }
    earlier
}

/// `kubeadm-config` once every member runs its target, if it differs.
pub(super) fn after_rollout(view: &View, cluster: &ClusterState<'_>, revision: Option<i64>) -> Option<KubeadmConfig> {
    let (config, spec) = writable(view)?;
    if !spec.is_managed() {
        return config.given_back();
    }
    let minors = cluster.voters().filter_map(|state| Some(state.target?.config.version()?.minor));
    let minor = minors.min().filter(|_| !view.steering.restore_legacy)?;
    synced(config, spec, minor, revision)
}

fn synced(config: &KubeadmConfig, spec: &Spec, minor: u32, revision: Option<i64>) -> Option<KubeadmConfig> {
    let mut local = config.local()?;
    let mut ours = wishes::of(&local, spec, minor)?;
    // The first release wrote the spec's image, if there was one.
    if local.earlier_pin().is_some() && local.earlier_pin() == text_of(&ours, TAG).as_deref() {
        local.unpin();
        ours = wishes::of(&local, spec, minor)?;
    }
    local.with(&ours)?;
    local.allow_undo(revision);
    local.with(&ours)
}

/// What a node is told, while the spec leaves its image to kubeadm. A base in its entry names one too.
pub(super) fn following(view: &View, spec: &Spec, node: &NodeName) -> Option<Following> {
    let ours = view.kubeadm.as_ref().and_then(KubeadmConfig::local).map(|local| local.ours).unwrap_or_default();
    let lent = ours.keys().filter_map(|name| flags::known_key(name.strip_prefix(config::FLAG)?));
    let is_gate = |key: &String| key != flags::GATES_FLAG && flags::is_covered_by(key, flags::GATES_FLAG);
    let gates = flags::keyed_text(&spec.args).unwrap_or_default().into_keys().filter(is_gate);
    let has_base = spec.node(node).is_some_and(|entry| !is_default(&entry.base));
    (spec.image.is_none() && !has_base).then(|| Following { spec_flags: lent.chain(gates).collect() })
}

/// The minor of etcd that the kubeadm of a minor of Kubernetes installs, as far as that is known.
fn stock_minor(kubernetes: u32) -> Option<u32> {
    match kubernetes {
        ..=33 => Some(5),
        34..=36 => Some(6),
        _ => None,
    }
}

/// The minor that a joining node would start, with these settings of ours.
fn joins_on(local: &Local, ours: &Settings) -> Option<u32> {
    match text_of(&config::laid_over(&local.theirs, ours), TAG) {
        Some(tag) => tag.parse::<Version>().ok().map(|pinned| pinned.minor),
        None => local.kubernetes_minor().and_then(stock_minor),
    }
}

/// A pin that the user may not know of, or a choice of kubeadm's that cannot join members that run `minor`.
pub fn pin_warning(config: &KubeadmConfig, minor: Option<u32>) -> Option<Notice> {
    notice(&config.local()?, minor, false)
}

fn notice(local: &Local, minor: Option<u32>, is_pin_to_be_replaced: bool) -> Option<Notice> {
    let message = outgrown(local, minor).or_else(|| mismatch(local, minor).filter(|_| !is_pin_to_be_replaced))?;
    Some(Notice::new(Code::KubeadmVersion, message))
}

fn outgrown(local: &Local, minor: Option<u32>) -> Option<String> {
    let is_old = joins_on(local, &local.ours)? < 6 && minor? < 6;
    (is_old && local.kubernetes_minor()? >= ONLY_3_6_FROM).then(|| {
        format!(
            "from Kubernetes 1.{ONLY_3_6_FROM} kubeadm writes flags that only etcd 3.6 takes, so it can neither join nor \
             upgrade a node on the pinned release; first upgrade etcd to 3.6 with spec.image"
        )
    })
}

fn mismatch(local: &Local, minor: Option<u32>) -> Option<String> {
    if local.is_pinned_by_us() {
        return None;
    }
    let (joins_on, tag) = (joins_on(local, &local.ours), text_of(&local.theirs, TAG));
    let message = match (joins_on.zip(minor).filter(|(joins_on, minor)| joins_on < minor), tag) {
        (Some((_, minor)), Some(tag)) => {
            format!(
                "kubeadm-config pins etcd to {tag}, which cannot join members on 3.{minor}; run `etcd-warden unpin`"
            )
        }
        (Some((joins_on, minor)), None) => format!(
            "kubeadm would start etcd 3.{joins_on}, which cannot join members on 3.{minor}; before a node joins, \
             upgrade Kubernetes, or put the members' tag in etcd.local.imageTag of kubeadm-config"
        ),
        (None, _) => format!(
            "kubeadm-config pins etcd to {}, so kubeadm never upgrades it, and an earlier etcd-warden may have written \
             that. Run `etcd-warden unpin`, or `etcd-warden unpin --keep` if the pin is yours",
            local.earlier_pin()?
        ),
    };
    Some(message)
}

pub(super) fn warning(view: &View, cluster: &ClusterState<'_>) -> Option<Notice> {
    let local = outside_cluster_api(view)?.local()?;
    let image = writable(view).filter(|(_, spec)| spec.is_managed()).and_then(|(_, spec)| spec.image.as_deref());
    let minor = cluster.voters().filter_map(NodeState::version).min().map(|version| version.minor);
    notice(&local, minor, image.and_then(wishes::repository_and_tag).is_some())
}
