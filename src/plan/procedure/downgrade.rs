//! One minor back, through etcd's downgrade API. The restarts are those of a rollout of the spec.

use super::course::Course;
use super::{Context, Phase, Work, rollout};
use crate::api::cluster::Ledger;
use crate::api::procedure::{DutyWork, Goal, Procedure};
use crate::plan::backups;
use crate::plan::cluster_state::{KnownHealth, NodeState};
use crate::plan::needs::{Situation, passed_preflight};
use crate::plan::reason::Reason;
use crate::plan::tasks::Tasks;
use crate::settings::upgrade;
use crate::settings::upkeep::BeforeUpgrade;

/// Every node does it, so that none is left with an order to begin.
const END: Phase = Phase {
    name: "end the downgrade in etcd",
    work: Work::Duty(|_, _| Some(DutyWork::EndDowngrade {})),
    is_done: |it, state| it.result(state, Some(DutyWork::EndDowngrade {})).is_some(),
};

pub const COURSE: Course = Course {
    phases: &[
        Phase {
            name: "try the older image on every node",
            work: Work::OnEveryNode(rollout::for_preflight),
            is_done: |it, state| it.is(|it| it.checked) || state.is_updated() || passed_preflight(state).is_ok(),
        },
        Phase {
            name: "take a snapshot",
            work: Work::Once(|it, _| Reason::Snapshot(snapshot(it).err().unwrap_or_default())),
            is_done: |it, _| it.is(|it| it.committed) || snapshot(it).is_ok(),
        },
        Phase {
            name: "have etcd rewrite each member's data for the older minor",
            work: Work::Duty(|it, _| Some(DutyWork::BeginDowngrade { minor: minor(it)? })),
            is_done: |it, state| {
                // A member that does not answer cannot say so.
                let is_away = state.health != KnownHealth::Healthy || state.report.step.is_some();
                has_arrived(it, state) || state.report.older_minor == minor(it) || is_away && it.is(|it| it.committed)
            },
        },
        Phase {
            name: "restart the members on the older image, one at a time",
            work: Work::Restart,
            is_done: has_arrived,
        },
        END,
    ],
    reversible: 3,
    way_back: &[END],
    review,
    conclusion: |it| format!("every member runs etcd 3.{}", minor(it).unwrap_or_default()),
};

fn minor(context: &Context<'_>) -> Option<u32> {
    under_way(context.ledger)
}

/// The minor that the members are on their way down to.
pub fn under_way(ledger: &Ledger) -> Option<u32> {
    match ledger.procedure.as_ref()? {
        Procedure { goal: Goal::Downgrade { minor }, called_off: None, .. } => Some(*minor),
        _ => None,
    }
}

fn has_arrived(context: &Context<'_>, state: &NodeState<'_>) -> bool {
    state.version().map(|version| version.minor) == minor(context) && state.report.step.is_none()
}

fn snapshot(Context { situation, ledger, .. }: &Context<'_>) -> Result<(), String> {
    match situation.spec.backup.before_upgrade {
        BeforeUpgrade::Skip => Ok(()),
        BeforeUpgrade::Node | BeforeUpgrade::S3 => {
            backups::before_upgrade(&Tasks { view: situation.view, cluster: situation.cluster, ledger })
        }
    }
}

pub(super) fn goal(situation: &Situation<'_>, ledger: &Ledger) -> Result<Goal, String> {
    let cluster = situation.cluster;
    if let Some(stop) = cluster.invalid.cloned().map(Reason::InvalidSpec).or_else(|| Reason::of_failures(ledger)) {
        return Err(stop.to_string());
    }
    let newest = cluster.voters().filter_map(NodeState::version).max().map_or(0, |version| version.minor);
    let targets: Vec<_> = cluster.voters().filter_map(|state| state.target?.config.version()).collect();
    if targets.is_empty() || targets.iter().any(|target| target.minor >= newest) {
        return Err(format!("the spec asks for no older minor than 3.{newest}; name an image of the minor before it"));
    }
    targets.iter().try_for_each(|target| upgrade::check_downgrade(newest, *target))?;
    if let Some(state) = cluster.voters().find(|state| state.report.stamp.is_none()) {
        return Err(format!(
            "{}: the member still runs the manifest that it was found with; roll out a release of 3.{newest} first",
            state.node
        ));
    }
    Ok(Goal::Downgrade { minor: newest - 1 })
}

fn review(context: &Context<'_>, _: &mut Goal) -> Option<String> {
    let (situation, minor) = (context.situation, minor(context)?);
    let voters = || situation.cluster.voters();
    let is_other = |state: &NodeState<'_>| {
        let target = state.target.and_then(|target| target.config.version());
        target.is_some_and(|target| target.minor != minor || upgrade::check_downgrade(minor + 1, target).is_err())
    };
    if voters().any(is_other) {
        return Some("the spec has changed to another version".into());
    }
    let invalid = situation.cluster.invalid.cloned().map(Reason::InvalidSpec);
    let unfit = invalid.or_else(|| voters().find_map(|state| situation.failed_preflight(state)));
    let stop = Reason::of_failures(context.ledger).or(unfit.filter(|_| !context.is(|it| it.committed)));
    stop.map(|reason| reason.to_string())
}

pub(super) fn holds(procedure: &Procedure, minor: u32, state: &NodeState<'_>) -> bool {
    match state.version().is_some_and(|version| version.minor > minor) {
        true => !procedure.committed || state.report.older_minor != Some(minor),
        false => !procedure.committed && state.health != KnownHealth::Broken,
    }
}
