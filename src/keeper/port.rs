//! What the keeper's port answers to other keepers and to the guard's probe, and what it learns from the kubelet's.

use std::sync::Arc;

use crate::ids::Millis;
use crate::step::observation::{Answer, Survey};
use crate::wire::journal::{Journal, Peer};
use crate::wire::messages::News;

/// The kubelet probes every second, and only pods that it has synced, volumes included.
const PROBE_GAP: Millis = 3_000;
/// A kubelet that has come back may probe this pod some seconds before it acts on etcd's manifest.
const CAUGHT_UP_AFTER: Millis = 10_000;

/// The first and the last of the kubelet's probes since its last gap.
#[derive(Clone, Copy, Default)]
pub struct Probes(pub Option<(Millis, Millis)>);

impl Probes {
    pub fn unbroken_since(self, now: Millis) -> Option<Millis> {
        self.0.filter(|(_, last)| now - *last < PROBE_GAP).map(|(first, _)| first)
    }

    pub fn note(&mut self, now: Millis) {
        self.0 = Some((self.unbroken_since(now).unwrap_or(now), now));
    }

    fn has_caught_up(self, now: Millis) -> bool {
        self.unbroken_since(now).is_some_and(|first| now - first >= CAUGHT_UP_AFTER)
    }
}

#[derive(Clone, Default)]
pub struct Port {
    pub journal: Arc<Journal>,
    pub news: News,
    reached: Vec<Peer>,
}

impl Port {
    pub fn follow(&mut self, journal: &Arc<Journal>) {
        self.news = News { reaches: std::mem::take(&mut self.news.reaches), ..journal.news() };
        self.journal = journal.clone();
    }

    /// Says whether that is news.
    pub fn note_reached(&mut self, survey: &Survey) -> bool {
        let roster = self.journal.member.iter().flat_map(|member| &member.roster);
        let answering = roster.filter(|peer| survey.peers.contains_key(&peer.id));
        let is_news = !answering.clone().eq(&self.reached);
        if is_news {
            self.reached = answering.cloned().collect();
            let urls = self.reached.iter().filter_map(|peer| Some((peer.id.clone(), peer.endpoint()?.to_string())));
            self.news.reaches = urls.collect();
        }
        is_news
    }

    /// Whether other keepers must leave their members alone. A kubelet that is not syncing may yet act on a manifest
    /// that the step has changed. Such a step can go nowhere itself, so two never wait for each other. kubeadm takes no
    /// slot, and may be about to stop the member.
    pub fn holds_back_peers(&self, probes: Probes, now: Millis, is_kubeadm_running: bool) -> bool {
        self.journal.is_busy() || self.journal.is_disturbed() && !probes.has_caught_up(now) || is_kubeadm_running
    }

    /// `answer` is from the member's own address, just now.
    pub fn is_guard_ready(&self, answer: &Answer) -> bool {
        let identity = self.journal.member.as_ref().and_then(|member| member.identity.as_ref());
        let is_own = identity.is_some_and(|it| it.member == answer.id && it.cluster == answer.cluster);
        is_own && answer.serves && !self.journal.is_in_step()
    }
}

#[test]
fn a_kubelet_has_caught_up_only_after_unbroken_probes() {
    let mut probes = Probes::default();
    let caught_up = (0..=11).chain(15..=25).filter(|second| {
        probes.note(second * 1_000);
        probes.has_caught_up(second * 1_000)
    });
    assert_eq!(caught_up.collect::<Vec<_>>(), [10, 11, 25]);
    assert!(!probes.has_caught_up(28_000));
}
