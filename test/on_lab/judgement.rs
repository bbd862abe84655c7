//! What runs is judged, and not what is on disk. Each message's advice is followed to the letter.

use std::fs;

use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use rcgen::{BasicConstraints, CertificateParams, DistinguishedName, DnType, DnValue, IsCa, Issuer, KeyPair};
use serde_json::json;
use x509_parser::time::ASN1Time;

use crate::support::lab::{Lab, MANIFEST};
use crate::support::witness::Witness;
use crate::support::{assert_says, printed, until};

fn read(lab: &Lab, node: &str, file: &str) -> String {
    fs::read_to_string(lab.file(node, &format!("etc/kubernetes/pki/etcd/{file}"))).unwrap()
}

pub fn write(lab: &Lab, node: &str, file: &str, text: &str) {
    let path = lab.file(node, &format!("etc/kubernetes/pki/etcd/{file}"));
    fs::write(path.with_extension("new"), text).unwrap();
    fs::rename(path.with_extension("new"), path).unwrap();
}

pub fn ca(key: &KeyPair, end: i64) -> String {
    let mut params = CertificateParams::default();
    (params.is_ca, params.distinguished_name) = (IsCa::Ca(BasicConstraints::Unconstrained), DistinguishedName::new());
    params.distinguished_name.push(DnType::CommonName, DnValue::PrintableString("etcd-ca".try_into().unwrap()));
    params.not_after = ASN1Time::from_timestamp(end).unwrap().to_datetime();
    params.self_signed(key).unwrap().pem()
}

fn now() -> i64 {
    k8s_openapi::jiff::Timestamp::now().as_second()
}

fn api_server(lab: &Lab, node: &str) -> String {
    printed(&lab.attempt(&["on", node, "pgrep", "-x", "kube-apiserver"]))
}

#[test]
#[ignore = "slow: make soak"]
fn a_changed_ca_file_disowns_no_backup_and_asks_for_a_restart() {
    let lab = Lab::adopted();
    let saved = lab.ask_json(&["backup", "save"]);
    let (node, file) =
        (saved["node"].as_str().unwrap(), format!("/var/lib/etcd-warden/backups/{}", saved["name"].as_str().unwrap()));
    let added = ca(&KeyPair::generate().unwrap(), now() + 86_400 * 999);
    let (own, etcd) = (read(&lab, node, "ca.crt"), lab.etcd(node));
    write(&lab, node, "ca.crt", &(own.clone() + &added));
    assert_says(&printed(&lab.warden_on(node, &["restore", &file, "--yes"])), &["is whole", "may still have quorum"]);

    write(&lab, node, "ca.crt", &added);
    assert_says(&printed(&lab.warden_on(node, &["repair"])), &["error: ", "Restart nothing: put the old CA back"]);
    assert_eq!(lab.etcd(node), etcd);
    write(&lab, node, "ca.crt", &(own + &added));
    until("all are healthy again", || lab.status()["healthy"] == "3/3");
    lab.await_status(&["ca.crt has changed, but etcd still has the old one", "run `etcd-warden repair`"]);
    let (before, witness) = ((lab.etcd(node), api_server(&lab, node)), Witness::of_members(&lab));
    lab.do_on(node, &["repair"]);
    assert!(lab.etcd(node) != before.0 && api_server(&lab, node) != before.1);
    lab.settle();
    until("the warning has gone", || !lab.ask(&["status"]).contains("has changed"));
    witness.finish().assert_never_two_down();
}

#[test]
#[ignore = "slow: make soak"]
fn a_ca_that_ends_in_memory_is_fixed_by_a_restart_and_not_by_a_restore() {
    let lab = Lab::adopted();
    lab.patch(json!({"certificates": {"renew": false}}));
    let (lasting, end) = (read(&lab, "cp1", "ca.crt"), now() + 150);
    let brief = ca(&KeyPair::from_pem(&read(&lab, "cp1", "ca.key")).unwrap(), end);
    lab.nodes().iter().for_each(|node| write(&lab, node, "ca.crt", &brief));
    lab.ask(&["rollout", "restart"]);
    lab.rolls_out();
    let old = api_server(&lab, "cp1");
    lab.shell("cp1", "pkill -KILL -x kube-apiserver");
    until("an API server has the brief CA too", || api_server(&lab, "cp1") != old && lab.is_api_ready("cp1"));
    lab.kubectl(&["create", "configmap", "before-the-end"]);
    lab.nodes().iter().for_each(|node| write(&lab, node, "ca.crt", &lasting));
    lab.await_status(&["has changed, but etcd still has the old one, which ends at"]);

    until("no member is shown as Healthy", || lab.status()["healthy"] == "0/3");
    let said = printed(&lab.warden_on("cp1", &["doctor"]));
    assert_says(&said, &["which ended at", "run `etcd-warden repair` on each such node"]);
    assert!(!said.contains("recover") && !said.contains("restore"), "{said}");
    std::thread::scope(|scope| {
        for node in lab.nodes() {
            let (lab, etcd, name) = (&lab, lab.etcd(&node), node.clone());
            scope.spawn(move || lab.do_on(&name, &["repair"]));
            until("its member has restarted", || !["", &etcd].contains(&lab.etcd(&node).as_str()));
        }
    });
    lab.settle();
    lab.kubectl(&["delete", "configmap", "before-the-end"]);
    lab.patch(json!({"certificates": null}));
}

