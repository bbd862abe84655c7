//! The detour: while the member restarts, the node's API server reaches a healthy peer through its usual address.

mod netlink;
mod relay;
mod renewal;
mod rule;
pub mod sockets;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};

use self::relay::Relay;
use self::renewal::Renewal;
use self::rule::Rule;
use super::api_server::ApiServer;
use crate::etcd::tls::Credentials;
use crate::etcd::{ANSWER_WITHIN, http};
use crate::settings::config::MemberConfig;
use crate::settings::urls::Endpoint;
use crate::step::observation::Detour as Seen;

/// Well inside the rule's expiry.
const RENEW_EVERY: Duration = Duration::from_millis(500);
/// After a reboot the API server may start later than the keeper.
const RETRY_EVERY: Duration = Duration::from_secs(2);

#[derive(Default)]
pub enum Detour {
    #[default]
    Closed,
    Open(Box<Open>),
    Draining(Box<Open>),
    Unavailable(String, Instant),
}

pub struct Open {
    /// Until the detour drains.
    renewal: Option<Renewal>,
    rule: Arc<Rule>,
    relay: Relay,
    vetting: Vetting,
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

impl Detour {
    pub fn new() -> Self {
        rule::remove_leftovers();
        Self::Closed
    }

    pub fn observe(&mut self) -> Seen {
        match self {
            Self::Open(open) | Self::Draining(open) if open.relay.is_finished() => {
                open.renewal.take().into_iter().for_each(Renewal::end);
                *self = Self::Closed;
                tracing::info!("detour closed");
                Seen::Closed
            }
            Self::Closed => Seen::Closed,
            Self::Open(_) => Seen::Open,
            Self::Draining(_) => Seen::Draining,
            Self::Unavailable(why, _) => Seen::Unavailable(why.clone()),
        }
    }

    /// Opens, redirects or ends the detour. Returns whether its state has changed.
    pub async fn steer(&mut self, peers: &[Endpoint], config: Option<&MemberConfig>, must_close: bool) -> bool {
        let before = std::mem::discriminant(self);
        *self = match (std::mem::take(self), config.filter(|_| !peers.is_empty())) {
            (Self::Draining(open), _) => Self::Draining(open),
            (Self::Closed | Self::Unavailable(..), None) => Self::Closed,
            (Self::Open(open), None) => open.drain(),
            (Self::Open(mut open), Some(_)) => match open.follow(peers).await {
                Ok(()) => Self::Open(open),
                Err(error) => {
                    tracing::warn!("ending the detour: {error:#}");
                    open.drain()
                }
            },
            (Self::Unavailable(why, since), Some(_)) if since.elapsed() < RETRY_EVERY => Self::Unavailable(why, since),
            (Self::Closed | Self::Unavailable(..), Some(config)) => match Open::new(peers, config, must_close).await {
                Ok(open) => Self::Open(Box::new(open)),
                Err(error) => Self::Unavailable(format!("{error:#}"), Instant::now()),
            },
        };
        let has_changed = before != std::mem::discriminant(self);
        if has_changed && let Self::Unavailable(why, _) = self {
            tracing::warn!("no detour: {why}");
        }
        has_changed
    }
}

impl Open {
    async fn new(peers: &[Endpoint], config: &MemberConfig, must_close: bool) -> Result<Self> {
        let servers = ApiServer::find().context("no API server runs on this node")?.etcd_servers();
        let dialed = servers.into_iter().find(Endpoint::is_loopback);
        let dialed = dialed.context("the API server does not reach etcd over loopback")?;
        let is_probed_apart = config.probe_endpoint().is_some_and(|probe| probe.is_routable());
        ensure!(is_probed_apart, "etcd listens on loopback only, so the peer would answer its probes");
        if must_close {
            check_closing().map_err(anyhow::Error::msg)?;
        }
        let listener = config.endpoints("listen-client-urls").into_iter().find(Endpoint::is_loopback);
        let from = dialed.ip().or_else(|| listener?.ip()).unwrap_or(Ipv4Addr::LOCALHOST.into());

        let mut vetting = Vetting { dialed, credentials: Credentials::of(config), suitable: BTreeMap::new() };
        let peers = vetting.suitable_of(peers).await?;
        let loopback: IpAddr = if from.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() };
        let relay = Relay::start(loopback, peers).context("cannot start the relay")?;
        let rule = Rule::install(SocketAddr::new(from, vetting.dialed.port), relay.port)
            .and_then(|rule| rule.arm().map(|()| rule));
        let rule = Arc::new(rule.map_err(|error| anyhow!(lack(NO_NFTABLES, &error)))?);
        let renewed = rule.clone();
        let renewal = Some(Renewal::start(RENEW_EVERY, move || renewed.arm())?);
        tracing::info!("detour open");
        Ok(Self { renewal, rule, relay, vetting })
    }

    async fn follow(&mut self, peers: &[Endpoint]) -> Result<()> {
        let known: Vec<_> =
            peers.iter().filter(|peer| self.vetting.suitable.contains_key(&peer.to_string())).cloned().collect();
        self.relay.set_peers(if known.is_empty() { self.vetting.suitable_of(peers).await? } else { known });
        ensure!(!self.renewal.as_ref().is_some_and(Renewal::has_failed), "its rule has lapsed");
        Ok(())
    }

    fn drain(mut self: Box<Self>) -> Detour {
        self.renewal.take().into_iter().for_each(Renewal::end);
        if let Err(error) = self.rule.disarm() {
            tracing::warn!("cannot disarm the detour's rule, which will expire: {error}");
        }
        self.relay.drain();
        Detour::Draining(self)
    }
}

impl Vetting {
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
        if peer.tls != self.dialed.tls {
            bail!("{peer} and the API server's {} differ in TLS", self.dialed);
        }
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
