//! What a copy runs, with which flags, mounts and throwaway keys.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use k8s_openapi::ByteString;
use kube::config::Kubeconfig;
use rcgen::KeyPair;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::folders::{DATA_ROOT, Folders, RUN_ROOT};
use super::{NodeApi, Recipe};
use crate::node::component::{API_SERVER, ENCRYPTION_FLAG};
use crate::node::disk;
use crate::render::BIN_DIR;
use crate::render::own_pods::ScratchContainer;
use crate::settings::base::{PathType, Volume};
use crate::settings::yaml;
use crate::step::restore_tools::PROGRAMS;

pub const SNAPSHOT: &str = "snapshot.db";
pub const ETCD_DIR: &str = "etcd";
pub const ETCD_SOCKET: &str = "etcd.sock";
pub const MANIFEST_MOUNT: &str = "/warden/manifests";
/// Each in the network of its own container.
pub const ETCD_PORT: u16 = 2379;
pub const API_PORT: u16 = 6443;
const READER: &str = "reader";
/// These decide what is stored and how. No other flag of the node's is taken, since many lead out of the node.
const BORROWED: [&str; 6] = [
    "emulated-version",
    "etcd-prefix",
    "feature-gates",
    "runtime-config",
    "service-cluster-ip-range",
    "service-node-port-range",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    /// Restores the snapshot, watches the node's room, and cleans up.
    Tools,
    Etcd,
    Api,
}

fn command(words: &[&str], flags: impl IntoIterator<Item = (&'static str, String)>) -> Vec<String> {
    let flags = flags.into_iter().map(|(name, value)| format!("--{name}={value}"));
    words.iter().map(|word| (*word).to_owned()).chain(flags).collect()
}

pub fn commands(folders: &Folders, recipe: &Recipe<'_>) -> BTreeMap<Part, Vec<Vec<String>>> {
    let data = |name: &str| folders.data.join(name).display().to_string();
    let restore = |tool| command(&[tool, "snapshot", "restore", &data(SNAPSHOT)], [("data-dir", data(ETCD_DIR))]);
    let url = format!("http://127.0.0.1:{ETCD_PORT}");
    let etcd = [
        ("data-dir", data(ETCD_DIR)),
        ("listen-client-urls", url.clone()),
        ("advertise-client-urls", url),
        ("listen-peer-urls", "http://127.0.0.1:2380".into()),
        // The API server writes as it starts, also to a database that is full.
        ("quota-backend-bytes", "-1".into()),
    ];
    let api = recipe.api_server.as_ref().map(|api| (Part::Api, vec![api_server(&folders.run, api)]));
    [(Part::Tools, PROGRAMS.map(restore).into()), (Part::Etcd, vec![command(&["etcd"], etcd)])]
        .into_iter()
        .chain(api)
        .collect()
}

fn api_server(run: &Path, node: &NodeApi) -> Vec<String> {
    let fixed = [
        ("bind-address", "127.0.0.1"),
        ("advertise-address", "127.0.0.1"),
        ("endpoint-reconciler-type", "none"),
        ("etcd-compaction-interval", "0"),
        // Lists must come from the data, and a cache would hold all of it in memory.
        ("watch-cache", "false"),
        ("request-timeout", "10m"),
        // No credential of the cluster is good here, and no role in the data grants anything.
        ("anonymous-auth", "false"),
        ("authorization-mode", "ABAC"),
        ("service-account-issuer", "https://scratch.invalid"),
        // They would refuse its own first writes.
        ("disable-admission-plugins", "MutatingAdmissionWebhook,ValidatingAdmissionWebhook,ValidatingAdmissionPolicy"),
    ];
    let files = [
        ("tls-cert-file", "tls.crt"),
        ("tls-private-key-file", "tls.key"),
        ("service-account-key-file", "sa.pub"),
        ("service-account-signing-key-file", "sa.key"),
        ("token-auth-file", "tokens.csv"),
        ("authorization-policy-file", "policy.jsonl"),
    ];
    let files = files.into_iter().chain(node.encryption.as_ref().map(|_| (ENCRYPTION_FLAG, "encryption.yaml")));
    let ports = [
        ("secure-port", API_PORT.to_string()),
        ("etcd-servers", format!("unix://{}", run.join(ETCD_SOCKET).display())),
    ];
    let borrowed =
        node.component.flags().filter_map(|(name, value)| Some((*BORROWED.iter().find(|it| **it == name)?, value)));
    let flags = (fixed.into_iter().chain(borrowed).map(|(name, value)| (name, value.to_owned())))
        .chain(files.map(|(name, file)| (name, run.join(file).display().to_string())))
        .chain(ports);
    let program = node.component.command.first().filter(|program| program.ends_with(API_SERVER));
    command(&[program.map_or(API_SERVER, String::as_str)], flags)
}

/// `sockets` are those of the KMS plugins, without which no Secret can be read. Nothing else of the node is mounted.
pub fn containers(recipe: &Recipe<'_>, manifest_dir: &Path, sockets: &[String]) -> Vec<ScratchContainer> {
    let volume = |name: &str, host_path: &str, mount_path: &str, read_only: bool| Volume {
        name: name.into(),
        host_path: host_path.into(),
        mount_path: mount_path.into(),
        read_only,
        path_type: None,
    };
    let container = |part: &'static str, image: &str, more: Vec<Volume>| {
        let common = [volume("bin", BIN_DIR, "/warden/bin", true), volume("run", RUN_ROOT, RUN_ROOT, false)];
        ScratchContainer { part, image: image.into(), volumes: common.into_iter().chain(more).collect() }
    };
    let data = volume("data", DATA_ROOT, DATA_ROOT, false);
    let manifests = volume("manifests", &manifest_dir.to_string_lossy(), MANIFEST_MOUNT, false);
    let api = recipe.api_server.as_ref().map(|NodeApi { component, .. }| {
        let sockets = BTreeSet::from_iter(sockets).into_iter().enumerate();
        // Without the type, the runtime would make a folder where the plugin is about to listen.
        let sockets = sockets.filter_map(|(index, path)| {
            let volume = volume(&format!("kms-{index}"), &component.on_host(path)?, path, false);
            Some(Volume { path_type: Some(PathType::Socket), ..volume })
        });
        container("api", &component.image, sockets.collect())
    });
    let tools = container("tools", recipe.tools_image, vec![data.clone(), manifests]);
    [tools, container("etcd", recipe.etcd_image, vec![data])].into_iter().chain(api).collect()
}

