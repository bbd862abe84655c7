//! The one disruption budget that drains and rollouts both spend: a guard pod for each voter, under a
//! PodDisruptionBudget that lets one go.

use super::cluster_state::{ClusterState, KnownHealth, NodeState};
use super::reason::Reason;
use super::{Action, Guard, NodeView, View, rollback};
use crate::api::cluster::{Ledger, OpenOrder, Setback};
use crate::api::member::Verb;
use crate::api::report::Health;
use crate::code::Code;
use crate::ids::NodeName;
use crate::safety::can_spare_one;

pub struct Budget<'a> {
    pub view: &'a View,
    pub cluster: &'a ClusterState<'a>,
}

fn health_seen(by: &NodeState<'_>, of: &NodeState<'_>) -> Option<Health> {
    Some(by.report.view_of(of.report.member_id.as_ref()?)?.health)
}

impl Budget<'_> {
    /// While the spec cannot be read, or the cluster's size is not known, what is in force stays in force.
    fn is_on(&self) -> bool {
        let is_regrowing = self.cluster.nodes.iter().any(|state| state.is_returning);
        match &self.view.spec {
            Ok(spec) if !spec.is_managed() || !spec.guard.enabled => false,
            Ok(_) if !self.cluster.roster.is_empty() => {
                // With fewer, a budget would block every drain for good.
                can_spare_one(self.cluster.strength()) || is_regrowing && self.view.budget.is_some()
            }
            Ok(_) | Err(_) => self.view.budget.is_some(),
        }
    }

    fn guard(&self, node: &NodeName) -> Guard {
        self.view.guards.get(node).copied().unwrap_or(Guard::Absent)
    }

    fn has_guard(&self, node: &NodeName) -> bool {
        !matches!(self.guard(node), Guard::Absent | Guard::Leaving)
    }

    fn node(&self, node: &NodeName) -> Option<&NodeView> {
        self.view.nodes.get(node)
    }

    fn drains(&self) -> bool {
        self.view.spec.as_ref().is_ok_and(|spec| spec.rollout.drain)
    }

    /// Whether the node has spent the budget already, as a drained one has.
    pub fn is_held_by(&self, node: &NodeName) -> bool {
        self.is_on() && !self.has_guard(node) && self.node(node).is_some_and(|node| node.cordoned)
    }

    /// Members go in this order: a broken one, a drained one as it holds the budget anyway, and then followers, so
    /// that leadership moves only once.
    pub fn rank(&self, state: &NodeState<'_>) -> (bool, bool, bool) {
        (state.health != KnownHealth::Broken, !self.is_held_by(state.node), state.is_leader())
    }

    /// Whether the budget has room for `node`. If not, names the node that holds it.
    pub fn check(&self, node: &NodeName) -> Result<(), Reason> {
        let mut others = self.cluster.guarded().filter(|state| self.is_on() && state.node != node);
        let Some(holder) = others.find(|state| self.guard(state.node) != Guard::Ready) else { return Ok(()) };
        let why = match self.guard(holder.node) {
            _ if holder.is_returning => {
                "it has yet to join again; if that lasts, check its machine. Only if that is gone for good, delete its Node"
            }
            _ if self.node(holder.node).is_some_and(|node| node.cordoned) => {
                "it is cordoned; uncordon it when its work is done"
            }
            Guard::Absent | Guard::Leaving => "its guard pod is not there yet; if that lasts, read the operator's log",
            Guard::Ready | Guard::NotReady | Guard::Ended => {
                "its guard pod is not Ready; if that lasts, check its member and keeper"
            }
        };
        Err(Reason::BudgetHeld(holder.node.clone(), why))
    }

    pub fn is_delivered(&self, node: &NodeName, open: &OpenOrder) -> bool {
        let order = self.view.members.get(node).and_then(|member| member.spec.order.as_ref());
        order.is_some_and(|order| order.id >= open.id)
    }

    /// What an order still needs before it may be handed to its node: permission first, files second.
    /// `Some(Ok)` is a write that brings that nearer, and `Some(Err)` a wait.
    pub fn prerequisite(&self, node: &NodeName, open: &OpenOrder) -> Option<Result<Action, Reason>> {
        if open.fix
            || open.verb == Verb::Withdraw
            || !self.view.members.contains_key(node)
            || self.is_delivered(node, open)
        {
            return None;
        }
        if let Err(held) = self.check(node) {
            return Some(Err(held));
        }
        let doubted = self.cluster.state(&node.0).filter(|state| state.is_doubted);
        // The budget is closed for this very guard, so no drain can have got in.
        if doubted.is_some_and(|state| self.is_falsely_ready(state)) {
            return Some(Ok(Action::DeleteGuard(node.clone())));
        }
        // No pod may stand in the way back, and none leaves a node that is NotReady.
        let is_pressing = open.verb == Verb::RollBack
            || doubted.is_some_and(|state| rollback::is_revert(state) && !self.is_borne_out(state));
        let drained = self.node(node).filter(|_| self.drains() && open.verb != Verb::Defragment && !is_pressing);
        if drained.is_some_and(|node| !node.cordoned) {
            return Some(Ok(Action::Cordon(node.clone())));
        }
        if self.is_on() && self.has_guard(node) {
            // The last step may have left the budget closed.
            let wanted = self.min_available();
            if self.view.budget.is_some_and(|budget| Some(budget.min_available) > wanted) {
                return Some(Ok(Action::SetBudget(wanted)));
            }
            let is_open = self.view.budget.is_some_and(|budget| budget.allows_one || self.guard(node) != Guard::Ready);
            return Some(if is_open {
                Ok(Action::EvictGuard(node.clone()))
            } else {
                Err(Reason::BudgetClosed(node.clone()))
            });
        }
        match &drained?.undrained {
            None => Some(Ok(Action::Drain(node.clone()))),
            Some(pods) if pods.is_empty() => None,
            Some(pods) => Some(Err(Reason::Draining(node.clone(), pods.join(", ")))),
        }
    }

    /// Why a drain has failed, once its time is up.
    pub fn drain_failure(&self, node: &NodeName, open: &OpenOrder) -> Option<Setback> {
        let Some(Err(Reason::Draining(_, pods))) = self.prerequisite(node, open) else { return None };
        let limit = self.view.spec.as_ref().ok()?.rollout.drain_timeout_seconds;
        (self.node(node)?.drained_for >= u64::from(limit))
            .then(|| Setback::Drain(format!("in {limit} s, so the member was not touched; these pods stay: {pods}")))
    }

    /// The node says that all is well and a peer agrees, so whoever doubts it is behind the times.
    fn is_borne_out(&self, state: &NodeState<'_>) -> bool {
        let mut peers = self.cluster.voters().filter(|peer| peer.node != state.node && peer.silent.is_none());
        let sees_it_serve = |peer: &NodeState<'_>| health_seen(peer, state) == Some(Health::Healthy);
        state.is_ready && sees_it_serve(state) && peers.any(sees_it_serve)
    }

    /// A dead node's guard stays Ready for most of a minute. Peers know better within seconds.
    fn is_falsely_ready(&self, state: &NodeState<'_>) -> bool {
        let accuses = |peer: &NodeState<'_>| {
            let is_credible =
                peer.node != state.node && peer.silent.is_none() && self.node(peer.node).is_some_and(|node| node.ready);
            is_credible && health_seen(peer, state) == Some(Health::Unreachable)
        };
        // A restored API holds the guards as they were, and their kubelets may be cut off.
        self.guard(state.node) == Guard::Ready && (state.is_returning || self.cluster.voters().any(accuses))
    }

    /// The guard is Ready, but nobody who is heard sees the member serve.
    fn is_ready_unseen(&self, state: &NodeState<'_>) -> bool {
        let mut heard = self.cluster.voters().filter(|peer| peer.silent.is_none());
        self.guard(state.node) == Guard::Ready && !heard.any(|peer| health_seen(peer, state) == Some(Health::Healthy))
    }

    /// A change to the budget's spec refuses evictions at once, even while the controller manager is down.
    fn min_available(&self) -> Option<u32> {
        if self.cluster.roster.is_empty() && self.is_on() {
            return self.view.budget.map(|budget| budget.min_available);
        }
        let guarded = self.cluster.strength().max(self.view.guards.len());
        // Kubernetes lets an unready guard go by a count that may still have it as Ready, so a spent budget is closed too.
        let has_spent = |state: &NodeState<'_>| {
            !self.has_guard(state.node)
                || state.silent.is_none() && state.report.step.as_ref().is_some_and(|step| step.disturbed)
        };
        // After an outage of the API every agent is silent, and a dead node's guard is still Ready.
        let was_closed = self.view.budget.is_some_and(|budget| budget.min_available as usize >= guarded);
        let is_closed = self
            .cluster
            .guarded()
            .any(|state| has_spent(state) || self.is_falsely_ready(state) || was_closed && self.is_ready_unseen(state));
        self.is_on().then(|| (guarded + usize::from(is_closed)).saturating_sub(1) as u32)
    }

    /// A write that makes the budget stricter. That is always safe, so it comes before all else, on every replica.
    pub fn tighten(&self) -> Option<Action> {
        let (wanted, present) = (self.min_available()?, self.view.budget?.min_available);
        (wanted > present).then_some(Action::SetBudget(Some(wanted)))
    }

    /// The next write that brings the budget, the guards and our own cordons in line.
    pub fn upkeep(&self, ledger: &Ledger) -> Option<Action> {
        let is_done_with = |node: &NodeName| ledger.slot.as_ref() != Some(node);
        let may = |action: &Action| self.view.may(action);
        let cordoned = self.view.nodes.iter().filter(|(name, node)| node.cordoned_by_us && is_done_with(name));
        if let Some(action) = cordoned.map(|(node, _)| Action::Uncordon(node.clone())).find(may) {
            return Some(action);
        }
        let wanted = self.min_available();
        if wanted != self.view.budget.map(|budget| budget.min_available) {
            return Some(Action::SetBudget(wanted)).filter(may);
        }
        // While some voter's node is unknown, any guard may be its own, and a drain that finds none spends no budget.
        let is_unsure = self.cluster.roster.is_empty() || self.cluster.unreported().is_some();
        let is_voter = |node: &NodeName| is_unsure || self.cluster.guarded().any(|state| state.node == node);
        let needless = self.view.guards.iter().filter(|(node, guard)| {
            self.has_guard(node) && (!self.is_on() || !is_voter(node) || **guard == Guard::Ended)
        });
        if let Some(action) = needless.map(|(node, _)| Action::DeleteGuard(node.clone())).find(may) {
            return Some(action);
        }
        // The keeper keeps a guard unready for as long as its step has the member disturbed. With a peer down,
        // that guard is what keeps a drain of this node out. Once the new pod runs, a guard does not slow it down.
        let is_due = |state: &&NodeState<'_>| {
            let has_sick_peer =
                self.cluster.voters().any(|peer| peer.node != state.node && peer.health != KnownHealth::Healthy);
            // The step may be an earlier one, with the order that holds the slot still to come.
            let is_taken = ledger.open.get(state.node).is_none_or(|open| state.report.taken >= open.id);
            let is_wanted_early = state
                .report
                .step
                .as_ref()
                .is_some_and(|step| step.disturbed && (step.reason == Code::Settling && is_taken || has_sick_peer));
            self.guard(state.node) == Guard::Absent
                && self.node(state.node).is_some_and(|node| !node.cordoned)
                && (is_done_with(state.node) || is_wanted_early)
        };
        self.cluster
            .guarded()
            .filter(|_| self.is_on())
            .filter(is_due)
            .map(|state| Action::CreateGuard(state.node.clone()))
            .find(may)
    }
}
