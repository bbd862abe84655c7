//! What the operator asks for by itself, and what it warns of.

use super::*;
use crate::api::report::{self, Database, Health, Verdict};
use crate::api::task::{EtcdTaskSpec, Job, Origin, Outcome, Phase};
use crate::api::time_of;
use crate::code::{Code, Notice};
use crate::settings::base::{Base, Volume};

pub const NOW: i64 = 1_800_000_000;

/// Three healthy members that run their target.
pub fn cluster(spec: &str) -> View {
    let base = |node: &str| Base {
        image: Some("etcd:3.5.30".into()),
        name: Some(node.into()),
        data_dir: Some("/data".into()),
        volumes: vec![Volume {
            name: "root".into(),
            host_path: "/".into(),
            mount_path: "/".into(),
            ..Volume::default()
        }],
        peer_urls: vec![format!("https://{node}:2380")],
        client_urls: vec![format!("https://{node}:2379")],
        ..Base::default()
    };
    let members = ["cp1", "cp2", "cp3"].map(|node| (node.into(), base(node), true));
    let mut view = View { now: time_of(NOW), ..forecast::before_adoption(view(spec).spec.unwrap(), members.into()) };
    let targets = Targets::of(&view);
    targets.revision.unwrap();
    for (node, target) in targets.nodes {
        report_of(&mut view, &node.0).stamp = Some(target.stamp);
    }
    view
}

pub fn report_of<'a>(view: &'a mut View, node: &str) -> &'a mut Report {
    view.members.get_mut(&node.into()).unwrap().report.as_mut().unwrap()
}

fn wipe(view: &mut View, node: &str) {
    for report in view.members.values_mut().filter_map(|member| member.report.as_mut()) {
        report.members.iter_mut().filter(|it| it.name == node).for_each(|it| it.health = Health::Unreachable);
    }
    let report = report_of(view, node);
    (report.health, report.problem) =
        (Some(Health::Unreachable), Some(Notice { reason: Code::NoData, message: "empty".into() }));
}

#[test]
fn a_budget_closed_for_a_dead_node_opens_on_evidence_and_not_on_silence() {
    let mut view = cluster("{}");
    view.spec.as_mut().unwrap().guard.enabled = true;
    let mut needed = |health, is_silent: bool| {
        for member in view.members.values_mut() {
            member.silent_since = is_silent.then(|| time_of(NOW));
            let seen = member.report.iter_mut().flat_map(|report| &mut report.members);
            seen.filter(|it| it.name == "cp1").for_each(|it| it.health = health);
        }
        converge(&mut view);
        view.budget.unwrap().min_available
    };
    assert_eq!([needed(Health::Healthy, false), needed(Health::Healthy, true)], [2, 2]);
    assert_eq!([needed(Health::Unreachable, false), needed(Health::Unreachable, true)], [3, 3]);
    assert_eq!(needed(Health::Healthy, false), 2);
}

pub fn add_task(view: &mut View, name: &str, spec: EtcdTaskSpec) {
    let task = TaskView { uid: name.into(), created: view.now.clone(), spec, status: TaskStatus::default() };
    view.tasks.insert(name.into(), task);
}

/// The first task that the planner asks for, this many seconds on.
pub fn asked_for(view: &mut View, seconds: i64) -> Option<(Job, String)> {
    view.now = time_of(NOW + seconds);
    converge(view).into_iter().find_map(|action| match action {
        Action::CreateTask(name, spec) => Some((spec.action, spec.target.unwrap_or(name))),
        _ => None,
    })
}

#[test]
fn a_wiped_member_is_replaced_only_when_allowed_and_after_the_grace_period() {
    let after = |spec: &str, change: fn(&mut View)| {
        let mut view = cluster(spec);
        wipe(&mut view, "cp2");
        change(&mut view);
        assert_eq!((asked_for(&mut view, 0), asked_for(&mut view, 599)), (None, None));
        asked_for(&mut view, 600)
    };
    let on = "membership: {autoRepair: true}";
    assert_eq!(after(on, |_| {}), Some((Job::ReplaceMember, "cp2".into())));
    assert_eq!(after(on, |view| drop(view.nodes.remove(&"cp2".into()))), Some((Job::RemoveMember, "cp2".into())));
    assert_eq!(after("{}", |_| {}), None);
    assert_eq!(after(on, |view| view.steering.paused = true), None);
    assert_eq!(after(on, |view| view.nodes.values_mut().for_each(|node| node.has_machine = true)), None);
    assert_eq!(after(on, |view| report_of(view, "cp2").problem = None), None, "it may come back as it is");
    assert_eq!(after(on, |view| report_of(view, "cp3").keeper_down = true), None, "one witness is no majority");
}

