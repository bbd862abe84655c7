//! What must hold once the faults have stopped and nothing more happens: P4, P5, P7 and P8.

use super::Checker;
use crate::api::cluster::Status;
use crate::render::MANIFEST_FILE;
use crate::settings::spec::{DriftPolicy, HandoffMode, Spec};
use crate::settings::version::Version;
use crate::sim::api::Wish;
use crate::sim::pod::{Flaw, Pod};
use crate::sim::site::Site;

impl Checker {
    /// Before anyone has come to help.
    pub fn at_rest(&self, site: &Site) -> Result<(), String> {
        let has_quorum = site.raft.leader.is_some();

        for node in site.remaining() {
            let (machine, past) = (&site.machines[node], &self.nodes[node]);
            let name = &machine.name;
            let failed = machine.manifest.as_ref().filter(|pod| self.must_be_undone(site, node, pod));
            // Undoing a member that serves waits for every peer, and the deadline pauses while they deny it a quorum.
            let peers = site.nodes().filter(|other| *other != node && site.votes(*other)).count();
            let needed = if site.serves(node) { site.raft.listings.len() } else { site.raft.quorum() };
            // P3 forbids the way back over an empty data directory. Only a replacement fixes that.
            let failed = failed.filter(|_| !machine.is_empty);
            // P2 holds for the way back too, in a cluster that has shrunk since the step began.
            let needs_consent = site.serves(node) && site.raft.listings.len() < 3 && !self.is_downtime_allowed;
            let failed = failed.filter(|_| !needs_consent);
            if let Some(pod) = failed.filter(|_| peers + 1 >= needed || machine.answering().is_none()) {
                return Err(format!("P4: {name} was left on {}", pod.label()));
            }
            let is_foreign = machine.manifest.as_ref().is_some_and(|pod| past.foreign.contains(pod));
            if !site.votes(node)
                && !past.was_touched_by_hand
                && !is_foreign
                && !self.is_stranded(site, node)
                && failed.is_none()
                && !self.waits_for_a_peer(site, node)
            {
                return Err(format!("P5: the member on {name} was left down"));
            }
            self.check_rejoined(site, node)?;
            if machine.detour.is_some() && site.serves(node) && has_quorum {
                return Err(format!("P5: the detour on {name} outlived its step"));
            }
        }
        Ok(())
    }

    /// After `repair` or `member start` on every node that needed it.
    pub fn at_end(&self, site: &Site, wish: &Wish, status: &Status) -> Result<(), String> {
        self.at_rest(site)?;
        if let Some(node) = site.remaining().find(|node| !site.serves_in(&site.raft, *node)) {
            return Err(format!("P7: the member on {} could not be repaired", site.machines[node].name));
        }
        Self::check_roster(site)?;
        Self::check_addresses(site)?;
        if site.raft.is_out_of_space {
            return Err("P7: NOSPACE could not be lifted".into());
        }
        // With no API server that works, there is no status to judge.
        if !site.is_api_up() {
            return Ok(());
        }
        let condition = status.condition("Progressing").filter(|_| status.observed_generation == wish.generation);
        let condition = condition.ok_or("P8: the status does not speak of the last spec")?;
        let is_true = match &wish.spec {
            Ok(spec) => self.is_true(condition.reason.name(), site, wish, spec),
            Err(_) => condition.reason.name() == "InvalidSpec",
        };
        if is_true {
            Ok(())
        } else {
            Err(format!("P8: it ends with no ground for {}: {}", condition.reason, condition.message))
        }
    }

