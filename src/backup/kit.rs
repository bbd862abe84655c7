//! The kit: all that a bare machine needs beside the snapshot. It is a tar archive, and never stored unencrypted.

use std::collections::BTreeMap;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use path_clean::PathClean;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::contents::Contents;
use super::encryption::Encryption;
use crate::ids::ClusterId;
use crate::node::component::{API_SERVER, COMPONENTS, Component, ENCRYPTION_FLAG};
use crate::pki;
use crate::settings::validate::is_plain_path;
use crate::settings::yaml;

const FORMAT_VERSION: u32 = 1;
const INDEX: &str = "kit.json";
const FILES: &str = "files";
pub const LARGEST: usize = 16 << 20;
pub const PKI_DIR: &str = "/etc/kubernetes/pki";
/// What all control-plane nodes share, below kubeadm's `certificatesDir`.
pub const SHARED_KEYS: [&str; 8] =
    ["ca.crt", "ca.key", "front-proxy-ca.crt", "front-proxy-ca.key", "etcd/ca.crt", "etcd/ca.key", "sa.key", "sa.pub"];
/// What kubeadm makes for one node. It stops at one that lacks the new name or address.
pub const LEAVES: [&str; 7] = [
    "apiserver",
    "apiserver-kubelet-client",
    "apiserver-etcd-client",
    "front-proxy-client",
    "etcd/server",
    "etcd/peer",
    "etcd/healthcheck-client",
];
const OWN_KUBECONFIGS: [&str; 2] = ["/etc/kubernetes/controller-manager.conf", "/etc/kubernetes/scheduler.conf"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Kit {
    pub format_version: u32,
    pub cluster_id: Option<ClusterId>,
    pub etcd_image: Option<String>,
    pub etcd_quota: Option<String>,
    /// kubeadm's, which a snapshot may hold only encrypted.
    pub cluster_configuration: Option<String>,
    pub kubelet_configuration: Option<String>,
    /// By component, since flags are often added by hand.
    pub manifests: BTreeMap<String, String>,
    /// By their paths on the node.
    #[serde(skip)]
    pub files: BTreeMap<String, KitFile>,
}

#[derive(Clone, Default, PartialEq)]
pub struct KitFile {
    pub bytes: Vec<u8>,
    pub mode: u32,
    pub owner: (u32, u32),
}

impl std::fmt::Debug for KitFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} bytes", self.bytes.len())
    }
}

impl KitFile {
    /// `None` for what is no regular file.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        let Some(found) = path.metadata().ok().filter(std::fs::Metadata::is_file) else { return Ok(None) };
        ensure!(found.len() <= yaml::MAX_BYTES as u64, "{} is larger than 1 MiB", path.display());
        let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Some(Self { bytes, mode: found.mode() & 0o777, owner: (found.uid(), found.gid()) }))
    }

    pub fn text(&self) -> String {
        crate::node::disk::read_typed(&self.bytes[..]).unwrap_or_default()
    }
}

fn is_nodes_own(path: &str, pki_dir: &str) -> bool {
    let is_leaf = |leaf: &&str| Path::new(path).with_extension("") == Path::new(pki_dir).join(leaf);
    OWN_KUBECONFIGS.contains(&path) || LEAVES.iter().any(is_leaf)
}

/// The paths that a flag's value may stand for. Some are lists, and one ends with `:DOMAINS`.
fn paths_in<'a>(flag: &str, value: &'a str) -> impl Iterator<Item = &'a str> + use<'a> {
    let is_written = flag.ends_with("log-path") || flag == "log-file";
    value.split([',', ':']).filter(move |word| word.starts_with('/') && !word.starts_with("//") && !is_written)
}

fn strings_in(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(all) => all.iter().flat_map(strings_in).collect(),
        Value::Object(all) => all.values().flat_map(strings_in).collect(),
        _ => Vec::new(),
    }
}

impl Kit {
    pub fn component(&self, name: &str) -> Option<Component> {
        Component::parse(self.manifests.get(name)?).ok()
    }

    pub fn pki_dir(&self) -> String {
        let config = self.cluster_configuration.as_ref().and_then(|text| yaml::first_document(text).ok());
        config.as_ref().and_then(|it| it["certificatesDir"].as_str()).unwrap_or(PKI_DIR).trim_end_matches('/').into()
    }

    /// Adds the shared keys, and the files that the components' flags name. Returns what could not be read.
    pub fn gather(&mut self, read: impl Fn(&str) -> Result<Option<KitFile>>) -> Vec<String> {
        self.gather_for(&COMPONENTS.map(|name| self.component(name).unwrap_or_default()), read)
    }

    pub fn gather_for(
        &mut self,
        components: &[Component],
        read: impl Fn(&str) -> Result<Option<KitFile>>,
    ) -> Vec<String> {
        let (pki_dir, mut faults) = (self.pki_dir(), Vec::new());
        let mut add = |path: &str| {
            let is_new = !self.files.contains_key(path) && !is_nodes_own(path, &pki_dir) && is_plain_path(path);
            let file = is_new.then(|| read(path))?.map_err(|error| faults.push(format!("{error:#}"))).ok()??;
            self.files.insert(path.into(), file.clone());
            Some(file)
        };
        let former_cas = format!("etcd/{}", pki::former::FILE);
        SHARED_KEYS.into_iter().chain([&*former_cas]).for_each(|name| drop(add(&format!("{pki_dir}/{name}"))));
        for component in components {
            let named = component.flags().flat_map(|(flag, value)| paths_in(flag, value));
            let mut rest: Vec<String> = named.map(Into::into).collect();
            while let Some(path) = rest.pop() {
                let Some(file) = component.on_host(&path).and_then(|path| add(&path)) else { continue };
                // The settings of admission and authorization name kubeconfigs, and those name certificates.
                let documents = yaml::documents(&file.text()).unwrap_or_default();
                let words = documents.iter().filter(|it| it.is_object()).flat_map(strings_in);
                rest.extend(
                    words.filter_map(|word| Some(Path::new(&path).parent()?.join(word).clean().to_str()?.into())),
                );
            }
        }
        faults
    }

