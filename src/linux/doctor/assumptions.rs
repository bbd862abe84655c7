//! What the keeper takes for granted on a node, tried.

use std::path::Path;

use futures::future::join_all;

use super::{Findings, Grade};
use crate::etcd::questions::knock_at;
use crate::ids::NodeName;
use crate::keeper::host::Knock;
use crate::linux::kubelet::Traces;
use crate::linux::kubelet_unit::Unit;
use crate::linux::process::{self, Pid};
use crate::linux::runtime::Runtime;
use crate::linux::{detour, stand_in, status_port};
use crate::settings::urls::Endpoint;
use crate::wire::journal::Peer;

impl Findings {
    fn advise(&mut self, topic: &'static str, result: Result<String, String>) {
        match result {
            Ok(message) => self.add(topic, Grade::Ok, message),
            Err(message) => self.add(topic, Grade::Warning, message),
        }
    }
}

pub async fn check_kubelet(found: &mut Findings, node: &NodeName) {
    let Some(kubelet) = process::kubelets().next() else {
        return found.add("kubelet", Grade::Failed, "it is not running; start it");
    };
    let running = match Unit::of(kubelet) {
        Some(unit) if unit.outlives_a_kill() => Ok(format!("it is running, with Restart={}", unit.restart)),
        Some(Unit { name, restart }) => {
            Err(format!("{name} has Restart={restart}, so a kubelet that dies stays down; set Restart=always"))
        }
        None => Err("it is running, but from no systemd unit; a restore kills it, so have it started again".into()),
    };
    found.advise("kubelet", running);
    let answer = Runtime::default().last_ended(node).await.map(|_| "it answers".into());
    let remedy = "so the cause of a crash is not known; check the kubelet's containerRuntimeEndpoint";
    found.advise("runtime", answer.map_err(|error| format!("it cannot be asked ({}), {remedy}", error.root_cause())));
}

/// Only the pod of a running member shows where the kubelet keeps things.
pub fn check_traces(found: &mut Findings, etcd: Pid) {
    let Some(uid) = etcd.pod_uid() else { return };
    let traces = Traces::read();
    let folder = traces.logs.display();
    let logs = match traces.log_folder(&uid).as_deref().map(Path::metadata) {
        Some(Ok(log)) if log.created().is_ok() => Ok(format!("etcd's are in {folder}")),
        Some(Ok(_)) => {
            Err(format!("{folder} keeps no creation times, so a crash may go unseen; move it to ext4 or XFS"))
        }
        Some(Err(_)) | None => Err(format!("etcd's are not in {folder}, so a crash may go unseen; check podLogsDir")),
    };
    found.advise("logs", logs);
    let unseen =
        "etcd's is not where the kubelet's cgroupRoot says, so a stuck kubelet may go unseen; check that setting";
    found.advise("cgroups", if traces.has_cgroup(&uid) { Ok("etcd's is found".into()) } else { Err(unseen.into()) });
}

pub fn check_kernel(found: &mut Findings) {
    let lacks: Vec<_> =
        [detour::check_nftables(), detour::check_closing()].into_iter().filter_map(Result::err).collect();
    let result = match lacks.is_empty() {
        true => Ok("it can redirect and close connections".into()),
        false => Err(format!(
            "{}, so this node's API server stalls in each step; use a kernel that can",
            lacks.join(", and ")
        )),
    };
    found.advise("kernel", result);
}

/// Until a node is adopted, a refusal is all that shows the way to be open.
pub async fn check_port(found: &mut Findings, others: &[Peer], is_adopted: bool) {
    let port = stand_in::keeper_port();
    let is_open = async |host: String| match knock_at(&Endpoint::new(false, &host, port)).await {
        Knock::Opened => true,
        Knock::Refused => !is_adopted,
        Knock::Unanswered => false,
    };
    let closed = async |peer: &Peer| {
        (!join_all(status_port::hosts_of(peer).into_iter().map(is_open)).await.contains(&true)).then(|| peer.label())
    };
    let closed: Vec<_> = join_all(others.iter().map(closed)).await.into_iter().flatten().collect();
    match closed.is_empty() {
        _ if others.is_empty() => {}
        true => found.add("port", Grade::Ok, format!("{port} is open on the other nodes")),
        false => found.add(
            "port",
            Grade::Warning,
            format!(
                "{port} does not answer on {}, so commands here wait, and a failed revision is undone only through the API; \
                 open it between the nodes, and check the keeper there",
                closed.join(" and ")
            ),
        ),
    }
}
