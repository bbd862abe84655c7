//! How much of the database was in use, hour by hour. It is kept in memory, and so begins anew at a reboot.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use k8s_openapi::jiff::Timestamp;

use crate::node::{RUN_DIR, disk};

const HOUR: i64 = 3_600;
const KEPT_HOURS: i64 = 7 * 24;

fn file() -> PathBuf {
    Path::new(RUN_DIR).join("growth.json")
}

/// The least bytes in use in each hour that has ended, since history comes and goes with each compaction.
pub fn read() -> BTreeMap<i64, u64> {
    disk::read_json(&file()).unwrap_or_default()
}

/// The present hour, and the least so far.
#[derive(Default)]
pub struct Recorder(Option<(i64, u64)>);

impl Recorder {
    pub fn note(&mut self, used: u64) {
        let hour = Timestamp::now().as_second() / HOUR;
        if let Some(ended) = self.0.take_if(|(last, _)| *last != hour) {
            let hours = read().into_iter().chain([ended]).filter(|(at, _)| (hour - KEPT_HOURS..hour).contains(at));
            let _ =
                disk::write_private(&file(), &serde_json::to_string(&BTreeMap::from_iter(hours)).unwrap_or_default());
        }
        self.0 = Some((hour, self.0.map_or(used, |(_, least)| least.min(used))));
    }
}
