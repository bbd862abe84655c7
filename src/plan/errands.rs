//! Finds a node for each errand, holds it to a deadline, and moves it on when that node fails.

use super::roll_call::{Seat, Standing};
use super::tasks::{Tasks, outcome};
use super::{TaskView, View, refusals};
use crate::api::backup::left_behind;
use crate::api::member::Errand;
use crate::api::report::MemberView;
use crate::api::task::{Job, Origin, Outcome, Phase, TaskStatus};
use crate::ids::NodeName;
use crate::settings::upkeep::{Backup, BeforeUpgrade, S3};

/// An upload may be silent for 90 s, and then fails with a cause of its own.
const STALLED_SECONDS: i64 = 120;
/// etcd's largest advised database, at 600 KiB a second.
const LONGEST_SECONDS: i64 = 4 * 3_600;
/// The schedule waits for no backup that has been still for this long.
const STILL_SECONDS: i64 = 30;
/// For this long after it has failed, a node is asked last.
const SHUNNED_SECONDS: i64 = 3_600;

pub fn is_getting_on(view: &View, task: &TaskView) -> bool {
    task.status.active_at.as_ref().is_some_and(|time| view.age(time) < STILL_SECONDS)
}

/// The task and the cause, if the last backup that this node was asked for has failed on it.
pub fn last_failure<'a>(view: &'a View, node: &NodeName) -> Option<(&'a TaskView, &'a String)> {
    let has_ended_here = |status: &TaskStatus| {
        status.failures.contains_key(node) || status.phase == Phase::Succeeded && status.node.as_ref() == Some(node)
    };
    let asked = view.tasks.values().filter(|task| task.spec.action == Job::Backup && has_ended_here(&task.status));
    let last = asked.max_by_key(|task| &task.created)?;
    Some((last, last.status.failures.get(node)?))
}

