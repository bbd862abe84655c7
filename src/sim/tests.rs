use std::fs;
use std::path::{Path, PathBuf};

use super::scenario::{Event, Fault};
use super::world::World;
use super::{Scenario, play, run, sweep};

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("test/scenarios")
}

fn load(path: &Path) -> Scenario {
    Scenario::parse(&fs::read_to_string(path).unwrap()).unwrap_or_else(|why| panic!("{}: {why}", path.display()))
}

#[test]
fn every_scenario_meets_its_expectations_and_its_transcript() {
    let files = fs::read_dir(folder()).unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<_> = files.filter(|path| path.extension().is_some_and(|ending| ending == "yaml")).collect();
    assert!(!files.is_empty());
    for path in files {
        let (outcome, golden) = (run(&load(&path), 0), path.with_extension("txt"));
        assert_eq!(outcome.failure, None, "{}\n{}", path.display(), outcome.timeline);
        if std::env::var("UPDATE_GOLDEN").is_ok_and(|value| value == "1") {
            fs::write(&golden, &outcome.timeline).unwrap();
        }
        let expected = fs::read_to_string(&golden).unwrap_or_default();
        assert!(
            outcome.timeline == expected,
            "{} differs; UPDATE_GOLDEN=1 rewrites it:\n{}",
            golden.display(),
            outcome.timeline
        );
    }
}

#[test]
fn five_hundred_random_seeds_break_no_promise() {
    let failures = sweep(&load(&folder().join("random.yaml")), 0..500);
    assert_eq!(failures, [], "replay one with `etcd-warden simulate test/scenarios/random.yaml --seed N`");
}

#[test]
fn the_seeds_that_once_broke_a_promise_break_none() {
    let random = load(&folder().join("random.yaml"));
    for seed in [
        14,
        279,
        519,
        651,
        1323,
        2284,
        3058,
        3825,
        17081,
        23036,
        26007,
        51417,
        53588,
        64627,
        74787,
        85277,
        119965,
        127093,
        133128,
        5674,
        8305,
        8306,
        15875,
        17173,
        21227,
        1000228,
        1002804,
        1004930,
        1008980,
        1016023,
        91003889,
        91004773,
        91020739,
        91027656,
        700007197,
        700011066,
        700013701,
        700016211,
        800005467,
        800006959,
        800008351,
        800021433,
        800023144,
        900000191,
        900003496,
        900009451,
        900016105,
        900018422,
        900024936,
        900025175,
        900027370,
        900056015,
        900078588,
        900129173,
        900194986,
        330780692801787,
        426952538007637,
        426952538121517,
        836959705017770,
        426952538064384,
        426952538071517,
        644552317812429,
        644552317844266,
        644552317895101,
    ] {
        assert_eq!(run(&random, seed).failure, None);
        let plain = super::random::plain_scenario(seed);
        assert_eq!(
            play(&Scenario { random: false, ..plain }, seed, false).1.filter(|it| !it.message.ends_with("never came")),
            None,
            "seed {seed}, with no bake"
        );
    }
}

#[test]
fn no_procedure_goes_back_to_an_earlier_phase() {
    let rollout = ["Preflight:", "Snapshot:", "Baking:", "Complete:"];
    let handoff = ["not in place yet", "may go next", "Preflight:", "Complete:"];
    for (name, phases) in [("upgrade-fast.yaml", rollout), ("wait-for-legacy.yaml", handoff)] {
        for seed in 0..20 {
            let timeline = run(&load(&folder().join(name)), seed).timeline;
            let first = timeline.split_inclusive("Complete:").next().unwrap();
            let shown: Vec<_> =
                first.lines().filter_map(|line| phases.iter().position(|it| line.contains(it))).collect();
            assert!(shown.is_sorted() && shown.len() >= 3, "{timeline}");
        }
    }
}

/// The outcome, and for each node its manifest and how often that was replaced.
fn end_state(world: &World) -> (String, Vec<String>, Vec<u32>) {
    let manifests = world.site.machines.iter().map(|machine| machine.manifest.as_ref().unwrap().text.clone());
    let reason = world.api.status.condition("Progressing").unwrap().reason.to_string();
    (reason, manifests.collect(), world.checker.installs.clone())
}

