//! Reads how etcd was set up before etcd-warden: one reader for `import` and for the keeper.

mod arguments;
mod launch;
mod manifest;
mod member;
mod pod;
mod pod_env;
mod pod_notes;
mod precedence;
mod process;
mod remarks;
mod view;
mod volumes;

use std::collections::BTreeMap;

use self::launch::Reader;
use crate::ids::NodeName;
use crate::settings::base::Base;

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
    let mut reader = Reader::new(files, context);
    let layout = files.read(path).and_then(|text| pod::layout(&mut reader, &launch::clean(&text)));
    layout.and_then(|layout| member::assemble(reader, layout)).map_err(|cause| Refusal { path: path.to_owned(), cause })
}

/// Whether the kubelet would make an etcd member's pod, or any pod named `kube-system/etcd`, of this text.
pub fn is_etcd_pod(text: &str) -> bool {
    // The kubelet reads the first document only.
    let first = manifest::documents(&launch::clean(text)).ok().and_then(|documents| documents.into_iter().next());
    first.and_then(|document| manifest::Manifest::decode(document).ok()).is_some_and(|manifest| manifest.is_etcd())
}
