//! One line of a policy's table: which replies it fits, and what they mean.

use std::ops::RangeInclusive;

use serde_json::Value;

use super::condition::Condition;
use super::field::{Field, Read};
use crate::base::time::Nanos;
use crate::reply::body::{FieldId, Fields, Pointers, Scalar};
use crate::reply::hint::{Format, Place, Source};
use crate::reply::{Failure, Headers};

/// What a rule makes of a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Action {
    /// The response is the answer.
    Done,
    /// The request did not run. Send it again after a wait.
    Retry,
    /// A retry that also pauses the whole key, and costs no budget.
    Throttle,
    /// The request may have run. It is a retry if the call is idempotent, and else unknown.
    Unsure,
    /// The request may have run, and only a person or the application may send it again.
    Unknown,
    /// The same request would fail again.
    Reject,
    /// The month's or the account's allowance is spent.
    Quota,
}

impl Action {
    const ALL: [Self; 7] = [
        Self::Done,
        Self::Retry,
        Self::Throttle,
        Self::Unsure,
        Self::Unknown,
        Self::Reject,
        Self::Quota,
    ];

    /// The name in a policy, such as `throttle`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Retry => "retry",
            Self::Throttle => "throttle",
            Self::Unsure => "unsure",
            Self::Unknown => "unknown",
            Self::Reject => "reject",
            Self::Quota => "quota",
        }
    }
}

/// What a reply says of the whole server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Strain {
    Down,
    /// As `Down`; and beside successes, it means too many calls at once.
    Swamped,
}

#[derive(Debug)]
pub(super) struct Rule {
    pub statuses: Vec<RangeInclusive<u16>>,
    pub failures: Vec<Failure>,
    pub tag: Option<Condition>,
    pub headers: Vec<(String, Condition)>,
    pub body: Vec<(FieldId, Condition)>,
    pub action: Action,
    pub may_have_run: Option<bool>,
    pub strain: Option<Strain>,
    pub whole_key: bool,
    pub fallback: Option<Nanos>,
    pub hints: Vec<Source>,
}

impl Rule {
    pub(super) fn covers(&self, status: u16) -> bool {
        self.statuses.iter().any(|range| range.contains(&status))
    }

    pub(super) fn fits_failure(&self, failure: Failure) -> bool {
        self.failures.contains(&failure)
    }

    pub(super) fn conditions_hold(
        &self,
        headers: &dyn Headers,
        tag: Option<&str>,
        fields: &Fields<'_>,
    ) -> bool {
        self.tag
            .iter()
            .all(|condition| condition.passes(tag.map(|tag| Scalar::Text(tag.into())).as_ref()))
            && self.body.iter().all(|(id, condition)| condition.passes(fields.get(*id)))
            && self.headers.iter().all(|(name, condition)| condition.passes_header(headers, name))
    }

