//! Takes the connections that the rule sends here, and carries each to a member.

use std::io;
use std::net::{IpAddr, TcpListener as StdListener};
use std::rc::Rc;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{JoinSet, LocalSet};
use tokio::time::timeout;

use super::calls::Calls;
use super::ends::Ends;
use super::passthrough;
use super::route::{Laggards, Route, Routes};
use crate::settings::urls::Endpoint;

/// By then etcd has given up on any write. A read that is cut off is repeated.
const DRAIN_LIMIT: Duration = Duration::from_secs(10);

/// The client whose calls the relay can carry one by one.
pub struct KnownClient {
    pub ends: Ends,
    /// Whether it is the one that has dialled from this port.
    pub dials_from: Box<dyn FnMut(u16) -> bool + Send>,
}

/// It has a thread of its own, so that the keeper's writes to disk never hold up the API server.
pub struct Relay {
    pub port: u16,
    route: watch::Sender<Route>,
    lags_before: watch::Sender<i64>,
    laggards_route: watch::Sender<Route>,
    laggards_waiting: Arc<()>,
    thread: JoinHandle<()>,
}

impl Relay {
    pub fn start(loopback: IpAddr, members: Vec<Endpoint>, known: Option<KnownClient>) -> io::Result<Self> {
        let listener = StdListener::bind((loopback, 0))?;
        // An API server opens about a hundred connections at once, and a dropped one is retried only after 1 s.
        rustix::net::listen(&listener, 1024)?;
        listener.set_nonblocking(true)?;
        let port = listener.local_addr()?.port();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (route, routes) = watch::channel(Route { members, draining: false });
        let (lags_before, laggards_route, laggards_waiting): (watch::Sender<_>, watch::Sender<_>, Arc<()>) =
            Default::default();
        let laggards = Laggards {
            before: lags_before.subscribe(),
            routes: Routes(laggards_route.subscribe()),
            waiting: Arc::downgrade(&laggards_waiting),
        };
        let thread = std::thread::Builder::new().name("relay".into()).spawn(move || {
            if let Err(error) = LocalSet::new().block_on(&runtime, accept(listener, Routes(routes), known, laggards)) {
                tracing::warn!("the relay stopped: {error}");
            }
        })?;
        Ok(Self { port, route, lags_before, laggards_route, laggards_waiting, thread })
    }

    pub fn set_members(&self, members: Vec<Endpoint>) {
        set_members(&self.route, members);
    }

    /// Watches that start `before` this revision wait until there is a `member` on which to catch up.
    pub fn set_laggards(&self, before: i64, member: Option<Endpoint>) {
        self.lags_before.send_if_modified(|known| std::mem::replace(known, before) != before);
        set_members(&self.laggards_route, member.into_iter().collect());
    }

    pub fn has_laggards(&self) -> bool {
        Arc::strong_count(&self.laggards_waiting) > 1
    }

    /// Requests that have been waiting for a member go to `own`.
    pub fn drain(&self, own: Option<Endpoint>) {
        self.route.send_modify(|route| {
            route.members.extend(own.filter(|_| route.members.is_empty()));
            route.draining = true;
        });
    }

    pub fn is_finished(&self) -> bool {
        self.thread.is_finished()
    }
}

fn set_members(route: &watch::Sender<Route>, members: Vec<Endpoint>) {
    route.send_if_modified(|route| std::mem::replace(&mut route.members, members) != route.members);
}

async fn accept(
    listener: StdListener,
    routes: Routes,
    known: Option<KnownClient>,
    laggards: Laggards,
) -> io::Result<()> {
    let listener = TcpListener::from_std(listener)?;
    let mut known = known.map(|known| (Rc::new(Calls::new(known.ends, routes.clone(), laggards)), known.dials_from));
    let mut connections = JoinSet::new();
    let mut carry = |connections: &mut JoinSet<_>, client: TcpStream| {
        let Ok(from) = client.set_nodelay(true).and(client.peer_addr()) else { return };
        match known.as_mut().and_then(|(calls, dials_from)| dials_from(from.port()).then(|| calls.clone())) {
            Some(calls) => connections.spawn_local(calls.carry(client)),
            None => connections.spawn_local(passthrough::carry(client, routes.clone())),
        };
    };
    loop {
        tokio::select! {
            accepted = listener.accept() => carry(&mut connections, accepted?.0),
            Some(_) = connections.join_next() => {}
            () = routes.drains() => break,
        }
    }
    // Those that are still queued would be reset.
    let listener = listener.into_std()?;
    while let Ok((client, _)) = listener.accept() {
        client.set_nonblocking(true)?;
        carry(&mut connections, TcpStream::from_std(client)?);
    }
    drop(listener);
    let _ = timeout(DRAIN_LIMIT, async { while connections.join_next().await.is_some() {} }).await;
    Ok(())
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    async fn peer() -> (TcpListener, Endpoint) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = Endpoint::new(false, "127.0.0.1", listener.local_addr().unwrap().port());
        (listener, endpoint)
    }

    #[tokio::test]
    async fn a_request_in_flight_is_answered_before_the_relay_closes() {
        let (listener, endpoint) = peer().await;
        let relay = Relay::start([127, 0, 0, 1].into(), vec![endpoint], None).unwrap();
        let mut client = TcpStream::connect(("127.0.0.1", relay.port)).await.unwrap();
        client.write_all(&[1; 100]).await.unwrap();
        let (mut server, _) = listener.accept().await.unwrap();
        server.read_exact(&mut [0; 100]).await.unwrap();
        relay.drain(None);
        server.write_all(&[2; 100]).await.unwrap();
        let mut reply = Vec::new();
        client.read_to_end(&mut reply).await.unwrap();
        assert_eq!(reply, [2; 100]);
    }

    #[tokio::test]
    async fn a_connection_that_comes_as_the_relay_closes_gets_through_its_handshake() {
        let (listener, endpoint) = peer().await;
        let relay = Relay::start([127, 0, 0, 1].into(), vec![endpoint], None).unwrap();
        let mut client = TcpStream::connect(("127.0.0.1", relay.port)).await.unwrap();
        relay.drain(None);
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
        let relay = Relay::start([127, 0, 0, 1].into(), vec![failing, healthy.clone()], None).unwrap();
        let mut client = TcpStream::connect(("127.0.0.1", relay.port)).await.unwrap();
        let _held_open = first.accept().await.unwrap();
        relay.set_members(vec![healthy]);
        assert_eq!(client.read(&mut [0; 1]).await.unwrap(), 0);
        let mut again = TcpStream::connect(("127.0.0.1", relay.port)).await.unwrap();
        again.write_all(b"x").await.unwrap();
        assert_eq!(second.accept().await.unwrap().0.read_u8().await.unwrap(), b'x');
    }
}
