//! Starts, ends or calls off the node job, which runs beside the keeper's turns.

use super::act::try_to;
use super::host::{Effect, Host, JobState};
use super::mail::Delivery;
use crate::api::member::NodeJob;
use crate::api::task::{Outcome, Progress};
use crate::wire::journal::Member;

#[derive(Default)]
pub struct Jobs {
    /// The uid of its task.
    running: Option<String>,
    pub outcome: Option<Outcome>,
    pub progress: Option<Progress>,
}

impl Jobs {
    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    /// Says whether one has just ended.
    pub async fn tend(
        &mut self,
        host: &mut impl Host,
        wanted: Option<&NodeJob>,
        keys: &Delivery,
        member: &Member,
    ) -> bool {
        let is_wanted = |task: &String| wanted.is_some_and(|job| job.task == *task);
        self.outcome.take_if(|outcome| !is_wanted(&outcome.task));
        if let Some(task) = &self.running {
            if !is_wanted(task) {
                try_to(host, Effect::KillJob).await;
            }
            let outcome = match host.job() {
                JobState::Running(told) => {
                    self.progress = told.or(self.progress).filter(|_| is_wanted(task));
                    return false;
                }
                JobState::Ended(Ok(outcome)) => outcome,
                JobState::Ended(Err(exit)) => Outcome::of(task, Err(format!("the work ended with {exit}; ask again"))),
            };
            tracing::info!(task, succeeded = outcome.succeeded, "{}", outcome.message);
            (self.outcome, self.running, self.progress) = (is_wanted(task).then_some(outcome), None, None);
            return true;
        }
        let Some(job) = wanted.filter(|_| self.outcome.is_none()) else { return false };
        let keys = match keys.as_ref().filter(|(task, _)| *task == job.task) {
            _ if !job.has_secret() => Ok(None),
            Some((_, keys)) => keys.clone().map(Some),
            None => return false,
        };
        let started = match keys {
            Ok(_) if member.identity.as_ref().is_none_or(|identity| identity.cluster != job.cluster) => {
                Err("it was asked of the cluster from before a restore; ask again".into())
            }
            Ok(keys) => {
                host.perform(Effect::StartJob(job, keys, &member.good.config)).await.map_err(|it| format!("{it:#}"))
            }
            Err(why) => Err(why),
        };
        match started {
            Ok(()) => self.running = Some(job.task.clone()),
            Err(why) => self.outcome = Some(Outcome::of(&job.task, Err(why))),
        }
        false
    }
}
