//! The agent: installs the keeper, and carries orders to it and its reports back.

pub mod installer;
mod lease;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::Api;
use kube::api::PostParams;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use self::installer::Installer;
use self::lease::Renewer;
use crate::api::NAMESPACE;
use crate::api::member::{EtcdMember, NodeJob};
use crate::api::report::Report;
use crate::code::{Code, Notice};
use crate::ids::NodeName;
use crate::kube_api::mirror::{Mirror, Selector};
use crate::kube_api::{Backoff, Connection, Failure};
use crate::node::RELEASED_FILE;
use crate::node::link::Link;
use crate::wire::keys::Keys;
use crate::wire::messages::{KEEPER_SILENT_AFTER, KeeperStatus, ToKeeper};

/// How often a missing keeper is looked for.
const RETRY: Duration = Duration::from_millis(500);
/// How often the keeper's manifest is checked, and the report vouched for, while nothing happens.
const IDLE: Duration = Duration::from_secs(5);
/// The kubelet restarts a keeper within this, and that is not worth a report.
const KEEPER_GRACE: Duration = Duration::from_secs(3);
const SWEEP_EVERY: Duration = Duration::from_secs(300);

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

struct Agent<'a> {
    connection: &'a Connection,
    members: Mirror<EtcdMember>,
    options: &'a Options,
    installer: Installer<'a>,
    link: Option<Link>,
    /// What was last sent on this link, and last heard on it.
    sent: Option<ToKeeper>,
    heard: Option<KeeperStatus>,
    /// The task whose keys were last sent on it.
    keys_sent_for: Option<String>,
    last_contact: Instant,
    lease: Renewer,
    /// Between writes of the report that fail.
    backoff: Backoff,
    retry_at: Instant,
}

pub async fn run(connection: &Connection, options: &Options) -> Result<()> {
    let changed = Arc::new(Notify::new());
    let own = Selector::named(&options.node.0);
    let installer = Installer::new(options, own_image(connection, options).await?)?;
    let mut agent = Agent {
        connection,
        members: Mirror::start(connection, Api::all, own, &changed),
        options,
        installer,
        link: None,
        sent: None,
        heard: None,
        keys_sent_for: None,
        last_contact: Instant::now(),
        lease: Renewer::start(connection, &options.node),
        backoff: Backoff::default(),
        retry_at: Instant::now(),
    };
    let mut swept = Instant::now();
    loop {
        let is_settled = agent.turn().await;
        tokio::select! {
            () = changed.notified() => {}
            () = agent.listen() => {}
            () = tokio::time::sleep(if is_settled { IDLE } else { RETRY }) => {}
        }
        if swept.elapsed() >= SWEEP_EVERY {
            swept = Instant::now();
            agent.members.refresh();
            connection.learn_servers().await;
        }
    }
}

