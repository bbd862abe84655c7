//! The agent's real host: its EtcdMember, the keeper's socket and the manifest folder.

pub mod installer;
mod lease;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::FutureExt;
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::api::PostParams;
use kube::{Api, ResourceExt};
use tokio::sync::Notify;

use self::installer::Installer;
use self::lease::Renewer;
use crate::agent::{self, Heard, Host, KEEPER_GRACE, Member};
use crate::api::NAMESPACE;
use crate::api::failure::Failure;
use crate::api::member::EtcdMember;
use crate::api::report::Report;
use crate::code::Notice;
use crate::ids::{Millis, NodeName};
use crate::kube_api::Connection;
use crate::kube_api::mirror::{Mirror, Selector};
use crate::node::RELEASED_FILE;
use crate::node::link::Link;
use crate::wire::messages::ToKeeper;

pub struct Options {
    pub node: NodeName,
    pub pod: String,
    /// The kubelet's folder on the node, and where it is mounted in this pod.
    pub manifest_dir: String,
    pub manifest_mount: PathBuf,
    pub keeper_port: u16,
    pub net_admin: bool,
    pub logging: Vec<String>,
}

struct AgentPod<'a> {
    connection: &'a Connection,
    options: &'a Options,
    members: Mirror<EtcdMember>,
    changed: Arc<Notify>,
    /// As the agent last saw or wrote it.
    member: Option<EtcdMember>,
    installer: Installer<'a>,
    link: Option<Link>,
    lease: Renewer,
}

pub async fn run(connection: &Connection, options: &Options) -> Result<()> {
    let (changed, installer) =
        (Arc::new(Notify::new()), Installer::new(options, own_image(connection, options).await?)?);
    let members = Mirror::start(connection, Api::all, Selector::named(&options.node.0), &changed);
    let lease = Renewer::start(connection, &options.node);
    agent::run(&mut AgentPod { connection, options, members, changed, member: None, installer, link: None, lease })
        .await;
    Ok(())
}

async fn own_image(connection: &Connection, options: &Options) -> Result<String> {
    let mut backoff = crate::kube_api::backoff();
    let pod = loop {
        match connection
            .call(|client| async { Api::<Pod>::namespaced(client, NAMESPACE).get(&options.pod).await })
            .await
        {
            Ok(pod) => break pod,
            Err(failure) => tracing::warn!("cannot read the agent's own pod: {failure}"),
        }
        tokio::time::sleep(backoff.wait()).await;
    };
    let image =
        pod.spec.and_then(|spec| spec.containers.into_iter().find(|container| container.name == "agent")?.image);
    image.context("the agent's pod has no container named agent")
}

/// Waits for the keeper's next status, and passes over those that it has already replaced.
async fn listen(link: &mut Option<Link>) -> Heard {
    let Some(open) = link else { return std::future::pending().await };
    let mut received = open.receive().await;
    while received.is_ok()
        && let Some(newer) = open.receive().now_or_never()
    {
        received = newer;
    }
    link.take_if(|_| received.is_err());
    received.map_or(Heard::Closed, |status| Heard::Status(status, super::now()))
}

impl Host for AgentPod<'_> {
    fn now(&self) -> Millis {
        super::now()
    }

    async fn pause(&mut self, time: Millis) -> Heard {
        tokio::select! {
            _ = tokio::time::timeout(Duration::from_millis(time), self.changed.notified()) => Heard::Nothing,
            heard = listen(&mut self.link) => heard,
        }
    }

    fn member(&mut self) -> Option<Option<Member>> {
        self.member = self.members.objects()?.into_values().next();
        Some(self.member.clone().map(|it| Member { spec: it.spec.into(), report: it.status.map(Rc::new) }))
    }

    fn list_again(&mut self, is_distrusted: bool) {
        if is_distrusted { self.members.distrust() } else { self.members.refresh() }
    }

    async fn learn_servers(&mut self) {
        self.connection.learn_servers().await;
    }

    async fn write_report(&mut self, report: Report) -> Result<(), Failure> {
        let Some(member) = self.member.take().map(|it| EtcdMember { status: Some(report), ..it }) else {
            return Ok(());
        };
        let (name, params) = (member.name_any(), PostParams::default());
        let write = |client| async { Api::<EtcdMember>::all(client).replace_status(&name, &params, &member).await };
        let written = self.connection.call(write).await?;
        self.members.wrote(self.member.insert(written).clone());
        Ok(())
    }

    fn vouch(&mut self, is_report_current: bool) {
        match self.member.as_ref().filter(|_| is_report_current) {
            Some(member) => self.lease.vouch_for(member),
            None => self.lease.stop(),
        }
    }

    async fn read_secret(&mut self, name: &str) -> Result<BTreeMap<String, String>, Failure> {
        let secret = self
            .connection
            .call(|client| async { Api::<Secret>::namespaced(client, NAMESPACE).get(name).await })
            .await?;
        let data = secret.data.into_iter().flatten();
        Ok(data.filter_map(|(key, value)| Some((key, String::from_utf8(value.0).ok()?))).collect())
    }

    async fn connect(&mut self) -> bool {
        self.link = Link::to_keeper().await.ok();
        self.link.is_some()
    }

    async fn send(&mut self, message: ToKeeper) -> bool {
        let Some(link) = &mut self.link else { return false };
        matches!(tokio::time::timeout(Duration::from_millis(KEEPER_GRACE), link.send(&message)).await, Ok(Ok(())))
    }

    fn build(&self) -> &str {
        &self.installer.build
    }

    fn has_keeper(&self) -> bool {
        self.installer.has_keeper()
    }

    fn release_file(&self) -> Option<&'static str> {
        self.options.manifest_mount.join(RELEASED_FILE).exists().then_some(RELEASED_FILE)
    }

    fn install(&mut self, running_build: Option<&str>, may_go: bool) -> Result<bool> {
        self.installer.tend(running_build, may_go)
    }

    fn install_failure(&self) -> Option<Notice> {
        self.installer.failure()
    }

    fn stand_down(&mut self) -> Result<()> {
        self.installer.stand_down()
    }
}
