//! Asks every member how it is, all at once.

use std::collections::{BTreeMap, BTreeSet};

use etcd_client::{Client, Error, GetOptions, StatusResponse};
use futures::future::join_all;
use tokio::time::timeout;

use super::hashes::Hashes;
use super::tls::Credentials;
use super::{ANSWER_WITHIN, EtcdClient, RECORD_KEY, http, quota};
use crate::ids::{ClusterId, MemberId};
use crate::settings::config::MemberConfig;
use crate::settings::urls::Endpoint;
use crate::step::observation::{Answer, Stranger, Survey};
use crate::wire::journal::{Member, Peer};
use crate::wire::rebuild::Record;

/// Keeps connections between surveys: a TLS handshake costs more than all the questions.
#[derive(Default)]
pub struct Surveyor {
    clients: BTreeMap<String, (EtcdClient, Client)>,
    /// Why TLS with the own member failed in the last survey.
    pub certificate_fault: Option<String>,
    had_quorum: bool,
    hashes: Hashes,
}

#[derive(Clone, Copy)]
pub struct Questions {
    pub own: bool,
    pub quotas: bool,
    /// If the own member gives no answer, find out whether a certificate is why.
    pub diagnosis: bool,
    /// A cluster is being created here, so a member of unknown identity is not taken for ours.
    pub new_cluster: bool,
}

pub fn own_client(config: &MemberConfig) -> Option<EtcdClient> {
    Some(EtcdClient { endpoint: config.probe_endpoint()?, credentials: Credentials::of(config) })
}

impl Surveyor {
    /// An open connection outlives its certificates, and a restarted member will have none open.
    pub fn hang_up(&mut self) {
        self.clients.clear();
    }

    pub async fn ask_one(&mut self, etcd: EtcdClient) -> Option<Answer> {
        let (client, answer) = ask_at(&etcd, std::mem::take(&mut self.clients).into_values().next()).await?;
        self.clients.insert(etcd.endpoint.to_string(), (etcd, client));
        Some(answer)
    }

    /// `config` says how the own member is reached now. Peers are asked with the last good certificates,
    /// so that a revision with bad ones cannot make them look unhealthy. While none serves, `former` members
    /// are asked too, since one of them may have been restored.
    pub async fn survey(
        &mut self,
        member: &Member,
        config: &MemberConfig,
        former: &[Peer],
        questions: Questions,
    ) -> Survey {
        let credentials = Credentials::of(&member.good.config);
        let is_absent = |old: &&Peer| {
            let is_own = config.identity().peer_urls.split(',').any(|own| old.peer_urls.iter().any(|url| url == own));
            !is_own && member.roster.iter().all(|peer| peer.client_urls != old.client_urls)
        };
        let known: Vec<_> =
            member.roster.iter().chain(former.iter().filter(|_| !self.had_quorum).filter(is_absent)).collect();
        let peers = known.iter().filter(|peer| Some(&peer.id) != member.id()).filter_map(|peer| {
            Some((Some(&peer.id), EtcdClient { endpoint: peer.endpoint()?, credentials: credentials.clone() }))
        });
        let etcds = own_client(config).filter(|_| questions.own).map(|etcd| (None, etcd)).into_iter().chain(peers);
        let mut kept = std::mem::take(&mut self.clients);
        let asked = join_all(etcds.map(|(expected, etcd)| {
            let known = kept.remove(&etcd.endpoint.to_string());
            async move {
                let (client, mut answer) = ask_at(&etcd, known).await?;
                if questions.quotas && answer.quota.is_none() {
                    answer.quota = quota::in_metrics(&etcd, config, expected.is_none()).await;
                }
                Some((expected, etcd, client, answer))
            }
        }));

        let mut survey = Survey::default();
        let (mut source, mut voters) = (None, Vec::new());
        for (expected, etcd, client, answer) in asked.await.into_iter().flatten() {
            let is_ours = member.identity.as_ref().map_or(!questions.new_cluster, |it| it.cluster == answer.cluster);
            if is_ours && answer.serves && source.is_none() {
                source = Some(client.clone());
            }
            if is_ours && answer.serves {
                voters.push((answer.id.clone(), answer.revision, client.clone()));
            }
            if !is_ours {
                let name = known.iter().find(|peer| Some(&peer.id) == expected).map(|peer| peer.label());
                let (record, roster) = tokio::join!(record(&client), roster(client.clone()));
                survey.strangers.push(Stranger { name, answer: answer.clone(), record, roster });
            }
            self.clients.insert(etcd.endpoint.to_string(), (etcd, client));
            match expected {
                None => survey.own = Some(answer),
                Some(id) if is_ours && *id == answer.id => drop(survey.peers.insert(answer.id.clone(), answer)),
                Some(_) => {}
            }
        }
        let silent = own_client(config).filter(|etcd| questions.own && survey.own.is_none() && etcd.endpoint.tls);
        self.certificate_fault = match silent.filter(|_| questions.diagnosis) {
            Some(etcd) => etcd.certificate_fault().await,
            None => None,
        };
        if let Some(client) = source {
            survey.roster = roster(client).await;
        }
        self.had_quorum = survey.roster.is_some();
        self.hashes.name_the_corrupt(&mut survey, voters).await;
        survey
    }
}

/// The other voters at whose address a machine answers, and no etcd. Silence proves nothing.
pub async fn refusing(member: &Member) -> BTreeSet<MemberId> {
    let refuses = async |peer: &Peer| {
        let knocks = knock(peer).await;
        (!knocks.is_empty() && knocks.iter().all(|it| *it == Knock::Refused)).then(|| peer.id.clone())
    };
    join_all(member.other_voters().map(refuses)).await.into_iter().flatten().collect()
}

