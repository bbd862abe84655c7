//! The members before adoption, when nothing better than their mirror pods can be had through the API.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::ListParams;
use serde_json::json;

use crate::ids::NodeName;
use crate::kube_api::Connection;
use crate::legacy;
use crate::settings::base::Base;
use crate::settings::config::TEMPLATE_ANNOTATION;

struct OneFile(String);

impl legacy::Files for OneFile {
    fn read(&self, path: &str) -> Result<String, String> {
        (path == "/etcd.yaml")
            .then(|| self.0.clone())
            .ok_or_else(|| "it is on the node; run `etcd-warden doctor` there".into())
    }

    fn list(&self, _: &str) -> Vec<String> {
        Vec::new()
    }
}

pub async fn list(connection: &Connection) -> Result<BTreeMap<NodeName, Pod>> {
    let params = ListParams::default().labels("component=etcd");
    let pods =
        connection.ask(|client| async { Api::<Pod>::namespaced(client, "kube-system").list(&params).await }).await?;
    Ok(pods.into_iter().filter_map(|pod| Some((NodeName(pod.spec.as_ref()?.node_name.clone()?), pod))).collect())
}

/// Each node's base, and whether its pod is Ready.
pub fn members(pods: &BTreeMap<NodeName, Pod>) -> Result<Vec<(NodeName, Base, bool)>> {
    ensure!(!pods.is_empty(), "kube-system has no pod labelled component=etcd; on a node, use `doctor` and `import`");
    let read = |(node, pod): (&NodeName, &Pod)| {
        let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
        let is_ready = conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True");
        let annotations: BTreeMap<_, _> =
            pod.metadata.annotations.iter().flatten().filter(|(key, _)| *key == TEMPLATE_ANNOTATION).collect();
        let metadata = json!({"name": "etcd", "namespace": "kube-system", "labels": pod.metadata.labels, "annotations": annotations});
        let text = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod.spec}).to_string();
        let member =
            legacy::read(&OneFile(text), "/etcd.yaml", &legacy::Context { node: Some(node.clone()), running: None });
        Ok((
            node.clone(),
            member.map_err(|refusal| anyhow!("{node} cannot be adopted: {}", refusal.cause))?.base,
            is_ready,
        ))
    };
    pods.iter().map(read).collect()
}
