//! Whether this machine can take a control plane, and whether the old one is really gone. Nothing here changes anything.

use std::fs;
use std::net::{IpAddr, TcpListener, UdpSocket};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use futures::future::join_all;

use super::kubeadm::run;
use super::plan::{Machine, Plan, minor_in};
use crate::backup::check_room;
use crate::etcd::{ANSWER_WITHIN, http, tls};
use crate::linux::findings::is_foreign;
use crate::linux::kubelet_config::KubeletConfig;
use crate::linux::{self, process};
use crate::node::component::COMPONENTS;
use crate::node::data::ROOM_TO_START;
use crate::node::{MANIFEST_DIR, STATE_DIR};
use crate::settings::urls::Endpoint;
use crate::settings::validate::is_dns_name;

/// Those that kubeadm looks for.
const CRI_SOCKETS: [&str; 3] =
    ["/var/run/containerd/containerd.sock", "/var/run/crio/crio.sock", "/var/run/cri-dockerd.sock"];
/// Addresses for documentation, which only a default route leads to. Nothing is sent to them.
const FAR_AWAY: [&str; 2] = ["192.0.2.1:9", "[2001:db8::1]:9"];

/// What shows that the machine is, or was, a node of some cluster.
pub fn signs_of_a_cluster() -> Vec<PathBuf> {
    let manifests = COMPONENTS.into_iter().chain(["etcd"]).map(|name| format!("{MANIFEST_DIR}/{name}.yaml"));
    let others =
        ["/etc/kubernetes/kubelet.conf", "/etc/kubernetes/admin.conf", "/var/lib/etcd/member"].map(String::from);
    manifests.chain(others).map(PathBuf::from).filter(|path| path.exists()).collect()
}

pub fn refuse_cluster(signs: &[PathBuf]) -> Result<()> {
    let Some(sign) = signs.first() else { return Ok(()) };
    bail!(
        "this machine already holds a cluster, since it has {}. To put that cluster back to a backup, use `etcd-warden restore`. \
         Otherwise use another machine, or copy away what you need and run `kubeadm reset`",
        sign.display()
    )
}

pub fn identify(
    name: Option<String>,
    address: Option<IpAddr>,
    socket: Option<String>,
    is_ipv6: bool,
) -> Result<Machine> {
    let name = name.unwrap_or_else(|| KubeletConfig::read().node().0);
    ensure!(
        is_dns_name(&name),
        "{name:?} cannot be a Node's name; pass --name with lower-case letters, digits, `-` and `.`"
    );
    let routed = || {
        let socket = UdpSocket::bind(if is_ipv6 { "[::]:0" } else { "0.0.0.0:0" }).ok()?;
        socket.connect(FAR_AWAY[usize::from(is_ipv6)]).and_then(|()| socket.local_addr()).ok().map(|own| own.ip())
    };
    let address =
        address.or_else(routed).context("this machine has no default route; pass its address with --address")?;
    let is_own = !is_foreign(address) && !address.is_loopback() && !address.is_unspecified();
    ensure!(is_own, "{address} is no address at which others reach this machine; correct --address");
    let sockets = socket.as_deref().map_or(CRI_SOCKETS.to_vec(), |socket| vec![socket.trim_start_matches("unix://")]);
    let answering: Vec<_> = sockets.iter().filter(|path| UnixStream::connect(path).is_ok()).collect();
    let [socket] = answering[..] else {
        bail!(
            "{} container runtimes answer at {}; start one, or name it with --cri-socket",
            answering.len(),
            sockets.join(", ")
        )
    };
    Ok(Machine { name: name.as_str().into(), address, cri_socket: format!("unix://{socket}") })
}

fn differing(plan: &Plan) -> impl Iterator<Item = &String> {
    let files = plan.kit.files.iter();
    files.filter(|(path, file)| fs::read(path).is_ok_and(|found| found != file.bytes)).map(|(path, _)| path)
}

