//! Who is in the cluster, and whose word about its health can be trusted.

use std::sync::LazyLock;

use super::View;
use super::targets::{Target, Targets};
use crate::api::cluster::Ledger;
use crate::api::freshness::Part;
use crate::api::member::Verb;
use crate::api::report::{Health, Lineage, MemberView, Report};
use crate::code::Code;
use crate::ids::{MemberId, NodeName};
use crate::safety::{Condition, Doing, Stop, Unsafe, Voter, Voters, may_stop};
use crate::settings::Invalid;
use crate::settings::version::Version;

static NO_REPORT: LazyLock<Report> = LazyLock::new(Report::default);
const LEFT_BEHIND: &str = "it has yet to rejoin the restored cluster";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KnownHealth {
    Healthy,
    /// Its own node says that it does not serve, and no peer says otherwise.
    Broken,
    Unknown(String),
}

/// One node that has an EtcdMember.
#[derive(Debug)]
pub struct NodeState<'a> {
    pub node: &'a NodeName,
    pub report: &'a Report,
    pub target: Option<&'a Target>,
    pub health: KnownHealth,
    pub is_voter: bool,
    /// Its report is of a cluster that a restore has replaced.
    pub is_left_behind: bool,
    /// It is no voter now, but is on its way to being one again.
    pub is_returning: bool,
    /// Its Node is Ready.
    pub is_ready: bool,
    /// Its health is unknown though its node lives: the Node is Ready, or its peers see the member serve.
    pub is_doubted: bool,
    /// The part whose silence makes the report stale.
    pub silent: Option<Part>,
    /// Its own fresh report says so and no peer says otherwise, whether or not the Node is Ready.
    pub serves: bool,
    /// Some peer's fresh report says that the member serves.
    pub is_seen_serving: bool,
}

#[derive(Debug)]
pub struct ClusterState<'a> {
    pub nodes: Vec<NodeState<'a>>,
    /// Every voter that a trusted report lists, whether or not a node speaks for it.
    pub roster: Vec<&'a MemberView>,
    pub invalid: Option<&'a Invalid>,
    /// `Targets::versions`.
    pub versions: String,
}

impl<'a> ClusterState<'a> {
    pub fn take(view: &'a View, targets: &'a Targets, ledger: &Ledger) -> Self {
        let reports: Vec<_> =
            view.members.iter().map(|(node, m)| (node, m.report.as_ref().unwrap_or(&NO_REPORT))).collect();
        let lineage = lineage(view);
        let is_left_behind = |report: &Report| {
            lineage.zip(report.cluster_id.as_ref()).is_some_and(|(lineage, id)| lineage.replaces.contains(id))
        };
        let staleness = |node: &NodeName, report: &Report| {
            is_left_behind(report).then_some(LEFT_BEHIND).or_else(|| staleness(view, node, report, ledger))
        };
        let witnesses: Vec<_> = reports
            .iter()
            .filter(|(node, report)| {
                view.is_ready(node)
                    && report.health == Some(Health::Healthy)
                    && staleness(node, report).is_none()
                    && !is_removed(view, node)
            })
            .copied()
            .collect();

        let mut roster: Vec<&MemberView> = Vec::new();
        let sources = if witnesses.is_empty() { &reports } else { &witnesses };
        let sources = sources.iter().filter(|(_, report)| !is_left_behind(report));
        for member in sources.flat_map(|(_, report)| &report.members).filter(|member| !member.learner) {
            if roster.iter().all(|listed| listed.id != member.id) {
                roster.push(member);
            }
        }
        let state = |&(node, report): &(&'a NodeName, &'a Report)| {
            let is_voter = roster.iter().any(|member| Some(&member.id) == report.member_id.as_ref());
            let is_being_replaced = ledger.open.get(node).is_some_and(|open| open.verb == Verb::Replace);
            let stale = staleness(node, report).map(|why| KnownHealth::Unknown(why.into()));
            let is_seen_serving = |(_, witness): &(&NodeName, &Report)| {
                let seen = report.member_id.as_ref().and_then(|id| witness.view_of(id));
                seen.is_some_and(|seen| seen.health == Health::Healthy)
            };
            let is_seen_serving = witnesses.iter().any(is_seen_serving);
            let lives = stale.is_none() && (view.is_ready(node) || is_seen_serving);
            let serves = stale.is_none() && known_health(report, true, &witnesses) == KnownHealth::Healthy;
            let health = stale.unwrap_or_else(|| known_health(report, view.is_ready(node), &witnesses));
            NodeState {
                node,
                report,
                target: targets.nodes.get(node),
                is_ready: view.is_ready(node),
                is_doubted: lives && matches!(health, KnownHealth::Unknown(_)),
                health,
                silent: silence(view, node),
                serves,
                is_seen_serving,
                is_voter,
                is_left_behind: is_left_behind(report),
                is_returning: !is_voter && (report.rebuilding || is_being_replaced || is_left_behind(report)),
            }
        };
        let nodes = reports.iter().map(state).collect();
        Self { nodes, roster, invalid: targets.revision.as_ref().err(), versions: targets.versions() }
    }

