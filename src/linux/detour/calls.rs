//! Carries the API server's gRPC calls one by one. A call waits while no member can take it, and a connection is sent
//! back with GOAWAY, after which gRPC makes its later calls on a new one. A call that may have landed is never repeated.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use http::{HeaderMap, HeaderValue, Request, Response};
use http_body_util::{BodyExt, BodyStream, Empty, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http2::Builder;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::ends::Ends;
use super::route::{Laggards, Routes};
use super::upstream::{Body, CONNECTION_WINDOW, Failure, Local, STREAM_WINDOW, Sender, Upstream};
use super::watches::{CatchUp, Frames, is_for_a_cache, lags, messages};
use crate::etcd::metrics::WRITES;

/// The calls that never end by themselves. Their clients resume them.
const STREAMS: [&str; 2] = [WATCH, "LeaseKeepAlive"];
const WATCH: &str = "Watch";
/// A member that has missed one of the keeper's questions may yet answer a write, within etcd's own time limit.
const WRITE_ENDS_WITHIN: Duration = Duration::from_secs(8);
/// Dialling a hundred connections keeps the API server busy. So those that had no write in `IDLE_AFTER` stay for
/// `IDLE_GRACE`, until the busy ones have gone.
const IDLE_AFTER: Duration = Duration::from_secs(1);
const IDLE_GRACE: Duration = Duration::from_millis(40);
/// A member that is stopping declines calls until its connection has closed.
const SEND_AGAIN_AFTER: Duration = Duration::from_millis(10);
const UNAVAILABLE: &str = "14";

pub struct Calls {
    ends: Ends,
    routes: Routes,
    laggards: Laggards,
    /// For the calls that end by themselves, which must not queue behind a watch's events.
    short: Upstream,
    /// The newest for streams, and how many connections use it.
    long: RefCell<(Rc<Upstream>, usize)>,
}

/// One of the API server's.
struct Connection {
    calls: Rc<Calls>,
    long: Rc<Upstream>,
    last_write: Cell<Option<Instant>>,
    /// Its last stream was ended for a watch that is far behind.
    lags: Arc<AtomicBool>,
    has_left: watch::Sender<bool>,
}

impl Calls {
    pub fn new(ends: Ends, routes: Routes, laggards: Laggards) -> Self {
        Self { ends, routes, laggards, short: Upstream::default(), long: RefCell::default() }
    }

    fn share_upstream(&self) -> Rc<Upstream> {
        let mut long = self.long.borrow_mut();
        if long.1 == self.ends.share {
            *long = Default::default();
        }
        long.1 += 1;
        long.0.clone()
    }

    async fn stream(&self, request: Request<Frames>, via: &Upstream, routes: &Routes) -> Option<Response<Frames>> {
        let sender = via.sender(&self.ends, routes).await?;
        let sent = async { Some(sender.send(request.map(body)).await.ok()?.map(frames)) };
        until(sent, loses(routes, &sender, Duration::ZERO)).await
    }

    pub async fn carry(self: Rc<Self>, client: TcpStream) -> io::Result<()> {
        let stream = TokioIo::new(self.ends.accept(client).await?);
        let (long, has_left) = (self.share_upstream(), watch::Sender::new(false));
        let connection =
            Rc::new(Connection { calls: self, long, last_write: Cell::new(None), lags: Arc::default(), has_left });
        let service = service_fn(|request| connection.clone().answer(request));
        let mut builder = Builder::new(Local);
        builder.initial_stream_window_size(STREAM_WINDOW).initial_connection_window_size(CONNECTION_WINDOW);
        // The client is trusted, and cancels many calls at once when they have waited too long.
        builder.max_concurrent_streams(None).max_pending_accept_reset_streams(usize::MAX).auto_date_header(false);
        let mut served = std::pin::pin!(builder.serve_connection(stream, service));
        tokio::select! {
            result = &mut served => return result.map_err(io::Error::other),
            () = connection.await_turn_to_leave() => {}
        }
        served.as_mut().graceful_shutdown();
        connection.has_left.send_replace(true);
        served.await.map_err(io::Error::other)
    }
}

impl Connection {
    async fn await_turn_to_leave(&self) {
        self.calls.routes.drains().await;
        if self.last_write.get().is_none_or(|at| at.elapsed() >= IDLE_AFTER) {
            sleep(IDLE_GRACE).await;
        }
    }

    fn leaves(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut has_left = self.has_left.subscribe();
        async move { drop(has_left.wait_for(|has_left| *has_left).await) }
    }

    /// An error resets the stream.
    async fn answer(self: Rc<Self>, request: Request<Incoming>) -> Result<Response<Body>, h2::Error> {
        let method = request.uri().path().rsplit('/').next().unwrap_or_default().to_owned();
        if STREAMS.contains(&method.as_str()) {
            let request = request.map(frames);
            let opened = async { if method == WATCH { self.watch(request).await } else { self.stream(request).await } };
            return Ok(until(opened, self.leaves().boxed()).await.map_or_else(unavailable, pass_on));
        }
        let is_write = WRITES.contains(&method.as_str());
        if is_write {
            self.last_write.set(Some(Instant::now()));
        }
        self.call(request, if is_write { WRITE_ENDS_WITHIN } else { Duration::ZERO }).await
    }

    /// `patience` is for a member that the keeper no longer takes for healthy.
    async fn call(&self, request: Request<Incoming>, patience: Duration) -> Result<Response<Body>, h2::Error> {
        let (Calls { ends, routes, short, .. }, (head, body)) = (&*self.calls, request.into_parts());
        let message = body.collect().await.map_err(|_| h2::Reason::CANCEL)?.to_bytes();
        loop {
            let sender = short.sender(ends, routes).await.ok_or(h2::Reason::REFUSED_STREAM)?;
            let request = Request::from_parts(head.clone(), Full::new(message.clone()).boxed_unsync());
            let sent = tokio::select! {
                sent = sender.send(request) => sent,
                () = loses(routes, &sender, patience) => Err(Failure::MayHaveLanded),
            };
            match sent {
                Ok(response) => {
                    let end = loses(routes, &sender, patience);
                    return Ok(pass_on(response.map(|body| frames(body).take_until(end).boxed())));
                }
                Err(Failure::MayHaveLanded) => return Ok(unavailable()),
                Err(Failure::NotTaken) => sleep(SEND_AGAIN_AFTER).await,
            }
        }
    }

    async fn stream(&self, request: Request<Frames>) -> Option<Response<Frames>> {
        self.calls.stream(request, &self.long, &self.calls.routes).await
    }

    async fn watch(&self, request: Request<Frames>) -> Option<Response<Frames>> {
        let (Laggards { routes, waiting, .. }, before) = (&self.calls.laggards, self.calls.laggards.before.clone());
        if *before.borrow() == 0 {
            return self.stream(request).await;
        }
        let (head, body) = request.into_parts();
        let mut requests = Box::pin(messages(body).peekable());
        let first = requests.as_mut().peek().await?;
        if is_for_a_cache(first) {
            return self.stream(Request::from_parts(head, requests.boxed())).await;
        }
        if self.lags.swap(false, Relaxed) || lags(first, *before.borrow()) {
            let catch_up = CatchUp::default();
            let request = Request::from_parts(head, catch_up.requests(requests.boxed()));
            let is_counted = waiting.upgrade();
            let given_up =
                async move { drop((before.clone().wait_for(|before| *before == 0).await.is_ok(), is_counted)) };
            let upstream = Upstream::default();
            let answered = self
                .calls
                .stream(request, &upstream, routes)
                .map(|response| response.map(|response| response.map(|body| catch_up.responses(messages(body)))));
            return until(answered, given_up.boxed()).await;
        }
        // The client opens the stream again, which then lags from the start.
        let (is_noted, (found, is_found)) = (self.lags.clone(), watch::channel(false));
        let is_fresh = move |request: &Frame<_>| {
            let is_fresh = !lags(request, *before.borrow());
            if !is_fresh {
                is_noted.store(true, Relaxed);
                found.send_replace(true);
            }
            std::future::ready(is_fresh)
        };
        let has_laggard = async move {
            if is_found.clone().wait_for(|is_found| *is_found).await.is_err() {
                std::future::pending().await
            }
        };
        until(self.stream(Request::from_parts(head, requests.take_while(is_fresh).boxed())), has_laggard.boxed()).await
    }
}

pub fn frames(body: Incoming) -> Frames {
    BodyStream::new(body).scan((), |(), frame| std::future::ready(frame.ok())).boxed()
}

fn body(frames: Frames) -> Body {
    StreamBody::new(frames.map(Ok::<_, Infallible>)).boxed_unsync()
}

fn loses(routes: &Routes, sender: &Sender, patience: Duration) -> BoxFuture<'static, ()> {
    let (routes, member) = (routes.clone(), sender.member.clone());
    async move { routes.leaves(&member).then(|()| sleep(patience)).await }.boxed()
}

