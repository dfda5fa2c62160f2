//! UTC months. Times here are Unix nanoseconds.

use std::ops::Range;

use jiff::civil::Time;
use jiff::tz::Offset;
use jiff::{Timestamp, ToSpan};

use crate::base::time::Nanos;

/// From `now` to the first 1st after `sent`.
pub(crate) fn until_next_month(sent: i64, now: i64) -> Nanos {
    between(now, month_of(sent).end)
}

pub(crate) fn between(from: i64, to: i64) -> Nanos {
    to.max(from).abs_diff(from)
}

pub(crate) fn month_of(unix: i64) -> Range<i64> {
    let span = || -> Result<_, jiff::Error> {
        let first = Offset::UTC
            .to_datetime(Timestamp::from_nanosecond(unix.into())?)
            .date()
            .first_of_month();
        let midnight = |day: jiff::civil::Date| {
            let nanos =
                Offset::UTC.to_timestamp(day.to_datetime(Time::midnight()))?.as_nanosecond();
            Ok::<_, jiff::Error>(nanos.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
        };
        Ok(midnight(first)?..midnight(first.checked_add(1.month())?)?)
    };
    span().expect("64 bits of nanoseconds lie well inside the calendar")
}
