//! `history`

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use kube::ResourceExt;
use serde::Serialize;
use serde_json::json;

use super::cluster::{self, Access};
use super::diff::{changes, values};
use super::output::{Output, or_dash, table};
use crate::api::cluster::{Document, RevisionOutcome};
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
    failed: bool,
    /// It has never run on every member.
    unfinished: bool,
    cause: Option<String>,
    /// Against the last entry before it that has run on every member.
    changes: Vec<String>,
    spec: Spec,
}

pub async fn run(args: Args, access: &Access) -> Result<()> {
    let connection = &access.connect().await?;
    let status = kube_api::status_of(&cluster::get(connection).await?)?;
    let (mut entries, mut before) = (Vec::new(), BTreeMap::new());
    for (object, revision) in cluster::revisions(connection).await? {
        let now = settings(&revision);
        let known = status.history.iter().find(|it| it.number == object.revision);
        let outcome = known.map_or(RevisionOutcome::Complete, |known| known.outcome);
        entries.push(Entry {
            revision: object.revision,
            created: object.creation_timestamp().map(|time| time.0.to_string()),
            current: status.current_revision == Some(object.revision),
            target: status.target_revision == Some(object.revision),
            failed: outcome == RevisionOutcome::Failed,
            unfinished: outcome == RevisionOutcome::Unfinished,
            cause: known.and_then(|known| known.cause.clone()),
            changes: changes(&before, &now),
            spec: revision.spec,
        });
        if outcome == RevisionOutcome::Complete {
            before = now;
        }
    }
    if let Some(number) = args.revision {
        let entry = entries.into_iter().find(|entry| entry.revision == number);
        let document = Document::new(entry.with_context(|| format!("there is no revision {number}"))?.spec);
        return args.output.print(&document, |document| yaml::to_string(document).unwrap_or_default());
    }
    args.output.print(&entries, |entries| {
        let rows = entries.iter().map(|it| {
            let states = [
                (it.current, "current"),
                (it.target && !it.current, "target"),
                (it.failed, "failed"),
                (it.unfinished && !it.target, "unfinished"),
            ];
            let states: Vec<_> = states.into_iter().filter(|(holds, _)| *holds).map(|(_, word)| word).collect();
            [
                it.revision.to_string(),
                or_dash(it.created.as_ref()),
                or_dash((!states.is_empty()).then(|| states.join(", "))),
                or_dash(Some(it.changes.join(", ")).filter(|text| !text.is_empty())),
                or_dash(it.cause.as_ref().map(|cause| cause.replace(char::is_control, " "))),
            ]
        });
        table(["REVISION", "CREATED", "STATE", "CHANGES", "CHANGE-CAUSE"], rows)
    })
}

fn settings(revision: &Revision) -> BTreeMap<String, String> {
    let mut found = values(json!(revision.spec));
    found.extend(revision.restarted_at.clone().map(|time| ("restartedAt".into(), time)));
    found
}
