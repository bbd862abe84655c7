//! The agent's Lease, which says that its report is still true.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use kube::{Api, Resource, ResourceExt};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::Instant;

use crate::api::NAMESPACE;
use crate::api::freshness::{AGENT_RENEWS_EVERY, AGENT_SILENT_AFTER, VERSION_ANNOTATION, agent_lease};
use crate::api::member::EtcdMember;
use crate::ids::NodeName;
use crate::kube_api::Connection;

const EVERY: Duration = Duration::from_secs(AGENT_RENEWS_EVERY);

/// Renews beside the agent's turns, and only while those go on vouching.
pub struct Renewer(watch::Sender<Option<(Instant, Value)>>);

impl Renewer {
    pub fn start(connection: &Connection, node: &NodeName) -> Self {
        let (sender, vouched) = watch::channel(None);
        tokio::spawn(renew(connection.clone(), agent_lease(node), vouched));
        Self(sender)
    }

    /// `member` is as the API holds it, with the latest report. The Lease goes when it does.
    pub fn vouch_for(&self, member: &EtcdMember) {
        let annotations = json!({VERSION_ANNOTATION: member.resource_version()});
        let metadata = json!({"annotations": annotations, "ownerReferences": [member.owner_ref(&())]});
        self.0.send_replace(Some((Instant::now(), metadata)));
    }

    pub fn stop(&self) {
        self.0.send_replace(None);
    }
}

async fn renew(connection: Connection, name: String, mut vouched: watch::Receiver<Option<(Instant, Value)>>) {
    let (mut backoff, params) = (crate::kube_api::backoff(), PatchParams::apply("etcd-warden-agent").force());
    loop {
        let fresh = vouched.wait_for(|it| it.as_ref().is_some_and(|(at, _)| at.elapsed() < EVERY)).await;
        let Some((_, mut metadata)) = fresh.ok().and_then(|fresh| fresh.clone()) else { return };
        metadata["name"] = name.as_str().into();
        let now = MicroTime(Timestamp::now());
        let spec = json!({"holderIdentity": name, "leaseDurationSeconds": AGENT_SILENT_AFTER, "renewTime": now});
        let lease =
            json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec});
        let patch = Patch::Apply(lease);
        let write = |client| async { Api::<Lease>::namespaced(client, NAMESPACE).patch(&name, &params, &patch).await };
        let wait = match connection.call(write).await {
            Ok(_) => {
                backoff = crate::kube_api::backoff();
                EVERY
            }
            Err(failure) => {
                tracing::warn!("cannot renew the Lease: {failure}");
                backoff.wait()
            }
        };
        tokio::time::sleep(wait).await;
    }
}
