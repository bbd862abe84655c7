//! Sends etcd to members that have moved, while its member list still has their old addresses:
//!
//! ```text
//! table ip etcd-warden-move {
//!     chain move { type nat hook output priority -101; ip daddr OLD tcp dport 2380 dnat to NEW }
//! }
//! ```

use std::io;
use std::net::{IpAddr, SocketAddr};

use netlink_packet_core::DefaultNla;
use netlink_packet_netfilter::NetfilterProtoFamily as Family;
use netlink_packet_netfilter::nftables::Register::Reg1;
use netlink_packet_netfilter::nftables::{NfTablesMessage as Command, *};

use super::netlink::Socket;
use super::nftables::{chain, commit, immediate, octets, rule, tcp, to_address, to_port};

const TABLE: &str = "etcd-warden-move";
const CHAIN: &str = "move";

// The crate has no names for these.
const NAT_KIND: u16 = 1;
const NAT_FAMILY: u16 = 2;
const NAT_ADDRESS_IN: u16 = 3;
const DESTINATION_NAT: u32 = 1;

/// Replaces the routes. They outlast the keeper, whose next run sets them again.
pub fn set(routes: &[(SocketAddr, IpAddr)]) -> io::Result<()> {
    let table = || TableMessage { attributes: vec![TableAttribute::Name(TABLE.into())] };
    for (family, is_ipv4) in [(Family::IPv4, true), (Family::IPv6, false)] {
        let send = |commands: Vec<Command>| commit(&Socket::open(rustix::net::netlink::NETFILTER)?, family, commands);
        // There is seldom one to delete.
        let _ = send(vec![Command::DeleteTable(table())]);
        let rules: Vec<_> =
            routes.iter().filter(|(from, _)| from.is_ipv4() == is_ipv4).map(|it| translation(family, *it)).collect();
        if !rules.is_empty() {
            send(
                [Command::NewTable(table()), chain(TABLE, CHAIN, "nat", InetHookNumber::LocalOut)]
                    .into_iter()
                    .chain(rules)
                    .collect(),
            )?;
        }
    }
    Ok(())
}

fn translation(family: Family, (from, to): (SocketAddr, IpAddr)) -> Command {
    let fields = [(NAT_KIND, DESTINATION_NAT), (NAT_FAMILY, u8::from(family).into()), (NAT_ADDRESS_IN, Reg1.into())];
    let attributes = fields.map(|(field, value)| DefaultNla::new(field, value.to_be_bytes().into())).into();
    let translate = vec![immediate(octets(to)), Expressions::Other { expression_type: "nat".into(), attributes }];
    rule(TABLE, CHAIN, [to_address(from.ip()), tcp(), to_port(from.port()), translate])
}
