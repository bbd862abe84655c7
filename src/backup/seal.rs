//! From a snapshot to the stored bytes: zstd, and then age. A kit goes first, in a frame that `zstd` skips.

use std::io::{BufRead, Read, Write};

use anyhow::{Result, ensure};

use super::check::{Damaged, Measured, Trailer};
use super::kit;
use super::sink::Sink;
use crate::settings::upkeep;

/// A backup must keep up with etcd, on a node that has other work.
pub const LEVEL: i32 = 1;
pub const ZSTD_START: [u8; 4] = 0xFD2F_B528_u32.to_le_bytes();
/// One of the sixteen numbers that begin a skippable frame. The frame's length follows.
const KIT_START: [u8; 4] = 0x184D_2A5B_u32.to_le_bytes();

pub struct Sealing<'a> {
    pub recipients: &'a [String],
    pub kit: Option<&'a [u8]>,
}

pub struct Sealed {
    pub size: u64,
    pub sha256: String,
    pub snapshot_size: u64,
}

impl Sealing<'_> {
    pub fn ending(&self) -> &'static str {
        if self.recipients.is_empty() { ".db.zst" } else { ".db.zst.age" }
    }

    /// Nothing appears unless the snapshot matches its own hash.
    pub fn fill(&self, chunks: impl Iterator<Item = Result<impl AsRef<[u8]>>>, mut sink: Sink) -> Result<Sealed> {
        let mut stored = Measured::new(&mut sink);
        let poured = self.encrypt(chunks, &mut stored);
        let (size, sha256) = stored.measure();
        let sealed = poured.and_then(|snapshot_size| sink.finish().map(|()| Sealed { size, sha256, snapshot_size }));
        sealed.inspect_err(|_| sink.abandon())
    }

    fn encrypt(&self, chunks: impl Iterator<Item = Result<impl AsRef<[u8]>>>, stored: &mut impl Write) -> Result<u64> {
        if self.recipients.is_empty() {
            ensure!(self.kit.is_none(), "a kit needs spec.backup.ageRecipients; set that");
            return compress(chunks, stored);
        }
        let mut target = encryptor(self.recipients)?.wrap_output(stored)?;
        if let Some(kit) = self.kit {
            target.write_all(&[&KIT_START, &u32::try_from(kit.len())?.to_le_bytes(), kit].concat())?;
        }
        let size = compress(chunks, &mut target)?;
        target.finish()?;
        Ok(size)
    }
}

pub fn encryptor(recipients: &[String]) -> Result<age::Encryptor> {
    Ok(age::Encryptor::with_recipients(upkeep::recipients(recipients)?.iter().map(AsRef::as_ref))?)
}

fn compress(chunks: impl Iterator<Item = Result<impl AsRef<[u8]>>>, target: &mut impl Write) -> Result<u64> {
    let (mut trailer, mut encoder) = (Trailer::default(), zstd::Encoder::new(target, LEVEL)?);
    for chunk in chunks {
        let chunk = chunk?;
        trailer.write_all(chunk.as_ref())?;
        encoder.write_all(chunk.as_ref())?;
    }
    encoder.finish()?;
    Ok(trailer.finish()?.0)
}

/// Takes the kit off the front of what has been decrypted, if there is one.
pub fn take_kit(opened: &mut impl BufRead) -> Result<Option<Vec<u8>>> {
    if !opened.fill_buf()?.starts_with(&KIT_START) {
        return Ok(None);
    }
    let (mut header, mut kit) = ([0; 8], Vec::new());
    opened.read_exact(&mut header)?;
    let length = u64::from_le_bytes(header) >> 32;
    ensure!(length <= kit::LARGEST as u64, Damaged("its kit is damaged; use another backup".into()));
    opened.take(length).read_to_end(&mut kit)?;
    Ok(Some(kit))
}
