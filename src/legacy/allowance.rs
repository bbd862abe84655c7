//! Limits what one layout may read, since a small file can name a large one on every line.

use std::cell::Cell;

use super::Files;

const MAX_LOOKS: usize = 4096;
const MAX_BYTES: usize = 4 << 20;
/// What a file may have cost that was read in part, and turned out too large or no text.
const FAILED_READ_BYTES: usize = 16 << 10;

pub struct Allowance<'a> {
    files: &'a dyn Files,
    looks: Cell<usize>,
    bytes: Cell<usize>,
}

impl<'a> Allowance<'a> {
    pub fn new(files: &'a dyn Files) -> Self {
        Self { files, looks: Cell::new(0), bytes: Cell::new(0) }
    }

    /// To be asked at the end too, since a reader takes some files that cannot be read for absent ones.
    pub fn check(&self) -> Result<(), String> {
        if self.looks.get() > MAX_LOOKS || self.bytes.get() > MAX_BYTES {
            return Err("it names too many files, or more than 4 MiB of them; write their values out".into());
        }
        Ok(())
    }

    fn spend(&self, bytes: usize) {
        self.looks.update(|looks| looks + 1);
        self.bytes.update(|spent| spent + bytes);
    }
}

impl Files for Allowance<'_> {
    fn read(&self, path: &str) -> Result<String, String> {
        self.check()?;
        let text = self.files.read(path);
        self.spend(text.as_ref().map_or(FAILED_READ_BYTES, String::len));
        text
    }

    fn list(&self, folder: &str) -> Vec<String> {
        let names = self.check().map(|()| self.files.list(folder)).unwrap_or_default();
        self.spend(names.iter().map(String::len).sum());
        names
    }
}
