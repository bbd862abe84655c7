//! What the pods run.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::kube_api::Connection;
use crate::kube_api::operator;
use crate::linux::{self, agent};
use crate::node::waiter::Watch;
use crate::node::{KEEPER_PORT, MANIFEST_DIR, disk};
use crate::render::own_pods::TRIAL_FILE;
use crate::{keeper, serve};

#[derive(clap::Args)]
struct Logging {
    /// error, warn, info or debug
    #[arg(long, default_value = "info", value_name = "LEVEL")]
    log_level: tracing::Level,
    /// One line of text, or one JSON object, for each entry
    #[arg(long, default_value = "text", value_name = "FORMAT", value_parser = ["text", "json"])]
    log_format: String,
}

impl Logging {
    fn start(&self) {
        let own = Targets::new().with_target("etcd_warden", self.log_level);
        let format = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
        let format = if self.log_format == "json" { format.json().flatten_event(true).boxed() } else { format.boxed() };
        let _ = tracing_subscriber::registry().with(format).with(own).try_init();
    }

    fn as_flags(&self) -> Vec<String> {
        vec![format!("--log-level={}", self.log_level), format!("--log-format={}", self.log_format)]
    }
}

#[derive(clap::Args)]
struct InCluster {
    /// The name of this pod
    #[arg(long, env = "POD_NAME")]
    pod: String,
    /// The API server to try first; the others are found from the API and the kubernetes Service
    #[arg(long, default_value = "https://127.0.0.1:6443", value_name = "URL")]
    api_server: String,
    /// The port of the keepers, the same for the operator and every agent
    #[arg(long, default_value_t = KEEPER_PORT, value_name = "PORT")]
    keeper_port: u16,
    #[command(flatten)]
    logging: Logging,
}

#[derive(clap::Args)]
pub struct OperatorArgs {
    /// The label of the nodes that run etcd
    #[arg(long, default_value = operator::NODE_SELECTOR, value_name = "SELECTOR")]
    node_selector: String,
    /// For /metrics and /healthz
    #[arg(long, default_value_t = 2392)]
    port: u16,
    #[command(flatten)]
    common: InCluster,
}

#[derive(clap::Args)]
pub struct AgentArgs {
    /// The name of this node
    #[arg(long, env = "NODE_NAME")]
    node: String,
    /// The kubelet's staticPodPath, which this pod must mount at /manifests
    #[arg(long, default_value = MANIFEST_DIR, value_name = "DIR")]
    manifest_dir: String,
    /// Run the keeper without NET_ADMIN, and so without the detour
    #[arg(long)]
    no_net_admin: bool,
    /// For /healthz
    #[arg(long, default_value_t = 2393)]
    port: u16,
    #[command(flatten)]
    common: InCluster,
}

#[derive(clap::Args)]
pub struct KeeperArgs {
    /// The name of this node
    #[arg(long)]
    node: String,
    /// Where the node's file system is mounted
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// The kubelet's staticPodPath
    #[arg(long, default_value = MANIFEST_DIR, value_name = "DIR")]
    manifest_dir: PathBuf,
    /// For the kubelet's probes and the other keepers
    #[arg(long, default_value_t = KEEPER_PORT)]
    port: u16,
    #[command(flatten)]
    logging: Logging,
    /// Told to the agent, which knows from it whether this keeper is current
    #[arg(long, default_value = "")]
    build: String,
    /// Run for one command, on a node that has no keeper
    #[arg(long, hide = true)]
    stand_in: bool,
    /// Only leave the proof, under this name, that a keeper starts here
    #[arg(long, hide = true)]
    trial: Option<String>,
}

#[derive(clap::Args)]
pub struct ToolArgs {
    job: PathBuf,
}

#[derive(clap::Args)]
pub struct ScratchArgs {
    id: String,
    part: linux::scratch_copy::Part,
}

