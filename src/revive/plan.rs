//! What a `revive` will do. Nothing here touches the machine.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::kubeadm::config;
use super::manifests::SECOND_ETCD;
use super::supplies::Supplies;
use crate::api::backup::Description;
use crate::backup::check::Facts;
use crate::backup::contents::Contents;
use crate::backup::kit::{Kit, LEAVES, SHARED_KEYS};
use crate::ids::{ClusterId, NodeName};
use crate::node::MANIFEST_DIR;
use crate::node::component::{Component, ENCRYPTION_FLAG};
use crate::settings::urls::Endpoint;
use crate::settings::version::Version;
use crate::settings::yaml;

const API_PORT: u16 = 6443;
const KUBECONFIGS: [&str; 5] = ["admin", "super-admin", "kubelet", "controller-manager", "scheduler"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Machine {
    pub name: NodeName,
    pub address: IpAddr,
    pub cri_socket: String,
}

/// The cluster that the backup is of.
#[derive(Debug, Default)]
pub struct Past {
    /// With those that it had replaced.
    pub clusters: BTreeSet<ClusterId>,
    /// Of the newest order that any node is known to have taken.
    pub epoch: u32,
    pub peers: Vec<Endpoint>,
    /// The newest that a member ran.
    image: Option<String>,
    minor: Option<u32>,
}

impl Past {
    pub fn of(contents: &Contents, facts: &Facts, description: Option<&Description>, kit: &Kit) -> Self {
        let reports: Vec<_> = contents.members().map(|mut member| member["status"].take()).collect();
        let lineage = contents.record.iter().map(|record| &record.lineage);
        let texts = |field: &'static str| reports.iter().filter_map(move |report| report[field].as_str());
        let epochs = reports.iter().filter_map(|report| u32::try_from(report["taken"]["epoch"].as_u64()?).ok());
        let image = texts("image").max_by_key(|image| Version::in_tag(image)).map(str::to_owned);
        Self {
            clusters: (texts("clusterId").map(ClusterId::from))
                .chain(lineage.clone().flat_map(|it| it.replaces.iter().chain([&it.cluster])).cloned())
                .chain(description.map(|it| it.cluster_id.clone()).into_iter().chain(kit.cluster_id.clone()))
                .collect(),
            epoch: epochs.chain(lineage.map(|it| it.epoch)).max().unwrap_or(0),
            peers: facts.peer_urls.iter().flat_map(|url| Endpoint::list(url)).collect(),
            image: kit.etcd_image.clone().or(image),
            minor: facts.minor,
        }
    }
}

pub struct Plan {
    pub machine: Machine,
    pub past: Past,
    pub kit: Kit,
    /// Those of the kit's files that the machine has in another form, and keeps.
    pub kept: Vec<String>,
    /// The ClusterConfiguration that the cluster will have.
    pub config: Value,
    /// How that differs from what it had.
    pub additions: Vec<String>,
    pub api_server: Component,
    pub api_port: u16,
    pub encryption_file: Option<String>,
    /// Where the workers and the users dial the API.
    pub endpoint: Option<Endpoint>,
    /// Without one, kubeadm chooses.
    pub etcd_image: Option<String>,
    pub tools_image: Option<String>,
}

/// Also where kubeadm's `controlPlaneEndpoint` has no port.
fn endpoint_in(text: &str) -> Option<Endpoint> {
    let text = text.trim_start_matches("https://");
    let with_port = || format!("https://{text}:{API_PORT}").parse().ok();
    let bare = text.parse::<IpAddr>().ok().map(|address| Endpoint::new(true, &address.to_string(), API_PORT));
    bare.or_else(|| format!("https://{text}").parse().ok()).or_else(with_port)
}

impl Plan {
    pub fn new(
        supplies: Supplies,
        contents: &Contents,
        past: Past,
        machine: Machine,
        image: Option<String>,
    ) -> Result<Self> {
        let Supplies { kit, mut config, api_server } = supplies;
        let additions = config::catch_up(&mut config, &api_server);
        let info =
            contents.config("kube-public/cluster-info", "kubeconfig").and_then(|it| yaml::first_document(&it).ok());
        let published = info.as_ref().and_then(|it| it.pointer("/clusters/0/cluster/server"));
        let endpoint =
            [&config["controlPlaneEndpoint"]].into_iter().chain(published).find_map(|it| endpoint_in(it.as_str()?));
        let etcd_image = image.or(past.image.clone());
        if let Some((own, stored)) = etcd_image.as_deref().and_then(Version::in_tag).zip(past.minor) {
            ensure!(
                (stored..=stored + 1).contains(&own.minor),
                "the snapshot is of etcd 3.{stored}, which etcd {own} cannot open; pass --image with an image of 3.{stored}"
            );
        }
        let services = config["networking"]["serviceSubnet"].as_str().and_then(|it| it.split(',').next());
        ensure!(
            services.is_none_or(|range| range.contains(':') == machine.address.is_ipv6()),
            "{} is not of the family of the cluster's Services; pass --address with one that is",
            machine.address
        );
        let plan = Self {
            api_port: api_server.flag("secure-port").and_then(|port| port.parse().ok()).unwrap_or(API_PORT),
            encryption_file: api_server.host_path_of(ENCRYPTION_FLAG),
            kept: Vec::new(),
            tools_image: None,
            machine,
            past,
            kit,
            config,
            additions,
            api_server,
            endpoint,
            etcd_image,
        };
        plan.minor().context(
            "kubeadm's configuration has no kubernetesVersion like v1.34.3; pass one that has with --config",
        )?;
        for (name, manifest) in &plan.kit.manifests {
            super::manifests::moved(&plan, name, manifest)
                .with_context(|| format!("the kit's {name}.yaml cannot be read"))?;
        }
        Ok(plan)
    }

    /// Of Kubernetes 1.
    pub fn minor(&self) -> Option<u32> {
        minor_in(self.config["kubernetesVersion"].as_str()?)
    }

    /// Whether further control-plane nodes can join.
    pub fn has_endpoint(&self) -> bool {
        self.config["controlPlaneEndpoint"].as_str().is_some_and(|endpoint| !endpoint.is_empty())
    }

    pub fn api_server(&self) -> Endpoint {
        Endpoint::new(true, &self.machine.address.to_string(), self.api_port)
    }

    pub fn kubelet_config(&self) -> Value {
        self.kit.kubelet_configuration.as_ref().and_then(|text| yaml::first_document(text).ok()).unwrap_or_default()
    }

    /// kubeadm writes nowhere else.
    pub fn manifest_dir(&self) -> PathBuf {
        MANIFEST_DIR.into()
    }

    pub fn data_dir(&self) -> PathBuf {
        self.config["etcd"]["local"]["dataDir"].as_str().unwrap_or("/var/lib/etcd").into()
    }

    /// What kubeadm makes for this node.
    pub fn own_files(&self) -> Vec<PathBuf> {
        let leaves =
            LEAVES.iter().flat_map(|leaf| ["crt", "key"].map(|end| format!("{}/{leaf}.{end}", self.kit.pki_dir())));
        leaves.chain(KUBECONFIGS.map(|name| format!("/etc/kubernetes/{name}.conf"))).map(PathBuf::from).collect()
    }

    /// The files that the API server cannot start without, and that neither the kit nor kubeadm brings. Each with its flag.
    pub fn files_of_the_machine(&self) -> impl Iterator<Item = (&str, String)> {
        let is_read = |flag: &str| ["-file", "-config"].iter().any(|end| flag.ends_with(end)) && flag != "log-file";
        let named = self.api_server.flags().filter(move |(flag, _)| is_read(flag));
        let files = named.filter_map(|(flag, path)| Some((flag, self.api_server.on_host(path)?)));
        files.filter(|(_, file)| !self.kit.files.contains_key(file) && !self.own_files().contains(&file.into()))
    }

    pub fn is_shared_key(&self, path: &str) -> bool {
        SHARED_KEYS.iter().any(|name| Path::new(path) == Path::new(&self.kit.pki_dir()).join(name))
    }

    pub fn describe(&self) -> String {
        let Machine { name, address, .. } = &self.machine;
        let version = self.config["kubernetesVersion"].as_str().unwrap_or_default();
        let files: Vec<_> =
            self.kit.files.keys().filter(|path| !self.kept.contains(path)).map(|it| format!("\n    {it}")).collect();
        let lines = [
            Some(format!("write these files:{}", files.concat())),
            (!self.kept.is_empty())
                .then(|| format!("keep this machine's own {}, where the kit differs", self.kept.join(", "))),
            Some("make new certificates for this machine with kubeadm, and start the kubelet".into()),
            Some(format!(
                "restore the snapshot into {}, and run {} on it",
                self.data_dir().display(),
                self.etcd_image.as_deref().unwrap_or("kubeadm's etcd")
            )),
            Some(match self.kit.manifests.is_empty() {
                true => "start the control plane as kubeadm's configuration has it".into(),
                false => "start the control plane from the lost node's manifests".into(),
            }),
            self.api_server
                .flag(SECOND_ETCD)
                .map(|_| format!("leave out --{SECOND_ETCD}, since that etcd is in no backup")),
            (!self.additions.is_empty())
                .then(|| format!("give kubeadm-config, for the nodes that join: {}", self.additions.join(", "))),
            Some(
                "cordon the old control-plane Nodes, and delete the pods of etcd and of etcd-warden's operator on them"
                    .into(),
            ),
        ];
        let lines: String = lines.into_iter().flatten().map(|line| format!("  - {line}\n")).collect();
        format!(
            "This machine becomes the control-plane node {name}, at {address}, of Kubernetes {version}. `revive` will:\n{lines}\
             Every write after the backup is lost. The old control-plane machines must stay off."
        )
    }
}

/// As in `v1.34.3` or `Kubernetes v1.34.3`.
pub fn minor_in(version: &str) -> Option<u32> {
    version.split_once("1.")?.1.split('.').next()?.parse().ok()
}
