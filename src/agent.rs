//! The agent's loop: it installs the keeper, and carries orders to it and its reports back.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Result, anyhow, bail};

use crate::api::NAMESPACE;
use crate::api::change_log::LogOrder;
use crate::api::failure::{Backoff, Failure};
use crate::api::member::{EtcdMemberSpec, NodeJob};
use crate::api::report::Report;
use crate::code::{Code, Notice};
use crate::ids::Millis;
use crate::settings::upkeep::S3;
use crate::wire::keys::Keys;
use crate::wire::messages::{KEEPER_SILENT_AFTER, KeeperStatus, ToKeeper};

/// How often a missing keeper is looked for.
const RETRY: Millis = 500;
/// How often the keeper's manifest is checked, and the report vouched for, while nothing happens.
pub const IDLE: Millis = 5_000;
/// The kubelet restarts a keeper within this, and that is not worth a report.
pub const KEEPER_GRACE: Millis = 3_000;
const SWEEP_EVERY: Millis = 300_000;
const READ_KEYS_EVERY: Millis = 30_000;

/// The node's EtcdMember.
#[derive(Clone, Default)]
pub struct Member {
    pub spec: Rc<EtcdMemberSpec>,
    pub report: Option<Rc<Report>>,
}

pub enum Heard {
    Nothing,
    /// The keeper's newest, and when it came.
    Status(Rc<KeeperStatus>, Millis),
    Closed,
}

pub trait Host {
    fn now(&self) -> Millis;
    /// A word from the keeper ends it early, and so does a change of the EtcdMember.
    async fn pause(&mut self, time: Millis) -> Heard;

    /// `None` until the API has answered.
    fn member(&mut self) -> Option<Option<Member>>;
    /// While it is `distrusted`, the old copy is withheld.
    fn list_again(&mut self, is_distrusted: bool);
    async fn learn_servers(&mut self);
    /// Fails unless the EtcdMember is still as `member` last gave it.
    async fn write_report(&mut self, report: Report) -> Result<(), Failure>;
    /// Has the Lease renewed for a while, or no longer.
    fn vouch(&mut self, is_report_current: bool);
    async fn read_secret(&mut self, name: &str) -> Result<BTreeMap<String, String>, Failure>;

    /// Each says whether it has worked.
    async fn connect(&mut self) -> bool;
    async fn send(&mut self, message: ToKeeper) -> bool;

    /// What the keeper that this agent installs calls itself.
    fn build(&self) -> &str;
    fn has_keeper(&self) -> bool;
    /// The file that `release --local` has left, if it has.
    fn release_file(&self) -> Option<&'static str>;
    /// Makes the next move, and says whether none is left. A keeper is replaced only if it `may_go`.
    fn install(&mut self, running_build: Option<&str>, may_go: bool) -> Result<bool>;
    fn install_failure(&self) -> Option<Notice>;
    fn stand_down(&mut self) -> Result<()>;
}

/// What has been said on one connection to the keeper.
#[derive(Default)]
struct Conversation {
    /// `Some(None)` is the word to leave.
    told: Option<Option<Rc<EtcdMemberSpec>>>,
    /// The task whose keys were last sent.
    keys_sent_for: Option<String>,
    log_keys_sent: Option<(S3, Millis)>,
    heard: Option<Rc<KeeperStatus>>,
}

#[derive(Default)]
struct Agent {
    link: Option<Conversation>,
    last_contact: Millis,
    /// While writes of the report fail, with the time of the next try.
    backoff: Option<(Backoff, Millis)>,
}

pub async fn run(host: &mut impl Host) {
    let (mut agent, mut swept) = (Agent { last_contact: host.now(), ..Agent::default() }, host.now());
    loop {
        let is_settled = agent.turn(host).await;
        match (host.pause(if is_settled { IDLE } else { RETRY }).await, &mut agent.link) {
            (Heard::Status(status, at), Some(link)) => (link.heard, agent.last_contact) = (Some(status), at),
            (Heard::Closed, Some(_)) => agent.lose_keeper(host),
            (Heard::Nothing, _) | (_, None) => {}
        }
        if host.now() - swept >= SWEEP_EVERY {
            swept = host.now();
            host.list_again(false);
            host.learn_servers().await;
        }
    }
}

/// `None` if the API has not answered.
async fn read_keys(host: &mut impl Host, s3: &S3) -> Option<Result<Keys, String>> {
    let name = &s3.secret_name;
    match host.read_secret(name).await {
        Ok(data) => Some(
            Keys::read(|key| data.get(key).cloned(), s3.instance_role)
                .map_err(|key| format!("the Secret {NAMESPACE}/{name} has no {key} that can be used; add it")),
        ),
        Err(Failure::Unanswered(_)) => None,
        Err(failure) => Some(Err(format!("the Secret {NAMESPACE}/{name} cannot be read ({failure}); create it"))),
    }
}

