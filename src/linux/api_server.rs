//! The node's own API server, seen from outside: the keeper asks it nothing but whether it is ready.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use super::detour::sockets::{self, TcpSocket};
use super::kubelet_config::KubeletConfig;
use super::manifests::Manifests;
use super::process::{self, Pid};
use crate::etcd::tls::Credentials;
use crate::etcd::{ANSWER_WITHIN, http, tls};
use crate::legacy::choice::Storage;
use crate::node::STATE_DIR;
use crate::node::component::flag_in;
use crate::pki::authority::ApiFiles;
use crate::settings::config::MemberConfig;
use crate::settings::urls::Endpoint;
use crate::settings::yaml;

/// Until it has read its RBAC rules, an API server refuses everyone.
const STARTS_WITHIN: Duration = Duration::from_secs(15);

pub struct ApiServer(Pid);

/// How the API server reaches etcd.
pub struct EtcdAccess {
    pub servers: Vec<Endpoint>,
    pub credentials: Option<Credentials>,
}

/// From its process, or while it is down from its manifest.
fn command(manifest: Option<&str>) -> Option<Vec<String>> {
    ApiServer::find().map(|api| api.0.command()).or_else(|| {
        let pod: serde_json::Value = yaml::parse(manifest?).ok()?;
        let parts = ["command", "args"].map(|part| pod["spec"]["containers"][0][part].as_array());
        Some(parts.into_iter().flatten().flatten().filter_map(|word| word.as_str().map(str::to_owned)).collect())
    })
}

pub fn manifest() -> Option<String> {
    let mut folder = Manifests::new(&KubeletConfig::read().manifest_dir(), Path::new(STATE_DIR));
    folder.read(None).ok()?;
    folder.api_server().map(str::to_owned)
}

/// What the keys of its objects start with.
pub fn prefix() -> String {
    let command = command(None).or_else(|| command(manifest().as_deref())).unwrap_or_default();
    format!("/{}", flag_in(&command, "etcd-prefix").as_deref().unwrap_or("registry").trim_matches('/'))
}

pub fn etcd_files() -> ApiFiles {
    let command = command(None).or_else(|| command(manifest().as_deref())).unwrap_or_default();
    let flag = |name: &str| flag_in(&command, name);
    ApiFiles {
        ca: flag("etcd-cafile"),
        identity: flag("etcd-certfile").zip(flag("etcd-keyfile")),
        other_cas: ["client-ca-file", "requestheader-client-ca-file", "kubelet-certificate-authority"]
            .into_iter()
            .filter_map(flag)
            .collect(),
        has_second_etcd: flag("etcd-servers-overrides").is_some_and(|servers| !servers.is_empty()),
    }
}

impl EtcdAccess {
    pub fn find(manifest: Option<&str>) -> Option<Self> {
        let command = command(manifest)?;
        let flag = |name: &str| flag_in(&command, name);
        Some(Self {
            servers: Endpoint::list(&flag("etcd-servers")?),
            credentials: Credentials::in_files(flag("etcd-cafile"), flag("etcd-certfile").zip(flag("etcd-keyfile"))),
        })
    }
}

impl ApiServer {
    pub fn find() -> Option<Self> {
        process::named("kube-apiserver").into_iter().find(|pid| pid.is_on_node_network()).map(Self)
    }

    /// Whether the kubelet is meant to run one.
    pub fn has_manifest() -> bool {
        manifest().is_some()
    }

    pub fn storage() -> Option<Storage> {
        Storage::of(&command(None).or_else(|| command(manifest().as_deref()))?)
    }

    pub fn etcd_servers(&self) -> Vec<Endpoint> {
        Endpoint::list(&self.0.flag("etcd-servers").unwrap_or_default())
    }

    pub fn etcd_certificate(&self) -> Option<String> {
        self.0.flag("etcd-certfile")
    }

    /// Without etcd it would take a minute to stop gracefully.
    pub fn kill(&self) {
        self.0.signal(rustix::process::Signal::KILL);
    }

    pub fn pid(&self) -> Pid {
        self.0
    }

    pub fn endpoint(&self) -> Endpoint {
        let host = self.0.flag("bind-address").unwrap_or_else(|| "0.0.0.0".into());
        let port = self.0.flag("secure-port").and_then(|port| port.parse().ok()).unwrap_or(6443);
        Endpoint::new(true, &host, port).dialable()
    }

    pub async fn is_ready(&self) -> bool {
        self.readiness().await == Some(true)
    }

    /// A refusal says nothing of that. Where anonymous requests are off, any user may still ask, so the question is
    /// put again with the API server's own client certificate. `None` if that is refused too.
    pub async fn readiness(&self) -> Option<bool> {
        let ask = async |identity: Option<(String, String)>| {
            let answer = http::get(&self.endpoint(), "/readyz", || tls::unverified_as(identity), ANSWER_WITHIN).await;
            answer.ok().map(|(status, _)| status)
        };
        let status =
            match (ask(None).await, self.0.flag("kubelet-client-certificate").zip(self.0.flag("kubelet-client-key"))) {
                (Some(401 | 403), identity @ Some(_)) => ask(identity).await,
                (status, _) => status,
            };
        let is_starting =
            self.0.started_at().and_then(|started| started.elapsed().ok()).is_none_or(|age| age < STARTS_WITHIN);
        (is_starting || !matches!(status, Some(401 | 403))).then_some(status == Some(200))
    }

    /// `/readyz` may answer from a result that is a second or two old, so a connection to etcd must also outlast
    /// the question: one that etcd turns away is gone in milliseconds.
    pub async fn is_ready_on(&self, member: &MemberConfig) -> bool {
        let before = self.etcd_connections(member);
        self.is_ready().await
            && before.zip(self.etcd_connections(member)).is_none_or(|(before, after)| !before.is_disjoint(&after))
    }

    pub fn etcd_sockets(&self) -> std::io::Result<Vec<TcpSocket>> {
        sockets::dialled_by(self.0, &self.etcd_servers().iter().map(|server| server.port).collect::<Vec<_>>())
    }

    /// `None` where the kernel cannot list sockets.
    fn etcd_connections(&self, member: &MemberConfig) -> Option<BTreeSet<u64>> {
        let (servers, advertised) = (self.etcd_servers(), member.endpoints("advertise-client-urls"));
        // An API server that lists every member would otherwise be ready on the others.
        let dials_member = servers.iter().any(|server| server.is_loopback() || advertised.contains(server));
        let connections = self.etcd_sockets().ok()?.into_iter().filter(|socket| socket.is_local() || !dials_member);
        Some(connections.map(|socket| socket.inode()).collect())
    }
}
