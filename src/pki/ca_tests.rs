//! A renewal, a rotation and a new name, on the files of whole nodes.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use rcgen::{CertificateParams, KeyPair};
use rustls::RootCertStore;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::{CertificateDer, UnixTime};
use tempfile::TempDir;

use super::authority::{ApiFiles, NodePki};
use super::bootstrap::{Authority, ca_params};
use super::new_ca::NewCa;
use super::{DAY, end_of, issuer_of, names, pair, read};

use crate::settings::config::MemberConfig;
use crate::settings::resolve::resolve;
use crate::settings::spec::Spec;

fn now() -> i64 {
    Timestamp::now().as_second()
}

struct Node {
    root: TempDir,
    config: MemberConfig,
}

fn nodes() -> [Node; 2] {
    let authority = Authority::new(now()).unwrap();
    [1, 2].map(|number| {
        let (root, name) = (tempfile::tempdir().unwrap(), format!("cp{number}"));
        let nodes = serde_json::json!([{"name": name, "address": format!("10.0.0.{number}")}]);
        let spec = Spec::from_json(serde_json::json!({"image": "etcd:3.6.5", "nodes": nodes})).unwrap();
        let mut config = resolve(&spec, &name.as_str().into(), None).unwrap();
        config.volumes.iter_mut().for_each(|it| it.host_path = format!("{}{}", root.path().display(), it.host_path));
        for (file, text) in authority.files(&config, 365).unwrap() {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, text).unwrap();
        }
        Node { root, config }
    })
}

impl Node {
    fn pki(&self) -> NodePki {
        NodePki::of(&self.config, ApiFiles::default(), self.root.path()).unwrap()
    }

    fn file(&self, name: &str) -> PathBuf {
        self.root.path().join("etc/kubernetes/pki/etcd").join(name)
    }

    /// The CA files by which earlier backups are recognised.
    fn former(&self) -> Vec<String> {
        self.pki().describe().unwrap().former.into_iter().map(|it| it.text).collect()
    }

    fn keys(&self) -> BTreeMap<PathBuf, String> {
        self.pki().leaves.iter().map(|leaf| (leaf.key.clone(), fs::read_to_string(&leaf.key).unwrap())).collect()
    }

    /// By another library's rules than those that issued it.
    fn accepts(&self, other: &Self, name: &str) -> bool {
        other.shows("peer", read(&self.file("ca.crt")).unwrap(), name)
    }

    fn shows(&self, stem: &str, trusted: Vec<CertificateDer<'static>>, name: &str) -> bool {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted);
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build().unwrap();
        let chain = read(&self.file(&format!("{stem}.crt"))).unwrap();
        pair::belongs(&pair::read_key(&self.file(&format!("{stem}.key"))).unwrap(), &chain[0])
            && verifier
                .verify_server_cert(&chain[0], &chain[1..], &name.try_into().unwrap(), &[], UnixTime::now())
                .is_ok()
    }
}

fn assert_trust_each_other([one, two]: &[Node; 2]) {
    assert!(one.accepts(two, "10.0.0.2") && two.accepts(one, "10.0.0.1"));
}

/// Up to where every node trusts the new CA. Returns its key.
fn spread(nodes: &[Node; 2]) -> String {
    let key = nodes[0].pki().generate(now(), now() + 999 * DAY).unwrap();
    nodes[1].pki().staging.make_recipient().unwrap();
    let sealed = nodes[0].pki().seal(&key, &[nodes[1].pki().describe().unwrap().recipient.unwrap()]).unwrap();
    assert!(sealed.starts_with("-----BEGIN AGE ENCRYPTED FILE-----") && nodes[0].pki().receive(&sealed).is_err());
    nodes[1].pki().receive(&sealed).unwrap();
    nodes.iter().for_each(|node| node.pki().add_cas(std::slice::from_ref(&key)).unwrap());
    key
}

