//! Reads the keys that name a place in a response: a header, a field, a hint or an advertised limit.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use crate::base::node::{Node, Result};
use crate::base::time::MILLISECOND;
use crate::reply::HeaderPart;
use crate::reply::advertised::{LimitSource, LimitSources, Refill, Role, Unit};
use crate::reply::body::{FieldId, Pointers};
use crate::reply::hint::{Format, HintSource, Place};

const LONGEST_HEADER_NAME: usize = 256;

const FORMATS: [(&str, Format); 5] = [
    ("retry_after", Format::RetryAfter),
    ("seconds", Format::Seconds),
    ("milliseconds", Format::Milliseconds),
    ("duration", Format::Duration),
    ("unix_seconds", Format::UnixSeconds),
];

const ROLES: [(&str, Role); 11] = [
    ("limit", Role::Limit),
    ("remaining", Role::Remaining),
    ("used", Role::Used),
    ("reset", Role::Reset(Format::RetryAfter)),
    ("reset_seconds", Role::Reset(Format::Seconds)),
    ("reset_milliseconds", Role::Reset(Format::Milliseconds)),
    ("reset_unix_seconds", Role::Reset(Format::UnixSeconds)),
    ("window_seconds", Role::WindowSeconds),
    ("name", Role::Name),
    ("ietf_status", Role::IetfStatus),
    ("ietf_policy", Role::IetfPolicy),
];

const UNITS: [(&str, Option<Unit>); 4] = [
    ("requests", Some(Unit::Requests)),
    ("cost", Some(Unit::Cost)),
    ("in_flight", Some(Unit::InFlight)),
    ("other", None),
];

const REFILLS: [(&str, Refill); 2] =
    [("at_reset", Refill::AtReset), ("until_full", Refill::UntilFull)];

/// A header's name, which was found `at` this key.
pub(super) fn header(name: &str, at: &Node<'_>) -> Result<HeaderPart> {
    let problem =
        "expected a header name, such as retry-after or ratelimit;t, with no blank or colon";
    HeaderPart::new(name).ok_or_else(|| at.error(problem))
}

/// Adds a pointer, which was found `at` this key, to the known ones. They are copied only if it is new.
pub(super) fn field(pointer: &str, at: &Node<'_>, known: &mut Arc<Pointers>) -> Result<FieldId> {
    let id = known.find(pointer).or_else(|| Arc::make_mut(known).add(pointer));
    id.ok_or_else(|| at.error(&format!("expected {}", Pointers::ALLOWED)))
}

/// As [`field`], for a pointer that is a key's value.
pub(super) fn pointer(node: &Node<'_>, known: &mut Arc<Pointers>) -> Result<FieldId> {
    let id = node.value().as_str().and_then(|pointer| field(pointer, node, known).ok());
    id.ok_or_else(|| node.expected(Pointers::ALLOWED))
}

pub(super) fn hint_source(keys: &Node<'_>, pointers: &mut Arc<Pointers>) -> Result<HintSource> {
    keys.allow_keys("header body after format rounded_down fallback")?;
    let in_header = keys.get("header").optional(|it| header(it.text()?, it))?;
    let in_body = keys.get("body").optional(|it| pointer(it, pointers))?;
    let after = keys.get("after").optional(Node::phrase)?;
    Ok(HintSource {
        place: match (in_header, in_body, &after) {
            (Some(part), None, _) => Place::Header(part),
            (None, Some(id), _) => Place::Field(id),
            (None, None, Some(_)) => Place::Text,
            _ => return Err(keys.error("expected either header or body, or only after")),
        },
        after,
        format: keys.get("format").word(&FORMATS)?,
        rounded_down: keys.get("rounded_down").is_set()?,
        fallback: keys.get("fallback").is_set()?,
    })
}

pub(super) fn limit_sources(list: &Node<'_>, pointers: &mut Arc<Pointers>) -> Result<LimitSources> {
    let (mut headers, mut fields, mut id) = (Vec::new(), Vec::new(), 0);
    list.list(|keys| {
        keys.allow_keys("headers body unit refill window_ms why")?;
        keys.get("why").optional(Node::text)?;
        id += 1;
        let source = LimitSource {
            id,
            unit: keys.get("unit").optional(|it| it.word(&UNITS))?.unwrap_or(Some(Unit::Requests)),
            refill: keys.get("refill").optional(|it| it.word(&REFILLS))?.unwrap_or_default(),
            window: keys.get("window_ms").optional(|it| match it.value().as_u64() {
                Some(millis @ 1..) => Ok(millis.saturating_mul(MILLISECOND)),
                _ => Err(it.expected("a whole number of milliseconds, at least 1")),
            })?,
        };
        let before = headers.len() + fields.len();
        headers.extend(keys.get("headers").entries(|name, it| {
            if name.len() > LONGEST_HEADER_NAME
                || name.contains(';')
                || HeaderPart::new(name).is_none()
            {
                return Err(it.error("expected a header name, with no blank, colon or semicolon"));
            }
            Ok((name.to_ascii_lowercase(), source, it.word(&ROLES)?))
        })?);
        fields.extend(keys.get("body").entries(|pointer, it| {
            Ok((field(pointer, it, pointers)?, source, it.word(&ROLES)?))
        })?);
        let is_empty = headers.len() + fields.len() == before;
        if is_empty { Err(keys.error("expected headers or body")) } else { Ok(()) }
    })?;
    Ok(LimitSources::new(headers, fields))
}
