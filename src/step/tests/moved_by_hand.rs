//! A member whose data directory was moved by hand.

use super::*;
use crate::settings::flags::Flags;
use crate::wire::journal::{Activity, Journal, Phase, Progress, Reading, Step};
use crate::wire::messages::{Command, Request};

fn edited(runs: bool) -> (Journal, Observation) {
    let (journal, mut seen) = node();
    let mut config = config("3.5.16", "");
    config.flags.insert("data-dir".into(), "/var/lib/etcd/moved".into());
    seen.manifests[0].text += "# moved";
    seen.edit =
        Some(Reading { path: String::new(), base: Default::default(), notes: Vec::new(), config, runs, age: u64::MAX });
    seen.survey.own.take_if(|_| !runs);
    (journal, seen)
}

fn answer(journal: &mut Journal, seen: &Observation, command: Command) -> Option<Result<String, String>> {
    let request = Request { id: format!("{command:?}"), command, allow_downtime: true, idle: Vec::new() };
    settle(journal, &Inbox { request: Some(request), ..Inbox::default() }, seen);
    journal.reply.take().map(|reply| reply.result)
}

#[test]
fn once_it_has_run_on_the_edit_nothing_starts_it_on_its_old_data() {
    let (mut journal, seen) = edited(true);
    settle(&mut journal, &Inbox::default(), &seen);
    let (_, down) = edited(false);
    let no_manifest = Observation { manifests: Vec::new(), edit: None, ..down.clone() };
    for seen in [&seen, &down, &no_manifest] {
        for command in
            [Command::Repair(Flags::new()), Command::Start, Command::Stop, Command::StopForRestore, Command::Replace]
        {
            let refusal = answer(&mut journal, seen, command).unwrap().unwrap_err();
            assert!(refusal.contains("data directory") && refusal.contains("repair --adopt"), "{refusal}");
        }
    }
    assert!(answer(&mut journal, &down, Command::Adopt).unwrap().unwrap().contains("as it now is"));
    let member = journal.member.unwrap();
    assert!(member.good.is(down.manifest()) && member.moved.is_none() && member.adoption != "first");
}

#[test]
fn an_edit_on_which_it_never_ran_is_repaired_and_not_adopted() {
    let (mut journal, seen) = edited(false);
    assert!(answer(&mut journal, &seen, Command::Adopt).unwrap().is_err());
    assert_eq!(answer(&mut journal, &seen, Command::Repair(Flags::new())), None);
    assert_eq!(journal.step().unwrap().goal(), Some(&journal.member.as_ref().unwrap().good));
}

#[test]
fn the_edit_on_which_it_ran_is_adopted_and_put_back_though_its_file_is_gone_or_broken() {
    let ((mut noted, ran), (_, mut broken)) = (edited(true), edited(false));
    settle(&mut noted, &Inbox::default(), &ran);
    broken.manifests[0].text += " and mistyped";
    let gone = Observation { manifests: Vec::new(), edit: None, ..broken.clone() };
    for mut seen in [broken, gone] {
        let mut journal = serde_json::from_value(serde_json::to_value(&noted).unwrap()).unwrap();
        assert!(answer(&mut journal, &seen, Command::Adopt).unwrap().unwrap().contains("run `etcd-warden repair`"));
        seen.process = None;
        assert_eq!(answer(&mut journal, &seen, Command::Repair(Flags::new())), None);
        assert!(journal.step().unwrap().goal().unwrap().is(ran.manifest()));
    }
}

#[test]
fn a_move_in_mid_step_ends_the_step_and_stays() {
    let (mut journal, seen) = edited(true);
    let good = journal.member.clone().unwrap().good;
    journal.activity = Activity::from(Step {
        phase: Phase::Gating,
        progress: Progress::Changed { took_over: None },
        ..Step::back_to(&good, &journal, "")
    });
    assert!(moved::is_edited(&journal, &seen));
    assert_eq!(settle(&mut journal, &Inbox::default(), &seen), Action::Rest);
    assert!(journal.step().is_none() && journal.member.unwrap().moved.is_some());
}
