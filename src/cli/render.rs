//! `render`

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use k8s_openapi::jiff::Timestamp;

use crate::api::cluster::{Document, RESTART_ANNOTATION};
use crate::api::revision::Revision;
use crate::ids::NodeName;
use crate::node::disk;
use crate::pki::bootstrap::Authority;
use crate::render::{self, MANIFEST_FILE};
use crate::settings::base::Base;
use crate::settings::config::MemberConfig;
use crate::settings::resolve::new_cluster;
use crate::settings::spec::{NodeSpec, Spec};
use crate::settings::version::Version;
use crate::settings::{Invalid, addresses, upgrade};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  etcd-warden render -f cluster.yaml --node cp1
  etcd-warden render -f cluster.yaml --bootstrap --pki --out new-cluster")]
pub struct Args {
    /// The EtcdCluster, or - for standard input
    #[arg(short, long = "filename", value_name = "FILE")]
    file: PathBuf,
    /// Render only this node
    #[arg(long)]
    node: Option<String>,
    /// Write DIR/NODE/etcd.yaml instead of printing
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Render manifests that create a new cluster of the listed nodes. Never put one over an existing member
    #[arg(long)]
    bootstrap: bool,
    /// Also write a new CA and each node's certificates and keys, below DIR/NODE/root
    #[arg(long, requires_all = ["bootstrap", "out"], conflicts_with = "node")]
    pki: bool,
    /// Use this etcd image in place of spec.image
    #[arg(long, value_name = "REF")]
    image: Option<String>,
}

/// Reads a file, or standard input for `-`. Also returns what to call it in errors.
pub fn read_input(file: &Path) -> Result<(String, String)> {
    let is_stdin = file == Path::new("-");
    let name = if is_stdin { "standard input".to_owned() } else { file.display().to_string() };
    let text = if is_stdin { disk::read_typed(std::io::stdin()) } else { File::open(file).and_then(disk::read_typed) };
    Ok((text.with_context(|| name.clone())?, name))
}

pub fn run(args: &Args) -> Result<()> {
    let (text, name) = read_input(&args.file)?;
    let (configs, days) = configs(&text, args).context(name.clone())?;
    let manifests = configs.iter().map(|(node, config)| Ok((node, render::manifest(config)?)));
    let manifests = manifests.collect::<Result<BTreeMap<_, _>>>().context(name.clone())?;
    let Some(out) = &args.out else {
        return super::print(&manifests.into_values().collect::<Vec<_>>().join("---\n"));
    };
    if args.pki {
        write_pki(&configs, days, out).context(name)?;
    }
    for node in manifests.keys() {
        let folder = out.join(&node.0);
        fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    }
    for (node, manifest) in &manifests {
        let path = out.join(&node.0).join(MANIFEST_FILE);
        disk::write_private(&path, manifest)?;
        super::print(&format!("{}\n", path.display()))?;
    }
    Ok(())
}

/// A second CA over the first would lock a cluster out of itself, so nothing is overwritten.
fn write_pki(configs: &BTreeMap<NodeName, MemberConfig>, days: u32, out: &Path) -> Result<()> {
    let (authority, mut files) = (Authority::new(Timestamp::now().as_second())?, Vec::new());
    for (node, config) in configs {
        let root = out.join(&node.0).join("root");
        ensure!(!root.exists(), "{} exists, and a PKI is never overwritten; choose another --out", root.display());
        let below_root = |path: PathBuf| root.join(path.strip_prefix("/").unwrap_or(&path));
        files.extend(authority.files(config, days)?.into_iter().map(|(path, text)| (below_root(path), text)));
    }
    for (path, text) in files {
        disk::make_private_dir(path.parent().unwrap_or(out))?;
        disk::write_private(&path, &text)?;
        super::print(&format!("{}\n", path.display()))?;
    }
    Ok(())
}

/// The settings of each wanted node, and for how many days its certificates are to be good.
fn configs(text: &str, args: &Args) -> Result<(BTreeMap<NodeName, MemberConfig>, u32)> {
    let document = Document::parse(text).map_err(|why| anyhow!(why))?;
    let mut spec = document.spec.unwrap_or_default();
    spec.image = args.image.clone().or(spec.image);
    let days = spec.certificates.validity_days;
    let revision = Revision::new(&spec.normalized()?, document.metadata.annotations.get(RESTART_ANNOTATION).cloned());
    let nodes: Vec<_> = revision.spec.nodes.iter().map(|node| node.name.clone()).collect();
    if nodes.is_empty() {
        bail!(Invalid::new("spec.nodes", "list the members here, each with a name and an address"));
    }
    if let Some(node) = args.node.as_deref().filter(|node| !nodes.contains(&(*node).into())) {
        let listed: Vec<_> = nodes.iter().map(|node| node.0.as_str()).collect();
        bail!(Invalid::new("spec.nodes", format!("{node} is not listed; pass one of {}", listed.join(", "))));
    }
    let mut configs = nodes.iter().map(|node| revision.config(node, None)).collect::<Result<Vec<_>, _>>()?;
    check_distinct(&nodes, &configs)?;
    addresses::check_among(&revision.spec, nodes.iter().zip(&configs))?;
    check_versions(&revision.spec, &configs, args.bootstrap)?;
    if args.bootstrap {
        new_cluster(&mut configs);
    }
    let wanted =
        nodes.into_iter().zip(configs).filter(|(node, _)| args.node.as_ref().is_none_or(|only| *only == node.0));
    Ok((wanted.collect(), days))
}

/// A base's image is the one that runs. A base that names none may run any, and a member with no base is new.
fn check_versions(spec: &Spec, configs: &[MemberConfig], creates_cluster: bool) -> Result<(), Invalid> {
    let running = |node: &NodeSpec| node.base.image.as_deref().and_then(Version::in_tag);
    let all: Vec<_> = spec.nodes.iter().filter_map(running).collect();
    for (node, target) in spec.nodes.iter().zip(configs).filter_map(|(node, config)| Some((node, config.version()?))) {
        let verdict = match running(node) {
            _ if creates_cluster || node.base == Base::default() => upgrade::check_release(target),
            Some(own) => upgrade::check(own, &all, None, target),
            None => Ok(()),
        };
        verdict.map_err(|why| Invalid::new("spec.image", format!("on {}, {why}", node.name)))?;
    }
    Ok(())
}

/// Bases can repeat what the nodes' own names and addresses cannot.
fn check_distinct(nodes: &[NodeName], configs: &[MemberConfig]) -> Result<(), Invalid> {
    let mut owners = BTreeMap::new();
    for (node, config) in nodes.iter().zip(configs) {
        let identity = config.identity();
        for value in identity.peer_urls.split(',').chain([identity.name]) {
            if let Some(other) = owners.insert(value, node) {
                return Err(Invalid::new(
                    format!("spec.nodes[{node}].base"),
                    format!("{other} has {value} too; give each its own"),
                ));
            }
        }
    }
    Ok(())
}
