//! How commands reach the EtcdCluster.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use kube::Config;
use kube::api::{DynamicObject, Patch, PatchParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::Value;

use crate::api::cluster::NAME;
use crate::kube_api::{self, Connection, Failure};

pub const NO_CLUSTER: &str = "there is no EtcdCluster named cluster; install etcd-warden and apply one";

#[derive(clap::Args)]
pub struct Access {
    /// The kubeconfig to use, in place of $KUBECONFIG or ~/.kube/config
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
}

impl Access {
    pub async fn connect(&self) -> Result<Connection> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let config = match (&self.kubeconfig, &self.context) {
            (Some(path), _) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => {
                Config::infer().await.ok().context("no kubeconfig was found; pass --kubeconfig, or set KUBECONFIG")?
            }
        };
        Connection::new(config)
    }
}

pub async fn get(connection: &Connection) -> Result<DynamicObject> {
    match connection.call(|client| async { kube_api::clusters(client).get(NAME).await }).await {
        Err(Failure::Stale(_)) => Err(anyhow!(NO_CLUSTER)),
        result => Ok(result?),
    }
}

/// Applies a JSON merge patch.
pub async fn patch(connection: &Connection, patch: Value) -> Result<DynamicObject, Failure> {
    connection
        .call(|client| async {
            kube_api::clusters(client).patch(NAME, &PatchParams::default(), &Patch::Merge(patch)).await
        })
        .await
}
