//! No version change begins without a snapshot, tasks come to an end, and backups go on: P13.

use std::collections::BTreeMap;

use super::{Checker, Past};
use crate::api::cluster::Status;
use crate::api::task::{EtcdTaskSpec, Job, Origin, TaskStatus};
use crate::ids::Millis;

use crate::settings::spec::Spec;
use crate::settings::upkeep::Backup;
use crate::sim::clock::SECOND;
use crate::sim::pod::Pod;
use crate::sim::site::Site;

/// The promise: a scheduled backup is no later than this, which allows for two nodes on which the work hangs.
const BACKUP_WITHIN: Millis = 480 * SECOND;

#[derive(Default)]
pub struct Backups {
    /// Of the last spec that had no mistake, if it has a schedule.
    settings: Option<Backup>,
    /// The later of the last backup and the last change of those.
    since: Millis,
    /// For each node that could give and store one, since when.
    able: BTreeMap<usize, Millis>,
}

impl Backups {
    pub fn follow(&mut self, spec: &Spec, now: Millis) {
        let settings = Some(&spec.backup).filter(|backup| backup.schedule.is_some() && spec.is_managed());
        if self.settings.as_ref() != settings {
            (self.settings, self.since) = (settings.cloned(), now);
        }
    }
}

impl Checker {
    pub fn has_schedule(&self) -> bool {
        self.backups.settings.is_some()
    }

    pub fn check_backups(&mut self, site: &Site, able: &[bool]) {
        let backups = &mut self.backups;
        backups.able.retain(|node, _| able[*node]);
        for node in site.nodes().filter(|node| able[*node]) {
            backups.able.entry(node).or_insert(self.now);
        }
        let Some((node, since)) = backups.able.iter().min_by_key(|(_, since)| **since) else { return };
        let since = Some(backups.since.max(*since)).filter(|since| self.now > since + BACKUP_WITHIN);
        let due = since.and_then(|since| backups.settings.as_ref()?.first_due_after((since / SECOND).cast_signed()));
        if due.is_some_and(|due| self.now > due.unsigned_abs() * SECOND + BACKUP_WITHIN) {
            let name = &site.machines[*node].name;
            self.violated(format!(
                "P13: a backup is {} s overdue, though {name} could have taken it",
                BACKUP_WITHIN / SECOND
            ));
        }
    }

    pub fn snapshot_taken(&mut self) {
        (self.has_snapshot, self.backups.since) = (true, self.now);
        self.asked.has_snapshot |= self.asked.downgrade;
    }

    /// A fix needs none, nor does the way back, nor a member that follows another.
    pub(super) fn check_snapshot(&mut self, site: &Site, node: usize, pod: &Pod) {
        let past = &self.nodes[node];
        // A change has begun even if kubeadm has since overwritten the manifest that began it.
        let runs_it = |past: &Past| {
            let last_of_ours = past.pods.iter().rfind(|pod| pod.stamp.is_some()).filter(|_| !past.is_ours);
            past.pods.last().into_iter().chain(last_of_ours).any(|last| last.version == pod.version)
        };
        let mut earlier = past.pods.iter().rev().nth(1).map(|old| old.version).into_iter().chain(past.left_behind);
        let has_failed = past.pods.last().is_some_and(|last| self.has_failed(node, last));
        let is_way_back = past.undoable.is_some() && earlier.any(|old| old == pod.version)
            || has_failed && past.pods.iter().any(|old| old.version == pod.version);
        // A step begins when its member is disturbed, which may be some time before the install.
        let had_begun = past.versions_before.contains(&pod.version) && site.machines[node].manifest.is_none();
        let is_new = !self.nodes.iter().any(runs_it) && !had_begun && !is_way_back;
        if is_new && past.was_serving && !std::mem::take(&mut self.has_snapshot) && !self.may_skip_snapshot {
            let name = &site.machines[node].name;
            self.violated(format!("P3: the change to etcd {} began on {name} without a snapshot", pod.version));
        }
    }

    /// With nothing else to do and every member serving, a task has nothing to wait for.
    pub fn check_tasks<'a>(
        &self,
        site: &Site,
        status: &Status,
        mut tasks: impl Iterator<Item = (&'a EtcdTaskSpec, &'a TaskStatus)>,
    ) -> Result<(), String> {
        let is_idle =
            site.is_api_up() && status.condition("Progressing").is_some_and(|it| it.reason.name() == "Complete");
        let is_closed = status
            .window
            .as_ref()
            .is_some_and(|window| crate::api::seconds(&window.opens_at) > Some((self.now / SECOND).cast_signed()));
        // A schedule has no end, and P13 holds its tasks to their time.
        let is_open = |(spec, status): &(&EtcdTaskSpec, &TaskStatus)| {
            let has_window =
                matches!(spec.action, Job::Defragment | Job::RenewCa) && spec.origin == Origin::Upkeep && is_closed;
            let is_scheduled = spec.origin == Origin::Schedule || spec.action == Job::Drill;
            !status.phase.is_final() && !has_window && (!is_scheduled || !self.has_schedule())
        };
        match tasks.find(is_open).filter(|_| is_idle) {
            Some((spec, status)) => Err(format!("P8: the task {:?} never ends: {}", spec.action, status.message)),
            None => Ok(()),
        }
    }
}
