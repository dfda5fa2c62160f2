//! The count of sends in this UTC month, on a wall clock that may jump.

use std::ops::Range;

use smallvec::SmallVec;

use crate::base::calendar::{between, month_of};
use crate::base::stop::{Cause, StopReason};
use crate::base::time::{Nanos, SECOND};
use crate::policy::Quota;

/// A clock that goes no further than this back over the month's first midnight has only slipped.
const SLIP: i64 = 86_400 * SECOND as i64;
/// A clock that says a time before this, in 2020, has not been set.
const EARLIEST_TRUE_TIME: i64 = 1_600_000_000 * SECOND as i64;
const REMEMBERED: usize = 2;

/// Times here are Unix nanoseconds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Month {
    pub span: Range<i64>,
    pub count: u64,
    /// The application has set the count, so it is worth keeping even where it stops no call.
    pub is_set: bool,
    /// The starts of the months that the clock last left, and the counts that it left there.
    pub left_behind: SmallVec<[(i64, u64); REMEMBERED]>,
}

impl Month {
    pub(crate) fn set(&mut self, count: u64, unix: i64) {
        *self = Self { span: month_of(unix), count, ..Self::default() };
    }

    /// Moves to the month of `unix`.
    #[inline]
    pub(crate) fn turn(&mut self, unix: i64) {
        if !(self.span.start.saturating_sub(SLIP)..self.span.end).contains(&unix) {
            self.leave(month_of(unix));
        }
    }

    #[cold]
    fn leave(&mut self, present: Range<i64>) {
        let start = self.span.start;
        if let Some(index) = self.left_behind.iter().position(|left| left.0 == present.start) {
            // The clock was wrong since it left, so all the sends in between were this month's.
            let counts = self.left_behind.drain(index..).map(|(_, count)| count);
            self.count = counts.fold(self.count, u64::saturating_add);
        } else if present.start < start {
            // Either time may be the wrong one, so the count goes along. One month back, it stays.
            if present.end == start {
                return;
            }
            self.remember(0);
        } else if self.left_behind.is_empty()
            && (start..present.start).contains(&EARLIEST_TRUE_TIME)
        {
            // The clock has been set, and the count was made just now.
        } else {
            self.left_behind.retain(|left| left.0 < start);
            self.remember(self.count);
            (self.count, self.is_set) = (0, false);
        }
        self.span = present;
    }

    fn remember(&mut self, count: u64) {
        if self.left_behind.len() >= REMEMBERED {
            self.left_behind.remove(0);
        }
        if !self.span.is_empty() {
            self.left_behind.push((self.span.start, count));
        }
    }

    pub(crate) fn take_back(&mut self, sent: i64) {
        if self.span.contains(&sent) {
            self.count = self.count.saturating_sub(1);
        }
    }

    /// How many more sends a quota allows.
    pub(crate) fn room(&self, quota: Option<Quota>) -> u64 {
        let enforced = quota.filter(|quota| quota.enforce);
        enforced.map_or(u64::MAX, |quota| quota.per_month.saturating_sub(self.count))
    }

    pub(crate) fn stop(&self, quota: Option<Quota>, unix: i64) -> Option<Cause> {
        (self.room(quota) == 0).then(|| StopReason::QuotaExhausted.retry_in(self.left(unix)))
    }

    pub(crate) fn left(&self, unix: i64) -> Nanos {
        between(unix, self.span.end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The count after it is set to 100 on the first of these days, with a send on each later one.
    /// Day 0 is 15 March 2026.
    fn count_after(days: &[i64]) -> u64 {
        let unix = |day: i64| 1_773_576_000 * SECOND as i64 + day * SLIP;
        let mut month = Month::default();
        month.set(100, unix(days[0]));
        for &day in &days[1..] {
            month.turn(unix(day));
            month.count += 1;
        }
        month.count
    }

    const IN_1970: i64 = -20_500;

    #[test]
    fn a_clock_that_comes_back_finds_its_count() {
        for days in
            [&[0, IN_1970, 0][..], &[0, 30, 0], &[0, -30, 0], &[0, 30, 90, 1], &[0, 30, IN_1970, 1]]
        {
            assert_eq!(count_after(days), 99 + days.len() as u64, "{days:?}");
        }
        assert_eq!(count_after(&[IN_1970, 0]), 101);
    }

    #[test]
    fn a_new_month_starts_from_nothing() {
        for days in [
            &[0, 17][..],
            &[0, 30, 0, 17],
            &[0, IN_1970, 30],
            &[90, 0, 30, 60, 90],
            &[IN_1970, IN_1970 + 31],
        ] {
            assert_eq!(count_after(days), 1, "{days:?}");
        }
    }
}
