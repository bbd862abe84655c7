//! What keeps API servers and the kubelet going while a member is away.

use super::laggards::LARGE;
use super::observation::{Background, Detour, Observation};
use super::reason::Reason;
use super::{Action, Turn, gate};
use crate::ids::{MemberId, Millis};
use crate::safety::can_spare_one;
use crate::settings::version::Version;
use crate::wire::journal::{Journal, Member, Phase, ProcessId, Step, Work};
use crate::wire::rebuild::{Plan, Stage};

/// A kubelet that has not acted by then is held up by something else, and may have an API that we do not see.
const RESETS_LAST: Millis = 20_000;

/// Where the node's API server is sent.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Way {
    /// There is no detour.
    #[default]
    Direct,
    /// To any of these healthy peers.
    Peers(Vec<MemberId>),
    /// To its own member, as soon as that answers.
    Own,
    /// Nowhere yet: its own member is stopping, and no other can serve.
    Held,
}

impl Way {
    fn through(peers: impl Iterator<Item = MemberId>) -> Self {
        let peers: Vec<_> = peers.collect();
        if peers.is_empty() { Self::Direct } else { Self::Peers(peers) }
    }

    fn to_own(seen: &Observation, action: &Action) -> Self {
        let is_stopping = seen.manifest().is_none() || matches!(action, Action::MoveClients | Action::Retire(_));
        if is_stopping { Self::Held } else { Self::Own }
    }
}

/// From this release, a stopping etcd waits for its gRPC gateway, and only so lets open calls finish.
const STOPS_GENTLY_FROM: Version = Version::v3(5, 18);
const GATEWAY: &str = "enable-grpc-gateway";
/// An etcd may answer once more after its signal.
const HEEDS_SIGNAL_WITHIN: Millis = 1_000;

/// Whether the API server has yet to take the detour, before the retirement makes etcd cancel its open writes.
pub(super) fn must_move_clients(turn: &Turn<'_>) -> bool {
    let (seen, good) = (turn.seen, &turn.member.good);
    // Of any other manifest only the text is at hand.
    let may_set_it =
        |text: &str| [GATEWAY, "ETCD_ENABLE_GRPC_GATEWAY", "config-file"].iter().any(|it| text.contains(it));
    let may_differ = !good.is(seen.manifest()) && seen.manifest().is_some_and(|found| may_set_it(&found.text));
    let has_gateway = !may_differ && good.config.flag(GATEWAY).is_none_or(|is_on| is_on == "true");
    let is_gentle = |version| version >= STOPS_GENTLY_FROM && has_gateway;
    let cancels_calls = seen.survey.own.as_ref().is_some_and(|own| own.serves && !is_gentle(own.version));
    cancels_calls && seen.process.is_some() && seen.detour == Detour::Open && !turn.has_moved_clients
}

/// The etcd that the API server has been moved off, for as long as its stop is to follow.
#[derive(Clone, Debug, Default)]
pub struct MovedOff {
    process: Option<ProcessId>,
    retired_at: Millis,
    signalled_at: Option<Millis>,
}

impl MovedOff {
    pub fn is_running(&self, seen: &Observation) -> bool {
        seen.detour == Detour::Open && seen.process.as_ref().is_some_and(|it| Some(&it.id) == self.process.as_ref())
    }

    pub fn note(&mut self, seen: &Observation, action: &Action) {
        let is_stopping = seen.manifest().is_none() || matches!(action, Action::Retire(_));
        if *action == Action::MoveClients {
            *self = Self {
                process: seen.process.as_ref().map(|it| it.id.clone()),
                retired_at: seen.now,
                signalled_at: None,
            };
        } else if !is_stopping || !self.is_running(seen) {
            *self = Self::default();
        } else if matches!(action, Action::Retire(_)) {
            self.retired_at = seen.now;
        } else if matches!(action, Action::Terminate(_)) {
            self.signalled_at = Some(seen.now);
        }
    }

    /// Calls are not let through to it just as it is signalled.
    pub fn amend(&self, way: Way, seen: &Observation) -> Way {
        let is_signalled = self.signalled_at.is_some_and(|at| seen.now - at < HEEDS_SIGNAL_WITHIN);
        if is_signalled && way == Way::Own { Way::Held } else { way }
    }

    /// Whether the kubelet, which is to stop it, would hang on a held call.
    pub fn holds_up_kubelet(&self, way: &Way, seen: &Observation) -> bool {
        *way == Way::Held
            && seen.manifest().is_none()
            && self.is_running(seen)
            && seen.now - self.retired_at < RESETS_LAST
    }
}

