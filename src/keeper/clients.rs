//! Tries the member as its clients would, for `step::clients` to judge.

use std::time::{Duration, Instant};

use futures::future::join_all;

use super::api_server::EtcdAccess;
use crate::etcd::EtcdClient;
use crate::etcd::survey::{Surveyor, own_client};
use crate::etcd::tls::Credentials;
use crate::settings::config::MemberConfig;
use crate::step::clients::{admit_differently, dialled_by_api_server, large_write_bytes};
use crate::step::observation::Clients;
use crate::wire::journal::{Member, Phase, ProcessId, Step};

/// A failure is tried again after this. What has worked holds for as long as the process and the phase do.
const RETRY_AFTER: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Trier {
    last: Option<((u32, Phase, ProcessId), Instant, Clients)>,
}

impl Trier {
    /// `live` is what the process runs.
    pub async fn try_member(
        &mut self,
        (member, step): (&Member, &Step),
        (process, live): (&ProcessId, &MemberConfig),
        api_server: impl FnOnce() -> Option<EtcdAccess>,
    ) -> Clients {
        let key = (step.number, step.phase, process.clone());
        if let Some((same, at, found)) = &self.last {
            let has_worked = found.unreached.is_empty() && !matches!(found.large_write, Some(Err(_)));
            if *same == key && (has_worked || at.elapsed() < RETRY_AFTER) {
                return found.clone();
            }
        }
        let is_unreached = async |etcd: EtcdClient| {
            let answer = Surveyor::default().ask_one(etcd.clone()).await;
            answer.is_none_or(|answer| Some(&answer.id) != member.id()).then(|| etcd.endpoint.to_string())
        };
        let unreached = join_all(etcds(member, step, live, api_server()).into_iter().map(is_unreached)).await;
        let large_write = match own_client(live).filter(|_| step.phase == Phase::Gating) {
            Some(etcd) => Some(etcd.try_write(large_write_bytes(member)).await.map_err(|error| format!("{error:#}"))),
            None => None,
        };
        let found = Clients { unreached: unreached.into_iter().flatten().collect(), large_write };
        self.last = Some((key, Instant::now(), found.clone()));
        found
    }
}

fn etcds(member: &Member, step: &Step, live: &MemberConfig, api_server: Option<EtcdAccess>) -> Vec<EtcdClient> {
    let (good, own) = (&member.good.config, Credentials::of(live));
    let (servers, credentials) = api_server.map(|client| (client.servers, client.credentials)).unzip();
    // The API server's key is used only where ours could get another answer.
    let differs = step.goal().is_some_and(|goal| admit_differently(good, &goal.config));
    let credentials = credentials.flatten().filter(|_| differs).unwrap_or_else(|| own.clone());
    let advertised = live.endpoints("advertise-client-urls").into_iter().map(|url| (url.dialable(), &own));
    let dialled = dialled_by_api_server(servers, good).into_iter().map(|url| (url, &credentials));
    advertised
        .chain(dialled)
        .map(|(endpoint, credentials)| EtcdClient { endpoint, credentials: credentials.clone() })
        .collect()
}
