//! The strings in a JSON text.
//!
//! A parser would copy every prompt to undo its escapes, where counting them is enough.

use memchr::memchr2;

pub(crate) struct JsonString<'a> {
    /// Between the quotes, with its escapes.
    pub raw: &'a [u8],
    /// If it is a key, the text from its value on.
    pub value: Option<&'a [u8]>,
    /// How many objects and lists it stands in.
    pub depth: usize,
    /// How many bytes more than one its escapes take.
    escaped: usize,
}

impl JsonString<'_> {
    pub(crate) fn chars(&self) -> usize {
        if self.raw.is_ascii() {
            return self.raw.len().saturating_sub(self.escaped);
        }
        // Sums that fit a byte let the compiler count many bytes at once.
        let starts =
            |chunk: &[u8]| chunk.iter().map(|&byte| u8::from(byte & 0xc0 != 0x80)).sum::<u8>();
        self.raw
            .chunks(128)
            .map(starts)
            .map(usize::from)
            .sum::<usize>()
            .saturating_sub(self.escaped)
    }
}

/// The last may be cut short by the end of the text.
pub(crate) fn strings(mut json: &[u8]) -> impl Iterator<Item = JsonString<'_>> {
    let mut depth = 0_usize;
    std::iter::from_fn(move || {
        let text = loop {
            let (byte, rest) = json.split_first()?;
            match byte {
                b'"' => break rest,
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth = depth.saturating_sub(1),
                _ => {}
            }
            json = rest;
        };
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
        json = text.get(end + 1..).unwrap_or_default().trim_ascii_start();
        Some(JsonString { raw: &text[..end], value: json.strip_prefix(b":"), depth, escaped })
    })
}
