use super::config::MemberConfig;
use super::flags::{self, Flags};
use super::resolve::resolve;
use super::spec::Spec;
use super::version::Version;
use super::yaml;

const NODE: &str = "image: etcd:3.5.30\nnodes: [{name: cp1, address: 10.0.0.1}]\n";

fn config(spec: &str) -> Result<MemberConfig, String> {
    let spec = yaml::parse::<Spec>(spec)?.normalized().map_err(|invalid| invalid.to_string())?;
    resolve(&spec, &"cp1".into(), None).map_err(|invalid| invalid.to_string())
}

fn spelt(pairs: &[(&str, &str)], minor: u32) -> Result<String, (String, String)> {
    let flags = flags::spell(&flags::keyed(pairs.iter().copied())?, minor)?;
    Ok(flags.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" "))
}

#[test]
fn a_flag_is_spelt_as_each_minor_takes_it() {
    let flags = [("experimental-initial-corrupt-check", "True"), ("watch-progress-notify-interval", "5s")];
    let old = "experimental-initial-corrupt-check=true experimental-watch-progress-notify-interval=5s";
    let new = "feature-gates=InitialCorruptCheck=true watch-progress-notify-interval=5s";
    assert_eq!([4, 5, 6, 7].map(|minor| spelt(&flags, minor).unwrap()), [old, old, new, new]);
    assert_eq!(
        spelt(&[("feature-gates", "InitialCorruptCheck=true")], 5).unwrap(),
        "experimental-initial-corrupt-check=true"
    );
    assert_eq!(
        spelt(&[("experimental-backend-bbolt-freelist-type", "map")], 5).unwrap(),
        "backend-bbolt-freelist-type=map"
    );
}

#[test]
fn a_retired_flag_is_carried_over_dropped_or_refused_by_what_it_did() {
    let flags = [("debug", "true"), ("logger", "capnslog"), ("log-output", "stderr"), ("enable-v2", "false")];
    assert_eq!(spelt(&flags, 6).unwrap(), "log-level=debug log-outputs=stderr");
    assert!(spelt(&[("enable-v2", "true")], 6).unwrap_err().1.contains("removeArgs"));
    assert!(spelt(&[("max-learners", "2")], 5).unwrap_err().1.contains("3.5 does not take"));
}

#[test]
fn every_flag_of_a_minor_is_spelt_for_that_minor() {
    for line in include_str!("../../bindata/flags.txt").lines().filter(|line| !line.starts_with('#')) {
        let [name, kind, first, last] = line.split_whitespace().collect::<Vec<_>>()[..] else { panic!("{line}") };
        let value = if name == "feature-gates" {
            "A=true"
        } else if kind == "duration" {
            "1s"
        } else {
            "1"
        };
        for minor in first[2..].parse::<u32>().unwrap()..=last[2..].parse().unwrap() {
            assert!(!spelt(&[(name, value)], minor).unwrap().is_empty(), "{name} in 3.{minor}");
        }
    }
}

#[test]
fn layers_apply_in_order() {
    let spec = "
image: etcd:3.5.30
args: {max-wals: 2, max-snapshots: 2}
removeArgs: [snapshot-count]
removeEnv: [B]
resources: {requests: {memory: 1Gi}}
nodes:
- name: cp1
  address: 10.0.0.1
  args: {max-wals: 3}
  base: {args: {max-wals: 1, max-txn-ops: 1, snapshot-count: 1}, env: {A: a, B: b}, resources: {requests: {cpu: 100m}}}";
    let config = config(spec).unwrap();
    let flags = ["max-txn-ops", "max-snapshots", "max-wals", "snapshot-count"].map(|flag| config.flag(flag));
    assert_eq!(flags, [Some("1"), Some("2"), Some("3"), None]);
    assert_eq!(config.env, Flags::from([("A".into(), "a".into())]));
    assert_eq!(config.resources.requests.keys().collect::<Vec<_>>(), ["cpu", "memory"]);
}

