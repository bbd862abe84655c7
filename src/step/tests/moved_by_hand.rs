//! A member whose data directory was moved by hand.

use super::*;
use crate::step::observation::Reading;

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

fn answer(journal: &mut Journal, seen: &Observation, task: Task) -> Option<Result<String, String>> {
    let request = Request { id: format!("{task:?}"), task, allow_downtime: true };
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
        for task in [Task::Repair(Flags::new()), Task::Start, Task::Stop, Task::Yield, Task::Replace] {
            let refusal = answer(&mut journal, seen, task).unwrap().unwrap_err();
            assert!(refusal.contains("data directory") && refusal.contains("repair --adopt"), "{refusal}");
        }
    }
    assert!(answer(&mut journal, &no_manifest, Task::Adopt).unwrap().unwrap_err().contains("put it back"));
    answer(&mut journal, &down, Task::Adopt).unwrap().unwrap();
    let member = journal.member.unwrap();
    assert!(member.good.is(down.manifest()) && member.moved.is_none() && member.adoption != "first");
}

#[test]
fn an_edit_on_which_it_never_ran_is_repaired_and_not_adopted() {
    let (mut journal, seen) = edited(false);
    assert!(answer(&mut journal, &seen, Task::Adopt).unwrap().is_err());
    assert_eq!(answer(&mut journal, &seen, Task::Repair(Flags::new())), None);
    assert_eq!(journal.step.unwrap().goal(), Some(&journal.member.unwrap().good));
}
