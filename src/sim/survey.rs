//! What a keeper hears when it asks at the addresses of the members that it knows.

use super::etcd::Raft;
use super::keeper::Process;
use super::world::World;
use crate::step::observation::{Answer, Stranger, Survey};
use crate::wire::journal::{Journal, Peer, Work};
use crate::wire::messages::Command;

/// The node in a peer URL such as `https://cp2.example:2380`.
fn address(peer: &Peer) -> Option<usize> {
    let digit = peer.peer_urls.first().or(peer.client_urls.first())?.as_bytes().get("https://cp".len())?;
    digit.checked_sub(b'1').map(usize::from)
}

fn roster(raft: &Raft) -> Vec<Peer> {
    let mut peers: Vec<_> = raft.listings.iter().map(|listing| listing.peer.clone()).collect();
    peers.sort_by(|a, b| a.name.cmp(&b.name));
    peers
}

impl World {
    fn ask(&self, node: usize, journal: &Journal) -> Option<Answer> {
        let (machine, raft) = (&self.site.machines[node], self.site.cluster_of(node));
        let is_disarming = journal.step().is_some_and(|step| matches!(step.work, Work::Disarm));
        machine.answering().map(|pod| Answer {
            id: machine.id.clone(),
            cluster: raft.id.clone(),
            version: pod.version,
            serves: self.site.serves(node),
            is_leader: raft.leader == Some(node),
            committed: machine.log,
            applied: machine.log,
            db_size: machine.db_size,
            db_used: machine.db_size - machine.db_free,
            revision: machine.log as i64,
            corrupt: Default::default(),
            quota: is_disarming.then_some(pod.quota),
            alarms: raft.is_out_of_space.then(|| "NOSPACE".to_owned()).into_iter().collect(),
        })
    }

    pub fn survey(&self, node: usize, keeper: &Process) -> Survey {
        let (site, journal, mut survey) = (&self.site, &*keeper.journal, Survey::default());
        let Some(member) = &journal.member else { return survey };
        let creates_cluster = journal.rebuild().is_some_and(|rebuild| rebuild.new_cluster().is_some());
        let may_create =
            creates_cluster || keeper.inbox.request.as_ref().is_some_and(|it| matches!(it.command, Command::Create(_)));
        let hear = |survey: &mut Survey, at: usize, expected: Option<&Peer>| {
            let Some(answer) = self.ask(at, journal) else { return };
            let raft = site.cluster_of(at);
            let is_ours = member.identity.as_ref().map_or(!creates_cluster, |identity| identity.cluster == raft.id);
            if !is_ours {
                let (name, record) = (expected.map(Peer::label), raft.record.clone());
                survey.strangers.push(Stranger { name, answer: answer.clone(), record, roster: Some(roster(raft)) });
            } else if answer.serves && survey.roster.is_none() {
                survey.roster = Some(roster(raft));
            }
            match expected {
                None => survey.own = Some(answer),
                Some(peer) if is_ours && peer.id == answer.id => drop(survey.peers.insert(peer.id.clone(), answer)),
                Some(_) => {}
            }
        };
        if journal.rebuild().is_none() || site.machines[node].manifest.is_some() {
            hear(&mut survey, node, None);
        }
        for peer in member.roster.iter().filter(|peer| Some(&peer.id) != member.id()) {
            let Some(at) = address(peer).filter(|at| site.reaches(node, *at)) else {
                survey.silent.insert(peer.id.clone());
                continue;
            };
            survey.alive.extend(peer.learner.then(|| peer.id.clone()));
            if !peer.client_urls.is_empty() {
                hear(&mut survey, at, Some(peer));
            }
            if may_create && site.machines[at].process.is_none() {
                survey.refusing.insert(peer.id.clone());
            }
            if let Some(other) = self.keepers[at].process.as_ref() {
                survey.news.insert(peer.id.clone(), other.journal.news());
            }
            match if at == node { Some(keeper) } else { self.keepers[at].process.as_ref() } {
                None => drop(survey.silent.insert(peer.id.clone())),
                Some(other)
                    if other.journal.engagement().holds_back_peers(site.is_syncing(at))
                        || site.machines[at].is_kubeadm_running =>
                {
                    survey.busy.insert(peer.id.clone());
                }
                Some(_) => {}
            }
        }
        survey
    }

    /// A member from before the restore that serves, and not in this cluster.
    pub fn second_cluster(&self, node: usize, journal: &Journal) -> Option<String> {
        let (record, member, site) = (journal.restoration.as_ref()?, journal.member.as_ref()?, &self.site);
        let is_absent = |former: &&Peer| member.roster.iter().all(|peer| peer.peer_urls != former.peer_urls);
        let is_rival =
            |at: usize| site.reaches(node, at) && site.serves(at) && site.cluster_of(at).id != record.lineage.cluster;
        record.former.iter().filter(is_absent).find(|former| address(former).is_some_and(is_rival)).map(Peer::label)
    }
}
