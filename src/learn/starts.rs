//! Where runs of sends began, so that a rate can be measured without a log of every send.

use crate::base::time::{Tick, seconds};

/// Gaps are classed by their power of two, from a millisecond to half a minute.
const CLASSES: usize = 16;
const SHORTEST: u32 = 20;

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

impl Sample {
    pub(super) fn rate(self) -> f64 {
        self.accepted / self.seconds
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

/// The latest send to follow a gap of each class. A burst follows a longer gap than any within it,
/// so its start is always among them.
#[derive(Clone, Debug, Default)]
pub(super) struct Starts {
    marks: [Mark; CLASSES],
    last_send: Tick,
}

impl Starts {
    pub(super) fn note(&mut self, send: Mark) {
        let gap = send.at - self.last_send;
        if let Some(class) = (gap >> SHORTEST).checked_ilog2() {
            self.marks[(class as usize).min(CLASSES - 1)] = send;
        }
        self.skip(send.at);
    }

    /// Takes a send that starts nothing.
    pub(super) fn skip(&mut self, now: Tick) {
        self.last_send = now;
    }

    pub(super) fn marks(&self) -> impl Iterator<Item = Mark> {
        self.marks.into_iter().filter(|mark| mark.at != 0)
    }
}