#[test]
fn a_renewed_ca_vouches_for_all_that_the_old_one_did() {
    let (nodes, until) = (nodes(), now() + 5_000 * DAY);
    let before = fs::read_to_string(nodes[0].file("ca.crt")).unwrap();
    nodes[0].pki().renew(until).unwrap();
    let text = fs::read(nodes[0].file("ca.crt")).unwrap();
    nodes[0].pki().renew(until).unwrap();
    assert_eq!(
        (end_of(&read(&nodes[0].file("ca.crt")).unwrap()[0]).unwrap(), fs::read(nodes[0].file("ca.crt")).unwrap()),
        (until, text)
    );
    assert_trust_each_other(&nodes);
    assert_eq!(nodes[0].former(), [before]);
    assert_eq!(nodes[0].pki().describe().unwrap().replaced().count(), 0);
}

#[test]
fn a_rotation_keeps_trust_at_every_point_and_replaces_every_key() {
    let (nodes, stranger) =
        (nodes(), ca_params(now(), now() + DAY).unwrap().self_signed(&KeyPair::generate().unwrap()).unwrap());
    let (own, keys) = (fs::read_to_string(nodes[1].file("ca.crt")).unwrap(), nodes[1].keys());
    fs::write(nodes[1].file("ca.crt"), format!("# a client's\r\n{}{own}", stranger.pem())).unwrap();
    let (before, old) =
        (fs::read_to_string(nodes[1].file("ca.crt")).unwrap(), [nodes[1].pki().describe().unwrap().signer.unwrap()]);
    let key = spread(&nodes);
    for node in [&nodes[0], &nodes[1], &nodes[1]] {
        assert!(node.pki().describe().unwrap().signs_with(&key) || node.pki().drop_cas(&old).is_err());
        node.pki().reissue(&key, now() + 365 * DAY).unwrap();
        assert_trust_each_other(&nodes);
    }
    let trust = nodes[1].pki().describe().unwrap();
    assert_eq!((&trust.authorities[0].key, trust.replaced().collect::<Vec<_>>()), (&key, vec![&old[0]]));
    nodes.iter().for_each(|node| node.pki().drop_cas(&old).unwrap());
    assert_trust_each_other(&nodes);
    assert_eq!((keys.len(), read(&nodes[1].file("ca.crt")).unwrap().len()), (4, 2));
    assert!(nodes[1].keys().iter().all(|(file, new)| *new != keys[file]));
    assert_eq!(nodes[1].former(), [before]);
    nodes[0].pki().add_cas(&old).unwrap();
    assert!(nodes[0].pki().describe().unwrap().trusts(&old[0]));
}

#[test]
fn a_client_that_knows_only_the_old_ca_still_trusts_the_server() {
    let nodes = nodes();
    let (old, key) = (read(&nodes[0].file("ca.crt")).unwrap(), spread(&nodes));
    nodes[0].pki().reissue(&key, now() + DAY).unwrap();
    assert!(nodes[0].shows("server", old.clone(), "10.0.0.1") && !nodes[0].shows("peer", old, "10.0.0.1"));
    assert_eq!(issuer_of(&nodes[0].file("server.crt"), &nodes[1].file("ca.crt")), Some(key));
}

#[test]
fn a_key_in_the_ca_file_gets_into_no_report() {
    let [node, _] = nodes();
    let both = ["ca.crt", "ca.key"].map(|name| fs::read_to_string(node.file(name)).unwrap()).concat();
    fs::write(node.file("ca.crt"), &both).unwrap();
    assert!(node.pki().renew(now() + 5_000 * DAY).is_err());
    let trust = node.pki().describe().unwrap();
    assert!(trust.former.is_empty() && trust.cannot_rotate.unwrap().contains("holds a private key"));
    assert_eq!(fs::read_to_string(node.file("ca.crt")).unwrap(), both);
}

#[test]
fn a_ca_that_is_not_this_etcds_alone_is_left_alone() {
    let [node, _] = nodes();
    let trust = |api| NodePki::of(&node.config, api, node.root.path()).unwrap().describe().unwrap();
    let with_other =
        |name| trust(ApiFiles { other_cas: vec![node.file(name).display().to_string()], ..ApiFiles::default() });
    fs::copy(node.file("ca.crt"), node.file("copy.crt")).unwrap();
    assert_eq!(with_other("copy.crt").cannot_rotate, None);
    std::os::unix::fs::symlink("ca.key", node.file("copy.key")).unwrap();
    for shared in ["ca.crt", "copy.crt"].map(with_other) {
        assert!(shared.cannot_renew.is_some() && shared.cannot_rotate.unwrap().contains("is not for etcd alone"));
    }
    let second = trust(ApiFiles { has_second_etcd: true, ..ApiFiles::default() });
    assert!(second.cannot_renew.is_none() && second.cannot_rotate.unwrap().contains("--etcd-servers-overrides"));
}

