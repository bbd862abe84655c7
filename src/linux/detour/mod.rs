//! The detour: while the member restarts, the node's API server reaches a healthy peer through its usual address. Where
//! no peer can serve, its requests wait for the member.

mod calls;
pub mod closing;
mod ends;
pub mod hold;
mod netlink;
mod nftables;
mod passthrough;
mod relay;
mod renewal;
pub mod reroute;
mod route;
mod rule;
pub mod sockets;
#[cfg(test)]
mod tests;
mod upstream;
mod watches;

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use netlink_packet_netfilter::NetfilterProtoFamily as Family;
use tokio::sync::watch;

use self::ends::Ends;
use self::nftables::Table;
use self::relay::{KnownClient, Relay};
use self::renewal::Renewal;
use self::rule::Rule;
use self::sockets::TcpSocket;
use super::api_server::{ApiServer, EtcdAccess};
use crate::etcd::connections::etcd_at;
use crate::etcd::tls::Credentials;
use crate::etcd::{ANSWER_WITHIN, http};
use crate::ids::Millis;
use crate::keeper::host::At;
use crate::settings::config::MemberConfig;
use crate::settings::urls::Endpoint;

/// Well inside the rule's expiry.
const RENEW_EVERY: Duration = Duration::from_millis(500);
/// Before 3.5.5, etcd takes 250 streams on a connection. The API server has up to three on each of its own.
const CONNECTIONS_SHARING: usize = 64;

pub struct Detour {
    /// Until the detour drains.
    renewal: Option<Renewal>,
    renews_until: watch::Sender<Millis>,
    rule: Arc<Rule>,
    relay: Relay,
    vetting: Vetting,
    own: Option<Endpoint>,
}

/// Which peers have a certificate that suits the name that the API server dials.
struct Vetting {
    dialed: Endpoint,
    credentials: Credentials,
    suitable: BTreeMap<String, Endpoint>,
}

const NO_NFTABLES: &str = "the kernel's nftables cannot redirect";

fn lack(what: &str, error: &std::io::Error) -> String {
    match error.kind() {
        std::io::ErrorKind::PermissionDenied => "the keeper lacks NET_ADMIN".into(),
        _ => format!("{what} ({error})"),
    }
}

pub fn check_nftables() -> Result<(), String> {
    rule::rehearse().map_err(|error| lack(NO_NFTABLES, &error))
}

pub fn check_closing() -> Result<(), String> {
    sockets::rehearse().map_err(|error| lack("the kernel cannot close connections without INET_DIAG_DESTROY", &error))
}

/// Removes what a killed keeper left on a kernel without owned tables. It has expired, and only takes up a name.
pub fn remove_leftovers() {
    let holds = [hold::OUT_TABLE, hold::IN_TABLE].map(|name| (Family::Inet, name));
    for (family, name) in [(Family::IPv4, rule::TABLE), (Family::IPv6, rule::TABLE)].into_iter().chain(holds) {
        Table::remove(family, name);
    }
}

/// The API server, if the relay has what it takes to end its TLS.
async fn api_server_as_client(dialed: &Endpoint, config: &MemberConfig) -> Result<KnownClient> {
    let share = if config.flag("max-concurrent-streams").is_some() { 1 } else { CONNECTIONS_SHARING };
    let ends = if dialed.tls {
        let client = EtcdAccess::find(None).and_then(|access| access.credentials);
        let client = client.context("the API server's certificates for etcd are not at the same paths on the node")?;
        let server = config.host_path_of("cert-file").zip(config.host_path_of("key-file"));
        Ends::with_tls(server.context("the member has no certificate")?, client, &dialed.host, share).await?
    } else {
        Ends::plain(share)
    };
    let mut ports = BTreeSet::new();
    let dials_from = move |port| {
        // One look finds all the connections that are queued.
        if !ports.contains(&port) {
            let sockets = ApiServer::find().and_then(|api| api.etcd_sockets().ok());
            ports = sockets.iter().flatten().map(TcpSocket::local_port).collect();
        }
        ports.remove(&port)
    };
    Ok(KnownClient { ends, dials_from: Box::new(dials_from) })
}

