//! What a keeper hears when it asks at a member's address. An answer is as old as its way back was long.

use super::keeper::Node;
use crate::ids::Millis;
use crate::keeper::host::{At, Etcd, Knock};
use crate::settings::config::MemberConfig;
use crate::sim::clock::SECOND;
use crate::sim::etcd::Raft;
use crate::sim::membership::Role;
use crate::sim::site::{Site, State};
use crate::step::observation::Answer;
use crate::wire::journal::Peer;
use crate::wire::rebuild::Record;

pub const TIMES_OUT: Millis = 2 * SECOND;

/// The node in a peer URL such as `https://10.0.2.1:2380`.
pub fn address(peer: &Peer) -> Option<usize> {
    let digit = peer.peer_urls.first().or(peer.client_urls.first())?.as_bytes().get("https://10.0.".len())?;
    digit.checked_sub(b'1').map(usize::from)
}

fn roster(raft: &Raft) -> Vec<Peer> {
    let mut peers: Vec<_> = raft.listings.iter().map(|listing| listing.peer.clone()).collect();
    peers.sort_by(|a, b| a.name.cmp(&b.name));
    peers
}

impl Node<'_> {
    /// Takes the turn's latency, or `timeout` if there is no answer.
    pub async fn reply<T>(&self, answer: Option<T>, timeout: Millis) -> Option<T> {
        if let Some(latency) = self.latency.get() {
            self.handle.wait(if answer.is_some() { latency } else { timeout }).await;
        }
        answer
    }

    /// Asks the machine at an address, if that can be reached.
    fn at<T>(&self, at: At<'_>, question: impl FnOnce(&Site, usize) -> Option<T>) -> Option<T> {
        let site = &self.handle.world().site;
        let node = if let At::Peer(peer, _) = at { address(peer)? } else { self.node };
        let is_there = || {
            let url = match at {
                At::Own(config) => config.probe_endpoint(),
                At::Peer(peer, _) => peer.endpoint(),
            };
            let machine = &site.machines[node];
            url.and_then(|url| url.ip()).is_none_or(|ip| {
                machine.answers_at(ip) || machine.process.is_none() && machine.addresses.held.contains(&ip)
            })
        };
        question(site, Some(node).filter(|node| site.reaches(self.node, *node) && (!site.has_moves || is_there()))?)
    }
}

impl Etcd for Node<'_> {
    async fn ask_within(&self, at: At<'_>, read_within: Millis) -> Option<Answer> {
        if matches!(at, At::Peer(peer, _) if peer.client_urls.is_empty()) {
            return None;
        }
        // A closed port and a learner say so at once. Any other read that cannot be served runs out of time.
        let is_prompt =
            |site: &Site, node: usize| match site.machines[node].process.as_ref().map(|process| process.state) {
                None | Some(State::Loading { .. }) => Some(()),
                Some(State::Up) => (site.serves(node) || site.machines[node].role == Role::Learner).then_some(()),
                Some(State::Stopping { .. } | State::LockedOut) => None,
            };
        let first = self.at(at, Site::answer);
        match self.reply(self.at(at, is_prompt), if first.is_some() { read_within } else { TIMES_OUT }).await {
            Some(()) => first,
            None => first.and_then(|_| self.at(at, Site::answer)),
        }
    }

    async fn quota(&self, at: At<'_>, _: &MemberConfig) -> Option<u64> {
        self.reply(self.at(at, |site, node| Some(site.machines[node].answering()?.quota)), TIMES_OUT).await
    }

    async fn roster(&self, at: At<'_>) -> Option<Vec<Peer>> {
        let list = |site: &Site, node: usize| {
            let machine = &site.machines[node];
            machine.answering().filter(|_| machine.role != Role::Learner).map(|_| roster(site.cluster_of(node)))
        };
        self.reply(self.at(at, list), TIMES_OUT).await
    }

    async fn record(&self, at: At<'_>) -> Option<Record> {
        let read =
            |site: &Site, node: usize| site.machines[node].answering().map(|_| site.cluster_of(node).record.clone());
        self.reply(self.at(at, read), TIMES_OUT).await?
    }

    /// The model raises no CORRUPT.
    async fn hash(&self, _: At<'_>) -> Option<u32> {
        None
    }

    async fn certificate_fault(&self, _: &MemberConfig) -> Option<String> {
        None
    }

    async fn knock(&self, peer: &Peer) -> Vec<Knock> {
        let knock = |site: &Site, node: usize| {
            Some(site.machines[node].process.as_ref().map_or(Knock::Refused, |_| Knock::Opened))
        };
        let heard = self.at(At::Peer(peer, &MemberConfig::default()), knock);
        vec![self.reply(heard, TIMES_OUT).await.unwrap_or(Knock::Unanswered)]
    }

    fn hang_up(&self) {}
}
