//! The process that writes the change log. It records into the spool, ships from there, and tidies the storage.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::recorder::Recorder;
use super::spool::{self, Tray};
use super::standing::Standing;
use super::{shipper, tidying};
use crate::api::backup::Description;
use crate::api::change_log::{LogOrder, Stretch};
use crate::backup::change_log::catalog::{Catalog, Segment, Timeline};
use crate::backup::store::BackupStore;
use crate::backup::{self, blocking};
use crate::ids::{ClusterId, NodeName};
use crate::linux::kubelet_config::KubeletConfig;
use crate::linux::node_jobs;
use crate::node::data::Data;
use crate::settings::config::MemberConfig;
use crate::wire::keys::Keys;

/// The recording waits no longer for the storage to say where the log ends.
const LISTED_WITHIN: Duration = Duration::from_secs(3);
const TELL_EVERY: Duration = Duration::from_millis(500);
const LOOK_EVERY: Duration = Duration::from_millis(50);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    pub node: NodeName,
    pub order: LogOrder,
    pub keys: Keys,
    pub cluster: ClusterId,
    pub config: MemberConfig,
    /// The client URLs, in the order in which they are tried.
    pub members: Vec<String>,
}

/// What the parts of the writer know together.
#[derive(Default)]
pub struct State {
    /// Every change before this time is in the spool.
    pub recorded_until: Option<i64>,
    /// When the oldest change was seen that is in the spool only.
    pub unsent_since: Option<i64>,
    pub recorder_fault: Option<String>,
    pub shipper_fault: Option<String>,
    pub tidying_fault: Option<String>,
    /// Where the log ended when the storage was first listed.
    pub found_end: Option<Option<Segment>>,
    /// Each stretch on the storage as one segment, so that a long log takes no more memory.
    pub stretches: Vec<Segment>,
    /// The same of what has been stored since the last listing began, which that may miss.
    pub unlisted: Vec<Segment>,
    /// The end of what this process has stored.
    pub stored: Option<Segment>,
    /// This cluster's, in a bucket.
    pub backups: Vec<Description>,
    /// The stretch goes on from no backup, and that is no longer only for want of a look.
    pub needs_base: bool,
}

pub struct Writer {
    pub assignment: Assignment,
    pub store: BackupStore,
    pub unsent: Tray,
    /// Kept until they are stored once more, as one file.
    pub sent: Tray,
    kubelet: KubeletConfig,
    state: Mutex<State>,
}

impl State {
    /// The stretch that this process adds to.
    pub fn own_stretch(&self) -> Option<&Segment> {
        let stored = self.stored.as_ref()?;
        self.stretches.iter().rfind(|it| it.timeline == stored.timeline && it.first <= stored.last)
    }

    pub fn has_base(&self) -> bool {
        // A backup may be a moment ahead of the log.
        let open = self.own_stretch().map(|own| Stretch { last: None, ..own.stretch() });
        open.is_some_and(|open| self.backups.iter().any(|backup| open.covers(backup)))
    }

    /// `None` until there is news, so that a writer which starts again does not blank what the last one said.
    fn standing(&self, is_in_bucket: bool) -> Option<Standing> {
        let (own, fault) = (self.own_stretch(), self.shipper_fault.clone().or(self.recorder_fault.clone()));
        let others = self.stretches.iter().filter(|stretch| Some(*stretch) != own);
        let stored_until = self.recorded_until.map(|until| self.unsent_since.map_or(until, |since| since.min(until)));
        (own.is_some() || fault.is_some()).then(|| Standing {
            stored_until: stored_until.filter(|_| own.is_some()),
            fault,
            tidying_fault: self.tidying_fault.clone(),
            stretches: others.chain(own).map(Segment::stretch).collect(),
            is_open: own.is_some() && (!is_in_bucket || self.needs_base || self.has_base()),
            has_base: self.has_base(),
        })
    }
}

impl Writer {
    pub fn open(assignment: Assignment, spool: &Path, kubelet: KubeletConfig) -> Result<Self> {
        let store = match &assignment.order.s3 {
            Some(s3) => BackupStore::bucket(s3, &assignment.keys)?,
            None => BackupStore::Folder(assignment.order.directory.clone().into()),
        };
        let (unsent, sent) = (Tray::open(spool, "unsent")?, Tray::open(spool, "sent")?);
        Ok(Self { assignment, store, unsent, sent, kubelet, state: Mutex::default() })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn owners(&self, cluster: &ClusterId) -> Vec<String> {
        backup::owners(cluster, &self.assignment.config)
    }

    /// The bytes that must stay free there: as for a backup, and room for that backup too.
    pub fn reserve(&self, folder: &Path) -> u64 {
        let config = &self.assignment.config;
        let size = Data::of(config).db_size();
        backup::reserve(config, folder, size, self.kubelet.eviction_threshold(folder)) + size
    }

    async fn await_stored_end(&self) -> Option<Segment> {
        loop {
            if let Some(end) = self.state().found_end.clone() {
                return end;
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    fn spooled(&self) -> Result<Vec<Segment>> {
        Ok(self.unsent.batches()?.into_iter().chain(self.sent.batches()?).map(|batch| batch.whole).collect())
    }

    async fn record(&self, wake: mpsc::SyncSender<()>) -> Result<()> {
        let (cluster, spooled) = (&self.assignment.cluster, self.spooled()?);
        let stored = tokio::time::timeout(LISTED_WITHIN, self.await_stored_end()).await.ok();
        let known = Catalog::of(spooled.into_iter().chain(stored.flatten()).collect());
        let fresh = Timeline { cluster: cluster.clone(), owner: self.owners(cluster)[0].clone(), generation: 0 };
        let end = known.end_of(cluster);
        let timeline = end.map_or(fresh, |end| end.timeline.clone());
        let mut present = Recorder::new(self, &wake, timeline.clone(), end.map(|end| end.last));
        let start = present.find_start().await;
        // Another writer may have stopped short of where this one began.
        let resumed = known.wholes().into_iter().find(|it| it.timeline.cluster == *cluster && it.last == start);
        let mend = async {
            let (end, hole_end) = (self.await_stored_end().await, resumed.map_or(start, |it| it.first - 1));
            if let Some(end) = end.filter(|end| end.last < hole_end) {
                Recorder::new(self, &wake, end.timeline, Some(end.last)).run(Some(hole_end)).await;
            }
        };
        tokio::join!(present.run(None), mend);
        Ok(())
    }

    async fn tell(&self) -> Result<()> {
        loop {
            let standing = self.state().standing(self.assignment.order.s3.is_some());
            standing.map_or(Ok(()), |standing| standing.write())?;
            tokio::time::sleep(TELL_EVERY).await;
        }
    }
}

/// Reads the assignment from standard input, and ends only with a failure.
pub async fn work() -> Result<()> {
    let outcome = write(node_jobs::assignment()?).await;
    outcome.or_else(|error| Standing { fault: Some(format!("{error:#}")), ..Standing::read() }.write())
}

async fn write(assignment: Assignment) -> Result<()> {
    let writer = Arc::new(Writer::open(assignment, spool::ROOT.as_ref(), KubeletConfig::read())?);
    let ((wake, woken), shipping, tidier) = (mpsc::sync_channel(1), writer.clone(), writer.clone());
    tokio::try_join!(
        writer.record(wake),
        writer.tell(),
        blocking(move || shipper::ship(&shipping, &woken)),
        blocking(move || tidying::tidy(&tidier)),
    )
    .map(drop)
}
