//! What marks a backup as this cluster's. Ids are hashes of addresses, so the CA counts too.

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use x509_parser::prelude::{FromDer, X509Certificate};

use crate::etcd::tls::Credentials;
use crate::ids::{ClusterId, digest};
use crate::pki::former;
use crate::settings::config::MemberConfig;

/// Every mark that this cluster's backups may have. New ones get the first.
pub fn owners(cluster: &ClusterId, config: &MemberConfig) -> Vec<String> {
    let former = config.host_path_of("trusted-ca-file").and_then(|file| former::read(file.as_ref()).ok());
    let former = former.into_iter().flatten().map(|former| former.text.into_bytes());
    let bundles = [Credentials::of(config).ca().unwrap_or_default()].into_iter().chain(former);
    bundles.flat_map(|bundle| of_bundle(cluster, &bundle)).collect()
}

/// A CA's key outlasts its renewal, and other CAs that are added to its file. Stored descriptions may instead have a
/// digest of the file's text as it was, which is now its start or its end.
fn of_bundle(cluster: &ClusterId, bundle: &[u8]) -> Vec<String> {
    let key = |der: CertificateDer<'_>| Some(X509Certificate::from_der(&der).ok()?.1.public_key().raw.to_vec());
    let mut keys = CertificateDer::pem_slice_iter(bundle).flatten().filter_map(key).map(|key| digest(&(cluster, key)));
    let text: Vec<_> = bundle.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
    const END: &[u8] = b"-----ENDCERTIFICATE-----";
    const MOST_CUTS: usize = 8;
    let cuts = (END.len()..text.len()).filter(|cut| text[..*cut].ends_with(END)).take(MOST_CUTS);
    let parts = cuts.flat_map(|cut| [&text[..cut], &text[cut..]]).map(|part| digest(&(cluster, part)));
    keys.next().into_iter().chain([digest(&(cluster, &text))]).chain(keys).chain(parts).collect()
}

#[cfg(test)]
mod tests {
    use rcgen::{CertificateParams, KeyPair};

    use super::*;

    #[test]
    fn a_backup_stays_ours_when_a_ca_is_added_or_renewed() {
        let ca =
            |key: &KeyPair, name: &str| CertificateParams::new([name.into()]).unwrap().self_signed(key).unwrap().pem();
        let key = KeyPair::generate().unwrap();
        let (own, renewed, other) = (ca(&key, "a"), ca(&key, "b"), ca(&KeyPair::generate().unwrap(), "a"));
        let owners = |text: &str| of_bundle(&"c1".into(), text.as_bytes());
        let by_text = digest(&("c1", own.split_whitespace().collect::<String>().into_bytes()));
        for bundle in [own.clone(), format!("{own}{other}"), format!("{other}\r\n{own}")] {
            assert!(owners(&bundle).contains(&owners(&own)[0]) && owners(&bundle).contains(&by_text));
        }
        assert!(owners(&renewed).contains(&owners(&own)[0]));
        assert!(owners(&other).iter().all(|owner| !owners(&own).contains(owner)));
    }
}
