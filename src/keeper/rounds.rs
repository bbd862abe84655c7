//! What the keeper looks after beside the step machine: certificates, the backups in its folder, and former members.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::join_all;
use k8s_openapi::jiff::Timestamp;
use tokio::task::JoinHandle;

use super::api_server::ApiServer;
use super::errand_work::MAX_LISTED;
use crate::api::backup::Description;
use crate::api::member::EtcdMemberSpec;
use crate::api::report::{Certificate, Report};
use crate::api::task::Origin;
use crate::backup::shelf::Shelf;
use crate::etcd::Door;
use crate::etcd::survey::{Surveyor, peer_endpoint};
use crate::etcd::tls::Credentials;
use crate::settings::upkeep::{BACKUP_DIR, Certificates};
use crate::step::journal::{Journal, Member, Peer};
use crate::{backup, pki};

/// Files that someone else has changed are noticed within this.
const EVERY: Duration = Duration::from_secs(15);
/// A folder that does not hang is read well within this.
const LISTED_WITHIN: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Rounds {
    last: Option<Instant>,
    /// What the last round was made for.
    terms: (Option<Certificates>, Option<String>, Vec<String>),
    certificates: Vec<Certificate>,
    backups: Vec<Description>,
    owner: Option<String>,
    /// The folder may be a network mount that hangs, so it is read beside the keeper's turns.
    listing: Option<JoinHandle<Vec<Description>>>,
    is_listing_due: bool,
    lookout: Option<JoinHandle<Option<String>>>,
    pub second_cluster: Option<String>,
}

impl Rounds {
    /// Makes a round if one is due, or if `has_news`.
    pub async fn make(&mut self, journal: &Journal, orders: &EtcdMemberSpec, has_news: bool) {
        let Some(member) = &journal.member else { return };
        if let Some(seen) = self.lookout.as_mut().and_then(FutureExt::now_or_never) {
            (self.second_cluster, self.lookout) = (seen.unwrap_or_default(), None);
        }
        let terms = (journal.certificates, orders.backup_directory.clone(), orders.discard.clone());
        if has_news || terms != self.terms || self.last.is_none_or(|last| last.elapsed() >= EVERY) {
            (self.last, self.terms, self.is_listing_due) = (Some(Instant::now()), terms, true);
            self.look_around(journal, member);
        }
        if self.listing.is_none() && std::mem::take(&mut self.is_listing_due) {
            let (folder, discard, owner) =
                (orders.backup_directory.clone(), orders.discard.clone(), self.owner.clone());
            self.listing = Some(tokio::task::spawn_blocking(move || tend_backups(folder, &discard, owner)));
        }
        // A backup that has just been saved should be in the same report as the news of it.

        if let Some(listing) = self.listing.as_mut().filter(|listing| has_news || listing.is_finished())
            && let Ok(listed) = tokio::time::timeout(LISTED_WITHIN, listing).await
        {
            (self.backups, self.listing) = (listed.unwrap_or_default(), None);
        }
    }

    pub fn is_listing(&self) -> bool {
        self.listing.is_some()
    }

    fn look_around(&mut self, journal: &Journal, member: &Member) {
        let config = &member.good.config;
        let policy = journal.certificates.unwrap_or(Certificates { renew: false, ..Certificates::default() });
        let api_client = ApiServer::find().and_then(|api| api.etcd_certificate()).map(PathBuf::from);
        self.certificates = pki::sweep(config, api_client, policy, Timestamp::now().as_second());
        self.owner = member.identity.as_ref().map(|identity| backup::owner(&identity.cluster, config));

        if self.lookout.is_none() {
            self.lookout = Some(tokio::spawn(second_cluster(journal.clone(), member.clone())));
        }
    }

    pub fn add_to(&self, report: &mut Report) {
        (report.certificates, report.backups, report.backup_owner) =
            (self.certificates.clone(), self.backups.clone(), self.owner.clone());
    }
}

/// Removes what retention lets go, and returns the newest of the rest.
fn tend_backups(folder: Option<String>, discard: &[String], owner: Option<String>) -> Vec<Description> {
    let shelf = Shelf::Folder(folder.as_deref().unwrap_or(BACKUP_DIR).into());
    let mut backups = shelf.list().unwrap_or_default();
    backups.retain(|backup| {
        let is_ours = Some(&backup.owner) == owner.as_ref() && backup.origin != Origin::User;
        let removal = (is_ours && discard.contains(&backup.name)).then(|| shelf.remove(&backup.name));
        removal.is_none_or(|result| result.inspect_err(|error| tracing::warn!("{error:#}")).is_err())
    });
    backups.split_off(backups.len().saturating_sub(MAX_LISTED))
}

/// A member from before the restore that serves, and not in this cluster. One that is gone is slow to say nothing,
/// so this runs beside the keeper's turns.
async fn second_cluster(journal: Journal, member: Member) -> Option<String> {
    let record = journal.restoration?;
    let is_absent = |former: &&Peer| member.roster.iter().all(|peer| peer.peer_urls != former.peer_urls);
    let ask = async |former: &Peer| {
        let door = Door { endpoint: peer_endpoint(former)?, credentials: Credentials::of(&member.good.config) };
        let answer = Surveyor::default().ask_one(door).await?;
        (answer.serves && answer.cluster != record.lineage.cluster).then(|| former.label())
    };
    join_all(record.former.iter().filter(is_absent).map(ask)).await.into_iter().flatten().next()
}
