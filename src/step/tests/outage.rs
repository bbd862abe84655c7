use super::*;
use crate::step::laggards::Laggards;
use crate::step::observation::{Detour, Process};
use crate::step::outage::{Way, moves_clients_first};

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

#[test]
fn clients_are_moved_first_only_off_an_etcd_that_cancels_their_calls_and_to_a_peer() {
    let moves = |(mut journal, mut seen): (Journal, Observation), running: &str, args, detour| {
        settle(&mut journal, &ordering(config("3.5.30", "max-wals: 6"), "first"), &seen);
        journal.activity.step_mut().unwrap().phase = Phase::Claimed;
        journal.member.as_mut().unwrap().good.config = config(running, args);
        (seen.survey.own.as_mut().unwrap().version, seen.detour) = (running.parse().unwrap(), detour);
        moves_clients_first(&journal, &seen)
    };
    let by_version = ["3.4.37", "3.5.17", "3.5.18", "3.6.0"].map(|it| moves(node_of_three(0), it, "", Detour::Open));
    assert_eq!(by_version, [true, true, false, false]);
    let gateways = ["enable-grpc-gateway: true", "enable-grpc-gateway: false"];
    assert_eq!(gateways.map(|it| moves(node_of_three(0), "3.6.0", it, Detour::Open)), [false, true]);
    assert!(!moves(node_of_three(0), "3.5.17", "", Detour::Closed));
    assert!(!moves(node(), "3.5.17", "", Detour::Open));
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
