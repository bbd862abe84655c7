//! The volumes that give our pod the data and files that the legacy member had.

use std::collections::{BTreeMap, BTreeSet};

use super::launch::Reader;
use super::view::{ForeignMount, View, depth, folder_of};
use crate::settings::base::{PathType, Volume, host_path};
use crate::settings::config::DATA_VOLUME;
use crate::settings::flags::Flags;
use crate::settings::validate::MAX_VOLUMES;

/// Mounting one of these would hide the image's own files.
const SYSTEM_FOLDERS: [&str; 8] = ["/", "/bin", "/etc", "/lib", "/usr", "/usr/bin", "/usr/local", "/usr/local/bin"];
/// Leaves room for a number in a name of at most 63 characters.
const MAX_STEM: usize = 56;

#[derive(Clone, Copy, PartialEq)]
enum Use {
    Data,
    Wal,
    Log,
    Input,
}

struct NamedPath<'a> {
    flag: &'a str,
    path: &'a str,
    used_for: Use,
}

pub fn needed(reader: &mut Reader, flags: &Flags, view: View) -> Result<Vec<Volume>, String> {
    let paths = named_paths(flags);
    if paths.len() > MAX_VOLUMES {
        return Err(format!("the flags name more than {MAX_VOLUMES} files; take some out"));
    }
    let View::Container { volumes, foreign } = &view else {
        if flags.iter().any(|(name, value)| name.starts_with("log-output") && value.contains("systemd/journal")) {
            reader.note("a pod cannot log to systemd/journal; set log-outputs to stderr in spec.args");
        }
        return Ok(for_host_service(reader, &paths));
    };
    for named in &paths {
        check_on_host(reader, named, &view, foreign)?;
    }
    for mount in foreign {
        reader.note(format!("the {} volume `{}` at {} is not carried over", mount.kind, mount.name, mount.mount_path));
    }
    let mut volumes = volumes.clone();
    name_data_volume(&mut volumes, flags.get("data-dir").map_or("", String::as_str))?;
    Ok(volumes)
}

/// Folders that are written come first, so that no read-only mount stands in for them.
fn named_paths(flags: &Flags) -> Vec<NamedPath<'_>> {
    let mut paths = Vec::new();
    for (flag, value) in flags {
        let (used_for, values) = match flag.as_str() {
            "data-dir" => (Use::Data, vec![value.as_str()]),
            "wal-dir" => (Use::Wal, vec![value.as_str()]),
            "log-outputs" | "log-output" => {
                (Use::Log, value.split(',').filter(|to| !to.starts_with("/dev/")).collect())
            }
            "auth-token" => {
                (Use::Input, value.split(',').filter_map(|option| Some(option.split_once("-key=")?.1)).collect())
            }
            _ if flag.ends_with("-file") => (Use::Input, vec![value.as_str()]),
            _ => continue,
        };
        paths.extend(values.into_iter().filter(|path| path.starts_with('/')).map(|path| NamedPath {
            flag,
            path,
            used_for,
        }));
    }
    paths.sort_by_key(|named| named.used_for as u8);
    paths
}

fn check_on_host(reader: &mut Reader, named: &NamedPath, view: &View, foreign: &[ForeignMount]) -> Result<(), String> {
    let NamedPath { flag, path, used_for } = *named;
    let inner = foreign.iter().find(|mount| depth(path, &mount.mount_path).is_some());
    let Err(place) = view.on_host(path).and_then(|own| inner.map_or(Ok(own), |mount| view.on_host(&mount.mount_path)))
    else {
        return Ok(());
    };
    match used_for {
        Use::Data | Use::Wal => Err(format!(
            "--{flag}: {place}, so replacing the pod would destroy its data; move the data to a hostPath volume first"
        )),
        Use::Input => Err(format!("--{flag}: {place}; put the file on the node and mount it with a hostPath volume")),
        Use::Log => {
            reader.note(format!("--{flag}: {place}; mount its folder with spec.extraVolumes, or log to stderr"));
            Ok(())
        }
    }
}

/// kubeadm finds the data by the volume's name.
fn name_data_volume(volumes: &mut [Volume], data_dir: &str) -> Result<(), String> {
    let taken = volumes.iter().map(|volume| volume.name.clone()).collect();
    let spare = Names { taken, ..Names::default() }.free(DATA_VOLUME);
    let deepest = volumes.iter().filter_map(|volume| depth(&volume.mount_path, data_dir)).max();
    for volume in volumes {
        if depth(&volume.mount_path, data_dir) == deepest {
            if volume.read_only {
                return Err(format!(
                    "--data-dir: the volume `{}` is mounted read-only; take readOnly out",
                    volume.name
                ));
            }
            volume.name = DATA_VOLUME.into();
        } else if volume.name == DATA_VOLUME {
            volume.name.clone_from(&spare);
        }
    }
    Ok(())
}

/// Gives each volume a name of its own.
#[derive(Default)]
pub struct Names {
    taken: BTreeSet<String>,
    /// The last number that was tried after each stem.
    numbers: BTreeMap<String, usize>,
}

impl Names {
    pub fn free(&mut self, wanted: &str) -> String {
        let stem: String = wanted.chars().take(MAX_STEM).collect();
        let number = self.numbers.entry(stem.clone()).or_insert(1);
        let mut name = wanted.to_owned();
        while !self.taken.insert(name.clone()) {
            *number += 1;
            name = format!("{stem}-{number}");
        }
        name
    }
}

fn for_host_service(reader: &mut Reader, paths: &[NamedPath]) -> Vec<Volume> {
    let (mut volumes, mut names) = (Vec::new(), Names::default());
    for &NamedPath { flag, path, used_for } in paths {
        if host_path(&volumes, path).is_some() {
            continue;
        }
        let is_alone = SYSTEM_FOLDERS.contains(&folder_of(path));
        let (name, mounted, path_type) = match used_for {
            Use::Data => (DATA_VOLUME, path, PathType::DirectoryOrCreate),
            Use::Wal => ("etcd-wal", path, PathType::DirectoryOrCreate),
            Use::Log if is_alone => ("etcd-logs", path, PathType::FileOrCreate),
            Use::Log => ("etcd-logs", folder_of(path), PathType::DirectoryOrCreate),
            Use::Input if is_alone => {
                reader.note(format!(
                    "--{flag}: {path} is mounted alone, so etcd sees a replaced file only after a restart"
                ));
                ("etcd-certs", path, PathType::File)
            }
            Use::Input => ("etcd-certs", folder_of(path), PathType::Directory),
        };
        volumes.push(Volume {
            name: names.free(name),
            host_path: mounted.to_owned(),
            mount_path: mounted.to_owned(),
            read_only: used_for == Use::Input,
            path_type: Some(path_type),
        });
    }
    volumes
}
