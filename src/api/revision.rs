//! A revision: an immutable record of the settings that shape manifests. It is stored as a ControllerRevision.

use serde::{Deserialize, Serialize};

use crate::ids::{NodeName, digest, is_default};
use crate::settings::Invalid;
use crate::settings::base::Base;
use crate::settings::config::MemberConfig;
use crate::settings::resolve::resolve;
use crate::settings::spec::Spec;

pub const FORMAT_VERSION: u32 = 1;
/// Marks our ControllerRevisions apart from those of the agent's DaemonSet.
pub const LABEL: &str = "etcd-warden.io/revision";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    pub format_version: u32,
    pub spec: Spec,
    #[serde(default, skip_serializing_if = "is_default")]
    pub restarted_at: Option<String>,
}

impl Revision {
    /// `spec` must be normalized.
    pub fn new(spec: &Spec, restarted_at: Option<String>) -> Self {
        Self { format_version: FORMAT_VERSION, spec: spec.pod_settings(), restarted_at }
    }

    /// Revisions are compared by content, so the content gives the object its name.
    pub fn name(&self) -> String {
        format!("etcd-{}", digest(&(&self.spec, &self.restarted_at)))
    }

    /// The settings of one member in this revision.
    pub fn config(&self, node: &NodeName, adopted: Option<&Base>) -> Result<MemberConfig, Invalid> {
        Ok(MemberConfig { restarted_at: self.restarted_at.clone(), ..resolve(&self.spec, node, adopted)? })
    }
}
