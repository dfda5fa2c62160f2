//! The forms in which a server says how long to wait.

use std::cell::OnceCell;
use std::time::SystemTime;

use time::OffsetDateTime;
use time::format_description::well_known::{Rfc2822, Rfc3339};

use super::body::{FieldId, Fields, Scalar};
use super::headers::{HeaderPart, Headers};
use crate::base::time::{MILLISECOND, Nanos, SECOND, nanos};

/// A number in billionths, or an instant in nanoseconds since the Unix epoch.
type Billionths = i128;

const ONE: Billionths = SECOND as Billionths;
const YEAR: Billionths = 366 * 86_400 * ONE;
/// September 2001. Smaller numbers are delays, even on a device whose clock says 1970.
const EARLIEST_UNIX_TIME: Billionths = 1_000_000_000 * ONE;
/// More than clocks usually disagree by.
const LONG_AGO: Billionths = 600 * ONE;
const LONGEST_WAIT_IN_WORDS: usize = 48;
const WEEKDAYS: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// Where a hint stands, and how it is written.
#[derive(Debug)]
pub(crate) struct HintSource {
    pub place: Place,
    /// The words that it follows, in a message.
    pub after: Option<String>,
    pub format: Format,
    pub rounded_down: bool,
    /// It counts only where no other source gives a hint.
    pub fallback: bool,
}

impl HintSource {
    fn rounded_up(&self, hint: Nanos) -> Nanos {
        match (self.rounded_down, self.format) {
            // A Unix second is always waited out to its end.
            (false, _) | (true, Format::UnixSeconds) => hint,
            (true, Format::Milliseconds) => hint.saturating_add(MILLISECOND),
            (true, _) => hint.saturating_add(SECOND),
        }
    }
}

#[derive(Debug)]
pub(crate) enum Place {
    Header(HeaderPart),
    Field(FieldId),
    /// The whole body.
    Text,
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
pub(crate) struct Hints<'a> {
    headers: &'a dyn Headers,
    wall: Billionths,
    server_time: OnceCell<Billionths>,
}

impl<'a> Hints<'a> {
    pub(crate) fn new(headers: &'a dyn Headers, wall: i64) -> Self {
        Self { headers, wall: wall.into(), server_time: OnceCell::new() }
    }

