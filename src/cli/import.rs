//! `import`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::render::read_input;
use crate::api::cluster::Document;
use crate::legacy::{self, Files, STANDARD_INPUT};
use crate::node::disk::Tree;
use crate::settings::yaml;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  etcd-warden import /etc/kubernetes/manifests/etcd.yaml | etcd-warden render -f -
  etcd-warden import /etc/systemd/system/etcd.service --root copy-of-cp1 --node cp1
  kubectl get pods -n kube-system -o yaml | etcd-warden import - --node cp1")]
pub struct Args {
    /// A pod manifest or a folder of them, a systemd unit, an environment file or etcd's configuration file; - for standard input
    path: PathBuf,
    /// A copy of the node's files, below which PATH and the files that it names are read
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// The name of the node
    #[arg(long)]
    node: Option<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let root = args.root.as_deref().unwrap_or(Path::new("/"));
    ensure!(root.is_dir(), "--root {}: there is no such folder; name the copy of the node's `/`", root.display());
    let root = root.canonicalize()?;
    let (path, piped) = if args.path == Path::new("-") {
        (STANDARD_INPUT.into(), Some(read_input(&args.path)?.0))
    } else {
        (on_node(&root, &args.path)?, None)
    };
    let context = legacy::Context { node: args.node.as_deref().map(Into::into), running: None };
    let files = Inputs { tree: Tree(&root), piped };
    let (spec, notes) = legacy::import(&files, path.to_str().context("the path is not UTF-8")?, &context)?;
    notes.iter().for_each(|note| eprintln!("note: {note}"));
    super::print(&yaml::to_string(&Document::new(spec))?)
}

/// The path may be given as the node sees it, or as it is here, with the root in front under any of its names.
fn on_node(root: &Path, typed: &Path) -> Result<PathBuf> {
    let here = std::path::absolute(typed)?;
    let front = here.ancestors().find(|folder| folder.canonicalize().is_ok_and(|folder| folder == root));
    Ok(Path::new("/").join(front.and_then(|front| here.strip_prefix(front).ok()).unwrap_or(typed)))
}

struct Inputs<'a> {
    tree: Tree<'a>,
    piped: Option<String>,
}

impl Files for Inputs<'_> {
    fn read(&self, path: &str) -> Result<String, String> {
        self.piped
            .as_ref()
            .filter(|_| path == STANDARD_INPUT)
            .map_or_else(|| self.tree.read(path), |text| Ok(text.clone()))
    }

    fn list(&self, folder: &str) -> Vec<String> {
        self.tree.list(folder)
    }
}
