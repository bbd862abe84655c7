//! A scratch copy: a snapshot restored beside the cluster, in a static pod that has no network. This is its owner's side.

mod folders;
pub mod inside;
mod isolation;
mod programs;
mod room;

use std::fs::File;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use etcd_client::{Channel, Client};
use k8s_openapi::jiff::Timestamp;

use self::folders::{Folders, Mark, Order};
pub use self::folders::{Unfit, close_all, sweep};
pub use self::programs::Part;
use self::programs::{Access, ETCD_SOCKET, SNAPSHOT};
use super::kubelet_config::KubeletConfig;
use super::{api_server, process, tools};
use crate::backup::contents::Contents;
use crate::backup::encryption::Encryption;
use crate::backup::{Draft, wait};
use crate::node::component::{Component, ENCRYPTION_FLAG};
use crate::node::disk;
use crate::render::own_pods;
use crate::settings::config::MemberConfig;

/// Its images are on the node.
const POD_WITHIN: Duration = Duration::from_secs(180);
/// It has only the time that the node can spare.
const API_SERVER_WITHIN: Duration = Duration::from_secs(600);
const ANSWER_WITHIN: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_millis(200);

pub struct Recipe<'a> {
    /// The node's own member, which the copy must leave room for.
    pub member: &'a MemberConfig,
    pub etcd_image: &'a str,
    pub tools_image: &'a str,
    pub api_server: Option<NodeApi>,
    /// Of the snapshot.
    pub size: u64,
    pub limit: Duration,
}

/// The node's API server, as far as the copy's is to be like it.
pub struct NodeApi {
    pub component: Component,
    /// The file's path and text.
    encryption: Option<(String, String)>,
}

impl NodeApi {
    pub fn read() -> Result<Self> {
        let manifest = api_server::manifest()
            .context("this node has no manifest of an API server to borrow the image from; use a node that has")?;
        let component = Component::parse(&manifest).context("the API server's manifest cannot be read")?;
        let read = |flag: String| {
            let path = component.on_host(&flag).unwrap_or(flag);
            let text = File::open(&path).and_then(disk::read_typed).map_err(|error| {
                anyhow!("the API server's encryption file {path} cannot be read ({error}); copy it from another node")
            })?;
            anyhow::Ok((path, text))
        };
        Ok(Self { encryption: component.flag(ENCRYPTION_FLAG).map(read).transpose()?, component })
    }

    fn encryption(&self) -> Result<Encryption> {
        self.encryption.as_ref().map_or(Ok(Encryption::default()), |(path, text)| Encryption::parse(text, path))
    }

    fn check_keys(&self, contents: &Contents) -> Result<()> {
        let Some(keys) = self.encryption()?.lacks(&contents.encrypted_with) else { return Ok(()) };
        bail!(Unfit(match &self.encryption {
            Some((path, _)) =>
                format!("it is encrypted at rest with {keys}, which {path} lacks; add the key of that time"),
            None => format!(
                "it is encrypted at rest with {keys}, and this node's API server has no --{ENCRYPTION_FLAG}; give it the file of that time"
            ),
        }))
    }
}

/// Unless it is kept, the copy ends with this, or with this process.
pub struct ScratchCopy {
    folders: Folders,
    manifest_dir: PathBuf,
    api_server: Option<(NodeApi, Access)>,
    reserve: u64,
    _lock: File,
}

impl ScratchCopy {
    /// The pod comes before any data, since it is what cleans up after a kill.
    pub fn start(recipe: Recipe<'_>, tick: &dyn Fn()) -> Result<Self> {
        ensure!(rustix::process::geteuid().is_root(), "run this as root on a control-plane node");
        ensure!(process::kubelets().next().is_some(), "a scratch copy needs the kubelet; start it");
        let kubelet = KubeletConfig::read();
        let manifest_dir = kubelet.manifest_dir();
        sweep(&manifest_dir);
        let reserve = room::check(&recipe, &kubelet)?;
        tools::install_binary()?;

        let folders = Folders::of(&format!("{:x}", Timestamp::now().as_microsecond()));
        let order = Order {
            until: Timestamp::now().as_second() + i64::try_from(recipe.limit.as_secs())?,
            reserve,
            commands: programs::commands(&folders, &recipe),
        };
        let sockets = recipe.api_server.as_ref().map(NodeApi::encryption).transpose()?.unwrap_or_default().sockets;
        let manifest = own_pods::scratch(&folders.id, &programs::containers(&recipe, &manifest_dir, &sockets))?;
        let lock = folders.create(&order)?;
        let mut copy = Self { folders, manifest_dir, api_server: None, reserve, _lock: lock };
        if let Some(api) = recipe.api_server {
            let access = Access::make(&copy.folders, api.encryption.as_ref().map(|(_, text)| text.as_str()))?;
            copy.api_server = Some((api, access));
        }
        disk::write_private(&copy.folders.manifest(&copy.manifest_dir), &manifest)?;
        let began = Instant::now();
        copy.until(tick, || {
            let remedy = "look for etcd-warden-scratch in the kubelet's log";
            ensure!(began.elapsed() < POD_WITHIN, "the pod of the scratch copy has not started; {remedy}");
            Ok(order.commands.keys().all(|part| copy.folders.has(Mark::Began(*part))).then_some(()))
        })?;
        Ok(copy)
    }

