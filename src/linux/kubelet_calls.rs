//! Before it starts a static pod, the kubelet replaces its mirror pod through the API. With no etcd each such call hangs
//! for 34 s. It goes on at once if the call fails.

use std::io;
use std::time::Duration;

use kube::config::Kubeconfig;

use super::detour::sockets::{self, TcpSocket};
use super::process::{self, Pid};
use crate::settings::urls::Endpoint;

const RESET_EVERY: Duration = Duration::from_millis(40);

fn api_server_of(kubelet: Pid) -> Option<Endpoint> {
    let config = Kubeconfig::read_from(kubelet.flag("kubeconfig")?).ok()?;
    let context =
        config.contexts.iter().find(|it| Some(&it.name) == config.current_context.as_ref())?.context.as_ref()?;
    let cluster = config.clusters.iter().find(|it| it.name == context.cluster)?.cluster.as_ref()?;
    let url = url::Url::parse(cluster.server.as_ref()?).ok()?;
    Some(Endpoint::new(true, url.host_str()?.trim_matches(['[', ']']), url.port_or_known_default()?))
}

/// Keeps resetting the kubelet's connections to its API server or load balancer, and nobody else's.
pub async fn keep_resetting() -> io::Result<()> {
    let Some((kubelet, server)) = process::kubelets().find_map(|pid| Some((pid, api_server_of(pid)?))) else {
        return Ok(());
    };
    // It may probe pods on the same port.
    let addresses: Vec<_> =
        tokio::net::lookup_host((server.host.as_str(), server.port)).await?.map(|it| it.ip()).collect();
    while kubelet.started().is_some() {
        let is_meant = |socket: &&TcpSocket| addresses.contains(&socket.remote_ip());
        sockets::close(sockets::dialled_by(kubelet, &[server.port])?.iter().filter(is_meant))?;
        tokio::time::sleep(RESET_EVERY).await;
    }
    Ok(())
}
