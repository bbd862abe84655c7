//! The quota of a running member. From 3.6 its status has it, and before that only its metrics do.

use super::EtcdClient;
use super::metrics::Metrics;
use crate::settings::config::{DEFAULT_QUOTA, MemberConfig};
use crate::settings::version::Version;

/// Up to 3.6.5 etcd gives the flag as it is, so 0 is the default. A negative quota is none.
pub fn in_status(version: Version, bytes: i64) -> Option<u64> {
    (version.minor >= 6).then(|| if bytes == 0 { DEFAULT_QUOTA } else { bytes.try_into().unwrap_or(u64::MAX) })
}

pub async fn in_metrics(etcd: &EtcdClient, own: &MemberConfig, is_own: bool) -> Option<u64> {
    let bytes = Metrics::fetch(etcd, own, is_own).await?.value("etcd_server_quota_backend_bytes")?;
    Some(if bytes < 0.0 { u64::MAX } else { bytes as u64 })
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
}
