//! Up one minor, and back.

use serde_json::json;

use crate::support::lab::Lab;
use crate::support::witness::Witness;
use crate::support::{NEXT_ETCD, assert_says, image, printed};

fn up_and_back(old: &str, new: &str, reboot_at: Option<u64>) -> Lab {
    let lab = Lab::up(&["--etcd", old]).adopt();
    lab.run(&["load-etcd", new]);
    let witness = Witness::of_members_and_api(&lab);
    lab.patch(json!({"image": image(new)}));
    lab.rolls_out();
    lab.assert_all_on(new);

    let etcds = lab.etcds();
    assert_says(&printed(&lab.warden(&["rollout", "undo"])), &["waits until you run `etcd-warden rollout downgrade`"]);
    assert_says(&lab.stops(), &["VersionRefused", "run `etcd-warden rollout downgrade`"]);
    assert_says(&lab.ask(&["rollout", "downgrade", "--dry-run"]), &["2. take a snapshot", "until phase 4 begins"]);
    assert_eq!(lab.etcds(), etcds);

    let done = lab.with_reboot(reboot_at, || lab.ask(&["rollout", "downgrade"]));
    assert_says(&done, &[&format!("every member runs etcd {}", &old[..3])]);
    lab.settle();
    lab.assert_all_on(old);
    witness.finish().assert_never_two_down();
    let backups = lab.ask_json(&["backup", "list"]);
    assert!(
        backups.as_array().unwrap().iter().any(|it| it["etcdVersion"] == new && it["origin"] == "Upgrade"),
        "{backups}"
    );
    lab
}

#[test]
#[ignore = "slow: make soak"]
fn from_3_6_to_3_7_and_back() {
    let lab = up_and_back(NEXT_ETCD, "3.7.5", None);
    lab.patch(json!({"image": image("3.7.5")}));
    lab.rolls_out();
    let (spec, etcds) = (lab.spec(), lab.etcds());
    assert_says(
        &lab.refusal(&["rollout", "downgrade", &image("3.5.37")]),
        &["one minor at a time", "Nothing was changed"],
    );
    assert_eq!(lab.spec(), spec);

    lab.patch(json!({"rollout": {"paused": true}}));
    std::thread::scope(|scope| {
        let command = scope.spawn(|| lab.refusal(&["rollout", "downgrade", &image(NEXT_ETCD)]));
        crate::support::until("its task waits", || lab.kubectl(&["get", "etcdtasks"]).contains("Pending"));
        assert_says(&lab.ask(&["rollout", "downgrade", "--cancel"]), &["called off"]);
        assert_says(&command.join().unwrap(), &["called off"]);
    });
    assert_eq!(lab.etcds(), etcds);
}

#[test]
#[ignore = "slow: make soak"]
fn from_3_6_to_3_7_and_back_with_a_reboot() {
    up_and_back(NEXT_ETCD, "3.7.5", Some(2));
}

#[test]
#[ignore = "slow: make soak"]
fn from_3_5_to_3_6_and_back() {
    let lab = up_and_back("3.5.37", NEXT_ETCD, None);
    lab.assert_all_run("--experimental-initial-corrupt-check=true");
    // etcd would keep the data at 3.5 if the downgrade were still enabled.
    lab.patch(json!({"image": image(NEXT_ETCD)}));
    lab.rolls_out();
    crate::support::until("the data is of 3.6 again", || {
        lab.run(&["etcdctl", "endpoint", "status", "-w", "json"]).matches(r#""storageVersion":"3.6.0""#).count() == 3
    });

    // An older image that does not start is undone, and so is the downgrade.
    let witness = Witness::of_members(&lab);
    lab.patch(json!({"image": image("3.5.37"), "args": {"log-outputs": crate::support::spec::FATAL_LOG}}));
    assert_says(&lab.refusal(&["rollout", "downgrade"]), &["the downgrade to 3.5 was called off: cp", "etcd exited"]);
    crate::support::until("the data is of 3.6 again", || {
        lab.run(&["etcdctl", "endpoint", "status", "-w", "json"]).matches(r#""storageVersion":"3.6.0""#).count() == 3
    });
    witness.finish().assert_never_two_down();
}

#[test]
#[ignore = "slow: make soak"]
fn from_3_5_to_3_6_and_back_with_a_reboot() {
    up_and_back("3.5.37", NEXT_ETCD, Some(2));
}
