//! What years of running call for: certificates and defragmentation.

use std::fs;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use rcgen::{CertificateParams, DnType, Issuer, KeyPair};
use serde_json::json;
use x509_parser::time::ASN1Time;

use crate::support::lab::Lab;
use crate::support::witness::Witness;
use crate::support::{assert_says, until};

const LEAVES: [&str; 4] = ["etcd/server", "etcd/peer", "etcd/healthcheck-client", "apiserver-etcd-client"];

fn read(lab: &Lab, node: &str, file: &str) -> String {
    fs::read_to_string(lab.file(node, &format!("etc/kubernetes/pki/{file}"))).unwrap()
}

/// Issues a node's certificates again, to end in this many hours.
fn age(lab: &Lab, node: &str, hours: i64) {
    let key = |stem: &str| KeyPair::from_pem(&read(lab, node, &format!("{stem}.key"))).unwrap();
    let ca = Issuer::from_ca_cert_pem(&read(lab, node, "etcd/ca.crt"), key("etcd/ca")).unwrap();
    for stem in LEAVES {
        let mut params =
            CertificateParams::new([node.into(), "localhost".into(), "127.0.0.1".into(), lab.run(&["address", node])])
                .unwrap();
        params.distinguished_name.push(DnType::CommonName, node);
        params.extended_key_usages = vec![ServerAuth, ClientAuth];
        params.not_after = ASN1Time::from_timestamp(now() + hours * 3_600).unwrap().to_datetime();
        let path = lab.file(node, &format!("etc/kubernetes/pki/{stem}.crt"));
        fs::write(path.with_extension("new"), params.signed_by(&key(stem), &ca).unwrap().pem()).unwrap();
        fs::rename(path.with_extension("new"), path).unwrap();
    }
}

fn now() -> i64 {
    Timestamp::now().as_second()
}

fn expiry(lab: &Lab, node: &str, stem: &str) -> i64 {
    let pem = x509_parser::pem::parse_x509_pem(read(lab, node, &format!("{stem}.crt")).as_bytes()).unwrap().1;
    pem.parse_x509().unwrap().validity().not_after.timestamp()
}

fn is_renewed(lab: &Lab, node: &str) -> bool {
    LEAVES.into_iter().all(|stem| expiry(lab, node, stem) > now() + 360 * 86_400)
}

#[test]
fn certificates_about_to_expire_are_renewed_under_load_with_no_restart() {
    let lab = Lab::adopted();
    let (etcds, witness) = (lab.etcds(), Witness::of_members_and_api(&lab));
    lab.patch(json!({"certificates": {"renew": false}}));
    until("the nodes know", || lab.nodes().iter().all(|node| lab.journal(node)["certificates"]["renew"] == false));
    let keys = read(&lab, "cp1", "etcd/server.key");
    lab.nodes().iter().for_each(|node| age(&lab, node, 2));
    lab.await_status(&["Certificate: ", "renewal is turned off"]);
    assert!(!is_renewed(&lab, "cp1"));

    lab.patch(json!({"certificates": null}));
    until("all are renewed", || lab.nodes().iter().all(|node| is_renewed(&lab, node)));
    until("the status has no warning", || !lab.ask(&["status"]).contains("Certificate: "));
    for node in lab.nodes() {
        let served = lab.attempt(&[
            "inside",
            "curl",
            "-kv",
            "--noproxy",
            "*",
            &format!("https://{}", lab.socket(&node, 2379)),
            "--cert",
            &pki("crt"),
            "--key",
            &pki("key"),
        ]);
        let ends = Timestamp::from_second(expiry(&lab, &node, "etcd/server")).unwrap();
        let expected = ends.strftime("expire date: %b %e %H:%M:%S %Y GMT").to_string();
        assert_says(&crate::support::printed(&served), &[&expected]);
    }
    let testimony = witness.finish();
    assert_eq!((testimony.outages().len(), testimony.api_failures().len()), (0, 0));
    assert_eq!((lab.etcds(), read(&lab, "cp1", "etcd/server.key")), (etcds, keys));
}

fn pki(ending: &str) -> String {
    crate::support::lab::dir().join(format!("pki/apiserver-etcd-client.{ending}")).display().to_string()
}

#[test]
#[ignore = "slow: make soak"]
fn a_cluster_whose_certificates_have_expired_comes_back_by_itself() {
    let lab = Lab::adopted();
    let witness = Witness::of_members(&lab);
    lab.nodes().iter().for_each(|node| drop(lab.run(&["halt", node])));
    lab.nodes().iter().for_each(|node| age(&lab, node, -48));
    lab.nodes().iter().for_each(|node| drop(lab.run(&["boot", node])));
    lab.settle();
    assert!(lab.nodes().iter().all(|node| is_renewed(&lab, node)));
    witness.finish();
}

/// How long the API stalls meanwhile is measured by `make bench`.
#[test]
fn a_fragmented_database_shrinks_by_threshold_behind_the_detour() {
    let (lab, began) = (Lab::adopted(), Timestamp::now());
    lab.fragment(64);
    assert!(lab.database_sizes().iter().all(|size| *size >= 64));
    let (etcds, witness) = (lab.etcds(), Witness::of_members_and_api(&lab));
    lab.patch(json!({"defrag": {"minFreeMiB": 32}}));
    until("every database has shrunk", || lab.database_sizes().iter().all(|size| *size < 32));
    lab.patch(json!({"defrag": null}));
    lab.settle();
    let testimony = witness.finish();
    assert_eq!((testimony.two_down(), testimony.api_failures()), (Duration::ZERO, Vec::new()));
    lab.assert_detours_since(began);
    assert_says(&lab.ask(&["defrag", "cp2"]), &["defragmented cp2"]);
    assert_eq!(lab.etcds(), etcds);
}
