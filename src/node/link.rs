//! The keeper's socket: one JSON value a line. An agent may be a release ahead of its keeper, so only add to these.

use std::time::Duration;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};

use crate::api::member::EtcdMemberSpec;
use crate::api::report::Report;
use crate::ids::NodeName;
use crate::node::keys::Keys;
use crate::step::Request;
use crate::step::journal::Reply;

pub const REPEAT_EVERY: Duration = Duration::from_secs(5);
/// Longer than a turn in which every question to etcd runs out of time.
pub const KEEPER_SILENT_AFTER: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ToKeeper {
    Orders(Box<EtcdMemberSpec>),
    Leave,
    /// Stands for as long as the connection does.
    Request(Request),
    /// The keys for the node job of this task, or why there are none. The keeper stores them nowhere.
    Keys(String, Result<Keys, String>),
}

/// Sent on connecting, whenever it changes, and after `REPEAT_EVERY` to show that the keeper still looks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct KeeperStatus {
    pub node: NodeName,
    pub build: String,
    pub report: Report,
    pub reply: Option<Reply>,
}

pub struct Link {
    lines: Lines<BufReader<OwnedReadHalf>>,
    writer: OwnedWriteHalf,
}

impl Link {
    pub fn new(stream: UnixStream) -> Self {
        let (reader, writer) = stream.into_split();
        Self { lines: BufReader::new(reader).lines(), writer }
    }

    pub async fn to_keeper() -> Result<Self> {
        let stream = UnixStream::connect(super::SOCKET).await;
        Ok(Self::new(stream.with_context(|| format!("cannot reach the keeper at {}", super::SOCKET))?))
    }

    pub async fn send(&mut self, message: &impl Serialize) -> Result<()> {
        let line = serde_json::to_string(message)? + "\n";
        Ok(self.writer.write_all(line.as_bytes()).await?)
    }

    /// Safe to cancel. An error also means that the other side has closed.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        let line = self.lines.next_line().await?.context("the connection was closed")?;
        Ok(serde_json::from_str(&line)?)
    }
}
