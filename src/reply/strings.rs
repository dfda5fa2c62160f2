//! The lengths of the strings in a request's JSON, for an estimate of its cost.
//!
//! A parser would copy every prompt to undo its escapes, where counting them is enough.

use memchr::{memchr, memchr2};

pub(crate) struct JsonString<'a> {
    /// Between the quotes, with its escapes.
    pub raw: &'a [u8],
    pub is_key: bool,
    /// How many bytes more than one its escapes take.
    escaped: usize,
}

impl JsonString<'_> {
    pub(crate) fn chars(&self) -> usize {
        let starts_a_char = |byte: &&u8| !(0x80..0xc0).contains(*byte);
        let all = if self.raw.is_ascii() {
            self.raw.len()
        } else {
            self.raw.iter().filter(starts_a_char).count()
        };
        all.saturating_sub(self.escaped)
    }
}

/// The last may be cut short by the end of the text.
pub(crate) fn strings(mut json: &[u8]) -> impl Iterator<Item = JsonString<'_>> {
    std::iter::from_fn(move || {
        let text = &json[memchr(b'"', json)? + 1..];
        let (mut end, mut escaped) = (0, 0);
        loop {
            end += memchr2(b'"', b'\\', &text[end..]).unwrap_or(text.len() - end);
            match text[end..] {
                [] | [b'"', ..] => break,
                [_, b'u', ..] => escaped += "u0000".len(),
                _ => escaped += 1,
            }
            end = text.len().min(end + 2);
        }
        json = text.get(end + 1..).unwrap_or_default();
        let is_key = json.trim_ascii_start().starts_with(b":");
        Some(JsonString { raw: &text[..end], is_key, escaped })
    })
}