#[test]
fn spellings_that_mean_the_same_give_the_same_stamp() {
    let stamp = |args: &str| config(&format!("{NODE}args: {args}")).unwrap().stamp();
    let plain = stamp("{quota-backend-bytes: 8589934592, enable-pprof: true}");
    assert_eq!(stamp("{enable_pprof: 'True', --Quota-Backend-Bytes: 8Gi}"), plain);
    assert_eq!(stamp("{enable-pprof: on, quota-backend-bytes: 8GiB}"), plain);
    assert_ne!(stamp("{enable-pprof: true, quota-backend-bytes: 8G}"), plain);
    let from_api =
        Spec::from_json(serde_json::json!({"args": {"quota-backend-bytes": 8_589_934_592_u64, "enable-pprof": true}}));
    assert_eq!(
        from_api.unwrap(),
        yaml::parse::<Spec>("args: {quota-backend-bytes: 8Gi, enable-pprof: yes}").unwrap().normalized().unwrap()
    );
}

#[test]
fn each_mistake_names_its_field_and_the_remedy() {
    let mistakes = [
        (
            "args: {snapshot-cuont: 1}",
            "spec.args.snapshot-cuont: etcd has no such flag; did you mean `snapshot-count`?",
        ),
        ("args: {snapshot-count: many}", "write a whole number"),
        ("args: {snapshot-count: }", "has no value"),
        ("args: {grpc-keepalive-timeout: 5}", "a duration with a unit"),
        ("args: {quota-backend-bytes: 8GB}", "such as 8589934592 or 8Gi"),
        ("args: {max-wals=5: ''}", "write `max-wals: 5`"),
        ("args: {max-wals: 1, --max-wals: 2}", "also set under another spelling"),
        ("args: {max-wals: 1, max-wals: 2}", "given twice"),
        ("args: {--Data-Dir: /x}", "`data-dir` cannot be changed here"),
        ("args: {force-new-cluster: true}", "could create a second cluster"),
        ("args: {client-crl-file: /nowhere/crl}", "no volume holds /nowhere/crl"),
        ("removeArgs: [name]", "member's identity"),
        ("removeArgs: [listen-client-urls]", "etcd needs a URL"),
        ("env: {ETCD_DATA_DIR: /x}", "set `data-dir` in args"),
        ("env: {ETCDCTL_CACERT: /x}", "readiness probe"),
        ("resources: {limits: {memory: 1GB}}", "not a quantity"),
        ("resources: {requests: {memory: 2Gi}, limits: {memory: 1Gi}}", "less than the request"),
        ("extraVolumes: [{name: x, hostPath: /x, mountPath: /var/lib/etcd/member}]", "would hide data"),
        ("extraVolumes: [{name: etcd-data, hostPath: /x, mountPath: /x}]", "another volume has this name"),
        ("podLabels: {component: mine}", "relies on this key"),
        ("podLabels: {team: a b}", "use an annotation"),
        ("metrics: {port: 2379}", "already uses port 2379"),
        ("metrics: {listen: node}", "did you mean `Node`?"),
        ("env:\n\tA: b", "indent with spaces"),
        ("removeEnv: [ETCD_SNAPSHOT_COUNT]", "list `snapshot-count` in removeArgs"),
        ("resources: {requests: {hugepages-2Mi: 4Mi}}", "the same as its limit"),
        ("podAnnotations: {seccomp.security.alpha.kubernetes.io/pod: unconfined}", "relies on this key"),
        ("imgae: x", "did you mean `image`?"),
        ("templateVersion: 3", "versions 1 to 2"),
    ];
    for (mistake, message) in mistakes {
        let error = config(&format!("{NODE}{mistake}")).unwrap_err();
        assert!(error.contains(message), "{mistake}: {error}");
    }
}

#[test]
fn a_node_or_an_address_is_listed_once() {
    let error = |nodes: &str| config(&format!("image: etcd:3.5.30\nnodes: {nodes}")).unwrap_err();
    assert!(error("[{name: cp1, address: a}, {name: cp1, address: b}]").contains("listed twice"));
    assert!(
        error("[{name: cp1, address: 'fd00::1'}, {name: cp2, address: '[FD00:0::1]'}]")
            .contains("cp1 has the address fd00::1 too")
    );
    assert!(error("[{name: cp1, address: 10.0.0.256}]").contains("no IP address or DNS name"));
    assert!(error("[{name: cp1}]").contains("give it an `address`"));
}

