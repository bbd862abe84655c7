//! What the keeper sees on its node at one moment.

use std::collections::{BTreeMap, BTreeSet};

use crate::api::member::OrderId;
use crate::api::report::Preflight;
use crate::api::trust::Trust;
use crate::ids::{ClusterId, MemberId, Millis, Stamp};
use crate::safety::Doing;
use crate::settings::version::Version;
use crate::wire::journal::{ManifestFile, Peer, ProcessId, Reading};
use crate::wire::messages::News;
use crate::wire::rebuild::Record;

/// The id in an alarm that etcd has raised without knowing which member is at fault.
pub const NOBODY: &str = "0";

/// A question that is put only where it is needed. One that was not put passes no check.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Asked<T> {
    #[default]
    No,
    Yes(T),
}

impl<T> Asked<T> {
    /// Whether the answer is known, and `holds`.
    pub fn is(&self, holds: impl FnOnce(&T) -> bool) -> bool {
        matches!(self, Self::Yes(answer) if holds(answer))
    }
}

/// A step's last try to change the manifest, which has failed.
#[derive(Clone, Debug, PartialEq)]
pub struct Setback {
    pub error: String,
    /// The next try is due.
    pub is_over: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Observation {
    pub now: Millis,
    /// Milliseconds since 1970, for what must outlast the keeper.
    pub date: Millis,
    /// Changes when the node restarts.
    pub boot: String,
    /// Every file in the kubelet's folder that is, or is named like, the member's manifest.
    /// An enabled systemd unit that runs the member is listed too, under its path.
    pub manifests: Vec<ManifestFile>,
    /// The standby is on disk too. It is not among the manifests.
    pub standby_installed: bool,
    /// Its waiter is running, so the kubelet has accepted it.
    pub standby_waits: bool,
    /// What the one manifest says, when `needs_reading` asks for it or the legacy member has restarted.
    pub reading: Option<Result<Reading, String>>,
    /// What the manifest says, while it is someone else's edit.
    pub edit: Option<Reading>,
    /// An address that the last good manifest listens on, and that neither the node nor the edit has.
    pub lost_address: Option<String>,
    /// The address that the member is known by, while it does not answer and the node lacks that.
    pub gone_address: Option<String>,
    /// Looked at while a step that moves the member waits.
    pub place: Option<super::relocate::Place>,
    pub process: Option<Process>,
    pub trust: Option<Trust>,
    /// A CA's file has changed since that process read it.
    pub has_old_ca: bool,
    /// Why etcd would not come back from a restart on the new one.
    pub wrong_ca: Option<String>,
    /// How often the kubelet has started the manifest's container since it was written, in this boot.
    pub starts: Asked<u32>,
    /// The last error in that container's log.
    pub last_error: Option<String>,
    /// How the last of those starts that has ended did so. Asked during a gate and a probation.
    pub exit: Option<Exit>,
    /// Whether the process passes the manifest's liveness probe. Asked during a probation.
    pub is_live: Option<bool>,
    /// The kubelet is still cleaning up after a stopped etcd pod, and would put a new one back by 10 s.
    pub pod_lingers: Asked<bool>,
    /// The kubelet probes, and its container runtime is not known to be stuck.
    pub kubelet_syncing: bool,
    pub kubeadm_running: Asked<bool>,
    /// The data directory holds a member's log.
    pub has_data: bool,
    /// Why a step could not write what it may have to write.
    pub disk_fault: Option<String>,
    pub setback: Option<Setback>,
    /// How many bytes may be written beside the data, if that is known.
    pub room: Option<u64>,
    /// The size of the database's file.
    pub db_size: u64,
    /// A file that the last good manifest refers to, and that is gone.
    pub missing_file: Option<String>,
    pub survey: Survey,
    /// Whether the node's API server is ready. `false` if there is none.
    pub api_ready: Asked<bool>,
    /// What clients find. Asked before a claim and in the gate, while there is no detour.
    pub clients: Option<Clients>,
    pub detour: Detour,
    /// The relay has watches that are far behind, and have not caught up yet.
    pub has_laggards: bool,
    pub preflight: Option<Preflight>,
    /// A container of the last good image is running, so the kubelet will not collect that image.
    pub old_image_held: bool,
    /// Of each image that runs in the tools pod, whether its tools can restore a snapshot.
    pub can_restore: BTreeMap<String, bool>,
    pub defrag: Background,
    /// A former member that serves some other cluster.
    pub second_cluster: Option<String>,
    /// Looked at during a rebuild, while the member waits to go back, and while a process has an ended CA.
    pub api_server: ApiServer,
    /// The making of the new data. This and the rest are looked at only during a rebuild.
    pub tools: Background,
    pub tools_started: bool,
    /// The data directory holds the new data, or for a node that joins nothing.
    pub is_swapped: bool,
}

/// The end of one start of the member's container.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Exit {
    /// Tells one from another.
    pub id: String,
    /// Unknown if the container runtime cannot be asked.
    pub code: Option<i32>,
    pub is_out_of_memory: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Clients {
    /// Of the URLs that the member advertises or the node's API server dials, those at which it does not answer.
    pub unreached: BTreeSet<String>,
    /// How a write as large as Kubernetes allows went. Tried only in the gate.
    pub large_write: Option<Result<(), String>>,
}

/// The node's own API server, whichever etcd it uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ApiServer {
    /// The node is not meant to have one, or it does not say how it is.
    #[default]
    Absent,
    Down,
    Unready,
    Ready,
}

