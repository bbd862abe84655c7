//! The node's files as etcd sees them.

use std::path::Path;

use super::Files;
use super::launch::clean;
use crate::settings::base::{Volume, host_path};
use crate::settings::yaml::MAX_BYTES;

pub enum View {
    Host,
    Container { volumes: Vec<Volume>, foreign: Vec<ForeignMount> },
}

/// A mount that is no part of the node's file system, such as an emptyDir.
pub struct ForeignMount {
    pub name: String,
    pub kind: String,
    pub mount_path: String,
}

impl View {
    /// Where `path` is on the node. The error says where it is instead.
    pub fn on_host(&self, path: &str) -> Result<String, String> {
        let Self::Container { volumes, foreign } = self else { return Ok(path.to_owned()) };
        let own_depth = volumes.iter().filter_map(|volume| depth(&volume.mount_path, path)).max();
        let hiding = foreign.iter().filter(|mount| depth(&mount.mount_path, path) > own_depth);
        match hiding.max_by_key(|mount| mount.mount_path.len()) {
            Some(mount) => Err(format!("{path} is on the {} volume `{}`", mount.kind, mount.name)),
            None => host_path(volumes, path).ok_or_else(|| format!("{path} is in the container, on no volume")),
        }
    }

    pub fn read(&self, files: &dyn Files, path: &str) -> Result<String, String> {
        let on_host = self.on_host(path).map_err(|place| format!("{place}, and cannot be read from the node"))?;
        let text = files.read(&on_host).map_err(|why| format!("{on_host} cannot be read ({why})"))?;
        if text.len() > MAX_BYTES {
            return Err(format!("{on_host} is larger than 1 MiB"));
        }
        Ok(clean(&text))
    }
}

/// How deep `folder` is, if it holds `path`.
pub fn depth(folder: &str, path: &str) -> Option<usize> {
    Path::new(path).starts_with(folder).then(|| Path::new(folder).components().count())
}

/// `path` from the root, without `.` and `..`. `None` if it is relative and the working folder is not known.
pub fn absolute(working_dir: Option<&str>, path: &str) -> Option<String> {
    let start = if path.starts_with('/') { "/" } else { working_dir? };
    path_clean::clean(Path::new("/").join(start).join(path)).to_str().map(str::to_owned)
}

/// Ends paths that grow with every line or mount.
pub fn check_path(path: &str) -> Result<(), String> {
    if path.len() > 4096 { Err("Linux takes no path of more than 4096 bytes; shorten it".into()) } else { Ok(()) }
}

pub fn folder_of(path: &str) -> &str {
    Path::new(path).parent().and_then(Path::to_str).unwrap_or("/")
}