    /// Whether the ground truth bears out the reason that the status ends with.
    fn is_true(&self, reason: &str, site: &Site, wish: &Wish, spec: &Spec) -> bool {
        let Some(edition) = self.editions.last() else { return false };
        let pods = || site.machines.iter().filter_map(|machine| machine.answering());
        let running =
            || site.machines.iter().zip(&self.nodes).filter_map(|(machine, past)| Some((machine.answering()?, past)));
        let updated = running().filter(|(pod, past)| edition.is_met_by(pod, &past.repaired)).count();
        let is_edited = running().any(|(_, past)| !past.is_ours && past.pods.len() > 1);
        match reason {
            "Complete" => updated == site.raft.listings.len() && !is_edited,
            "OutsideWindow" => {
                let now = (self.now / 1000).cast_signed();
                spec.window.as_ref().is_some_and(|window| window.span(now).is_ok_and(|(opens, _)| opens > now))
            }
            "Released" => !spec.is_managed(),
            "Paused" => wish.paused || spec.rollout.paused,
            "CanaryReached" => spec.rollout.canary.is_some_and(|canary| updated >= canary as usize),
            "DowntimeNotAllowed" => site.raft.listings.len() < 3 && !spec.rollout.allow_downtime,
            "Drifted" => {
                // A rollback returns to a hand edit that was serving.
                let is_back_on_edit = running().any(|(pod, past)| pod.flaw.is_none() && past.foreign.contains(pod));
                (is_edited || is_back_on_edit) && spec.drift_policy == DriftPolicy::Report
            }
            "RevisionFailed" => edition.flaw.is_some() || self.upsets > 0,
            "HandoffRefused" => match spec.handoff.mode {
                HandoffMode::Takeover => pods().any(|pod| pod.is_service()),
                HandoffMode::WaitForLegacy => pods().any(|pod| pod.stamp.is_none() && pod.file == MANIFEST_FILE),
            },
            "AwaitingLegacy" => {
                spec.handoff.mode == HandoffMode::WaitForLegacy
                    && site.machines.iter().any(|machine| machine.legacy_file().is_some() && machine.beside.is_some())
            }
            "NewerImageHeld" => {
                // `repair` keeps to that image, in a manifest of ours.
                let is_newer = |pod: &Pod| self.targets(spec).any(|target| target < pod.version);
                running().any(|(pod, past)| (pod.stamp.is_none() || past.was_touched_by_hand) && is_newer(pod))
            }
            "KubeadmHalfway" => {
                let is_ahead = |pod: &Pod| pods().any(|other| other.version < pod.version);
                running().any(|(pod, past)| past.was_touched_by_hand && is_ahead(pod))
            }
            "PreflightFailed" => {
                let quota = edition.flags.get("quota-backend-bytes").and_then(|quota| quota.parse::<u64>().ok());
                let is_too_small =
                    site.machines.iter().any(|machine| quota.is_some_and(|quota| quota < machine.db_size));
                edition.flaw == Some(Flaw::FailsPreflight) || is_too_small
            }
            "VersionRefused" => self.targets(spec).any(|target| pods().any(|pod| !may_follow(pod.version, target))),
            // The spec is sound by itself, so it must clash with something that the model does not judge.
            "InvalidSpec" => {
                !spec.nodes.is_empty()
                    || !spec.extra_volumes.is_empty()
                    || spec.metrics.is_some()
                    || self.has_unspellable_flag(spec)
            }

            _ => false,
        }
    }

    /// A spec without an image asks for the one that each node was adopted with.
    fn targets(&self, spec: &Spec) -> impl Iterator<Item = Version> {
        let named = spec.image.as_deref().and_then(Version::in_tag);
        self.nodes.iter().flat_map(|past| &past.pods).map(move |pod| named.unwrap_or(pod.version))
    }

    fn has_unspellable_flag(&self, spec: &Spec) -> bool {
        let flags = self.editions.last().map(|edition| edition.flags.clone()).unwrap_or_default();
        self.targets(spec).any(|target| crate::settings::flags::spell(&flags, target.minor).is_err())
    }
}

/// etcd's upgrade rules, written out again so that they are not the planner's own.
fn may_follow(running: Version, target: Version) -> bool {
    let is_corrupting = target.minor == 5 && target.patch <= 5;
    let is_next = match (running.minor, target.minor) {
        (4, 5) => true,
        (5, 6) => running.patch >= 32,
        (6, 7) => running.patch >= 11,
        (from, to) => from == to,
    };
    running == target || is_next && !is_corrupting
}
