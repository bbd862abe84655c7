//! Looks at the node, and asks only what the present phase needs. The order of the looks is part of their safety.

use std::net::{IpAddr, SocketAddr};

use anyhow::Result;
use futures::future::join_all;

use super::act::try_to;
use super::host::{ANSWER_WITHIN, Disk, Effect, Etcd, Host};
use super::survey::{self, Questions, Surveyor};
use crate::api::report::{Preflight, Verdict};
use crate::ids::Millis;
use crate::safety::Doing;
use crate::settings::config::is_unit;
use crate::settings::relocation::address_of;
use crate::step::observation::{Asked, Clients, Detour, Observation};
use crate::step::reason::Reason;
use crate::step::{self, Inbox, moved, preflight};
use crate::step::{authority, relocate};
use crate::wire::journal::Purpose;
use crate::wire::journal::{Journal, Member, Peer, Phase, ProcessId, Work};
use crate::wire::messages::Command;
use crate::wire::rebuild::{Rebuild, Stage};

/// An etcd that still runs this long after its manifest has gone may not be stopping at all.
const STOPS_WITHIN: Millis = 5_000;
const HOPELESS_READ_WITHIN: Millis = 50;
/// What fails a client is tried again after this. What has worked holds for as long as the process and the phase do.
const TRY_AGAIN_AFTER: Millis = 2_000;

#[derive(Default)]
pub struct Looker {
    /// Why TLS with the own member failed in the last look.
    pub certificate_fault: Option<String>,
    surveyor: Surveyor,
    last_process: Option<ProcessId>,
    /// The last exit whose log has been read to its end.
    heard_exit: Option<String>,
    tried: Option<((u32, Phase, ProcessId), Millis, Clients)>,
    retiring_since: Option<Millis>,
    /// The last step for which every member was dialled afresh.
    dialled_for: u32,
    /// The legacy process that the base is known to match.
    read_from: Option<ProcessId>,
    rerouted: Vec<(SocketAddr, IpAddr)>,
}

/// What one look is made for.
#[derive(Clone, Copy)]
struct Occasion<'a> {
    journal: &'a Journal,
    member: &'a Member,
    inbox: &'a Inbox,
    phase: Option<Phase>,
}

impl Occasion<'_> {
    fn is_claiming(self) -> bool {
        matches!(self.phase, Some(Phase::Waiting | Phase::Claimed))
    }

    fn is_at(self, stages: &[Stage]) -> bool {
        self.journal.rebuild().is_some_and(|rebuild| stages.contains(&rebuild.stage))
    }

    fn is_typed(self, is_meant: fn(&Command) -> bool) -> bool {
        self.inbox.request.as_ref().is_some_and(|request| is_meant(&request.command))
    }

    fn is_creating(self) -> bool {
        self.journal.rebuild().is_some_and(|rebuild| rebuild.new_cluster().is_some())
    }
}

async fn ask_if<T>(is_needed: bool, question: impl Future<Output = T>) -> Asked<T> {
    if is_needed { Asked::Yes(question.await) } else { Asked::No }
}

