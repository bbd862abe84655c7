//! Carries a connection whose key we do not have. TLS passes through untouched, so its requests can only be guessed.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, sleep_until};

use super::route::Routes;
use crate::etcd::http;

/// HTTP/2's pings and window updates fit in a TLS record of this size, and no request or reply does.
const CONTROL_BYTES: usize = 56;
/// After a reply, this much silence means that no other is on its way.
const QUIET: Duration = Duration::from_millis(20);
/// An API server that is dialling a hundred connections again notices a close late, and loses a write that it sends
/// meanwhile. So those that had no request in `IDLE_AFTER` stay for `IDLE_GRACE`, until the busy ones have gone.
const IDLE_AFTER: Duration = Duration::from_millis(250);
const IDLE_GRACE: Duration = Duration::from_millis(80);
/// gRPC takes a close in mid-handshake for a failure, and dials again only after a second. TLS and HTTP/2 are set up
/// once the two sides have spoken this many times in turn, and a connection without TLS well within this time.
const HANDSHAKE_TURNS: u32 = 4;
const HANDSHAKE_WITHIN: Duration = Duration::from_secs(1);
/// A connection that never falls quiet is closed regardless.
const DRAIN_LIMIT: Duration = Duration::from_secs(2);

pub async fn carry(mut client: TcpStream, routes: Routes) -> io::Result<()> {
    let Some((member, mut server)) = routes.reach(|member| async move { http::dial(&member).await }).await else {
        return Ok(());
    };
    let last_moment = async {
        routes.drains().await;
        sleep(DRAIN_LIMIT).await;
    };
    tokio::select! {
        result = copy(&mut client, &mut server, &routes) => result,
        // The client then dials again, and gets a member that is still healthy.
        () = routes.leaves(&member) => Ok(()),
        () = last_moment => Ok(()),
    }
}

/// Copies both ways. When draining, it stops between requests: one that is cut off fails, and is not tried again.
async fn copy(client: &mut TcpStream, server: &mut TcpStream, routes: &Routes) -> io::Result<()> {
    let (mut up, mut down) = (vec![0; 4 << 10], vec![0; 16 << 10]);
    let (mut awaits_reply, mut last_traffic) = (false, Instant::now());
    let (opened, mut last_request, mut closes_from, mut turns) = (last_traffic, last_traffic, None, 0);
    loop {
        if routes.is_draining() && closes_from.is_none() {
            let is_idle = last_request.elapsed() >= IDLE_AFTER;
            closes_from = Some(Instant::now() + if is_idle { IDLE_GRACE } else { Duration::ZERO });
        }
        let quiet_at = last_traffic + if awaits_reply { DRAIN_LIMIT / 4 } else { QUIET };
        let quiet_at = if turns < HANDSHAKE_TURNS { quiet_at.max(opened + HANDSHAKE_WITHIN) } else { quiet_at };
        let (is_request, length) = tokio::select! {
            biased;
            read = client.read(&mut up) => (true, read?),
            read = server.read(&mut down) => (false, read?),
            () = routes.drains(), if closes_from.is_none() => continue,
            () = sleep_until(closes_from.map_or(quiet_at, |from| quiet_at.max(from))), if closes_from.is_some() => return Ok(()),
        };
        if length == 0 {
            return Ok(());
        }
        if is_request {
            server.write_all(&up[..length]).await?
        } else {
            client.write_all(&down[..length]).await?
        }
        turns += u32::from(turns < HANDSHAKE_TURNS && is_request == turns.is_multiple_of(2));
        if length > CONTROL_BYTES {
            (awaits_reply, last_traffic) = (is_request, Instant::now());
            last_request = if is_request { last_traffic } else { last_request };
        }
    }
}
