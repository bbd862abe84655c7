//! Asks every member how it is, all at once.

use std::collections::BTreeSet;

use futures::future::join_all;

use super::host::{At, Etcd, Knock};
use crate::ids::{MemberId, Millis};
use crate::safety::quorum;
use crate::settings::config::MemberConfig;
use crate::settings::relocation::addresses_in;
use crate::settings::urls::Endpoint;
use crate::step::observation::{NOBODY, Stranger, Survey};
use crate::wire::journal::{Journal, Member, Peer};

#[derive(Default)]
pub struct Surveyor {
    had_quorum: bool,
    /// With its revision. Nothing is written under CORRUPT, so a member's hash holds for as long as that does.
    hashes: Vec<(MemberId, i64, u32)>,
}

#[derive(Clone, Copy)]
pub struct Questions {
    pub own: bool,
    pub read_within: Millis,
    pub quotas: bool,
    /// A cluster is being created here, so a member of unknown identity is not taken for ours.
    pub new_cluster: bool,
}

impl Surveyor {
    /// `config` says how the own member is reached now. Peers are asked with the last good certificates,
    /// so that a revision with bad ones cannot make them look unhealthy. While none serves, `former` members
    /// are asked too, since one of them may have been restored.
    pub async fn survey(
        &mut self,
        etcd: &impl Etcd,
        member: &Member,
        config: &MemberConfig,
        former: &[Peer],
        questions: Questions,
    ) -> Survey {
        let is_absent = |old: &&Peer| {
            let is_own = config.identity().peer_urls.split(',').any(|own| old.peer_urls.iter().any(|url| url == own));
            !is_own && member.roster.iter().all(|peer| peer.client_urls != old.client_urls)
        };
        // A node that has never seen a quorum has only its member's word for where a restore may be found.
        let is_lost = member.roster.is_empty() && member.identity.is_some() && questions.own && !self.had_quorum;
        let unconfirmed = if is_lost { etcd.roster(At::Own(config)).await } else { None };
        let former = unconfirmed.as_deref().unwrap_or(former);
        let unmoved: Vec<_> = member.roster.iter().filter(|_| !self.had_quorum).filter_map(before_its_move).collect();
        let elsewhere = former.iter().filter(|_| !self.had_quorum).chain(&unmoved).filter(is_absent);
        let known = member.roster.iter().chain(elsewhere);
        let peers = known.filter(|peer| Some(&peer.id) != member.id()).map(|peer| At::Peer(peer, &member.good.config));
        let asked = join_all(questions.own.then_some(At::Own(config)).into_iter().chain(peers).map(async |at| {
            let mut answer = etcd.ask_within(at, questions.read_within).await?;
            if questions.quotas && answer.quota.is_none() {
                answer.quota = etcd.quota(at, config).await;
            }
            Some((at, answer))
        }));

        let (mut survey, mut serving) = (Survey::default(), Vec::new());
        for (at, answer) in asked.await.into_iter().flatten() {
            let expected = if let At::Peer(peer, _) = at { Some(peer) } else { None };
            let is_ours = member.identity.as_ref().map_or(!questions.new_cluster, |it| it.cluster == answer.cluster);
            if !is_ours {
                let (record, roster) = futures::join!(etcd.record(at), etcd.roster(at));
                survey.strangers.push(Stranger {
                    name: expected.map(Peer::label),
                    answer: answer.clone(),
                    record,
                    roster,
                });
            } else if expected.is_some_and(|peer| unmoved.contains(peer)) {
                // Only a restore is looked for there. Otherwise a member on two networks would count twice.
                continue;
            } else if answer.serves {
                serving.push((answer.id.clone(), answer.revision, at));
            }
            match expected {
                None => survey.own = Some(answer),
                Some(peer) if is_ours && peer.id == answer.id => drop(survey.peers.insert(answer.id.clone(), answer)),
                Some(_) => {}
            }
        }
        // The list is not linearizable, but this member has just applied everything for a read that was.
        if let Some((.., at)) = serving.first() {
            survey.roster = etcd.roster(*at).await;
        }
        self.had_quorum = survey.roster.is_some();
        self.name_the_corrupt(etcd, &mut survey, serving).await;
        survey
    }

