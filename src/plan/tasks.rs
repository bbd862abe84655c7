//! Takes each EtcdTask from Pending to its end: as a node job on any node that serves, or as orders to the nodes it names.

use super::choose::Outlook;
use super::cluster_state::{ClusterState, NodeState, is_removed};
use super::needs::Need;
use super::reason::Reason;
use super::window;
use super::{Action, TaskView, View, backups};
use crate::api::advice;
use crate::api::cluster::Ledger;
use crate::api::member::Verb;
use crate::api::report::{Health, MemberView};
use crate::api::task::{Job, Origin, Outcome, Phase, TaskStatus};
use crate::ids::MemberId;
use crate::safety::quorum;

/// Finished tasks are kept for people to read.
const KEEP_FINISHED: usize = 20;

pub struct Tasks<'a, 'l> {
    pub view: &'a View,
    pub cluster: &'a ClusterState<'a>,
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
        let has_learner = self.cluster.healthy().any(|state| state.report.members.iter().any(|member| member.learner));
        for (job, verb) in [(Job::ReplaceMember, Verb::Replace), (Job::Defragment, Verb::Defragment)] {
            let may_go = verb == Verb::Replace || is_idle && !has_learner && needs.is_empty();
            for task in
                self.open().into_iter().filter(|task| may_go && task.spec.action == job && !self.awaits_window(task))
            {
                let is_ordered = self.ledger.open.values().any(|open| open.task.as_ref() == Some(&task.uid));
                let is_ready = is_ordered || !self.has_member_to_note(task);
                let is_due = |state: &&NodeState<'_>| {
                    is_ready && !self.has_unrecorded_outcome(state) && !is_needless(task, state)
                };
                for state in self.remaining(task).into_iter().filter(is_due) {
                    if needs.iter().all(|need| need.state.node != state.node) {
                        needs.push(Need { state, verb, stamp: None, task: Some(task.uid.clone()) });
                    }
                }
            }
        }
        needs
    }

    fn awaits_window(&self, task: &TaskView) -> bool {
        (task.spec.action, task.spec.origin) == (Job::Defragment, Origin::Upkeep)
            && window::closed_until(self.view).is_some()
    }

    /// The nodes that a task of orders has yet to finish with.
    fn remaining(&self, task: &TaskView) -> Vec<&'a NodeState<'a>> {
        let is_meant = |state: &&NodeState<'_>| match &task.spec.target {
            Some(node) => state.node.0 == *node && state.report.base.is_some(),
            None => state.is_voter && task.spec.action == Job::Defragment,
        };
        // Only a replacement has a use for a node whose member was removed.
        let is_left = |state: &&NodeState<'_>| {
            !task.status.done.contains(state.node)
                && (task.spec.action == Job::ReplaceMember || !is_removed(self.view, state.node))
        };
        self.cluster.nodes.iter().filter(is_meant).filter(is_left).collect()
    }

    /// A node keeps one outcome. If the next task's replaced it before it is in its own task, that would be done again.
    fn has_unrecorded_outcome(&self, state: &NodeState<'_>) -> bool {
        let awaits = |task: &TaskView| self.remaining(task).iter().any(|other| other.node == state.node);
        self.open().into_iter().any(|task| outcome(task, state).is_some() && awaits(task))
    }

    /// The next change to a task's status. Without an outlook, only node jobs get anywhere.
    pub fn advance(&self, outlook: Option<&Outlook>) -> Option<Action> {
        let wait = outlook.and_then(|outlook| outlook.wait.as_ref());
        self.view.tasks.iter().filter(|(_, task)| !task.status.phase.is_final()).find_map(|(name, task)| {
            let status = if is_restored(task, self.ledger) {
                self.ended(task, Err("it was asked for before etcd was restored; ask again if it is needed".into()))
            } else if self.view.spec.as_ref().is_ok_and(|spec| !spec.is_managed()) {
                self.ended(task, Err("the cluster is released; set spec.managed to true".into()))
            } else if task.spec.action.is_node_job() {
                self.follow_node_job(task)
            } else if task.spec.action.is_procedure() {
                self.follow_procedure(task, outlook)
            } else {
                self.follow_orders(task, wait)
            };
            (status != task.status)
                .then(|| Action::WriteTask(name.clone(), Box::new(status)))
                .filter(|write| self.view.may(write))
        })
    }

    pub(super) fn ended(&self, task: &TaskView, result: Result<String, String>) -> TaskStatus {
        let phase = if result.is_ok() { Phase::Succeeded } else { Phase::Failed };
        let (Ok(message) | Err(message)) = result;
        TaskStatus { phase, message, finished_at: Some(self.view.now.clone()), ..task.status.clone() }
    }

    pub(super) fn answered(&self, task: &TaskView, state: &NodeState<'_>, outcome: &Outcome) -> TaskStatus {
        let message = format!("{}: {}", state.node, outcome.message);
        let status = self.ended(task, if outcome.succeeded { Ok(message) } else { Err(message) });
        TaskStatus { backups: outcome.backups.clone(), node: Some(state.node.clone()), ..status }
    }

    fn follow_procedure(&self, task: &TaskView, outlook: Option<&Outlook>) -> TaskStatus {
        if let Some(Outcome { succeeded, message, .. }) = self.ledger.concluded.clone().filter(|it| it.task == task.uid)
        {
            return self.ended(task, if succeeded { Ok(message) } else { Err(message) });
        }
        let (phase, message) = match (&self.ledger.procedure, outlook) {
            (Some(own), _) if own.task == task.uid => {
                (Phase::Running, self.view.status.condition("Progressing").map(|it| it.message.clone()))
            }
            (Some(other), _) => (Phase::Pending, Some(format!("waiting for the end of {}", other.goal.title()))),
            (None, outlook) => {
                let wait = outlook.and_then(|outlook| Some(outlook.wait.as_ref()?.to_string()));
                (Phase::Pending, wait.map(|wait| advice::after(&wait, self.view.age(&task.created)).to_owned()))
            }
        };
        TaskStatus { phase, message: message.unwrap_or_default(), ..task.status.clone() }
    }

    fn follow_orders(&self, task: &TaskView, wait: Option<&Reason>) -> TaskStatus {
        let remaining = self.remaining(task);
        if let Some((state, outcome)) = remaining.iter().find_map(|state| Some((state, outcome(task, state)?))) {
            let done = task.status.done.iter().chain(outcome.succeeded.then_some(state.node)).cloned().collect();
            let is_last = !outcome.succeeded || remaining.len() == 1;
            return TaskStatus {
                done,
                ..if is_last { self.answered(task, state, outcome) } else { task.status.clone() }
            };
        }
        if let Some(state) = remaining.iter().find(|state| is_needless(task, state)) {
            return self.ended(task, Ok(format!("{}: the member is healthy, and is left as it is", state.node)));
        }
        if remaining.is_empty() && !self.cluster.roster.is_empty() {
            let name = task.spec.target.as_deref().unwrap_or_default();
            let lack = if is_removed(self.view, &name.into()) {
                format!("{name} is no longer a member")
            } else {
                format!("no node {name} reports an etcd manifest")
            };
            let unknown = format!("{lack}; `etcd-warden status` shows the nodes");
            return self.ended(task, if task.status.done.is_empty() { Err(unknown) } else { Ok("done".into()) });
        }
        let ordered = self.ledger.open.iter().find(|(_, open)| open.task.as_ref() == Some(&task.uid));
        let step = ordered.and_then(|(node, _)| Some((node, self.cluster.state(&node.0)?.report.step.as_ref()?)));
        let message = match (step, wait) {
            (Some((node, step)), _) if self.view.is_ready(node) => format!("{node}: {}", step.message),
            _ if self.awaits_window(task) => "waiting for spec.window to open".into(),
            (_, Some(wait)) => wait.to_string(),
            _ if self.has_member_to_note(task) => "starting".into(),
            (_, None) => "waiting until no member is joining or being rolled".into(),
        };
        let message = advice::after(&message, self.view.age(&task.created)).to_owned();
        let phase = if ordered.is_some() { Phase::Running } else { task.status.phase };
        let (node, member) = (ordered.map(|(node, _)| node.clone()), self.replaced_member(task));
        TaskStatus { phase, message, node, member, ..task.status.clone() }
    }

    /// The task notes this before its order goes out, since a replacement may be over before the next write.
    fn replaced_member(&self, task: &TaskView) -> Option<MemberId> {
        let target = task.spec.target.as_deref().filter(|_| task.spec.action == Job::ReplaceMember);
        task.status.member.clone().or_else(|| self.cluster.state(target?)?.report.member_id.clone())
    }

    fn has_member_to_note(&self, task: &TaskView) -> bool {
        self.replaced_member(task) != task.status.member
    }

    /// The newest scheduled task stays, since it is what says that its backup is no longer due.
    pub fn prune(&self) -> Option<Action> {
        let mut finished: Vec<_> = self.view.tasks.iter().filter(|(_, task)| task.status.phase.is_final()).collect();
        finished.sort_by_key(|(_, task)| (&task.status.finished_at, &task.created));
        if let Some(newest) = finished.iter().rposition(|(name, _)| name.starts_with(backups::SCHEDULED)) {
            finished.remove(newest);
        }
        finished.first().filter(|_| finished.len() > KEEP_FINISHED).map(|(name, _)| Action::DeleteTask((*name).clone()))
    }

    /// Whether a majority of the voters say that this member does not answer.
    pub fn is_seen_down(&self, member: &MemberView) -> bool {
        let sees_it_down = |state: &&NodeState<'_>| {
            state.report.view_of(&member.id).is_some_and(|it| it.health == Health::Unreachable)
        };
        self.cluster.healthy().filter(sees_it_down).count() >= quorum(self.cluster.roster.len())
    }
}

pub(super) fn outcome<'a>(task: &TaskView, state: &NodeState<'a>) -> Option<&'a Outcome> {
    state.report.node_job.iter().chain(&state.report.outcome).find(|outcome| outcome.task == task.uid)
}

/// `autoRepair` replaces only what is broken, and the member may have been fixed since it asked. A node that has lost
/// its journal no longer knows that it has done a replacement, but its member's id shows it.
fn is_needless(task: &TaskView, state: &NodeState<'_>) -> bool {
    let is_sound = state.is_voter && state.report.health == Some(Health::Healthy) && !state.report.rebuilding;
    let is_new = task.status.member.as_ref().is_some_and(|old| state.report.member_id.as_ref() != Some(old));
    task.spec.action == Job::ReplaceMember && is_sound && (task.spec.origin == Origin::Upkeep || is_new)
}
