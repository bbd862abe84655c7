//! Lists and closes the node's TCP sockets.

use std::collections::BTreeSet;
use std::io;
use std::net::{IpAddr, Ipv4Addr, TcpListener, TcpStream};

use netlink_packet_core::{NLM_F_ACK, NLM_F_DUMP};
use netlink_packet_sock_diag::constants::{AF_INET, AF_INET6, IPPROTO_TCP, TCP_ESTABLISHED, TCP_LISTEN};
use netlink_packet_sock_diag::inet::{ExtensionFlags, InetRequest, InetResponseHeader, SocketId, StateFlags};
use netlink_packet_sock_diag::{SockDiagDestroy, SockDiagMessage};

use super::netlink::{Socket, encode};
use crate::linux::process::Pid;

pub struct TcpSocket(InetResponseHeader);

impl TcpSocket {
    pub fn is_established(&self) -> bool {
        self.0.state == TCP_ESTABLISHED
    }

    pub fn local_port(&self) -> u16 {
        self.0.socket_id.source_port
    }

    pub fn remote_port(&self) -> u16 {
        self.0.socket_id.destination_port
    }

    pub fn remote_ip(&self) -> IpAddr {
        self.0.socket_id.destination_address.to_canonical()
    }

    pub fn local_ip(&self) -> IpAddr {
        self.0.socket_id.source_address.to_canonical()
    }

    /// Whether both ends are on this node.
    pub fn is_local(&self) -> bool {
        self.0.socket_id.source_address == self.0.socket_id.destination_address
    }

    /// Whether it listens where nothing else could then listen at this address.
    pub fn holds(&self, address: IpAddr, port: u16) -> bool {
        let overlaps = self.local_ip() == address || self.local_ip().is_unspecified() || address.is_unspecified();
        self.0.state == TCP_LISTEN && self.local_port() == port && overlaps
    }

    pub fn inode(&self) -> u64 {
        self.0.inode.into()
    }

    /// Whether it has sent something that the other end has yet to acknowledge.
    pub fn is_sending(&self) -> bool {
        self.0.send_queue > 0
    }

    fn is_other_end_of(&self, other: &Self) -> bool {
        (self.local_ip(), self.local_port(), self.remote_ip(), self.remote_port())
            == (other.remote_ip(), other.remote_port(), other.local_ip(), other.local_port())
    }

    fn destroy(&self, netlink: &Socket) -> io::Result<()> {
        let request = SockDiagDestroy::new(request(self.0.family, self.0.socket_id.clone()));
        match netlink.exchange::<SockDiagMessage>(&encode(request, NLM_F_ACK), 1) {
            // It has closed by itself meanwhile.
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::StaleNetworkFileHandle) => {
                Ok(())
            }
            result => result.map(drop),
        }
    }
}

fn request(family: u8, socket_id: SocketId) -> SockDiagMessage {
    let (states, extensions) = (StateFlags::ESTABLISHED | StateFlags::LISTEN, ExtensionFlags::empty());
    SockDiagMessage::InetRequest(InetRequest { family, protocol: IPPROTO_TCP, extensions, states, socket_id })
}

/// The sockets that are listening or connected.
pub fn list() -> io::Result<Vec<TcpSocket>> {
    let netlink = Socket::open(rustix::net::netlink::SOCK_DIAG)?;
    let dump = |family, any| netlink.exchange(&encode(request(family, any), NLM_F_DUMP), 1);
    let (v4, v6) = (dump(AF_INET, SocketId::new_v4())?, dump(AF_INET6, SocketId::new_v6()).unwrap_or_default());
    let socket = |message| match message {
        SockDiagMessage::InetResponse(response) => Some(TcpSocket(response.header)),
        _ => None,
    };
    Ok(v4.into_iter().chain(v6).filter_map(socket).collect())
}

/// Those of a process's connections that lead to one of these ports.
pub fn dialled_by(pid: Pid, ports: &[u16]) -> io::Result<Vec<TcpSocket>> {
    let mut sockets = list()?;
    let own: BTreeSet<_> = pid.open_files().map(|(_, inode)| inode).collect();
    sockets.retain(|it| it.is_established() && ports.contains(&it.remote_port()) && own.contains(&it.inode()));
    Ok(sockets)
}

pub fn close<'a>(sockets: impl IntoIterator<Item = &'a TcpSocket>) -> io::Result<()> {
    let netlink = Socket::open(rustix::net::netlink::SOCK_DIAG)?;
    sockets.into_iter().map(|socket| socket.destroy(&netlink)).fold(Ok(()), Result::and)
}

/// Ends connections that a server has accepted, and one over loopback at the client's end, as found among `all`. The
/// kernel tracks a connection for 10 s after its server's reset, and a new one from the same port would miss the detour.
pub fn close_accepted<'a>(accepted: impl IntoIterator<Item = &'a TcpSocket>, all: &'a [TcpSocket]) -> io::Result<()> {
    let client_of =
        |server: &TcpSocket| all.iter().find(|it| it.local_ip().is_loopback() && it.is_other_end_of(server));
    close(accepted.into_iter().map(|server| client_of(server).unwrap_or(server)))
}

/// Ends the connections that clients on this node have to `ports` over loopback, so that they dial again.
pub fn close_loopback(ports: &[u16]) -> io::Result<()> {
    let all = list()?;
    let is_accepted =
        |it: &&TcpSocket| it.is_established() && it.local_ip().is_loopback() && ports.contains(&it.local_port());
    close_accepted(all.iter().filter(is_accepted), &all)
}

/// Closes a connection that was made for the purpose.
pub fn rehearse() -> io::Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let _connection = (TcpStream::connect(listener.local_addr()?)?, listener.accept()?);
    close_loopback(&[listener.local_addr()?.port()])
}
