//! Counts sends, so that a rate can be measured afterwards without a log of every one.

use crate::base::time::{Tick, seconds};

/// Gaps are classed by their power of two, from 2 ms to 8 s.
const CLASSES: usize = 13;
const SHORTEST: u32 = 21;

/// An instant, and how many sends the server had accepted by then. The count wraps.
#[derive(Clone, Copy, Debug, Default)]
#[repr(Rust, packed(4))]
pub(super) struct Mark {
    pub at: Tick,
    pub accepted: u32,
}

/// Sends that were accepted over some time.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    pub accepted: f64,
    pub seconds: f64,
}

/// A send counts as accepted from the start, and until it is refused, since a success may take minutes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Meter {
    pub sends: u64,
    pub last_send: Tick,
    refused: u32,
    /// The latest send to follow a gap of each class. A burst follows a longer gap than any within
    /// it, so its start is always among them.
    starts: [Mark; CLASSES],
}

impl Meter {
    /// Returns the send's number, from 1.
    #[inline]
    pub(crate) fn send(&mut self, now: Tick) -> u64 {
        if let Some(class) = ((now - self.last_send) >> SHORTEST).checked_ilog2() {
            self.starts[(class as usize).min(CLASSES - 1)] = self.mark(now);
        }
        (self.sends, self.last_send) = (self.sends + 1, now);
        self.sends
    }

    pub(crate) fn refuse(&mut self) {
        self.refused = self.refused.wrapping_add(1);
    }

    pub(super) fn counts(&self) -> (u64, u32) {
        (self.sends, self.refused)
    }

    /// Of the sends since it had these counts.
    pub(super) fn refused_share(&self, (sends, refused): (u64, u32)) -> f64 {
        f64::from(self.refused.wrapping_sub(refused)) / (self.sends - sends).max(1) as f64
    }

    pub(super) fn mark(&self, now: Tick) -> Mark {
        Mark { at: now, accepted: (self.sends as u32).wrapping_sub(self.refused) }
    }

    pub(super) fn starts(&self) -> impl Iterator<Item = Mark> {
        self.starts.into_iter().filter(|mark| mark.at != 0)
    }
}

impl Mark {
    /// `None` if nothing was accepted in between.
    pub(super) fn until(self, later: Self) -> Option<Sample> {
        let accepted = later.accepted.wrapping_sub(self.accepted) as i32;
        let seconds = seconds(later.at.saturating_sub(self.at));
        (accepted > 0 && seconds > 0.0).then_some(Sample { accepted: accepted.into(), seconds })
    }
}

impl Sample {
    pub(super) fn rate(self) -> f64 {
        self.accepted / self.seconds
    }
}
