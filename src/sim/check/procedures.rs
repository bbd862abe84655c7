//! What a downgrade, a change of CA, a move and the window must keep to.

use std::net::IpAddr;
use std::rc::Rc;

use super::Checker;
use crate::ids::Millis;
use crate::settings::window::Window;
use crate::sim::authority::trusts;
use crate::sim::clock::SECOND;
use crate::sim::membership::Role;
use crate::sim::pod::Pod;
use crate::sim::scenario::Fault;
use crate::sim::site::Site;

/// From a keeper's look at the clock to its write, on a slow disk.
const ACTS_WITHIN: Millis = 15 * SECOND;

#[derive(Default)]
pub struct Asked {
    pub downgrade: bool,
    /// One has been taken since a downgrade was first asked for.
    pub has_snapshot: bool,
    /// The window that every spec so far has had.
    pub window: Option<Window>,
    /// A task or a CA's end calls for work that does not wait for it.
    pub may_ignore_window: bool,
    pub moves: Vec<usize>,
    /// The nodes whose address has changed under them.
    readdressed: Vec<usize>,
}

impl Checker {
    pub fn downgrade_asked(&mut self) {
        self.asked.downgrade = true;
    }

    pub fn task_asked(&mut self) {
        self.asked.may_ignore_window = true;
    }

    /// Two restarts, and a third if it is called off. Each may be undone.
    pub fn move_asked(&mut self, node: usize) {
        self.asked.moves.push(node);
        self.nodes[node].called_for += 6;
    }

    pub fn ca_file_written(&mut self, node: usize) {
        self.nodes[node].called_for += 2;
    }

    pub(super) fn note_surroundings(&mut self, fault: Fault, node: usize) {
        match fault {
            Fault::Readdress => self.asked.readdressed.push(node),
            Fault::CaEndsIn(_) => self.asked.may_ignore_window = true,
            _ => {}
        }
    }

    pub fn enabling_downgrade(&mut self, site: &Site, node: usize) {
        let is_new = site.cluster_of(node).downgrade.is_none() && site.serves(node);
        if is_new && !self.asked.downgrade {
            self.violated("P3: a downgrade was enabled, though nobody had asked for that".into());
        } else if is_new && !self.asked.has_snapshot && !self.has_snapshot && !self.may_skip_snapshot {
            self.violated("P3: a downgrade was enabled without a snapshot".into());
        }
    }

    /// Any connection may be made anew at any time, and with the detour any API server may use any member.
    pub fn check_trust(&mut self, site: &Site) {
        let members = || site.remaining().map(|node| &site.machines[node]).filter(|it| it.role != Role::Removed);
        for machine in members() {
            let loaded =
                machine.process.iter().map(|process| &process.loaded).chain(machine.pki.loaded_by_api_server());
            let all: Vec<_> = loaded.chain([&machine.pki.file]).collect();
            if let Some(other) = members().find(|other| all.iter().any(|bundle| !trusts(bundle, &other.pki.issuer))) {
                self.violated(format!("P2: {} does not trust the certificates of {}", machine.name, other.name));
            }
        }
    }

    /// The others dial a new peer URL at once.
    pub fn listed_at(&mut self, site: &Site, node: usize, address: IpAddr) {
        let machine = &site.machines[node];
        let is_cut_off = site.serves(node) && !machine.answers_at(address);
        if !self.asked.readdressed.contains(&node) && (is_cut_off || !self.asked.moves.contains(&node)) {
            self.violated(format!("P1: {} was listed at {address}, where it cannot be reached", machine.name));
        }
    }

    pub(super) fn check_address(&mut self, site: &Site, node: usize, pod: &Rc<Pod>) {
        let is_own = !self.nodes[node].foreign.contains(pod) && !self.asked.readdressed.contains(&node);
        if let Some(listed) =
            site.listed_address(node).filter(|it| is_own && site.is_current(node) && !pod.listens_on.contains(it))
        {
            self.violated(format!(
                "P1: {} was given a manifest that does not listen at its peer URL, {listed}",
                site.machines[node].name
            ));
        }
    }

    pub(super) fn check_window(&mut self, site: &Site, node: usize) {
        let Some(window) = self.asked.window.as_ref().filter(|_| !self.asked.may_ignore_window) else { return };
        let is_open = |time: Millis| {
            window.span((time / SECOND).cast_signed()).is_ok_and(|it| it.0 <= (time / SECOND).cast_signed())
        };
        let mut editions = self.editions.iter().enumerate();
        let has_undo = editions.any(|(index, it)| self.editions[..index].iter().any(|old| old.revision == it.revision));
        let is_undo =
            has_undo || self.restores_legacy || self.returns_to_spec > 0 || self.nodes[node].share.was_in_doubt;
        if !is_undo && !is_open(self.now) && !is_open(self.now.saturating_sub(ACTS_WITHIN)) {
            self.violated(format!("P1: {} was disturbed outside the window", site.machines[node].name));
        }
    }

    /// Once nothing more happens, every member can be reached where it is listed.
    pub(super) fn check_addresses(site: &Site) -> Result<(), String> {
        let is_astray =
            |node: &usize| site.listed_address(*node).is_some_and(|it| !site.machines[*node].answers_at(it));
        site.remaining()
            .find(is_astray)
            .map_or(Ok(()), |node| Err(format!("P5: {} is not at its peer URL", site.machines[node].name)))
    }
}