#[test]
fn a_member_that_was_fixed_since_auto_repair_asked_is_left_as_it_is() {
    for (origin, is_ordered) in [(Origin::Upkeep, false), (Origin::User, true)] {
        let mut view = cluster("guard: {enabled: false}");
        converge(&mut view);
        add_task(&mut view, "replace", EtcdTaskSpec::new(Job::ReplaceMember, Some("cp2".into()), origin));
        converge(&mut view);
        assert_eq!(view.status.ledger.open.contains_key(&"cp2".into()), is_ordered);
        assert_eq!(view.tasks["replace"].status.phase.is_final(), !is_ordered);
    }
}

#[test]
fn a_node_gets_no_next_task_until_its_outcome_is_in_the_last() {
    let mut view = cluster("guard: {enabled: false}");
    converge(&mut view);
    for (name, action) in [("replace", Job::ReplaceMember), ("defrag", Job::Defragment)] {
        add_task(&mut view, name, EtcdTaskSpec::new(action, Some("cp2".into()), Origin::User));
    }
    report_of(&mut view, "cp2").outcome = Some(Outcome::of("replace", Ok("done".into())));
    let actions = converge(&mut view);
    let recorded = actions.iter().position(|it| matches!(it, Action::WriteTask(name, _) if name == "replace"));
    let ordered = actions.iter().position(|it| matches!(it, Action::WriteStatus(it) if !it.ledger.open.is_empty()));
    assert!(recorded.unwrap() < ordered.unwrap(), "{actions:#?}");
}

#[test]
fn the_originals_do_not_count_as_restored_while_a_report_shows_a_step_or_a_standby() {
    let reason = |step: Option<report::StepReport>, has_standby| {
        let mut view = cluster("{}");
        view.steering.restore_legacy = true;
        for report in view.members.values_mut().filter_map(|member| member.report.as_mut()) {
            report.original = Some(report::Original {
                is_removed: false,
                path: "etcd.yaml".into(),
                in_use: true,
                can_wait: false,
                has_standby,
                followed_at: None,
            });
        }
        report_of(&mut view, "cp2").step = step;
        converge(&mut view);
        view.status.condition("Progressing").unwrap().reason.to_string()
    };
    assert_eq!(reason(None, false), "LegacyRestored");
    assert_eq!(reason(None, true), "AwaitingLegacy");
    let step =
        report::StepReport { disturbed: false, undoing: false, reason: Default::default(), message: "…".into() };
    assert_eq!(reason(Some(step), false), "NotUpdated");
}

#[test]
fn another_tools_learner_is_left_alone_however_long_it_is_down() {
    let mut view = cluster("membership: {autoRepair: true}");
    let learner = report::MemberView {
        id: "f1".into(),
        name: String::new(),
        health: Health::Unreachable,
        learner: true,
        leader: false,
        peer_urls: Vec::new(),
    };
    ["cp1", "cp2", "cp3"].iter().for_each(|node| report_of(&mut view, node).members.push(learner.clone()));
    assert_eq!((asked_for(&mut view, 0), asked_for(&mut view, 86_400)), (None, None));
}

#[test]
fn a_member_is_defragmented_only_past_both_thresholds() {
    let with = |size: u64, used: u64| {
        let mut view = cluster("{}");
        report_of(&mut view, "cp3").database = Some(Database { size: size << 20, used: used << 20, quota: 2 << 30 });
        (asked_for(&mut view, 0), view.status.is("NeedsAttention"))
    };
    assert_eq!(with(512, 256), (Some((Job::Defragment, "cp3".into())), false));
    assert_eq!(with(300, 50), (None, false));
    assert_eq!(with(1_700, 1_000), (None, true), "and at four fifths of the quota the status warns");
}

/// Fragmented members that have passed preflight for a new version, whose snapshot is in this phase.
fn before_an_upgrade(snapshot: Phase) -> View {
    let mut view = cluster("{image: 'etcd:3.5.31', guard: {enabled: false}}");
    for report in view.members.values_mut().filter_map(|member| member.report.as_mut()) {
        let stamp = report.stamp.replace("old".into()).unwrap();
        report.preflight = Some(report::Preflight { stamp, verdict: Verdict::Passed, message: String::new() });
        report.database = Some(Database { size: 512 << 20, used: 1 << 20, quota: 2 << 30 });
    }
    assert_eq!(asked_for(&mut view, 0).unwrap().0, Job::Backup);
    let status = &mut view.tasks.values_mut().next().unwrap().status;
    (status.phase, status.finished_at) = (snapshot, snapshot.is_final().then(|| time_of(NOW)));
    view
}

