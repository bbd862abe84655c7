mod after_the_gate;
mod assumptions;
mod beside_kubeadm;
mod moved_by_hand;
mod no_space;
mod outage;
mod rebuilding;

use super::observation::{Answer, Asked};
use super::preflight::{DataVerdict, Findings, judge};
use super::*;
use crate::api::member::{Order, OrderId, Terms, Verb};
use crate::api::report::Verdict;
use crate::code::Code;
use crate::settings::config::MemberConfig;
use crate::settings::flags::Flags;
use crate::settings::resolve::resolve;
use crate::settings::spec::Spec;
use crate::settings::version::Version;
use crate::wire::journal::{
    Activity, Claim, Identity, Journal, Manifest, ManifestFile, Member, Peer, Phase, Progress, Run, Source, Step, Work,
};
use crate::wire::messages::{Command, Request};
use crate::wire::rebuild::NewCluster;

fn config(version: &str, args: &str) -> MemberConfig {
    let text = format!("{{image: 'etcd:{version}', args: {{{args}}}, nodes: [{{name: cp1, address: 10.0.0.1}}]}}");
    let spec = crate::settings::yaml::parse::<Spec>(&text).unwrap().normalized().unwrap();
    resolve(&spec, &"cp1".into(), None).unwrap()
}

/// The only member of a cluster, healthy and at rest.
pub(super) fn node() -> (Journal, Observation) {
    let good = Manifest::of(config("3.5.16", "")).unwrap();
    let manifest = ManifestFile { file: good.file.clone(), text: good.text.clone(), image: None };
    let mut seen =
        Observation { manifests: vec![manifest], has_data: true, kubelet_syncing: true, ..Observation::default() };
    (seen.starts, seen.pod_lingers, seen.kubeadm_running) = (Asked::Yes(0), Asked::Yes(false), Asked::Yes(false));
    seen.survey.keepers = Asked::Yes(Default::default());
    let roster = vec![Peer { id: "a1".into(), name: "cp1".into(), ..Peer::default() }];
    seen.survey.roster = Some(roster.clone());
    seen.survey.own = Some(Answer {
        id: "a1".into(),
        cluster: "c1".into(),
        version: Version::v3(5, 16),
        serves: true,
        is_leader: true,
        committed: 1,
        applied: 1,
        db_size: 0,
        db_used: 0,
        revision: 1,
        corrupt: Default::default(),
        quota: None,
        downgrade: Default::default(),
        storage: Default::default(),
        alarms: Default::default(),
    });
    let member = Member {
        adoption: "first".into(),
        original_path: String::new(),
        can_wait: false,
        standby: None,
        base: Default::default(),
        notes: Vec::new(),
        original: good.clone(),
        good,
        upgraded: None,
        moved: None,
        moved_from: None,
        identity: Some(Identity { member: "a1".into(), cluster: "c1".into() }),
        roster,
        probation: None,
        floor: None,
        overrides: Flags::new(),
        run: Run::Running,
        kubeadm: Default::default(),
        can_restore: Default::default(),
    };
    (Journal { member: Some(member), ..Journal::default() }, seen)
}

fn ordering(config: MemberConfig, adoption: &str) -> Inbox {
    let order = Order {
        id: OrderId { epoch: 1, sequence: 5 },
        verb: Verb::Apply,
        config: Some(config.into()),
        revision: 2,
        adoption: Some(adoption.into()),
        fix: false,
        successors: Vec::new(),
        terms: Terms::default(),
        task: None,
        directions: None,
        rollout: None,
        relocation: None,
        until: None,
    };
    Inbox { orders: EtcdMemberSpec { order: Some(order), ..EtcdMemberSpec::default() }, ..Inbox::default() }
}

/// Stores what the machine records, and returns its first other action.
fn settle(journal: &mut Journal, inbox: &Inbox, seen: &Observation) -> Action {
    let mut memory = Memory::default();
    for _ in 0..10 {
        match decide(journal, inbox, seen, &mut memory).action {
            Action::Record { journal: next, .. } => *journal = *next,
            action => return action,
        }
    }
    panic!("it records for ever: {journal:#?}");
}