/// The checker has already made sure that a run ends with every member serving, and none on a failed revision.
fn crash_at_every_write(name: &str) {
    let scenario = Scenario { expect: Default::default(), ..load(&folder().join(name)) };
    let (undisturbed, failure) = play(&scenario, 0, false);
    assert_eq!(failure, None);
    assert!(undisturbed.writes > 20);
    let expected = end_state(&undisturbed);
    let untouched =
        end_state(&play(&Scenario { cluster: scenario.cluster.clone(), ..Scenario::default() }, 0, false).0);
    for write in 1..=undisturbed.writes {
        for fault in [Fault::CrashAfterWrite(write), Fault::RebootAfterWrite(write)] {
            let mut crashing = scenario.clone();
            crashing.faults.push(Event { at: 0, when: None, node: None, lasts: None, what: fault });
            let (world, failure) = play(&crashing, 0, true);
            let (found, timeline) = (end_state(&world), world.clock.into_timeline());
            assert_eq!(failure, None, "{fault:?}\n{timeline}");
            assert!(timeline.matches("  fault  ").count() > crashing.faults.len(), "nothing crashed:\n{timeline}");
            let is_known = |node: usize| [&expected.1[node], &untouched.1[node]].contains(&&found.1[node]);
            let is_rolled_back = found.0 == "RevisionFailed" && (0..found.1.len()).all(is_known);
            let may_roll_back = matches!(fault, Fault::RebootAfterWrite(_));
            // The reboot of another node may call one step off, which is then taken again.
            let more = found.2.iter().zip(&expected.2).filter(|(found, expected)| found != expected);
            let is_taken_again = timeline.matches("was called off").count() == 1
                && (&found.0, &found.1) == (&expected.0, &expected.1)
                && more.map(|(found, expected)| found.abs_diff(*expected)).sum::<u32>() <= 2;
            assert!(found == expected || may_roll_back && (is_rolled_back || is_taken_again), "{fault:?}\n{timeline}");
        }
    }
}

#[test]
fn a_crash_at_any_write_on_the_fast_path_changes_nothing() {
    crash_at_every_write("upgrade-fast.yaml");
}

#[test]
fn a_crash_at_any_write_on_the_plain_path_changes_nothing() {
    crash_at_every_write("upgrade-plain.yaml");
}

#[test]
fn a_crash_at_any_write_of_a_rollback_changes_nothing() {
    crash_at_every_write("bad-revision-unusable.yaml");
    crash_at_every_write("bad-revision-crashes-plain.yaml");
}

/// Whoever dies, it ends with the same members on the same manifests, and no data is set aside twice.
fn crash_at_every_write_of_a_rebuild(name: &str) {
    let scenario = Scenario { expect: Default::default(), ..load(&folder().join(name)) };
    let outcome = |world: &World| {
        let (reason, manifests, _) = end_state(world);
        let set_aside: Vec<_> = world.site.nodes().map(|node| world.checker.times_set_aside(node)).collect();
        (reason, manifests, set_aside, world.site.former.len(), world.site.raft.listings.len())
    };
    let (undisturbed, failure) = play(&scenario, 0, false);
    assert_eq!(failure, None);
    assert!(undisturbed.writes > 20);
    for write in 1..=undisturbed.writes {
        for fault in [Fault::CrashAfterWrite(write), Fault::RebootAfterWrite(write)] {
            let mut crashing = scenario.clone();
            crashing.faults.push(Event { at: 0, when: None, node: None, lasts: None, what: fault });
            let (world, failure) = play(&crashing, 0, true);
            let (found, timeline) = (outcome(&world), world.clock.into_timeline());
            assert_eq!(failure, None, "{fault:?}\n{timeline}");
            assert!(found == outcome(&undisturbed), "{fault:?}\n{timeline}");
        }
    }
}

