//! A snapshot as the node's own member sends it.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use etcd_client::{SnapshotResponse, SnapshotStreaming};
use tokio::time::timeout;

use super::wait;
use crate::etcd::own_client;
use crate::ids::ClusterId;
use crate::settings::config::MemberConfig;

/// A member sends its next 32 KiB at once, unless its disk has stalled.
const CHUNK_WITHIN: Duration = Duration::from_secs(60);

pub struct Snapshot {
    pub cluster: ClusterId,
    /// The snapshot holds at least this.
    pub revision: i64,
    pub version: String,
    pub size: u64,
    stream: SnapshotStreaming,
}

pub struct Chunk(SnapshotResponse);

impl AsRef<[u8]> for Chunk {
    fn as_ref(&self) -> &[u8] {
        self.0.blob()
    }
}

impl Snapshot {
    pub fn ask(config: &MemberConfig) -> Result<Self> {
        let etcd = own_client(config).context("the member has no client URL")?;
        let ask = async {
            let mut client = etcd.client().await?;
            let status = client.status().await?;
            let header = status.header().context("the member does not say who it is")?;
            Ok(Self {
                cluster: ClusterId(format!("{:x}", header.cluster_id())),
                revision: header.revision(),
                version: status.version().into(),
                size: status.db_size().unsigned_abs(),
                stream: client.snapshot().await?,
            })
        };
        wait(async { timeout(CHUNK_WITHIN, ask).await }).context("the member does not answer")?
    }
}

impl Iterator for Snapshot {
    type Item = Result<Chunk>;

    fn next(&mut self) -> Option<Result<Chunk>> {
        match wait(async { timeout(CHUNK_WITHIN, self.stream.message()).await }) {
            Ok(message) => message.context("the member broke the snapshot off").transpose().map(|it| it.map(Chunk)),
            Err(_) => Some(Err(anyhow!("the member has stopped sending the snapshot"))),
        }
    }
}