impl Detour {
    pub async fn open(to: &[At<'_>], config: &MemberConfig, must_close: bool, lasts: Millis) -> Result<Self> {
        let servers = ApiServer::find().context("no API server runs on this node")?.etcd_servers();
        let dialed = servers.into_iter().find(Endpoint::is_loopback);
        let dialed = dialed.context("the API server does not reach etcd over loopback")?;
        ensure!(config.is_probed_apart(), "etcd listens on loopback only, so the relay would take its probes");
        if must_close {
            check_closing().map_err(anyhow::Error::msg)?;
        }
        let listener = config.endpoints("listen-client-urls").into_iter().find(Endpoint::is_loopback);
        let from = dialed.ip().or_else(|| listener?.ip()).unwrap_or(Ipv4Addr::LOCALHOST.into());

        let mut vetting = Vetting { dialed, credentials: Credentials::of(config), suitable: BTreeMap::new() };
        let members = vetting.members(to).await?;
        let known = api_server_as_client(&vetting.dialed, config).await;
        let known = known.inspect_err(|error| tracing::warn!("the relay cannot see the API server's calls: {error:#}"));
        let loopback: IpAddr = if from.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() };
        let relay = Relay::start(loopback, members, known.ok()).context("cannot start the relay")?;
        let rule = Rule::install(SocketAddr::new(from, vetting.dialed.port), relay.port)
            .and_then(|rule| rule.arm().map(|()| rule));
        let rule = Arc::new(rule.map_err(|error| anyhow!(lack(NO_NFTABLES, &error)))?);
        let (renewed, (renews_until, until)) = (rule.clone(), watch::channel(super::now() + lasts));
        let renew = move || {
            if super::now() < *until.borrow() { renewed.arm() } else { Err(std::io::Error::other("the keeper hangs")) }
        };
        let (renewal, own) = (Some(Renewal::start(RENEW_EVERY, renew)?), config.probe_endpoint());
        Ok(Self { renewal, renews_until, rule, relay, vetting, own })
    }

    pub async fn keep(&mut self, to: &[At<'_>], lasts: Millis) -> Result<()> {
        self.renews_until.send_replace(super::now() + lasts);
        self.relay.set_members(self.vetting.members(to).await?);
        ensure!(!self.renewal.as_ref().is_some_and(Renewal::has_failed), "its rule has lapsed");
        Ok(())
    }

    pub fn set_laggards(&self, before: i64, own: Option<&MemberConfig>) {
        self.relay.set_laggards(before, own.and_then(MemberConfig::probe_endpoint));
    }

    pub fn has_laggards(&self) -> bool {
        self.relay.has_laggards()
    }

    pub fn drain(&mut self) -> Result<()> {
        self.renewal.take().into_iter().for_each(Renewal::end);
        let disarmed = self.rule.disarm();
        self.relay.drain(self.own.clone());
        disarmed.context("cannot disarm the detour's rule, which will expire")
    }

    pub fn has_ended(&mut self) -> bool {
        let has_ended = self.relay.is_finished();
        self.renewal.take_if(|_| has_ended).into_iter().for_each(Renewal::end);
        has_ended
    }
}

impl Vetting {
    /// The own member may be down, and the API server would have to take it as it is anyway.
    async fn members(&mut self, to: &[At<'_>]) -> Result<Vec<Endpoint>> {
        let members: Vec<_> = to.iter().filter_map(|at| Some(etcd_at(*at)?.endpoint)).collect();
        if to.iter().all(|at| matches!(at, At::Own(_))) {
            return members.iter().try_for_each(|own| self.check_scheme(own)).map(|()| members);
        }
        let known: Vec<_> = members.iter().filter(|it| self.suitable.contains_key(&it.to_string())).cloned().collect();
        if known.is_empty() { self.suitable_of(&members).await } else { Ok(known) }
    }

    fn check_scheme(&self, member: &Endpoint) -> Result<()> {
        ensure!(member.tls == self.dialed.tls, "{member} and the API server's {} differ in TLS", self.dialed);
        Ok(())
    }

    async fn suitable_of(&mut self, peers: &[Endpoint]) -> Result<Vec<Endpoint>> {
        let verdicts = futures::future::join_all(peers.iter().map(|peer| self.check(peer))).await;
        let mut refusal = anyhow!("no peer is healthy");
        self.suitable.clear();
        for (peer, verdict) in peers.iter().zip(verdicts) {
            match verdict {
                Ok(()) => drop(self.suitable.insert(peer.to_string(), peer.clone())),
                Err(error) => refusal = error,
            }
        }
        if self.suitable.is_empty() { Err(refusal) } else { Ok(self.suitable.values().cloned().collect()) }
    }

    async fn check(&self, peer: &Endpoint) -> Result<()> {
        let name = &self.dialed.host;
        self.check_scheme(peer)?;
        if peer.tls {
            let handshake =
                async { http::handshake(http::dial(peer).await?, name, self.credentials.for_rustls()?).await };
            let shaken = tokio::time::timeout(ANSWER_WITHIN, handshake)
                .await
                .with_context(|| format!("{peer} did not answer"))?;
            shaken.with_context(|| {
                format!("the certificate of {peer} does not suit {name}, which the API server dials")
            })?;
        }
        Ok(())
    }
}
