use super::*;
use crate::api::report::Preflight;
use crate::step::laggards::Laggards;
use crate::step::observation::{Detour, Process};
use crate::step::outage::Way;

/// The only member, with its step towards this version in this phase, and what is seen before the step.
fn in_step(version: &str, phase: Phase) -> (Journal, Observation) {
    let (mut journal, seen) = node();
    settle(&mut journal, &ordering(config(version, "max-wals: 6"), "first"), &seen);
    let step = journal.activity.step_mut().unwrap();
    (step.phase, step.progress, step.terms.hitless) = (phase, Progress::Changed { took_over: None }, true);
    (journal, seen)
}

fn start_goal(journal: &Journal, seen: &mut Observation) {
    let goal = journal.step().unwrap().goal().unwrap();
    seen.manifests[0].text = goal.text.clone();
    seen.process = Some(Process { id: Default::default(), stamp: goal.stamp.clone(), work: 0 });
}

#[test]
fn requests_wait_for_the_only_member_and_the_kubelets_calls_fail_for_a_while() {
    let (journal, mut seen) = in_step("3.5.30", Phase::Retiring);
    (seen.manifests, seen.survey.own, seen.pod_lingers) = (Vec::new(), None, Asked::Yes(true));
    let mut memory = Memory::default();
    let mut at = |now| {
        let decision = decide(&journal, &Inbox::default(), &Observation { now, ..seen.clone() }, &mut memory);
        (decision.way, decision.resets_kubelet_calls)
    };
    assert_eq!([0, 19_000, 20_000].map(&mut at), [(Way::Held, true), (Way::Held, true), (Way::Held, false)]);

    let (journal, mut seen) = in_step("3.5.30", Phase::Gating);
    start_goal(&journal, &mut seen);
    let serving = decide(&journal, &Inbox::default(), &seen, &mut Memory::default());
    seen.survey.own = None;
    let loading = decide(&journal, &Inbox::default(), &seen, &mut Memory::default());
    assert_eq!((loading.way, loading.resets_kubelet_calls, serving.way), (Way::Own, false, Way::Direct));
}

/// The only member, on this release, with nothing more to wait for before it is stopped.
fn about_to_retire(running: &str) -> (Journal, Observation, Inbox) {
    let ((mut journal, mut seen), goal) = (node(), config("3.5.30", "max-wals: 6"));
    seen.preflight = Some(Preflight { stamp: goal.stamp(), verdict: Verdict::Passed, message: String::new() });
    seen.process = Some(Process { id: Default::default(), stamp: None, work: 0 });
    (seen.survey.own.as_mut().unwrap().version, seen.old_image_held) = (running.parse().unwrap(), true);
    let mut inbox = ordering(goal, "first");
    inbox.orders.order.as_mut().unwrap().terms.allow_downtime = true;
    assert!(settle(&mut journal, &inbox, &seen) == Action::Wait(Reason::OpeningDetour));
    (journal, Observation { detour: Detour::Open, ..seen }, inbox)
}

#[test]
fn clients_are_moved_first_and_once_only_off_an_etcd_that_cancels_their_calls() {
    let moves = |running: &str, change: fn(&mut Journal)| {
        let ((mut journal, seen, inbox), mut memory) = (about_to_retire(running), Memory::default());
        change(&mut journal);
        let actions = [(); 3].map(|()| decide(&journal, &inbox, &seen, &mut memory).action);
        assert!(matches!(actions, [Action::MoveClients | Action::Retire(_), Action::Retire(_), Action::Retire(_)]));
        actions[0] == Action::MoveClients
    };
    assert_eq!(["3.5.0", "3.5.17", "3.5.18", "3.5.30"].map(|it| moves(it, |_| {})), [true, true, false, false]);
    assert!(
        moves("3.5.21", |it| it.member.as_mut().unwrap().good.config = config("3.5.21", "enable-grpc-gateway: false"))
    );
    assert!(
        !moves("3.5.21", |it| it.member.as_mut().unwrap().good.config = config("3.5.21", "enable-grpc-gateway: true"))
    );
}

