//! A manifest that could not be changed. Its step gives up the claim, which holds up other nodes, and tries again later.

use crate::ids::Millis;

const SHORTEST_WAIT: Millis = 4_000;
/// Each try may move the leadership and the API server.
const LONGEST_WAIT: Millis = 60_000;

#[derive(Default)]
pub struct Setback {
    step: u32,
    error: String,
    at: Millis,
    lasts: Millis,
}

impl Setback {
    pub fn note(&mut self, step: u32, error: String, now: Millis) {
        let lasts = if step == self.step { self.lasts * 2 } else { 0 };
        *self = Self { step, error, at: now, lasts: lasts.clamp(SHORTEST_WAIT, LONGEST_WAIT) };
    }

    /// The error, until this step is to try again.
    pub fn of(&self, step: u32, now: Millis) -> Option<String> {
        (step == self.step && now - self.at < self.lasts).then(|| self.error.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_waits_ever_longer_up_to_a_minute_and_the_next_starts_afresh() {
        let mut setback = Setback::default();
        let waits = [1, 1, 1, 1, 1, 1, 2].map(|step| {
            setback.note(step, "locked".into(), 0);
            (0..100).filter(|second| setback.of(step, second * 1_000).is_some()).count()
        });
        assert_eq!((waits, setback.of(3, 0)), ([4, 8, 16, 32, 60, 60, 4], None));
    }
}
