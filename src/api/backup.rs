//! The description that is stored beside each backup, and which backups retention lets go.

use std::cmp::Reverse;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::drill::Drill;
use super::task::Origin;
use crate::ids::{ClusterId, NodeName, is_default};
use crate::settings::upkeep::Backup;

/// A snapshot of format 1 is not compressed, and a release that knows only that would take a later one for damaged.
pub const FORMAT_VERSION: u32 = 2;
/// How many versions of etcd keep the snapshot with which they were left.
const KEEP_BEFORE_UPGRADE: usize = 3;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Description {
    pub format_version: u32,
    /// The name of the snapshot's file. This description's is the same with `.json` after it.
    pub name: String,
    pub cluster_id: ClusterId,
    /// A digest of the cluster id and the key of etcd's CA. Two clusters with the same addresses can have the same id.
    pub owner: String,
    /// etcd's revision when the snapshot was asked for. The snapshot holds at least that.
    pub revision: i64,
    pub etcd_version: String,
    pub taken_at: String,
    pub node: NodeName,
    pub origin: Origin,
    /// Of the file as it is stored.
    pub size: u64,
    /// Of the file as it is stored.
    pub sha256: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub encrypted: bool,
    /// It has failed `backup verify`, and so no longer counts as kept.
    #[serde(default, skip_serializing_if = "is_default")]
    pub damaged: bool,
    /// Of the plain snapshot, where that differs from the file.
    #[serde(default, skip_serializing_if = "is_default")]
    pub snapshot_size: Option<u64>,
    /// Set if a kit was to be sealed with it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kit: Option<KitState>,
    /// Its last drill.
    #[serde(default, skip_serializing_if = "is_default")]
    pub drill: Option<Drill>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct KitState {
    /// What the node did not have, and a bare machine would miss.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lacks: Vec<String>,
}

impl Description {
    /// Nothing is known against it.
    pub fn is_good(&self) -> bool {
        !self.damaged && self.drill.as_ref().is_none_or(Drill::has_passed)
    }

    /// For a list that must fit in the API.
    pub fn summary(self) -> Self {
        Self { drill: self.drill.as_ref().map(Drill::summary), ..self }
    }
}

/// The newest backup of `owners` that can be drilled without a key.
pub fn newest_open<'a>(all: impl IntoIterator<Item = &'a Description>, owners: &[String]) -> Option<String> {
    let open = all.into_iter().filter(|it| !it.encrypted && !it.damaged && owners.contains(&it.owner));
    open.max_by_key(|it| (it.origin != Origin::Upgrade, &it.taken_at)).map(|it| it.name.clone())
}

/// The backup on a node for a drill that names none. The node itself chooses in a bucket, or takes one to encrypt.
pub fn newest_to_drill<'a>(
    settings: &Backup,
    on_nodes: impl IntoIterator<Item = &'a Description>,
    owners: &[String],
) -> Option<String> {
    newest_open(on_nodes, owners).filter(|_| settings.s3.is_none() && settings.age_recipients.is_empty())
}

/// The backups of `owners` that are older than as many good ones of their kind as are kept. Those that someone asked
/// for are never among them, nor is the newest that has passed a drill.
pub fn surplus<'a>(
    all: impl IntoIterator<Item = &'a Description>,
    owners: &[String],
    keep: u32,
) -> Vec<&'a Description> {
    let mut own: Vec<_> = all.into_iter().filter(|backup| owners.contains(&backup.owner)).collect();
    own.sort_by_key(|backup| Reverse((backup.revision, &backup.taken_at, &backup.name)));
    // Nodes may share one folder.
    own.dedup_by_key(|backup| &backup.name);
    let mut surplus = beyond(&own, keep);
    // A clock may be wrong, and a restore by hand lowers the revision. A backup goes only if both call it old.
    own.sort_by_key(|backup| Reverse(&backup.taken_at));
    let by_time = beyond(&own, keep);
    let proven = own.iter().find(|backup| backup.is_good() && backup.drill.is_some());
    surplus.retain(|backup| by_time.contains(backup) && Some(backup) != proven);
    surplus
}

fn beyond<'a>(newest_first: &[&'a Description], keep: u32) -> Vec<&'a Description> {
    let mut rest = Vec::new();
    let keep = keep.max(1) as usize;
    let kinds = [
        (Origin::Schedule, keep),
        (Origin::Upgrade, KEEP_BEFORE_UPGRADE),
        (Origin::Upkeep, 1),
        (Origin::ChangeLog, keep),
    ];
    // The change log's own push out no scheduled one, and go once the scheduled ones are all newer.
    let scheduled = newest_first.iter().enumerate().filter(|(_, it)| it.origin == Origin::Schedule && it.is_good());
    let outdated = scheduled.map(|(index, _)| index).nth(keep - 1).map_or(&[][..], |index| &newest_first[index..]);
    for (origin, mut places) in kinds {
        // While every drill fails, backups must not pile up until the disk is full.
        let (mut versions, mut spare_places) = (Vec::new(), if origin == Origin::Upkeep { 0 } else { places });
        for backup in newest_first.iter().filter(|backup| backup.origin == origin) {
            // However often one change is tried, it pushes out no snapshot of another.
            let is_outdated = origin == Origin::ChangeLog && outdated.contains(backup);
            if places == 0 || is_outdated || origin == Origin::Upgrade && versions.contains(&&backup.etcd_version) {
                rest.push(*backup);
            } else if !backup.is_good() && !backup.damaged && spare_places > 0 {
                spare_places -= 1;
            } else if !backup.damaged {
                places -= 1;
                versions.push(&backup.etcd_version);
            }
        }
    }
    rest
}

