//! Tables of our own in the kernel's nftables, and the parts of their rules.

use std::io;
use std::net::IpAddr;
use std::time::Duration;

use netlink_packet_core::{NLM_F_ACK, NLM_F_CREATE};
use netlink_packet_netfilter::nftables::DataAttribute::Value;
use netlink_packet_netfilter::nftables::Register::Reg1;
use netlink_packet_netfilter::nftables::{NfTablesMessage as Command, *};
use netlink_packet_netfilter::none::ControlMessage;
use netlink_packet_netfilter::{NetfilterHeader, NetfilterMessage, NetfilterProtoFamily as Family, NetfilterSubsystem};

use super::netlink::{Socket, encode};

const SET: &str = "armed";
/// Just ahead of kube-proxy's destination NAT.
const PRIORITY: i32 = -101;
/// A message's attributes must fit in 64 KiB.
const PORTS_A_MESSAGE: usize = 1_000;

// The crate has no names for these.
const TYPE_PORT: u32 = 13;
const NETWORK_HEADER: u32 = 1;
const TRANSPORT_HEADER: u32 = 2;
const TCP: u8 = 6;

/// Its offset in a TCP header.
#[derive(Clone, Copy)]
pub enum Port {
    Source = 0,
    Destination = 2,
}

/// A table with one chain, whose rules apply only to the ports that are armed.
pub struct Definition {
    pub family: Family,
    pub table: &'static str,
    pub chain: Command,
    pub rules: Vec<Command>,
}

/// Each armed port expires in the kernel, whatever has become of the keeper. Dropping the table removes it.
pub struct Table {
    socket: Socket,
    family: Family,
    name: &'static str,
}

impl Definition {
    fn commands(&self, flags: TableFlags) -> Vec<Command> {
        use {SetAttribute as S, TableAttribute as T};
        let (table, timed) = (|| self.table.to_owned(), S::Flags(SetFlags::Timeout));
        let set = vec![S::Table(table()), S::Name(SET.into()), timed, S::KeyType(TYPE_PORT), S::KeyLen(2), S::Id(1)];
        let first = [
            Command::NewTable(TableMessage { attributes: vec![T::Name(table()), T::Flags(flags)] }),
            Command::NewSet(SetMessage { attributes: set }),
            self.chain.clone(),
        ];
        first.into_iter().chain(self.rules.clone()).collect()
    }

    pub fn install(&self) -> io::Result<Table> {
        let table = Table::named(self.family, self.table)?;
        // From Linux 5.12, the kernel removes an owned table when its socket closes.
        table.commit(self.commands(TableFlags::Owner)).or_else(|_| table.commit(self.commands(TableFlags::empty())))?;
        Ok(table)
    }

    /// The kernel checks a batch that has no end, and then drops it.
    pub fn rehearse(&self) -> io::Result<()> {
        let commands = self.commands(TableFlags::empty());
        let (answers, request) = (commands.len(), batch(self.family, commands));
        Socket::open(rustix::net::netlink::NETFILTER)?.exchange::<NetfilterMessage>(&request, answers).map(drop)
    }
}

impl Table {
    fn named(family: Family, name: &'static str) -> io::Result<Self> {
        Ok(Self { socket: Socket::open(rustix::net::netlink::NETFILTER)?, family, name })
    }

    /// If there is one.
    pub fn remove(family: Family, name: &'static str) {
        drop(Self::named(family, name));
    }

    /// These ports and no others.
    pub fn arm(&self, ports: &[u16], lasts: Duration) -> io::Result<()> {
        let set = || SetElementMessage {
            attributes: vec![SetElementList::Table(self.name.into()), SetElementList::Set(SET.into())],
        };
        let element = |port: &u16| {
            let key = SetElementAttribute::Key(Value(port.to_be_bytes().into()));
            ListAttribute::Element(vec![key, SetElementAttribute::Timeout(lasts.as_millis() as u64)])
        };
        let added = ports.chunks(PORTS_A_MESSAGE).map(|ports| {
            let mut armed = set();
            armed.attributes.push(SetElementList::Elements(ports.iter().map(element).collect()));
            Command::NewSetElement(armed)
        });
        self.commit([Command::DeleteSetElement(set())].into_iter().chain(added).collect())
    }

