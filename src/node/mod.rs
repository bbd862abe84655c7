//! What the keeper, the agent and commands typed on a node share: its paths, its disk and the keeper's socket.

pub mod component;
pub mod data;
pub mod disk;
pub mod legacy_owner;
pub mod link;
pub mod v2_data;
pub mod waiter;

use std::path::Path;

use anyhow::Result;

use crate::render::own_pods::KEEPER_BINARY;

/// What must outlast a reboot.
pub const STATE_DIR: &str = "/var/lib/etcd-warden";
/// In memory, so that a full or read-only disk cannot keep the keeper from saying so.
pub const RUN_DIR: &str = "/run/etcd-warden";
pub const SOCKET: &str = "/run/etcd-warden/keeper.sock";
pub const MANIFEST_DIR: &str = "/etc/kubernetes/manifests";
pub const KEEPER_PORT: u16 = 2391;
/// In the manifest folder, where keeper and agent both see it: this node was released with `release --local`.
pub const RELEASED_FILE: &str = ".etcd-warden-released";

pub fn remove_keeper_binaries(manifest_dir: &Path, but: Option<&str>) -> Result<()> {
    let names = disk::names_in(manifest_dir)?;
    let mut unused = names.iter().filter(|name| name.starts_with(KEEPER_BINARY) && Some(name.as_str()) != but);
    unused.try_for_each(|name| disk::remove(&manifest_dir.join(name)))
}