/// The learners whose machine is up. etcd's own ports must be open between the nodes, which the keepers' need not be.
pub async fn alive_learners(member: &Member) -> BTreeSet<MemberId> {
    let is_up =
        async |peer: &Peer| knock(peer).await.iter().any(|it| *it != Knock::Unanswered).then(|| peer.id.clone());
    join_all(member.roster.iter().filter(|peer| peer.learner).map(is_up)).await.into_iter().flatten().collect()
}

#[derive(Clone, Copy, PartialEq)]
pub enum Knock {
    Opened,
    Refused,
    Unanswered,
}

pub async fn knock_at(port: &Endpoint) -> Knock {
    let is_refusal = |error: &std::io::Error| error.kind() == std::io::ErrorKind::ConnectionRefused;
    match timeout(ANSWER_WITHIN, http::dial(port)).await {
        Ok(Ok(_)) => Knock::Opened,
        Ok(Err(error)) if error.downcast_ref().is_some_and(is_refusal) => Knock::Refused,
        Ok(Err(_)) | Err(_) => Knock::Unanswered,
    }
}

/// The client port opens late, and a member may vote before that.
async fn knock(peer: &Peer) -> Vec<Knock> {
    let ports = Endpoint::list(&peer.peer_urls.join(",")).into_iter().chain(peer.endpoint());
    join_all(ports.map(async |port| knock_at(&port).await)).await
}

async fn record(client: &Client) -> Option<Record> {
    let options = Some(GetOptions::new().with_serializable());
    let found = timeout(ANSWER_WITHIN, client.kv_client().get(RECORD_KEY, options)).await.ok()?.ok()?;
    serde_json::from_slice(found.kvs().first()?.value()).ok()
}

/// Dials unless a connection with the same endpoint and certificates is known. One that gives no answer is dropped.
async fn ask_at(etcd: &EtcdClient, known: Option<(EtcdClient, Client)>) -> Option<(Client, Answer)> {
    let client = match known.filter(|(same, _)| same == etcd) {
        Some((_, client)) => client,
        None => etcd.client().await.inspect_err(|error| tracing::debug!("{error:#}")).ok()?,
    };
    let answer = ask(&client).await?;
    Some((client, answer))
}

async fn ask(client: &Client) -> Option<Answer> {
    let (mut maintenance, mut kv) = (client.maintenance_client(), client.kv_client());
    let (status, read) =
        tokio::join!(timeout(ANSWER_WITHIN, maintenance.status()), timeout(ANSWER_WITHIN, kv.get("health", None)));
    let status = status.ok()?.inspect_err(|error| tracing::debug!("{error}")).ok()?;
    answer(&status, read.is_ok_and(|read| read.err().is_none_or(|error| is_refusal(&error))))
}

/// etcd checks permissions and alarms only after it has reached consensus on the read.
pub(super) fn is_refusal(error: &Error) -> bool {
    const REFUSALS: [&str; 3] = ["permission denied", "user name is empty", "corrupt cluster"];
    matches!(error, Error::GRpcStatus(status) if REFUSALS.iter().any(|text| status.message().contains(text)))
}

fn named_member(alarm: &str) -> Option<MemberId> {
    // An id of 0 is left out.
    let id: u64 =
        alarm.split_once("memberID:").map_or(Some(0), |(_, rest)| rest.split_whitespace().next()?.parse().ok())?;
    Some(MemberId(format!("{id:x}")))
}

fn answer(status: &StatusResponse, has_read: bool) -> Option<Answer> {
    let header = status.header()?;
    // Status lists the alarms without a round of consensus, which asking for them would cost.
    let alarms = status.errors().iter().filter_map(|error| error.split_once("alarm:")?.1.split_whitespace().next());
    let version = status.version().parse().ok()?;
    Some(Answer {
        id: MemberId(format!("{:x}", header.member_id())),
        cluster: ClusterId(format!("{:x}", header.cluster_id())),
        version,
        serves: has_read && !status.is_learner(),
        is_leader: status.leader() == header.member_id(),
        committed: status.raft_index(),
        applied: status.raft_applied_index(),
        db_size: status.db_size().try_into().unwrap_or(0),
        quota: quota::in_status(version, status.db_size_quota()),
        alarms: alarms.map(str::to_owned).collect(),
        corrupt: status.errors().iter().filter(|it| it.contains("CORRUPT")).filter_map(|it| named_member(it)).collect(),
        db_used: status.raft_used_db_size().try_into().unwrap_or(0),
        revision: header.revision(),
    })
}

/// The list is not linearizable, but this member has just applied everything for a read that was.
pub async fn roster(mut client: Client) -> Option<Vec<Peer>> {
    let list = timeout(ANSWER_WITHIN, client.member_list()).await.ok()?.ok()?;
    let peer = |member: &etcd_client::Member| Peer {
        id: MemberId(format!("{:x}", member.id())),
        name: member.name().to_owned(),
        client_urls: member.client_urls().to_vec(),
        peer_urls: member.peer_urls().to_vec(),
        learner: member.is_learner(),
    };
    let mut peers: Vec<_> = list.members().iter().map(peer).collect();
    peers.sort_by(|a, b| (&a.name, &a.id).cmp(&(&b.name, &b.id)));
    Some(peers)
}
