use super::base::Base;
use super::config::{KUBERNETES_REQUEST_BYTES, MemberConfig};
use super::flags::Flags;
use super::resolve::{check_change, lay_over, resolve};
use super::spec::Spec;
use super::yaml;

const NODE: &str = "image: etcd:3.5.30\nnodes: [{name: cp1, address: 10.0.0.1}]\n";

fn spec(text: &str) -> Result<Spec, String> {
    yaml::parse::<Spec>(text)?.normalized().map_err(|invalid| invalid.to_string())
}

fn config(text: &str, adopted: Option<&Base>) -> Result<MemberConfig, String> {
    resolve(&spec(text)?, &"cp1".into(), adopted).map_err(|invalid| invalid.to_string())
}

fn adopted(args: &str) -> Base {
    let rest = "name: cp1, image: 'etcd:3.5.30', dataDir: /d, volumes: [{name: d, hostPath: /d, mountPath: /d}]";
    let urls = "peerUrls: ['http://10.0.0.1:2380'], clientUrls: ['http://10.0.0.1:2379']";
    yaml::parse(&format!("{{{rest}, {urls}, args: {{{args}}}}}")).unwrap()
}

#[test]
fn what_etcd_would_exit_on_is_refused_under_the_flag_that_was_typed() {
    for (args, message) in [
        ("cipher-suites: NOPE", "no cipher suite \"NOPE\""),
        ("cipher-suites: TLS_AES_128_GCM_SHA265", "did you mean TLS_AES_128_GCM_SHA256?"),
        ("cipher-suites: 'TLS_AES_128_GCM_SHA256, TLS_AES_256_GCM_SHA384'", "leave out the blanks"),
        ("cipher-suites: TLS_AES_128_GCM_SHA256, tls-min-version: TLS1.3", "remove one of them"),
        ("tls-min-version: TLS1.3, tls-max-version: TLS1.2", "is above"),
        ("tls-min-version: 1.2", "TLS1.2, TLS1.3"),
        ("heartbeat-interval: 201", "five times"),
        ("election-timeout: 0600", "(384 ms)"),
        ("election-timeout: 50001", "at most 50000"),
        ("heartbeat-interval: 0", "write milliseconds"),
        ("snapshot-count: -1", "from 0 to"),
        ("snapshot-count: 089", "no 0 in front"),
        ("auto-compaction-mode: Periodic", "periodic, revision"),
        ("auto-compaction-retention: 1d", "such as 24h"),
        ("compact-hash-check-time: 0s", "above 0"),
        ("grpc-keepalive-timeout: 1.2.3s", "a duration with a unit"),
        ("enable-lease-checkpoint-persist: true", "turn both on"),
        ("distributed-tracing-sampling-rate: 1000001, enable-distributed-tracing: true", "0 to 1000000"),
        ("log-level: verbose", "debug, info"),
        ("log-outputs: 'default,stdout'", "only alone"),
        ("max-request-bytes: 1572863", "at least 1572864"),
        ("quota-backend-bytes: 8000m", "8Gi"),
        ("listen-metrics-urls: 'http://0.0.0.0:2379'", "already uses port 2379"),
        ("listen-client-http-urls: 'https://localhost:2379'", "already uses port 2379"),
        ("listen-peer-urls: 'https://10.0.0.1:2379'", "already uses port 2379"),
        ("listen-client-urls: 'https://0.0.0.0:2379,https://127.0.0.1:2379'", "already uses port 2379"),
        ("listen-client-urls: 'https://127.0.0.1:2379,10.0.0.1:2379'", "is not a URL"),
        ("listen-client-urls: 'https://127.0.0.1:2379/'", "no path"),
        ("cert-file: ''", "no certificate"),
        ("advertise-client-urls: 'https://10.0.0.2:2379'", "spec.nodes[].args"),
        ("advertise-client-urls: 'https://127.0.0.1:2379'", "no other node could reach"),
        ("listen-client-urls: 'https://127.0.0.1:2379,https://10.0.0.2:2379'", "10.0.0.2 is not an address"),
    ] {
        let error = config(&format!("{NODE}args: {{{args}}}"), None).unwrap_err();
        let field = format!("spec.args.{}:", args.split(':').next().unwrap());
        assert!(error.starts_with(&field) && error.contains(message), "{args}: {error}");
    }
}

