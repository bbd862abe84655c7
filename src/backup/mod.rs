//! Snapshots: taking, storing and checking them. The work is blocking, and runs beside the runtime that it calls into.

pub mod change_log;
pub mod check;
pub mod contents;
mod database;
mod download;
pub mod encryption;
pub mod kit;
mod owner;
mod pages;
mod s3;
mod save;
mod seal;
mod sink;
mod snapshot;
pub mod store;

#[cfg(test)]
mod bucket_tests;
#[cfg(test)]
pub mod kit_tests;
#[cfg(test)]
mod tests;

use anyhow::Result;
use tokio::runtime::Handle;

pub use self::owner::owners;
pub use self::save::{Order, reserve, save};
pub use self::sink::{Draft, check_room};
pub use self::snapshot::Snapshot;

/// Runs the functions of this module.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}

pub fn wait<T>(work: impl Future<Output = T>) -> T {
    Handle::current().block_on(work)
}