/// As the guides do it: certificates, `etcdctl member update`, and then the manifest.
fn move_by_hand(lab: &Lab, node: &str, from: &str, to: &str) {
    let id = lab.journal(node)["member"]["identity"]["member"].as_str().unwrap().to_owned();
    let endpoint = format!("--endpoints=https://{}", lab.socket("cp1", 2379));
    lab.run(&["etcdctl", &endpoint, "member", "update", &id, &format!("--peer-urls=https://{to}:2380")]);
    let draft = lab.file(node, "etc/kubernetes/moved.yaml");
    fs::write(&draft, lab.manifest(node).replace(from, to)).unwrap();
    fs::rename(draft, lab.file(node, MANIFEST)).unwrap();
    let endpoint = format!("--endpoints=https://{to}:2379");
    until("the member serves there", || {
        lab.attempt(&["etcdctl", &endpoint, "--command-timeout=2s", "get", "x"]).status.success()
    });
}

#[test]
#[ignore = "slow: make soak"]
fn a_member_that_was_moved_by_hand_is_left_running_and_adopted_with_one_command() {
    let lab = Lab::adopted();
    let (node, own, other) = ("cp3", &lab.run(&["address", "cp3"]), "10.77.0.33");
    let key = |stem: &str| KeyPair::from_pem(&read(&lab, node, &format!("{stem}.key"))).unwrap();
    let issuer = Issuer::from_ca_cert_pem(&read(&lab, node, "ca.crt"), key("ca")).unwrap();
    for stem in ["server", "peer"] {
        let mut params =
            CertificateParams::new([node, "localhost", "127.0.0.1", own, other].map(String::from)).unwrap();
        params.extended_key_usages = vec![ServerAuth, ClientAuth];
        write(&lab, node, &format!("{stem}.crt"), &params.signed_by(&key(stem), &issuer).unwrap().pem());
    }
    lab.shell(node, &format!("ip addr add {other}/32 dev eth0"));

    for (from, to, cause) in [(&own[..], other, "peer URLs"), (other, own, "no longer has the address")] {
        move_by_hand(&lab, node, from, to);
        if to == own {
            lab.shell(node, &format!("ip addr del {other}/32 dev eth0"));
        }
        let (etcd, manifest) = (lab.etcd(node), lab.manifest(node));
        let refused = lab.warden_on(node, &["repair"]);
        assert_says(&printed(&refused), &["error: ", cause, "`etcd-warden repair --adopt`"]);
        lab.await_status(&[cause, "repair --adopt"]);
        assert_eq!((lab.etcd(node), lab.manifest(node)), (etcd, manifest));
        lab.do_on(node, &["repair", "--adopt"]);
        until("the status has it", || !lab.ask(&["status"]).contains("--adopt"));
        lab.settle();
        assert_says(&lab.etcd_command(node), &[&format!("--initial-advertise-peer-urls=https://{to}:2380")]);
    }
    lab.patch(json!({"nodes": [{"name": node, "address": other}]}));
    assert_says(&lab.stops(), &["spec.nodes[cp3].address", "does not move it"]);
    lab.patch(json!({"nodes": null}));
    lab.settle();
}

#[test]
#[ignore = "slow: make soak"]
fn going_back_to_the_originals_says_what_it_drops_and_asks() {
    let lab = Lab::adopted();
    lab.patch(json!({"args": {"quota-backend-bytes": "5Gi"}}));
    lab.rolls_out();
    let (etcds, refused) = (lab.etcds(), lab.warden(&["release", "--restore-legacy"]));
    assert_says(
        &printed(&refused),
        &["args.quota-backend-bytes=5368709120 is dropped", "nothing was changed", "--yes"],
    );
    assert!(!refused.status.success() && lab.etcds() == etcds && !lab.spec().contains("managed"));
}

#[test]
#[ignore = "slow: make soak"]
fn repair_works_after_a_release_on_a_node_with_no_keeper() {
    let lab = Lab::adopted();
    let name = lab.ask_json(&["backup", "save"])["name"].as_str().unwrap().to_owned();
    until("it is listed", || lab.ask(&["backup", "list"]).contains(&name));
    let released = printed(&lab.warden(&["release"]));
    let has_keeper = |node: &String| lab.attempt(&["on", node, "pgrep", "-f", " keeper --"]).status.success();
    until("the keepers have left", || !lab.nodes().iter().any(has_keeper));
    let (good, witness) = (lab.manifest("cp2"), Witness::of_members(&lab));
    fs::write(lab.file("cp2", MANIFEST), good.replace("    - \"etcd\"\n", "    - \"etcd\"\n    - --auth-token=NOPE\n"))
        .unwrap();
    until("etcd exits on the edit", || lab.log("cp2", "etcd").iter().any(|line| line.contains("invalid auth options")));

    assert_says(&lab.do_on("cp2", &["repair"]), &["one stands in"]);
    assert_eq!(lab.manifest("cp2"), good);
    until("nothing of ours is left running", || !has_keeper(&"cp2".into()));
    assert_eq!(lab.shell("cp2", "ls -A /etc/kubernetes/manifests | sed -n /warden/p"), "");
    witness.finish().assert_never_two_down();
    assert_says(&released, &["backup(s) stay on", &name]);
    lab.patch(json!({"managed": null}));
    lab.settle();
}
