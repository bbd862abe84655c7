//! Signs a certificate again. It keeps its key, so only one file changes, and no moment has a mismatched pair.

use std::fs;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rcgen::{
    CertificateParams, CustomExtension, DistinguishedName, DnType, DnValue, Issuer, KeyPair, PublicKeyData, SanType,
    SerialNumber, SubjectPublicKeyInfo,
};
use rustls::pki_types::CertificateDer;
use sha2::{Digest, Sha256};
use x509_parser::der_parser::asn1_rs::Tag;
use x509_parser::oid_registry::{OID_X509_EXT_AUTHORITY_KEY_IDENTIFIER, OID_X509_EXT_SUBJECT_ALT_NAME};
use x509_parser::prelude::{GeneralName, X509Certificate};
use x509_parser::time::ASN1Time;

use super::{DAY, end_of, parse, read};
use crate::node::disk;

const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
const END: &str = "-----END CERTIFICATE-----";

/// Renews `file` until `wanted`, or until its CA ends. Returns when it now ends.
pub fn renew(file: &Path, ca_file: &Path, wanted: i64) -> Result<i64> {
    let (old_der, authorities) = (read(file)?.remove(0), read(ca_file)?);
    let old = parse(&old_der)?;
    let (key, ca_der) = signer(&old, &authorities, ca_file)?;
    let (end, old_end) = (wanted.min(end_of(ca_der)?), end_of(&old_der)?);
    if end < old_end + DAY && end < wanted {
        return Ok(old_end);
    }
    ensure!(!old.is_ca(), "it is a CA itself");
    replace_first(file, &sign(copy_of(&old)?, end, &old, old.public_key().raw, (ca_der, &key))?)?;
    tracing::info!(file = %file.display(), until = crate::api::time_of(end), "renewed a certificate");
    Ok(end)
}

/// `file` as it would be with one more address among its names.
pub fn with_address(file: &Path, ca_file: &Path, address: IpAddr) -> Result<String> {
    let (old_der, authorities) = (read(file)?.remove(0), read(ca_file)?);
    let (old, mut params) = (parse(&old_der)?, copy_of(&parse(&old_der)?)?);
    let (key, ca_der) = signer(&old, &authorities, ca_file)?;
    let names: Vec<_> = OID_X509_EXT_SUBJECT_ALT_NAME.iter().into_iter().flatten().collect();
    params.custom_extensions.retain(|extension| !extension.oid_components().eq(names.iter().copied()));
    for name in old.subject_alternative_name()?.iter().flat_map(|names| &names.value.general_names) {
        params.subject_alt_names.push(match *name {
            GeneralName::DNSName(name) => SanType::DnsName(name.try_into()?),
            GeneralName::URI(name) => SanType::URI(name.try_into()?),
            GeneralName::RFC822Name(name) => SanType::Rfc822Name(name.try_into()?),
            GeneralName::IPAddress(&[a, b, c, d]) => SanType::IpAddress([a, b, c, d].into()),
            GeneralName::IPAddress(octets) => SanType::IpAddress(<[u8; 16]>::try_from(octets)?.into()),
            _ => bail!("its names cannot be copied exactly"),
        });
    }
    params.subject_alt_names.push(SanType::IpAddress(address));
    sign(params, end_of(&old_der)?, &old, old.public_key().raw, (ca_der, &key))
}

