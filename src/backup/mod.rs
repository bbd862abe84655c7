//! Snapshots: taking, storing and checking them. The work is blocking, and runs beside the runtime that it calls into.

pub mod check;
mod save;
pub mod shelf;
mod sink;

#[cfg(test)]
mod tests;

use anyhow::Result;
use tokio::runtime::Handle;

pub use self::save::{Order, save};
pub use self::sink::Draft;
use crate::etcd::tls::Credentials;
use crate::ids::{ClusterId, digest};
use crate::settings::config::MemberConfig;

/// Runs the functions of this module.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}

fn wait<T>(work: impl Future<Output = T>) -> T {
    Handle::current().block_on(work)
}

/// What marks a backup as this cluster's. Ids are hashes of addresses, so the CA counts too.
pub fn owner(cluster: &ClusterId, config: &MemberConfig) -> String {
    let ca = Credentials::of(config).ca().unwrap_or_default();
    digest(&(cluster, ca.into_iter().filter(|byte| !byte.is_ascii_whitespace()).collect::<Vec<_>>()))
}
