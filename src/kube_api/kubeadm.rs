//! The ConfigMap `kubeadm-config`.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, ResourceExt};

use super::Connection;
use crate::plan::kubeadm::{KEY, KubeadmConfig, NAME};

pub fn configs(client: Client) -> Api<ConfigMap> {
    Api::namespaced(client, "kube-system")
}

pub async fn get(connection: &Connection) -> Result<Option<ConfigMap>> {
    let read = |client| async { configs(client).get_opt(NAME).await };
    connection.ask(read).await.context("cannot read the ConfigMap kube-system/kubeadm-config")
}

pub fn config_in(object: &ConfigMap) -> Option<KubeadmConfig> {
    KubeadmConfig::read(object.data.as_ref()?, object.annotations())
}

pub fn with_config(mut object: ConfigMap, config: KubeadmConfig) -> ConfigMap {
    object.data.get_or_insert_default().insert(KEY.into(), config.text);
    object.annotations_mut().retain(|key, _| !KubeadmConfig::is_ours(key));
    object.annotations_mut().extend(config.annotations);
    object
}