#[test]
fn an_order_that_is_not_newer_is_ignored() {
    let (mut journal, seen) = node();
    journal.taken = OrderId { epoch: 2, sequence: 1 };
    assert_eq!(settle(&mut journal, &ordering(config("3.5.30", ""), "first"), &seen), Action::Rest);
    assert_eq!(journal.taken.epoch, 2);
}

#[test]
fn an_order_for_an_earlier_adoption_is_answered_but_not_run() {
    let (mut journal, seen) = node();
    assert_eq!(settle(&mut journal, &ordering(config("3.5.30", ""), "lost"), &seen), Action::Rest);
    assert_eq!((journal.taken.sequence, journal.failure), (5, None));
}

#[test]
fn an_order_that_renames_the_member_is_refused() {
    let (mut journal, seen) = node();
    let mut renamed = config("3.5.16", "");
    renamed.flags.insert("name".into(), "other".into());
    assert_eq!(settle(&mut journal, &ordering(renamed, "first"), &seen), Action::Rest);
    assert!(journal.failure.unwrap().message.contains("member's name"));
}

#[test]
fn a_second_manifest_stops_a_step_by_name() {
    let (mut journal, mut seen) = node();
    seen.manifests.push(ManifestFile { file: "etcd.yaml.backup".into(), text: String::new(), image: None });
    let action = settle(&mut journal, &ordering(config("3.5.30", ""), "first"), &seen);
    assert_eq!(action, Action::Wait(Reason::TwoManifests("etcd.yaml and etcd.yaml.backup".into())));
}

#[test]
fn a_release_waits_for_a_command_that_is_running() {
    let (mut journal, mut seen) = node();
    seen.kubeadm_running = Asked::Yes(true);
    let request = Request { id: "1".into(), command: Command::Stop, allow_downtime: true, idle: Vec::new() };
    let inbox = Inbox { request: Some(request), leave: true, ..Inbox::default() };
    assert_eq!(settle(&mut journal, &inbox, &seen), Action::Wait(Reason::KubeadmRunning));
    assert!(matches!(journal.step().unwrap().source, Source::Request { .. }));
    assert_eq!(settle(&mut journal, &Inbox { request: None, ..inbox }, &seen), Action::Leave);
}

#[test]
fn a_last_start_of_an_edited_pod_does_not_fail_the_repair() {
    for (edit, is_blamed) in [("# An edit.\n", false), ("", true)] {
        let (mut journal, mut seen) = node();
        let member = journal.member.clone().unwrap();
        let source = Source::Request { id: "1".into(), overrides: Flags::new() };
        intake::begin(
            &mut journal,
            &member,
            source,
            Work::Install(Box::new(member.good.clone())),
            Terms::default(),
            false,
        );
        let step = journal.activity.step_mut().unwrap();
        (step.phase, step.progress) = (Phase::Gating, Progress::Changed { took_over: None });
        step.claim.manifest = Some(ManifestFile { text: member.good.text + edit, ..seen.manifests[0].clone() });
        (seen.survey.own, seen.starts, seen.exit) = (None, Asked::Yes(1), Some(Default::default()));
        settle(&mut journal, &Inbox::default(), &seen);
        assert_eq!(journal.step().unwrap().is_undoing(), is_blamed);
    }
}

#[test]
fn an_edit_is_not_asked_at_a_url_that_may_be_another_members() {
    let member = node().0.member.unwrap();
    for (listens, is_followed) in [("https://10.9.9.9:2379", true), ("https://0.0.0.0:2379", false)] {
        let mut edit = member.good.config.clone();
        edit.flags.insert("advertise-client-urls".into(), "https://10.9.9.9:2379".into());
        edit.flags.insert("listen-client-urls".into(), listens.into());
        assert_eq!(moved::has_other_client_url(&member, &edit), is_followed, "{listens}");
    }
}

