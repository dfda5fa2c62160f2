//! Seeded draws, the same on every platform.

use rand_pcg::Pcg64Mcg;
use rand_pcg::rand_core::{Rng, SeedableRng};

use crate::base::time::Nanos;

#[derive(Debug)]
pub(crate) struct Jitter(Pcg64Mcg);

impl Jitter {
    pub(crate) fn new(seed: u64) -> Self {
        Self(Pcg64Mcg::seed_from_u64(seed))
    }

    /// A uniform draw from `least` to `most`, both included; `least` if `most` is smaller.
    pub(crate) fn between(&mut self, least: Nanos, most: Nanos) -> Nanos {
        let choices = u128::from(most.saturating_sub(least)) + 1;
        least + ((u128::from(self.0.next_u64()) * choices) >> 64) as Nanos
    }
}
