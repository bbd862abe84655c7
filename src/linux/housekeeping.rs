//! What the keeper looks after beside the step machine: certificates, the backups in its folder, former members and v2 data.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use futures::FutureExt;
use k8s_openapi::jiff::Timestamp;
use tokio::task::JoinHandle;

use super::api_server::ApiServer;
use super::job_work::{MAX_FAULTS, for_the_api};
use super::trust::{self, OldCa};
use super::v2_search::V2Search;
use crate::api::report::{Certificate, Report};
use crate::api::task::Origin;
use crate::backup::store::{BackupStore, Listing};
use crate::code::Notice;
use crate::etcd::connections::Connections;
use crate::keeper::survey::second_cluster;
use crate::settings::upkeep::{BACKUP_DIR, Certificates};
use crate::step::{Inbox, follow, preflight};
use crate::wire::journal::{Journal, Member};
use crate::{backup, pki};

/// Files that someone else has changed are noticed within this.
const EVERY: Duration = Duration::from_secs(15);
/// A folder that does not hang is read well within this.
const LISTED_WITHIN: Duration = Duration::from_millis(250);
/// After this, what was last seen in it is no longer known to be there.
const HUNG_AFTER: Duration = Duration::from_secs(60);
/// A search reads the member's whole log, so it is made seldom unless someone may be waiting for a warning to end.
const SEARCH_V2_EVERY: Duration = Duration::from_secs(600);
const SEARCH_V2_AGAIN_AFTER: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Housekeeping {
    last: Option<Instant>,
    /// What the last round was made for.
    terms: (Option<Certificates>, Option<String>, Vec<String>),
    /// The command that was running then, and whether a step was.
    occasion: (Option<String>, bool),
    certificates: Vec<Certificate>,
    pub old_cas: Vec<OldCa>,
    listed: Listing,
    owners: Vec<String>,
    /// The folder may be a network mount that hangs, so it is read beside the keeper's turns.
    listing: Option<(Instant, JoinHandle<Listing>)>,
    is_listing_due: bool,
    lookout: Option<JoinHandle<Option<String>>>,
    pub second_cluster: Option<String>,
    v2: V2Search,
    v2_warning: Option<Notice>,
}

impl Housekeeping {
    /// Makes a round if one is due, or if `has_news`. Says whether it has.
    pub async fn make(&mut self, journal: &Journal, inbox: &Inbox, has_news: bool) -> bool {
        let Some(member) = &journal.member else { return false };
        let orders = &inbox.orders;
        if let Some(seen) = self.lookout.as_mut().and_then(FutureExt::now_or_never) {
            (self.second_cluster, self.lookout) = (seen.unwrap_or_default(), None);
        }
        let terms = (journal.certificates, orders.backup_directory.clone(), orders.discard.clone());
        let occasion = (inbox.request.as_ref().map(|request| request.id.clone()), journal.step().is_some());
        let has_news = has_news || self.last.is_none() || terms != self.terms;
        let is_due = has_news || occasion != self.occasion || self.last.is_some_and(|last| last.elapsed() >= EVERY);
        if is_due {
            (self.last, self.terms, self.occasion, self.is_listing_due) = (Some(Instant::now()), terms, occasion, true);
            self.look_around(journal, member);
            self.look_for_v2_data(journal);
        }
        // A backup that has just been saved should be in the same report as the news of it, and a listing that was
        // under way may have missed it.
        self.take_listing(has_news).await;
        if self.listing.is_none() && std::mem::take(&mut self.is_listing_due) {
            let (folder, discard, owners) =
                (orders.backup_directory.clone(), orders.discard.clone(), self.owners.clone());
            self.listing =
                Some((Instant::now(), tokio::task::spawn_blocking(move || tend_backups(folder, &discard, &owners))));
        }
        self.take_listing(has_news).await;
        is_due
    }

