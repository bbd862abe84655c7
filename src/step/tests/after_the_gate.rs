//! What the simulator's model leaves out: liveness, limits, and a kubelet that does not act.

use super::*;
use crate::api::report::Failure;
use crate::settings::flags::Flags;
use crate::settings::text::TextMap;
use crate::step::observation::{Asked, Clients, Exit, Process};
use crate::step::rollback_target::Why;
use crate::wire::journal::{
    Activity, Claim, Journal, Manifest, Member, Phase, Probation, ProcessId, Progress, Source, Step, Work,
};
use crate::wire::rebuild::{Asker, Plan, Rebuild, Stage};

fn process(pid: u32, manifest: &Manifest) -> Option<Process> {
    Some(Process { id: ProcessId { pid, ..ProcessId::default() }, stamp: manifest.stamp.clone(), work: 0 })
}

/// One of three, on a revision that has just passed its gate.
fn on_probation() -> (Journal, Observation) {
    let (mut journal, mut seen) = node_of_three(0);
    let member = journal.member.as_mut().unwrap();
    member.probation = Some(Box::new(Probation {
        order: OrderId::default(),
        revision: 2,
        rollout: Some(OrderId::default()),
        previous: Manifest::of(config("3.5.16", "max-wals: 6")).unwrap(),
        edited: None,
        earlier: None,
        ends: 1_800_000,
        judged: None,
        excused_in: None,
        has_failed: false,
    }));
    (seen.process, seen.is_live) = (process(1, &member.good), Some(true));
    (journal, seen)
}

/// Plays this many seconds, and returns the first action that is neither a record nor a wait.
fn play(
    journal: &mut Journal,
    inbox: &Inbox,
    seen: &mut Observation,
    memory: &mut Memory,
    seconds: u64,
) -> Option<Action> {
    let end = seen.now + seconds * 1_000;
    while seen.now < end {
        (seen.now, seen.date) = (seen.now + 250, seen.date + 250);
        match decide(journal, inbox, seen, memory).action {
            Action::Record { journal: next, .. } => *journal = *next,
            Action::Wait(_) | Action::Rest => {}
            action => return Some(action),
        }
    }
    None
}

#[test]
fn an_exit_counts_against_the_revision_by_its_cause_and_only_in_probation() {
    for (date, hangs_for, code, is_out_of_memory, verdict) in [
        (0, 0, Some(137), true, Some("out of memory")),
        (0, 0, Some(2), false, Some("code 2")),
        (0, 80, Some(137), false, Some("liveness probe")),
        (0, 5, Some(137), false, None),
        (0, 0, Some(0), false, None),
        (0, 0, None, false, None),
        (1_800_000, 0, Some(137), true, None),
    ] {
        let ((mut journal, mut seen), mut memory, inbox) = (on_probation(), Memory::default(), Inbox::default());
        seen.date = date;
        assert_eq!(play(&mut journal, &inbox, &mut seen, &mut memory, 1), None);
        (seen.is_live, seen.survey.own) = (Some(false), None);
        assert_eq!(play(&mut journal, &inbox, &mut seen, &mut memory, hangs_for), None);
        (seen.process, seen.exit) = (None, Some(Exit { id: "1".into(), code, is_out_of_memory }));
        // It goes back though no other member serves.
        seen.survey = Default::default();
        let action = play(&mut journal, &inbox, &mut seen, &mut memory, 2);
        let previous = &journal.member.as_ref().unwrap().probation.as_ref().unwrap().previous;
        assert_eq!(
            action,
            verdict.map(|_| Action::Install(Box::new(previous.clone()))),
            "{code:?} after {hangs_for} s"
        );
        assert!(
            verdict.is_none_or(|words| journal.relapse.as_ref().unwrap().message.contains(words)),
            "{:?}",
            journal.relapse
        );
    }
}

