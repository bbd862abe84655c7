//! Puts the keeper on the node, once a trial pod has shown that it starts there.
//!
//! The keeper is this binary, copied beside its manifest and run in an image that the control plane uses. The agent's own
//! may have come with a pull secret, and the kubelet then keeps it from static pods.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Options;
use crate::code::{Code, Notice};
use crate::ids::digest;
use crate::node::data::ROOM_TO_START;
use crate::node::{RUN_DIR, disk, remove_keeper_binaries};
use crate::render::MANIFEST_FILE;
use crate::render::own_pods::{self, KEEPER_BINARY, KEEPER_FILE, KeeperPod, TRIAL_FILE};
use crate::settings::version::check_reference;
use crate::settings::yaml;

/// An image that is on the node starts well within this.
const STARTS_WITHIN: Duration = Duration::from_secs(30);
/// A keeper that stays away for this long may have lost its image.
const MISSED_FOR: Duration = Duration::from_secs(60);
const TRY_AGAIN_AFTER: Duration = Duration::from_secs(600);
const LENDERS: [&str; 2] = [MANIFEST_FILE, "kube-apiserver.yaml"];
const PROOF: &str = "started-";

pub struct Installer<'a> {
    options: &'a Options,
    own_image: String,
    /// A digest of the binary and of the keeper's settings: a new build under an old tag replaces the keeper too.
    pub build: String,
    trial: Option<Trial>,
    /// Put off for as long as the installed keeper is heard.
    next_trial: Instant,
}

struct Trial {
    began: Instant,
    /// Tells its proofs from those of an earlier one.
    id: String,
    images: Vec<String>,
    passed: Option<String>,
}

/// The file that the pod of this trial leaves.
pub fn proof(trial: &str) -> PathBuf {
    Path::new(RUN_DIR).join(format!("{PROOF}{trial}"))
}

/// The images to try, in order.
fn images(manifests: impl Iterator<Item = String>, own: &str) -> Vec<String> {
    let image = |text: String| {
        let pod: serde_json::Value = yaml::parse(&text).ok()?;
        Some(pod["spec"]["containers"][0]["image"].as_str()?.to_owned()).filter(|it| check_reference(it).is_ok())
    };
    manifests.filter_map(image).chain([own.to_owned()]).collect()
}

/// Which of `count` images is being tried. After the first round each stays long, since every change is a new pod.
fn turn(elapsed: Duration, count: usize) -> usize {
    let slots = |time: Duration, slot: Duration| (time.as_secs() / slot.as_secs()) as usize;
    match elapsed.checked_sub(STARTS_WITHIN * count as u32) {
        None => slots(elapsed, STARTS_WITHIN),
        Some(later) => slots(later, TRY_AGAIN_AFTER) % count,
    }
}

impl<'a> Installer<'a> {
    pub fn new(options: &'a Options, own_image: String) -> Result<Self> {
        let Options { manifest_dir, keeper_port, net_admin, logging, .. } = options;
        let binary = disk::file_digest(Path::new("/proc/self/exe"))?;
        let build = digest(&(binary, &own_image, manifest_dir, keeper_port, net_admin, logging));
        Ok(Self { options, own_image, build, trial: None, next_trial: Instant::now() + MISSED_FOR })
    }

    fn path(&self, file: &str) -> PathBuf {
        self.options.manifest_mount.join(file)
    }

    fn binary(&self) -> String {
        format!("{KEEPER_BINARY}{}", self.build)
    }

    fn manifest(&self, image: &str, trial: Option<&str>) -> Result<String> {
        let Options { node, manifest_dir, keeper_port, net_admin, logging, .. } = self.options;
        // The last resort needs no folder from which programs may be run.
        let binary = (image != self.own_image).then(|| format!("{manifest_dir}/{}", self.binary()));
        let (build, port, net_admin) = (&self.build, *keeper_port, *net_admin);
        Ok(own_pods::keeper(&KeeperPod { node, image, binary, trial, build, manifest_dir, port, net_admin, logging })?)
    }

    pub fn has_keeper(&self) -> bool {
        self.path(KEEPER_FILE).exists()
    }

    /// Whether the manifest is ours as we would write it, for whichever image.
    fn is_current(&self) -> bool {
        let found = fs::read_to_string(self.path(KEEPER_FILE)).unwrap_or_default();
        let image = images([found.clone()].into_iter(), &self.own_image).swap_remove(0);
        self.manifest(&image, None).is_ok_and(|ours| ours == found)
    }

