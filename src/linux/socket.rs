//! The keeper's end of its socket, which only root can open.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use tokio::net::UnixListener;
use tokio::sync::watch;

use crate::keeper::mail::Mail;
use crate::node::link::Link;
use crate::node::{SOCKET, disk};
use crate::wire::messages::KeeperStatus;

/// `None` until the keeper has looked at its node.
pub type Statuses = watch::Receiver<Option<KeeperStatus>>;

pub fn serve(mail: watch::Sender<Mail>, statuses: Statuses) -> Result<()> {
    disk::remove(Path::new(SOCKET))?;
    let listener = UnixListener::bind(SOCKET).with_context(|| format!("cannot listen on {SOCKET}"))?;
    // The kubelet may have made the folder, and open to all.
    fs::set_permissions(SOCKET, Permissions::from_mode(0o600))?;
    tokio::spawn(async move {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::task::yield_now().await;
                continue;
            };
            if !stream.peer_cred().is_ok_and(|peer| peer.uid() == 0) {
                continue;
            }
            let (mail, statuses) = (mail.clone(), statuses.clone());
            tokio::spawn(async move {
                let mut has_request = false;
                if let Err(error) = converse(Link::new(stream), &mail, statuses, &mut has_request).await {
                    tracing::debug!("{error:#}");
                }
                if has_request {
                    mail.send_modify(|mail| mail.inbox.request = None);
                }
            });
        }
    });
    Ok(())
}

async fn converse(
    mut link: Link,
    mail: &watch::Sender<Mail>,
    mut statuses: Statuses,
    has_request: &mut bool,
) -> Result<()> {
    statuses.mark_changed();
    loop {
        tokio::select! {
            changed = statuses.changed() => {
                changed?;
                let status = statuses.borrow_and_update().clone();
                if let Some(status) = status {
                    link.send(&status).await?;
                }
            }
            message = link.receive() => {
                let (message, mut reply) = (message?, None);
                mail.send_modify(|mail| reply = mail.take(message, has_request));
                if reply.is_some() {
                    let status = statuses.borrow().clone().unwrap_or_default();
                    link.send(&KeeperStatus { reply, ..status }).await?;
                }
            }
        }
    }
}
