//! etcd's certificates: what is wrong with them, their renewal, their CA, and a new set for a new cluster.

pub mod authority;
pub mod bootstrap;
mod ca_file;
pub mod former;
pub mod names;
pub mod new_ca;
mod pair;
mod renew;
mod rotate;

#[cfg(test)]
mod ca_tests;
#[cfg(test)]
pub mod tests;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rcgen::PublicKeyData;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer};
use rustls::server::ParsedCertificate;
use serde::{Deserialize, Serialize};
use x509_parser::prelude::{FromDer, X509Certificate, X509Error};

use crate::api::report::Certificate;
use crate::api::time_of;
use crate::settings::config::MemberConfig;
use crate::settings::upkeep::Certificates;
use crate::settings::urls::Endpoint;

const DAY: i64 = 86_400;
/// Where kubeadm has its two clients' certificates, from the folder of the CA.
const HEALTH_CLIENT: &str = "healthcheck-client.crt";
const API_CLIENT: &str = "apiserver-etcd-client.crt";

/// A certificate on the node.
struct Entry {
    file: PathBuf,
    /// The file of the CAs that may have signed it. A CA itself has none.
    ca: Option<PathBuf>,
    /// The names at which it is dialled.
    names: Vec<String>,
    /// A file that is mounted by itself stays the old one in the container.
    is_pinned: bool,
}

fn hosts(config: &MemberConfig, flag: &str, is_wanted: impl Fn(&Endpoint) -> bool) -> Vec<String> {
    config.endpoints(flag).into_iter().filter(|url| url.tls && is_wanted(url)).map(|url| url.host).collect()
}

fn server_names(config: &MemberConfig) -> Vec<String> {
    [hosts(config, "advertise-client-urls", |_| true), hosts(config, "listen-client-urls", Endpoint::is_loopback)]
        .concat()
}

fn peer_names(config: &MemberConfig) -> Vec<String> {
    hosts(config, "initial-advertise-peer-urls", |_| true)
}

fn entries(config: &MemberConfig, api_client: Option<PathBuf>) -> Vec<Entry> {
    let path = |flag: &str| config.host_path_of(flag).map(PathBuf::from);
    let (ca, peer_ca) = (path("trusted-ca-file"), path("peer-trusted-ca-file"));
    let beside_ca = |name: &str, levels: usize| Some(ca.as_ref()?.ancestors().nth(levels)?.join(name));
    let clients = [beside_ca(HEALTH_CLIENT, 1), beside_ca(API_CLIENT, 2), api_client];
    let clients = clients.map(|file| (file.filter(|file| file.exists()), ca.clone(), Vec::new()));
    let own = [
        (path("cert-file"), ca.clone(), server_names(config)),
        (path("peer-cert-file"), peer_ca.clone(), peer_names(config)),
        (path("client-cert-file"), ca.clone(), Vec::new()),
        (path("peer-client-cert-file"), peer_ca.clone(), Vec::new()),
    ];
    let authorities = [(ca.clone(), None, Vec::new()), (peer_ca, None, Vec::new())];
    let mut entries: Vec<Entry> = Vec::new();
    for (file, ca, names) in own.into_iter().chain(clients).chain(authorities) {
        let Some(file) = file else { continue };
        let is_pinned = config.volumes.iter().any(|volume| Path::new(&volume.host_path) == file);
        match entries.iter_mut().find(|entry| entry.file == file) {
            Some(same) => same.names.extend(names),
            None => entries.push(Entry { file, ca, names, is_pinned }),
        }
    }
    entries
}

fn read(file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let text = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    let all: Vec<_> = CertificateDer::pem_slice_iter(&text).flatten().collect();
    anyhow::ensure!(!all.is_empty(), "{} holds no certificate", file.display());
    Ok(all)
}

fn parse<'a>(der: &'a CertificateDer<'_>) -> Result<X509Certificate<'a>> {
    Ok(X509Certificate::from_der(der).ok().context("the certificate cannot be parsed")?.1)
}

fn end_of(der: &CertificateDer<'_>) -> Result<i64> {
    Ok(parse(der)?.validity().not_after.timestamp())
}

/// What a file of CAs holds, however it is laid out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bundle {
    digest: String,
    /// When the last of them ends.
    pub end: i64,
}

impl Bundle {
    pub fn read(file: &Path) -> Option<Self> {
        let all = read(file).ok()?;
        let digest = crate::ids::digest(&all.iter().map(|der| der.as_ref()).collect::<std::collections::BTreeSet<_>>());
        Some(Self { digest, end: all.iter().filter_map(|der| end_of(der).ok()).max()? })
    }
}

/// What a CA goes by.
fn fingerprint(ca: &X509Certificate<'_>) -> String {
    crate::ids::digest(ca.public_key().raw)
}

