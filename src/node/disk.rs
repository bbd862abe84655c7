//! Writes that a crash cannot tear.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use encoding_rs_io::DecodeReaderBytesBuilder;
use rustix::fs::{Dir, Mode, OFlags, ResolveFlags};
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

/// The device that holds a path, or would once it is made.
pub fn device_of(path: &Path) -> Option<u64> {
    path.ancestors().find_map(|path| path.metadata().ok()).map(|found| found.dev())
}

/// Replaces a file in one move.
pub fn write(path: &Path, content: impl Read, mode: u32) -> Result<()> {
    replace(path, content, mode, |_| Ok(()))
}

/// Replaces a file in one move, and keeps its owner and mode.
pub fn rewrite(path: &Path, text: &str) -> Result<()> {
    write_like(path, text, path)
}

/// Writes a file with the owner and mode of another.
pub fn write_like(path: &Path, text: &str, model: &Path) -> Result<()> {
    let old = fs::metadata(model)?;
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

/// The same for a file that a user saved: kubectl takes the UTF-16 that PowerShell writes.
pub fn read_typed(source: impl Read) -> io::Result<String> {
    read_limited(DecodeReaderBytesBuilder::new().utf8_passthru(true).build(source))
}

/// What another of our processes has left. `None` until that is there and whole.
pub fn read_json<T: serde::de::DeserializeOwned>(file: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(file).ok()?).ok()
}

/// Where a program is, by `PATH`.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    std::env::split_paths(&path).map(|folder| folder.join(name)).find(|program| program.is_file())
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

pub fn are_alike(one: &Path, other: &Path) -> io::Result<bool> {
    let (mut one, mut other) = (BufReader::new(File::open(one)?), BufReader::new(File::open(other)?));
    loop {
        let (left, right) = (one.fill_buf()?, other.fill_buf()?);
        let count = left.len().min(right.len());
        if count == 0 || left[..count] != right[..count] {
            return Ok(left.is_empty() && right.is_empty());
        }
        one.consume(count);
        other.consume(count);
    }
}

pub fn file_digest(path: &Path) -> io::Result<String> {
    let mut hasher = Sha256::new();
    io::copy(&mut File::open(path)?, &mut hasher)?;
    Ok(format!("{:x}", hasher.finalize()))
}

/// A node's files below a folder: `/` on the node itself.
pub struct Tree<'a>(pub &'a Path);

impl Tree<'_> {
    /// In a copy, links and `..` lead where they would on the node, and never out of it.
    fn open(&self, path: &str, flags: OFlags) -> io::Result<File> {
        let flags = flags | OFlags::CLOEXEC;
        let opened = if self.0 == Path::new("/") {
            rustix::fs::open(self.0.join(path), flags, Mode::empty())
        } else {
            rustix::fs::openat2(File::open(self.0)?, path, flags, Mode::empty(), ResolveFlags::IN_ROOT)
        };
        Ok(opened?.into())
    }

    /// systemd masks a file with a link to /dev/null, which a copy does not have.
    fn is_masked(&self, path: &str) -> bool {
        let link = self.open(path, OFlags::PATH | OFlags::NOFOLLOW);
        link.is_ok_and(|link| rustix::fs::readlinkat(link, "", []).is_ok_and(|to| to.as_bytes() == b"/dev/null"))
    }
}

impl Files for Tree<'_> {
    fn read(&self, path: &str) -> Result<String, String> {
        match self.open(path, OFlags::RDONLY).and_then(read_typed) {
            Err(_) if self.is_masked(path) => Ok(String::new()),
            read => read.map_err(|error| error.to_string()),
        }
    }

    fn list(&self, folder: &str) -> Vec<String> {
        let entries = self.open(folder, OFlags::DIRECTORY).ok().and_then(|folder| Dir::new(folder).ok());
        let names =
            entries.into_iter().flatten().flatten().map(|entry| entry.file_name().to_string_lossy().into_owned());
        let mut names: Vec<_> = names.filter(|name| name != "." && name != "..").collect();
        names.sort();
        names
    }
}
