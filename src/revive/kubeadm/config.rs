//! kubeadm's configuration: what the new node is made from, and what nodes that join it need in `kubeadm-config`.

use serde_json::{Value, json};

use crate::backup::kit::PKI_DIR;
use crate::node::component::{COMPONENTS, Component};
use crate::revive::manifests::SECOND_ETCD;
use crate::revive::plan::Plan;
use crate::settings::base::Volume;
use crate::settings::yaml;

/// Each component, and its section of a ClusterConfiguration.
pub const SECTIONS: [(&str, &str); 3] =
    [(COMPONENTS[0], "apiServer"), (COMPONENTS[1], "controllerManager"), (COMPONENTS[2], "scheduler")];
/// The starts of the API server's flags that kubeadm writes by itself, or that are about one node.
const OWN_FLAGS: [&str; 20] = [
    "advertise-address",
    "allow-privileged",
    "authorization-mode",
    "bind-address",
    "client-ca-file",
    "enable-admission-plugins",
    "enable-bootstrap-token-auth",
    "etcd-cafile",
    "etcd-certfile",
    "etcd-keyfile",
    "etcd-servers",
    "kubelet-client-",
    "kubelet-preferred-address-types",
    "proxy-client-",
    "requestheader-",
    "secure-port",
    "service-account-",
    "service-cluster-ip-range",
    "tls-cert-file",
    "tls-private-key-file",
];
const OWN_VOLUMES: [&str; 8] = [
    "ca-certs",
    "etc-ca-certificates",
    "etc-pki",
    "etc-pki-ca-trust",
    "etc-pki-tls-certs",
    "k8s-certs",
    "usr-local-share-ca-certificates",
    "usr-share-ca-certificates",
];

/// A map until v1beta3, and a list since.
fn extra_args(section: &Value) -> Vec<(String, String)> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    match &section["extraArgs"] {
        Value::Object(args) => args.iter().map(|(name, value)| (name.clone(), text(value))).collect(),
        args => args.as_array().into_iter().flatten().map(|it| (text(&it["name"]), text(&it["value"]))).collect(),
    }
}

fn add_arg(args: &mut Value, api_version: &Value, name: &str, value: &str) {
    if api_version.as_str().is_some_and(|version| version.ends_with("/v1beta3")) {
        args[name] = value.into();
    } else {
        push(args, json!({"name": name, "value": value}));
    }
}

/// Says whether the API server had it.
pub fn remove_arg(config: &mut Value, name: &str) -> bool {
    let had = extra_args(&config["apiServer"]).iter().any(|(flag, _)| flag == name);
    match config.pointer_mut("/apiServer/extraArgs") {
        Some(Value::Object(args)) => drop(args.remove(name)),
        Some(Value::Array(args)) => args.retain(|arg| arg["name"] != name),
        _ => {}
    }
    had
}

fn push(list: &mut Value, item: Value) {
    *list = list.as_array().into_iter().flatten().cloned().chain([item]).collect();
}

/// The flags and volumes that a section adds to kubeadm's own.
pub fn component(config: &Value, section: &str) -> Component {
    let pki = config["certificatesDir"].as_str().unwrap_or(PKI_DIR);
    let certs = Volume { name: "k8s-certs".into(), host_path: pki.into(), mount_path: pki.into(), ..Volume::default() };
    let extra: Vec<Volume> = serde_json::from_value(config[section]["extraVolumes"].clone()).unwrap_or_default();
    Component {
        image: String::new(),
        command: extra_args(&config[section]).into_iter().map(|(name, value)| format!("--{name}={value}")).collect(),
        volumes: [certs].into_iter().chain(extra).collect(),
    }
}

/// Adds what the API server had only in its manifest, takes out what leads to a lost etcd, and returns the changes.
/// A node that joined without the flag for encryption could read no Secret.
pub fn catch_up(config: &mut Value, api_server: &Component) -> Vec<String> {
    let lost = ["etcd-servers", SECOND_ETCD].into_iter().filter(|flag| remove_arg(config, flag));
    let mut added: Vec<_> = lost.map(|flag| format!("no --{flag}")).collect();
    let (known, version) = (component(config, "apiServer"), config["apiVersion"].clone());
    let is_new =
        |name: &str| !OWN_FLAGS.iter().any(|own| name.starts_with(own)) && known.flags().all(|it| it.0 != name);
    for (name, value) in api_server.flags().filter(|(name, _)| is_new(name)) {
        add_arg(&mut config["apiServer"]["extraArgs"], &version, name, value);
        added.push(format!("--{name}"));
    }
    let is_new = |volume: &&Volume| {
        !OWN_VOLUMES.contains(&volume.name.as_str())
            && known.volumes.iter().all(|it| it.name != volume.name && it.mount_path != volume.mount_path)
    };
    for volume in api_server.volumes.iter().filter(is_new) {
        push(&mut config["apiServer"]["extraVolumes"], json!(volume));
        added.push(format!("the volume {}", volume.name));
    }
    added
}

/// The file for kubeadm's phases on this machine. What is in it beyond `plan.config` is never uploaded.
pub fn for_this_node(plan: &Plan, patches: &str, certificate_key: &str) -> Result<String, serde_json::Error> {
    let (mut cluster, machine) = (plan.config.clone(), &plan.machine);
    let version = cluster["apiVersion"].clone();
    // kubeadm spells etcd's flags by this tag, and a patch gives the whole name.
    if let Some(version) = plan.etcd_image.as_deref().and_then(crate::settings::version::Version::in_tag) {
        cluster["etcd"]["local"]["imageTag"] = version.to_string().into();
    }
    let has_quota = extra_args(&cluster["etcd"]["local"]).iter().any(|(name, _)| name == "quota-backend-bytes");
    if let Some(quota) = plan.kit.etcd_quota.as_ref().filter(|_| !has_quota) {
        add_arg(&mut cluster["etcd"]["local"]["extraArgs"], &version, "quota-backend-bytes", quota);
    }
    // Without an endpoint, the workers dial the old node's own address.
    plan.endpoint
        .iter()
        .for_each(|endpoint| push(&mut cluster["apiServer"]["certSANs"], endpoint.host.as_str().into()));
    let mut node = json!({"name": machine.name, "criSocket": machine.cri_socket});
    add_arg(&mut node["kubeletExtraArgs"], &version, "node-ip", &machine.address.to_string());
    let init = json!({
        "apiVersion": version, "kind": "InitConfiguration", "nodeRegistration": node, "certificateKey": certificate_key,
        "localAPIEndpoint": {"advertiseAddress": machine.address, "bindPort": plan.api_port},
        "patches": {"directory": patches},
    });
    let documents = [init, cluster, plan.kubelet_config()];
    let texts: Result<Vec<_>, _> = documents.iter().filter(|it| it.is_object()).map(yaml::to_string).collect();
    Ok(texts?.join("---\n"))
}
