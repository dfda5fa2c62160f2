//! A workload's randomness.
//!
//! A draw depends on what it is for, never on the draws before it. So call 7's second attempt meets
//! the same luck under every policy, whenever it is made.

use std::time::Duration;

/// The least and the most of a uniform draw of time.
pub(super) type Span = (Duration, Duration);

#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Start,
    Route,
    Cost,
    GiveUp,
    Outward,
    Homeward,
    Replica,
    Incident,
    Streak,
    Work,
    Phase,
    Jitter,
}

/// SplitMix64, which costs next to nothing to seed.
pub(super) struct Dice(u64);

impl Dice {
    /// The dice for the `nth` occasion of a call or a process. Both numbers are under 2^24.
    pub(super) fn new(seed: u64, purpose: Purpose, owner: u32, nth: u32) -> Self {
        let occasion = (purpose as u64) << 48 | u64::from(owner) << 24 | u64::from(nth);
        // Scrambled, or seed 2 would only deal out seed 1's luck in another order.
        Self(Self(Self(seed).any() ^ occasion).any())
    }

    pub(super) fn any(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub(super) fn below(&mut self, count: u64) -> u64 {
        ((u128::from(self.any()) * u128::from(count)) >> 64) as u64
    }

    pub(super) fn within(&mut self, (least, most): Span) -> Duration {
        least + Duration::from_nanos(self.below((most - least).as_nanos() as u64 + 1))
    }

    pub(super) fn chance(&mut self, share: f64) -> bool {
        f64::from(self.any() as u32) < share * 2_f64.powi(32)
    }
}
