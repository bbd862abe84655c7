//! A keeper that a command starts for itself, on a node that has none. It is a process of its own, so that it
//! finishes or undoes its step whatever becomes of the command.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};

use super::kubelet_config::KubeletConfig;
use super::process;
use super::status_port::StatusPort;
use crate::node::component::flag_in;
use crate::node::{KEEPER_PORT, RUN_DIR, disk};
use crate::render::own_pods::KEEPER_FILE;
use crate::settings::yaml;

pub const LOG: &str = "/run/etcd-warden/stand-in.log";

/// The arguments of the keeper's pod, if the node has its manifest.
fn pod_args(manifest_dir: &Path) -> Option<Vec<String>> {
    let pod: serde_json::Value = yaml::parse(&fs::read_to_string(manifest_dir.join(KEEPER_FILE)).ok()?).ok()?;
    serde_json::from_value(pod["spec"]["containers"][0]["args"].clone()).ok()
}

/// Whether the kubelet is meant to run a keeper.
pub fn is_keeper_installed() -> bool {
    KubeletConfig::read().manifest_dir().join(KEEPER_FILE).exists()
}

pub fn keeper_port() -> u16 {
    let args = pod_args(&KubeletConfig::read().manifest_dir()).unwrap_or_default();
    flag_in(&args, "port").and_then(|port| port.parse().ok()).unwrap_or(KEEPER_PORT)
}

pub fn start() -> Result<Child> {
    let has_kubelet = process::kubelets().next().is_some();
    ensure!(
        has_kubelet,
        "no keeper answers, and no kubelet is running; run this on a control-plane node, and start its kubelet"
    );
    let kubelet = KubeletConfig::read();
    let args = pod_args(&kubelet.manifest_dir()).unwrap_or_default();
    let node = flag_in(&args, "node").unwrap_or_else(|| kubelet.node().0);
    let port = keeper_port().to_string();
    disk::make_private_dir(Path::new(RUN_DIR))?;
    let mut command = Command::new("/proc/self/exe");
    command
        .args(["keeper", "--stand-in", "--node", &node, "--port", &port, "--manifest-dir"])
        .arg(kubelet.manifest_dir());
    Ok(command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(LOG)?).process_group(0).spawn()?)
}

/// The kubelet probes no keeper that is not its pod, so that it runs is all there is to go by.
pub async fn watch_kubelet(status_port: StatusPort) {
    loop {
        if process::kubelets().next().is_some() {
            status_port.note_probe();
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
