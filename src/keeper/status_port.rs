//! The keeper's HTTP port. It tells other keepers whether this node has claimed a step or seen a revision fail, the
//! kubelet whether the guard is Ready, and Prometheus how the member is.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::join_all;
use tokio::sync::{Mutex, watch};

use super::metrics::Figures;
use super::process;
use crate::etcd::survey::{Surveyor, own_client};
use crate::etcd::{EtcdClient, http, tls};
use crate::ids::MemberId;
use crate::serve;
use crate::settings::urls::Endpoint;
use crate::step::journal::Engagement;
use crate::step::observation::Survey;
use crate::wire::journal::{Identity, Journal, Member, Peer, Phase};
use crate::wire::messages::News;

/// The kubelet probes every second, and only pods that it has synced, volumes included.
const PROBE_GAP: Duration = Duration::from_secs(3);
/// A kubelet that has come back may probe this pod some seconds before it acts on etcd's manifest.
const CAUGHT_UP_AFTER: Duration = Duration::from_secs(10);
/// A firewall may drop this port, and every claim would wait for that.
const PEER_WITHIN: Duration = Duration::from_millis(500);
/// Under the guard's probe timeout.
const HOLD_PROBE: Duration = Duration::from_secs(5);

/// The first and the last of the kubelet's probes since its last gap.
#[derive(Clone, Copy, Default)]
struct Probes(Option<(Instant, Instant)>);

impl Probes {
    fn unbroken_since(self, now: Instant) -> Option<Instant> {
        self.0.filter(|(_, last)| now - *last < PROBE_GAP).map(|(first, _)| first)
    }

    fn note(&mut self, now: Instant) {
        self.0 = Some((self.unbroken_since(now).unwrap_or(now), now));
    }

    fn has_caught_up(self, now: Instant) -> bool {
        self.unbroken_since(now).is_some_and(|first| now - first >= CAUGHT_UP_AFTER)
    }
}

#[derive(Clone, Default)]
struct State {
    probes: Probes,
    engagement: Engagement,
    gating: bool,
    member: Option<(EtcdClient, Identity)>,
    figures: Figures,
    news: News,
}

#[derive(Clone)]
pub struct StatusPort {
    state: watch::Sender<State>,
    /// Kept between the guard's probes.
    surveyor: Arc<Mutex<Surveyor>>,
    port: u16,
}

impl StatusPort {
    pub fn serve(port: u16, journal: &Journal) -> Result<Self> {
        let listener = serve::listen(port, false, "the agent's --keeper-port")?;
        let status_port = Self { state: watch::Sender::default(), surveyor: Arc::default(), port };
        status_port.follow(journal);
        let server = status_port.clone();
        serve::spawn(listener, move |path, is_local| server.clone().answer(path, is_local));
        Ok(status_port)
    }

    async fn answer(self, path: String, is_local: bool) -> (u16, String) {
        let (status, body) = match path.as_str() {
            "/kubelet" if is_local => {
                self.note_probe();
                (200, "ok")
            }
            "/member" if is_local && self.is_guard_ready().await => (200, "ok"),
            "/member" => (503, "the member is in a step, or does not serve"),
            "/step" => (200, if self.holds_back_peers() { "busy" } else { "ok" }),
            "/news" => return (200, serde_json::to_string(&self.state.borrow().news).unwrap_or_default()),
            "/metrics" => return self.state.borrow().figures.sheet().into_answer(),
            _ => return serve::health(&path),
        };
        (status, body.into())
    }

    pub fn note_probe(&self) {
        self.state.send_modify(|state| state.probes.note(Instant::now()));
    }

    fn holds_back_peers(&self) -> bool {
        let state = self.state.borrow();
        // kubeadm takes no slot, and may be about to stop the member.
        state.engagement.holds_back_peers(state.probes.has_caught_up(Instant::now())) || process::is_kubeadm_running()
    }

    pub fn show(&self, figures: Figures) {
        self.state.send_modify(|state| state.figures = figures);
    }

