//! The count of sends in this UTC month.

use std::ops::Range;

use crate::base::calendar::{between, month_of};
use crate::base::time::Nanos;

/// Times here are Unix nanoseconds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Month {
    pub span: Range<i64>,
    pub count: u64,
}

impl Month {
    pub(crate) fn set(&mut self, count: u64, unix: i64) {
        *self = Self { span: month_of(unix), count };
    }

    /// Moves to the month of `unix`.
    #[inline]
    pub(crate) fn turn(&mut self, unix: i64) {
        if !self.span.contains(&unix) {
            self.leave(month_of(unix));
        }
    }

    #[cold]
    fn leave(&mut self, present: Range<i64>) {
        if present.start >= self.span.end {
            *self = Self { span: present, count: 0 };
        } else if present.end < self.span.start {
            // A clock that slips back over midnight changes nothing. One that goes further back
            // takes the count along, or a date once set years ahead would lock the key.
            self.span = present;
        }
    }

    pub(crate) fn take_back(&mut self, sent: i64) {
        if self.span.contains(&sent) {
            self.count = self.count.saturating_sub(1);
        }
    }

    pub(crate) fn left(&self, unix: i64) -> Nanos {
        between(unix, self.span.end)
    }
}
