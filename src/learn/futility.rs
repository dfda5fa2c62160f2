//! Notices when slowing down is no help, as where refusals come at random or some calls always get them.
//!
//! A real limit is found in a few episodes. After that it measures the same each time, and a pace
//! under that lets many sends through in a row.

use super::meter::Mark;
use super::pace::Pace;

/// So many measurements, each under this share of the lowest before it, are a fall that finds nothing.
const LOWS: u32 = 4;
const LOWER: f64 = 0.92;
/// After so many episodes with no new low, the fall has found a real limit.
const SETTLED: u32 = 5;
/// So many episodes in a row, each after fewer sends than this, show that no pace is slow enough.
const SHORT_RUNS: u32 = 3;
pub(super) const SHORT: u64 = 8;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Futility {
    /// When the measurements began to fall, from what and to what.
    began: Mark,
    from: f64,
    lowest: f64,
    lows: u32,
    steady: u32,
    short_runs: u32,
}

impl Futility {
    /// For how many sends a new pace must not climb, so that another short run can't be its fault.
    pub(super) fn trial(&self) -> u64 {
        if self.short_runs > 0 { SHORT } else { 0 }
    }

    /// Takes a pace that has been refused `now`, after a `run` of so many sends. True if that
    /// shows slowing down to be no help.
    pub(super) fn observe(&mut self, pace: &Pace, run: u64, now: Mark) -> bool {
        let rate = pace.measured;
        if rate >= self.from || self.steady >= SETTLED {
            (self.began, self.from, self.lowest, self.lows, self.steady) = (now, rate, rate, 0, 0);
        } else if rate < LOWER * self.lowest {
            (self.lowest, self.lows, self.steady) = (rate, self.lows + 1, 0);
        } else {
            self.steady += 1;
        }
        self.short_runs = if run < SHORT { self.short_runs + 1 } else { 0 };
        // The server has been accepting more than it now refuses.
        let is_too_low = self.began.until(now).is_some_and(|since| pace.rate <= since.rate());
        self.lows >= LOWS && is_too_low || self.short_runs >= SHORT_RUNS
    }
}