#[test]
fn calls_wait_until_an_only_member_that_would_cancel_them_is_stopped_and_never_for_long() {
    let turns = |running: &str, kubelet_syncing, asked_from| {
        let ((mut journal, mut seen, inbox), mut memory) = (about_to_retire(running), Memory::default());
        assert_eq!(decide(&journal, &inbox, &seen, &mut memory).way, Way::Held);
        let step = journal.activity.step_mut().unwrap();
        (step.phase, step.progress) = (Phase::Retiring, Progress::Changed { took_over: None });
        (seen.manifests, seen.kubelet_syncing) = (Vec::new(), kubelet_syncing);
        [0, 5_000, 5_900, 20_000].map(|since| {
            let mut seen = Observation { now: seen.now + since, ..seen.clone() };
            // The keeper does not ask a member that may be stopping.
            seen.survey.own.take_if(|_| since < asked_from);
            let decision = decide(&journal, &inbox, &seen, &mut memory);
            (decision.way, decision.resets_kubelet_calls, decision.action == Action::Terminate(false))
        })
    };
    let (held, free) = (|resets, signals| (Way::Held, resets, signals), || (Way::Own, false, false));
    assert_eq!(turns("3.5.17", true, 5_000), [held(true, false), held(true, true), held(true, false), free()]);
    assert_eq!(turns("3.5.17", false, 5_000), [held(true, false), free(), free(), free()]);
    assert_eq!(turns("3.5.18", true, 5_000)[..3], [held(false, false), free(), free()]);
    let hung = turns("3.5.17", false, Millis::MAX);
    assert_eq!(hung, [held(true, false), held(true, false), held(true, false), held(false, false)]);
}

#[test]
fn a_manifest_that_is_not_the_good_one_has_the_gateway_unless_it_names_it() {
    for (args, is_moved) in [("max-wals: 7", false), ("enable-grpc-gateway: false", true)] {
        let (mut journal, mut seen, inbox) = about_to_retire("3.5.21");
        seen.manifests[0].text = Manifest::of(config("3.5.21", args)).unwrap().text;
        journal.activity.step_mut().unwrap().claim.manifest = seen.manifest().cloned();
        let action = settle(&mut journal, &inbox, &seen);
        assert!(if is_moved { action == Action::MoveClients } else { matches!(action, Action::Retire(_)) });
    }
}

#[test]
fn without_hitless_nothing_is_held_or_reset() {
    let (mut journal, mut seen) = in_step("3.5.30", Phase::Retiring);
    journal.activity.step_mut().unwrap().terms.hitless = false;
    (seen.manifests, seen.survey.own) = (Vec::new(), None);
    let decision = decide(&journal, &Inbox::default(), &seen, &mut Memory::default());
    assert_eq!((decision.way, decision.resets_kubelet_calls), (Way::Direct, false));
}

#[test]
fn watches_that_are_far_behind_keep_the_detour_open_only_where_that_helps() {
    let decisions = |version: &str, db_used: u64| {
        let ((journal, mut seen), (at_rest, _), mut memory) =
            (in_step(version, Phase::Gating), node(), Memory::default());
        for (now, revision) in [(0, 10), (14_000, 20), (15_000, 30)] {
            let own = seen.survey.own.as_mut().unwrap();
            (own.revision, own.db_used, seen.now) = (revision, db_used, now);
            decide(&at_rest, &Inbox::default(), &seen, &mut memory);
        }
        start_goal(&journal, &mut seen);
        (seen.detour, seen.has_laggards) = (Detour::Open, true);
        // It is loading, serves, is too busy with the watches to serve, and has been for too long.
        [(16_000, false), (17_000, true), (60_000, false), (136_000, false)].map(|(now, serves)| {
            (seen.now, seen.survey.own.as_mut().unwrap().serves) = (now, serves);
            let decision = decide(&journal, &Inbox::default(), &seen, &mut memory);
            assert_eq!(decision.way, Way::Own);
            let Laggards { before, is_member_back } = decision.laggards;
            (before, is_member_back)
        })
    };
    assert_eq!(decisions("3.5.30", 1 << 30), [(10, false), (10, true), (10, true), (0, true)]);
    assert_eq!([decisions("3.5.30", 1 << 20)[1].0, decisions("3.5.12", 1 << 30)[1].0], [0, 0]);
}

#[test]
fn a_large_database_is_read_once_when_a_peer_goes_that_will_ask_for_its_hash() {
    let warmings = |args: &str, db_size: u64| {
        let ((mut journal, mut seen), mut memory) = (node(), Memory::default());
        journal.member.as_mut().unwrap().good.config = config("3.6.5", args);
        seen.db_size = db_size;
        [true, false, false, true].map(|answers| {
            seen.survey.peers = answers.then(|| ("b2".into(), seen.survey.own.clone().unwrap())).into_iter().collect();
            decide(&journal, &Inbox::default(), &seen, &mut memory).warms_database
        })
    };
    assert_eq!(warmings("initial-corrupt-check: true", 1 << 30), [false, true, false, false]);
    assert_eq!(warmings("initial-corrupt-check: true", 1 << 20), [false; 4]);
    assert_eq!(warmings("initial-corrupt-check: false", 1 << 30), [false; 4]);
}
