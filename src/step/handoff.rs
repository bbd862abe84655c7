//! `WaitForLegacy` on the node: our manifest stands by beside the legacy one until its owner removes that.
//! The switch itself is made by the waiting pod. This only installs it, and notices.

use serde_json::Value;

use super::observation::Observation;
use super::{Action, Inbox, clearance, record};
use crate::api::report::Verdict;
use crate::settings::config::{MemberConfig, is_unit};
use crate::settings::yaml;
use crate::wire::journal::{Journal, Manifest, Member, Phase};

/// The name of the init container in which a standby sleeps.
const WAITER: &str = "wait-for-legacy";

/// Takes the standby's own file out of the manifests, where it would count as a second one.
pub fn set_apart(member: &Member, seen: &mut Observation) {
    if let Some(standby) = &member.standby {
        seen.standby_installed = seen.manifests.iter().any(|manifest| standby.is(Some(manifest)));
        seen.manifests.retain(|manifest| manifest.file != standby.file);
    }
}

/// Whether what was adopted is a standby of ours that has not been seen to run. A keeper that has lost its journal
/// finds that file, and not the unit that still runs the member.
pub fn is_orphaned(member: &Member, seen: &Observation) -> bool {
    let runs = seen.process.as_ref().is_some_and(|process| process.stamp == member.good.stamp);
    let has_waiter = |pod: Value| pod.pointer("/spec/initContainers/0/name").is_some_and(|name| name == WAITER);
    member.identity.is_none() && !runs && yaml::parse(&member.good.text).is_ok_and(has_waiter)
}

/// What the handoff needs done before anything else.
pub fn tend(journal: &Journal, inbox: &Inbox, seen: &Observation) -> Option<Action> {
    let member = journal.member.as_ref()?;
    let change = |member: Member| Some(record(journal, Journal { member: Some(member), ..journal.clone() }));
    let Some(standby) = &member.standby else {
        let standby = offer(member, inbox, seen).filter(|_| journal.step().is_none())?;
        return change(Member { standby: Some(standby), ..member.clone() });
    };
    let is_old_running = seen.process.as_ref().is_some_and(|process| process.stamp != standby.stamp);
    let is_new_running = seen.process.is_some() && !is_old_running;
    if seen.standby_installed && (is_new_running || seen.manifests.is_empty() && !is_old_running) {
        let mut next = Journal {
            member: Some(Member { good: standby.clone(), standby: None, ..member.clone() }),
            ..journal.clone()
        };
        // Its goal and its way back are the legacy manifest's, which the owner has just taken away.
        if journal.step().is_some_and(|step| step.moves_manifest() && !step.is_disturbed()) {
            next.close_step(Err(
                "the member was handed over meanwhile; run the command again if it is still needed".into()
            ));
        }
        return Some(record(journal, next));
    }
    if let Some(fresh) = offer(member, inbox, seen).filter(|fresh| fresh != standby && journal.step().is_none()) {
        return change(Member { standby: Some(fresh), ..member.clone() });
    }
    // A step that retires the legacy manifest would wake the standby, and so might its owner long after a release.
    let is_in_the_way = journal.step().is_some_and(|step| step.phase == Phase::Waiting && step.moves_manifest());
    let must_go = is_dismissed(inbox) || is_in_the_way && !is_unit(&member.good.file);
    match (must_go && !seen.manifests.is_empty(), seen.standby_installed) {
        (true, true) => Some(Action::Retire(standby.file.clone())),
        (true, false) => change(Member { standby: None, ..member.clone() }),
        (false, false) if seen.kubelet_syncing && clearance::node_problem(member, seen).is_none() => {
            Some(Action::Install(Box::new(standby.clone())))
        }
        (false, _) => None,
    }
}

fn is_dismissed(inbox: &Inbox) -> bool {
    inbox.leave || inbox.orders.dismiss_standby
}

/// The standby that the operator asks for, once it has passed preflight.
fn offer(member: &Member, inbox: &Inbox, seen: &Observation) -> Option<Manifest> {
    let config = inbox.orders.preflight.as_deref().filter(|config| config.awaits.is_some() && !is_dismissed(inbox))?;
    let has_passed = seen
        .preflight
        .as_ref()
        .is_some_and(|preflight| preflight.stamp == config.stamp() && preflight.verdict == Verdict::Passed);
    let is_same_member = matches_legacy(member, config);
    let may_wait = member.good == member.original
        && member.can_wait
        && !member.is_held()
        && clearance::node_problem(member, seen).is_none();
    (has_passed && is_same_member && may_wait).then(|| Manifest::of(config.clone()).ok())?
}

/// Whether a standby has the settings and the version that the legacy member has now.
fn matches_legacy(member: &Member, standby: &MemberConfig) -> bool {
    let legacy = &member.good.config;
    standby.version() == legacy.version()
        && *legacy == MemberConfig { image: legacy.image.clone(), awaits: None, ..standby.clone() }
}

/// Whether the owner may remove the legacy member, as far as this node goes.
pub fn is_ready(member: &Member, seen: &Observation) -> bool {
    let is_current = member.standby.as_ref().is_some_and(|standby| matches_legacy(member, &standby.config));
    is_current && seen.standby_installed && seen.standby_waits
}
