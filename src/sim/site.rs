//! The ground truth: machines, their disks and processes, and the network between them.

use std::rc::Rc;

use super::authority::{ApiServer, Bundle, Pki};
use super::drain::Tenant;
use super::etcd::Raft;
use super::kubelet::Kubelet;
use super::membership::Role;
use super::network::Addresses;
use super::pod::Pod;
use crate::ids::{MemberId, Millis, NodeName};

#[derive(Default)]
pub struct Site {
    pub machines: Vec<Machine>,
    /// The newest cluster, which holds the API.
    pub raft: Raft,
    /// Those that restores have replaced, oldest first.
    pub former: Vec<Raft>,
    pub ids_given: u32,
    /// The fewest members that have been up at once.
    pub fewest_up: usize,
    /// Something has happened that a keeper or a client could notice.
    pub has_changed: bool,
    pub do_backups_fail: bool,
    /// The one node on which `FailsLateOnOne` fails.
    pub weak_node: Option<usize>,
    /// Until some node gets another address, every member is where it is listed.
    pub has_moves: bool,
}

#[derive(Default)]
pub struct Machine {
    pub name: NodeName,
    /// The member and the cluster whose data it has, or last had.
    pub id: MemberId,
    pub generation: usize,
    pub role: Role,
    pub is_off: bool,
    /// It is off for good.
    pub is_gone: bool,
    pub boots: u32,
    pub is_partitioned: bool,
    pub is_disk_full: bool,
    pub is_disk_slow: bool,
    pub do_effects_fail: bool,
    pub do_jobs_hang: bool,
    /// The kubelet's last unbroken run.
    pub syncing_since: Millis,
    pub syncing_until: Option<Millis>,
    /// The data is out of sight, and will be back.
    pub is_data_lost: bool,
    /// The data was wiped or set aside.
    pub is_empty: bool,
    /// A learner has started again after it was wiped.
    pub has_blank_log: bool,
    pub lacks_nftables: bool,

    pub is_kubeadm_running: bool,
    /// The file or unit that runs the member.
    pub manifest: Option<Rc<Pod>>,
    /// A second one, whose etcd waits or cannot get the ports.
    pub beside: Option<Rc<Pod>>,
    /// What the node was found with, unless that was kubeadm's.
    pub legacy: Option<Rc<Pod>>,
    pub tenant: Tenant,
    pub pki: Pki,
    pub addresses: Addresses,
    /// Its data is of the minor before a downgrade of this cluster, until this time.
    pub migrates_at: Option<(usize, Millis)>,
    pub kubelet: Kubelet,
    pub process: Option<Process>,
    /// How much longer than usual the next etcd takes to load.
    pub slow_start: Millis,
    pub last_error: Option<&'static str>,
    /// When the manifest was last written.
    pub written_at: Millis,
    /// The pod of each of its processes that load has ended.
    pub late_failures: Vec<Rc<Pod>>,
    /// The index of the last write on its disk.
    pub log: u64,
    pub db_size: u64,
    /// How much of that a defragmentation would give back, beyond what NOSPACE adds.
    pub db_free: u64,
    pub defragments_until: Option<Millis>,
    pub detour: Option<Rule>,
    pub api_stalled_since: Option<Millis>,
    pub longest_api_stall: Millis,
}

pub struct Process {
    pub pod: Rc<Pod>,
    pub started: Millis,
    pub state: State,
    /// The CA file as it was at its start.
    pub loaded: Bundle,
    /// When load ends it.
    pub fails_at: Option<Millis>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Loading {
        until: Millis,
    },
    Up,
    /// Its CA has ended, so it takes no connection.
    LockedOut,
    Stopping {
        until: Millis,
    },
}

/// Where the kernel sends the API server's connections to etcd.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    To(usize),
    /// The keeper that relayed them is dead.
    Orphaned {
        expires: Millis,
    },
}

impl Machine {
    pub fn has_data(&self) -> bool {
        !self.is_data_lost && !self.is_empty
    }

    /// The pod of the etcd that answers here.
    pub fn answering(&self) -> Option<&Rc<Pod>> {
        self.process.as_ref().filter(|process| process.state == State::Up).map(|process| &process.pod)
    }

    /// The process runs, but the kubelet will stop it as soon as it looks at the manifest.
    pub fn is_doomed(&self) -> bool {
        self.process.as_ref().is_some_and(|process| Some(&process.pod) != self.manifest.as_ref())
    }
}

impl Site {
    pub fn nodes(&self) -> std::ops::Range<usize> {
        0..self.machines.len()
    }

    pub fn remaining(&self) -> impl Iterator<Item = usize> {
        self.nodes().filter(|node| !self.machines[*node].is_gone)
    }

    pub fn index_of(&self, id: &MemberId) -> Option<usize> {
        self.machines.iter().position(|machine| machine.id == *id)
    }

    pub fn is_connected(&self, node: usize) -> bool {
        let machine = &self.machines[node];
        !machine.is_off && (!machine.is_partitioned || self.machines.len() == 1)
    }

    pub fn reaches(&self, from: usize, to: usize) -> bool {
        from == to || self.is_connected(from) && self.is_connected(to)
    }

    /// An API server knows one etcd: its node's, or the one at the end of the detour.
    pub fn is_api_ready(&self, node: usize) -> bool {
        match self.machines[node].detour {
            _ if !matches!(self.machines[node].pki.api_server, ApiServer::Running(_)) => false,
            None => self.serves_api(node),
            Some(Rule::To(peer)) => self.reaches(node, peer) && self.serves_api(peer),
            Some(Rule::Orphaned { .. }) => false,
        }
    }

    fn serves_api(&self, node: usize) -> bool {
        self.serves_in(&self.raft, node)
            && self.machines[node].answering().is_some_and(|pod| pod.flaw != Some(super::pod::Flaw::Unusable))
    }

    /// Our clients leave a stalled API server for another.
    pub fn is_api_up(&self) -> bool {
        self.nodes().any(|node| self.is_api_ready(node))
    }

    pub fn takes_writes(&self) -> bool {
        self.is_api_up() && !self.raft.is_out_of_space
    }

    pub fn measure(&mut self, now: Millis) {
        self.fewest_up = self.fewest_up.min(self.nodes().filter(|node| self.votes(*node)).count());
        for node in self.nodes() {
            let (is_ready, is_syncing, machine) =
                (self.is_api_ready(node), self.is_syncing(node), &mut self.machines[node]);
            match (is_syncing, machine.syncing_until) {
                (true, Some(_)) => (machine.syncing_since, machine.syncing_until) = (now, None),
                (false, None) => machine.syncing_until = Some(now),
                (true, None) | (false, Some(_)) => {}
            }
            let since = machine.api_stalled_since.unwrap_or(now);
            machine.longest_api_stall = machine.longest_api_stall.max(now - since);
            machine.api_stalled_since = (!is_ready).then_some(since);
        }
    }
}
