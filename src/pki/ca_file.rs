//! The text of a file of CAs. An edit leaves the other certificates byte for byte as they are.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::{fingerprint, parse};
use crate::node::disk;

/// One certificate, with any comment before it.
#[derive(Clone, PartialEq)]
pub struct Ca {
    pub key: String,
    pub text: String,
    pub der: CertificateDer<'static>,
}

pub fn cas_in(text: &str) -> Vec<Ca> {
    let ca = |text: &str| {
        let der = CertificateDer::from_pem_slice(text.trim_start_matches('\u{feff}').as_bytes()).ok()?;
        Some(Ca { key: fingerprint(&parse(&der).ok()?), text: format!("{}\n", text.trim()), der })
    };
    text.split_inclusive("-----END CERTIFICATE-----").filter_map(ca).collect()
}

pub fn join(all: &[Ca]) -> String {
    all.iter().map(|ca| ca.text.as_str()).collect()
}

pub fn load(file: &Path) -> Result<Vec<Ca>> {
    Ok(cas_in(&fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?))
}

/// The text goes into reports, and an edit keeps only the certificates.
pub fn public_text(file: &Path) -> Result<String> {
    let text = fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    anyhow::ensure!(
        !text.contains("PRIVATE KEY"),
        "{} holds a private key as well; take that out of it",
        file.display()
    );
    Ok(text)
}

pub fn edit(files: &[PathBuf], change: impl Fn(&mut Vec<Ca>)) -> Result<()> {
    for file in files {
        let before = cas_in(&public_text(file)?);
        let mut after = before.clone();
        change(&mut after);
        anyhow::ensure!(!after.is_empty(), "{} would be left with no CA", file.display());
        if after != before {
            disk::rewrite(file, &join(&after))?;
        }
    }
    Ok(())
}