/// The CA in `ca_file` that has signed the certificate in `file`, or else one of its chain. etcd knows more algorithms
/// than are known here, and for those the names must do.
pub fn issuer_of(file: &Path, ca_file: &Path) -> Option<String> {
    let (chain, authorities) = (read(file).ok()?, read(ca_file).ok()?);
    let has_signed = |ca: &X509Certificate<'_>, it: &X509Certificate<'_>| {
        it.issuer() == ca.subject()
            && matches!(
                it.verify_signature(Some(ca.public_key())),
                Ok(()) | Err(X509Error::SignatureUnsupportedAlgorithm)
            )
    };
    let issuer = |it: X509Certificate<'_>| {
        authorities.iter().filter_map(|der| parse(der).ok()).find(|ca| has_signed(ca, &it)).map(|ca| fingerprint(&ca))
    };
    chain.iter().filter_map(|der| parse(der).ok()).find_map(issuer)
}

/// The public key of each certificate in this text.
pub fn public_keys(certificates: &str) -> Vec<Vec<u8>> {
    let all = CertificateDer::pem_slice_iter(certificates.as_bytes()).flatten();
    all.filter_map(|der| Some(parse(&der).ok()?.public_key().raw.to_vec())).collect()
}

/// Whether this is the key of the first certificate.
pub fn is_pair(certificates: &str, key: &str) -> bool {
    let first = CertificateDer::from_pem_slice(certificates.as_bytes()).ok();
    pair::key_in(key).zip(first).is_some_and(|(key, certificate)| pair::belongs(&key, &certificate))
}

/// Whether this is the key of one of the public keys.
pub fn is_key_pair(public_keys: &str, key: &str) -> bool {
    let mut all = SubjectPublicKeyInfoDer::pem_slice_iter(public_keys.as_bytes()).flatten();
    pair::key_in(key).is_some_and(|key| all.any(|public| *public == key.subject_public_key_info()))
}

/// What cannot be judged passes.
fn covers(der: &CertificateDer<'_>, name: &str) -> bool {
    let pair = ParsedCertificate::try_from(der).ok().zip(ServerName::try_from(name).ok());
    pair.is_none_or(|(certificate, name)| rustls::client::verify_server_name(&certificate, &name).is_ok())
}

/// Checks every certificate that the member and its node's clients use, and renews those that are due if the policy
/// says so. `api_client` is the one that the node's API server names, and `now` is in Unix seconds.
pub fn sweep(config: &MemberConfig, api_client: Option<PathBuf>, policy: Certificates, now: i64) -> Vec<Certificate> {
    let report = |entry: Entry| {
        let (file, issuer) =
            (entry.file.display().to_string(), entry.ca.as_ref().and_then(|ca| issuer_of(&entry.file, ca)));
        match tend(&entry, policy, now) {
            Ok((end, warning)) => {
                Certificate { not_after: time_of(end), warning: warning.map(|it| format!("{file} {it}")), file, issuer }
            }
            Err(error) => Certificate {
                warning: Some(format!("{error:#}; put {file} back")),
                file,
                not_after: String::new(),
                issuer,
            },
        }
    };
    entries(config, api_client).into_iter().map(report).collect()
}

fn tend(entry: &Entry, policy: Certificates, now: i64) -> Result<(i64, Option<String>)> {
    let all = read(&entry.file)?;
    // A bundle of CAs may still hold one that has been retired.
    let relevant = if entry.ca.is_some() { &all[..1] } else { &all[..] };
    let mut end = relevant.iter().map(end_of).collect::<Result<Vec<_>>>()?.into_iter().max().unwrap_or(now);
    let is_due = |end: i64| end - now < i64::from(policy.renew_before_days) * DAY;
    let mut obstacle = "its CA ends soon too".to_owned();
    if is_due(end) {
        let wanted = now + i64::from(policy.validity_days) * DAY;
        match &entry.ca {
            None => {
                return Ok((
                    end,
                    Some(format!(
                        "{} at {}; run `etcd-warden certs renew-ca`, or renew it with the tool that made it",
                        if end < now { "ended" } else { "ends" },
                        time_of(end)
                    )),
                ));
            }
            Some(_) if !policy.renew => obstacle = "renewal is turned off".into(),
            Some(_) if entry.is_pinned => obstacle = "etcd mounts that very file, and would not see a new one".into(),
            Some(ca) => match renew::renew(&entry.file, ca, wanted) {
                Ok(later) => end = later,
                Err(error) => obstacle = format!("{error:#}"),
            },
        }
    }
    if is_due(end) {
        let ends = if end < now { "ended" } else { "ends" };
        return Ok((
            end,
            Some(format!("{ends} at {}, and {obstacle}; renew it with the tool that made it", time_of(end))),
        ));
    }
    let missing: Vec<_> = entry.names.iter().filter(|name| !covers(&all[0], name)).map(String::as_str).collect();
    Ok((
        end,
        (!missing.is_empty()).then(|| format!("lacks the name {}; issue it again with that", missing.join(" and "))),
    ))
}