/// Whether calls wait for an etcd that still runs, since the kubelet may stop it at any moment and no peer can serve.
pub(super) fn holds_for_stop(turn: &Turn<'_>) -> bool {
    turn.has_moved_clients && turn.seen.manifest().is_none() && !can_spare_one(turn.member.voters())
}

/// From the claim until the new member is ready to take the API server back.
pub(super) fn way_in_step(turn: &Turn<'_>, action: &Action) -> Way {
    let (seen, step) = (turn.seen, turn.step);
    let is_wanted = match (&step.work, step.phase) {
        (Work::Stop | Work::Disarm, _) | (Work::Defragment, Phase::Waiting) => false,
        (Work::Defragment, _) => !matches!(seen.defrag, Background::Finished(_)) || seen.has_laggards,
        (Work::Install(_), Phase::Waiting) => step.is_disturbed() && turn.unhealthy_for.is_some(),
        (Work::Install(_), Phase::Claimed | Phase::Retiring) => true,
        (Work::Install(goal), Phase::Gating) => gate::check_member(turn, goal).is_err() || seen.has_laggards,
    };
    if !is_wanted || !step.terms.hitless {
        Way::Direct
    } else if can_spare_one(turn.member.voters()) {
        let healthy = turn.member.other_voters().filter(|peer| seen.survey.peer_serves(&peer.id));
        Way::through(healthy.map(|peer| peer.id.clone()))
    } else if step.work == Work::Defragment {
        Way::Direct
    } else if step.phase == Phase::Retiring && turn.unhealthy_for.is_none() {
        // The kubelet has left it running.
        Way::Own
    } else {
        // With two members the peer loses its quorum when this one stops.
        Way::to_own(seen, action)
    }
}

pub fn way_in_rebuild(journal: &Journal, seen: &Observation, action: &Action) -> Way {
    let Some(rebuild) = journal.rebuild().filter(|_| journal.terms.hitless) else { return Way::Direct };
    match (&rebuild.plan, &rebuild.stage) {
        (_, Stage::Reviving) | (Plan::StopForRestore, _) | (Plan::Create(_), Stage::Reverting(_)) => Way::Direct,
        // A joining member cannot serve the node's API server, so any member that can does.
        (Plan::Join, _) => Way::through(seen.survey.peers.values().filter(|it| it.serves).map(|it| it.id.clone())),
        (Plan::Create(_), _) => Way::to_own(seen, action),
    }
}

#[derive(Clone, Debug, Default)]
pub struct Resets {
    /// The step, its direction and the stage of a rebuild.
    key: (u32, bool, Option<Stage>),
    /// When that first needed them.
    began: Option<Millis>,
    are_on: bool,
}

impl Resets {
    /// Whether the kubelet's calls to the API are to fail at once: we wait for it, and it would hang on an API with no etcd.
    pub fn decide(&mut self, journal: &Journal, seen: &Observation, action: &Action) -> bool {
        let awaits_kubelet = match action {
            Action::Wait(Reason::ToolsStarting(_)) => true,
            Action::Wait(Reason::Stopping | Reason::Starting) | Action::Install(_) => seen.process.is_none(),
            // These pass in no time, and change nothing about it.
            Action::Record { .. } => self.are_on && seen.process.is_none(),
            _ => false,
        };
        let is_hung = journal.is_hitless() && awaits_kubelet && !seen.survey.answers().any(|answer| answer.serves);
        let stage = journal.rebuild().map(|rebuild| rebuild.stage.clone());
        let key = (journal.steps, journal.step().is_some_and(Step::is_undoing), stage);
        if self.key != key {
            (self.key, self.began) = (key, None);
        }
        self.are_on = is_hung && seen.now - *self.began.get_or_insert(seen.now) < RESETS_LAST;
        self.are_on
    }
}

/// Whether to read the database into memory, now that a peer has gone. As that starts again, it has every member hash
/// its whole database, which takes no write meanwhile and reads what is not in memory one page at a time.
pub fn warms_database(journal: &Journal, seen: &Observation, answering: &mut usize) -> bool {
    let has_gone = std::mem::replace(answering, seen.survey.peers.len()) > seen.survey.peers.len();
    let checks_at_start = |member: &Member| {
        member.good.config.has_flags(&[("initial-corrupt-check".to_owned(), "true".to_owned())].into())
    };
    has_gone && seen.db_size >= LARGE && journal.is_idle() && journal.member.as_ref().is_some_and(checks_at_start)
}
