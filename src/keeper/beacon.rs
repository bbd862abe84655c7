//! The keeper's HTTP port. It changes nothing and tells one bit: whether this node has claimed a step.

use std::collections::BTreeSet;
use std::convert::Infallible;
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
use tokio::sync::{Semaphore, watch};

use crate::etcd::survey::peer_endpoint;
use crate::etcd::{http, tls};
use crate::ids::MemberId;
use crate::settings::urls::Endpoint;
use crate::step::journal::Member;

/// The kubelet probes every second, and only pods that it has synced, volumes included.
const PROBE_GAP: Duration = Duration::from_secs(3);
/// A firewall may drop this port, and every claim would wait for that.
const PEER_WITHIN: Duration = Duration::from_millis(500);
const CLIENT_WITHIN: Duration = Duration::from_secs(2);
/// Strangers must not use up the descriptors that a step needs.
const MAX_REMOTE_CLIENTS: usize = 64;

#[derive(Clone, Copy, Default)]
struct State {
    probed: Option<Instant>,
    busy: bool,
}

#[derive(Clone)]
pub struct Beacon {
    state: watch::Sender<State>,
    port: u16,
}

impl Beacon {
    pub async fn serve(port: u16, busy: bool) -> Result<Self> {
        let listener = match TcpListener::bind((Ipv6Addr::UNSPECIFIED, port)).await {
            Ok(listener) => Ok(listener),
            Err(_) => TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await,
        };
        let listener =
            listener.with_context(|| format!("cannot listen on port {port}; set the agent's --keeper-port"))?;
        let beacon = Self { state: watch::Sender::new(State { probed: None, busy }), port };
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
        let service = service_fn(|request: ::http::Request<_>| {
            let body = match request.uri().path() {
                "/kubelet" if is_local => {
                    self.state.send_modify(|state| state.probed = Some(Instant::now()));
                    "ok"
                }
                "/step" if self.state.borrow().busy => "busy",
                _ => "ok",
            };
            std::future::ready(Ok::<_, Infallible>(::http::Response::new(Full::new(Bytes::from(body)))))
        });
        let connection = hyper::server::conn::http1::Builder::new()
            .keep_alive(false)
            .serve_connection(TokioIo::new(stream), service);
        let _ = tokio::time::timeout(CLIENT_WITHIN, connection).await;
    }

    pub fn is_kubelet_syncing(&self) -> bool {
        self.state.borrow().probed.is_some_and(|at| at.elapsed() < PROBE_GAP)
    }

    pub fn set_busy(&self, busy: bool) {
        self.state.send_modify(|state| state.busy = busy);
    }

    /// The other voters whose keepers say that they are busy.
    pub async fn busy_peers(&self, member: &Member) -> BTreeSet<MemberId> {
        let asked = member.other_voters().map(|peer| async {
            let keeper = Endpoint::new(false, &peer_endpoint(peer)?.host, self.port);
            let (_, body) = http::get(&keeper, "/step", tls::unverified, PEER_WITHIN).await.ok()?;
            (body == "busy").then(|| peer.id.clone())
        });
        join_all(asked).await.into_iter().flatten().collect()
    }
}
