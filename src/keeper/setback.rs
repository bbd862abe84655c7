//! A manifest that could not be changed. Its step gives up the claim, which holds up other nodes, and tries again later.

use crate::ids::Millis;
use crate::step::observation::Setback;

const SHORTEST_WAIT: Millis = 4_000;
/// Each try may move the leadership and the API server.
const LONGEST_WAIT: Millis = 60_000;

#[derive(Default)]
pub struct Backoff {
    step: u32,
    error: String,
    at: Millis,
    lasts: Millis,
}

impl Backoff {
    pub fn note(&mut self, step: u32, error: String, now: Millis) {
        let lasts = if step == self.step { self.lasts * 2 } else { 0 };
        *self = Self { step, error, at: now, lasts: lasts.clamp(SHORTEST_WAIT, LONGEST_WAIT) };
    }

    pub fn of(&self, step: u32, now: Millis) -> Option<Setback> {
        let has_failed = step == self.step && self.lasts > 0;
        let error = || format!("{} (the next try is within a minute)", self.error);
        has_failed.then(|| Setback { error: error(), is_over: now - self.at >= self.lasts })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_waits_ever_longer_up_to_a_minute_and_the_next_starts_afresh() {
        let mut setback = Backoff::default();
        let waits = [1, 1, 1, 1, 1, 1, 2].map(|step| {
            setback.note(step, "locked".into(), 0);
            (0..100).filter(|second| !setback.of(step, second * 1_000).unwrap().is_over).count()
        });
        assert_eq!((waits, setback.of(3, 0)), ([4, 8, 16, 32, 60, 60, 4], None));
    }
}
