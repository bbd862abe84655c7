//! P11: at no moment is the user shown health, completion or a backup on old evidence.

use super::Checker;
use crate::api::cluster::Status;
use crate::ids::Millis;
use crate::sim::clock::SECOND;
use crate::sim::site::Site;

/// The promise: what stops being true, or being heard of, stops being shown within this.
const SHOWN_FOR: Millis = 90 * SECOND;

/// Since when each has not been so.
#[derive(Default)]
pub struct Evidence {
    serving: Option<Millis>,
    /// The node's agent and keeper run, and can write to the API.
    heard: Option<Millis>,
    /// And since when this has been so.
    votes: Option<Millis>,
    /// Since when another cluster has served in place of its own.
    replaced: Option<Millis>,
}

impl Checker {
    pub fn note_evidence(&mut self, site: &Site, node: usize, can_speak: bool) {
        let Evidence { serving, heard, votes, replaced } = &mut self.nodes[node].evidence;
        *votes = site.raft.voters().any(|voter| voter == node).then(|| votes.unwrap_or(self.now));
        *replaced = (!site.is_current(node) && site.raft.leader.is_some()).then(|| replaced.unwrap_or(self.now));
        *serving = if site.serves(node) { *replaced } else { serving.or(Some(self.now)) };
        *heard = (!can_speak).then(|| heard.unwrap_or(self.now));
    }

    pub fn has_old_evidence(&self, now: Millis) -> bool {
        let mut times = self.nodes.iter().flat_map(|past| [past.evidence.serving, past.evidence.heard]).flatten();
        times.any(|since| now > since + SHOWN_FOR)
    }

    /// `status` has been shown as the present up to `until`, with nothing changing since the last note.
    pub fn check_shown(&mut self, site: &Site, status: &Status, until: Millis) {
        let is_old = |since: Option<Millis>| since.is_some_and(|since| until > since + SHOWN_FOR);

        let is_complete = status.condition("Progressing").is_some_and(|it| it.reason.name() == "Complete");
        let untruth = site.machines.iter().zip(&self.nodes).find_map(|(machine, past)| {
            let shown = status.members.iter().find(|member| member.node == machine.name)?;
            let (is_down, is_unheard) = (is_old(past.evidence.serving), is_old(past.evidence.heard));
            let claims = [
                (shown.health == "Healthy" && is_down, "as Healthy, though it has not served"),
                (shown.health == "Healthy" && is_unheard, "as Healthy, though nothing has been heard of it"),
                (
                    is_complete && is_unheard && is_old(past.evidence.votes),
                    "as updated, though nothing has been heard of it",
                ),
                (
                    is_unheard && status.backup.last_place.as_ref() == Some(&machine.name.0),
                    "to have the last backup, though nothing has been heard of it",
                ),
            ];
            let (_, claim) = claims.into_iter().find(|(is_made, _)| *is_made)?;
            Some(format!("P11: {} is shown {claim} for over {} s", machine.name, SHOWN_FOR / SECOND))
        });
        let serving = site.raft.voters().filter(|node| !is_old(self.nodes[*node].evidence.serving)).count();
        let is_unavailable = status.is("Available") && serving < site.raft.quorum();
        let untruth = untruth.or_else(|| {
            is_unavailable.then(|| "P11: the cluster is shown as Available, and has long had no quorum".into())
        });
        untruth.into_iter().for_each(|untruth| self.violated(untruth));
    }
}
