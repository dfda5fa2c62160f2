//! Where a policy says that limits are advertised, and the finding of those places in a response.

use std::collections::BTreeMap;
use std::io::{Cursor, Write};

use serde::Deserialize;

use super::read::Reader;
use super::{Adverts, Refill, Unit};
use crate::base::time::{MILLISECOND, Nanos};
use crate::reply::body::{FieldId, Fields, Scalar};
use crate::reply::hint::Hints;
use crate::reply::{HeaderPart, Headers};

const LONGEST_NAME: usize = 256;
const CACHE_HEADERS: [&str; 2] = ["age", "x-from-cache"];

/// One family of headers or fields that advertises a limit.
#[derive(Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Source {
    /// Header names, and what each says.
    headers: BTreeMap<String, Role>,
    /// JSON pointers into the body, and what each field says.
    body: BTreeMap<String, Role>,
    /// What the limit counts.
    unit: Counted,
    /// What happens at the reset.
    refill: Refill,
    /// The window's length, where the server does not state it.
    window_ms: Option<u64>,
    /// A note for readers.
    #[serde(rename = "why")]
    _why: Option<String>,
}

/// What a header or a body's field says of a limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub(super) enum Role {
    /// `90`, perhaps followed by policies: `90, 90;w=60, 4000;w=86400`.
    Limit,
    /// `12` or `12;w=60`.
    Remaining,
    /// `17`, or `17/40` with the limit.
    Used,
    /// A delay, a Unix time, a date or a duration: its form and size tell which.
    Reset,
    /// A delay in seconds. It wins over a `reset`, as do the next two.
    ResetSeconds,
    /// A delay in milliseconds.
    ResetMilliseconds,
    /// The Unix second by whose end the limit resets.
    ResetUnixSeconds,
    /// The window's length in seconds. A server that states it has fixed windows.
    WindowSeconds,
    /// Which of the server's counters this is.
    Name,
    /// The IETF's `RateLimit`: `"min";r=12;t=25`, or `limit=90, remaining=12, reset=25`.
    IetfStatus,
    /// The IETF's `RateLimit-Policy`: `"min";q=90;w=60`, or `90;w=60`.
    IetfPolicy,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
enum Counted {
    /// Requests.
    #[default]
    Requests,
    /// What a call says that it costs, such as tokens.
    Cost,
    /// Calls in flight.
    InFlight,
    /// Something that no call knows beforehand, such as the tokens of its answer.
    Other,
}

/// What a source says of its counters before any response does.
#[derive(Clone, Copy, Debug)]
pub(super) struct Family {
    pub id: u32,
    pub unit: Option<Unit>,
    pub refill: Refill,
    pub window: Option<Nanos>,
}

/// A policy's sources, indexed so that a response with none of them costs one pass over its names.
#[derive(Debug, Default)]
pub(crate) struct Sources {
    count: u32,
    headers_by_length: Vec<Vec<(String, Family, Role)>>,
    fields: Vec<(FieldId, Family, Role)>,
}

impl Sources {
    /// Adds a source, or says what is wrong with it. `field` looks a JSON pointer up.
    ///
    /// A header belongs to the first source that names it, so a policy overrides what it extends.
    pub(crate) fn add(
        &mut self,
        source: &Source,
        field: &mut dyn FnMut(&str) -> Option<FieldId>,
    ) -> Result<(), String> {
        if source.headers.is_empty() && source.body.is_empty() {
            return Err("expected headers or body".into());
        }
        if source.window_ms == Some(0) {
            return Err("expected a window_ms of at least 1".into());
        }
        self.count += 1;
        let family = Family {
            id: self.count,
            unit: match source.unit {
                Counted::Requests => Some(Unit::Requests),
                Counted::Cost => Some(Unit::Cost),
                Counted::InFlight => Some(Unit::InFlight),
                Counted::Other => None,
            },
            refill: source.refill,
            window: source.window_ms.map(|ms| ms.saturating_mul(MILLISECOND)),
        };
        for (name, &role) in &source.headers {
            if name.len() > LONGEST_NAME || name.contains(';') || HeaderPart::new(name).is_none() {
                return Err(format!(
                    "expected a header name, with no blank or colon, not {name:?}"
                ));
            }
            if self.find(name.as_bytes()).is_none() {
                let lengths = self.headers_by_length.len().max(name.len() + 1);
                self.headers_by_length.resize_with(lengths, Vec::new);
                self.headers_by_length[name.len()].push((name.to_ascii_lowercase(), family, role));
            }
        }
        for (pointer, &role) in &source.body {
            let problem = || format!("expected a JSON pointer, such as /limit, not {pointer:?}");
            self.fields.push((field(pointer).ok_or_else(problem)?, family, role));
        }
        Ok(())
    }

    /// Whether a response may say when a limit resets, which can then be a hint.
    pub(crate) fn gives_resets(&self) -> bool {
        let headers = self.headers_by_length.iter().flatten().map(|(.., role)| role);
        let mut roles = headers.chain(self.fields.iter().map(|(.., role)| role));
        roles.any(|role| {
            !matches!(role, Role::Limit | Role::Used | Role::WindowSeconds | Role::Name)
        })
    }

    fn find(&self, name: &[u8]) -> Option<&(String, Family, Role)> {
        let mut candidates = self.headers_by_length.get(name.len())?.iter();
        candidates.find(|(wanted, ..)| name.eq_ignore_ascii_case(wanted.as_bytes()))
    }

    /// The limits that a response advertises. `wall` is the time in nanoseconds since 1970.
    pub(crate) fn read(
        &self,
        headers: &dyn Headers,
        fields: &Fields<'_>,
        wall: i64,
        is_success: bool,
    ) -> Adverts {
        let has_field = |(id, ..): &(FieldId, Family, Role)| fields.get(*id).is_some();
        if self.headers_by_length.is_empty() && !self.fields.iter().any(has_field) {
            return Adverts::new();
        }
        let mut reader = Reader::new(Hints::new(headers, fields, wall));
        let mut is_cached = false;
        let mut take = |name: &[u8], value: &[u8]| match self.find(name) {
            Some((_, family, role)) => reader.take(family, *role, value),
            None => is_cached |= shows_caching(name, value),
        };
        if !headers.for_each_header(&mut take) {
            let names = self.headers_by_length.iter().flatten().map(|(name, ..)| name.as_str());
            for name in names.chain(CACHE_HEADERS) {
                headers.for_each_value(name, &mut |value| take(name.as_bytes(), value));
            }
        }
        for (id, family, role) in &self.fields {
            match fields.get(*id) {
                Some(Scalar::Text(text)) => reader.take(family, *role, text.as_bytes()),
                Some(Scalar::Number(number)) => {
                    let mut text = Cursor::new([0; 32]);
                    if write!(text, "{number}").is_ok() {
                        reader.take(family, *role, &text.get_ref()[..text.position() as usize]);
                    }
                }
                _ => {}
            }
        }
        if reader.is_empty() || is_cached { Adverts::new() } else { reader.finish(is_success) }
    }
}

/// A cache repeats the figures of some earlier request, perhaps someone else's.
fn shows_caching(name: &[u8], value: &[u8]) -> bool {
    CACHE_HEADERS.iter().any(|known| name.eq_ignore_ascii_case(known.as_bytes()))
        && value.iter().any(|byte| matches!(byte, b'1'..=b'9'))
}
