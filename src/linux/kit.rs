//! Gathers a backup's kit on this node.

use std::fs::File;
use std::path::Path;

use super::api_server;
use super::kubelet_config::KubeletConfig;
use crate::api::backup::KitState;
use crate::api::member::NodeJob;
use crate::backup::kit::{Kit, KitFile};
use crate::node::component::{API_SERVER, COMPONENTS};
use crate::node::disk;
use crate::settings::config::MemberConfig;

/// Where kubeadm writes it.
const KUBELET_CONFIG: &str = "/var/lib/kubelet/config.yaml";

/// Never fails, since nothing that a kit lacks may hold up the backup.
pub fn gather(node_job: &NodeJob, member: &MemberConfig) -> (Option<Vec<u8>>, KitState) {
    let (folder, read) =
        (KubeletConfig::read().manifest_dir(), |path: &Path| File::open(path).and_then(disk::read_typed).ok());
    let manifest = |name: &str| {
        let text = read(&folder.join(format!("{name}.yaml")))
            .or_else(|| api_server::manifest().filter(|_| name == API_SERVER));
        Some((name.to_owned(), text?))
    };
    let mut kit = Kit {
        cluster_id: Some(node_job.cluster.clone()),
        etcd_image: Some(member.image.clone()),
        etcd_quota: member.flag("quota-backend-bytes").map(Into::into),
        cluster_configuration: node_job.kubeadm.clone(),
        kubelet_configuration: read(KUBELET_CONFIG.as_ref()),
        manifests: COMPONENTS.into_iter().filter_map(manifest).collect(),
        ..Kit::default()
    };
    let faults = kit.gather(|path| KitFile::read(path.as_ref()));
    let mut lacks = kit.lacks();
    lacks.extend(faults.into_iter().map(|fault| format!("a file ({fault})")));
    let packed = kit.pack().map_err(|error| lacks = vec![format!("everything ({error:#})")]).ok();
    (packed, KitState { lacks })
}