impl Looker {
    pub async fn look(
        &mut self,
        host: &mut impl Host,
        journal: &Journal,
        inbox: &Inbox,
        detour: Detour,
    ) -> Result<Observation> {
        loop {
            let mut seen =
                Observation { boot: host.boot(), date: host.date(), detour: detour.clone(), ..Observation::default() };
            list_manifests(host, journal, &mut seen)?;
            let is_unread = journal.rebuild().is_none() && step::needs_reading(journal, &seen.manifests);
            if let Some(found) = seen.manifest().filter(|_| is_unread) {
                seen.reading = Some(host.read(&found.file).await);
            }
            let mut is_runtime_stuck = false;
            if let Some(member) = &journal.member {
                let at = Occasion { journal, member, inbox, phase: journal.step().map(|step| step.phase) };
                read_edit(host, at, &mut seen).await;
                match journal.rebuild() {
                    Some(rebuild) => look_at_rebuild(host, rebuild, &mut seen).await,
                    None => try_settings(host, at, &mut seen).await,
                }
                prepare_step(host, at, &mut seen).await;
                self.prepare_move(host, at, &mut seen).await;
                // Late, so that the answers are fresh when the decision is made.
                self.ask_around(host, at, &mut seen).await;
                is_runtime_stuck = self.look_for_exit(host, at, &mut seen).await.is_err();
                self.try_as_client(host, at, &mut seen).await;
                self.follow_legacy(host, at, &mut seen).await;
                look_at_trust(host, at, &mut seen).await;
                if seen.survey.own.is_none() && (!journal.is_disturbed() || seen.exit.is_some()) {
                    let own = address_of(&member.base).ok().map(|address| address.to_string());
                    seen.gone_address = host.lost_address(&member.good.config).filter(|lost| {
                        Some(lost) == own.as_ref()
                            || member.good.config.probe_endpoint().is_some_and(|url| url.host == *lost)
                    });
                }

                // Those may have taken seconds.
                Disk {
                    has_data: seen.has_data,
                    room: seen.room,
                    db_size: seen.db_size,
                    missing_file: seen.missing_file,
                } = host.disk(&member.good.config);
                if at.is_claiming() || seen.edit.is_some() {
                    seen.kubeadm_running = Asked::Yes(host.is_kubeadm_running());
                }
                let before = std::mem::take(&mut seen.manifests);
                list_manifests(host, journal, &mut seen)?;
                if seen.manifests != before {
                    (seen.reading, seen.exit) = (None, None);
                    // An edit that has come meanwhile must be read before anything may replace it.
                    if moved::is_edited(journal, &seen) {
                        continue;
                    }
                }
            }
            seen.now = host.now();
            seen.kubelet_syncing = is_kubelet_probing(host) && !is_runtime_stuck;
            return Ok(seen);
        }
    }

    async fn prepare_move(&mut self, host: &mut impl Host, at: Occasion<'_>, seen: &mut Observation) {
        let waiting = at.journal.step().filter(|step| step.phase == Phase::Waiting).and_then(|step| step.relocation());
        seen.place = waiting.map(|(relocation, _)| host.place(&at.member.good.config, relocation));
        let routes = relocate::reroutes(at.journal);
        if routes != self.rerouted {
            match host.perform(Effect::Reroute(&routes)).await {
                Ok(()) => self.rerouted = routes,
                Err(error) => seen.place.iter_mut().for_each(|place| place.fault = Some(format!("{error:#}"))),
            }
        }
    }

