//! When each Lease was last renewed, on this process's own clock. Another node's may be wrong.

use std::collections::BTreeMap;

use crate::api::freshness::AGENT_SILENT_AFTER;
use crate::api::time_of;
use crate::ids::NodeName;
use crate::plan::View;

/// An EtcdMember, and the Lease of its agent. Times are in Unix seconds.
#[derive(Default)]
pub struct Pulse {
    pub created: Option<i64>,
    pub version: Option<u64>,
    pub renewed: Option<i64>,
    /// The version of the EtcdMember that the Lease names.
    pub vouched_version: Option<u64>,
}

/// With each renewal, another clock may turn out to have lost this many seconds on ours.
const MOST_LOST: i64 = 10;

/// By the name of the Lease.
#[derive(Default)]
pub struct Hearing(BTreeMap<String, Renewal>);

/// In Unix seconds.
#[derive(Clone, Copy)]
struct Renewal {
    /// By its holder's clock.
    given: i64,
    /// When it is taken to have happened.
    heard: i64,
    /// When it was first seen.
    seen: i64,
}

impl Hearing {
    /// Only a renewal that is seen to happen counts as now, and no longer once its own time shows it to be seen late. At
    /// first sight, and after a restore, the Lease's own time is all there is.
    pub fn note(&mut self, name: &str, given: i64, now: i64) -> i64 {
        let (heard, seen) = match self.0.get(name) {
            Some(last) if given == last.given => (last.heard, last.seen),
            Some(last) if given > last.given => {
                // After a step of either clock only one renewal looks late, since the next keeps time with it.
                let (passed, waited) = (given - last.given, now - last.seen);
                if waited > passed + MOST_LOST {
                    (last.heard + passed + MOST_LOST, now)
                } else if 2 * waited < passed {
                    // A watch that catches up brings several at once.
                    (last.heard + passed, now)
                } else {
                    (now, now)
                }
            }
            Some(_) | None => (given, now),
        };
        self.0.insert(name.to_owned(), Renewal { given, heard: now.min(heard), seen });
        now.min(heard)
    }

    /// Marks the members whose agents are silent. Says whether those are others than before.
    pub fn mark(&mut self, view: &mut View, pulses: Vec<(NodeName, Pulse)>, now: i64) -> bool {
        let mut has_changed = false;
        for (node, pulse) in pulses {
            let Some(member) = view.members.get_mut(&node) else { continue };
            let since = self.silent_since(&node.0, &pulse, now).map(time_of);
            has_changed |= since.is_some() != member.silent_since.is_some();
            member.silent_since = since;
        }
        has_changed
    }

    /// When the agent was last heard, if that is too long ago.
    fn silent_since(&mut self, name: &str, pulse: &Pulse, now: i64) -> Option<i64> {
        // A Lease vouches for no older copy of the report than its own.
        let given = pulse.renewed.filter(|_| pulse.vouched_version <= pulse.version);
        let heard = given.map(|given| self.note(name, given, now)).or_else(|| Some(self.0.get(name)?.heard));
        let heard = heard.max(pulse.created).unwrap_or(0);
        (now - heard >= AGENT_SILENT_AFTER).then_some(heard)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn silent_since(hearing: &mut Hearing, renewed: i64, version: u64, now: i64) -> Option<i64> {
        let pulse = Pulse { created: None, version: Some(7), renewed: Some(renewed), vouched_version: Some(version) };
        hearing.silent_since("cp1", &pulse, now)
    }

    #[test]
    fn an_agent_is_heard_whatever_its_clock_says_and_only_while_it_renews() {
        for skew in [-900, 0, 900] {
            let hearing = &mut Hearing::default();
            silent_since(hearing, 1_000 + skew, 7, 1_000);
            let heard = [1_010, 1_049, 1_050].map(|now| silent_since(hearing, 1_010 + skew, 7, now));
            assert_eq!(heard, [None, None, Some(1_010)]);
        }
    }

    #[test]
    fn a_renewal_that_is_seen_after_an_outage_is_not_taken_for_new() {
        let hearing = &mut Hearing::default();
        let heard = [(1_000, 1_000), (1_010, 1_010), (1_020, 1_080)].map(|(at, now)| silent_since(hearing, at, 7, now));
        assert_eq!(heard, [None, None, Some(1_030)]);
        let just_started = &mut Hearing::default();
        let in_a_burst = [(1_000, 1_002), (1_010, 1_150), (1_020, 1_151), (1_021, 1_151)];
        let heard = in_a_burst.map(|(at, now)| silent_since(just_started, at, 7, now));
        assert_eq!(heard, [None, Some(1_020), Some(1_030), Some(1_031)]);
    }

    #[test]
    fn a_step_of_our_clock_silences_an_agent_for_one_renewal_only() {
        let hearing = &mut Hearing::default();
        let renewals = [(1_000, 1_000), (1_010, 1_010), (1_020, 1_920), (1_030, 1_930)];
        assert_eq!(renewals.map(|(at, now)| silent_since(hearing, at, 7, now)), [None, None, Some(1_030), None]);
    }

    #[test]
    fn neither_a_lease_out_of_a_backup_nor_one_for_a_newer_report_is_a_renewal() {
        let hearing = &mut Hearing::default();
        assert_eq!(silent_since(hearing, 1_000, 7, 1_000), None);
        assert_eq!(silent_since(hearing, 1_050, 8, 1_050), Some(1_000));
        assert_eq!(silent_since(hearing, 500, 7, 1_060), Some(500));
    }
}
