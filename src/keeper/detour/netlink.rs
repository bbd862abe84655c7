//! Just enough netlink for one fixed nftables rule and for closing sockets. The crates for nftables need the `nft`
//! program, a C library or the GPL, and this binary is static and alone in its image.

use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::net::netlink::SocketAddrNetlink;
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{AddressFamily, Protocol, RecvFlags, SendFlags, SocketFlags, SocketType};

pub const ACK: u16 = 0x4;
pub const DUMP: u16 = 0x300;
pub const CREATE: u16 = 0x400;
const REQUEST: u16 = 0x1;
const NESTED: u16 = 0x8000;
const ERROR: u16 = 2;
const DONE: u16 = 3;
const HEADER: usize = 16;

pub fn message(kind: u16, flags: u16, payload: &[u8]) -> Vec<u8> {
    let length = (HEADER + payload.len()) as u32;
    [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), &(flags | REQUEST).to_ne_bytes(), &[0; 8], payload].concat()
}

pub fn bytes(kind: u16, value: &[u8]) -> Vec<u8> {
    let mut attribute = [&((4 + value.len()) as u16).to_ne_bytes()[..], &kind.to_ne_bytes(), value].concat();
    attribute.resize(attribute.len().next_multiple_of(4), 0);
    attribute
}

pub fn text(kind: u16, value: &str) -> Vec<u8> {
    bytes(kind, format!("{value}\0").as_bytes())
}

pub fn number(kind: u16, value: u32) -> Vec<u8> {
    bytes(kind, &value.to_be_bytes())
}

pub fn nested(kind: u16, attributes: &[Vec<u8>]) -> Vec<u8> {
    bytes(kind | NESTED, &attributes.concat())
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
    pub fn exchange(&self, request: &[u8], mut answers: usize) -> io::Result<Vec<Vec<u8>>> {
        let mut buffer = vec![0; 32 << 10];
        // What is left of an exchange that failed half way.
        while rustix::net::recv(&self.0, &mut buffer[..], RecvFlags::DONTWAIT).is_ok() {}
        rustix::net::send(&self.0, request, SendFlags::empty())?;
        let mut dumped = Vec::new();
        while answers > 0 {
            let (received, _) = rustix::net::recv(&self.0, &mut buffer[..], RecvFlags::empty())?;
            let mut rest = &buffer[..received];
            while let [a, b, c, d, e, f, ..] = *rest {
                let length = u32::from_ne_bytes([a, b, c, d]) as usize;
                let payload = rest.get(HEADER..length).ok_or(io::ErrorKind::InvalidData)?;
                match (u16::from_ne_bytes([e, f]), payload.first_chunk().map(|code| i32::from_ne_bytes(*code))) {
                    (ERROR | DONE, Some(code @ ..0)) => return Err(io::Error::from_raw_os_error(-code)),
                    (ERROR | DONE, _) => answers = answers.saturating_sub(1),
                    _ => dumped.push(payload.to_vec()),
                }
                rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
            }
        }
        Ok(dumped)
    }
}
