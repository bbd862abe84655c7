//! The promises P1 to P8, P10, P11 and P13. This shares no code with the planner or the step machine, and reads no
//! journal or report: only the ground truth, what the user did, and the status that the user is shown.

mod budget;
mod ending;
mod handoff;
mod history;
mod membership;
mod procedures;
mod restore;
mod rollback;
mod safety;
mod status;
mod tasks;

use std::collections::BTreeSet;
use std::rc::Rc;

use self::budget::Share;
use self::membership::Renewal;
use self::restore::Restores;
use self::rollback::Probation;
use self::safety::Consent;
use self::status::Evidence;
use super::api::Wish;
use super::check::safety::Service;
use super::check::tasks::Backups;
use super::pod::{FLAW_FLAG, Flaw, Pod};
use super::scenario::Fault;
use super::site::Site;
use crate::api::revision::Revision;
use crate::ids::Millis;
use crate::settings::flags::Flags;
use crate::settings::upkeep::BeforeUpgrade;
use crate::settings::validate::keyed_args;
use crate::settings::version::Version;

#[derive(Default)]
pub struct Checker {
    /// How many manifests we have installed on each node.
    pub installs: Vec<u32>,
    pub now: Millis,
    backups: Backups,
    /// Each successive meaning of the spec.
    editions: Vec<Edition>,
    nodes: Vec<Past>,
    is_downtime_allowed: bool,
    deadline: Millis,
    is_managed: bool,
    is_guarded: bool,
    /// Every spec so far has had `rollout.drain`.
    always_drains: bool,
    restores_legacy: bool,
    /// A restore that gives up asks for the spec again, as going back to an earlier spec does.
    returns_to_spec: usize,
    /// How many things have happened that can fail a sound revision.
    upsets: u32,
    /// How often the only record of a try was destroyed: with its node or journal, or by a crash on a full disk.
    lost_records: usize,
    /// The flawed revisions that have been tried, and where.
    tries: Vec<(Flaw, usize)>,
    /// The manifests that have failed, or that someone has undone on a node.
    failed: Vec<Rc<Pod>>,
    /// One has been taken since the last version change began.
    has_snapshot: bool,
    /// Some spec has asked to go without.
    may_skip_snapshot: bool,
    /// Some spec has had `membership.autoRepair`.
    may_repair: bool,
    restores: Restores,
    asked: procedures::Asked,
    violation: Option<String>,
}

struct Edition {
    revision: Revision,
    flags: Flags,
    flaw: Option<Flaw>,
}

/// What has been done to one node.
#[derive(Default)]
struct Past {
    /// Every manifest that it has had, in order.
    pods: Vec<Rc<Pod>>,
    /// The first edition that it has not been given yet.
    next_edition: usize,
    /// What that was before its last move forward.
    edition_before: usize,
    /// No process has run the last manifest that we installed.
    is_unstarted: bool,
    /// Another member has failed while that was so, or while we had left it without one.
    may_call_off: bool,
    /// The manifest that was unstarted then. If the next install goes back, it has not had its try.
    void_try: Option<Rc<Pod>>,
    /// The last install was a move forward, which may be undone. With the count of upsets before it.
    undoable: Option<u32>,
    /// Installs that a command or a hand edit has called for.
    called_for: u32,
    /// The last install was one of them.
    was_called_for: bool,
    /// The last manifest on which its member answered.
    last_served: Option<Rc<Pod>>,
    /// Flags that `repair` has set.
    repaired: BTreeSet<String>,
    /// Manifests that someone else wrote.
    foreign: Vec<Rc<Pod>>,
    probation: Probation,
    consent: Consent,
    service: Service,
    evidence: Evidence,
    was_touched_by_hand: bool,
    /// The last word on it was a plain `member stop`.
    is_stopped_by_hand: bool,
    has_had_keeper: bool,
    /// Its member has answered while it had one.
    has_been_seen: bool,
    /// The manifest on disk is our doing.
    is_ours: bool,
    /// It was serving when we last disturbed it, so that this was no fix.
    was_serving: bool,
    /// The last sound version that we took it from. A failed fix of that step goes back to it.
    left_behind: Option<Version>,
    /// Someone else's change that the kubelet had yet to act on then. Putting that back stops nothing that would have run on.
    found_pending: Option<Rc<Pod>>,
    /// What the members had when we last disturbed this one.
    versions_before: Vec<Version>,
    /// The count of upsets at that moment.
    upsets_before: u32,
    share: Share,
    renewal: Renewal,
    /// Its legacy member was removed as the status advised, and ours has not served yet.
    is_down_for_owner: bool,
    /// What kubeadm has put in place of our manifest.
    kubeadm_version: Option<Version>,
    /// The spec that its keeper was last told of has no image.
    follows_kubeadm: bool,
    /// That was so when kubeadm wrote, so any spec with an image is a later one for this node.
    has_followed: bool,
    /// It was released or lost its journal, after which whatever it runs counts as its original.
    may_be_readopted: bool,
}