#[test]
fn a_crash_at_any_write_of_a_restore_changes_nothing() {
    crash_at_every_write_of_a_rebuild("restore-stopped.yaml");
}

#[test]
fn a_crash_at_any_write_of_a_recovery_changes_nothing() {
    crash_at_every_write_of_a_rebuild("recover-and-rejoin.yaml");
}

#[test]
fn a_crash_at_any_write_of_a_replacement_changes_nothing() {
    crash_at_every_write_of_a_rebuild("replace.yaml");
    crash_at_every_write_of_a_rebuild("replace-wiped.yaml");
}

#[test]
fn an_unmet_expectation_fails_with_its_seed() {
    let failure = run(&Scenario::parse("expect: {version: 3.6.0}").unwrap(), 7).failure.unwrap();
    assert!(failure.to_string().starts_with("seed 7: expect.version"), "{failure}");
}

#[test]
fn a_fault_that_never_strikes_fails_the_scenario() {
    let failure = run(&Scenario::parse("faults: [{when: undoing, do: reboot}]").unwrap(), 0).failure.unwrap();
    assert_eq!(failure.message, "faults[0]: its moment never came");
}

#[test]
fn a_bad_scenario_is_refused_by_field() {
    for (text, part) in [
        ("cluster: {member: 3}", "did you mean `members`"),
        ("cluster: {members: 0}", "cluster.members"),
        ("cluster: {version: 3.3.1}", "cluster.version"),
        ("faults: [{do: rebot}]", "did you mean `reboot`"),
        ("faults: [{node: cp4, do: reboot}]", "faults[0].node"),
        ("changes: [{do: {repair: {data-dir: /x}}}]", "changes[0].do.repair"),
        ("{random: true, faults: [{do: reboot}]}", "random"),
    ] {
        let error = Scenario::parse(text).unwrap_err();
        assert!(error.contains(part), "{error}");
    }
}

/// Whoever dies, it ends as the scenario expects. These runs are long, so only `make soak-crashes` takes every write.
fn crash_at_every_write_of_a_procedure(name: &str) {
    let mut scenario = load(&folder().join(name));
    (scenario.expect.min_up, scenario.expect.installs) = Default::default();
    let (undisturbed, failure) = play(&scenario, 0, false);
    assert_eq!(failure, None);
    assert!(undisturbed.writes > 10);
    let stride = if std::env::var_os("EVERY_WRITE").is_some() { 1 } else { 13 };
    println!("{name}: {} writes", undisturbed.writes);
    for write in (1..=undisturbed.writes).step_by(stride) {
        for fault in [Fault::CrashAfterWrite(write), Fault::RebootAfterWrite(write)] {
            let mut crashing = scenario.clone();
            crashing.faults.push(Event { at: 0, when: None, node: None, lasts: None, what: fault });
            let (world, failure) = play(&crashing, 0, true);
            let (found, timeline) = (end_state(&world), world.clock.into_timeline());
            // A reboot ends a command that was typed on the node, and the administrator types it again.
            let is_typed_again = timeline.matches("member move --local").count() > scenario.changes.len();
            assert_eq!(
                failure.filter(|it| !(is_typed_again && it.message.starts_with("expect."))),
                None,
                "{fault:?}\n{timeline}"
            );
            assert_eq!(found.1, end_state(&undisturbed).1, "{fault:?}\n{timeline}");
        }
    }
}

#[test]
fn a_crash_at_any_write_of_a_downgrade_changes_nothing() {
    crash_at_every_write_of_a_procedure("downgrade.yaml");
}

#[test]
fn a_crash_at_any_write_of_a_change_of_ca_changes_nothing() {
    ["ca-renewed.yaml", "ca-ended.yaml", "ca-ends-in-memory.yaml", "ca-rotated.yaml"]
        .into_iter()
        .for_each(crash_at_every_write_of_a_procedure);
}

#[test]
fn a_crash_at_any_write_of_a_move_changes_nothing() {
    ["move.yaml", "move-single-node.yaml", "move-every-node.yaml"]
        .into_iter()
        .for_each(crash_at_every_write_of_a_procedure);
}