    /// `text` is the whole body.
    pub(crate) fn longest<'s>(
        &self,
        sources: impl Iterator<Item = &'s HintSource>,
        fields: &Fields<'_>,
        text: &[u8],
    ) -> Option<Nanos> {
        let (mut longest, mut longest_fallback) = (None, None);
        for source in sources {
            let slot = if source.fallback { &mut longest_fallback } else { &mut longest };
            *slot = self.read(source, fields, text).map(|hint| source.rounded_up(hint)).max(*slot);
        }
        longest.or(longest_fallback)
    }

    fn read(&self, source: &HintSource, fields: &Fields<'_>, text: &[u8]) -> Option<Nanos> {
        match &source.place {
            Place::Header(part) => {
                let mut longest = None;
                part.for_each_value(self.headers, &mut |value| {
                    longest = longest.max(self.in_text(value, source));
                });
                longest
            }
            Place::Field(id) => fields.all(*id).filter_map(|it| self.field(it, source)).max(),
            Place::Text => self.in_text(text, source),
        }
    }

    fn field(&self, value: &Scalar<'_>, source: &HintSource) -> Option<Nanos> {
        let reads_text = matches!(source.format, Format::RetryAfter | Format::Duration);
        match (value, &source.after) {
            (&Scalar::Number(number @ 0.0..), None) => {
                Some(self.number((number * 1e9).round() as Billionths, source.format))
            }
            (Scalar::Text(text), after) if reads_text || after.is_some() => {
                self.in_text(text.as_bytes(), source)
            }
            _ => None,
        }
    }

    fn in_text(&self, text: &[u8], source: &HintSource) -> Option<Nanos> {
        let Some(words) = &source.after else { return self.list(text, source.format) };
        // The sentence goes on, so the wait is the longest run of whole words that reads as one.
        let rest = after(text, words)?.trim_ascii_start();
        let ends_a_word = |&end: &usize| !rest.get(end).is_some_and(u8::is_ascii_alphanumeric);
        let mut ends = (1..=rest.len().min(LONGEST_WAIT_IN_WORDS)).rev().filter(ends_a_word);
        ends.find_map(|end| self.item(&rest[..end], source.format))
    }

    pub(super) fn list(&self, value: &[u8], format: Format) -> Option<Nanos> {
        if let Some(number) = whole_number(value) {
            return Some(self.number(Billionths::from(number) * ONE, format));
        }
        if !value.contains(&b',') {
            return self.item(value.trim_ascii(), format);
        }
        // A date has a comma of its own.
        if format == Format::RetryAfter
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

    /// Whether this wait was given as an instant that is long past by our clock, as in a cached copy.
    pub(super) fn is_long_past(&self, wait: Nanos) -> bool {
        // Only an instant makes us look up the server's time.
        self.server_time
            .get()
            .is_some_and(|date| date + Billionths::from(wait) + LONG_AGO < self.wall)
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

/// Up to 15 digits, which is all that a float holds exactly.
pub(super) fn whole_number(text: &[u8]) -> Option<u64> {
    (1..=15).contains(&text.len()).then_some(())?;
    let mut number = 0;
    for byte in text {
        number = number * 10 + u64::from(char::from(*byte).to_digit(10)?);
    }
    Some(number)
}

/// Digits with or without a fraction, rounded up. A float would cut a Unix time short.
fn decimal(text: &[u8]) -> Option<Billionths> {
    text.last().filter(|last| last.is_ascii_digit())?;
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
    // Every form has a time of day, which spares a duration all these parsers.
    text.contains(&b':').then_some(())?;
    let text = str::from_utf8(text).ok()?;
    match text.as_bytes().get(4) {
        Some(b'-') => iso_date(text),
        _ => http_date(text).or_else(|| mail_date(text)).or_else(|| old_date(text)),
    }
}

/// RFC 2822, whose name for UTC is `UT`.
fn mail_date(text: &str) -> Option<Billionths> {
    let is_utc =
        text.as_bytes().last_chunk::<3>().is_some_and(|zone| zone.eq_ignore_ascii_case(b"UTC"));
    let time = OffsetDateTime::parse(&text[..text.len() - usize::from(is_utc)], &Rfc2822);
    Some(time.ok()?.unix_timestamp_nanos())
}

/// RFC 3339, or the same with the offset as `strftime` writes it: `+0200`.
fn iso_date(text: &str) -> Option<Billionths> {
    let parse =
        |text: &str| Some(OffsetDateTime::parse(text, &Rfc3339).ok()?.unix_timestamp_nanos());
    match text.as_bytes().last_chunk() {
        Some([b'+' | b'-', _, _, b'0'..=b'9', b'0'..=b'9']) => {
            let (start, minutes) = text.split_at(text.len() - 2);
            parse(&[start, ":", minutes].concat())
        }
        _ => parse(text),
    }
}

fn http_date(text: &str) -> Option<Billionths> {
    let time = httpdate::parse_http_date(text).ok()?;
    time.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_nanos().try_into().ok()
}

/// HTTP's two old forms, with a wrong weekday or none. Their parser insists on the right one.
fn old_date(text: &str) -> Option<Billionths> {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_alphabetic());
    let rest = rest.trim_start_matches([',', ' ']);
    (rest.len() <= "15-Mar-26 12:00:40 GMT".len()).then_some(())?;
    let is_asctime = !rest.starts_with(|c: char| c.is_ascii_digit());
    WEEKDAYS.iter().find_map(|&day| {
        http_date(&if is_asctime { [&day[..3], " ", rest] } else { [day, ", ", rest] }.concat())
    })
}

/// With units, or as .NET writes one: `00:01:30`.
fn duration(text: &[u8]) -> Option<Nanos> {
    // The usual form of OpenAI's resets, which come with every reply.
    if let Some(millis) = text.strip_suffix(b"ms").and_then(whole_number) {
        return Some(millis.saturating_mul(MILLISECOND));
    }
    if let [_, _, b':', _, _, b':', _, _, ..] = text {
        let mut parts = text.splitn(3, |&byte| byte == b':');
        return parts.try_fold(0, |sum, part| Some(sum * 60 + decimal(part)?)).map(wait);
    }
    humantime::parse_duration(str::from_utf8(text).ok()?).ok().map(nanos)
}

/// What follows the first `words` in the text, in any ASCII letter case. They are not empty.
pub(crate) fn after<'t>(text: &'t [u8], words: &str) -> Option<&'t [u8]> {
    let start =
        text.windows(words.len()).position(|it| it.eq_ignore_ascii_case(words.as_bytes()))?;
    Some(&text[start + words.len()..])
}
