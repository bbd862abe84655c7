//! The sums, and what they say of the time that is left.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::api::report::Database;
use crate::objects::address::Address;
use crate::objects::changes::Trace;
use crate::objects::metadata::is_encrypted;
use crate::objects::shares::{self, ENCRYPTED, UNKNOWN};

const NO_NAMESPACE: &str = "(none)";
const OTHER_KEYS: &str = "(other keys)";
const DAY: f64 = 86_400.0;
/// Growth is judged by the last day, once there are so many hours of it.
const FEWEST_HOURS: i64 = 2;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub name: String,
    /// Of keys and values.
    pub bytes: u64,
    /// An object counts for the manager with the most of its bytes.
    pub objects: u64,
    pub writes_per_second: f64,
    /// Each write is kept whole, as history, until the next compaction.
    pub bytes_per_second: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub member: String,
    pub database: Database,
    /// The sum of any one of the lists.
    pub live: Row,
    /// The bytes in use that are not live: old versions, and what the pages cost.
    pub history_bytes: u64,
    /// For how long writes were counted.
    pub sampled_seconds: f64,
    pub growth: Growth,
    /// The largest first.
    pub resources: Vec<Row>,
    pub namespaces: Vec<Row>,
    pub managers: Vec<Row>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Growth {
    pub bytes_per_day: f64,
    pub measured_over_seconds: f64,
    /// `None` if it does not grow, or has no quota.
    pub days_left: Option<f64>,
}

impl Growth {
    /// By the keeper's record of `hours`, or while that is too short by the bytes that were `added` in some seconds.
    pub fn of(database: Database, hours: &BTreeMap<i64, u64>, added: i64, seconds: f64) -> Self {
        let recorded = hours.last_key_value().and_then(|(end, now)| {
            let (start, then) = hours.range(end - 24..=end - FEWEST_HOURS).next()?;
            Some((*now as f64 - *then as f64, (end - start) as f64 * 3_600.0))
        });
        let (bytes, measured_over_seconds) = recorded.unwrap_or((added as f64, seconds));
        let bytes_per_day = bytes / measured_over_seconds * DAY;
        let days_left = (bytes_per_day > 0.0 && database.quota < u64::MAX)
            .then(|| database.quota.saturating_sub(database.used) as f64 / bytes_per_day);
        Self { bytes_per_day, measured_over_seconds, days_left }
    }
}

#[derive(Default)]
struct Table(BTreeMap<String, Row>);

impl Table {
    fn row(&mut self, name: &str) -> &mut Row {
        self.0.entry(name.into()).or_insert_with(|| Row { name: name.into(), ..Row::default() })
    }

    /// Until now the rates have been counts.
    fn rows(self, seconds: f64) -> Vec<Row> {
        let rates = |it: Row| Row {
            writes_per_second: it.writes_per_second / seconds,
            bytes_per_second: it.bytes_per_second / seconds,
            ..it
        };
        let mut rows: Vec<_> = self.0.into_values().map(rates).collect();
        rows.sort_by_key(|row| std::cmp::Reverse(row.bytes));
        rows
    }
}

#[derive(Default)]
pub struct Tally {
    prefix: String,
    all: Table,
    resources: Table,
    namespaces: Table,
    managers: Table,
    /// To the live bytes, by the writes that were counted.
    added: i64,
}

impl Tally {
    pub fn new(prefix: String) -> Self {
        Self { prefix, ..Self::default() }
    }

    fn rows_of(&mut self, key: &[u8]) -> [&mut Row; 3] {
        let other = || Address { resource: OTHER_KEYS.into(), ..Address::default() };
        let Address { resource, namespace, .. } = Address::of(key, &self.prefix).unwrap_or_else(other);
        let namespace = if namespace.is_empty() { NO_NAMESPACE } else { &namespace };
        [self.all.row(""), self.resources.row(&resource), self.namespaces.row(namespace)]
    }

    pub fn count_key(&mut self, key: &[u8], value: &[u8]) {
        let bytes = (key.len() + value.len()) as u64;
        for row in self.rows_of(key) {
            (row.bytes, row.objects) = (row.bytes + bytes, row.objects + 1);
        }
        let shares = shares::of(value, bytes);
        shares.iter().for_each(|(manager, bytes)| self.managers.row(manager).bytes += bytes);
        if let Some((largest, _)) = shares.iter().max_by_key(|(_, bytes)| **bytes) {
            self.managers.row(largest).objects += 1;
        }
    }

    /// A deletion has version 0. `seen` is in Unix seconds.
    pub fn count_write(&mut self, key: &[u8], version: i64, value: &[u8], before: Option<&[u8]>, seen: i64) {
        let live = |value: Option<&[u8]>| value.map_or(0, |value| (key.len() + value.len()) as i64);
        self.added += live(Some(value).filter(|_| version > 0)) - live(before);
        let count = |row: &mut Row| {
            row.writes_per_second += 1.0;
            row.bytes_per_second += live(Some(value)) as f64;
        };
        self.rows_of(key).into_iter().for_each(count);
        let (trace, nobody) = (Trace::of(value), if is_encrypted(value) { ENCRYPTED } else { UNKNOWN });
        count(self.managers.row(trace.writer(version, before.map(Trace::of).as_ref(), seen).unwrap_or(nobody)));
    }

    pub fn finish(self, member: String, database: Database, hours: &BTreeMap<i64, u64>, seconds: f64) -> Usage {
        let live = self.all.rows(seconds).pop().unwrap_or_default();
        Usage {
            member,
            database,
            history_bytes: database.used.saturating_sub(live.bytes),
            live,
            sampled_seconds: seconds,
            growth: Growth::of(database, hours, self.added, seconds),
            resources: self.resources.rows(seconds),
            namespaces: self.namespaces.rows(seconds),
            managers: self.managers.rows(seconds),
        }
    }
}

#[test]
fn the_days_left_go_by_the_last_day_or_else_by_the_sample() {
    let database = Database { size: 900, used: 400, quota: 1_000 };
    let days =
        |hours: &[(i64, u64)], added| Growth::of(database, &hours.iter().copied().collect(), added, DAY).days_left;
    assert_eq!(days(&[(0, 0), (76, 200), (100, 400)], 9), Some(3.0));
    assert_eq!(days(&[(99, 0), (100, 400)], 60), Some(10.0));
    assert_eq!([days(&[(90, 500), (100, 400)], 60), days(&[], 0)], [None, None]);
}