    async fn ask_around(&mut self, host: &mut impl Host, at: Occasion<'_>, seen: &mut Observation) {
        let Occasion { journal, member, phase, .. } = at;
        // An edit may have moved the member's address or its certificates.
        let moved = seen
            .edit
            .iter()
            .filter(|edit| moved::change(member, seen).is_some() || moved::has_other_client_url(member, &edit.config));
        let edit = seen.reading.iter().flatten().chain(moved).find(|it| it.runs).map(|it| it.config.clone());
        let config = edit.as_ref().or(journal.live_config(seen.manifest())).unwrap_or(&member.good.config);
        let before = host.process(config).map(|process| process.id);
        let runs = before.is_some();
        if at.is_claiming() && std::mem::replace(&mut self.dialled_for, journal.steps) != journal.steps {
            host.etcd().hang_up();
        }
        self.retiring_since = (phase == Some(Phase::Retiring)).then(|| self.retiring_since.unwrap_or(host.now()));
        let is_left_running = self.retiring_since.is_some_and(|since| host.now() - since >= STOPS_WITHIN);
        // Of two members the other cannot serve either, and waiting for its read would keep this one down.
        let is_down = phase == Some(Phase::Retiring) && !is_left_running || phase == Some(Phase::Gating) && !runs;
        let questions = Questions {
            read_within: if is_down && member.voters() == 2 { HOPELESS_READ_WITHIN } else { ANSWER_WITHIN },
            // A member that is stopping may hold a question for seconds.
            own: at.is_claiming()
                || phase.is_none() && (journal.rebuild().is_none() || seen.manifest().is_some())
                || (phase == Some(Phase::Gating) || is_left_running) && runs,
            quotas: journal.step().is_some_and(|step| step.work == Work::Disarm),
            new_cluster: at.is_creating(),
        };
        let asks_api = runs
            && journal.step().is_some_and(|step| match step.phase {
                Phase::Waiting => !step.is_disturbed(),
                Phase::Claimed => !step.is_disturbed() && !step.before.api_ready,
                Phase::Retiring => false,
                Phase::Gating => !matches!(seen.detour, Detour::Open | Detour::Draining),
            });
        let is_untouched = journal.rebuild().is_none() && !journal.is_disturbed();
        let is_on_probation = is_untouched && member.on_probation(seen.date).is_some();
        let is_moving = config.flag("advertise-client-urls") != member.good.config.flag("advertise-client-urls");
        let asks_for_news =
            at.is_claiming() || is_on_probation || is_moving || at.is_typed(|it| matches!(it, Command::Undo(_)));
        let may_create = at.is_typed(|it| matches!(it, Command::Rehearse(_) | Command::Create(_)))
            || at.is_creating() && at.is_at(&[Stage::Building, Stage::Stopping]);

        let (shared, etcd) = (&*host, host.etcd());
        let peers = || member.roster.iter().filter(|peer| Some(&peer.id) != member.id());
        let doing = async |peer: &Peer| {
            let is_busy = shared.ask_keeper(peer).await;
            (
                peer.id.clone(),
                is_busy.map_or(Doing::Unknown, |is_busy| if is_busy { Doing::Step } else { Doing::Nothing }),
            )
        };
        let keepers_first = async {
            // A peer that is no longer busy has finished its step, so its member's answer after this is not a last one.
            let asks = at.is_claiming() || at.is_at(&[Stage::Removing, Stage::Enrolling]);
            let keepers = ask_if(asks, async { join_all(peers().map(doing)).await.into_iter().collect() }).await;
            let former = journal.restoration.as_ref().map_or(&[][..], |record| &record.former);
            (keepers, self.surveyor.survey(etcd, member, config, former, questions).await)
        };
        let news = async |peer: &Peer| Some((peer.id.clone(), shared.ask_for_news(peer).await?));
        let ((keepers, survey), news, api_ready, is_live, api_server, refusing, alive) = futures::join!(
            keepers_first,
            join_all(peers().filter(|_| asks_for_news).map(news)),
            ask_if(asks_api, shared.is_api_ready_on(config)),
            ask_if(is_on_probation && runs, shared.is_live(config)),
            ask_if(is_untouched && journal.is_on_failed_revision() && runs, shared.api_server(true)),
            ask_if(may_create, survey::refusing(etcd, member)),
            ask_if(at.is_at(&[Stage::Enrolling]), survey::alive_learners(etcd, member)),
        );
        let is_silent = journal.is_idle() && runs && survey.own.is_none();
        self.certificate_fault = if is_silent { etcd.certificate_fault(config).await } else { None };
        seen.survey = step::observation::Survey {
            keepers,
            news: news.into_iter().flatten().collect(),
            refusing,
            alive,
            ..survey
        };
        seen.api_ready = api_ready;
        if let Asked::Yes(is_live) = is_live {
            seen.is_live = is_live;
        }
        if let Asked::Yes(api_server) = api_server {
            seen.api_server = api_server;
        }

        seen.process = host.process(config);
        if seen.process.as_ref().map(|process| &process.id) != before.as_ref() {
            // The answer may have come from either process.
            (seen.survey.own, seen.is_live) = (None, None);
            seen.survey.strangers.retain(|stranger| stranger.name.is_some());
        }
    }

    /// The error is a container runtime that is stuck.
    async fn look_for_exit(&mut self, host: &mut impl Host, at: Occasion<'_>, seen: &mut Observation) -> Result<()> {
        let (Occasion { journal, member, .. }, probation) = (at, at.member.on_probation(seen.date));
        host.follow(seen.process.as_ref(), at.phase.is_some(), probation.is_some());
        let earlier = std::mem::replace(&mut self.last_process, seen.process.as_ref().map(|it| it.id.clone()));
        let has_gone = earlier.is_some() && earlier != self.last_process;
        let is_watched = at.phase.is_some() || probation.is_some() || seen.reading.is_some() || seen.edit.is_some();
        if journal.rebuild().is_some() || !is_watched {
            return Ok(());
        }
        let ours = journal
            .step()
            .and_then(|step| step.goal())
            .into_iter()
            .chain([&member.good])
            .find(|it| it.is(seen.manifest()));
        let file = seen.manifest().map(|manifest| manifest.file.as_str());
        let answer = host.last_exit(file, ours.map(|manifest| manifest.stamp.as_ref()), has_gone).await;
        seen.exit = answer.as_ref().ok().cloned().flatten();

        let is_gating = at.phase == Some(Phase::Gating);
        if is_gating && seen.process.is_none() && seen.exit.is_none() {
            seen.pod_lingers = Asked::Yes(host.pod_lingers(false));
            // An API server without etcd takes seconds to answer, so it is asked only once the start is late.
            if seen.detour != Detour::Open && journal.step().is_some_and(|step| step.spent > 0) {
                seen.api_server = host.api_server(true).await;
            }
        }
        let is_news = seen.exit.as_ref().zip(probation).is_some_and(|(exit, it)| it.judged.as_ref() != Some(&exit.id));
        if is_news && !journal.is_disturbed() {
            count_starts(host, seen);
            seen.disk_fault = seen.disk_fault.take().or_else(|| host.disk_fault(&member.good.config));
        }
        // The log was read before the process was looked for, so the line with which etcd exited may have come since.
        let is_killed = seen.exit.as_ref().is_some_and(|exit| exit.is_out_of_memory);
        let exit = seen.exit.as_ref().map(|exit| exit.id.clone());
        let is_unheard = exit.is_some() && std::mem::replace(&mut self.heard_exit, exit.clone()) != exit;
        // The process may have come and gone since, without ever being seen.
        if is_gating && is_unheard {
            count_starts(host, seen);
        }
        if (is_gating || is_news) && seen.starts.is(|starts| *starts > 0) && (has_gone || is_unheard) && !is_killed {
            seen.last_error = host.last_words().await;
        }
        answer.map(drop)
    }

