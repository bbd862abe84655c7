//! A manifest that kubeadm has written over ours.

use super::*;
use crate::api::member::Following;
use crate::settings::base::Base;
use crate::step::observation::{Asked, Process};
use crate::step::preflight::V2Data;
use crate::wire::journal::{Journal, ProcessId, Reading};

fn base(args: &[(&str, &str)]) -> Base {
    Base { args: args.iter().map(|(name, value)| ((*name).to_owned(), (*value).into())).collect(), ..Base::default() }
}

/// The member, on 3.5.16 until now, serves on kubeadm's manifest for this release. The spec sets two flags.
fn rewritten(version: &str) -> (Journal, Observation) {
    let (mut journal, mut seen) = node();
    journal.follows = Some(Following { spec_flags: vec!["max-wals".into(), "snapshot-count".into()] });
    let member = journal.member.as_mut().unwrap();
    (member.base, member.original.text) = (
        base(&[("snapshot-count", "10000"), ("log-level", "warn"), ("enable-v2", "true"), ("max-txn-ops", "512")]),
        "old".into(),
    );
    member.base.env.insert("GOGC".into(), "90".into());
    let config = config(version, "");
    (seen.manifests[0].text, seen.manifests[0].image) = ("kind: Pod".into(), Some(config.image.clone()));
    seen.survey.own.iter_mut().for_each(|own| own.version = config.version().unwrap());
    seen.process = Some(Process { id: ProcessId::default(), stamp: None, work: 0 });
    let base = base(&[("snapshot-count", "5"), ("max-wals", "4"), ("max-txn-ops", "256")]);
    let base = Base { image: Some(config.image.clone()), template_version: Some(2), ..base };
    seen.edit = Some(Reading { path: String::new(), base, notes: Vec::new(), config, runs: true, age: u64::MAX });
    (journal, seen)
}

/// Whether the manifest counts as drift, and whether it is the new original.
fn outcome(journal: &mut Journal, seen: &Observation) -> (bool, bool) {
    settle(journal, &Inbox::default(), seen);
    let report = report::describe(journal, seen, None);
    (report.drift.is_some(), report.original.unwrap().followed_at.is_some())
}

#[test]
fn the_base_gains_kubeadms_flags_but_not_the_specs_and_keeps_what_the_new_minor_takes() {
    let (mut journal, seen) = rewritten("3.6.5");
    assert_eq!(outcome(&mut journal, &seen), (false, true));
    let report = report::describe(&journal, &seen, None);
    let args = base(&[("snapshot-count", "10000"), ("max-txn-ops", "256"), ("log-level", "warn")]);
    let (image, env) = (Some("etcd:3.6.5".into()), [("GOGC".into(), "90".into())].into());
    assert_eq!(report.base, Some(Base { image, env, ..args }));
    assert_eq!(
        report.notes,
        [
            "log-level is kept, though kubeadm's upgrade left it out; removeArgs drops it",
            "kubeadm's upgrade changed max-txn-ops from 512 to 256; spec.args outranks both"
        ]
    );
}

#[test]
fn the_same_version_is_followed_only_if_kubeadm_was_seen_and_has_ended() {
    let (mut journal, seen) = rewritten("3.5.16");
    assert_eq!(outcome(&mut journal, &seen), (true, false));
    assert_eq!(
        outcome(&mut journal, &Observation { kubeadm_running: Asked::Yes(true), ..seen.clone() }),
        (false, false)
    );
    assert_eq!(outcome(&mut journal, &seen), (false, true));
}

#[test]
fn anything_else_is_drift() {
    let changes: [fn(&mut Journal, &mut Observation); 5] = [
        |journal, _| journal.follows = None,
        |_, seen| seen.manifests[0].text += "# WARDEN_STAMP",
        |_, seen| seen.manifests[0].image = Some("etcd:3.5.15".into()),
        |_, seen| seen.survey.own = None,
        |_, seen| seen.process.iter_mut().for_each(|process| process.stamp = Some("old".into())),
    ];
    for (index, change) in changes.iter().enumerate() {
        let (mut journal, mut seen) = rewritten("3.6.5");
        change(&mut journal, &mut seen);
        assert_eq!(outcome(&mut journal, &seen), (true, false), "{index}");
    }
}

#[test]
fn a_newer_image_in_the_place_of_a_stopped_member_is_reported() {
    for (version, is_drift) in [("3.5.16", false), ("3.5.17", true)] {
        let (mut journal, seen) = rewritten(version);
        journal.member.as_mut().unwrap().run = crate::wire::journal::Run::Stopped;
        assert_eq!(outcome(&mut journal, &seen), (is_drift, false), "{version}");
    }
}

#[test]
fn v2_data_is_warned_of_while_kubeadm_may_bring_3_6() {
    let (mut journal, _) = rewritten("3.6.5");
    let config = follow::awaits_3_6(&journal).unwrap();
    let warning = |stored: Option<&str>| {
        preflight::v2_warning(config, &V2Data { stored: stored.map(Into::into), logged: None }).map(|it| it.message)
    };
    assert!(warning(Some("/flannel")).unwrap().contains("such as /flannel"));
    assert_eq!(warning(None), None);
    journal.follows = None;
    assert_eq!(follow::awaits_3_6(&journal), None);
}