#[test]
fn a_rotation_that_is_called_off_leaves_the_files_as_they_were() {
    let nodes = nodes();
    let before = fs::read(nodes[1].file("ca.crt")).unwrap();
    nodes[1].pki().forget_new(&spread(&nodes)).unwrap();
    assert_eq!(fs::read(nodes[1].file("ca.crt")).unwrap(), before);
    assert_eq!(fs::read_dir(nodes[1].pki().staging.0).unwrap().count(), 0);
}

#[test]
fn a_pair_that_a_crash_has_torn_is_made_whole() {
    let [one, two] = nodes();
    let new = ["peer.crt", "peer.key"].map(|name| fs::read_to_string(two.file(name)).unwrap());
    let old = ["peer.crt", "peer.key"].map(|name| fs::read_to_string(one.file(name)).unwrap());
    for (renamed, lost, is_new) in
        [("", "", true), ("peer.key", "", true), ("peer.crt", "", true), ("", "peer.crt", false)]
    {
        ["peer.crt", "peer.key"].iter().zip(&old).for_each(|(name, text)| fs::write(one.file(name), text).unwrap());
        pair::write_ahead((&one.file("peer.crt"), &one.file("peer.key")), (&new[0], &new[1])).unwrap();
        let _ = fs::rename(one.file(&format!(".{renamed}.next")), one.file(renamed));
        let _ = fs::remove_file(one.file(&format!(".{lost}.next")));
        one.pki().tidy().unwrap();
        assert!(one.accepts(&one, if is_new { "10.0.0.2" } else { "10.0.0.1" }), "{renamed}{lost}");
    }
}

#[test]
fn a_new_name_joins_the_old_ones_and_needs_the_key() {
    let ([one, two], address) = (nodes(), "10.9.9.9".parse().unwrap());
    let keys = one.keys();
    names::add(&one.config, address).unwrap();
    assert!(["10.9.9.9", "10.0.0.1", "localhost", "::1"].iter().all(|name| two.accepts(&one, name)));
    assert!(!names::lacks(&one.config, address).unwrap() && one.keys() == keys);
    fs::remove_file(two.file("ca.key")).unwrap();
    assert!(format!("{:#}", names::lacks(&two.config, address).unwrap_err()).contains("the CA's key is not at"));
    assert!(two.pki().describe().unwrap().cannot_rotate.unwrap().contains("is not on the node"));
    assert!(issuer_of(&one.file("server.crt"), &two.file("ca.crt")).is_some());
}

#[test]
fn a_users_ca_is_read_as_people_save_it_or_refused_with_the_cause() {
    let key = KeyPair::generate().unwrap();
    let made = |params: CertificateParams| params.self_signed(&key).unwrap().pem();
    let (good, secret) = (made(ca_params(now(), now() + 99 * DAY).unwrap()), key.serialize_pem());
    let read = |text: &str, key: &str| NewCa::of((text, "ca.crt"), (key, "ca.key"), now()).map(|new| new.ca.text);
    let both = format!("{secret}{good}");
    for (text, key) in [(good.replace('\n', " \r\n  "), secret.replace('\n', "\r\n")), (both.clone(), both)] {
        assert_eq!(read(&text, &key).unwrap(), good);
    }
    for (text, key, cause) in [
        (secret.clone(), good.clone(), "ca.crt holds no certificate"),
        (good.clone(), good.clone(), "ca.key holds no RSA or ECDSA key"),
        (good, KeyPair::generate().unwrap().serialize_pem(), "ca.key is not the key of ca.crt"),
        (made(CertificateParams::default()), secret.clone(), "ca.crt is no CA"),
        (made(ca_params(now() - 9 * DAY, now() - DAY).unwrap()), secret, "name a CA that is good now"),
    ] {
        let said = read(&text, &key).unwrap_err().to_string();
        assert!(said.contains(cause), "{said}");
    }
}