    async fn try_as_client(&mut self, host: &impl Host, at: Occasion<'_>, seen: &mut Observation) {
        let (Some(step), Some(process), member) = (at.journal.step(), &seen.process, at.member) else { return };
        let is_due = match step.phase {
            Phase::Waiting => !step.is_disturbed(),
            Phase::Gating => step.goal().is_some_and(|goal| goal.stamp == process.stamp),
            Phase::Claimed | Phase::Retiring => false,
        };
        let is_direct = !matches!(seen.detour, Detour::Open | Detour::Draining);
        if !(is_due && is_direct && member.serves(seen) && step::clients::are_checked(member, step)) {
            return;
        }
        let key = (step.number, step.phase, process.id.clone());
        self.tried.take_if(|(same, time, found)| {
            let has_worked = found.unreached.is_empty() && !matches!(found.large_write, Some(Err(_)));
            *same != key || !has_worked && host.now() - *time >= TRY_AGAIN_AFTER
        });
        if self.tried.is_none() {
            let live = at.journal.live_config(seen.manifest()).unwrap_or(&member.good.config);
            let found = host.try_as_client(member, step, live).await;
            self.tried = Some((key, host.now(), found));
        }
        seen.clients = self.tried.as_ref().map(|(.., found)| found.clone());
    }

    /// Reads a legacy member again once for each of its processes, and looks for the waiter beside it.
    async fn follow_legacy(&mut self, host: &mut impl Host, at: Occasion<'_>, seen: &mut Observation) {
        seen.standby_waits = seen.standby_installed && host.is_waiter_running();
        let process = seen.process.as_ref().filter(|process| process.stamp.is_none() && at.member.serves(seen));
        let unread = process.map(|process| &process.id).filter(|id| Some(*id) != self.read_from.as_ref());
        if let ([found], Some(process), None) = (&seen.manifests[..], unread, &seen.reading)
            && step::follows_process(at.journal)
        {
            match host.read(&found.file).await {
                Ok(reading) if reading.base == at.member.base => self.read_from = Some(process.clone()),
                news => seen.reading = Some(news),
            }
        }
    }
}

async fn look_at_trust(host: &mut impl Host, at: Occasion<'_>, seen: &mut Observation) {
    let reloads = at.journal.step().is_some_and(|step| step.purpose == Some(Purpose::ReloadCa));
    seen.trust = host.trust(at.member, reloads);
    if authority::have_ended_ca(seen).contains(&true) {
        seen.api_server = host.api_server(true).await;
    }
}

fn is_kubelet_probing(host: &impl Host) -> bool {
    host.probes().unbroken_since(host.now()).is_some()
}

fn list_manifests(host: &mut impl Host, journal: &Journal, seen: &mut Observation) -> Result<()> {
    seen.manifests = host.manifests(journal.member.as_ref().map(|member| member.good.file.as_str()))?;
    let Some(member) = &journal.member else {
        match seen.manifests.is_empty().then(|| host.find_unit()).flatten() {
            Some(Ok(unit)) => seen.manifests.push(unit),
            Some(Err(why)) => seen.reading = Some(Err(why)),
            None => {}
        }
        return Ok(());
    };
    if is_unit(&member.original.file) {
        seen.manifests.splice(..0, host.unit(&member.original.file));
    }
    step::handoff::set_apart(member, seen);
    Ok(())
}

