//! What a rule asks of a tag, a header, a field or the whole body.

use serde_json::Value;

use crate::base::node::{Node, Result};
use crate::reply::body::{FieldId, Fields, Scalar};
use crate::reply::hint::after;
use crate::reply::{HeaderPart, Headers};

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
    /// A condition on a header or a field.
    pub(super) fn read(node: &Node<'_>) -> Result<Self> {
        let allowed =
            r#"a value, {"contains": "some text"}, {"present": true}, or a list of these"#;
        let read = |it: &Node<'_>| Alternative::new(it.value()).ok_or_else(|| it.expected(allowed));
        // Here null is a value like any other.
        Ok(Self(if node.value().is_null() { vec![read(node)?] } else { node.one_or_list(read)? }))
    }

    /// Refuses what no text can equal, such as `true` written for `{"present": true}`.
    pub(super) fn read_on_text(node: &Node<'_>) -> Result<Self> {
        let allowed = r#"a string, {"contains": "some text"} or {"present": true}"#;
        let alternatives = node.one_or_list(|it| {
            let value = Some(it.value()).filter(|value| value.is_string() || value.is_object());
            value.and_then(Alternative::new).ok_or_else(|| it.expected(allowed))
        });
        alternatives.map(Self)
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

    #[inline]
    pub(super) fn passes_field(&self, fields: &Fields<'_>, id: FieldId) -> bool {
        match fields.get(id) {
            None => self.0.iter().any(|it| matches!(it, Alternative::Present(false))),
            found if !id.is_many => self.passes(found),
            _ => self.passes_many(fields, id),
        }
    }

    /// Where a pointer names many values, one must pass; but a field is absent only if all are.
    fn passes_many(&self, fields: &Fields<'_>, id: FieldId) -> bool {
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
    fn new(value: &Value) -> Option<Self> {
        Some(match value {
            Value::Null => Self::Equals(Scalar::Null),
            Value::Bool(flag) => Self::Equals(Scalar::Bool(*flag)),
            Value::Number(number) => Self::Equals(Scalar::Number(number.as_f64()?)),
            Value::String(text) => Self::Equals(Scalar::Text(text.clone().into())),
            Value::Object(keys) if keys.len() == 1 => match value["contains"].as_str() {
                None | Some("") => Self::Present(value["present"].as_bool()?),
                Some(part) => Self::Contains(part.into()),
            },
            _ => return None,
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
    after(text, part).is_some()
}
