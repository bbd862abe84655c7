//! The scratch member that preflight starts: a revision's own settings, on no data and on ports of its own.

use std::path::Path;

use crate::settings::base::Volume;
use crate::settings::config::MemberConfig;
use crate::settings::urls::Endpoint;

/// These say where a member is and whom it joins, or write outside its data.
const LEFT_OUT: [&str; 9] = [
    "listen-",
    "advertise-",
    "initial-advertise-",
    "initial-cluster",
    "discovery",
    "wal-dir",
    "log-output",
    "log-rotation",
    "enable-log-rotation",
];

/// The settings of a cluster of one on loopback. Its health is at the last of the `ports`, over plain HTTP.
pub fn config(config: &MemberConfig, data_dir: &str, ports: [u16; 5]) -> MemberConfig {
    let [client, peer, http, metrics, health] = ports;
    // With the scheme of the real listener, so that the same certificates are loaded.
    let url = |flag: &str, port: u16| {
        let listeners = config.endpoints(flag);
        let tls = listeners.iter().any(|listener| listener.tls);
        (!listeners.is_empty()).then(|| Endpoint::new(tls, "127.0.0.1", port).to_string())
    };
    let plain = |port: u16| Endpoint::new(false, "127.0.0.1", port).to_string();
    let client = url("listen-client-urls", client).unwrap_or_else(|| plain(client));
    let peer = url("listen-peer-urls", peer).unwrap_or_else(|| plain(peer));
    let metrics: Vec<_> = url("listen-metrics-urls", metrics).into_iter().chain([plain(health)]).collect();
    let own = [
        ("name", "preflight".into()),
        ("data-dir", data_dir.into()),
        ("listen-client-urls", client.clone()),
        ("advertise-client-urls", client),
        ("listen-peer-urls", peer.clone()),
        ("initial-cluster", format!("preflight={peer}")),
        ("initial-advertise-peer-urls", peer),
        ("listen-metrics-urls", metrics.join(",")),
    ];
    let http = url("listen-client-http-urls", http).map(|url| ("listen-client-http-urls", url));
    let mut scratch = config.clone();
    scratch.flags.retain(|flag, _| !LEFT_OUT.iter().any(|start| flag.starts_with(start)));
    scratch.flags.extend(own.into_iter().chain(http).map(|(flag, value)| (flag.to_owned(), value)));
    scratch
}

/// The folders in which etcd would write its log, and which it does not create. The scratch member logs elsewhere.
pub fn log_folders(config: &MemberConfig) -> impl Iterator<Item = &Path> {
    let rotates = config.flag("enable-log-rotation") == Some("true");
    let outputs = config.flag("log-outputs").filter(|_| !rotates).unwrap_or_default().split(',').map(Path::new);
    outputs.filter(|output| output.is_absolute()).filter_map(Path::parent)
}

/// The member's volumes. One that holds its data is left out, or if etcd reads a file there, read-only.
pub fn volumes(config: &MemberConfig) -> Vec<Volume> {
    let holds = |volume: &Volume, path: &str| Path::new(path).starts_with(&volume.mount_path);
    let mount = |volume: &Volume| {
        let has_data =
            ["data-dir", "wal-dir"].iter().filter_map(|flag| config.flag(flag)).any(|dir| holds(volume, dir));
        let is_read =
            config.flags.iter().any(|(flag, value)| !flag.ends_with("-dir") && value.contains(&volume.mount_path));
        (!has_data || is_read).then(|| Volume { read_only: volume.read_only || has_data, ..volume.clone() })
    };
    config.volumes.iter().filter_map(mount).collect()
}