#[test]
fn an_image_needs_a_version_in_its_tag() {
    let digest = format!("@sha256:{}", "a".repeat(64));
    for image in [
        "etcd:3.5.30",
        "localhost:5000/a/b/etcd:v3.5.30",
        "[fd00::1]:5000/etcd:3.5.30-0",
        &format!("r.io/etcd:3.5.30{digest}"),
    ] {
        assert_eq!(Version::of_image(image), Ok(Version::v3(5, 30)));
    }
    for image in [
        "etcd",
        "etcd:latest",
        "etcd:3.5",
        "r.io/Etcd:3.5.30",
        "etcd:3.5.30 ",
        "etcd:3.3.9",
        "etcd:3.5.30@sha256:ab",
        &format!("etcd{digest}"),
    ] {
        assert!(Version::of_image(image).is_err(), "{image}");
    }
}

#[test]
fn a_base_in_the_spec_cannot_move_an_adopted_member() {
    let base = |data: &str| {
        format!(
            "{{name: cp1, dataDir: {data}, peerUrls: ['http://a:1'], clientUrls: ['http://a:2'], volumes: [{{name: d, hostPath: /d, mountPath: /d}}]}}"
        )
    };
    let adopted = yaml::parse(&base("/d/one")).unwrap();
    let with = |data: &str| {
        yaml::parse::<Spec>(&format!("image: etcd:3.5.30\nnodes: [{{name: cp1, base: {}}}]", base(data))).unwrap()
    };
    assert!(resolve(&with("/d/one"), &"cp1".into(), Some(&adopted)).is_ok());
    assert!(
        resolve(&with("/d/two"), &"cp1".into(), Some(&adopted))
            .unwrap_err()
            .message
            .contains("not those of the adopted member")
    );
}

#[test]
fn a_volume_that_the_base_has_already_is_not_added_twice() {
    let text = "{image: 'etcd:3.5.30', nodes: [{name: cp1, address: 10.0.0.1}], \
                extraVolumes: [{name: extra, hostPath: /a, mountPath: /b}]}";
    let mut spec = yaml::parse::<Spec>(text).unwrap().normalized().unwrap();
    let first = resolve(&spec, &"cp1".into(), None).unwrap();
    spec.nodes[0].base.volumes = first.volumes.clone();
    assert_eq!(resolve(&spec, &"cp1".into(), None), Ok(first));
}

#[test]
fn a_keeper_takes_fields_from_a_later_release_and_a_users_spec_does_not() {
    use serde_json::{from_value, json};

    use super::upkeep::{Backup, Certificates};

    let volume = json!({"name": "a", "hostPath": "/a", "mountPath": "/a", "later": 1});
    let tls = json!({"cert": "c", "key": "k", "later": 1});
    let base = json!({"later": 1, "volumes": [volume], "tls": tls, "resources": {"later": 1}, "user": {"later": 1}});
    assert_eq!(from_value::<super::base::Base>(base).unwrap().volumes.len(), 1);
    let backup = json!({"keep": 3, "later": 1, "s3": {"bucket": "b", "secretName": "s", "later": 1}});
    assert_eq!(from_value::<Backup>(backup).unwrap().keep, 3);
    assert!(!from_value::<Certificates>(json!({"renew": false, "later": 1})).unwrap().renew);

    let typed = super::yaml::parse::<Spec>("backup: {schedul: '@daily'}").unwrap_err();
    assert!(typed.contains("backup.schedul") && typed.contains("did you mean `schedule`"), "{typed}");
    let stored = Spec::from_json(json!({"backup": {"s3": {"bucket": "b", "secretName": "s", "later": 1}}}));
    assert_eq!(stored.unwrap_err().field, "spec.backup.s3.later");
}
