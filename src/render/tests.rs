use k8s_openapi::api::core::v1::Pod;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::manifest;
use crate::settings::config::MemberConfig;
use crate::settings::resolve::resolve;
use crate::settings::spec::Spec;
use crate::settings::yaml;

fn config(version: &str, address: &str, more: &str) -> MemberConfig {
    let spec = format!("image: etcd:{version}\nnodes: [{{name: cp1, address: '{address}'}}]\n{more}");
    resolve(&yaml::parse::<Spec>(&spec).unwrap().normalized().unwrap(), &"cp1".into(), None).unwrap()
}

fn pod(config: &MemberConfig) -> Pod {
    yaml::parse(&manifest(config).unwrap()).unwrap()
}

fn probes(config: &MemberConfig) -> String {
    let container = pod(config).spec.unwrap().containers.remove(0);
    serde_json::to_string(&(container.liveness_probe, container.readiness_probe)).unwrap()
}

#[test]
fn probes_dial_the_nodes_address_and_follow_the_metrics_listener() {
    assert!(probes(&config("3.5.30", "fd00::1", "")).contains("--endpoints=https://[fd00::1]:2379"));
    assert!(probes(&config("3.5.30", "cp1.example.com", "")).contains("--endpoints=https://cp1.example.com:2379"));
    let http = probes(&config("3.5.30", "10.0.0.1", "metrics: {listen: Node, port: 9}\nprobe: {type: Http}"));
    assert!(
        http.contains(r#"{"host":"10.0.0.1","path":"/livez?exclude=serializable_read","port":9}"#)
            && http.contains("/readyz"),
        "{http}"
    );
}

#[test]
fn liveness_never_uses_the_endpoint_that_depends_on_quorum() {
    for (version, has_livez) in
        [("3.4.28", false), ("3.4.29", true), ("3.5.10", false), ("3.5.11", true), ("3.7.1", true)]
    {
        let probes = probes(&config(version, "10.0.0.1", ""));
        assert_eq!((probes.contains("/livez"), probes.contains("tcpSocket")), (has_livez, !has_livez), "{version}");
    }
}

#[test]
fn the_grace_period_follows_the_election_timeout() {
    let grace = |more| pod(&config("3.5.30", "10.0.0.1", more)).spec.unwrap().termination_grace_period_seconds;
    assert_eq!((grace(""), grace("args: {election-timeout: 5000}")), (Some(30), Some(40)));
}

#[test]
fn a_pod_that_stands_by_declares_no_port_and_waits_for_every_listener() {
    let more = "templateVersion: 2\nargs: {listen-client-http-urls: 'https://127.0.0.1:2382'}";
    let ports = [("probe-port".into(), 2381)].into();
    let awaits = Some("/etc/kubernetes/manifests/etcd-member.yaml".into());
    let spec = pod(&MemberConfig { ports, awaits, ..config("3.5.30", "10.0.0.1", more) }).spec.unwrap();
    assert_eq!(spec.containers[0].ports, None);
    let command = spec.init_containers.unwrap().remove(0).command.unwrap();
    assert!(command.contains(&"--listen=127.0.0.1:2382".into()), "{command:?}");
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_text_reaches_etcd_as_it_is(text in r#"(\PC|[\n\r\t\x01\x7f\u{85}\u{2028}]|\$\(X\)|\$\$|\{\{x\}\}|: |['"\\#]){0,12}"#) {
        let mut config = config("3.5.30", "10.0.0.1", "");
        config.flags.insert("cors".into(), text.clone());
        config.env.insert("A".into(), text.clone());
        config.pod_annotations.insert("a".into(), text.clone());
        let pod = pod(&config);
        let container = &pod.spec.as_ref().unwrap().containers[0];
        // The kubelet reads `$$` as `$`, and would expand or keep any other `$`.
        let unescaped = |escaped: &str| escaped.split("$$").inspect(|part| assert!(!part.contains('$'))).collect::<Vec<_>>().join("$");
        prop_assert_eq!(container.command.iter().flatten().map(|word| unescaped(word)).collect::<Vec<_>>(), config.command());
        prop_assert_eq!(&unescaped(container.env.as_ref().unwrap()[0].value.as_ref().unwrap()), &text);
        prop_assert_eq!(&pod.metadata.annotations.unwrap()["a"], &text);
    }
}
