//! Notices when slowing down is no help, as where refusals come at random or some calls always get them.

use super::meter::Mark;
use super::pace::Pace;

/// So many measurements, each under this share of the lowest before it, show that.
const LOWS: u32 = 4;
const LOWER: f64 = 0.92;
/// After so many episodes with no new low, the fall has found a real limit.
const SETTLED: u32 = 5;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Fall {
    began: Mark,
    pub from: f64,
    lowest: f64,
    lows: u32,
    steady: u32,
}

impl Fall {
    /// Takes a pace that has been refused `now`. If it has only gone on falling, to below what the
    /// server has been accepting meanwhile, slowing down is futile.
    pub(super) fn is_futile(&mut self, pace: &Pace, now: Mark) -> bool {
        let rate = pace.measured;
        if rate >= self.from || self.steady >= SETTLED {
            *self = Self { began: now, from: rate, lowest: rate, lows: 0, steady: 0 };
        } else if rate < LOWER * self.lowest {
            (self.lowest, self.lows, self.steady) = (rate, self.lows + 1, 0);
        } else {
            self.steady += 1;
        }
        self.lows >= LOWS && self.began.until(now).is_some_and(|since| pace.rate <= since.rate())
    }
}
