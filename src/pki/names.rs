//! A new address among the names of the member's certificates. The old one stays, since peers check a certificate
//! against the address that a connection comes from, and the kernel may choose either.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{covers, parse, read, renew};
use crate::settings::config::MemberConfig;

/// Each file that lacks the address, with its CA's.
fn lacking(config: &MemberConfig, address: IpAddr) -> Vec<(PathBuf, PathBuf)> {
    let sides = [("cert-file", ""), ("peer-cert-file", "peer-"), ("peer-client-cert-file", "peer-")];
    let lacks = |(flag, side): (&str, &str)| {
        let file = PathBuf::from(config.host_path_of(flag)?);
        let der = read(&file).ok()?.remove(0);
        // etcd lets a client certificate with no names come from anywhere.
        let is_free = flag.contains("client") && parse(&der).ok()?.subject_alternative_name().ok()?.is_none();
        let ca = config.host_path_of(&format!("{side}trusted-ca-file")).unwrap_or_default();
        (!is_free && !covers(&der, &address.to_string())).then(|| (file, ca.into()))
    };
    sides.into_iter().filter_map(lacks).collect()
}

fn issue(file: &Path, ca: &Path, address: IpAddr) -> Result<String> {
    renew::with_address(file, ca, address).with_context(|| {
        format!("{} lacks the name {address}, so issue it again with that; it cannot be done here", file.display())
    })
}

/// Whether a certificate lacks the address. An error says why it cannot be added.
pub fn lacks(config: &MemberConfig, address: IpAddr) -> Result<bool> {
    let files = lacking(config, address);
    files.iter().try_for_each(|(file, ca)| issue(file, ca, address).map(drop))?;
    Ok(!files.is_empty())
}

pub fn add(config: &MemberConfig, address: IpAddr) -> Result<()> {
    // One file may serve under several flags.
    let mut files = lacking(config, address);
    files.dedup_by(|a, b| a.0 == b.0);
    files.iter().try_for_each(|(file, ca)| renew::replace_first(file, &issue(file, ca, address)?))
}

/// Whether the file is a certificate with this name.
pub fn has(file: &Path, address: IpAddr) -> bool {
    read(file).is_ok_and(|all| covers(&all[0], &address.to_string()))
}
