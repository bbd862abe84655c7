//! The keeper's metrics, which need no API.

use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use crate::api::report::{Database, Health, Report};
use crate::api::seconds;
use crate::etcd::metrics::Vitals;
use crate::ids::NodeName;
use crate::node::disk;
use crate::serve::Sheet;
use crate::settings::config::MemberConfig;
use crate::wire::messages::KEEPER_SILENT_AFTER;

/// Anyone may scrape, and must not be able to load the member that way.
const ASK_MEMBER_EVERY: Duration = Duration::from_secs(5);
/// A member that hangs must not cost the scrape, which says so.
const MEMBER_WITHIN: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub struct Figures {
    pub node: NodeName,
    pub steps: u32,
    pub report: Report,
    /// The report's own is only near the truth.
    pub database: Option<Database>,
    pub change_log_lag: Option<f64>,
    pub looked: Option<Instant>,
}

impl Figures {
    pub fn sheet(&self) -> Sheet {
        let (report, mut sheet) = (&self.report, Sheet::new(&[("node", &self.node.0)]));
        let is_fresh = self.looked.is_some_and(|looked| looked.elapsed() < Duration::from_millis(KEEPER_SILENT_AFTER));
        let serves = report.health.map(|health| f64::from(is_fresh && health == Health::Healthy));
        sheet.gauge("keeper_member_serving", "Whether the member has just served a linearizable read", serves);
        sheet.gauge("keeper_step_in_progress", "Whether a step is under way", Some(report.step.is_some().into()));
        sheet.counter("keeper_steps", "Steps that have begun on this node", self.steps.into());
        let problem = report.problem.as_ref().map(|problem| ([problem.reason.name()], 1.0));
        sheet.gauges("keeper_problem", "What keeps this node from taking any step", ["reason"], problem);
        let alarms = ["NOSPACE", "CORRUPT"].map(|alarm| ([alarm], report.alarms.iter().any(|it| it == alarm).into()));
        sheet.gauges("alarm", "Whether etcd has raised this alarm", ["alarm"], alarms);
        let ends =
            report.certificates.iter().filter_map(|it| Some(([it.file.as_str()], seconds(&it.not_after)? as f64)));
        sheet.gauges("certificate_expiry_timestamp_seconds", "When this certificate ends", ["file"], ends);
        let bytes = |part: fn(Database) -> u64| self.database.map(|database| part(database) as f64);
        sheet.gauge("database_size_bytes", "The size of the database's file", bytes(|it| it.size));
        sheet.gauge("database_used_bytes", "How much of that is in use", bytes(|it| it.used));
        sheet.gauge("database_quota_bytes", "The size at which etcd raises NOSPACE", bytes(|it| it.quota));
        sheet.gauge("change_log_lag_seconds", "The age of the oldest change that is not stored", self.change_log_lag);
        sheet
    }
}

/// What is read only when someone scrapes.
#[derive(Default)]
pub struct Gauges(Mutex<Option<(Instant, Option<Vitals>)>>);

impl Gauges {
    pub async fn add_to(&self, sheet: &mut Sheet, config: &MemberConfig) {
        let free = config.host_path_of("data-dir").and_then(|folder| disk::free_bytes(folder.as_ref()).ok());
        sheet.gauge("disk_free_bytes", "The free space on the disk of etcd's data", free.map(|bytes| bytes as f64));
        let mut last = self.0.lock().await;
        if last.as_ref().is_none_or(|(at, _)| at.elapsed() >= ASK_MEMBER_EVERY) {
            let asked = tokio::time::timeout(MEMBER_WITHIN, Vitals::of(config)).await;
            *last = Some((Instant::now(), asked.ok().flatten()));
        }
        let Some((_, Some(vitals))) = &*last else { return };
        sheet.histogram("wal_fsync_duration_seconds", "How long the member takes to sync its log", &vitals.fsync);
        sheet.histogram("backend_commit_duration_seconds", "How long it takes to commit its database", &vitals.commit);
        sheet.counter("leader_changes", "The changes of leader that it has seen", vitals.leader_changes);
    }
}
