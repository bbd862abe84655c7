//! `import`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::api::cluster::Document;
use crate::legacy;
use crate::node::disk::Tree;
use crate::settings::yaml;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  etcd-warden import /etc/kubernetes/manifests/etcd.yaml | etcd-warden render -f -
  etcd-warden import /etc/systemd/system/etcd.service --root copy-of-cp1 --node cp1")]
pub struct Args {
    /// A pod manifest or a folder of them, a systemd unit, an environment file or etcd's configuration file
    path: PathBuf,
    /// A copy of the node's files, below which PATH and the files that it names are read
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// The name of the node
    #[arg(long)]
    node: Option<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let root = std::path::absolute(args.root.as_deref().unwrap_or(Path::new("/")))?;
    let typed = std::path::absolute(&args.path)?;
    // The path may be given as the node sees it, or as it is here, with the root in front.
    let on_node = Path::new("/").join(typed.strip_prefix(&root).unwrap_or(&args.path));
    let context = legacy::Context { node: args.node.as_deref().map(Into::into), running: None };
    let (spec, notes) = legacy::import(&Tree(&root), on_node.to_str().context("the path is not UTF-8")?, &context)?;
    notes.iter().for_each(|note| eprintln!("note: {note}"));
    super::print(&yaml::to_string(&Document::new(spec))?)
}