impl Observation {
    /// The member's manifest. Of several, the last by name is the one that the kubelet runs.
    pub fn manifest(&self) -> Option<&ManifestFile> {
        self.manifests.last()
    }
}

/// The etcd process that uses the member's data directory.
#[derive(Clone, Debug, PartialEq)]
pub struct Process {
    pub id: ProcessId,
    pub stamp: Option<Stamp>,
    /// Rises with the bytes that it reads and writes on disk.
    pub work: u64,
}

/// What every member answered when it was asked just now.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    /// Whoever answers at the node's own address.
    pub own: Option<Answer>,
    /// The other members that answered, with the id and cluster id that they should have.
    pub peers: BTreeMap<MemberId, Answer>,
    /// The member list, from a member that has just served a linearizable read.
    pub roster: Option<Vec<Peer>>,
    /// What the other members' keepers say of their steps.
    pub keepers: Asked<BTreeMap<MemberId, Doing>>,
    /// What the other keepers say. Asked during a step and a probation.
    pub news: BTreeMap<MemberId, News>,
    /// Whoever answers at a member's address, but for another cluster.
    pub strangers: Vec<Stranger>,
    /// The members whose node says that nothing listens on their port.
    pub refusing: Asked<BTreeSet<MemberId>>,
    /// The learners whose machine answers, whatever runs on it.
    pub alive: Asked<BTreeSet<MemberId>>,
    /// Every voter has the same data. Asked only under a CORRUPT that names `NOBODY`.
    pub hashes_agree: bool,
}

#[derive(Clone, Debug)]
pub struct Stranger {
    /// Of the member that should be there. `None` at this node's own address.
    pub name: Option<String>,
    pub answer: Answer,
    pub record: Option<Record>,
    pub roster: Option<Vec<Peer>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    pub id: MemberId,
    pub cluster: ClusterId,
    pub version: Version,
    /// The minor that its data is written for. etcd says so from 3.6 on.
    pub storage: Option<u32>,
    /// The minor to which a downgrade is enabled. Likewise.
    pub downgrade: Option<u32>,
    /// It is a voter and served a linearizable read.
    pub serves: bool,
    pub is_leader: bool,
    pub committed: u64,
    pub applied: u64,
    pub db_size: u64,
    pub db_used: u64,
    pub revision: i64,
    /// Asked only while an alarm is to be disarmed.
    pub quota: Option<u64>,
    /// `NOSPACE` and `CORRUPT`.
    pub alarms: BTreeSet<String>,
    /// The members that `CORRUPT` names, or whose data differs from that of most.
    pub corrupt: BTreeSet<MemberId>,
}

impl Survey {
    pub fn answers(&self) -> impl Iterator<Item = &Answer> {
        self.own.iter().chain(self.peers.values())
    }

    pub fn alarms(&self) -> BTreeSet<String> {
        self.answers().flat_map(|answer| answer.alarms.iter().cloned()).collect()
    }

    pub fn corrupt(&self) -> BTreeSet<MemberId> {
        self.answers().flat_map(|answer| answer.corrupt.iter().cloned()).collect()
    }

    /// An alarm is stored with the data, so one may be raised though no member is there to say so.
    pub fn known_alarms(&self) -> Option<BTreeSet<String>> {
        self.answers().next().map(|_| self.alarms())
    }

    /// A member whose keeper says that this rollout has failed.
    pub fn witness_against(&self, rollout: Option<OrderId>) -> Option<&MemberId> {
        self.news
            .iter()
            .find(|(_, news)| rollout.is_some_and(|it| news.failed_rollouts.contains(&it)))
            .map(|(id, _)| id)
    }

    /// Unasked, any keeper may be in a step.
    pub fn keeper_of(&self, id: &MemberId) -> Doing {
        match &self.keepers {
            Asked::Yes(keepers) => keepers.get(id).copied().unwrap_or(Doing::Nothing),
            Asked::No => Doing::Step,
        }
    }

    pub fn has_heard_keeper(&self, id: &MemberId) -> bool {
        self.news.contains_key(id) || self.keepers.is(|all| all.get(id).is_some_and(|it| *it != Doing::Unknown))
    }

    pub fn peer_serves(&self, id: &MemberId) -> bool {
        self.peers.get(id).is_some_and(|answer| answer.serves)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Detour {
    /// No rule, and no relayed connection.
    #[default]
    Closed,
    Open,
    /// The rule is gone, and connections are being closed as each falls quiet.
    Draining,
    /// It was asked for and cannot be had, for this reason.
    Unavailable(String),
}

/// Work that runs in the background of the present step.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Background {
    #[default]
    NotStarted,
    Running,
    Finished(Result<(), String>),
}
