//! Backups go on, and the status says only what is known of them.

use serde_json::json;

use super::day_two::{NOW, add_task, asked_for, cluster, report_of};
use super::*;
use crate::api::backup::{Description, KitState};
use crate::api::drill::{Drill, DrillVerdict};
use crate::api::task::{Job, Origin, Outcome, Phase, Progress};
use crate::api::time_of;
use crate::code::Code;
use crate::settings::salvage;

const HOURLY: &str = "backup: {schedule: '@hourly'}";

fn runner(view: &View) -> Option<String> {
    view.members.iter().find(|(_, member)| member.spec.node_job.is_some()).map(|(node, _)| node.0.clone())
}

fn backed_up(spec: &str) -> View {
    let mut view = cluster(spec);
    for report in view.members.values_mut().filter_map(|member| member.report.as_mut()) {
        (report.cluster_id, report.backup_owners) = (Some("c1".into()), vec!["us".into()]);
    }
    view
}

fn backup(seconds: i64) -> Description {
    Description {
        name: seconds.to_string(),
        owner: "us".into(),
        taken_at: time_of(NOW + seconds),
        ..Description::default()
    }
}

fn answer(view: &mut View, result: Result<&str, &str>, backups: Vec<Description>) {
    let node = runner(view).unwrap();
    let task = view.members[&node.as_str().into()].spec.node_job.clone().unwrap().task;
    report_of(view, &node).node_job =
        Some(Outcome { backups, ..Outcome::of(&task, result.map(Into::into).map_err(Into::into)) });
    converge(view);
}

#[test]
fn a_backup_is_tried_on_every_node_and_then_again_before_the_next_is_due() {
    let mut view = backed_up(HOURLY);
    asked_for(&mut view, 0);
    for node in ["cp1", "cp2", "cp3"] {
        assert_eq!((runner(&view).as_deref(), view.status.is("Ready")), (Some(node), true));
        answer(&mut view, Err("full"), Vec::new());
    }
    assert_eq!(view.status.condition("Ready").unwrap().message, "cp1: full. cp2: full. cp3: full");
    assert!(!view.status.is("Ready") && asked_for(&mut view, 59).is_none());
    assert_eq!(asked_for(&mut view, 60), Some((Job::Backup, format!("scheduled-{NOW}-2"))));
}

#[test]
fn a_job_moves_on_only_once_it_has_stopped_getting_further() {
    let mut view = backed_up(HOURLY);
    asked_for(&mut view, 0);
    report_of(&mut view, "cp1").node_job_progress = Some(Progress { done: 1, total: 9 });
    let runners = [100, 219, 220].map(|seconds| {
        asked_for(&mut view, seconds);
        runner(&view).unwrap()
    });
    assert_eq!(runners, ["cp1", "cp1", "cp2"]);
    assert!(view.status.warnings.iter().any(|it| it.reason == Code::BackupMoved));
}

#[test]
fn a_mistake_anywhere_in_the_spec_leaves_the_schedule_running() {
    let hourly = json!({"schedule": "@hourly"});
    for mistaken in [
        json!({"backup": hourly, "args": {"snapshot-cuont": 1}}),
        json!({"backup": hourly, "certificates": {"validityDays": 2}}),
        json!({"backup": {"schedule": "61 * * * *"}}),
    ] {
        let mut view = backed_up(HOURLY);
        asked_for(&mut view, 0);
        answer(&mut view, Ok("saved"), Vec::new());
        (view.spec, view.typo) = salvage::read(&mistaken);
        assert!(asked_for(&mut view, 3_600).is_some() && runner(&view).is_some(), "{mistaken}");
        assert_eq!(view.status.condition("Stalled").unwrap().reason, Code::InvalidSpec);
    }
}

#[test]
fn a_refused_write_holds_up_no_backup() {
    for (object, node) in
        [("a new ControllerRevision", "cp1"), (refusals::STATUS, "cp1"), ("the EtcdMember cp1", "cp2")]
    {
        let mut view = backed_up("{}");
        converge(&mut view);
        view.spec = spec("{backup: {schedule: '@hourly'}, args: {log-level: warn}}");
        view.refusals.insert(object.into(), Refusal { message: "no".into(), is_waiting: true });
        asked_for(&mut view, 0);
        assert_eq!(runner(&view).as_deref(), Some(node), "{object}");
        assert_eq!(view.status.warnings.iter().any(|it| it.message.contains(object)), object != refusals::STATUS);
    }
}

#[test]
fn the_last_backup_on_a_silent_node_is_unknown_and_later_replaced_but_a_deleted_one_is_not() {
    let after = |change: fn(&mut View)| {
        let mut view = backed_up("{}");
        report_of(&mut view, "cp2").backups = vec![backup(-9)];
        converge(&mut view);
        assert_eq!(view.status.backup.last_place.as_deref(), Some("cp2"));
        change(&mut view);
        assert_eq!((asked_for(&mut view, 299), &view.status.backup.last_success), (None, &None));
        asked_for(&mut view, 300).is_some()
    };
    assert!(after(|view| view.members.get_mut(&"cp2".into()).unwrap().silent_since = Some(time_of(NOW))));
    assert!(!after(|view| report_of(view, "cp2").backups.clear()));
}

