//! Looks for data of the v2 API beside the keeper's turns, since the member's log may be large.

use std::time::{Duration, Instant};

use futures::FutureExt;
use tokio::task::JoinHandle;

use crate::node::data::Data;
use crate::settings::config::MemberConfig;
use crate::step::preflight::V2Data;

#[derive(Default)]
pub struct V2Search {
    running: Option<JoinHandle<Result<V2Data, String>>>,
    last: Option<(Instant, Result<V2Data, String>)>,
}

impl V2Search {
    /// Begins another search once the last is as old as `every`.
    pub fn latest(&mut self, config: &MemberConfig, every: Duration) -> Option<Result<V2Data, String>> {
        if let Some(ended) = self.running.as_mut().and_then(FutureExt::now_or_never) {
            (self.running, self.last) =
                (None, Some((Instant::now(), ended.map_err(|error| error.to_string()).flatten())));
        }
        if self.running.is_none() && self.last.as_ref().is_none_or(|(at, _)| at.elapsed() >= every) {
            let data = Data::of(config);
            self.running =
                Some(tokio::task::spawn_blocking(move || data.v2_data().map_err(|error| format!("{error:#}"))));
        }
        self.last.as_ref().map(|(_, found)| found.clone())
    }
}
