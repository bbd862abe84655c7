//! An independent watcher. It writes through every member, and optionally every API server, 20 times a second,
//! and shares no code with etcd-warden.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

use etcd_client::{Certificate, Client, ConnectOptions, GetOptions, Identity, TlsOptions};
use futures::future::join_all;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams};
use kube::config::Kubeconfig;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::lab::{self, Lab};
use super::until;

const PAUSE: Duration = Duration::from_millis(50);
const WRITE_WITHIN: Duration = Duration::from_secs(1);
/// A member that is merely starved of CPU by its neighbours still answers within this.
const STATUS_WITHIN: Duration = Duration::from_secs(4);

/// What one node's clients saw.
#[derive(Clone, Debug, Default)]
pub struct Seen {
    /// From the first question that the member left unanswered to its next answer.
    pub outages: Vec<(Instant, Option<Instant>)>,
    pub ids: BTreeSet<(u64, u64)>,
    /// The terms that it gave while it led. A new leader gives the term before its own until it has applied an entry.
    pub terms: BTreeSet<u64>,
    pub writes: Vec<(Instant, String)>,
    pub api_writes: Vec<Instant>,
    /// When each write began and how long it took, failed ones too.
    pub api_latencies: Vec<(Instant, Duration)>,
    pub api_failures: Vec<(SystemTime, String)>,
}

pub struct Testimony {
    pub nodes: BTreeMap<String, Seen>,
    pub lost_writes: Vec<String>,
}

pub struct Witness {
    stop: watch::Sender<bool>,
    /// When each writer last succeeded.
    progress: watch::Receiver<BTreeMap<String, Instant>>,
    writers: usize,
    thread: JoinHandle<Testimony>,
}

/// Runs on a thread of its own in the lab's network namespace.
pub fn inside<T: Send + 'static>(work: impl AsyncFnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    std::thread::spawn(move || {
        let namespace = File::open("/run/netns/warden-lab").unwrap();
        rustix::thread::move_into_link_name_space(namespace.as_fd(), None).unwrap();
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work())
    })
}

fn credentials() -> [Vec<u8>; 3] {
    ["etcd/ca.crt", "apiserver-etcd-client.crt", "apiserver-etcd-client.key"]
        .map(|name| fs::read(lab::dir().join("pki").join(name)).unwrap())
}

pub async fn etcd_client(address: SocketAddr) -> Client {
    let [ca, certificate, key] = credentials();
    let tls =
        TlsOptions::new().ca_certificate(Certificate::from_pem(ca)).identity(Identity::from_pem(certificate, key));
    let options = ConnectOptions::new().with_tls(tls).with_connect_timeout(STATUS_WITHIN);
    Client::connect([format!("https://{address}")], Some(options)).await.unwrap()
}

pub async fn api_client(address: SocketAddr) -> kube::Client {
    let admin = Kubeconfig::read_from(lab::dir().join("admin.conf")).unwrap();
    let mut config = kube::Config::from_custom_kubeconfig(admin, &Default::default()).await.unwrap();
    (config.cluster_url, config.default_retry) = (format!("https://{address}").parse().unwrap(), false);
    config.try_into().unwrap()
}

impl Witness {
    pub fn of_members(lab: &Lab) -> Self {
        Self::start(lab, false)
    }

    pub fn of_members_and_api(lab: &Lab) -> Self {
        Self::start(lab, true)
    }

    fn start(lab: &Lab, with_api: bool) -> Self {
        let nodes: Vec<_> = lab.nodes().into_iter().map(|node| (lab.sockets(&node, 2379), node)).collect();
        let (stop, mut stopped) = watch::channel(false);
        let (pulse, progress) = watch::channel(BTreeMap::new());
        let writers = nodes.len() * (1 + usize::from(with_api));
        let prefix = format!("/witness/{}/", SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis());
        let thread = inside(async move || {
            let watchers: Vec<_> = nodes
                .into_iter()
                .map(|(addresses, node)| Watcher {
                    addresses,
                    node,
                    first_credentials: credentials(),
                    prefix: &prefix,
                    pulse: &pulse,
                    seen: RefCell::default(),
                })
                .collect();
            let watching = watchers.iter().map(|it| async move {
                tokio::join!(it.ask(), it.write(), async {
                    if with_api {
                        it.write_api().await
                    }
                })
            });
            tokio::select! {
                _ = join_all(watching) => {}
                // An error means that the test has failed, and nobody is left to hear of lost writes.
                stop = stopped.changed() => if stop.is_err() { return Testimony { nodes: BTreeMap::new(), lost_writes: Vec::new() } },
            }
            let lost_writes = lost_writes(&watchers, &prefix).await;
            Testimony { nodes: watchers.into_iter().map(|it| (it.node, it.seen.into_inner())).collect(), lost_writes }
        });
        let witness = Self { stop, progress, writers, thread };
        witness.await_writes();
        witness
    }

