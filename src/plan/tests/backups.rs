//! Backups go on, and the status says only what is known of them.

use serde_json::json;

use super::day_two::{NOW, add_task, asked_for, cluster, report_of};
use super::*;
use crate::api::backup::Description;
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
