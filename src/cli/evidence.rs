//! How old the status is. Only the API server's clock counts, since this machine's may be wrong.

use anyhow::{Context, Result};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::jiff::{self, SignedDuration, Timestamp};
use kube::api::DynamicObject;
use kube::client::Body;
use kube::{Api, ResourceExt};

use crate::api::cluster::Status;
use crate::api::freshness::{OPERATOR_LEASE, REFUSAL_ANNOTATION, Silence, is_fresh, vouched_for};
use crate::api::{NAMESPACE, seconds};
use crate::kube_api::{self, Connection};

/// Times are in Unix seconds.
pub struct Evidence {
    pub now: i64,
    /// When the operator last found the status to be true. `None` if it has no Lease.
    checked: Option<i64>,
    refusal: Option<String>,
}

impl Evidence {
    pub async fn gather(connection: &Connection) -> Result<Self> {
        let read = |client| async { Api::<Lease>::namespaced(client, NAMESPACE).get_opt(OPERATOR_LEASE).await };
        let lease = connection.ask(read).await.with_context(|| {
            format!("cannot get the Lease {NAMESPACE}/{OPERATOR_LEASE}, which says how old the status is")
        })?;
        let request = &http::Request::get("/version").body(Vec::new())?;
        let answer = connection.ask(|client| async move { client.send(request.clone().map(Body::from)).await }).await?;
        let date = answer.headers().get("date").and_then(|date| jiff::fmt::rfc2822::parse(date.to_str().ok()?).ok());
        Ok(Self {
            now: date.map_or_else(Timestamp::now, |date| date.timestamp()).as_second(),
            checked: lease.as_ref().and_then(checked_by_server_clock),
            refusal: lease.and_then(|lease| lease.annotations().get(REFUSAL_ANNOTATION).cloned()),
        })
    }

    pub fn is_fresh(&self) -> bool {
        self.checked.is_some_and(|checked| is_fresh(checked, self.now))
    }

    /// The cluster's status, as far as it can be believed.
    pub fn status_of(&self, cluster: &DynamicObject) -> Result<Status> {
        let status = kube_api::status_of(cluster)?;
        let written = cluster.managed_fields().iter().filter(|entry| entry.subresource.as_deref() == Some("status"));
        let written = written.filter_map(|entry| entry.time.as_ref()).map(|time| time.0.as_second()).max();
        let checked = self.checked.or(written).unwrap_or(self.now);
        Ok(if self.is_fresh() { status } else { status.unconfirmed(checked, self.refusal.as_deref()) })
    }

    /// As in `3m 20s`.
    pub fn age(&self, time: &str) -> String {
        let age = seconds(time).map_or(0, |time| (self.now - time).max(0));
        format!("{:#}", SignedDuration::from_secs(if age < 3_600 { age } else { age / 60 * 60 }))
    }

    pub fn describe(&self, silence: &Silence) -> String {
        format!("{} silent for {}", silence.part, self.age(&silence.since))
    }
}

/// The server notes when it took each renewal, which gives the offset of the operator's clock.
fn checked_by_server_clock(lease: &Lease) -> Option<i64> {
    let taken = lease.managed_fields().iter().filter_map(|entry| entry.time.as_ref()).map(|time| time.0).max();
    let renewed = lease.spec.as_ref()?.renew_time.as_ref()?.0;
    Some(vouched_for(lease)? + taken.unwrap_or(renewed).as_second() - renewed.as_second())
}
