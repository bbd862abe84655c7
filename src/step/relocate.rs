//! A step that moves the member to another address. Its certificates get the name first, and the member list the new
//! peer URL once any member serves and, if the old address still works, the step is cleared.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use super::reason::Reason;
use super::rollback_target::{Why, rollback_target};
use super::{Action, Observation, Turn, clearance};
use crate::ids::digest;
use crate::settings::config::is_unit;
use crate::settings::relocation::{Relocation, addresses_in, in_text};
use crate::settings::urls::Endpoint;
use crate::wire::journal::{Journal, Manifest, Member, Peer, Phase, Probation, Purpose, Step, Work};

/// How the node stands for a move.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Place {
    /// Why the member cannot go to the new address.
    pub fault: Option<String>,
    pub has_old_address: bool,
    /// A certificate of the member lacks the new address.
    pub lacks_name: bool,
}

impl Step {
    pub fn relocation(&self) -> Option<(Relocation, &BTreeMap<String, IpAddr>)> {
        match &self.purpose {
            Some(Purpose::Move(relocation, peers)) if self.goes_forward() => Some((*relocation, peers)),
            Some(Purpose::Move(..) | Purpose::ReloadCa) | None => None,
        }
    }
}

/// Why this member cannot have the address, whatever its node has.
pub fn conflict(
    member: &Member,
    Relocation { from, to, .. }: Relocation,
    peers: &BTreeMap<String, IpAddr>,
) -> Option<String> {
    if from.is_ipv4() != to.is_ipv4() {
        return Some(format!("{from} and {to} are of different families; choose an address like the old one"));
    }
    // Each takes over an address only once that is free in the member list.
    let mut wanted = to;
    for _ in 0..=member.roster.len() {
        let owner = owner_of(&member.roster, wanted)?;
        let name = owner.label();
        match peers.get(&name).filter(|next| **next != wanted) {
            _ if Some(&owner.id) == member.id() && wanted == to => return None,
            _ if Some(&owner.id) == member.id() => break,
            Some(next) => wanted = *next,
            None => {
                return Some(format!(
                    "member {name} has the address {wanted}; choose another, or move that member first. If it has moved too, name it in --peer"
                ));
            }
        }
    }
    Some(
        "the members have swapped addresses, which etcd's member list cannot follow; give one an address that none had"
            .into(),
    )
}

fn owner_of(roster: &[Peer], address: IpAddr) -> Option<&Peer> {
    roster.iter().find(|peer| has(&peer.peer_urls, address))
}

fn has(urls: &[String], address: IpAddr) -> bool {
    addresses_in(urls).any(|it| it == address)
}

/// A mistake in `--peer` would send etcd away from a member that it reaches.
pub fn check_peers(member: &Member, peers: &BTreeMap<String, IpAddr>, seen: &Observation) -> Result<(), String> {
    let is_elsewhere = |peer: &&Peer| {
        peers.get(&peer.label()).is_some_and(|to| !has(&peer.client_urls, *to) && !has(&peer.peer_urls, *to))
    };
    let found = member.other_voters().filter(is_elsewhere).find(|peer| seen.survey.peer_serves(&peer.id));
    found.map_or(Ok(()), |peer| Err(format!("--peer: {} serves at another address; leave it out", peer.label())))
}

pub fn work(
    journal: &Journal,
    member: &Member,
    to: Relocation,
    peers: &BTreeMap<String, IpAddr>,
) -> Result<Work, String> {
    if is_unit(&member.good.file) {
        return Err(Reason::OwnedBySystemd(member.good.file.clone()).to_string());
    }
    if let Some(name) = peers.keys().find(|name| member.other_voters().all(|peer| peer.label() != **name)) {
        let known: Vec<_> = member.other_voters().map(Peer::label).collect();
        return Err(format!("--peer: {name} is no other member; those are [{}]", known.join(", ")));
    }
    let good = rollback_target(member, Why::Repair(journal.step()));
    conflict(member, to, peers).map_or_else(|| Ok(Work::Install(moved(&good, to)?.into())), Err)
}

fn moved(manifest: &Manifest, relocation: Relocation) -> Result<Manifest, String> {
    match relocation.config(&manifest.config) {
        same if same == manifest.config => Ok(manifest.clone()),
        config => Manifest::of(config).map_err(|invalid| invalid.to_string()),
    }
}

