//! `doctor`

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::output::{Output, table};
use crate::ids::NodeName;
use crate::linux::doctor::{Grade, examine};
use crate::linux::kubelet_config::KubeletConfig;
use crate::node::MANIFEST_DIR;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  etcd-warden doctor -o json")]
pub struct Args {
    /// The name of this Node, if it is not the kubelet's
    #[arg(long)]
    node: Option<String>,
    /// The kubelet's staticPodPath
    #[arg(long, default_value = MANIFEST_DIR, value_name = "DIR")]
    manifest_dir: PathBuf,
    #[command(flatten)]
    output: Output,
}

pub async fn run(args: Args) -> Result<()> {
    let findings = examine(&args.node.map_or_else(|| KubeletConfig::read().node(), NodeName), &args.manifest_dir).await;
    args.output.print(&findings, |all| {
        table(
            ["CHECK", "RESULT", "DETAIL"],
            all.iter().map(|it| [it.topic.into(), format!("{:?}", it.grade), it.message.clone()]),
        )
    })?;
    let failed = findings.iter().filter(|finding| finding.grade == Grade::Failed).count();
    ensure!(failed == 0, "{failed} check(s) failed");
    Ok(())
}