async fn own_image(connection: &Connection, options: &Options) -> Result<String> {
    let mut backoff = Backoff::default();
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

impl Agent<'_> {
    /// Returns whether nothing is left to try again.
    async fn turn(&mut self) -> bool {
        // Until the API has answered, an absent EtcdMember does not mean that the cluster is released.
        let Some(mut members) = self.members.objects() else { return true };
        let member = members.pop_first().map(|(_, member)| member);
        if self.link.is_none() {
            self.link = Link::to_keeper().await.ok();
        }
        let installed =
            if member.is_some() { self.install_keeper() } else { self.installer.stand_down().map(|()| true) };
        let is_stuck = installed.is_err() || self.installer.failure().is_some();
        // A keeper that is about to be replaced must not begin a step.
        let is_staying = self
            .heard
            .as_ref()
            .is_some_and(|heard| heard.build == self.installer.build || heard.report.step.is_some() || is_stuck);
        match &member {
            Some(member) if is_staying => self.tell(ToKeeper::Orders(Box::new(member.spec.clone()))).await,
            Some(_) => {}
            None => self.tell(ToKeeper::Leave).await,
        }
        let Some(member) = member else {
            self.lease.stop();
            return self.link.is_some() || !self.installer.has_keeper();
        };
        let is_installed = self.send_keys(member.spec.node_job.as_ref()).await && matches!(installed, Ok(true));
        let failure = installed
            .err()
            .map(|error| Notice::new(Code::KeeperNotInstalled, format!("the keeper is not installed: {error}")));
        self.report(member, failure.or_else(|| self.installer.failure())).await && is_installed && self.link.is_some()
    }

    /// A keeper is replaced only between steps.
    fn install_keeper(&mut self) -> Result<bool> {
        if self.options.manifest_mount.join(RELEASED_FILE).exists() {
            self.installer.stand_down()?;
            bail!("the node was released with `release --local`; remove {RELEASED_FILE} from its manifest folder");
        }
        let is_between_steps = match &self.heard {
            Some(heard) => heard.report.step.is_none(),
            None => self.link.is_none() && self.last_contact.elapsed() >= KEEPER_GRACE,
        };
        let running = self.heard.as_ref().map(|heard| heard.build.as_str());
        self.installer
            .tend(running, is_between_steps)
            .map_err(|error| anyhow!("{error:#}; make room in that folder, or make it writable"))
    }

    /// The keeper has no way to the API. Returns whether nothing is left to try again.
    async fn send_keys(&mut self, node_job: Option<&NodeJob>) -> bool {
        let unsent =
            node_job.filter(|node_job| node_job.has_secret() && self.keys_sent_for.as_ref() != Some(&node_job.task));
        let Some((node_job, s3)) = unsent.and_then(|node_job| Some((node_job, node_job.storage.s3.as_ref()?))) else {
            return true;
        };
        let name = &s3.secret_name;
        let read = |client| async { Api::<Secret>::namespaced(client, NAMESPACE).get(name).await };
        let keys = match self.connection.call(read).await {
            Ok(Secret { data, .. }) => {
                let keys =
                    Keys::read(|key| String::from_utf8(data.as_ref()?.get(key)?.0.clone()).ok(), s3.instance_role);
                keys.map_err(|key| format!("the Secret {NAMESPACE}/{name} has no {key} that can be used; add it"))
            }
            Err(Failure::Unanswered(_)) => return false,
            Err(failure) => Err(format!("the Secret {NAMESPACE}/{name} cannot be read ({failure}); create it")),
        };
        let Some(link) = &mut self.link else { return false };
        let is_sent =
            matches!(timeout(KEEPER_GRACE, link.send(&ToKeeper::Keys(node_job.task.clone(), keys))).await, Ok(Ok(())));
        self.keys_sent_for = is_sent.then(|| node_job.task.clone());
        is_sent
    }

    async fn tell(&mut self, message: ToKeeper) {
        let Some(link) = self.link.as_mut().filter(|_| self.sent.as_ref() != Some(&message)) else { return };
        match timeout(KEEPER_GRACE, link.send(&message)).await {
            Ok(Ok(())) => self.sent = Some(message),
            Ok(Err(_)) | Err(_) => self.lose_keeper(),
        }
    }

    /// Waits for the keeper's next report, and passes over those that it has already replaced.
    async fn listen(&mut self) {
        let Some(link) = &mut self.link else { return std::future::pending().await };
        let mut received = link.receive::<KeeperStatus>().await;
        while received.is_ok()
            && let Some(newer) = futures::FutureExt::now_or_never(link.receive())
        {
            received = newer;
        }
        match received {
            Ok(status) => (self.heard, self.last_contact) = (Some(status), Instant::now()),
            Err(_) => self.lose_keeper(),
        }
    }

    fn lose_keeper(&mut self) {
        self.keys_sent_for = None;
        (self.link, self.sent, self.heard, self.last_contact) = (None, None, None, Instant::now());
    }

    /// Writes the report if it has changed. Returns whether the API now holds it.
    async fn report(&mut self, mut member: EtcdMember, not_installed: Option<Notice>) -> bool {
        let report = match &self.heard {
            Some(heard) => {
                let warnings = heard.report.warnings.iter().cloned().chain(not_installed).collect();
                Report {
                    keeper_down: self.last_contact.elapsed() >= Duration::from_millis(KEEPER_SILENT_AFTER),
                    warnings,
                    ..heard.report.clone()
                }
            }
            None if self.last_contact.elapsed() < KEEPER_GRACE => return false,
            None => {
                let last = member.status.clone().unwrap_or_default();
                Report { keeper_down: true, problem: not_installed, ..last }
            }
        };
        if member.status.as_ref() == Some(&report) {
            self.lease.vouch_for(&member);
            return true;
        }
        if Instant::now() < self.retry_at {
            return false;
        }
        member.status = Some(report);
        let name = member.metadata.name.clone().unwrap_or_default();
        let write = |client| async {
            Api::<EtcdMember>::all(client).replace_status(&name, &PostParams::default(), &member).await
        };
        match self.connection.call(write).await {
            Ok(written) => {
                self.backoff = Backoff::default();
                self.lease.vouch_for(&written);
                self.members.wrote(written);
                return true;
            }
            Err(Failure::Stale(_)) => self.members.refresh(),
            Err(failure) => {
                tracing::warn!("cannot write the report: {failure}");
                if matches!(failure, Failure::Unanswered(_)) {
                    self.members.distrust();
                }
                self.retry_at = Instant::now() + self.backoff.wait();
            }
        }
        false
    }
}
