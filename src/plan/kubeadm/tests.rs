use serde_json::{Value, json};

use super::*;
use crate::settings::yaml;

fn config(kubernetes: &str, local: &str) -> KubeadmConfig {
    let text = format!(
        "apiVersion: kubeadm.k8s.io/v1beta4\nclusterName: 'on'\nimageRepository: registry.k8s.io\n\
         kubernetesVersion: v{kubernetes}\netcd: {{local: {local}}}\n"
    );
    KubeadmConfig { text, ..KubeadmConfig::default() }
}

fn sync(config: &KubeadmConfig, spec: &str, minor: u32) -> Option<KubeadmConfig> {
    synced(config, &yaml::parse::<Spec>(spec).unwrap().normalized().unwrap(), minor, None)
}

fn document(config: &KubeadmConfig) -> Value {
    yaml::parse(&config.text).unwrap()
}

/// What a spec changes, after checking that this lasts and can be taken back.
#[track_caller]
fn changes(before: &KubeadmConfig, spec: &str, minor: u32) -> String {
    let Some(after) = sync(before, spec, minor) else { return String::new() };
    assert_eq!(sync(&after, spec, minor), None);
    for back in [after.given_back().unwrap(), sync(&after, "{}", minor).unwrap()] {
        assert_eq!((before.describe(&back), back.annotations), (None, before.annotations.clone()));
    }
    before.describe(&after).unwrap()
}

#[test]
fn admission_has_altered_a_write_if_it_kept_an_older_setting_or_record() {
    let older = sync(&config("1.34.3", "{}"), "args: {max-wals: 3}", 6).unwrap();
    let sent = sync(&older, "args: {max-wals: 4}", 6).unwrap();
    assert_eq!(sent.alteration_in(&older).unwrap(), "--max-wals=3");
    let with_older_record = KubeadmConfig { text: sent.text.clone(), ..older };
    assert!(sent.alteration_in(&with_older_record).unwrap().ends_with("etcd-warden.io/changes"));
    let with_more = KubeadmConfig { text: format!("{}\ndns: {{}}\n", sent.text), ..sent.clone() };
    assert_eq!((sent.alteration_in(&with_more), with_more.local().is_some()), (None, true));
}

#[test]
fn an_empty_spec_pins_nothing() {
    assert_eq!(sync(&config("1.34.3", "{}"), "{}", 6), None);
    assert_eq!(sync(&config("1.33.4", "{imageTag: 3.5.16-0, extraArgs: []}"), "{}", 5), None);
}

#[test]
fn the_image_and_flags_follow_the_spec_and_what_they_replaced_comes_back() {
    let own = "{imageTag: 3.5.16-0, extraArgs: [{name: log-level, value: warn}, {name: max-wals, value: '9'}]}";
    let spec = "{image: 'r.io:5000/k8s/etcd:3.5.30-0', args: {max-wals: 3}, removeArgs: [log-level]}";
    assert_eq!(
        changes(&config("1.33.4", own), spec, 5),
        "--max-wals=3, imageRepository=r.io:5000/k8s, imageTag=3.5.30-0, no --log-level"
    );
    let stock = config("1.34.3", "{dataDir: /var/lib/etcd}");
    let pinned = sync(&stock, "{image: 'registry.k8s.io/etcd:3.6.8-0', args: {max-wals: 3}}", 6).unwrap();
    let args = json!([{"name": "max-wals", "value": "3"}]);
    assert_eq!(
        document(&pinned)["etcd"]["local"],
        json!({"dataDir": "/var/lib/etcd", "imageTag": "3.6.8-0", "extraArgs": args})
    );
    assert_eq!(document(&pinned.given_back().unwrap()), document(&stock));
}

