//! A watch on every key. etcd-client does not say where an answer was cut into pieces, and one that is not cut may
//! hold a thousand revisions of any size.

use anyhow::{Context, Result, bail};
use futures::StreamExt;
use prost::Message;
use prost::bytes::Bytes;
use tonic::Streaming;

use super::{ANSWER_WITHIN, EtcdClient};
use crate::ids::ClusterId;

/// As etcd sends it, and as it stores it.
#[derive(Clone, PartialEq, Message)]
pub struct KeyValue {
    #[prost(bytes = "bytes", tag = "1")]
    pub key: Bytes,
    #[prost(int64, tag = "2")]
    pub create_revision: i64,
    #[prost(int64, tag = "3")]
    pub mod_revision: i64,
    /// It counts the writes since the key was created, and is 0 for a deletion.
    #[prost(int64, tag = "4")]
    pub version: i64,
    #[prost(bytes = "bytes", tag = "5")]
    pub value: Bytes,
    #[prost(int64, tag = "6")]
    pub lease: i64,
}

impl KeyValue {
    pub fn is_deletion(&self) -> bool {
        self.version == 0
    }
}

#[derive(Message)]
pub struct Event {
    #[prost(message, required, tag = "2")]
    pub now: KeyValue,
    #[prost(message, optional, tag = "3")]
    pub before: Option<KeyValue>,
}

#[derive(Message)]
struct Request {
    #[prost(message, required, tag = "1")]
    create: Create,
}

#[derive(Message)]
struct Create {
    #[prost(bytes, tag = "1")]
    key: Vec<u8>,
    #[prost(bytes, tag = "2")]
    range_end: Vec<u8>,
    #[prost(int64, tag = "3")]
    start_revision: i64,
    #[prost(bool, tag = "6")]
    prev_kv: bool,
    #[prost(bool, tag = "8")]
    fragment: bool,
}

#[derive(Message)]
struct Header {
    #[prost(uint64, tag = "1")]
    cluster_id: u64,
}

#[derive(Message)]
struct Response {
    #[prost(message, required, tag = "1")]
    header: Header,
    #[prost(bool, tag = "4")]
    canceled: bool,
    #[prost(int64, tag = "5")]
    compact_revision: i64,
    #[prost(string, tag = "6")]
    cancel_reason: String,
    #[prost(bool, tag = "7")]
    fragment: bool,
    #[prost(message, repeated, tag = "11")]
    events: Vec<Event>,
}

#[derive(Debug, thiserror::Error)]
#[error("etcd has compacted those revisions")]
pub struct Compacted;

pub struct Watch {
    pub cluster: ClusterId,
    stream: Streaming<Response>,
    /// Of a revision whose other events are yet to come.
    held: Vec<Event>,
}

fn check(response: Option<Response>) -> Result<Response> {
    match response.context("etcd has ended the watch")? {
        response if response.compact_revision > 0 => bail!(Compacted),
        response if response.canceled => bail!("etcd refuses the watch: {}", response.cancel_reason),
        response => Ok(response),
    }
}

impl Watch {
    /// From a revision on, or with 0 from now.
    pub async fn open(etcd: &EtcdClient, start_revision: i64, with_before: bool) -> Result<Self> {
        let mut endpoint = tonic::transport::Endpoint::try_from(etcd.endpoint.to_string())?;
        if etcd.endpoint.tls {
            endpoint = endpoint.tls_config(etcd.credentials.for_grpc()?)?;
        }
        let create = Create { key: vec![0], range_end: vec![0], start_revision, prev_kv: with_before, fragment: true };
        let mut request =
            tonic::Request::new(futures::stream::iter([Request { create }]).chain(futures::stream::pending()));
        // A member that is cut off would otherwise just fall silent.
        request.metadata_mut().insert("hasleader", "true".parse()?);
        let open = async {
            let mut client = tonic::client::Grpc::new(endpoint.connect().await?).max_decoding_message_size(usize::MAX);
            client.ready().await?;
            let (path, codec) = ("/etcdserverpb.Watch/Watch".parse()?, tonic_prost::ProstCodec::default());
            let mut stream = client.streaming(request, path, codec).await?.into_inner();
            let cluster = ClusterId(format!("{:x}", check(stream.message().await?)?.header.cluster_id));
            Ok(Self { cluster, stream, held: Vec::new() })
        };
        tokio::time::timeout(ANSWER_WITHIN, open).await.context("etcd does not answer")?
    }

    /// Only whole revisions. Nothing is lost if the call is dropped.
    pub async fn next(&mut self) -> Result<Vec<Event>> {
        let response = check(self.stream.message().await?)?;
        Ok(take_whole(&mut self.held, response.events, response.fragment))
    }
}

fn take_whole(held: &mut Vec<Event>, events: Vec<Event>, goes_on: bool) -> Vec<Event> {
    held.extend(events);
    let open = held.last().map(|event| event.now.mod_revision).filter(|_| goes_on);
    let rest = held.split_off(held.partition_point(|event| Some(event.now.mod_revision) != open));
    std::mem::replace(held, rest)
}

#[test]
fn a_revision_that_is_cut_in_pieces_comes_whole() {
    let (mut held, mut taken) = (Vec::new(), Vec::new());
    for (piece, goes_on) in [(&[1, 2][..], true), (&[2], true), (&[2, 3], false)] {
        let event = |at: &i64| Event { now: KeyValue { mod_revision: *at, ..KeyValue::default() }, before: None };
        let whole = take_whole(&mut held, piece.iter().map(event).collect(), goes_on);
        taken.push(Vec::from_iter(whole.iter().map(|event| event.now.mod_revision)));
    }
    assert_eq!(taken, [vec![1], vec![], vec![2, 2, 2, 3]]);
}
