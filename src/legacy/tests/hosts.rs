use super::*;
use crate::legacy::import;

fn mounts(member: &Member) -> Vec<(&str, &str, bool)> {
    assert!(member.base.volumes.iter().all(|volume| volume.host_path == volume.mount_path));
    member
        .base
        .volumes
        .iter()
        .map(|volume| (volume.name.as_str(), volume.host_path.as_str(), volume.read_only))
        .collect()
}

fn unit(lines: &str) -> String {
    format!("[Service]\nEnvironment=ETCD_DATA_DIR=/srv/etcd\n{lines}\n")
}

#[test]
fn a_unit_gives_its_flags_variables_user_and_folders() {
    let member = manageable(&SERVICE, &Context::default());
    assert_eq!((member.base.user.uid, member.base.user.gid), (Some(998), Some(996)));
    let flags = ["snapshot-count", "log-level", "enable-pprof", "peer-client-cert-auth", "proxy"];
    assert_eq!(flags.map(|flag| arg(&member, flag)), [Some("20000"), Some("warn"), Some("true"), Some("true"), None]);
    assert_eq!(member.base.env, [("GOGC".to_owned(), "80".into())].into());
    let expected = [
        ("etcd-data", "/srv/etcd", false),
        ("etcd-certs", "/etc/ssl/etcd", true),
        ("etcd-certs-2", "/etc/ssl/ca", true),
    ];
    assert_eq!(mounts(&member), expected);
    assert_noted(&member.notes, "LimitNOFILE= is not carried over");
    assert_noted(&member.notes, "ETCDCTL_ENDPOINTS");
}

#[test]
fn drop_ins_apply_in_name_order_and_etc_hides_the_package() {
    let drop_ins = [
        (
            "/etc/systemd/system/etcd.service.d/10-a.conf",
            "[Service]\nExecStart=\nExecStart=/bin/etcd --max-wals=${W} $MORE\nEnvironment=W=1",
        ),
        ("/usr/lib/systemd/system/etcd.service.d/10-a.conf", "[Service]\nEnvironment=HIDDEN=1"),
        ("/usr/lib/systemd/system/etcd.service.d/20-b.conf", "[Service]\nEnvironment=W=2 'MORE=--cors \"a b\"'"),
        ("/etc/systemd/system/etcd.service.d/30-c.conf.off", "[Service]\nEnvironment=W=3"),
    ];
    let member = manageable(&[&SERVICE[..], &drop_ins].concat(), &Context::default());
    assert_eq!(["max-wals", "cors", "log-level"].map(|flag| arg(&member, flag)), [Some("2"), Some("a b"), None]);
    assert!(!member.base.env.contains_key("HIDDEN"));
}

#[test]
fn the_units_of_debian_and_red_hat_are_read() {
    for lines in [
        "Environment=ETCD_NAME=%H\nEnvironmentFile=-/etc/default/%p\nExecStart=/usr/bin/etcd $DAEMON_ARGS",
        r#"Environment=N=cp1
        ExecStart=/bin/bash -c "GOMAXPROCS=$(nproc) /usr/bin/etcd --name=\"${N}\"""#,
    ] {
        assert_eq!(manageable(&[("/etcd.service", &unit(lines))], &on_node("cp1")).base.name.unwrap(), "cp1");
    }
}

#[test]
fn a_unit_that_cannot_be_followed_is_refused_with_the_cause() {
    for (lines, cause) in [
        ("", "ExecStart: there is none"),
        ("ExecStart=/bin/etcd\nExecStart=/bin/etcd", "there are several"),
        ("ExecStart=/bin/etcd --name ${WHO}", "nothing defines $WHO"),
        ("ExecStart=/bin/etcd --name $WHO", "nothing defines $WHO"),
        ("ExecStart=/bin/etcd --name=%H", "pass --node"),
        ("ExecStart=/bin/etcd\nEnvironmentFile=/gone", "/gone cannot be read"),
        ("ExecStart=/bin/etcd\nRootDirectory=/jail", "RootDirectory="),
        ("ExecStart=/opt/etcd", "container of `docker`"),
    ] {
        assert_refused(&[("/etcd.service", &unit(lines)), ("/opt/etcd", "#!/bin/sh\ndocker run etcd")], cause);
    }
}

#[test]
fn an_environment_file_is_read_as_systemd_reads_it() {
    let text = unit("ExecStart=/bin/etcd\nEnvironmentFile=/env/*.env");
    let files = [("/etcd.service", &*text), ("/env/a.env", "export ETCD_MAX_WALS=1\nETCD_CORS=$a # b\nJ={\"a\": 1}")];
    let member = manageable(&files, &Context::default());
    assert_eq!(member.base.args, [("cors".to_owned(), "$a # b".into())].into());
    assert_eq!(member.base.env["J"].0, r#"{"a": 1}"#);
    assert_noted(&member.notes, "line 1: systemd ignores this line");
    assert_noted(&member.notes, "as part of ETCD_CORS");
}

#[test]
fn a_bare_file_of_variables_is_refused_where_it_does_not_say_enough() {
    for (text, cause) in [
        ("ETCD_NAME=a", "relative to a folder that is not known"),
        ("ETCD_NAME=$(hostname)", "only a shell"),
        ("\nETCD_NAME=${WHO}", "line 2: nothing defines $WHO"),
        ("ETCD_NAME=\"a", "never closed"),
        ("ETCD_OPTS=\"--name a\"", "holds flags"),
        ("hello", "this is no pod manifest"),
    ] {
        assert_refused(&[("/etcd.env", text)], cause);
    }
}

#[test]
fn a_configuration_file_becomes_flags() {
    let member = manageable(&[("/etcd.yml", CONFIG)], &Context::default());
    let flags = ["client-cert-auth", "peer-auto-tls", "grpc-keepalive-timeout", "log-outputs"];
    assert_eq!(
        flags.map(|flag| arg(&member, flag).unwrap()),
        ["true", "true", "20000000000ns", "stderr,/var/log/etcd/etcd.log"]
    );
    let expected = [
        ("etcd-data", "/srv/etcd", false),
        ("etcd-wal", "/fast/wal", false),
        ("etcd-logs", "/var/log/etcd", false),
        ("etcd-certs", "/etc/etcd/tls", true),
    ];
    assert_eq!(mounts(&member), expected);
    assert_noted(&member.notes, "`peer-cert-file` in the configuration file is no setting");
}

#[test]
fn a_configuration_file_silences_every_flag_and_variable() {
    let container =
        json!({"args": ["--config-file=/data/c.yml", "--name=no"], "env": [{"name": "ETCD_MAX_WALS", "value": "1"}]});
    let files = [("/etcd.yaml", &*pod(container, json!({}))), ("/srv/etcd/c.yml", "name: filed\ndata-dir: /data/db")];
    let member = manageable(&files, &Context::default());
    assert_eq!((member.base.name.as_deref(), member.base.args.len()), (Some("filed"), 0));
    assert_noted(&member.notes, "etcd ignores these, so they are not carried over: data-dir, max-wals, name");
}

#[test]
fn an_import_names_its_node_and_asks_for_an_image() {
    let disk = Disk(&[("/etcd.yml", CONFIG)]);
    let (spec, notes) = import(&disk, "/etcd.yml", &Context::default()).unwrap();
    assert_eq!((spec.nodes[0].name.0.as_str(), spec.nodes[0].base.name.as_deref()), ("store-3", Some("Store_3")));
    assert_noted(&notes, "add spec.image");
    assert_eq!(import(&disk, "/etcd.yml", &on_node("cp3")).unwrap().0.nodes[0].name.0, "cp3");
}