#[test]
fn a_member_that_has_started_since_a_repair_claimed_it_is_left_running() {
    let (mut journal, mut seen) = node();
    let request =
        Request { id: "1".into(), command: Command::Repair(Flags::new()), allow_downtime: true, idle: Vec::new() };
    let (inbox, answer) = (Inbox { request: Some(request), ..Inbox::default() }, seen.survey.own.take());
    let stamp = journal.member.as_ref().unwrap().good.stamp.clone();
    let member = journal.member.clone().unwrap();
    let (mut memory, config) = (Memory::default(), &member.good.config);
    seen.preflight =
        Some(judge(config, &member, &Findings { etcd: Some(Ok("etcd Version: 3.5.16".into())), ..sound() }));
    while journal.step().is_none_or(|step| step.phase == Phase::Waiting) {
        seen.now += 1_000;
        assert!(seen.now < 60_000, "{journal:#?}");
        if let Action::Record { journal: next, .. } = decide(&journal, &inbox, &seen, &mut memory).action {
            journal = *next;
        }
    }
    (seen.survey.own, seen.process) = (answer, Some(observation::Process { id: Default::default(), stamp, work: 0 }));
    assert_eq!(settle(&mut journal, &inbox, &seen), Action::Rest);
    assert_eq!(journal.reply.unwrap().result, Ok("the member is healthy".into()));
}

/// The same node as a follower, with cp2 and cp3 this many entries ahead of it.
fn node_of_three(lag: u64) -> (Journal, Observation) {
    let (mut journal, mut seen) = node();
    let (member, own) = (journal.member.as_mut().unwrap(), seen.survey.own.as_mut().unwrap());
    own.is_leader = false;
    for (id, name) in [("a2", "cp2"), ("a3", "cp3")] {
        member.roster.push(Peer { id: id.into(), name: name.into(), ..Peer::default() });
        let (is_leader, at) = (name == "cp2", own.applied + lag);
        seen.survey
            .peers
            .insert(id.into(), Answer { id: id.into(), is_leader, committed: at, applied: at, ..own.clone() });
    }
    seen.survey.roster = Some(member.roster.clone());
    (journal, seen)
}

fn defragmenting() -> Inbox {
    let mut inbox = ordering(config("3.5.16", ""), "first");
    inbox.orders.order.iter_mut().for_each(|order| (order.verb, order.config) = (Verb::Defragment, None));
    inbox
}

#[test]
fn no_order_is_carried_out_under_corrupt() {
    for inbox in [ordering(config("3.5.30", ""), "first"), defragmenting()] {
        let (mut journal, mut seen) = node_of_three(0);
        seen.survey.peers.values_mut().for_each(|peer| peer.alarms = ["CORRUPT".into()].into());
        assert_eq!(settle(&mut journal, &inbox, &seen), Action::Wait(Reason::Corrupt));
    }
}

#[test]
fn a_member_that_is_catching_up_is_not_defragmented() {
    for (lag, waits) in [(0, false), (100_000, true)] {
        let (mut journal, seen) = node_of_three(lag);
        assert_eq!(settle(&mut journal, &defragmenting(), &seen) == Action::Wait(Reason::CatchingUp), waits);
        assert_eq!(journal.step().unwrap().phase == Phase::Waiting, waits);
    }
}

#[test]
fn recover_warns_of_each_way_in_which_it_could_lose_writes() {
    let rehearse = |lag: u64, answers: bool| {
        let (journal, mut seen) = node_of_three(lag);
        let member = journal.member.unwrap();
        seen.survey.peers.remove(&"a3".into());
        seen.survey.own.iter_mut().chain(seen.survey.peers.values_mut()).for_each(|it| it.serves = false);
        seen.survey.own.take_if(|_| !answers);
        seen.process = answers.then(|| observation::Process { id: Default::default(), stamp: None, work: 0 });
        let five = Member { roster: [member.roster.clone(), absent()].concat(), ..member };
        let gone = ["cp3", "cp4", "cp5"].map(String::from).into();
        NewCluster { gone, ..Default::default() }.rehearse(&five, &five.good, &seen).unwrap()
    };
    fn absent() -> Vec<Peer> {
        ["cp4", "cp5"].map(|name| Peer { id: name.into(), name: name.into(), ..Peer::default() }).into()
    }
    assert!(!rehearse(0, true).contains("WARNING"));
    assert!(rehearse(7, true).contains("WARNING: cp2 is 7 entries further ahead"));
    let blind = rehearse(0, false);
    assert!(blind.contains("cp2 answers and this member does not") && blind.contains("etcd is not running"), "{blind}");
}