#[test]
fn what_etcd_starts_with_is_taken() {
    for args in [
        "cipher-suites: 'TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305,TLS_RSA_WITH_RC4_128_SHA', tls-max-version: TLS1.3",
        "heartbeat-interval: 200",
        "heartbeat-interval: 0x3e8, election-timeout: 5e4",
        "quota-backend-bytes: -1, max-request-bytes: 1.5Mi",
        "auto-compaction-mode: '', auto-compaction-retention: 1",
        "log-level: WARN, enable-pprof: y",
        "listen-client-urls: 'http://0.0.0.0:2379,https://0.0.0.0:2379,unix://etcd:1'",
        "listen-client-urls: 'https://0.0.0.0:2379,https://127.0.0.1:2379', socket-reuse-port: true",
        "listen-metrics-urls: 'http://127.0.0.1:2380'",
        "advertise-client-urls: 'https://10.0.0.1:2379'",
    ] {
        assert_eq!(config(&format!("{NODE}args: {{{args}}}"), None).err(), None, "{args}");
    }
}

#[test]
fn a_nodes_own_entry_may_name_a_new_address() {
    let text = "args: {advertise-client-urls: 'http://10.0.0.2:2379'}\n\
                nodes: [{name: cp1, args: {advertise-client-urls: 'http://etcd.test:2379'}}]";
    assert_eq!(config(text, Some(&adopted(""))).unwrap().flag("advertise-client-urls"), Some("http://etcd.test:2379"));
}

#[test]
fn an_adopted_oddity_blocks_only_a_change_that_makes_another() {
    let base = adopted(
        "max-request-bytes: 1048576, cipher-suites: TLS_OF_A_FORK, heartbeat-interval: 500, election-timeout: 2500",
    );
    for text in ["{}", "args: {snapshot-count: 5}", "args: {max-request-bytes: 1Mi}", "image: etcd:3.6.14"] {
        assert_eq!(config(text, Some(&base)).unwrap().max_request_bytes(), 1 << 20, "{text}");
    }
    let error = |text| config(text, Some(&base)).unwrap_err();
    assert!(error("args: {max-request-bytes: 2048}").starts_with("spec.args.max-request-bytes"));
    assert!(error("removeArgs: [election-timeout]").starts_with("spec.removeArgs[election-timeout]"));
    assert!(error("nodes: [{name: cp1, args: {election-timeout: 900}}]").starts_with("spec.nodes[cp1].args.election"));
    let fixed = config("removeArgs: [max-request-bytes]", Some(&base)).unwrap();
    assert_eq!(fixed.max_request_bytes(), KUBERNETES_REQUEST_BYTES);
}

#[test]
fn an_upgrade_is_refused_if_the_new_minor_would_exit_on_an_adopted_value() {
    let error = config("image: etcd:3.6.14", Some(&adopted("auto-compaction-mode: ''"))).unwrap_err();
    assert!(error.starts_with("spec.image") && error.contains("auto-compaction-mode"), "{error}");
}

#[test]
fn a_revision_that_is_refused_today_still_opens_and_can_be_repaired() {
    let stored = spec(&format!("{NODE}args: {{max-request-bytes: 2048}}")).unwrap();
    let before = lay_over(&stored, &"cp1".into(), None).unwrap();
    let repair = |flag: &str, value: &str| {
        let after = before.changed(&before.image, &Flags::from([(flag.into(), value.into())])).unwrap();
        check_change(&before, &after).map_err(|invalid| invalid.field)
    };
    assert_eq!([repair("max-wals", "3"), repair("max-request-bytes", "1572864")], [Ok(()), Ok(())]);
    assert_eq!(repair("heartbeat-interval", "500"), Err("--set heartbeat-interval".into()));
}

#[test]
fn thousandths_of_a_byte_are_refused_unless_adopted() {
    assert!(spec("resources: {limits: {memory: 512m}}").unwrap_err().contains("write 512Mi"));
    assert!(spec("resources: {limits: {cpu: 512m, memory: 1181116006400m}}").is_ok());
    assert!(spec("nodes: [{name: cp1, base: {resources: {requests: {memory: 100m}}}}]").is_ok());
}
