//! Lists and closes the node's TCP sockets.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, TcpListener, TcpStream};
use std::time::{Duration, Instant};

use super::netlink::{ACK, DUMP, Socket, message};

// From linux/sock_diag.h and linux/inet_diag.h.
const BY_FAMILY: u16 = 20;
const DESTROY: u16 = 21;
const FAMILIES: [u8; 2] = [2, 10];
const TCP: u8 = 6;
const ESTABLISHED: u8 = 1;
const LISTEN: u8 = 10;
const ID: std::ops::Range<usize> = 4..52;

/// etcd sends GOAWAY as it closes a listener. Requests that were in flight then have this long to be answered.
const DRAIN: Duration = Duration::from_millis(150);

/// An `inet_diag_msg`.
pub struct TcpSocket([u8; 72]);

impl TcpSocket {
    pub fn is_established(&self) -> bool {
        self.0[1] == ESTABLISHED
    }

    fn local_port(&self) -> u16 {
        u16::from_be_bytes([self.0[4], self.0[5]])
    }

    pub fn remote_port(&self) -> u16 {
        u16::from_be_bytes([self.0[6], self.0[7]])
    }

    fn local_address(&self) -> &[u8] {
        &self.0[8..24]
    }

    /// Whether both ends are on this node.
    pub fn is_local(&self) -> bool {
        self.local_address() == &self.0[24..40]
    }

    fn local_ip(&self) -> Option<IpAddr> {
        let address = self.local_address();
        Some(match self.0[0] == FAMILIES[0] {
            true => IpAddr::from(*address.first_chunk::<4>()?),
            false => IpAddr::from(*address.first_chunk::<16>()?).to_canonical(),
        })
    }

    /// Whether it listens where nothing else could then listen at this address.
    pub fn holds(&self, address: IpAddr, port: u16) -> bool {
        let overlaps = |own: IpAddr| own == address || own.is_unspecified() || address.is_unspecified();
        self.0[1] == LISTEN && self.local_port() == port && self.local_ip().is_some_and(overlaps)
    }

    fn is_loopback(&self) -> bool {
        self.local_ip().is_some_and(|ip| ip.is_loopback())
    }

    pub fn inode(&self) -> u64 {
        u32::from_ne_bytes([self.0[68], self.0[69], self.0[70], self.0[71]]).into()
    }

    fn listens_for(&self, connection: &Self) -> bool {
        let is_wildcard = self.local_address().iter().all(|byte| *byte == 0);
        self.0[1] == LISTEN
            && self.local_port() == connection.local_port()
            && (is_wildcard || self.local_address() == connection.local_address())
    }

    fn destroy(&self, netlink: &Socket) -> io::Result<()> {
        match netlink.exchange(&message(DESTROY, ACK, &request(self.0[0], &self.0[ID])), 1) {
            // It has closed by itself meanwhile.
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::StaleNetworkFileHandle) => {
                Ok(())
            }
            result => result.map(drop),
        }
    }
}

/// An `inet_diag_req_v2`.
fn request(family: u8, id: &[u8]) -> Vec<u8> {
    let states: u32 = 1 << ESTABLISHED | 1 << LISTEN;
    [&[family, TCP, 0, 0][..], &states.to_ne_bytes(), id].concat()
}

/// The sockets that are listening or connected.
pub fn list() -> io::Result<Vec<TcpSocket>> {
    let netlink = Socket::open(rustix::net::netlink::SOCK_DIAG)?;
    let [v4, v6] = FAMILIES.map(|family| netlink.exchange(&message(BY_FAMILY, DUMP, &request(family, &[0; 48])), 1));
    let found = v4?.into_iter().chain(v6.unwrap_or_default());
    Ok(found.filter_map(|bytes| bytes.first_chunk().copied().map(TcpSocket)).collect())
}

/// Ends the connections that clients on this node have to `ports` over loopback, so that they dial again.
pub fn close_loopback(ports: &[u16]) -> io::Result<()> {
    let netlink = Socket::open(rustix::net::netlink::SOCK_DIAG)?;
    let is_client =
        |socket: &TcpSocket| socket.is_established() && socket.is_loopback() && ports.contains(&socket.local_port());
    list()?.into_iter().filter(is_client).map(|socket| socket.destroy(&netlink)).fold(Ok(()), Result::and)
}

/// Closes a connection that was made for the purpose.
pub fn rehearse() -> io::Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let _connection = (TcpStream::connect(listener.local_addr()?)?, listener.accept()?);
    close_loopback(&[listener.local_addr()?.port()])
}

/// Shortens a stopping etcd's wait for its watch streams, which never end by themselves.
#[derive(Default)]
pub struct StreamCloser {
    /// Connections whose listener has closed, by inode, and when that was first seen.
    orphans: BTreeMap<u64, Instant>,
}

impl StreamCloser {
    /// Closes the connections to `ports` that etcd has told to leave. etcd stops its listeners one after another,
    /// and one that is still open has warned nobody yet.
    pub fn close_drained(&mut self, ports: &[u16]) -> io::Result<()> {
        let sockets: Vec<_> = list()?.into_iter().filter(|socket| ports.contains(&socket.local_port())).collect();
        let is_orphan =
            |socket: &&TcpSocket| socket.is_established() && !sockets.iter().any(|other| other.listens_for(socket));
        let netlink = Socket::open(rustix::net::netlink::SOCK_DIAG)?;
        let earlier = std::mem::take(&mut self.orphans);
        let mut result = Ok(());
        for socket in sockets.iter().filter(is_orphan) {
            let since = earlier.get(&socket.inode()).copied().unwrap_or_else(Instant::now);
            self.orphans.insert(socket.inode(), since);
            if since.elapsed() >= DRAIN {
                result = result.and(socket.destroy(&netlink));
            }
        }
        result
    }
}
