//! The keeper's socket: one JSON value a line.

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};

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
