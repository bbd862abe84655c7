//! Finds a node for each node job, holds it to a deadline, and moves it on when that node fails.

use super::cluster_state::{KnownHealth, NodeState};
use super::tasks::{Tasks, outcome};
use super::{TaskView, View, refusals};
use crate::api::backup::left_behind;
use crate::api::member::NodeJob;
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
/// Most drills end within this, and one that gives way begins anew.
const DRILL_YIELDS_SECONDS: i64 = 60;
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
    fn node_job_of(&self, node: &NodeName) -> Option<&'a TaskView> {
        self.open().into_iter().find(|task| task.spec.action.is_node_job() && task.status.node.as_ref() == Some(node))
    }

    pub fn is_backing_up(&self, node: &NodeName) -> bool {
        self.node_job_of(node).is_some_and(|task| task.spec.action == Job::Backup)
    }

    pub fn node_job_for(&self, state: &NodeState<'_>) -> Option<NodeJob> {
        let task = self.node_job_of(state.node)?;
        let (target, mut storage) = match task.spec.action {
            Job::RemoveMember => (self.member_named(task)?.id.0.clone(), Backup::default()),
            _ => (task.spec.target.clone().unwrap_or_default(), self.view.backup()?.clone()),
        };
        let stays = task.spec.origin == Origin::Upgrade && storage.before_upgrade != BeforeUpgrade::S3;
        storage.s3.take_if(|_| stays || self.holder(task).is_some());
        Some(NodeJob {
            kubeadm: self.view.kubeadm.as_ref().filter(|_| storage.kit).map(|config| config.text.clone()),
            task: task.uid.clone(),
            job: task.spec.action,
            origin: task.spec.origin,
            asked_at: task.created.clone(),
            cluster: state.report.cluster_id.clone()?,
            target,
            storage,
        })
    }

    /// The node whose folder has the backup that is to be verified or drilled.
    fn holder(&self, task: &TaskView) -> Option<&'a NodeState<'a>> {
        let name = task.spec.target.as_ref().filter(|_| matches!(task.spec.action, Job::VerifyBackup | Job::Drill))?;
        self.cluster.nodes.iter().find(|state| state.report.backups.iter().any(|backup| backup.name == *name))
    }

    fn member_named(&self, task: &TaskView) -> Option<&'a MemberView> {
        let name = task.spec.target.as_ref()?;
        let report = self.cluster.state(name).map(|state| state.report);
        let id = report.and_then(|report| report.member_id.as_ref());
        // A learner has no name until it has started, and its node may have died before it could report the id.
        let is_own = |url: &String| report.and_then(|it| it.base.as_ref()).is_some_and(|it| it.peer_urls.contains(url));
        self.cluster.healthy().flat_map(|state| &state.report.members).find(|member| {
            Some(&member.id) == id
                || member.id.0 == *name
                || member.name == *name
                || member.peer_urls.iter().any(is_own)
        })
    }

    pub(super) fn follow_node_job(&self, task: &TaskView) -> TaskStatus {
        let runner = task.status.node.as_ref().and_then(|node| self.cluster.state(&node.0));
        let answer = runner.and_then(|state| Some((state, outcome(task, state)?)));
        if let Some((state, outcome)) = answer.filter(|(_, outcome)| is_last_word(task, outcome)) {
            let node_job = self.view.members.get(state.node).and_then(|member| member.spec.node_job.as_ref());
            let bucket = node_job.and_then(|node_job| node_job.storage.s3.as_ref()).map(S3::url);
            return self.with_what_stays(task, TaskStatus { bucket, ..self.answered(task, state, outcome) });
        }
        if let Some(result) = self.needs_no_node(task, runner.is_some()) {
            return self.with_what_stays(task, self.ended(task, result));
        }
        let mut failures = task.status.failures.clone();
        if let Some(state) = runner {
            match answer.map(|(_, outcome)| outcome.message.clone()).or_else(|| self.breakdown(task, state)) {
                Some(why) => drop(failures.insert(state.node.clone(), why)),
                None if self.can_run(task, state) && !self.is_in_the_way(task, state, DRILL_YIELDS_SECONDS) => {
                    return self.with_progress(task, state);
                }
                None => {}
            }
        }
        let untried =
            self.cluster.nodes.iter().filter(|state| self.can_run(task, state) && !failures.contains_key(state.node));
        let untried: Vec<_> = untried.collect();
        if untried.is_empty() && !failures.is_empty() {
            let causes: Vec<_> = failures.iter().map(|(node, why)| format!("{node}: {why}")).collect();
            return TaskStatus { failures, ..self.ended(task, Err(causes.join(". "))) };
        }
        let free = untried
            .into_iter()
            .filter(|state| self.node_job_of(state.node).is_none() && !self.is_in_the_way(task, state, 0));
        let Some(state) = free.min_by_key(|state| self.rank(state)) else {
            let message = "waiting for a node that serves and is free; `etcd-warden status` shows them".into();
            return TaskStatus { message, failures, ..TaskStatus::default() };
        };
        TaskStatus {
            phase: Phase::Running,
            message: format!("{} is at work on it", state.node),
            node: Some(state.node.clone()),
            started_at: Some(self.view.now.clone()),
            active_at: Some(self.view.now.clone()),
            failures,
            ..TaskStatus::default()
        }
    }

    /// P13: whether this is a drill, and other work has waited so long for a node, and could use this one.
    fn is_in_the_way(&self, task: &TaskView, state: &NodeState<'_>, seconds: i64) -> bool {
        let waits = |other: &&TaskView| {
            matches!(other.spec.action, Job::Backup | Job::RemoveMember)
                && other.status.node.is_none()
                && self.view.age(&other.created) >= seconds
                && !other.status.failures.contains_key(state.node)
                && self.can_run(other, state)
        };
        task.spec.action == Job::Drill && self.open().iter().any(waits)
    }

    fn needs_no_node(&self, task: &TaskView, has_begun: bool) -> Option<Result<String, String>> {
        if task.spec.action == Job::RemoveMember {
            let name = task.spec.target.as_deref().unwrap_or_default();
            let is_gone = self.cluster.healthy().next().is_some() && self.member_named(task).is_none();
            return is_gone.then(|| match has_begun || self.cluster.state(name).is_some() {
                true => Ok(format!("{name} is no longer a member")),
                false => Err(format!("there is no node or member {name}; `etcd-warden member list` shows them")),
            });
        }
        // The next drill takes a backup that can be reached.
        if let Some(holder) = self.holder(task).filter(|it| task.spec.action == Job::Drill && it.silent.is_some()) {
            return Some(Err(format!(
                "the backup is on {}, which is silent; bring that node back, or drill another",
                holder.node
            )));
        }
        // Whoever asks now means the new settings, which may add encryption.
        let typo = self.view.typo.as_ref().filter(|typo| typo.backup.is_none())?;
        let may_save = task.spec.action == Job::Backup || task.spec.action == Job::Drill && task.spec.target.is_none();
        let is_meant = may_save && task.spec.origin == Origin::User;
        (is_meant || self.view.backup().is_none()).then(|| Err(typo.invalid.to_string()))
    }

    /// Adds to the end of a removal which backups are on that member's node.
    fn with_what_stays(&self, task: &TaskView, mut status: TaskStatus) -> TaskStatus {
        let is_removed = task.spec.action == Job::RemoveMember && status.phase == Phase::Succeeded;
        let is_meant = |state: &&NodeState<'_>| {
            let report = state.report;
            let names =
                [Some(&state.node.0), report.member_id.as_ref().map(|id| &id.0), report.own_view().map(|it| &it.name)];
            is_removed && names.contains(&task.spec.target.as_ref())
        };
        let stays =
            self.cluster.nodes.iter().find(is_meant).and_then(|state| left_behind(state.node, &state.report.backups));
        status.message.extend(stays.map(|stays| format!(". {stays}")));
        status
    }

    fn can_run(&self, task: &TaskView, state: &NodeState<'_>) -> bool {
        match self.holder(task) {
            Some(holder) => holder.node == state.node && state.silent.is_none(),
            None if task.spec.action == Job::RemoveMember => {
                state.is_voter && state.health == KnownHealth::Healthy && !self.ledger.open.contains_key(state.node)
                    || state.health == KnownHealth::Healthy && task.status.node.as_ref() == Some(state.node)
            }
            None => state.is_voter && state.serves,
        }
    }

    /// A node with an order may be about to restart its member, and the leader has enough to do. Backups that stay on
    /// nodes are spread over them.
    fn rank<'s>(&self, state: &NodeState<'s>) -> (bool, bool, bool, bool, Option<&'s String>) {
        let failure = last_failure(self.view, state.node);
        (
            failure.is_some_and(|(task, _)| self.view.age(&task.created) < SHUNNED_SECONDS),
            self.ledger.open.contains_key(state.node),
            state.health != KnownHealth::Healthy,
            state.is_leader(),
            state.report.backups.iter().map(|backup| &backup.taken_at).max(),
        )
    }

    /// Why the node is no longer waited for, though it has not answered.
    fn breakdown(&self, task: &TaskView, state: &NodeState<'_>) -> Option<String> {
        let is_past =
            |time: &Option<String>, limit: i64| time.as_ref().is_some_and(|time| self.view.age(time) >= limit);
        let is_still = state.report.node_job_progress.is_none_or(|progress| Some(progress) == task.status.progress);
        if is_still && is_past(&task.status.active_at, STALLED_SECONDS) {
            Some(format!("the work got no further in {STALLED_SECONDS} s; check the storage, and the node's keeper"))
        } else if is_past(&task.status.started_at, LONGEST_SECONDS) {
            Some(format!("the work took over {} hours; check the speed of the storage", LONGEST_SECONDS / 3_600))
        } else {
            let node_job = self.view.members.get(state.node)?.spec.node_job.as_ref();
            let is_delivered = node_job.is_some_and(|node_job| node_job.task == task.uid);
            self.view.refusal_of(&refusals::member(state.node)).filter(|_| !is_delivered)
        }
    }

    fn with_progress(&self, task: &TaskView, state: &NodeState<'_>) -> TaskStatus {
        let (status, now) = (task.status.clone(), Some(self.view.now.clone()));
        match state.report.node_job_progress.filter(|progress| Some(*progress) != status.progress) {
            Some(progress) => TaskStatus { progress: Some(progress), active_at: now, ..status },
            None => TaskStatus { active_at: status.active_at.clone().or(now), ..status },
        }
    }
}

/// Whether another node would have nothing to add.
fn is_last_word(task: &TaskView, outcome: &Outcome) -> bool {
    outcome.succeeded
        || !outcome.backups.is_empty()
        || !matches!(task.spec.action, Job::Backup | Job::ListBackups | Job::Drill)
}
