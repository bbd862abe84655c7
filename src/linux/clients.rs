//! Tries the member as its clients would, for `step::clients` to judge.

use futures::future::join_all;

use super::api_server::EtcdAccess;
use crate::etcd::tls::Credentials;
use crate::etcd::{EtcdClient, own_client};
use crate::settings::config::MemberConfig;
use crate::step::clients::{admit_differently, dialled_by_api_server, large_write_bytes};
use crate::step::observation::Clients;
use crate::wire::journal::{Member, Phase, Step};

/// `live` is what the process runs.
pub async fn try_member(member: &Member, step: &Step, live: &MemberConfig, api_server: Option<EtcdAccess>) -> Clients {
    let is_unreached = async |etcd: EtcdClient| {
        etcd.ask().await.is_none_or(|answer| Some(&answer.id) != member.id()).then(|| etcd.endpoint.to_string())
    };
    let unreached = join_all(etcds(member, step, live, api_server).into_iter().map(is_unreached)).await;
    let large_write = match own_client(live).filter(|_| step.phase == Phase::Gating) {
        Some(etcd) => Some(etcd.try_write(large_write_bytes(member)).await.map_err(|error| format!("{error:#}"))),
        None => None,
    };
    Clients { unreached: unreached.into_iter().flatten().collect(), large_write }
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
