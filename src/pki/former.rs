//! The record of CAs that have been renewed or replaced. It lies beside the CA file, and so goes wherever that is copied.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::api::trust::FormerCa;
use crate::node::disk;

const FORMAT_VERSION: u32 = 1;
pub const FILE: &str = "etcd-warden-former-cas.json";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    format_version: u32,
    #[serde(default)]
    former: Vec<FormerCa>,
}

fn path(ca_file: &Path) -> PathBuf {
    ca_file.with_file_name(FILE)
}

pub fn read(ca_file: &Path) -> Result<Vec<FormerCa>> {
    let path = path(ca_file);
    if !path.exists() {
        return Ok(Vec::new());
    }
    let record: Record = serde_json::from_slice(&fs::read(&path)?)
        .with_context(|| format!("{} cannot be read; copy it from another node, or move it away", path.display()))?;
    ensure!(record.format_version <= FORMAT_VERSION, "{} is from a later release of etcd-warden", path.display());
    Ok(record.former)
}

pub fn add(ca_file: &Path, more: &[FormerCa]) -> Result<()> {
    let mut former = read(ca_file)?;
    if more.iter().all(|it| former.contains(it)) {
        return Ok(());
    }
    former.extend_from_slice(more);
    former.sort();
    former.dedup();
    disk::write_private(
        &path(ca_file),
        &serde_json::to_string_pretty(&Record { format_version: FORMAT_VERSION, former })?,
    )
}
