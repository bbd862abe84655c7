//! The keeper's HTTP port. It changes nothing. It tells other keepers whether this node has claimed a step, and
//! the kubelet whether the guard is Ready.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::future::join_all;
use http_body_util::Full;
use hyper::body::Bytes;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Mutex, Semaphore, watch};

use crate::etcd::survey::{Surveyor, own_door, peer_endpoint};
use crate::etcd::{Door, http, tls};
use crate::ids::MemberId;
use crate::settings::urls::Endpoint;
use crate::step::journal::{Identity, Journal, Member, Phase};

/// The kubelet probes every second, and only pods that it has synced, volumes included.
const PROBE_GAP: Duration = Duration::from_secs(3);
/// A firewall may drop this port, and every claim would wait for that.
const PEER_WITHIN: Duration = Duration::from_millis(500);
const CLIENT_WITHIN: Duration = Duration::from_secs(2);
/// Strangers must not use up the descriptors that a step needs.
const MAX_REMOTE_CLIENTS: usize = 64;

/// Under the guard's probe timeout.
const HOLD_PROBE: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
struct State {
    probed: Option<Instant>,
    busy: bool,
    disturbed: bool,
    gating: bool,
    member: Option<(Door, Identity)>,
}

#[derive(Clone)]
pub struct Beacon {
    state: watch::Sender<State>,
    /// Kept between the guard's probes.
    surveyor: Arc<Mutex<Surveyor>>,
    port: u16,
}

impl Beacon {
    pub async fn serve(port: u16, journal: &Journal) -> Result<Self> {
        let listener = match TcpListener::bind((Ipv6Addr::UNSPECIFIED, port)).await {
            Ok(listener) => Ok(listener),
            Err(_) => TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await,
        };
        let listener =
            listener.with_context(|| format!("cannot listen on port {port}; set the agent's --keeper-port"))?;
        let beacon = Self { state: watch::Sender::default(), surveyor: Arc::default(), port };
        beacon.follow(journal);
        tokio::spawn(beacon.clone().accept(listener));
        Ok(beacon)
    }

    async fn accept(self, listener: TcpListener) {
        let places = Arc::new(Semaphore::new(MAX_REMOTE_CLIENTS));
        loop {
            let Ok((stream, from)) = listener.accept().await else {
                tokio::time::sleep(PEER_WITHIN).await;
                continue;
            };
            let is_local = from.ip().to_canonical().is_loopback();
            let (beacon, place) = (self.clone(), places.clone().try_acquire_owned());
            if is_local || place.is_ok() {
                tokio::spawn(async move {
                    beacon.answer(stream, is_local).await;
                    drop(place);
                });
            }
        }
    }

    async fn answer(&self, stream: TcpStream, is_local: bool) {
        let service = service_fn(|request: ::http::Request<_>| async move {
            let (status, body) = match request.uri().path() {
                "/kubelet" if is_local => {
                    self.state.send_modify(|state| state.probed = Some(Instant::now()));
                    (200, "ok")
                }
                "/member" if is_local && self.is_guard_ready().await => (200, "ok"),
                "/member" => (503, "the member is in a step, or does not serve"),
                "/step" if self.state.borrow().busy => (200, "busy"),
                _ => (200, "ok"),
            };
            ::http::Response::builder().status(status).body(Full::new(Bytes::from(body)))
        });
        let connection = hyper::server::conn::http1::Builder::new()
            .keep_alive(false)
            .serve_connection(TokioIo::new(stream), service);
        let _ = tokio::time::timeout(if is_local { 2 * HOLD_PROBE } else { CLIENT_WITHIN }, connection).await;
    }

    pub fn is_kubelet_syncing(&self) -> bool {
        self.state.borrow().probed.is_some_and(|at| at.elapsed() < PROBE_GAP)
    }

    pub fn follow(&self, journal: &Journal) {
        let member =
            journal.member.as_ref().and_then(|member| own_door(&member.good.config).zip(member.identity.clone()));
        self.state.send_modify(|state| {
            state.busy = journal.is_busy();
            state.disturbed = journal.step.as_ref().is_some_and(|step| step.disturbed);
            state.gating = journal.step.as_ref().is_some_and(|step| step.phase == Phase::Gating);
            state.member = member;
        });
    }

    /// Asks the member now, at its own address, and checks who answers. A probe that comes during the gate is
    /// held until that ends, so that the budget is back at once and not a probe later.
    async fn is_guard_ready(&self) -> bool {
        let _ =
            tokio::time::timeout(HOLD_PROBE, self.state.subscribe().wait_for(|state| !state.gating)).await.map(drop);
        let is_in_step = || self.state.borrow().busy || self.state.borrow().disturbed;
        let member = self.state.borrow().member.clone().filter(|_| !is_in_step());
        let Some((door, identity)) = member else { return false };
        let answer = self.surveyor.lock().await.ask_one(door).await;
        answer.is_some_and(|own| own.serves && own.id == identity.member && own.cluster == identity.cluster)
            && !is_in_step()
    }

    /// The other voters whose keepers say that they are busy, and those whose keepers say nothing.
    pub async fn ask_peers(&self, member: &Member) -> [BTreeSet<MemberId>; 2] {
        let ask = async |peer| {
            let keeper = Endpoint::new(false, &peer_endpoint(peer)?.host, self.port);
            http::get(&keeper, "/step", tls::unverified, PEER_WITHIN).await.ok().map(|(_, body)| body)
        };
        let answers = join_all(member.other_voters().map(ask)).await;
        [Some("busy"), None].map(|wanted| {
            let peers = member.other_voters().zip(&answers);
            peers.filter(|(_, answer)| answer.as_deref() == wanted).map(|(peer, _)| peer.id.clone()).collect()
        })
    }
}
