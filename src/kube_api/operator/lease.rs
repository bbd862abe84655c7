//! The Lease that picks one of the operator's replicas, and tells readers how old the status is. Safety does not rest
//! on it.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use k8s_openapi::jiff::Timestamp;
use kube::api::PostParams;
use kube::{Api, ResourceExt};
use tokio::sync::watch;
use tokio::time::Instant;

use crate::api::failure::Failure;
use crate::api::freshness::{CHECKED_ANNOTATION, OPERATOR_LEASE as NAME, REFUSAL_ANNOTATION, vouched_for};
use crate::api::{NAMESPACE, time_of};
use crate::kube_api::Connection;

/// How long a rival watches an unchanged Lease before it takes it. Clocks of different nodes are never compared.
const DURATION: Duration = Duration::from_secs(15);
/// The holder stops acting this long after it last asked for a renewal that worked.
const TENURE: Duration = Duration::from_secs(10);
const ROUND: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Candidate {
    connection: Connection,
    identity: String,
    leads_until: watch::Sender<Option<Instant>>,
    /// When this replica last found the status to be true, and why it cannot write it if it cannot.
    status: watch::Sender<(Option<i64>, Option<String>)>,
}

impl Candidate {
    pub fn stand(connection: &Connection, identity: String) -> Self {
        let candidate = Self {
            connection: connection.clone(),
            identity,
            leads_until: watch::Sender::new(None),
            status: watch::Sender::default(),
        };
        tokio::spawn(candidate.clone().campaign());
        candidate
    }

    pub fn leads(&self) -> bool {
        self.leads_until.borrow().is_some_and(|until| Instant::now() < until)
    }

    pub fn vouch_for_status(&self) {
        self.status.send_replace((Some(Timestamp::now().as_second()), None));
    }

    pub fn tell_of_refusal(&self, why: &str) {
        self.status.send_modify(|(_, refusal)| *refusal = Some(why.to_owned()));
    }

    /// Lets the other replica take over at its next round.
    pub async fn resign(&self) {
        self.leads_until.send_replace(None);
        if let Ok(Some(mut lease)) = self.read().await
            && holder(&lease) == Some(&self.identity)
        {
            lease.spec.get_or_insert_default().holder_identity = None;
            let _ = self.write(lease).await;
        }
    }

    async fn campaign(self) {
        let mut watched = (None, Instant::now());
        loop {
            let began = Instant::now();
            match self.round(&mut watched).await {
                Ok(true) => drop(self.leads_until.send_replace(Some(began + TENURE))),
                Ok(false) | Err(Failure::Stale(_)) => {
                    self.leads_until.send_replace(None);
                    self.status.send_replace((None, None));
                }
                Err(failure) => tracing::warn!("cannot renew the Lease: {failure}"),
            }
            tokio::time::sleep_until(began + ROUND).await;
        }
    }

    /// `watched` is the version of the Lease that was last seen, and since when.
    async fn round(&self, watched: &mut (Option<String>, Instant)) -> Result<bool, Failure> {
        let fresh = || Lease { metadata: ObjectMeta { name: Some(NAME.into()), ..ObjectMeta::default() }, spec: None };
        let mut lease = self.read().await?.unwrap_or_else(fresh);
        if watched.0 != lease.metadata.resource_version {
            *watched = (lease.metadata.resource_version.clone(), Instant::now());
        }
        if holder(&lease).is_some_and(|holder| *holder != self.identity) && watched.1.elapsed() < DURATION {
            return Ok(false);
        }
        let (own, refusal) = self.status.borrow().clone();
        let checked = own.or(vouched_for(&lease));
        let annotations = lease.annotations_mut();
        annotations.remove(REFUSAL_ANNOTATION);
        annotations.extend(refusal.map(|why| (REFUSAL_ANNOTATION.into(), why)));
        annotations.insert(CHECKED_ANNOTATION.into(), time_of(checked.unwrap_or_else(|| Timestamp::now().as_second())));
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(DURATION.as_secs() as i32),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        });
        self.write(lease).await.map(|_| true)
    }

    async fn read(&self) -> Result<Option<Lease>, Failure> {
        self.connection.call(|client| async { Api::namespaced(client, NAMESPACE).get_opt(NAME).await }).await
    }

    /// The version in `lease` makes this a compare-and-swap.
    async fn write(&self, lease: Lease) -> Result<Lease, Failure> {
        let write = |client| async {
            let (leases, params) = (Api::<Lease>::namespaced(client, NAMESPACE), PostParams::default());
            match lease.metadata.resource_version {
                Some(_) => leases.replace(NAME, &params, &lease).await,
                None => leases.create(&params, &lease).await,
            }
        };
        self.connection.call(write).await
    }
}

fn holder(lease: &Lease) -> Option<&String> {
    lease.spec.as_ref()?.holder_identity.as_ref()
}
