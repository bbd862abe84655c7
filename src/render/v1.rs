//! The values of template version 1. It is released: a change to its output needs a version 2.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::Path;

use serde::Serialize;
use serde_json::{Value, json};

use super::{BIN_DIR, UNIT_DIR};
use crate::settings::base::{PathType, Volume};
use crate::settings::config::{ADVERTISE_ANNOTATION, FIXED_LABELS, MemberConfig, OWN_PREFIX, STAMP_VARIABLE, is_unit};
use crate::settings::spec::ProbeKind;
use crate::settings::urls::Endpoint;

pub fn values(config: &MemberConfig) -> Value {
    let stamp = config.stamp().0;
    let mut labels = config.pod_labels.clone();
    labels.extend(FIXED_LABELS.map(|(key, value)| (key.to_owned(), value.to_owned())));
    let mut annotations = config.pod_annotations.clone();
    annotations.insert(ADVERTISE_ANNOTATION.into(), config.flag("advertise-client-urls").unwrap_or_default().into());
    annotations.insert(format!("{OWN_PREFIX}stamp"), stamp.clone());
    annotations.extend(config.restarted_at.clone().map(|time| (format!("{OWN_PREFIX}restarted-at"), time)));
    let mut env = config.env.clone();
    env.insert(STAMP_VARIABLE.into(), stamp);
    let ids = [("runAsUser", config.user.uid), ("runAsGroup", config.user.gid)];
    let identity: BTreeMap<_, _> = ids.into_iter().filter_map(|(field, id)| Some((field, id?))).collect();
    let waiter = config.awaits.as_deref().map(|legacy| waiter(config, Path::new(legacy)));
    json!({
        "labels": labels,
        "annotations": annotations,
        "graceSeconds": config.grace_seconds(),
        "identity": identity,
        "privileged": config.user.privileged,
    "seLinuxType": config.user.se_linux_type,
        "image": config.image,
        "imagePullPolicy": config.image_pull_policy,
        "command": config.command(),
        "env": env,
        "resources": config.resources,
        "probes": probes(config),
        "volumes": config.volumes,
    "podVolumes": waiter.as_ref().map_or(&config.volumes, |waiter| &waiter.volumes),
    "waiter": waiter,
    })
}

#[derive(Serialize)]
struct Waiter {
    command: Vec<String>,
    volumes: Vec<Volume>,
}

/// It runs the binary that the keeper leaves on the node, in etcd's own image, which it thereby keeps there.
fn waiter(config: &MemberConfig, legacy: &Path) -> Waiter {
    let name = legacy.file_name().unwrap_or_default().to_string_lossy();
    let folder = if is_unit(&name) { Path::new(UNIT_DIR) } else { legacy.parent().unwrap_or(legacy) };
    let volume = |name: &str, host_path: String| Volume {
        name: format!("warden-{name}"),
        host_path,
        mount_path: format!("/warden/{name}"),
        read_only: true,
        path_type: Some(PathType::Directory),
    };
    let own = [volume("bin", BIN_DIR.into()), volume("legacy", folder.to_string_lossy().into_owned())];
    let mut command = vec![
        "/warden/bin/etcd-warden".to_owned(),
        "wait".into(),
        "--folder=/warden/legacy".into(),
        format!("--legacy={name}"),
        format!("--database={}/member/snap/db", config.flag("data-dir").unwrap_or_default()),
    ];
    let listeners =
        ["listen-client-urls", "listen-peer-urls", "listen-metrics-urls"].map(|flag| config.endpoints(flag));
    let addresses = listeners.iter().flatten().filter_map(|url| Some(SocketAddr::new(url.ip()?, url.port)));
    command.extend(addresses.map(|address| format!("--listen={address}")));
    Waiter { command, volumes: config.volumes.iter().cloned().chain(own).collect() }
}

fn probes(config: &MemberConfig) -> Value {
    let client = config.probe_endpoint().unwrap_or_else(|| Endpoint::new(false, "127.0.0.1", 2379));
    let health = config.health_endpoint();
    let at = |url: &Endpoint, path: Option<&str>| json!({"host": url.host, "port": url.port, "path": path});
    let has_livez = config.has_livez();
    let alive = config.liveness_probe().map_or_else(|| at(&client, None), |(url, path)| at(&url, path));
    let ready = match (config.probe, &health) {
        (ProbeKind::Http, Some(url)) => at(url, Some(if has_livez { "/readyz" } else { "/health" })),
        (ProbeKind::Http, None) | (ProbeKind::Etcdctl, _) => json!({"exec": etcdctl_health(config, &client)}),
    };
    json!([
        // Asked every second so that Ready is not delayed; patient for an hour so that a large database can load.
        {"name": "startupProbe", "check": alive, "period": 1, "timeout": 15, "failures": 3600},
        {"name": "livenessProbe", "check": alive, "period": 10, "timeout": 15, "failures": 8},
        // Each run of etcdctl costs about 0.1 s of CPU.
        {"name": "readinessProbe", "check": ready, "period": 5, "timeout": 15, "failures": 3},
    ])
}

fn etcdctl_health(config: &MemberConfig, endpoint: &Endpoint) -> Vec<String> {
    let mut command = vec!["etcdctl".to_owned(), format!("--endpoints={endpoint}")];
    if endpoint.tls {
        let tls = config.client_tls();
        let files = [("cacert", tls.ca), ("cert", tls.cert), ("key", tls.key)];
        command.extend(files.into_iter().filter_map(|(flag, path)| Some(format!("--{flag}={}", path?))));
    }
    command.extend(["endpoint".into(), "health".into()]);
    command
}
