//! Finds a legacy member's process and unit among the node's etcds.

use std::collections::BTreeSet;
use std::path::Path;

use super::api_server::ApiServer;
use super::process::{self, Pid};
use crate::legacy::choice::{Candidate, choose};
use crate::legacy::{self, Context, UNIT_FOLDERS};
use crate::node::disk::{self, Tree};
use crate::node::legacy_owner::is_in_force;
use crate::render::UNIT_DIR;
use crate::settings::base::Base;
use crate::settings::config::is_unit;

/// The etcds on the node's network that pods run, or those that none does.
fn etcds(in_pods: bool) -> Vec<Pid> {
    process::etcds().into_iter().filter(|pid| pid.is_on_node_network() && pid.pod_uid().is_some() == in_pods).collect()
}

fn candidate(pid: Pid) -> Candidate {
    let name = pid.unit().unwrap_or_else(|| format!("process {}", pid.0));
    let root = if pid.pod_uid().is_some() { format!("/proc/{}/root", pid.0) } else { "/".into() };
    Candidate::of_process(name, pid.running().unwrap_or_default(), &Tree(Path::new(&root)))
}

/// The process of a manifest that does not say where its data is.
pub fn pod_etcd() -> Result<Option<Pid>, String> {
    let pids = etcds(true);
    if pids.is_empty() {
        return Ok(None);
    }
    let candidates: Vec<_> = pids.iter().copied().map(candidate).collect();
    Ok(Some(pids[choose(&candidates, ApiServer::storage().as_ref())?]))
}

struct Unit {
    name: String,
    path: String,
    /// If its files say what it starts.
    base: Option<Base>,
}

impl Unit {
    fn at(path: String) -> Self {
        let base = legacy::read(&Tree(Path::new("/")), &path, &Context::default()).ok().map(|member| member.base);
        Self { name: path.rsplit('/').next().unwrap_or_default().to_owned(), path, base }
    }

    fn enabled(name: &str) -> Option<Self> {
        path_of(name).filter(|_| is_in_force(Path::new(UNIT_DIR), name).unwrap_or(true)).map(Self::at)
    }

    /// By its cgroup. Under a wrapper that may be another, and then its data tells, or its being the only one.
    fn runs(&self, pid: Pid, is_only_one: bool) -> bool {
        if pid.unit().as_ref() == Some(&self.name) {
            return true;
        }
        match self.base.as_ref().and_then(|base| base.data_dir.as_ref()) {
            Some(data_dir) => pid.has_database_in(data_dir),
            None => is_only_one && pid.unit().is_none_or(|name| !name.starts_with("etcd")),
        }
    }
}

fn path_of(unit: &str) -> Option<String> {
    UNIT_FOLDERS.iter().map(|dir| format!("{dir}/{unit}")).find(|path| Path::new(path).is_file())
}

/// The process of the unit at `path`.
pub fn unit_etcd(path: &str) -> Option<Pid> {
    let (unit, pids) = (Unit::at(path.to_owned()), etcds(false));
    pids.iter().copied().find(|pid| unit.runs(*pid, pids.len() == 1))
}

/// The path of the unit that holds the cluster's state, if any etcd runs on the host.
pub fn main_unit() -> Option<Result<String, String>> {
    let pids = etcds(false);
    if pids.is_empty() {
        return None;
    }
    let filed = UNIT_FOLDERS.iter().flat_map(|dir| disk::names_in(Path::new(dir)).unwrap_or_default());
    let likely = filed.filter(|name| name.starts_with("etcd") && is_unit(name));
    let names: BTreeSet<_> = pids.iter().filter_map(|pid| pid.unit()).chain(likely).collect();
    let units: Vec<_> = names.iter().filter_map(|name| Unit::enabled(name)).collect();
    let unit_of = |pid: Pid| {
        let own = units.iter().find(|unit| pid.unit().as_ref() == Some(&unit.name));
        let is_only_one = pids.len() == 1 && units.len() == 1;
        own.or_else(|| units.iter().find(|unit| unit.runs(pid, is_only_one)))
    };
    // A member that is down just now must not leave the choice to the others.
    let is_idle = |unit: &&Unit| pids.iter().filter_map(|pid| unit_of(*pid)).all(|running| running.name != unit.name);
    let idle: Vec<_> =
        units.iter().filter(is_idle).filter_map(|unit| Some((&unit.name, unit.base.as_ref()?))).collect();
    let candidates = pids.iter().copied().map(candidate);
    let candidates: Vec<_> =
        candidates.chain(idle.iter().map(|(name, base)| Candidate::of_base((*name).clone(), base))).collect();

    Some(choose(&candidates, ApiServer::storage().as_ref()).and_then(|index| {
        let Some(pid) = pids.get(index) else {
            let (name, _) = idle[index - pids.len()];
            return Err(format!("the API server dials the etcd of {name}, which does not run; `systemctl start` it"));
        };
        let why = "etcd runs on the host, but from no enabled systemd unit, so a crash could not be told from a handoff; \
                   `systemctl enable` its unit";
        unit_of(*pid).map(|unit| unit.path.clone()).ok_or_else(|| why.to_owned())
    }))
}
