//! What each node should run.

use std::collections::BTreeMap;

use super::View;
use crate::api::report::Report;
use crate::api::revision::Revision;
use crate::ids::{NodeName, Stamp};
use crate::settings::config::MemberConfig;
use crate::settings::flags::Flags;
use crate::settings::{Invalid, nearest};

/// A function of the spec, the restart annotation, the nodes' names, and each report's base and overrides.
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
    pub config: MemberConfig,
    pub stamp: Stamp,
    /// The overrides that change nothing any more.
    pub matched_overrides: Flags,
}

impl Targets {
    pub fn of(view: &View) -> Self {
        match resolve_all(view) {
            Ok((revision, nodes)) => Self { revision: Ok(revision), nodes },
            Err(invalid) => Self { revision: Err(invalid), nodes: BTreeMap::new() },
        }
    }
}

fn resolve_all(view: &View) -> Result<(Revision, BTreeMap<NodeName, Target>), Invalid> {
    let spec = view.spec.as_ref().map_err(Clone::clone)?;
    // An entry for a node that is away or has left is harmless; one that is a letter off is a mistake.
    let is_known = |node: &NodeName| view.nodes.contains_key(node) || view.members.contains_key(node);
    for entry in spec.nodes.iter().filter(|entry| !is_known(&entry.name)) {
        let unlisted = view.nodes.keys().filter(|node| spec.node(node).is_none()).map(|node| node.0.as_str());
        if let Some(meant) = nearest(&entry.name.0, unlisted) {
            let message = format!("no control-plane node has this name; did you mean {meant}? If not, take it out");
            return Err(Invalid::new(format!("spec.nodes[{}].name", entry.name), message));
        }
    }
    let revision = Revision::new(spec, view.restarted_at.clone());
    let mut nodes = BTreeMap::new();
    for (node, member) in &view.members {
        if let Some(report) = member.report.as_ref().filter(|report| report.base.is_some()) {
            nodes.insert(node.clone(), target(&revision, node, report)?);
        }
    }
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
    Ok(Target { stamp: config.stamp(), config, matched_overrides })
}
