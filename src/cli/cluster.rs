//! How commands reach the EtcdCluster.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use k8s_openapi::api::apps::v1::ControllerRevision;
use kube::api::{DynamicObject, ListParams, Patch, PatchParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, ResourceExt};
use serde_json::Value;

use crate::api::NAMESPACE;
use crate::api::cluster::NAME;
use crate::api::failure::Failure;
use crate::api::member::EtcdMember;
use crate::api::report::Report;
use crate::api::revision::{self, Revision};
use crate::ids::NodeName;
use crate::kube_api::{self, ADMIN_CONF, Connection};

pub const NO_CLUSTER: &str = "there is no EtcdCluster named cluster; install etcd-warden and apply one";

#[derive(clap::Args)]
#[command(next_help_heading = "For commands that use the API")]
pub struct Access {
    /// The kubeconfig to use, in place of $KUBECONFIG or ~/.kube/config
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
}

impl Access {
    /// With kubeadm's kubeconfig.
    pub fn admin() -> Self {
        Self { kubeconfig: Some(ADMIN_CONF.into()), context: None }
    }

    /// Whether the user has said which cluster, which need not be this node's.
    pub fn is_given(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some()
    }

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

    /// On a node, root often has no kubeconfig but kubeadm's.
    pub async fn connect_on_node(&self) -> Result<Connection> {
        match self.connect().await {
            Err(_) if self.kubeconfig.is_none() && Path::new(ADMIN_CONF).exists() => {
                Self { context: self.context.clone(), ..Self::admin() }.connect().await
            }
            connected => connected,
        }
    }
}

pub async fn get(connection: &Connection) -> Result<DynamicObject> {
    found(connection.ask(read).await)
}

/// For a caller that has its own way to wait.
pub async fn get_once(connection: &Connection) -> Result<DynamicObject> {
    found(connection.call(read).await)
}

async fn read(client: Client) -> kube::Result<DynamicObject> {
    kube_api::clusters(client).get(NAME).await
}

fn found(answer: Result<DynamicObject, Failure>) -> Result<DynamicObject> {
    match answer {
        Err(Failure::Stale(_)) => Err(anyhow!(NO_CLUSTER)),
        result => Ok(result?),
    }
}

/// Each node's report.
pub async fn reports(connection: &Connection) -> Result<Vec<(NodeName, Report)>> {
    let members =
        connection.ask(|client| async { Api::<EtcdMember>::all(client).list(&ListParams::default()).await }).await?;
    Ok(members.into_iter().map(|member| (NodeName(member.name_any()), member.status.unwrap_or_default())).collect())
}

/// Oldest first.
pub async fn revisions(connection: &Connection) -> Result<Vec<(ControllerRevision, Revision)>> {
    let params = ListParams::default().labels(revision::LABEL);
    let stored = connection
        .ask(|client| async { Api::<ControllerRevision>::namespaced(client, NAMESPACE).list(&params).await })
        .await?;
    let content = |object: &ControllerRevision| serde_json::from_value(object.data.clone()?.0).ok();
    let mut all: Vec<_> =
        stored.into_iter().filter_map(|object| content(&object).map(|content| (object, content))).collect();
    all.sort_by_key(|(object, _)| object.revision);
    Ok(all)
}

/// Applies a JSON merge patch.
pub async fn patch(connection: &Connection, patch: Value) -> Result<DynamicObject, Failure> {
    connection
        .ask(|client| async {
            kube_api::clusters(client).patch(NAME, &PatchParams::default(), &Patch::Merge(&patch)).await
        })
        .await
}