impl Past {
    /// Whether the pod's flaw is someone else's. A node that is adopted afresh knows nothing but the file that it has.
    fn was_found_with(&self, pod: &Rc<Pod>) -> bool {
        self.foreign.iter().any(|found| found == pod || self.may_be_readopted && found.flaw == pod.flaw)
    }

    /// One install and perhaps its undoing, after which the present edition may have to be given again.
    fn call_for_install(&mut self) {
        self.called_for += 2;
        self.next_edition = self.next_edition.saturating_sub(1);
    }
}

impl Edition {
    fn is_met_by(&self, pod: &Pod, repaired: &BTreeSet<String>) -> bool {
        let has = |(flag, value): (&String, &String)| {
            pod.config.flag(flag) == Some(value)
                || repaired.contains(flag)
                || !pod.config.flags.contains_key(flag)
                    && pod.config.has_flags(&Flags::from([(flag.clone(), value.clone())]))
        };
        pod.stamp.is_some()
            && pod.config.awaits.is_none()
            && pod.config.restarted_at == self.revision.restarted_at
            && self.revision.spec.image.as_ref().is_none_or(|image| *image == pod.config.image)
            && self.flags.iter().all(has)
    }
}

impl Checker {
    pub fn new(site: &Site, wish: &Wish) -> Self {
        let past =
            |machine: &super::site::Machine| Past { pods: Vec::from_iter(machine.manifest.clone()), ..Past::default() };
        let nodes = site.machines.iter().map(past).collect();
        let mut checker =
            Self { installs: vec![0; site.machines.len()], nodes, always_drains: true, ..Self::default() };
        checker.wished(wish);
        checker
    }

    /// The first promise that was broken.
    pub fn verdict(&mut self) -> Result<(), String> {
        self.violation.take().map_or(Ok(()), Err)
    }

    fn violated(&mut self, message: String) {
        self.violation.get_or_insert(message);
    }

    pub fn wished(&mut self, wish: &Wish) {
        let Ok(spec) = &wish.spec else { return };
        self.is_downtime_allowed = spec.rollout.allow_downtime;
        self.deadline = Millis::from(spec.rollout.deadline_seconds) * 1000;
        self.may_skip_snapshot |= spec.backup.before_upgrade == BeforeUpgrade::Skip;
        self.asked.window =
            spec.window.clone().filter(|it| self.editions.is_empty() || self.asked.window.as_ref() == Some(it));
        self.may_repair |= spec.membership.auto_repair;
        self.always_drains &= spec.rollout.drain;
        let was_managed = std::mem::replace(&mut self.is_managed, spec.is_managed());
        let is_adopted_again = !was_managed && !self.editions.is_empty();
        self.backups.follow(spec, self.now);
        if !self.is_managed || !spec.guard.enabled {
            self.unguard();
        }
        let turns = std::mem::replace(&mut self.restores_legacy, wish.restore_legacy) != wish.restore_legacy;
        self.returns_to_spec += usize::from((turns && !wish.restore_legacy || is_adopted_again) && self.is_managed);
        for past in &mut self.nodes {
            if turns {
                past.call_for_install();
            }
            if !self.is_managed {
                (past.may_be_readopted, past.kubeadm_version) = (true, None);
            }
        }
        let revision = Revision::new(spec, wish.restarted_at.clone());
        // With no image in the spec, kubeadm's has become the base, over which a later spec may lay any.
        if spec.image.is_some() && self.editions.last().is_some_and(|last| last.revision.spec.image.is_none()) {
            self.nodes.iter_mut().for_each(|past| past.kubeadm_version = None);
        }
        if self.editions.last().is_none_or(|last| last.revision != revision) {
            let flags = keyed_args("", &spec.args).unwrap_or_default();
            let flaw = Flaw::named(flags.get(FLAW_FLAG).map(String::as_str));
            self.editions.push(Edition { revision, flags, flaw });
        }
    }