#[test]
fn what_the_user_has_changed_since_is_not_taken_back() {
    let mut edited = sync(&config("1.34.3", "{}"), "image: registry.k8s.io/etcd:3.6.8-0", 6).unwrap();
    edited.text = edited.text.replace("3.6.8-0", "3.6.9-0");
    assert_eq!(document(&edited.given_back().unwrap())["etcd"]["local"], json!({"imageTag": "3.6.9-0"}));
}

#[test]
fn a_feature_gate_costs_none_of_kubeadms_or_the_users() {
    let spec = "args: {feature-gates: LeaseCheckpoint=true}";
    let stock = config("1.34.3", "{}");
    assert_eq!(changes(&stock, spec, 6), "--feature-gates=InitialCorruptCheck=true,LeaseCheckpoint=true");
    let own = config("1.34.3", "{extraArgs: [{name: feature-gates, value: CompactHashCheck=true}]}");
    assert_eq!(changes(&own, spec, 6), "--feature-gates=CompactHashCheck=true,LeaseCheckpoint=true");
    assert_eq!(changes(&stock, "args: {initial-corrupt-check: false}", 6), "--feature-gates=InitialCorruptCheck=false");
}

#[test]
fn no_flag_is_written_that_the_etcd_of_kubeadms_choice_would_exit_on() {
    let args = "args: {initial-corrupt-check: true, watch-progress-notify-interval: 1s, enable-v2: true, max-wals: 3}";
    let old = config("1.33.4", "{}");
    assert_eq!(changes(&old, args, 5), "--max-wals=3");
    assert_eq!(
        changes(&old, &format!("image: registry.k8s.io/etcd:3.5.21-0\n{args}"), 5),
        "--enable-v2=true, --experimental-initial-corrupt-check=true, \
         --experimental-watch-progress-notify-interval=1s, --max-wals=3, imageTag=3.5.21-0"
    );
    // This kubeadm adds the old spellings whatever the tag.
    let on_6 = format!("image: registry.k8s.io/etcd:3.6.5-0\n{}", args.replace("enable-v2: true, ", ""));
    assert_eq!(changes(&old, &on_6, 6), "--max-wals=3, imageTag=3.6.5-0");
    for args in [
        "client-crl-file: /etc/ssl/crl",
        "log-outputs: 'stderr,/var/log/etcd/log', enable-log-rotation: true",
        "auth-token: 'jwt,pub-key=/etc/jwt/key'",
    ] {
        assert_eq!(changes(&old, &format!("args: {{{args}}}"), 5), "");
    }
    assert_eq!(changes(&old, "args: {log-outputs: stdout}", 5), "--log-outputs=stdout");
}

#[test]
fn the_older_format_gets_a_map_and_external_etcd_nothing() {
    let config = |text: &str| KubeadmConfig { text: text.into(), ..KubeadmConfig::default() };
    let old = sync(&config("apiVersion: kubeadm.k8s.io/v1beta3\netcd: {local: {}}"), "args: {max-wals: 3}", 5);
    assert_eq!(document(&old.unwrap())["etcd"]["local"], json!({"extraArgs": {"max-wals": "3"}}));
    assert_eq!(sync(&config("etcd: {external: {}}"), "args: {max-wals: 3}", 5), None);
}

fn left_by_the_first_release(repository: &str) -> KubeadmConfig {
    let local =
        format!("{{imageRepository: {repository}, imageTag: 3.5.16-0, extraArgs: [{{name: max-wals, value: '3'}}]}}");
    KubeadmConfig {
        annotations: [("etcd-warden.io/extra-args".into(), "max-wals".into())].into(),
        ..config("1.33.4", &local)
    }
}

