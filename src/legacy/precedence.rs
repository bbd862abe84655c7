//! What etcd makes of its command line, variables and configuration file together.

use super::launch::{Launch, Reader, Variables};
use super::view::{View, absolute};
use super::{arguments, config_file};
use crate::settings::config::STAMP_VARIABLE;
use crate::settings::flags::{self, Flags, Kind};
use crate::settings::version::Version;

/// The last minor with `experimental-` flags, which takes them beside their new names.
const MINOR_WITH_BOTH_SPELLINGS: u32 = 6;

#[derive(Debug, Default)]
pub struct Effective {
    pub flags: Flags,
    /// The variables that are not flags.
    pub env: Variables,
}

pub fn effective(
    reader: &mut Reader,
    launch: &Launch,
    view: &View,
    version: Option<Version>,
) -> Result<Effective, String> {
    let mut flags = arguments::parse(reader, &launch.command)?;
    let mut env = Variables::new();
    for (variable, value) in launch.env.iter().filter(|(variable, _)| *variable != STAMP_VARIABLE) {
        match flags::for_variable(variable) {
            None => drop(env.insert(variable.clone(), value.clone())),
            // etcd takes an empty variable for an unset one.
            Some(_) if value.is_empty() => {}
            Some(flag) if !is_read(&flag, version) || variable.contains(|c: char| c.is_lowercase() || c == '-') => {
                reader.note(format!("{variable} is not carried over, as it is no setting of this etcd"));
            }
            Some(flag) if flags.contains_key(&flag) => {
                reader.note(format!("both --{flag} and {variable} are set, which etcd refuses; the flag is kept"));
            }
            Some(flag) => drop(flags.insert(flag, value.clone())),
        }
    }
    refuse_rancher(&flags)?;
    if let Some(path) = flags.remove("config-file").filter(|path| !path.is_empty()) {
        if !flags.is_empty() {
            let ignored = flags.into_keys().collect::<Vec<_>>().join(", ");
            reader.note(format!("with --config-file etcd ignores these, so they are not carried over: {ignored}"));
        }
        flags =
            configured(reader, launch, view, &path, version).map_err(|why| format!("--config-file={path}: {why}"))?;
        refuse_rancher(&flags)?;
    }
    for (name, value) in flags.iter_mut().filter(|(name, _)| flags::kind(name) == Some(Kind::Bool)) {
        let entries = flags::entries(name, value).map_err(|why| format!("--{name}: {why}"))?;
        *value = entries.into_iter().map(|(_, value)| value).collect();
    }
    Ok(Effective { flags, env })
}

fn configured(
    reader: &mut Reader,
    launch: &Launch,
    view: &View,
    path: &str,
    version: Option<Version>,
) -> Result<Flags, String> {
    let path = absolute(launch.working_dir.as_deref(), path).ok_or("the path is relative; write it from `/`")?;
    let text =
        view.read(reader.files, &path).map_err(|why| format!("{why}; put a copy of the node's files under --root"))?;
    let (mut read, ignored): (Flags, Flags) =
        config_file::flags(reader, &text)?.into_iter().partition(|(flag, _)| is_read(flag, version));
    for key in ignored.keys() {
        reader.note(format!("`{key}` in {path} is not carried over, as it is no setting of this etcd"));
    }
    config_file::keep_defaults(reader, &mut read, version)?;
    Ok(read)
}

/// etcd passes over a variable or a configuration key for a flag that it lacks, where the flag itself would be fatal.
fn is_read(flag: &str, version: Option<Version>) -> bool {
    if flag == "version" {
        return false;
    }
    let Some(version) = version.filter(|version| version.is_supported()) else { return true };
    let key = flags::key(flag).unwrap_or_default();
    let is_old_spelling = key != flag && version.minor == MINOR_WITH_BOTH_SPELLINGS;
    let spelt = flags::spell(&Flags::from([(key, String::new())]), version.minor);
    spelt.is_ok_and(|spelt| spelt.contains_key(flag) || is_old_spelling && !spelt.is_empty())
}

fn refuse_rancher(flags: &Flags) -> Result<(), String> {
    let mut paths = ["config-file", "data-dir"].into_iter().filter_map(|flag| Some((flag, flags.get(flag)?)));
    // RKE2's own folder can be moved, but not the layout below it.
    match paths.find(|(_, path)| path.starts_with("/var/lib/rancher/") || path.ends_with("/server/db/etcd/config")) {
        Some((flag, path)) => {
            Err(format!("another manager owns this etcd: --{flag}={path} is RKE2's or K3s's; change etcd there"))
        }
        None => Ok(()),
    }
}
