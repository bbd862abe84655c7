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

fn current(first: i64, base: Option<String>) -> Option<LogReport> {
    let first = Moment { revision: first, time: String::new() };
    Some(LogReport {
        stretches: vec![Stretch { cluster: "c1".into(), first, ..Stretch::default() }],
        base,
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
    report_of(view, "cp2").change_log = current(5, Some(time_of(NOW)));
    assert_eq!(writers(view), "cp1 cp2", "its spool may hold what the other has missed");
    report_of(view, "cp1").change_log = current(5, Some(time_of(NOW)));
    assert_eq!(writers(view), "cp1");
    report_of(view, "cp2").change_log = None;
    view.members.get_mut(&"cp1".into()).unwrap().silent_since = Some(time_of(NOW));
    assert_eq!((writers(view), view.status.backup.change_log.clone().unwrap().restorable), ("cp1 cp2".into(), false));
    report_of(view, "cp2").change_log = current(5, Some(time_of(NOW)));
    assert_eq!((writers(view), view.status.backup.change_log.clone().unwrap().restorable), ("cp2".into(), true));
    view.spec = spec("{}");
    assert_eq!(writers(view), "");
}

#[test]
fn a_gap_starts_one_snapshot_and_without_a_schedule_so_does_each_day() {
    let view = &mut logged("backup: {changeLog: {enabled: true}}");
    assert_eq!(writers(view), "cp1 cp2 cp3");
    let save = |view: &mut View, revision: i64| {
        let backup = Description {
            cluster_id: "c1".into(),
            owner: "us".into(),
            origin: Origin::ChangeLog,
            ..Description::default()
        };
        let backup = Description { name: revision.to_string(), revision, taken_at: view.now.clone(), ..backup };
        report_of(view, "cp3").backups.push(backup);
        let ended =
            TaskStatus { phase: Phase::Succeeded, finished_at: Some(view.now.clone()), ..TaskStatus::default() };
        view.tasks.values_mut().for_each(|task| task.status = ended.clone());
    };
    let asks = |view: &mut View, seconds: i64| asked_for(view, seconds).map(|(_, name)| name);
    report_of(view, "cp1").change_log = current(4, None);
    assert_eq!(asks(view, 0), None);
    report_of(view, "cp2").change_log = current(5, None);
    report_of(view, "cp3").change_log = faulty();
    assert_eq!([asks(view, 0), asks(view, 1)], [Some("change-log-5".into()), None]);
    save(view, 7);
    assert_eq!(asks(view, 3_600), None);
    assert_eq!(view.members[&"cp2".into()].spec.change_log.clone().unwrap().floor.unwrap().revision, 7);
    report_of(view, "cp1").change_log = current(9, None);
    assert_eq!(asks(view, 3_600).unwrap(), "change-log-9");
    save(view, 8);
    assert_eq!([asks(view, 89_999), asks(view, 90_000)], [None, Some("change-log-9-2".into())]);
}
