//! Lists whose members have parameters: `"min";r=12;t=25, 90;w=60`.
//!
//! These are meant to be Structured Fields, but a strict parser would lose servers that send
//! `"fixed window";"api";q=1000`, or an unquoted name that starts with a digit.

pub(crate) fn members(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    split_outside_quotes(list, b',')
}

/// Each of a member's keys, which is empty for an item, and its value without quotes.
pub(crate) fn parts(member: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    split_outside_quotes(member, b';').map(|part| {
        let end_of_key = part.iter().position(|byte| matches!(byte, b'=' | b'"'));
        let (key, value) = match end_of_key.map(|end| part.split_at(end)) {
            Some((key, [b'=', value @ ..])) => (key.trim_ascii(), value.trim_ascii()),
            _ => (&[][..], part),
        };
        match value {
            [b'"', unquoted @ .., b'"'] => (key, unquoted),
            _ => (key, value),
        }
    })
}

fn split_outside_quotes(text: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    let (mut quoted, mut escaped) = (false, false);
    let is_separator = move |&byte: &u8| {
        quoted ^= byte == b'"' && !escaped;
        escaped = quoted && byte == b'\\' && !escaped;
        byte == separator && !quoted
    };
    text.split(is_separator).map(<[u8]>::trim_ascii).filter(|part| !part.is_empty())
}
