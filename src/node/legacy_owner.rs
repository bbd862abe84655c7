//! Whether the legacy member's owner still means to run it. A crash or a reboot of that member changes nothing here.

use std::io;
use std::path::Path;

use super::disk;
use crate::settings::config::is_unit;

/// Whether a manifest of this name is in `folder`, or a unit of this name is enabled there and not masked.
/// A folder that cannot be read is an error, and no sign that anything is gone.
pub fn is_in_force(folder: &Path, name: &str) -> io::Result<bool> {
    let entries = disk::names_in(folder)?;
    if !is_unit(name) {
        return Ok(entries.iter().any(|entry| entry == name));
    }
    let is_masked = folder.join(name).read_link().is_ok_and(|target| target == Path::new("/dev/null"));
    let lists =
        entries.iter().filter(|entry| [".wants", ".requires", ".upholds"].iter().any(|end| entry.ends_with(end)));
    let mut is_enabled = false;
    for list in lists {
        is_enabled |= disk::names_in(&folder.join(list))?.iter().any(|entry| entry == name);
    }
    Ok(is_enabled && !is_masked)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_unit_is_in_force_while_it_is_enabled_and_not_masked() {
        let folder = tempfile::tempdir().unwrap();
        let in_force = || is_in_force(folder.path(), "etcd.service").unwrap();
        let wants = folder.path().join("multi-user.target.wants");
        fs::create_dir(&wants).unwrap();
        assert!(!in_force());
        symlink("/lib/systemd/system/etcd.service", wants.join("etcd.service")).unwrap();
        assert!(in_force());
        symlink("/dev/null", folder.path().join("etcd.service")).unwrap();
        assert!(!in_force());
        assert!(is_in_force(&folder.path().join("unmounted"), "etcd-member.yaml").is_err());
    }
}
