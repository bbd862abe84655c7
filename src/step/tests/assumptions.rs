//! A closed port between the keepers, an image without tools, and data of the v2 API.

use super::*;
use crate::code::Code;
use crate::safety::Doing;
use crate::step::observation::Asked;
use crate::step::preflight::V2Data;
use crate::wire::journal::{Activity, Peer};
use crate::wire::messages::{Command, Request};
use crate::wire::rebuild::{Asker, NewCluster, Plan, Rebuild, Record, Stage};

#[test]
fn only_naming_a_silent_keeper_gets_a_command_past_it() {
    for (allow_downtime, idle, waits) in [(true, "", true), (false, "cp3", true), (false, "cp2", false)] {
        let (mut journal, mut seen) = node_of_three(0);
        seen.survey.keepers = Asked::Yes([("a2".into(), Doing::Unknown)].into());
        let request = Request { id: "1".into(), command: Command::Stop, allow_downtime, idle: vec![idle.into()] };
        let action = settle(&mut journal, &Inbox { request: Some(request), ..Inbox::default() }, &seen);
        assert_eq!(action == Action::Wait(Reason::KeeperSilent("cp2".into())), waits, "{idle}: {action:?}");
    }
}

#[test]
fn a_slow_joiner_behind_a_closed_port_is_not_taken_for_dead() {
    for is_alive in [true, false] {
        let (mut journal, mut seen) = node_of_three(0);
        let member = journal.member.as_mut().unwrap();
        let learner = Peer { learner: true, peer_urls: vec!["https://cp3:2380".into()], ..member.roster[2].clone() };
        member.roster = vec![member.roster[1].clone(), learner.clone()];
        let (goal, roster) = (member.good.clone(), member.roster.clone());
        (seen.survey.own, seen.survey.roster) = (None, Some(roster));
        seen.survey.keepers = Asked::Yes([(learner.id.clone(), Doing::Unknown)].into());
        seen.survey.peers.remove(&learner.id);
        seen.survey.alive = Asked::Yes(is_alive.then(|| learner.id.clone()).into_iter().collect());
        journal.restoration = Some(Record { former: vec![learner.clone()], ..Record::default() });
        let (asker, plan, stage) = (Asker::Record, Plan::Join, Stage::Enrolling);
        journal.activity = Activity::from(Rebuild { asker, plan, stage, goal, is_fix: false, way_back: None });
        let mut memory = Memory::default();
        let [_, late] = [0, 600_000]
            .map(|now| decide(&journal, &Inbox::default(), &Observation { now, ..seen.clone() }, &mut memory).action);
        let waiting = Action::Wait(Reason::OtherLearner("cp3".into()));
        assert_eq!(late, if is_alive { waiting } else { Action::Rebuild(Move::RemoveMember(learner.id)) });
    }
}

#[test]
fn an_image_without_restore_tools_is_warned_of_and_refused_in_the_rehearsal() {
    let (mut journal, mut seen) = node();
    seen.can_restore.insert("etcd:3.5.16".into(), false);
    settle(&mut journal, &Inbox::default(), &seen);
    assert_eq!(report::describe(&journal, &seen, None).warnings[0].reason, Code::NoRestoreTools);
    let member = journal.member.unwrap();
    let rehearse = |tools: Option<&str>| {
        let (snapshot, tools_image) = (Some(Default::default()), tools.map(Into::into));
        NewCluster { snapshot, tools_image, ..Default::default() }.rehearse(&member, &member.good, &seen)
    };
    assert!(rehearse(None).unwrap_err().ends_with("--tools-image with an image of etcd 3.5.10 or a later 3.5"));
    assert!(rehearse(Some("etcd:3.5.30")).is_ok());
}

#[test]
fn a_probe_that_was_killed_says_nothing_of_the_image() {
    let judge = |etcdutl: Result<&str, &str>| {
        restore_tools::are_fit(&[etcdutl.map(Into::into).map_err(Into::into), Ok("snapshot save".into())])
    };
    assert_eq!(judge(Ok("--bump-revision uint")), Some(true));
    assert_eq!(judge(Err("cannot run etcdutl: No such file or directory")), Some(false));
    assert_eq!(judge(Err("")), None);
}

#[test]
fn the_way_to_3_6_is_open_only_once_there_is_known_to_be_no_v2_data() {
    let [stored, logged] = [(Some("/a"), None), (None, Some("/b"))]
        .map(|(stored, logged)| Some(Ok(V2Data { stored: stored.map(Into::into), logged: logged.map(Into::into) })));
    let waiver = "v2-deprecation: write-only-skip-check";
    for (from, args, v2_data, verdict) in [
        ("3.5.37", "", Some(Ok(V2Data::default())), Verdict::Passed),
        ("3.5.37", "", None, Verdict::Running),
        ("3.5.37", "", Some(Err("torn".into())), Verdict::Failed),
        ("3.5.37", "", stored.clone(), Verdict::Failed),
        ("3.5.37", waiver, stored, Verdict::Passed),
        ("3.5.37", waiver, logged, Verdict::Failed),
        ("3.6.5", "", None, Verdict::Passed),
    ] {
        let findings = Findings { etcd: Some(Ok("etcd Version: 3.6.18".into())), v2_data, ..sound() };
        let preflight = judge(&config("3.6.18", args), &member_on(config(from, "")), &findings);
        assert_eq!(preflight.verdict, verdict, "{findings:?}");
    }
}

#[test]
fn a_question_that_was_not_put_clears_no_step() {
    let forgetful: [fn(&mut Observation); 2] =
        [|seen| seen.kubeadm_running = Asked::No, |seen| seen.survey.keepers = Asked::No];
    for forget in forgetful {
        let (mut journal, mut seen) = node_of_three(0);
        forget(&mut seen);
        settle(&mut journal, &defragmenting(), &seen);
        assert_eq!(journal.step().unwrap().phase, Phase::Waiting);
    }
}

#[test]
fn a_keeper_that_has_just_started_takes_no_consent_from_its_journal() {
    let ((mut journal, seen), mut inbox) = (node(), defragmenting());
    inbox.orders.order.iter_mut().for_each(|order| order.terms.allow_downtime = true);
    assert_eq!(settle(&mut journal, &inbox, &seen), Action::Defragment);
    assert_eq!(settle(&mut journal, &Inbox::default(), &seen), Action::Wait(Reason::DowntimeNotAllowed(1)));
}
