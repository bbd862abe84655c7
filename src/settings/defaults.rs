//! What kubeadm would choose for a member.

use std::path::Path;

use super::base::{Base, PathType, Tls, Volume, host_path};
use super::config::DATA_VOLUME;
use super::urls::Endpoint;
use crate::ids::NodeName;

const KUBEADM_DATA: &str = "/var/lib/etcd";
const KUBEADM_PKI: &str = "/etc/kubernetes/pki/etcd";

/// Fills what a base leaves out with what kubeadm would choose.
pub fn completed(base: &Base, node: &NodeName, address: Option<&str>) -> Result<Base, String> {
    let mut base = base.clone();
    let is_blank = base.listen_client_urls.is_empty() && base.args.is_empty();
    for (advertised, listeners, port) in [
        (&mut base.peer_urls, &mut base.listen_peer_urls, 2380),
        (&mut base.client_urls, &mut base.listen_client_urls, 2379),
    ] {
        if advertised.is_empty() {
            let address = address.ok_or("give it an `address`, or a `base` with peerUrls and clientUrls")?;
            advertised.push(Endpoint::new(true, address, port).to_string());
        }
        if listeners.is_empty() {
            *listeners = listeners_for(advertised, port == 2379);
        }
    }
    let mut added = Vec::new();
    let sides = [
        (&mut base.tls, &base.listen_client_urls, "server", "", "client-cert-auth"),
        (&mut base.peer_tls, &base.listen_peer_urls, "peer", "peer-", "peer-client-cert-auth"),
    ];
    for (tls, listeners, stem, prefix, auth_flag) in sides {
        let is_self_signed = base.args.get(&format!("{prefix}auto-tls")).is_some_and(|value| value.0 != "false");
        if tls.is_none() && !is_self_signed && listeners.iter().any(|url| url.starts_with("https:")) {
            let file = |name: String| format!("{KUBEADM_PKI}/{name}");
            let ca = Some(file("ca.crt".into()));
            *tls = Some(Tls { cert: file(format!("{stem}.crt")), key: file(format!("{stem}.key")), ca });
            added.push((auth_flag, "true"));
        }
    }
    if is_blank {
        added.push(("listen-metrics-urls", "http://127.0.0.1:2381"));
    }
    for (flag, value) in added {
        base.args.entry(flag.into()).or_insert_with(|| value.into());
    }
    base.name.get_or_insert_with(|| node.0.clone());
    base.data_dir.get_or_insert_with(|| KUBEADM_DATA.into());
    if base.volumes.is_empty() {
        base.volumes = volumes_for(&base);
    }
    Ok(base)
}

/// etcd listens on IP addresses only, so a DNS name means every address.
fn listeners_for(advertised: &[String], with_loopback: bool) -> Vec<String> {
    let mut listeners = Vec::new();
    for url in Endpoint::list(&advertised.join(",")) {
        let hosts = match url.ip() {
            None => vec!["0.0.0.0"],
            Some(ip) if ip.is_loopback() || !with_loopback => vec![url.host.as_str()],
            Some(ip) => vec![if ip.is_ipv6() { "::1" } else { "127.0.0.1" }, &url.host],
        };
        for listener in hosts.iter().map(|host| Endpoint::new(url.tls, host, url.port).to_string()) {
            if !listeners.contains(&listener) {
                listeners.push(listener);
            }
        }
    }
    listeners
}

/// Mounts the data and the certificates' folders where they are on the node.
fn volumes_for(base: &Base) -> Vec<Volume> {
    let tls = base.tls.iter().chain(&base.peer_tls);
    let files = tls.flat_map(|tls| [&tls.cert, &tls.key].into_iter().chain(&tls.ca));
    let folders = files.filter_map(|file| Some(("etcd-certs", Path::new(file).parent()?.to_str()?)));
    let data = [(DATA_VOLUME, base.data_dir.as_deref()), ("etcd-wal", base.wal_dir.as_deref())];
    let mut volumes: Vec<Volume> = Vec::new();
    for (name, path) in data.into_iter().filter_map(|(name, path)| Some((name, path?))).chain(folders) {
        if host_path(&volumes, path).is_none() {
            let is_taken = volumes.iter().any(|volume| volume.name == name);
            volumes.push(Volume {
                name: if is_taken { format!("{name}-{}", volumes.len()) } else { name.to_owned() },
                host_path: path.to_owned(),
                mount_path: path.to_owned(),
                read_only: false,
                path_type: Some(PathType::DirectoryOrCreate),
            });
        }
    }
    volumes
}
