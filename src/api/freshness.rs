//! How the operator and the agents prove that they are alive, and what is shown once they stop.

use std::fmt;

use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::cluster::{Status, UNKNOWN};
use super::{seconds, time_of};
use crate::code::Code;
use crate::ids::NodeName;

pub const OPERATOR_LEASE: &str = "etcd-warden-operator";
/// On the operator's Lease: when it last found the status to be true. It may be alive, and unable to write that.
pub const CHECKED_ANNOTATION: &str = "etcd-warden.io/status-checked";
/// Beside that: why the API server refuses the status.
pub const REFUSAL_ANNOTATION: &str = "etcd-warden.io/status-refused";
/// On an agent's Lease: the version of the EtcdMember that holds its latest report.
pub const VERSION_ANNOTATION: &str = "etcd-warden.io/report-version";

/// In seconds. It allows for the other replica taking over.
pub const OPERATOR_SILENT_AFTER: i64 = 30;
pub const AGENT_RENEWS_EVERY: u64 = 10;
/// It allows for three renewals that are lost.
pub const AGENT_SILENT_AFTER: i64 = 40;

pub fn agent_lease(node: &NodeName) -> String {
    format!("agent-{node}")
}

/// The time that a Lease vouches for, in Unix seconds on its holder's clock.
pub fn vouched_for(lease: &Lease) -> Option<i64> {
    let checked = lease.annotations().get(CHECKED_ANNOTATION).and_then(|time| seconds(time));
    checked.or_else(|| Some(lease.spec.as_ref()?.renew_time.as_ref()?.0.as_second()))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Part {
    Operator,
    Agent,
    Keeper,
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Silence {
    /// The part of etcd-warden that no longer speaks for the member.
    pub part: Part,
    /// What is shown of the member is from this time.
    pub since: String,
}

/// Whether a status that the operator last checked at `checked` may be shown as the present.
pub fn is_fresh(checked: i64, now: i64) -> bool {
    now - checked < OPERATOR_SILENT_AFTER
}

impl Status {
    /// What may still be said of a status that the operator last checked at `checked`.
    pub fn unconfirmed(mut self, checked: i64, refusal: Option<&str>) -> Self {
        let since = time_of(checked);
        let message = match refusal {
            Some(why) => format!("the operator has not been able to write the status since {since}: {why}"),
            None => format!(
                "the operator has been silent since {since}, so nothing is known to be so now; check `kubectl -n \
                 etcd-warden get pods`. If the API takes no writes, run `etcd-warden doctor` on a node"
            ),
        };
        for condition in &mut self.conditions {
            condition.reason = if refusal.is_some() { Code::WriteRefused } else { Code::OperatorSilent };
            (condition.status, condition.message) = (UNKNOWN.into(), message.clone());
            condition.last_transition_time.clone_from(&since);
        }
        for member in &mut self.members {
            (member.health, member.role) = (UNKNOWN.into(), UNKNOWN.into());
            member.silent.get_or_insert(Silence { part: Part::Operator, since: since.clone() });
        }
        for share in [&mut self.healthy, &mut self.updated] {
            *share = share.split_once('/').map(|(_, voters)| format!("0/{voters}")).unwrap_or_default();
        }
        self.warnings.clear();
        (self.backup.last_success, self.backup.last_place) = (None, None);
        self
    }
}
