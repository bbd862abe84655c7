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

use super::netlink::{ACK, CREATE, Socket, bytes, message, nested, number, text};

/// The rule stops matching this long after it was last renewed, whatever has become of the keeper.
const EXPIRES_AFTER: Duration = Duration::from_secs(5);
const TABLE: &str = "etcd-warden";
const CHAIN: &str = "detour";
const SET: &str = "armed";

// From linux/netfilter/nf_tables.h. Attribute numbers are named where they are used.
const SUBSYSTEM: u16 = 10;
const BATCH_BEGIN: u16 = 16;
const BATCH_END: u16 = 17;
const NEW_TABLE: u16 = 0;
const DELETE_TABLE: u16 = 2;
const NEW_CHAIN: u16 = 3;
const NEW_RULE: u16 = 6;
const NEW_SET: u16 = 9;
const NEW_ELEMENTS: u16 = 12;
const DELETE_ELEMENTS: u16 = 14;
const FAMILY_V4: u8 = 2;
const FAMILY_V6: u8 = 10;
/// The kernel removes the table when its socket closes. Linux 5.12 and later.
const TABLE_OWNED: u32 = 2;
const SET_TIMEOUT: u32 = 0x10;
const TYPE_PORT: u32 = 13;
const HOOK_OUTPUT: u32 = 3;
/// Just ahead of kube-proxy's destination NAT.
const PRIORITY: i32 = -101;
const REGISTER: u32 = 1;
const NETWORK_HEADER: u32 = 1;
const TRANSPORT_HEADER: u32 = 2;
const META_PROTOCOL: u32 = 16;
const TCP: u8 = 6;
const SYN: u8 = 0x02;
const SYN_ACK: u8 = 0x12;

type Command = (u16, Vec<Vec<u8>>);

pub struct Rule {
    socket: Socket,
    family: u8,
    port: u16,
}

/// Removes what a killed keeper left on a kernel without owned tables. It has expired, and only takes up a name.
pub fn remove_leftovers() {
    for family in [FAMILY_V4, FAMILY_V6] {
        let _ = Socket::open(rustix::net::netlink::NETFILTER).map(|socket| Rule { socket, family, port: 0 });
    }
}

impl Rule {
    /// Sends new connections for `from` to the loopback port `relay`, once it is armed.
    pub fn install(from: SocketAddr, relay: u16) -> io::Result<Self> {
        let family = if from.is_ipv4() { FAMILY_V4 } else { FAMILY_V6 };
        let rule = Self { socket: Socket::open(rustix::net::netlink::NETFILTER)?, family, port: from.port() };
        rule.commit(&definition(from.ip(), relay, TABLE_OWNED))
            .or_else(|_| rule.commit(&definition(from.ip(), relay, 0)))?;
        Ok(rule)
    }

    pub fn arm(&self) -> io::Result<()> {
        let (key, timeout, elements) = (1, 4, 3);
        let expiry = bytes(timeout, &(EXPIRES_AFTER.as_millis() as u64).to_be_bytes());
        let element = nested(1, &[value(key, &self.port.to_be_bytes()), expiry]);
        self.commit(&[flush(), (NEW_ELEMENTS, vec![text(1, TABLE), text(2, SET), nested(elements, &[element])])])
    }

    /// The table stays until the rule is dropped: without it the kernel may stop translating open connections.
    pub fn disarm(&self) -> io::Result<()> {
        self.commit(&[flush()])
    }

    fn commit(&self, commands: &[Command]) -> io::Result<()> {
        self.socket.exchange(&[batch(self.family, commands), frame(BATCH_END)].concat(), commands.len()).map(drop)
    }
}

/// The kernel checks a batch that has no end, and then drops it.
pub fn rehearse() -> io::Result<()> {
    let commands = definition(Ipv4Addr::LOCALHOST.into(), 1, 0);
    Socket::open(rustix::net::netlink::NETFILTER)?.exchange(&batch(FAMILY_V4, &commands), commands.len()).map(drop)
}

fn frame(kind: u16) -> Vec<u8> {
    let [high, low] = SUBSYSTEM.to_be_bytes();
    message(kind, 0, &[0, 0, high, low])
}

fn batch(family: u8, commands: &[Command]) -> Vec<u8> {
    let mut batch = frame(BATCH_BEGIN);
    for (kind, attributes) in commands {
        let flags = if [DELETE_TABLE, DELETE_ELEMENTS].contains(kind) { ACK } else { ACK | CREATE };
        batch.extend(message(SUBSYSTEM << 8 | kind, flags, &[vec![family, 0, 0, 0], attributes.concat()].concat()));
    }
    batch
}

impl Drop for Rule {
    fn drop(&mut self) {
        let _ = self.commit(&[(DELETE_TABLE, vec![text(1, TABLE)])]);
    }
}

fn flush() -> Command {
    (DELETE_ELEMENTS, vec![text(1, TABLE), text(2, SET)])
}

fn value(kind: u16, data: &[u8]) -> Vec<u8> {
    nested(kind, &[bytes(1, data)])
}

fn definition(from: IpAddr, relay: u16, table_flags: u32) -> [Command; 4] {
    let (set_flags, key_type, key_length, set_id) = (3, 4, 5, 10);
    let (chain_name, hook, chain_type, expressions) = (3, 4, 7, 4);
    let set = [number(set_flags, SET_TIMEOUT), number(key_type, TYPE_PORT), number(key_length, 2), number(set_id, 1)];
    let hook = nested(hook, &[number(1, HOOK_OUTPUT), number(2, PRIORITY.cast_unsigned())]);
    [
        (NEW_TABLE, vec![text(1, TABLE), number(2, table_flags)]),
        (NEW_SET, vec![text(1, TABLE), text(2, SET), set.concat()]),
        (NEW_CHAIN, vec![text(1, TABLE), text(chain_name, CHAIN), hook, text(chain_type, "nat")]),
        (NEW_RULE, vec![text(1, TABLE), text(2, CHAIN), nested(expressions, &matches_and_redirect(from, relay))]),
    ]
}

fn matches_and_redirect(from: IpAddr, relay: u16) -> Vec<Vec<u8>> {
    let expression = |name: &str, attributes: &[Vec<u8>]| nested(1, &[text(1, name), nested(2, attributes)]);
    let load = |header, offset, length| {
        expression("payload", &[number(1, REGISTER), number(2, header), number(3, offset), number(4, length)])
    };
    let equals = |data: &[u8]| expression("cmp", &[number(1, REGISTER), number(2, 0), value(3, data)]);
    let (offset, address) = match from {
        IpAddr::V4(ip) => (16, ip.octets().to_vec()),
        IpAddr::V6(ip) => (24, ip.octets().to_vec()),
    };
    vec![
        load(NETWORK_HEADER, offset, address.len() as u32),
        equals(&address),
        expression("meta", &[number(1, REGISTER), number(2, META_PROTOCOL)]),
        equals(&[TCP]),
        // Where this table is the first to need connection tracking, open connections look new to it.
        load(TRANSPORT_HEADER, 13, 1),
        expression(
            "bitwise",
            &[number(1, REGISTER), number(2, REGISTER), number(3, 1), value(4, &[SYN_ACK]), value(5, &[0])],
        ),
        equals(&[SYN]),
        load(TRANSPORT_HEADER, 2, 2),
        expression("lookup", &[text(1, SET), number(2, REGISTER), number(4, 1)]),
        expression("immediate", &[number(1, REGISTER), value(2, &relay.to_be_bytes())]),
        expression("redir", &[number(1, REGISTER)]),
    ]
}
