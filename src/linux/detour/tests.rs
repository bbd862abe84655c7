//! The relay between a gRPC client and members that are played by the test.

use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures::{FutureExt, StreamExt};
use http::{Request, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::client::conn::http2::SendRequest;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use super::calls::frames;
use super::ends::{Ends, Stream};
use super::relay::{KnownClient, Relay};
use super::upstream::Body;
use super::watches::{Frames, messages};
use crate::etcd::tls::{self, Credentials};
use crate::settings::urls::Endpoint;

const TXN: &str = "http://etcd/etcdserverpb.KV/Txn";
const WATCH: &str = "http://etcd/etcdserverpb.Watch/Watch";
const PROGRESS_REQUEST: &[u8] = &[0x1a, 0];
const CREATED: &[u8] = &[0x18, 1];
/// A `watch_id` of -1.
const PROGRESS: &[u8] = &[0x10, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1];

fn create(start_revision: u8) -> [u8; 4] {
    [0x0a, 2, 0x18, start_revision]
}

/// One end of a call.
struct Call {
    hears: Frames,
    says: UnboundedSender<Frame<Bytes>>,
}

impl Call {
    fn say(&self, message: &[u8]) {
        let bytes = [&[0, 0, 0, 0, message.len() as u8], message].concat();
        // The network may cut a message anywhere.
        bytes.chunks(3).for_each(|part| drop(self.says.unbounded_send(Frame::data(part.to_vec().into()))));
    }

    async fn hear(&mut self) -> Vec<u8> {
        self.hears.next().await.unwrap().into_data().unwrap()[5..].to_vec()
    }

    fn succeed(self) {
        let status = http::HeaderMap::from_iter([("grpc-status".parse().unwrap(), 0.into())]);
        self.says.unbounded_send(Frame::trailers(status)).unwrap();
    }

    async fn status(mut self) -> String {
        self.hears.next().await.unwrap().into_trailers().unwrap()["grpc-status"].to_str().unwrap().to_owned()
    }
}

fn heard(body: Incoming) -> Frames {
    messages(frames(body))
}

fn speech() -> (UnboundedSender<Frame<Bytes>>, Body) {
    let (says, said) = unbounded();
    (says, StreamBody::new(said.map(Ok::<_, Infallible>)).boxed_unsync())
}

struct Member {
    endpoint: Endpoint,
    calls: UnboundedReceiver<Call>,
    connections: UnboundedReceiver<JoinHandle<()>>,
}

impl Member {
    async fn start(ends: Ends) -> Self {
        Self::declining(ends, 0).await
    }

    /// It does not take its first few calls, and says so.
    async fn declining(ends: Ends, count: usize) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = Endpoint::new(false, "127.0.0.1", listener.local_addr().unwrap().port());
        let ((called, calls), (connected, connections)) = (unbounded(), unbounded());
        tokio::spawn(async move {
            loop {
                let (stream, called) = (ends.accept(listener.accept().await.unwrap().0).await.unwrap(), called.clone());
                let calls = AtomicUsize::new(0);
                let service = service_fn(move |request: Request<Incoming>| {
                    if calls.fetch_add(1, Relaxed) < count {
                        return std::future::ready(Err(h2::Error::from(h2::Reason::REFUSED_STREAM)));
                    }
                    let (says, body) = speech();
                    called.unbounded_send(Call { hears: heard(request.into_body()), says }).unwrap();
                    std::future::ready(Ok(Response::new(body)))
                });
                let server = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
                let served = tokio::spawn(server.serve_connection(TokioIo::new(stream), service).map(drop));
                connected.unbounded_send(served).unwrap();
            }
        });
        Self { endpoint, calls, connections }
    }

    async fn call(&mut self) -> Call {
        self.calls.next().await.unwrap()
    }

    fn has_no_call(&mut self) -> bool {
        self.calls.next().now_or_never().is_none()
    }
}

fn relay_to(members: &[&Member], ends: Ends) -> Relay {
    let members = members.iter().map(|member| member.endpoint.clone()).collect();
    Relay::start([127, 0, 0, 1].into(), members, Some(KnownClient { ends, dials_from: Box::new(|_| true) })).unwrap()
}

