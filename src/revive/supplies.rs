//! Makes up a kit from the backup's own, the snapshot, and the files that the user names.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;

use super::kubeadm::config::{self, SECTIONS};
use crate::backup::contents::Contents;
use crate::backup::encryption::Encryption;
use crate::backup::kit::{Kit, KitFile, SHARED_KEYS};
use crate::node::component::{API_SERVER, Component, ENCRYPTION_FLAG};
use crate::settings::yaml;

#[derive(Default)]
pub struct Given<'a> {
    pub pki: Option<&'a Path>,
    pub encryption: Option<&'a Path>,
    pub config: Option<&'a Path>,
}

pub struct Supplies {
    pub kit: Kit,
    /// The ClusterConfiguration.
    pub config: Value,
    /// As the lost node ran it, or else as kubeadm would.
    pub api_server: Component,
}

type Reader<'a> = &'a dyn Fn(&Path) -> Result<Option<KitFile>>;

fn needed(read: Reader<'_>, path: &Path, flag: &str) -> Result<KitFile> {
    read(path)?.with_context(|| format!("there is no file {}; correct {flag}", path.display()))
}

/// What the user gives outranks the kit.
pub fn gather(kit: Option<Kit>, contents: &Contents, given: &Given<'_>, read: Reader<'_>) -> Result<Supplies> {
    ensure!(
        kit.is_some() || given.pki.is_some(),
        "the backup has no kit; pass --pki with a copy of /etc/kubernetes/pki from one of the lost nodes"
    );
    let mut kit = kit.unwrap_or_default();
    let mut config = configure(&mut kit, contents, given.config, read)?;
    let own = |section| config::component(&config, section);
    let mut api_server = kit.component(API_SERVER).unwrap_or_else(|| own(SECTIONS[0].1));
    let pki_dir = kit.pki_dir();
    if let Some(folder) = given.pki {
        // Outside that folder, the user has put them where they belong.
        let source = |path: &str| Path::new(path).strip_prefix(&pki_dir).map_or(path.into(), |rest| folder.join(rest));
        let mut found = Kit { cluster_configuration: kit.cluster_configuration.clone(), ..Kit::default() };
        let components = SECTIONS.map(|(name, section)| kit.component(name).unwrap_or_else(|| own(section)));
        if let Some(fault) = found.gather_for(&components, |path| read(&source(path))).first() {
            bail!("{fault}; correct that in --pki");
        }
        found.files.retain(|path, _| path.starts_with(&pki_dir) || !kit.files.contains_key(path));
        kit.files.extend(found.files.into_iter().map(|(path, file)| (path, private(file))));
    }
    if let Some(file) = given.encryption {
        let path = api_server.host_path_of(ENCRYPTION_FLAG).unwrap_or_else(|| {
            // Every API server mounts this folder.
            let (path, flag) = (format!("{pki_dir}/encryption.yaml"), format!("--{ENCRYPTION_FLAG}"));
            api_server.command.retain(|word| !word.starts_with(&format!("{flag}=")));
            api_server.command.push(format!("{flag}={path}"));
            config::remove_arg(&mut config, ENCRYPTION_FLAG);
            path
        });
        let copy = private(needed(read, file, "--encryption-config")?);
        Encryption::parse(&copy.text(), &file.display().to_string())?;
        kit.files.insert(path, copy);
    }
    let place = given.pki.map_or("the backup's kit".into(), |folder| folder.display().to_string());
    let missing: Vec<_> =
        SHARED_KEYS.into_iter().filter(|name| !kit.files.contains_key(&format!("{pki_dir}/{name}"))).collect();
    ensure!(
        missing.is_empty(),
        "{place} lacks {}; pass --pki with a folder that has them, as {pki_dir} did",
        missing.join(", ")
    );
    let encryption = api_server.host_path_of(ENCRYPTION_FLAG);
    if let Some(path) = encryption.as_ref().filter(|path| !kit.files.contains_key(*path)) {
        bail!("the API server's encryption file {path} is missing; pass your copy of it with --encryption-config");
    }
    kit.check_keys(contents).map_err(|fault| anyhow!("{place}: {fault}; pass --pki with this cluster's own files"))?;
    kit.check_encryption(contents, encryption.as_deref())
        .map_err(|fault| anyhow!("{fault}; pass the file from the time of the backup with --encryption-config"))?;
    Ok(Supplies { kit, config, api_server })
}

/// A copy may have lain on any kind of disk, with any mode and line ends.
fn private(file: KitFile) -> KitFile {
    let text = Some(file.text().trim_start_matches('\u{feff}').replace("\r\n", "\n")).filter(|text| !text.is_empty());
    KitFile { bytes: text.map_or(file.bytes, String::into_bytes), mode: 0o600, owner: (0, 0) }
}

/// Settles kubeadm's and the kubelet's configuration, and returns the first.
fn configure(kit: &mut Kit, contents: &Contents, file: Option<&Path>, read: Reader<'_>) -> Result<Value> {
    let stored = |name: &str, key: &str| contents.config(&format!("kube-system/{name}"), key);
    kit.cluster_configuration = stored("kubeadm-config", "ClusterConfiguration").or(kit.cluster_configuration.take());
    kit.kubelet_configuration = stored("kubelet-config", "kubelet").or(kit.kubelet_configuration.take());
    if let Some(file) = file {
        let documents = yaml::documents(&needed(read, file, "--config")?.text());
        let documents = documents.map_err(|why| anyhow!("{}: {why}", file.display()))?;
        let of_kind = |kind: &str| documents.iter().find(|it| it["kind"] == kind).map(Value::to_string);
        let missing =
            || format!("{} has no `kind: ClusterConfiguration`; give the file that kubeadm init had", file.display());
        kit.cluster_configuration = Some(of_kind("ClusterConfiguration").with_context(missing)?);
        kit.kubelet_configuration = of_kind("KubeletConfiguration").or(kit.kubelet_configuration.take());
    }
    let config = kit.cluster_configuration.as_ref().and_then(|text| yaml::first_document(text).ok());
    let config = config.filter(Value::is_object).context(
        "the snapshot has no kubeadm-config that can be read without an API server; pass kubeadm's configuration with --config",
    )?;
    ensure!(
        config["etcd"]["external"].is_null(),
        "kubeadm's configuration has etcd.external, and `revive` runs etcd on this machine; pass one with etcd.local with --config"
    );
    Ok(config)
}
