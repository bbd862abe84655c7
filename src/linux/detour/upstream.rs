//! The relay's own connections to etcd. Each is shared, so a member is spared a hundred handshakes.

use std::convert::Infallible;
use std::error::Error as _;

use http::{Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::sync::Mutex;

use super::ends::Ends;
use super::route::Routes;
use crate::settings::urls::Endpoint;

pub type Body = UnsyncBoxBody<Bytes, Infallible>;

pub const STREAM_WINDOW: u32 = 512 << 10;
/// Large enough that a few readers which fall behind hold up no other stream.
pub const CONNECTION_WINDOW: u32 = 32 << 20;

/// The relay runs on one thread.
#[derive(Clone)]
pub struct Local;

impl<F: Future + 'static> hyper::rt::Executor<F> for Local {
    fn execute(&self, work: F) {
        tokio::task::spawn_local(work);
    }
}

#[derive(Default)]
pub struct Upstream(Mutex<Option<Sender>>);

#[derive(Clone)]
pub struct Sender {
    pub member: Endpoint,
    requests: SendRequest<Body>,
}

pub enum Failure {
    /// etcd has said that it did not take the call, so it can be sent again.
    NotTaken,
    MayHaveLanded,
}

impl Upstream {
    /// Waits for as long as no member can be reached. `None` once the relay has given that up.
    pub async fn sender(&self, ends: &Ends, routes: &Routes) -> Option<Sender> {
        let mut known = self.0.lock().await;
        known.take_if(|known| known.requests.is_closed() || !routes.has(&known.member));
        if known.is_none() {
            let connect = |member| async move {
                let mut builder = Builder::new(Local);
                builder.initial_stream_window_size(STREAM_WINDOW).initial_connection_window_size(CONNECTION_WINDOW);
                let (requests, connection) = builder.handshake(TokioIo::new(ends.dial(&member).await?)).await?;
                tokio::task::spawn_local(connection);
                Ok(requests)
            };
            *known = routes.reach(connect).await.map(|(member, requests)| Sender { member, requests });
        }
        known.clone()
    }
}

impl Sender {
    pub async fn send(&self, request: Request<Body>) -> Result<Response<Incoming>, Failure> {
        self.requests.clone().try_send_request(request).await.map_err(|mut failed| {
            let cause = failed.error().source().and_then(|cause| cause.downcast_ref::<h2::Error>());
            // A stream has the server's GOAWAY for its error only if it lies beyond the last that the server took.
            let is_declined = cause.filter(|cause| cause.is_remote()).is_some_and(|cause| match cause.reason() {
                Some(h2::Reason::NO_ERROR) => cause.is_go_away(),
                reason => reason == Some(h2::Reason::REFUSED_STREAM),
            });
            if is_declined || failed.take_message().is_some() { Failure::NotTaken } else { Failure::MayHaveLanded }
        })
    }
}
