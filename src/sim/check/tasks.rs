//! No version change begins without a snapshot, and tasks come to an end.

use std::collections::BTreeMap;

use super::{Checker, Past};
use crate::api::cluster::Status;
use crate::plan::TaskView;
use crate::sim::pod::Pod;
use crate::sim::site::Site;

impl Checker {
    pub fn snapshot_taken(&mut self) {
        self.has_snapshot = true;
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
        let is_way_back = (past.undoable.is_some() || has_failed) && earlier.any(|old| old == pod.version);
        let is_new = !self.nodes.iter().any(runs_it) && !is_way_back;
        if is_new && past.was_serving && !std::mem::take(&mut self.has_snapshot) && !self.may_skip_snapshot {
            let name = &site.machines[node].name;
            self.violated(format!("P3: the change to etcd {} began on {name} without a snapshot", pod.version));
        }
    }

    /// With nothing else to do and every member serving, a task has nothing to wait for.
    pub fn check_tasks(site: &Site, status: &Status, tasks: &BTreeMap<String, TaskView>) -> Result<(), String> {
        let is_idle =
            site.is_api_up() && status.condition("Progressing").is_some_and(|it| it.reason.name() == "Complete");
        match tasks.values().find(|task| is_idle && !task.status.phase.is_final()) {
            Some(task) => Err(format!("P8: the task {:?} never ends: {}", task.spec.action, task.status.message)),
            None => Ok(()),
        }
    }
}
