//! Takes this thread, and all that it starts, off every network for good.

use anyhow::{Context, Result};
use netlink_packet_core::NLM_F_REQUEST;
use rustix::net::netlink::SocketAddrNetlink;
use rustix::net::{AddressFamily, SendFlags, SocketType};
use rustix::thread::{CapabilitySet, CapabilitySets, UnshareFlags};

/// Sockets that are open stay where they are.
pub fn enter() -> Result<()> {
    #[allow(unsafe_code)]
    // SAFETY: only unsharing the table of files could make another thread's descriptors invalid.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNET) }
        .context("the copy cannot leave the node's network; let static pods have SYS_ADMIN")?;
    raise_loopback()?;
    let kept = CapabilitySet::DAC_OVERRIDE;
    rustix::thread::set_no_new_privs(true)?;
    let sets = CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() };
    rustix::thread::set_capabilities(None, sets)?;
    // Short of memory, the kernel kills these first.
    Ok(std::fs::write("/proc/self/oom_score_adj", "1000")?)
}

/// A netlink header and an `ifinfomsg`, for the first device of a new network.
fn raise_loopback() -> Result<()> {
    const RTM_NEWLINK: u16 = 16;
    const IFF_UP: u32 = 1;
    let kind = [RTM_NEWLINK, NLM_F_REQUEST].map(u16::to_ne_bytes).concat();
    let rest = [0, 0, 0, 1, IFF_UP, IFF_UP].map(u32::to_ne_bytes).concat();
    let socket = rustix::net::socket(AddressFamily::NETLINK, SocketType::RAW, None)?;
    let message = [&32_u32.to_ne_bytes()[..], &kind, &rest].concat();
    rustix::net::sendto(&socket, &message, SendFlags::empty(), &SocketAddrNetlink::new(0, 0))?;
    std::net::TcpListener::bind("127.0.0.1:0").map(drop).context("the copy's loopback has not come up")
}