#[test]
fn the_last_backup_in_a_bucket_is_what_a_task_last_saw_there() {
    let mut view = backed_up("backup: {s3: {bucket: b, secretName: s}}");
    view.status.backup.last_success = Some(time_of(NOW - 50));
    converge(&mut view);
    assert_eq!(view.status.backup.last_place.as_deref(), Some("s3://b"), "a stored status names no place");
    let damaged = Description { damaged: true, ..backup(-9) };
    let sightings = [
        (Job::Backup, backup(1), Some(1)),
        (Job::ListBackups, backup(-9), Some(-9)),
        (Job::VerifyBackup, damaged, None),
    ];
    for (second, (action, seen, last)) in (1..).zip(sightings) {
        view.now = time_of(NOW + second);
        add_task(&mut view, &second.to_string(), EtcdTaskSpec::new(action, None, Origin::User));
        converge(&mut view);
        answer(&mut view, Ok("done"), vec![seen]);
        assert_eq!(view.tasks[&second.to_string()].status.phase, Phase::Succeeded);
        assert_eq!(view.status.backup.last_success, last.map(|seconds| time_of(NOW + seconds)));
    }
}

fn drilled(mut backup: Description, verdict: DrillVerdict, seconds: i64) -> Description {
    backup.drill = Some(Drill { verdict, at: time_of(NOW + seconds), ..Drill::default() });
    backup
}

fn open_drills(view: &View) -> Vec<&TaskView> {
    view.tasks.values().filter(|task| task.spec.action == Job::Drill && !task.status.phase.is_final()).collect()
}

/// With today's scheduled backup on cp1.
fn with_a_backup(spec: &str) -> View {
    let mut view = backed_up(spec);
    asked_for(&mut view, 0);
    report_of(&mut view, "cp1").backups = vec![backup(0)];
    answer(&mut view, Ok("saved"), vec![backup(0)]);
    view
}

#[test]
fn a_schedule_brings_one_verdict_a_day_and_a_drill_that_cannot_run_is_tried_again() {
    assert!(open_drills(&with_a_backup("backup: {schedule: '@yearly', drill: false}")).is_empty());
    let mut view = with_a_backup("backup: {schedule: '@yearly'}");
    let warns = |view: &View, code: Code| view.status.warnings.iter().any(|it| it.reason == code);
    assert_eq!((open_drills(&view)[0].spec.target.as_deref(), runner(&view).as_deref()), (Some("0"), Some("cp1")));
    answer(&mut view, Err("no room"), Vec::new());
    assert!(warns(&view, Code::DrillNotRun) && view.status.is("Ready") && open_drills(&view).is_empty());
    asked_for(&mut view, 60);
    answer(&mut view, Err("damaged"), vec![drilled(backup(0), DrillVerdict::Failed, 60)]);
    assert!(warns(&view, Code::DrillFailed) && !warns(&view, Code::DrillNotRun));
    view.tasks.retain(|_, task| task.spec.action != Job::Drill);
    asked_for(&mut view, 7_200);
    assert!(open_drills(&view).is_empty() && warns(&view, Code::DrillFailed));
    asked_for(&mut view, 86_400);
    answer(&mut view, Ok("passed"), vec![drilled(backup(0), DrillVerdict::Passed, 86_400)]);
    assert!(!warns(&view, Code::DrillFailed) && view.status.backup.drill.due_since.is_none());
}

#[test]
fn a_drill_gives_way_to_a_backup_that_no_other_node_can_take() {
    let mut view = with_a_backup("backup: {schedule: '@hourly'}");
    for node in ["cp2", "cp3"] {
        report_of(&mut view, node).keeper_down = true;
    }
    let job_after = |view: &mut View, seconds: i64| {
        report_of(view, "cp1").node_job_progress = Some(Progress { done: seconds.unsigned_abs(), total: 0 });
        asked_for(view, seconds);
        view.members[&"cp1".into()].spec.node_job.as_ref().unwrap().job
    };
    assert_eq!(
        [3_600, 3_659, 3_660].map(|seconds| job_after(&mut view, seconds)),
        [Job::Drill, Job::Drill, Job::Backup]
    );
    answer(&mut view, Ok("saved"), vec![backup(3_660)]);
    assert_eq!(job_after(&mut view, 3_661), Job::Drill);
}

#[test]
fn what_could_bring_back_a_control_plane_goes_by_the_backup_and_not_by_the_spec() {
    let gaps = |view: &View| view.status.backup.gaps.iter().map(|it| it.reason.clone()).collect::<Vec<_>>();
    let mut view = with_a_backup("backup: {schedule: '@hourly', drill: false}");
    let key = age::pq::Identity::generate().to_public();
    view.spec = spec(&format!(
        "backup: {{schedule: '@hourly', drill: false, kit: true, ageRecipients: [{key}], s3: {{bucket: b, secretName: s}}}}"
    ));
    converge(&mut view);
    assert_eq!(gaps(&view), [Code::BackupsOnNodesOnly, Code::NoKit]);
    for (seconds, lacks) in [(3_600, vec!["ca.key".to_owned()]), (7_200, Vec::new())] {
        asked_for(&mut view, seconds);
        let expected = Vec::from_iter(lacks.first().map(|_| Code::NoKit));
        answer(&mut view, Ok("saved"), vec![Description { kit: Some(KitState { lacks }), ..backup(seconds) }]);
        assert_eq!(gaps(&view), expected);
    }
    assert_eq!(spec("backup: {kit: true}").unwrap_err().field, "spec.backup.kit");
}
