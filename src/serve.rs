//! The small HTTP port that each of our pods has, and the metrics on it.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use anyhow::{Context, Result};
use http_body_util::Full;
use hyper::body::Bytes;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use prometheus_client::encoding::{EncodeMetric, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::Semaphore;

use crate::etcd::metrics::Histogram;

const REMOTE_WITHIN: Duration = Duration::from_secs(2);
/// The keeper may hold a guard's probe for some seconds.
const LOCAL_WITHIN: Duration = Duration::from_secs(10);
/// Strangers must not use up the descriptors that a step needs.
const MAX_REMOTE_CLIENTS: usize = 64;
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Listens on every address. With `is_shared`, another process of the same user may listen there too.
pub fn listen(port: u16, is_shared: bool, flag: &str) -> Result<TcpListener> {
    let bind = |socket: std::io::Result<TcpSocket>, address: SocketAddr| {
        let socket = socket?;
        socket.set_reuseaddr(true)?;
        socket.set_reuseport(is_shared)?;
        socket.bind(address)?;
        socket.listen(128)
    };
    (bind(TcpSocket::new_v6(), (Ipv6Addr::UNSPECIFIED, port).into()))
        .or_else(|_| bind(TcpSocket::new_v4(), (Ipv4Addr::UNSPECIFIED, port).into()))
        .with_context(|| format!("cannot listen on port {port}; set {flag}"))
}

/// `answer` gets the path and whether the client is on this node, and gives the status and the body.
/// `axum::serve` has no time limit and no cap on clients, so idle strangers could hold every descriptor.
pub fn spawn<F, A>(listener: TcpListener, answer: F)
where
    F: Fn(String, bool) -> A + Send + Sync + 'static,
    A: Future<Output = (u16, String)> + Send,
{
    let (places, answer) = (Arc::new(Semaphore::new(MAX_REMOTE_CLIENTS)), Arc::new(answer));
    tokio::spawn(async move {
        loop {
            let Ok((stream, from)) = listener.accept().await else {
                tokio::time::sleep(REMOTE_WITHIN / 4).await;
                continue;
            };
            let is_local = from.ip().to_canonical().is_loopback();
            let (answer, place) = (answer.clone(), places.clone().try_acquire_owned());
            if !is_local && place.is_err() {
                continue;
            }
            tokio::spawn(async move {
                let service = service_fn(|request: http::Request<_>| {
                    let kind = if request.uri().path() == "/metrics" { OPEN_METRICS } else { "text/plain" };
                    let answer = answer(request.uri().path().to_owned(), is_local);
                    async move {
                        let (status, body) = answer.await;
                        http::Response::builder()
                            .status(status)
                            .header("content-type", kind)
                            .body(Full::new(Bytes::from(body)))
                    }
                });
                let mut server = hyper::server::conn::http1::Builder::new();
                let connection = server.keep_alive(false).serve_connection(TokioIo::new(stream), service);
                let _ = tokio::time::timeout(if is_local { LOCAL_WITHIN } else { REMOTE_WITHIN }, connection).await;
                drop(place);
            });
        }
    });
}

/// The answer for any path that a pod gives no meaning of its own.
pub fn health(path: &str) -> (u16, String) {
    if path == "/healthz" { (200, "ok".into()) } else { (404, "no such path".into()) }
}

/// One that someone else has counted.
#[derive(Debug)]
struct Counted(Histogram);

impl EncodeMetric for Counted {
    fn encode(&self, mut encoder: MetricEncoder<'_>) -> std::fmt::Result {
        encoder.encode_histogram::<NoLabelSet>(self.0.sum, self.0.count(), &self.0.buckets, None)
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Histogram
    }
}

/// Metrics are made afresh for each scrape, so none outlives what it speaks of.
pub struct Sheet(Registry);

impl Sheet {
    pub fn new(labels: &[(&'static str, &str)]) -> Self {
        let labels = labels.iter().map(|(name, value)| ((*name).into(), (*value).to_owned().into()));
        Self(Registry::with_prefix_and_labels("etcd_warden", labels))
    }

    pub fn gauge(&mut self, name: &str, help: &str, value: Option<f64>) {
        if let Some(value) = value {
            self.0.register(name, help, ConstGauge::new(value));
        }
    }

    pub fn gauges<'a, const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        labels: [&str; N],
        rows: impl IntoIterator<Item = ([&'a str; N], f64)>,
    ) {
        let family = Family::<Vec<(String, String)>, Gauge<f64, AtomicU64>>::default();
        for (values, value) in rows {
            let pairs = labels.into_iter().zip(values).map(|(name, value)| (name.into(), value.into()));
            family.get_or_create(&pairs.collect()).set(value);
        }
        self.0.register(name, help, family);
    }

    pub fn counter(&mut self, name: &str, help: &str, value: u64) {
        self.0.register(name, help, ConstCounter::new(value));
    }

    pub fn histogram(&mut self, name: &str, help: &str, histogram: &Histogram) {
        self.0.register(name, help, Counted(histogram.clone()));
    }

    pub fn into_answer(self) -> (u16, String) {
        let mut text = String::new();
        (if prometheus_client::encoding::text::encode(&mut text, &self.0).is_ok() { 200 } else { 500 }, text)
    }
}

#[test]
fn a_label_is_escaped_once() {
    let mut sheet = Sheet::new(&[]);
    sheet.gauges("file", "", ["path"], [(["a\"b"], 1.0)]);
    assert!(sheet.into_answer().1.contains(r#"etcd_warden_file{path="a\"b"} 1.0"#));
}

#[test]
fn a_histogram_ends_with_the_bucket_that_prometheus_needs() {
    let mut sheet = Sheet::new(&[]);
    sheet.histogram("time", "", &Histogram { buckets: vec![(0.5, 2), (f64::INFINITY, 1)], sum: 2.0 });
    assert!(sheet.into_answer().1.contains(r#"etcd_warden_time_bucket{le="+Inf"} 3"#));
}