async fn read_edit(host: &mut impl Host, at: Occasion<'_>, seen: &mut Observation) {
    let Some(found) = seen.manifest().filter(|_| moved::is_edited(at.journal, seen)) else { return };
    seen.edit = match &seen.reading {
        Some(reading) => reading.clone().ok(),
        None => host.read(&found.file).await.ok(),
    };
    let is_kept = |address: &String| {
        seen.edit.as_ref().is_some_and(|edit| host.lost_address(&edit.config).as_ref() == Some(address))
    };
    seen.lost_address = host.lost_address(&at.member.good.config).filter(|address| !is_kept(address));
}

async fn try_settings(host: &mut impl Host, at: Occasion<'_>, seen: &mut Observation) {
    let Occasion { journal, member, inbox, phase } = at;
    let old_image = match journal.step().filter(|step| step.is_disturbed()) {
        Some(step) => &step.fallback.config.image,
        None => seen.manifests.last().and_then(|manifest| manifest.image.as_ref()).unwrap_or(&member.good.config.image),
    };
    let on_probation = preflight::image_to_hold(member, seen.date).filter(|_| !inbox.leave);
    let (config, may_write) = (preflight::wanted(journal, inbox), is_kubelet_probing(host));
    let images = match config {
        Some(_) => [Some(old_image), on_probation],
        None => [on_probation, step::restore_tools::untried(member).filter(|_| !inbox.leave && phase.is_none())],
    };
    let images: &[_] = &images.into_iter().flatten().collect::<Vec<_>>();
    let started = host.perform(Effect::Preflight { config, journal, images, may_write }).await;
    let unjudged = |stamp, verdict, why: Reason| Preflight { stamp, verdict, message: why.to_string() };
    seen.preflight = match (config, started) {
        (Some(config), Ok(())) => Some(match host.findings(config, member, journal.is_disturbed(), may_write).await {
            Some(findings) => preflight::judge(config, member, &findings),
            None => unjudged(config.stamp(), Verdict::Running, Reason::KubeletNotSyncing),
        }),
        (Some(config), Err(error)) => {
            Some(unjudged(config.stamp(), Verdict::Failed, Reason::DiskFault(format!("{error:#}"))))
        }
        (None, held) => {
            held.unwrap_or_else(|error| tracing::warn!("{error:#}"));
            None
        }
    };
    (seen.can_restore, seen.old_image_held) = (host.can_restore(), host.holds_image(old_image));
}

async fn prepare_step(host: &mut impl Host, at: Occasion<'_>, seen: &mut Observation) {
    let Some(step) = at.journal.step() else { return try_to(host, Effect::ClearStaged).await };
    if step.moves_manifest() {
        let unstaged = host.perform(Effect::Stage(at.member, step, seen.manifest())).await.err();
        seen.disk_fault =
            unstaged.map(|error| format!("{error:#}")).or_else(|| host.disk_fault(&at.member.good.config));
    }
    match step.phase {
        Phase::Waiting | Phase::Claimed => {}
        Phase::Retiring => seen.pod_lingers = Asked::Yes(host.pod_lingers(true)),
        Phase::Gating => count_starts(host, seen),
    }
}

fn count_starts(host: &mut impl Host, seen: &mut Observation) {
    let (starts, last_error) = seen.manifest().map(|manifest| host.starts(&manifest.file)).unwrap_or_default();
    (seen.starts, seen.last_error) = (Asked::Yes(starts), last_error);
}

async fn look_at_rebuild(host: &mut impl Host, rebuild: &Rebuild, seen: &mut Observation) {
    try_to(host, Effect::ForgetPreflight).await;
    let (config, token) = (&rebuild.goal.config, rebuild.new_cluster().map(|it| it.token.as_str()));
    if let Some(token) = token.filter(|_| rebuild.stage == Stage::Building) {
        (seen.tools, seen.tools_started) = host.tools(token, config);
    }
    seen.is_swapped = host.is_swapped(config, token);
    // An API server without etcd takes seconds to answer, and these stages do not care.
    let is_idle = matches!(
        rebuild.stage,
        Stage::Removing | Stage::Stopping | Stage::Swapping | Stage::Enrolling | Stage::Restarting
    );
    seen.api_server = host.api_server(!is_idle).await;
    count_starts(host, seen);
    seen.pod_lingers = Asked::Yes(seen.starts == Asked::Yes(0) && host.pod_lingers(false));
}