    /// Where the API server's encryption file is on the node, if it has one.
    pub fn encryption_file(&self) -> Option<String> {
        self.component(API_SERVER)?.host_path_of(ENCRYPTION_FLAG)
    }

    /// What a bare machine would miss.
    pub fn lacks(&self) -> Vec<String> {
        let files =
            SHARED_KEYS.map(|name| format!("{}/{name}", self.pki_dir())).into_iter().chain(self.encryption_file());
        let parts = [
            (self.cluster_configuration.is_none(), "kubeadm's configuration"),
            (self.component(API_SERVER).is_none(), "the API server's manifest"),
        ];
        let parts = parts.into_iter().filter(|(is_missing, _)| *is_missing).map(|(_, part)| part.to_owned());
        files.filter(|path| !self.files.contains_key(path)).chain(parts).collect()
    }

    /// Fails unless its keys are whole, and those of the cluster in this snapshot.
    pub fn check_keys(&self, contents: &Contents) -> Result<()> {
        let text =
            |name: &str| self.files.get(&format!("{}/{name}", self.pki_dir())).map(KitFile::text).unwrap_or_default();
        for ca in ["ca", "front-proxy-ca", "etcd/ca"] {
            let is_pair = pki::is_pair(&text(&format!("{ca}.crt")), &text(&format!("{ca}.key")));
            ensure!(is_pair, "{ca}.key is not the key of {ca}.crt");
        }
        ensure!(pki::is_key_pair(&text("sa.pub"), &text("sa.key")), "sa.key is not the key of sa.pub");
        if let Some(trusted) = contents.config("kube-system/extension-apiserver-authentication", "client-ca-file") {
            let (trusted, own) = (pki::public_keys(&trusted), pki::public_keys(&text("ca.crt")));
            ensure!(own.iter().any(|key| trusted.contains(key)), "ca.crt is the CA of another cluster");
        }
        Ok(())
    }

    pub fn check_encryption(&self, contents: &Contents, encryption_file: Option<&str>) -> Result<()> {
        let file = encryption_file.and_then(|path| Some((path, self.files.get(path)?)));
        let encryption = file.map(|(path, file)| Encryption::parse(&file.text(), path)).transpose()?;
        match (encryption.unwrap_or_default().lacks(&contents.encrypted_with), file) {
            (Some(keys), Some(_)) => {
                bail!("the snapshot is encrypted at rest with {keys}, which the encryption file lacks")
            }
            (Some(keys), None) => {
                bail!("the snapshot is encrypted at rest with {keys}, and the encryption file is missing")
            }
            (None, _) => Ok(()),
        }
    }

    pub fn pack(&self) -> Result<Vec<u8>> {
        let index = serde_json::to_vec_pretty(&Self { format_version: FORMAT_VERSION, ..self.clone() })?;
        let index = KitFile { bytes: index, mode: 0o600, owner: (0, 0) };
        let files = self.files.iter().map(|(path, file)| (format!("{FILES}{path}"), file));
        let mut archive = tar::Builder::new(Vec::new());
        for (path, file) in [(INDEX.to_owned(), &index)].into_iter().chain(files) {
            let mut header = tar::Header::new_gnu();
            header.set_size(file.bytes.len() as u64);
            header.set_mode(file.mode);
            header.set_uid(file.owner.0.into());
            header.set_gid(file.owner.1.into());
            archive.append_data(&mut header, path, &file.bytes[..])?;
        }
        let packed = archive.into_inner()?;
        ensure!(packed.len() <= LARGEST, "the kit is larger than 16 MiB");
        Ok(packed)
    }

    pub fn unpack(packed: &[u8]) -> Result<Self> {
        let (mut kit, mut files) = (Self::default(), BTreeMap::new());
        for entry in tar::Archive::new(packed).entries()? {
            let (mut entry, mut bytes) = (entry?, Vec::new());
            entry.read_to_end(&mut bytes)?;
            let (name, header) = (String::from_utf8_lossy(&entry.path_bytes()).into_owned(), entry.header());
            if name == INDEX {
                let index: Value = serde_json::from_slice(&bytes)?;
                ensure!(index["formatVersion"] == FORMAT_VERSION, "it is not of format 1; use a later etcd-warden");
                kit = serde_json::from_value(index)?;
                continue;
            }
            let path = name.strip_prefix(FILES).filter(|path| is_plain_path(path));
            let path = path.with_context(|| format!("it names {name:?}, which is no plain path"))?;
            let owner = (header.uid()?.try_into()?, header.gid()?.try_into()?);
            files.insert(path.to_owned(), KitFile { bytes, mode: header.mode()? & 0o777, owner });
        }
        ensure!(kit.format_version == FORMAT_VERSION, "it has no {INDEX}");
        Ok(Self { files, ..kit })
    }
}