/// What comes before the phase's own work.
pub(super) fn tend(turn: &Turn<'_>) -> Option<Action> {
    let (relocation, peers) = turn.step.relocation()?;
    if let Some(place) = turn.seen.place.as_ref().filter(|_| turn.step.phase == Phase::Waiting) {
        match &place.fault {
            Some(fault) => return Some(super::switch::give_up(turn, fault.clone())),
            None if relocation.keeps_old && !place.has_old_address && !turn.step.is_disturbed() => {
                return Some(turn.end(Ok(format!("the node no longer has {}", relocation.from)), |_| {}));
            }
            // With the others gone too, the old address is of no use.
            None if relocation.keeps_old
                && !peers.is_empty()
                && turn.unhealthy_for.is_some()
                && !turn.step.is_disturbed() =>
            {
                return Some(turn.end(Ok(format!("the member does not serve at {}", relocation.from)), |_| {}));
            }
            None if place.lacks_name => return Some(Action::AddName(relocation.to)),
            None => {}
        }
    }
    if relocation.keeps_old {
        return None;
    }
    // A member that still works at its old address leaves that only together with the member list.
    let can_stay = turn.seen.place.as_ref().is_some_and(|place| place.has_old_address)
        && peers.is_empty()
        && !turn.step.is_disturbed();
    let Some(roster) = &turn.seen.survey.roster else {
        return match turn.unhealthy_for {
            None => Some(Action::Wait(Reason::Joining)),
            Some(_) => can_stay.then_some(Action::Wait(Reason::AddressKept)),
        };
    };
    // While the step waits, kubeadm may write a manifest that has only the old address.
    if can_stay && clearance::check(turn).is_err() {
        return None;
    }
    // Before 3.5.31 and 3.6.12, an update promotes a learner.
    let updates = roster.iter().filter(|peer| !peer.learner).filter_map(|peer| {
        let (to, urls) = match Some(&peer.id) == turn.member.id() {
            true => (relocation.to, turn.step.goal()?.config.identity().peer_urls.to_owned()),
            false => {
                let (from, to) = (addresses_in(&peer.peer_urls).next()?, *peers.get(&peer.label())?);
                // A member tells the cluster its client URL as it starts, which shows that it is there.
                has(&peer.client_urls, to).then_some(())?;
                (to, Relocation { from, to, keeps_old: false }.urls("listen-peer-urls", &peer.peer_urls.join(",")))
            }
        };
        let urls: Vec<_> = urls.split(',').map(str::to_owned).collect();
        (has(&urls, to) && !has(&peer.peer_urls, to)).then(|| match owner_of(roster, to) {
            None => Some(Action::UpdatePeerUrls(peer.id.clone(), urls)),
            Some(_) if Some(&peer.id) != turn.member.id() => None,
            Some(owner) => Some(Action::Wait(Reason::Refused(format!(
                "the member list still has {} at {to}; move that member too",
                owner.label()
            )))),
        })?
    });
    updates.min_by_key(|action| matches!(action, Action::Wait(_)))
}

/// Where the member list has other members, and where they are now. With most of them moved there is no quorum to
/// correct the list, until this node's kernel sends etcd to the right place.
pub fn reroutes(journal: &Journal) -> Vec<(SocketAddr, IpAddr)> {
    let Some(((_, peers), member)) = journal.step().and_then(Step::relocation).zip(journal.member.as_ref()) else {
        return Vec::new();
    };
    let route = |peer: &Peer| {
        let (url, to) = (Endpoint::list(&peer.peer_urls.join(",")).into_iter().next()?, *peers.get(&peer.label())?);
        Some((SocketAddr::new(url.ip().filter(|from| *from != to)?, url.port), to))
    };
    member.other_voters().filter_map(route).collect()
}

/// Once the member has passed its gate, everything that it could be sent back to moves with it.
pub fn arrive(member: &mut Member, relocation: Relocation) {
    let Relocation { from, to, keeps_old } = relocation;
    // Orders that were written for the old address are declined.
    member.adoption = digest(&(&member.adoption, relocation));
    (member.base, member.overrides) = (relocation.base(&member.base), relocation.flags(&member.overrides));
    member.kubeadm.before = member.kubeadm.before.as_ref().map(|base| relocation.base(base).into());
    member.probation = member.probation.take().and_then(|probation| moved_probation(*probation, relocation));
    if !keeps_old {
        member.moved_from = Some(from).filter(|from| *from != to).or(member.moved_from);
        let original = &mut member.original;
        (original.text, original.config) = (in_text(&original.text, from, to), relocation.config(&original.config));
    }
}

fn moved_probation(probation: Probation, relocation: Relocation) -> Option<Box<Probation>> {
    let previous = moved(&probation.previous, relocation).ok()?;
    let earlier = probation.earlier.and_then(|earlier| moved_probation(*earlier, relocation));
    Some(Probation { previous, edited: None, earlier, ..probation }.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// cp1 moves. Member N is listed at 10.0.0.N.
    fn obstacle(to: u8, peers: &[(&str, u8)]) -> String {
        let at = |last: u8| IpAddr::from([10, 0, 0, last]);
        let peer = |n: u8| Peer {
            id: format!("a{n}").as_str().into(),
            name: format!("cp{n}"),
            peer_urls: vec![format!("https://{}:2380", at(n))],
            ..Peer::default()
        };
        let member = Member { roster: [1, 2, 3].map(peer).into(), ..crate::step::tests::node().0.member.unwrap() };
        let peers = peers.iter().map(|(name, last)| (name.to_string(), at(*last))).collect();
        conflict(&member, Relocation { from: at(1), to: at(to), keeps_old: false }, &peers).unwrap_or_default()
    }

    #[test]
    fn an_address_can_be_had_once_its_owner_moves_on() {
        assert_eq!([obstacle(9, &[]), obstacle(1, &[]), obstacle(2, &[("cp2", 3), ("cp3", 9)])], ["", "", ""]);
        assert!(obstacle(2, &[]).starts_with("member cp2 has the address 10.0.0.2"));
        assert!(obstacle(2, &[("cp2", 3)]).starts_with("member cp3 has the address 10.0.0.3"));
        assert!(obstacle(2, &[("cp2", 3), ("cp3", 1)]).contains("swapped"));
    }
}
