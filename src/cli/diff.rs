//! Differences between settings and between manifests, as people read them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow};
use serde::Serialize;
use serde_json::{Value, json};
use similar::TextDiff;

use crate::api::report::Report;
use crate::api::revision::Revision;
use crate::ids::NodeName;
use crate::render;
use crate::settings::config::MemberConfig;
use crate::settings::resolve::lay_over;
use crate::settings::spec::Spec;
use crate::settings::yaml;

/// Each value, by its path.
pub fn values(json: Value) -> BTreeMap<String, String> {
    let (mut found, mut rest) = (BTreeMap::new(), vec![(String::new(), json)]);
    while let Some((path, value)) = rest.pop() {
        match value {
            Value::Object(fields) => {
                rest.extend(fields.into_iter().map(|(key, value)| (format!("{path}.{key}"), value)))
            }
            Value::Array(items) => {
                rest.extend(items.into_iter().enumerate().map(|(index, item)| (format!("{path}[{index}]"), item)))
            }
            Value::String(text) => drop(found.insert(path[1..].to_owned(), text.escape_debug().to_string())),
            other => drop(found.insert(path[1..].to_owned(), other.to_string())),
        }
    }
    found
}

pub fn changes(before: &BTreeMap<String, String>, now: &BTreeMap<String, String>) -> Vec<String> {
    let paths: BTreeSet<_> =
        before.keys().chain(now.keys()).filter(|path| before.get(*path) != now.get(*path)).collect();
    let change = |path: &String| now.get(path).map_or_else(|| format!("-{path}"), |value| format!("{path}={value}"));
    paths.into_iter().map(change).collect()
}

/// The revision whose stamp the node reports, or else what it was adopted with.
pub fn running<'a>(
    node: &NodeName,
    report: &Report,
    revisions: impl Iterator<Item = &'a Revision>,
) -> Option<MemberConfig> {
    let config = |revision: &Revision| {
        let config = lay_over(&revision.spec, node, report.base.as_ref()).ok()?;
        let config = MemberConfig { restarted_at: revision.restarted_at.clone(), ..config };
        config.changed(&config.image, &report.overrides).ok()
    };
    let mut known = revisions.filter_map(config);
    known.find(|config| Some(config.stamp()) == report.stamp).or_else(|| config(&Revision::new(&Spec::default(), None)))
}

#[derive(Serialize)]
pub struct Step {
    pub node: NodeName,
    /// Unified, from the manifest that the node has.
    pub diff: String,
    /// Each hunk, and what is left of it without the node's own name, addresses and stamp.
    #[serde(skip)]
    hunks: Vec<(String, Vec<String>)>,
}

/// What a member runs now.
pub enum Present {
    Ours(Box<MemberConfig>),
    /// The mirror pod of a manifest that someone else wrote.
    Pod(Value),
    Unknown,
}

impl Step {
    pub fn new(node: NodeName, present: Present, target: &MemberConfig) -> Result<Self> {
        let (new, mut stamps) = (render::manifest(target)?, vec![target.stamp().0]);
        let (old, new) = match present {
            Present::Ours(config) => {
                stamps.push(config.stamp().0);
                (render::manifest(&config)?, new)
            }
            Present::Pod(pod) => (comparable(pod)?, comparable(yaml::parse(&new).map_err(|why| anyhow!(why))?)?),
            Present::Unknown => (String::new(), new),
        };
        let urls = ["initial-advertise-peer-urls", "advertise-client-urls"].map(|flag| target.endpoints(flag)).concat();
        let own: Vec<_> = urls.into_iter().map(|url| url.host).chain([node.0.clone()]).chain(stamps).collect();
        let diff = TextDiff::from_lines(&old, &new);
        let hunk = |text: String| {
            let changed = text.lines().filter(|line| line.starts_with(['+', '-']));
            let gist = changed
                .map(|line| own.iter().fold(line.replace('"', ""), |line, word| line.replace(word, "*")))
                .collect();
            (text, gist)
        };
        let hunks: Vec<_> = diff.unified_diff().context_radius(1).iter_hunks().map(|it| hunk(it.to_string())).collect();
        Ok(Self { node, diff: hunks.iter().map(|(text, _)| text.as_str()).collect(), hunks })
    }
}

/// A change that several members have in common is shown once.
pub fn describe(steps: &[Step]) -> String {
    let nodes_with = |gist: &Vec<String>| -> Vec<&str> {
        steps.iter().filter(|step| step.hunks.iter().any(|it| it.1 == *gist)).map(|it| it.node.0.as_str()).collect()
    };
    let mut shared: BTreeMap<(Reverse<usize>, Vec<&str>), String> = BTreeMap::new();
    let mut order = String::new();
    for (index, step) in steps.iter().enumerate() {
        let (mut own, mut shares) = (String::new(), false);
        for (hunk, gist) in &step.hunks {
            let nodes = nodes_with(gist);
            shares |= nodes.len() > 1;
            if nodes.len() == 1 {
                own += hunk;
            } else if nodes[0] == step.node.0 {
                *shared.entry((Reverse(nodes.len()), nodes)).or_default() += hunk;
            }
        }
        let more = match (own.is_empty(), shares) {
            (true, _) => String::new(),
            (false, true) => format!(", with these changes too:\n{own}"),
            (false, false) => format!("\n{own}"),
        };
        order += &format!("{}. {} restarts{more}\n", index + 1, step.node);
    }
    let section = |((_, nodes), hunks): ((_, Vec<&str>), String)| {
        let members = if nodes.len() == steps.len() { "every member".into() } else { nodes.join(", ") };
        format!("On {members}, as here on {}, with each one's own addresses and stamp:\n{hunks}\n", nodes[0])
    };
    shared.into_iter().map(section).chain([order]).collect()
}

/// A pod without what the kubelet and the API server add to it, and in one order.
fn comparable(mut pod: Value) -> Result<String> {
    let mut annotations = pod["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    annotations.retain(|key, _| !key.starts_with("kubernetes.io/config."));
    drop_defaults(&mut pod["spec"]);
    let metadata = json!({"annotations": annotations, "labels": pod["metadata"]["labels"]});
    Ok(yaml::to_string(&json!({"metadata": metadata, "spec": pod["spec"]}))?)
}

fn drop_defaults(value: &mut Value) {
    let defaults = json!({
        "dnsPolicy": "ClusterFirst", "enableServiceLinks": true, "preemptionPolicy": "PreemptLowerPriority",
        "restartPolicy": "Always", "schedulerName": "default-scheduler", "scheme": "HTTP", "successThreshold": 1,
        "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
        "tolerations": [{"effect": "NoExecute", "operator": "Exists"}], "type": "", "resources": {},
    });
    match value {
        Value::Object(fields) => {
            fields.retain(|name, field| !["nodeName", "hostPort"].contains(&name.as_str()) && defaults[name] != *field);
            for (name, field) in fields {
                if let ("volumes" | "volumeMounts", Some(items)) = (name.as_str(), field.as_array_mut()) {
                    items.sort_by_key(|item| item["name"].to_string());
                }
                drop_defaults(field);
            }
        }
        Value::Array(items) => items.iter_mut().for_each(drop_defaults),
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => {}
    }
}
