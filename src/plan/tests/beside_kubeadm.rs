//! A cluster that kubeadm has left between two minors, and when its configuration is written.

use super::day_two::{cluster, report_of};
use super::*;
use crate::api::report::{Drift, Health, Original, Preflight, Verdict};
use crate::api::time_of;
use crate::code::Code;

/// cp1 runs kubeadm's 3.6.5 in place of our manifest, and the others 3.5.30. Every preflight passes.
fn halfway(image: &str) -> View {
    let mut view = cluster("image: etcd:3.5.30");
    view.spec = spec(&format!("{{image: 'etcd:{image}', guard: {{enabled: false}}, backup: {{beforeUpgrade: Skip}}}}"));
    for (node, target) in Targets::of(&view).nodes {
        let report = report_of(&mut view, &node.0);
        report.preflight = Some(Preflight { stamp: target.stamp, verdict: Verdict::Passed, message: String::new() });
        report.original = None;
    }
    let moved = report_of(&mut view, "cp1");
    moved.version = Some("3.6.5".into());
    moved.drift = Some(Drift { missing: false, newer_image: Some("etcd:3.6.5".into()) });
    view
}

fn progress(view: &mut View) -> String {
    converge(view);
    let condition = view.status.condition("Progressing").unwrap();
    format!("{}: {}", condition.reason, condition.message)
}

#[test]
fn a_stopped_member_with_the_specs_image_in_its_place_is_told_to_start() {
    let mut view = cluster("image: etcd:3.5.31");
    for report in view.members.values_mut().filter_map(|member| member.report.as_mut()) {
        report.members.iter_mut().filter(|it| it.name == "cp2").for_each(|it| it.health = Health::Unreachable);
    }
    let stopped = report_of(&mut view, "cp2");
    (stopped.held, stopped.health) = (true, Some(Health::Unreachable));
    (stopped.stamp, stopped.version) = (Some("older".into()), None);
    stopped.drift = Some(Drift { missing: false, newer_image: Some("etcd:3.5.31".into()) });
    assert_eq!(
        progress(&mut view),
        "MemberUnhealthy: cp2: the member is stopped, so no other member is disturbed; run `etcd-warden member start` \
         there"
    );
}

#[test]
fn between_two_minors_one_message_gives_both_ways_out() {
    for image in ["3.5.30", "3.6.5"] {
        assert_eq!(
            progress(&mut halfway(image)),
            "KubeadmHalfway: cp1: kubeadm has moved this member to etcd 3.6.5, and not cp2 and cp3. Either take \
             spec.image out, and run `kubeadm upgrade node` there, or set spec.image to 3.5.32 or a later 3.5, and once \
             they run that, to etcd:3.6.5"
        );
    }
}

#[test]
fn the_way_through_the_spec_leaves_kubeadms_member_alone_and_ends_at_its_image() {
    let mut view = halfway("3.5.37");
    assert!(progress(&mut view).starts_with("Rolling: cp2"));
    let mut view = halfway("3.5.37");
    for (node, target) in Targets::of(&view).nodes.into_iter().skip(1) {
        let report = report_of(&mut view, &node.0);
        (report.version, report.stamp) = (Some("3.5.37".into()), Some(target.stamp));
    }
    assert!(progress(&mut view).ends_with("set spec.image to etcd:3.6.5"));
    let mut view = halfway("3.6.5");
    ["cp2", "cp3"].iter().for_each(|node| report_of(&mut view, node).version = Some("3.5.37".into()));
    assert!(progress(&mut view).starts_with("Rolling"));
}

#[test]
fn nothing_is_complete_while_kubeadms_manifest_has_yet_to_be_followed() {
    let mut view = cluster("{}");
    assert!(progress(&mut view).starts_with("Complete"));
    report_of(&mut view, "cp2").problem = Some(crate::code::Notice::new(Code::EditUnproven, ""));
    assert!(progress(&mut view).starts_with("Rolling: cp2"));
}

#[test]
fn an_upgrade_that_keeps_the_version_gets_five_minutes_for_each_next_node() {
    let waits = |times: [Option<i64>; 3], now| {
        let mut view = cluster("{}");
        for (node, time) in ["cp1", "cp2", "cp3"].into_iter().zip(times) {
            report_of(&mut view, node).original =
                Some(Original { followed_at: time.map(time_of), ..Original::default() });
        }
        view.now = time_of(now);
        progress(&mut view).split_once("for it to do ").map(|(_, nodes)| nodes.to_owned())
    };
    assert_eq!(waits([Some(9_000), None, Some(100)], 9_299).unwrap(), "cp2 and cp3");
    assert_eq!(waits([Some(9_000), None, Some(100)], 9_300), None);
    assert_eq!(waits([Some(9_000), Some(9_400), None], 9_500).unwrap(), "cp3");
    assert_eq!(waits([Some(9_000), Some(9_400), Some(9_800)], 9_800), None);
}

