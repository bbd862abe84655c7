//! Does the node's share of a procedure. Each duty can be done twice, so none is in the journal.

use super::host::Host;
use crate::api::procedure::Duty;
use crate::api::task::Outcome;
use crate::ids::Millis;
use crate::step::{Inbox, authority};
use crate::wire::journal::Journal;

const RETRY_AFTER: Millis = 5_000;

#[derive(Default)]
pub struct Duties {
    pub outcome: Option<Outcome>,
    tried_at: Millis,
}

impl Duties {
    pub async fn tend(&mut self, host: &mut impl Host, journal: &Journal, inbox: &Inbox) {
        let Some(member) = journal.member.as_ref().filter(|_| !inbox.leave) else { return };
        let cluster = member.identity.as_ref().map(|identity| identity.cluster.clone()).unwrap_or_default();
        let own = authority::own_duty(journal, host.trust(member, false).as_ref(), host.date());
        let own = own.map(|work| Duty { task: String::new(), cluster: cluster.clone(), work });
        let wanted = own.as_ref().or(inbox.orders.duty.as_ref().filter(|duty| duty.cluster == cluster));
        let id = wanted.map(Duty::id);
        self.outcome.take_if(|outcome| Some(&outcome.task) != id.as_ref());
        let is_due = self.outcome.as_ref().is_none_or(|it| !it.succeeded && host.now() - self.tried_at >= RETRY_AFTER);
        let Some((duty, id)) = wanted.zip(id).filter(|_| is_due && (journal.is_idle() || own.is_some())) else {
            return;
        };
        let result = host.do_duty(&duty.work, member).await.map_err(|error| format!("{error:#}"));
        if let Err(why) = &result {
            tracing::warn!("{why}");
        }
        (self.outcome, self.tried_at) = (Some(Outcome::of(&id, result)), host.now());
        // The report that tells of the outcome must show what new connections find.
        super::host::Etcd::hang_up(host.etcd());
    }
}
