//! What the keeper looks after beside the step machine: certificates, the backups in its folder, and former members.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::join_all;
use k8s_openapi::jiff::Timestamp;
use tokio::task::JoinHandle;

use super::api_server::ApiServer;
use super::errands::MAX_LISTED;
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

#[derive(Default)]
pub struct Rounds {
    last: Option<Instant>,
    /// What the last round was made for.
    terms: (Option<Certificates>, Option<String>, Vec<String>),
    certificates: Vec<Certificate>,
    backups: Vec<Description>,
    owner: Option<String>,
    lookout: Option<JoinHandle<Option<String>>>,
    pub second_cluster: Option<String>,
}

impl Rounds {
    /// Makes a round if one is due, or if `has_news`.
    pub fn make(&mut self, journal: &Journal, orders: &EtcdMemberSpec, has_news: bool) {
        let Some(member) = &journal.member else { return };
        if let Some(seen) = self.lookout.as_mut().and_then(FutureExt::now_or_never) {
            (self.second_cluster, self.lookout) = (seen.unwrap_or_default(), None);
        }
        let terms = (journal.certificates, orders.backup_directory.clone(), orders.discard.clone());
        if !has_news && terms == self.terms && self.last.is_some_and(|last| last.elapsed() < EVERY) {
            return;
        }
        (self.last, self.terms) = (Some(Instant::now()), terms);
        let config = &member.good.config;
        let policy = journal.certificates.unwrap_or(Certificates { renew: false, ..Certificates::default() });
        let api_client = ApiServer::find().and_then(|api| api.etcd_certificate()).map(PathBuf::from);
        self.certificates = pki::sweep(config, api_client, policy, Timestamp::now().as_second());
        self.owner = member.identity.as_ref().map(|identity| backup::owner(&identity.cluster, config));
        self.tend_backups(orders);
        if self.lookout.is_none() {
            self.lookout = Some(tokio::spawn(second_cluster(journal.clone(), member.clone())));
        }
    }

    fn tend_backups(&mut self, orders: &EtcdMemberSpec) {
        let shelf = Shelf::Folder(orders.backup_directory.as_deref().unwrap_or(BACKUP_DIR).into());
        self.backups = shelf.list().unwrap_or_default();
        self.backups.retain(|backup| {
            let is_ours = Some(&backup.owner) == self.owner.as_ref() && backup.origin != Origin::User;
            let removal = (is_ours && orders.discard.contains(&backup.name)).then(|| shelf.remove(&backup.name));
            removal.is_none_or(|result| result.inspect_err(|error| tracing::warn!("{error:#}")).is_err())
        });
        self.backups.drain(..self.backups.len().saturating_sub(MAX_LISTED));
    }

    pub fn add_to(&self, report: &mut Report) {
        (report.certificates, report.backups, report.backup_owner) =
            (self.certificates.clone(), self.backups.clone(), self.owner.clone());
    }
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
