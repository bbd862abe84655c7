//! The restarts that make a changed CA file count, and the way out of a CA that has ended.

use super::clearance::{BROKEN_AFTER, Stopping};
use super::observation::{ApiServer, Observation};
use super::{Action, Inbox, Turn};
use crate::api::procedure::DutyWork;
use crate::api::time_of;
use crate::api::trust::{Stale, Trust};
use crate::ids::Millis;
use crate::safety::Stop;
use crate::wire::journal::{Journal, Peer, Purpose};

/// A stopping API server answers what is in flight within this. It would wait a minute for its watches.
const SIGNAL_EVERY: Millis = 5_000;

/// When a process was last signalled.
pub type Signalled = Option<Millis>;

fn is_due(signalled: &mut Signalled, now: Millis) -> bool {
    signalled.take_if(|last| now - *last >= SIGNAL_EVERY);
    signalled.is_none() && signalled.replace(now).is_none()
}

/// Whether the step is to reload the CA, and this process has yet to.
pub(super) fn awaits(turn: &Turn<'_>, is_stale: fn(&Trust) -> bool) -> bool {
    turn.step.purpose == Some(Purpose::ReloadCa)
        && turn.step.goes_forward()
        && turn.seen.trust.as_ref().is_some_and(is_stale)
}

/// Asks the API server to stop, and then kills it. The kubelet starts it again.
pub(super) fn stop_api_server(signalled: &mut Signalled, now: Millis) -> Option<Action> {
    let by_force = signalled.is_some();
    is_due(signalled, now).then_some(Action::StopApiServer { by_force })
}

/// With an ended CA no order can arrive, so the node signs it again by itself.
pub fn own_duty(journal: &Journal, trust: Option<&Trust>, date: Millis) -> Option<DutyWork> {
    let (policy, trust) = (journal.certificates.filter(|policy| policy.renew && !journal.released)?, trust?);
    let today = (date / 86_400_000 * 86_400).cast_signed();
    (trust.cannot_renew.is_none() && has_passed(trust.end(), date))
        .then(|| DutyWork::RenewCa { until: time_of(today + policy.ca_life()) })
}

fn has_passed(end: Option<i64>, date: Millis) -> bool {
    end.is_some_and(|end| end < (date / 1000).cast_signed())
}

/// Whether etcd and the API server each have an ended CA, in place of the good one in the file.
pub fn have_ended_ca(seen: &Observation) -> [bool; 2] {
    let Some(trust) = seen.trust.as_ref().filter(|it| it.end().is_some() && !has_passed(it.end(), seen.date)) else {
        return [false; 2];
    };
    [&trust.stale_etcd, &trust.stale_api_server].map(|it| has_passed(it.as_ref().and_then(Stale::end), seen.date))
}

/// Ends a process that has an ended CA. Open connections outlive a CA, so an API server that is still ready shows a
/// cluster that these restarts would stop, and that needs consent.
pub(super) fn mend(
    journal: &Journal,
    inbox: &Inbox,
    seen: &Observation,
    unhealthy_for: Option<Millis>,
    signalled: &mut Signalled,
) -> Option<Action> {
    let member = journal.member.as_ref().filter(|_| journal.certificates.is_some_and(|policy| policy.renew))?;
    let ([etcd, api_server], consent) = (have_ended_ca(seen), journal.terms.allow_downtime);
    let is_lost = matches!(seen.api_server, ApiServer::Down | ApiServer::Unready);
    if !(is_lost || consent) || !seen.kubelet_syncing || inbox.leave || seen.wrong_ca.is_some() {
        return None;
    }
    let may_stop = || {
        let own = Peer { id: member.id().cloned().unwrap_or_default(), ..Peer::default() };
        let stopping = Stopping { peer: &own, serves: false, how: Stop::Restart, is_unguarded: false };
        unhealthy_for >= Some(BROKEN_AFTER) && stopping.check(member, inbox, seen, false, consent).is_ok()
    };
    let action = match (etcd && may_stop(), api_server && unhealthy_for.is_none()) {
        (true, _) => Action::Terminate(true),
        (false, true) => Action::StopApiServer { by_force: true },
        (false, false) => return None,
    };
    is_due(signalled, seen.now).then_some(action)
}
