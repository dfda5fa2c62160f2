//! Refusals that come whatever the pace, as those of a lock or of one bad route do.
//!
//! A real limit is found in a step or two, and then measures the same each time. Where the
//! measurements only go on falling, until the server refuses a pace that is below what it has been
//! accepting, slowing down is no help.

use super::pace::Pace;
use crate::base::time::{Tick, seconds};

/// So many new lows, each under this share of the last, show that.
const LOWS: u32 = 4;
const FALL: f64 = 0.92;
/// After so many closings with no new low, the fall is taken to have found a real limit.
const SETTLED: u32 = 5;
/// Such refusals are then let pass for so many sends, before slowing down is tried again.
const SENDS: u32 = 3_000;
/// More than this share is never let pass, or a server that refuses all would be taken for noise.
const MOST: f32 = 0.7;
/// So many may come on top of twice the usual share, since they come at random.
const SLACK: f32 = 6.0;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Noise {
    fall: Fall,
    share: f32,
    /// How many more may come just now, as of the send numbered `at`.
    credit: f32,
    at: u32,
    since: u32,
}

#[derive(Clone, Copy, Debug, Default)]
struct Fall {
    from: f64,
    lowest: f64,
    lows: u32,
    steady: u32,
    start: Counts,
}

/// The sends and refusals up to an instant. They wrap.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counts {
    pub at: Tick,
    pub sends: u32,
    pub refusals: u32,
}

impl Noise {
    /// Takes a pace that has been refused. If it has been falling in vain, returns the rate that it
    /// fell from.
    pub(super) fn judge(&mut self, pace: &Pace, counts: Counts) -> Option<f64> {
        let (fall, rate) = (&mut self.fall, pace.measured);
        if rate >= fall.from || fall.steady >= SETTLED {
            *fall = Fall { from: rate, lowest: rate, lows: 0, steady: 0, start: counts };
        } else if rate < FALL * fall.lowest {
            (fall.lowest, fall.lows, fall.steady) = (rate, fall.lows + 1, 0);
        } else {
            fall.steady += 1;
        }
        let Fall { from, lows, start, .. } = *fall;
        let sends = counts.sends.wrapping_sub(start.sends);
        let refusals = counts.refusals.wrapping_sub(start.refusals);
        let accepted = f64::from(sends.saturating_sub(refusals));
        if lows < LOWS || pace.rate * seconds(counts.at - start.at) > accepted {
            return None;
        }
        let (share, at) = (refusals as f32 / sends.max(1) as f32, counts.sends);
        *self = Self { fall: Fall::default(), share, credit: SLACK, at, since: at };
        Some(from)
    }

    /// Takes a refusal after so many sends. True if it is no more than was to be expected.
    pub(super) fn explains(&mut self, sends: u32) -> bool {
        let earned = (2.0 * self.share).min(MOST) * sends.wrapping_sub(self.at) as f32;
        (self.credit, self.at) = ((self.credit + earned).min(SLACK) - 1.0, sends);
        if self.credit < 0.0 || sends.wrapping_sub(self.since) > SENDS {
            self.share = 0.0;
        }
        self.share > 0.0
    }
}
