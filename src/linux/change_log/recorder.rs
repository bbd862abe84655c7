//! Watches one member at a time, and puts what it sees into the spool as blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::SyncSender;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use etcd_client::Client;
use futures::FutureExt;
use futures::future::join_all;
use tokio::time::{Instant, timeout};

use super::spool;
use super::writer::Writer;
use crate::backup::change_log::block::{Block, Body, Change, Header};
use crate::backup::change_log::catalog::{Segment, Timeline};
use crate::backup::change_log::now;
use crate::etcd::tls::Credentials;
use crate::etcd::watch::{Compacted, Event, Watch};
use crate::etcd::{EtcdClient, revision};
use crate::linux::api_server;
use crate::settings::urls::Endpoint;

/// With the time that storing takes, this is what the loss of every machine can cost.
const CUT_EVERY: Duration = Duration::from_millis(1_500);
const GATHER_FOR: Duration = Duration::from_millis(10);
const BLOCK_BYTES: usize = 1 << 20;
/// A member reads all that a watch is behind for each thousand revisions that it sends, and takes no write meanwhile.
const MOST_BEHIND: i64 = 50_000;
/// How many cuts may pass with no event, while the member has later revisions.
const MOST_SILENT: u32 = 10;
const LEASES_WITHIN: Duration = Duration::from_millis(500);
const MOST_LEASES: usize = 10_000;
const RETRY: Duration = Duration::from_millis(250);

pub struct Recorder<'a> {
    writer: &'a Writer,
    wake: &'a SyncSender<()>,
    timeline: Timeline,
    /// The last revision that has been taken.
    last: Option<i64>,
    /// An encoded `Body`, which more can be appended to.
    plain: Vec<u8>,
    header: Header,
    leases: BTreeSet<i64>,
    lease_seconds: BTreeMap<i64, i64>,
}

/// Where to go on, given the last revision of the log and the member's own. True if the revisions have gone back.
fn resume(last: Option<i64>, present: i64) -> (i64, bool) {
    match last {
        Some(last) if (0..=MOST_BEHIND).contains(&(present - last)) => (last, false),
        last => (present, last > Some(present)),
    }
}

impl<'a> Recorder<'a> {
    pub fn new(writer: &'a Writer, wake: &'a SyncSender<()>, timeline: Timeline, last: Option<i64>) -> Self {
        let header = Header { cluster: timeline.cluster.clone(), prefix: api_server::prefix(), ..Header::default() };
        let (plain, leases, lease_seconds) = Default::default();
        Self { writer, wake, timeline, last, plain, header, leases, lease_seconds }
    }

    /// In turn, for ever.
    fn members(&self) -> impl Iterator<Item = EtcdClient> + use<> {
        let (assignment, urls) = (&self.writer.assignment, self.writer.assignment.members.join(","));
        let credentials = Credentials::of(&assignment.config);
        let members = Endpoint::list(&urls).into_iter().cycle();
        members.map(move |endpoint| EtcdClient { endpoint, credentials: credentials.clone() })
    }

    async fn fail(&self, etcd: &EtcdClient, error: &anyhow::Error) {
        let (url, cause) = (&etcd.endpoint, error.root_cause().to_string());
        let fault = format!("no member can be watched ({url}: {cause:.200}); run `etcd-warden doctor` there");
        self.writer.state().recorder_fault = Some(fault);
        tokio::time::sleep(RETRY).await;
    }

    async fn connect(&mut self, etcd: &EtcdClient) -> Result<(Client, i64)> {
        let mut client = etcd.client().await?;
        let (cluster, present) = revision(&mut client).await?;
        ensure!(cluster == self.timeline.cluster, "it is of another cluster");
        let (last, has_gone_back) = resume(self.last, present);
        self.timeline.generation += u32::from(has_gone_back);
        Ok((client, *self.last.insert(last)))
    }

    /// The revision after which the recording begins.
    pub async fn find_start(&mut self) -> i64 {
        for etcd in self.members() {
            match self.connect(&etcd).await {
                Ok((_, last)) => return last,
                Err(error) => self.fail(&etcd, &error).await,
            }
        }
        0
    }

    /// Goes on for ever, unless it is only to fill a hole that ends at `until`.
    pub async fn run(&mut self, until: Option<i64>) {
        for etcd in self.members() {
            let outcome = self.follow(&etcd, until).await;
            self.cut(None).await;
            let _ = self.wake.try_send(());
            match outcome {
                Err(error) if error.is::<Compacted>() && until.is_none() => self.last = None,
                Err(error) if !error.is::<Compacted>() => self.fail(&etcd, &error).await,
                Ok(()) | Err(_) => return,
            }
        }
    }

