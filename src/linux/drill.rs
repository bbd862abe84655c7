//! A drill: fills a scratch copy, reads all that is in it, and comes to a verdict.

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use k8s_openapi::jiff::Timestamp;

use super::scratch_copy::{NodeApi, Recipe, ScratchCopy, Unfit, step_back};
use crate::api::backup::Description;
use crate::api::drill::{self, Drill, DrillSource, DrillVerdict};
use crate::api::task::Progress;
use crate::backup::check::{self, Damaged, Identities};
use crate::backup::contents::Contents;
use crate::backup::kit::Kit;
use crate::backup::store::{BackupStore, Stored};
use crate::backup::wait;
use crate::ids::NodeName;
use crate::kube_api::census::{self, Unread};
use crate::settings::config::MemberConfig;
use crate::settings::version::Version;

const LONGEST: Duration = Duration::from_secs(2 * 3_600);
/// Each is two writes to the API, and the operator gives up after 120 s without one.
const TICK_SECONDS: u64 = 20;

/// The node that drills.
pub struct Site<'a> {
    pub node: &'a NodeName,
    pub member: &'a MemberConfig,
    pub tell: &'a dyn Fn(Progress),
}

/// What came with a snapshot.
pub struct Filled {
    /// The snapshot must hold at least this.
    pub revision: i64,
    pub kit: Option<Vec<u8>>,
}

pub struct Drilled {
    pub record: Drill,
    is_damaged: bool,
}

impl Drilled {
    /// Returns the description as it now is.
    pub fn record_beside(&self, store: &BackupStore, backup: &Description) -> Result<Description> {
        store.amend(backup, |backup| (backup.drill, backup.damaged) = (Some(self.record.clone()), self.is_damaged))
    }
}

