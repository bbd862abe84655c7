//! A blocking netlink socket. netlink-proto is only async, and the rule is renewed on a thread and removed in `drop`.
//! netlink-socket2 has no time limit, and reports any failure to open a socket as EPERM.

use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use netlink_packet_core::{NLM_F_REQUEST, NetlinkDeserializable, NetlinkMessage, NetlinkPayload, NetlinkSerializable};
use rustix::net::netlink::SocketAddrNetlink;
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{AddressFamily, Protocol, RecvFlags, SendFlags, SocketFlags, SocketType};

pub fn encode<M: NetlinkSerializable + Into<NetlinkPayload<M>>>(message: M, flags: u16) -> Vec<u8> {
    let mut message = NetlinkMessage::from(message);
    message.header.flags = flags | NLM_F_REQUEST;
    message.finalize();
    let mut bytes = vec![0; message.buffer_len()];
    message.serialize(&mut bytes);
    bytes
}

pub struct Socket(OwnedFd);

impl Socket {
    pub fn open(protocol: Protocol) -> io::Result<Self> {
        let socket =
            rustix::net::socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, Some(protocol))?;
        // The kernel answers before `send` returns; this only keeps a miscount from hanging the keeper.
        set_socket_timeout(&socket, Timeout::Recv, Some(Duration::from_secs(1)))?;
        rustix::net::connect(&socket, &SocketAddrNetlink::new(0, 0))?;
        Ok(Self(socket))
    }

    /// Sends messages of which `answers` ask for an acknowledgement or a dump, and returns what was dumped.
    pub fn exchange<M: NetlinkDeserializable>(&self, request: &[u8], mut answers: usize) -> io::Result<Vec<M>> {
        let mut buffer = vec![0; 32 << 10];
        // What is left of an exchange that failed half way.
        while rustix::net::recv(&self.0, &mut buffer[..], RecvFlags::DONTWAIT).is_ok() {}
        rustix::net::send(&self.0, request, SendFlags::empty())?;
        let mut dumped = Vec::new();
        while answers > 0 {
            let (received, _) = rustix::net::recv(&self.0, &mut buffer[..], RecvFlags::empty())?;
            let mut rest = &buffer[..received];
            while !rest.is_empty() {
                let (header, payload) = NetlinkMessage::deserialize(rest).map_err(io::Error::other)?.into_parts();
                match payload {
                    NetlinkPayload::InnerMessage(message) => dumped.push(message),
                    NetlinkPayload::Error(error) if error.code.is_some() => return Err(error.into()),
                    NetlinkPayload::Done(end) if end.code < 0 => return Err(io::Error::from_raw_os_error(-end.code)),
                    NetlinkPayload::Error(_) | NetlinkPayload::Done(_) => answers = answers.saturating_sub(1),
                    _ => {}
                }
                rest = rest.get((header.length as usize).next_multiple_of(4)..).unwrap_or_default();
            }
        }
        Ok(dumped)
    }
}
