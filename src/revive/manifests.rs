//! The manifests of the API server, the controller manager and the scheduler.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use super::kubeadm::Kubeadm;
use super::plan::Plan;
use crate::node::component::{API_SERVER, COMPONENTS, Component};
use crate::node::disk;
use crate::settings::urls::Endpoint;
use crate::settings::yaml;

const ADDRESS_ANNOTATION: &str =
    "/metadata/annotations/kubeadm.kubernetes.io~1kube-apiserver.advertise-address.endpoint";
/// That etcd is in no backup.
pub const SECOND_ETCD: &str = "etcd-servers-overrides";

/// The lost node's own where the kit has them, and otherwise kubeadm's.
pub fn install(plan: &Plan, kubeadm: &Kubeadm) -> Result<()> {
    for name in COMPONENTS {
        match plan.kit.manifests.get(name) {
            Some(old) => {
                disk::write_private(&plan.manifest_dir().join(format!("{name}.yaml")), &moved(plan, name, old)?)?
            }
            None => kubeadm.phase(&["control-plane", name.trim_start_matches("kube-")])?,
        }
    }
    Ok(())
}

/// For a run that carries on with another `--image`.
pub fn set_image(manifest: &Path, image: &str) -> Result<()> {
    let Ok(text) = std::fs::read_to_string(manifest) else { return Ok(()) };
    let old = Component::parse(&text)?.image;
    if old == image { Ok(()) } else { disk::write_private(manifest, &text.replace(&old, image)) }
}

/// Only where the address says where to listen. In an issuer or an audience it is a name, which tokens carry.
pub fn moved(plan: &Plan, name: &str, manifest: &str) -> Result<String> {
    let component = if name == API_SERVER { plan.api_server.clone() } else { Component::parse(manifest)? };
    let (old, new) = (plan.api_server.flag("advertise-address"), plan.machine.address.to_string());
    let loopback = Endpoint::new(true, if plan.machine.address.is_ipv4() { "127.0.0.1" } else { "::1" }, 2379);
    let flags = component.flags().filter(|(flag, _)| *flag != SECOND_ETCD).map(|(flag, value)| match flag {
        "advertise-address" | "bind-address" if Some(value) == old.as_deref() => format!("--{flag}={new}"),
        "etcd-servers" => format!("--{flag}={loopback}"),
        _ => format!("--{flag}={value}"),
    });
    let program = component.command.iter().take_while(|word| !word.starts_with("--")).cloned();

    let mut pod = yaml::first_document(manifest).map_err(anyhow::Error::msg)?;
    pod.pointer_mut(ADDRESS_ANNOTATION)
        .into_iter()
        .for_each(|it| *it = plan.api_server().to_string().trim_start_matches("https://").into());
    let containers =
        pod.pointer_mut("/spec/containers").and_then(Value::as_array_mut).context("it has no container")?;
    let index = containers.iter().position(|it| it["name"] == name).unwrap_or(0);
    let container = &mut containers[index];
    (container["command"], container["args"]) = (program.chain(flags).collect(), Value::Array(Vec::new()));
    for probe in ["livenessProbe", "readinessProbe", "startupProbe"] {
        let host =
            container.pointer_mut(&format!("/{probe}/httpGet/host")).filter(|host| host.as_str() == old.as_deref());
        host.into_iter().for_each(|host| *host = new.as_str().into());
    }
    Ok(yaml::to_string(&pod)?)
}
