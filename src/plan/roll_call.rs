//! Who is in the cluster, and whose word about its health can be trusted.

use std::sync::LazyLock;

use super::View;
use super::targets::{Target, Targets};
use crate::api::cluster::Ledger;
use crate::api::report::{Health, MemberView, Report};
use crate::ids::NodeName;
use crate::settings::Invalid;
use crate::settings::version::Version;

static NO_REPORT: LazyLock<Report> = LazyLock::new(Report::default);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    Healthy,
    /// Its own node says that it does not serve, and no peer says otherwise.
    Broken,
    Unknown(String),
}

/// One node that has an EtcdMember.
#[derive(Debug)]
pub struct Seat<'a> {
    pub node: &'a NodeName,
    pub report: &'a Report,
    pub target: Option<&'a Target>,
    pub standing: Standing,
    pub is_voter: bool,
}

#[derive(Debug)]
pub struct RollCall<'a> {
    pub seats: Vec<Seat<'a>>,
    /// Every voter that a trusted report lists, whether or not a node speaks for it.
    pub roster: Vec<&'a MemberView>,
    pub invalid: Option<&'a Invalid>,
}

impl<'a> RollCall<'a> {
    pub fn take(view: &'a View, targets: &'a Targets, ledger: &Ledger) -> Self {
        let reports: Vec<_> =
            view.members.iter().map(|(node, m)| (node, m.report.as_ref().unwrap_or(&NO_REPORT))).collect();
        let is_ready = |node: &NodeName| view.nodes.get(node).is_some_and(|node| node.ready);
        let witnesses: Vec<_> = reports
            .iter()
            .filter(|(node, report)| {
                is_ready(node) && report.health == Some(Health::Healthy) && staleness(node, report, ledger).is_none()
            })
            .copied()
            .collect();

        let mut roster: Vec<&MemberView> = Vec::new();
        let sources = if witnesses.is_empty() { &reports } else { &witnesses };
        for member in sources.iter().flat_map(|(_, report)| &report.members).filter(|member| !member.learner) {
            if roster.iter().all(|listed| listed.id != member.id) {
                roster.push(member);
            }
        }
        let seat = |&(node, report): &(&'a NodeName, &'a Report)| Seat {
            node,
            report,
            target: targets.nodes.get(node),
            standing: staleness(node, report, ledger)
                .map_or_else(|| standing(report, is_ready(node), &witnesses), |why| Standing::Unknown(why.into())),
            is_voter: roster.iter().any(|member| Some(&member.id) == report.member_id.as_ref()),
        };
        let seats = reports.iter().map(seat).collect();
        Self { seats, roster, invalid: targets.revision.as_ref().err() }
    }

    pub fn voters(&self) -> impl Iterator<Item = &Seat<'a>> {
        self.seats.iter().filter(|seat| seat.is_voter)
    }

    /// A voter that no node speaks for.
    pub fn unseated(&self) -> Option<&MemberView> {
        let is_seated =
            |member: &MemberView| self.voters().any(|seat| seat.report.member_id.as_ref() == Some(&member.id));
        self.roster.iter().copied().find(|member| !is_seated(member))
    }
}

fn staleness(node: &NodeName, report: &Report, ledger: &Ledger) -> Option<&'static str> {
    if report.keeper_down {
        Some("its keeper is not running")
    } else if report.health.is_none() {
        Some("it has not reported a member")
    } else {
        // A keeper that lost its journal has taken nothing; any other report from before an answer is an old copy.
        let is_old =
            ledger.answered.get(node).is_some_and(|answered| report.taken < *answered && report.taken.epoch > 0);
        is_old.then_some("its report is out of date")
    }
}

fn standing(report: &Report, is_ready: bool, witnesses: &[(&NodeName, &Report)]) -> Standing {
    let says_healthy = report.health == Some(Health::Healthy);
    let disagrees = |witness: &Report| {
        let seen = report.member_id.as_ref().and_then(|id| witness.view_of(id));
        seen.is_some_and(|seen| (seen.health == Health::Healthy) != says_healthy)
    };
    match witnesses.iter().find(|(_, witness)| disagrees(witness)) {
        Some((witness, _)) if says_healthy => Standing::Unknown(format!("{witness} cannot reach its member")),
        Some((witness, _)) => Standing::Unknown(format!("it cannot reach its own member, though {witness} can")),
        // A kubelet uses its own node's API server, so a broken member soon makes its node NotReady.
        None if !says_healthy => Standing::Broken,
        None if is_ready => Standing::Healthy,
        None => Standing::Unknown("the node is NotReady".into()),
    }
}

impl Seat<'_> {
    pub fn is_updated(&self) -> bool {
        let runs_original = self.report.original.as_ref().is_some_and(|original| original.in_use);
        self.target.is_some_and(|target| {
            if target.is_original { runs_original } else { self.report.stamp.as_ref() == Some(&target.stamp) }
        })
    }

    pub fn is_leader(&self) -> bool {
        self.report.own_view().is_some_and(|own| own.leader)
    }

    pub fn version(&self) -> Option<Version> {
        self.report.version.as_ref()?.parse().ok()
    }
}