impl Site<'_> {
    fn start(&self, size: u64, limit: Duration, tick: &dyn Fn()) -> Result<(ScratchCopy, String)> {
        let (api, image) = (NodeApi::read()?, &self.member.image);
        let api_image = api.component.image.clone();
        let recipe =
            Recipe { member: self.member, etcd_image: image, tools_image: image, api_server: Some(api), size, limit };
        Ok((ScratchCopy::start(recipe, tick)?, api_image))
    }

    /// A copy with an API server that is ready, for as long as `limit`.
    pub fn open(&self, stored: Stored, keys: &Identities, limit: Duration) -> Result<(ScratchCopy, kube::Client)> {
        self.check_can_open(&stored, keys)?;
        step_back();
        let (copy, place) = (self.start(stored.snapshot_size(), limit, &|| {})?.0, stored.place.clone());
        let mut snapshot = copy.intake()?;
        self.pour(stored, keys, &mut snapshot)?;
        let opened = (copy.restore(snapshot, &|| {}))
            .and_then(|(_, mut etcd)| wait(crate::etcd::open_up(&mut etcd)))
            .and_then(|_| self.serve(&copy, &|| {}));
        opened.map_err(|error| error.context(place)).map(|(client, _)| (copy, client))
    }

    fn check_can_open(&self, stored: &Stored, keys: &Identities) -> Result<()> {
        let (Some(backup), place) = (&stored.description, &stored.place) else { return Ok(()) };
        ensure!(!backup.encrypted || !keys.is_empty(), "{place} is encrypted; run this on a node, with --identity");
        let minors = backup.etcd_version.parse::<Version>().ok().zip(self.member.version());
        ensure!(
            minors.is_none_or(|(stored, own)| stored.minor <= own.minor),
            "{place} is of etcd {}, which this node's older etcd cannot open; run `etcd-warden backup save` for one that it can",
            backup.etcd_version
        );
        Ok(())
    }

    fn pour(&self, stored: Stored, keys: &Identities, snapshot: &mut dyn Write) -> Result<Filled> {
        let verified = check::verify(stored, keys, snapshot, self.tell)?;
        verified.opened()?;
        Ok(Filled { revision: verified.revision(), kit: verified.kit })
    }

    /// The server is never ready without its Secrets, so they are asked for first, which gives the cause.
    fn serve(&self, copy: &ScratchCopy, tick: &dyn Fn()) -> Result<(kube::Client, u64)> {
        let client = copy.serve(tick)?;
        let secrets = wait(census::read_secrets(&client, tick))?;
        copy.await_path(&client, "/readyz", tick).map(|()| (client, secrets))
    }

    pub fn drill_stored(&self, stored: Stored, keys: &Identities) -> Result<Drilled> {
        self.check_can_open(&stored, keys)?;
        step_back();
        let is_plain = keys.is_empty() || stored.description.as_ref().is_some_and(|it| !it.encrypted);
        let source = if is_plain { DrillSource::Stored } else { DrillSource::Identity };
        self.drill(source, stored.snapshot_size(), |snapshot| self.pour(stored, keys, snapshot))
    }

    /// An error means that there is no verdict: the node is at fault, or the way to the backup.
    pub fn drill(
        &self,
        source: DrillSource,
        size: u64,
        fill: impl FnOnce(&mut dyn Write) -> Result<Filled>,
    ) -> Result<Drilled> {
        let began = Instant::now();
        let tick = &|| (self.tell)(Progress { done: began.elapsed().as_secs() / TICK_SECONDS, total: 0 });
        let (copy, api_server_image) = self.start(size, LONGEST, tick)?;
        let mut record = Drill {
            format_version: drill::FORMAT_VERSION,
            source,
            node: self.node.clone(),
            etcd_image: self.member.image.clone(),
            api_server_image,
            ..Drill::default()
        };
        let mut snapshot = copy.intake()?;
        let filled = fill(&mut snapshot);
        let examine = |filled: Filled| {
            step_back();
            let (contents, mut etcd) = copy.restore(snapshot, tick)?;
            let revision = wait(crate::etcd::open_up(&mut etcd))?;
            check_contents(&contents, revision, filled.revision)?;
            record.kit_fits = filled.kit.map_or(Ok(false), |kit| check_kit(&kit, &contents))?;
            let (client, secrets) = self.serve(&copy, tick)?;
            let census = wait(census::take(&client, tick))?;
            record.secret_read = secrets > 0;
            (record.kinds, record.objects) = (census.counts.len() as u64, census.counts.values().sum());
            record.counts = census.counts.into_iter().filter(|(_, count)| *count > 0).collect();
            record.skipped = census.skipped.into_iter().collect();
            Ok(())
        };
        let outcome = filled.and_then(examine);
        // A copy that has been ended fails whatever is being read from it.
        let fault = outcome.err().map(|error| copy.check().err().unwrap_or(error));
        let is_damaged = fault.as_ref().is_some_and(anyhow::Error::is::<Damaged>);
        match fault {
            None => record.verdict = DrillVerdict::Passed,
            Some(error)
                if is_damaged || error.is::<Unfit>() || error.downcast_ref().is_some_and(Unread::is_of_the_data) =>
            {
                record.message = error.root_cause().to_string();
            }
            Some(error) => return Err(error),
        }
        (record.at, record.seconds) = (crate::api::time_of(Timestamp::now().as_second()), began.elapsed().as_secs());
        Ok(Drilled { record, is_damaged })
    }
}

/// An API server would fill an empty database with objects of its own.
fn check_contents(contents: &Contents, revision: i64, described: i64) -> Result<()> {
    ensure!(contents.has_cluster, Unfit("it holds no Kubernetes cluster".into()));
    ensure!(revision >= described, Unfit(format!("it ends at revision {revision}, and should reach {described}")));
    Ok(())
}

/// What a kit lacks is in its description already.
fn check_kit(packed: &[u8], contents: &Contents) -> Result<bool> {
    let check = |kit: Kit| match kit.lacks().is_empty() {
        true => kit
            .check_keys(contents)
            .and(kit.check_encryption(contents, kit.encryption_file().as_deref()))
            .map(|()| true),
        false => Ok(false),
    };
    Ok(Kit::unpack(packed).and_then(check).map_err(|error| Unfit(format!("its kit is of no use: {error:#}")))?)
}