    fn await_writes(&self) {
        let now = Instant::now();
        until("every writer gets through", || {
            self.progress.borrow().values().filter(|at| **at > now).count() == self.writers
        });
    }

    /// Waits until every writer gets through again, and checks that no acknowledged write is lost and no id changed.
    #[track_caller]
    pub fn finish(self) -> Testimony {
        let testimony = self.finish_unchecked();
        assert_eq!(testimony.lost_writes, [""; 0], "acknowledged writes are lost");
        for (node, seen) in &testimony.nodes {
            assert_eq!(seen.ids.len(), 1, "{node} changed its member id or cluster id: {:x?}", seen.ids);
        }
        testimony
    }

    pub fn finish_unchecked(self) -> Testimony {
        self.await_writes();
        self.stop.send(true).unwrap();
        self.thread.join().unwrap()
    }
}

struct Watcher<'a> {
    node: String,
    /// More than one for a member that may move.
    addresses: Vec<SocketAddr>,
    first_credentials: [Vec<u8>; 3],
    prefix: &'a str,
    pulse: &'a watch::Sender<BTreeMap<String, Instant>>,
    seen: RefCell<Seen>,
}

impl Watcher<'_> {
    async fn client(&self) -> Client {
        let mut found = self.addresses[0];
        for address in self.addresses.iter().filter(|_| self.addresses.len() > 1) {
            if timeout(PAUSE * 4, tokio::net::TcpStream::connect(address)).await.is_ok_and(|it| it.is_ok()) {
                found = *address;
            }
        }
        etcd_client(found).await
    }

    /// Whether a client that fails may have an old address or certificate, which no retry of its own would mend.
    fn may_be_outdated(&self) -> bool {
        self.addresses.len() > 1 || credentials() != self.first_credentials
    }

    async fn ask(&self) {
        let mut client = self.client().await;
        loop {
            let asked = Instant::now();
            let answer = timeout(STATUS_WITHIN, client.status()).await;
            if answer.is_err() || matches!(answer, Ok(Err(_))) && self.may_be_outdated() {
                client = self.client().await;
            }
            {
                let mut seen = self.seen.borrow_mut();
                match (answer, seen.outages.last_mut().filter(|(_, end)| end.is_none())) {
                    (Ok(Ok(status)), outage) => {
                        outage.into_iter().for_each(|outage| outage.1 = Some(Instant::now()));
                        let header = status.header().unwrap();
                        seen.ids.insert((header.member_id(), header.cluster_id()));
                        seen.terms.extend((status.leader() == header.member_id()).then_some(status.raft_term()));
                    }
                    (_, None) => seen.outages.push((asked, None)),
                    (_, Some(_)) => {}
                }
            }
            sleep(2 * PAUSE).await;
        }
    }

    async fn write(&self) {
        let mut client = self.client().await;
        for count in 0.. {
            let key = format!("{}{}/{count}", self.prefix, self.node);
            match timeout(WRITE_WITHIN, client.put(key.clone(), "x", None)).await {
                Ok(Ok(_)) => {
                    self.seen.borrow_mut().writes.push((Instant::now(), key));
                    self.pulse.send_modify(|last| _ = last.insert(self.node.clone(), Instant::now()));
                }
                Ok(Err(_)) if !self.may_be_outdated() => {}
                Ok(Err(_)) | Err(_) => client = self.client().await,
            }
            sleep(PAUSE).await;
        }
    }

    async fn write_api(&self) {
        let maps =
            kube::Api::<ConfigMap>::namespaced(api_client((self.addresses[0].ip(), 6443).into()).await, "default");
        let name = format!("witness-{}", self.node);
        for count in 0.. {
            let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"at": format!("{}{count}", self.prefix)}});
            let began = Instant::now();
            let written =
                timeout(Duration::from_secs(70), maps.patch(&name, &PatchParams::apply("witness"), &Patch::Apply(map)))
                    .await;
            self.seen.borrow_mut().api_latencies.push((began, began.elapsed()));
            match written
                .map_err(|error| error.to_string())
                .and_then(|answer| answer.map_err(|error| error.to_string()))
            {
                Ok(_) => {
                    self.seen.borrow_mut().api_writes.push(Instant::now());
                    self.pulse.send_modify(|last| _ = last.insert(name.clone(), Instant::now()));
                }
                Err(error) => self.seen.borrow_mut().api_failures.push((SystemTime::now(), error)),
            }
            sleep(PAUSE).await;
        }
    }
}