    pub fn tell_whom_it_reaches(&self, member: &Member, survey: &Survey) {
        let answering = member.roster.iter().filter(|peer| survey.peers.contains_key(&peer.id));
        let reaches = answering.filter_map(|peer| Some((peer.id.clone(), peer.endpoint()?.to_string()))).collect();
        self.state.send_modify(|state| state.news.reaches = reaches);
    }

    pub fn is_kubelet_syncing(&self) -> bool {
        self.state.borrow().probes.unbroken_since(Instant::now()).is_some()
    }

    pub fn follow(&self, journal: &Journal) {
        let member =
            journal.member.as_ref().and_then(|member| own_client(&member.good.config).zip(member.identity.clone()));
        self.state.send_modify(|state| {
            state.engagement = journal.engagement();
            state.gating = journal.step().is_some_and(|step| step.phase == Phase::Gating);
            state.member = member;
            state.news = News { reaches: std::mem::take(&mut state.news.reaches), ..journal.news() };
        });
    }

    /// Asks the member now, at its own address, and checks who answers. A probe that comes during the gate is
    /// held until that ends, so that the budget is back at once and not a probe later.
    async fn is_guard_ready(&self) -> bool {
        let _ =
            tokio::time::timeout(HOLD_PROBE, self.state.subscribe().wait_for(|state| !state.gating)).await.map(drop);
        let is_in_step = || self.state.borrow().engagement.is_in_step();
        let member = self.state.borrow().member.clone().filter(|_| !is_in_step());
        let Some((etcd, identity)) = member else { return false };
        let answer = self.surveyor.lock().await.ask_one(etcd).await;
        answer.is_some_and(|own| own.serves && own.id == identity.member && own.cluster == identity.cluster)
            && !is_in_step()
    }

    /// The other members whose keepers say that they are busy, and those whose keepers say nothing.
    pub async fn ask_peers(&self, member: &Member) -> [BTreeSet<MemberId>; 2] {
        let answers = self.ask_all(member, "/step").await;
        [Some("busy"), None].map(|wanted| {
            answers.iter().filter(|(_, answer)| answer.as_deref() == wanted).map(|(id, _)| id.clone()).collect()
        })
    }

    pub async fn ask_for_news(&self, member: &Member) -> BTreeMap<MemberId, News> {
        let answers = self.ask_all(member, "/news").await.into_iter();
        answers.filter_map(|(id, answer)| Some((id, serde_json::from_str(&answer?).ok()?))).collect()
    }

    async fn ask_all(&self, member: &Member, path: &str) -> Vec<(MemberId, Option<String>)> {
        let ask = async |peer: &Peer| {
            for host in hosts_of(peer) {
                let keeper = Endpoint::new(false, &host, self.port);
                if let Ok((_, body)) = http::get(&keeper, path, tls::unverified, PEER_WITHIN).await {
                    return (peer.id.clone(), Some(body));
                }
            }
            (peer.id.clone(), None)
        };
        join_all(member.roster.iter().filter(|peer| Some(&peer.id) != member.id()).map(ask)).await
    }
}

/// A revision can change the client URL to anything, and a learner has none until it has started.
pub fn hosts_of(peer: &Peer) -> Vec<String> {
    let urls = Endpoint::list(&peer.peer_urls.join(",")).into_iter().find(Endpoint::is_routable);
    let mut hosts: Vec<_> = urls.into_iter().chain(peer.endpoint()).map(|url| url.host).collect();
    hosts.dedup();
    hosts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kubelet_has_caught_up_only_after_unbroken_probes() {
        let (start, mut probes) = (Instant::now(), Probes::default());
        let at = |second| start + Duration::from_secs(second);
        let caught_up = (0..=11).chain(15..=25).filter(|second| {
            probes.note(at(*second));
            probes.has_caught_up(at(*second))
        });
        assert_eq!(caught_up.collect::<Vec<_>>(), [10, 11, 25]);
        assert!(!probes.has_caught_up(at(28)));
    }
}
