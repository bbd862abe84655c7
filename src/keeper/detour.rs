//! Opens, keeps and ends the detour, as the step machine asks.

use super::act::try_to;
use super::host::{At, Effect, Host};
use crate::ids::Millis;
use crate::settings::config::MemberConfig;
use crate::step::laggards::Laggards;
use crate::step::observation::{Detour as State, Observation};
use crate::step::outage::Way;
use crate::wire::journal::{Journal, Work};

/// Longer than the slowest turn. A keeper that hangs must not send the API server to its peers for ever.
const LASTS: Millis = 180_000;
/// After a reboot the API server may start later than the keeper.
const RETRY_EVERY: Millis = 2_000;

#[derive(Default)]
pub struct Detour {
    state: State,
    tried_at: Millis,
    is_holding: bool,
}

impl Detour {
    pub fn observe(&mut self, host: &mut impl Host) -> State {
        if matches!(self.state, State::Open | State::Draining) && !host.is_relaying() {
            tracing::info!("detour closed");
            self.state = State::Closed;
        }
        self.state.clone()
    }

    /// For a keeper that cannot see its node, and so cannot tell when a hold should end.
    pub async fn stop_holding(&mut self, host: &mut impl Host, journal: &Journal) {
        if self.is_holding && self.state == State::Open {
            self.steer(host, journal, &Way::Own, &Observation::default()).await;
        }
    }

    /// Says whether its state has changed.
    pub async fn steer(&mut self, host: &mut impl Host, journal: &Journal, way: &Way, seen: &Observation) -> bool {
        let Some(member) = &journal.member else { return false };
        self.is_holding = *way == Way::Held;
        let live = journal.rebuild().map(|rebuild| &rebuild.goal.config).or(journal.live_config(seen.manifest()));
        let to: &[_] = &match way {
            Way::Direct | Way::Held => Vec::new(),
            Way::Own => live.into_iter().map(At::Own).collect(),
            Way::Peers(ids) => {
                let peers = member.roster.iter().filter(|peer| ids.contains(&peer.id));
                peers.map(|peer| At::Peer(peer, &member.good.config)).collect()
            }
        };
        // A listener on loopback alone would lead back to the relay.
        let is_over = match way {
            Way::Direct => true,
            Way::Own => self.state == State::Open && !live.is_some_and(MemberConfig::is_probed_apart),
            Way::Peers(_) => to.is_empty(),
            Way::Held => false,
        };
        let next = match (&self.state, is_over) {
            (State::Draining, _) => return false,
            (State::Closed | State::Unavailable(_), true) => State::Closed,
            (State::Open, true) => State::Draining,
            (State::Open, false) => match host.perform(Effect::KeepDetour { to, lasts: LASTS }).await {
                Ok(()) => return false,
                Err(error) => {
                    tracing::warn!("ending the detour: {error:#}");
                    State::Draining
                }
            },
            (State::Unavailable(_), false) if host.now() - self.tried_at < RETRY_EVERY => return false,
            (State::Closed | State::Unavailable(_), false) => {
                // It is vetted with the settings that are known to work, unless the new ones rule it out.
                let config = live.filter(|live| !live.is_probed_apart()).unwrap_or(&member.good.config);
                // A member that is being defragmented closes no connection, so the detour alone would move none.
                let must_close = journal.step().is_some_and(|step| step.work == Work::Defragment);
                let opened = host.perform(Effect::OpenDetour { to, config, must_close, lasts: LASTS }).await;
                self.tried_at = host.now();
                opened.map_or_else(|error| State::Unavailable(format!("{error:#}")), |()| State::Open)
            }
        };
        let has_changed = std::mem::discriminant(&self.state) != std::mem::discriminant(&next);
        match &next {
            State::Open => tracing::info!("detour open"),
            State::Draining => try_to(host, Effect::DrainDetour).await,
            State::Unavailable(why) if has_changed => tracing::warn!("no detour: {why}"),
            State::Unavailable(_) | State::Closed => {}
        }
        self.state = next;
        has_changed
    }

    pub async fn tell_of_laggards(
        &self,
        host: &mut impl Host,
        journal: &Journal,
        laggards: Laggards,
        seen: &Observation,
    ) {
        if self.state == State::Open {
            let own = journal.live_config(seen.manifest()).filter(|_| laggards.is_member_back);
            try_to(host, Effect::SetLaggards { before: laggards.before, own }).await;
        }
    }
}
