//! Spaces sends evenly, at a pace that it is given.

use crate::base::time::{MILLISECOND, Nanos, Tick};

/// A send that was late by up to this much doesn't delay the next, so that coarse timers can keep
/// up a fast pace.
const CATCH_UP: Nanos = 2 * MILLISECOND;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Pacer {
    next: Tick,
}

impl Pacer {
    /// How long until the last of so many sends can go.
    pub(crate) fn wait(&self, sends: u64, gap: Nanos, now: Tick) -> Nanos {
        let last = self.turn(now).saturating_add(gap.saturating_mul(sends.saturating_sub(1)));
        last.saturating_sub(now)
    }

    /// Whether a send made now follows the last about as soon as the pace allows.
    pub(crate) fn binds(&self, gap: Nanos, now: Tick) -> bool {
        now.saturating_sub(self.next) <= gap / 2 + 5 * CATCH_UP
    }

    pub(crate) fn take(&mut self, gap: Nanos, now: Tick) {
        self.next = self.turn(now).saturating_add(gap);
    }

    /// Lets the next send go by `at`.
    pub(crate) fn hasten(&mut self, at: Tick) {
        self.next = self.next.min(at);
    }

    fn turn(&self, now: Tick) -> Tick {
        self.next.max(now - CATCH_UP)
    }
}