#[test]
fn an_old_pin_is_warned_of_unless_the_specs_image_will_replace_it() {
    let is_warned_of = |image: &str| {
        let mut view = cluster(&format!("image: {image}"));
        view.kubeadm = Some(KubeadmConfig { text: "etcd: {local: {imageTag: 3.4.23-0}}".into(), ..Default::default() });
        let targets = Targets::of(&view);
        kubeadm::warning(&view, &ClusterState::take(&view, &targets, &view.status.ledger)).is_some()
    };
    assert_eq!(["r.io/etcd:3.5.30", "r.io/etcd-fips:3.5.30"].map(is_warned_of), [false, true]);
}

fn next_config(view: &View) -> Option<String> {
    let targets = Targets::of(view);
    let next = kubeadm::next(view, &ClusterState::take(view, &targets, &view.status.ledger), &view.status)?;
    view.kubeadm.as_ref()?.describe(&next)
}

#[test]
fn only_what_every_member_runs_is_written_but_what_the_spec_drops_goes_at_once() {
    let mut view = cluster("{image: 'r.io/etcd:3.5.30', args: {max-wals: 3}}");
    view.kubeadm =
        Some(KubeadmConfig { text: "{imageRepository: r.io, etcd: {local: {}}}".into(), ..Default::default() });
    assert_eq!(next_config(&view).unwrap(), "--max-wals=3, imageTag=3.5.30");

    let mut under_cluster_api = view.clone();
    under_cluster_api.nodes.values_mut().take(1).for_each(|node| node.has_machine = true);
    assert_eq!(next_config(&under_cluster_api), None);

    let targets = Targets::of(&view);
    view.kubeadm = kubeadm::next(&view, &ClusterState::take(&view, &targets, &view.status.ledger), &view.status);
    for (text, change) in [
        ("{image: 'r.io/etcd:3.5.31', args: {max-wals: 4}}", None),
        ("args: {max-wals: 4}", Some("no imageTag")),
        ("managed: false", Some("no --max-wals, no imageTag")),
        ("{managed: false, kubeadm: {syncConfig: false}}", None),
    ] {
        view.spec = spec(text);
        assert_eq!(next_config(&view).as_deref(), change, "{text}");
    }
}

#[test]
fn it_is_written_before_the_status_says_complete_unless_that_write_is_refused() {
    let mut view = cluster("args: {max-wals: 3}");
    converge(&mut view);
    view.kubeadm = Some(KubeadmConfig { text: "etcd: {local: {}}".into(), ..Default::default() });
    (view.status.conditions, view.status.target_revision) = (Vec::new(), None);
    let write = plan(&view, &Targets::of(&view)).unwrap();

    let mut refused = view.clone();
    refused.refusals.insert(write.object(), Refusal { message: "forbidden".into(), is_waiting: true });
    assert!(progress(&mut refused).starts_with("Complete"));

    let Action::WriteKubeadmConfig(config) = write else { panic!("{write:?}") };
    view.kubeadm = Some(config);
    assert!(progress(&mut view).starts_with("Complete"));
    report_of(&mut view, "cp1").stamp = None;
    view.status.ledger.failed_revision = view.status.target_revision;
    assert_eq!(next_config(&view).unwrap(), "no --max-wals");
}

#[test]
fn a_revision_that_fails_after_it_was_written_is_taken_back_to_the_one_before() {
    let mut config = Some(KubeadmConfig { text: "etcd: {local: {}}".into(), ..Default::default() });
    let mut view = cluster("{}");
    for number in [1, 2] {
        view = cluster(&format!("args: {{max-wals: {number}}}"));
        (view.kubeadm, view.status.target_revision) = (config, Some(number));
        let targets = Targets::of(&view);
        config = kubeadm::next(&view, &ClusterState::take(&view, &targets, &view.status.ledger), &view.status);
    }
    view.kubeadm = config;
    report_of(&mut view, "cp1").stamp = None;
    assert_eq!(next_config(&view), None);
    view.status.ledger.failed_revision = Some(2);
    assert_eq!(next_config(&view).unwrap(), "--max-wals=1");
}

#[test]
fn a_node_whose_image_the_spec_names_in_any_way_follows_nothing() {
    let follows = |text| kubeadm::following(&cluster("{}"), &spec(text).unwrap(), &"cp1".into()).is_some();
    assert!(follows("nodes: [{name: cp2, base: {image: 'etcd:3.5.30'}}]"));
    assert!(!follows("nodes: [{name: cp1, base: {image: 'etcd:3.5.30'}}]") && !follows("image: etcd:3.5.30"));
}
