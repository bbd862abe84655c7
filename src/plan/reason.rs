//! Where a rollout stands, and why. The variant's name is the condition's reason.

use crate::api::cluster::Ledger;
use crate::ids::NodeName;
use crate::settings::Invalid;

crate::code::reasons!(
    #[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
    pub enum Reason {
        #[error("every member runs revision {0}")]
        Complete(i64),
        #[error("every member runs the manifest that it was found with")]
        LegacyRestored,
        #[error("the cluster is released: etcd runs on, unmanaged")]
        Released,

        #[error("the rollout is paused; unset rollout.paused, or run `etcd-warden rollout resume`")]
        Paused,
        #[error("{0} member(s) run the new revision, as rollout.canary asks; raise or unset it to go on")]
        CanaryReached(usize),
        #[error(
            "the API was restored from a backup, so this spec may be old; check it, then run `etcd-warden rollout resume`"
        )]
        Restored,
        #[error("{0}: the manifest is not the one that was rolled out; undo the edit, or set driftPolicy to Revert")]
        Drifted(NodeName),

        #[error("{0}; no member was touched")]
        InvalidSpec(Invalid),
        #[error("{0}: {1}")]
        VersionRefused(NodeName, String),
        #[error("{0}: the manifest was changed to a newer image, which is not downgraded; set spec.image to {1}")]
        NewerImageHeld(NodeName, String),
        #[error("{0}: {1}")]
        KubeadmHalfway(NodeName, String),
        #[error("{0}: {1}")]
        PreflightFailed(NodeName, String),
        /// Each node that it failed on, with the cause.
        #[error("{0}. Change the spec, or run `etcd-warden rollout undo` or `rollout restart`")]
        RevisionFailed(String),
        #[error("{0}: {1}")]
        NodeBlocked(NodeName, String),
        #[error("{0}: {1}")]
        HandoffRefused(NodeName, String),
        #[error("{0} and {1} belong to different etcd clusters; stop the member that does not belong")]
        ForeignCluster(NodeName, NodeName),
        #[error("etcd has raised the alarm CORRUPT for {0}; run `etcd-warden member replace --local` on that node")]
        Corrupt(String),
        #[error("{0}")]
        WriteRefused(String),

        #[error("{0}: {1}, so it is not known what the member runs now; {2}")]
        Unconfirmed(NodeName, String, String),

        #[error(
            "no node has reported an etcd member yet; `kubectl -n etcd-warden get pods` shows the agents and keepers"
        )]
        Discovering,
        #[error(
            "no node reports the member {0} yet{1}; if that lasts, check the agent and keeper on its node. Only if that machine is gone for good, run `etcd-warden member remove {0}`"
        )]
        MemberWithoutNode(String, &'static str),
        #[error("{0}: {1}")]
        Preflight(NodeName, String),
        #[error(
            "{0}: the revision is new here, so it serves on this member for {1} s (rollout.bakeSeconds) before the next"
        )]
        Baking(NodeName, u32),
        #[error("the first restart waits for a snapshot: {0}")]
        Snapshot(String),
        #[error("with {0} member(s) a restart stops the cluster; set rollout.allowDowntime to accept that")]
        DowntimeNotAllowed(usize),
        #[error("{0}: {1}, so no other member is disturbed; {2}")]
        MemberUnhealthy(NodeName, String, String),
        #[error("{0}: {1}")]
        Rolling(NodeName, String),
        #[error("{0}: {1}")]
        AwaitingLegacy(NodeName, String),
        #[error("{0} holds the disruption budget: {1}")]
        BudgetHeld(NodeName, &'static str),
        #[error("{0}: waiting for the disruption budget to show room; if that lasts, check kube-controller-manager")]
        BudgetClosed(NodeName),
        #[error("{0}: draining; waiting for {1}")]
        Draining(NodeName, String),
        #[error(
            "{0}: the member is not known to run its target, and cannot be given an order yet; if that lasts, check it and its keeper"
        )]
        NotUpdated(NodeName),
        #[error("{0}: {1}")]
        Procedure(NodeName, String),
        #[error("{0}: its restart waits for spec.window, which opens at {1}; to go on now, take the window out")]
        OutsideWindow(NodeName, String),
    }
);

/// What a reason means for the conditions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Done,
    Paused,
    /// Nothing more happens until someone acts.
    Stopped,
    Progressing,
    /// All was done when it was last heard of.
    Unknown,
}

impl Reason {
    pub fn of_failures(ledger: &Ledger) -> Option<Self> {
        let all: Vec<_> = ledger.failures.iter().map(|(node, why)| format!("{node}: {why}")).collect();
        (!all.is_empty()).then(|| Self::RevisionFailed(all.join(". ")))
    }
    pub fn stage(&self) -> Stage {
        match self {
            Self::Complete(_) | Self::LegacyRestored | Self::Released => Stage::Done,
            Self::Paused | Self::CanaryReached(_) | Self::Restored | Self::OutsideWindow(..) => Stage::Paused,
            Self::InvalidSpec(_)
            | Self::Drifted(_)
            | Self::VersionRefused(..)
            | Self::NewerImageHeld(..)
            | Self::KubeadmHalfway(..)
            | Self::PreflightFailed(..)
            | Self::RevisionFailed(..)
            | Self::NodeBlocked(..)
            | Self::HandoffRefused(..)
            | Self::ForeignCluster(..)
            | Self::Corrupt(_)
            | Self::WriteRefused(_) => Stage::Stopped,
            Self::Unconfirmed(..) => Stage::Unknown,
            Self::Discovering
            | Self::MemberWithoutNode(..)
            | Self::Preflight(..)
            | Self::Baking(..)
            | Self::Snapshot(_)
            | Self::DowntimeNotAllowed(_)
            | Self::MemberUnhealthy(..)
            | Self::AwaitingLegacy(..)
            | Self::BudgetHeld(..)
            | Self::BudgetClosed(_)
            | Self::Draining(..)
            | Self::NotUpdated(_)
            | Self::Procedure(..)
            | Self::Rolling(..) => Stage::Progressing,
        }
    }
}
