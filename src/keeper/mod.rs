//! The keeper's loop: it looks at its node, asks the step machine, and acts. All else is behind `Host`.

mod act;
pub mod command;
mod detour;
mod duty;
pub mod host;
mod jobs;
mod look;
pub mod mail;
pub mod port;
mod setback;
pub mod survey;

use std::rc::Rc;
use std::sync::Arc;

use self::detour::Detour;
use self::host::{Effect, Etcd, Host};
use self::jobs::Jobs;
use self::look::Looker;
use self::mail::Delivery;
use self::port::Port;
use crate::api::report::{Health, Report, Verdict};
use crate::code::{Code, Notice};
use crate::ids::{Millis, NodeName};
use crate::step::observation::Background;
use crate::step::outage::Way;
use crate::step::reason::Reason;
use crate::step::{self, Inbox, Memory};
use crate::wire::journal::Journal;
use crate::wire::messages::{KeeperStatus, REPEAT_EVERY};

/// While the member is down, each look that comes late adds to its downtime.
const PACE_DISTURBED: Millis = 50;
/// While others wait for this node's word.
const PACE_ALERT: Millis = 250;
/// At rest, and once a wait has turned out to be long.
pub const PACE_CALM: Millis = 2_000;
/// How long an unchanged report keeps a quick pace.
const HASTE_LASTS: Millis = 60_000;
/// One command may ask a stand-in for several things, each over a new connection.
const STAYS_IDLE_FOR: Millis = 5_000;

#[derive(Clone, Default)]
pub struct Options {
    pub node: NodeName,
    /// What the agent knows this keeper's manifest by.
    pub build: String,
    /// It is no pod, and ends with the command that started it.
    pub stands_in: bool,
}

#[derive(Default)]
struct Keeper {
    options: Options,
    journal: Arc<Journal>,
    /// The journal in memory is ahead of the disk.
    is_unsaved: bool,
    inbox: Inbox,
    is_told_to_leave: bool,
    keys: Delivery,
    memory: Memory,
    looker: Looker,
    detour: Detour,
    setback: setback::Backoff,
    jobs: Jobs,
    duties: duty::Duties,
    /// The step for which a defragmentation was started.
    defragmenting: Option<u32>,
    port: Port,
    status: Option<Rc<KeeperStatus>>,
    last_news: Millis,
    last_sent: Millis,
}

/// Only a stand-in ever returns.
pub async fn run(host: &mut impl Host, options: Options) -> Result<(), Reason> {
    let mut keeper = Keeper { options, ..Keeper::default() };
    keeper.load(host).await?;
    let mut last_needed = host.now();
    loop {
        let pause = keeper.turn(host).await;
        if keeper.inbox.request.is_some() || !keeper.journal.is_idle() || keeper.is_unsaved {
            last_needed = host.now();
        } else if keeper.options.stands_in && host.now() - last_needed >= STAYS_IDLE_FOR && !host.has_request() {
            return Ok(());
        }
        host.pause(pause).await;
    }
}

impl Keeper {
    /// Without its journal the keeper cannot know what is safe, so it does nothing until that can be read.
    async fn load(&mut self, host: &mut impl Host) -> Result<(), Reason> {
        self.journal = loop {
            match host.load().map_err(Reason::JournalDamaged) {
                Ok(journal) => break journal.into(),
                Err(damage) if self.options.stands_in => return Err(damage),
                Err(damage) => self.publish(host, Report { problem: Some(damage.notice()), ..Report::default() }),
            }
            host.pause(PACE_CALM).await;
        };
        self.port.follow(&self.journal);
        host.show(&self.port);
        Ok(())
    }

