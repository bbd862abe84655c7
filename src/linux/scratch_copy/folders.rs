//! The files through which a copy's owner and its containers talk, and the rule for when a copy is over.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::programs::Part;
use crate::node::disk::{self, read_json};

/// In memory, so a reboot ends every copy.
pub const RUN_ROOT: &str = "/run/etcd-warden/scratch";
pub const DATA_ROOT: &str = "/var/lib/etcd-warden/scratch";
const MANIFEST_START: &str = "etcd-warden-scratch-";
const ORDER: &str = "order.json";
const END: &str = "end.json";
const PORT: &str = "port";

/// The snapshot is at fault, or the keys for it, and not the node.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unfit(pub String);

#[derive(Serialize, Deserialize)]
pub struct Order {
    /// In Unix seconds.
    pub until: i64,
    /// The bytes that must stay free on the disk.
    pub reserve: u64,
    /// For each part, the first whose program is in the image.
    pub commands: BTreeMap<Part, Vec<Vec<String>>>,
}

#[derive(Serialize, Deserialize)]
struct End {
    message: String,
    is_unfit: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Mark {
    Began(Part),
    /// The snapshot is whole.
    Filled,
    Restored,
    /// etcd is ready for the API server.
    Serving,
    /// The copy outlives its owner.
    Kept,
}

impl Mark {
    fn file(self) -> String {
        match self {
            Self::Began(part) => format!("{part:?}-began").to_lowercase(),
            mark => format!("{mark:?}").to_lowercase(),
        }
    }
}

pub struct Folders {
    pub id: String,
    pub run: PathBuf,
    pub data: PathBuf,
}

impl Folders {
    pub fn of(id: &str) -> Self {
        Self { id: id.into(), run: Path::new(RUN_ROOT).join(id), data: Path::new(DATA_ROOT).join(id) }
    }

    pub fn manifest(&self, manifest_dir: &Path) -> PathBuf {
        manifest_dir.join(format!("{MANIFEST_START}{}.yaml", self.id))
    }

    /// Returns the owner's lock, which is held before a sweep can see the folder.
    pub fn create(&self, order: &Order) -> Result<File> {
        let draft = disk::draft_of(&self.run);
        disk::make_private_dir(&draft)?;
        disk::write_private(&draft.join(ORDER), &serde_json::to_string(order)?)?;
        let lock = File::open(draft.join(ORDER))?;
        lock.lock()?;
        disk::rename(&draft, &self.run).map(|()| lock)
    }

    pub fn order(&self) -> Option<Order> {
        read_json(&self.run.join(ORDER))
    }

    pub fn mark(&self, mark: Mark) -> Result<()> {
        disk::write_private(&self.run.join(mark.file()), "")
    }

    pub fn has(&self, mark: Mark) -> bool {
        self.run.join(mark.file()).exists()
    }

    /// On the node's loopback, for the API server.
    pub fn port(&self) -> Option<u16> {
        read_json(&self.run.join(PORT))
    }

    pub fn set_port(&self, port: u16) -> Result<()> {
        disk::write_private(&self.run.join(PORT), &port.to_string())
    }

    /// The first cause stands.
    pub fn end(&self, error: &anyhow::Error) {
        let end = End { message: format!("{error:#}"), is_unfit: error.is::<Unfit>() };
        if !self.run.join(END).exists() {
            let _ = disk::write_private(&self.run.join(END), &serde_json::to_string(&end).unwrap_or_default());
        }
    }

    fn has_owner(&self) -> bool {
        File::open(self.run.join(ORDER)).is_ok_and(|order| order.try_lock_shared().is_err())
    }

    /// Fails once the copy's programs must stop.
    pub fn check(&self) -> Result<()> {
        match (read_json(&self.run.join(END)), self.order()) {
            (Some(End { message, is_unfit: true }), _) => bail!(Unfit(message)),
            (Some(End { message, .. }), _) => Err(anyhow!(message)),
            (None, Some(order)) if Timestamp::now().as_second() >= order.until => {
                bail!("the scratch copy has reached its time limit")
            }
            // In this order, since the owner marks before it lets go.
            (None, Some(_)) if self.has_owner() || self.has(Mark::Kept) => Ok(()),
            (None, _) => bail!("the scratch copy has been closed"),
        }
    }

    /// An owner is left to read why its copy has ended.
    pub fn is_over(&self) -> bool {
        self.check().is_err() && !self.has_owner()
    }

    pub fn remove_data(&self) {
        let _ = fs::remove_dir_all(&self.data);
    }

    /// The manifest goes last, since its pod would finish this after a crash.
    pub fn remove(&self, manifest_dir: &Path) {
        let _ = fs::remove_dir_all(&self.run);
        self.remove_data();
        let _ = disk::remove(&self.manifest(manifest_dir));
    }
}

fn all(manifest_dir: &Path) -> impl Iterator<Item = Folders> {
    let names = |folder: &Path| disk::names_in(folder).unwrap_or_default();
    let in_manifest = |name: String| Some(name.strip_prefix(MANIFEST_START)?.strip_suffix(".yaml")?.to_owned());
    let ids = [RUN_ROOT, DATA_ROOT].into_iter().flat_map(|root| names(root.as_ref()));
    let ids: BTreeSet<_> = ids.chain(names(manifest_dir).into_iter().filter_map(in_manifest)).collect();
    ids.into_iter().filter(|id| u64::from_str_radix(id, 16).is_ok()).map(|id| Folders::of(&id))
}

/// Removes the copies that are over, whose own pod has not.
pub fn sweep(manifest_dir: &Path) {
    all(manifest_dir).filter(Folders::is_over).for_each(|copy| copy.remove(manifest_dir));
}

/// Removes the copies that no command is at work on, and says how many.
pub fn close_all(manifest_dir: &Path) -> usize {
    all(manifest_dir).filter(|copy| !copy.has_owner()).map(|copy| copy.remove(manifest_dir)).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn copy(root: &Path, seconds: i64) -> (Folders, File) {
        let folders = Folders { id: "1".into(), run: root.join(format!("run{seconds}")), data: root.join("data") };
        let order = Order { until: Timestamp::now().as_second() + seconds, reserve: 0, commands: BTreeMap::new() };
        let lock = folders.create(&order).unwrap();
        (folders, lock)
    }

    #[test]
    fn a_copy_is_over_without_its_owner_unless_kept_and_then_at_its_limit_a_failure_or_a_reboot() {
        let root = tempfile::tempdir().unwrap();
        let (folders, lock) = copy(root.path(), 3_600);
        assert!(folders.check().is_ok());
        lock.unlock().unwrap();
        assert!(folders.is_over());
        folders.mark(Mark::Kept).unwrap();
        assert!(!folders.is_over());
        folders.end(&Unfit("first".into()).into());
        folders.end(&anyhow!("second"));
        assert!(folders.is_over() && folders.check().unwrap_err().is::<Unfit>());
        fs::remove_dir_all(&folders.run).unwrap();
        assert!(folders.is_over());

        let (late, lock) = copy(root.path(), 0);
        late.mark(Mark::Kept).unwrap();
        assert!(late.check().is_err() && !late.is_over());
        lock.unlock().unwrap();
        assert!(late.is_over());
    }
}
