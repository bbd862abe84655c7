//! What the lab tests and the benchmark share. Each uses only part of it.
#![allow(dead_code)]

pub mod budget;
pub mod keys;
pub mod lab;
mod members;
pub mod page;
pub mod past;
pub mod procedures;
pub mod prometheus;
pub mod s3;
pub mod spec;
pub mod watches;
pub mod witness;

use std::process::{Child, Command, Output};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub const WARDEN: &str = env!("CARGO_BIN_EXE_etcd-warden");
pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// Long enough for the kubelet's worst back-off. It bounds a failure, and no passing test waits for it.
pub static PATIENCE: LazyLock<Duration> =
    LazyLock::new(|| Duration::from_secs(std::env::var("PATIENCE").map_or(420, |seconds| seconds.parse().unwrap())));

/// What `kubeadm init` installs, and a later patch release. Every node has both images.
pub const STOCK_ETCD: &str = "3.6.5";
pub const NEXT_ETCD: &str = "3.6.18";

pub fn image(version: &str) -> String {
    format!("registry.k8s.io/etcd:{version}-0")
}

/// Everything that a command printed.
pub fn printed(output: &Output) -> String {
    format!("{}{}", String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr))
}

/// Looks every `every` until there is evidence.
#[track_caller]
pub fn poll<T>(what: &str, every: Duration, mut look: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(began.elapsed() < *PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(every);
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    poll(what, Duration::from_millis(250), || holds().then_some(()));
}

#[track_caller]
pub fn assert_says(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "expected {phrase:?} in:\n{text}");
    }
}

/// Of what `doctor` prints. How fast the disk is depends on the machine, and on what else runs there.
#[track_caller]
pub fn assert_no_warning(findings: &str) {
    let is_warning = |line: &str| line.contains("Warning") && !line.starts_with("disk speed");
    assert!(!findings.lines().any(is_warning), "{findings}");
}

/// The path of a program that `scripts/tool` fetches.
pub fn tool(name: &str) -> String {
    let output = Command::new(format!("{ROOT}/scripts/tool")).arg(name).output().unwrap();
    assert!(output.status.success(), "{}", printed(&output));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// A server that ends with its test.
pub struct Server(pub Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
