//! What a command has done in a keeper's pod, since only a node can reach etcd and its own files.

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{AttachParams, AttachedProcess};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt};

use super::cluster;
use super::evidence::Evidence;
use super::on_node::adopted;
use super::past;
use crate::api::NAMESPACE;
use crate::api::report::Report;
use crate::backup::change_log::files::Log;
use crate::backup::store::BackupStore;
use crate::backup::{blocking, wait};
use crate::ids::NodeName;
use crate::kube_api::Connection;

const SILENT_FOR: Duration = Duration::from_secs(90);
/// A large database, on a busy member.
const READ_WITHIN: Duration = Duration::from_secs(1_800);

#[derive(Clone, Serialize, Deserialize)]
pub enum Work {
    File(PathBuf),
    /// `since` is in Unix milliseconds.
    Changes {
        folder: PathBuf,
        since: i64,
    },
    Usage {
        seconds: u64,
    },
}

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = |text: &str| serde_json::from_str::<Work>(text))]
    work: Work,
}

/// In the pod.
pub async fn serve(Args { work }: Args) -> Result<()> {
    super::pods::enter("/host".as_ref())?;
    match work {
        Work::File(file) => Ok(io::copy(&mut std::fs::File::open(file)?, &mut io::stdout().lock()).map(drop)?),
        Work::Changes { folder, since } => {
            let (log, config) = (Log::beside(&BackupStore::Folder(folder)), adopted()?.1.good.config);
            let mut output = io::BufWriter::new(io::stdout());
            blocking(move || {
                log.send(&log.catalog(past::owned_by(&config))?, since, &mut output)?;
                Ok(output.flush()?)
            })
            .await
        }
        Work::Usage { seconds } => {
            let usage = async { crate::usage::measure(&adopted()?.1, Duration::from_secs(seconds)).await };
            super::print(&serde_json::to_string(&usage.await.map_err(|error| format!("{error:#}")))?)
        }
    }
}

/// The reports of the nodes that are not known to be silent.
pub async fn heard_reports(connection: &Connection) -> Result<Vec<(NodeName, Report)>> {
    let status = Evidence::gather(connection).await?.status_of(&cluster::get(connection).await?)?;
    let is_silent = |node: &NodeName| status.members.iter().all(|it| it.node != *node || it.silent.is_some());
    let mut reports = cluster::reports(connection).await?;
    // Under NOSPACE no Lease is renewed, so everyone is silent.
    if !reports.iter().all(|(node, _)| is_silent(node)) {
        reports.retain(|(node, _)| !is_silent(node));
    }
    Ok(reports)
}

pub async fn run(connection: &Connection, node: &NodeName, work: &Work) -> Result<Sent> {
    let (pod, text) = (&format!("etcd-warden-keeper-{node}"), &serde_json::to_string(work)?);
    let start = |client| async {
        let params = AttachParams::default().stderr(false).max_stdout_buf_size(1 << 20);
        Api::<Pod>::namespaced(client, NAMESPACE)
            .exec(pod, ["/usr/local/bin/etcd-warden", "in-keeper", text], &params)
            .await
    };
    let remedy = || format!("run this on {node}, or get the right to exec in the pod {NAMESPACE}/{pod}");
    let mut process = connection.ask(start).await.with_context(remedy)?;
    let patience =
        if let Work::Usage { seconds } = work { Duration::from_secs(*seconds) + READ_WITHIN } else { SILENT_FOR };
    Ok(Sent {
        output: Box::new(process.stdout().context("the keeper sends nothing")?),
        rest: 0,
        patience,
        _process: process,
    })
}

/// What the pod writes.
pub struct Sent {
    output: Box<dyn AsyncRead + Unpin + Send>,
    /// The bytes that must still come.
    pub rest: u64,
    patience: Duration,
    _process: AttachedProcess,
}

impl Read for Sent {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = wait(async { tokio::time::timeout(self.patience, self.output.read(buffer)).await })??;
        if length == 0 && self.rest > 0 {
            return Err(io::Error::other("the node stopped sending it; try again, or run this on that node"));
        }
        self.rest = self.rest.saturating_sub(length as u64);
        Ok(length)
    }
}
