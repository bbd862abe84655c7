//! Who writes the change log, and when it gets a snapshot.

use super::day_two::{NOW, asked_for, cluster, report_of};
use super::*;
use crate::api::backup::Description;
use crate::api::change_log::{LogReport, Moment, Stretch};
use crate::api::task::{Origin, Phase};
use crate::api::time_of;

const IN_BUCKET: &str = "backup: {changeLog: {enabled: true}, s3: {bucket: b, secretName: s3}}";

fn logged(spec: &str) -> View {
    let mut view = cluster(spec);
    for report in view.members.values_mut().filter_map(|member| member.report.as_mut()) {
        (report.cluster_id, report.backup_owners) = (Some("c1".into()), vec!["us".into()]);
    }
    view
}

fn writers(view: &mut View) -> String {
    converge(view);
    let writes = |(_, member): &(&NodeName, &MemberView)| member.spec.change_log.as_ref().is_some_and(|it| it.writes);
    view.members.iter().filter(writes).map(|(node, _)| node.0.as_str()).collect::<Vec<_>>().join(" ")
}

fn current(first: i64, has_base: bool) -> Option<LogReport> {
    let first = Moment { revision: first, time: String::new() };
    Some(LogReport {
        stretches: vec![Stretch { cluster: "c1".into(), first, ..Stretch::default() }],
        has_base,
        fault: None,
    })
}

fn faulty() -> Option<LogReport> {
    Some(LogReport { fault: Some("down".into()), ..LogReport::default() })
}

#[test]
fn writers_are_added_while_none_keeps_up_and_let_go_once_they_have() {
    let view = &mut logged(IN_BUCKET);
    assert_eq!(writers(view), "cp1");
    report_of(view, "cp1").change_log = faulty();
    assert_eq!(writers(view), "cp1 cp2");
    report_of(view, "cp2").change_log = current(5, true);
    assert_eq!(writers(view), "cp1 cp2", "its spool may hold what the other has missed");
    report_of(view, "cp1").change_log = current(5, true);
    assert_eq!(writers(view), "cp1");
    report_of(view, "cp2").change_log = None;
    view.members.get_mut(&"cp1".into()).unwrap().silent_since = Some(time_of(NOW));
    assert_eq!((writers(view), view.status.backup.change_log.clone().unwrap().restorable), ("cp1 cp2".into(), false));
    report_of(view, "cp2").change_log = current(5, true);
    assert_eq!((writers(view), view.status.backup.change_log.clone().unwrap().restorable), ("cp2".into(), true));
    view.spec = spec("{}");
    assert_eq!(writers(view), "");
}

/// Ends every task, as with a backup of this revision.
fn save(view: &mut View, revision: i64, origin: Origin) {
    let (name, taken_at) = (revision.to_string(), view.now.clone());
    let backup = Description { cluster_id: "c1".into(), owner: "us".into(), origin, ..Description::default() };
    report_of(view, "cp3").backups.push(Description { name, revision, taken_at, ..backup });
    let ended = TaskStatus { phase: Phase::Succeeded, finished_at: Some(view.now.clone()), ..TaskStatus::default() };
    view.tasks.values_mut().for_each(|task| task.status = ended.clone());
}

#[test]
fn a_gap_starts_one_snapshot_but_not_many_an_hour() {
    let view = &mut logged("backup: {changeLog: {enabled: true}}");
    let asks = |view: &mut View, seconds: i64| asked_for(view, seconds).map(|(_, name)| name);
    assert!(asks(view, 0).unwrap().starts_with("scheduled-"));
    save(view, 1, Origin::Schedule);
    assert_eq!(writers(view), "cp1 cp2 cp3");
    report_of(view, "cp1").change_log = current(4, false);
    assert_eq!(asks(view, 0), None, "the others are about to begin");
    report_of(view, "cp3").change_log = faulty();
    for start in [10, 20, 30, 40] {
        report_of(view, "cp2").change_log = current(start, false);
        assert_eq!([asks(view, start), asks(view, start + 1)], [Some(format!("change-log-{start}")), None]);
        save(view, start - 1, Origin::ChangeLog);
        assert_eq!(asks(view, start + 2), None);
    }
    report_of(view, "cp2").change_log = current(50, false);
    assert_eq!([asks(view, 3_609), asks(view, 3_610)], [None, Some("change-log-50".into())]);
}

#[test]
fn the_log_is_kept_for_the_scheduled_backups_and_longer_while_one_is_out_of_sight() {
    let view = &mut logged("backup: {changeLog: {enabled: true}, keep: 2}");
    let floor = |view: &mut View| {
        converge(view);
        view.members[&"cp1".into()].spec.change_log.clone().unwrap().floor.map(|floor| floor.revision)
    };
    let origins = [Origin::User, Origin::Schedule, Origin::Schedule, Origin::ChangeLog, Origin::Schedule];
    (1..).zip(origins).for_each(|(revision, origin)| save(view, revision, origin));
    assert_eq!(floor(view), Some(3));
    report_of(view, "cp3").backups.retain(|backup| backup.revision > 3);
    assert_eq!(floor(view), None);
}
