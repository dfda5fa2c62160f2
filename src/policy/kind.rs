//! The kinds of value in a policy: what each allows, in words, in code and in the JSON Schema.

use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeInclusive;

use serde::de::{DeserializeOwned, Error, value::StrDeserializer};
use serde_json::Value;
#[cfg(feature = "schema")]
use serde_json::json;

use super::condition::Alternative;
use super::route::Pattern;
use crate::base::time::{MILLISECOND, Nanos};
use crate::reply::body::{Pointers, Scalar};

/// About 31 years.
const MAX_MILLIS: u64 = 1_000_000_000_000;

pub(super) trait Kind {
    type Output;

    fn allowed() -> String;

    fn read(value: &Value) -> Option<Self::Output>;

    #[cfg(feature = "schema")]
    fn schema() -> Value;
}

/// States a kind's four parts once each.
macro_rules! kind {
    ($name:ident $(<$(const $bound:ident),*>)? -> $output:ty,
     allowed: $allowed:expr, schema: $schema:tt, read: $read:expr $(,)?) => {
        pub(super) struct $name $(<$(const $bound: u32),*>)?;

        impl $(<$(const $bound: u32),*>)? Kind for $name $(<$($bound),*>)? {
            type Output = $output;

            fn allowed() -> String {
                $allowed.into()
            }

            fn read(value: &Value) -> Option<$output> {
                let read: fn(&Value) -> Option<$output> = $read;
                read(value)
            }

            #[cfg(feature = "schema")]
            fn schema() -> Value {
                json!($schema)
            }
        }
    };
}

kind!(Flag -> bool, allowed: "true or false", schema: {"type": "boolean"}, read: Value::as_bool);

kind! {
    Text -> String,
    allowed: "a string",
    schema: {"type": "string"},
    read: |value| value.as_str().map(String::from),
}

kind! {
    Phrase -> String,
    allowed: "some text",
    schema: {"type": "string", "minLength": 1},
    read: |value| Text::read(value).filter(|text| !text.is_empty()),
}

kind! {
    Number<const MIN, const MAX> -> f64,
    allowed: from_to("a number", MIN, MAX.into()),
    schema: {"type": "number", "minimum": MIN, "maximum": MAX},
    read: |value| within(value, MIN, MAX.into()),
}

kind! {
    Count<const MIN, const MAX> -> u32,
    allowed: from_to("a whole number", MIN, MAX.into()),
    schema: {"type": "integer", "minimum": MIN, "maximum": MAX},
    read: |value| within(value, MIN, MAX.into()).filter(|n| n.fract() == 0.0).map(|n| n as u32),
}

kind! {
    Millis<const MIN> -> Nanos,
    allowed: from_to("milliseconds", MIN, MAX_MILLIS),
    schema: {"type": "number", "minimum": MIN, "maximum": MAX_MILLIS},
    read: |value| Some((within(value, MIN, MAX_MILLIS)? * MILLISECOND as f64).round() as Nanos),
}

kind! {
    Status -> RangeInclusive<u16>,
    allowed: r#"a status from 200 to 999, such as 429, "5xx" or "500-504""#,
    schema: {
        "type": ["integer", "string"], "minimum": 200, "maximum": 999,
        "pattern": "^[2-9](xx|[0-9]{2}-[2-9][0-9]{2})$"
    },
    read: |value| match status_bounds(value)? {
        (first @ 200.., last @ ..=999) if first <= last => Some(first..=last),
        _ => None,
    },
}

kind! {
    Method -> String,
    allowed: "a method, such as POST",
    schema: {"type": "string", "pattern": "^[A-Za-z-]+$"},
    read: |value| {
        let is_name = |name: &String| name.bytes().all(|it| it.is_ascii_alphabetic() || it == b'-');
        Phrase::read(value).filter(is_name)
    },
}

kind! {
    Path -> Pattern,
    allowed: "a path such as /v1/*/search or **/models/{name}:*, with ** only at an end and no query",
    schema: {"type": "string", "pattern": "^(\\*\\*)?/"},
    read: |value| Pattern::new(value.as_str()?),
}

kind! {
    Pointer -> String,
    allowed: Pointers::ALLOWED,
    schema: {"type": "string", "pattern": "^/"},
    read: |value| Text::read(value).filter(|text| text.starts_with('/')),
}

kind! {
    Test -> Alternative,
    allowed: r#"a value, {"contains": "some text"}, {"present": true}, or a list of these"#,
    schema: {"anyOf": [{"type": ["number", "boolean", "null"]}, TextTest::schema()]},
    read: |value| match value {
        Value::Null => Some(Alternative::Equals(Scalar::Null)),
        Value::Bool(flag) => Some(Alternative::Equals(Scalar::Bool(*flag))),
        Value::Number(number) => Some(Alternative::Equals(Scalar::Number(number.as_f64()?))),
        _ => TextTest::read(value),
    },
}

// Refuses what no text can equal, such as `true` written for `{"present": true}`.
kind! {
    TextTest -> Alternative,
    allowed: r#"a string, {"contains": "some text"} or {"present": true}"#,
    schema: {
        "type": ["string", "object"],
        "properties": {"contains": Phrase::schema(), "present": Flag::schema()},
        "additionalProperties": false, "minProperties": 1, "maxProperties": 1
    },
    read: |value| match value.as_object().map(|object| object.len()) {
        None => Some(Alternative::Equals(Scalar::Text(Text::read(value)?.into()))),
        Some(1) => (Phrase::read(&value["contains"]).map(Alternative::Contains))
            .or(value["present"].as_bool().map(Alternative::Present)),
        Some(_) => None,
    },
}

fn from_to(kind: &str, min: u32, max: u64) -> String {
    format!("{kind} from {min} to {max}")
}

fn within(value: &Value, min: u32, max: u64) -> Option<f64> {
    value.as_f64().filter(|number| (f64::from(min)..=max as f64).contains(number))
}

fn status_bounds(value: &Value) -> Option<(u16, u16)> {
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
}

/// The name of one of an enum's variants.
pub(super) struct Word<T>(PhantomData<T>);

impl<T: DeserializeOwned> Word<T> {
    fn names() -> &'static [&'static str] {
        T::deserialize(StrDeserializer::new("")).err().map_or(&[], |Variants(names)| names)
    }
}

impl<T: DeserializeOwned> Kind for Word<T> {
    type Output = T;

    fn allowed() -> String {
        format!("one of {}", Self::names().join(", "))
    }

    fn read(value: &Value) -> Option<T> {
        T::deserialize(StrDeserializer::<Variants>::new(value.as_str()?)).ok()
    }

    #[cfg(feature = "schema")]
    fn schema() -> Value {
        json!({"enum": Self::names()})
    }
}

/// An error that keeps the names that serde would have taken.
#[derive(Debug, thiserror::Error)]
#[error("unknown variant")]
struct Variants(&'static [&'static str]);

impl Error for Variants {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self(&[])
    }

    fn unknown_variant(_: &str, names: &'static [&'static str]) -> Self {
        Self(names)
    }
}
