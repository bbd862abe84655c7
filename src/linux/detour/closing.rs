//! Closes connections that lead straight to the member, at a moment when they carry no write.

use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::hold::{self, Hold};
use super::sockets::{self, TcpSocket};
use crate::etcd::metrics::Metrics;
use crate::linux::api_server::ApiServer;
use crate::settings::config::MemberConfig;

const LOOK_EVERY: Duration = Duration::from_millis(10);
/// A request that has just arrived is not counted yet, and an answer that has been counted may not be sent yet.
const MARGIN: Duration = Duration::from_millis(15);
/// Clients of another listener may write without a pause.
const WRITES_END_WITHIN: Duration = Duration::from_secs(2);
/// For a member that does not say how many writes it has open.
const UNSEEN_WRITES_END_WITHIN: Duration = Duration::from_millis(250);
/// A request that the API server has read is sent on to etcd within this, unless a webhook keeps it.
const PASSES_THE_API_SERVER_WITHIN: Duration = Duration::from_millis(100);
/// TCP has by then sent again what a hold has dropped.
const SENT_AGAIN_WITHIN: Duration = Duration::from_secs(1);

fn ports(config: &MemberConfig, flag: &str) -> Vec<u16> {
    config.endpoints(flag).iter().map(|url| url.port).collect()
}

async fn await_writes(config: &MemberConfig, is_stopping: bool) {
    loop {
        match Metrics::open_writes(config, is_stopping).await {
            Some(0) => return,
            Some(_) => sleep(LOOK_EVERY).await,
            None => return sleep(UNSEEN_WRITES_END_WITHIN).await,
        }
    }
}

/// The leadership may just have moved under a hold. A write that this dropped is still to come, and etcd cannot count it.
async fn await_dropped_requests(api: &ApiServer) -> io::Result<()> {
    let sending = || -> io::Result<BTreeSet<u64>> {
        Ok(api.etcd_sockets()?.iter().filter(|it| it.is_sending()).map(TcpSocket::inode).collect())
    };
    let mut behind = sending()?;
    while !behind.is_empty() {
        sleep(LOOK_EVERY).await;
        behind = &behind & &sending()?;
    }
    Ok(())
}

/// A stopping etcd closes its listeners one after another. It tells the clients of each to leave, which makes gRPC send
/// later calls elsewhere, and then waits for their watch streams, which never end by themselves.
pub async fn end_streams(config: MemberConfig) -> io::Result<()> {
    let (for_clients, for_peers) = (ports(&config, "listen-client-urls"), ports(&config, "listen-peer-urls"));
    loop {
        let sockets = sockets::list()?;
        let is_left_over = |it: &&TcpSocket| {
            let is_etcds = [&for_clients, &for_peers].iter().any(|ports| ports.contains(&it.local_port()));
            is_etcds && it.is_established() && !sockets.iter().any(|other| other.holds(it.local_ip(), it.local_port()))
        };
        let left_over: Vec<_> = sockets.iter().filter(is_left_over).collect();
        // The peer listener closes last, once raft has stopped.
        let has_peers = sockets.iter().any(|it| !it.is_established() && for_peers.contains(&it.local_port()));
        if has_peers && !left_over.is_empty() {
            sleep(MARGIN).await;
            let _ = timeout(WRITES_END_WITHIN, await_writes(&config, true)).await;
            sleep(MARGIN).await;
        }
        sockets::close_accepted(left_over, &sockets)?;
        sleep(LOOK_EVERY).await;
    }
}

/// Makes the node's clients dial again. Only etcd could tell them to, and gRPC repeats no write that it has sent on a
/// connection which then closes. So the API server gets no request until it has finished its writes and seen the close.
pub async fn move_clients(config: &MemberConfig) -> io::Result<()> {
    let ports = ports(config, "listen-client-urls");
    let Some(api) = ApiServer::find() else { return sockets::close_loopback(&ports) };
    timeout(SENT_AGAIN_WITHIN, await_dropped_requests(&api)).await.unwrap_or(Ok(()))?;
    let hold = Hold::sent_to(api.endpoint().port).inspect_err(|error| tracing::warn!("cannot hold requests: {error}"));
    let old: BTreeSet<_> = api.etcd_sockets()?.iter().map(TcpSocket::inode).collect();
    sleep(PASSES_THE_API_SERVER_WITHIN).await;
    let _ = timeout(hold::LASTS / 2, await_writes(config, false)).await;
    sleep(MARGIN).await;
    sockets::close_loopback(&ports)?;
    let noticed = async {
        while api.pid().open_files().any(|(_, inode)| old.contains(&inode)) {
            sleep(LOOK_EVERY).await;
        }
    };
    let _ = timeout(hold::LASTS / 2, noticed).await;
    drop(hold);
    Ok(())
}