    pub fn disarm(&self) -> io::Result<()> {
        self.arm(&[], Duration::ZERO)
    }

    fn commit(&self, commands: Vec<Command>) -> io::Result<()> {
        commit(&self.socket, self.family, commands)
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        let table = TableMessage { attributes: vec![TableAttribute::Name(self.name.into())] };
        let _ = self.commit(vec![Command::DeleteTable(table)]);
    }
}

pub fn commit(socket: &Socket, family: Family, commands: Vec<Command>) -> io::Result<()> {
    let (answers, request) = (commands.len(), [batch(family, commands), frame(ControlMessage::BatchEnd)].concat());
    socket.exchange::<NetfilterMessage>(&request, answers).map(drop)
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

/// `kind` is `nat` or `filter`.
pub fn chain(table: &str, name: &str, kind: &str, hook: InetHookNumber) -> Command {
    use ChainAttribute as C;
    let hook = vec![Hook::Number(hook.into()), Hook::Priority(PRIORITY.cast_unsigned())];
    let attributes = vec![C::Table(table.into()), C::Name(name.into()), C::Hook(hook), C::Type(kind.into())];
    Command::NewChain(ChainMessage { attributes })
}

pub fn rule(table: &str, chain: &str, parts: impl IntoIterator<Item = Vec<Expressions>>) -> Command {
    use RuleAttribute as R;
    let expressions = R::Expressions(parts.into_iter().flatten().map(Into::into).collect());
    Command::NewRule(RuleMessage { attributes: vec![R::Table(table.into()), R::Chain(chain.into()), expressions] })
}

fn load(base: u32, at: u32, len: u32) -> Expressions {
    use Payload as P;
    Expressions::Payload(vec![P::DestinationRegister(Reg1), P::Base(base), P::Offset(at), P::Len(len)])
}

fn equals(data: Vec<u8>) -> Expressions {
    Expressions::Cmp(vec![Cmp::SourceRegister(Reg1), Cmp::Op(Operator::Equal), Cmp::Data(Value(data))])
}

pub fn immediate(data: Vec<u8>) -> Expressions {
    Expressions::Immediate(vec![Immediate::DestinationRegister(Reg1), Immediate::Data(Value(data))])
}

pub fn octets(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(ip) => ip.octets().into(),
        IpAddr::V6(ip) => ip.octets().into(),
    }
}

pub fn tcp() -> Vec<Expressions> {
    vec![Expressions::Meta(vec![Meta::DestinationRegister(Reg1), Meta::Key(MetaKey::L4Proto)]), equals(vec![TCP])]
}

pub fn to_address(address: IpAddr) -> Vec<Expressions> {
    let at = if address.is_ipv4() { 16 } else { 24 };
    vec![load(NETWORK_HEADER, at, octets(address).len() as u32), equals(octets(address))]
}

pub fn to_port(port: u16) -> Vec<Expressions> {
    vec![load(TRANSPORT_HEADER, Port::Destination as u32, 2), equals(port.to_be_bytes().into())]
}

pub fn armed(port: Port) -> Vec<Expressions> {
    let lookup = vec![Lookup::Set(SET.into()), Lookup::SourceRegister(Reg1), Lookup::SetId(1)];
    vec![load(TRANSPORT_HEADER, port as u32, 2), Expressions::Lookup(lookup)]
}

/// Of the TCP flags in `mask`, just these are set.
pub fn with_flags(set: u8, mask: u8) -> Vec<Expressions> {
    use Bitwise as B;
    let (mask, xor) = (B::Mask(Value(vec![mask])), B::Xor(Value(vec![0])));
    let masked = vec![B::SourceRegister(Reg1), B::DestinationRegister(Reg1), B::Length(1), mask, xor];
    vec![load(TRANSPORT_HEADER, 13, 1), Expressions::Bitwise(masked), equals(vec![set])]
}
