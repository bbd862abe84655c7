//! Watches that are far behind. A member that catches one up reads all history since, and takes no write meanwhile.
//! So they wait for the node's own member, which does that while the API server still writes to a peer.

use super::observation::{Answer, Background, Detour, Observation};
use super::{Turn, gate};
use crate::ids::Millis;
use crate::settings::version::Version;
use crate::wire::journal::{Phase, ProcessId, Work};

/// All the history in a smaller database is read in a moment.
pub const LARGE: u64 = 128 << 20;
/// A peer reads this much history without keeping a write waiting for long.
const FAR: Millis = 15_000;
/// They must not go without events for as long as a member may stay away.
const WAIT_LIMIT: Millis = 120_000;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Laggards {
    /// Those that start before this revision. 0 if there are to be none.
    pub before: i64,
    pub is_member_back: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Memory {
    /// A revision, and when it was the present one.
    mark: Option<(i64, Millis)>,
    /// The mark before that, in a large database.
    far_back: i64,
    open_since: Option<Millis>,
    /// The new process, once it has served. It does not while it catches them up.
    served: Option<ProcessId>,
}

/// Older releases may report progress that a watch has not made, or never report it.
fn reports_progress(version: Version) -> bool {
    version >= Version::v3(5, 13) || (Version::v3(4, 31)..Version::v3(5, 0)).contains(&version)
}

impl Memory {
    /// What counts as far behind stays as it is while a detour is open.
    pub fn note(&mut self, seen: &Observation) {
        self.open_since = (seen.detour == Detour::Open).then(|| self.open_since.unwrap_or(seen.now));
        let is_due = self.open_since.is_none() && self.mark.is_none_or(|(_, at)| seen.now - at >= FAR);
        if let Some(Answer { revision, db_used, .. }) = seen.survey.answers().find(|it| it.serves).filter(|_| is_due) {
            let last =
                self.mark.replace((*revision, seen.now)).filter(|(last, _)| last <= revision && *db_used >= LARGE);
            self.far_back = last.map_or(0, |(last, _)| last);
        }
    }

    pub(super) fn decide(&mut self, turn: &Turn<'_>) -> Laggards {
        let (seen, step) = (turn.seen, turn.step);
        let is_member_back = match (&step.work, step.phase) {
            (Work::Install(goal), Phase::Gating) => {
                let is_running = |id: &ProcessId| seen.process.as_ref().is_some_and(|process| process.id == *id);
                self.served = gate::check_member(turn, goal).ok().cloned().or(self.served.take().filter(is_running));
                self.served.is_some()
            }
            (Work::Defragment, _) => matches!(seen.defrag, Background::Finished(_)),
            (Work::Install(_) | Work::Stop | Work::Disarm, _) => {
                self.served = None;
                false
            }
        };
        let version = step.goal().unwrap_or(&turn.member.good).config.version();
        let may_wait =
            version.is_some_and(reports_progress) && self.open_since.is_none_or(|at| seen.now - at < WAIT_LIMIT);
        Laggards { before: if may_wait { self.far_back } else { 0 }, is_member_back }
    }
}
