use std::os::unix::fs::PermissionsExt;

use super::bootstrap::Authority;
use super::*;
use crate::settings::resolve::resolve;
use crate::settings::spec::Spec;

const NOW: i64 = 1_800_000_000;

/// A member whose PKI was made `age` days ago, below a folder.
fn node(age: i64) -> (tempfile::TempDir, MemberConfig) {
    node_at(NOW - age * DAY)
}

pub fn node_at(made: i64) -> (tempfile::TempDir, MemberConfig) {
    let root = tempfile::tempdir().unwrap();
    let spec: Spec =
        crate::settings::yaml::parse("{image: 'etcd:3.5.30', nodes: [{name: cp1, address: 10.0.0.1}]}").unwrap();
    let mut config = resolve(&spec, &"cp1".into(), None).unwrap();
    config.volumes.iter_mut().for_each(|volume| volume.host_path.insert_str(0, root.path().to_str().unwrap()));
    for (path, text) in Authority::new(made).unwrap().files(&config, 365).unwrap() {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    (root, config)
}

fn path(config: &MemberConfig, flag: &str) -> PathBuf {
    config.host_path_of(flag).unwrap().into()
}

fn warnings(config: &MemberConfig, policy: Certificates) -> Vec<String> {
    sweep(config, None, policy, NOW).into_iter().filter_map(|certificate| certificate.warning).collect()
}

#[test]
fn a_sound_pki_is_left_as_it_is() {
    let (_root, config) = node(300);
    let before = fs::read(path(&config, "cert-file")).unwrap();
    assert_eq!(sweep(&config, None, Certificates::default(), NOW).len(), 5);
    assert_eq!(warnings(&config, Certificates::default()), [""; 0]);
    assert_eq!(fs::read(path(&config, "cert-file")).unwrap(), before);
}

#[test]
fn a_due_or_ended_certificate_keeps_its_key_names_mode_and_chain() {
    for age in [310, 400] {
        let (_root, config) = node(age);
        let file = path(&config, "cert-file");
        let chain = fs::read_to_string(path(&config, "trusted-ca-file")).unwrap();
        fs::write(&file, fs::read_to_string(&file).unwrap() + &chain).unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(0o640)).unwrap();
        let old = read(&file).unwrap();
        let report = sweep(&config, None, Certificates::default(), NOW);
        assert!(
            report[..4].iter().all(|it| it.not_after == time_of(NOW + 365 * DAY) && it.warning.is_none()),
            "{report:?}"
        );

        let new = read(&file).unwrap();
        let (was, is) = (parse(&old[0]).unwrap(), parse(&new[0]).unwrap());
        assert_eq!(
            (is.subject(), is.public_key(), is.validity().not_before),
            (was.subject(), was.public_key(), was.validity().not_before)
        );
        assert_eq!(is.subject_alternative_name().unwrap(), was.subject_alternative_name().unwrap());
        assert_eq!(is.extended_key_usage().unwrap(), was.extended_key_usage().unwrap());
        assert_ne!(is.serial, was.serial);
        assert_eq!((&new[1], fs::metadata(&file).unwrap().permissions().mode() & 0o777), (&old[1], 0o640));
    }
}

#[test]
fn without_the_right_key_or_permission_it_only_warns() {
    let ((_root, config), (_other_root, other)) = (node(400), node(0));
    let (key, before) =
        (path(&config, "trusted-ca-file").with_extension("key"), read(&path(&config, "cert-file")).unwrap());
    assert!(warnings(&config, Certificates { renew: false, ..Certificates::default() })[0].contains("turned off"));
    fs::copy(path(&other, "trusted-ca-file").with_extension("key"), &key).unwrap();
    assert!(warnings(&config, Certificates::default())[0].contains("did not sign it"));
    fs::remove_file(&key).unwrap();
    let warning = warnings(&config, Certificates::default()).remove(0);
    assert!(warning.contains("server.crt ended at") && warning.contains("key is not at"), "{warning}");
    assert_eq!(read(&path(&config, "cert-file")).unwrap(), before);
}

#[test]
fn the_cas_key_is_found_under_other_installers_names_and_behind_a_stale_one() {
    for name in ["ca-key.pem", "ca.key.pem"] {
        let ((_root, config), (_other_root, other)) = (node(400), node(0));
        let key = path(&config, "trusted-ca-file").with_extension("key");
        fs::rename(&key, key.with_file_name(name)).unwrap();
        fs::copy(path(&other, "trusted-ca-file").with_extension("key"), &key).unwrap();
        assert_eq!(warnings(&config, Certificates::default()), [""; 0], "{name}");
    }
}

#[test]
fn no_certificate_outlasts_its_ca_or_is_renewed_in_vain() {
    let (_root, config) = node(3_640);
    assert_eq!(sweep(&config, None, Certificates::default(), NOW)[0].not_after, time_of(NOW + 10 * DAY));
    let once = read(&path(&config, "cert-file")).unwrap();
    assert!(warnings(&config, Certificates::default())[0].contains("its CA ends soon too"));
    assert_eq!(read(&path(&config, "cert-file")).unwrap(), once);
}

#[test]
fn a_missing_name_is_reported() {
    let (_root, mut config) = node(0);
    config.flags.insert("advertise-client-urls".into(), "https://10.0.0.1:2379,https://etcd.example:2379".into());
    let warnings = warnings(&config, Certificates::default());
    assert!(warnings.len() == 1 && warnings[0].contains("server.crt lacks the name etcd.example;"), "{warnings:?}");
}

#[test]
fn a_ca_vouches_for_what_it_has_signed_whatever_its_algorithm() {
    use rcgen::{CertificateParams, Issuer, KeyPair, PKCS_ECDSA_P256_SHA256, PKCS_ECDSA_P521_SHA512};
    let folder = tempfile::tempdir().unwrap();
    let [own, ca, other] = ["own", "ca", "other"].map(|name| folder.path().join(name));
    let (params, own_key) = (CertificateParams::default(), KeyPair::generate().unwrap());
    for algorithm in [&PKCS_ECDSA_P521_SHA512, &PKCS_ECDSA_P256_SHA256] {
        let key = KeyPair::generate_for(algorithm).unwrap();
        fs::write(&ca, params.self_signed(&key).unwrap().pem()).unwrap();
        fs::write(&own, params.signed_by(&own_key, &Issuer::from_params(&params, &key)).unwrap().pem()).unwrap();
        assert!(issuer_of(&own, &ca).is_some(), "{algorithm:?}");
    }
    fs::write(&other, params.self_signed(&own_key).unwrap().pem()).unwrap();
    assert!(issuer_of(&own, &other).is_none());
}
