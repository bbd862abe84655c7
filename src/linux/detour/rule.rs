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

use netlink_packet_core::{DefaultNla, NLM_F_ACK, NLM_F_CREATE};
use netlink_packet_netfilter::nftables::DataAttribute::Value;
use netlink_packet_netfilter::nftables::Register::Reg1;
use netlink_packet_netfilter::nftables::{NfTablesMessage as Command, *};
use netlink_packet_netfilter::none::ControlMessage;
use netlink_packet_netfilter::{NetfilterHeader, NetfilterMessage, NetfilterProtoFamily as Family, NetfilterSubsystem};

use super::netlink::{Socket, encode};

/// The rule stops matching this long after it was last renewed, whatever has become of the keeper.
const EXPIRES_AFTER: Duration = Duration::from_secs(5);
const TABLE: &str = "etcd-warden";
const CHAIN: &str = "detour";
const SET: &str = "armed";

/// Just ahead of kube-proxy's destination NAT.
const PRIORITY: i32 = -101;

// The crate has no names for these.
const TYPE_PORT: u32 = 13;
const NETWORK_HEADER: u32 = 1;
pub(super) const TRANSPORT_HEADER: u32 = 2;
const REDIRECT_TO_PORT_IN: u16 = 1;
const TCP: u8 = 6;
const SYN: u8 = 0x02;
const SYN_ACK: u8 = 0x12;

pub struct Rule {
    socket: Socket,
    family: Family,
    port: u16,
}

/// Removes what a killed keeper left on a kernel without owned tables. It has expired, and only takes up a name.
pub fn remove_leftovers() {
    for family in [Family::IPv4, Family::IPv6] {
        let _ = Socket::open(rustix::net::netlink::NETFILTER).map(|socket| Rule { socket, family, port: 0 });
    }
}

impl Rule {
    /// Sends new connections for `from` to the loopback port `relay`, once it is armed.
    pub fn install(from: SocketAddr, relay: u16) -> io::Result<Self> {
        let family = if from.is_ipv4() { Family::IPv4 } else { Family::IPv6 };
        let rule = Self { socket: Socket::open(rustix::net::netlink::NETFILTER)?, family, port: from.port() };
        // From Linux 5.12, the kernel removes an owned table when its socket closes.
        rule.commit(definition(from.ip(), relay, TableFlags::Owner))
            .or_else(|_| rule.commit(definition(from.ip(), relay, TableFlags::empty())))?;
        Ok(rule)
    }

    pub fn arm(&self) -> io::Result<()> {
        let key = SetElementAttribute::Key(Value(self.port.to_be_bytes().into()));
        let element = ListAttribute::Element(vec![key, SetElementAttribute::Timeout(EXPIRES_AFTER.as_millis() as u64)]);
        let mut armed = whole_set();
        armed.attributes.push(SetElementList::Elements(vec![element]));
        self.commit([Command::DeleteSetElement(whole_set()), Command::NewSetElement(armed)])
    }

    /// The table stays until the rule is dropped: without it the kernel may stop translating open connections.
    pub fn disarm(&self) -> io::Result<()> {
        self.commit([Command::DeleteSetElement(whole_set())])
    }

    fn commit<const N: usize>(&self, commands: [Command; N]) -> io::Result<()> {
        commit(&self.socket, self.family, commands.into())
    }
}

pub(super) fn commit(socket: &Socket, family: Family, commands: Vec<Command>) -> io::Result<()> {
    let (answers, request) = (commands.len(), [batch(family, commands), frame(ControlMessage::BatchEnd)].concat());
    socket.exchange::<NetfilterMessage>(&request, answers).map(drop)
}

/// The kernel checks a batch that has no end, and then drops it.
pub fn rehearse() -> io::Result<()> {
    let commands = definition(Ipv4Addr::LOCALHOST.into(), 1, TableFlags::empty());
    let (answers, request) = (commands.len(), batch(Family::IPv4, commands));
    Socket::open(rustix::net::netlink::NETFILTER)?.exchange::<NetfilterMessage>(&request, answers).map(drop)
}

fn frame(kind: ControlMessage) -> Vec<u8> {
    let header = NetfilterHeader::new(Family::Unspec, 0, u8::from(NetfilterSubsystem::NfTables).into());
    encode(NetfilterMessage::new(header, kind), 0)
}

