//! `history`

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use kube::ResourceExt;
use serde::Serialize;
use serde_json::{Value, json};

use super::cluster::{self, Access};
use super::output::{Output, or_dash, table};
use crate::api::cluster::Document;
use crate::api::revision::Revision;
use crate::kube_api;
use crate::settings::spec::Spec;
use crate::settings::yaml;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  etcd-warden history\n  etcd-warden history --revision 3")]
pub struct Args {
    /// Print the settings of this revision
    #[arg(long, value_name = "NUMBER")]
    revision: Option<i64>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Entry {
    revision: i64,
    created: Option<String>,
    current: bool,
    target: bool,
    /// Against the entry before it.
    changes: Vec<String>,
    spec: Spec,
}

pub async fn run(args: Args, access: &Access) -> Result<()> {
    let connection = &access.connect().await?;
    let status = kube_api::status_of(&cluster::get(connection).await?)?;
    let (mut entries, mut before) = (Vec::new(), BTreeMap::new());
    for (object, revision) in cluster::revisions(connection).await? {
        let now = settings(&revision);
        entries.push(Entry {
            revision: object.revision,
            created: object.creation_timestamp().map(|time| time.0.to_string()),
            current: status.current_revision == Some(object.revision),
            target: status.target_revision == Some(object.revision),
            changes: changes(&before, &now),
            spec: revision.spec,
        });
        before = now;
    }
    if let Some(number) = args.revision {
        let entry = entries.into_iter().find(|entry| entry.revision == number);
        let document = Document::new(entry.with_context(|| format!("there is no revision {number}"))?.spec);
        return args.output.print(&document, |document| yaml::to_string(document).unwrap_or_default());
    }
    args.output.print(&entries, |entries| {
        let rows = entries.iter().map(|it| {
            let state = [(it.current, "current"), (it.target, "target")].into_iter().find(|(holds, _)| *holds);
            [
                it.revision.to_string(),
                or_dash(it.created.as_ref()),
                or_dash(state.map(|(_, word)| word)),
                it.changes.join(", "),
            ]
        });
        table(["REVISION", "CREATED", "STATE", "CHANGES"], rows)
    })
}

/// Each value, by its path.
fn settings(revision: &Revision) -> BTreeMap<String, String> {
    let (mut found, mut rest) = (BTreeMap::new(), vec![(String::new(), json!(revision.spec))]);
    found.extend(revision.restarted_at.clone().map(|time| ("restartedAt".into(), time)));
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

fn changes(before: &BTreeMap<String, String>, now: &BTreeMap<String, String>) -> Vec<String> {
    let paths: BTreeSet<_> =
        before.keys().chain(now.keys()).filter(|path| before.get(*path) != now.get(*path)).collect();
    paths
        .into_iter()
        .map(|path| now.get(path).map_or_else(|| format!("-{path}"), |value| format!("{path}={value}")))
        .collect()
}