/// For a node that leaves: nothing looks after its folder from then on.
pub fn left_behind(node: &NodeName, backups: &[Description]) -> Option<String> {
    const MOST_NAMED: usize = 5;
    let names: Vec<_> = backups.iter().rev().take(MOST_NAMED).map(|backup| backup.name.as_str()).collect();
    let more = backups.len().checked_sub(MOST_NAMED + 1).map(|more| format!(" and {} more", more + 1));
    let secrets =
        if backups.iter().all(|backup| backup.encrypted) { "" } else { " They hold every Secret, unencrypted." };
    (!backups.is_empty()).then(|| {
        format!(
            "{} backup(s) stay on {node}, in its backup folder: {}{}.{secrets} Copy away those that you need, and delete them before the machine is given up",
            backups.len(),
            names.join(", "),
            more.unwrap_or_default()
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::drill::DrillVerdict::{Failed, Passed};

    fn backup(revision: i64, owner: &str, origin: Origin) -> Description {
        Description { name: revision.to_string(), revision, owner: owner.into(), origin, ..Description::default() }
    }

    fn gone(all: &[Description], keep: u32) -> Vec<i64> {
        surplus(all, &["us".into()], keep).iter().map(|backup| backup.revision).collect()
    }

    #[test]
    fn only_our_own_older_scheduled_backups_go() {
        let mut all = Vec::from([4, 2, 6, 5, 6].map(|revision| backup(revision, "us", Origin::Schedule)));
        all.extend([
            backup(1, "them", Origin::Schedule),
            backup(0, "us", Origin::User),
            backup(3, "us", Origin::Upgrade),
        ]);
        assert_eq!(gone(&all, 2), [4, 2]);
    }

    #[test]
    fn those_for_the_change_log_push_out_no_scheduled_one_and_do_not_outlast_them() {
        let mut all = [7, 6, 5, 4, 3, 2].map(|revision| backup(revision, "us", Origin::ChangeLog));
        (all[3].origin, all[4].origin) = (Origin::Schedule, Origin::Schedule);
        assert_eq!((gone(&all, 2), gone(&all, 4)), (vec![5, 2], vec![]));
        assert_eq!(gone(&all[3..], 2), [2]);
    }

    #[test]
    fn tries_of_one_version_change_push_out_no_snapshot_of_another() {
        let mut all = [9, 8, 7, 6, 5, 4].map(|revision| backup(revision, "us", Origin::Upgrade));
        let versions = ["3.6.5", "3.6.5", "3.6.5", "3.5.32", "3.5.16", "3.4.23"];
        all.iter_mut().zip(versions).for_each(|(backup, version)| backup.etcd_version = version.into());
        assert_eq!(gone(&all, 1), [8, 7, 4]);
    }

    #[test]
    fn the_newest_stays_though_its_revision_is_the_lowest() {
        let mut all = [8, 9, 1].map(|revision| backup(revision, "us", Origin::Schedule));
        all.iter_mut().zip(["2027-01", "2027-02", "2027-03"]).for_each(|(backup, time)| backup.taken_at = time.into());
        assert_eq!(gone(&all, 1), [8]);
    }

    #[test]
    fn the_newest_that_has_passed_a_drill_stays_and_one_that_has_failed_holds_no_place() {
        let mut all = [6, 5, 4, 3, 2, 1].map(|revision| backup(revision, "us", Origin::Schedule));
        all.iter_mut().for_each(|backup| backup.taken_at = backup.name.clone());
        let drill = |verdict| Some(Drill { verdict, ..Drill::default() });
        (all[0].drill, all[3].drill, all[4].drill) = (drill(Failed), drill(Passed), drill(Passed));
        assert_eq!(gone(&all, 1), [4, 2, 1]);
        // Those that were taken for a drill push out no scheduled one, and do not pile up while drills fail.
        all[..4].iter_mut().for_each(|backup| backup.origin = Origin::Upkeep);
        assert_eq!(gone(&all, 2), [5, 4]);
        all.iter_mut().for_each(|backup| (backup.origin, backup.drill) = (Origin::Schedule, drill(Failed)));
        assert_eq!(gone(&all, 2), [2, 1]);
    }

    #[test]
    fn the_last_good_one_stays_behind_any_number_of_damaged_ones() {
        let mut all = [3, 2, 1, 0].map(|revision| backup(revision, "us", Origin::Schedule));
        (all[0].damaged, all[1].damaged) = (true, true);
        assert_eq!(gone(&all, 1), [0]);
        assert_eq!(gone(&all, 0), [0]);
    }
}