impl<'a> Tasks<'a, '_> {
    fn errand_of(&self, node: &NodeName) -> Option<&'a TaskView> {
        self.open().into_iter().find(|task| task.spec.action.is_errand() && task.status.node.as_ref() == Some(node))
    }

    pub fn is_backing_up(&self, node: &NodeName) -> bool {
        self.errand_of(node).is_some_and(|task| task.spec.action == Job::Backup)
    }

    pub fn errand_for(&self, seat: &Seat<'_>) -> Option<Errand> {
        let task = self.errand_of(seat.node)?;
        let (target, mut storage) = match task.spec.action {
            Job::RemoveMember => (self.member_named(task)?.id.0.clone(), Backup::default()),
            Job::Backup | Job::ListBackups | Job::VerifyBackup | Job::Defragment | Job::ReplaceMember => {
                (task.spec.target.clone().unwrap_or_default(), self.view.backup()?.clone())
            }
        };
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

    pub(super) fn follow_errand(&self, task: &TaskView) -> TaskStatus {
        let runner = task.status.node.as_ref().and_then(|node| self.roll.seat(&node.0));
        let answer = runner.and_then(|seat| Some((seat, outcome(task, seat)?)));
        if let Some((seat, outcome)) = answer.filter(|(_, outcome)| is_last_word(task, outcome)) {
            let errand = self.view.members.get(seat.node).and_then(|member| member.spec.errand.as_ref());
            let bucket = errand.and_then(|errand| errand.storage.s3.as_ref()).map(S3::url);
            return self.with_what_stays(task, TaskStatus { bucket, ..self.answered(task, seat, outcome) });
        }
        if let Some(result) = self.needs_no_node(task, runner.is_some()) {
            return self.with_what_stays(task, self.ended(task, result));
        }
        let mut failures = task.status.failures.clone();
        if let Some(seat) = runner {
            match answer.map(|(_, outcome)| outcome.message.clone()).or_else(|| self.breakdown(task, seat)) {
                Some(why) => drop(failures.insert(seat.node.clone(), why)),
                None if self.can_run(task, seat) => return self.with_progress(task, seat),
                None => {}
            }
        }
        let untried =
            self.roll.seats.iter().filter(|seat| self.can_run(task, seat) && !failures.contains_key(seat.node));
        let untried: Vec<_> = untried.collect();
        if untried.is_empty() && !failures.is_empty() {
            let causes: Vec<_> = failures.iter().map(|(node, why)| format!("{node}: {why}")).collect();
            return TaskStatus { failures, ..self.ended(task, Err(causes.join(". "))) };
        }
        let free = untried.into_iter().filter(|seat| self.errand_of(seat.node).is_none());
        let Some(seat) = free.min_by_key(|seat| self.rank(seat)) else {
            let message = "waiting for a node that serves and is free; `etcd-warden status` shows them".into();
            return TaskStatus { message, failures, ..TaskStatus::default() };
        };
        TaskStatus {
            phase: Phase::Running,
            message: format!("{} is at work on it", seat.node),
            node: Some(seat.node.clone()),
            started_at: Some(self.view.now.clone()),
            active_at: Some(self.view.now.clone()),
            failures,
            ..TaskStatus::default()
        }
    }

    fn needs_no_node(&self, task: &TaskView, has_begun: bool) -> Option<Result<String, String>> {
        if task.spec.action == Job::RemoveMember {
            let name = task.spec.target.as_deref().unwrap_or_default();
            let is_gone = self.roll.healthy().next().is_some() && self.member_named(task).is_none();
            return is_gone.then(|| match has_begun || self.roll.seat(name).is_some() {
                true => Ok(format!("{name} is no longer a member")),
                false => Err(format!("there is no node or member {name}; `etcd-warden member list` shows them")),
            });
        }
        // Whoever asks now means the new settings, which may add encryption.
        let typo = self.view.typo.as_ref().filter(|typo| typo.backup.is_none())?;
        let is_meant = (task.spec.action, task.spec.origin) == (Job::Backup, Origin::User);
        (is_meant || self.view.backup().is_none()).then(|| Err(typo.invalid.to_string()))
    }

    /// Adds to the end of a removal which backups are on that member's node.
    fn with_what_stays(&self, task: &TaskView, mut status: TaskStatus) -> TaskStatus {
        let is_removed = task.spec.action == Job::RemoveMember && status.phase == Phase::Succeeded;
        let is_meant = |seat: &&Seat<'_>| {
            let report = seat.report;
            let names =
                [Some(&seat.node.0), report.member_id.as_ref().map(|id| &id.0), report.own_view().map(|it| &it.name)];
            is_removed && names.contains(&task.spec.target.as_ref())
        };
        let stays = self.roll.seats.iter().find(is_meant).and_then(|seat| left_behind(seat.node, &seat.report.backups));
        status.message.extend(stays.map(|stays| format!(". {stays}")));
        status
    }

    fn can_run(&self, task: &TaskView, seat: &Seat<'_>) -> bool {
        match self.holder(task) {
            Some(holder) => holder.node == seat.node && seat.silent.is_none(),
            None if task.spec.action == Job::RemoveMember => {
                seat.is_voter && seat.standing == Standing::Healthy && !self.ledger.open.contains_key(seat.node)
                    || seat.standing == Standing::Healthy && task.status.node.as_ref() == Some(seat.node)
            }
            None => seat.is_voter && seat.serves,
        }
    }

    /// A node with an order may be about to restart its member, and the leader has enough to do. Backups that stay on
    /// nodes are spread over them.
    fn rank<'s>(&self, seat: &Seat<'s>) -> (bool, bool, bool, bool, Option<&'s String>) {
        let failure = last_failure(self.view, seat.node);
        (
            failure.is_some_and(|(task, _)| self.view.age(&task.created) < SHUNNED_SECONDS),
            self.ledger.open.contains_key(seat.node),
            seat.standing != Standing::Healthy,
            seat.is_leader(),
            seat.report.backups.iter().map(|backup| &backup.taken_at).max(),
        )
    }

    /// Why the node is no longer waited for, though it has not answered.
    fn breakdown(&self, task: &TaskView, seat: &Seat<'_>) -> Option<String> {
        let is_past =
            |time: &Option<String>, limit: i64| time.as_ref().is_some_and(|time| self.view.age(time) >= limit);
        let is_still = seat.report.errand_progress.is_none_or(|progress| Some(progress) == task.status.progress);
        if is_still && is_past(&task.status.active_at, STALLED_SECONDS) {
            Some(format!("the work got no further in {STALLED_SECONDS} s; check the storage, and the node's keeper"))
        } else if is_past(&task.status.started_at, LONGEST_SECONDS) {
            Some(format!("the work took over {} hours; check the speed of the storage", LONGEST_SECONDS / 3_600))
        } else {
            let errand = self.view.members.get(seat.node)?.spec.errand.as_ref();
            let is_delivered = errand.is_some_and(|errand| errand.task == task.uid);
            self.view.refusal_of(&refusals::member(seat.node)).filter(|_| !is_delivered)
        }
    }

    fn with_progress(&self, task: &TaskView, seat: &Seat<'_>) -> TaskStatus {
        let (status, now) = (task.status.clone(), Some(self.view.now.clone()));
        match seat.report.errand_progress.filter(|progress| Some(*progress) != status.progress) {
            Some(progress) => TaskStatus { progress: Some(progress), active_at: now, ..status },
            None => TaskStatus { active_at: status.active_at.clone().or(now), ..status },
        }
    }
}

/// Whether another node would have nothing to add.
fn is_last_word(task: &TaskView, outcome: &Outcome) -> bool {
    outcome.succeeded || !outcome.backups.is_empty() || !matches!(task.spec.action, Job::Backup | Job::ListBackups)
}
