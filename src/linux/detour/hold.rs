//! Holds requests back for a moment. The kernel drops their packets, and TCP sends them again, so they are only late:
//!
//! ```text
//! table inet etcd-warden-hold {
//!     set armed { type inet_service; flags timeout; elements = { 41230 timeout 560ms, ... } }
//!     chain hold { type filter hook output priority -101; tcp dport 2379 tcp flags psh tcp sport @armed drop }
//! }
//! ```

use std::io;
use std::time::Duration;

use netlink_packet_netfilter::NetfilterProtoFamily as Family;
use netlink_packet_netfilter::nftables::*;

use super::nftables::{Definition, Port, Table, armed, chain, rule, tcp, to_port, with_flags};
use super::sockets::TcpSocket;

/// TCP sends again after 0.2 s, 0.6 s and 1.4 s. So with this limit no request is late by more than 0.6 s.
pub const LASTS: Duration = Duration::from_millis(560);
/// Each kind has its own, since a peer may ask for a hold while this keeper has one in place.
pub const OUT_TABLE: &str = "etcd-warden-hold";
pub const IN_TABLE: &str = "etcd-warden-hold-in";
const CHAIN: &str = "hold";

// The crate has no names for these.
/// The last packet of each write has this flag. Acknowledgements lack it, so the answers to earlier requests flow.
const PUSH: u8 = 0x08;
const DROP: u32 = 0;

/// It ends when it is dropped, and in the kernel after `LASTS`.
pub struct Hold(#[expect(dead_code, reason = "it is kept for its end")] Table);

impl Hold {
    /// Of what this node sends through these sockets.
    pub fn sent_by(sockets: &[TcpSocket]) -> io::Result<Self> {
        let mut servers: Vec<_> = sockets.iter().map(TcpSocket::remote_port).collect();
        servers.sort_unstable();
        servers.dedup();
        let matches = servers.into_iter().map(|port| [to_port(port), armed(Port::Source)].concat());
        let ports: Vec<_> = sockets.iter().map(TcpSocket::local_port).collect();
        Self::new(OUT_TABLE, InetHookNumber::LocalOut, matches, &ports)
    }

    /// Of what comes to a port of this node.
    pub fn sent_to(port: u16) -> io::Result<Self> {
        Self::new(IN_TABLE, InetHookNumber::LocalIn, [armed(Port::Destination)].into_iter(), &[port])
    }

    fn new(
        table: &'static str,
        hook: InetHookNumber,
        matches: impl Iterator<Item = Vec<Expressions>>,
        ports: &[u16],
    ) -> io::Result<Self> {
        let verdict = DataAttribute::Verdict(vec![VerdictAttribute::Code(Verdict::Other(DROP))]);
        let drop =
            Expressions::Immediate(vec![Immediate::DestinationRegister(Register::Verdict), Immediate::Data(verdict)]);
        let rules =
            matches.map(|matched| rule(table, CHAIN, [tcp(), matched, with_flags(PUSH, PUSH), vec![drop.clone()]]));
        let chain = chain(table, CHAIN, "filter", hook);
        let table = Definition { family: Family::Inet, table, chain, rules: rules.collect() }.install()?;
        table.arm(ports, LASTS)?;
        Ok(Self(table))
    }
}