    /// For when etcd's alarm names no member, as its periodic check does in 3.4 and 3.5.
    async fn name_the_corrupt(&mut self, etcd: &impl Etcd, survey: &mut Survey, serving: Vec<(MemberId, i64, At<'_>)>) {
        let known = std::mem::take(&mut self.hashes);
        if !survey.corrupt().iter().any(|id| id.0 == NOBODY) {
            return;
        }
        let hash = async |(id, revision, at)| {
            let hash = match known.iter().find(|it| (&it.0, it.1) == (&id, revision)) {
                Some((.., hash)) => *hash,
                None => etcd.hash(at).await?,
            };
            Some((id, revision, hash))
        };
        self.hashes = join_all(serving.into_iter().map(hash)).await.into_iter().flatten().collect();

        let count = survey.roster.iter().flatten().filter(|peer| !peer.learner).count();
        let alike = |one: &(MemberId, i64, u32)| self.hashes.iter().filter(|it| (it.1, it.2) == (one.1, one.2)).count();
        survey.hashes_agree = self.hashes.first().is_some_and(|one| alike(one) == count);
        // Without a majority nobody can say who is right, so none is taken for sound.
        let odd: Vec<_> =
            self.hashes.iter().filter(|one| alike(one) < quorum(count)).map(|one| one.0.clone()).collect();
        survey.own.iter_mut().chain(survey.peers.values_mut()).for_each(|answer| answer.corrupt.extend(odd.clone()));
    }
}

/// A member in mid-move advertises its new address, but a restore there takes it back to the one of its peer URL.
fn before_its_move(peer: &Peer) -> Option<Peer> {
    let url = Endpoint { host: addresses_in(&peer.peer_urls).next()?.to_string(), ..peer.endpoint()? };
    Some(Peer { client_urls: vec![url.to_string()], ..peer.clone() }).filter(|it| it.endpoint() != peer.endpoint())
}

/// The other voters at whose address a machine answers, and no etcd. Silence proves nothing.
pub async fn refusing(etcd: &impl Etcd, member: &Member) -> BTreeSet<MemberId> {
    let refuses = async |peer: &Peer| {
        let knocks = etcd.knock(peer).await;
        (!knocks.is_empty() && knocks.iter().all(|it| *it == Knock::Refused)).then(|| peer.id.clone())
    };
    join_all(member.other_voters().map(refuses)).await.into_iter().flatten().collect()
}

/// The learners whose machine is up. etcd's own ports must be open between the nodes, which the keepers' need not be.
pub async fn alive_learners(etcd: &impl Etcd, member: &Member) -> BTreeSet<MemberId> {
    let is_up =
        async |peer: &Peer| etcd.knock(peer).await.iter().any(|it| *it != Knock::Unanswered).then(|| peer.id.clone());
    join_all(member.roster.iter().filter(|peer| peer.learner).map(is_up)).await.into_iter().flatten().collect()
}

/// A member from before the restore that serves, and not in this cluster.
pub async fn second_cluster(etcd: &impl Etcd, journal: &Journal) -> Option<String> {
    let (record, member) = journal.restoration.as_ref().zip(journal.member.as_ref())?;
    let is_absent = |former: &&Peer| member.roster.iter().all(|peer| peer.peer_urls != former.peer_urls);
    let ask = async |former: &Peer| {
        let answer = etcd.ask(At::Peer(former, &member.good.config)).await?;
        (answer.serves && answer.cluster != record.lineage.cluster).then(|| former.label())
    };
    join_all(record.former.iter().filter(is_absent).map(ask)).await.into_iter().flatten().next()
}
