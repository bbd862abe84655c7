//! `unpin`

use anyhow::{Context, Result};
use kube::api::PostParams;

use super::cluster::Access;
use crate::kube_api::kubeadm;
use crate::plan::kubeadm::NAME;

const STILL_PINNED: &str = "etcd stays pinned to spec.image. Taking that out unpins it, and rolls the members back to the \
                            image of their base; to avoid that, first pause the rollout until `kubeadm upgrade` has moved them\n";

#[derive(clap::Args)]
#[command(after_help = "Example:\n  etcd-warden unpin")]
pub struct Args {
    /// Leave the pin, which is yours, and stop the warning
    #[arg(long)]
    keep: bool,
}

pub async fn run(args: Args, access: &Access) -> Result<()> {
    let connection = &access.connect().await?;
    let object = kubeadm::get(connection).await?.context("there is no ConfigMap kube-system/kubeadm-config")?;
    let config = kubeadm::config_in(&object).unwrap_or_default();
    let mut local = config.local().context(
        "kubeadm-config has no etcd.local, or a later etcd-warden has written it; nothing was changed. Edit it with kubectl",
    )?;
    if args.keep {
        local.keep_pin()
    } else {
        local.unpin()
    }
    let next = local.with(&local.ours);
    if let Some(next) = next.clone() {
        let changed = kubeadm::with_config(object, next);
        let write = |client| async { kubeadm::configs(client).replace(NAME, &PostParams::default(), &changed).await };
        connection.ask(write).await.context("cannot write kube-system/kubeadm-config; run this again")?;
    }
    super::print(&match next.and_then(|next| config.describe(&next)) {
        _ if local.is_pinned_by_us() => STILL_PINNED.into(),
        Some(changes) => {
            let stays = |it| format!("imageRepository stays {it}, which must hold kubeadm's images of etcd\n");
            format!("kubeadm-config now has: {changes}\n{}", local.own_repository().map(stays).unwrap_or_default())
        }
        None if args.keep => "kubeadm-config stays as it is\n".into(),
        None => "kubeadm-config pins no etcd\n".into(),
    })
}
