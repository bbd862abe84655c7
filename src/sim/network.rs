//! Addresses. Each machine has two that it may hold, and a member is reached only where all the parts agree.

use std::net::IpAddr;

use super::pod::Pod;
use super::site::{Machine, Site};
use crate::settings::relocation::addresses_in;
use crate::settings::urls::Endpoint;

pub fn first_address(node: usize) -> IpAddr {
    [10, 0, node as u8 + 1, 1].into()
}

pub fn other_address(address: IpAddr) -> IpAddr {
    let IpAddr::V4(ip) = address else { return address };
    let [a, b, c, d] = ip.octets();
    [a, b, c, 3 - d].into()
}

pub fn url(address: IpAddr, port: u16) -> Vec<String> {
    vec![Endpoint::new(true, &address.to_string(), port).to_string()]
}

#[derive(Default)]
pub struct Addresses {
    /// The first is where its connections come from.
    pub held: Vec<IpAddr>,
    /// In its certificates.
    pub names: Vec<IpAddr>,
    /// The nodes to which its kernel sends etcd at the right address, whatever the member list says.
    pub rerouted: Vec<IpAddr>,
}

impl Machine {
    pub fn answers_at(&self, address: IpAddr) -> bool {
        let listens = self.process.as_ref().is_some_and(|process| process.pod.listens_on.contains(&address));
        listens && self.addresses.held.contains(&address) && self.addresses.names.contains(&address)
    }

    pub fn lacks_address_of(&self, pod: &Pod) -> Option<IpAddr> {
        pod.listens_on.iter().copied().find(|address| !self.addresses.held.contains(address))
    }
}

impl Site {
    /// Where the member list has this member.
    pub fn listed_address(&self, node: usize) -> Option<IpAddr> {
        addresses_in(&self.cluster_of(node).listing(node)?.peer.peer_urls).next()
    }

    /// A peer's certificate must name the address that its connection comes from.
    fn can_dial(&self, from: usize, to: usize) -> bool {
        let (own, other) = (&self.machines[from].addresses, &self.machines[to]);
        let is_let_in = own.held.first().is_some_and(|source| own.names.contains(source));
        is_let_in && self.listed_address(to).iter().chain(&own.rerouted).any(|address| other.answers_at(*address))
    }

    /// One direction is enough for raft.
    pub fn is_linked(&self, node: usize) -> bool {
        let mut others = self.cluster_of(node).voters().filter(|other| *other != node).peekable();
        !self.has_moves
            || others.peek().is_none()
            || others.any(|other| self.can_dial(node, other) || self.can_dial(other, node))
    }

    /// A member tells the cluster its client URL as it starts.
    pub fn publish_client_urls(&mut self, generation: usize, members: &[usize]) {
        for &node in members.iter().filter(|_| self.has_moves).collect::<Vec<_>>() {
            let Some(urls) = self.machines[node].answering().map(|pod| url(pod.advertises, 2379)) else { continue };
            let listings = self.cluster_mut(generation).listings.iter_mut();
            listings.filter(|it| it.node == node).for_each(|it| it.peer.client_urls.clone_from(&urls));
        }
    }
}