#[test]
fn an_exit_in_mid_step_counts_afterwards_unless_it_had_another_cause() {
    for (code, edit, gone_address, is_blamed) in
        [(2, "", None, true), (0, "", None, false), (1, "# An edit.\n", None, false), (1, "", Some("10.0.0.1"), false)]
    {
        let ((mut journal, mut seen), mut memory) = (on_probation(), probation::Memory::default());
        memory.note(true, &seen);
        let (member, source) = (journal.member.clone().unwrap(), Source::Probation);
        let work = Work::Install(Box::new(member.good.clone()));
        intake::begin(&mut journal, &member, source, work, Terms::default(), false);
        let step = journal.activity.step_mut().unwrap();
        (step.phase, step.progress) = (Phase::Gating, Progress::Changed { took_over: None });
        step.claim.manifest = Some(ManifestFile { text: member.good.text + edit, ..seen.manifests[0].clone() });
        seen.exit = Some(Exit { id: "1".into(), code: Some(code), is_out_of_memory: false });
        seen.gone_address = gone_address.map(String::from);
        let mut journal = probation::judge(&journal, &seen, &memory).unwrap_or(journal);
        assert_eq!(journal.relapse, None);

        (journal.activity, seen.gone_address) = (Activity::Idle, None);
        let verdict = probation::judge(&journal, &seen, &memory);
        assert_eq!(verdict.map(|it| it.relapse.is_some()), is_blamed.then_some(true), "{code} {edit} {gone_address:?}");
    }
}

#[test]
fn a_liveness_probe_that_recovers_is_not_held_against_a_later_kill() {
    let ((mut journal, mut seen), mut memory, inbox) = (on_probation(), Memory::default(), Inbox::default());
    for (is_live, seconds) in [(true, 1), (false, 65), (true, 5)] {
        seen.is_live = Some(is_live);
        play(&mut journal, &inbox, &mut seen, &mut memory, seconds);
    }
    (seen.process, seen.exit) = (None, Some(Exit { id: "1".into(), code: Some(137), is_out_of_memory: false }));
    assert_eq!((play(&mut journal, &inbox, &mut seen, &mut memory, 2), journal.relapse), (None, None));
}

#[test]
fn a_member_that_serves_does_not_wait_for_ever_for_the_operator() {
    let ((mut journal, mut seen), mut memory, mut inbox) = (on_probation(), Memory::default(), Inbox::default());
    probation::fail(&mut journal, "it has failed".into());
    inbox.orders.rolls_back = true;
    for (seconds, awaits_drain, has_begun) in [(290, false, false), (20, true, false), (1, false, true)] {
        inbox.orders.awaits_drain = awaits_drain;
        play(&mut journal, &inbox, &mut seen, &mut memory, seconds);
        assert_eq!(journal.step().is_some_and(|step| step.rolls_back), has_begun);
    }
}

#[test]
fn a_member_that_is_down_goes_back_though_an_order_is_waiting() {
    let ((mut journal, mut seen), mut memory, inbox) = (on_probation(), Memory::default(), Inbox::default());
    let next = Manifest::of(config("3.5.30", "")).unwrap();
    journal.activity = Activity::from(Step { progress: Progress::Untouched, ..Step::back_to(&next, &journal, "") });
    assert_eq!(play(&mut journal, &inbox, &mut seen, &mut memory, 1), None);
    (seen.process, seen.survey) = (None, Default::default());
    seen.exit = Some(Exit { id: "1".into(), code: Some(2), is_out_of_memory: false });
    let previous = Box::new(journal.member.clone().unwrap().probation.unwrap().previous);
    assert_eq!(play(&mut journal, &inbox, &mut seen, &mut memory, 2), Some(Action::Install(previous)));
}

#[test]
fn a_stopped_kubelet_is_not_held_against_the_other_members() {
    for is_syncing in [true, false] {
        let (mut journal, mut seen, _) = in_mid_step();
        let Source::Order { rollout, .. } = &mut journal.activity.step_mut().unwrap().source else { unreachable!() };
        *rollout = Some(OrderId::default());
        (seen.process, seen.survey.own, seen.kubelet_syncing) = (None, None, is_syncing);
        play(&mut journal, &Inbox::default(), &mut seen, &mut Memory::default(), 310);
        assert_eq!(journal.failure.unwrap().rollout.is_some(), is_syncing);
    }
}

