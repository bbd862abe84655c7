//! The writes that have failed, and when each is tried again.

use std::collections::BTreeMap;

use tokio::time::{Duration, Instant};

use crate::api::UNDO_ON_A_NODE;
use crate::kube_api::{Backoff, Failure};
use crate::plan::refusals::{Refusal, STATUS};

/// A write that conflicts or goes unanswered this often in a row is as good as refused.
const MOST_TRIES: u32 = 5;
/// Each try of a write that hangs holds up all others for 5 s. The status, which all else waits for, is exempt.
const AFTER_A_HANG: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Setbacks(BTreeMap<String, Setback>);

#[derive(Default)]
struct Setback {
    tries: u32,
    backoff: Backoff,
    /// Once it counts as refused: why, and when it is tried again.
    refusal: Option<(String, Instant)>,
}

impl Setbacks {
    /// Says whether the planner now passes the write over.
    pub fn failed(&mut self, object: String, failure: &Failure) -> bool {
        let hangs = matches!(failure, Failure::Unanswered(_)) && object != STATUS;
        let setback = self.0.entry(object).or_default();
        setback.tries += 1;
        if matches!(failure, Failure::Refused { .. }) || setback.tries >= MOST_TRIES {
            let message = match failure.to_string() {
                why if why.contains("too large") => format!("{why}. {UNDO_ON_A_NODE}"),
                why => format!("{why}; check admission rules, quotas and the operator's RBAC"),
            };
            // The status must not change with each server's wording.
            let message = setback.refusal.take().map_or(message, |(first, _)| first);
            setback.refusal =
                Some((message, Instant::now() + if hangs { AFTER_A_HANG } else { setback.backoff.wait() }));
        }
        setback.refusal.is_some()
    }

    pub fn succeeded(&mut self, object: &str) {
        self.0.remove(object);
    }

    pub fn refusals(&self) -> BTreeMap<String, Refusal> {
        let refusal = |(message, retry): &(String, Instant)| Refusal {
            message: message.clone(),
            is_waiting: Instant::now() < *retry,
        };
        self.0.iter().filter_map(|(object, it)| Some((object.clone(), refusal(it.refusal.as_ref()?)))).collect()
    }

    pub fn has_fallen_due(&self, since: Instant) -> bool {
        self.0.values().flat_map(|it| &it.refusal).any(|(_, retry)| (since..=Instant::now()).contains(retry))
    }

    /// For when the planner had nothing to write: what it could have tried at `looked` is no longer wanted.
    pub fn forget_unwanted(&mut self, looked: Instant) -> bool {
        let count = self.0.len();
        self.0.retain(|_, it| it.refusal.as_ref().is_some_and(|(_, retry)| *retry > looked));
        self.0.len() < count
    }
}
