//! The keeper's side of the change log. The writer is a process of its own, so that it neither holds up a turn nor
//! swells the keeper.

mod recorder;
mod shipper;
mod spool;
mod standing;
mod tidying;
pub mod writer;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use self::standing::Standing;
use self::writer::Assignment;
use super::node_jobs;
use crate::api::change_log::{LogOrder, LogReport};
use crate::api::member::EtcdMemberSpec;
use crate::api::report::Report;
use crate::backup::change_log::now;
use crate::code::{Code, Notice};
use crate::ids::NodeName;
use crate::keeper::mail::Delivery;
use crate::node::{STATE_DIR, disk};
use crate::settings::upkeep::S3;
use crate::wire::journal::{Journal, Peer};

const PLACE_VERSION: u32 = 1;
const LOOK_EVERY: Duration = Duration::from_millis(250);
const START_EVERY: Duration = Duration::from_secs(1);
/// Longer than a writer takes to turn to another member, or to start again.
const BEHIND_MILLIS: i64 = 10_000;
/// Each new wording is a write to the API.
const FAULT_STANDS_FOR: Duration = Duration::from_secs(60);

/// Where the log is, for a command that has no API to ask.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Place {
    format_version: u32,
    pub directory: String,
    pub s3: Option<S3>,
}

impl Place {
    fn file() -> PathBuf {
        Path::new(STATE_DIR).join("change-log.json")
    }

    pub fn read() -> Option<Self> {
        disk::read_json(&Self::file()).filter(|place: &Self| place.format_version == PLACE_VERSION)
    }

    fn of(order: &LogOrder) -> Self {
        Self { format_version: PLACE_VERSION, directory: order.directory.clone(), s3: order.s3.clone() }
    }

    fn store(place: Option<&Self>) -> Result<()> {
        match place {
            _ if place == Self::read().as_ref() => Ok(()),
            Some(place) => disk::write_private(&Self::file(), &serde_json::to_string(place)?),
            None => disk::remove(&Self::file()),
        }
    }
}

#[derive(Default)]
pub struct ChangeLog {
    looked: Option<Instant>,
    /// As it is on the disk, with whether the node writes.
    settled: Option<(Option<Place>, bool)>,
    writer: Option<Writer>,
    started: Option<Instant>,
    /// Up to when every change is stored, or else when the node was told to write.
    stored_until: Option<i64>,
    report: Option<(Instant, LogReport)>,
    tidying_fault: Option<String>,
}

struct Writer {
    assignment: Assignment,
    child: Option<Child>,
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.child.take().into_iter().for_each(node_jobs::end);
    }
}

impl ChangeLog {
    pub fn tend(&mut self, node: &NodeName, journal: &Journal, orders: &EtcdMemberSpec, keys: &Delivery) {
        // Every order from the operator names the folder.
        if orders.backup_directory.is_none() || self.looked.is_some_and(|at| at.elapsed() < LOOK_EVERY) {
            return;
        }
        self.looked = Some(Instant::now());
        let order = orders.change_log.as_ref().filter(|order| order.writes);
        self.settle((orders.change_log.as_ref().map(Place::of), order.is_some()));
        let Some(order) = order else { return };
        let fault = match assignment(node, journal, order, keys) {
            Ok(wanted) => self.keep_running(wanted).err().map(|error| format!("{error:#}")),
            Err(why) => Some(why),
        };
        self.listen(fault);
    }

    /// What was known of another storage, or as another writer, no longer holds.
    fn settle(&mut self, wanted: (Option<Place>, bool)) {
        if self.settled.as_ref() == Some(&wanted) {
            return;
        }
        let has_moved = self.settled.as_ref().is_some_and(|(place, _)| *place != wanted.0);
        *self = Self::default();
        Standing::forget();
        if has_moved || !wanted.1 {
            spool::clear();
        }
        if let Err(error) = Place::store(wanted.0.as_ref()) {
            tracing::warn!("{error:#}");
        }
        self.settled = Some(wanted);
    }

    fn keep_running(&mut self, wanted: Assignment) -> Result<()> {
        let has_ended = |child: &mut Child| child.try_wait().is_ok_and(|exit| exit.is_some());
        self.writer.take_if(|it| it.assignment != wanted || it.child.as_mut().is_some_and(has_ended));
        if self.writer.is_none() && self.started.is_none_or(|at| at.elapsed() >= START_EVERY) {
            self.started = Some(Instant::now());
            let child = node_jobs::spawn("change-log", &wanted, File::create("/dev/null")?)?;
            self.writer = Some(Writer { assignment: wanted, child: Some(child) });
        }
        Ok(())
    }

    fn listen(&mut self, own_fault: Option<String>) {
        let standing = Standing::read();
        let until = *self.stored_until.insert(standing.stored_until.or(self.stored_until).unwrap_or_else(now));
        let is_behind = now() - until >= BEHIND_MILLIS;
        let fault = standing.fault.clone().or(own_fault).filter(|_| is_behind);
        self.tidying_fault = standing.tidying_fault.clone().filter(|_| !is_behind);
        let report = standing
            .report(fault.or(is_behind.then(|| "its writer is slow; check the storage and the node's load".into())));
        let stands = |(at, told): &(Instant, LogReport)| {
            *told == report || told.fault.is_some() && is_behind && at.elapsed() < FAULT_STANDS_FOR
        };
        if !self.report.as_ref().is_some_and(stands) {
            match (&report.fault, report.open()) {
                (Some(fault), _) => tracing::warn!("the change log is behind: {fault}"),
                (None, Some(open)) => tracing::info!(since = %open.first, "the change log is up to date"),
                (None, None) => {}
            }
            self.report = Some((Instant::now(), report));
        }
    }

    /// The age of the oldest change that may not be stored.
    pub fn lag_seconds(&self) -> Option<f64> {
        self.stored_until.map(|until| (now() - until).max(0) as f64 / 1_000.0)
    }

    pub fn add_to(&self, report: &mut Report) {
        report.change_log = self.report.as_ref().map(|(_, told)| told.clone());
        let fault = report.change_log.iter().filter_map(|told| told.fault.as_ref());
        let warning = |why: &String| Notice::new(Code::ChangeLogBehind, format!("the change log is behind: {why}"));
        let retention = |why: &String| Notice::new(Code::ChangeLogRetention, why);
        report.warnings.extend(fault.map(warning).chain(self.tidying_fault.iter().map(retention)));
    }
}

fn assignment(node: &NodeName, journal: &Journal, order: &LogOrder, keys: &Delivery) -> Result<Assignment, String> {
    let member = journal.member.as_ref().ok_or("the node is not adopted; run `etcd-warden doctor` there")?;
    let identity = member.identity.as_ref().ok_or("the member is not known yet; run `etcd-warden doctor` there")?;
    let keys = match (order.with_secret(), keys) {
        (None, _) => Default::default(),
        (Some(s3), Some((secret, keys))) if *secret == s3.secret_name => keys.clone()?,
        (Some(_), _) => return Err("the agent has not handed over the storage's keys; check its pod".into()),
    };
    let mut members: Vec<_> = member.good.config.probe_endpoint().iter().map(ToString::to_string).collect();
    members.extend(member.other_voters().filter_map(Peer::endpoint).map(|url| url.to_string()));
    // A member that stops waits for its watches.
    if journal.is_in_step() && !members.is_empty() {
        members.rotate_left(1);
    }
    let (cluster, config) = (identity.cluster.clone(), member.good.config.clone());
    Ok(Assignment { node: node.clone(), order: order.clone(), keys, cluster, config, members })
}
