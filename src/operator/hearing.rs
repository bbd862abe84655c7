//! When each Lease was last renewed, on this process's own clock. Another node's may be wrong.

use std::collections::BTreeMap;

use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;

use crate::api::freshness::{AGENT_SILENT_AFTER, OPERATOR_LEASE, VERSION_ANNOTATION, agent_lease, vouched_for};
use crate::api::member::EtcdMember;
use crate::ids::NodeName;

/// By Lease: the time that it gave, and when that was heard. All are in Unix seconds.
#[derive(Default)]
pub struct Hearing(BTreeMap<String, (i64, i64)>);

impl Hearing {
    /// Only a renewal that is seen to happen counts as now. At first sight, and after a restore, the Lease's own time
    /// is all there is.
    fn note(&mut self, name: &str, given: i64, now: i64) -> i64 {
        let heard = match self.0.get(name) {
            Some((before, _)) if given > *before => now,
            Some((before, heard)) if given == *before => now.min(*heard),
            Some(_) | None => now.min(given),
        };
        self.0.insert(name.to_owned(), (given, heard));
        heard
    }

    /// When some operator last found the status to be true.
    pub fn operator(&mut self, leases: &BTreeMap<String, Lease>, now: i64) -> Option<i64> {
        Some(self.note(OPERATOR_LEASE, vouched_for(leases.get(OPERATOR_LEASE)?)?, now))
    }

    /// When the member's agent was last heard, if that is too long ago.
    pub fn silent_since(&mut self, leases: &BTreeMap<String, Lease>, member: &EtcdMember, now: i64) -> Option<i64> {
        let name = agent_lease(&NodeName(member.name_any()));
        let number = |version: Option<&String>| version.and_then(|version| version.parse::<u64>().ok());
        // A Lease vouches for no older copy of the report than its own.
        let is_of_this_copy = |lease: &&Lease| {
            number(lease.annotations().get(VERSION_ANNOTATION)) <= number(member.metadata.resource_version.as_ref())
        };
        let given = leases.get(&name).filter(is_of_this_copy).and_then(vouched_for);
        let heard = given.map(|given| self.note(&name, given, now)).or_else(|| Some(self.0.get(&name)?.1));
        let heard = heard.max(member.creation_timestamp().map(|time| time.0.as_second())).unwrap_or(0);
        (now - heard >= AGENT_SILENT_AFTER).then_some(heard)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::time_of;

    fn silent_since(hearing: &mut Hearing, renewed: i64, version: &str, now: i64) -> Option<i64> {
        let metadata = json!({"annotations": {VERSION_ANNOTATION: version}});
        let lease = json!({"metadata": metadata, "spec": {"renewTime": time_of(renewed)}});
        let mut member = EtcdMember::new("cp1", Default::default());
        member.metadata.resource_version = Some("7".into());
        hearing.silent_since(&[("agent-cp1".into(), serde_json::from_value(lease).unwrap())].into(), &member, now)
    }

    #[test]
    fn an_agent_is_heard_whatever_its_clock_says_and_only_while_it_renews() {
        for skew in [-900, 0, 900] {
            let hearing = &mut Hearing::default();
            silent_since(hearing, 1_000 + skew, "7", 1_000);
            let heard = [1_010, 1_049, 1_050].map(|now| silent_since(hearing, 1_010 + skew, "7", now));
            assert_eq!(heard, [None, None, Some(1_010)]);
        }
    }

    #[test]
    fn neither_a_lease_out_of_a_backup_nor_one_for_a_newer_report_is_a_renewal() {
        let hearing = &mut Hearing::default();
        assert_eq!(silent_since(hearing, 1_000, "7", 1_000), None);
        assert_eq!(silent_since(hearing, 1_050, "8", 1_050), Some(1_000));
        assert_eq!(silent_since(hearing, 500, "7", 1_060), Some(500));
    }
}
