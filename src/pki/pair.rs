//! Replaces a certificate together with its key. Those are two files, so both are written ahead, and whoever finds one
//! left over finishes the work.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rcgen::{KeyPair, PublicKeyData};
use rustls::pki_types::CertificateDer;

use super::{parse, read};
use crate::node::disk;

pub fn belongs(key: &KeyPair, certificate: &CertificateDer<'_>) -> bool {
    parse(certificate).is_ok_and(|it| it.public_key().subject_public_key.data == key.der_bytes())
}

pub fn read_key(file: &Path) -> Option<KeyPair> {
    key_in(&fs::read_to_string(file).ok()?)
}

/// `openssl ecparam` puts a block of its own in front.
pub fn key_in(text: &str) -> Option<KeyPair> {
    use rustls::pki_types::pem::PemObject;
    KeyPair::try_from(&rustls::pki_types::PrivateKeyDer::from_pem_slice(text.as_bytes()).ok()?).ok()
}

fn next(file: &Path) -> PathBuf {
    file.with_file_name(format!(".{}.next", file.file_name().unwrap_or_default().display()))
}

pub fn write_ahead((certificate, key): (&Path, &Path), (new_certificate, new_key): (&str, &str)) -> Result<()> {
    for (file, text) in [(key, new_key), (certificate, new_certificate)] {
        let file = &fs::canonicalize(file).with_context(|| format!("cannot find {}", file.display()))?;
        disk::write_like(&next(file), text, file)?;
    }
    Ok(())
}

/// A key that was written ahead for no certificate is thrown away.
pub fn finish(certificate: &Path, key: &Path) -> Result<()> {
    let (Ok(certificate), Ok(key)) = (fs::canonicalize(certificate), fs::canonicalize(key)) else { return Ok(()) };
    let mut due: Vec<_> = [&key, &certificate].into_iter().filter(|file| next(file).exists()).collect();
    if due == [&key]
        && !read_key(&next(&key)).zip(read(&certificate).ok()).is_some_and(|(it, all)| belongs(&it, &all[0]))
    {
        disk::remove(&next(due.remove(0)))?;
    }
    // A handshake between the two renames fails, so no sync comes between them.
    let renamed = due.iter().try_for_each(|file| fs::rename(next(file), file));
    (renamed.and_then(|()| due.iter().try_for_each(|file| disk::sync_parent(file))))
        .with_context(|| format!("cannot replace {}", certificate.display()))
}