impl Agent {
    /// Returns whether nothing is left to try again.
    async fn turn(&mut self, host: &mut impl Host) -> bool {
        // Until the API has answered, an absent EtcdMember does not mean that the cluster is released.
        let Some(member) = host.member() else { return true };
        if self.link.is_none() && host.connect().await {
            self.link = Some(Conversation::default());
        }
        let installed = if member.is_some() { self.install_keeper(host) } else { host.stand_down().map(|()| true) };
        let Some(member) = member else {
            self.tell(host, None).await;
            host.vouch(false);
            return self.link.is_some() || !host.has_keeper();
        };
        // A keeper that is about to be replaced must not begin a step.
        let is_stuck = installed.is_err() || host.install_failure().is_some();
        if self.heard().is_some_and(|heard| heard.build == host.build() || heard.report.step.is_some() || is_stuck) {
            self.tell(host, Some(&member.spec)).await;
        }
        let has_keys = self.send_keys(host, member.spec.node_job.as_ref()).await
            && self.send_log_keys(host, member.spec.change_log.as_ref()).await;
        let is_installed = has_keys && matches!(installed, Ok(true));
        let failure = installed
            .err()
            .map(|error| Notice::new(Code::KeeperNotInstalled, format!("the keeper is not installed: {error}")));
        let failure = failure.or_else(|| host.install_failure());
        self.report(host, member.report.as_deref(), failure).await && is_installed && self.link.is_some()
    }

    fn heard(&self) -> Option<&KeeperStatus> {
        self.link.as_ref()?.heard.as_deref()
    }

    /// A keeper is replaced only between steps.
    fn install_keeper(&self, host: &mut impl Host) -> Result<bool> {
        if let Some(file) = host.release_file() {
            host.stand_down()?;
            bail!("the node was released with `release --local`; remove {file} from its manifest folder");
        }
        let is_between_steps = match self.heard() {
            Some(heard) => heard.report.step.is_none(),
            None => self.link.is_none() && host.now() - self.last_contact >= KEEPER_GRACE,
        };
        let installed = host.install(self.heard().map(|heard| heard.build.as_str()), is_between_steps);
        installed.map_err(|error| anyhow!("{error:#}; make room in that folder, or make it writable"))
    }

    /// The keeper has no way to the API. Returns whether nothing is left to try again.
    async fn send_keys(&mut self, host: &mut impl Host, job: Option<&NodeJob>) -> bool {
        let sent_for = self.link.as_ref().and_then(|link| link.keys_sent_for.as_ref());
        let unsent = job.filter(|job| job.has_secret() && sent_for != Some(&job.task));
        let Some((job, s3)) = unsent.and_then(|job| Some((job, job.storage.s3.as_ref()?))) else { return true };
        let Some(link) = &mut self.link else { return false };
        let Some(keys) = read_keys(host, s3).await else { return false };
        link.keys_sent_for = host.send(ToKeeper::Keys(job.task.clone(), keys)).await.then(|| job.task.clone());
        link.keys_sent_for.is_some()
    }

    /// The same for the change log, whose Secret may change under it.
    async fn send_log_keys(&mut self, host: &mut impl Host, order: Option<&LogOrder>) -> bool {
        // A keeper of another build may not know the message.
        let link = self.link.as_mut().filter(|link| link.heard.as_ref().is_some_and(|it| it.build == host.build()));
        let Some((link, s3)) = link.zip(order.and_then(LogOrder::with_secret)) else { return true };
        if link.log_keys_sent.as_ref().is_some_and(|(sent, at)| sent == s3 && host.now() - at < READ_KEYS_EVERY) {
            return true;
        }
        let Some(keys) = read_keys(host, s3).await else { return false };
        let is_sent = host.send(ToKeeper::LogKeys(s3.secret_name.clone(), keys)).await;
        link.log_keys_sent = is_sent.then(|| (s3.clone(), host.now()));
        is_sent
    }

    async fn tell(&mut self, host: &mut impl Host, orders: Option<&Rc<EtcdMemberSpec>>) {
        let Some(link) = self.link.as_mut().filter(|link| link.told.as_ref().map(Option::as_ref) != Some(orders))
        else {
            return;
        };
        link.told = Some(orders.cloned());
        if !host.send(orders.map_or(ToKeeper::Leave, |orders| ToKeeper::Orders(Box::new((**orders).clone())))).await {
            self.lose_keeper(host);
        }
    }

    fn lose_keeper(&mut self, host: &impl Host) {
        (self.link, self.last_contact) = (None, host.now());
    }

    /// Writes the report if it has changed. Returns whether the API now holds it.
    async fn report(&mut self, host: &mut impl Host, stored: Option<&Report>, not_installed: Option<Notice>) -> bool {
        let silence = host.now() - self.last_contact;
        let report = match self.heard().map(|heard| &heard.report) {
            Some(heard) if silence < KEEPER_SILENT_AFTER && not_installed.is_none() => Cow::Borrowed(heard),
            Some(heard) => {
                let warnings = heard.warnings.iter().cloned().chain(not_installed).collect();
                Cow::Owned(Report { keeper_down: silence >= KEEPER_SILENT_AFTER, warnings, ..heard.clone() })
            }
            None if silence < KEEPER_GRACE => return false,
            None => {
                Cow::Owned(Report { keeper_down: true, problem: not_installed, ..stored.cloned().unwrap_or_default() })
            }
        };
        if stored != Some(&report) {
            if self.backoff.as_ref().is_some_and(|(_, next_try)| host.now() < *next_try) {
                return false;
            }
            if let Err(failure) = host.write_report(report.into_owned()).await {
                self.fail(host, &failure);
                return false;
            }
            self.backoff = None;
        }
        host.vouch(true);
        true
    }

    fn fail(&mut self, host: &mut impl Host, failure: &Failure) {
        match failure {
            Failure::Stale(_) => return host.list_again(false),
            Failure::Unanswered(_) => host.list_again(true),
            Failure::Refused { .. } => {}
        }
        tracing::warn!("cannot write the report: {failure}");
        let (backoff, next_try) = self.backoff.get_or_insert_with(|| (Backoff::new(host.now()), 0));
        *next_try = host.now() + backoff.wait().as_millis() as Millis;
    }
}
