//! The journal's file.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::ids::digest;
use crate::node::disk;
use crate::wire::journal::Journal;

/// Format 2 adds the probation. Its new fields all have defaults, so format 1 reads as it is.
const FORMAT_VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    format_version: u32,
    /// Of `journal` as JSON with sorted keys, so that it does not depend on this release's types.
    checksum: String,
    journal: Value,
}

pub struct Store {
    folder: PathBuf,
}

impl Store {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned() }
    }

    fn path(&self) -> PathBuf {
        self.folder.join("journal.json")
    }

    /// A node with no journal has an empty one. The error says what is wrong with a damaged one.
    pub fn load(&self) -> Result<Journal, String> {
        match fs::read(self.path()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Journal::default()),
            read => read
                .map_err(anyhow::Error::from)
                .and_then(|bytes| decode(&bytes))
                .map_err(|error| format!("{}: {error}", self.path().display())),
        }
    }

    pub fn save(&self, journal: &Journal) -> Result<()> {
        let journal = serde_json::to_value(journal)?;
        let envelope = Envelope { format_version: FORMAT_VERSION, checksum: digest(&journal), journal };
        disk::make_private_dir(&self.folder)?;
        disk::write_private(&self.path(), &serde_json::to_string_pretty(&envelope)?)
    }
}

fn decode(bytes: &[u8]) -> Result<Journal> {
    let envelope: Envelope = serde_json::from_slice(bytes)?;
    if envelope.format_version > FORMAT_VERSION {
        bail!("it has format {}, from a later release of etcd-warden", envelope.format_version);
    }
    if digest(&envelope.journal) != envelope.checksum {
        bail!("its checksum does not match");
    }
    Ok(serde_json::from_value(envelope.journal)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A keeper on the lab wrote this file in mid-step. It is never regenerated: every later release must read it.
    #[test]
    fn a_journal_of_format_1_opens_whole() {
        let journal = decode(include_bytes!("../../test/golden/journal.v1.json")).unwrap();
        let step = journal.step().unwrap();
        for manifest in [step.goal().unwrap(), &step.fallback] {
            assert_eq!(Some(manifest.config.stamp()), manifest.stamp);
            assert_eq!(crate::render::manifest(&manifest.config).unwrap(), manifest.text);
        }
        assert!(step.is_disturbed() && step.fallback.config.awaits.is_some());
        assert_eq!(journal.member.unwrap().roster.len(), 3);
    }

    #[test]
    fn a_journal_reads_back_and_any_damage_is_named() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::new(folder.path());
        assert_eq!(store.load(), Ok(Journal::default()));
        let journal = Journal { steps: 7, ..Journal::default() };
        store.save(&journal).unwrap();
        assert_eq!(store.load(), Ok(journal));

        let whole = fs::read_to_string(store.path()).unwrap();
        for length in 0..whole.len() {
            fs::write(store.path(), &whole[..length]).unwrap();
            assert!(store.load().unwrap_err().contains("journal.json"));
        }
        fs::write(store.path(), whole.replace("\"steps\": 7", "\"steps\": 8")).unwrap();
        assert!(store.load().unwrap_err().contains("checksum"));
        fs::write(store.path(), whole.replace("\"formatVersion\": 2", "\"formatVersion\": 3")).unwrap();
        assert!(store.load().unwrap_err().contains("later release"));
    }
}
