//! Writes that a crash cannot tear.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use crate::legacy::Files;
use crate::settings::yaml;

pub fn make_private_dir(path: &Path) -> Result<()> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
    made.with_context(|| format!("cannot create {}", path.display()))
}

/// It starts with a dot, which the kubelet passes over.
pub fn draft_of(path: &Path) -> PathBuf {
    path.with_file_name(format!(".{}.draft", path.file_name().unwrap_or_default().display()))
}

pub fn free_bytes(place: &Path) -> io::Result<u64> {
    let disk = rustix::fs::statvfs(place)?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// Replaces a file in one move.
pub fn write(path: &Path, content: impl Read, mode: u32) -> Result<()> {
    replace(path, content, mode, |_| Ok(()))
}

/// Replaces a file in one move, and keeps its owner and mode.
pub fn rewrite(path: &Path, text: &str) -> Result<()> {
    let old = fs::metadata(path)?;
    replace(path, text.as_bytes(), 0o600, |file| {
        file.set_permissions(old.permissions())?;
        std::os::unix::fs::fchown(file, Some(old.uid()), Some(old.gid()))
    })
}

fn replace(path: &Path, mut content: impl Read, mode: u32, dress: impl Fn(&File) -> io::Result<()>) -> Result<()> {
    let draft = draft_of(path);
    let written =
        OpenOptions::new().write(true).create(true).truncate(true).mode(mode).open(&draft).and_then(|mut file| {
            io::copy(&mut content, &mut file)?;
            dress(&file)?;
            file.sync_all()
        });
    if written.is_err() {
        let _ = fs::remove_file(&draft);
    }
    written.with_context(|| format!("cannot write {}", path.display()))?;
    rename(&draft, path)
}

pub fn write_private(path: &Path, text: &str) -> Result<()> {
    write(path, text.as_bytes(), 0o600)
}

pub fn rename(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to).and_then(|()| sync_parent(to)).with_context(|| format!("cannot write {}", to.display()))
}

/// Removes a file if it is there.
pub fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result.and_then(|()| sync_parent(path)).with_context(|| format!("cannot remove {}", path.display())),
    }
}

pub fn sync_parent(path: &Path) -> io::Result<()> {
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
    File::open(parent.unwrap_or(Path::new(".")))?.sync_all()
}

/// Reads text, but stops just past the size limit, where the parser then refuses it.
pub fn read_limited(source: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    source.take(yaml::MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > yaml::MAX_BYTES {
        return Err(io::Error::other("the file is larger than 1 MiB; is it the right file?"));
    }
    String::from_utf8(bytes).map_err(|_| io::Error::other("the file is not UTF-8 text; save it as UTF-8"))
}

/// The names in a folder, sorted.
pub fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder)? {
        names.push(entry?.file_name().to_string_lossy().into_owned());
    }
    names.sort();
    Ok(names)
}

pub fn file_digest(path: &Path) -> io::Result<String> {
    let mut hasher = Sha256::new();
    io::copy(&mut File::open(path)?, &mut hasher)?;
    Ok(format!("{:x}", hasher.finalize()))
}

/// A node's files below a folder: `/` on the node itself.
pub struct Tree<'a>(pub &'a Path);

impl Files for Tree<'_> {
    fn read(&self, path: &str) -> Result<String, String> {
        File::open(self.0.join(path.trim_start_matches('/'))).and_then(read_limited).map_err(|error| error.to_string())
    }

    fn list(&self, folder: &str) -> Vec<String> {
        names_in(&self.0.join(folder.trim_start_matches('/'))).unwrap_or_default()
    }
}