    pub fn voters(&self) -> impl Iterator<Item = &NodeState<'a>> {
        self.nodes.iter().filter(|state| state.is_voter)
    }

    /// P1 and P2, as far as reports can tell. The keeper asks every member again. Every member must be known to be
    /// healthy and at rest, but for those on which the caller has a `verdict` of its own.
    pub fn may_restart<'s>(
        &'s self,
        who: &'s NodeName,
        verdict: impl Fn(&NodeState<'_>) -> Option<bool>,
        allows_downtime: bool,
    ) -> Result<(), Unsafe<&'s NodeName>> {
        let voter = |state: &'s NodeState<'_>| {
            let is_fit = verdict(state).unwrap_or(state.health == KnownHealth::Healthy && state.report.step.is_none());
            let condition = if is_fit { Condition::Serving } else { Condition::Unknown };
            Voter { key: state.node, votes: true, condition, doing: Doing::Nothing }
        };
        may_stop(
            &Voters { all: self.voters().map(voter).collect(), has_served: true },
            who,
            Stop::Restart,
            allows_downtime,
        )
    }

    /// How many voters there are, with those that will be back.
    pub fn strength(&self) -> usize {
        let count = |holds: fn(&NodeState<'_>) -> bool| self.nodes.iter().filter(|state| holds(state)).count();
        // A node whose report is from before a restore may be the voter that nobody speaks for.
        let unreported = self.roster.len().saturating_sub(count(|state| state.is_voter));
        self.roster.len() + count(|state| state.is_returning)
            - unreported.min(count(|state| state.is_returning && state.is_left_behind))
    }

    /// The voters, and those that will be: a node that is drained as a learner may be rebooted as a voter.
    pub fn guarded(&self) -> impl Iterator<Item = &NodeState<'a>> {
        self.nodes.iter().filter(|state| state.is_voter || state.is_returning)
    }

    pub fn state(&self, node: &str) -> Option<&NodeState<'a>> {
        self.nodes.iter().find(|state| state.node.0 == node)
    }

    pub fn healthy(&self) -> impl Iterator<Item = &NodeState<'a>> {
        self.voters().filter(|state| state.health == KnownHealth::Healthy)
    }

    pub fn backup_owners(&self) -> Vec<String> {
        let current = self.nodes.iter().filter(|state| !state.is_left_behind);
        current.flat_map(|state| &state.report.backup_owners).cloned().collect()
    }

    /// What to call a member: its node, or else its own name or id.
    pub fn label(&self, id: &MemberId) -> String {
        let state = self.nodes.iter().find(|state| state.report.member_id.as_ref() == Some(id));
        let name =
            self.nodes.iter().find_map(|state| Some(&state.report.view_of(id)?.name)).filter(|name| !name.is_empty());
        state.map(|state| &state.node.0).or(name).unwrap_or(&id.0).clone()
    }

    /// A voter that no node speaks for.
    pub fn unreported(&self) -> Option<&MemberView> {
        let is_reported =
            |member: &MemberView| self.voters().any(|state| state.report.member_id.as_ref() == Some(&member.id));
        self.roster.iter().copied().find(|member| !is_reported(member))
    }
}

/// The latest restore that any node reports.
pub fn lineage(view: &View) -> Option<&Lineage> {
    let all = view.members.values().filter_map(|member| member.report.as_ref()?.lineage.as_ref());
    all.max_by_key(|lineage| (lineage.replaces.len(), lineage.epoch))
}

