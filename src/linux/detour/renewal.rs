//! Keeps something from expiring, on a thread of its own: a turn of the keeper can take longer than the rule lasts.

use std::io;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

/// Dropping it ends the renewals too.
pub struct Renewal {
    stop: Sender<()>,
    thread: JoinHandle<()>,
}

impl Renewal {
    pub fn start(every: Duration, renew: impl Fn() -> io::Result<()> + Send + 'static) -> io::Result<Self> {
        let (stop, stopped) = mpsc::channel();
        let thread = std::thread::Builder::new().name("renewal".into()).spawn(move || {
            while stopped.recv_timeout(every) == Err(RecvTimeoutError::Timeout) {
                if let Err(error) = renew() {
                    return tracing::warn!("cannot renew the detour's rule: {error}");
                }
            }
        })?;
        Ok(Self { stop, thread })
    }

    pub fn has_failed(&self) -> bool {
        self.thread.is_finished()
    }

    /// No renewal comes after this.
    pub fn end(self) {
        drop(self.stop);
        let _ = self.thread.join();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn renewals_go_on_while_the_owner_is_blocked_and_end_when_it_says() {
        let (renewed, renewals) = mpsc::channel();
        let renewal = Renewal::start(Duration::from_millis(1), move || renewed.send(()).map_err(io::Error::other));
        assert_eq!(renewals.iter().take(3).count(), 3);
        renewal.unwrap().end();
        renewals.try_iter().for_each(drop);
        assert_eq!(renewals.try_recv(), Err(mpsc::TryRecvError::Disconnected));
    }
}