/// The one way in, which only root can read.
pub struct Access {
    certificate: String,
    token: String,
}

impl Access {
    pub fn make(folders: &Folders, encryption: Option<&str>) -> Result<Self> {
        let (server, accounts) = (rcgen::generate_simple_self_signed(["127.0.0.1".into()])?, KeyPair::generate()?);
        let token = format!("{:x}", Sha256::digest(KeyPair::generate()?.serialize_der()));
        let may = json!({"user": READER, "namespace": "*", "resource": "*", "apiGroup": "*", "nonResourcePath": "*", "readonly": true});
        let policy = json!({"apiVersion": "abac.authorization.kubernetes.io/v1beta1", "kind": "Policy", "spec": may});
        let files = [
            ("tls.crt", server.cert.pem()),
            ("tls.key", server.signing_key.serialize_pem()),
            ("sa.pub", accounts.public_key_pem()),
            ("sa.key", accounts.serialize_pem()),
            ("tokens.csv", format!("{token},{READER},{READER}\n")),
            ("policy.jsonl", format!("{policy}\n")),
        ];
        for (name, text) in files.into_iter().chain(encryption.map(|text| ("encryption.yaml", text.to_owned()))) {
            disk::write_private(&folders.run.join(name), &text)?;
        }
        Ok(Self { certificate: server.cert.pem(), token })
    }

    pub fn kubeconfig(folders: &Folders) -> PathBuf {
        folders.run.join("kubeconfig")
    }

    /// Writes the kubeconfig, and connects with it.
    pub async fn publish(&self, folders: &Folders, port: u16) -> Result<kube::Client> {
        let ca = ByteString(self.certificate.clone().into_bytes());
        let cluster = json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority-data": ca});
        let text = yaml::to_string(&json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "backup",
            "clusters": [{"name": "backup", "cluster": cluster}],
            "users": [{"name": READER, "user": {"token": self.token}}],
            "contexts": [{"name": "backup", "context": {"cluster": "backup", "user": READER}}],
        }))?;
        disk::write_private(&Self::kubeconfig(folders), &text)?;
        let mut config =
            kube::Config::from_custom_kubeconfig(Kubeconfig::from_yaml(&text)?, &Default::default()).await?;
        config.proxy_url = None;
        Ok(config.try_into()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::node::component::Component;

    #[test]
    fn no_flag_that_leads_out_of_the_copy_is_borrowed() {
        let flags =
            "kube-apiserver --etcd-servers=https://live --etcd-servers-overrides=/events#https://live --etcd-prefix /k
            --audit-webhook-config-file=/live --client-ca-file=/live --feature-gates=A=true --feature-gates=B=false";
        let component =
            Component { command: flags.split_whitespace().map(Into::into).collect(), ..Component::default() };
        let command = api_server("/run/1".as_ref(), &NodeApi { component, encryption: None }).join(" ");
        assert!(!command.contains("live"), "{command}");
        assert!(command.contains("--etcd-prefix=/k --feature-gates=A=true --feature-gates=B=false"), "{command}");
    }
}