#[test]
fn undo_takes_an_older_revision_only_by_its_number() {
    let (mut journal, seen) = on_probation();
    let order = OrderId { epoch: 0, sequence: 1 };
    journal.failure = Some(Failure { order, revision: 3, stamp: None, message: String::new(), rollout: None });
    let member = journal.member.as_ref().unwrap();
    let outcomes = [None, Some(3), Some(2)].map(|named| rollback::check_meant(&journal, member, named, &seen));
    assert!(matches!(outcomes, [Err(Reason::NotLastRevision(2, _)), Err(Reason::OtherRevision(2)), Ok(())]));
}

#[test]
fn the_way_back_keeps_a_quota_that_the_database_has_grown_into() {
    let (journal, mut seen) = on_probation();
    let member =
        Member { good: Manifest::of(config("3.5.16", "quota-backend-bytes: 8Gi")).unwrap(), ..journal.member.unwrap() };
    for (size, quota) in [(1 << 30, 2 << 30), (3 << 30, 8 << 30)] {
        seen.db_size = size;
        let target = rollback::target(&member, &seen).unwrap().config;
        assert_eq!((target.quota(), target.flag("max-wals")), (quota, Some("6")));
    }
}

#[test]
fn preflight_refuses_a_limit_only_if_it_is_new() {
    let limited = |memory: &str| {
        let mut limited = config("3.5.30", "");
        limited.resources.limits = TextMap::from([("memory".into(), memory.into())]);
        limited
    };
    let small = config("3.5.30", "")
        .changed("etcd:3.5.30", &Flags::from([("max-request-bytes".into(), "2048".into())]))
        .unwrap();
    let findings = Findings { peak_memory: 300 << 20, ..sound() };
    for (good, next, part) in [
        (config("3.5.30", ""), limited("200Mi"), Some("below the 300 MiB")),
        (config("3.5.30", ""), limited("1Gi"), None),
        (limited("200Mi"), limited("200Mi"), None),
        (config("3.5.30", ""), small.clone(), Some("too small for Kubernetes")),
        (small.clone(), small.clone(), None),
    ] {
        let preflight = judge(&next, &member_on(good), &findings);
        assert!(
            part.map_or(preflight.verdict == Verdict::Passed, |part| preflight.message.contains(part)),
            "{preflight:?}"
        );
    }
}

/// An order whose manifest has just replaced that of a serving member.
fn in_mid_step() -> (Journal, Observation, Manifest) {
    let (mut journal, mut seen) = node_of_three(0);
    let (good, goal) = (journal.member.clone().unwrap().good, Manifest::of(config("3.5.16", "max-wals: 7")).unwrap());
    seen.process = process(1, &good);
    let old = seen.process.clone().map(|process| process.id);
    journal.terms = Terms { deadline_seconds: 300, ..Terms::default() };
    let claim = Claim { manifest: seen.manifest().cloned(), process: old, serving: true, no_return: None };
    let (step, work) = (Step::back_to(&good, &journal, ""), Work::Install(Box::new(goal.clone())));
    journal.activity = Activity::from(Step {
        work,
        claim,
        phase: Phase::Gating,
        progress: Progress::Changed { took_over: None },
        ..step
    });
    seen.manifests[0].text = goal.text.clone();
    (journal, seen, goal)
}

#[test]
fn an_etcd_that_the_kubelet_leaves_running_is_ended_only_while_that_is_safe() {
    for (is_syncing, is_peer_up) in [(true, true), (false, true), (true, false), (false, false)] {
        let (mut journal, mut seen, _) = in_mid_step();
        seen.kubelet_syncing = is_syncing;
        seen.survey.peers.retain(|id, _| is_peer_up || id.0 != "a3");
        let good = Box::new(journal.member.clone().unwrap().good);
        let expected =
            if is_peer_up { is_syncing.then_some(Action::Terminate(false)) } else { Some(Action::Install(good)) };
        assert_eq!(play(&mut journal, &Inbox::default(), &mut seen, &mut Memory::default(), 15), expected);
        assert_eq!(journal.failure, None);
    }
}

