//! The node's addresses, and the files that name one.

use std::fs;
use std::net::{IpAddr, UdpSocket};
use std::path::{Path, PathBuf};

use super::api_server::EtcdAccess;
use super::findings::lost_address;
use super::kubelet_config::KubeletConfig;
use crate::node::disk;
use crate::pki::names;
use crate::render::MANIFEST_FILE;
use crate::settings::config::MemberConfig;
use crate::settings::relocation::{Relocation, mentions};
use crate::settings::urls::Endpoint;
use crate::step::relocate::Place;

const FILES: [&str; 5] = [
    "/var/lib/kubelet/kubeadm-flags.env",
    "/var/lib/kubelet/config.yaml",
    "/etc/default/kubelet",
    "/etc/sysconfig/kubelet",
    "/etc/hosts",
];
const API_CERTIFICATE: &str = "/etc/kubernetes/pki/apiserver.crt";
const OFF_THE_NODE: &str = "Off the node, check the load balancer, DNS and other clients of etcd. With no \
                            controlPlaneEndpoint, check the ConfigMaps cluster-info and kube-proxy too, and each worker's kubelet.conf.";

/// With `ip_nonlocal_bind`, any address can be bound, so the interfaces are asked.
fn is_foreign(address: IpAddr) -> bool {
    !address.is_loopback() && if_addrs::get_if_addrs().is_ok_and(|all| all.iter().all(|it| it.ip() != address))
}

/// An address of the member's that the node no longer has.
pub fn lost(config: &MemberConfig) -> Option<IpAddr> {
    let own: Vec<_> = config.endpoints("initial-advertise-peer-urls").iter().filter_map(Endpoint::ip).collect();
    let mut listened_on = config.listeners().filter_map(|url| url.ip()).filter(|address| own.contains(address));
    listened_on.find(|address| is_foreign(*address)).or_else(|| lost_address(config)?.parse().ok())
}

pub fn place(config: &MemberConfig, Relocation { from, to, .. }: Relocation) -> Place {
    let lacks_name = match is_foreign(to) {
        true => Err(format!("the node does not have the address {to}; add it first, in a way that outlasts a reboot")),
        false => check_api_server(from, to).and_then(|()| names::lacks(config, to).map_err(|why| format!("{why:#}"))),
    };
    Place {
        has_old_address: from != to && !is_foreign(from),
        lacks_name: lacks_name == Ok(true),
        fault: lacks_name.err(),
    }
}

pub fn check_api_server(from: IpAddr, to: IpAddr) -> Result<(), String> {
    let servers = EtcdAccess::find(super::api_server::manifest().as_deref()).map(|it| it.servers).unwrap_or_default();
    match from != to && servers.iter().any(|url| url.ip() == Some(from)) {
        true => Err(format!(
            "the API server dials etcd at {from}; first change its --etcd-servers to loopback, or to {to} beside other members"
        )),
        false => Ok(()),
    }
}

/// The address from which the node would now send to one that it has lost. Nothing is sent.
pub fn successor_of(lost: IpAddr) -> Option<IpAddr> {
    let socket = UdpSocket::bind(if lost.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" }).ok()?;
    socket.connect((lost, 9)).ok()?;
    Some(socket.local_addr().ok()?.ip())
}

/// What else on a kubeadm node carries the address, in words.
pub fn leftovers(address: IpAddr) -> String {
    let within = |folder: &Path| -> Vec<PathBuf> {
        let names = disk::names_in(folder).unwrap_or_default().into_iter();
        names.filter(|name| !name.starts_with('.') && name != MANIFEST_FILE).map(|name| folder.join(name)).collect()
    };
    let folders = [
        KubeletConfig::read().manifest_dir(),
        "/etc/kubernetes".into(),
        "/etc/systemd/system/kubelet.service.d".into(),
    ];
    let has_it =
        |file: &PathBuf| fs::File::open(file).and_then(disk::read_limited).is_ok_and(|text| mentions(&text, address));
    let files = folders.iter().flat_map(|folder| within(folder)).chain(FILES.map(PathBuf::from)).filter(has_it);
    let mut lines: Vec<_> = files.map(|file| format!("\n  {}", file.display())).collect();
    if names::has(Path::new(API_CERTIFICATE), address) {
        lines.push(format!(
            "\n  {API_CERTIFICATE}, which `kubeadm init phase certs apiserver` makes anew once it is moved away"
        ));
    }
    match lines.is_empty() {
        true => format!("No other file of kubeadm's on the node names {address}. {OFF_THE_NODE}"),
        false => {
            format!("Change {address} in these files too, and restart the kubelet:{}\n{OFF_THE_NODE}", lines.concat())
        }
    }
}
