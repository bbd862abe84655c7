//! How the log stands, as its writer tells the keeper through a file in memory.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::api::change_log::{LogReport, Stretch};
use crate::node::{RUN_DIR, disk};

/// A report must fit in the API.
const MOST_STRETCHES: usize = 20;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Standing {
    /// Every change before this time is stored, but for gaps. In Unix milliseconds.
    pub stored_until: Option<i64>,
    pub fault: Option<String>,
    pub tidying_fault: Option<String>,
    /// The last is the one that this writer adds to, if it `is_open`.
    pub stretches: Vec<Stretch>,
    pub is_open: bool,
    pub has_base: bool,
}

fn file() -> PathBuf {
    Path::new(RUN_DIR).join("change-log.json")
}

impl Standing {
    pub fn read() -> Self {
        disk::read_json(&file()).unwrap_or_default()
    }

    pub fn write(&self) -> Result<()> {
        disk::write_private(&file(), &serde_json::to_string(self)?)
    }

    pub fn forget() {
        let _ = disk::remove(&file());
    }

    pub fn report(mut self, fault: Option<String>) -> LogReport {
        let mut stretches = self.stretches.split_off(self.stretches.len().saturating_sub(MOST_STRETCHES));
        if let Some(open) = stretches.last_mut().filter(|_| self.is_open && fault.is_none()) {
            open.last = None;
        }
        // Its end moves all the time.
        stretches.retain(|_| self.is_open || fault.is_some());
        LogReport { fault, stretches, has_base: self.has_base }
    }
}
