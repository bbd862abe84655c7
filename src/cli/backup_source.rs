//! Finds a backup by what the user has typed: a file, an s3:// URL, or a name from `backup list`.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;

use super::cluster::{self, Access};
use super::in_keeper::{self, Work};
use super::storage::Storage;
use crate::api::NAMESPACE;
use crate::api::backup::Description;
use crate::backup::blocking;
use crate::backup::store::{BackupStore, Stored, is_name};
use crate::ids::NodeName;
use crate::kube_api::{self, Connection};
use crate::linux::kubelet_config::KubeletConfig;
use crate::settings::config::MemberConfig;
use crate::settings::upkeep::{BACKUP_DIR, Backup, S3};
use crate::wire::keys::Keys;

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
                let sent = in_keeper::run(connection, node, &Work::File(file.into())).await;
                let mut sent = sent.with_context(|| format!("{file} is on {node}"))?;
                sent.rest = backup.size;
                let (place, description) = (format!("{node}:{file}"), Some(*backup.clone()));
                Ok(Stored { place, description, source: Box::new(sent), size: backup.size, route: None })
            }
        }
    }
}

/// Those that the backups are taken with.
pub async fn settings(connection: &Connection) -> Result<Backup> {
    Ok(kube_api::status_of(&cluster::get(connection).await?)?.backup.settings.unwrap_or_default())
}

pub async fn keys(connection: &Connection, s3: &S3) -> Result<Keys> {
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
pub fn own_member() -> Result<(NodeName, MemberConfig)> {
    Ok((KubeletConfig::read().node(), super::on_node::adopted()?.1.good.config))
}
