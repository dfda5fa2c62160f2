//! Finds, in a response, the headers and fields in which a policy says that limits are advertised.

use super::limit::Adverts;
use super::read::{LimitSource, Reader, Role};
use crate::reply::body::{FieldId, Fields, Scalar};
use crate::reply::headers::{Headers, is_named};
use crate::reply::hint::Hints;
use crate::reply::sieve::Sieve;

const CACHE_HEADERS: [&str; 2] = ["age", "x-from-cache"];

/// A policy's sources, indexed so that a response costs one pass over its headers.
#[derive(Debug, Default)]
pub(crate) struct LimitSources {
    /// Of the sources' headers, and those that show a cache.
    sieve: Sieve,
    /// Each name is in lower case.
    headers_by_length: Vec<Vec<(String, LimitSource, Role)>>,
    fields: Vec<(FieldId, LimitSource, Role)>,
}

impl LimitSources {
    /// A header belongs to the first source that names it, so a policy overrides what it extends.
    pub(crate) fn new(
        headers: Vec<(String, LimitSource, Role)>,
        fields: Vec<(FieldId, LimitSource, Role)>,
    ) -> Self {
        let lengths = headers.iter().map(|(name, ..)| name.len() + 1).max().unwrap_or(0);
        let sieve = Sieve::new(headers.iter().map(|(name, ..)| name.as_str()).chain(CACHE_HEADERS));
        let mut sources = Self { sieve, headers_by_length: vec![Vec::new(); lengths], fields };
        for header in headers {
            if sources.find(header.0.as_bytes()).is_none() {
                sources.headers_by_length[header.0.len()].push(header);
            }
        }
        sources
    }

    /// Whether a response may say when a limit resets, which can then be a hint.
    pub(crate) fn gives_resets(&self) -> bool {
        let headers = self.headers_by_length.iter().flatten().map(|(.., role)| role);
        let mut roles = headers.chain(self.fields.iter().map(|(.., role)| role));
        roles.any(|role| {
            !matches!(role, Role::Limit | Role::Used | Role::WindowSeconds | Role::Name)
        })
    }

    #[inline]
    fn find(&self, name: &[u8]) -> Option<&(String, LimitSource, Role)> {
        self.headers_by_length.get(name.len())?.iter().find(|(wanted, ..)| is_named(name, wanted))
    }

    /// Whether there is anything to [`read`](Self::read) in a response with these fields.
    #[inline(always)]
    pub(crate) fn may_be_in(&self, fields: &Fields<'_>) -> bool {
        !self.headers_by_length.is_empty()
            || (!fields.is_empty() && self.fields.iter().any(|(id, ..)| fields.get(*id).is_some()))
    }

    /// The limits that a response advertises. `wall` is the time in nanoseconds since 1970.
    pub(crate) fn read(
        &self,
        headers: &dyn Headers,
        fields: &Fields<'_>,
        wall: i64,
        is_success: bool,
    ) -> Adverts {
        let mut reader = Reader::new(Hints::new(headers, wall));
        let mut take = |name: &[u8], value: &[u8]| {
            if self.sieve.may_have(name) {
                self.read_header(name, value, &mut reader);
            }
        };
        if !headers.for_each_header(&mut take) {
            let names = self.headers_by_length.iter().flatten().map(|(name, ..)| name.as_str());
            for name in names.chain(CACHE_HEADERS) {
                headers.for_each_value(name, &mut |value| take(name.as_bytes(), value));
            }
        }
        if !fields.is_empty() {
            self.read_fields(fields, &mut reader);
        }
        if reader.has_any() { reader.finish(is_success) } else { Adverts::new() }
    }

    // Kept apart, so that passing over any other header costs next to nothing.
    #[inline(never)]
    fn read_header(&self, name: &[u8], value: &[u8], reader: &mut Reader<'_>) {
        if let Some((_, source, role)) = self.find(name) {
            reader.take(source, *role, value);
        } else if CACHE_HEADERS.iter().any(|known| is_named(name, known)) {
            reader.is_cached |= value.iter().any(|byte| matches!(byte, b'1'..=b'9'));
        }
    }

    fn read_fields(&self, fields: &Fields<'_>, reader: &mut Reader<'_>) {
        for (id, source, role) in &self.fields {
            match fields.get(*id) {
                Some(Scalar::Text(text)) => reader.take(source, *role, text.as_bytes()),
                Some(Scalar::Number(number)) => {
                    reader.take(source, *role, number.to_string().as_bytes())
                }
                _ => None,
            };
        }
    }
}
