//! Connections that are kept between the keeper's turns: a TLS handshake costs more than all the questions.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use etcd_client::Client;
use futures::future::join_all;

use super::tls::Credentials;
use super::{EtcdClient, own_client, questions, quota};
use crate::ids::Millis;
use crate::keeper::host::{At, Etcd, Knock};
use crate::settings::config::MemberConfig;
use crate::settings::urls::Endpoint;
use crate::step::observation::Answer;
use crate::wire::journal::Peer;
use crate::wire::rebuild::Record;

/// A member reads its whole database for this.
const HASH_WITHIN: Duration = Duration::from_secs(120);
const LOOK_EVERY: Duration = Duration::from_millis(5);

#[derive(Default)]
pub struct Connections(Mutex<BTreeMap<String, Connection>>);

struct Connection {
    etcd: EtcdClient,
    client: Client,
    is_used: bool,
}

pub fn etcd_at(at: At<'_>) -> Option<EtcdClient> {
    match at {
        At::Own(config) => own_client(config),
        At::Peer(peer, config) => Some(EtcdClient { endpoint: peer.endpoint()?, credentials: Credentials::of(config) }),
    }
}

impl Connections {
    fn all(&self) -> MutexGuard<'_, BTreeMap<String, Connection>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Those that have given no answer since the last call.
    pub fn close_unused(&self) {
        self.all().retain(|_, connection| std::mem::take(&mut connection.is_used));
    }

    /// From the own member. etcd looks whether that is done only every 100 ms, so the successor is asked too.
    pub async fn move_leader(&self, own: &MemberConfig, to: &Peer) -> Result<()> {
        let known = match self.client(At::Own(own)) {
            Some(known) => known,
            None => own_client(own).context("the member has no client URL")?.client().await?,
        };
        let successor = self.client(At::Peer(to, own));
        let leads = async {
            let mut successor = successor?;
            loop {
                let status = successor.status().await.ok()?;
                if Some(status.leader()) == status.header().map(|header| header.member_id()) {
                    return Some(());
                }
                tokio::time::sleep(LOOK_EVERY).await;
            }
        };
        tokio::select! {
            moved = super::move_leader(known, &to.id) => moved,
            Some(()) = leads => Ok(()),
        }
    }

    /// Of a member that has just answered.
    fn client(&self, at: At<'_>) -> Option<Client> {
        Some(self.all().get(&etcd_at(at)?.endpoint.to_string())?.client.clone())
    }
}

impl Etcd for Connections {
    /// Dials unless a connection with the same certificates is known. One that gives no answer is dropped.
    async fn ask_within(&self, at: At<'_>, read_within: Millis) -> Option<Answer> {
        let etcd = etcd_at(at)?;
        let known = self.all().remove(&etcd.endpoint.to_string()).filter(|known| known.etcd == etcd);
        let client = match known {
            Some(known) => known.client,
            None => etcd.client().await.inspect_err(|error| tracing::debug!("{error:#}")).ok()?,
        };
        let answer = questions::ask(&client, Duration::from_millis(read_within)).await?;
        self.all().insert(etcd.endpoint.to_string(), Connection { etcd, client, is_used: true });
        Some(answer)
    }

    async fn quota(&self, at: At<'_>, own: &MemberConfig) -> Option<u64> {
        quota::in_metrics(&etcd_at(at)?, own, matches!(at, At::Own(_))).await
    }

    async fn roster(&self, at: At<'_>) -> Option<Vec<Peer>> {
        questions::roster(self.client(at)?).await
    }

    async fn record(&self, at: At<'_>) -> Option<Record> {
        questions::record(&self.client(at)?).await
    }

    async fn hash(&self, at: At<'_>) -> Option<u32> {
        Some(tokio::time::timeout(HASH_WITHIN, self.client(at)?.hash_kv(0)).await.ok()?.ok()?.hash())
    }

    async fn certificate_fault(&self, own: &MemberConfig) -> Option<String> {
        own_client(own).filter(|etcd| etcd.endpoint.tls)?.certificate_fault().await
    }

    /// The client port opens late, and a member may vote before that.
    async fn knock(&self, peer: &Peer) -> Vec<Knock> {
        let ports = Endpoint::list(&peer.peer_urls.join(",")).into_iter().chain(peer.endpoint());
        join_all(ports.map(async |port| questions::knock_at(&port).await)).await
    }

    fn hang_up(&self) {
        self.all().clear();
    }
}
