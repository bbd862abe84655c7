//! A file on a store that has its name only once it is whole.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use object_store::{ObjectStoreExt, WriteMultipart};

use super::s3::refusal;
use super::store::BackupStore;
use super::wait;
use crate::node::disk;

/// S3 takes 10,000 parts, which at this size is ten times etcd's largest advised database.
const PART: usize = 8 << 20;
const PARTS_IN_FLIGHT: usize = 2;
/// The storage may be why the upload failed, and the cause must be told before the job is called off.
const ABORT_WITHIN: Duration = Duration::from_secs(10);
/// The disk is written to, and its room checked, in strides: a flood of dirty pages would hold up etcd's own syncs.
pub const STRIDE: u64 = 16 << 20;

pub enum Sink {
    Draft(Draft),
    Upload(Option<WriteMultipart>),
}

pub struct Draft {
    file: File,
    draft: PathBuf,
    path: PathBuf,
    /// What must stay free on the disk.
    reserve: u64,
    unchecked: u64,
}

impl Draft {
    /// Fails at once if `size` bytes would leave less than `reserve`.
    pub fn create(path: &Path, size: u64, reserve: u64) -> Result<Self> {
        let folder = path.parent().unwrap_or(path);
        disk::make_private_dir(folder)?;
        check_room(folder, size.saturating_add(reserve))?;
        let draft = disk::draft_of(path);
        disk::remove(&draft)?;
        let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft);
        let file = file.with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { file, draft, path: path.to_owned(), reserve, unchecked: 0 })
    }

    /// For bytes whose size was given at the start.
    pub fn writer(&self) -> io::Result<File> {
        self.file.try_clone()
    }

    pub fn finish(&self) -> Result<()> {
        self.file.sync_all()?;
        disk::rename(&self.draft, &self.path)
    }
}

pub fn check_room(place: &Path, needed: u64) -> io::Result<()> {
    let free = disk::free_bytes(place)?;
    if free >= needed {
        return Ok(());
    }
    let (place, free, needed) = (place.display(), free >> 20, needed >> 20);
    Err(io::Error::other(format!(
        "{place} has {free} MiB free, and {needed} are needed to leave room for etcd and the kubelet; make room"
    )))
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.unchecked >= STRIDE {
            self.unchecked = 0;
            let _ = rustix::fs::fadvise(&self.file, 0, None, rustix::fs::Advice::DontNeed);
            check_room(self.path.parent().unwrap_or(&self.path), self.reserve)?;
        }
        self.file.write(bytes).inspect(|length| self.unchecked += *length as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.draft);
    }
}

impl Sink {
    pub fn create(store: &BackupStore, name: &str, size: u64, reserve: u64) -> Result<Self> {
        Ok(match store {
            BackupStore::Folder(folder) => Self::Draft(Draft::create(&folder.join(name), size, reserve)?),
            BackupStore::Bucket { patient, prefix, .. } => {
                let upload = wait(patient.put_multipart(&BackupStore::key(prefix, name)?)).map_err(refusal)?;
                Self::Upload(Some(WriteMultipart::new_with_chunk_size(upload, PART)))
            }
        })
    }

    pub fn finish(&mut self) -> Result<()> {
        match self {
            Self::Draft(draft) => draft.finish(),
            Self::Upload(upload) => {
                upload.take().map_or(Ok(()), |upload| wait(upload.finish()).map(drop).map_err(refusal))
            }
        }
    }

    /// The storage would keep the parts, unseen and charged for.
    pub fn abandon(&mut self) {
        if let Self::Upload(upload) = self {
            let _ =
                upload.take().map(|upload| wait(async { tokio::time::timeout(ABORT_WITHIN, upload.abort()).await }));
        }
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Draft(draft) => draft.write(bytes),
            Self::Upload(upload) => {
                let upload = upload.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
                wait(upload.wait_for_capacity(PARTS_IN_FLIGHT)).map_err(|error| io::Error::other(refusal(error)))?;
                upload.write(bytes);
                Ok(bytes.len())
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_draft_stops_and_goes_when_the_disk_fills_up_under_it() {
        let folder = tempfile::tempdir().unwrap();
        let mut draft = Draft::create(&folder.path().join("etcd-1.db"), 0, 0).unwrap();
        draft.reserve = u64::MAX;
        draft.write_all(&vec![0; STRIDE as usize]).unwrap();
        assert!(draft.write(b"x").unwrap_err().to_string().contains("make room"));
        drop(draft);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    }
}
