//! Notices when slowing down is no help, as where refusals come at random or some calls always get them.
//!
//! A real limit is found in a few episodes. After that it measures the same each time, lets many
//! sends through in a row, and takes a retry as readily as any call.

use super::meter::Mark;
use super::pace::Pace;

/// So many measurements, each under this share of the lowest before it, are a fall that finds nothing.
const LOWS: u32 = 4;
const LOWER: f64 = 0.92;
/// After so many episodes with no new low, the fall has found a real limit.
const SETTLED: u32 = 5;
/// So many episodes in a row, each after fewer sends than this, show that no pace is slow enough.
/// A run of one doesn't count, since a pace that is still too high gives those.
const SHORT_RUNS: u32 = 5;
const SHORT: u64 = 8;
/// So many retries must have been refused, and none taken, to put the fault with the calls.
const RETRIES: u64 = 4;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Futility {
    /// When the measurements began to fall, from what and to what.
    began: Mark,
    from: f64,
    lowest: f64,
    lows: u32,
    steady: u32,
    short_runs: u32,
    /// Retries that went through the open gate and have not been refused, and those that have.
    retries_out: u64,
    retries_refused: u64,
}

impl Futility {
    pub(super) fn send_retry(&mut self) {
        self.retries_out += 1;
    }

    /// Takes a retry that was refused, or else brought no news.
    pub(super) fn end_retry(&mut self, is_refused: bool) {
        self.retries_out = self.retries_out.saturating_sub(1);
        self.retries_refused += u64::from(is_refused);
    }

    pub(super) fn refuses_retries(&self) -> bool {
        self.retries_refused >= RETRIES && self.retries_out == 0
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
        self.short_runs = if run < SHORT { self.short_runs + u32::from(run > 1) } else { 0 };
        // The server has been accepting more than it now refuses.
        let is_too_low = self.began.until(now).is_some_and(|since| pace.rate <= since.rate());
        self.lows >= LOWS && is_too_low || self.short_runs >= SHORT_RUNS
    }
}
