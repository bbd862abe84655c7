//! etcd's downgrade API. Either call can be made twice.

use anyhow::{Result, ensure};
use etcd_client::DowngradeOptions;
use tokio::time::timeout;

use super::membership::change;
use super::{ANSWER_WITHIN, EtcdClient};

impl EtcdClient {
    async fn downgrade(&self, call: DowngradeOptions, harmless: &str) -> Result<()> {
        match change(self.client().await?.maintenance_client().downgrade(call)).await {
            Err(error) if !error.to_string().contains(harmless) => Err(error.context("etcd refuses the call")),
            Ok(()) | Err(_) => Ok(()),
        }
    }

    /// Once the cluster's version is down, etcd calls the same target invalid.
    pub async fn begin_downgrade(&self, minor: u32) -> Result<()> {
        if self.is_downgrading().await? {
            return Ok(());
        }
        self.downgrade(DowngradeOptions::Enable(format!("3.{minor}")), "downgrade job in progress").await
    }

    /// From 3.6, etcd answers a call that has failed as one that has worked.
    pub async fn end_downgrade(&self) -> Result<()> {
        self.downgrade(DowngradeOptions::Cancel, "no inflight downgrade job").await?;
        ensure!(!self.is_downgrading().await?, "etcd has not ended the downgrade");
        Ok(())
    }

    async fn is_downgrading(&self) -> Result<bool> {
        let status = timeout(ANSWER_WITHIN, self.client().await?.status()).await??;
        Ok(status.downgrade_info().is_some_and(|info| info.enabled()))
    }
}
