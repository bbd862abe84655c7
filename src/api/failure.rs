//! How a call to the API fails, and when it is made again.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The object has changed, exists already or is gone: the caller's view is behind.
    #[error("{0}")]
    Stale(String),
    #[error("{message}")]
    Refused { code: u16, message: String },
    /// A write may have happened all the same.
    #[error("{0}")]
    Unanswered(String),
}

/// The waits between tries of one thing. They stay short, since the way back from an outage waits for them too.
pub struct Backoff(ExponentialBackoff);

impl Backoff {
    pub const FIRST: Duration = Duration::from_millis(500);
    const LONGEST: Duration = Duration::from_secs(4);

    pub fn new(seed: u64) -> Self {
        let delays = ExponentialBuilder::new().with_min_delay(Self::FIRST).with_max_delay(Self::LONGEST);
        Self(delays.with_jitter().with_jitter_seed(seed).without_max_times().build())
    }

    /// Up to twice `LONGEST`, with the jitter.
    pub fn wait(&mut self) -> Duration {
        self.0.next().unwrap_or(Self::LONGEST)
    }
}