    /// Makes the next move, and says whether none is left. A keeper is replaced only if it `may_go`.
    pub fn tend(&mut self, running_build: Option<&str>, may_go: bool) -> Result<bool> {
        let is_running = running_build == Some(&self.build);
        if is_running {
            self.next_trial = Instant::now() + MISSED_FOR;
        }
        let has_binary = self.copy_binary()?;
        if self.is_current() && Instant::now() < self.next_trial {
            self.end_trial()?;
            if is_running {
                remove_keeper_binaries(&self.options.manifest_mount, Some(&self.binary()))?;
            }
            return Ok(true);
        }
        let Some(image) = self.try_images(has_binary)?.filter(|_| may_go || !self.has_keeper()) else {
            return Ok(false);
        };
        let is_new = self.put(KEEPER_FILE, &self.manifest(&image, None)?)?;
        // A keeper that has its manifest already is away for some other reason.
        self.next_trial = Instant::now() + if is_new { MISSED_FOR } else { TRY_AGAIN_AFTER };
        self.end_trial().map(|()| true)
    }

    /// Says whether the binary is there. etcd may share the disk, so no copy is begun that would fill it.
    fn copy_binary(&self) -> Result<bool> {
        let (path, own) = (self.path(&self.binary()), File::open("/proc/self/exe")?);
        if !path.exists() && disk::free_bytes(&self.options.manifest_mount)? > own.metadata()?.len() + ROOM_TO_START {
            disk::write(&path, own, 0o700)?;
        }
        Ok(path.exists())
    }

    /// Says whether the manifest is new.
    fn put(&self, file: &str, manifest: &str) -> Result<bool> {
        let is_new = !fs::read_to_string(self.path(file)).is_ok_and(|found| found == manifest);
        if is_new {
            tracing::info!("writing {file}");
            disk::write_private(&self.path(file), manifest)?;
        }
        Ok(is_new)
    }

    /// The image in which the keeper has started. Each gets its time in turn, for as long as none has.
    fn try_images(&mut self, has_binary: bool) -> Result<Option<String>> {
        let lenders = LENDERS.iter().filter(|_| has_binary);
        let manifests = lenders.filter_map(|file| File::open(self.path(file)).and_then(disk::read_limited).ok());
        let images = images(manifests, &self.own_image);
        // Room that has been made since calls for a new trial.
        self.trial.take_if(|trial| trial.passed.is_none() && trial.images.len() < images.len());
        let id = digest(&std::time::SystemTime::now());
        let trial = self.trial.get_or_insert(Trial { began: Instant::now(), id, images, passed: None });
        let index = turn(trial.began.elapsed(), trial.images.len());
        let (image, id) = (trial.images[index].clone(), format!("{}-{index}", trial.id));
        if trial.passed.is_some() || proof(&id).exists() {
            return Ok(Some(trial.passed.get_or_insert(image).clone()));
        }
        self.put(TRIAL_FILE, &self.manifest(&image, Some(&id))?).map(|_| None)
    }

    fn end_trial(&mut self) -> Result<()> {
        self.trial = None;
        let proofs = disk::names_in(Path::new(RUN_DIR)).unwrap_or_default();
        proofs.iter().filter_map(|name| name.strip_prefix(PROOF)).try_for_each(|id| disk::remove(&proof(id)))?;
        disk::remove(&self.path(TRIAL_FILE))
    }

    /// For a node that is released. A keeper that has yet to leave may need its binary again.
    pub fn stand_down(&mut self) -> Result<()> {
        self.end_trial()?;
        if self.has_keeper() { Ok(()) } else { remove_keeper_binaries(&self.options.manifest_mount, None) }
    }

    /// Set once every image has had its time.
    pub fn failure(&self) -> Option<Notice> {
        let has_failed =
            |it: &&Trial| it.passed.is_none() && it.began.elapsed() >= STARTS_WITHIN * it.images.len() as u32;
        let images = self.trial.as_ref().filter(has_failed)?.images.join(", ");
        let kept = if self.has_keeper() { ", so the old one stays" } else { "" };
        let room = if self.path(&self.binary()).exists() {
            ""
        } else {
            "with more room in the manifest folder, etcd's would be tried; "
        };
        let message = format!(
            "the new keeper starts in none of {images}{kept}; {room}\
             `kubectl -n etcd-warden logs -l app.kubernetes.io/component=trial` says why, or else the kubelet's log"
        );
        Some(Notice::new(Code::KeeperDoesNotStart, message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_image_is_tried_soon_and_then_seldom() {
        let turns = [0, 29, 30, 60, 90, 689, 690, 1890].map(|second| turn(Duration::from_secs(second), 3));
        assert_eq!(turns, [0, 0, 1, 2, 0, 0, 1, 0]);
    }

    #[test]
    fn a_broken_manifest_lends_no_image_and_the_agents_own_comes_last() {
        let pod = |image: &str| format!("spec: {{containers: [{{image: '{image}'}}]}}");
        let manifests = [pod("r.io/etcd:3.6.5-0"), "spec: [".into(), pod("no image"), pod("r.io/api:v1")];
        assert_eq!(images(manifests.into_iter(), "own:1"), ["r.io/etcd:3.6.5-0", "r.io/api:v1", "own:1"]);
    }
}
