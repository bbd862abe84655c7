//! The lab, driven as a user would drive a cluster.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};

use std::{env, fs};

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::{PATIENCE, ROOT, Server, WARDEN, printed, tool};

/// The lab that is up has three adopted members, and no test has failed on it.
static IS_REUSABLE: AtomicBool = AtomicBool::new(false);

pub const MANIFEST: &str = "etc/kubernetes/manifests/etcd.yaml";
const IN_KEEPER: &str = r#"nsenter --mount --root -t "$(pgrep -of '^/usr/local/bin/etcd-warden keeper')""#;
pub const ON_NODE: &str = "/var/lib/etcd-warden/bin/etcd-warden";

/// A script that sets `$etcd` to the process id of the node's member, and then runs `script`.
pub fn with_etcd(script: &str) -> String {
    format!("etcd=$({}); {script}", include_str!("../lab/member-pid.sh"))
}

pub struct Lab {
    is_shared: bool,
    /// The API server that `kubectl` asks, in place of the load balancer.
    server: Option<String>,
}

impl Drop for Lab {
    fn drop(&mut self) {
        let has_failed = std::thread::panicking();
        IS_REUSABLE.store(self.is_shared && !has_failed, Ordering::SeqCst);
        if has_failed {
            let folder = format!(
                "{ROOT}/target/lab-logs/{}",
                std::thread::current().name().unwrap_or("main").replace("::", "-")
            );
            let _ = fs::remove_dir_all(&folder);
            self.attempt(&["logs", &folder]);
            let kinds = "etcdclusters,etcdmembers,etcdtasks";
            let objects = self.attempt(&["kubectl", "--request-timeout=5s", "get", kinds, "-o", "yaml"]);
            let _ = fs::write(format!("{folder}/objects.yaml"), printed(&objects));
            // CI may keep nothing but what is printed.
            eprintln!("{}the lab's logs are in {folder}", printed(&self.warden(&["status"])));
        }
    }
}

pub fn dir() -> PathBuf {
    let default = || PathBuf::from(env::var("TMPDIR").unwrap_or("/var/tmp".into())).join("etcd-warden-lab");
    env::var("LAB_DIR").map_or_else(|_| default(), PathBuf::from)
}

/// A place for a test's own file. It goes with the lab, so no run finds what an earlier one left.
pub fn scratch(name: &str) -> PathBuf {
    dir().join("scratch").join(name)
}

/// The folder of an etcd release's programs, which the lab has fetched.
pub fn programs(version: &str) -> String {
    let cache = env::var("XDG_CACHE_HOME").unwrap_or_else(|_| env::var("HOME").unwrap() + "/.cache");
    format!("{cache}/etcd-warden/etcd-{version}/bin")
}

/// Returns the archive's path.
pub fn make_image(name: &str, entrypoint: &str, files: &[&str]) -> String {
    let archive = scratch("image.tar").display().to_string();
    let mut make = Command::new(format!("{ROOT}/scripts/mkimage"));
    assert!(make.args([&archive, name, entrypoint]).args(files).status().unwrap().success());
    archive
}

pub fn own_image(name: &str) -> String {
    let binary = "/usr/local/bin/etcd-warden";
    make_image(name, binary, &[&format!("{WARDEN}:{binary}")])
}

/// `HITLESS=false` runs the tests on the plain path.
pub fn is_hitless() -> bool {
    env::var("HITLESS").as_deref() != Ok("false")
}

impl Lab {
    /// A new lab, with these options of `lab up`.
    pub fn up(options: &[&str]) -> Self {
        IS_REUSABLE.store(false, Ordering::SeqCst);
        let lab = Self { is_shared: false, server: None };
        lab.run(&[&["up"], options].concat());
        if !options.contains(&"--bare") {
            fs::write(scratch("kubeadm-config"), lab.kubeadm_config().to_string()).unwrap();
        }
        lab
    }

    /// Three adopted members with nothing left to do. A test leaves them so for the next one, whatever their spec.
    pub fn adopted() -> Self {
        let mut lab = if IS_REUSABLE.swap(false, Ordering::SeqCst) {
            Self { is_shared: false, server: None }
        } else {
            Self::up(&[]).adopt()
        };
        lab.is_shared = true;
        lab.settle();
        lab
    }

    /// The load balancer takes seconds to notice an API server whose etcd has stopped, and requests hang meanwhile.
    pub fn use_api_of(&mut self, node: &str) {
        self.server = Some(format!("--server=https://{}", self.socket(node, 6443)));
    }

    pub fn share(&mut self) {
        self.is_shared = true;
    }

    /// For a test that leaves the lab unfit for the next.
    pub fn keep_to_itself(&mut self) {
        self.is_shared = false;
    }

    pub fn adopt(self) -> Self {
        self.install();
        self.apply(json!({}));
        self.rolls_out();
        self
    }