fn batch(family: Family, commands: impl IntoIterator<Item = Command>) -> Vec<u8> {
    let mut batch = frame(ControlMessage::BatchBegin);
    for command in commands {
        let is_deletion = matches!(command, Command::DeleteTable(_) | Command::DeleteSetElement(_));
        let flags = if is_deletion { NLM_F_ACK } else { NLM_F_ACK | NLM_F_CREATE };
        batch.extend(encode(NetfilterMessage::new(NetfilterHeader::new(family, 0, 0), command), flags));
    }
    batch
}

impl Drop for Rule {
    fn drop(&mut self) {
        let table = TableMessage { attributes: vec![TableAttribute::Name(TABLE.into())] };
        let _ = self.commit([Command::DeleteTable(table)]);
    }
}

fn whole_set() -> SetElementMessage {
    SetElementMessage { attributes: vec![SetElementList::Table(TABLE.into()), SetElementList::Set(SET.into())] }
}

fn definition(from: IpAddr, relay: u16, flags: TableFlags) -> [Command; 4] {
    use {RuleAttribute as R, SetAttribute as S, TableAttribute as T};
    let (table, timed) = (|| TABLE.to_owned(), S::Flags(SetFlags::Timeout));
    let set = vec![S::Table(table()), S::Name(SET.into()), timed, S::KeyType(TYPE_PORT), S::KeyLen(2), S::Id(1)];

    let rule = R::Expressions(matches_and_redirect(from, relay).into_iter().map(Into::into).collect());
    [
        Command::NewTable(TableMessage { attributes: vec![T::Name(table()), T::Flags(flags)] }),
        Command::NewSet(SetMessage { attributes: set }),
        output_chain(TABLE, CHAIN),
        Command::NewRule(RuleMessage { attributes: vec![R::Table(table()), R::Chain(CHAIN.into()), rule] }),
    ]
}

pub(super) fn output_chain(table: &str, name: &str) -> Command {
    use ChainAttribute as C;
    let hook = vec![Hook::Number(InetHookNumber::LocalOut.into()), Hook::Priority(PRIORITY.cast_unsigned())];
    let attributes = vec![C::Table(table.into()), C::Name(name.into()), C::Hook(hook), C::Type("nat".into())];
    Command::NewChain(ChainMessage { attributes })
}

pub(super) fn load(base: u32, at: u32, len: u32) -> Expressions {
    use Payload as P;
    Expressions::Payload(vec![P::DestinationRegister(Reg1), P::Base(base), P::Offset(at), P::Len(len)])
}

pub(super) fn equals(data: Vec<u8>) -> Expressions {
    Expressions::Cmp(vec![Cmp::SourceRegister(Reg1), Cmp::Op(Operator::Equal), Cmp::Data(Value(data))])
}

pub(super) fn immediate(data: Vec<u8>) -> Expressions {
    Expressions::Immediate(vec![Immediate::DestinationRegister(Reg1), Immediate::Data(Value(data))])
}

pub(super) fn octets(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(ip) => ip.octets().into(),
        IpAddr::V6(ip) => ip.octets().into(),
    }
}

pub(super) fn tcp_to(address: IpAddr) -> [Expressions; 4] {
    [
        load(NETWORK_HEADER, if address.is_ipv4() { 16 } else { 24 }, octets(address).len() as u32),
        equals(octets(address)),
        Expressions::Meta(vec![Meta::DestinationRegister(Reg1), Meta::Key(MetaKey::L4Proto)]),
        equals(vec![TCP]),
    ]
}

fn matches_and_redirect(from: IpAddr, relay: u16) -> Vec<Expressions> {
    use {Bitwise as B, Expressions as E};
    let (mask, xor) = (B::Mask(Value(vec![SYN_ACK])), B::Xor(Value(vec![0])));
    let port = DefaultNla::new(REDIRECT_TO_PORT_IN, u32::from(Reg1).to_be_bytes().into());
    let rest = [
        // Where this table is the first to need connection tracking, open connections look new to it.
        load(TRANSPORT_HEADER, 13, 1),
        E::Bitwise(vec![B::SourceRegister(Reg1), B::DestinationRegister(Reg1), B::Length(1), mask, xor]),
        equals(vec![SYN]),
        load(TRANSPORT_HEADER, 2, 2),
        E::Lookup(vec![Lookup::Set(SET.into()), Lookup::SourceRegister(Reg1), Lookup::SetId(1)]),
        immediate(relay.to_be_bytes().into()),
        E::Other { expression_type: "redir".into(), attributes: vec![port] },
    ];
    tcp_to(from).into_iter().chain(rest).collect()
}
