//! The quota of a running member. From 3.6 its status has it, and before that only its metrics do.

use futures::future::join_all;

use super::{ANSWER_WITHIN, EtcdClient, http};
use crate::settings::config::{DEFAULT_QUOTA, MemberConfig};
use crate::settings::urls::Endpoint;
use crate::settings::version::Version;

/// Up to 3.6.5 etcd gives the flag as it is, so 0 is the default. A negative quota is none.
pub fn in_status(version: Version, bytes: i64) -> Option<u64> {
    (version.minor >= 6).then(|| if bytes == 0 { DEFAULT_QUOTA } else { bytes.try_into().unwrap_or(u64::MAX) })
}

/// `own` is the settings of this node's member, whoever the client dials.
pub async fn in_metrics(etcd: &EtcdClient, own: &MemberConfig, is_own: bool) -> Option<u64> {
    let ask = async |url: Endpoint| {
        let (_, metrics) = http::get(&url, "/metrics", || etcd.credentials.for_rustls(), ANSWER_WITHIN).await.ok()?;
        let value = metrics.lines().find_map(|line| line.strip_prefix("etcd_server_quota_backend_bytes "))?;
        value.trim().parse().ok().map(|bytes: f64| if bytes < 0.0 { u64::MAX } else { bytes as u64 })
    };
    match ask(etcd.endpoint.clone()).await {
        Some(quota) => Some(quota),
        None => join_all(other_listeners(&etcd.endpoint, own, is_own).map(ask)).await.into_iter().flatten().next(),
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
    fn the_status_has_the_quota_from_3_6() {
        assert_eq!(in_status(Version::v3(5, 30), 0), None);
        let quotas = [0, 1 << 30, -1].map(|bytes| in_status(Version::v3(6, 5), bytes));
        assert_eq!(quotas, [2 << 30, 1 << 30, u64::MAX].map(Some));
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
