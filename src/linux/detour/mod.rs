//! The detour: while the member restarts, the node's API server reaches a healthy peer through its usual address.

mod netlink;
mod relay;
mod renewal;
pub mod reroute;
mod rule;
pub mod sockets;

pub use self::rule::remove_leftovers;
use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use tokio::sync::watch;

use self::relay::Relay;
use self::renewal::Renewal;
use self::rule::Rule;
use super::api_server::ApiServer;
use crate::etcd::tls::Credentials;
use crate::etcd::{ANSWER_WITHIN, http};
use crate::ids::Millis;
use crate::settings::config::MemberConfig;
use crate::settings::urls::Endpoint;

/// Well inside the rule's expiry.
const RENEW_EVERY: Duration = Duration::from_millis(500);

pub struct Detour {
    /// Until the detour drains.
    renewal: Option<Renewal>,
    renews_until: watch::Sender<Millis>,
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
    pub async fn open(peers: &[Endpoint], config: &MemberConfig, must_close: bool, lasts: Millis) -> Result<Self> {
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
        let (renewed, (renews_until, until)) = (rule.clone(), watch::channel(super::now() + lasts));
        let renew = move || {
            if super::now() < *until.borrow() { renewed.arm() } else { Err(std::io::Error::other("the keeper hangs")) }
        };
        Ok(Self { renewal: Some(Renewal::start(RENEW_EVERY, renew)?), renews_until, rule, relay, vetting })
    }

    pub async fn hold(&mut self, peers: &[Endpoint], lasts: Millis) -> Result<()> {
        self.renews_until.send_replace(super::now() + lasts);
        let known: Vec<_> =
            peers.iter().filter(|peer| self.vetting.suitable.contains_key(&peer.to_string())).cloned().collect();
        self.relay.set_peers(if known.is_empty() { self.vetting.suitable_of(peers).await? } else { known });
        ensure!(!self.renewal.as_ref().is_some_and(Renewal::has_failed), "its rule has lapsed");
        Ok(())
    }

    pub fn drain(&mut self) -> Result<()> {
        self.renewal.take().into_iter().for_each(Renewal::end);
        let disarmed = self.rule.disarm();
        self.relay.drain();
        disarmed.context("cannot disarm the detour's rule, which will expire")
    }

    pub fn has_ended(&mut self) -> bool {
        let has_ended = self.relay.is_finished();
        self.renewal.take_if(|_| has_ended).into_iter().for_each(Renewal::end);
        has_ended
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
