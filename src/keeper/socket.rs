//! The keeper's end of its socket, which only root can open.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use tokio::net::UnixListener;
use tokio::sync::watch;

use super::node_jobs::Delivery;
use crate::node::link::Link;
use crate::node::{SOCKET, disk};
use crate::step::Inbox;
use crate::wire::journal::Reply;
use crate::wire::messages::{KeeperStatus, ToKeeper};

/// `None` until the keeper has looked at its node.
pub type Statuses = watch::Receiver<Option<KeeperStatus>>;

pub fn serve(inbox: watch::Sender<Inbox>, keys: watch::Sender<Delivery>, statuses: Statuses) -> Result<()> {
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
            let (inbox, keys, statuses) = (inbox.clone(), keys.clone(), statuses.clone());
            tokio::spawn(async move {
                let mut has_request = false;
                if let Err(error) = converse(Link::new(stream), &inbox, &keys, statuses, &mut has_request).await {
                    tracing::debug!("{error:#}");
                }
                if has_request {
                    inbox.send_modify(|inbox| inbox.request = None);
                }
            });
        }
    });
    Ok(())
}

async fn converse(
    mut link: Link,
    inbox: &watch::Sender<Inbox>,
    keys: &watch::Sender<Delivery>,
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
            message = link.receive() => match message? {
                ToKeeper::Orders(orders) => inbox.send_modify(|inbox| (inbox.orders, inbox.leave) = (*orders, false)),
                ToKeeper::Keys(task, delivered) => {
                    keys.send_replace(Some((task, delivered)));
                    inbox.send_modify(|_| {});
                }
                ToKeeper::Leave => inbox.send_modify(|inbox| inbox.leave = true),
                // A command that is run again follows the one that was cut off, whose connection may linger.
                ToKeeper::Request(request) if inbox.borrow().request.as_ref().is_some_and(|it| it.id == request.id) => {}
                ToKeeper::Request(request) if !*has_request && inbox.borrow().request.is_some() => {
                    let result = Err("another command is running on this node; wait for it, or interrupt it".to_owned());
                    let status = statuses.borrow().clone().unwrap_or_default();
                    link.send(&KeeperStatus { reply: Some(Reply { request: request.id, result }), ..status }).await?;
                }
                ToKeeper::Request(request) => {
                    *has_request = true;
                    inbox.send_modify(|inbox| inbox.request = Some(request));
                }
            },
        }
    }
}
