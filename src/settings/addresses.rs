//! Keeps one member from being given the address of another.

use std::collections::BTreeSet;

use super::Invalid;
use super::base::Base;
use super::config::MemberConfig;
use super::listeners::LISTENING;
use super::spec::{NodeSpec, Spec};
use super::urls::Endpoint;
use crate::ids::NodeName;

const ADVERTISED: &str = "advertise-client-urls";

fn routable_hosts(urls: &str) -> impl Iterator<Item = String> {
    Endpoint::list(urls).into_iter().filter(Endpoint::is_routable).map(|url| url.host)
}

/// The spec moves no member, so another address than the adopted one would only be passed over.
pub fn check_own(entry: &NodeSpec, adopted: &Base) -> Result<(), Invalid> {
    let lists = [&adopted.peer_urls, &adopted.listen_peer_urls, &adopted.client_urls, &adopted.listen_client_urls];
    let urls = lists.into_iter().flatten().flat_map(|url| Endpoint::list(url));
    let hosts: Vec<_> = urls.map(|url| url.host.to_lowercase()).collect();
    let Some((_, own)) = entry.address.as_ref().filter(|it| !hosts.contains(it)).zip(hosts.first()) else {
        return Ok(());
    };
    let message = format!(
        "the member is at {own}, and this does not move it; write that, or leave it out. If it was moved by hand, run `etcd-warden repair --adopt` on its node"
    );
    Err(Invalid::new(format!("spec.nodes[{}].address", entry.name), message))
}

/// `spec.args` is for every member, so it may name only addresses that this one is known to have.
pub fn check_shared(spec: &Spec, entry: &NodeSpec, base: &Base) -> Result<(), Invalid> {
    let lists = [&base.peer_urls, &base.listen_peer_urls, &base.client_urls, &base.listen_client_urls];
    let other_listeners = LISTENING.iter().filter_map(|flag| Some(base.args.get(*flag)?.0.clone()));
    let known = lists.into_iter().flatten().cloned().chain(other_listeners).collect::<Vec<_>>().join(",");
    let own: BTreeSet<_> = routable_hosts(&known).chain(entry.address.clone()).collect();
    for flag in LISTENING.into_iter().chain([ADVERTISED]) {
        let is_replaced = entry.args.contains_key(flag) || entry.remove_args.iter().any(|name| name == flag);
        let Some(urls) = spec.args.get(flag).filter(|_| !is_replaced) else { continue };
        let hides_member = flag == ADVERTISED
            && routable_hosts(&urls.0).next().is_none()
            && routable_hosts(&base.client_urls.join(",")).next().is_some();
        let cause = match routable_hosts(&urls.0).find(|host| !own.contains(host)) {
            Some(host) => format!("{host} is not an address of this member"),
            None if hides_member => "no other node could reach this member there".into(),
            None => continue,
        };
        let message = format!("{cause}; give each node its own, in spec.nodes[].args");
        return Err(Invalid::new(format!("spec.args.{flag}"), message));
    }
    Ok(())
}

/// A node's own entry may name any address, but for one at which only another member is known to its peers.
pub fn check_among<'a>(
    spec: &Spec,
    members: impl Iterator<Item = (&'a NodeName, &'a MemberConfig)>,
) -> Result<(), Invalid> {
    let members: Vec<(_, BTreeSet<_>)> =
        members.map(|(node, config)| (node, routable_hosts(config.identity().peer_urls).collect())).collect();
    for (node, own) in &members {
        for flag in LISTENING.into_iter().chain([ADVERTISED]) {
            let Some(urls) = spec.node(node).and_then(|entry| entry.args.get(flag)) else { continue };
            for host in routable_hosts(&urls.0).filter(|host| !own.contains(host)) {
                if let Some((other, _)) = members.iter().find(|(_, hosts)| hosts.contains(&host)) {
                    let message = format!("{host} is the address of {other}; write that of {node}");
                    return Err(Invalid::new(format!("spec.nodes[{node}].args.{flag}"), message));
                }
            }
        }
    }
    Ok(())
}
