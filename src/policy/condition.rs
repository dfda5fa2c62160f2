//! What a rule asks of a tag, a header, a field or the whole body.

use crate::reply::body::{FieldId, Fields, Scalar};
use crate::reply::hint::after;
use crate::reply::{HeaderPart, Headers};

/// Holds if any of its alternatives does.
#[derive(Debug, PartialEq)]
pub(super) struct Condition(pub Vec<Alternative>);

#[derive(Debug, PartialEq)]
pub(super) enum Alternative {
    Equals(Scalar<'static>),
    /// In any ASCII letter case.
    Contains(String),
    Present(bool),
}

impl Condition {
    pub(super) fn passes(&self, found: Option<&Scalar<'_>>) -> bool {
        self.0.iter().any(|alternative| match (alternative, found) {
            (Alternative::Equals(wanted), Some(found)) => wanted == found,
            (Alternative::Contains(part), Some(Scalar::Text(text))) => {
                contains(text.as_bytes(), part)
            }
            (Alternative::Present(wanted), _) => {
                *wanted == found.is_some_and(|v| *v != Scalar::Null)
            }
            _ => false,
        })
    }

    /// Where a pointer names many values, one must pass; but a field is absent only if all are.
    pub(super) fn passes_field(&self, fields: &Fields<'_>, id: FieldId) -> bool {
        if !id.is_many() {
            return self.passes(fields.get(id));
        }
        let is_absent = fields.all(id).all(|value| *value == Scalar::Null);
        (is_absent && self.passes(None))
            || fields.all(id).any(|value| match value {
                Scalar::Null => self.0.contains(&Alternative::Equals(Scalar::Null)),
                _ => self.passes(Some(value)),
            })
    }

    pub(super) fn passes_text(&self, body: &[u8]) -> bool {
        let body = body.trim_ascii();
        self.0.iter().any(|alternative| match alternative {
            Alternative::Equals(wanted) => {
                matches!(wanted, Scalar::Text(it) if it.as_bytes() == body)
            }
            Alternative::Contains(part) => contains(body, part),
            Alternative::Present(wanted) => *wanted != body.is_empty(),
        })
    }

    /// Whether all that passes this condition is sure to pass `other`.
    pub(super) fn implies(&self, other: &Self) -> bool {
        self.0.iter().all(|alternative| match alternative {
            Alternative::Equals(value) => other.passes(Some(value)),
            Alternative::Contains(text) => other.0.iter().any(|wider| match wider {
                Alternative::Contains(part) => contains(text.as_bytes(), part),
                _ => *wider == Alternative::Present(true),
            }),
            Alternative::Present(_) => other.0.contains(alternative),
        })
    }

    pub(super) fn passes_header(&self, headers: &dyn Headers, part: &HeaderPart) -> bool {
        let (mut present, mut passed) = (false, false);
        part.for_each_value(headers, &mut |value| {
            present = true;
            passed |= self.0.iter().any(|alternative| alternative.fits_header(value));
        });
        passed || self.0.contains(&Alternative::Present(present))
    }
}

impl Alternative {
    fn fits_header(&self, value: &[u8]) -> bool {
        match self {
            // Some clients join a repeated header with commas.
            Self::Equals(wanted) => (value.split(|&byte| byte == b',').chain([value]))
                .any(|item| header_equals(item.trim_ascii(), wanted)),
            Self::Contains(part) => contains(value, part),
            Self::Present(_) => false,
        }
    }
}

fn header_equals(value: &[u8], wanted: &Scalar<'_>) -> bool {
    match wanted {
        Scalar::Text(text) => value.eq_ignore_ascii_case(text.as_bytes()),
        Scalar::Bool(flag) => value.eq_ignore_ascii_case(if *flag { b"true" } else { b"false" }),
        Scalar::Number(number) => {
            str::from_utf8(value).is_ok_and(|text| text.parse() == Ok(*number))
        }
        Scalar::Null | Scalar::Nested => false,
    }
}

fn contains(text: &[u8], part: &str) -> bool {
    after(text, part).is_some()
}
