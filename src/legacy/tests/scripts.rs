use super::*;
use crate::settings::base::host_path;

fn wrapped(script: &str) -> String {
    pod(json!({"command": ["sh", "-c", script], "env": [{"name": "ETCD_DATA_DIR", "value": "/data"}]}), json!({}))
}

fn name_from(script: &str) -> String {
    let files = [("/etcd.yaml", &*wrapped(script)), ("/srv/etcd/vars", "N=sourced")];
    manageable(&files, &Context::default()).base.name.unwrap()
}

#[test]
fn the_openshift_layout_is_read_through_its_script() {
    let member = manageable(&OPENSHIFT, &on_node("cp1"));
    let base = &member.base;
    assert_eq!(base.name.as_deref(), Some("etcd-member-cp1"));
    assert_eq!(base.peer_urls, ["https://etcd-0.lab.example:2380"]);
    assert_eq!(
        host_path(&base.volumes, &base.peer_tls.as_ref().unwrap().key).unwrap(),
        "/etc/kubernetes/static-pod-resources/etcd-member/system:etcd-peer:etcd-0.lab.example.key"
    );
    assert_eq!(arg(&member, "quota-backend-bytes"), Some("6442450944"));
    assert_eq!(arg(&member, "log-level"), None, "a variable that is not exported never reaches etcd");
    assert!(base.env.is_empty() && base.user.privileged && arg(&member, "discovery-srv").is_none());
    for part in
        ["sidecar `etcd-metrics`", "init container `discovery`", "init container `certs`", "becomes kube-system/etcd"]
    {
        assert_noted(&member.notes, part);
    }
}

#[test]
fn words_expand_as_in_a_shell() {
    let quoted = wrapped("A=x; B='$A'; exec etcd --cors \"$A $B\"\\ z");
    assert_eq!(arg(&manageable(&[("/etcd.yaml", &quoted)], &Context::default()), "cors"), Some("x $A z"));
    for (script, name) in [
        ("F=' --name  split '; E=; etcd $E $F", "split"),
        ("E=; etcd --name=${E:-a}${E-b}${U-\"c\"}", "ac"),
        (": ; N=1; N=2 etcd --name=$N", "1"),
        ("ETCD_NAME=prefix env X=1 nice -n 5 etcd >>/log 2>&1", "prefix"),
        ("cd /data && . ./vars &&\n exec etcd --name=$N # --name=no", "sourced"),
        ("N=kept; [ -f /data/none ] && . /data/none; exec etcd --name=$N \\", "kept"),
        ("export ETCD_NAME=a; unset ETCD_NAME; ETCD_NAME=b; etcd", "default"),
    ] {
        assert_eq!(name_from(script), name, "{script}");
    }
}

#[test]
fn a_script_in_a_file_is_given_its_arguments() {
    let text = pod(json!({"command": ["/data/start", "--name", "a b"]}), json!({})).replace("kube-system", "other");
    let files = [("/etcd.yaml", &*text), ("/srv/etcd/start", "#!/bin/sh\nexec etcd --data-dir=/data \"$@\"\n")];
    assert_eq!(manageable(&files, &Context::default()).base.name.unwrap(), "a b");
}

#[test]
fn a_script_too_clever_to_read_is_refused_even_beside_its_process() {
    for script in [
        "etcd --name=$(hostname)",
        "etcd --name=`hostname`",
        "if true; then exec etcd; fi",
        "etcd --name=${A%.*}",
        "etcd | tee log",
        "etcd & wait",
        "rm -r /data/member; exec etcd",
        "echo N=1 > /data/vars; exec etcd",
        ". /data/loop; exec etcd",
    ] {
        let files = [("/etcd.yaml", &*wrapped(script)), ("/srv/etcd/loop", ". /data/loop")];
        assert_refused(&files, "too clever");
        assert!(read_first(&files, &running(&["etcd", "--data-dir=/data"], &[])).is_err());
    }
}

#[test]
fn a_missing_variable_or_file_is_refused_unless_the_process_makes_up_for_it() {
    for (script, cause) in [
        ("\netcd --name=$WHO", "line 2: nothing defines $WHO"),
        (". /data/gone; etcd", "/srv/etcd/gone cannot be read"),
    ] {
        let files = [("/etcd.yaml", &*wrapped(script))];
        assert_refused(&files, cause);
        let member = manageable(&files, &running(&["etcd", "--name=live"], &[("ETCD_DATA_DIR", "/data")]));
        assert_eq!(member.base.name.as_deref(), Some("live"));
        assert_noted(&member.notes, cause);
    }
}

#[test]
fn a_value_that_doubles_on_every_line_is_refused() {
    let doubling = format!("ETCD_A=xx\n{}", "ETCD_A=$ETCD_A$ETCD_A\n".repeat(64));
    assert_refused(&[("/etcd.yaml", &wrapped(&format!("{doubling}etcd")))], "128 KiB");
    assert_refused(&[("/etcd.env", &doubling)], "128 KiB");
}
