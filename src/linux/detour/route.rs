//! Where the relay sends what it carries, as the keeper last said.

use std::sync::Weak;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::settings::urls::Endpoint;

/// With a handshake, on a busy node.
const CONNECT_WITHIN: Duration = Duration::from_secs(1);
/// gRPC itself would wait a second, and then ever longer.
const DIAL_EVERY: Duration = Duration::from_millis(20);

#[derive(Clone, Default, PartialEq)]
pub struct Route {
    /// In the order in which they are tried. With none, requests wait.
    pub members: Vec<Endpoint>,
    /// The clients are to go back to their own member.
    pub draining: bool,
}

#[derive(Clone)]
pub struct Routes(pub watch::Receiver<Route>);

/// What becomes of watches that are far behind.
pub struct Laggards {
    /// Those that start before this revision are. 0 if none is to count as such.
    pub before: watch::Receiver<i64>,
    /// Where they catch up.
    pub routes: Routes,
    /// Each stream that has yet to catch up is counted here.
    pub waiting: Weak<()>,
}

impl Routes {
    pub fn is_draining(&self) -> bool {
        self.0.borrow().draining
    }

    pub fn has(&self, member: &Endpoint) -> bool {
        self.0.borrow().members.contains(member)
    }

    pub async fn drains(&self) {
        let _ = self.0.clone().wait_for(|route| route.draining).await;
    }

    pub async fn leaves(&self, member: &Endpoint) {
        let _ = self.0.clone().wait_for(|route| !route.members.contains(member)).await;
    }

    /// Dials until a member answers. `None` if the relay drains, and none does.
    pub async fn reach<T, F: Future<Output = Result<T>>>(&self, dial: impl Fn(Endpoint) -> F) -> Option<(Endpoint, T)> {
        let mut routes = self.0.clone();
        loop {
            let Route { members, draining } = routes.borrow_and_update().clone();
            for member in members {
                match timeout(CONNECT_WITHIN, dial(member.clone())).await {
                    Ok(Ok(reached)) => return Some((member, reached)),
                    Ok(Err(error)) => tracing::debug!("the relay cannot reach {member}: {error:#}"),
                    Err(_) => {}
                }
            }
            if draining || matches!(timeout(DIAL_EVERY, routes.changed()).await, Ok(Err(_))) {
                return None;
            }
        }
    }
}
