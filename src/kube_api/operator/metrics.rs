//! The operator's metrics. Every replica gives the cluster's figures, from the status, for as long as that is fresh.

use k8s_openapi::jiff::Timestamp;

use crate::api::cluster::{DrillStatus, Status};
use crate::api::freshness::is_fresh;
use crate::api::seconds;
use crate::serve::Sheet;
use crate::settings::upkeep::Backup;

#[derive(Default)]
pub struct Figures {
    pub leads: bool,
    pub write_failures: u64,
    /// `None` while there is no EtcdCluster.
    pub cluster: Option<(Status, Backup)>,
    /// When that status was last known to be true, in Unix seconds.
    pub checked: i64,
}

impl Figures {
    pub fn sheet(&self) -> Sheet {
        let mut sheet = Sheet::new(&[]);
        sheet.gauge("operator_leader", "Whether this replica holds the Lease", Some(self.leads.into()));
        sheet.counter("operator_write_failures", "Writes that the API refused or did not answer", self.write_failures);
        let Some((status, backup)) = &self.cluster else { return sheet };
        let now = Timestamp::now().as_second();
        let age = (now - self.checked).max(0);
        // A stale status must not keep backups from falling overdue.
        let next_due = status.backup.last_success.as_deref().and_then(|last| backup.first_due_after(seconds(last)?));
        let status =
            if is_fresh(self.checked, now) { status.clone() } else { status.clone().unconfirmed(self.checked, None) };
        sheet.gauge("status_age_seconds", "The time since the status was last known to be true", Some(age as f64));
        let silences: Vec<_> = (status.members.iter())
            .filter_map(|it| {
                it.silent.as_ref().map(|silence| (&it.node.0, silence.part.to_string(), seconds(&silence.since)))
            })
            .collect();
        sheet.gauges(
            "member_silent_seconds",
            "For how long nothing has been heard of the member",
            ["node", "part"],
            silences.iter().filter_map(|(node, part, since)| {
                Some(([node.as_str(), part.as_str()], (now - (*since)?).max(0) as f64))
            }),
        );
        let conditions =
            status.conditions.iter().map(|it| ([it.kind.as_str(), it.reason.name()], (it.status == "True").into()));
        sheet.gauges(
            "cluster_condition",
            "Whether this condition of the EtcdCluster holds",
            ["type", "reason"],
            conditions,
        );
        let part = |share: &str, index: usize| share.split('/').nth(index)?.parse::<f64>().ok();
        let counts = [
            ("voting", part(&status.healthy, 1)),
            ("healthy", part(&status.healthy, 0)),
            ("updated", part(&status.updated, 0)),
        ];
        sheet.gauges(
            "members",
            "How many members are in this state",
            ["state"],
            counts.into_iter().filter_map(|(state, count)| Some(([state], count?))),
        );
        let revisions = [("current", status.current_revision), ("target", status.target_revision)].into_iter();
        sheet.gauges(
            "revision",
            "The revision's number",
            ["kind"],
            revisions.filter_map(|(kind, number)| Some(([kind], number? as f64))),
        );
        let members =
            status.members.iter().map(|member| ([member.node.0.as_str()], (member.health == "Healthy").into()));
        sheet.gauges("member_healthy", "Whether the member is known to be healthy", ["node"], members);

        let last = status.backup.last_success.as_deref().and_then(seconds);
        sheet.gauge(
            "backup_last_success_timestamp_seconds",
            "When the newest backup that exists was taken",
            last.map(|time| time as f64),
        );
        sheet.gauge("backup_failing", "Whether the latest backup failed", Some(status.backup.failure.is_some().into()));
        let owed =
            || backup.schedule.as_ref().map(|_| status.backup.due_since.as_deref().and_then(seconds).unwrap_or(now));
        let due = next_due.or_else(owed);
        sheet.gauge(
            "backup_overdue_seconds",
            "For how long a scheduled backup has been due",
            due.map(|due| (now - due).max(0) as f64),
        );
        let restorable =
            status.backup.change_log.as_ref().map(|log| f64::from(log.restorable && is_fresh(self.checked, now)));
        sheet.gauge("change_log_restorable", "Whether a backup and the change log lead to the present", restorable);
        drills(&mut sheet, &status.backup.drill, now);
        sheet
    }
}

fn drills(sheet: &mut Sheet, drill: &DrillStatus, now: i64) {
    let last = drill.last.as_ref().map(|last| &last.record);
    let time = |time: &Option<String>| time.as_deref().and_then(seconds);
    sheet.gauge("drill_failing", "Whether the last drill failed", Some(last.is_some_and(|it| !it.has_passed()).into()));
    sheet.gauge("drill_duration_seconds", "How long the last drill took", last.map(|it| it.seconds as f64));
    sheet.gauge("drill_objects", "How many objects the last drill listed", last.map(|it| it.objects as f64));
    let passed = time(&drill.last_passed).map(|time| time as f64);
    sheet.gauge("drill_last_success_timestamp_seconds", "When a drill last passed", passed);
    let overdue = time(&drill.due_since).map_or(0, |due| (now - due).max(0));
    sheet.gauge("drill_overdue_seconds", "For how long the daily drill has been due", Some(overdue as f64));
}
