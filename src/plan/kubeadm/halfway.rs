//! A cluster in which kubeadm has upgraded some members, and not the others.

use crate::api::seconds;
use crate::plan::View;
use crate::plan::cluster_state::{ClusterState, NodeState};
use crate::plan::reason::Reason;
use crate::render::MANIFEST_FILE;
use crate::settings::spec::Spec;
use crate::settings::upgrade::springboard;
use crate::settings::version::Version;

/// An upgrade goes on to the next node within this many minutes, and has reached the last within this many seconds.
const NEXT_NODE_MINUTES: u64 = 5;
const UPGRADE_LASTS: i64 = 3_600;

/// The image in the node's manifest, if kubeadm may have put it there. Only an upgrade counts, unless it is of a
/// later minor: nodes that joined at different times differ in their patch for good.
fn kubeadms_image<'a>(state: &NodeState<'a>, oldest: Version) -> Option<&'a String> {
    let held = state.report.drift.as_ref().and_then(|drift| drift.newer_image.as_ref());
    let original = state.report.original.as_ref().filter(|it| it.in_use && it.path.ends_with(MANIFEST_FILE));
    let image = held.or_else(|| original.and(state.report.base.as_ref()?.image.as_ref()))?;
    let version = Version::in_tag(image).filter(|version| *version > oldest)?;
    (version.minor > oldest.minor || original.is_some_and(|original| original.followed_at.is_some())).then_some(image)
}

/// Whether the members that are behind are on their way to a release from which they can follow this one.
pub fn is_awaited(cluster: &ClusterState<'_>, state: &NodeState<'_>) -> bool {
    let newer = state.report.drift.as_ref().and_then(|drift| Version::in_tag(drift.newer_image.as_ref()?));
    let (Some(newer), Some(target)) = (newer, state.target.and_then(|target| target.config.version())) else {
        return false;
    };
    let needed = springboard(newer.minor);
    let is_behind = |other: &NodeState<'_>| other.version().is_some_and(|version| version < needed);
    target.minor + 1 == newer.minor && target >= needed && cluster.voters().any(is_behind)
}

/// No member is restarted meanwhile, since kubeadm may be about to stop the next.
pub fn hold(view: &View, spec: &Spec, cluster: &ClusterState<'_>) -> Option<Reason> {
    between_versions(spec, cluster).or_else(|| spec.image.is_none().then(|| between_nodes(view, cluster))?)
}

fn names<'a>(nodes: impl Iterator<Item = &'a NodeState<'a>>) -> String {
    nodes.map(|state| state.node.0.as_str()).collect::<Vec<_>>().join(" and ")
}

/// An upgrade that keeps etcd's version may also end at one node for good, so this wait has an end.
fn between_nodes(view: &View, cluster: &ClusterState<'_>) -> Option<Reason> {
    let followed_at = |state: &NodeState<'_>| seconds(state.report.original.as_ref()?.followed_at.as_ref()?);
    let (at, last) = cluster.voters().filter_map(|state| Some((followed_at(state)?, state.node))).max()?;
    let behind = names(cluster.voters().filter(|state| followed_at(state) < Some(at - UPGRADE_LASTS)));
    let message =
        format!("kubeadm has just upgraded it; waiting up to {NEXT_NODE_MINUTES} minutes for it to do {behind}");
    let is_recent = view.seconds().abs_diff(at) < NEXT_NODE_MINUTES * 60;
    (is_recent && !behind.is_empty()).then(|| Reason::Rolling(last.clone(), message))
}

fn between_versions(spec: &Spec, cluster: &ClusterState<'_>) -> Option<Reason> {
    let oldest = cluster.voters().filter_map(NodeState::version).min()?;
    let moved = cluster.voters().filter_map(|state| Some((state, kubeadms_image(state, oldest)?)));
    let (first, image) = moved.max_by_key(|(state, image)| (Version::in_tag(image), std::cmp::Reverse(state.node)))?;
    let newest = Version::in_tag(image)?;
    let needed = Some(springboard(newest.minor)).filter(|needed| newest.minor > oldest.minor && oldest < *needed);
    let wanted = spec.image.as_deref().and_then(Version::in_tag);
    if wanted.is_some_and(|wanted| needed.is_none_or(|needed| wanted >= needed && wanted.minor == needed.minor)) {
        return None;
    }
    let behind = names(cluster.voters().filter(|state| state.version() < Some(newest) && state.node != first.node));
    // kubeadm goes by the pin, which follows the spec.
    let unpin = if wanted.is_some() { "take spec.image out, and " } else { "" };
    let by_spec = match needed {
        Some(needed) => format!("{needed} or a later 3.{}, and once they run that, to {image}", needed.minor),
        None => image.clone(),
    };
    let message = format!(
        "kubeadm has moved this member to etcd {newest}, and not {behind}. \
         Either {unpin}run `kubeadm upgrade node` there, or set spec.image to {by_spec}"
    );
    (!behind.is_empty()).then(|| Reason::KubeadmHalfway(first.node.clone(), message))
}
