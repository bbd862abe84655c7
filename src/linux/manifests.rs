//! The kubelet's manifest folder.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};

use crate::ids::digest;
use crate::legacy;
use crate::node::disk;
use crate::render::MANIFEST_FILE;
use crate::settings::config::is_unit;
use crate::settings::yaml;
use crate::wire::journal::{Manifest, ManifestFile, Member, Step};

const STAGED: &str = ".etcd-warden-staged-";

pub struct Manifests {
    folder: PathBuf,
    state: PathBuf,
    /// Each file's text when it was last parsed, and what it turned out to be.
    parsed: BTreeMap<String, (String, Option<ManifestFile>)>,
}

impl Manifests {
    pub fn new(folder: &Path, state: &Path) -> Self {
        Self { folder: folder.to_owned(), state: state.to_owned(), parsed: BTreeMap::new() }
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.folder.join(file)
    }

    /// The files that are the member's manifest, by their content or their name. A folder that cannot be read is
    /// an error and not an empty one, or a fault of the disk would pass for a missing manifest.
    pub fn read(&mut self, good_file: Option<&str>) -> Result<Vec<ManifestFile>> {
        let names = disk::names_in(&self.folder).with_context(|| format!("cannot read {}", self.folder.display()))?;
        let mut earlier = std::mem::take(&mut self.parsed);
        for file in names.into_iter().filter(|name| !name.starts_with('.')) {
            let is_named = file == MANIFEST_FILE || Some(file.as_str()) == good_file;
            let path = self.path(&file);
            let text = match File::open(&path).and_then(disk::read_limited) {
                Ok(text) => text,
                Err(error) if is_named && path.exists() => {
                    return Err(error).with_context(|| format!("cannot read {}", path.display()));
                }
                Err(_) => continue,
            };
            let entry = earlier.remove(&file).filter(|(same, _)| *same == text).unwrap_or_else(|| {
                let manifest = || ManifestFile { file: file.clone(), image: member_image(&text), text: text.clone() };
                (text.clone(), (is_named || legacy::is_etcd_pod(&text)).then(manifest))
            });
            self.parsed.insert(file, entry);
        }
        Ok(self.parsed.values().filter_map(|(_, manifest)| manifest.clone()).collect())
    }

    /// When a file was last put in place. A rename counts.
    pub fn written_at(&self, file: &str) -> Option<SystemTime> {
        let metadata = fs::metadata(self.path(file)).ok()?;
        Some(
            SystemTime::UNIX_EPOCH
                + Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec().try_into().ok()?),
        )
    }

    /// Writes ahead all that a step may need, so that finishing or undoing it takes only renames, which work on a
    /// full disk. Whatever is about to be replaced and is not our own last good manifest is copied first.
    pub fn prepare(&self, member: &Member, step: &Step, found: Option<&ManifestFile>) -> Result<()> {
        if found.is_some_and(|found| is_unit(&found.file)) {
            return Ok(());
        }
        if let Some(found) = found.filter(|found| !step.goal().is_some_and(|goal| goal.is(Some(found)))) {
            self.preserve(member, found)?;
        }
        let goal = step.goal().filter(|goal| !goal.is(found));
        goal.into_iter().chain([&step.fallback]).try_for_each(|manifest| self.stage(manifest).map(drop))
    }

    pub fn preserve(&self, member: &Member, found: &ManifestFile) -> Result<()> {
        if member.original.is(Some(found)) {
            self.keep(&self.state.join("original").join(&found.file), found)
        } else if member.good.is(Some(found)) {
            Ok(())
        } else {
            self.keep(&self.aside(&found.file, &found.text), found)
        }
    }

    /// The manifest of the API server, if the kubelet is meant to run one.
    pub fn api_server(&self) -> Option<&str> {
        self.parsed.iter().find(|(file, _)| file.contains("apiserver")).map(|(_, (text, _))| text.as_str())
    }

    fn aside(&self, file: &str, text: &str) -> PathBuf {
        self.state.join("aside").join(format!("{}-{file}", digest(text)))
    }

    fn keep(&self, copy: &Path, found: &ManifestFile) -> Result<()> {
        disk::make_private_dir(&self.state.join("original"))?;
        disk::make_private_dir(&self.state.join("aside"))?;
        match fs::read_to_string(copy) {
            Ok(kept) if kept == found.text => return Ok(()),
            Ok(kept) => disk::rename(copy, &self.aside(&found.file, &kept))?,
            Err(_) => {}
        }
        disk::write_private(copy, &found.text)
    }

    fn stage(&self, manifest: &Manifest) -> Result<PathBuf> {
        let staged = self.path(&format!("{STAGED}{}", digest(&manifest.text)));
        if !fs::read_to_string(&staged).is_ok_and(|text| text == manifest.text) {
            disk::write_private(&staged, &manifest.text)?;
        }
        Ok(staged)
    }

    pub fn install(&self, manifest: &Manifest) -> Result<()> {
        disk::rename(&self.stage(manifest)?, &self.own_path(&manifest.file)?)
    }

    pub fn retire(&self, file: &str) -> Result<()> {
        disk::remove(&self.own_path(file)?)
    }

    /// A unit is listed under its absolute path, and is never ours to change.
    fn own_path(&self, file: &str) -> Result<PathBuf> {
        ensure!(!file.contains('/'), "{file} is outside the manifest folder");
        Ok(self.path(file))
    }

    pub fn clear_staged(&self) {
        for name in disk::names_in(&self.folder).unwrap_or_default().iter().filter(|name| name.starts_with(STAGED)) {
            let _ = fs::remove_file(self.path(name));
        }
    }
}

/// A legacy pod may have a sidecar in front.
fn member_image(text: &str) -> Option<String> {
    let pod: serde_json::Value = yaml::parse(text).ok()?;
    let containers = pod.pointer("/spec/containers")?.as_array()?;
    let member =
        containers.iter().find(|container| container["name"] == "etcd" || container["name"] == pod["metadata"]["name"]);
    member.or(containers.first())?["image"].as_str().map(str::to_owned)
}
