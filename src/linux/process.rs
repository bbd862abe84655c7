//! The node's processes, from /proc. Unlike a mirror pod, a process is never late or stale.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::process::PidfdFlags;
use tokio::net::unix::pipe::Receiver;

use crate::legacy::{self, Running};
use crate::node::component::flag_in;
use crate::settings::config::{STAMP_VARIABLE, is_unit};
use crate::step::observation::Process;
use crate::wire::journal::ProcessId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pid(pub u32);

/// The live processes of this name, oldest pid first.
pub fn named(name: &str) -> Vec<Pid> {
    matching(|comm| comm == name)
}

/// Under every name that adoption takes for etcd's, such as `etcd-3.5.9`.
pub fn etcds() -> Vec<Pid> {
    matching(legacy::is_etcd)
}

pub fn kubelets() -> impl Iterator<Item = Pid> {
    named("kubelet").into_iter().filter(|pid| pid.is_on_node_network())
}

pub fn is_kubeadm_running() -> bool {
    named("kubeadm").into_iter().any(Pid::is_on_node_network)
}

pub fn matching(is_wanted: impl Fn(&str) -> bool) -> Vec<Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Pid);
    pids.filter(|pid| pid.read("comm").is_some_and(|comm| is_wanted(comm.trim_end())) && pid.started().is_some())
        .collect()
}

/// Identifies this run of the node. Process 1 counts too, since a node may be a container that keeps its kernel.
pub fn boot() -> String {
    let kernel = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    format!("{}-{}", kernel.trim(), Pid(1).started().unwrap_or(0))
}

pub fn booted_at() -> Option<SystemTime> {
    Pid(1).started_at()
}

impl Pid {
    fn read(self, file: &str) -> Option<String> {
        fs::read(format!("/proc/{}/{file}", self.0)).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }

    /// `None` once it has exited, reaped or not.
    pub fn started(self) -> Option<u64> {
        let stat = self.read("stat")?;
        let mut fields = stat.rsplit_once(") ")?.1.split(' ');
        fields.next().filter(|state| !["Z", "X"].contains(state))?;
        fields.nth(18)?.parse().ok()
    }

    pub fn started_at(self) -> Option<SystemTime> {
        let uptime: f64 = fs::read_to_string("/proc/uptime").ok()?.split(' ').next()?.parse().ok()?;
        let started = self.started()? as f64 / rustix::param::clock_ticks_per_second() as f64;
        SystemTime::now().checked_sub(Duration::try_from_secs_f64(uptime - started).ok()?)
    }

    pub fn signal(self, signal: rustix::process::Signal) {
        let pid = rustix::process::Pid::from_raw(self.0.cast_signed());
        if let Some(Err(error)) = pid.map(|pid| rustix::process::kill_process(pid, signal)) {
            tracing::warn!("cannot signal process {}: {error}", self.0);
        }
    }

    pub fn command(self) -> Vec<String> {
        self.read("cmdline").unwrap_or_default().split_terminator('\0').map(str::to_owned).collect()
    }

    pub fn flag(self, name: &str) -> Option<String> {
        flag_in(&self.command(), name)
    }

    /// The most that it has had resident, and how much of what it has now is mapped files. In bytes.
    pub fn memory(self) -> Option<(u64, u64)> {
        let [peak, mapped] = self.numbers("status", &["VmHWM:", "RssFile:"])[..] else { return None };
        Some((peak << 10, mapped << 10))
    }

    /// Returns once it has exited, or with `None` at once if that cannot be waited for.
    pub async fn exit(self) -> Option<()> {
        let pid = rustix::process::Pid::from_raw(self.0.cast_signed())?;
        // Like a pipe, it turns readable at the end.
        let handle = rustix::process::pidfd_open(pid, PidfdFlags::empty()).ok()?;
        Receiver::from_owned_fd_unchecked(handle).ok()?.readable().await.ok()
    }

    fn env(self) -> BTreeMap<String, String> {
        let environ = self.read("environ").unwrap_or_default();
        environ.split('\0').filter_map(|pair| pair.split_once('=')).map(|(k, v)| (k.to_owned(), v.to_owned())).collect()
    }

