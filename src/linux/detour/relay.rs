//! Carries the API server's connections to a peer. TLS passes through untouched.

use std::io;
use std::net::{IpAddr, TcpListener as StdListener};
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};

use crate::etcd::http;
use crate::settings::urls::Endpoint;

const CONNECT_WITHIN: Duration = Duration::from_secs(1);
/// HTTP/2's pings and window updates fit in a TLS record of this size, and no request or reply does.
const CONTROL_BYTES: usize = 56;
/// After a reply, this much silence means that no other is on its way.
const QUIET: Duration = Duration::from_millis(20);
/// An API server that is dialling a hundred connections again notices a close late, and loses a write that it sends
/// meanwhile. So those that had no request in `IDLE_AFTER` stay for `IDLE_GRACE`, until the busy ones have gone.
const IDLE_AFTER: Duration = Duration::from_millis(250);
const IDLE_GRACE: Duration = Duration::from_millis(80);
/// gRPC takes a close in mid-handshake for a failure, and dials again only after a second. TLS and HTTP/2 are set up
/// once the two sides have spoken this many times in turn, and a connection without TLS well within this time.
const HANDSHAKE_TURNS: u32 = 4;
const HANDSHAKE_WITHIN: Duration = Duration::from_secs(1);
/// A connection that never falls quiet is closed regardless.
const DRAIN_LIMIT: Duration = Duration::from_secs(2);

#[derive(Clone, Default, PartialEq)]
pub struct Route {
    pub peers: Vec<Endpoint>,
    /// Close each connection at its next quiet moment.
    pub draining: bool,
}

/// It has a thread of its own, so that the keeper's writes to disk never hold up the API server.
pub struct Relay {
    pub port: u16,
    route: watch::Sender<Route>,
    thread: JoinHandle<()>,
}

impl Relay {
    pub fn start(loopback: IpAddr, peers: Vec<Endpoint>) -> io::Result<Self> {
        let listener = StdListener::bind((loopback, 0))?;
        // An API server opens about a hundred connections at once, and a dropped one is retried only after 1 s.
        rustix::net::listen(&listener, 1024)?;
        listener.set_nonblocking(true)?;
        let port = listener.local_addr()?.port();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (route, routes) = watch::channel(Route { peers, draining: false });
        let thread = std::thread::Builder::new().name("relay".into()).spawn(move || {
            if let Err(error) = runtime.block_on(accept(listener, routes)) {
                tracing::warn!("the relay stopped: {error}");
            }
        })?;
        Ok(Self { port, route, thread })
    }

    pub fn set_peers(&self, peers: Vec<Endpoint>) {
        self.route.send_if_modified(|route| std::mem::replace(&mut route.peers, peers) != route.peers);
    }

    pub fn drain(&self) {
        self.route.send_modify(|route| route.draining = true);
    }

    pub fn is_finished(&self) -> bool {
        self.thread.is_finished()
    }
}

async fn accept(listener: StdListener, mut routes: watch::Receiver<Route>) -> io::Result<()> {
    let listener = TcpListener::from_std(listener)?;
    let mut connections = JoinSet::new();
    while !routes.borrow_and_update().draining {
        tokio::select! {
            accepted = listener.accept() => drop(connections.spawn(carry(accepted?.0, routes.clone()))),
            Some(_) = connections.join_next() => {}
            changed = routes.changed() => changed.map_err(io::Error::other)?,
        }
    }
    // Those that are still queued would be reset.
    let listener = listener.into_std()?;
    while let Ok((client, _)) = listener.accept() {
        client.set_nonblocking(true)?;
        connections.spawn(carry(TcpStream::from_std(client)?, routes.clone()));
    }
    drop(listener);
    let _ = timeout(DRAIN_LIMIT, async { while connections.join_next().await.is_some() {} }).await;
    Ok(())
}

async fn carry(mut client: TcpStream, mut routes: watch::Receiver<Route>) -> io::Result<()> {
    client.set_nodelay(true)?;
    let peers = routes.borrow().peers.clone();
    for peer in peers {
        if let Ok(Ok(mut server)) = timeout(CONNECT_WITHIN, http::dial(&peer)).await {
            let mut draining = routes.clone();
            return tokio::select! {
                result = copy(&mut client, &mut server, &mut draining) => result,
                // The API server then dials again, and gets a peer that is still healthy.
                _ = routes.wait_for(|route| !route.peers.contains(&peer)) => Ok(()),
            };
        }
    }
    Ok(())
}

