//! The keeper's metrics, which need no API.

use std::time::{Duration, Instant};

use crate::api::report::{Database, Health, Report};
use crate::api::seconds;
use crate::ids::NodeName;
use crate::serve::Sheet;
use crate::wire::messages::KEEPER_SILENT_AFTER;

#[derive(Clone, Default)]
pub struct Figures {
    pub node: NodeName,
    pub steps: u32,
    pub report: Report,
    /// The report's own is only near the truth.
    pub database: Option<Database>,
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
        sheet
    }
}