#[test]
fn the_first_releases_pin_is_pointed_out_until_it_is_removed_or_kept() {
    for (repository, rest) in [("registry.k8s.io", json!({})), ("r.io", json!({"imageRepository": "r.io"}))] {
        let found = left_by_the_first_release(repository);
        let synced = sync(&found, "{}", 5).unwrap();
        assert_eq!(found.describe(&synced).unwrap(), "no --max-wals");
        assert!(pin_warning(&synced, Some(5)).unwrap().message.contains("etcd-warden unpin --keep"));
        let (mut unpinned, mut kept) = (synced.local().unwrap(), synced.local().unwrap());
        unpinned.unpin();
        kept.keep_pin();
        let [unpinned, kept] = [unpinned, kept].map(|local| local.with(&local.ours).unwrap());
        assert_eq!(document(&unpinned)["etcd"]["local"], rest);
        assert_eq!((pin_warning(&unpinned, Some(5)), pin_warning(&kept, Some(5))), (None, None));
        assert!(pin_warning(&kept, Some(6)).unwrap().message.contains("cannot join members on 3.6"));
    }
}

#[test]
fn the_first_releases_pin_of_the_specs_image_goes_with_that() {
    let synced =
        sync(&left_by_the_first_release("registry.k8s.io"), "image: registry.k8s.io/etcd:3.5.16-0", 5).unwrap();
    assert_eq!(document(&synced.given_back().unwrap())["etcd"]["local"], json!({}));
}

#[test]
fn members_that_are_ahead_of_kubeadms_own_choice_are_warned_of() {
    let warning = |kubernetes, minor| pin_warning(&config(kubernetes, "{}"), Some(minor)).map(|it| it.message);
    assert!(warning("1.33.4", 6).unwrap().starts_with("kubeadm would start etcd 3.5"));
    assert_eq!((warning("1.33.4", 5), warning("1.34.3", 6)), (None, None));
}

#[test]
fn a_record_of_a_later_release_is_left_alone() {
    let annotations = [("etcd-warden.io/changes".into(), r#"{"formatVersion": 2}"#.into())].into();
    assert_eq!(sync(&KubeadmConfig { annotations, ..config("1.34.3", "{}") }, "args: {max-wals: 3}", 6), None);
}

#[test]
fn a_repository_without_kubeadms_tags_goes_with_the_first_releases_pin() {
    let mut found = left_by_the_first_release("gcr.io/etcd-development");
    found.text = found.text.replace("3.5.16-0", "v3.5.16");
    let synced = sync(&found, "image: gcr.io/etcd-development/etcd:v3.5.16", 5).unwrap();
    assert_eq!(found.describe(&synced).unwrap(), "no --max-wals");
    assert_eq!(document(&synced.given_back().unwrap())["etcd"]["local"], json!({}));
}

#[test]
fn a_pin_of_3_5_is_warned_of_from_kubernetes_1_36_whoever_wrote_it() {
    let warning = |kubernetes| {
        let ours = sync(&config(kubernetes, "{}"), "image: registry.k8s.io/etcd:3.5.37-0", 5).unwrap();
        [ours, config(kubernetes, "{imageTag: 3.5.37-0}")].map(|it| pin_warning(&it, Some(5)).is_some())
    };
    assert_eq!((warning("1.35.2"), warning("1.36.0")), ([false; 2], [true; 2]));
}

#[test]
fn a_failed_revision_leaves_its_image_if_the_members_have_kept_its_minor() {
    let args = "args: {max-wals: 3, enable-v2: true, initial-corrupt-check: true}";
    let before = sync(&config("1.34.3", "{}"), &format!("image: r.io/etcd:3.5.37-0\n{args}"), 5).unwrap();
    let back = |tag: &str, minor| {
        let failed = sync(&before, &format!("{{image: 'r.io/etcd:{tag}', args: {{max-wals: 4}}}}"), minor).unwrap();
        let local = failed.local().unwrap();
        before.describe(&local.with(&taken_back(&local, before.local().unwrap().ours, minor)).unwrap())
    };
    assert_eq!(back("3.5.38-0", 5), None);
    assert_eq!(
        back("3.6.5-0", 6).unwrap(),
        "imageTag=3.6.5-0, no --enable-v2, no --experimental-initial-corrupt-check"
    );
}
