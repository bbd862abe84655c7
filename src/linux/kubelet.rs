//! What the kubelet leaves on disk about the etcd pod: its logs and its cgroup.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use super::etcd_log::{self, FATAL};
use super::kubelet_config::KubeletConfig;
use crate::ids::NodeName;
use crate::node::disk;

/// The roots of cgroup v2 and of one v1 hierarchy.
const CGROUP_ROOTS: [&str; 2] = ["/sys/fs/cgroup", "/sys/fs/cgroup/memory"];
/// The kubelet lists containers once a second.
const RELIST_WITHIN: Duration = Duration::from_millis(1_200);
/// Housekeeping removes a pod's cgroup and leaves its folder only just as the volumes go, which is sooner after the exit.
const VOLUMES_GO_WITHIN: Duration = Duration::from_millis(900);
/// The runtime copies a container's output to its log, and may do so after the process has gone.
const LOGGED_WITHIN: Duration = Duration::from_millis(500);
const SETTINGS_LAST: Duration = Duration::from_secs(10);
const LOG_TAIL: u64 = 64 << 10;

/// Where the kubelet's settings put them.
pub struct Traces {
    pub logs: PathBuf,
    cgroup_root: String,
    pod_folders: PathBuf,
    read_at: Instant,
}

impl Traces {
    pub fn read() -> Self {
        let config = KubeletConfig::read();
        Self {
            logs: config.pod_logs_dir(),
            cgroup_root: config.cgroup_root(),
            pod_folders: Path::new(&config.root_dir()).join("pods"),
            read_at: Instant::now(),
        }
    }

    /// The settings are too costly to read at each turn of a step.
    fn recent(known: &mut Option<Self>) -> &Self {
        known.take_if(|traces| traces.read_at.elapsed() >= SETTINGS_LAST);
        known.get_or_insert_with(Self::read)
    }

    /// The etcd pods of this node that have logs, as uid and folder.
    fn pods(&self, node: &NodeName) -> impl Iterator<Item = (String, PathBuf)> {
        let prefix = format!("kube-system_etcd-{node}_");
        let names = disk::names_in(&self.logs).unwrap_or_default().into_iter();
        names.filter_map(move |name| Some((name.strip_prefix(&prefix)?.to_owned(), self.logs.join(&name).join("etcd"))))
    }

    /// A cgroup's name has underscores for the dashes of the uid.
    pub fn log_folder(&self, uid: &str) -> Option<PathBuf> {
        let names = disk::names_in(&self.logs).ok()?;
        Some(self.logs.join(names.iter().find(|name| name.ends_with(&uid.replace('_', "-")))?))
    }

    pub fn has_cgroup(&self, uid: &str) -> bool {
        let names = [format!("pod{}", uid.replace('-', "_")), format!("pod{uid}")];
        CGROUP_ROOTS.iter().any(|root| holds_pod(Path::new(root), &self.cgroup_root, &names))
    }
}

/// Counts starts of the container from its log files, of which the kubelet makes one a start and keeps only the last.
#[derive(Default)]
pub struct Starts {
    since: Option<SystemTime>,
    traces: Option<Traces>,
    logs: BTreeMap<String, BTreeSet<String>>,
    /// The logs of those starts that are still on disk, oldest first.
    fresh: Vec<PathBuf>,
    /// With its gravity.
    error: Option<(u8, String)>,
}

impl Starts {
    pub fn count(&mut self, node: &NodeName, since: SystemTime) -> u32 {
        if self.since != Some(since) {
            *self = Self { since: Some(since), ..Self::default() };
        }
        let mut fresh = Vec::new();
        for (uid, folder) in Traces::recent(&mut self.traces).pods(node) {
            for name in disk::names_in(&folder).unwrap_or_default().into_iter().filter(|name| name.ends_with(".log")) {
                let created = fs::metadata(folder.join(&name)).and_then(|log| log.created());
                if let Some(created) = created.ok().filter(|created| *created >= since) {
                    fresh.push((created, folder.join(&name)));
                    self.logs.entry(uid.clone()).or_default().insert(name);
                }
            }
        }
        fresh.sort();
        self.fresh = fresh.into_iter().map(|(_, log)| log).collect();
        self.read_logs();
        self.logs.values().map(|logs| logs.len() as u32).max().unwrap_or(0)
    }

