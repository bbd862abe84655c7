//! Finds and reads what starts a member that etcd-warden did not write.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::api_server::ApiServer;
use super::process::{Pid, Tracker};
use super::search;
use crate::etcd::own_client;
use crate::ids::NodeName;
use crate::legacy::choice::Candidate;
use crate::legacy::{self, Context};
use crate::node::disk::Tree;
use crate::node::legacy_owner::is_in_force;
use crate::render::UNIT_DIR;
use crate::settings::base::{Base, host_path};
use crate::settings::config::is_unit;
use crate::settings::resolve::resolve;
use crate::settings::spec::Spec;
use crate::settings::version::{MINORS, Version};
use crate::wire::journal::{ManifestFile, Reading};

/// The kubelet acts on a changed manifest within this. After it, a process that differs is the truth.
const REPLACED_WITHIN: Duration = Duration::from_secs(120);

/// A unit stands in for a manifest, under its absolute path, for as long as it is enabled.
pub fn unit_as_manifest(path: &str) -> Option<ManifestFile> {
    let name = Path::new(path).file_name()?.to_str()?;
    let is_enabled = is_in_force(Path::new(UNIT_DIR), name).unwrap_or(true);
    is_enabled.then(|| ManifestFile {
        file: path.to_owned(),
        text: fs::read_to_string(path).unwrap_or_default(),
        image: None,
    })
}

/// The unit of an etcd that runs on the host. The error says why there is none to wait for.
pub fn find_unit() -> Option<Result<ManifestFile, String>> {
    search::main_unit()?.map(|path| unit_as_manifest(&path)).transpose()
}

/// The file says where the data is, that finds the process, and the process then outranks the file.
pub async fn read(node: &NodeName, path: &Path, written: Option<SystemTime>) -> Result<Reading, String> {
    let read = |running| {
        let context = Context { node: Some(node.clone()), running };
        legacy::read(&Tree(Path::new("/")), &path.to_string_lossy(), &context).map_err(|refusal| refusal.to_string())
    };
    let is_service = is_unit(&path.to_string_lossy());
    let on_file = read(None);
    let data_dir =
        on_file.as_ref().ok().and_then(|member| host_path(&member.base.volumes, member.base.data_dir.as_ref()?));
    let pid = match data_dir {
        _ if is_service => search::unit_etcd(&path.to_string_lossy()),
        Some(data_dir) => Tracker::default().find(&data_dir, "").map(|process| Pid(process.id.pid)),
        None => search::pod_etcd().map_err(|why| match &on_file {
            Err(refusal) => format!("{refusal}. No process can stand in for the file: {why}"),
            Ok(_) => why,
        })?,
    };
    let age = written.and_then(|written| written.elapsed().ok());
    let is_fresh = age.is_some_and(|age| age < REPLACED_WITHIN);
    let is_being_replaced = |pid: &Pid| !is_service && on_file.is_ok() && is_fresh && pid.started_at() < written;
    let running = pid.filter(|pid| !is_being_replaced(pid)).and_then(Pid::running);
    let runs = running.is_some();
    let mut member = match running {
        Some(running) => read(Some(running))?,
        None => on_file?,
    };
    if let Some(storage) = ApiServer::storage() {
        storage.check(&Candidate::of_base(format!("the etcd of {}", path.display()), &member.base))?;
    }
    if is_service {
        let version = running_version(node, &member.base)
            .await
            .ok_or("the etcd on the host does not say its version; check that it serves")?;
        let image = format!("registry.k8s.io/etcd:{version}-0");
        member.notes.retain(|note| !note.contains("spec.image"));
        member.notes.push(format!(
            "a unit names no image, so {image} is assumed; set spec.image to use another of that version"
        ));
        member.base.image = Some(image);
        // Files that a host service uses have no label that a confined container may open.
        member.base.user.se_linux_type = Some("spc_t".into());
    }
    let config = resolve(&Spec::default(), node, Some(&member.base));
    let config = config.map_err(|invalid| format!("{}: {}", path.display(), invalid.message))?;
    let (path, age) = (path.to_string_lossy().into_owned(), age.map_or(u64::MAX, |age| age.as_millis() as u64));
    Ok(Reading { path, base: member.base, notes: member.notes, config, runs, age })
}

/// How to reach a member does not depend on its version, so any that takes its flags will do for asking.
async fn running_version(node: &NodeName, base: &Base) -> Option<Version> {
    let with_minor = |minor| Base { image: Some(format!("etcd:{}", Version::v3(minor, 0))), ..base.clone() };
    let config = MINORS.clone().find_map(|minor| resolve(&Spec::default(), node, Some(&with_minor(minor))).ok())?;
    own_client(&config)?.version().await.ok()?.parse().ok()
}
