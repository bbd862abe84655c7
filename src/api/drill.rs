//! The record of a drill: a backup was restored into a scratch copy, and read there through an API server.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ids::{NodeName, is_default};

pub const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Drill {
    /// The version of this record.
    pub format_version: u32,
    /// Whether the backup was restored and read in full.
    pub verdict: DrillVerdict,
    /// Why it failed.
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
    pub source: DrillSource,
    /// Where it ran.
    pub node: NodeName,
    /// When it ended.
    pub at: String,
    /// How long it took, from the first byte to the verdict.
    pub seconds: u64,
    /// The image of the copy's etcd.
    pub etcd_image: String,
    /// The image of the copy's API server.
    pub api_server_image: String,
    /// How many objects were listed.
    pub objects: u64,
    /// How many kinds were listed.
    pub kinds: u64,
    /// Whether a Secret was read in full. False if there is none.
    pub secret_read: bool,
    /// Whether the backup has a kit whose keys were found to fit the snapshot.
    #[serde(skip_serializing_if = "is_default")]
    pub kit_fits: bool,
    /// The objects of each kind that has any. Lists that pass through the API leave this out.
    #[serde(skip_serializing_if = "is_default")]
    pub counts: BTreeMap<String, u64>,
    /// What only a webhook or an extension server could have listed. Lists that pass through the API leave this out.
    #[serde(skip_serializing_if = "is_default")]
    pub skipped: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DrillVerdict {
    Passed,
    #[default]
    Failed,
}

/// What was restored: the stored file, the snapshot as it was before its encryption, or the stored file opened with a key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DrillSource {
    #[default]
    Stored,
    BeforeSealing,
    Identity,
}

impl Drill {
    pub fn has_passed(&self) -> bool {
        self.verdict == DrillVerdict::Passed
    }

    /// A cluster may have hundreds of kinds, and a report hundreds of backups.
    pub fn summary(&self) -> Self {
        Self { counts: BTreeMap::new(), skipped: Vec::new(), ..self.clone() }
    }

    pub fn describe(&self, backup: &str) -> String {
        let how = match self.source {
            DrillSource::Stored => "",
            DrillSource::BeforeSealing => ", before it was sealed",
            DrillSource::Identity => ", opened with its key",
        };
        let Self { objects, kinds, seconds, message, .. } = self;
        if !self.has_passed() {
            return format!("{backup} failed its drill{how}: {message}");
        }
        let secret = if self.secret_read { "a Secret was read" } else { "there is no Secret to read" };
        format!("{backup} passed its drill in {seconds} s{how}: {objects} objects of {kinds} kinds, and {secret}")
    }
}
