//! The change log as the API sees it: who is to write it, how that goes, and which moments can be restored.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::backup::Description;
use super::task::Origin;
use crate::ids::{ClusterId, is_default};
use crate::settings::upkeep::S3;

const CLOCKS_WITHIN: i64 = 60;

/// Every node gets one, so that it knows where the log is when the API is gone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct LogOrder {
    /// Whether this node writes the log.
    #[serde(skip_serializing_if = "is_default")]
    pub writes: bool,
    pub directory: String,
    #[serde(skip_serializing_if = "is_default")]
    pub s3: Option<S3>,
    #[serde(skip_serializing_if = "is_default")]
    pub age_recipients: Vec<String>,
    pub keep: u32,
    /// For a log in a folder, whose backups may be on other nodes.
    #[serde(skip_serializing_if = "is_default")]
    pub floor: Option<Floor>,
}

impl LogOrder {
    /// The storage, if the agent must hand over what its Secret holds.
    pub fn with_secret(&self) -> Option<&S3> {
        self.s3.as_ref().filter(|s3| self.writes && !s3.secret_name.is_empty())
    }
}

/// The oldest backup that the log is kept for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Floor {
    pub cluster: ClusterId,
    pub revision: i64,
    pub taken_at: String,
}

impl Floor {
    /// The oldest of the `keep` newest scheduled ones. Other backups may stay for ever, and would hold the log as long.
    /// A backup that is out of sight can only move it back.
    pub fn of<'a>(cluster: &ClusterId, backups: impl IntoIterator<Item = &'a Description>, keep: u32) -> Option<Self> {
        let counts = |it: &&Description| it.cluster_id == *cluster && it.is_good() && it.origin == Origin::Schedule;
        let all: BTreeSet<_> = backups.into_iter().filter(counts).map(|it| (it.revision, &it.taken_at)).collect();
        let (revision, taken_at) = all.into_iter().nth_back(keep.saturating_sub(1) as usize)?;
        Some(Self { cluster: cluster.clone(), revision, taken_at: taken_at.clone() })
    }
}

/// From a node that writes the log. It stays the same while all is well.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct LogReport {
    /// Why the storage lacks the latest changes, if it does.
    #[serde(skip_serializing_if = "is_default")]
    pub fault: Option<String>,
    /// The newest that are in the storage.
    #[serde(skip_serializing_if = "is_default")]
    pub stretches: Vec<Stretch>,
    /// In a bucket: whether the open stretch goes on from a backup there.
    #[serde(skip_serializing_if = "is_default")]
    pub has_base: bool,
}

impl LogReport {
    /// The stretch that reaches the present.
    pub fn open(&self) -> Option<&Stretch> {
        self.stretches.iter().find(|stretch| stretch.last.is_none()).filter(|_| self.fault.is_none())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Moment {
    pub revision: i64,
    pub time: String,
}

impl Moment {
    pub fn of(backup: &Description) -> Self {
        Self { revision: backup.revision, time: backup.taken_at.clone() }
    }
}

impl std::fmt::Display for Moment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.time.as_str() {
            // etcd keeps no times.
            "" => write!(f, "revision {}", self.revision),
            time => write!(f, "{time} (revision {})", self.revision),
        }
    }
}

/// A part of the log that has no gap.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Stretch {
    pub cluster: ClusterId,
    /// As in a backup's description.
    pub owner: String,
    /// It is from after a restore by hand, so older backups may have its revisions and other data.
    #[serde(default, skip_serializing_if = "is_default")]
    pub forked: bool,
    pub first: Moment,
    /// Left out while the stretch reaches the present.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last: Option<Moment>,
}

impl Stretch {
    /// Whether it goes on from this backup, if that is of the same owner.
    pub fn covers(&self, backup: &Description) -> bool {
        let since = |moment: &Moment| {
            super::seconds(&backup.taken_at).zip(super::seconds(&moment.time)).map_or(0, |(a, b)| a - b)
        };
        backup.cluster_id == self.cluster
            && (!self.forked || since(&self.first) >= -CLOCKS_WITHIN)
            && backup.is_good()
            && backup.revision >= self.first.revision - 1
            && self.last.as_ref().is_none_or(|last| backup.revision <= last.revision && since(last) <= CLOCKS_WITHIN)
    }

    /// A stretch keeps its first owner through a rotation of the CA. So another owner tells two clusters apart only if
    /// it has a log of its own among `all`.
    pub fn goes_on_from(&self, backup: &Description, all: &[Self]) -> bool {
        let has_own = all.iter().any(|other| other.owner == backup.owner);
        self.covers(backup) && (self.owner == backup.owner || !has_own)
    }
}

/// What can be restored: every revision from a backup to the end of a stretch.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Span {
    pub cluster: ClusterId,
    pub from: Moment,
    /// `None` is the present.
    pub to: Option<Moment>,
}

pub fn spans<'a>(stretches: &[Stretch], backups: impl IntoIterator<Item = &'a Description> + Clone) -> Vec<Span> {
    let span = |stretch: &Stretch| {
        let bases = backups.clone().into_iter().filter(|backup| stretch.goes_on_from(backup, stretches));
        let from = Moment::of(bases.min_by_key(|backup| backup.revision)?);
        Some(Span { cluster: stretch.cluster.clone(), from, to: stretch.last.clone() })
    };
    stretches.iter().filter_map(span).collect()
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct LogStatus {
    /// The nodes whose log reaches the present.
    #[serde(skip_serializing_if = "is_default")]
    pub writers: Vec<String>,
    /// Whether it also goes on from a backup, so that the present can be restored.
    pub restorable: bool,
}
