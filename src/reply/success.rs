//! The part of a success's body in which a rule may find an error: a short body, or the first event
//! of a stream.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::body::MAX_BODY;
use super::headers::Headers;
use super::hint::{after, whole_number};
use crate::base::text::without_bom;

/// Whether more of the body could still make it one that [`content`] gives. Unless it is wanted
/// `as_text`, only JSON is waited for, and only to the end of its first value.
pub(crate) fn needs_more(headers: &dyn Headers, body: &[u8], as_text: bool) -> bool {
    if body.len() >= MAX_BODY {
        return false;
    }
    if is_event_stream(headers) {
        return first_event(body).is_none();
    }
    let mut is_settled = false;
    headers.for_each_value("content-length", &mut |length| {
        let length = whole_number(length.trim_ascii());
        is_settled |= length.is_some_and(|it| it >= MAX_BODY as u64 || it == body.len() as u64);
    });
    !is_settled && (as_text || is_unfinished_json(without_bom(body).trim_ascii()))
}

/// `None` if the body is too long, or a stream's first event is not whole.
pub(crate) fn content<'a>(headers: &dyn Headers, body: &'a [u8]) -> Option<Cow<'a, [u8]>> {
    if is_event_stream(headers) {
        return first_event(&body[..body.len().min(MAX_BODY)]);
    }
    (body.len() < MAX_BODY).then(|| body.into())
}

fn is_event_stream(headers: &dyn Headers) -> bool {
    let mut is_stream = false;
    headers.for_each_value("content-type", &mut |value| {
        is_stream |= after(value, "text/event-stream").is_some();
    });
    is_stream
}

fn is_unfinished_json(text: &[u8]) -> bool {
    match text {
        // Most chunks end elsewhere, and need no parsing.
        [b'{' | b'[', .., b'}' | b']'] => {
            let first = IgnoredAny::deserialize(&mut serde_json::Deserializer::from_slice(text));
            first.is_err_and(|error| error.is_eof())
        }
        [] | [b'{' | b'[', ..] => true,
        _ => false,
    }
}

/// The data of the first server-sent event that has any. Comments keep a connection alive.
fn first_event(stream: &[u8]) -> Option<Cow<'_, [u8]>> {
    let mut data = None::<Cow<'_, [u8]>>;
    for line in without_bom(stream).split_inclusive(|&byte| byte == b'\n') {
        let line = line.strip_suffix(b"\n")?;
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        match (line.strip_prefix(b"data:"), &mut data) {
            (Some(first), None) => data = Some(first.into()),
            (Some(more), Some(data)) => data.to_mut().extend(b"\n".iter().chain(more)),
            (None, Some(_)) if line.is_empty() => return data,
            (None, _) => {}
        }
    }
    None
}