/// Runs until the kubelet asks the pod to stop. Process 1 of a container gets no default handler for that.
async fn until_stopped(work: impl Future<Output = Result<()>>) -> Result<()> {
    let mut stop = signal(SignalKind::terminate())?;
    tokio::select! {
        result = work => result,
        _ = stop.recv() => Ok(()),
        never = linux::footprint::keep_small() => match never {},
    }
}

pub async fn operator(args: OperatorArgs) -> Result<()> {
    args.common.logging.start();
    // Two replicas may share a node, and either can answer for both.
    let port = serve::listen(args.port, true, "--port")?;
    let connection = Connection::in_cluster(&args.common.api_server).await?;
    let candidate = operator::Candidate::stand(&connection, args.common.pod.clone());
    let options = operator::Options {
        pod: args.common.pod,
        node_selector: args.node_selector,
        keeper_port: args.common.keeper_port,
    };
    let work = async {
        operator::run(&connection, &candidate, &options, port).await;
        Ok(())
    };
    until_stopped(work).await?;
    candidate.resign().await;
    Ok(())
}

pub async fn agent(args: AgentArgs) -> Result<()> {
    args.common.logging.start();
    serve::spawn(serve::listen(args.port, true, "--port")?, |path, _| std::future::ready(serve::health(&path)));
    let options = agent::Options {
        logging: args.common.logging.as_flags(),
        node: args.node.as_str().into(),
        pod: args.common.pod,
        manifest_dir: args.manifest_dir,
        manifest_mount: "/manifests".into(),
        keeper_port: args.common.keeper_port,
        net_admin: !args.no_net_admin,
    };
    until_stopped(async { agent::run(&Connection::in_cluster(&args.common.api_server).await?, &options).await }).await
}

pub async fn keeper(args: KeeperArgs) -> Result<()> {
    args.logging.start();
    if let Some(root) = &args.root {
        enter(root)?;
    }
    if let Some(trial) = &args.trial {
        let folder = args.manifest_dir.display();
        ensure!(
            args.manifest_dir.join(TRIAL_FILE).exists(),
            "{folder} is not the kubelet's folder; correct the agent's --manifest-dir"
        );
        // The old keeper has its own port for as long as it runs.
        if args.port != linux::stand_in::keeper_port() {
            serve::listen(args.port, false, "the agent's --keeper-port")?;
        }
        disk::write_private(&agent::installer::proof(trial), "")?;
        return until_stopped(std::future::pending()).await;
    }
    let options = keeper::Options { node: args.node.as_str().into(), build: args.build, stands_in: args.stand_in };
    until_stopped(linux::run_keeper(options, args.manifest_dir, args.port)).await
}

/// From here on paths, absolute symlinks included, mean what they mean on the node.
pub fn enter(root: &Path) -> Result<()> {
    std::os::unix::fs::chroot(root).with_context(|| format!("cannot enter {}", root.display()))?;
    Ok(std::env::set_current_dir("/")?)
}

pub async fn tool(args: ToolArgs) -> Result<()> {
    until_stopped(async {
        let _lock = linux::tools::work(&args.job).await?;
        std::future::pending().await
    })
    .await
}

pub async fn node_job() -> Result<()> {
    super::print(&serde_json::to_string(&linux::job_work::work().await?)?)
}

pub async fn data_trial() -> Result<()> {
    super::print(&serde_json::to_string(&linux::data_trial::work().await?)?)
}

pub async fn scratch(args: ScratchArgs) -> Result<()> {
    until_stopped(async {
        linux::scratch_copy::inside::run(&args.id, args.part).await;
        std::future::pending().await
    })
    .await
}

/// A guard is only something to evict. The keeper answers its probe.
pub async fn guard() -> Result<()> {
    until_stopped(std::future::pending()).await
}

pub async fn wait(watch: Watch) -> Result<()> {
    let mut stop = signal(SignalKind::terminate())?;
    tokio::select! {
        () = watch.wait() => Ok(()),
        // Success would start etcd.
        _ = stop.recv() => anyhow::bail!("stopped while waiting"),
    }
}
