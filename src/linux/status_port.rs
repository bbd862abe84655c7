//! The keeper's HTTP port. It tells other keepers whether this node has claimed a step or seen a revision fail, the
//! kubelet whether the guard is Ready, and Prometheus how the member is. A leader's keeper rings here for a hold.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::watch;

use super::leadership::Holder;
use super::metrics::{Figures, Gauges};
use super::process;
use crate::etcd::connections::Connections;
use crate::etcd::{http, tls};
use crate::keeper::host::{At, Etcd};
use crate::keeper::port::{Port, Probes};
use crate::serve;
use crate::settings::urls::Endpoint;
use crate::wire::journal::{Journal, Peer, Phase};

/// A firewall may drop this port, and every claim would wait for that.
const PEER_WITHIN: Duration = Duration::from_millis(500);
/// Under the guard's probe timeout.
const HOLD_PROBE: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
struct State {
    probes: Probes,
    port: Port,
    figures: Figures,
    wants_hold: bool,
}

#[derive(Clone)]
pub struct StatusPort {
    state: watch::Sender<State>,
    /// Kept between the guard's probes.
    connections: Arc<Connections>,
    gauges: Arc<Gauges>,
    pub holder: Arc<Holder>,
    port: u16,
}

impl StatusPort {
    pub fn serve(port: u16, journal: Journal) -> Result<Self> {
        let listener = serve::listen(port, false, "the agent's --keeper-port")?;
        let (state, connections, gauges, holder) = Default::default();
        let status_port = Self { state, connections, gauges, holder, port };
        status_port.state.send_modify(|state| state.port.follow(&journal.into()));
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
            "/news" => return (200, serde_json::to_string(&self.state.borrow().port.news).unwrap_or_default()),
            "/metrics" => return self.metrics().await,
            "/wants-hold" => (200, if self.state.borrow().wants_hold { "yes" } else { "no" }),
            _ => match path.strip_prefix("/hold/") {
                Some(member) => (200, if self.hold_for(member).await { "held" } else { "not held" }),
                None => return serve::health(&path),
            },
        };
        (status, body.into())
    }

    pub fn want_hold(&self, wants_hold: bool) {
        self.state.send_modify(|state| state.wants_hold = wants_hold);
    }

    /// Begins or ends a hold, as the keeper of that member wants. Whoever has rung has no say in it.
    async fn hold_for(&self, id: &str) -> bool {
        let journal = self.state.borrow().port.journal.clone();
        let Some(member) = &journal.member else { return false };
        let Some(asker) = member.other_voters().find(|peer| peer.id.0 == id) else { return false };
        if self.ask(asker, "/wants-hold").await.as_deref() == Some("yes") {
            self.holder.begin(&asker.id)
        } else {
            self.holder.end(&asker.id);
            false
        }
    }

    async fn metrics(&self) -> (u16, String) {
        let (mut sheet, journal) = (self.state.borrow().figures.sheet(), self.state.borrow().port.journal.clone());
        if let Some(member) = &journal.member {
            self.gauges.add_to(&mut sheet, &member.good.config).await;
        }
        sheet.into_answer()
    }

    pub fn note_probe(&self) {
        self.state.send_modify(|state| state.probes.note(super::now()));
    }

    fn holds_back_peers(&self) -> bool {
        let state = self.state.borrow();
        state.port.holds_back_peers(state.probes, super::now(), process::is_kubeadm_running())
    }

    pub fn probes(&self) -> Probes {
        self.state.borrow().probes
    }

    pub fn show(&self, port: Port) {
        self.state.send_modify(|state| state.port = port);
    }

    pub fn measure(&self, figures: Figures) {
        self.state.send_modify(|state| state.figures = figures);
    }

    /// Asks the member now, at its own address, and checks who answers. A probe that comes during the gate is
    /// held until that ends, so that the budget is back at once and not a probe later.
    async fn is_guard_ready(&self) -> bool {
        let is_past_gate = |state: &State| state.port.journal.step().is_none_or(|step| step.phase != Phase::Gating);
        let _ = tokio::time::timeout(HOLD_PROBE, self.state.subscribe().wait_for(is_past_gate)).await.map(drop);
        let journal = self.state.borrow().port.journal.clone();
        let Some(member) = journal.member.as_ref().filter(|_| !journal.is_in_step()) else { return false };
        let answer = self.connections.ask(At::Own(&member.good.config)).await;
        answer.is_some_and(|answer| self.state.borrow().port.is_guard_ready(&answer))
    }

    /// Another member's keeper.
    pub async fn ask(&self, peer: &Peer, path: &str) -> Option<String> {
        for host in hosts_of(peer) {
            if let Ok((_, body)) =
                http::get(&Endpoint::new(false, &host, self.port), path, tls::unverified, PEER_WITHIN).await
            {
                return Some(body);
            }
        }
        None
    }
}

/// A revision can change the client URL to anything, and a learner has none until it has started.
pub fn hosts_of(peer: &Peer) -> Vec<String> {
    let urls = Endpoint::list(&peer.peer_urls.join(",")).into_iter().find(Endpoint::is_routable);
    let mut hosts: Vec<_> = urls.into_iter().chain(peer.endpoint()).map(|url| url.host).collect();
    hosts.dedup();
    hosts
}
