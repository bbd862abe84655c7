//! Work that must be done more often than the keeper takes a turn, and only while the keeper asks for it.

use std::time::Duration;

use tokio::sync::watch;

/// Longer than a turn in which etcd does not answer.
const LASTS: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Chore(Option<watch::Sender<()>>);

impl Chore {
    /// Starts the work, unless it is running.
    pub fn keep_up(&mut self, work: impl Future<Output = std::io::Result<()>> + 'static) {
        if self.0.as_ref().is_some_and(|asking| asking.send(()).is_ok()) {
            return;
        }
        let (asking, mut asked) = watch::channel(());
        self.0 = Some(asking);
        tokio::task::spawn_local(async move {
            let is_wanted = async { while matches!(tokio::time::timeout(LASTS, asked.changed()).await, Ok(Ok(()))) {} };
            tokio::select! {
                biased;
                () = is_wanted => {}
                result = work => result.unwrap_or_else(|error| tracing::debug!("{error}")),
            }
        });
    }

    pub fn end(&mut self) {
        self.0 = None;
    }
}
