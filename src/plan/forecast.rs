//! What applying a spec would do, by the planner's own rules.

use super::budget::Budget;
use super::cluster_state::ClusterState;
use super::kubeadm::{self, KubeadmConfig};
use super::needs::Situation;
use super::procedure::course;
use super::reason::{Reason, Stage};
use super::targets::Targets;
use super::window;
use super::{MemberView, NodeView, View, attention, choose, ledger};
use crate::api::procedure::Goal;
use crate::api::report::{self, Health, Original, Preflight, Report, Verdict};
use crate::api::task::{EtcdTaskSpec, Job, Origin};
use crate::code::Notice;
use crate::ids::NodeName;
use crate::settings::Invalid;
use crate::settings::base::Base;
use crate::settings::config::MemberConfig;
use crate::settings::spec::Spec;
use crate::settings::version::Version;
use crate::step::preflight::quota_fault;

#[derive(Debug)]
pub struct Forecast {
    /// The members that would restart, in their order.
    pub steps: Vec<(NodeName, MemberConfig)>,
    /// What would hold the rollout up as things stand. Preflight is taken to pass, as far as reports cannot tell.
    pub blocked: Option<Notice>,
    pub warnings: Vec<Notice>,
    pub takes_snapshot: bool,
    /// When the window opens that the rollout would wait for.
    pub awaits_window: Option<String>,
    /// What `rollout downgrade` would do, if the spec calls for that.
    pub downgrade: Option<Goal>,
    /// What it becomes once the rollout is complete, if it changes.
    pub kubeadm: Option<KubeadmConfig>,
}

/// `view` has the spec to be applied in place of the present one.
pub fn of(mut view: View) -> Result<Forecast, Invalid> {
    let targets = Targets::of(&view);
    let number = view.revisions.get(&targets.revision.clone()?.name()).copied().or(Some(-1));
    for (node, target) in &targets.nodes {
        if let Some(report) = view.members.get_mut(node).and_then(|member| member.report.as_mut()) {
            let fault = report.database.and_then(|now| quota_fault(target.config.quota(), now.quota, now.size));
            let verdict = if fault.is_some() { Verdict::Failed } else { Verdict::Passed };
            let foreseen = Preflight { stamp: target.stamp.clone(), verdict, message: fault.unwrap_or_default() };
            report
                .preflight
                .take_if(|preflight| preflight.stamp != target.stamp || preflight.verdict == Verdict::Running);
            report.preflight.get_or_insert(foreseen);
        }
    }
    view.tasks.clear();
    // What the rollout would meet inside its window is of more use than that it waits.
    let awaits_window = window::closed_until(&view);
    view.spec.iter_mut().for_each(|spec| spec.window = None);
    let downgrade = procedure(&view, &EtcdTaskSpec::new(Job::Downgrade, None, Origin::User)).ok().map(|(goal, _)| goal);
    let mut ledger = ledger::settle(&view, &targets, number);
    let cluster = ClusterState::take(&view, &targets, &ledger);
    let budget = Budget { view: &view, cluster: &cluster };
    let mut nodes: Vec<_> = cluster.voters().filter(|state| !state.is_updated()).collect();
    nodes.sort_by_key(|state| budget.rank(state));
    let is_managed = view.is_managed();
    let steps = nodes
        .iter()
        .filter(|_| is_managed)
        .filter_map(|state| Some((state.node.clone(), MemberConfig::clone(&state.target?.config))))
        .collect();
    let choose::Outlook { reason, is_upgrade_near, .. } = choose::choose(&budget, &mut ledger, number);
    let goes_on = reason.stage() == Stage::Done
        || matches!(reason, Reason::Rolling(..) | Reason::Baking(..) | Reason::Snapshot(_) | Reason::BudgetClosed(_));
    let mut blocked = (!goes_on).then(|| reason.notice());
    let silence = view.status.members.iter().find_map(|member| Some((&member.node, member.silent.as_ref()?)));
    if let Some((blocked, (node, silence))) = blocked.as_mut().zip(silence) {
        blocked.message += &format!(". The {} of {node} has been silent since {}", silence.part, silence.since);
    }
    Ok(Forecast {
        steps,
        blocked,
        warnings: attention::unknown_nodes(&view).chain(kubeadm::warning(&view, &cluster)).collect(),
        takes_snapshot: is_upgrade_near,
        awaits_window,
        downgrade,
        kubeadm: kubeadm::after_rollout(&view, &cluster, number),
    })
}

/// What a task would set out to do and what it would wait for first, or why it would be refused.
pub fn procedure(view: &View, task: &EtcdTaskSpec) -> Result<(Goal, Option<Notice>), String> {
    let (targets, spec) = (Targets::of(view), view.spec.as_ref().map_err(Invalid::to_string)?);
    let number = targets.revision.as_ref().ok().and_then(|revision| view.revisions.get(&revision.name()));
    let ledger = ledger::settle(view, &targets, number.copied().or(Some(-1)));
    let situation = Situation { view, cluster: &ClusterState::take(view, &targets, &ledger), spec };
    let wait = course::unrest(&situation, &ledger);
    if let Some(stop @ (Reason::Released | Reason::Discovering)) = &wait {
        return Err(stop.to_string());
    }
    Ok((course::goal_of(&situation, &ledger, task)?, wait.as_ref().map(Reason::notice)))
}

/// The view that adopting these members would give, each with whether it is healthy.
pub fn before_adoption(mut spec: Spec, members: Vec<(NodeName, Base, bool)>) -> View {
    // Guards are made as adoption begins, and a mirror pod cannot show whether a handoff would wait.
    (spec.guard.enabled, spec.handoff) = Default::default();
    let health = |is_healthy| if is_healthy { Health::Healthy } else { Health::NotServing };
    let listing = |(node, _, is_healthy): &(NodeName, Base, bool)| report::MemberView {
        peer_urls: Vec::new(),
        id: node.0.as_str().into(),
        name: node.0.clone(),
        health: health(*is_healthy),
        learner: false,
        leader: false,
    };
    let (mut view, roster) = (View::of(spec), members.iter().map(listing).collect::<Vec<_>>());
    for (node, base, is_healthy) in members {
        let report = Report {
            member_id: Some(node.0.as_str().into()),
            health: Some(health(is_healthy)),
            version: base.image.as_deref().and_then(Version::in_tag).map(|version| version.to_string()),
            members: roster.clone(),
            original: Some(Original { in_use: true, can_wait: true, ..Original::default() }),
            base: Some(base),
            ..Report::default()
        };
        view.nodes.insert(node.clone(), NodeView { ready: true, ..NodeView::default() });
        view.members.insert(node, MemberView { report: Some(report), ..MemberView::default() });
    }
    view
}
