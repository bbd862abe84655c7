//! What became of each revision, and why it was made.

use super::View;
use crate::api::cluster::{Ledger, RevisionOutcome, RevisionStatus};

/// The status must stay small, however many revisions are kept.
const LONGEST_CAUSE: usize = 200;

/// `is_target_meant` is false while the spec has a mistake, and `target` only the last one that had none.
pub fn of(
    view: &View,
    ledger: &Ledger,
    [target, current]: [Option<i64>; 2],
    is_target_meant: bool,
) -> Vec<RevisionStatus> {
    let mut history = view.status.history.clone();
    history.retain(|it| view.revisions.values().any(|number| *number == it.number));
    let is_stored = |number: &i64| view.revisions.values().any(|stored| stored == number);
    let new = target.filter(|number| is_stored(number) && history.iter().all(|it| it.number != *number));
    history.extend(new.map(|number| RevisionStatus { number, outcome: RevisionOutcome::Unfinished, cause: None }));
    // As with a Deployment, the annotation may come before the change or after it.
    let is_cause_new = is_target_meant && (new.is_some() || cause(view) != view.status.change_cause);
    let has_failures = ledger.failures.values().any(|why| !why.is_drain());
    for revision in &mut history {
        let number = Some(revision.number);
        if number == ledger.failed_revision || number == target && number != current && has_failures {
            revision.outcome = RevisionOutcome::Failed;
        } else if number == current {
            revision.outcome = RevisionOutcome::Complete;
        }
        if number == target && is_cause_new {
            revision.cause = cause(view).or(revision.cause.take());
        }
    }
    history
}

pub fn cause(view: &View) -> Option<String> {
    view.change_cause.as_ref().map(|cause| cause.chars().take(LONGEST_CAUSE).collect())
}
