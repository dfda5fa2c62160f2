//! UTC months. Times here are Unix nanoseconds.

use std::ops::Range;

use time::{Duration, UtcDateTime};

use crate::base::time::{Nanos, SECOND};

/// From `now` to the first 1st after `sent`.
pub(crate) fn until_next_month(sent: i64, now: i64) -> Nanos {
    between(now, month_of(sent).end)
}

pub(crate) fn between(from: i64, to: i64) -> Nanos {
    to.max(from).abs_diff(from)
}

pub(crate) fn month_of(unix: i64) -> Range<i64> {
    let today = (UtcDateTime::UNIX_EPOCH + Duration::nanoseconds(unix)).date();
    let first = today - Duration::days(i64::from(today.day()) - 1);
    let next = first + Duration::days(today.month().length(today.year()).into());
    let midnight =
        |day: time::Date| day.midnight().as_utc().unix_timestamp().saturating_mul(SECOND as i64);
    midnight(first)..midnight(next)
}
