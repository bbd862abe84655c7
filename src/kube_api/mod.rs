//! The way to the Kubernetes API. Every call has a deadline, and a server that stalls is left for another.

pub mod census;
pub mod kinds;
pub mod kubeadm;
pub mod mirror;
pub mod operator;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use backon::{ConstantBuilder, Retryable};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::{ApiResource, DynamicObject};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};
use tokio::sync::watch;

use crate::api::cluster::{EtcdCluster, Status};
use crate::api::failure::{Backoff, Failure};
use crate::settings::urls::Endpoint;

/// A healthy server answers in milliseconds, and one whose etcd is gone hangs for a minute.
const CALL_WITHIN: Duration = Duration::from_secs(5);
/// A load balancer takes seconds to notice a server that hangs, and gives the next connection to another.
const COMMAND_TRIES: usize = 3;
/// Every API server's certificate has this name, whichever address it is dialled at.
pub const SERVER_NAME: &str = "kubernetes.default.svc";

pub const ADMIN_CONF: &str = "/etc/kubernetes/admin.conf";

pub fn backoff() -> Backoff {
    Backoff::new(k8s_openapi::jiff::Timestamp::now().subsec_nanosecond().unsigned_abs().into())
}

#[derive(Clone)]
struct Server {
    url: String,
    client: Client,
}

#[derive(Clone)]
pub struct Connection {
    config: Arc<Config>,
    /// The addresses that may be tried. A client is built only for the one in use.
    urls: watch::Sender<Vec<String>>,
    current: watch::Sender<Server>,
}

impl Connection {
    pub fn new(mut config: Config) -> Result<Self> {
        config.connect_timeout = Some(CALL_WITHIN);
        let server = Server { url: config.cluster_url.to_string(), client: Client::try_from(config.clone())? };
        Ok(Self {
            urls: watch::Sender::new(vec![server.url.clone()]),
            current: watch::Sender::new(server),
            config: Arc::new(config),
        })
    }

    /// To one API server, since the cluster's endpoint may lead nowhere.
    pub async fn as_admin(server: &Endpoint) -> Result<Self> {
        let admin = Kubeconfig::read_from(ADMIN_CONF)?;
        let mut config = Config::from_custom_kubeconfig(admin, &KubeConfigOptions::default()).await?;
        (config.cluster_url, config.tls_server_name) = (server.to_string().parse()?, Some(SERVER_NAME.into()));
        config.proxy_url = None;
        Self::new(config)
    }

    /// Starts with the node's own API server, which needs neither kube-proxy nor DNS, and learns of the others.
    pub async fn in_cluster(local: &str) -> Result<Self> {
        let mut config = Config::incluster_env().context("this command runs in a pod")?;
        let service = std::mem::replace(&mut config.cluster_url, local.parse()?).to_string();
        config.tls_server_name = Some(SERVER_NAME.into());
        // A loop decides afresh. Only a command sends the same request again to a server that asks for that.
        config.default_retry = false;
        let connection = Self::new(config)?;
        connection.urls.send_modify(|urls| urls.push(service));
        connection.learn_servers().await;
        Ok(connection)
    }

    /// Servers are only added: one that has dropped out of the list may be the next to come back.
    pub async fn learn_servers(&self) {
        let slice = self
            .call(|client| async { Api::<EndpointSlice>::namespaced(client, "default").get("kubernetes").await })
            .await;
        let Ok(slice) = slice else { return };
        let port = slice.ports.iter().flatten().find_map(|port| u16::try_from(port.port?).ok()).unwrap_or(6443);
        let addresses = slice.endpoints.iter().flat_map(|endpoint| &endpoint.addresses);
        self.urls.send_modify(|urls| {
            for url in addresses.map(|address| Endpoint::new(true, address, port).to_string()) {
                if !urls.contains(&url) {
                    urls.insert(1, url);
                }
            }
            urls.truncate(16);
        });
    }

    /// Its calls have no deadline.
    pub fn client(&self) -> Client {
        self.current.borrow().client.clone()
    }

    pub async fn call<T, F>(&self, request: impl FnOnce(Client) -> F) -> Result<T, Failure>
    where
        F: Future<Output = kube::Result<T>>,
    {
        let server = self.current.borrow().clone();
        let failure = match tokio::time::timeout(CALL_WITHIN, request(server.client)).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(kube::Error::Api(status))) => match status.code {
                404 | 409 => return Err(Failure::Stale(status.message)),
                // A webhook that is down refuses alike on every server.
                code if code < 500 || status.message.contains("webhook") => {
                    return Err(Failure::Refused { code, message: status.message });
                }
                // `/readyz` lists every check, a line each.
                _ => status.message.lines().filter(|line| !line.starts_with("[+]")).collect::<Vec<_>>().join("; "),
            },
            Ok(Err(error)) => format!("{:#}", anyhow::Error::from(error)),
            Err(_) => format!("no answer within {} s", CALL_WITHIN.as_secs()),
        };
        self.leave(&server.url);
        Err(Failure::Unanswered(format!("the API server at {}: {failure}", server.url)))
    }

    /// A command's call: it has no next turn in which to decide afresh. A write must do no harm if it lands twice.
    pub async fn ask<T, F>(&self, request: impl Fn(Client) -> F) -> Result<T, Failure>
    where
        F: Future<Output = kube::Result<T>>,
    {
        (|| self.call(&request))
            .retry(ConstantBuilder::new().with_delay(Backoff::FIRST).with_max_times(COMMAND_TRIES - 1))
            .sleep(tokio::time::sleep)
            // A server that has just started forbids everything until it has read the roles.
            .when(|failure| matches!(failure, Failure::Unanswered(_) | Failure::Refused { code: 403, .. }))
            // A connection that is kept alive would lead to the same server.
            .notify(|_, _| self.dial(self.config.cluster_url.to_string()))
            .await
    }

    /// Moves on to the next server, unless another call has already done so.
    fn leave(&self, url: &str) {
        let urls = self.urls.borrow().clone();
        if urls.len() < 2 || self.current.borrow().url != url {
            return;
        }
        let next = urls[urls.iter().position(|known| known == url).map_or(0, |index| (index + 1) % urls.len())].clone();
        tracing::info!("leaving the API server at {url} for {next}");
        self.dial(next);
    }

    /// Later calls and every watch go over new connections.
    fn dial(&self, url: String) {
        let client = url.parse().ok().and_then(|url| {
            let mut config = Config::clone(&self.config);
            config.cluster_url = url;
            Client::try_from(config).ok()
        });
        if let Some(client) = client {
            self.current.send_replace(Server { url, client });
        }
    }

    /// Resolves when the server in use changes.
    fn moved(&self) -> impl Future<Output = ()> + use<> {
        let mut current = self.current.subscribe();
        async move { drop(current.changed().await) }
    }
}

/// EtcdClusters are handled untyped, so that a spec which cannot be read is reported and does not break the watch.
pub fn cluster_resource() -> ApiResource {
    ApiResource::erase::<EtcdCluster>(&())
}

pub fn clusters(client: Client) -> Api<DynamicObject> {
    Api::all_with(client, &cluster_resource())
}

pub fn status_of(cluster: &DynamicObject) -> Result<Status, serde_json::Error> {
    cluster.data.get("status").map_or_else(|| Ok(Status::default()), serde::Deserialize::deserialize)
}