    /// The numbers on the lines of a file like `status` that start with one of `keys`.
    fn numbers(self, file: &str, keys: &[&str]) -> Vec<u64> {
        let text = self.read(file).unwrap_or_default();
        let number =
            |key: &&str| text.lines().find_map(|line| line.strip_prefix(key)?.split_whitespace().next()?.parse().ok());
        keys.iter().filter_map(number).collect()
    }

    /// The device and inode of everything that it has open.
    pub fn open_files(self) -> impl Iterator<Item = (u64, u64)> {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", self.0)).into_iter().flatten().flatten();
        descriptors.filter_map(|entry| fs::metadata(entry.path()).ok()).map(|file| (file.dev(), file.ino()))
    }

    pub fn has_database_in(self, data_dir: &str) -> bool {
        let database = fs::metadata(Path::new(data_dir).join(crate::node::data::DATABASE));
        database.is_ok_and(|database| self.open_files().any(|file| file == (database.dev(), database.ino())))
    }

    /// Pods may run API servers and etcds of their own; the control plane's are on the node's network.
    pub fn is_on_node_network(self) -> bool {
        fs::read_link(format!("/proc/{}/ns/net", self.0)).ok() == fs::read_link("/proc/self/ns/net").ok()
    }

    /// The uid of the pod that it runs in.
    pub fn pod_uid(self) -> Option<String> {
        let cgroups = self.read("cgroup")?;
        let uids =
            cgroups.split("pod").skip(1).map(|rest| rest.split(['/', '.', ':', '\n']).next().unwrap_or_default());
        uids.filter(|uid| uid.len() >= 32).map(str::to_owned).next()
    }

    /// The systemd unit that it runs in.
    pub fn unit(self) -> Option<String> {
        self.read("cgroup")?
            .lines()
            .filter_map(|line| line.rsplit('/').next())
            .find(|name| is_unit(name))
            .map(str::to_owned)
    }

    pub fn running(self) -> Option<Running> {
        let [uid, gid] = self.numbers("status", &["Uid:", "Gid:"])[..] else { return None };
        Some(Running { command: self.command(), env: self.env(), uid: uid.try_into().ok()?, gid: gid.try_into().ok()? })
    }
}

/// Follows the member's process, and searches /proc only while there is none.
#[derive(Default)]
pub struct Tracker {
    known: Option<Process>,
}

impl Tracker {
    /// The etcd that has this data directory's database open, or that was started from a manifest of ours.
    pub fn find(&mut self, data_dir: &str, boot: &str) -> Option<Process> {
        let is_alive = |process: &Process| Pid(process.id.pid).started() == Some(process.id.started);
        self.known = self.known.take().filter(is_alive).or_else(|| search(data_dir, boot));
        let process = self.known.as_mut()?;
        process.work = Pid(process.id.pid).numbers("io", &["read_bytes:", "write_bytes:"]).iter().sum();
        self.known.clone()
    }
}

fn search(data_dir: &str, boot: &str) -> Option<Process> {
    let member = |pid: Pid| {
        let stamp = pid.env().get(STAMP_VARIABLE).map(|stamp| stamp.as_str().into());
        let is_member = stamp.is_some() && pid.is_on_node_network() || pid.has_database_in(data_dir);
        let id = ProcessId { boot: boot.to_owned(), pid: pid.0, started: pid.started()? };
        is_member.then_some(Process { id, stamp, work: 0 })
    };
    etcds().into_iter().filter_map(member).min_by_key(|process| process.id.started)
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn an_etcd_is_found_under_a_versioned_name() {
        let folder = tempfile::tempdir().unwrap();
        let (program, database) = (folder.path().join("etcd-3.5.9"), folder.path().join(crate::node::data::DATABASE));
        fs::create_dir_all(database.parent().unwrap()).unwrap();
        std::os::unix::fs::symlink("/bin/sh", &program).unwrap();
        let mut command = Command::new(program);
        command.args(["-c", "echo; read line"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.stderr(fs::File::create(database).unwrap()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        let found = Tracker::default().find(folder.path().to_str().unwrap(), "");
        child.wait().unwrap();
        assert_eq!(found.map(|process| process.id.pid), Some(child.id()));
    }
}
