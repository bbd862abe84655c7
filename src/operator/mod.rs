//! The operator's loop: it looks at the API, asks the planner, and makes the one write that this returns.

pub mod hearing;
mod setbacks;

use self::hearing::{Hearing, Pulse};
use self::setbacks::Setbacks;
use crate::api::failure::Failure;
use crate::api::member::OrderId;
use crate::ids::{Millis, NodeName};
use crate::plan::refusals::{self, Kind};
use crate::plan::targets::KeptTargets;
use crate::plan::{self, Action, View};
use crate::settings::spec::Spec;

/// Everything is listed and checked this often, in case an event was lost.
const SWEEP_EVERY: Millis = 300_000;
/// How soon a change of the Lease, or a due sweep or round of a drain, is noticed while nothing else happens.
const IDLE: Millis = 500;
/// Schedules, grace periods and retries are looked at this often.
const TICK: Millis = 5_000;
/// The event that explains a conflict arrives well within this.
const CATCH_UP: Millis = 1_000;
const DRAIN_ROUND: Millis = 1_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sight {
    /// Not all has been listed, or the status cannot be read.
    Partial,
    NoCluster,
    Cluster,
}

pub trait Host {
    fn now(&self) -> Millis;
    /// Since 1970.
    fn seconds(&self) -> i64;
    async fn sleep(&mut self, time: Millis);
    /// Says whether an object has changed, which ends it early.
    async fn pause(&mut self, time: Millis) -> bool;

    /// Brings the view in line with the watched objects.
    fn update(&mut self, view: &mut View) -> Sight;
    /// Of each member in that view.
    fn pulses(&self) -> Vec<(NodeName, Pulse)>;
    /// Withholds these until they have been listed again.
    fn distrust(&mut self, kinds: &[Kind]);
    async fn learn_servers(&mut self);
    /// Against the objects as they were viewed. For a drain it returns the pods that stay.
    async fn write(&mut self, action: Action, view: &View) -> Result<Vec<String>, Failure>;

    fn leads(&self) -> bool;
    /// Has the Lease say that the status is true now, or why it cannot be written.
    fn vouch(&mut self, verdict: Result<(), String>);
}

/// Other pods are not watched, so a drain looks at its one node in rounds.
struct DrainRound {
    node: NodeName,
    order: OrderId,
    began: Millis,
    at: Millis,
    /// `None` once the next round is due.
    staying: Option<Vec<String>>,
}

struct Operator {
    view: View,
    targets: KeptTargets,
    hearing: Hearing,
    setbacks: Setbacks,
    drain: Option<DrainRound>,
    leads: bool,
    swept: Millis,
}

/// Every replica watches, since one without the Lease may still close the disruption budget.
pub async fn run(host: &mut impl Host) {
    let (targets, hearing, setbacks) = Default::default();
    let view = View::of(Spec::default());
    let mut operator = Operator { view, targets, hearing, setbacks, drain: None, leads: false, swept: host.now() };
    loop {
        operator.turn(host).await;
    }
}

impl Operator {
    async fn turn(&mut self, host: &mut impl Host) {
        let (leads, looked) = (host.leads(), host.now());
        if leads != self.leads || looked - self.swept >= SWEEP_EVERY {
            if leads != self.leads {
                tracing::info!("{} the Lease", if leads { "holding" } else { "lost" });
            }
            (self.leads, self.swept) = (leads, looked);
            host.distrust(&Kind::ALL);
            return host.learn_servers().await;
        }
        let sight = self.look(host);
        let view = &self.view;
        let action = match (sight, leads) {
            (Sight::Cluster, true) => plan::plan(view, self.targets.of(view)),
            (Sight::Cluster, false) => plan::plan_standing_by(view, self.targets.of(view)),
            (Sight::NoCluster, true) => plan::leftovers(view),
            (Sight::NoCluster | Sight::Partial, _) => None,
        };
        let is_true =
            !view.refusals.contains_key(refusals::STATUS) && action.as_ref().is_none_or(Action::follows_status);
        if leads && (sight == Sight::NoCluster || sight == Sight::Cluster && is_true) {
            host.vouch(Ok(()));
        }
        match action {
            Some(action) => self.write(host, action).await,
            None if sight != Sight::Partial && self.setbacks.forget_unwanted(looked) => {}
            None => self.rest(host, sight, looked).await,
        }
    }

    /// Adds to the view what no watch brings.
    fn look(&mut self, host: &mut impl Host) -> Sight {
        let (sight, view) = (host.update(&mut self.view), &mut self.view);
        self.hearing.mark(view, host.pulses(), host.seconds());
        view.refusals = self.setbacks.refusals(host.now());
        let round = self.drain.as_ref().filter(|round| round.order == view.status.ledger.last);
        for (name, node) in &mut view.nodes {
            let round = round.filter(|round| round.node == *name);
            node.undrained = round.and_then(|round| round.staying.clone());
            node.drained_for = round.map_or(0, |round| (round.at - round.began) / 1000);
        }
        sight
    }

    async fn rest(&mut self, host: &mut impl Host, sight: Sight, looked: Millis) {
        loop {
            let now = host.now();
            let is_due = self.leads != host.leads()
                || now - looked >= TICK
                || self
                    .drain
                    .as_mut()
                    .is_some_and(|round| now - round.at >= DRAIN_ROUND && round.staying.take().is_some())
                || self.setbacks.has_fallen_due(looked, now);
            if is_due || host.pause(IDLE).await {
                return;
            }
            // Leases call for a turn only when one lapses or comes back, or their first list arrives.
            let has_news = match sight {
                Sight::Partial => self.look(host) != Sight::Partial,
                Sight::NoCluster | Sight::Cluster => self.hearing.mark(&mut self.view, host.pulses(), host.seconds()),
            };
            if has_news {
                return;
            }
        }
    }

    async fn write(&mut self, host: &mut impl Host, action: Action) {
        let (object, kinds) = (action.object(), action.kinds());
        let is_status = object == refusals::STATUS;
        let drained = if let Action::Drain(node) = &action { Some(node.clone()) } else { None };
        let failure = match host.write(action, &self.view).await {
            Ok(staying) => {
                if let Some(node) = drained {
                    let (order, at) = (self.view.status.ledger.last, host.now());
                    let began = self.drain.take().filter(|last| last.order == order).map_or(at, |last| last.began);
                    self.drain = Some(DrainRound { node, order, began, at, staying: Some(staying) });
                } else if is_status {
                    host.vouch(Ok(()));
                }
                return self.setbacks.succeeded(&object);
            }
            Err(failure) => failure,
        };
        if matches!(failure, Failure::Stale(_)) && host.pause(CATCH_UP).await {
            return;
        }
        // A write that was refused has changed nothing.
        if !matches!(failure, Failure::Refused { .. }) {
            host.distrust(kinds);
        }
        tracing::warn!("{failure}");
        let is_passed_over = self.setbacks.failed(object, &failure, host.now());
        match is_passed_over {
            true if is_status => host.vouch(Err(failure.to_string())),
            true => {}
            false => host.sleep(CATCH_UP).await,
        }
    }
}