/// Whether most of the other nodes that serve no longer list this node's member. One alone proves nothing: a dead
/// node's last report stays as it was, and knows of no member that has joined since.
pub fn is_removed(view: &View, node: &NodeName) -> bool {
    let Some(id) = view.members.get(node).and_then(|member| member.report.as_ref()?.member_id.as_ref()) else {
        return false;
    };
    let cluster = lineage(view).map(|lineage| &lineage.cluster);
    let others = view
        .members
        .iter()
        .filter(|(other, _)| *other != node && view.is_ready(other) && silence(view, other).is_none());
    let witnesses = others.filter_map(|(_, member)| member.report.as_ref()).filter(|report| {
        let is_current = cluster.is_none() || report.cluster_id.as_ref() == cluster;
        is_current && report.health == Some(Health::Healthy) && !report.members.is_empty()
    });
    witnesses.map(|witness| if witness.view_of(id).is_none() { 1 } else { -1 }).sum::<i32>() > 0
}

fn silence(view: &View, node: &NodeName) -> Option<Part> {
    let member = view.members.get(node)?;
    let keeper = member.report.as_ref().is_some_and(|report| report.keeper_down).then_some(Part::Keeper);
    member.silent_since.is_some().then_some(Part::Agent).or(keeper)
}

fn staleness(view: &View, node: &NodeName, report: &Report, ledger: &Ledger) -> Option<&'static str> {
    if let Some(part) = silence(view, node) {
        Some(if part == Part::Keeper { "its keeper is not running" } else { "its agent is silent" })
    } else if report.health.is_none() {
        Some("it has not reported a member")
    } else {
        // A keeper that lost its journal has taken nothing; any other report from before an answer is an old copy.
        let answered = ledger.answered.get(node).filter(|it| report.taken.epoch > 0 || report.adoption == it.adoption);
        let is_old = answered.is_some_and(|answered| report.taken < answered.order);
        is_old.then_some("its report is out of date")
    }
}

fn known_health(report: &Report, is_ready: bool, witnesses: &[(&NodeName, &Report)]) -> KnownHealth {
    let says_healthy = report.health == Some(Health::Healthy);
    let disagrees = |witness: &Report| {
        let seen = report.member_id.as_ref().and_then(|id| witness.view_of(id));
        seen.is_some_and(|seen| (seen.health == Health::Healthy) != says_healthy)
    };
    match witnesses.iter().find(|(_, witness)| disagrees(witness)) {
        Some((witness, _)) if says_healthy => KnownHealth::Unknown(format!("{witness} cannot reach its member")),
        Some((witness, _)) => KnownHealth::Unknown(format!("it cannot reach its own member, though {witness} can")),
        // A kubelet uses its own node's API server, so a broken member soon makes its node NotReady.
        None if !says_healthy => KnownHealth::Broken,
        None if is_ready => KnownHealth::Healthy,
        None => KnownHealth::Unknown("the node is NotReady".into()),
    }
}

impl NodeState<'_> {
    pub fn is_updated(&self) -> bool {
        let runs_original = self.report.original.as_ref().is_some_and(|original| original.in_use);
        self.target.is_some_and(|target| {
            if target.is_original { runs_original } else { self.report.stamp.as_ref() == Some(&target.stamp) }
        })
    }

    fn has_problem(&self, reason: Code) -> bool {
        self.report.problem.as_ref().is_some_and(|problem| problem.reason == reason)
    }

    pub fn is_wiped(&self) -> bool {
        self.has_problem(Code::NoData)
    }

    /// Its keeper cannot connect to the member, which a revision may have caused.
    pub fn is_blind(&self) -> bool {
        self.has_problem(Code::CertificateRefused)
    }

    /// Its base may be about to change, and with that its target.
    pub fn awaits_edit(&self) -> bool {
        self.has_problem(Code::EditUnproven)
    }

    /// For a node of which too little is known. A member that may serve is never one to remove, nor one on a Ready Node.
    pub fn remedy(&self) -> String {
        let node = self.node;
        match self.silent {
            Some(Part::Agent) if self.is_seen_serving => "check the agent's pod there; the member serves".into(),
            Some(Part::Agent) if self.is_ready => "check the agent's pod there".into(),
            _ if self.is_seen_serving || self.is_doubted || self.silent == Some(Part::Keeper) => {
                "run `etcd-warden doctor` there".into()
            }
            Some(_) | None => format!(
                "check the machine and its agent's pod. Only if the machine is gone for good, run `etcd-warden member remove {node}` and delete its Node"
            ),
        }
    }

    pub fn is_leader(&self) -> bool {
        self.report.own_view().is_some_and(|own| own.leader)
    }

    pub fn version(&self) -> Option<Version> {
        self.report.version.as_ref()?.parse().ok()
    }
}
