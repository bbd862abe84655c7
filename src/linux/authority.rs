//! etcd's CA on a real node: the files, what the processes have loaded, and who is connected.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::api_server;
use super::detour::sockets;
use super::process::{self, Pid};
use super::trust::{OldCa, old_cas};
use crate::api::time_of;
use crate::api::trust::{Stale, Trust};
use crate::node::STATE_DIR;
use crate::pki::authority::NodePki;
use crate::pki::new_ca::Staging;
use crate::settings::config::MemberConfig;
use crate::settings::relocation::addresses_in;
use crate::wire::journal::Member;

/// Files that someone else has changed are noticed within this.
const EVERY: Duration = Duration::from_secs(15);
const URGENTLY: Duration = Duration::from_millis(500);

pub fn pki_of(config: &MemberConfig) -> Result<NodePki> {
    NodePki::of(config, api_server::etcd_files(), Path::new(STATE_DIR)).context("the member has no trusted-ca-file")
}

#[derive(Default)]
pub struct Lookout(Option<Look>);

struct Look {
    time: Instant,
    trust: Option<Trust>,
    old: Vec<OldCa>,
    staged: Vec<String>,
}

impl Lookout {
    pub fn forget(&mut self) {
        self.0 = None;
    }

    pub fn trust(&mut self, member: &Member, is_urgent: bool) -> Option<Trust> {
        // A command stages a user's CA, and then waits for the report.
        let staged = Staging::of(Path::new(STATE_DIR)).keys();
        self.0.take_if(|Look { time, old, staged: was_staged, .. }| {
            let has_exited = old.iter().any(|old| old.pid.started().is_none());
            has_exited || *was_staged != staged || time.elapsed() >= if is_urgent { URGENTLY } else { EVERY }
        });
        let look = || {
            let pki = pki_of(&member.good.config).ok();
            pki.iter().filter_map(|pki| pki.tidy().err()).for_each(|error| tracing::warn!("{error:#}"));
            let old = old_cas(&member.good.config, true);
            Look { time: Instant::now(), trust: pki.and_then(|pki| describe(&pki, member, &old)), old, staged }
        };
        self.0.get_or_insert_with(look).trust.clone()
    }
}

pub fn describe(pki: &NodePki, member: &Member, old: &[OldCa]) -> Option<Trust> {
    let stale =
        |is_etcd| old.iter().find(|old| old.is_etcd == is_etcd).map(|old| Stale { not_after: old.end.map(time_of) });
    let mut trust = Trust { stale_etcd: stale(true), stale_api_server: stale(false), ..pki.describe()? };
    if trust.replaced().next().is_some() {
        let files = pki.left_behind(&trust).into_iter().map(|file| format!("{} is from the old CA", file.display()));
        trust.clients = files.chain(strangers(member).into_iter().map(|who| format!("{who} is connected"))).collect();
    }
    Some(trust)
}

/// The member's clients, but for those whose certificates we issue. etcd does not say which one a client has shown.
fn strangers(member: &Member) -> BTreeSet<String> {
    let ports_of = |flag| member.good.config.endpoints(flag).iter().map(|url| url.port).collect::<Vec<_>>();
    let (ports, peer_ports) = (ports_of("listen-client-urls"), ports_of("listen-peer-urls"));
    let members: Vec<_> =
        member.roster.iter().flat_map(|it| addresses_in(&[&it.peer_urls[..], &it.client_urls].concat())).collect();
    let all: Vec<_> = sockets::list().unwrap_or_default().into_iter().filter(|it| it.is_established()).collect();
    // A node with several addresses may dial from one that no URL names. Its programs are named on that node.
    let peers = all.iter().filter(|it| peer_ports.contains(&it.local_port())).map(|it| it.remote_ip());
    let nodes: BTreeSet<_> = peers.chain(all.iter().map(|it| it.local_ip())).chain(members).collect();
    let remote = all.iter().filter(|it| ports.contains(&it.local_port())).map(|it| it.remote_ip());
    let remote = remote.filter(|address| !nodes.contains(address)).map(|address| format!("a client at {address}"));
    let dialled: Vec<_> = all.iter().filter(|it| ports.contains(&it.remote_port())).map(|it| it.inode()).collect();
    let others = process::matching(|name| !(name.starts_with("etcd") || name.starts_with("kube-apiserver")));
    let is_client = |pid: &Pid| pid.open_files().any(|(_, inode)| dialled.contains(&inode));
    let local =
        others.into_iter().filter(is_client).filter_map(|pid| Some(format!("the program {}", pid.command().first()?)));
    remote.chain(local).collect()
}