    pub fn command_typed(&mut self, node: usize, flags: &Flags) {
        self.nodes[node].repaired.extend(flags.keys().cloned());
        self.touched_by_hand(node);
    }

    pub fn may_be_readopted(&self, node: usize) -> bool {
        self.nodes[node].may_be_readopted
    }

    pub fn record_lost(&mut self, node: usize) {
        self.lost_records += 1;
        self.touched_by_hand(node);
    }

    pub fn fault_struck(&mut self, fault: Fault, node: usize) {
        self.nodes[node].renewal.has_lost_data |= matches!(fault, Fault::WipeDisk | Fault::LostDisk);
        let is_on_trial = self.nodes[node].pods.last().is_some_and(|pod| pod.flaw.is_some());
        self.lost_records += usize::from(fault == Fault::LoseNode && is_on_trial);
        self.note_kill(fault, node);
        self.note_surroundings(fault, node);
        match fault {
            Fault::EditManifest | Fault::BreakManifest | Fault::RemoveManifest | Fault::KubeadmUpgrade => {
                self.nodes[node].is_ours = false;
                if fault == Fault::RemoveManifest {
                    self.nodes[node].kubeadm_version = None;
                }
                self.touched_by_hand(node);
            }
            Fault::TornJournal => {
                (self.nodes[node].may_be_readopted, self.nodes[node].kubeadm_version) = (true, None);
                self.touched_by_hand(node);
            }
            Fault::LegacyReturns | Fault::LoseNode | Fault::WipeDisk | Fault::Readdress => self.touched_by_hand(node),
            Fault::KillEtcd
            | Fault::NoSpace
            | Fault::Reboot
            | Fault::PowerCut
            | Fault::Partition
            | Fault::LostDisk
            | Fault::StopKubelet
            | Fault::StuckKubelet
            | Fault::StuckTenant
            | Fault::DetourPeerFails => {
                self.upsets += 1;
            }
            // None of these is a reason to give up on a sound revision.
            Fault::CrashOperator
            | Fault::CrashAgent
            | Fault::CrashKeeper
            | Fault::CrashAfterWrite(_)
            | Fault::RebootAfterWrite(_)
            | Fault::SlowStart
            | Fault::BadRevision(_)
            | Fault::LeaderChange
            | Fault::StaleEvents
            | Fault::RepeatedEvents
            | Fault::DroppedEvents
            | Fault::TimedOutWrites
            | Fault::TwoOperators
            | Fault::FullDisk
            | Fault::FailingBackups
            | Fault::FailingEffects
            | Fault::HungJobs
            | Fault::SlowDisk
            | Fault::NewBuild
            | Fault::CaEndsIn(_)
            | Fault::LoseCaKey
            | Fault::RefusedWrites(_)
            | Fault::Fragmentation
            | Fault::Drain
            | Fault::NoDetour => {}
        }
    }

    fn touched_by_hand(&mut self, node: usize) {
        let past = &mut self.nodes[node];
        past.call_for_install();
        past.was_touched_by_hand = true;
        self.upsets += 1;
    }
}
