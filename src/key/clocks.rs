//! The wall-clock times of a stored document.

use crate::base::time::{MILLISECOND, Now, Tick};

/// Milliseconds since the Unix epoch, which any JSON tool can hold exactly.
pub(crate) type UnixMillis = i64;

/// Translates between the monotonic clock and a document's wall clock.
pub(crate) struct Clocks {
    now: Now,
    /// What the document's clock reads at `now`, in nanoseconds.
    wall: i128,
}

impl Clocks {
    pub(crate) fn new(now: Now, wall: i128) -> Self {
        Self { now, wall }
    }

    /// For a document written at `saved_at`. If the wall clock has moved back, no time has passed.
    pub(crate) fn since(saved_at: UnixMillis, now: Now) -> Self {
        // `saved_at` was rounded up, so the true instant may be nearly a millisecond earlier.
        let earliest = wide(saved_at) - i128::from(MILLISECOND) + 1;
        Self { now, wall: earliest.max(now.unix.into()) }
    }

    /// Rounded up, which never frees a slot or ends a pause early.
    pub(crate) fn millis(&self, tick: Tick) -> UnixMillis {
        let unix = self.wall + i128::from(tick) - i128::from(self.now.tick);
        (unix + i128::from(MILLISECOND) - 1).div_euclid(MILLISECOND.into()) as UnixMillis
    }

    pub(crate) fn tick(&self, millis: UnixMillis) -> Tick {
        (wide(millis) - self.wall + i128::from(self.now.tick)).clamp(0, Tick::MAX.into()) as Tick
    }

    pub(crate) fn past_tick(&self, millis: UnixMillis) -> Tick {
        self.tick(millis).min(self.now.tick)
    }
}

fn wide(millis: UnixMillis) -> i128 {
    i128::from(millis) * i128::from(MILLISECOND)
}