#[test]
fn a_kubelet_that_is_just_starting_the_pod_is_left_alone() {
    let ((mut journal, mut seen, _), mut memory, inbox) = (in_mid_step(), Memory::default(), Inbox::default());
    (seen.process, seen.survey.own) = (None, None);
    assert_eq!(play(&mut journal, &inbox, &mut seen, &mut memory, 48), None);
    seen.pod_lingers = Asked::Yes(true);
    assert_eq!(play(&mut journal, &inbox, &mut seen, &mut memory, 19), None);
    let action = play(&mut journal, &inbox, &mut seen, &mut memory, 2);
    assert_eq!(action, Some(Action::RestartKubelet { ends_api_server: false }));
}

#[test]
fn a_kubelet_that_keeps_hanging_on_its_api_server_is_restarted() {
    use crate::step::observation::ApiServer::{Ready, Unready};
    for (api_server, expected) in [(Unready, Some(Action::RestartKubelet { ends_api_server: true })), (Ready, None)] {
        let ((mut journal, mut seen, _), mut memory, inbox) = (in_mid_step(), Memory::default(), Inbox::default());
        (seen.process, seen.survey.own, seen.api_server) = (None, None, api_server);
        assert_eq!(play(&mut journal, &inbox, &mut seen, &mut memory, 85), None);
        assert_eq!(play(&mut journal, &inbox, &mut seen, &mut memory, 10), expected);
    }
}

#[test]
fn a_restart_of_the_kubelet_alone_does_not_use_up_the_one_with_its_api_server() {
    let ((mut journal, mut seen, _), mut memory, inbox) = (in_mid_step(), Memory::default(), Inbox::default());
    (seen.process, seen.survey.own, seen.pod_lingers) = (None, None, Asked::Yes(true));
    seen.api_server = crate::step::observation::ApiServer::Unready;
    let actions = [25, 95, 95].map(|seconds| play(&mut journal, &inbox, &mut seen, &mut memory, seconds));
    let restart = |ends_api_server| Some(Action::RestartKubelet { ends_api_server });
    assert_eq!(actions, [restart(false), restart(true), None]);
}

#[test]
fn a_last_start_of_the_failed_pod_does_not_hide_a_hung_kubelet() {
    let (mut journal, mut seen, _) = in_mid_step();
    journal.activity.step_mut().unwrap().progress =
        Progress::Undoing { cause: "it has failed".into(), called_off: false };
    (seen.process, seen.survey, seen.starts) = (None, Default::default(), Asked::Yes(1));
    let action = play(&mut journal, &Inbox::default(), &mut seen, &mut Memory::default(), 5);
    assert_eq!(action, Some(Action::RestartKubelet { ends_api_server: true }));
}

#[test]
fn a_member_that_refuses_a_large_write_fails_its_gate() {
    for large_write in [Ok(()), Err("request is too large".to_owned())] {
        let (mut journal, mut seen, goal) = in_mid_step();
        seen.process = process(2, &goal);
        seen.clients = Some(Clients { large_write: Some(large_write.clone()), ..Clients::default() });
        play(&mut journal, &Inbox::default(), &mut seen, &mut Memory::default(), 25);
        assert_eq!(journal.member.unwrap().good == goal, large_write.is_ok());
        assert_eq!(journal.failure.is_some_and(|failure| failure.message.contains("too large")), large_write.is_err());
    }
}