    pub fn install(&self) {
        self.load_image();
        self.kubectl(&["apply", "-k", &format!("{ROOT}/deploy")]);
        self.await_pods();
    }

    pub fn load_image(&self) {
        self.run(&["load", &own_image("localhost/etcd-warden:dev")]);
    }

    pub fn await_pods(&self) {
        for workload in ["daemonset/agent", "deployment/operator"] {
            self.kubectl(&["-n", "etcd-warden", "rollout", "status", workload, "--timeout=5m"]);
        }
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(format!("{ROOT}/test/lab/lab"));
        command.args(args).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn attempt(&self, args: &[&str]) -> Output {
        self.command(args).output().unwrap()
    }

    pub fn feed(&self, args: &[&str], input: &str) -> Output {
        let mut child = self.command(args).stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        child.wait_with_output().unwrap()
    }

    /// Runs a command that must work, and returns its standard output.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> String {
        let output = self.attempt(args);
        assert!(output.status.success(), "lab {args:?} failed:\n{}", printed(&output));
        String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
    }

    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> String {
        let server: Vec<_> = self.server.iter().map(String::as_str).collect();
        self.run(&[&["kubectl"], &server[..], args].concat())
    }

    #[track_caller]
    pub fn shell(&self, node: &str, script: &str) -> String {
        self.run(&["on", node, "sh", "-ec", script])
    }

    pub fn put(&self, node: &str, path: &str, text: &str) {
        let script = format!("mkdir -p $(dirname {path}); cat >{path}");
        assert!(self.feed(&["on", node, "sh", "-ec", &script], text).status.success());
    }

    pub fn set_restart_policy(&self, node: &str, policy: &str) {
        self.put(node, "/etc/systemd/system/kubelet.service.d/restart.conf", &format!("[Service]\nRestart={policy}\n"));
        self.shell(node, "systemctl daemon-reload");
    }

    pub fn kubeadm_config(&self) -> Value {
        let text =
            self.kubectl(&["-n", "kube-system", "get", "cm/kubeadm-config", "-ojsonpath={.data.ClusterConfiguration}"]);
        serde_saphyr::from_str(&text).unwrap()
    }

    pub fn kubeadm_config_as_found(&self) -> Value {
        serde_json::from_slice(&fs::read(scratch("kubeadm-config")).unwrap()).unwrap()
    }

    pub fn warden(&self, args: &[&str]) -> Output {
        self.attempt(&[&["inside", WARDEN], args].concat())
    }

    /// etcd-warden through the API. It must work, and its standard output is returned.
    #[track_caller]
    pub fn ask(&self, args: &[&str]) -> String {
        self.run(&[&["inside", "timeout", &PATIENCE.as_secs().to_string(), WARDEN], args].concat())
    }

