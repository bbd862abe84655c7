use super::*;
use crate::step::rebuild::Move;
use crate::wire::rebuild::{Asker, Plan, Rebuild, Stage};

/// cp1 is a learner beside two voters, with no name yet. Its etcd has exited with `error`.
fn crashed(plan: Plan, stage: Stage, error: &str) -> (Journal, Observation) {
    let (mut journal, mut seen) = node_of_three(0);
    let member = journal.member.as_mut().unwrap();
    let own = member.roster.iter_mut().find(|peer| peer.id == "a1".into()).unwrap();
    (own.learner, own.name) = (true, String::new());
    (seen.survey.roster, seen.survey.own, seen.process) = (Some(member.roster.clone()), None, None);
    (seen.starts, seen.last_error) = (Asked::Yes(2), Some(error.into()));
    let (asker, goal) = (Asker::Task("t".into()), member.good.clone());
    (journal.with(Rebuild { asker, plan, stage, goal, is_fix: false, way_back: None }), seen)
}

fn advice(journal: &mut Journal, seen: &Observation) -> String {
    let Action::Wait(reason) = settle(journal, &Inbox::default(), seen) else { panic!("{journal:#?}") };
    reason.to_string()
}

fn replacing() -> Inbox {
    let request = Request { id: "1".into(), command: Command::Replace, allow_downtime: false, idle: Vec::new() };
    Inbox { request: Some(request), ..Inbox::default() }
}

#[test]
fn a_learner_that_lost_its_log_before_it_had_a_name_does_not_keep_its_id() {
    let (mut journal, mut seen) = crashed(Plan::Join, Stage::Enrolling, "");
    (seen.manifests, seen.has_data) = (Vec::new(), false);
    assert_eq!(settle(&mut journal, &Inbox::default(), &seen), Action::Rebuild(Move::RemoveMember("a1".into())));
}

#[test]
fn a_learner_that_keeps_exiting_is_replaced_as_its_message_advises() {
    let (mut journal, seen) = crashed(Plan::Join, Stage::Starting, "panic: failed to recover v3 backend");
    assert!(advice(&mut journal, &seen).contains("member replace --local"));
    assert_eq!(settle(&mut journal, &replacing(), &seen), Action::Rebuild(Move::RemoveMember("a1".into())));
}

#[test]
fn a_learner_whose_removal_waits_for_a_quorum_takes_new_flags() {
    let (mut journal, mut seen) = crashed(Plan::Join, Stage::Starting, "panic: failed to recover v3 backend");
    seen.survey.roster = None;
    settle(&mut journal, &replacing(), &seen);
    assert_eq!(journal.rebuild().unwrap().stage, Stage::Removing);
    journal.member.as_mut().unwrap().run = crate::wire::journal::Run::StoppedForRestore;

    let command = Command::Repair([("max-wals".into(), "9".into())].into());
    let request = Request { id: "2".into(), command, allow_downtime: false, idle: Vec::new() };
    let action = settle(&mut journal, &Inbox { request: Some(request), ..Inbox::default() }, &seen);
    let Action::Install(manifest) = action else { panic!("{action:?}") };
    assert!(manifest.text.contains("--max-wals=9"));
    assert!(!journal.member.unwrap().is_held());
}

#[test]
fn a_learner_that_is_about_to_start_is_not_replaced_again() {
    let (mut journal, mut seen) = crashed(Plan::Join, Stage::Starting, "");
    (seen.starts, seen.last_error) = (Asked::Yes(0), None);
    settle(&mut journal, &replacing(), &seen);
    assert_eq!(journal.rebuild().unwrap().stage, Stage::Starting);
    assert!(journal.reply.unwrap().result.unwrap_err().contains("wait for that to end"));
}

#[test]
fn a_restore_whose_data_is_gone_says_so() {
    let (mut journal, mut seen) = crashed(Plan::Create(Box::default()), Stage::Starting, "cannot fetch cluster info");
    assert!(advice(&mut journal, &seen).contains("repair --set"));
    seen.has_data = false;
    assert!(
        advice(&mut journal, &seen)
            .contains("the new data is gone, so mount its disk, or else run `etcd-warden member stop --for-restore`")
    );
}