    pub(super) fn read(field: &Field<'_>, pointers: &mut Pointers) -> Read<Self> {
        field.check_keys(&[
            "status",
            "failure",
            "tag",
            "headers",
            "body",
            "action",
            "may_have_run",
            "strain",
            "whole_key",
            "fallback_ms",
            "hints",
            "why",
        ])?;
        field.get("why").optional(Field::text)?;
        let statuses = field.get("status").optional(|status| status.one_or_more(read_status))?;
        let failures = field.get("failure").optional(|failure| {
            failure.one_or_more(|name| name.choice(&Failure::ALL.map(|kind| (kind.as_str(), kind))))
        })?;
        let mut rule = Self {
            statuses: statuses.unwrap_or_default(),
            failures: failures.unwrap_or_default(),
            tag: field.get("tag").optional(Condition::read_for_tag)?,
            headers: (field.get("headers").entries()?.iter())
                .map(|(name, condition)| {
                    Ok((read_header_name(condition, name)?, Condition::read(condition)?))
                })
                .collect::<Read<_>>()?,
            body: (field.get("body").entries()?.iter())
                .map(|(pointer, condition)| {
                    Ok((read_pointer(condition, pointer, pointers)?, Condition::read(condition)?))
                })
                .collect::<Read<_>>()?,
            action: field
                .get("action")
                .choice(&Action::ALL.map(|action| (action.as_str(), action)))?,
            may_have_run: field.get("may_have_run").optional(Field::flag)?,
            strain: field.get("strain").optional(|strain| {
                strain.choice(&[("down", Strain::Down), ("swamped", Strain::Swamped)])
            })?,
            whole_key: field.get("whole_key").optional(Field::flag)?.unwrap_or(false),
            fallback: field.get("fallback_ms").optional(|ms| ms.millis(0.0))?,
            hints: field.get("hints").list(|hint| read_source(hint, pointers))?,
        };

        let needs_response = rule.has_conditions() || rule.action == Action::Done;
        if needs_response && !rule.failures.is_empty() {
            let problem = "a failure brings no response, so its rule can't have tag, headers, body or the action done";
            return Err(field.get("failure").error(problem));
        }
        // Only a rule that names a status under 400 can send a success again.
        if rule.statuses.is_empty() && rule.failures.is_empty() {
            rule.statuses.push(400..=u16::MAX);
            if !needs_response {
                rule.failures.extend(Failure::ALL);
            }
        }
        Ok(rule)
    }

    pub(super) fn has_conditions(&self) -> bool {
        self.tag.is_some() || !self.headers.is_empty() || !self.body.is_empty()
    }
}

fn read_status(field: &Field<'_>) -> Read<RangeInclusive<u16>> {
    let bounds = |value: &Value| -> Option<(u16, u16)> {
        let Some(text) = value.as_str() else {
            let status = value.as_u64()?.try_into().ok()?;
            return Some((status, status));
        };
        if let Some(class) = text.strip_suffix("xx") {
            let first = u16::from(class.parse::<u8>().ok()?) * 100;
            return Some((first, first + 99));
        }
        let (first, last) = text.split_once('-')?;
        Some((first.parse().ok()?, last.parse().ok()?))
    };
    match field.value.and_then(bounds) {
        Some((first @ 200.., last @ ..=999)) if first <= last => Ok(first..=last),
        _ => Err(field.expected(r#"a status from 200 to 999, such as 429, "5xx" or "500-504""#)),
    }
}

fn read_header_name(field: &Field<'_>, name: &str) -> Read<String> {
    let is_token = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    if name.is_empty() || !name.bytes().all(is_token) {
        return Err(
            field.error("expected a header name, such as retry-after, with no blank or colon")
        );
    }
    Ok(name.to_ascii_lowercase())
}

pub(super) fn read_pointer(
    field: &Field<'_>,
    pointer: &str,
    pointers: &mut Pointers,
) -> Read<FieldId> {
    pointers.add(pointer).ok_or_else(|| {
        field.error(format_args!(
            "expected a JSON pointer, such as /error/code, at most {} deep and among at most {} fields",
            Pointers::MAX_DEPTH,
            Pointers::MAX_SEGMENTS,
        ))
    })
}

pub(super) fn read_source(field: &Field<'_>, pointers: &mut Pointers) -> Read<Source> {
    field.check_keys(&["header", "body", "format", "fallback"])?;
    let (header, body) = (field.get("header"), field.get("body"));
    let place = match (header.optional(Field::text)?, body.optional(Field::text)?) {
        (Some(name), None) => Place::Header(read_header_name(&header, name)?),
        (None, Some(pointer)) => Place::Body(read_pointer(&body, pointer, pointers)?),
        _ => return Err(field.expected("either header or body")),
    };
    let format = field.get("format").choice(&[
        ("retry_after", Format::RetryAfter),
        ("seconds", Format::Seconds),
        ("milliseconds", Format::Milliseconds),
        ("duration", Format::Duration),
        ("unix_seconds", Format::UnixSeconds),
    ])?;
    let fallback = field.get("fallback").optional(Field::flag)?.unwrap_or(false);
    Ok(Source { place, format, fallback })
}
