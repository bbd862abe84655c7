//! Virtual time: who acts next, the seed's dice, and the timeline.

use std::fmt::Display;
use std::ops::RangeInclusive;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::ids::Millis;

pub const SECOND: Millis = 1_000;

/// Whatever takes turns. A number is that of a node, or of an operator's replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Actor {
    Script,
    Raft,
    NodeController,
    Guards,
    Neighbours,
    Drainer(usize),
    Kubelet(usize),
    Keeper(usize),
    Agent(usize),
    Command(usize),
    Operator(usize),
}

pub struct Clock {
    pub now: Millis,
    /// When the scenario began.
    pub origin: Millis,
    agenda: Vec<(Millis, Actor)>,
    dice: ChaCha8Rng,
    timeline: Option<String>,
}

pub fn date_of(time: Millis) -> String {
    crate::api::time_of((time / SECOND).cast_signed())
}

impl Clock {
    pub fn new(seed: u64) -> Self {
        Self { now: 0, origin: 0, agenda: Vec::new(), dice: ChaCha8Rng::seed_from_u64(seed), timeline: None }
    }

    pub fn begin(&mut self, with_timeline: bool) {
        (self.origin, self.timeline) = (self.now, with_timeline.then(String::new));
    }

    /// Gives the actor a turn at `time`, unless it has an earlier one. Each turn asks for the next.
    pub fn wake_at(&mut self, actor: Actor, time: Millis) {
        let time = time.max(self.now);
        match self.agenda.iter_mut().find(|(_, listed)| *listed == actor) {
            Some((due, _)) => *due = time.min(*due),
            None => self.agenda.push((time, actor)),
        }
    }

    pub fn wake_in(&mut self, actor: Actor, delay: RangeInclusive<Millis>) {
        let time = self.after(delay);
        self.wake_at(actor, time);
    }

    /// Moves on to the next turn, if there is one by `limit`.
    pub fn advance(&mut self, limit: Millis) -> Option<Actor> {
        let (index, _) =
            self.agenda.iter().enumerate().filter(|(_, turn)| turn.0 <= limit).min_by_key(|(_, turn)| turn.0)?;
        let (time, actor) = self.agenda.remove(index);
        self.now = time;
        Some(actor)
    }

    /// The time in RFC 3339.
    pub fn date(&self) -> String {
        date_of(self.now)
    }

    pub fn after(&mut self, delay: RangeInclusive<Millis>) -> Millis {
        self.now + self.dice.random_range(delay)
    }

    pub fn one_in(&mut self, odds: u32) -> bool {
        self.dice.random_ratio(1, odds)
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> Option<T> {
        choices.get(self.dice.random_range(0..choices.len().max(1))).copied()
    }

    pub fn log(&mut self, who: impl Display, what: impl Display) {
        if let Some(timeline) = &mut self.timeline {
            let time = self.now - self.origin;
            timeline.push_str(&format!("{:>4}.{}  {who:<8}  {what}\n", time / SECOND, time % SECOND / 100));
        }
    }

    pub fn into_timeline(self) -> String {
        self.timeline.unwrap_or_default()
    }
}