    /// Returns how long to pause before the next.
    async fn turn(&mut self, host: &mut impl Host) -> Millis {
        self.is_unsaved = self.is_unsaved && host.perform(Effect::Save(&self.journal)).await.is_err();
        if let Some(mail) = host.mail() {
            (self.is_told_to_leave, self.inbox, self.keys) = (mail.inbox.leave, mail.inbox, mail.keys);
        }
        self.inbox.leave =
            self.is_told_to_leave || host.is_released() || self.options.stands_in && !host.is_installed();
        let journal = &self.journal.clone();
        let has_news = match &journal.member {
            Some(member) => self.jobs.tend(host, self.inbox.orders.node_job.as_ref(), &self.keys, member).await,
            None => false,
        };
        self.duties.tend(host, journal, &self.inbox).await;
        if host.keep_house(journal, &self.inbox, has_news).await && !journal.is_busy() {
            host.etcd().hang_up();
        }
        let detour = self.detour.observe(host);
        let mut seen = match self.looker.look(host, journal, &self.inbox, detour).await {
            Ok(seen) => seen,
            Err(error) => {
                self.detour.stop_holding(host, journal).await;
                act::try_to(host, Effect::ResetKubeletCalls(false)).await;
                let last = self.status.as_ref().map(|status| status.report.clone()).unwrap_or_default();
                self.publish(host, Report { problem: Some(act::disk_fault(&error)), health: None, ..last });
                return PACE_CALM;
            }
        };
        if self.port.note_reached(&seen.survey) {
            host.show(&self.port);
        }
        let is_defragmenting = self.defragmenting == Some(journal.steps);
        seen.defrag = if is_defragmenting { host.defragmentation() } else { Background::NotStarted };
        seen.setback = self.setback.of(journal.steps, host.now());
        seen.has_laggards = host.has_laggards();
        let household = host.household(seen.process.as_ref());
        (seen.has_old_ca, seen.wrong_ca) = (household.old_ca.is_some(), household.wrong_ca);
        seen.second_cluster = household.second_cluster;

        let decision = step::decide(journal, &self.inbox, &seen, &mut self.memory);
        let report = step::report::report(journal, &seen, &decision.action);
        let retires = matches!(decision.action, step::Action::Retire(_));
        let moves_leader = matches!(decision.action, step::Action::MoveLeader(_)) && journal.step().is_some();
        if decision.action == step::Action::MoveClients {
            // A call that is to wait must not reach the member after its last write was seen to end.
            self.detour.steer(host, journal, &decision.way, &seen).await;
        }
        let outcome = self.act(host, decision.action, &seen).await;
        // A member whose manifest cannot be retired is not going to stop.
        let way = if retires && outcome.is_err() && decision.way == Way::Held { Way::Own } else { decision.way };
        let has_steered = self.detour.steer(host, &self.journal, &way, &seen).await;
        self.detour.tell_of_laggards(host, &self.journal, decision.laggards, &seen).await;
        act::try_to(host, Effect::ResetKubeletCalls(decision.resets_kubelet_calls)).await;
        if let Some(member) = journal.member.as_ref().filter(|_| decision.warms_database) {
            act::try_to(host, Effect::WarmDatabase(&member.good.config)).await;
        }
        self.close_streams(host, &seen, retires && outcome.is_ok()).await;

        let is_set_back = self.setback.of(journal.steps, host.now()).is_some_and(|setback| !setback.is_over);
        let (report, pause) = match (outcome, report) {
            // etcd refuses a change of membership for a few seconds after the one before.
            (Err(problem), _) if self.journal.rebuild().is_some() => (
                step::report::describe(&self.journal, &seen, Some(Reason::Refused(problem.message).notice())),
                PACE_ALERT,
            ),
            // As a problem of the node it would have the order withdrawn, which ends it, and the order would come again.
            (Err(problem), _) if moves_leader || is_set_back => {
                (step::report::describe(&self.journal, &seen, Some(problem)), PACE_CALM)
            }
            (Err(problem), _) => {
                let report = step::report::describe(&self.journal, &seen, Some(problem.clone()));
                (Report { problem: Some(problem), ..report }, PACE_CALM)
            }
            (Ok(()), Some(mut report)) if !has_steered => {
                report.problem = report.problem.or_else(|| self.certificate_problem(household.old_ca));
                let pace = self.pace(&report, household.is_listing, host.now());
                (report, pace)
            }
            (Ok(()), _) => return 0,
        };
        self.publish(host, report);
        pause
    }

    /// The member may well be serving its open connections, so this must keep it from being taken for broken.
    fn certificate_problem(&self, old_ca: Option<String>) -> Option<Notice> {
        let fault = self.looker.certificate_fault.as_ref()?;
        let remedy = old_ca.unwrap_or_else(|| "renew etcd's certificates".into());
        Some(Notice::new(
            Code::CertificateRefused,
            format!("no new connection to the member can be made ({fault}); {remedy}"),
        ))
    }

    fn pace(&self, report: &Report, is_listing: bool, now: Millis) -> Millis {
        let is_hasty = now - self.last_news < HASTE_LASTS;
        let is_alert = report.step.is_some()
            || self.jobs.is_running()
            || is_listing
            || report.preflight.as_ref().is_some_and(|preflight| preflight.verdict == Verdict::Running)
            || report.members.iter().any(|member| member.health != Health::Healthy);
        match (self.journal.is_busy(), is_hasty) {
            (true, true) => PACE_DISTURBED,
            (true, false) => PACE_ALERT,
            (false, true) if is_alert => PACE_ALERT,
            (false, _) => PACE_CALM,
        }
    }

    fn publish(&mut self, host: &mut impl Host, mut report: Report) {
        host.add_household(&mut report);
        report.duty = self.duties.outcome.clone();
        (report.node_job, report.node_job_progress) = (self.jobs.outcome.clone(), self.jobs.progress);
        let (database, told) = (report.database, self.status.as_ref().and_then(|status| status.report.database));
        report.database = told.filter(|told| database.is_none_or(|now| told.is_close_to(now))).or(database);
        host.measure(self.journal.steps, &report, database);

        let (now, reply) = (host.now(), &self.journal.reply);
        let status = match &self.status {
            Some(last) if last.report == report && last.reply == *reply && now - self.last_sent < REPEAT_EVERY => {
                return;
            }
            Some(last) if last.report == report && last.reply == *reply => last.clone(),
            last => {
                if let Some(news) =
                    saying(&report).filter(|news| Some(*news) != last.as_ref().and_then(|it| saying(&it.report)))
                {
                    tracing::info!("{news}");
                }
                self.last_news = now;
                let Options { node, build, .. } = self.options.clone();
                Rc::new(KeeperStatus { node, build, report, reply: reply.clone() })
            }
        };
        host.publish(&status);
        (self.status, self.last_sent) = (Some(status), now);
    }
}

fn saying(report: &Report) -> Option<&String> {
    report.problem.as_ref().map(|problem| &problem.message).or(report.step.as_ref().map(|step| &step.message))
}