    async fn follow(&mut self, etcd: &EtcdClient, until: Option<i64>) -> Result<()> {
        let (mut client, last) = self.connect(etcd).await?;
        let is_done = |last: Option<i64>| until.is_some() && last >= until;
        if is_done(self.last) {
            return Ok(());
        }
        let mut watch = Watch::open(etcd, last + 1, false).await?;
        ensure!(watch.cluster == self.timeline.cluster, "it is of another cluster");
        // `goal` is a time, and the revision that the cluster had then.
        let (mut silent, mut last_cut, mut goal) = (0, self.last, None::<(i64, i64)>);
        let mut due = std::pin::pin!(tokio::time::sleep(CUT_EVERY));
        while !is_done(self.last) {
            tokio::select! {
                biased;
                () = &mut due => {
                    due.as_mut().reset(Instant::now() + CUT_EVERY);
                    let is_spooled = self.cut(Some(&client)).await;
                    let _ = self.wake.try_send(());
                    let is_quiet = std::mem::replace(&mut last_cut, self.last) == self.last;
                    // A watch does not say how far behind it is, and silence may be a member that hangs.
                    let asked = (now(), revision(&mut client).await?.1);
                    let reached = [Some(asked), goal].into_iter().flatten().find(|(_, revision)| Some(*revision) <= self.last);
                    goal = goal.filter(|_| reached.is_none()).or(Some(asked));
                    silent = if is_quiet && reached.is_none() { silent + 1 } else { 0 };
                    ensure!(silent < MOST_SILENT, "it sends no changes");
                    if let Some((time, _)) = reached.filter(|_| is_spooled && until.is_none()) {
                        let mut state = self.writer.state();
                        (state.recorded_until, state.recorder_fault) = (Some(time), None);
                    }
                }
                events = watch.next() => {
                    self.take(events?, &client).await;
                    while let Some(events) = watch.next().now_or_never() {
                        self.take(events?, &client).await;
                    }
                    // The whole thread rests, or the connection would wake it for each revision.
                    std::thread::sleep(GATHER_FOR);
                }
            }
        }
        Ok(())
    }

    async fn take(&mut self, events: Vec<Event>, client: &Client) {
        let (seen, had) = (now(), self.last);
        for Event { now: entry, .. } in events.into_iter().filter(|event| Some(event.now.mod_revision) > had) {
            let revision = entry.mod_revision;
            // Some releases lose events at a compaction. A block that ends there makes that a gap.
            let has_skipped = self.last < Some(revision - 1);
            if has_skipped || self.plain.len() >= BLOCK_BYTES && self.last != Some(revision) {
                self.cut(Some(client)).await;
            }
            if self.plain.is_empty() {
                (self.header.first, self.header.from, self.header.to) = (revision, seen, seen);
            }
            (self.header.last, self.last) = (revision, Some(revision));
            (self.header.from, self.header.to) = (self.header.from.min(seen), self.header.to.max(seen));
            self.leases.extend(Some(entry.lease).filter(|lease| *lease != 0));
            prost::encoding::message::encode(1, &Change { entry, seen }, &mut self.plain);
        }
    }

    /// An event names its lease, but not for how long that was granted.
    async fn ask_for_leases(&mut self, client: &Client) {
        if self.lease_seconds.len() > MOST_LEASES {
            self.lease_seconds.clear();
        }
        let ask = async |id: &i64| {
            let answer = timeout(LEASES_WITHIN, client.lease_client().time_to_live(*id, None)).await.ok()?.ok()?;
            Some((*id, answer.granted_ttl())).filter(|(_, seconds)| *seconds > 0)
        };
        let unknown = self.leases.iter().filter(|id| !self.lease_seconds.contains_key(id));
        let answers = join_all(unknown.map(ask)).await;
        self.lease_seconds.extend(answers.into_iter().flatten());
    }

    /// Ends the block, and says whether all is in the spool. What finds no room there is dropped, and leaves a gap.
    async fn cut(&mut self, client: Option<&Client>) -> bool {
        if self.plain.is_empty() {
            return true;
        }
        if let Some(client) = client {
            self.ask_for_leases(client).await;
        }
        let spooled = self.spool();
        self.plain.clear();
        self.plain.shrink_to(2 * BLOCK_BYTES);
        spooled.inspect_err(|error| self.writer.state().recorder_fault = Some(format!("{error:#}"))).is_ok()
    }

    fn spool(&mut self) -> Result<()> {
        let leases = std::mem::take(&mut self.leases).into_iter();
        let leases = leases.filter_map(|id| Some((id, *self.lease_seconds.get(&id)?))).collect();
        prost::Message::encode(&Body { changes: Vec::new(), leases }, &mut self.plain)?;
        let (writer, assignment) = (self.writer, &self.writer.assignment);
        let block = Block::seal(self.header.clone(), &self.plain, &assignment.order.age_recipients)?;
        let segment = Segment::of(self.timeline.clone(), &block.header, &crate::ids::digest(&assignment.node)[..6]);
        writer.unsent.add(&segment, &block, writer.reserve(spool::ROOT.as_ref())).context("changes are being lost")?;
        writer.state().unsent_since.get_or_insert(segment.from);
        Ok(())
    }
}

#[test]
fn the_log_goes_on_where_it_ended_unless_that_is_far_behind_or_ahead() {
    assert_eq!([resume(None, 7), resume(Some(7), 7), resume(Some(5), 7)], [(7, false), (7, false), (5, false)]);
    assert_eq!(resume(Some(5), 6 + MOST_BEHIND), (6 + MOST_BEHIND, false));
    assert_eq!(resume(Some(8), 7), (7, true));
}
