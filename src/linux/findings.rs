//! What preflight finds on the node itself. All of it is looked at afresh, so that a verdict ends with its cause.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, TcpListener};
use std::path::Path;
use std::time::{Duration, Instant};

use futures::future::join_all;

use super::detour::sockets;
use super::process::{Pid, Tracker};
use super::v2_search::V2Search;
use crate::etcd::{EtcdClient, own_client};
use crate::node::data::Data;
use crate::settings::base::PathType;
use crate::settings::config::MemberConfig;
use crate::settings::urls::Endpoint;
use crate::step::observation::Process;
use crate::step::preflight::{Findings, minds_auth, minds_v2};
use crate::wire::journal::{Member, Peer, ProcessId};

/// etcd logs each refused login.
const ASK_FOR_AUTH_EVERY: Duration = Duration::from_secs(5);
const SEARCH_V2_EVERY: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Inspector {
    tracker: Tracker,
    auth: Option<(Instant, Option<bool>)>,
    memory: Option<Memory>,
    v2: V2Search,
}

struct Memory {
    process: ProcessId,
    peak: u64,
    /// The most that was its own whenever a new peak was seen.
    needed: u64,
}

/// A file that the kubelet or etcd would miss when starting with these settings.
pub fn missing_file(config: &MemberConfig) -> Option<String> {
    let must_exist = config.volumes.iter().filter(|volume| {
        volume.path_type.is_some_and(|kind| !matches!(kind, PathType::DirectoryOrCreate | PathType::FileOrCreate))
    });
    let files = config.file_flags().filter_map(|(flag, _)| config.host_path_of(flag));
    must_exist.map(|volume| volume.host_path.clone()).chain(files).find(|path| !Path::new(path).exists())
}

pub fn is_foreign(address: IpAddr) -> bool {
    TcpListener::bind((address, 0)).is_err_and(|error| error.kind() == ErrorKind::AddrNotAvailable)
}

/// An address that these settings listen on, and that the node does not have.
pub fn lost_address(config: &MemberConfig) -> Option<String> {
    config
        .listeners()
        .filter_map(|url| url.ip())
        .find(|address| is_foreign(*address))
        .map(|address| address.to_string())
}

impl Inspector {
    /// What was found for an earlier preflight may be long out of date.
    pub fn forget(&mut self) {
        self.v2 = V2Search::default();
    }

    /// While the member `is_disturbed`, its process and its ports say nothing of the last good manifest.
    pub async fn inspect(&mut self, config: &MemberConfig, member: &Member, is_disturbed: bool) -> Findings {
        let good = &member.good.config;
        let mut new = config.listeners().filter(|url| !is_disturbed && good.listeners().all(|old| old != *url));
        Findings {
            missing_file: missing_file(config),
            db_size: Data::of(good).db_size(),
            taken_port: new.find_map(|url| Some((url.to_string(), self.obstacle(&url, good)?.into()))),
            peak_memory: self.memory.as_ref().filter(|_| !is_disturbed).map_or(0, |memory| memory.needed),
            auth_enabled: if minds_auth(config, member) { self.has_auth_enabled(member).await } else { None },
            v2_data: minds_v2(config, member).then(|| self.v2.latest(good, SEARCH_V2_EVERY)).flatten(),
            ..Findings::default()
        }
    }

    fn process(&mut self, good: &MemberConfig) -> Option<Pid> {
        self.tracker.find(&good.host_path_of("data-dir")?, "").map(|process| Pid(process.id.pid))
    }

    /// The port itself is never bound, since the member may be about to need it.
    fn obstacle(&mut self, url: &Endpoint, good: &MemberConfig) -> Option<&'static str> {
        let address: IpAddr = url.ip().or(url.is_loopback().then_some(Ipv4Addr::LOCALHOST.into()))?;
        if is_foreign(address) {
            return Some("the node has no such address");
        }
        let rivals = || sockets::list().unwrap_or_default().into_iter().filter(|it| it.holds(address, url.port));
        let mut others: Vec<_> = rivals().map(|socket| socket.inode()).collect();
        for (_, own) in self.process(good).into_iter().flat_map(Pid::open_files) {
            others.retain(|inode| *inode != own);
        }
        // The member may have exited between the two looks.
        rivals().any(|socket| others.contains(&socket.inode())).then_some("another process listens there")
    }

    /// At every turn, since the peak includes the mapped database, which the kernel takes back before it kills for
    /// memory, and which a defragmentation unmaps.
    pub fn follow_memory(&mut self, process: Option<&Process>) {
        let known = self.memory.take();
        self.memory = process.and_then(|process| {
            let (peak, mapped) = Pid(process.id.pid).memory()?;
            let known = known.filter(|known| known.process == process.id);
            let news =
                if known.as_ref().is_some_and(|known| known.peak == peak) { 0 } else { peak.saturating_sub(mapped) };
            Some(Memory { process: process.id.clone(), peak, needed: news.max(known.map_or(0, |known| known.needed)) })
        });
    }

    async fn has_auth_enabled(&mut self, member: &Member) -> Option<bool> {
        if let Some((_, answer)) = self.auth.filter(|(at, _)| at.elapsed() < ASK_FOR_AUTH_EVERY) {
            return answer;
        }
        let own = own_client(&member.good.config)?;
        let mut answer = own.has_auth_enabled().await;
        if answer.is_none() {
            let peers =
                member.other_voters().filter_map(Peer::endpoint).map(|endpoint| EtcdClient { endpoint, ..own.clone() });
            answer = join_all(peers.map(async |etcd| etcd.has_auth_enabled().await)).await.into_iter().flatten().max();
        }
        self.auth = Some((Instant::now(), answer));
        answer
    }
}
