//! A member's data on its node. New data is made and old data is kept inside the data directory, which is often a
//! disk of its own, so that each move is a rename.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, lchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use k8s_openapi::jiff::Timestamp;

use super::disk;
use crate::settings::config::MemberConfig;
use crate::step::preflight::V2Data;
use crate::step::reason::NEW_DATA_GONE;

/// etcd allocates a 64 MB log file as it starts, and would not come back without room for it.
pub const ROOM_TO_START: u64 = 128 << 20;
/// Holds only copies, and goes when a restore ends.
pub const WORK_DIR: &str = "etcd-warden-work";
pub const ASIDE_START: &str = "etcd-warden-aside-";
pub const DATABASE: &str = "member/snap/db";

pub struct Data {
    pub dir: PathBuf,
    /// Where the log is, if not in `member/wal`.
    wal_dir: Option<PathBuf>,
    /// Whom etcd runs as, if the settings say.
    user: (Option<u32>, Option<u32>),
}

fn has_log(dir: &Path) -> bool {
    disk::names_in(dir).unwrap_or_default().iter().any(|name| name.ends_with(".wal"))
}

impl Data {
    pub fn of(config: &MemberConfig) -> Self {
        let dir = PathBuf::from(config.host_path_of("data-dir").unwrap_or_default());
        let wal_dir = config.host_path_of("wal-dir").map(PathBuf::from).filter(|wal| *wal != dir.join("member/wal"));
        Self { dir, wal_dir, user: (config.user.uid, config.user.gid) }
    }

    fn log_dir(&self) -> PathBuf {
        self.wal_dir.clone().unwrap_or_else(|| self.dir.join("member/wal"))
    }

    pub fn has_log(&self) -> bool {
        has_log(&self.log_dir())
    }

    pub fn v2_data(&self) -> Result<V2Data> {
        super::v2_data::find(&self.dir.join("member/snap"), &self.log_dir())
    }

    pub fn db_size(&self) -> u64 {
        fs::metadata(self.dir.join(DATABASE)).map_or(0, |file| file.len())
    }

    /// Leaves the database in the kernel's cache.
    pub fn read_through(&self) -> std::io::Result<u64> {
        let mut file = std::io::BufReader::with_capacity(1 << 20, fs::File::open(self.dir.join(DATABASE))?);
        std::io::copy(&mut file, &mut std::io::sink())
    }

    /// How much may be written beside the database without leaving etcd short.
    pub fn room(&self) -> Option<u64> {
        Some(self.dir.ancestors().find_map(|dir| disk::free_bytes(dir).ok())?.saturating_sub(ROOM_TO_START))
    }

    pub fn fault(&self) -> Option<String> {
        [&self.dir].into_iter().chain(&self.wal_dir).find_map(|dir| {
            if rustix::fs::statvfs(dir).ok()?.f_flag.contains(rustix::fs::StatVfsMountFlags::RDONLY) {
                return Some(format!("{} is read-only", dir.display()));
            }
            (disk::free_bytes(dir).ok()? < ROOM_TO_START)
                .then(|| format!("{} has less than 128 MiB free", dir.display()))
        })
    }

    pub fn work(&self, name: &str) -> PathBuf {
        self.dir.join(WORK_DIR).join(name)
    }

    /// The verified snapshot for the restore with this token, below `dir`.
    pub fn snapshot_file(token: &str) -> String {
        format!("{WORK_DIR}/{token}.db")
    }

    pub fn clear_work(&self) {
        let _ = fs::remove_dir_all(self.work(""));
    }

    pub fn is_built(&self, token: &str) -> bool {
        self.work(token).exists()
    }

    /// Takes what the tools made as whole, once it is on the disk and belongs to whoever etcd runs as.
    pub fn accept(&self, made: &Path, token: &str) -> Result<()> {
        ensure!(made.join(DATABASE).exists() && has_log(&made.join("member/wal")), "the tools made no data");
        let dir = fs::metadata(&self.dir)?;
        hand_over(made, self.user.0.unwrap_or(dir.uid()), self.user.1.unwrap_or(dir.gid()))?;
        disk::rename(made, &self.work(token))
    }

    pub fn is_swapped(&self, token: Option<&str>) -> bool {
        match token {
            Some(token) => {
                self.is_built(token) && !self.work(token).join("member").exists() && self.stray_log().is_none()
            }
            None => self.is_users() && !self.dir.join("member").exists() && !self.has_log(),
        }
    }

    fn is_users(&self) -> bool {
        fs::metadata(&self.dir).is_ok_and(|dir| self.user.0.is_none_or(|uid| uid == dir.uid()))
    }