/// Reads every member's copy, and then clears the keys away.
async fn lost_writes(watchers: &[Watcher<'_>], prefix: &str) -> Vec<String> {
    let acknowledged: Vec<_> =
        watchers.iter().flat_map(|it| it.seen.borrow().writes.clone()).map(|(_, key)| key).collect();
    let mut lost = Vec::new();
    for watcher in watchers {
        let mut kv = watcher.client().await.kv_client().max_decoding_message_size(1 << 30);
        let stored = kv.get(prefix, Some(GetOptions::new().with_prefix().with_keys_only())).await.unwrap();
        let stored: BTreeSet<_> = stored.kvs().iter().map(|pair| pair.key_str().unwrap()).collect();
        lost.extend(
            acknowledged
                .iter()
                .filter(|key| !stored.contains(key.as_str()))
                .map(|key| format!("{key} on {}", watcher.node)),
        );
    }
    let _ = watchers[0].client().await.delete(prefix, Some(etcd_client::DeleteOptions::new().with_prefix())).await;
    lost
}

fn longest_gap(times: impl Iterator<Item = Instant>) -> Duration {
    let times: Vec<_> = times.collect();
    times.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or_default()
}

impl Testimony {
    /// The nodes whose member was down, once for each time, in order.
    pub fn outages(&self) -> Vec<&str> {
        self.timeline().into_iter().map(|(_, _, node)| node).collect()
    }

    pub fn timeline(&self) -> Vec<(Instant, Instant, &str)> {
        let all = self.nodes.iter().flat_map(|(node, seen)| {
            seen.outages.iter().map(move |(from, to)| (*from, to.unwrap_or_else(Instant::now), node.as_str()))
        });
        let mut all: Vec<_> = all.collect();
        all.sort();
        all
    }

    /// The longest time in which two members were down together.
    pub fn two_down(&self) -> Duration {
        let timeline = self.timeline();
        let overlaps = timeline.windows(2).map(|pair| pair[0].1.min(pair[1].1).saturating_duration_since(pair[1].0));
        overlaps.max().unwrap_or_default()
    }

    #[track_caller]
    pub fn assert_never_two_down(&self) {
        assert_eq!(self.two_down(), Duration::ZERO, "two members were down together: {:?}", self.outages());
    }

    pub fn leader_changes(&self) -> usize {
        self.nodes.values().flat_map(|seen| &seen.terms).collect::<BTreeSet<_>>().len() - 1
    }

    /// The longest time in which one member took no write.
    pub fn member_down(&self) -> Duration {
        self.nodes.values().map(|seen| longest_gap(seen.writes.iter().map(|(at, _)| *at))).max().unwrap()
    }

    /// The longest time in which one API server took no write.
    pub fn api_stall(&self) -> Duration {
        self.nodes.values().map(|seen| longest_gap(seen.api_writes.iter().copied())).max().unwrap()
    }

    pub fn api_latencies(&self, begun_by: Instant) -> Vec<Duration> {
        let all = self.nodes.values().flat_map(|seen| &seen.api_latencies);
        all.filter(|(began, _)| *began <= begun_by).map(|(_, latency)| *latency).collect()
    }

    pub fn api_failures(&self) -> Vec<(&str, &(SystemTime, String))> {
        self.nodes
            .iter()
            .flat_map(|(node, seen)| seen.api_failures.iter().map(move |failure| (node.as_str(), failure)))
            .collect()
    }
}
