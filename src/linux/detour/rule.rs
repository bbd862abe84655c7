//! The detour's rule, in a table of its own. As `nft list table ip etcd-warden` shows it:
//!
//! ```text
//! set armed { type inet_service; flags timeout; elements = { 2379 timeout 5s } }
//! chain detour {
//!     type nat hook output priority -101
//!     ip daddr 127.0.0.1 tcp flags syn / syn,ack tcp dport @armed redirect to :RELAY
//! }
//! ```

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use netlink_packet_core::DefaultNla;
use netlink_packet_netfilter::NetfilterProtoFamily as Family;
use netlink_packet_netfilter::nftables::Register::Reg1;
use netlink_packet_netfilter::nftables::{Expressions, InetHookNumber};

use super::nftables::{Definition, Port, Table, armed, chain, immediate, rule, tcp, to_address, with_flags};

/// The rule stops matching this long after it was last renewed, whatever has become of the keeper.
const EXPIRES_AFTER: Duration = Duration::from_secs(5);
pub const TABLE: &str = "etcd-warden";
const CHAIN: &str = "detour";

// The crate has no names for these.
const REDIRECT_TO_PORT_IN: u16 = 1;
const SYN: u8 = 0x02;
const SYN_ACK: u8 = 0x12;

pub struct Rule {
    table: Table,
    port: u16,
}

impl Rule {
    /// Sends new connections for `from` to the loopback port `relay`, once it is armed.
    pub fn install(from: SocketAddr, relay: u16) -> io::Result<Self> {
        Ok(Self { table: definition(from.ip(), relay).install()?, port: from.port() })
    }

    pub fn arm(&self) -> io::Result<()> {
        self.table.arm(&[self.port], EXPIRES_AFTER)
    }

    /// The table stays until the rule is dropped: without it the kernel may stop translating open connections.
    pub fn disarm(&self) -> io::Result<()> {
        self.table.disarm()
    }
}

pub fn rehearse() -> io::Result<()> {
    definition(Ipv4Addr::LOCALHOST.into(), 1).rehearse()
}

fn definition(from: IpAddr, relay: u16) -> Definition {
    let port = DefaultNla::new(REDIRECT_TO_PORT_IN, u32::from(Reg1).to_be_bytes().into());
    let redirect = Expressions::Other { expression_type: "redir".into(), attributes: vec![port] };
    let parts = [
        to_address(from),
        tcp(),
        // Where this table is the first to need connection tracking, open connections look new to it.
        with_flags(SYN, SYN_ACK),
        armed(Port::Destination),
        vec![immediate(relay.to_be_bytes().into()), redirect],
    ];
    Definition {
        family: if from.is_ipv4() { Family::IPv4 } else { Family::IPv6 },
        table: TABLE,
        chain: chain(TABLE, CHAIN, "nat", InetHookNumber::LocalOut),
        rules: vec![rule(TABLE, CHAIN, parts)],
    }
}
