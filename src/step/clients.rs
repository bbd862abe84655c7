//! What clients need of a member, beyond its health: the part of the gate that a revision can break on its own.

use std::collections::BTreeSet;

use super::Turn;
use super::reason::Reason;
use crate::settings::config::{KUBERNETES_REQUEST_BYTES, MemberConfig};
use crate::settings::urls::Endpoint;
use crate::wire::journal::{Manifest, Member, Step};
use crate::wire::messages::News;

/// For the key and etcd's own header.
const REQUEST_OVERHEAD: u64 = 1024;

/// A manifest that the member has lived with has nothing to prove, and must stay a way out.
pub fn are_checked(member: &Member, step: &Step) -> bool {
    step.goes_forward() && step.goal().is_some_and(|goal| !member.has_run(goal))
}

/// As large as Kubernetes allows, unless the member was found with a smaller limit.
pub fn large_write_bytes(member: &Member) -> u64 {
    KUBERNETES_REQUEST_BYTES.min(member.original.config.max_request_bytes()).saturating_sub(REQUEST_OVERHEAD)
}

/// Of the API server's `--etcd-servers`, those that mean this member. With none known, its loopback listeners.
pub fn dialled_by_api_server(servers: Option<Vec<Endpoint>>, good: &MemberConfig) -> Vec<Endpoint> {
    let (advertised, listeners) = (good.endpoints("advertise-client-urls"), good.endpoints("listen-client-urls"));
    let is_own = |url: &Endpoint| url.is_loopback() || advertised.contains(url) || listeners.contains(url);
    let loopback = || listeners.iter().cloned().map(Endpoint::dialable).filter(Endpoint::is_loopback).collect();
    servers.map_or_else(loopback, |servers| servers.into_iter().filter(is_own).collect())
}

/// Whether the two may differ in the clients that they let in.
pub fn admit_differently(old: &MemberConfig, new: &MemberConfig) -> bool {
    let tls = |config: &MemberConfig| -> BTreeSet<_> {
        let is_tls = |flag: &str| ["-file", "cert", "tls", "cipher"].iter().any(|word| flag.contains(word));
        config.flags.clone().into_iter().filter(|(flag, _)| is_tls(flag) && !flag.starts_with("peer-")).collect()
    };
    tls(old) != tls(new) || old.volumes != new.volumes
}

pub(super) fn check(turn: &Turn<'_>, goal: &Manifest) -> Result<(), Reason> {
    if !are_checked(turn.member, turn.step) {
        return Ok(());
    }
    let clients = turn.seen.clients.as_ref().ok_or(Reason::TryingClients)?;
    let good = &turn.member.good.config;
    let is_excused = |url: &&String| match &turn.step.before.unreached {
        Some(before) => before.contains(*url),
        // Of a member that was down, only its settings tell which URLs had led nowhere already.
        None => url.parse().is_ok_and(|url| !good.listens_at(&url) && !is_new(&url, good, &goal.config)),
    };
    if let Some(url) = clients.unreached.iter().find(|url| !is_excused(url)) {
        return Err(Reason::Unreached(url.clone()));
    }
    check_peers(turn, goal)?;
    match &clients.large_write {
        None => Err(Reason::TryingClients),
        Some(result) => result.clone().map_err(Reason::LargeWrite),
    }
}

fn is_new(url: &Endpoint, old: &MemberConfig, new: &MemberConfig) -> bool {
    new.endpoints("advertise-client-urls").contains(url) && !old.endpoints("advertise-client-urls").contains(url)
}

/// Only the other nodes can tell what a firewall lets through.
fn check_peers(turn: &Turn<'_>, goal: &Manifest) -> Result<(), Reason> {
    let routable =
        |config: &MemberConfig| config.endpoints("advertise-client-urls").into_iter().find(Endpoint::is_routable);
    let (old, new) = (routable(&turn.member.good.config), routable(&goal.config));
    let is_reached = |id| {
        let at = |news: &News| turn.member.id().and_then(|own| news.reaches.get(own)).cloned();
        new.as_ref()
            .is_some_and(|url| turn.seen.survey.news.get(id).is_none_or(|news| at(news) == Some(url.to_string())))
    };
    let mut peers = turn.member.other_voters().filter(|peer| old != new && turn.seen.survey.peer_serves(&peer.id));
    match peers.find(|peer| !is_reached(&peer.id)) {
        Some(peer) => {
            Err(Reason::UnreachedBy(peer.label(), goal.config.flag("advertise-client-urls").unwrap_or_default().into()))
        }
        None => Ok(()),
    }
}
