//! All that the keeper needs of its node: facts and effects, and no decisions. Every `async` call ends by itself.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;

use super::mail::Mail;
use super::port::{Port, Probes};
use crate::api::member::NodeJob;
use crate::api::procedure::DutyWork;
use crate::api::report::{Database, Report};
use crate::api::task::{Outcome, Progress};
use crate::api::trust::Trust;
use crate::ids::{MemberId, Millis, Stamp};
use crate::settings::config::MemberConfig;
use crate::settings::relocation::Relocation;
use crate::step::Inbox;
use crate::step::observation::{Answer, ApiServer, Background, Clients, Exit, Process};
use crate::step::preflight::Findings;
use crate::step::rebuild::Move;
use crate::step::relocate::Place;
use crate::wire::journal::{Journal, Manifest, ManifestFile, Member, Peer, Reading, Step};
use crate::wire::keys::Keys;
use crate::wire::messages::{KeeperStatus, News};
use crate::wire::rebuild::Record;

/// A healthy member answers in milliseconds. Longer than this and it is not known to be healthy.
pub const ANSWER_WITHIN: Millis = 2_000;

/// Where a member is asked. The settings give the certificates, and for the node's own the address too.
#[derive(Clone, Copy)]
pub enum At<'a> {
    Own(&'a MemberConfig),
    Peer(&'a Peer, &'a MemberConfig),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Knock {
    Opened,
    Refused,
    Unanswered,
}

pub trait Etcd {
    async fn ask(&self, at: At<'_>) -> Option<Answer> {
        self.ask_within(at, ANSWER_WITHIN).await
    }
    /// A member that takes longer over its read answers that it does not serve.
    async fn ask_within(&self, at: At<'_>, read_within: Millis) -> Option<Answer>;
    /// From the metrics, for a member whose answer lacks it.
    async fn quota(&self, at: At<'_>, own: &MemberConfig) -> Option<u64>;
    async fn roster(&self, at: At<'_>) -> Option<Vec<Peer>>;
    async fn record(&self, at: At<'_>) -> Option<Record>;
    async fn hash(&self, at: At<'_>) -> Option<u32>;
    async fn certificate_fault(&self, own: &MemberConfig) -> Option<String>;
    /// At each of its ports.
    async fn knock(&self, peer: &Peer) -> Vec<Knock>;
    /// An open connection outlives its certificates, and a restarted member will have none open.
    fn hang_up(&self);
}

pub struct Disk {
    pub has_data: bool,
    pub room: Option<u64>,
    pub db_size: u64,
    pub missing_file: Option<String>,
}

/// What the last round of housekeeping found.
#[derive(Default)]
pub struct Household {
    /// The warning, if the member's process has a CA whose file has changed since.
    pub old_ca: Option<String>,
    pub wrong_ca: Option<String>,
    pub second_cluster: Option<String>,
    pub is_listing: bool,
}

pub enum JobState {
    Running(Option<Progress>),
    /// The error is how its process ended, if that left no outcome.
    Ended(Result<Outcome, String>),
}

/// Each fact is described at the field of `Observation` that it fills.
pub trait Facts {
    fn boot(&self) -> String;
    fn manifests(&mut self, good_file: Option<&str>) -> Result<Vec<ManifestFile>>;
    /// The unit at this path, for as long as it is enabled.
    fn unit(&self, path: &str) -> Option<ManifestFile>;
    /// The unit of an etcd that runs on the host, or why it has none.
    fn find_unit(&self) -> Option<Result<ManifestFile, String>>;
    async fn read(&mut self, file: &str) -> Result<Reading, String>;
    fn lost_address(&self, config: &MemberConfig) -> Option<String>;
    fn place(&self, config: &MemberConfig, relocation: Relocation) -> Place;
    /// Unless it `is_urgent`, a file that someone else has changed may show late.
    fn trust(&mut self, member: &Member, is_urgent: bool) -> Option<Trust>;
    fn disk(&self, config: &MemberConfig) -> Disk;
    fn disk_fault(&self, config: &MemberConfig) -> Option<String>;
    fn is_swapped(&self, config: &MemberConfig, token: Option<&str>) -> bool;

    fn process(&mut self, config: &MemberConfig) -> Option<Process>;
    fn is_kubeadm_running(&self) -> bool;
    fn is_waiter_running(&self) -> bool;
    fn probes(&self) -> Probes;
    /// With the last error in the log.
    fn starts(&mut self, file: &str) -> (u32, Option<String>);
    async fn last_words(&mut self) -> Option<String>;
    /// `is_retiring` says that the pod of the last process is meant too, whose logs may be gone.
    fn pod_lingers(&mut self, is_retiring: bool) -> bool;
    /// `ours` is the stamp of the manifest in `file`, unless that is an edit. An error is a runtime that is stuck.
    async fn last_exit(
        &mut self,
        file: Option<&str>,
        ours: Option<Option<&Stamp>>,
        has_gone: bool,
    ) -> Result<Option<Exit>>;

    /// Whether it holds others back, if it says.
    async fn ask_keeper(&self, peer: &Peer) -> Option<bool>;
    async fn ask_for_news(&self, peer: &Peer) -> Option<News>;
    /// Unless it `asks`, one that runs counts as unready.
    async fn api_server(&self, asks: bool) -> ApiServer;
    async fn is_api_ready_on(&self, config: &MemberConfig) -> bool;
    async fn is_live(&self, config: &MemberConfig) -> Option<bool>;
    async fn try_as_client(&self, member: &Member, step: &Step, live: &MemberConfig) -> Clients;

    /// `None` while the preflight pod has no answer, and no kubelet to get it one.
    async fn findings(
        &mut self,
        config: &MemberConfig,
        member: &Member,
        is_disturbed: bool,
        is_syncing: bool,
    ) -> Option<Findings>;
    fn holds_image(&self, image: &str) -> bool;
    fn can_restore(&self) -> BTreeMap<String, bool>;
    /// How the new data stands, and whether the tools have started.
    fn tools(&mut self, token: &str, config: &MemberConfig) -> (Background, bool);
    /// The last one that was started. So too for the job.
    fn defragmentation(&mut self) -> Background;
    fn job(&mut self) -> JobState;
    fn is_relaying(&mut self) -> bool;
    fn has_laggards(&self) -> bool;
    fn household(&self, process: Option<&Process>) -> Household;
}

pub enum Effect<'a> {
    Save(&'a Arc<Journal>),
    /// Write ahead all that the step may need.
    Stage(&'a Member, &'a Step, Option<&'a ManifestFile>),
    ClearStaged,
    Preserve(&'a Member, &'a ManifestFile),
    Install(&'a Manifest),
    Retire(&'a str),
    /// Have the tools pod try these settings, if there are any, and keep these images.
    Preflight {
        config: Option<&'a MemberConfig>,
        journal: &'a Journal,
        images: &'a [&'a String],
        may_write: bool,
    },
    /// A rebuild takes the pod's place.
    ForgetPreflight,
    Signal {
        process: &'a Process,
        by_force: bool,
    },
    RestartKubelet {
        ends_api_server: bool,
    },
    StopApiServer {
        config: &'a MemberConfig,
        by_force: bool,
    },
    AddName(&'a MemberConfig, IpAddr),
    UpdatePeerUrls {
        via: At<'a>,
        member: &'a MemberId,
        urls: &'a [String],
    },
    /// Send what is dialled at each of these to another address, until the next list.
    Reroute(&'a [(SocketAddr, IpAddr)]),
    MoveLeader {
        config: &'a MemberConfig,
        own: &'a MemberId,
        to: &'a Peer,
        /// The other members whose keepers are to hold their node's writes meanwhile, if any node is to.
        holders: Option<&'a [&'a Peer]>,
    },
    Disarm(&'a MemberConfig),
    Defragment {
        config: &'a MemberConfig,
        compact_first: bool,
    },
    /// A change of membership is asked of `via`.
    Rebuild {
        to_make: Move,
        member: &'a Member,
        config: &'a MemberConfig,
        via: Option<&'a Peer>,
    },
    ClearWork(&'a MemberConfig),
    /// The rule is renewed beside the keeper's turns, for as long as it `lasts`. With no member, requests wait.
    OpenDetour {
        to: &'a [At<'a>],
        config: &'a MemberConfig,
        must_close: bool,
        lasts: Millis,
    },
    KeepDetour {
        to: &'a [At<'a>],
        lasts: Millis,
    },
    /// In the detour, watches that start `before` this revision wait, until they can catch up on the `own` member.
    SetLaggards {
        before: i64,
        own: Option<&'a MemberConfig>,
    },
    DrainDetour,
    /// Make the clients on this node dial again.
    CloseLoopback(&'a MemberConfig),
    /// End the streams that a stopping etcd waits for, until this comes with no settings.
    CloseStreams(Option<&'a MemberConfig>),
    /// Whether the kubelet's calls to the API are to fail. Like the last, it lapses unless it is repeated.
    ResetKubeletCalls(bool),
    /// Have the kernel read the member's database into memory, in the background.
    WarmDatabase(&'a MemberConfig),
    StartJob(&'a NodeJob, Option<Keys>, &'a MemberConfig),
    KillJob,
    Leave,
}

pub trait Host: Facts {
    fn now(&self) -> Millis;
    fn date(&self) -> Millis;
    /// Mail ends it early, and so does the exit of a process that is watched.
    async fn pause(&mut self, time: Millis);
    /// The process at the end of a look.
    fn follow(&mut self, process: Option<&Process>, is_in_step: bool, is_watched: bool);
    fn etcd(&self) -> &impl Etcd;
    async fn perform(&mut self, effect: Effect<'_>) -> Result<()>;

    /// Returns the message of its outcome.
    async fn do_duty(&mut self, work: &DutyWork, member: &Member) -> Result<String>;
    fn load(&self) -> Result<Journal, String>;
    /// If it has changed.
    fn mail(&mut self) -> Option<Mail>;
    fn has_request(&self) -> bool;
    /// By `release --local`.
    fn is_released(&self) -> bool;
    fn is_installed(&self) -> bool;

    /// Makes a round if one is due, or if `has_news`. Says whether it has found cause to doubt open connections.
    async fn keep_house(&mut self, journal: &Journal, inbox: &Inbox, has_news: bool) -> bool;
    fn add_household(&self, report: &mut Report);
    fn show(&mut self, port: &Port);
    fn measure(&mut self, steps: u32, report: &Report, database: Option<Database>);
    fn publish(&mut self, status: &Rc<KeeperStatus>);
}
