//! `status`

use anyhow::Result;

use super::cluster::{self, Access};
use super::output::{Output, or_dash, table};
use crate::api::cluster::{Ledger, Status};
use crate::kube_api;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  etcd-warden status -o json")]
pub struct Args {
    #[command(flatten)]
    output: Output,
}

pub async fn run(args: Args, access: &Access) -> Result<()> {
    let cluster = cluster::get(&access.connect().await?).await?;
    // The ledger is the operator's own, and no promise to scripts.
    let status = Status { ledger: Ledger::default(), ..kube_api::status_of(&cluster)? };
    if Some(status.observed_generation) != cluster.metadata.generation {
        eprintln!("note: the operator has not seen the latest spec yet; if that lasts, check its pods");
    }
    args.output.print(&status, describe)
}

fn describe(status: &Status) -> String {
    let rows = status.members.iter().map(|it| {
        [
            it.node.0.clone(),
            or_dash(it.id.as_ref()),
            it.role.clone(),
            it.health.clone(),
            or_dash(it.version.as_ref()),
            or_dash(it.revision),
        ]
    });
    let table = table(["NODE", "MEMBER", "ROLE", "HEALTH", "VERSION", "REVISION"], rows);
    let (current, target) = (or_dash(status.current_revision), or_dash(status.target_revision));
    let mut text = format!("{table}\nRevision: {current}, target {target}\n");
    text.extend(status.backup.last_success.iter().map(|time| format!("Last backup: {time}\n")));
    let first_end = status.members.iter().filter_map(|member| member.certificates_expire.as_ref()).min();
    text.extend(first_end.map(|time| format!("Certificates: good until {time}\n")));
    let warning = status.condition("NeedsAttention").filter(|_| status.is("NeedsAttention"));
    let state = status.condition("Progressing");
    let trouble = status
        .condition("Degraded")
        .filter(|it| status.is("Degraded") && Some(&it.message) != state.map(|state| &state.message));
    for condition in state.into_iter().chain(trouble).chain(warning) {
        text += &format!("{}: {}\n", condition.reason, condition.message);
    }
    for member in &status.members {
        text.extend(member.notes.iter().map(|note| format!("Note on {}: {note}\n", member.node)));
    }
    text
}