    async fn take_listing(&mut self, may_wait: bool) {
        if let Some((_, listing)) = self.listing.as_mut().filter(|(_, listing)| may_wait || listing.is_finished())
            && let Ok(listed) = tokio::time::timeout(LISTED_WITHIN, listing).await
        {
            (self.listed, self.listing) = (listed.unwrap_or_default(), None);
        } else if self.listing.as_ref().is_some_and(|(began, _)| began.elapsed() >= HUNG_AFTER) {
            self.listed =
                Listing { backups: Vec::new(), faults: vec!["the backup folder hangs; check its mount".into()] };
        }
    }

    /// Whether a certificate may have ended, which open connections would hide.
    pub fn doubts_connections(&self) -> bool {
        let now = Timestamp::now().as_second();
        let has_ended = |it: &Certificate| crate::api::seconds(&it.not_after).is_some_and(|end| end < now);
        !self.old_cas.is_empty() || self.certificates.iter().any(has_ended)
    }

    /// Has the next turn make a round.
    pub fn hasten(&mut self) {
        self.last = None;
    }

    pub fn is_listing(&self) -> bool {
        self.listing.is_some()
    }

    fn look_around(&mut self, journal: &Journal, member: &Member) {
        let config = &member.good.config;
        let policy = journal.certificates.unwrap_or(Certificates { renew: false, ..Certificates::default() });
        let api_client = ApiServer::find().and_then(|api| api.etcd_certificate()).map(PathBuf::from);
        let now = Timestamp::now().as_second();
        self.certificates = pki::sweep(config, api_client, policy, now);
        self.old_cas = trust::old_cas(config, true);
        trust::correct(&mut self.certificates, &self.old_cas, now);
        self.owners =
            member.identity.as_ref().map(|identity| backup::owners(&identity.cluster, config)).unwrap_or_default();
        if self.lookout.is_none() {
            // A member that is gone is slow to say nothing, so this runs beside the keeper's turns.
            let journal = journal.clone();
            self.lookout =
                Some(tokio::task::spawn_local(async move { second_cluster(&Connections::default(), &journal).await }));
        }
    }

    fn look_for_v2_data(&mut self, journal: &Journal) {
        let Some(config) = follow::awaits_3_6(journal) else {
            (self.v2, self.v2_warning) = Default::default();
            return;
        };
        let every = if self.v2_warning.is_some() { SEARCH_V2_AGAIN_AFTER } else { SEARCH_V2_EVERY };
        self.v2_warning = self.v2.latest(config, every).and_then(|found| preflight::v2_warning(config, &found.ok()?));
    }

    pub fn add_to(&self, report: &mut Report) {
        report.warnings.extend(self.v2_warning.clone());
        let Listing { backups, faults } = &self.listed;
        (report.certificates, report.backups, report.backup_faults) =
            (self.certificates.clone(), backups.clone(), faults.clone());
        // The first two are those of the CA's file as it is now.
        let is_of_use = |(index, owner): &(usize, &String)| *index < 2 || backups.iter().any(|it| it.owner == **owner);
        report.backup_owners =
            self.owners.iter().enumerate().filter(is_of_use).map(|(_, owner)| owner.clone()).collect();
    }
}

/// Removes what retention lets go, and returns the newest of the rest.
fn tend_backups(folder: Option<String>, discard: &[String], owners: &[String]) -> Listing {
    let store = BackupStore::Folder(folder.as_deref().unwrap_or(BACKUP_DIR).into());
    let unlisted = |error: anyhow::Error| Listing { backups: Vec::new(), faults: vec![format!("{error:#}")] };
    let Listing { mut backups, mut faults } = store.list().unwrap_or_else(unlisted);
    backups.retain(|backup| {
        let is_ours = owners.contains(&backup.owner) && backup.origin != Origin::User;
        let removal = (is_ours && discard.contains(&backup.name)).then(|| store.remove(&backup.name));
        removal.is_none_or(|result| result.inspect_err(|error| tracing::warn!("{error:#}")).is_err())
    });
    faults.truncate(MAX_FAULTS);
    Listing { backups: for_the_api(backups), faults }
}
