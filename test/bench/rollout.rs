//! How long a rollout takes beside kubeadm's, on three members and on one.

use std::process::Command;
use std::time::SystemTime;

use serde_json::json;

use crate::run::{Run, check_harmless, measure, print_latencies, print_phases, worst_stall};
use crate::support::lab::Lab;
use crate::support::{NEXT_ETCD, ROOT, printed, until};
use crate::{Targets, median, rounds};

pub fn with_kubeadm(lab: &Lab) -> Run {
    let run = measure(lab, "kubeadm", || {
        let output = Command::new(format!("{ROOT}/test/lab/roll-with-kubeadm")).arg(NEXT_ETCD).output().unwrap();
        assert!(output.status.success(), "{}", printed(&output));
    });
    let is_running =
        |node: &String, name: &str| lab.attempt(&["on", node, "pgrep", "-f", &format!("^{name}")]).status.success();
    let is_whole = |node: &String| is_running(node, "kube-scheduler") && is_running(node, "kube-controller-manager");
    until("the control plane has recovered from kubeadm", || lab.nodes().iter().all(is_whole));
    run
}

pub fn roll_ours(lab: &Lab, name: &str) -> Run {
    lab.settle();
    let next = lab.other_image();
    measure(lab, name, || {
        lab.patch(json!({"image": next}));
        lab.rolls_out();
    })
}

fn series(lab: &Lab, kubeadm: &Run, count: usize) -> Vec<Run> {
    let began = SystemTime::now();
    let runs: Vec<_> = (1..=rounds(count)).map(|number| roll_ours(lab, &format!("ours {number}"))).collect();
    print_phases(lab, began);
    let before = median(runs.iter().map(|run| run.from_apply - run.from_disturbance));
    println!("  {before:>5.2} s  before the first step, mostly preflight\n");
    print_latencies(lab, &[("kubeadm", std::slice::from_ref(kubeadm)), ("ours", &runs)]);
    runs
}

fn check_ratio(
    targets: &mut Targets,
    what: &str,
    (kubeadm, runs): (&Run, &[Run]),
    figure: fn(&Run) -> f64,
    least: f64,
) {
    let (theirs, ours) = (figure(kubeadm), median(runs.iter().map(figure)));
    let what = format!("{what}, {theirs:.1} s against {ours:.2} s");
    targets.check(&what, theirs / ours, &format!("at least {least} times"), |it| it >= least);
}

pub fn compare(lab: &Lab, kubeadm: &Run, targets: &mut Targets) {
    let runs = series(lab, kubeadm, 30);
    let both = (kubeadm, &runs[..]);
    check_ratio(targets, "from the first disturbance", both, |run| run.from_disturbance, 12.0);
    check_ratio(targets, "from kubectl apply", both, |run| run.from_apply, 8.0);
    check_ratio(targets, "a member down", both, |run| run.member_down, 15.0);
    targets.check("worst API stall in seconds", worst_stall(&runs), "at most 1", |it| it <= 1.0);
    check_harmless(&runs, targets);

    // Only settings that have never run are baked.
    let (image, args) = (lab.other_image(), json!({"max-wals": 6}));
    measure(lab, "default bake", || {
        lab.patch(json!({"image": image, "args": args, "rollout": {"bakeSeconds": null}}));
        lab.rolls_out();
    });
    lab.patch(json!({"rollout": {"bakeSeconds": 0}}));
    println!();
}

pub fn on_one_member(targets: &mut Targets) {
    println!("On one member:");
    let lab = Lab::up(&["--nodes", "1"]);
    let kubeadm = with_kubeadm(&lab);
    lab.install();
    lab.apply(json!({"rollout": {"allowDowntime": true}}));
    lab.rolls_out();
    let runs = series(&lab, &kubeadm, 5);
    check_ratio(targets, "the API away", (&kubeadm, &runs), |run| run.api_stall, 10.0);
    check_harmless(&runs, targets);
    println!();
}
