//! When a member may go back one minor.

use super::observation::Observation;
use crate::wire::journal::Member;

/// The older minor that may start on the member's data now. etcd raises the data's version again within seconds,
/// unless a downgrade is enabled or some member runs that minor.
pub fn older_minor(member: &Member, seen: &Observation) -> Option<u32> {
    let own = member.answer(seen)?;
    let is_held_there = |minor: &u32| {
        own.downgrade == Some(*minor) || seen.survey.peers.values().any(|peer| peer.version.minor == *minor)
    };
    own.storage.filter(|minor| *minor < own.version.minor).filter(is_held_there)
}
