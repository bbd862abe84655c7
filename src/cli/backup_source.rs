//! Finds a backup by what the user has typed: a file, an s3:// URL, or a name from `backup list`.

use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::Api;
use kube::api::{AttachParams, AttachedProcess};
use tokio::io::{AsyncRead, AsyncReadExt};

use super::cluster::{self, Access};
use super::storage::Storage;
use crate::api::NAMESPACE;
use crate::api::backup::Description;
use crate::backup::store::{BackupStore, Stored, is_name};
use crate::backup::{blocking, wait};
use crate::ids::NodeName;
use crate::kube_api::{self, Connection};
use crate::linux::stored_journal;
use crate::settings::upkeep::{BACKUP_DIR, Backup, S3};
use crate::wire::keys::Keys;

const SILENT_FOR: std::time::Duration = std::time::Duration::from_secs(90);

pub enum Source {
    Store(BackupStore, String),
    /// In the folder of another machine.
    Node {
        connection: Connection,
        node: NodeName,
        file: String,
        backup: Box<Description>,
    },
}

pub fn is_place(backup: &str) -> bool {
    backup.contains('/') || Path::new(backup).exists()
}

impl Source {
    pub async fn find(backup: &str, storage: &Storage, access: &Access) -> Result<Self> {
        if is_place(backup) {
            return storage.find(backup).map(|(store, name)| Self::Store(store, name));
        }
        let name = backup.strip_suffix(".json").unwrap_or(backup);
        let unknown = || anyhow!("there is no file or backup {backup}; `etcd-warden backup list` shows them");
        ensure!(is_name(name), unknown());
        let here = |folder: &str| {
            Path::new(folder).join(name).exists().then(|| Self::Store(BackupStore::Folder(folder.into()), name.into()))
        };
        if let Some(found) = here(BACKUP_DIR) {
            return Ok(found);
        }
        let without_api = || format!("without the API, name the file or the s3:// URL of {name}");
        let connection = access.connect_on_node().await.with_context(without_api)?;
        let settings = settings(&connection).await.with_context(without_api)?;
        if let Some(found) = here(&settings.directory) {
            return Ok(found);
        }
        for (node, report) in cluster::reports(&connection).await? {
            if let Some(backup) = report.backups.into_iter().find(|backup| backup.name == name) {
                let file = format!("{}/{name}", settings.directory.trim_end_matches('/'));
                return Ok(Self::Node { connection, node, file, backup: backup.into() });
            }
        }
        let s3 = settings.s3.ok_or_else(unknown)?;
        Ok(Self::Store(BackupStore::bucket(&s3, &keys(&connection, &s3).await?)?, name.into()))
    }

    pub async fn fetch(&self) -> Result<Stored> {
        match self {
            Self::Store(store, name) => {
                let (store, name) = (store.clone(), name.clone());
                blocking(move || store.fetch(&name)).await
            }
            Self::Node { connection, node, file, backup } => {
                let (pod, path) = (&format!("etcd-warden-keeper-{node}"), &format!("/host{file}"));
                let send = |client| async {
                    let command = ["/usr/local/bin/etcd-warden", "backup", "send", path];
                    let params = AttachParams::default().stderr(false).max_stdout_buf_size(1 << 20);
                    Api::<Pod>::namespaced(client, NAMESPACE).exec(pod, command, &params).await
                };
                let mut process = connection.ask(send).await.with_context(|| {
                    format!(
                        "{file} is on {node}; run this there, or get the right to exec in the pod {NAMESPACE}/{pod}"
                    )
                })?;
                let output = Box::new(process.stdout().context("the keeper sends nothing")?);
                let source = Box::new(Sent { output, rest: backup.size, _process: process });
                Ok(Stored {
                    place: format!("{node}:{file}"),
                    description: Some(*backup.clone()),
                    source,
                    size: backup.size,
                })
            }
        }
    }
}

/// Those that the backups are taken with.
pub async fn settings(connection: &Connection) -> Result<Backup> {
    Ok(kube_api::status_of(&cluster::get(connection).await?)?.backup.settings.unwrap_or_default())
}

async fn keys(connection: &Connection, s3: &S3) -> Result<Keys> {
    let name = &s3.secret_name;
    if name.is_empty() {
        return Ok(Keys::default());
    }
    let remedy = format!("or name the backup's URL, below {}, and export the keys", s3.url());
    let secret = connection.ask(|client| async { Api::<Secret>::namespaced(client, NAMESPACE).get(name).await }).await;
    let data = secret.with_context(|| format!("get the right to read the Secret {NAMESPACE}/{name}, {remedy}"))?.data;
    Keys::read(|key| String::from_utf8(data.as_ref()?.get(key)?.0.clone()).ok(), s3.instance_role)
        .map_err(|key| anyhow!("the Secret {NAMESPACE}/{name} has no {key} that can be used; add it, {remedy}"))
}

/// This node's name and member.
pub fn own_member() -> Result<(NodeName, crate::settings::config::MemberConfig)> {
    let member = stored_journal().ok().and_then(|journal| journal.member);
    let config = member.context("run this as root on a control-plane node that etcd-warden has adopted")?.good.config;
    Ok((crate::linux::kubelet_config::KubeletConfig::read().node(), config))
}

/// What a keeper's pod writes.
struct Sent {
    output: Box<dyn AsyncRead + Unpin + Send>,
    rest: u64,
    _process: AttachedProcess,
}

impl Read for Sent {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = wait(async { tokio::time::timeout(SILENT_FOR, self.output.read(buffer)).await })??;
        if length == 0 && self.rest > 0 {
            return Err(io::Error::other("the node stopped sending it; try again, or run this on that node"));
        }
        self.rest = self.rest.saturating_sub(length as u64);
        Ok(length)
    }
}
