//! Moves the leadership while no API server sends a write. During a transfer the leader drops every proposal, and does
//! not tell a follower that has forwarded one, so that write would hang for 7 s and fail.
//!
//! Anyone can ring at a keeper's port. The keeper then asks the named member's keeper, at the address in its own member
//! list, whether that wants a hold.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::join_all;
use tokio::time::{Instant, timeout_at};

use super::api_server::ApiServer;
use super::detour::hold::{self, Hold};
use super::status_port::StatusPort;
use crate::etcd::connections::Connections;
use crate::ids::MemberId;
use crate::keeper::host::{At, Etcd};
use crate::settings::config::MemberConfig;
use crate::wire::journal::Peer;

/// So that even a keeper which keeps asking leaves most of the time to the writes.
const PAUSE_BETWEEN_HOLDS: Duration = Duration::from_secs(2);
/// What must be left of the holds when the transfer begins.
const TRANSFER_TAKES: Duration = Duration::from_millis(150);
/// A cluster that is too busy for a hold must not keep its leader for ever.
const TRIES: usize = 3;
/// Earlier tries were for another step.
const TRIES_COUNT_FOR: Duration = Duration::from_secs(60);

/// The last hold on this node's API server.
#[derive(Default)]
pub struct Holder(Mutex<Option<Held>>);

struct Held {
    asker: MemberId,
    began: Instant,
    hold: Option<Hold>,
}

impl Holder {
    fn last(&self) -> MutexGuard<'_, Option<Held>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Says whether a hold is in place.
    pub fn begin(&self, asker: &MemberId) -> bool {
        let mut last = self.last();
        last.take_if(|last| last.began.elapsed() >= PAUSE_BETWEEN_HOLDS);
        let held = last.get_or_insert_with(|| {
            let hold = ApiServer::find().map(|api| Hold::sent_by(&api.etcd_sockets()?)).transpose();
            let hold = hold.inspect_err(|error| tracing::warn!("cannot hold writes: {error}")).ok().flatten();
            hold.as_ref().inspect(|_| tracing::info!("holding writes while member {asker} gives up the leadership"));
            Held { asker: asker.clone(), began: Instant::now(), hold }
        });
        held.hold.is_some() && held.began.elapsed() < hold::LASTS
    }

    pub fn end(&self, asker: &MemberId) {
        self.last().iter_mut().filter(|held| held.asker == *asker).for_each(|held| held.hold = None);
    }

    /// The kernel has ended such a hold, and only its table is left.
    pub fn clear_expired(&self) {
        self.last().iter_mut().filter(|held| held.began.elapsed() >= hold::LASTS).for_each(|held| held.hold = None);
    }
}

pub struct Transfer<'a> {
    pub config: &'a MemberConfig,
    pub own: &'a MemberId,
    pub to: &'a Peer,
    /// The other members whose keepers answer.
    pub others: &'a [&'a Peer],
}

impl Transfer<'_> {
    /// Unless it is the last try, it fails rather than begin after the holds may have ended. `failed` has the ends of
    /// the tries before.
    pub async fn under_hold(&self, port: &StatusPort, etcd: &Connections, failed: &mut Vec<Instant>) -> Result<()> {
        failed.retain(|at| at.elapsed() < TRIES_COUNT_FOR);
        ensure!(failed.iter().all(|at| at.elapsed() >= PAUSE_BETWEEN_HOLDS), "the leadership has not moved");
        let is_last_try = failed.len() + 1 >= TRIES;
        let (path, began) = (format!("/hold/{}", self.own), Instant::now());
        let ring = || join_all(self.others.iter().map(|peer| port.ask(peer, &path)));
        port.want_hold(true);
        let settled = async {
            let (answers, _) = futures::join!(ring(), async { port.holder.begin(self.own) });
            self.settle(etcd).await;
            answers.iter().flatten().filter(|answer| *answer == "held").count()
        };
        let holds = timeout_at(began + hold::LASTS - TRANSFER_TAKES, settled).await;
        let moved = async {
            ensure!(holds.is_ok() || is_last_try, "the writes did not settle for moving the leadership");
            tracing::info!("{} other nodes hold their writes", holds.unwrap_or(0));
            etcd.move_leader(self.config, self.to).await
        }
        .await;
        port.want_hold(false);
        futures::join!(ring(), async { port.holder.end(self.own) });
        moved.inspect(|()| failed.clear()).inspect_err(|_| failed.push(Instant::now()))
    }

    /// A linearizable read goes to the leader behind the writes that its member has forwarded. Then the successor is to
    /// have all that the leader has, or the transfer would last until it had.
    async fn settle(&self, etcd: &Connections) {
        let members = self.others.iter().map(|peer| At::Peer(peer, self.config)).chain([At::Own(self.config)]);
        join_all(members.map(|at| etcd.ask(at))).await;
        let Some(own) = etcd.ask(At::Own(self.config)).await else { return };
        while etcd.ask(At::Peer(self.to, self.config)).await.is_some_and(|to| to.committed < own.committed) {}
    }
}
