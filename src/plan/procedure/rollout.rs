//! A revision's way across the cluster.

use super::handoff;
use super::{Context, Phase, Work};
use crate::api::cluster::Ledger;
use crate::api::member::Verb;
use crate::plan::backups;
use crate::plan::cluster_state::NodeState;
use crate::plan::needs::{Need, Situation, passed_preflight};
use crate::plan::reason::Reason;
use crate::plan::tasks::Tasks;
use crate::settings::upkeep::BeforeUpgrade;
use crate::settings::version::Version;

pub const PHASES: [Phase; 5] = [
    Phase {
        name: "preflight on every node",
        work: Work::OnEveryNode(for_preflight),
        is_done: |_, state| state.is_updated() || passed_preflight(state).is_ok(),
    },
    Phase { name: "a snapshot", work: Work::Once(for_snapshot), is_done: |context, _| snapshot(context).is_ok() },
    Phase {
        name: "the first member",
        work: Work::Restart,
        is_done: |it, _| it.situation.cluster.voters().any(NodeState::is_updated),
    },
    Phase {
        name: "the bake",
        work: Work::Await(for_bake),
        is_done: |it, state| it.ledger.bake.as_ref().is_none_or(|bake| bake.node != *state.node),
    },
    Phase { name: "the other members", work: Work::Restart, is_done: |_, state| state.is_updated() },
];

pub(super) fn for_preflight(_: &Context<'_>, behind: &[&NodeState<'_>]) -> Reason {
    passed_preflight(behind[0]).err().unwrap_or_else(|| Reason::NotUpdated(behind[0].node.clone()))
}

fn snapshot(Context { situation, ledger, next }: &Context<'_>) -> Result<(), String> {
    // A bake comes first, or the snapshot would age through it.
    match ledger.bake.is_none() && next.is_some_and(|need| needs_snapshot(situation, need, ledger)) {
        true => backups::before_upgrade(&Tasks { view: situation.view, cluster: situation.cluster, ledger }),
        false => Ok(()),
    }
}

fn for_snapshot(context: &Context<'_>, _: &[&NodeState<'_>]) -> Reason {
    Reason::Snapshot(snapshot(context).err().unwrap_or_default())
}

fn for_bake(context: &Context<'_>, behind: &[&NodeState<'_>]) -> Reason {
    Reason::Baking(behind[0].node.clone(), context.situation.spec.rollout.bake_seconds)
}

/// Whether this would be the first member to be adopted or to change its version.
pub fn needs_snapshot(situation: &Situation<'_>, need: &Need<'_>, ledger: &Ledger) -> bool {
    let is_first = !ledger.has_snapshot && situation.view.status.current_revision.is_none();
    let adopts = is_first && handoff::legacy(need.state).is_some();
    let upgrades = changes_version(need.state) && ledger.snapshot_for.is_none();
    need.verb == Verb::Apply && (adopts || upgrades) && situation.spec.backup.before_upgrade != BeforeUpgrade::Skip
}

pub fn changes_version(state: &NodeState<'_>) -> bool {
    // An original that kubeadm has just rewritten names another version than the process that still answers.
    let is_original = state.report.original.as_ref().is_some_and(|original| original.in_use);
    let image = state.report.base.as_ref().filter(|_| is_original).and_then(|base| base.image.as_deref());
    let coming = image.and_then(Version::in_tag).or(state.version());
    state.target.is_some_and(|target| [state.version(), coming] != [target.config.version(); 2])
}