struct Client(SendRequest<Body>, JoinHandle<()>);

impl Client {
    async fn of(relay: &Relay) -> Self {
        Self::over(Box::new(TcpStream::connect(("127.0.0.1", relay.port)).await.unwrap())).await
    }

    async fn over(stream: Box<dyn Stream>) -> Self {
        let (sender, connection) =
            hyper::client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await.unwrap();
        Self(sender, tokio::spawn(connection.map(drop)))
    }

    /// A status in the head is heard as trailers.
    fn open(&mut self, url: &str) -> Call {
        let (says, body) = speech();
        let response = tokio::spawn(self.0.send_request(Request::post(url).body(body).unwrap()));
        let hears = response.map(|response| match response.unwrap().map(Response::into_parts) {
            Ok((head, _)) if head.headers.contains_key("grpc-status") => {
                futures::stream::iter([Frame::trailers(head.headers)]).boxed()
            }
            Ok((_, body)) => heard(body),
            Err(_) => futures::stream::empty().boxed(),
        });
        Call { hears: hears.flatten_stream().boxed(), says }
    }

    fn write(&mut self, message: &[u8]) -> Call {
        let call = self.open(TXN);
        call.say(message);
        call.says.close_channel();
        call
    }
}

#[tokio::test]
async fn a_write_waits_for_a_member_and_is_answered_before_the_client_is_sent_back() {
    let (mut member, relay) = (Member::start(Ends::plain(1)).await, relay_to(&[], Ends::plain(1)));
    let mut client = Client::of(&relay).await;
    let (watch, write) = (client.open(WATCH), client.write(b"held"));
    // The relay itself answers a stream that asks for no watch, so by then it has the calls before that.
    relay.set_laggards(1, None);
    let empty = client.open(WATCH);
    empty.says.close_channel();
    assert_eq!(empty.status().await, "14");
    relay.set_members(vec![member.endpoint.clone()]);
    watch.say(b"watch");
    let mut calls = [member.call().await, member.call().await];
    let is_write_first = calls[0].hear().await == b"held";

    relay.drain(None);
    assert_eq!(watch.status().await, "14");
    let [first, second] = calls;
    if is_write_first { first } else { second }.succeed();
    assert_eq!(write.status().await, "0");
    client.1.await.unwrap();
    assert!(member.has_no_call());
}

#[tokio::test]
async fn a_write_that_may_have_landed_is_not_sent_again() {
    let mut member = Member::start(Ends::plain(1)).await;
    let relay = relay_to(&[&member], Ends::plain(1));
    let mut client = Client::of(&relay).await;
    let write = client.write(b"first");
    let mut taken = member.call().await;
    assert_eq!(taken.hear().await, b"first");
    member.connections.next().await.unwrap().abort();
    assert_eq!(write.status().await, "14");
    let _next = client.write(b"second");
    assert_eq!(member.call().await.hear().await, b"second");
}

#[tokio::test]
async fn a_write_that_the_member_has_declined_is_sent_again() {
    let mut member = Member::declining(Ends::plain(1), 2).await;
    let relay = relay_to(&[&member], Ends::plain(1));
    let mut client = Client::of(&relay).await;
    let write = client.write(b"once");
    let mut taken = member.call().await;
    assert_eq!(taken.hear().await, b"once");
    taken.succeed();
    assert_eq!(write.status().await, "0");
    assert!(member.has_no_call());
}

#[tokio::test]
async fn a_cache_never_waits_and_a_stream_whose_watches_are_gone_does_not_keep_the_relay() {
    let (mut peer, mut own) = (Member::start(Ends::plain(1)).await, Member::start(Ends::plain(1)).await);
    let relay = relay_to(&[&peer], Ends::plain(1));
    relay.set_laggards(100, Some(own.endpoint.clone()));
    let mut client = Client::of(&relay).await;
    let (cache, mut compacted) = (client.open(WATCH), client.open(WATCH));
    let (with_progress, cancelled) = ([0x0a, 4, 0x18, 1, 0x20, 1], [0x20, 1]);
    cache.say(&with_progress);
    assert_eq!(peer.call().await.hear().await, with_progress);

    compacted.say(&create(1));
    let at_own = own.call().await;
    for response in [CREATED, &cancelled] {
        at_own.say(response);
        assert_eq!(compacted.hear().await, response);
    }
    assert_eq!(compacted.status().await, "14");
}