/// No run overwrites a key.
pub fn check_keys(plan: &Plan) -> Result<()> {
    let Some(file) = differing(plan).find(|path| plan.is_shared_key(path)) else { return Ok(()) };
    bail!("{file} exists, and differs from the one of this backup; if no cluster needs it, move it away")
}

/// For a first run. Returns the kit's files that the machine has in another form, and keeps.
pub fn check(plan: &Plan, snapshot_size: u64) -> Result<Vec<String>> {
    refuse_cluster(&Vec::from_iter(Some(plan.data_dir().join("member")).filter(|data| data.exists())))?;
    ensure!(
        process::etcds().into_iter().all(|etcd| !etcd.is_on_node_network()),
        "an etcd runs on this machine; use another"
    );
    ensure!(
        linux::stored_journal().is_ok_and(|journal| journal == Default::default()),
        "{STATE_DIR}/journal.json is of a member that this machine once had; move it away"
    );
    let pki_dir = plan.kit.pki_dir();
    if let Some(file) = plan.own_files().iter().find(|file| file.exists()) {
        bail!(
            "{} is of another node; move {pki_dir} away, and if it holds this cluster's keys, name it with --pki",
            file.display()
        );
    }
    check_keys(plan)?;
    let kept: Vec<_> = differing(plan).cloned().collect();
    if let Some(file) = plan.encryption_file.as_ref().filter(|file| kept.contains(file)) {
        bail!("{file} exists, and differs from the encryption file that this cluster needs; move it away");
    }
    if let Some((flag, file)) = plan.files_of_the_machine().find(|(_, file)| !Path::new(file).exists()) {
        bail!("the API server's --{flag} needs {file}; put your copy of it there");
    }
    let minor = plan.minor().unwrap_or_default();
    for (program, args) in [("kubeadm", &["version", "-o", "short"][..]), ("kubelet", &["--version"])] {
        let version = run(program, args)?;
        let fits = minor_in(&version).is_some_and(|own| (minor..=minor + 1).contains(&own));
        ensure!(
            fits,
            "this machine's {program} is {version}, and the cluster runs Kubernetes 1.{minor}; install that version"
        );
    }
    for port in [plan.api_port, 2379, 2380] {
        let free = TcpListener::bind((plan.machine.address, port));
        free.with_context(|| format!("the control plane needs port {port}; stop what listens there"))?;
    }
    let data_dir = plan.data_dir();
    let disk = data_dir.ancestors().find(|folder| folder.exists()).unwrap_or(Path::new("/"));
    check_room(disk, snapshot_size.saturating_mul(2) + ROOM_TO_START)?;
    Ok(kept)
}

/// Two control planes with one CA would each tell the workers what to run.
pub async fn check_old_is_gone(plan: &Plan, may_serve: bool) -> Result<()> {
    let ca = |name: &str| plan.kit.files.get(&format!("{}/{name}", plan.kit.pki_dir())).map(|file| &file.bytes[..]);
    let api_servers = plan.past.peers.iter().map(|peer| Endpoint::new(true, &peer.host, plan.api_port));
    // Once this machine serves, the endpoint may lead here.
    let api_servers =
        plan.endpoint.clone().filter(|_| !may_serve).into_iter().chain(api_servers).map(|it| (it, ca("ca.crt")));
    let all = api_servers.chain(plan.past.peers.iter().map(|peer| (peer.clone(), ca("etcd/ca.crt"))));
    let answers = async |(place, ca): (Endpoint, Option<&[u8]>)| {
        let shake =
            async { http::handshake(http::dial(&place).await.ok()?, &place.host, tls::trusting(ca?).ok()?).await.ok() };
        tokio::time::timeout(ANSWER_WITHIN, shake).await.ok()?.map(|_| place.to_string())
    };
    let alive: Vec<_> = join_all(all.filter(|(place, _)| place.ip().is_none_or(is_foreign)).map(answers))
        .await
        .into_iter()
        .flatten()
        .collect();
    ensure!(
        alive.is_empty(),
        "the old control plane still answers at {}. Use `etcd-warden recover` or `restore` on one of its nodes, or switch them off for good",
        alive.join(", ")
    );
    Ok(())
}
