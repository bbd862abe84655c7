//! `status`

use anyhow::Result;
use comfy_table::{Table, presets};

use super::cluster::{self, Access};
use crate::api::cluster::{Ledger, Status};
use crate::kube_api;
use crate::settings::yaml;

#[derive(clap::Args)]
pub struct Args {
    /// Print the status for a program instead of as a table
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    access: Access,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Json,
    Yaml,
}

pub async fn run(args: Args) -> Result<()> {
    let cluster = cluster::get(&args.access.connect().await?).await?;
    // The ledger is the operator's own, and no promise to scripts.
    let status = Status { ledger: Ledger::default(), ..kube_api::status_of(&cluster)? };
    if Some(status.observed_generation) != cluster.metadata.generation {
        eprintln!("note: the operator has not seen the latest spec yet; if that lasts, check its pods");
    }
    super::print(&match args.output {
        Some(Format::Json) => serde_json::to_string_pretty(&status)? + "\n",
        Some(Format::Yaml) => yaml::to_string(&status)?,
        None => describe(&status),
    })
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

fn describe(status: &Status) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(["NODE", "MEMBER", "ROLE", "HEALTH", "VERSION", "REVISION"]);
    for member in &status.members {
        let (id, version) = (or_dash(member.id.as_ref()), or_dash(member.version.as_ref()));
        table.add_row([&member.node.0, &id, &member.role, &member.health, &version, &or_dash(member.revision)]);
    }
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 3)));

    let (current, target) = (or_dash(status.current_revision), or_dash(status.target_revision));
    let mut text = format!("{}\n\nRevision: {current}, target {target}\n", table.trim_fmt());
    let state = status.condition("Progressing");
    let trouble = status
        .condition("Degraded")
        .filter(|it| status.is("Degraded") && Some(&it.message) != state.map(|state| &state.message));
    for condition in state.into_iter().chain(trouble) {
        text += &format!("{}: {}\n", condition.reason, condition.message);
    }
    for member in &status.members {
        text.extend(member.notes.iter().map(|note| format!("Note on {}: {note}\n", member.node)));
    }
    text
}