#[tokio::test]
async fn a_watch_that_is_far_behind_catches_up_on_the_own_member_alone() {
    let (mut peer, mut own) = (Member::start(Ends::plain(1)).await, Member::start(Ends::plain(1)).await);
    let relay = relay_to(&[&peer], Ends::plain(1));
    relay.set_laggards(100, None);
    let mut client = Client::of(&relay).await;
    let mixed = client.open(WATCH);
    mixed.say(&create(100));
    let mut at_peer = peer.call().await;
    assert_eq!(at_peer.hear().await, create(100));
    mixed.say(&create(99));
    assert_eq!(mixed.status().await, "14");
    assert!(at_peer.hears.next().await.is_none());

    let mut resumed = client.open(WATCH);
    resumed.say(&create(100));
    relay.set_laggards(100, Some(own.endpoint.clone()));
    let mut at_own = own.call().await;
    for start in [100, 99] {
        assert_eq!(at_own.hear().await, create(start));
        if start == 100 {
            // Sent before the answer, so that no slowness of this test passes for the client's last.
            resumed.say(&create(99));
        }
        at_own.say(CREATED);
        assert_eq!(resumed.hear().await, CREATED);
    }
    assert_eq!(at_own.hear().await, PROGRESS_REQUEST);
    assert!(relay.has_laggards());

    let cancel = [0x12, 0];
    resumed.say(&create(98));
    resumed.say(&cancel);
    let mut next = at_own.hear().await;
    while next == PROGRESS_REQUEST {
        next = at_own.hear().await;
    }
    assert_eq!(next, cancel, "the answer on progress would not hold for a watch that is added now");
    at_own.say(PROGRESS);
    assert_eq!(resumed.hear().await, PROGRESS);
    assert_eq!(resumed.status().await, "14");

    let caught_up = client.open(WATCH);
    caught_up.say(&create(101));
    assert_eq!(peer.call().await.hear().await, create(101));
    assert!(!relay.has_laggards() && peer.has_no_call());
}

#[tokio::test]
async fn only_the_api_server_is_spoken_for_and_etcd_sees_its_certificate() {
    let (_root, config) = crate::pki::tests::node_at(k8s_openapi::jiff::Timestamp::now().as_second());
    let file = |flag: &str| config.host_path_of(flag).unwrap();
    let pair = |prefix: &str| (file(&format!("{prefix}cert-file")), file(&format!("{prefix}key-file")));
    let client = |prefix: &str| Credentials::in_files(Some(file("trusted-ca-file")), Some(pair(prefix))).unwrap();
    let (api_server, other) = (client("peer-"), client(""));
    let ends = async |client: &Credentials| Ends::with_tls(pair(""), client.clone(), "127.0.0.1", 1).await.unwrap();
    assert!(Ends::with_tls(pair(""), api_server.clone(), "elsewhere", 1).await.is_err());
    assert!(tls::server_for(&api_server, &(file("cert-file"), file("peer-key-file"))).is_err());

    // This member lets in the API server's certificate, and no other.
    let mut member = Member::start(ends(&api_server).await).await;
    let relay = relay_to(&[&member], ends(&api_server).await);
    let at_relay = Endpoint::new(true, "127.0.0.1", relay.port);
    let mut stranger = ends(&other).await.dial(&at_relay).await.unwrap();
    assert!(tokio::io::AsyncReadExt::read_u8(&mut stranger).await.is_err());

    let mut client = Client::over(ends(&api_server).await.dial(&at_relay).await.unwrap()).await;
    let _write = client.write(b"signed");
    assert_eq!(member.call().await.hear().await, b"signed");
}