    /// The tools put the log where etcd has it by default.
    fn stray_log(&self) -> Option<(PathBuf, &Path)> {
        Some((self.dir.join("member/wal"), self.wal_dir.as_deref()?)).filter(|(stray, _)| stray.exists())
    }

    /// Sets the old data aside, and puts that of `token` in its place. After a crash it carries on.
    pub fn swap(&self, token: Option<&str>) -> Result<()> {
        ensure!(token.is_none_or(|token| self.is_built(token)), NEW_DATA_GONE);
        let new = token.map(|token| self.work(token).join("member"));
        if new.as_ref().is_none_or(|new| new.exists()) {
            self.set_aside()?;
        }
        if let Some(new) = new.filter(|new| new.exists()) {
            disk::rename(&new, &self.dir.join("member"))?;
        }
        if let Some((stray, wal_dir)) = self.stray_log() {
            move_files(&stray, wal_dir)?;
            let owner = fs::metadata(&stray)?;
            hand_over(wal_dir, owner.uid(), owner.gid())?;
            fs::remove_dir(stray)?;
        }
        Ok(())
    }

    /// etcd empties `wal-dir` when it starts afresh, so an old log cannot be kept in there.
    fn set_aside(&self) -> Result<()> {
        // A directory that was destroyed has come back as root's.
        for dir in [&self.dir].into_iter().chain(&self.wal_dir) {
            disk::make_private_dir(dir)?;
            std::os::unix::fs::chown(dir, self.user.0, self.user.1)
                .with_context(|| format!("cannot hand {} to etcd's user", dir.display()))?;
        }
        let aside = self.dir.join(format!("{ASIDE_START}{}", Timestamp::now().strftime("%Y%m%dT%H%M%S%.6fZ")));
        let (member, log) = (self.dir.join("member"), self.wal_dir.as_deref().filter(|dir| has_log(dir)));
        if let Some(log) = log {
            move_files(log, &aside.join("wal"))?;
        }
        if member.exists() {
            disk::make_private_dir(&aside)?;
            disk::rename(&member, &aside.join("member"))?;
            disk::sync_parent(&member)?;
            tracing::info!("the old data is set aside in {}", aside.display());
        }
        Ok(())
    }
}

/// The two folders may be on different disks.
fn move_files(from: &Path, to: &Path) -> Result<()> {
    disk::make_private_dir(to)?;
    for name in disk::names_in(from)?.iter().filter(|name| from.join(name).is_file()) {
        let (old, new) = (from.join(name), to.join(name));
        if disk::rename(&old, &new).is_err() {
            disk::write(&new, File::open(&old)?, 0o600)?;
            disk::remove(&old)?;
        }
    }
    Ok(())
}

fn hand_over(path: &Path, uid: u32, gid: u32) -> Result<()> {
    for name in disk::names_in(path).unwrap_or_default() {
        hand_over(&path.join(name), uid, gid)?;
    }
    let handed = lchown(path, Some(uid), Some(gid)).and_then(|()| File::open(path)?.sync_all());
    handed.with_context(|| format!("cannot hand {} to etcd's user", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn put(path: PathBuf, text: &str) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn kept(data: &Data, file: &str) -> Vec<String> {
        let folders = disk::names_in(&data.dir).unwrap().into_iter().filter(|name| name.starts_with(ASIDE_START));
        folders.filter_map(|name| fs::read_to_string(data.dir.join(name).join(file)).ok()).collect()
    }

    #[test]
    fn a_swap_keeps_the_old_data_and_may_be_repeated() {
        for has_own_log_dir in [false, true] {
            let root = tempfile::tempdir().unwrap();
            let data = Data {
                dir: root.path().join("data"),
                wal_dir: has_own_log_dir.then(|| root.path().join("wal")),
                user: (None, None),
            };
            let log = data.wal_dir.clone().unwrap_or(data.dir.join("member/wal")).join("0.wal");
            put(data.dir.join(DATABASE), "old");
            put(log.clone(), "old log");
            assert!(data.swap(Some("t")).unwrap_err().to_string().contains("member stop --for-restore"));
            assert!(data.has_log());

            put(data.work("made").join(DATABASE), "new");
            put(data.work("made/member/wal/0.wal"), "new log");
            data.accept(&data.work("made"), "t").unwrap();
            assert!(!data.is_swapped(Some("t")));
            (0..2).for_each(|_| data.swap(Some("t")).unwrap());
            assert!(data.is_swapped(Some("t")));
            data.clear_work();
            assert_eq!(
                [data.dir.join(DATABASE), log].map(|path| fs::read_to_string(path).unwrap()),
                ["new", "new log"]
            );
            assert_eq!(kept(&data, DATABASE), ["old"]);
            assert_eq!(kept(&data, if has_own_log_dir { "wal/0.wal" } else { "member/wal/0.wal" }), ["old log"]);
        }
    }
}