/// Ends a stream, whether the member has begun to answer or not.
async fn until(
    response: impl Future<Output = Option<Response<Frames>>>,
    mut end: BoxFuture<'static, ()>,
) -> Option<Response<Frames>> {
    let response = tokio::select! {
        biased;
        () = &mut end => return None,
        response = response => response?,
    };
    Some(response.map(|frames| frames.take_until(end).boxed()))
}

/// etcd's client repeats a read or resumes a stream after this status, unless it has half a message. It gives up on a write.
fn unavailable_status() -> HeaderMap {
    let fields = [("grpc-status", UNAVAILABLE), ("grpc-message", "etcd-warden: the member has gone away")];
    fields
        .map(|(name, value)| (http::HeaderName::from_static(name), HeaderValue::from_static(value)))
        .into_iter()
        .collect()
}

fn unavailable() -> Response<Body> {
    let mut response = Response::new(Empty::new().boxed_unsync());
    *response.headers_mut() = unavailable_status();
    response.headers_mut().insert("content-type", HeaderValue::from_static("application/grpc"));
    response
}

/// One that breaks off ends with a status of ours.
fn pass_on(response: Response<Frames>) -> Response<Body> {
    // An error alone has its status in the head, which must then end the stream.
    if response.headers().contains_key("grpc-status") {
        return response.map(|_| Empty::new().boxed_unsync());
    }
    // Nothing is sent after the first trailers.
    let last = futures::stream::iter([Frame::trailers(unavailable_status())]);
    response.map(|frames| body(frames.chain(last).boxed()))
}
