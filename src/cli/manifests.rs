//! `manifests`

use anyhow::Result;

use crate::api::crd;
use crate::settings::yaml;

/// The image that the files in deploy/ name.
const DEFAULT_IMAGE: &str = "localhost/etcd-warden:dev";
const FILES: [&str; 6] = [
    include_str!("../../deploy/namespace.yaml"),
    include_str!("../../deploy/rbac.yaml"),
    include_str!("../../deploy/policy.yaml"),
    include_str!("../../deploy/operator.yaml"),
    include_str!("../../deploy/agent.yaml"),
    include_str!("../../deploy/services.yaml"),
];

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  etcd-warden manifests --image registry.example.com/etcd-warden:0.1.0 | kubectl apply -f -"
)]
pub struct Args {
    /// The image of etcd-warden itself
    #[arg(long, value_name = "REF", default_value = DEFAULT_IMAGE, value_parser = image)]
    image: String,
    /// Print only the CustomResourceDefinitions
    #[arg(long)]
    crds: bool,
    /// Print docs/reference.md
    #[arg(long, hide = true)]
    reference: bool,
}

fn image(image: &str) -> Result<String, String> {
    crate::settings::version::check_reference(image).map(|()| image.to_owned())
}

pub fn run(args: &Args) -> Result<()> {
    if args.reference {
        return super::print(&crate::api::reference::text()?);
    }

    let mut text = crd::text()?;
    for file in FILES.iter().filter(|_| !args.crds) {
        text += "---\n";
        text += &file.replace(&format!("image: {DEFAULT_IMAGE}"), &format!("image: {}", yaml::quote(&args.image)));
    }
    super::print(&text)
}