    #[track_caller]
    pub fn ask_json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.ask(&[args, &["-o", "json"]].concat())).unwrap()
    }

    /// Starts a server on the lab's network, with its output in a file there.
    pub fn serve(&self, name: &str, args: &[String]) -> Server {
        let log = fs::File::create(scratch(&format!("{name}.log"))).unwrap();
        let mut command = self.command(&["inside", &tool(name)]);
        Server(command.args(args).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap())
    }

    /// Asks a server on the lab's network. `None` unless it answers with success.
    pub fn curl(&self, args: &[&str]) -> Option<String> {
        let output = self.attempt(&[&["inside", "curl", "-fsS", "--noproxy", "*", "--max-time", "10"], args].concat());
        output.status.success().then(|| printed(&output))
    }

    /// etcd-warden as typed on a node.
    pub fn warden_on(&self, node: &str, args: &[&str]) -> Output {
        self.attempt(&[&["on", node, "timeout", &PATIENCE.as_secs().to_string(), ON_NODE], args].concat())
    }

    #[track_caller]
    pub fn do_on(&self, node: &str, args: &[&str]) -> String {
        let output = self.warden_on(node, args);
        assert!(output.status.success(), "{args:?} failed on {node}:\n{}", printed(&output));
        printed(&output)
    }

    pub fn nodes(&self) -> Vec<String> {
        self.run(&["nodes", "--joined"]).lines().map(str::to_owned).collect()
    }

    /// From here on they are none of `nodes`.
    pub fn lose_for_good(&self, nodes: &[&str]) {
        for node in nodes {
            self.run(&["halt", node]);
            fs::remove_file(self.file(node, "joined")).unwrap();
        }
    }

    pub fn file(&self, node: &str, path: &str) -> PathBuf {
        dir().join("nodes").join(node).join(path)
    }

    pub fn manifest(&self, node: &str) -> String {
        fs::read_to_string(self.file(node, MANIFEST)).unwrap_or_default()
    }

    /// Makes the manifest a mount point for the keeper, which can then neither remove nor replace it.
    pub fn lock_manifest(&self, node: &str) {
        self.shell(node, &format!("{IN_KEEPER} mount --bind /{MANIFEST} /{MANIFEST}"));
    }

    pub fn unlock_manifest(&self, node: &str) {
        self.shell(node, &format!("{IN_KEEPER} umount /{MANIFEST}"));
    }

    pub fn journal(&self, node: &str) -> Value {
        let text = fs::read_to_string(self.file(node, "var/lib/etcd-warden/journal.json")).unwrap_or_default();
        serde_json::from_str::<Value>(&text).map_or(Value::Null, |mut stored| stored["journal"].take())
    }

    /// The logs of our pods of one kind on a node, in the order of time.
    pub fn log(&self, node: &str, container: &str) -> Vec<String> {
        let pods = fs::read_dir(self.file(node, "var/log/pods")).unwrap().flatten();
        let logs = pods.filter_map(|pod| fs::read_dir(pod.path().join(container)).ok()).flatten().flatten();
        let text: String = logs.map(|log| fs::read_to_string(log.path()).unwrap_or_default()).collect();
        let mut lines: Vec<_> = text.lines().filter_map(|line| line.splitn(4, ' ').nth(3)).map(str::to_owned).collect();
        lines.sort();
        lines
    }

    /// A write is seldom open at that moment, but the API server's watches always are.
    pub fn assert_no_call_met_a_stopping_etcd(&self) {
        let mut lines = self.nodes().into_iter().flat_map(|node| self.log(&node, "kube-apiserver"));
        assert_eq!(lines.find(|line| line.contains("missing HTTP content-type")), None);
    }

    /// What one of our programs has logged since then. Counting lines would not do: the kubelet removes the logs of
    /// ended containers at a time of its own.
    pub fn log_since(&self, node: &str, container: &str, since: Timestamp) -> Vec<String> {
        let time = |line: &str| line.split(' ').next()?.parse::<Timestamp>().ok();
        self.log(node, container).into_iter().filter(|line| time(line) >= Some(since)).collect()
    }

    /// The process id and start time of each node's etcd: equal means not restarted.
    pub fn etcds(&self) -> BTreeMap<String, String> {
        self.nodes().into_iter().map(|node| (node.clone(), self.etcd(&node))).collect()
    }

    pub fn etcd(&self, node: &str) -> String {
        let script = with_etcd("for pid in $etcd; do cut -d' ' -f1,22 /proc/$pid/stat; done");
        String::from_utf8_lossy(&self.attempt(&["on", node, "sh", "-c", &script]).stdout).trim().to_owned()
    }

    pub fn etcd_command(&self, node: &str) -> String {
        printed(&self.attempt(&["on", node, "sh", "-c", &with_etcd(r"tr '\0' ' ' </proc/$etcd/cmdline")]))
    }

    /// Signals one of our programs on a node. The node's PID namespace holds only what the lab started.
    pub fn signal(&self, node: &str, signal: &str, program: &str) -> bool {
        self.attempt(&["on", node, "pkill", signal, "-f", &format!("^/usr/local/bin/etcd-warden {program}")])
            .status
            .success()
    }

    /// So far, of the API servers, schedulers and controller managers: the kubelet numbers their logs.
    pub fn control_plane_restarts(&self) -> u64 {
        let newest = "for c in /var/log/pods/kube-system_kube-*/*; do ls $c | sort -n | tail -n 1 | cut -d. -f1; done";
        let on = |node: &String| self.shell(node, newest).lines().filter_map(|it| it.parse::<u64>().ok()).sum::<u64>();
        self.nodes().iter().map(on).sum()
    }

    pub fn has_detour_rule(&self, node: &str) -> bool {
        self.run(&["on", node, "nft", "list", "tables"]).contains("etcd-warden")
    }

    /// Every keeper has opened one, or on the plain path none has.
    #[track_caller]
    pub fn assert_detours_since(&self, since: Timestamp) {
        for node in self.nodes() {
            let log = self.log_since(&node, "keeper", since).join("\n");
            assert_eq!(log.contains("detour open"), is_hitless(), "{node}:\n{log}");
        }
    }

    pub fn is_api_ready(&self, node: &str) -> bool {
        let server = format!("https://{}", self.socket(node, 6443));
        self.attempt(&["kubectl", "-s", &server, "--request-timeout=3s", "get", "--raw", "/readyz"]).status.success()
    }

    pub fn socket(&self, node: &str, port: u16) -> std::net::SocketAddr {
        (self.run(&["address", node]).parse::<std::net::IpAddr>().unwrap(), port).into()
    }

    #[track_caller]
    pub fn assert_all_run(&self, flag: &str) {
        for node in self.nodes() {
            let command = self.etcd_command(&node);
            assert!(command.contains(flag), "{node} runs {command}, without {flag}");
            assert!(!self.has_detour_rule(&node), "{node} still has the detour's rule");
        }
    }
}