/// Signs `params`, which are a copy of `old`, and checks what comes of that.
pub(super) fn sign(
    mut params: CertificateParams,
    end: i64,
    old: &X509Certificate<'_>,
    public_key: &[u8],
    (ca_der, key): (&CertificateDer<'_>, &KeyPair),
) -> Result<String> {
    params.not_after = ASN1Time::from_timestamp(end)?.to_datetime();
    let serial = Sha256::digest([old.signature_value.as_ref(), public_key, &end.to_be_bytes()].concat());
    params.serial_number = Some(SerialNumber::from_slice(&serial[..16]));
    let signed =
        params.signed_by(&SubjectPublicKeyInfo::from_der(public_key)?, &Issuer::from_ca_cert_der(ca_der, key)?)?;
    let (new, ca) = (parse(signed.der())?, parse(ca_der)?);
    let is_same = (new.subject().as_raw(), new.issuer().as_raw(), new.public_key().raw)
        == (old.subject().as_raw(), ca.subject().as_raw(), public_key);
    ensure!(is_same && new.verify_signature(Some(ca.public_key())).is_ok(), "its names cannot be copied exactly");
    Ok(signed.pem())
}

/// The file may hold a chain or the key as well.
pub fn replace_first(file: &Path, certificate: &str) -> Result<()> {
    let (file, text) = (&fs::canonicalize(file)?, fs::read_to_string(file)?);
    let (before, after) =
        text.split_once(BEGIN).zip(text.split_once(END)).map(|(a, b)| (a.0, b.1)).context("it is no PEM")?;
    disk::rewrite(file, &format!("{before}{}{after}", certificate.trim_end()))
}

/// Where a CA's key is kept: kubeadm's `ca.key`, the `ca-key.pem` of kubespray and cfssl, and `ca.key.pem`.
pub(super) fn key_files(ca_file: &Path) -> [PathBuf; 3] {
    let stem = ca_file.file_stem().unwrap_or_default().to_string_lossy();
    [".key", "-key.pem", ".key.pem"].map(|ending| ca_file.with_file_name(format!("{stem}{ending}")))
}

/// The key and the CA that have signed `old`.
fn signer<'a>(
    old: &X509Certificate<'_>,
    authorities: &'a [CertificateDer<'static>],
    ca_file: &Path,
) -> Result<(KeyPair, &'a CertificateDer<'static>)> {
    let files = key_files(ca_file);
    let [first, second, _] = files.each_ref().map(|file| file.display());
    let mut obstacle = format!("the CA's key is not at {first} or {second}");
    for file in &files {
        let Ok(text) = fs::read_to_string(file) else { continue };
        let Ok(key) = KeyPair::from_pem(&text) else {
            obstacle = format!("{} holds no key that can be used", file.display());
            continue;
        };
        let has_signed = |der: &&CertificateDer<'_>| {
            parse(der).is_ok_and(|ca| {
                ca.public_key().subject_public_key.data == key.der_bytes()
                    && old.verify_signature(Some(ca.public_key())).is_ok()
            })
        };
        match authorities.iter().find(has_signed) {
            Some(ca) => return Ok((key, ca)),
            None => obstacle = format!("{} did not sign it", file.display()),
        }
    }
    bail!(obstacle)
}

/// Names and uses are copied byte for byte. The start stays, so that a node whose clock is ahead cannot make a
/// certificate which its peers do not accept yet.
pub(super) fn copy_of(old: &X509Certificate<'_>) -> Result<CertificateParams> {
    let mut params = CertificateParams::default();
    params.not_before = old.validity().not_before.to_datetime();
    params.use_authority_key_identifier_extension = true;
    params.distinguished_name = DistinguishedName::new();
    for part in old.subject().iter_attributes() {
        let kind: Vec<_> = part.attr_type().iter().into_iter().flatten().collect();
        let value = match (part.attr_value().tag(), part.as_str()) {
            (Tag::PrintableString, Ok(text)) => DnValue::PrintableString(text.try_into()?),
            (Tag::Ia5String, Ok(text)) => DnValue::Ia5String(text.try_into()?),
            (_, Ok(text)) => DnValue::Utf8String(text.into()),
            (_, Err(_)) => bail!("its names cannot be copied exactly"),
        };
        params.distinguished_name.push(DnType::from_oid(&kind), value);
    }
    for extension in old.extensions().iter().filter(|it| it.oid != OID_X509_EXT_AUTHORITY_KEY_IDENTIFIER) {
        let kind: Vec<_> = extension.oid.iter().into_iter().flatten().collect();
        let mut copy = CustomExtension::from_oid_content(&kind, extension.value.to_vec());
        copy.set_criticality(extension.critical);
        params.custom_extensions.push(copy);
    }
    Ok(params)
}
