//! `usage`

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use indicatif::{HumanBytes, HumanDuration};

use super::cluster::Access;
use super::in_keeper::{self, Work};
use super::on_node::adopted;
use super::output::{Output, table};
use crate::api::report::Health;
use crate::backup::blocking;
use crate::usage::tally::{Row, Usage};

/// The largest by bytes are shown, and so are those that write the most.
const BUSIEST: usize = 3;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  etcd-warden usage\n  etcd-warden usage --for 1m --top 20")]
pub struct Args {
    /// For how long to count writes
    #[arg(long = "for", value_name = "TIME", default_value = "10s", value_parser = super::drill::limit)]
    time: Duration,
    /// How many of the largest to show in each table. -o gives all
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
    #[command(flatten)]
    output: Output,
}

pub async fn run(args: Args, access: &Access) -> Result<()> {
    eprintln!("counting writes for {}, and then reading every key", HumanDuration(args.time));
    let usage = match adopted().ok().filter(|_| !access.is_given()) {
        Some((_, member)) => crate::usage::measure(&member, args.time).await?,
        None => through_a_keeper(args.time, access).await?,
    };
    args.output.print(&usage, |usage| describe(usage, args.top))
}

/// A task would need a write, which a full database refuses.
async fn through_a_keeper(time: Duration, access: &Access) -> Result<Usage> {
    let connection = &access.connect().await?;
    let mut reports = in_keeper::heard_reports(connection).await?;
    reports.retain(|(_, report)| report.health == Some(Health::Healthy));
    let first = reports.iter().min_by_key(|(_, report)| report.own_view().is_some_and(|own| own.leader));
    let (node, _) = first.context("no node is known to serve; run this on one")?;
    let sent = in_keeper::run(connection, node, &Work::Usage { seconds: time.as_secs() }).await?;
    let answer: Result<Usage, String> = blocking(move || Ok(serde_json::from_reader(std::io::BufReader::new(sent))?))
        .await
        .with_context(|| format!("{node} has not answered; run this there"))?;
    answer.map_err(|why| anyhow!("{node}: {why}"))
}

fn rows(title: &str, rows: &[Row], top: usize) -> String {
    let mut busiest: Vec<_> = rows.iter().filter(|row| row.bytes_per_second > 0.0).collect();
    busiest.sort_by(|a, b| b.bytes_per_second.total_cmp(&a.bytes_per_second));
    busiest.truncate(BUSIEST);
    let shown = rows.iter().enumerate().filter(|(index, row)| *index < top || busiest.contains(row));
    let cells = shown.map(|(_, it)| {
        let rates = [format!("{:.1}", it.writes_per_second), HumanBytes(it.bytes_per_second as u64).to_string()];
        let [writes, written] = rates;
        [it.name.escape_debug().to_string(), HumanBytes(it.bytes).to_string(), it.objects.to_string(), writes, written]
    });
    table([title, "BYTES", "OBJECTS", "WRITES/S", "WRITTEN/S"], cells)
}

fn describe(usage: &Usage, top: usize) -> String {
    let Usage { member, database, live, growth, .. } = usage;
    let [size, free, live_bytes, history] =
        [database.size, database.size.saturating_sub(database.used), live.bytes, usage.history_bytes].map(HumanBytes);
    let quota = if database.quota == u64::MAX { "none".into() } else { HumanBytes(database.quota).to_string() };
    let over = HumanDuration(Duration::from_secs_f64(growth.measured_over_seconds));
    let outlook = match (growth.bytes_per_day > 0.0).then_some(HumanBytes(growth.bytes_per_day as u64)) {
        Some(rate) => {
            let left = growth.days_left.map(|days| format!(", so the quota is reached in {days:.1} days"));
            format!("{rate} a day over {over}{}", left.unwrap_or_default())
        }
        None => format!("none over {over}, so the quota is not in sight"),
    };
    let tables = [("RESOURCE", &usage.resources), ("NAMESPACE", &usage.namespaces), ("FIELD MANAGER", &usage.managers)];
    format!(
        "{}\nDatabase of {member}: {size}, with a quota of {quota}\nLive data: {live_bytes} in {} objects\n\
         History and overhead: {history}\nFree in the file: {free}\nWrites: {:.1} a second, of {} in all\nGrowth: {outlook}\n",
        tables.map(|(title, all)| rows(title, all, top)).join("\n"),
        live.objects,
        live.writes_per_second,
        HumanBytes(live.bytes_per_second as u64),
    )
}
