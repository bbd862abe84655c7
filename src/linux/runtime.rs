//! Asks the container runtime how etcd's container ended. Only it knows the exit code. Nothing here changes anything.

use std::collections::BTreeMap;

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use tonic::transport::{Channel, Endpoint};

use super::kubelet_config::KubeletConfig;
use crate::ids::{NodeName, Stamp};
use crate::settings::config::OWN_PREFIX;

use crate::step::observation::Exit;

/// The kubelet's own default.
const DEFAULT_SOCKET: &str = "/run/containerd/containerd.sock";
/// These calls are answered from memory.
const ANSWERS_WITHIN: Duration = Duration::from_secs(1);
const EXITED: i32 = 2;

// The fields of the CRI's messages that are needed here, under their numbers.
#[derive(prost::Message)]
struct ListRequest {
    #[prost(message, optional, tag = "1")]
    filter: Option<Filter>,
}

#[derive(prost::Message)]
struct Filter {
    #[prost(btree_map = "string, string", tag = "4")]
    labels: BTreeMap<String, String>,
}

#[derive(prost::Message)]
struct List {
    #[prost(message, repeated, tag = "1")]
    containers: Vec<Container>,
}

#[derive(prost::Message)]
struct Container {
    #[prost(string, tag = "1")]
    id: String,
    #[prost(string, tag = "2")]
    sandbox: String,
    #[prost(int32, tag = "6")]
    state: i32,
    #[prost(int64, tag = "7")]
    created_at: i64,
}

#[derive(prost::Message)]
struct StatusRequest {
    #[prost(string, tag = "1")]
    id: String,
}

#[derive(prost::Message)]
struct ContainerAnswer {
    #[prost(message, required, tag = "1")]
    status: ContainerStatus,
}

#[derive(prost::Message)]
struct ContainerStatus {
    #[prost(int64, tag = "6")]
    finished_at: i64,
    #[prost(int32, tag = "7")]
    exit_code: i32,
    #[prost(string, tag = "10")]
    reason: String,
}

#[derive(prost::Message)]
struct SandboxAnswer {
    #[prost(message, required, tag = "1")]
    status: SandboxStatus,
}

#[derive(prost::Message)]
struct SandboxStatus {
    #[prost(btree_map = "string, string", tag = "8")]
    annotations: BTreeMap<String, String>,
}

/// A container of the etcd pod that has ended.
#[derive(Clone)]
pub struct Ended {
    pub exit: Exit,
    pub created: SystemTime,
    pub finished: SystemTime,
    /// Of its pod.
    pub stamp: Option<Stamp>,
}

#[derive(Default)]
pub struct Runtime {
    channel: Option<Channel>,
    /// So that silence means trouble, and not a socket in some other place.
    pub has_answered: bool,
    last: Option<Ended>,
}

fn socket() -> String {
    let named = KubeletConfig::read().runtime_endpoint();
    named.map_or(DEFAULT_SOCKET.into(), |endpoint| endpoint.trim_start_matches("unix://").into())
}

fn time(nanoseconds: i64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_nanos(nanoseconds.try_into().unwrap_or(0))
}

impl Runtime {
    /// The newest one. The kubelet keeps it for as long as its pod exists.
    pub async fn last_ended(&mut self, node: &NodeName) -> Result<Option<Ended>> {
        let asked = tokio::time::timeout(ANSWERS_WITHIN, self.ask(node)).await;
        let answer = asked.context("the container runtime does not answer").flatten();
        self.has_answered |= answer.is_ok();
        // One that has never answered is looked for again.
        self.channel.take_if(|_| !self.has_answered);
        answer
    }

    async fn ask(&mut self, node: &NodeName) -> Result<Option<Ended>> {
        let pod = format!("etcd-{node}");
        let labels = [("pod.name", pod.as_str()), ("pod.namespace", "kube-system"), ("container.name", "etcd")];
        let labels = labels.map(|(key, value)| (format!("io.kubernetes.{key}"), value.to_owned())).into();
        let list: List = self.call("ListContainers", ListRequest { filter: Some(Filter { labels }) }).await?;
        let ended = list.containers.into_iter().filter(|container| container.state == EXITED);
        let Some(container) = ended.max_by_key(|container| container.created_at) else { return Ok(None) };
        if self.last.as_ref().is_none_or(|last| last.exit.id != container.id) {
            // The kubelet may have removed it meanwhile.
            self.last = self.describe(container).await.ok();
        }
        Ok(self.last.clone())
    }

    async fn describe(&mut self, container: Container) -> Result<Ended> {
        let ContainerAnswer { status } =
            self.call("ContainerStatus", StatusRequest { id: container.id.clone() }).await?;
        let pod: SandboxAnswer = self.call("PodSandboxStatus", StatusRequest { id: container.sandbox }).await?;
        // A runtime that has lost track of a container makes its code up.
        let code = (status.reason != "Unknown").then_some(status.exit_code);
        Ok(Ended {
            exit: Exit { id: container.id, code, is_out_of_memory: status.reason == "OOMKilled" },
            created: time(container.created_at),
            finished: time(status.finished_at),
            stamp: pod.status.annotations.get(&format!("{OWN_PREFIX}stamp")).map(|stamp| stamp.as_str().into()),
        })
    }

    async fn call<T: prost::Message + Default + 'static>(
        &mut self,
        method: &str,
        request: impl prost::Message + 'static,
    ) -> Result<T> {
        let channel = match &self.channel {
            Some(channel) => channel,
            None => self.channel.insert(Endpoint::try_from(format!("unix://{}", socket()))?.connect_lazy()),
        };
        let mut client = tonic::client::Grpc::new(channel.clone());
        client.ready().await?;
        let path = format!("/runtime.v1.RuntimeService/{method}").parse()?;
        Ok(client.unary(tonic::Request::new(request), path, tonic_prost::ProstCodec::default()).await?.into_inner())
    }
}