    fn read_logs(&mut self) {
        let logged = self.fresh.iter().filter_map(|log| last_error(&tail(log)?));
        self.error = self.error.take().into_iter().chain(logged).max_by_key(|(gravity, _)| *gravity);
    }

    pub fn last_error(&self) -> Option<String> {
        self.error.as_ref().map(|(_, line)| line.clone())
    }

    /// The last error of an etcd that has exited. One that was killed logs nothing fatal, hence the limit.
    pub async fn last_words(&mut self) -> Option<String> {
        let began = Instant::now();
        self.read_logs();
        while !matches!(self.error, Some((FATAL, _))) && began.elapsed() < LOGGED_WITHIN {
            tokio::time::sleep(LOGGED_WITHIN / 25).await;
            self.read_logs();
        }
        self.last_error()
    }
}

fn tail(log: &Path) -> Option<String> {
    let mut file = File::open(log).ok()?;
    file.seek(SeekFrom::Start(file.metadata().ok()?.len().saturating_sub(LOG_TAIL))).ok()?;
    let mut bytes = Vec::new();
    file.take(LOG_TAIL).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

fn last_error(log: &str) -> Option<(u8, String)> {
    etcd_log::last_error(log.lines().filter_map(|line| line.splitn(4, ' ').nth(3)))
}

/// Tells when the kubelet has finished with a stopped etcd pod, and will start a namesake at once.
#[derive(Default)]
pub struct Departure {
    /// The pods that last had a cgroup, and when.
    last_seen: Option<(Vec<String>, Instant)>,
    /// When etcd was last seen to run.
    last_ran: Option<Instant>,
    runs: bool,
    traces: Option<Traces>,
}

impl Departure {
    pub fn follow(&mut self, runs: bool, now: Instant) {
        (self.runs, self.last_ran) = (runs, runs.then_some(now).or(self.last_ran));
    }

    /// An exit before the retirement says nothing of when the kubelet takes the volumes away.
    pub fn note_retirement(&mut self) {
        self.last_ran = self.last_ran.filter(|_| self.runs);
    }

    fn were_volumes_gone(&self, at: Instant) -> bool {
        self.last_ran.is_some_and(|ran| at.duration_since(ran) >= VOLUMES_GO_WITHIN)
    }

    /// The pod's worker removes its cgroup last of all. But housekeeping may get there first, while the worker still
    /// waits for the next listing of containers, which shows when the container's log is removed. It has not been
    /// there while the pod still has its folder.
    pub fn lingers(&mut self, node: &NodeName, last_uid: Option<&str>) -> bool {
        let is_late = self.last_seen.as_ref().is_some_and(|(_, at)| self.were_volumes_gone(*at));
        let traces = Traces::recent(&mut self.traces);
        let uids = traces.pods(node).map(|(uid, _)| uid).chain(last_uid.map(str::to_owned));
        let present: Vec<_> = uids.filter(|uid| traces.has_cgroup(uid)).collect();
        if !present.is_empty() {
            self.last_seen = Some((present, Instant::now()));
            return true;
        }
        let Some((uids, _)) = self.last_seen.as_ref().filter(|(_, at)| at.elapsed() < RELIST_WITHIN) else {
            return false;
        };
        if is_late && uids.iter().all(|uid| traces.pod_folders.join(uid).exists()) {
            self.last_seen = None;
            return false;
        }
        traces
            .pods(node)
            .any(|(uid, logs)| uids.contains(&uid) && disk::names_in(&logs).is_ok_and(|logs| !logs.is_empty()))
    }
}

/// systemd's slices repeat the names above them, and have underscores for the dashes in their own.
fn holds_pod(cgroup: &Path, root: &str, pod_names: &[String]) -> bool {
    let parents = root.split('/').filter(|part| !part.is_empty()).chain(["kubepods", "burstable", "besteffort"]);
    let parents: Vec<_> = parents.map(|part| part.trim_end_matches(".slice").replace('-', "_")).collect();
    disk::names_in(cgroup).unwrap_or_default().iter().any(|name| {
        let stem = name.trim_end_matches(".slice");
        let is_parent = parents.iter().any(|parent| stem.replace('-', "_").ends_with(parent));
        pod_names.iter().any(|pod| stem.ends_with(pod)) || is_parent && holds_pod(&cgroup.join(name), root, pod_names)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn log(lines: &[&str]) -> String {
        lines.iter().map(|line| format!("2026-01-01T00:00:00Z stderr F {line}\n")).collect()
    }

    #[test]
    fn the_gravest_error_wins_over_later_noise() {
        let lines = [
            r#"{"level":"warn","msg":"early","error":"x"}"#,
            r#"{"level":"fatal","msg":"cannot start","error":"unexpected TLS cipher suite"}"#,
            r#"{"level":"warn","msg":"closing","error":"y"}"#,
        ];
        assert_eq!(last_error(&log(&lines)).unwrap().1, "cannot start: unexpected TLS cipher suite");
        assert_eq!(last_error(&log(&["2026-01-01 00:00:00.1 C | etcdmain: no"])).unwrap().1, "etcdmain: no");
        assert_eq!(last_error(&log(&[r#"{"level":"info","msg":"ready"}"#])), None);
    }

    #[tokio::test]
    async fn a_fatal_line_that_is_logged_after_the_exit_is_heard() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let warning = r#"{"level":"warn","msg":"early","error":"x"}"#;
        fs::write(&file, log(&[warning])).unwrap();
        let mut starts = Starts { fresh: vec![file.path().into()], ..Starts::default() };
        assert_eq!(starts.last_words().await.unwrap(), "early: x");
        let late = async { fs::write(&file, log(&[warning, "panic: no"])).unwrap() };
        assert_eq!(futures::join!(starts.last_words(), late).0.unwrap(), "panic: no");
    }

    #[test]
    fn only_an_exit_after_the_retirement_dates_the_volumes() {
        for runs_at_retirement in [true, false] {
            let (mut departure, ran) = (Departure::default(), Instant::now());
            departure.follow(true, ran);
            departure.follow(runs_at_retirement, ran);
            departure.note_retirement();
            departure.follow(false, ran + VOLUMES_GO_WITHIN / 2);
            let were_gone = [ran, ran + VOLUMES_GO_WITHIN].map(|at| departure.were_volumes_gone(at));
            assert_eq!(were_gone, [false, runs_at_retirement]);
        }
    }

    #[test]
    fn a_pod_is_found_under_either_cgroup_driver_and_any_root() {
        let names = ["podabc".to_owned()];
        let places = [
            ("", "kubepods/burstable/podabc"),
            ("/", "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-podabc.slice"),
            ("/my-k8s/a", "my-k8s/a/kubepods/podabc"),
            ("/my-k8s/a", "my_k8s.slice/my_k8s-a.slice/my_k8s-a-kubepods.slice/my_k8s-a-kubepods-podabc.slice"),
        ];
        for (root, path) in places {
            let mount = tempfile::tempdir().unwrap();
            fs::create_dir_all(mount.path().join(path)).unwrap();
            assert!(holds_pod(mount.path(), root, &names), "{path}");
            fs::remove_dir(mount.path().join(path)).unwrap();
            assert!(!holds_pod(mount.path(), root, &names));
        }
    }
}