    /// Where the snapshot is to be written.
    pub fn intake(&self) -> Result<Draft> {
        Draft::create(&self.folders.data.join(SNAPSHOT), 0, self.reserve)
    }

    /// Checks the snapshot, restores it, and returns once etcd serves it. `tick` is called while that goes on.
    pub fn restore(&self, snapshot: Draft, tick: &dyn Fn()) -> Result<(Contents, Client)> {
        snapshot.finish()?;
        let file = File::open(self.folders.data.join(SNAPSHOT))?;
        let contents = Contents::read(&file, tick)?;
        self.api_server.iter().try_for_each(|(api, _)| api.check_keys(&contents))?;
        crate::backup::check_room(&self.folders.data, file.metadata()?.len() + self.reserve)?;
        self.folders.mark(Mark::Filled)?;
        let socket = format!("unix://{}", self.folders.run.join(ETCD_SOCKET).display());
        let connect = async {
            let channel = tonic::transport::Endpoint::try_from(socket)?.connect_lazy();
            anyhow::Ok(Client::from_channel(Channel::Tonic(channel), None).await?)
        };
        let mut etcd = wait(connect)?;
        self.until(tick, || Ok(wait(crate::etcd::has_started(&mut etcd)).then_some(())))?;
        Ok((contents, etcd))
    }

    /// Starts the API server, and returns once it answers. It may never be ready on data that it cannot read.
    pub fn serve(&self, tick: &dyn Fn()) -> Result<kube::Client> {
        let (_, access) = self.api_server.as_ref().context("this copy has no API server")?;
        self.folders.mark(Mark::Serving)?;
        let port = self.until(tick, || Ok(self.folders.port()))?;
        let client = wait(access.publish(&self.folders, port))?;
        self.await_path(&client, "/version", tick).map(|()| client)
    }

    pub fn await_path(&self, client: &kube::Client, path: &str, tick: &dyn Fn()) -> Result<()> {
        let (request, began) = (http::Request::get(path).body(Vec::new())?, Instant::now());
        self.until(tick, || {
            let asked = wait(async { tokio::time::timeout(ANSWER_WITHIN, client.request_text(request.clone())).await });
            let Err(error) = asked.map_err(anyhow::Error::from).and_then(|answer| Ok(answer?)) else {
                return Ok(Some(()));
            };
            let text = error.to_string();
            let why = text.split(['\n', '\\']).find(|line| line.contains("[-]")).unwrap_or(&text);
            ensure!(
                began.elapsed() < API_SERVER_WITHIN,
                "the copy's API server is not ready ({why:.200}); check the node's load"
            );
            Ok(None)
        })
    }

    /// Why the copy has ended, if it has.
    pub fn check(&self) -> Result<()> {
        self.folders.check()
    }

    fn until<T>(&self, tick: &dyn Fn(), mut look: impl FnMut() -> Result<Option<T>>) -> Result<T> {
        loop {
            self.check()?;
            if let Some(found) = look()? {
                return Ok(found);
            }
            tick();
            std::thread::sleep(LOOK_EVERY);
        }
    }

    /// Lets the copy run to its time limit, and returns its kubeconfig.
    pub fn keep(self) -> Result<PathBuf> {
        self.folders.mark(Mark::Kept)?;
        Ok(Access::kubeconfig(&self.folders))
    }
}

impl Drop for ScratchCopy {
    fn drop(&mut self) {
        if !self.folders.has(Mark::Kept) {
            self.folders.remove(&self.manifest_dir);
        }
    }
}

/// For this thread and what it starts. The disk's queue follows the same value.
pub fn step_back() {
    const LOWEST: i32 = 19;
    let _ = rustix::process::setpriority_process(None, LOWEST);
}
