//! The writes that have failed, and when each is tried again.

use std::collections::BTreeMap;

use crate::api::UNDO_ON_A_NODE;
use crate::api::failure::{Backoff, Failure};
use crate::ids::Millis;
use crate::plan::refusals::{Refusal, STATUS};

/// A write that conflicts or goes unanswered this often in a row is as good as refused.
const MOST_TRIES: u32 = 5;
/// Each try of a write that hangs holds up all others for 5 s. The status, which all else waits for, is exempt.
const AFTER_A_HANG: Millis = 30_000;

#[derive(Default)]
pub struct Setbacks(BTreeMap<String, Setback>);

struct Setback {
    tries: u32,
    backoff: Backoff,
    /// Once it counts as refused: why, and when it is tried again.
    refusal: Option<(String, Millis)>,
}

impl Setbacks {
    /// Says whether the planner now passes the write over.
    pub fn failed(&mut self, object: String, failure: &Failure, now: Millis) -> bool {
        let hangs = matches!(failure, Failure::Unanswered(_)) && object != STATUS;
        let setback =
            self.0.entry(object).or_insert_with(|| Setback { tries: 0, backoff: Backoff::new(now), refusal: None });
        setback.tries += 1;
        if matches!(failure, Failure::Refused { .. }) || setback.tries >= MOST_TRIES {
            let message = match failure.to_string() {
                why if why.contains("too large") => format!("{why}. {UNDO_ON_A_NODE}"),
                why => format!("{why}; check admission rules, quotas and the operator's RBAC"),
            };
            // The status must not change with each server's wording.
            let message = setback.refusal.take().map_or(message, |(first, _)| first);
            setback.refusal =
                Some((message, now + if hangs { AFTER_A_HANG } else { setback.backoff.wait().as_millis() as Millis }));
        }
        setback.refusal.is_some()
    }

    pub fn succeeded(&mut self, object: &str) {
        self.0.remove(object);
    }

    pub fn refusals(&self, now: Millis) -> BTreeMap<String, Refusal> {
        let refusal =
            |(message, retry): &(String, Millis)| Refusal { message: message.clone(), is_waiting: now < *retry };
        self.0.iter().filter_map(|(object, it)| Some((object.clone(), refusal(it.refusal.as_ref()?)))).collect()
    }

    pub fn has_fallen_due(&self, since: Millis, now: Millis) -> bool {
        self.0.values().flat_map(|it| &it.refusal).any(|(_, retry)| (since..=now).contains(retry))
    }

    /// For when the planner had nothing to write: what it could have tried at `looked` is no longer wanted.
    pub fn forget_unwanted(&mut self, looked: Millis) -> bool {
        let count = self.0.len();
        self.0.retain(|_, it| it.refusal.as_ref().is_some_and(|(_, retry)| *retry > looked));
        self.0.len() < count
    }
}