#[test]
fn what_a_member_goes_back_to() {
    let (journal, seen, _) = in_mid_step();
    let on = |version, args| Manifest::of(config(version, args)).unwrap();
    let (member, step) = (journal.member.clone().unwrap(), journal.step().unwrap());
    let (good, edit, newer) = (member.good.clone(), on("3.5.16", "max-wals: 6"), on("3.5.30", ""));
    let work = Work::Install(Box::new(on("3.6.5", "max-wals: 7")));
    let early = Step { work, fallback: edit.clone(), ..step.clone() };
    let last = Step { claim: Claim { no_return: Some(6), ..Claim::default() }, ..early.clone() };
    let (asker, plan, stage, way_back) = (Asker::Record, Plan::Join, Stage::Removing, Some(edit.clone().into()));
    let rebuild = Rebuild { asker, plan, stage, goal: good.clone(), is_fix: false, way_back };
    let past_return = Member { floor: Some(6), ..member.clone() };
    let upgraded = Member { upgraded: Some(newer.clone()), ..member.clone() };
    let down = Observation { survey: Default::default(), ..seen.clone() };
    let moved = on("3.6.5", "max-wals: 6");
    for (index, (member, why, expected)) in [
        (&member, Why::Claim(&seen), &seen.manifests[0].text),
        (&member, Why::Claim(&down), &good.text),
        (&member, Why::Undo(&early), &edit.text),
        (&member, Why::Undo(&last), &moved.text),
        (&member, Why::Repair(Some(&early)), &good.text),
        (&past_return, Why::Repair(Some(&last)), &moved.text),
        (&upgraded, Why::Repair(None), &good.text),
        (&upgraded, Why::Start(None), &newer.text),
        (&member, Why::CallOff(&rebuild), &edit.text),
        (&upgraded, Why::CallOff(&rebuild), &newer.text),
    ]
    .into_iter()
    .enumerate()
    {
        assert_eq!(&rollback_target::rollback_target(member, why).text, expected, "row {index}");
    }
}

#[test]
fn a_step_that_was_called_off_too_late_stops_no_member_that_serves() {
    let (mut journal, mut seen, goal) = in_mid_step();
    seen.survey.peers.remove(&"a3".into());
    let Action::Record { journal: called_off, .. } =
        decide(&journal, &Inbox::default(), &seen, &mut Memory::default()).action
    else {
        panic!()
    };
    (journal, seen.process) = (*called_off, process(2, &goal));
    assert!(journal.step().unwrap().is_called_off());
    assert_eq!(settle(&mut journal, &Inbox::default(), &seen), Action::Wait(Reason::PeerUnhealthy("cp3".into())));
}

#[test]
fn the_way_back_to_a_minor_closes_with_its_last_member() {
    for (last_minor, image) in [(5, "etcd:3.5.16"), (6, "etcd:3.6.5")] {
        let (mut journal, mut seen, _) = in_mid_step();
        (seen.manifests[0].image, seen.kubelet_syncing) = (Some("etcd:3.6.5".into()), false);
        let answers = seen.survey.own.iter_mut().chain(seen.survey.peers.values_mut());
        answers.zip([6, 6, last_minor]).for_each(|(answer, minor)| answer.version = Version::v3(minor, 5));
        journal.activity = Step::back_to(&journal.member.as_ref().unwrap().good, &journal, "it has failed").into();
        settle(&mut journal, &Inbox::default(), &seen);
        assert_eq!(journal.step().unwrap().goal().unwrap().config.image, image);
    }
}

#[test]
fn the_operator_has_its_turn_once_every_member_serves_again() {
    let ((mut journal, mut seen), mut memory, mut inbox) = (on_probation(), Memory::default(), Inbox::default());
    probation::fail(&mut journal, "it has failed".into());
    inbox.orders.rolls_back = true;
    for (seconds, peers_serve, has_begun) in [(600, false, false), (9, true, false), (2, true, true)] {
        seen.survey.peers.values_mut().for_each(|peer| peer.serves = peers_serve);
        play(&mut journal, &inbox, &mut seen, &mut memory, seconds);
        assert_eq!(journal.step().is_some(), has_begun);
    }
}
