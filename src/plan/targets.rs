//! What each node should run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::View;
use crate::api::report::Report;
use crate::api::revision::Revision;
use crate::ids::{NodeName, Stamp};
use crate::settings::config::{MemberConfig, is_unit};
use crate::settings::flags::Flags;
use crate::settings::resolve::resolve;
use crate::settings::spec::{HandoffMode, Spec};
use crate::settings::version::Version;
use crate::settings::{Invalid, addresses};

/// A function of the spec, the annotations, and each report's base, original and overrides.
#[derive(Clone, Debug)]
pub struct Targets {
    /// The revision of the spec, unless it cannot be rendered for some node.
    pub revision: Result<Revision, Invalid>,
    /// Empty when the revision is invalid.
    pub nodes: BTreeMap<NodeName, Target>,
}

#[derive(Clone, Debug)]
pub struct Target {
    /// The revision's settings, with the node's overrides from `repair` over them.
    pub config: Arc<MemberConfig>,
    pub stamp: Stamp,
    /// The overrides that change nothing any more.
    pub matched_overrides: Flags,
    /// The node is to run the manifest that it was found with, of which `config` is our reading.
    pub is_original: bool,
}

impl Targets {
    pub fn of(view: &View) -> Self {
        match resolve_all(view) {
            Ok((revision, nodes)) => Self { revision: Ok(revision), nodes },
            Err(invalid) => Self { revision: Err(invalid), nodes: BTreeMap::new() },
        }
    }

    /// The versions of etcd that the nodes are to run, as one text.
    pub fn versions(&self) -> String {
        let all: BTreeSet<_> = self.nodes.values().filter_map(|target| target.config.version()).collect();
        all.iter().map(Version::to_string).collect::<Vec<_>>().join(",")
    }
}

/// The targets of the last view that differed in what they are a function of.
#[derive(Default)]
pub struct KeptTargets(Option<(View, Targets)>);

impl KeptTargets {
    pub fn of(&mut self, view: &View) -> &Targets {
        self.0.take_if(|(old, _)| {
            (&old.spec, &old.typo, &old.steering) != (&view.spec, &view.typo, &view.steering)
                || !inputs(old).eq(inputs(view))
        });
        &self.0.get_or_insert_with(|| (view.clone(), Targets::of(view))).1
    }
}

fn inputs(view: &View) -> impl Iterator<Item = impl PartialEq + use<'_>> {
    let reports = view.members.iter().filter_map(|(node, member)| Some((node, member.report.as_ref()?)));
    reports.map(|(node, it)| (node, &it.base, &it.overrides, &it.original, it.stamp.is_some()))
}

fn resolve_all(view: &View) -> Result<(Revision, BTreeMap<NodeName, Target>), Invalid> {
    if let Some(typo) = &view.typo {
        return Err(typo.invalid.clone());
    }
    let spec = view.spec.as_ref().map_err(Clone::clone)?;
    let revision = Revision::new(spec, view.steering.restarted_at.clone());
    let mut nodes = BTreeMap::new();
    for (node, member) in &view.members {
        if let Some(report) = member.report.as_ref().filter(|report| report.base.is_some()) {
            let target = target(&revision, node, report)?;
            nodes.insert(node.clone(), interim(view, spec, node, report)?.unwrap_or(target));
        }
    }
    addresses::check_among(spec, nodes.iter().map(|(node, target)| (node, &*target.config)))?;
    Ok((revision, nodes))
}

fn target(revision: &Revision, node: &NodeName, report: &Report) -> Result<Target, Invalid> {
    let mut config = revision.config(node, report.base.as_ref())?;
    let is_matched = |(key, value): &(String, String)| config.has_flags(&Flags::from([(key.clone(), value.clone())]));
    let matched_overrides = report.overrides.clone().into_iter().filter(is_matched).collect();
    if !report.overrides.is_empty() {
        config = config.changed(&config.image, &report.overrides).map_err(|invalid| {
            let remedy = format!("`repair` set it on {node}, but {}; run `repair --forget` there", invalid.message);
            Invalid::new(format!("args.{}", invalid.field), remedy)
        })?;
    }
    Ok(Target { stamp: config.stamp(), config: config.into(), matched_overrides, is_original: false })
}

/// What a node is to run in place of the revision while it comes from the legacy layout, or goes back to it.
fn interim(view: &View, spec: &Spec, node: &NodeName, report: &Report) -> Result<Option<Target>, Invalid> {
    let Some(original) = &report.original else { return Ok(None) };
    let is_original = view.steering.restore_legacy;
    let stands_by = spec.handoff.mode == HandoffMode::WaitForLegacy
        && original.in_use
        && original.can_wait
        && report.stamp.is_none();
    if !is_original && !stands_by {
        return Ok(None);
    }
    let mut config = resolve(&Spec::default(), node, report.base.as_ref())?;
    if !is_original {
        // The switch changes nothing but who runs etcd, so the spec's image counts only if it has the same version.
        config.image =
            spec.image.clone().filter(|image| Version::in_tag(image) == config.version()).unwrap_or(config.image);
        config.awaits = Some(original.path.clone());
    } else if is_unit(&original.path) && !original.in_use {
        let why = format!("{node} was run by systemd, from {}; release it, and move it back by hand", original.path);
        return Err(Invalid::new("--restore-legacy", why));
    }
    Ok(Some(Target { stamp: config.stamp(), config: config.into(), matched_overrides: Flags::new(), is_original }))
}
