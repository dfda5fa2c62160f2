//! Tells a server that sheds load from one that has a bad route, or that fails now and then.

use crate::base::time::{Nanos, SECOND, Tick};

/// The share of the latest replies that must have been failures.
const SHARE: f32 = 0.3;
/// About so many replies count as the latest.
const LATEST: f32 = 32.0;
/// After slowing down has proved to be no help, it is not tried for this long.
const WARINESS: Nanos = 60 * SECOND;

#[derive(Clone, Debug, Default)]
pub(super) struct Shedding {
    share: f32,
    /// For how many more replies a retry that succeeded is remembered. On a bad route none does.
    cured: u16,
    wary_until: Tick,
}

impl Shedding {
    pub(super) fn succeed(&mut self, is_retry: bool) {
        self.share = if self.share < 0.01 { 0.0 } else { self.share - self.share / LATEST };
        self.cured = if is_retry { u16::MAX } else { self.cured.saturating_sub(1) };
    }

    /// True if the failures look like refusals.
    pub(super) fn fail(&mut self, now: Tick) -> bool {
        self.share += (1.0 - self.share) / LATEST;
        self.share > SHARE && self.cured > 0 && now >= self.wary_until
    }

    pub(super) fn undo(&mut self, now: Tick) {
        *self = Self { wary_until: now + WARINESS, ..Self::default() };
    }
}
