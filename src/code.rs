//! The word for each reason, as the status, reports and metrics carry it. Users' alerts match on these.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! codes {
    ($($name:ident,)*) => {
        #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(from = "String", into = "String")]
        pub enum Code {
            $($name,)*
            /// No word, or that of a later release, which is passed on as it is.
            Other(String),
        }

        impl Code {
            const ALL: &[Self] = &[$(Self::$name),*];

            pub fn name(&self) -> &str {
                match self {
                    $(Self::$name => stringify!($name),)*
                    Self::Other(name) => name,
                }
            }
        }
    };
}

codes! {
    // On a node.
    NoManifest, TwoManifests, LegacyReturned, OwnedBySystemd, StandbyOrphaned, CannotAdopt, NotIdentified, Learner,
    Removed, ForeignMember, NoData, MissingFile, JournalDamaged, DiskFault, Supplanted, SecondCluster, EditUnproven,
    Moved, WrongCa, NoEarlierManifest, NotLastRevision, OtherRevision, PastReturn, FailedElsewhere,
    KubeletNotSyncing, KubeadmRunning, Preflight, OldImageNotHeld, VersionRefused, NewerImage, Corrupt,
    PeerUnhealthy, PeerBusy, WatchingPeers, AskingForRoom, DowntimeNotAllowed, KeeperSilent, VoteNeeded, NotServing,
    OpeningDetour, Stopping, Starting, NeverStarted, Loading, Joining, PeerAtFault, NewAlarm, CatchingUp,
    ClosingDetour, ApiNotReady, TryingClients, Unreached, UnreachedBy, LargeWrite, Settling, Defragmenting,
    ToolsStarting, Building, Crashed, NoQuorum, OnlyMember, MissedUpgrade, OtherCorrupt, OtherLearner, JoinBlocked,
    Refused, CertificateRefused, EtcdRefused, KeeperDoesNotStart, KeeperNotInstalled, NoRestoreTools, V2Data,
    AddressLost, AddressKept, RestartingApiServer, DataNotTried, ChangeLogBehind, ChangeLogRetention,
    // In the cluster.
    Complete, LegacyRestored, Released, Paused, CanaryReached, Restored, Drifted, InvalidSpec, NewerImageHeld,
    KubeadmHalfway, PreflightFailed, RevisionFailed, NodeBlocked, HandoffRefused, ForeignCluster, WriteRefused,
    Unconfirmed, Discovering, MemberWithoutNode, Baking, Snapshot, MemberUnhealthy, Rolling, AwaitingLegacy,
    BudgetHeld, BudgetClosed, Draining, NotUpdated, AgentSilent, Alarm, AsExpected, BackupFailed, BackupMoved,
    BackupOverdue, BackupUnreadable, BackupsLeftBehind, Certificate, KubeadmVersion, NoQuorumKnown, NotRejoined,
    OperatorSilent, Quorum, QuotaNear, UnknownNode, Procedure, OutsideWindow, OldCaTrusted, DowngradeLeft,
    DrillFailed, DrillNotRun, BackupsOnNodesOnly, NoKit,
}

/// Declares an enum of sentences. Each variant must have a `Code` of its name.
macro_rules! reasons {
    ($(#[$outer:meta])* pub enum Reason { $($(#[$inner:meta])* $name:ident $(($($field:ty),*))?,)* }) => {
        $(#[$outer])*
        pub enum Reason { $($(#[$inner])* $name $(($($field),*))?,)* }

        impl Reason {
            pub fn notice(&self) -> $crate::code::Notice {
                let code = match self { $(Self::$name { .. } => $crate::code::Code::$name,)* };
                $crate::code::Notice::new(code, self.to_string())
            }
        }
    };
}
pub(crate) use reasons;

/// A typed reason as it is shown: a word for programs, and a sentence that names the node, the cause and the remedy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Notice {
    #[schemars(with = "String")]
    pub reason: Code,
    pub message: String,
}

impl Notice {
    pub fn new(reason: Code, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }
}

impl Default for Code {
    fn default() -> Self {
        Self::Other(String::new())
    }
}

impl From<String> for Code {
    fn from(name: String) -> Self {
        Self::ALL.iter().find(|code| code.name() == name).cloned().unwrap_or(Self::Other(name))
    }
}

impl From<Code> for String {
    fn from(code: Code) -> Self {
        code.name().into()
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

#[test]
fn every_word_is_pinned() {
    let mut names: Vec<_> = Code::ALL.iter().map(Code::name).collect();
    names.sort_unstable();
    assert_eq!(names, include_str!("../test/golden/codes.txt").lines().collect::<Vec<_>>());
}
