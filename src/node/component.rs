//! A static pod of the control plane, such as the API server's: its image, its flags and where their files are.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use k8s_openapi::api::core::v1::{Pod, VolumeMount};

use crate::settings::base::{Volume, host_path};
use crate::settings::yaml;

pub const API_SERVER: &str = "kube-apiserver";
/// kubeadm names each one's manifest after it.
pub const COMPONENTS: [&str; 3] = [API_SERVER, "kube-controller-manager", "kube-scheduler"];
pub const ENCRYPTION_FLAG: &str = "encryption-provider-config";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Component {
    pub image: String,
    pub command: Vec<String>,
    pub volumes: Vec<Volume>,
}

/// Each `--name=value` or `--name value`. A flag without a value is `true`.
fn flags_in(command: &[String]) -> impl DoubleEndedIterator<Item = (&str, &str)> {
    command.iter().enumerate().filter_map(|(index, word)| {
        let flag = word.strip_prefix("--")?;
        let next = || command.get(index + 1).map(String::as_str).filter(|next| !next.starts_with("--"));
        Some(flag.split_once('=').unwrap_or_else(|| (flag, next().unwrap_or("true"))))
    })
}

/// The last value of a flag.
pub fn flag_in(command: &[String], name: &str) -> Option<String> {
    flags_in(command).rfind(|(flag, _)| *flag == name).map(|(_, value)| value.to_owned())
}

impl Component {
    pub fn parse(manifest: &str) -> Result<Self> {
        let pod: Pod = serde_json::from_value(yaml::first_document(manifest).map_err(|why| anyhow!(why))?)?;
        let spec = pod.spec.unwrap_or_default();
        let own = spec.containers.iter().find(|it| Some(&it.name) == pod.metadata.name.as_ref());
        let container = own.or(spec.containers.first()).context("it has no container")?;
        let volume = |mount: &VolumeMount| {
            let on_host = spec.volumes.iter().flatten().find(|it| it.name == mount.name)?.host_path.as_ref()?;
            let inner = mount.sub_path.as_deref().unwrap_or_default();
            Some(Volume {
                name: mount.name.clone(),
                host_path: Path::new(&on_host.path).join(inner).components().as_path().to_str()?.into(),
                mount_path: mount.mount_path.clone(),
                read_only: mount.read_only.unwrap_or(false),
                path_type: serde_json::from_value(on_host.type_.clone().into()).ok().filter(|_| inner.is_empty()),
            })
        };
        Ok(Self {
            image: container.image.clone().context("it names no image")?,
            command: container.command.iter().chain(&container.args).flatten().cloned().collect(),
            volumes: container.volume_mounts.iter().flatten().filter_map(volume).collect(),
        })
    }

    pub fn flags(&self) -> impl Iterator<Item = (&str, &str)> {
        flags_in(&self.command)
    }

    pub fn flag(&self, name: &str) -> Option<String> {
        flag_in(&self.command, name).filter(|value| !value.is_empty())
    }

    /// Where a path in the container is on the node.
    pub fn on_host(&self, path: &str) -> Option<String> {
        host_path(&self.volumes, path)
    }

    pub fn host_path_of(&self, flag: &str) -> Option<String> {
        self.on_host(&self.flag(flag)?)
    }
}
