//! What the relay needs to know of etcd's watch streams.
//!
//! A watch resumes from the last revision that it has heard of. If that is long ago, etcd reads all history since, and
//! takes no write meanwhile. So such a stream catches up on a member that no API server writes to, and is then told
//! how far it has got, so that it can resume anywhere at no cost.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use hyper::body::{Bytes, Frame};
use prost::Message;
use prost::bytes::BytesMut;

pub type Frames = BoxStream<'static, Frame<Bytes>>;

/// gRPC puts a flag and the length before each message.
const PREFIX: usize = 5;
const PROGRESS_REQUEST: &[u8] = &[0, 0, 0, 0, 2, 0x1a, 0];
/// The answer to that is for every watch of the stream, and comes only when all have caught up.
const EVERY_WATCH: i64 = -1;
const ASK_EVERY: Duration = Duration::from_millis(100);

#[derive(Message)]
struct Request {
    #[prost(message, optional, tag = "1")]
    create: Option<Create>,
}

#[derive(Message)]
struct Create {
    #[prost(int64, tag = "3")]
    start_revision: i64,
    #[prost(bool, tag = "4")]
    progress_notify: bool,
}

#[derive(Message)]
struct Response {
    #[prost(int64, tag = "2")]
    watch_id: i64,
    #[prost(bool, tag = "3")]
    created: bool,
    #[prost(bool, tag = "4")]
    canceled: bool,
}

fn decode<M: Message + Default>(frame: &Frame<Bytes>) -> Option<M> {
    M::decode(frame.data_ref()?.get(PREFIX..)?).ok()
}

fn create_in(request: &Frame<Bytes>) -> Option<Create> {
    decode::<Request>(request)?.create
}

/// Only the API server's caches ask for progress. They must never wait, since it authorizes requests from them.
pub fn is_for_a_cache(request: &Frame<Bytes>) -> bool {
    create_in(request).is_some_and(|create| create.progress_notify)
}

/// A start of 0 asks for the present.
pub fn lags(request: &Frame<Bytes>, before: i64) -> bool {
    create_in(request).is_some_and(|create| !create.progress_notify && (1..before).contains(&create.start_revision))
}

/// One message in each frame.
pub fn messages(frames: Frames) -> Frames {
    let mut rest = BytesMut::new();
    let split = move |frame: Frame<Bytes>| {
        let Some(data) = frame.data_ref() else { return stream::iter(vec![frame]) };
        rest.extend_from_slice(data);
        let next = || {
            let length = PREFIX + u32::from_be_bytes(*rest.get(1..)?.first_chunk()?) as usize;
            (rest.len() >= length).then(|| Frame::data(rest.split_to(length).freeze()))
        };
        stream::iter(std::iter::from_fn(next).collect::<Vec<_>>())
    };
    frames.flat_map(split).boxed()
}

/// One stream on its way to the present. Both of its directions must be in messages.
#[derive(Clone, Default)]
pub struct CatchUp {
    /// How many watches were asked for, and how many the member has answered for.
    counts: Arc<[AtomicUsize; 2]>,
}

impl CatchUp {
    /// The client resumes its watches one after another. Once it has paused, the member is asked for their progress.
    /// From then on no watch is added: etcd may deliver an answer after a later watch's, for which it is not true.
    pub fn requests(&self, requests: Frames) -> Frames {
        let mut ticks = tokio::time::interval(ASK_EVERY);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let ticks = stream::poll_fn(move |context| ticks.poll_tick(context).map(|_| Some(None)));
        let (counts, mut idle_at, mut is_asking) = (self.counts.clone(), None, false);
        let pass = move |request: Option<Frame<Bytes>>| {
            let [asked, answered] = &*counts;
            std::future::ready(match request {
                Some(request) if create_in(&request).is_none() => Some(request),
                Some(_) if is_asking => None,
                Some(request) => {
                    asked.fetch_add(1, Relaxed);
                    Some(request)
                }
                None => {
                    let idle = Some(asked.load(Relaxed)).filter(|asked| *asked > 0 && *asked == answered.load(Relaxed));
                    is_asking = idle.is_some() && std::mem::replace(&mut idle_at, idle) == idle;
                    is_asking.then(|| Frame::data(Bytes::from_static(PROGRESS_REQUEST)))
                }
            })
        };
        let requests = requests.map(|request| Some(Some(request))).chain(stream::iter([None]));
        let until_the_last = stream::select(requests, ticks.map(Some)).scan((), |(), next| std::future::ready(next));
        until_the_last.filter_map(pass).boxed()
    }

    /// They end with the answer on progress, or once no watch is left to give one.
    pub fn responses(&self, responses: Frames) -> Frames {
        let (counts, mut watches) = (self.counts.clone(), BTreeSet::new());
        let marked = responses.map(move |frame| {
            let Response { watch_id, created, canceled } = decode(&frame).unwrap_or_default();
            counts[1].fetch_add(created.into(), Relaxed);
            let is_last = match (created, canceled) {
                (false, false) => watch_id == EVERY_WATCH,
                (true, false) => {
                    watches.insert(watch_id);
                    false
                }
                (_, true) => watches.remove(&watch_id) && watches.is_empty(),
            };
            stream::iter([Some(frame)].into_iter().chain(is_last.then_some(None)))
        });
        marked.flatten().scan((), |(), frame| std::future::ready(frame)).boxed()
    }
}
