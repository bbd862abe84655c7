//! A CA and certificates for a new cluster, under kubeadm's names.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair, KeyUsagePurpose,
};
use x509_parser::time::ASN1Time;

use super::{API_CLIENT, DAY, HEALTH_CLIENT, peer_names, server_names};
use crate::settings::config::MemberConfig;

const CA_DAYS: i64 = 3_650;

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    now: i64,
}

fn params(name: &str, hosts: Vec<String>, now: i64, days: i64) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    // The nodes' clocks may be behind this machine's.
    params.not_before = ASN1Time::from_timestamp(now - DAY)?.to_datetime();
    params.not_after = ASN1Time::from_timestamp(now + days * DAY)?.to_datetime();
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    Ok(params)
}

pub(super) fn ca_params(now: i64, until: i64) -> Result<CertificateParams> {
    let mut params = params("etcd-ca", Vec::new(), now, 0)?;
    (params.is_ca, params.not_after) =
        (IsCa::Ca(BasicConstraints::Unconstrained), ASN1Time::from_timestamp(until)?.to_datetime());
    params.key_usages.push(KeyUsagePurpose::KeyCertSign);
    Ok(params)
}

impl Authority {
    pub fn new(now: i64) -> Result<Self> {
        let params = ca_params(now, now + CA_DAYS * DAY)?;
        Ok(Self { issuer: CertifiedIssuer::self_signed(params, KeyPair::generate()?)?, now })
    }

    /// One member's files, by their paths on its node.
    pub fn files(&self, config: &MemberConfig, days: u32) -> Result<BTreeMap<PathBuf, String>> {
        let path = |flag: &str| {
            let missing = || format!("{} has no {flag}; --pki needs TLS on both ports", config.identity().name);
            config.host_path_of(flag).map(PathBuf::from).with_context(missing)
        };
        let (ca, name) = (path("trusted-ca-file")?, config.identity().name);
        let folder = ca.parent().unwrap_or(Path::new("/"));
        let local = ["localhost", "127.0.0.1", "::1"].map(str::to_owned).to_vec();
        let client = |file: PathBuf, name| (file.with_extension("key"), file, name, Vec::new());
        let leaves = [
            (
                path("key-file")?,
                path("cert-file")?,
                name,
                [server_names(config), peer_names(config), local.clone()].concat(),
            ),
            (
                path("peer-key-file")?,
                path("peer-cert-file")?,
                name,
                [server_names(config), peer_names(config), local].concat(),
            ),
            client(folder.join(HEALTH_CLIENT), "kube-etcd-healthcheck-client"),
            client(folder.parent().unwrap_or(folder).join(API_CLIENT), "kube-apiserver-etcd-client"),
        ];
        let mut files = BTreeMap::from([
            (ca.with_extension("key"), self.issuer.key().serialize_pem()),
            (path("peer-trusted-ca-file")?, self.issuer.pem()),
            (ca, self.issuer.pem()),
        ]);
        for (key_file, file, name, mut hosts) in leaves {
            ensure!(key_file != file, "{} is both certificate and key; --pki needs two files", file.display());
            hosts.sort();
            hosts.dedup();
            let uses = if hosts.is_empty() { vec![ClientAuth] } else { vec![ServerAuth, ClientAuth] };
            let (mut params, key) =
                (params(name, hosts, self.now, i64::from(days).min(CA_DAYS))?, KeyPair::generate()?);
            (params.extended_key_usages, params.use_authority_key_identifier_extension) = (uses, true);
            files.extend([(file, params.signed_by(&key, &self.issuer)?.pem()), (key_file, key.serialize_pem())]);
        }
        Ok(files)
    }
}
