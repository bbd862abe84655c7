//! Reads how etcd was set up before etcd-warden: one reader for `import` and for the keeper.

mod allowance;
mod arguments;
pub mod choice;
mod config_file;
mod detect;
mod env_file;
mod import;
mod launch;
mod manifest;
mod member;
mod pod;
mod pod_env;
mod pod_notes;
mod precedence;
mod process;
mod remarks;
mod shell;
mod start;
mod systemd;
mod view;
mod volumes;
mod wrappers;

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use self::allowance::Allowance;
use self::launch::Reader;
pub use self::launch::is_etcd;
pub use self::systemd::{UNIT_FOLDERS, restart_policy};
use crate::ids::NodeName;
use crate::settings::base::Base;
use crate::settings::spec::Spec;

/// The path under which `Files` gives what is piped in.
pub const STANDARD_INPUT: &str = "/dev/stdin";

/// The files of a node. Paths are absolute, as the node sees them.
pub trait Files {
    fn read(&self, path: &str) -> Result<String, String>;
    /// The names in a folder, sorted. Empty if there is no such folder.
    fn list(&self, folder: &str) -> Vec<String>;
}

/// What is known of the node besides its files.
#[derive(Clone, Debug, Default)]
pub struct Context {
    pub node: Option<NodeName>,
    pub running: Option<Running>,
}

/// The etcd process on a node. It outranks the files.
#[derive(Clone, Debug, Default)]
pub struct Running {
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub uid: u32,
    pub gid: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub base: Base,
    /// What was not carried over, what was assumed, and where a file disagrees with the process.
    pub notes: Vec<String>,
}

/// Why a layout cannot be taken over.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{path}: {cause}")]
pub struct Refusal {
    pub path: String,
    pub cause: String,
}

/// Reads the member that the file at `path` starts.
pub fn read(files: &dyn Files, path: &str, context: &Context) -> Result<Member, Refusal> {
    let files = Allowance::new(files);
    let mut reader = Reader::new(&files, context);
    let member = detect::layout(&mut reader, path).and_then(|layout| member::assemble(reader, layout));
    files.check().and(member).map_err(|cause| Refusal { path: path.to_owned(), cause })
}

/// A spec with one node, and the notes. `path` is a file, or a folder of manifests.
pub fn import(files: &dyn Files, path: &str, context: &Context) -> Result<(Spec, Vec<String>), Refusal> {
    let (path, mut notes) = import::choose_file(files, path)?;
    let member = read(files, &path, context)?;
    notes.extend(member.notes);
    let spec = import::spec_of(member.base, context, &mut notes).map_err(|cause| Refusal { path, cause })?;
    Ok((spec, notes))
}

/// Whether the kubelet would make an etcd member's pod, or any pod named `kube-system/etcd`, of this text.
pub fn is_etcd_pod(text: &str) -> bool {
    manifest::first_pod(text).is_ok_and(|pod| pod.is_etcd())
}
