//! `status`

use anyhow::Result;
use indicatif::HumanBytes;

use super::cluster::{self, Access};
use super::evidence::Evidence;
use super::output::{Output, or_dash, table};
use crate::api::cluster::{LastDrill, Ledger, MemberStatus, Status, UNKNOWN};
use crate::code::Notice;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  etcd-warden status -o json")]
pub struct Args {
    #[command(flatten)]
    output: Output,
}

pub async fn run(args: Args, access: &Access) -> Result<()> {
    let connection = &access.connect().await?;
    // In this order, so that the status is no older than what vouches for it.
    let (evidence, cluster) = (Evidence::gather(connection).await?, cluster::get(connection).await?);
    // The ledger is the operator's own, and no promise to scripts.
    let status = Status { ledger: Ledger::default(), ..evidence.status_of(&cluster)? };
    if Some(status.observed_generation) != cluster.metadata.generation {
        let remedy = if evidence.is_fresh() { "" } else { "; check its pods" };
        eprintln!("note: the operator has not seen the latest spec yet{remedy}");
    }
    args.output.print(&status, |status| describe(status, &evidence))
}

pub fn members(status: &Status, evidence: &Evidence) -> String {
    let row = |it: &MemberStatus| {
        let database = it.database.map(|it| match it.quota {
            u64::MAX => HumanBytes(it.size).to_string(),
            quota => format!("{} of {} ({}%)", HumanBytes(it.size), HumanBytes(quota), it.size * 100 / quota.max(1)),
        });
        [
            it.node.0.clone(),
            or_dash(it.id.as_ref()),
            it.role.clone(),
            it.silent
                .as_ref()
                .map_or(it.health.clone(), |silence| format!("{} ({})", it.health, evidence.describe(silence))),
            or_dash(it.version.as_ref()),
            or_dash(it.revision),
            or_dash(database),
        ]
    };
    table(["NODE", "MEMBER", "ROLE", "HEALTH", "VERSION", "REVISION", "DATABASE"], status.members.iter().map(row))
}

fn is_known(status: &Status, evidence: &Evidence) -> bool {
    evidence.is_fresh() && status.members.iter().all(|member| member.silent.is_none())
}

fn backups(status: &Status, evidence: &Evidence) -> String {
    let backup = &status.backup;
    let last = backup.last_success.as_ref().map(|time| {
        let place = backup.last_place.as_ref().map(|place| format!(", on {place}")).unwrap_or_default();
        let seen = backup.in_bucket.as_ref().filter(|it| Some(&it.place) == backup.last_place.as_ref());
        let seen =
            seen.and_then(|it| it.seen_at.as_ref()).map(|time| format!(", last seen there {} ago", evidence.age(time)));
        format!("{time} ({} ago){place}{}", evidence.age(time), seen.unwrap_or_default())
    });

    let last = last.unwrap_or_else(|| if is_known(status, evidence) { "none" } else { UNKNOWN }.into());
    let schedule = backup.settings.as_ref().and_then(|settings| settings.schedule.as_deref());
    let schedule = schedule.or(backup.change_log.as_ref().map(|_| "@daily, for the change log"));
    let schedule = schedule.unwrap_or("none, so nothing is backed up by itself; set spec.backup.schedule");
    let drill = backup.drill.last.as_ref().map(|LastDrill { backup, record }| {
        let verdict = if record.has_passed() { record.describe(backup) } else { format!("{backup} FAILED") };
        format!("{} ({} ago), {verdict}", record.at, evidence.age(&record.at))
    });
    let drill =
        drill.unwrap_or_else(|| "none, so no backup is known to restore; run `etcd-warden backup drill`".into());
    let gaps = backup.gaps.iter().filter(|_| is_known(status, evidence));
    let gaps: String = gaps.map(|gap| format!("If every machine is lost: {}\n", gap.message)).collect();
    let log = backup.change_log.as_ref().map(|log| match log.writers.join(", ") {
        _ if !evidence.is_fresh() => UNKNOWN.into(),
        writers if writers.is_empty() => "not up to date".into(),
        writers if log.restorable => format!("up to date, written by {writers}"),
        writers => format!("written by {writers}, and waiting for a backup to go on from"),
    });
    let log = log.map(|log: String| format!("Change log: {log}\n")).unwrap_or_default();
    format!("Last backup: {last}\nBackup schedule: {schedule}\n{log}Last drill: {drill}\n{gaps}")
}

fn describe(status: &Status, evidence: &Evidence) -> String {
    let (current, target) = (or_dash(status.current_revision), or_dash(status.target_revision));
    let mut text = format!("{}\nRevision: {current}, target {target}\n", members(status, evidence));
    text += &backups(status, evidence);
    let first_end = status.members.iter().filter_map(|it| it.certificates_expire.as_ref()).min();
    text.extend(
        first_end.filter(|_| is_known(status, evidence)).map(|time| format!("Certificates: good until {time}\n")),
    );
    text.extend(status.window.as_ref().filter(|_| evidence.is_fresh()).map(|window| match window.open {
        true => format!("Window: open until {}\n", window.closes_at),
        false => format!("Window: opens at {}\n", window.opens_at),
    }));
    let shown = status.conditions.iter().filter(|it| {
        it.kind == "Progressing" || ["Degraded", "NeedsAttention"].contains(&it.kind.as_str()) && status.is(&it.kind)
    });
    let mut said = Vec::new();
    for notice in shown.map(|it| Notice::new(it.reason.clone(), &it.message)).chain(status.warnings.iter().cloned()) {
        if !said.contains(&notice.message) {
            text += &format!("{}: {}\n", notice.reason, notice.message);
            said.push(notice.message);
        }
    }
    for member in status.members.iter().filter(|_| evidence.is_fresh()) {
        text.extend(member.notes.iter().map(|note| format!("Note on {}: {note}\n", member.node)));
    }
    text
}
