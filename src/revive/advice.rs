//! What is left for the user to do.

use sha2::{Digest, Sha256};

use super::cluster::Found;
use super::kubeadm::Invitation;
use super::plan::Plan;
use crate::backup::kit::KitFile;
use crate::kube_api::ADMIN_CONF;
use crate::pki;

/// One word for a shell.
fn quoted(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "/._-:".contains(c));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

pub fn next_steps(plan: &Plan, found: &Found, has_warden: bool, invitation: &Invitation) -> String {
    let (own, name) = (plan.api_server(), &plan.machine.name);
    let place = |endpoint: &crate::settings::urls::Endpoint| endpoint.to_string().replace("https://", "");
    let endpoint = plan.endpoint.as_ref().unwrap_or(&own);
    let moving = match plan.has_endpoint() {
        true => "Change its DNS name, its load balancer or its virtual address",
        false => "The cluster has no controlPlaneEndpoint, so add that address to this machine, or forward it here",
    };
    let moving = (*endpoint != own).then(|| {
        format!(
            "Make the cluster's endpoint {} lead to {}.\n   {moving}. The workers then come back by themselves.",
            place(endpoint),
            place(&own)
        )
    });
    let old_nodes = (!found.old_nodes.is_empty()).then(|| {
        format!(
            "Keep the old control-plane machines off, and wipe them before any other use. Delete their Nodes:\n     \
             kubectl --kubeconfig {ADMIN_CONF} delete node {}",
            found.old_nodes.join(" ")
        )
    });
    let files: Vec<_> =
        plan.kit.files.keys().filter(|path| !plan.is_shared_key(path)).map(|path| quoted(path)).collect();
    let copying = (plan.has_endpoint() && !files.is_empty()).then(|| {
        format!(
            "kubeadm copies only the CAs and the service-account keys. Give each further control-plane machine these files:\n     \
             tar -cP {} | ssh MACHINE tar -xP",
            files.join(" ")
        )
    });
    let ca = plan.kit.files.get(&format!("{}/ca.crt", plan.kit.pki_dir())).map(KitFile::text).unwrap_or_default();
    let hash = Sha256::digest(pki::public_keys(&ca).first().map_or(&[][..], Vec::as_slice));
    let Invitation { token, certificate_key } = invitation;
    let join = format!(
        "kubeadm join {} --token {token} --discovery-token-ca-cert-hash sha256:{hash:x}",
        quoted(&place(endpoint))
    );
    let joining = match plan.has_endpoint() {
        true => format!(
            "Join further control-plane nodes, one at a time, within 2 hours. Later, run `revive` again for a new command:\n     \
             {join} --control-plane --certificate-key {certificate_key}"
        ),
        false => format!("Without a controlPlaneEndpoint, only workers can join. Within 2 hours:\n     {join}"),
    };
    let (state, last) = match (found.has_operator, found.is_managed) {
        (true, true) => (
            if has_warden { ", and etcd-warden runs" } else { ", but etcd-warden does not run yet" },
            format!(
                "Rollouts are paused, since the spec is as old as the data. Check it, and then:\n     \
                 etcd-warden rollout resume --kubeconfig {ADMIN_CONF}\n     etcd-warden backup save --kubeconfig {ADMIN_CONF}"
            ),
        ),
        (true, false) => {
            ("", "The backup's etcd-warden manages nothing. To have it manage etcd, apply an EtcdCluster.".into())
        }
        (false, _) => {
            ("", "The backup holds no etcd-warden. To install it, see `etcd-warden manifests --help`.".into())
        }
    };
    let steps = [moving, old_nodes, copying, Some(joining), Some(last)].into_iter().flatten().zip(1..);
    let steps: String = steps.map(|(step, number)| format!("{number}. {step}\n")).collect();
    format!("The control plane is back on {name}: its API is ready at {own}{state}. Next:\n{steps}")
}
