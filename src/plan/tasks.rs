//! Takes each EtcdTask from Pending to its end: as an errand on any healthy node, or as orders to the nodes it names.

use super::needs::Need;
use super::reason::Reason;
use super::roll_call::{RollCall, Seat};
use super::{Action, TaskView, View};
use crate::api::cluster::Ledger;
use crate::api::member::{Errand, Verb};
use crate::api::report::{Health, MemberView};
use crate::api::task::{Job, Origin, Outcome, Phase, TaskStatus};
use crate::ids::NodeName;
use crate::settings::upkeep::{Backup, BeforeUpgrade};

/// Finished tasks are kept for people to read.
const KEEP_FINISHED: usize = 20;

pub struct Tasks<'a, 'l> {
    pub view: &'a View,
    pub roll: &'a RollCall<'a>,
    pub ledger: &'l Ledger,
}

/// Whether a task came out of a backup, or may have.
pub fn is_restored(task: &TaskView, ledger: &Ledger) -> bool {
    ledger.restored_at.as_ref().is_some_and(|time| task.created <= *time)
}

impl<'a> Tasks<'a, '_> {
    /// The tasks that are to be worked on, oldest first.
    pub fn open(&self) -> Vec<&'a TaskView> {
        let is_managed = self.view.is_managed();
        let is_open = |task: &&TaskView| is_managed && !task.status.phase.is_final() && !is_restored(task, self.ledger);
        let mut open: Vec<_> = self.view.tasks.values().filter(is_open).collect();
        open.sort_by_key(|task| &task.created);
        open
    }

    /// The orders that tasks call for. A defragmentation goes only while the cluster `is_idle`.
    pub fn needs(&self, is_idle: bool) -> Vec<Need<'a>> {
        let mut needs: Vec<Need<'a>> = Vec::new();
        let has_learner = self.roll.healthy().any(|seat| seat.report.members.iter().any(|member| member.learner));
        for (job, verb) in [(Job::ReplaceMember, Verb::Replace), (Job::Defragment, Verb::Defragment)] {
            let may_go = verb == Verb::Replace || is_idle && !has_learner && needs.is_empty();
            for task in self.open().into_iter().filter(|task| may_go && task.spec.action == job) {
                let is_due = |seat: &&Seat<'_>| !self.has_unrecorded_outcome(seat) && !is_needless(task, seat);
                for seat in self.remaining(task).into_iter().filter(is_due) {
                    if needs.iter().all(|need| need.seat.node != seat.node) {
                        needs.push(Need { seat, verb, stamp: None, task: Some(task.uid.clone()) });
                    }
                }
            }
        }
        needs
    }

    /// The nodes that a task of orders has yet to finish with.
    fn remaining(&self, task: &TaskView) -> Vec<&'a Seat<'a>> {
        let is_meant = |seat: &&Seat<'_>| match &task.spec.target {
            Some(node) => seat.node.0 == *node && seat.report.base.is_some(),
            None => seat.is_voter && task.spec.action == Job::Defragment,
        };
        self.roll.seats.iter().filter(is_meant).filter(|seat| !task.status.done.contains(seat.node)).collect()
    }

    /// A node keeps one outcome. If the next task's replaced it before it is in its own task, that would be done again.
    fn has_unrecorded_outcome(&self, seat: &Seat<'_>) -> bool {
        let awaits = |task: &TaskView| self.remaining(task).iter().any(|other| other.node == seat.node);
        self.open().into_iter().any(|task| outcome(task, seat).is_some() && awaits(task))
    }

    fn errand_of(&self, node: &NodeName) -> Option<&'a TaskView> {
        self.open().into_iter().find(|task| task.spec.action.is_errand() && task.status.node.as_ref() == Some(node))
    }

    pub fn is_backing_up(&self, node: &NodeName) -> bool {
        self.errand_of(node).is_some_and(|task| task.spec.action == Job::Backup)
    }

    pub fn errand_for(&self, seat: &Seat<'_>) -> Option<Errand> {
        let task = self.errand_of(seat.node)?;
        let target = match task.spec.action {
            Job::RemoveMember => self.member_named(task)?.id.0.clone(),
            Job::Backup | Job::ListBackups | Job::VerifyBackup | Job::Defragment | Job::ReplaceMember => {
                task.spec.target.clone().unwrap_or_default()
            }
        };
        let spec = self.view.spec.as_ref().map(|spec| spec.backup.clone());
        let mut storage = if task.spec.action == Job::RemoveMember { Backup::default() } else { spec.ok()? };
        let stays = task.spec.origin == Origin::Upgrade && storage.before_upgrade != BeforeUpgrade::S3;
        storage.s3.take_if(|_| stays || self.holder(task).is_some());
        Some(Errand {
            task: task.uid.clone(),
            job: task.spec.action,
            origin: task.spec.origin,
            asked_at: task.created.clone(),
            cluster: seat.report.cluster_id.clone()?,
            target,
            storage,
        })
    }

    /// The node whose folder has the backup that is to be verified.
    fn holder(&self, task: &TaskView) -> Option<&'a Seat<'a>> {
        let name = task.spec.target.as_ref().filter(|_| task.spec.action == Job::VerifyBackup)?;
        self.roll.seats.iter().find(|seat| seat.report.backups.iter().any(|backup| backup.name == *name))
    }

    fn member_named(&self, task: &TaskView) -> Option<&'a MemberView> {
        let name = task.spec.target.as_ref()?;
        let id = self.roll.seat(name).and_then(|seat| seat.report.member_id.as_ref());
        let mut members = self.roll.healthy().flat_map(|seat| &seat.report.members);
        members.find(|member| Some(&member.id) == id || member.id.0 == *name || member.name == *name)
    }

    /// The next change to a task's status. `wait` is why no order goes out now.
    pub fn advance(&self, wait: Option<&Reason>) -> Option<Action> {
        self.view.tasks.iter().filter(|(_, task)| !task.status.phase.is_final()).find_map(|(name, task)| {
            let status = if is_restored(task, self.ledger) {
                self.ended(task, Err("it was asked for before etcd was restored; ask again if it is needed".into()))
            } else if self.view.spec.as_ref().is_ok_and(|spec| !spec.is_managed()) {
                self.ended(task, Err("the cluster is released; set spec.managed to true".into()))
            } else if task.spec.action.is_errand() {
                self.follow_errand(task)
            } else {
                self.follow_orders(task, wait)
            };
            (status != task.status).then(|| Action::WriteTask(name.clone(), Box::new(status)))
        })
    }

    fn ended(&self, task: &TaskView, result: Result<String, String>) -> TaskStatus {
        let phase = if result.is_ok() { Phase::Succeeded } else { Phase::Failed };
        let (Ok(message) | Err(message)) = result;
        TaskStatus { phase, message, finished_at: Some(self.view.now.clone()), ..task.status.clone() }
    }

    fn answered(&self, task: &TaskView, seat: &Seat<'_>, outcome: &Outcome) -> TaskStatus {
        let message = format!("{}: {}", seat.node, outcome.message);
        let status = self.ended(task, if outcome.succeeded { Ok(message) } else { Err(message) });
        TaskStatus { backups: outcome.backups.clone(), node: Some(seat.node.clone()), ..status }
    }

    fn follow_errand(&self, task: &TaskView) -> TaskStatus {
        let pending = |message: String| TaskStatus { message, ..TaskStatus::default() };
        let runner = task.status.node.as_ref().and_then(|node| self.roll.seat(&node.0));
        if let Some((seat, outcome)) = runner.and_then(|seat| Some((seat, outcome(task, seat)?))) {
            return self.answered(task, seat, outcome);
        }
        let name = task.spec.target.as_deref().unwrap_or_default();
        match (task.spec.action, &self.view.spec) {
            (Job::RemoveMember, _) if self.roll.healthy().next().is_some() && self.member_named(task).is_none() => {
                let is_known = runner.is_some() || self.roll.seat(name).is_some();
                let unknown = format!("there is no node or member {name}; `etcd-warden member list` shows them");
                return self
                    .ended(task, if is_known { Ok(format!("{name} is no longer a member")) } else { Err(unknown) });
            }
            (Job::RemoveMember, _) | (_, Ok(_)) => {}
            (_, Err(invalid)) => return self.ended(task, Err(invalid.to_string())),
        }
        let holder = self.holder(task);
        let can_run = |seat: &&Seat<'_>| match holder {
            Some(holder) => holder.node == seat.node && !seat.report.keeper_down,
            None => self.roll.healthy().any(|healthy| healthy.node == seat.node),
        };
        if runner.filter(can_run).is_some() {
            return task.status.clone();
        }
        let is_free =
            |seat: &&Seat<'_>| self.errand_of(seat.node).is_none() && !self.ledger.open.contains_key(seat.node);
        // The leader has enough to do. Backups that stay on nodes are spread over them.
        let free = self.roll.seats.iter().filter(can_run).filter(is_free);
        match free.min_by_key(|seat| (seat.is_leader(), seat.report.backups.iter().map(|it| &it.taken_at).max())) {
            Some(seat) => TaskStatus {
                phase: Phase::Running,
                node: Some(seat.node.clone()),
                ..pending(format!("{} is at work on it", seat.node))
            },
            None => pending("waiting for a healthy node that is free; `etcd-warden status` shows them".into()),
        }
    }

    fn follow_orders(&self, task: &TaskView, wait: Option<&Reason>) -> TaskStatus {
        let remaining = self.remaining(task);
        if let Some((seat, outcome)) = remaining.iter().find_map(|seat| Some((seat, outcome(task, seat)?))) {
            let done = task.status.done.iter().chain(outcome.succeeded.then_some(seat.node)).cloned().collect();
            let is_last = !outcome.succeeded || remaining.len() == 1;
            return TaskStatus {
                done,
                ..if is_last { self.answered(task, seat, outcome) } else { task.status.clone() }
            };
        }
        if let Some(seat) = remaining.iter().find(|seat| is_needless(task, seat)) {
            return self.ended(task, Ok(format!("{}: the member is healthy, and is left as it is", seat.node)));
        }
        if remaining.is_empty() && !self.roll.roster.is_empty() {
            let name = task.spec.target.as_deref().unwrap_or_default();
            let unknown = format!("no node {name} reports an etcd manifest; `etcd-warden status` shows the nodes");
            return self.ended(task, if task.status.done.is_empty() { Err(unknown) } else { Ok("done".into()) });
        }
        let granted = self.ledger.open.iter().find(|(_, grant)| grant.task.as_ref() == Some(&task.uid));
        let step = granted.and_then(|(node, _)| Some((node, self.roll.seat(&node.0)?.report.step.as_ref()?)));
        let message = match (step, wait) {
            (Some((node, step)), _) if self.view.is_ready(node) => format!("{node}: {}", step.message),
            (_, Some(wait)) => wait.to_string(),
            (_, None) => "waiting until no member is joining or being rolled".into(),
        };
        let phase = if granted.is_some() { Phase::Running } else { task.status.phase };
        TaskStatus { phase, message, node: granted.map(|(node, _)| node.clone()), ..task.status.clone() }
    }

    /// The newest scheduled task stays, since it is what says that its backup is no longer due.
    pub fn prune(&self) -> Option<Action> {
        let mut finished: Vec<_> = self.view.tasks.iter().filter(|(_, task)| task.status.phase.is_final()).collect();
        finished.sort_by_key(|(_, task)| (&task.status.finished_at, &task.created));
        if let Some(newest) = finished.iter().rposition(|(_, task)| task.spec.origin == Origin::Schedule) {
            finished.remove(newest);
        }
        finished.first().filter(|_| finished.len() > KEEP_FINISHED).map(|(name, _)| Action::DeleteTask((*name).clone()))
    }

    /// Whether a majority of the voters say that this member does not answer.
    pub fn is_seen_down(&self, member: &MemberView) -> bool {
        let sees_it_down =
            |seat: &&Seat<'_>| seat.report.view_of(&member.id).is_some_and(|it| it.health == Health::Unreachable);
        self.roll.healthy().filter(sees_it_down).count() > self.roll.roster.len() / 2
    }
}

fn outcome<'a>(task: &TaskView, seat: &Seat<'a>) -> Option<&'a Outcome> {
    seat.report.errand.iter().chain(&seat.report.outcome).find(|outcome| outcome.task == task.uid)
}

/// `autoRepair` replaces only what is broken, and the member may have been mended since it asked.
fn is_needless(task: &TaskView, seat: &Seat<'_>) -> bool {
    let is_sound = seat.is_voter && seat.report.health == Some(Health::Healthy) && !seat.report.rebuilding;
    (task.spec.action, task.spec.origin) == (Job::ReplaceMember, Origin::Upkeep) && is_sound
}