#[test]
fn defragmentation_goes_before_an_upgrade_only_once_its_snapshot_has_failed() {
    let cases =
        [(Phase::Pending, None), (Phase::Succeeded, Some(Verb::Apply)), (Phase::Failed, Some(Verb::Defragment))];
    for (phase, verb) in cases {
        for is_asked_for in [false, true] {
            let mut view = before_an_upgrade(phase);
            if is_asked_for {
                add_task(&mut view, "defrag", EtcdTaskSpec::new(Job::Defragment, None, Origin::User));
            }
            converge(&mut view);
            assert_eq!(view.status.ledger.open.values().next().map(|open| open.verb), verb, "{phase:?}");
        }
    }
}

#[test]
fn a_failed_snapshot_is_tried_again_while_a_defragmentation_waits_for_a_drained_node() {
    let mut view = before_an_upgrade(Phase::Failed);
    view.spec.as_mut().unwrap().guard.enabled = true;
    view.nodes.get_mut(&"cp3".into()).unwrap().cordoned = true;
    add_task(&mut view, "defrag", EtcdTaskSpec::new(Job::Defragment, Some("cp1".into()), Origin::User));
    assert_eq!(asked_for(&mut view, 59), None);
    assert_eq!(view.status.condition("Progressing").unwrap().reason, Code::BudgetHeld);
    assert_eq!(asked_for(&mut view, 60).unwrap().0, Job::Backup);
}

#[test]
fn nothing_is_ordered_under_corrupt_and_no_defragmentation_in_a_rollout() {
    let ordered = |change: fn(&mut View)| {
        let mut view = cluster("guard: {enabled: false}");
        add_task(&mut view, "defrag", EtcdTaskSpec::new(Job::Defragment, None, Origin::User));
        change(&mut view);
        converge(&mut view);
        let verbs: Vec<_> = view.status.ledger.open.values().map(|open| open.verb).collect();
        (verbs, view.status.condition("Progressing").unwrap().reason.to_string())
    };
    fn outdate(view: &mut View) {
        report_of(view, "cp3").stamp = Some("old".into());
    }
    fn corrupt(view: &mut View) {
        report_of(view, "cp1").alarms = vec!["CORRUPT".into()];
    }
    assert_eq!(ordered(|_| {}).0, [Verb::Defragment]);
    assert_eq!(ordered(outdate), (vec![], "Preflight".into()));
    assert_eq!(ordered(corrupt), (vec![], "Corrupt".into()));
    assert_eq!(ordered(|view| [outdate, corrupt].iter().for_each(|change| change(view))), (vec![], "Corrupt".into()));
}

#[test]
fn advice_comes_only_once_a_wait_is_long_and_is_no_removal_of_a_member_that_serves() {
    let mut view = cluster("{}");
    report_of(&mut view, "cp3").stamp = Some("old".into());
    view.members.get_mut(&"cp2".into()).unwrap().silent_since = Some(time_of(NOW - 40));
    let mut said = |seconds| {
        asked_for(&mut view, seconds);
        view.status.condition("Progressing").unwrap().message.clone()
    };
    let wait = "cp2: its agent is silent, so no other member is disturbed";
    assert_eq!([said(0), said(59)], [wait; 2]);
    assert_eq!(said(60), format!("{wait}; if that lasts, check the agent's pod there; the member serves"));
}

#[test]
fn with_every_agent_silent_only_a_node_that_is_not_ready_is_one_to_remove() {
    let mut view = cluster("{}");
    view.members.values_mut().for_each(|member| member.silent_since = Some(time_of(NOW - 40)));
    let advises_removal = |view: &mut View| {
        asked_for(view, 0);
        serde_json::to_string(&view.status).unwrap().contains("member remove")
    };
    assert!(!advises_removal(&mut view));
    view.nodes.get_mut(&"cp1".into()).unwrap().ready = false;
    assert!(advises_removal(&mut view));
}

#[test]
fn a_revision_that_has_failed_preflight_holds_up_no_defragmentation() {
    let mut view = cluster("guard: {enabled: false}");
    view.spec = spec("{guard: {enabled: false}, args: {log-level: warn}}");
    let stamp = Targets::of(&view).nodes[&"cp1".into()].stamp.clone();
    report_of(&mut view, "cp1").preflight =
        Some(report::Preflight { stamp, verdict: report::Verdict::Failed, message: "no".into() });
    report_of(&mut view, "cp3").database = Some(Database { size: 900 << 20, used: 1 << 20, quota: 2 << 30 });
    assert_eq!(asked_for(&mut view, 0), Some((Job::Defragment, "cp3".into())));
    assert_eq!(view.status.ledger.open[&"cp3".into()].verb, Verb::Defragment);
}

#[test]
fn a_schedule_asks_once_for_the_latest_time_that_has_passed() {
    let mut view = cluster("backup: {schedule: '@hourly'}");
    assert_eq!(asked_for(&mut view, 7_300), Some((Job::Backup, format!("scheduled-{}", NOW + 7_200))));
    assert_eq!(asked_for(&mut view, 7_400), None);
}
