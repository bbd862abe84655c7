//! A member's own metrics, which it gives on its client port to whoever has a certificate.

use futures::future::join_all;

use super::{ANSWER_WITHIN, EtcdClient, http, own_client};
use crate::settings::config::MemberConfig;
use crate::settings::urls::Endpoint;

/// The calls that change keys or leases, which a client does not repeat.
pub const WRITES: [&str; 6] = ["Txn", "Put", "DeleteRange", "Compact", "LeaseGrant", "LeaseRevoke"];

pub struct Metrics(String);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Histogram {
    /// Each upper bound, with how many fell between it and the one before. The last bound is infinite.
    pub buckets: Vec<(f64, u64)>,
    pub sum: f64,
}

/// Since the member started.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Vitals {
    pub fsync: Histogram,
    pub commit: Histogram,
    pub leader_changes: u64,
}

impl Histogram {
    pub fn count(&self) -> u64 {
        self.buckets.iter().map(|(_, count)| count).sum()
    }

    /// As Prometheus estimates it.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let (mut rest, mut lower) = (self.count() as f64 * share, 0.0);
        for &(upper, count) in &self.buckets {
            if count > 0 && rest <= count as f64 {
                return Some(if upper.is_finite() { lower + (upper - lower) * rest / count as f64 } else { lower });
            }
            (rest, lower) = (rest - count as f64, upper);
        }
        None
    }
}

impl Metrics {
    /// `own` is the settings of this node's member, whoever the client dials.
    pub async fn fetch(etcd: &EtcdClient, own: &MemberConfig, is_own: bool) -> Option<Self> {
        let ask = async |url: Endpoint| {
            let (_, text) = http::get(&url, "/metrics", || etcd.credentials.for_rustls(), ANSWER_WITHIN).await.ok()?;
            text.contains("etcd_server_").then_some(Self(text))
        };
        match ask(etcd.endpoint.clone()).await {
            Some(metrics) => Some(metrics),
            None => join_all(other_listeners(&etcd.endpoint, own, is_own).map(ask)).await.into_iter().flatten().next(),
        }
    }

    /// How many writes the own member has taken and not answered. One that is stopping answers only on a listener
    /// that is just for metrics.
    pub async fn open_writes(own: &MemberConfig, is_stopping: bool) -> Option<u64> {
        let client = own_client(own)?;
        let listener = own.endpoints("listen-metrics-urls").into_iter().next().map(Endpoint::dialable);
        let endpoint = listener.or((!is_stopping).then_some(client.endpoint))?;
        let metrics = Self::fetch(&EtcdClient { endpoint, credentials: client.credentials }, own, true).await?;
        metrics
            .writes("grpc_server_started_total")?
            .checked_sub(metrics.writes("grpc_server_handled_total")?)
            .or(Some(0))
    }

    fn writes(&self, counter: &str) -> Option<u64> {
        let methods = WRITES.map(|method| format!("grpc_method=\"{method}\""));
        let rows = self.0.lines().filter_map(|line| line.strip_prefix(counter)?.rsplit_once(' '));
        let counts = rows.filter(|(labels, _)| methods.iter().any(|method| labels.contains(method)));
        counts.filter_map(|(_, count)| count.parse::<f64>().ok()).reduce(|a, b| a + b).map(|sum| sum as u64)
    }

    pub fn value(&self, name: &str) -> Option<f64> {
        self.0.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.trim().parse().ok())
    }

    fn histogram(&self, name: &str) -> Option<Histogram> {
        let mut below = 0;
        let bucket = |line: &str| {
            let (bound, count) = line.strip_prefix(name)?.strip_prefix("_bucket{le=\"")?.split_once("\"} ")?;
            let count = count.trim().parse::<f64>().ok()? as u64;
            Some((bound.parse().ok()?, count.saturating_sub(std::mem::replace(&mut below, count))))
        };
        Some(Histogram {
            buckets: self.0.lines().filter_map(bucket).collect(),
            sum: self.value(&format!("{name}_sum"))?,
        })
    }
}

impl Vitals {
    pub async fn of(own: &MemberConfig) -> Option<Self> {
        let metrics = Metrics::fetch(&own_client(own)?, own, true).await?;
        Some(Self {
            fsync: metrics.histogram("etcd_disk_wal_fsync_duration_seconds")?,
            commit: metrics.histogram("etcd_disk_backend_commit_duration_seconds")?,
            leader_changes: metrics.value("etcd_server_leader_changes_seen_total")? as u64,
        })
    }
}

/// With `--listen-client-http-urls` the client URLs serve no HTTP. Members do not advertise those that do, so a peer is
/// tried on the ports that this one has.
fn other_listeners(client: &Endpoint, own: &MemberConfig, is_own: bool) -> impl Iterator<Item = Endpoint> {
    let listeners = ["listen-client-http-urls", "listen-metrics-urls"].into_iter().flat_map(|flag| own.endpoints(flag));
    listeners.filter_map(move |url| match is_own && !url.is_wildcard() {
        true => Some(url),
        false => (!url.is_loopback()).then(|| Endpoint { host: client.host.clone(), ..url }),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_histogram_is_read_as_etcd_prints_it() {
        let text = "t_bucket{le=\"0.001\"} 1e+06\nt_bucket{le=\"0.003\"} 1.5e+06\nt_bucket{le=\"+Inf\"} 2e+06\nt_sum_of 1\nt_sum 7";
        let histogram = Metrics(text.into()).histogram("t").unwrap();
        assert_eq!((histogram.count(), histogram.sum), (2_000_000, 7.0));
        assert_eq!([0.25, 0.625, 0.99].map(|share| histogram.quantile(share)), [0.0005, 0.002, 0.003].map(Some));
    }

    #[test]
    fn writes_are_counted_over_every_method_and_outcome() {
        let text = "c{grpc_code=\"OK\",grpc_method=\"Txn\"} 1e+06\nc{grpc_code=\"Canceled\",grpc_method=\"Txn\"} 2\n\
                    c{grpc_method=\"Range\"} 40\nc{grpc_method=\"Put\"} 1";
        assert_eq!(["c", "d"].map(|counter| Metrics(text.into()).writes(counter)), [Some(1_000_003), None]);
    }

    #[test]
    fn a_peer_is_never_asked_at_this_nodes_listeners() {
        let flags = [
            ("listen-client-http-urls", "https://10.0.0.1:2382,https://127.0.0.1:2382"),
            ("listen-metrics-urls", "http://0.0.0.0:2381"),
        ];
        let flags = flags.map(|(flag, urls)| (flag.to_owned(), urls.to_owned())).into();
        let own = MemberConfig { flags, ..MemberConfig::default() };
        let asked = |host, is_own| -> Vec<_> {
            other_listeners(&Endpoint::new(true, host, 2379), &own, is_own).map(|url| url.to_string()).collect()
        };
        assert_eq!(
            asked("10.0.0.1", true),
            ["https://10.0.0.1:2382", "https://127.0.0.1:2382", "http://10.0.0.1:2381"]
        );
        assert_eq!(asked("10.0.0.2", false), ["https://10.0.0.2:2382", "http://10.0.0.2:2381"]);
    }
}
