//! The forms in which a server says how long to wait.

use std::cell::OnceCell;
use std::time::SystemTime;

use jiff::SpanRelativeTo;
use jiff::fmt::{friendly, rfc2822, temporal};

use super::Headers;
use super::body::{FieldId, Fields, Scalar};
use crate::base::time::{Nanos, SECOND};

/// A number in billionths, or an instant in nanoseconds since the Unix epoch.
type Billionths = i128;

const ONE: Billionths = SECOND as Billionths;
const YEAR: Billionths = 366 * 86_400 * ONE;
/// September 2001. Smaller numbers are delays, even on a device whose clock says 1970.
const EARLIEST_UNIX_TIME: Billionths = 1_000_000_000 * ONE;

/// Where a hint stands, and how it is written.
#[derive(Debug)]
pub(crate) struct Source {
    pub place: Place,
    pub format: Format,
    /// It counts only where no other source gives a hint.
    pub fallback: bool,
}

#[derive(Debug)]
pub(crate) enum Place {
    Header(String),
    Body(FieldId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    /// Seconds, a Unix time, a date or a duration.
    RetryAfter,
    Seconds,
    Milliseconds,
    /// A duration with units, or bare seconds.
    Duration,
    /// Wait until the end of this Unix second.
    UnixSeconds,
}

/// Reads the hints of one response.
pub(crate) struct Hints<'r, 'a> {
    headers: &'r dyn Headers,
    fields: &'r Fields<'a>,
    wall: Billionths,
    server_time: OnceCell<Billionths>,
}

impl<'r, 'a> Hints<'r, 'a> {
    pub(crate) fn new(headers: &'r dyn Headers, fields: &'r Fields<'a>, wall: i64) -> Self {
        Self { headers, fields, wall: wall.into(), server_time: OnceCell::new() }
    }

    pub(crate) fn longest<'s>(&self, sources: impl Iterator<Item = &'s Source>) -> Option<Nanos> {
        let (mut longest, mut longest_fallback) = (None, None);
        for source in sources {
            let slot = if source.fallback { &mut longest_fallback } else { &mut longest };
            *slot = self.read(source).max(*slot);
        }
        longest.or(longest_fallback)
    }

    fn read(&self, source: &Source) -> Option<Nanos> {
        match &source.place {
            Place::Header(name) => {
                let mut longest = None;
                self.headers.for_each_value(name, &mut |value| {
                    longest = longest.max(self.list(value, source.format));
                });
                longest
            }
            Place::Body(id) => match (self.fields.get(*id)?, source.format) {
                (&Scalar::Number(number @ 0.0..), format) => {
                    Some(self.number((number * 1e9).round() as Billionths, format))
                }
                (Scalar::Text(text), Format::RetryAfter | Format::Duration) => {
                    self.list(text.as_bytes(), source.format)
                }
                _ => None,
            },
        }
    }

    pub(super) fn list(&self, value: &[u8], format: Format) -> Option<Nanos> {
        // A date has a comma of its own.
        if format == Format::RetryAfter
            && value.contains(&b',')
            && let Some(instant) = date(value.trim_ascii())
        {
            return Some(self.until(instant));
        }
        value
            .split(|&byte| byte == b',')
            .filter_map(|item| self.item(item.trim_ascii(), format))
            .max()
    }

    fn item(&self, item: &[u8], format: Format) -> Option<Nanos> {
        match (decimal(item), format) {
            (Some(number), _) => Some(self.number(number, format)),
            (None, Format::RetryAfter) => {
                date(item).map(|at| self.until(at)).or_else(|| duration(item))
            }
            (None, Format::Duration) => duration(item),
            (None, _) => None,
        }
    }

    fn number(&self, number: Billionths, format: Format) -> Nanos {
        match format {
            Format::RetryAfter if number >= EARLIEST_UNIX_TIME => [number, thousandth(number)]
                .into_iter()
                .find(|&instant| self.is_near_the_present(instant))
                .map_or(wait(number), |instant| self.until(instant)),
            Format::RetryAfter | Format::Seconds | Format::Duration => wait(number),
            Format::Milliseconds => wait(thousandth(number)),
            Format::UnixSeconds => self.until((number - number % ONE).saturating_add(ONE)),
        }
    }

    fn is_near_the_present(&self, instant: Billionths) -> bool {
        let is_near = |present: Billionths| (present - YEAR..=present + YEAR).contains(&instant);
        instant >= EARLIEST_UNIX_TIME && (is_near(self.wall) || is_near(self.server_time()))
    }

    fn until(&self, instant: Billionths) -> Nanos {
        wait(instant.saturating_sub(self.server_time()))
    }

    /// The response's `Date`, which shares a clock with its hints; else our wall clock.
    fn server_time(&self) -> Billionths {
        *self.server_time.get_or_init(|| {
            let mut dated = None;
            self.headers.for_each_value("date", &mut |value| {
                // The earliest gives the longest wait.
                dated = dated.into_iter().chain(date(value.trim_ascii())).min();
            });
            dated.unwrap_or(self.wall)
        })
    }
}

fn wait(length: Billionths) -> Nanos {
    length.clamp(0, Nanos::MAX.into()) as Nanos
}

fn thousandth(number: Billionths) -> Billionths {
    number.saturating_add(999) / 1000
}

/// Digits with or without a fraction, rounded up. A float would cut a Unix time short.
fn decimal(text: &[u8]) -> Option<Billionths> {
    let mut parts = text.splitn(2, |&byte| byte == b'.');
    let (whole, fraction) = (parts.next()?, parts.next().unwrap_or(b"0"));
    let is_digits = |part: &[u8]| !part.is_empty() && part.iter().all(u8::is_ascii_digit);
    if !is_digits(whole) || !is_digits(fraction) {
        return None;
    }
    let value = |digits: &[u8]| {
        let push =
            |sum: u64, digit: &u8| sum.saturating_mul(10).saturating_add((digit - b'0').into());
        digits.iter().fold(0, push)
    };
    let (kept, rest) = fraction.split_at(fraction.len().min(9));
    let billionths = value(kept) * 10_u64.pow(9 - kept.len() as u32) + value(rest).min(1);
    Some(Billionths::from(value(whole)) * ONE + Billionths::from(billionths))
}

fn date(text: &[u8]) -> Option<Billionths> {
    let http = || {
        let time = httpdate::parse_http_date(str::from_utf8(text).ok()?).ok()?;
        time.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_nanos().try_into().ok()
    };
    let relaxed = || {
        let rfc2822 = rfc2822::DateTimeParser::new().relaxed_weekday(true).parse_timestamp(text);
        let time = rfc2822.or_else(|_| temporal::DateTimeParser::new().parse_timestamp(text));
        Some(time.ok()?.as_nanosecond())
    };
    http().or_else(relaxed)
}

fn duration(text: &[u8]) -> Option<Nanos> {
    // The parser would take a sign, which no other form allows.
    text.first().filter(|first| first.is_ascii_digit())?;
    let span = friendly::SpanParser::new().parse_span(text).ok()?;
    let duration = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    (!duration.is_negative()).then(|| wait(duration.as_nanos()))
}
