//! Tells whether the manifest on disk has had a start that ended, and how.

use std::time::{Duration, Instant, SystemTime};

use super::runtime::{Ended, Runtime};
use crate::ids::{NodeName, Stamp};
use crate::step::observation::{Exit, Process};

/// The runtime hears of an exit a little after the process is gone.
const HEARD_WITHIN: Duration = Duration::from_secs(2);

/// The manifest whose exits count.
pub struct Subject<'a> {
    pub written: SystemTime,
    pub booted: SystemTime,
    /// What its process carries. Unknown for an edit.
    pub stamp: Option<Option<&'a Stamp>>,
}

#[derive(Default)]
pub struct Exits {
    runtime: Runtime,
    /// With the time at which it was last seen.
    process: Option<(Process, SystemTime)>,
    /// The last process that was seen to go.
    gone: Option<Ended>,
    /// The runtime did not answer the last time, so the kubelet can neither start nor stop anything.
    pub is_runtime_stuck: bool,
}

impl Subject<'_> {
    fn owns(&self, ended: &Ended) -> bool {
        let is_own = match self.stamp {
            Some(Some(stamp)) => ended.stamp.as_ref() == Some(stamp),
            Some(None) => ended.stamp.is_none() && ended.created >= self.written,
            None => ended.created >= self.written,
        };
        is_own && ended.created >= self.booted && ended.finished >= self.written
    }
}

impl Exits {
    /// Notes the member's process at each turn.
    pub fn follow(&mut self, process: Option<&Process>, booted: SystemTime) {
        let earlier = std::mem::replace(&mut self.process, process.map(|it| (it.clone(), SystemTime::now())));
        let Some((earlier, finished)) = earlier.filter(|(earlier, _)| Some(&earlier.id) != process.map(|it| &it.id))
        else {
            return;
        };
        let exit = Exit { id: format!("{}-{}", earlier.id.pid, earlier.id.started), ..Exit::default() };
        self.gone = Some(Ended { exit, created: booted, finished, stamp: earlier.stamp });
    }

    /// `has_gone` says that a process went just now.
    pub async fn last(&mut self, node: &NodeName, subject: Option<Subject<'_>>, has_gone: bool) -> Option<Exit> {
        let is_own = |ended: &Ended| subject.as_ref().is_some_and(|subject| subject.owns(ended));
        let (gone, began) = (self.gone.clone().filter(is_own), Instant::now());
        loop {
            let answer = self.runtime.last_ended(node).await;
            self.is_runtime_stuck = answer.is_err() && self.runtime.has_answered;
            let Ok(ended) = answer else { return gone.filter(|_| !self.runtime.has_answered).map(|gone| gone.exit) };
            let ended = ended.filter(is_own);
            // The process may have been on its way out when it was last seen.
            let is_told = |gone: &Ended| ended.as_ref().is_some_and(|it| it.finished + HEARD_WITHIN >= gone.finished);
            if !has_gone || gone.as_ref().is_none_or(is_told) || began.elapsed() >= HEARD_WITHIN {
                return ended.map(|ended| ended.exit);
            }
            tokio::time::sleep(HEARD_WITHIN / 100).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_exit_of_this_manifest_in_this_boot_counts() {
        let at = |second| SystemTime::UNIX_EPOCH + Duration::from_secs(second);
        let new = Stamp::from("new");
        for (why, booted, stamp, (created, finished, carried), counts) in [
            ("a crash", 1, Some(Some(&new)), (11, 12, "new"), true),
            ("the old pod, started again before the kubelet looked", 1, Some(Some(&new)), (11, 12, "old"), false),
            ("someone touched the file", 1, Some(Some(&new)), (5, 12, "new"), true),
            ("an earlier try", 1, Some(Some(&new)), (5, 9, "new"), false),
            ("a reboot", 20, Some(Some(&new)), (11, 21, "new"), false),
            ("the failed pod, started again after the original was put back", 1, Some(None), (11, 12, "new"), false),
            ("a fatal edit", 1, None, (11, 12, "old"), true),
            ("the pod from before an edit", 1, None, (5, 12, "old"), false),
        ] {
            let (created, finished, carried) = (at(created), at(finished), Some(carried.into()));
            let ended = Ended { exit: Exit::default(), created, finished, stamp: carried };
            assert_eq!(Subject { written: at(10), booted: at(booted), stamp }.owns(&ended), counts, "{why}");
        }
    }
}