#[test]
fn a_former_member_that_serves_another_cluster_is_reported() {
    let (journal, mut seen) = node();
    assert_eq!(report::describe(&journal, &seen, None).problem, None);
    seen.second_cluster = Some("cp2".into());
    let problem = report::describe(&journal, &seen, None).problem.unwrap();
    assert!(problem.reason == Code::SecondCluster && problem.message.contains("cp2"), "{problem:?}");
}

fn sound() -> Findings {
    Findings {
        etcd: Some(Ok("etcd Version: 3.5.30\n".into())),
        has_etcdctl: true,
        auth_enabled: Some(false),
        data: Some(DataVerdict::Serves),
        ..Findings::default()
    }
}

fn member_on(config: MemberConfig) -> Member {
    Member { good: Manifest::of(config).unwrap(), ..node().0.member.unwrap() }
}

#[test]
fn preflight_names_what_it_found() {
    let (good, next) = (member_on(config("3.4.23", "")), config("3.5.30", "quota-backend-bytes: 1Gi"));
    for (findings, verdict, part) in [
        (sound(), Verdict::Passed, ""),
        (Findings { etcd: None, ..sound() }, Verdict::Running, "pulling"),
        (Findings { etcd: None, waited: 601_000, ..sound() }, Verdict::Failed, "crictl pull"),
        (Findings { etcd: Some(Err("\nbad flag\nusage".into())), ..sound() }, Verdict::Failed, "(bad flag)"),
        (Findings { etcd: Some(Ok("etcd Version: 3.5.9".into())), ..sound() }, Verdict::Failed, "not its tag"),
        (Findings { has_etcdctl: false, ..sound() }, Verdict::Failed, "probe.type"),
        (Findings { missing_file: Some("/a.crt".into()), ..sound() }, Verdict::Failed, "/a.crt"),
        (Findings { db_size: 2 << 30, ..sound() }, Verdict::Failed, "2048 MiB"),
        (Findings { auth_enabled: Some(true), ..sound() }, Verdict::Failed, "auth disable"),
        (Findings { auth_enabled: None, ..sound() }, Verdict::Running, "auth is on"),
        (Findings { data: None, ..sound() }, Verdict::Running, "on a copy of the data"),
        (Findings { data: Some(DataVerdict::Refused("a panic".into())), ..sound() }, Verdict::Failed, "data: a panic"),
        (Findings { data: Some(DataVerdict::NotTried("no room".into())), ..sound() }, Verdict::Passed, ""),
        (Findings { refusal: Some("no such cipher".into()), ..sound() }, Verdict::Failed, "(no such cipher)"),
        (
            Findings { taken_port: Some(("http://a:1".into(), "why".into())), ..sound() },
            Verdict::Failed,
            "http://a:1, since why",
        ),
    ] {
        let preflight = judge(&next, &good, &findings);
        assert!(preflight.verdict == verdict && preflight.message.contains(part), "{findings:?} gave {preflight:?}");
    }
}

#[test]
fn a_quota_that_was_already_too_small_blocks_nothing() {
    let (good, next) = (member_on(config("3.5.30", "")), config("3.5.30", "log-level: warn"));
    assert_eq!(judge(&next, &good, &Findings { db_size: 3 << 30, ..sound() }).verdict, Verdict::Passed);
}

#[test]
fn a_rebuild_inherits_the_way_back_of_a_step_that_has_only_just_changed_the_manifest() {
    let (mut journal, mut seen) = node();
    let [edited, goal] = ["max-wals: 6", "max-wals: 7"].map(|args| Manifest::of(config("3.5.16", args)).unwrap());
    let claim = Claim { manifest: seen.manifest().cloned(), ..Default::default() };
    seen.manifests[0].text = goal.text.clone();
    let step = Step::back_to(&edited, &journal, "");
    let work = Work::Install(Box::new(goal));
    journal.activity =
        Activity::from(Step { work, claim, phase: Phase::Claimed, progress: Progress::Untouched, ..step });
    let request = Request { id: "1".into(), command: Command::StopForRestore, allow_downtime: false, idle: Vec::new() };
    settle(&mut journal, &Inbox { request: Some(request), ..Inbox::default() }, &seen);
    assert_eq!(journal.rebuild().unwrap().way_back.as_deref(), Some(&edited));
}