/// Copies both ways. When draining, it stops between requests: one that is cut off fails, and is not tried again.
async fn copy(client: &mut TcpStream, server: &mut TcpStream, routes: &mut watch::Receiver<Route>) -> io::Result<()> {
    let (mut up, mut down) = (vec![0; 4 << 10], vec![0; 16 << 10]);
    let (mut awaits_reply, mut last_traffic) = (false, Instant::now());
    let (opened, mut last_request, mut closes_from, mut turns) = (last_traffic, last_traffic, None, 0);
    loop {
        if routes.borrow_and_update().draining && closes_from.is_none() {
            let is_idle = last_request.elapsed() >= IDLE_AFTER;
            closes_from = Some(Instant::now() + if is_idle { IDLE_GRACE } else { Duration::ZERO });
        }
        let quiet_at = last_traffic + if awaits_reply { DRAIN_LIMIT / 4 } else { QUIET };
        let quiet_at = if turns < HANDSHAKE_TURNS { quiet_at.max(opened + HANDSHAKE_WITHIN) } else { quiet_at };
        let (is_request, length) = tokio::select! {
            biased;
            read = client.read(&mut up) => (true, read?),
            read = server.read(&mut down) => (false, read?),
            changed = routes.changed() => {
                changed.map_err(io::Error::other)?;
                continue;
            }
            () = sleep_until(closes_from.map_or(quiet_at, |from| quiet_at.max(from))), if closes_from.is_some() => return Ok(()),
        };
        if length == 0 {
            return Ok(());
        }
        if is_request {
            server.write_all(&up[..length]).await?
        } else {
            client.write_all(&down[..length]).await?
        }
        turns += u32::from(turns < HANDSHAKE_TURNS && is_request == turns.is_multiple_of(2));
        if length > CONTROL_BYTES {
            (awaits_reply, last_traffic) = (is_request, Instant::now());
            last_request = if is_request { last_traffic } else { last_request };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn peer() -> (TcpListener, Endpoint) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = Endpoint::new(false, "127.0.0.1", listener.local_addr().unwrap().port());
        (listener, endpoint)
    }

    #[tokio::test]
    async fn a_request_in_flight_is_answered_before_the_relay_closes() {
        let (listener, endpoint) = peer().await;
        let relay = Relay::start([127, 0, 0, 1].into(), vec![endpoint]).unwrap();
        let mut client = TcpStream::connect(("127.0.0.1", relay.port)).await.unwrap();
        client.write_all(&[1; 100]).await.unwrap();
        let (mut server, _) = listener.accept().await.unwrap();
        server.read_exact(&mut [0; 100]).await.unwrap();
        relay.drain();
        server.write_all(&[2; 100]).await.unwrap();
        let mut reply = Vec::new();
        client.read_to_end(&mut reply).await.unwrap();
        assert_eq!(reply, [2; 100]);
    }

    #[tokio::test]
    async fn a_connection_that_comes_as_the_relay_closes_gets_through_its_handshake() {
        let (listener, endpoint) = peer().await;
        let relay = Relay::start([127, 0, 0, 1].into(), vec![endpoint]).unwrap();
        let mut client = TcpStream::connect(("127.0.0.1", relay.port)).await.unwrap();
        relay.drain();
        let (mut server, _) = listener.accept().await.unwrap();
        for flight in [1, 2] {
            client.write_u8(flight).await.unwrap();
            assert_eq!(server.read_u8().await.unwrap(), flight);
            server.write_u8(flight).await.unwrap();
            assert_eq!(client.read_u8().await.unwrap(), flight);
        }
        assert_eq!(client.read(&mut [0; 1]).await.unwrap(), 0);
    }

    #[tokio::test]
    async fn connections_leave_a_peer_that_has_failed() {
        let ((first, failing), (second, healthy)) = (peer().await, peer().await);
        let relay = Relay::start([127, 0, 0, 1].into(), vec![failing, healthy.clone()]).unwrap();
        let mut client = TcpStream::connect(("127.0.0.1", relay.port)).await.unwrap();
        let _held_open = first.accept().await.unwrap();
        relay.set_peers(vec![healthy]);
        assert_eq!(client.read(&mut [0; 1]).await.unwrap(), 0);
        let mut again = TcpStream::connect(("127.0.0.1", relay.port)).await.unwrap();
        again.write_all(b"x").await.unwrap();
        assert_eq!(second.accept().await.unwrap().0.read_u8().await.unwrap(), b'x');
    }
}
