//! A workload's randomness.
//!
//! A draw depends on what it is for, never on the draws before it. So call 7's second attempt meets
//! the same luck under every policy, whenever it is made.

use std::time::Duration;

use super::plan::Span;
use crate::base::jitter::Jitter;
use crate::base::time::nanos;

#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Start,
    Outward,
    Homeward,
    Incident,
    Fetch,
    Retrier,
    Cost,
    Patience,
    Phase,
    Streak,
}

pub(super) struct Dice(Jitter);

impl Dice {
    /// The dice for the `nth` occasion of a call or a process. Both numbers are under 2^24.
    pub(super) fn new(seed: u64, purpose: Purpose, owner: u32, nth: u32) -> Self {
        let occasion = (purpose as u64) << 48 | u64::from(owner) << 24 | u64::from(nth);
        // Scrambled, or seed 2 would only deal out seed 1's luck in another order.
        Self(Jitter::new(Self(Jitter::new(seed)).any() ^ occasion))
    }

    pub(super) fn any(&mut self) -> u64 {
        self.0.between(0, u64::MAX)
    }

    pub(super) fn within(&mut self, Span(least, most): Span) -> Duration {
        Duration::from_nanos(self.0.between(nanos(least), nanos(most)))
    }

    pub(super) fn between(&mut self, least: u32, most: u32) -> u32 {
        self.0.between(least.into(), most.into()) as u32
    }

    pub(super) fn chance(&mut self, share: f64) -> bool {
        f64::from(self.any() as u32) < share * 2_f64.powi(32)
    }
}
