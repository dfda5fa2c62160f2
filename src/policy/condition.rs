//! What a rule asks of a tag, a header or a body field.

use serde_json::Value;

use super::field::{Field, Read};
use crate::reply::Headers;
use crate::reply::body::Scalar;

/// Holds if any of its alternatives does.
#[derive(Debug, PartialEq)]
pub(super) struct Condition(Vec<Alternative>);

#[derive(Debug, PartialEq)]
enum Alternative {
    Equals(Scalar<'static>),
    /// In any ASCII letter case.
    Contains(String),
    Present(bool),
}

impl Condition {
    pub(super) fn read(field: &Field<'_>) -> Read<Self> {
        field.one_or_more(Alternative::read).map(Self)
    }

    /// Refuses what no tag can equal, such as `true` written for `{"present": true}`.
    pub(super) fn read_for_tag(field: &Field<'_>) -> Read<Self> {
        let read = |field: &Field<'_>| match field.value {
            Some(Value::String(_) | Value::Object(_)) => Alternative::read(field),
            _ => Err(field.expected(r#"a string, {"contains": "text"} or {"present": true}"#)),
        };
        field.one_or_more(read).map(Self)
    }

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

    pub(super) fn passes_header(&self, headers: &dyn Headers, name: &str) -> bool {
        let (mut present, mut passed) = (false, false);
        headers.for_each_value(name, &mut |value| {
            present = true;
            passed |= self.0.iter().any(|alternative| alternative.fits_header(value));
        });
        passed || self.0.contains(&Alternative::Present(present))
    }
}

impl Alternative {
    fn read(field: &Field<'_>) -> Read<Self> {
        Ok(match field.value {
            Some(Value::Null) => Self::Equals(Scalar::Null),
            Some(Value::Bool(flag)) => Self::Equals(Scalar::Bool(*flag)),
            Some(Value::Number(_)) => {
                Self::Equals(Scalar::Number(field.number(f64::MIN..=f64::MAX)?))
            }
            Some(Value::String(text)) => Self::Equals(Scalar::Text(text.clone().into())),
            Some(Value::Object(object)) if object.len() == 1 => {
                field.check_keys(&["contains", "present"])?;
                let part = field.get("contains");
                match part.optional(Field::text)? {
                    Some("") => return Err(part.expected("some text")),
                    Some(part) => Self::Contains(part.into()),
                    None => Self::Present(field.get("present").flag()?),
                }
            }
            _ => {
                let allowed =
                    r#"a value, {"contains": "text"}, {"present": true}, or a list of these"#;
                return Err(field.expected(allowed));
            }
        })
    }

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
    text.windows(part.len()).any(|window| window.eq_ignore_ascii_case(part.as_bytes()))
}
