//! Other people's text, on its way in and out.

use std::fmt::{self, Write};

/// The most characters of someone else's text that a message repeats.
const MAX_CHARS: usize = 500;

/// Shows a server's or user's text so that it can't steer a terminal or forge a line in a log.
///
/// Control and other unprintable characters are escaped, and text past 500 characters is cut.
///
/// ```
/// assert_eq!(redial::Printable("a\x1b[2J\nb").to_string(), r"a\u{1b}[2J\nb");
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Printable<'a>(pub &'a str);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut chars = self.0.chars();
        for c in chars.by_ref().take(MAX_CHARS) {
            match c {
                '"' | '\'' | '\\' => f.write_char(c)?,
                _ => write!(f, "{}", c.escape_debug())?,
            }
        }
        chars.next().map_or(Ok(()), |_| f.write_char('…'))
    }
}

/// Drops a UTF-8 byte-order mark.
pub(crate) fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes)
}

/// The JSON in a file as people save it, or why its encoding can't be read.
pub(crate) fn json_text(file: &[u8]) -> Result<&[u8], &'static str> {
    match file {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Err("the text is UTF-16; save it as UTF-8"),
        _ => Ok(without_bom(file)),
    }
}
